//! The searchers of an `Env` with hot reload, whose loaders take a module's first snapshot.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashSet;

use super::item::{Address, Items};
use super::records::{record_load, while_busy};
use super::snapshot::{Load, Snapshot};
use crate::error::Result;
use crate::object::SELF;
use crate::script::loading::loading_state;
use crate::script::loading::require::{
    push_loaded, push_preloader, search_sources, searched_name, set_searcher,
};
use crate::script::loading::running::Listeners;
use crate::value::{Chunk, FromLua};
use crate::vm::{
    At, Lua, StackIndex, c_function, is_lua_function_at, push_closure, record_allocations,
};

/// The second argument of a loader from `package.preload`.
pub(crate) const PRELOAD_ORIGIN: &[u8] = b":preload:";

/// The searcher of `package.preload` while hot reload is on.
pub(crate) fn search_preload(lua: &mut Lua) -> Result<usize> {
    let name = StackIndex::new(1);
    let bytes = searched_name(lua, name)?;
    if push_preloader(lua, &bytes)?.is_nil() {
        lua.push_bytes(&[b"no field package.preload['", &*bytes, b"']"].concat())?;
        return Ok(1);
    }
    track_loader(lua, name, lua.address_at(lua.top()) as u64)?;
    lua.push_bytes(PRELOAD_ORIGIN)?;
    Ok(2)
}

/// Tells one version of a module's source from another.
pub(crate) fn fingerprint(chunk: &Chunk) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((&chunk.name, &chunk.source))
}

pub(crate) fn enable_hot_reload(lua: &mut Lua) -> Result<()> {
    set_searcher(lua, 1, search_preload)?;
    set_searcher(lua, 2, |lua| {
        search_sources(lua, |lua, it| track_loader(lua, SELF, fingerprint(it)))
    })?;
    lua.shared().script.reload.get_or_init(RefCell::default);
    Ok(())
}

/// Replaces the loader on top by one that takes a snapshot, if the module can be reloaded.
pub(super) fn track_loader(lua: &mut Lua, name: StackIndex, fingerprint: u64) -> Result<()> {
    let loader = lua.top();
    let is_text = lua.bytes_at(name).is_some_and(|name| std::str::from_utf8(name).is_ok());
    if is_text && is_lua_function_at(lua, loader) {
        lua.push_integer(fingerprint as i64)?;
        let upvalues = [loader, name, loader.plus(1)].map(At::Slot);
        push_closure(lua, c_function(load_and_record), &upvalues)?;
        lua.keep_top_at(loader);
    }
    Ok(())
}

/// A loader that takes a snapshot. Its upvalues are the real loader, the name and the fingerprint.
fn load_and_record(lua: &mut Lua) -> Result<usize> {
    let arguments = lua.stack_height();
    let loader = lua.next_slot();
    lua.push_copy(At::Upvalue(1))?;
    lua.push_copy(At::Upvalue(2))?;
    let name = String::from_slot(lua, loader.plus(1))?;
    let fingerprint = lua.integer_at(At::Upvalue(3)).unwrap_or_default() as u64;
    while_busy(lua, &name, |lua| {
        let arguments = (1..=arguments).map(StackIndex::new);
        let (module, created, listeners) = run_loader(lua, loader, arguments)?;
        default_result(lua, &name, module, None)?;
        let mut items = Items::new(lua, None)?;
        let load = Load { name: &name, loader, module, created, listeners, last: None };
        let snapshot = Snapshot::take(lua, &mut items, load)?;
        record_load(lua, &name, fingerprint, snapshot, &items)?;
        lua.push_copy(module)?;
        Ok(1)
    })
}

/// Calls a loader, pushes its first result, and returns the objects that it made and the
/// listeners that it added.
pub(super) fn run_loader(
    lua: &mut Lua,
    loader: StackIndex,
    arguments: impl IntoIterator<Item = StackIndex>,
) -> Result<(StackIndex, FxHashSet<Address>, Listeners)> {
    let result = lua.next_slot();
    lua.push_handler()?;
    lua.push_copy(loader)?;
    arguments.into_iter().try_for_each(|argument| lua.push_copy(argument))?;
    let mut ended = None;
    loading_state(lua).running.borrow_mut().push((lua.address_at(loader), Listeners::default()));
    let (outcome, created) = lua.finally(
        |lua| record_allocations(lua, |lua| lua.call_slots(result)),
        |lua| ended = loading_state(lua).running.borrow_mut().pop(),
    );
    outcome?;
    lua.push_copy(result.plus(1))?;
    lua.keep_top_at(result);
    Ok((result, created, ended.unwrap_or_default().1))
}

/// As in `require`, a nil result stands for what the chunk put in `package.loaded`, or for true.
pub(super) fn default_result(
    lua: &mut Lua,
    name: &str,
    result: StackIndex,
    running: Option<Address>,
) -> Result<()> {
    if lua.is_nil_at(result) {
        push_loaded(lua, name)?;
        if lua.is_nil_at(lua.top()) || Some(lua.address_at(lua.top())) == running {
            lua.push_boolean(true)?;
        }
        lua.keep_top_at(result);
    }
    Ok(())
}
