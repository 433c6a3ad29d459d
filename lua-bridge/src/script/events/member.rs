//! Names a delegate or a slot of one object, and checks that its class has it.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::object::{Obj, class_record};
use crate::reflect::{Access, Member};
use crate::value::{Key, Shape};
use crate::vm::{KindId, Lua};

/// A delegate or slot of one object, as a caller names it. It may not exist.
#[derive(Clone, Copy)]
pub(super) struct MemberRef<'a> {
    pub object: Obj,
    pub name: &'a Key,
}

impl<'a> MemberRef<'a> {
    #[cfg_attr(optimized, inline(always))]
    pub fn new(object: Obj<impl Sized>, name: &'a Key) -> Self {
        Self { object: object.erase(), name }
    }
}

/// Which kind of member a property is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Multicast,
    Single,
    Slot,
}

impl Role {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Multicast => "multicast delegate",
            Self::Single => "single delegate",
            Self::Slot => "slot",
        }
    }
}

/// The roles that either kind of delegate has.
pub(super) const DELEGATES: &[Role] = &[Role::Multicast, Role::Single];

/// The roles that were looked up, by class and by the number of the name's key.
#[derive(Default)]
pub(crate) struct Roles(RefCell<FxHashMap<(KindId, u32), Role>>);

/// The role of a live object's member, which must be one of `wanted`.
#[inline]
pub(super) fn role_of(lua: &Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
    let key = (class_record(lua, object)?.kind, name.number());
    let known = lua.shared().script.roles.0.borrow().get(&key).copied();
    match known.filter(|role| wanted.contains(role)) {
        Some(role) => Ok(role),
        None => resolve_role(lua, object, name, wanted),
    }
}

#[cold]
fn resolve_role(lua: &Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
    let role = find_role(lua, object, name.as_str(), wanted)?;
    let key = (class_record(lua, object)?.kind, name.number());
    lua.shared().script.roles.0.borrow_mut().insert(key, role);
    Ok(role)
}

/// Like [`role_of`], for a name that may be no member's, and so must not become a key.
pub(super) fn find_role(lua: &Lua, object: Obj, name: &str, wanted: &[Role]) -> Result<Role> {
    let class = class_record(lua, object)?;
    let role = class.find_member(lua, name)?.and_then(|(member, ..)| {
        let Member::Property(property) = &*member else { return None };
        match (property.access(), property.shape()) {
            (Access::Stored(..), _) => None,
            (_, Shape::Multicast(..)) => Some(Role::Multicast),
            (_, Shape::Delegate(..)) => Some(Role::Single),
            _ => Some(Role::Slot),
        }
    });
    role.filter(|role| wanted.contains(role)).ok_or_else(|| {
        let noun = if let [only] = wanted { only.noun() } else { "delegate" };
        Error::unknown(noun, name.as_bytes()).context(&class.name)
    })
}
