//! What Lua asks the host's collector to keep: shared objects that it holds, and pinned ones.

use std::rc::Rc;

use super::access::{class_record, handle_of, read_record};
use super::handle::Obj;
use super::table::ObjectRecord;
use crate::object::object_state;
use crate::object::types::meta::Meta;
use crate::reflect::TypeDef;
use crate::vm::{Contained, Lua};

impl TypeDef {
    /// For a host that counts references. `retain` runs when an object of this class, or of one
    /// derived from it, joins [`Lua::referenced`], and `release` when it leaves alive, or the
    /// `Env` closes. `release` may destroy it.
    pub fn counted(
        mut self,
        retain: impl Fn(&mut Lua, Obj) + 'static,
        release: impl Fn(&mut Lua, Obj) + 'static,
    ) -> Self {
        let (retain, release) = (Contained::new(retain), Contained::new(release));
        self.hold_hook = Some(Rc::new(move |lua, bits, holds| match holds {
            true => retain(lua, Obj::from_bits(bits)),
            false => release(lua, Obj::from_bits(bits)),
        }));
        self
    }
}

impl Lua {
    /// The objects that a tracing host must treat as roots: the pinned ones, and the shared ones
    /// that Lua holds.
    pub fn referenced(&self) -> Vec<Obj> {
        let entries = object_state(self).entries.borrow();
        entries
            .iter()
            .filter(|(.., it)| it.is_referenced())
            .map(|(id, kind, _)| handle_of(self, id, kind))
            .collect()
    }

    /// Whether [`referenced`](Self::referenced) lists an object.
    pub fn is_referenced<T>(&self, object: Obj<T>) -> bool {
        read_record(self, object, ObjectRecord::is_referenced).unwrap_or(false)
    }
}

/// Changes a live object's slot, and tells a counting host if that starts or ends Lua's hold.
pub(super) fn update_record(lua: &mut Lua, object: Obj, change: impl FnOnce(&mut ObjectRecord)) {
    let mut entries = object_state(lua).entries.borrow_mut();
    let Some(entry) = entries.get_mut(object.id) else { return };
    change(entry);
    let holds = entry.is_referenced() && !object_state(lua).closing.get();
    if std::mem::replace(&mut entry.is_retained, holds) == holds {
        return;
    }
    drop(entries);
    let hook = |class: &Meta| class.ancestors().find_map(|(it, _)| it.def().hold_hook.clone());
    if let Some(hook) = class_record(lua, object).ok().and_then(hook) {
        hook(&mut lua.guard(), object.to_bits(), holds);
    }
}

/// Gives a counting host its reference back, once the `Env` is closing.
pub(crate) fn end_hold(lua: &mut Lua, object: Obj) {
    update_record(lua, object, |_| {});
}
