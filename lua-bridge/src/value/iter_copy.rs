//! Iterators that borrow. No borrow outlasts a call, so all their items are taken at once.
//!
//! The items then wait in a table, where the collector and the memory limit see their true size.

#![allow(missing_docs, reason = "only the output of `#[export]` uses these")]

use std::cell::Cell;
use std::rc::Rc;

use super::host_fn::outcome::{Liberal, Outcome};
use super::iter::{Iter, starts_with_nil};
use super::multi::IntoLuaMulti;
use super::multi::sealed::{Out, Sealed};
use super::shape::Shape;
use crate::error::{Error, ErrorKind, Result};
use crate::vm::{At, Lua, block_at, box_owner, c_function, push_closure, push_owner};

// Nothing can ask the `Env` for room while a borrow lasts, so the copy has limits of its own.
const MOST_ITEMS: usize = 1 << 20;
const MOST_TEXT: usize = 64 << 20;

pub struct Collected<T> {
    items: Vec<T>,
    /// The loop gets this after the items, and goes no further.
    failure: Option<Error>,
}

pub fn collected<T: IntoLuaMulti, M>(
    source: impl Iterator<Item: Outcome<Liberal, M, Success = T>>,
) -> Collected<T> {
    let refused = |cause| Collected { items: Vec::new(), failure: Some(cause) };
    let (mut items, mut text) = (Vec::new(), 0);
    for item in source.map(Outcome::settle) {
        let item = match item {
            Ok(item) => item,
            Err(failure) => return Collected { items, failure: Some(failure) },
        };
        text += item.__text_len();
        if items.len() == MOST_ITEMS || text > MOST_TEXT {
            return refused(Error::limit(format!(
                "an iterator that borrows is copied, up to {MOST_ITEMS} items and {} MiB of text; \
                 one that is `+ use<>` is not",
                MOST_TEXT >> 20
            )));
        }
        if items.try_reserve(1).is_err() {
            return refused(Error::memory());
        }
        items.push(item);
    }
    Collected { items, failure: None }
}

impl<T> Sealed<Out> for Collected<T> {}

impl<T: IntoLuaMulti + 'static> IntoLuaMulti for Collected<T> {
    fn shapes(all: &mut Vec<Shape>) {
        Iter::<T>::shapes(all);
    }

    /// The table has, for each item, the number of its values and then those.
    fn push_all(mut self, lua: &mut Lua) -> Result<()> {
        let (table, mut next) = (lua.push_table(2 * self.items.len(), 0)?, 1);
        for item in self.items {
            lua.check_time()?;
            item.push_all(lua)?;
            if lua.is_nil_at(table.plus(1)) {
                lua.truncate(table.get());
                self.failure = Some(starts_with_nil());
                break;
            }
            let count = (lua.top().get() - table.get()) as i64;
            lua.push_integer(count)?;
            lua.raw_set_index(table, next)?;
            (1..=count).rev().try_for_each(|value| lua.raw_set_index(table, next + value))?;
            next += 1 + count;
        }
        let cursor = Cursor { next: Cell::new(1), failure: Cell::new(self.failure) };
        push_owner(lua, None, Rc::new(cursor), 0)?;
        push_closure(lua, c_function(step), &[table.into(), table.plus(1).into()])?;
        lua.replace(table);
        lua.pop(1);
        // A `for` loop takes four values, as from an `Iter`.
        (0..3).try_for_each(|_| lua.push_nil())
    }
}

struct Cursor {
    /// The index of the next item in the table.
    next: Cell<i64>,
    failure: Cell<Option<Error>>,
}

/// Gives the next item. The upvalues are the table and the [`Cursor`].
fn step(lua: &mut Lua) -> Result<usize> {
    let cursor = block_at(lua, At::Upvalue(2)).and_then(|it| box_owner::<Cursor>(lua, it));
    let cursor =
        cursor.ok_or_else(|| Error::new(ErrorKind::Released, "this iterator is released"))?;
    let next = cursor.next.get();
    lua.raw_get_index(At::Upvalue(1), next)?;
    let Some(count) = lua.integer_at(lua.top()) else {
        return cursor.failure.take().map_or(Ok(0), Err);
    };
    (1..=count).try_for_each(|value| lua.raw_get_index(At::Upvalue(1), next + value).map(drop))?;
    cursor.next.set(next + 1 + count);
    Ok(count as usize)
}
