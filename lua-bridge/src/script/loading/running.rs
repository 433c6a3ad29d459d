//! The chunks that are running under hot reload, and the listeners that they add.
//!
//! A reload must find the new version of each listener. If that is a file-level local function,
//! nothing in the module may lead to it, so its name is noted when it is added.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::vm::{Lua, Ref, StackIndex, is_lua_function_at, local_holding};

/// In bytes. The names are copied while a chunk runs, outside the memory limit.
const LONGEST_LISTENER_NAME: usize = 64;

/// Each chunk's address and listeners, outermost first.
#[derive(Default)]
pub(crate) struct RunningChunks(RefCell<Vec<(usize, LocalListeners)>>);

/// The file-level local functions that a chunk has added to delegates, by address.
pub(crate) type LocalListeners = FxHashMap<usize, LocalListener>;

pub(crate) struct LocalListener {
    /// How many were added before it.
    pub rank: usize,
    pub name: Vec<u8>,
    pub function: Ref,
}

/// Runs `body`, which calls the chunk in a slot, and returns the listeners that the chunk added.
pub(crate) fn record_listeners<R>(
    lua: &mut Lua,
    chunk: StackIndex,
    body: impl FnOnce(&mut Lua) -> R,
) -> (R, LocalListeners) {
    let mut ended = None;
    running_chunks(lua).push((lua.address_at(chunk), LocalListeners::default()));
    let outcome = lua.finally(body, |lua| ended = running_chunks(lua).pop());
    (outcome, ended.unwrap_or_default().1)
}

/// Notes a listener, if it is a local of the innermost running chunk.
#[inline]
pub(crate) fn note_listener(lua: &mut Lua, function: StackIndex) -> Result<()> {
    let chunk = running_chunks(lua).last().map(|&(chunk, _)| chunk);
    if let Some(chunk) = chunk.filter(|_| is_lua_function_at(lua, function))
        && let Some(name) = local_holding(lua, function, chunk)?
    {
        let function = lua.make_ref(function)?;
        let name = name[..name.len().min(LONGEST_LISTENER_NAME)].to_vec();
        if let Some((_, listeners)) = running_chunks(lua).last_mut() {
            let rank = listeners.len();
            listeners.entry(function.address()).or_insert(LocalListener { rank, name, function });
        }
    }
    Ok(())
}

fn running_chunks(lua: &Lua) -> std::cell::RefMut<'_, Vec<(usize, LocalListeners)>> {
    lua.shared().script.running_chunks.0.borrow_mut()
}
