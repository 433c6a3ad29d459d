//! Delegates and slots.
//!
//! Rust keeps each delegate's order and index ([`list`]). The Lua values are in the object's
//! attachments ([`listeners`]), so they die with it, and the collector sees cycles through them.
//!
//! Invariant: any allocation can run a finalizer that comes back here. So no borrow is held across
//! one, and a listener joins its list in one step, after its last allocation.

mod calls;
mod declare;
mod handles;
mod list;
mod listeners;
mod proxy;
mod reload;
mod slot;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

pub use declare::{Delegate, DelegateArgs, Multicast, Slot};
pub use handles::{DelegateRef, MulticastRef, Subscription};
use list::{List, Serial};
use rustc_hash::FxHashMap;
pub use slot::SlotRef;
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::object::Obj;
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
    proxies: proxy::Proxies,
}

impl Lua {
    #[inline(always)]
    fn events(&self) -> &EventState {
        &self.shared().script.events
    }

    /// The role of a live object's member, which must be one of `wanted`.
    #[inline]
    fn role_of(&self, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
        let key = (self.class_meta(object)?.kind, name.number());
        let known = self.events().roles.borrow().get(&key).copied();
        match known.filter(|role| wanted.contains(role)) {
            Some(role) => Ok(role),
            None => self.resolve_role(object, name, wanted),
        }
    }

    #[cold]
    fn resolve_role(&self, object: Obj, name: &Key, wanted: &[Role]) -> Result<Role> {
        let class = self.class_meta(object)?;
        let role = class.find_member(self, name.as_str())?.and_then(|(member, ..)| {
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
        self.events().roles.borrow_mut().insert((class.kind, name.number()), role);
        Ok(role)
    }

    #[inline(always)]
    fn find_list(&self, object: Obj, number: u32) -> Option<Rc<List>> {
        let lists = self.events().lists.borrow();
        lists.get(&object)?.iter().find(|list| list.number == number).cloned()
    }

    /// The list of a live object's delegate, unless it has never had a listener.
    #[inline(always)]
    fn checked_list(&self, object: Obj, name: &Key, wanted: &[Role]) -> Result<Option<Rc<List>>> {
        match self.find_list(object, name.number()) {
            Some(list) if wanted.contains(&list.role) => Ok(Some(list)),
            _ => self.role_of(object, name, wanted).map(|_| None),
        }
    }

    /// The list of a live object's delegate, made on first use.
    fn list_for(&self, object: Obj, number: u32, role: Role) -> Rc<List> {
        self.find_list(object, number).unwrap_or_else(|| {
            let mut lists = self.events().lists.borrow_mut();
            let siblings = lists.entry(object).or_default();
            let list = Rc::new(List::new(object, number, role, siblings.first().map(Rc::as_ref)));
            siblings.push(list.clone());
            list
        })
    }

    fn all_lists(&self) -> Vec<Rc<List>> {
        self.events().lists.borrow().values().flatten().cloned().collect()
    }

    /// Frees the listeners of an object that has just died, and those that it owned.
    pub(crate) fn forget_listeners(&mut self, object: Obj) {
        // With no list, nothing owns a listener either.
        if self.events().lists.borrow().is_empty() {
            return;
        }
        let lists = self.events().lists.borrow_mut().remove(&object);
        lists.into_iter().flatten().for_each(|list| self.remove_all(&list));
        let owned = self.events().owned.borrow_mut().remove(&object);
        owned.into_iter().flatten().for_each(|(serial, list)| _ = self.remove(&list, serial));
    }

    /// The number that the next listener will get.
    pub(crate) fn next_listener(&self) -> Serial {
        self.events().last_serial.get() + 1
    }

    /// Removes the listeners that an object owns, from the one of that number on.
    pub(crate) fn remove_listeners_since(&mut self, owner: Obj, first: Serial) {
        let owned = self.events().owned.borrow().get(&owner).cloned();
        let recent = owned.into_iter().flatten().filter(|&(serial, _)| serial >= first);
        recent.for_each(|(serial, list)| _ = self.remove(&list, serial));
    }

    /// Removes the listeners whose owners were collected, as far as there is time. Returns whether
    /// any such owner is left.
    pub(crate) fn prune_all_listeners(&mut self) -> bool {
        let lists = self.events().lists.borrow();
        let weak: Vec<_> =
            lists.values().flatten().filter(|it| it.has_weak_owners()).cloned().collect();
        drop(lists);
        _ = weak.iter().try_for_each(|list| self.prune(list).map(drop));
        weak.iter().any(|list| list.has_weak_owners())
    }

    /// Counts the live listeners of every delegate.
    pub(crate) fn listener_count(&mut self) -> Result<usize> {
        self.all_lists().iter().map(|list| self.prune(list)).sum()
    }
}
