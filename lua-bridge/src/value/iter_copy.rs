//! Iterators that borrow. No borrow outlasts a call, so all their items are taken at once.
//!
//! The items then wait in a table, where the collector and the memory limit see their true size.

#![allow(missing_docs, reason = "only the output of `#[export]` uses these")]

use std::ops::Range;

use super::host_fn::outcome::{Liberal, Outcome};
use super::iter::Iter;
use super::multi::IntoLuaMulti;
use super::multi::sealed::{Out, Sealed};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::vm::{Lua, Ref};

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

    fn push_all(self, lua: &mut Lua) -> Result<()> {
        let (table, mut rows) = (lua.push_table(self.items.len(), 0)?, Vec::new());
        let mut start = 1;
        for item in self.items {
            lua.check_time()?;
            item.push_all(lua)?;
            let row = start..start + (lua.top().get() - table.get()) as i64;
            row.clone().rev().try_for_each(|index| lua.raw_set_index(table, index))?;
            start = row.end;
            rows.push(row);
        }
        let (table, bytes) = (lua.pop_ref()?, size_of_val(&*rows));
        let rows = rows.into_iter().map(move |indices| Ok(Row(table.clone(), indices)));
        Iter::<Row>::new(rows.chain(self.failure.map(Err))).heap_size(bytes).push_all(lua)
    }
}

/// The values of one item: a table, and their indices in it.
struct Row(Ref, Range<i64>);

impl Sealed<Out> for Row {}

impl IntoLuaMulti for Row {
    fn shapes(_: &mut Vec<Shape>) {}

    fn push_all(mut self, lua: &mut Lua) -> Result<()> {
        self.1.try_for_each(|index| lua.raw_get_index(self.0.at(), index).map(drop))
    }
}
