//! The chunks that are loading under hot reload, and the listeners that they add.

use rustc_hash::FxHashMap;

use super::loading_state;
use crate::error::Result;
use crate::vm::{Lua, Ref, StackIndex, is_lua_function_at, local_holding};

/// The names of listeners are copied while a chunk runs, outside the memory limit.
const LONGEST_LISTENER_NAME: usize = 64;

/// Notes a listener that is a local of the chunk that is loading. The module may have no other
/// way to it.
pub(crate) fn note_listener(lua: &mut Lua, function: StackIndex) -> Result<()> {
    let loader = loading_state(lua).running.borrow().last().map(|&(loader, _)| loader);
    if let Some(loader) = loader.filter(|_| is_lua_function_at(lua, function))
        && let Some(name) = local_holding(lua, function, loader)?
    {
        let function = lua.make_ref(function)?;
        let name = name[..name.len().min(LONGEST_LISTENER_NAME)].to_vec();
        if let Some((_, listeners)) = loading_state(lua).running.borrow_mut().last_mut() {
            let rank = listeners.len();
            listeners.entry(function.address()).or_insert((rank, name, function));
        }
    }
    Ok(())
}

/// The file-level local functions that a chunk has added to delegates: each one's rank and name.
pub(crate) type Listeners = FxHashMap<usize, (usize, Vec<u8>, Ref)>;
