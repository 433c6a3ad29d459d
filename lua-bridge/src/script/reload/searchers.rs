//! Finds a module's source under hot reload: for `require`, with a loader that takes the first
//! snapshot, and later for a reload.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::item::Items;
use super::load::Load;
use super::snapshot::Snapshot;
use super::state::{cannot_reload, record_load, while_busy};
use crate::error::{Result, without_bom};
use crate::script::loading::package::{push_preloader, searched_name, set_searcher};
use crate::script::loading::require::{origin, search_sources};
use crate::script::loading::sources::{Search, find_source};
use crate::value::{Chunk, FromLua};
use crate::vm::{
    At, Lua, LuaType, StackIndex, c_function, is_lua_function_at, push_closure, require_own_vm,
};

/// The second argument of a loader from `package.preload`.
const PRELOAD_ORIGIN: &[u8] = b":preload:";

pub(crate) fn enable_hot_reload(lua: &mut Lua) -> Result<()> {
    require_own_vm("hot reload")?;
    let search = |lua: &mut Lua| search_sources(lua, |lua, it| track_loader(lua, fingerprint(it)));
    set_searcher(lua, 1, c_function(search_preload))?;
    set_searcher(lua, 2, c_function(search))?;
    #[cfg(feature = "watch")]
    lua.shared().script.sources.borrow_mut().linked_files.get_or_insert_default();
    lua.shared().script.reload.get_or_init(RefCell::default);
    Ok(())
}

/// The searcher of `package.preload`.
fn search_preload(lua: &mut Lua) -> Result<usize> {
    let name = searched_name(lua)?;
    if push_preloader(lua, &name)?.is_nil() {
        return lua
            .push_bytes(&[b"no field package.preload['", &*name, b"']"].concat())
            .map(|()| 1);
    }
    track_loader(lua, lua.address_at(lua.top()) as u64)?;
    lua.push_bytes(PRELOAD_ORIGIN).map(|()| 2)
}

/// In a searcher, wraps the loader on top in [`load_and_record`], if the module can be reloaded.
fn track_loader(lua: &mut Lua, fingerprint: u64) -> Result<()> {
    let (name, loader) = (StackIndex::new(1), lua.top());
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
    let (arguments, loader) = ((1..=lua.stack_height()).map(StackIndex::new), lua.next_slot());
    lua.push_copy(At::Upvalue(1))?;
    lua.push_copy(At::Upvalue(2))?;
    let name = String::from_slot(lua, loader.plus(1))?;
    let fingerprint = lua.integer_at(At::Upvalue(3)).unwrap_or_default() as u64;
    while_busy(lua, &name, |lua| {
        let load = Load::run(lua, &name, loader, arguments, None)?;
        let (module, mut items) = (load.module, Items::new(lua, None)?);
        let snapshot = Snapshot::take(lua, &mut items, load, None)?;
        record_load(lua, &name, fingerprint, snapshot, &items)?;
        lua.push_copy(module).map(|()| 1)
    })
}

/// A module's source as it is now.
pub(super) struct Source {
    /// `None` if the source is a function in `package.preload`.
    chunk: Option<Chunk<'static>>,
    /// The slot of `package.preload[name]`.
    slot: StackIndex,
    /// Tells one version of the source from another.
    pub fingerprint: u64,
}

impl Source {
    /// Searches as `require` does.
    ///
    /// Stack: pushes 1.
    pub fn find(lua: &mut Lua, name: &str) -> Result<Search<Self>> {
        let slot = lua.next_slot();
        let chunk = match push_preloader(lua, name.as_bytes())? {
            LuaType::Function if is_lua_function_at(lua, slot) => None,
            LuaType::Function => {
                return Err(cannot_reload(name, "its loader is not a Lua function"));
            }
            _ => match find_source(lua, name.as_bytes())? {
                Search::Found(chunk) => Some(chunk),
                Search::Missing(tried) => return Ok(Search::Missing(tried)),
            },
        };
        let fingerprint = chunk.as_ref().map_or(lua.address_at(slot) as u64, fingerprint);
        Ok(Search::Found(Self { chunk, slot, fingerprint }))
    }

    /// Whether the source has no text, as a file has in the middle of a save.
    pub fn is_empty(&self) -> bool {
        self.chunk.as_ref().is_some_and(|chunk| without_bom(&chunk.source).trim_ascii().is_empty())
    }

    /// Replaces what `find` has pushed by the loader and its two arguments. Returns the first slot.
    pub fn push_loader(self, lua: &mut Lua, name: &str) -> Result<StackIndex> {
        if let Some(chunk) = &self.chunk {
            chunk.push_onto(lua)?;
            lua.keep_top_at(self.slot);
        }
        lua.push_bytes(name.as_bytes())?;
        lua.push_bytes(self.chunk.as_ref().map_or(PRELOAD_ORIGIN, origin)).map(|()| self.slot)
    }
}

fn fingerprint(chunk: &Chunk) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((&chunk.name, &chunk.source))
}
