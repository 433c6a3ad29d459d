//! Calls listeners: all of a multicast delegate's, or the one of a single delegate.

use super::Role;
use super::list::{Cursor, List, Listener, Owner};
use crate::error::{Error, Result};
use crate::object::{Obj, Ownership};
use crate::value::Key;
use crate::vm::{Lua, StackIndex};

impl Lua {
    /// Pushes a listener's function, then its owner if it has one. False if it is gone.
    #[inline(always)]
    fn push_listener(&mut self, list: &List, cells: StackIndex, it: Listener) -> Result<bool> {
        if !self.push_stored(list, cells, it)? {
            return Ok(false);
        }
        if it.is_method || it.owner.object().is_some() {
            return self.complete_listener(list, it);
        }
        Ok(true)
    }

    /// Turns what `push_stored` left into a function and the owner as scripts know it.
    fn complete_listener(&mut self, list: &List, listener: Listener) -> Result<bool> {
        let callee = StackIndex::new(self.stack_height() - usize::from(listener.owner.is_weak()));
        if let Some(object) = listener.owner.object() {
            self.push_object(object)?;
            self.keep_top_at(callee.plus(1));
        }
        if listener.is_method {
            self.push_method(callee.plus(1), callee)
                .map_err(|error| error.context("a listener's owner"))?;
            self.replace(callee);
        }
        // Either step may have run a script.
        Ok(list.get(listener.serial).is_some())
    }

    /// Calls each listener with what `push_args` pushes for it.
    #[inline(always)]
    pub(super) fn broadcast_with(
        &mut self,
        (object, name): (Obj, &Key),
        mut push_args: impl FnMut(&mut Lua) -> Result<()>,
    ) -> Result<()> {
        let Some(list) = self.checked_list(object, name, &[Role::Multicast])? else {
            return Ok(());
        };
        let mut lua = self.guard();
        let (list, cells, handler) = (&*list, lua.slot(1), lua.slot(2));
        // Only a Lua-owned object's cells need to be held. Other ones are pushed if they are needed.
        if list.len() == 0 {
            return Ok(());
        } else if lua.ownership_of(object)? != Ownership::Lua {
            lua.push_nil()?;
        } else if !lua.push_attachments(object, false)? {
            return Ok(());
        }
        lua.push_handler()?;
        // One entry for all, so that they share one time limit.
        lua.enter(move |lua| {
            let mut cursor = list.cursor();
            while !cursor.is_done() {
                cursor = match lua.peek_and_push_listener(list, cursor) {
                    Some(cursor) => cursor,
                    None => match lua.push_next_listener(list, cells, cursor)? {
                        Some(cursor) => cursor,
                        None => break,
                    },
                };
                lua.check_time()?;
                push_args(lua).map_err(|error| error.context(name.as_str()))?;
                if let Err(error) = lua.run_entered(handler) {
                    lua.listener_failed(error)?;
                }
            }
            Ok(())
        })
    }

    /// A shortcut that pushes the next listener, if that has been called before, and has no owner or
    /// a bound one.
    #[inline(always)]
    fn peek_and_push_listener(&mut self, list: &List, cursor: Cursor) -> Option<Cursor> {
        let (function, owner, cursor) = list.next_remembered(cursor)?;
        match owner {
            Owner::Hosted(object) => self.push_peeked([function, self.peek_instance(object)?]),
            _ => self.push_peeked([function]),
        }
        .map(|()| cursor)
    }

    /// Pushes the next listener that can be called, if there is one, and moves past it.
    #[inline(never)]
    fn push_next_listener(
        &mut self,
        list: &List,
        cells: StackIndex,
        mut cursor: Cursor,
    ) -> Result<Option<Cursor>> {
        let height = self.stack_height();
        while let Some(listener) = list.next(&mut cursor) {
            self.check_time()?;
            if self.is_nil_at(cells) {
                if !self.push_attachments(list.object, false)? {
                    break;
                }
                self.replace(cells);
            }
            if !listener.is_method && !listener.owner.is_weak() {
                list.remember_function(cursor, self.peek_item(cells, listener.cell));
            }
            match self.push_listener(list, cells, listener) {
                Ok(true) => return Ok(Some(cursor)),
                Ok(false) => {}
                Err(error) => self.listener_failed(error)?,
            }
            self.truncate(height);
        }
        Ok(None)
    }

    /// Reports a listener's error, unless the whole broadcast is out of time or cancelled.
    #[cold]
    fn listener_failed(&mut self, error: Error) -> Result<()> {
        self.check_time().map(|()| self.report_error(&error))
    }

    /// Calls the listener of a single delegate, if it has one, and gives its first result's slot.
    ///
    /// Stack: leaves the results, above values of its own.
    #[inline]
    pub(super) fn call_single(
        &mut self,
        (object, name): (Obj, &Key),
        push_args: impl FnOnce(&mut Lua) -> Result<()>,
    ) -> Result<Option<StackIndex>> {
        let Some(list) = self.checked_list(object, name, &[Role::Single])? else { return Ok(None) };
        let Some(listener) = list.next(&mut list.cursor()) else { return Ok(None) };
        let (cells, handler) = (self.next_slot(), self.next_slot().plus(1));
        if !self.push_attachments(object, false)? {
            return Ok(None);
        }
        self.push_handler()?;
        if !self.push_listener(&list, cells, listener)? {
            return Ok(None);
        }
        push_args(self)?;
        self.call_slots(handler).map(|()| Some(handler.plus(1)))
    }
}
