//! The cells: where each listener's Lua value is kept.
//!
//! A listener's callee is its function, or the name of its owner's method. A cell must not keep a
//! weak owner alive, even if the callee refers to it. So it then holds an *ephemeron*, a table with
//! weak keys:
//!
//! | Owner | Cell |
//! |---|---|
//! | none, or a host or shared object | the callee |
//! | a Lua-owned object | the ephemeron `{[userdata] = callee}` |
//! | a table | the ephemeron `{[owner] = callee, [1] = {owner}}`, where `{owner}` has weak values |

use super::list::{Callee, CellIndex, List, ListenerKey};
use crate::error::Result;
use crate::object::{push_listener_cells, push_userdata};
use crate::script::events::successors::push_newest_version;
use crate::script::owner::Owner;
use crate::vm::{Lua, StackIndex};

/// A listener on the stack, which is to be added or looked for.
#[derive(Clone, Copy)]
pub(in crate::script::events) struct Candidate {
    pub owner: Owner,
    /// The slot of a weak owner's table or userdata.
    pub weak_owner: Option<StackIndex>,
    pub callee: StackIndex,
}

impl Candidate {
    /// The function in a slot, with no owner. Pushes its newest version.
    pub fn unowned(lua: &mut Lua, function: StackIndex) -> Result<Self> {
        let callee = push_newest_version(lua, function)?;
        Ok(Self { owner: Owner::Nobody, weak_owner: None, callee })
    }

    pub(super) fn key(self, lua: &Lua) -> ListenerKey {
        match lua.bytes_at(self.callee) {
            Some(name) => (self.owner, Callee::Method(name.into())),
            None => (self.owner, Callee::Function(lua.address_at(self.callee))),
        }
    }
}

/// Pushes the table that has a list's cells, making it if `create` is set. False if there is none.
#[cfg_attr(optimized, inline(always))]
pub(super) fn push_cells(lua: &mut Lua, list: &List, create: bool) -> Result<bool> {
    // SAFETY: this is the listeners' store, and the function is private to it.
    unsafe { push_listener_cells(lua, list.object, create) }
}

/// Stores a listener in a new cell.
pub(super) fn fill_cell(lua: &mut Lua, list: &List, candidate: Candidate) -> Result<CellIndex> {
    let (Candidate { owner, weak_owner, callee }, mut lua) = (candidate, lua.guard());
    let cells = lua.slot(1);
    // Otherwise the table of cells could end up in a cell, and be passed to a script.
    assert!(callee < cells && weak_owner < Some(cells));
    push_cells(&mut lua, list, true)?;
    if let Some(at) = weak_owner {
        let ephemeron = lua.push_weak_table(true)?;
        lua.raw_put(ephemeron, at, callee)?;
        if let Owner::Table(_) = owner {
            let holder = lua.push_weak_table(false)?;
            lua.push_copy(at)?;
            lua.raw_set_index(holder, 1)?;
            lua.raw_set_index(ephemeron, 1)?;
        }
    } else {
        lua.push_copy(callee)?;
    }
    let cell = list.reserve_cell();
    lua.raw_set_index(cells, cell).inspect_err(|_| list.return_cell(cell))?;
    Ok(cell)
}

/// Empties a cell that no listener has, for reuse. Runs no script.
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

/// Replaces the ephemeron on top by its callee and its owner. If the owner is dead, it pops the
/// ephemeron and returns false.
#[inline]
pub(super) fn open_ephemeron(lua: &mut Lua, owner: Owner) -> Result<bool> {
    let ephemeron = lua.top();
    let key = ephemeron.plus(1);
    let is_alive = match owner {
        Owner::Collected(object) => push_userdata(lua, object)?,
        Owner::Nobody | Owner::Hosted(_) => false,
        Owner::Table(_) => {
            lua.raw_get_index(ephemeron, 1)?;
            let found = lua.raw_get_index(key, 1)?;
            lua.replace(key);
            !found.is_nil()
        }
    };
    if is_alive && !lua.raw_get(ephemeron, key)?.is_nil() {
        lua.replace(ephemeron);
        return Ok(true);
    }
    lua.pop_from(ephemeron);
    Ok(false)
}
