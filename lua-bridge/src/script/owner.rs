//! What the life of a listener or a task is tied to, and the way to its methods.

use crate::error::{Error, Result};
use crate::object::{Obj, Ownership, note_lua_state, object_at, push_userdata};
use crate::vm::{Lua, LuaType, StackIndex};

/// When an owner dies, its listeners are removed and its tasks are cancelled.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
// With a narrow tag, each copy in a broadcast is read back across several stores, which stalls.
#[repr(u64)]
pub(crate) enum Owner {
    Nobody,
    /// A host-owned or shared object. It may be dead already.
    Hosted(Obj),
    /// An object that Lua owns.
    Collected(Obj),
    /// The table with this address. Once it is collected, another may get the same address.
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

    /// Refuses an object that is released.
    pub fn check_alive(self, lua: &Lua) -> Result<()> {
        self.object().map_or(Ok(()), |object| lua.ownership_of(object).map(drop))
    }

    /// Whether Lua's collector ends this owner. What it owns must then not keep it alive.
    pub fn is_weak(self) -> bool {
        matches!(self, Self::Collected(_) | Self::Table(_))
    }

    /// The slot of the value that stands for a weak owner in a weak table. For a table that is
    /// `given`, the slot that it came from. For an object it is the userdata, which this pushes,
    /// unless its finalizer is queued already.
    pub fn weak_key(self, lua: &mut Lua, given: StackIndex) -> Result<Option<StackIndex>> {
        Ok(match self {
            Self::Collected(object) => {
                note_lua_state(lua, object)?;
                push_userdata(lua, object)?.then(|| lua.top())
            }
            Self::Table(_) => Some(given),
            Self::Nobody | Self::Hosted(_) => None,
        })
    }
}

/// Pushes the function that the owner in a slot has under the name in another.
pub(super) fn push_method(lua: &mut Lua, owner: StackIndex, name: StackIndex) -> Result<()> {
    lua.push_copy(name)?;
    lua.index(owner)?;
    match lua.type_at(lua.top()) {
        LuaType::Function => Ok(()),
        _ => Err(Error::unknown("method", lua.bytes_at(name).unwrap_or_default())),
    }
}
