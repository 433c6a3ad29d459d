//! The delegates that an `Env` knows, by object and name.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::role::{Declaration, Role};
use super::store::list::{List, Serial};
use crate::error::{Error, Result};
use crate::object::{Obj, class_record};
use crate::reflect::{Access, Member};
use crate::value::{Key, Shape};
use crate::vm::{KindId, Lua, Ref};

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct EventState {
    /// The delegates of each object that have had a listener.
    pub(super) lists: RefCell<FxHashMap<Obj, SmallVec<[Rc<List>; 2]>>>,
    /// The listeners that each object owns.
    pub(super) owned: RefCell<FxHashMap<Obj, FxHashMap<Serial, Rc<List>>>>,
    /// The members that were found, by class and key number.
    roles: RefCell<FxHashMap<(KindId, u32), Role>>,
    pub(super) last_serial: Cell<Serial>,
    /// An ephemeron table from each version of a reloaded function to `{ newest }`. The versions
    /// share that table, so none keeps those between alive.
    pub(super) successors: OnceCell<Ref>,
    pub(super) proxies: Proxies,
}

#[inline(always)]
pub(super) fn event_state(lua: &Lua) -> &EventState {
    &lua.shared().script.events
}

/// The role of a live object's member, which must be one of `wanted`.
#[inline]
pub(super) fn role_of(lua: &Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
    let key = (class_record(lua, object)?.kind, name.number());
    let known = event_state(lua).roles.borrow().get(&key).copied();
    match known.filter(|role| wanted.contains(role)) {
        Some(role) => Ok(role),
        None => resolve_role(lua, object, name, wanted),
    }
}

#[cold]
fn resolve_role(lua: &Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
    let class = class_record(lua, object)?;
    let role = class.find_member(lua, name.as_str())?.and_then(|(member, ..)| {
        let Member::Property(property) = &*member else { return None };
        match (property.access(), property.shape()) {
            (Access::Stored(..), _) => None,
            (_, Shape::Multicast(..)) => Some(Role::Multicast),
            (_, Shape::Delegate(..)) => Some(Role::Single),
            _ => Some(Role::Slot),
        }
    });
    let role = role.filter(|role| wanted.contains(role)).ok_or_else(|| {
        let noun = if let [only] = wanted { only.noun() } else { "delegate" };
        Error::unknown(noun, name.as_str().as_bytes()).context(&class.name)
    })?;
    event_state(lua).roles.borrow_mut().insert((class.kind, name.number()), role);
    Ok(role)
}

#[inline(always)]
pub(super) fn find_list(lua: &Lua, object: Obj, number: u32) -> Option<Rc<List>> {
    let lists = event_state(lua).lists.borrow();
    lists.get(&object)?.iter().find(|list| list.number == number).cloned()
}

/// The list of a live object's delegate, unless it has never had a listener.
#[inline(always)]
pub(super) fn checked_list(
    lua: &Lua,
    object: Obj,
    name: &Key,
    wanted: &[Role],
) -> Result<Option<Rc<List>>> {
    match find_list(lua, object, name.number()) {
        Some(list) if wanted.contains(&list.role) => Ok(Some(list)),
        _ => role_of(lua, object, name, wanted).map(|_| None),
    }
}

/// The list of a live object's delegate, made on first use.
pub(super) fn list_for(lua: &Lua, object: Obj, number: u32, role: Role) -> Rc<List> {
    find_list(lua, object, number).unwrap_or_else(|| {
        let mut lists = event_state(lua).lists.borrow_mut();
        let siblings = lists.entry(object).or_default();
        let list = Rc::new(List::new(object, number, role, siblings.first().map(Rc::as_ref)));
        siblings.push(list.clone());
        list
    })
}

pub(super) fn all_lists(lua: &Lua) -> Vec<Rc<List>> {
    event_state(lua).lists.borrow().values().flatten().cloned().collect()
}

/// The number that the next listener will get.
pub(crate) fn next_listener(lua: &Lua) -> Serial {
    event_state(lua).last_serial.get() + 1
}

#[derive(Default)]
pub(super) struct Proxies {
    /// By [`Proxy`], each made on first use.
    pub(super) kinds: [OnceCell<KindId>; 3],
    /// By their addresses.
    pub(super) declarations: RefCell<FxHashMap<i64, Rc<Declaration>>>,
}
