//! `World:Wait`, on the clock of the schedule that scripts run in.

use std::collections::BTreeMap;
use std::time::Duration;

use lua_bridge::{Completion, Lua, Pending, Result};

#[derive(Default)]
pub(crate) struct Waits {
    now: Duration,
    /// By when each ends, and then by when it began.
    waiting: BTreeMap<(Duration, u64), Completion<()>>,
    count: u64,
    /// How many were left when the cancelled ones were last removed.
    pruned_to: usize,
}

pub(crate) fn wait(lua: &mut Lua, seconds: Duration) -> Result<Pending<()>> {
    let (pending, done) = lua.wait()?;
    let waits = lua.data_mut::<Waits>()?;
    if waits.waiting.len() > 2 * waits.pruned_to {
        waits.waiting.retain(|_, it| !it.is_cancelled());
        waits.pruned_to = waits.waiting.len();
    }
    waits.count += 1;
    waits.waiting.insert((waits.now.saturating_add(seconds), waits.count), done);
    Ok(pending)
}

/// Moves the clock on, and gives the waits that are due.
pub(crate) fn advance(lua: &mut Lua, step: Duration) -> Result<Vec<Completion<()>>> {
    let waits = lua.data_mut::<Waits>()?;
    waits.now = waits.now.saturating_add(step);
    let later = waits.waiting.split_off(&(waits.now, u64::MAX));
    Ok(std::mem::replace(&mut waits.waiting, later).into_values().collect())
}
