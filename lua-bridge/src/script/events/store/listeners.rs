//! Adds, finds, counts and removes listeners.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cells::{Candidate, fill_cell, free_cell, open_ephemeron, push_cells};
use super::journal::{Journals, note_removal};
use super::list::{List, Listener, ListenerKey, Serial, bytes_of};
use crate::error::Result;
use crate::object::{Obj, release_object};
use crate::script::events::member::{MemberRef, Role, role_of};
use crate::script::loading::running::note_listener;
use crate::script::owner::Owner;
use crate::value::Key;
use crate::vm::{Lua, StackIndex, charge, collection_count, keep_reclaiming, refund};

/// The listeners of an `Env`.
#[derive(Default)]
pub(crate) struct Store {
    /// The delegates of each object that have had a listener.
    lists: RefCell<FxHashMap<Obj, SmallVec<[Rc<List>; 2]>>>,
    /// The listeners that each object owns.
    owned: RefCell<FxHashMap<Obj, FxHashMap<Serial, Rc<List>>>>,
    last_serial: Cell<Serial>,
    pub(super) journals: Journals,
}

/// Names one listener of one delegate. Dropping it changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    object: Obj,
    number: u32,
    pub(super) serial: Serial,
}

impl Subscription {
    /// Removes the listener. Returns false if it was gone already, or belongs to another `Env`.
    pub fn cancel(self, lua: &mut Lua) -> bool {
        let Some(list) = self.list(lua) else { return false };
        unsubscribe(lua, &list, self.serial)
            || list.survivor_of(self.serial).is_some_and(|it| unsubscribe(lua, &list, it))
    }

    pub(super) fn of(list: &List, serial: Serial) -> Self {
        Self { object: list.object, number: list.number, serial }
    }

    /// That of the listener which a reload has merged this one's into, or else this one.
    pub(crate) fn current(self, lua: &Lua) -> Self {
        let survivor = self.list(lua).and_then(|list| list.survivor_of(self.serial));
        Self { serial: survivor.unwrap_or(self.serial), ..self }
    }

    pub(super) fn list(self, lua: &Lua) -> Option<Rc<List>> {
        find_list(lua, self.object, self.number)
    }

    pub(in crate::script::events) fn to_words(self) -> [i64; 4] {
        let [slot, generation, env, kind] = self.object.to_bits().map(i64::from);
        [slot << 32 | generation, env << 32 | kind, self.number.into(), self.serial as i64]
    }

    pub(in crate::script::events) fn from_words([id, class, number, serial]: [i64; 4]) -> Self {
        let object = Obj::from_bits([id >> 32, id, class >> 32, class].map(|word| word as u32));
        Self { object, number: number as u32, serial: serial as u64 }
    }
}

// What the host and scripts can do with a delegate. Where a function takes `wanted`, it fails if
// the object is released, or the member has none of those roles.
impl MemberRef<'_> {
    /// Adds a listener unless it is there already. It replaces that of a single delegate.
    pub fn add(self, lua: &mut Lua, wanted: &[Role], new: Candidate) -> Result<Subscription> {
        note_listener(lua, new.callee)?;
        let role = role_of(lua, self.object, self.name, wanted)?;
        let list = list_for(lua, self.object, self.name, role);
        if list.is_due_for_pruning() {
            prune_listeners(lua, &list)?;
        }
        let key = new.key(lua);
        let serial = match find_listener(lua, &list, &key)? {
            Some(serial) => serial,
            None => append_listener(lua, &list, key, new)?,
        };
        if role == Role::Single {
            for older in list.iter().take_while(|it| it.serial < serial) {
                unsubscribe(lua, &list, older.serial);
            }
        }
        Ok(Subscription::of(&list, serial))
    }

    /// Removes a listener, if it is there.
    pub fn remove(self, lua: &mut Lua, candidate: Candidate) -> Result<()> {
        if let Some(list) = find_list(lua, self.object, self.name.number())
            && let Some(serial) = find_listener(lua, &list, &candidate.key(lua))?
        {
            unsubscribe(lua, &list, serial);
        }
        Ok(())
    }

    /// Removes every listener.
    pub fn clear(self, lua: &mut Lua, wanted: &[Role]) -> Result<()> {
        if let Some(list) = self.list(lua, wanted)? {
            list.iter().for_each(|listener| _ = unsubscribe(lua, &list, listener.serial));
        }
        Ok(())
    }

    /// Whether there is a live listener.
    pub fn is_bound(self, lua: &mut Lua, wanted: &[Role]) -> Result<bool> {
        let Some(list) = self.list(lua, wanted)? else { return Ok(false) };
        for listener in list.iter() {
            lua.check_time()?;
            if confirm_listener(lua, &list, listener)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Counts the live listeners.
    pub fn count(self, lua: &mut Lua, wanted: &[Role]) -> Result<usize> {
        self.list(lua, wanted)?.map_or(Ok(0), |list| prune_listeners(lua, &list))
    }

    /// The delegate's list, unless it has never had a listener.
    #[cfg_attr(optimized, inline(always))]
    pub(super) fn list(self, lua: &Lua, wanted: &[Role]) -> Result<Option<Rc<List>>> {
        match find_list(lua, self.object, self.name.number()) {
            Some(list) if wanted.contains(&list.role) => Ok(Some(list)),
            _ => role_of(lua, self.object, self.name, wanted).map(|_| None),
        }
    }
}

/// Releases an object, unless it is released already. Frees its listeners, and those that it owns.
#[inline]
pub(crate) fn release_with_listeners(lua: &mut Lua, object: Obj) {
    if !lua.is_alive(object) {
        return;
    }
    // SAFETY: its lists are emptied next, which runs no script.
    unsafe { release_object(lua, object) };
    // With no list, nothing owns a listener either.
    if !store(lua).lists.borrow().is_empty() {
        let lists = store(lua).lists.borrow_mut().remove(&object);
        lists.into_iter().flatten().for_each(|list| clear_list(lua, &list));
        let owned = store(lua).owned.borrow_mut().remove(&object);
        owned.into_iter().flatten().for_each(|(it, list)| _ = remove_listener(lua, &list, it));
    }
}

/// The serial that the next listener will get.
pub(crate) fn next_listener(lua: &Lua) -> Serial {
    store(lua).last_serial.get() + 1
}

/// Removes the listeners that an object owns, from the serial `first` on.
pub(crate) fn remove_listeners_since(lua: &mut Lua, owner: Obj, first: Serial) {
    let owned = store(lua).owned.borrow().get(&owner).cloned();
    let recent = owned.into_iter().flatten().filter(|&(serial, _)| serial >= first);
    recent.for_each(|(serial, list)| _ = remove_listener(lua, &list, serial));
}

/// Removes the listeners whose owners were collected, as far as there is time. Returns whether
/// any weak owner is left.
pub(crate) fn prune_all_listeners(lua: &mut Lua) -> bool {
    let weak = lists_where(lua, List::has_weak_owners);
    _ = weak.iter().try_for_each(|list| prune_listeners(lua, list).map(drop));
    weak.iter().any(|list| list.has_weak_owners())
}

/// Counts the live listeners of every delegate.
pub(crate) fn listener_count(lua: &mut Lua) -> Result<usize> {
    lists_where(lua, |_| true).iter().map(|list| prune_listeners(lua, list)).sum()
}

#[cfg_attr(optimized, inline(always))]
pub(super) fn store(lua: &Lua) -> &Store {
    &lua.shared().script.listeners
}

#[cfg_attr(optimized, inline(always))]
fn find_list(lua: &Lua, object: Obj, number: u32) -> Option<Rc<List>> {
    let lists = store(lua).lists.borrow();
    lists.get(&object)?.iter().find(|list| list.number == number).cloned()
}

/// The list of a live object's delegate, made on first use.
fn list_for(lua: &Lua, object: Obj, name: &Key, role: Role) -> Rc<List> {
    find_list(lua, object, name.number()).unwrap_or_else(|| {
        let mut lists = store(lua).lists.borrow_mut();
        let siblings = lists.entry(object).or_default();
        let list = Rc::new(List::new(object, name, role, siblings.first().map(Rc::as_ref)));
        siblings.push(list.clone());
        list
    })
}

pub(super) fn lists_where(lua: &Lua, is_wanted: fn(&List) -> bool) -> Vec<Rc<List>> {
    store(lua).lists.borrow().values().flatten().filter(|list| is_wanted(list)).cloned().collect()
}

/// Finds a listener, and not a dead one whose owner and function had the same addresses.
pub(super) fn find_listener(
    lua: &mut Lua,
    list: &List,
    key: &ListenerKey,
) -> Result<Option<Serial>> {
    let Some(listener) = list.find(key) else { return Ok(None) };
    Ok(confirm_listener(lua, list, listener)?.then_some(listener.serial))
}

pub(super) fn append_listener(
    lua: &mut Lua,
    list: &Rc<List>,
    key: ListenerKey,
    new: Candidate,
) -> Result<Serial> {
    let bytes = bytes_of(&key.1);
    if let Owner::Table(_) = new.owner {
        keep_reclaiming(lua);
    }
    charge(lua, bytes)?;
    let cell = fill_cell(lua, list, new).inspect_err(|_| refund(lua, bytes))?;
    // A finalizer may have ended either object meanwhile, or added this very listener.
    let are_alive = lua.ownership_of(list.object).and_then(|_| new.owner.check_alive(lua));
    if let Some(outcome) = are_alive.and_then(|()| find_listener(lua, list, &key)).transpose() {
        free_cell(lua, list, cell);
        refund(lua, bytes);
        return outcome;
    }
    let serial = next_listener(lua);
    store(lua).last_serial.set(serial);
    if let Some(owner) = new.owner.object() {
        store(lua).owned.borrow_mut().entry(owner).or_default().insert(serial, list.clone());
    }
    list.push(serial, cell, key);
    Ok(serial)
}

/// Like [`remove_listener`], for one that a script or the host no longer wants.
fn unsubscribe(lua: &mut Lua, list: &Rc<List>, serial: Serial) -> bool {
    note_removal(lua, list, serial);
    remove_listener(lua, list, serial)
}

/// Removes a listener, and says whether it was there. Runs no script.
pub(super) fn remove_listener(lua: &mut Lua, list: &List, serial: Serial) -> bool {
    let Some((listener, bytes)) = list.take(serial) else { return false };
    if let Some(owner) = listener.owner.object() {
        let mut owned = store(lua).owned.borrow_mut();
        if let Some(listeners) = owned.get_mut(&owner) {
            listeners.remove(&serial);
            if listeners.is_empty() {
                owned.remove(&owner);
            }
        }
    }
    free_cell(lua, list, listener.cell);
    refund(lua, bytes);
    true
}

#[inline]
fn clear_list(lua: &mut Lua, list: &List) {
    list.iter().for_each(|listener| _ = remove_listener(lua, list, listener.serial));
}

/// Removes the listeners whose owners were collected, and counts the rest.
fn prune_listeners(lua: &mut Lua, list: &List) -> Result<usize> {
    let collections = collection_count(lua);
    if list.has_weak_owners() && !list.is_pruned(collections) && lua.is_alive(list.object) {
        for listener in list.iter() {
            lua.check_time()?;
            confirm_listener(lua, list, listener)?;
        }
    }
    list.note_pruned(collections);
    Ok(list.len())
}

/// Whether a listener's owner lives. If not, the listener is removed. Runs no script.
fn confirm_listener(lua: &mut Lua, list: &List, listener: Listener) -> Result<bool> {
    if !listener.owner.is_weak() {
        return Ok(true);
    }
    let mut lua = lua.guard();
    let cells = lua.slot(1);
    Ok(push_cells(&mut lua, list, false)? && push_stored(&mut lua, list, cells, listener)?)
}

/// Pushes a listener's callee, then its owner if that is weak: a table or userdata.
/// If the owner is dead, it removes the listener and pushes nothing. Runs no script.
#[cfg_attr(optimized, inline(always))]
pub(super) fn push_stored(
    lua: &mut Lua,
    list: &List,
    cells: StackIndex,
    listener: Listener,
) -> Result<bool> {
    lua.raw_get_index(cells, listener.cell)?;
    if listener.owner.is_weak() && !open_ephemeron(lua, listener.owner)? {
        remove_listener(lua, list, listener.serial);
        return Ok(false);
    }
    Ok(true)
}
