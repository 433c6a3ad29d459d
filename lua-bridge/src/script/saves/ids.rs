//! The ids by which saves know the host's objects.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::object::{Obj, Ownership, class_name, push_userdata};
use crate::vm::Lua;

/// Each map is the reverse of the other. Both may still have objects that have died.
#[derive(Default)]
pub(crate) struct SaveIds {
    ids: FxHashMap<Obj, u64>,
    objects: FxHashMap<u64, Obj>,
    /// How many were alive when the dead were last removed.
    pruned_to: usize,
}

fn save_ids(lua: &Lua) -> &RefCell<SaveIds> {
    &lua.shared().script.save_ids
}

impl Lua {
    /// Gives an object the id by which [saves](Self::save) know it, in place of any that it had.
    /// The id is free again when the object dies.
    ///
    /// A script can write any id into a string for `Bridge.Restore`, and so get this object.
    ///
    /// # Errors
    /// If it is released, or another live object has that id.
    pub fn set_save_id<T>(&mut self, object: Obj<T>, id: u64) -> Result<()> {
        let object = object.erase();
        self.ownership_of(object)?;
        if let Some(other) = self.find_by_save_id(id).filter(|&other| other != object) {
            let class = class_name(self, other);
            return Err(Error::usage(format!("another object, a {class}, has the save id {id}")));
        }
        let SaveIds { ids, objects, pruned_to } = &mut *save_ids(self).borrow_mut();
        if ids.len() > 2 * *pruned_to {
            ids.retain(|&object, _| self.is_alive(object));
            objects.retain(|_, &mut object| self.is_alive(object));
            *pruned_to = ids.len();
        }
        ids.remove(&object).and_then(|former| objects.remove(&former));
        objects.insert(id, object).and_then(|dead| ids.remove(&dead));
        ids.insert(object, id);
        Ok(())
    }

    /// The save id of a live object, if it has one.
    pub fn save_id_of<T>(&self, object: Obj<T>) -> Option<u64> {
        save_ids(self).borrow().ids.get(&object.erase()).copied().filter(|_| self.is_alive(object))
    }

    /// The live object that has a save id.
    pub fn find_by_save_id(&self, id: u64) -> Option<Obj> {
        save_ids(self).borrow().objects.get(&id).copied().filter(|&it| self.is_alive(it))
    }
}

/// The objects that have an id, in the order of those, but for any that only waits for its
/// finalizer.
pub(super) fn identified_objects(lua: &mut Lua) -> Result<Vec<Obj>> {
    let (mut all, mut found) = (Vec::from_iter(save_ids(lua).borrow().objects.clone()), Vec::new());
    all.sort_unstable_by_key(|&(id, _)| id);
    for (_, object) in all {
        let is_there = match lua.is_alive(object) && lua.ownership_of(object)? == Ownership::Lua {
            true => push_userdata(&mut lua.guard(), object)?,
            false => lua.is_alive(object),
        };
        found.extend(is_there.then_some(object));
    }
    Ok(found)
}
