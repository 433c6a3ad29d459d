//! What the life of a listener or a task is tied to.

use crate::error::Result;
use crate::object::{Obj, Ownership, object_at, push_userdata};
use crate::vm::{Lua, LuaType, StackIndex};

/// When an owner dies, its listeners are removed and its tasks are cancelled.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
// With a narrow tag, each copy in a broadcast is read back across several stores, which stalls.
#[repr(u64)]
pub(crate) enum Owner {
    Nobody,
    /// An object that the host or its count keeps alive. It may be dead already.
    Hosted(Obj),
    /// An object that Lua owns.
    Collected(Obj),
    /// The table at this address, which may be another's once that is collected.
    Table(usize),
}

impl Owner {
    pub fn of(lua: &Lua, object: Obj) -> Self {
        match lua.ownership_of(object) {
            Ok(Ownership::Lua) => Self::Collected(object),
            _ => Self::Hosted(object),
        }
    }

    /// The object or table in a slot. `None` if no such value can be an owner.
    pub fn at(lua: &mut Lua, at: StackIndex) -> Result<Option<Self>> {
        let table = (lua.type_at(at) == LuaType::Table).then(|| Self::Table(lua.address_at(at)));
        Ok(object_at(lua, at)?.map(|object| Self::of(lua, object)).or(table))
    }

    pub fn object(self) -> Option<Obj> {
        match self {
            Self::Hosted(object) | Self::Collected(object) => Some(object),
            Self::Nobody | Self::Table(_) => None,
        }
    }

    /// Whether Lua's collector ends this owner. What it owns must then not keep it alive.
    pub fn is_weak(self) -> bool {
        matches!(self, Self::Collected(_) | Self::Table(_))
    }

    /// The slot of the value whose collection ends a weak owner: a table's own, which is `given`,
    /// or a new one with an object's userdata. An object whose finalizer is queued has none.
    pub fn weak_key(self, lua: &mut Lua, given: StackIndex) -> Result<Option<StackIndex>> {
        Ok(match self {
            Self::Collected(object) => push_userdata(lua, object)?.then(|| lua.top()),
            Self::Table(_) => Some(given),
            Self::Nobody | Self::Hosted(_) => None,
        })
    }
}
