//! Lua's `require`, with a searcher that goes through the host's sources.

use super::loading_state;
use super::sources::{Search, find_source};
use crate::error::{Error, Result};
use crate::value::{Chunk, FromLua, Function, Table, Value, expect_bytes};
use crate::vm::{Lua, LuaType, Ref, StackIndex, c_function};

/// In bytes. The bridge keeps copies of the names of the modules that it binds or reloads.
const LONGEST_NAME: usize = 1024;

fn check_module_name(name: &[u8]) -> Result<&[u8]> {
    match name.len() {
        ..=LONGEST_NAME => Ok(name),
        _ => Err(Error::limit(format!("a module's name is longer than {LONGEST_NAME} bytes"))),
    }
}

/// The name that a searcher is given.
pub(crate) fn searched_name(lua: &mut Lua, at: StackIndex) -> Result<Vec<u8>> {
    check_module_name(expect_bytes(lua, at).map_err(|error| error.in_argument(1))?).map(Vec::from)
}

/// The package library as it was opened, whatever scripts do to the globals.
#[derive(Clone)]
pub(crate) struct Package {
    pub table: Table,
    pub loaded: Ref,
    pub preload: Table,
    pub search_path: Function,
    require: Function,
}

/// Replaces the searcher of Lua files, which would load bytecode.
pub(crate) fn install_require(lua: &mut Lua) -> Result<()> {
    let Some(table) = lua.global::<Option<Table>>("package")? else { return Ok(()) };
    let package = Package {
        loaded: lua.push_registry_table(c"_LOADED").and_then(|_| lua.pop_ref())?,
        preload: table.get(lua, "preload")?,
        search_path: table.get(lua, "searchpath")?,
        require: lua.global("require")?,
        table,
    };
    _ = loading_state(lua).package.set(package);
    set_searcher(lua, 2, |lua| search_sources(lua, |_, _| Ok(())))
}

/// A searcher: pushes a loader and its origin, or else what was tried. `wrap` may replace the loader.
pub(crate) fn search_sources(
    lua: &mut Lua,
    wrap: fn(&mut Lua, &Chunk) -> Result<()>,
) -> Result<usize> {
    let name = StackIndex::new(1);
    let bytes = searched_name(lua, name)?;
    match find_source(lua, &bytes)? {
        Search::Found(chunk) => {
            chunk.push_onto(lua)?;
            wrap(lua, &chunk)?;
            lua.push_bytes(origin(&chunk))?;
            Ok(2)
        }
        Search::Missing(tried) if tried.is_empty() => Ok(0),
        Search::Missing(tried) => lua.push_bytes(&tried).map(|()| 1),
    }
}

/// The second argument that a chunk gets as a module.
pub(crate) fn origin<'a>(chunk: &'a Chunk) -> &'a [u8] {
    chunk.name.as_deref().unwrap_or_default().as_bytes()
}

impl Lua {
    /// Loads a module as `require` does, even if a script has replaced that global.
    ///
    /// # Errors
    /// If the module is not found or fails, or the `Env` has no package library.
    pub fn require(&mut self, name: &str) -> Result<Value> {
        let mut lua = self.guard();
        let module = push_required(&mut lua, name)?;
        Value::from_slot(&mut lua, module)
    }
}

/// Like [`require`](Lua::require), but pushes the module.
pub(crate) fn push_required(lua: &mut Lua, name: &str) -> Result<StackIndex> {
    let module = lua.next_slot();
    if !push_loaded(lua, name)? {
        let require = package_of(lua).map_err(|error| error.context(name))?.require.clone();
        lua.pop_from(module);
        lua.push_handler()?;
        lua.push_copy(lua.own(&require.0)?)?;
        lua.push_bytes(name.as_bytes())?;
        lua.call_slots(module)?;
        lua.push_copy(module.plus(1))?;
        lua.keep_top_at(module);
    }
    Ok(module)
}

/// Pushes `package.loaded[name]`, and returns whether that counts as loaded.
pub(crate) fn push_loaded(lua: &mut Lua, name: &str) -> Result<bool> {
    check_module_name(name.as_bytes())?;
    let slot = lua.next_slot();
    if !lua.push_held(|lua| loading_state(lua).package.get().map(|package| &package.loaded))? {
        return lua.push_nil().map(|()| false);
    }
    let kind = lua.raw_get_field(slot, name)?;
    lua.replace(slot);
    Ok(!kind.is_nil() && lua.boolean_at(slot) != Some(false))
}

/// Pushes `package.preload[name]`.
pub(crate) fn push_preloader(lua: &mut Lua, name: &[u8]) -> Result<LuaType> {
    let preload = package_of(lua)?.preload.clone();
    lua.push_bytes(name)?;
    lua.index(lua.own(&preload.0)?)?;
    Ok(lua.type_at(lua.top()))
}

pub(crate) fn package_of(lua: &Lua) -> Result<&Package> {
    loading_state(lua)
        .package
        .get()
        .ok_or_else(|| Error::usage("modules need the package library, which this Env leaves out"))
}

pub(crate) fn set_searcher(
    lua: &mut Lua,
    position: i64,
    searcher: impl Fn(&mut Lua) -> Result<usize> + Copy + 'static,
) -> Result<()> {
    let searchers: Table = package_of(lua)?.table.clone().get(lua, "searchers")?;
    let mut lua = lua.guard();
    lua.push_function(c_function(searcher))?;
    let searchers = lua.own(&searchers.0)?;
    lua.raw_set_index(searchers, position)
}
