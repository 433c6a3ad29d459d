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

use super::list::{Callee, CellIndex, Identity, List, Listener, Owner, Serial, bytes_of};
use super::{Role, Subscription};
use crate::error::{Error, Result};
use crate::object::{Obj, Ownership};
use crate::value::Key;
use crate::vm::{Lua, LuaType, StackIndex};

/// A listener as a caller describes it, on the stack.
pub(super) struct Candidate {
    pub identity: Identity,
    /// The slot of a weak owner's table or userdata.
    pub weak_owner: Option<StackIndex>,
    pub callee: StackIndex,
}

impl Lua {
    /// Describes the listener whose owner and callee are in slots. May push values.
    pub(super) fn candidate(
        &mut self,
        owner_at: Option<StackIndex>,
        mut callee: StackIndex,
    ) -> Result<Candidate> {
        let (owner, weak_owner) = match owner_at {
            Some(at) => self.owner_at(at).map_err(|error| error.in_argument(at.get()))?,
            None => (Owner::Nobody, None),
        };
        let identity = match self.bytes_at(callee) {
            Some(name) if owner_at.is_some() => Callee::Method(name.into()),
            _ if self.type_at(callee) == LuaType::Function => {
                callee = self.push_newest_version(callee)?;
                Callee::Function(self.address_at(callee))
            }
            _ => {
                let expected =
                    if owner_at.is_some() { "a function or a method's name" } else { "function" };
                return Err(self.mismatch(expected, callee).in_argument(callee.get()));
            }
        };
        Ok(Candidate { identity: (owner, identity), weak_owner, callee })
    }

    fn owner_at(&mut self, at: StackIndex) -> Result<(Owner, Option<StackIndex>)> {
        match self.object_at(at)? {
            Some((object, _)) if matches!(self.ownership_of(object), Ok(Ownership::Lua)) => {
                Ok((Owner::Collected(object), self.push_userdata(object)?.then(|| self.top())))
            }
            Some((object, _)) => Ok((Owner::Hosted(object), None)),
            None if self.type_at(at) == LuaType::Table => {
                Ok((Owner::Table(self.address_at(at)), Some(at)))
            }
            None => Err(self.mismatch("a function, or an object or table as its owner", at)),
        }
    }

    /// Adds a listener unless it is there already. It replaces that of a single delegate.
    pub(super) fn add_listener(
        &mut self,
        (object, name): (Obj, &Key),
        wanted: &[Role],
        candidate: Candidate,
    ) -> Result<Subscription> {
        self.note_listener(candidate.callee)?;
        let role = self.role_of(object, name, wanted)?;
        let list = self.list_for(object, name.number(), role);
        if list.is_due_for_pruning() {
            self.prune(&list)?;
        }
        let serial = match self.find_listener(&list, &candidate.identity)? {
            Some(serial) => serial,
            None => self.append(&list, candidate)?,
        };
        if role == Role::Single {
            let mut cursor = list.cursor();
            while let Some(older) = list.next(&mut cursor).filter(|it| it.serial < serial) {
                self.remove(&list, older.serial);
            }
        }
        Ok(Subscription { object, number: list.number, serial })
    }

    fn append(&mut self, list: &Rc<List>, candidate: Candidate) -> Result<Serial> {
        let Candidate { identity, weak_owner, callee } = candidate;
        let bytes = bytes_of(&identity.1);
        if let Owner::Table(_) = identity.0 {
            self.keep_tidy();
        }
        self.charge(bytes)?;
        let cell = self
            .fill_cell(list, identity.0, weak_owner, callee)
            .inspect_err(|_| self.refund(bytes))?;
        // A finalizer may have added this very listener meanwhile, or ended either object.
        let twin = [Some(list.object), identity.0.object()]
            .into_iter()
            .flatten()
            .try_for_each(|object| self.ownership_of(object).map(drop))
            .and_then(|()| self.find_listener(list, &identity));
        if let Some(outcome) = twin.transpose() {
            self.free_cell(list, cell);
            self.refund(bytes);
            return outcome;
        }
        let serial = self.next_listener();
        self.events().last_serial.set(serial);
        if let Some(owner) = identity.0.object() {
            self.events().owned.borrow_mut().entry(owner).or_default().insert(serial, list.clone());
        }
        list.push(serial, cell, identity);
        Ok(serial)
    }

    /// Stores a callee in a new cell.
    pub(super) fn fill_cell(
        &mut self,
        list: &List,
        owner: Owner,
        weak_owner: Option<StackIndex>,
        callee: StackIndex,
    ) -> Result<CellIndex> {
        let mut lua = self.guard();
        let attachments = lua.slot(1);
        lua.push_attachments(list.object, true)?;
        match weak_owner {
            Some(at) => lua.push_ephemeron(owner, at, callee)?,
            None => lua.push_copy(callee)?,
        }
        let cell = list.reserve_cell();
        lua.raw_set_index(attachments, cell).inspect_err(|_| list.return_cell(cell))?;
        Ok(cell)
    }

    fn push_ephemeron(&mut self, owner: Owner, at: StackIndex, callee: StackIndex) -> Result<()> {
        let ephemeron = self.push_weak_table(true)?;
        self.push_copy(at)?;
        self.push_copy(callee)?;
        self.raw_set(ephemeron)?;
        if let Owner::Table(_) = owner {
            let holder = self.push_weak_table(false)?;
            self.push_copy(at)?;
            self.raw_set_index(holder, 1)?;
            self.raw_set_index(ephemeron, 1)?;
        }
        Ok(())
    }

    /// Empties a cell for reuse. Runs no script.
    pub(super) fn free_cell(&mut self, list: &List, cell: CellIndex) {
        let mut lua = self.guard();
        let attachments = lua.slot(1);
        // With no stack to work on, the value stays until the cell is reused or the object dies.
        if lua.is_alive(list.object)
            && matches!(lua.push_attachments(list.object, false), Ok(true))
            && lua.ensure(2).is_ok()
        {
            _ = (lua.push_integer(cell).and_then(|()| lua.push_nil()))
                .and_then(|()| lua.overwrite(attachments));
        }
        list.return_cell(cell);
    }

    /// Pushes a listener's callee, then its owner if that is weak: a table or userdata.
    /// If the owner is dead, it removes the listener and pushes nothing. Runs no script.
    #[inline(always)]
    pub(super) fn push_stored(
        &mut self,
        list: &List,
        attachments: StackIndex,
        listener: Listener,
    ) -> Result<bool> {
        self.raw_get_index(attachments, listener.cell)?;
        if listener.owner.is_weak() { self.open_ephemeron(list, listener) } else { Ok(true) }
    }

    #[inline]
    fn open_ephemeron(&mut self, list: &List, listener: Listener) -> Result<bool> {
        let ephemeron = self.top();
        let owner = ephemeron.plus(1);
        let is_alive = match listener.owner {
            Owner::Collected(object) => self.push_userdata(object)?,
            _ => {
                self.raw_get_index(ephemeron, 1)?;
                let found = self.raw_get_index(owner, 1)?;
                self.replace(owner);
                !found.is_nil()
            }
        };
        if is_alive && !self.raw_get(ephemeron, owner)?.is_nil() {
            self.replace(ephemeron);
            return Ok(true);
        }
        self.pop_from(ephemeron);
        self.remove(list, listener.serial);
        Ok(false)
    }

    /// Whether a listener's owner lives. If not, the listener is removed. Runs no script.
    pub(super) fn confirm(&mut self, list: &List, listener: Listener) -> Result<bool> {
        if !listener.owner.is_weak() {
            return Ok(true);
        }
        let mut lua = self.guard();
        let attachments = lua.slot(1);
        Ok(lua.push_attachments(list.object, false)?
            && lua.push_stored(list, attachments, listener)?)
    }

    /// Finds a listener, and not a dead one whose owner and function had the same addresses.
    pub(super) fn find_listener(
        &mut self,
        list: &List,
        identity: &Identity,
    ) -> Result<Option<Serial>> {
        let Some(listener) = list.find(identity) else { return Ok(None) };
        Ok(self.confirm(list, listener)?.then_some(listener.serial))
    }

    /// Removes a listener, and says whether it was there. Runs no script.
    pub(super) fn remove(&mut self, list: &List, serial: Serial) -> bool {
        let Some((listener, callee)) = list.take(serial) else { return false };
        if let Some(owner) = listener.owner.object() {
            let mut owned = self.events().owned.borrow_mut();
            if let Some(listeners) = owned.get_mut(&owner) {
                listeners.remove(&serial);
                if listeners.is_empty() {
                    owned.remove(&owner);
                }
            }
        }
        self.free_cell(list, listener.cell);
        self.refund(bytes_of(&callee) + list.forget_merged(serial) * size_of::<Serial>());
        true
    }

    pub(super) fn remove_all(&mut self, list: &List) {
        let mut cursor = list.cursor();
        while let Some(listener) = list.next(&mut cursor) {
            self.remove(list, listener.serial);
        }
    }

    /// Removes the listeners whose owners were collected, and counts the rest.
    pub(super) fn prune(&mut self, list: &List) -> Result<usize> {
        let collections = self.collection_count();
        if list.has_weak_owners() && !list.is_pruned(collections) && self.is_alive(list.object) {
            let mut cursor = list.cursor();
            while let Some(listener) = list.next(&mut cursor) {
                self.check_time()?;
                self.confirm(list, listener)?;
            }
        }
        list.note_pruned(collections);
        Ok(list.len())
    }

    /// Whether a live object's delegate has a live listener.
    pub(super) fn has_listener(
        &mut self,
        object: Obj,
        name: &Key,
        wanted: &[Role],
    ) -> Result<bool> {
        let Some(list) = self.checked_list(object, name, wanted)? else { return Ok(false) };
        let mut cursor = list.cursor();
        while let Some(listener) = list.next(&mut cursor) {
            self.check_time()?;
            if self.confirm(&list, listener)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Pushes the function that the owner in a slot has under the name in another.
    pub(super) fn push_method(&mut self, owner: StackIndex, name: StackIndex) -> Result<()> {
        self.push_copy(name)?;
        self.index(owner)?;
        match self.type_at(self.top()) {
            LuaType::Function => Ok(()),
            _ => Err(Error::unknown("method", self.bytes_at(name).unwrap_or_default())),
        }
    }
}
