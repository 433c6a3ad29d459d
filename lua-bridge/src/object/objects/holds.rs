//! Lua's holds on objects, which the host's own collector must respect. Lua holds an object that is
//! pinned, and a shared one that has a userdata.

use std::rc::Rc;

use super::access::{class_record, read_record};
use super::handle::Obj;
use super::lifetime::objects_where;
use super::table::ObjectRecord;
use crate::object::types::meta::Meta;
use crate::object::{object_state, object_table};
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
        objects_where(self, ObjectRecord::is_referenced)
    }

    /// Whether [`referenced`](Self::referenced) lists an object.
    pub fn is_referenced<T>(&self, object: Obj<T>) -> bool {
        read_record(self, object, ObjectRecord::is_referenced).unwrap_or(false)
    }
}

pub(crate) fn pinned_objects(lua: &Lua) -> Vec<Obj> {
    objects_where(lua, |record| record.pins > 0)
}

/// Changes a live object's record, and tells a counting host if that starts or ends Lua's hold.
#[inline]
pub(super) fn update_record(lua: &mut Lua, object: Obj, change: impl FnOnce(&mut ObjectRecord)) {
    let mut table = object_table(lua).borrow_mut();
    let Some(record) = table.get_mut(object.id) else { return };
    change(record);
    let holds = record.is_referenced() && !object_state(lua).closing.get();
    if std::mem::replace(&mut record.is_retained, holds) == holds {
        return;
    }
    drop(table);
    let hook = |class: &Meta| class.ancestors().find_map(|(it, _)| it.def().hold_hook.clone());
    if let Some(hook) = class_record(lua, object).ok().and_then(hook) {
        hook(&mut lua.guard(), object.to_bits(), holds);
    }
}

/// Gives a counting host its reference back, once the `Env` is closing.
pub(crate) fn end_hold(lua: &mut Lua, object: Obj) {
    update_record(lua, object, |_| {});
}
