//! Calls listeners: all of a multicast delegate's, or the one of a single delegate.

use super::cells::push_cells;
use super::list::{Cursor, List, Listener};
use super::listeners::push_stored;
use crate::error::{Error, Result};
use crate::object::{Ownership, peek_instance, push_inputs, push_object};
use crate::reflect::ParamBuffer;
use crate::script::events::member::{MemberRef, Role};
use crate::script::owner::{Owner, push_method};
use crate::value::IntoLuaMulti;
use crate::vm::{Lua, StackIndex, enter};

impl MemberRef<'_> {
    /// Calls each listener with its own copy of `args`.
    #[cfg_attr(optimized, inline(always))]
    pub fn broadcast(self, lua: &mut Lua, args: impl IntoLuaMulti + Clone) -> Result<()> {
        broadcast_with(lua, self, |lua| args.clone().push_all(lua))
    }

    /// Calls each listener with the inputs of a buffer.
    #[cfg_attr(optimized, inline(always))]
    pub fn broadcast_buffer(self, lua: &mut Lua, buffer: &mut ParamBuffer) -> Result<()> {
        broadcast_with(lua, self, |lua| push_inputs(lua, buffer))
    }

    /// Calls the listener of a single delegate, if it has one, and gives its first result's slot.
    ///
    /// Stack: leaves the results, above a value of its own.
    #[inline]
    pub fn call_single(
        self,
        lua: &mut Lua,
        push_args: impl FnOnce(&mut Lua) -> Result<()>,
    ) -> Result<Option<StackIndex>> {
        let Some(list) = self.list(lua, &[Role::Single])? else { return Ok(None) };
        let Some(listener) = list.next(&mut list.cursor()) else { return Ok(None) };
        let base = lua.next_slot();
        let found = push_cells(lua, &list, false)
            .and_then(|has_cells| Ok(has_cells && push_listener(lua, &list, base, listener)?))
            .and_then(|found| lua.push_handler().map(|()| found));
        // The table of cells must be gone before the caller's code runs.
        if !matches!(found, Ok(true)) {
            lua.pop_from(base);
            return found.map(|_| None);
        }
        lua.replace(base);
        push_args(lua)?;
        lua.call_slots(base).map(|()| Some(base.plus(1)))
    }
}

/// Calls each listener with what `push_args` pushes for it. This is private, since `push_args` runs
/// with the table of cells on the stack.
#[cfg_attr(optimized, inline(always))]
fn broadcast_with(
    lua: &mut Lua,
    delegate: MemberRef,
    mut push_args: impl FnMut(&mut Lua) -> Result<()>,
) -> Result<()> {
    let MemberRef { object, name } = delegate;
    let Some(list) = delegate.list(lua, &[Role::Multicast])? else { return Ok(()) };
    let mut lua = lua.guard();
    let (list, cells, handler) = (&*list, lua.slot(1), lua.slot(2));
    // The collector could free a Lua-owned object's cells under us, so a slot holds them. Other
    // objects keep theirs until they are released, and the slot is filled only when it is needed.
    if list.len() == 0 {
        return Ok(());
    } else if lua.ownership_of(object)? != Ownership::Lua {
        lua.push_nil()?;
    } else if !push_cells(&mut lua, list, false)? {
        return Ok(());
    }
    lua.push_handler()?;
    // Lua is entered once for all listeners, so that they share one time limit.
    enter(&mut lua, move |lua| {
        let mut cursor = list.cursor();
        while !cursor.is_done() {
            cursor = match peek_and_push_listener(lua, list, cursor) {
                Some(cursor) => cursor,
                None => match push_next_listener(lua, list, cells, cursor)? {
                    Some(cursor) => cursor,
                    None => break,
                },
            };
            lua.check_time()?;
            push_args(lua).map_err(|error| error.context(name.as_str()))?;
            // SAFETY: this is the body of `enter`.
            if let Err(error) = unsafe { lua.run_entered(handler) } {
                listener_failed(lua, error)?;
            }
        }
        Ok(())
    })
}

/// A shortcut that pushes the next listener, if its function is remembered, and it has no owner
/// or its owner is bound to a module.
#[cfg_attr(optimized, inline(always))]
fn peek_and_push_listener(lua: &mut Lua, list: &List, cursor: Cursor) -> Option<Cursor> {
    let (function, owner, cursor) = list.next_remembered(cursor)?;
    match owner {
        Owner::Hosted(object) => lua.push_peeked(
            false,
            #[cfg_attr(optimized, inline(always))]
            |lua| Some([function, peek_instance(lua, object)?]),
        ),
        _ => lua.push_peeked(false, |_| Some([function])),
    }
    .map(|()| cursor)
}

/// Pushes the next listener that can be called, if there is one, and moves past it.
#[inline(never)]
fn push_next_listener(
    lua: &mut Lua,
    list: &List,
    cells: StackIndex,
    mut cursor: Cursor,
) -> Result<Option<Cursor>> {
    let height = lua.stack_height();
    while let Some(listener) = list.next(&mut cursor) {
        lua.check_time()?;
        if lua.is_nil_at(cells) {
            if !push_cells(lua, list, false)? {
                break;
            }
            lua.replace(cells);
        }
        if !listener.is_method && !listener.owner.is_weak() {
            // SAFETY: the value is in the listener's cell, and only its entry keeps the pointer.
            // `List::take` and `List::retarget` clear that before they give the cell up.
            let function =
                lua.peek_item(cells.into(), listener.cell).map(|it| unsafe { it.anchored() });
            list.remember_function(cursor, function);
        }
        match push_listener(lua, list, cells, listener) {
            Ok(true) => return Ok(Some(cursor)),
            Ok(false) => {}
            Err(error) => listener_failed(lua, error)?,
        }
        lua.truncate(height);
    }
    Ok(None)
}

/// Reports a listener's error, unless the whole broadcast is out of time or cancelled.
#[cold]
fn listener_failed(lua: &mut Lua, error: Error) -> Result<()> {
    lua.check_time().map(|()| lua.report_error(&error))
}

/// Pushes a listener's function, then its owner if it has one. False if it is gone.
#[cfg_attr(optimized, inline(always))]
fn push_listener(lua: &mut Lua, list: &List, cells: StackIndex, it: Listener) -> Result<bool> {
    if !push_stored(lua, list, cells, it)? {
        return Ok(false);
    }
    if it.is_method || it.owner.object().is_some() {
        return complete_listener(lua, list, it);
    }
    Ok(true)
}

/// Turns what `push_stored` left into a function and the owner as scripts know it.
fn complete_listener(lua: &mut Lua, list: &List, listener: Listener) -> Result<bool> {
    let callee = StackIndex::new(lua.stack_height() - usize::from(listener.owner.is_weak()));
    if let Some(object) = listener.owner.object() {
        push_object(lua, object)?;
        lua.keep_top_at(callee.plus(1));
    }
    if listener.is_method {
        push_method(lua, callee.plus(1), callee)
            .map_err(|error| error.context("a listener's owner"))?;
        lua.replace(callee);
    }
    // Either step may have run a script.
    Ok(list.get(listener.serial).is_some())
}
