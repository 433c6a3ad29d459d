//! Delegates and slots.
//!
//! Rust keeps each delegate's order and index ([`list`]). The Lua values are in the object's
//! attachments ([`listeners`]), so they die with it, and the collector sees cycles through them.
//!
//! Invariant: any allocation can run a finalizer that comes back here. So no borrow is held across
//! one, and a listener joins its list in one step, after its last allocation.

pub(super) mod calls;
pub(super) mod declare;
pub(super) mod handles;
pub(super) mod list;
pub(super) mod listeners;
pub(super) mod proxy;
pub(super) mod reload;
pub(super) mod slot;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::list::{List, Serial};
use self::listeners::{prune_listeners, remove_all_listeners, remove_listener};
use self::proxy::Proxies;
use crate::error::{Error, Result};
use crate::object::{Obj, class_meta};
use crate::reflect::{Access, Member};
use crate::value::{Key, Shape};
use crate::vm::{KindId, Lua, Ref};

/// What a property is, as far as this folder cares.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Multicast,
    Single,
    Slot,
}

impl Role {
    fn noun(self) -> &'static str {
        match self {
            Self::Multicast => "multicast delegate",
            Self::Single => "single delegate",
            Self::Slot => "slot",
        }
    }
}

/// The roles that either kind of delegate has.
const DELEGATES: &[Role] = &[Role::Multicast, Role::Single];

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct EventState {
    /// The delegates of each object that have had a listener.
    lists: RefCell<FxHashMap<Obj, SmallVec<[Rc<List>; 2]>>>,
    /// The listeners that each object owns.
    owned: RefCell<FxHashMap<Obj, FxHashMap<Serial, Rc<List>>>>,
    /// The members that were found, by class and key number.
    roles: RefCell<FxHashMap<(KindId, u32), Role>>,
    last_serial: Cell<Serial>,
    /// An ephemeron table from each version of a reloaded function to `{ newest }`. The versions
    /// share that table, so none keeps those between alive.
    successors: OnceCell<Ref>,
    proxies: Proxies,
}

#[inline(always)]
fn event_state(lua: &Lua) -> &EventState {
    &lua.shared().script.events
}

/// The role of a live object's member, which must be one of `wanted`.
#[inline]
fn role_of(lua: &Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
    let key = (class_meta(lua, object)?.kind, name.number());
    let known = event_state(lua).roles.borrow().get(&key).copied();
    match known.filter(|role| wanted.contains(role)) {
        Some(role) => Ok(role),
        None => resolve_role(lua, object, name, wanted),
    }
}

#[cold]
fn resolve_role(lua: &Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
    let class = class_meta(lua, object)?;
    let role = class.find_member(lua, name.as_str())?.and_then(|(member, ..)| {
        let Member::Property(property) = &*member else { return None };
        match (&property.access, property.shape()) {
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
fn find_list(lua: &Lua, object: Obj, number: u32) -> Option<Rc<List>> {
    let lists = event_state(lua).lists.borrow();
    lists.get(&object)?.iter().find(|list| list.number == number).cloned()
}

/// The list of a live object's delegate, unless it has never had a listener.
#[inline(always)]
fn checked_list(lua: &Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<Option<Rc<List>>> {
    match find_list(lua, object, name.number()) {
        Some(list) if wanted.contains(&list.role) => Ok(Some(list)),
        _ => role_of(lua, object, name, wanted).map(|_| None),
    }
}

/// The list of a live object's delegate, made on first use.
fn list_for(lua: &Lua, object: Obj, number: u32, role: Role) -> Rc<List> {
    find_list(lua, object, number).unwrap_or_else(|| {
        let mut lists = event_state(lua).lists.borrow_mut();
        let siblings = lists.entry(object).or_default();
        let list = Rc::new(List::new(object, number, role, siblings.first().map(Rc::as_ref)));
        siblings.push(list.clone());
        list
    })
}

fn all_lists(lua: &Lua) -> Vec<Rc<List>> {
    event_state(lua).lists.borrow().values().flatten().cloned().collect()
}

/// Frees the listeners of an object that has just died, and those that it owned.
pub(crate) fn forget_listeners(lua: &mut Lua, object: Obj) {
    // With no list, nothing owns a listener either.
    if event_state(lua).lists.borrow().is_empty() {
        return;
    }
    let lists = event_state(lua).lists.borrow_mut().remove(&object);
    lists.into_iter().flatten().for_each(|list| remove_all_listeners(lua, &list));
    let owned = event_state(lua).owned.borrow_mut().remove(&object);
    owned.into_iter().flatten().for_each(|(serial, list)| _ = remove_listener(lua, &list, serial));
}

/// The number that the next listener will get.
pub(crate) fn next_listener(lua: &Lua) -> Serial {
    event_state(lua).last_serial.get() + 1
}

/// Removes the listeners that an object owns, from the one of that number on.
pub(crate) fn remove_listeners_since(lua: &mut Lua, owner: Obj, first: Serial) {
    let owned = event_state(lua).owned.borrow().get(&owner).cloned();
    let recent = owned.into_iter().flatten().filter(|&(serial, _)| serial >= first);
    recent.for_each(|(serial, list)| _ = remove_listener(lua, &list, serial));
}

/// Removes the listeners whose owners were collected, as far as there is time. Returns whether
/// any such owner is left.
pub(crate) fn prune_all_listeners(lua: &mut Lua) -> bool {
    let lists = event_state(lua).lists.borrow();
    let weak: Vec<_> =
        lists.values().flatten().filter(|it| it.has_weak_owners()).cloned().collect();
    drop(lists);
    _ = weak.iter().try_for_each(|list| prune_listeners(lua, list).map(drop));
    weak.iter().any(|list| list.has_weak_owners())
}

/// Counts the live listeners of every delegate.
pub(crate) fn listener_count(lua: &mut Lua) -> Result<usize> {
    all_lists(lua).iter().map(|list| prune_listeners(lua, list)).sum()
}
