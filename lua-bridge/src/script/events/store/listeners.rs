//! Adds and removes listeners, and keeps their Lua values.
//!
//! A listener's callee is its function, or the name of its owner's method. Its cell holds:
//!
//! | Owner | Cell |
//! |---|---|
//! | none, or a host or shared object | the callee |
//! | a Lua-owned object | the ephemeron table `{[userdata] = callee}` |
//! | a table | the ephemeron table `{[owner] = callee, [1] = {owner}}`, the last being weak |

use std::rc::Rc;

use super::list::{Callee, CellIndex, List, Listener, ListenerKey, Serial, bytes_of};
use super::reload::push_newest_version;
use crate::error::{Error, Result};
use crate::object::{Obj, push_listener_cells, push_userdata};
use crate::script::events::role::Role;
use crate::script::events::state::{
    all_lists, checked_list, event_state, find_list, list_for, next_listener, role_of,
};
use crate::script::loading::running::note_listener;
use crate::script::owner::Owner;
use crate::value::Key;
use crate::vm::{Lua, LuaType, StackIndex, charge, collection_count, keep_reclaiming, refund};

/// A listener as a caller describes it, on the stack.
pub(crate) struct Candidate {
    pub identity: ListenerKey,
    /// The slot of a weak owner's table or userdata.
    pub weak_owner: Option<StackIndex>,
    pub callee: StackIndex,
}

/// Describes the listener whose owner and callee are in slots. May push values.
pub(crate) fn read_candidate(
    lua: &mut Lua,
    owner_at: Option<StackIndex>,
    mut callee: StackIndex,
) -> Result<Candidate> {
    let (mut owner, mut weak_owner) = (Owner::Nobody, None);
    if let Some(at) = owner_at {
        let expected = "a function, or an object or table as its owner";
        owner =
            Owner::at(lua, at)?.ok_or_else(|| lua.mismatch(expected, at).in_argument(at.get()))?;
        weak_owner = owner.weak_key(lua, at)?;
    }
    let identity = match lua.bytes_at(callee) {
        Some(name) if owner_at.is_some() => Callee::Method(name.into()),
        _ if lua.type_at(callee) == LuaType::Function => {
            callee = push_newest_version(lua, callee)?;
            Callee::Function(lua.address_at(callee))
        }
        _ => {
            let expected =
                if owner_at.is_some() { "a function or a method's name" } else { "function" };
            return Err(lua.mismatch(expected, callee).in_argument(callee.get()));
        }
    };
    Ok(Candidate { identity: (owner, identity), weak_owner, callee })
}

/// Adds a listener unless it is there already. It replaces that of a single delegate.
pub(crate) fn add_listener(
    lua: &mut Lua,
    (object, name): (Obj, &Key),
    wanted: &[Role],
    candidate: Candidate,
) -> Result<Subscription> {
    note_listener(lua, candidate.callee)?;
    let role = role_of(lua, object, name, wanted)?;
    let list = list_for(lua, object, name.number(), role);
    if list.is_due_for_pruning() {
        prune_listeners(lua, &list)?;
    }
    let serial = match find_listener(lua, &list, &candidate.identity)? {
        Some(serial) => serial,
        None => append_listener(lua, &list, candidate)?,
    };
    if role == Role::Single {
        let mut cursor = list.cursor();
        while let Some(older) = list.next(&mut cursor).filter(|it| it.serial < serial) {
            remove_listener(lua, &list, older.serial);
        }
    }
    Ok(Subscription { object, number: list.number, serial })
}

fn append_listener(lua: &mut Lua, list: &Rc<List>, candidate: Candidate) -> Result<Serial> {
    let Candidate { identity, weak_owner, callee } = candidate;
    let bytes = bytes_of(&identity.1);
    if let Owner::Table(_) = identity.0 {
        keep_reclaiming(lua);
    }
    charge(lua, bytes)?;
    let cell =
        fill_cell(lua, list, identity.0, weak_owner, callee).inspect_err(|_| refund(lua, bytes))?;
    // A finalizer may have added this very listener meanwhile, or ended either object.
    let twin = [Some(list.object), identity.0.object()]
        .into_iter()
        .flatten()
        .try_for_each(|object| lua.ownership_of(object).map(drop))
        .and_then(|()| find_listener(lua, list, &identity));
    if let Some(outcome) = twin.transpose() {
        free_cell(lua, list, cell);
        refund(lua, bytes);
        return outcome;
    }
    let serial = next_listener(lua);
    event_state(lua).last_serial.set(serial);
    if let Some(owner) = identity.0.object() {
        event_state(lua).owned.borrow_mut().entry(owner).or_default().insert(serial, list.clone());
    }
    list.push(serial, cell, identity);
    Ok(serial)
}

/// Pushes the table that has a list's cells, making it if `create` is set. False if there is none.
#[inline(always)]
pub(super) fn push_cells(lua: &mut Lua, list: &List, create: bool) -> Result<bool> {
    // SAFETY: this is the listeners' store.
    unsafe { push_listener_cells(lua, list.object, create) }
}

/// Stores a callee in a new cell.
pub(super) fn fill_cell(
    lua: &mut Lua,
    list: &List,
    owner: Owner,
    weak_owner: Option<StackIndex>,
    callee: StackIndex,
) -> Result<CellIndex> {
    let mut lua = lua.guard();
    let cells = lua.slot(1);
    push_cells(&mut lua, list, true)?;
    match weak_owner {
        Some(at) => push_ephemeron(&mut lua, owner, at, callee)?,
        None => lua.push_copy(callee)?,
    }
    let cell = list.reserve_cell();
    lua.raw_set_index(cells, cell).inspect_err(|_| list.return_cell(cell))?;
    Ok(cell)
}

fn push_ephemeron(lua: &mut Lua, owner: Owner, at: StackIndex, callee: StackIndex) -> Result<()> {
    let ephemeron = lua.push_weak_table(true)?;
    lua.raw_put(ephemeron, at, callee)?;
    if let Owner::Table(_) = owner {
        let holder = lua.push_weak_table(false)?;
        lua.push_copy(at)?;
        lua.raw_set_index(holder, 1)?;
        lua.raw_set_index(ephemeron, 1)?;
    }
    Ok(())
}

/// Empties a cell for reuse. Runs no script.
pub(super) fn free_cell(lua: &mut Lua, list: &List, cell: CellIndex) {
    let mut lua = lua.guard();
    let cells = lua.slot(1);
    // With no stack to work on, the value stays until the cell is reused or the object dies.
    if lua.is_alive(list.object)
        && matches!(push_cells(&mut lua, list, false), Ok(true))
        && lua.ensure(2).is_ok()
    {
        _ = (lua.push_integer(cell).and_then(|()| lua.push_nil()))
            .and_then(|()| lua.overwrite(cells));
    }
    list.return_cell(cell);
}

/// Pushes a listener's callee, then its owner if that is weak: a table or userdata.
/// If the owner is dead, it removes the listener and pushes nothing. Runs no script.
#[inline(always)]
pub(super) fn push_stored(
    lua: &mut Lua,
    list: &List,
    cells: StackIndex,
    listener: Listener,
) -> Result<bool> {
    lua.raw_get_index(cells, listener.cell)?;
    if listener.owner.is_weak() { open_ephemeron(lua, list, listener) } else { Ok(true) }
}

#[inline]
fn open_ephemeron(lua: &mut Lua, list: &List, listener: Listener) -> Result<bool> {
    let ephemeron = lua.top();
    let owner = ephemeron.plus(1);
    let is_alive = match listener.owner {
        Owner::Collected(object) => push_userdata(lua, object)?,
        _ => {
            lua.raw_get_index(ephemeron, 1)?;
            let found = lua.raw_get_index(owner, 1)?;
            lua.replace(owner);
            !found.is_nil()
        }
    };
    if is_alive && !lua.raw_get(ephemeron, owner)?.is_nil() {
        lua.replace(ephemeron);
        return Ok(true);
    }
    lua.pop_from(ephemeron);
    remove_listener(lua, list, listener.serial);
    Ok(false)
}

/// Whether a listener's owner lives. If not, the listener is removed. Runs no script.
pub(super) fn confirm_listener(lua: &mut Lua, list: &List, listener: Listener) -> Result<bool> {
    if !listener.owner.is_weak() {
        return Ok(true);
    }
    let mut lua = lua.guard();
    let cells = lua.slot(1);
    Ok(push_cells(&mut lua, list, false)? && push_stored(&mut lua, list, cells, listener)?)
}

/// Finds a listener, and not a dead one whose owner and function had the same addresses.
pub(crate) fn find_listener(
    lua: &mut Lua,
    list: &List,
    identity: &ListenerKey,
) -> Result<Option<Serial>> {
    let Some(listener) = list.find(identity) else { return Ok(None) };
    Ok(confirm_listener(lua, list, listener)?.then_some(listener.serial))
}

/// Removes a listener, and says whether it was there. Runs no script.
pub(crate) fn remove_listener(lua: &mut Lua, list: &List, serial: Serial) -> bool {
    let Some((listener, callee)) = list.take(serial) else { return false };
    if let Some(owner) = listener.owner.object() {
        let mut owned = event_state(lua).owned.borrow_mut();
        if let Some(listeners) = owned.get_mut(&owner) {
            listeners.remove(&serial);
            if listeners.is_empty() {
                owned.remove(&owner);
            }
        }
    }
    free_cell(lua, list, listener.cell);
    refund(lua, bytes_of(&callee) + list.forget_merged(serial) * size_of::<Serial>());
    true
}

pub(crate) fn remove_all_listeners(lua: &mut Lua, list: &List) {
    let mut cursor = list.cursor();
    while let Some(listener) = list.next(&mut cursor) {
        remove_listener(lua, list, listener.serial);
    }
}

/// Removes the listeners whose owners were collected, and counts the rest.
pub(crate) fn prune_listeners(lua: &mut Lua, list: &List) -> Result<usize> {
    let collections = collection_count(lua);
    if list.has_weak_owners() && !list.is_pruned(collections) && lua.is_alive(list.object) {
        let mut cursor = list.cursor();
        while let Some(listener) = list.next(&mut cursor) {
            lua.check_time()?;
            confirm_listener(lua, list, listener)?;
        }
    }
    list.note_pruned(collections);
    Ok(list.len())
}

/// Whether a live object's delegate has a live listener.
pub(crate) fn has_listener(
    lua: &mut Lua,
    object: Obj,
    name: &Key,
    wanted: &[Role],
) -> Result<bool> {
    let Some(list) = checked_list(lua, object, name, wanted)? else { return Ok(false) };
    let mut cursor = list.cursor();
    while let Some(listener) = list.next(&mut cursor) {
        lua.check_time()?;
        if confirm_listener(lua, &list, listener)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Pushes the function that the owner in a slot has under the name in another.
pub(crate) fn push_method(lua: &mut Lua, owner: StackIndex, name: StackIndex) -> Result<()> {
    lua.push_copy(name)?;
    lua.index(owner)?;
    match lua.type_at(lua.top()) {
        LuaType::Function => Ok(()),
        _ => Err(Error::unknown("method", lua.bytes_at(name).unwrap_or_default())),
    }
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

/// Names one listener of one delegate. Dropping it changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    pub(in crate::script::events) object: Obj,
    pub(in crate::script::events) number: u32,
    pub(in crate::script::events) serial: Serial,
}

impl Subscription {
    /// Removes the listener. Returns false if it was gone already, or belongs to another `Env`.
    pub fn cancel(self, lua: &mut Lua) -> bool {
        find_list(lua, self.object, self.number).is_some_and(|list| {
            remove_listener(lua, &list, self.serial)
                || list
                    .survivor_of(self.serial)
                    .is_some_and(|serial| remove_listener(lua, &list, serial))
        })
    }
}
