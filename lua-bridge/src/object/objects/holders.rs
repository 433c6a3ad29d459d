//! Objects that live in a smart pointer of another language.
//!
//! Lua owns such an object, which holds a copy of the pointer. Once it has an instance, listeners,
//! tasks or parts, it is rooted while the host has a copy too, so that those last.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::handle::{Obj, Root};
use super::table::Ownership;
use super::ties::{Memory, has_ties, read_tie};
use crate::error::{ErrorKind, Result};
use crate::object::object_state;
use crate::vm::{Lua, keep_reclaiming};

/// A smart pointer that owns an object. Dropping it lets go of the object.
pub trait SmartPointer: std::any::Any {
    /// Whether others own the object too just now. `None` if they never can.
    fn is_shared(&self) -> Option<bool>;

    /// Makes the drop of a pointer that is not shared leave the object alone.
    fn give_up(&self);
}

pub(crate) type Holder = Rc<dyn SmartPointer>;

#[derive(Default)]
pub(crate) struct Holders {
    /// The objects in a shared pointer that have Lua state, each with its root while it needs one.
    with_state: RefCell<FxHashMap<Obj, Option<Root>>>,
    has_shared: Cell<bool>,
}

fn holders(lua: &Lua) -> &RefCell<FxHashMap<Obj, Option<Root>>> {
    &object_state(lua).holders.with_state
}

pub(crate) fn holder_of(lua: &Lua, object: Obj) -> Option<Holder> {
    read_tie(lua, object, |tie| match &tie.memory {
        Memory::Held(holder) => Some(holder.clone()),
        _ => None,
    })?
}

fn is_shared(lua: &Lua, object: Obj) -> Option<bool> {
    holder_of(lua, object)?.is_shared()
}

pub(crate) fn has_shared_pointers(lua: &Lua) -> bool {
    object_state(lua).holders.has_shared.get()
}

/// Has each of the collector's cycles bring the roots up to date. May run finalizers.
pub(crate) fn note_shared_pointer(lua: &mut Lua) {
    object_state(lua).holders.has_shared.set(true);
    keep_reclaiming(lua);
}

/// Notes that Lua is about to keep something for an object. Runs no script.
#[inline]
pub(crate) fn note_held_state(lua: &mut Lua, object: Obj) -> Result<()> {
    let Some(is_shared) = has_ties(lua).then(|| is_shared(lua, object)).flatten() else {
        return Ok(());
    };
    holders(lua).borrow_mut().entry(object).or_default();
    if is_shared { root_held(lua, object) } else { Ok(()) }
}

/// Roots an object that has Lua state, since the host has its pointer or is about to. Runs no
/// script.
pub(crate) fn root_held(lua: &mut Lua, object: Obj) -> Result<()> {
    let lacks_root = matches!(holders(lua).borrow().get(&object), Some(None));
    if lacks_root && lua.ownership_of(object)? == Ownership::Lua {
        match lua.root(object) {
            Ok(root) => _ = holders(lua).borrow_mut().insert(object, Some(root)),
            // It is being finalized.
            Err(error) if error.kind() == ErrorKind::Released => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Brings the roots up to date, and returns whether the next cycle should too. Runs no script.
pub(crate) fn update_held_roots(lua: &mut Lua) -> bool {
    let objects: Vec<_> = holders(lua).borrow().keys().copied().collect();
    for object in objects {
        match is_shared(lua, object) {
            // Without memory for the root, the next cycle tries again.
            Some(true) => _ = root_held(lua, object),
            Some(false) => _ = holders(lua).borrow_mut().insert(object, None),
            None => _ = holders(lua).borrow_mut().remove(&object),
        }
    }
    has_shared_pointers(lua)
}
