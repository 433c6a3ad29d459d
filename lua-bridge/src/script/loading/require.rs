//! Lua's `require`, with a searcher that goes through the host's sources.

use super::defined::note_loaded;
use super::package::{Package, package_of, push_loaded, searched_name, set_searcher};
use super::sources::{Search, find_source};
use crate::error::Result;
use crate::value::{Chunk, FromLua, Table, Value};
use crate::vm::{Lua, OptIn, StackIndex, after_require, c_function, has_opted_in};

/// Notes the package library, if there is one. Replaces its searcher of Lua files, which would
/// load bytecode.
pub(crate) fn install_require(lua: &mut Lua) -> Result<()> {
    if lua.global::<Option<Table>>("package")?.is_some() {
        after_require(lua, c_function(note_loaded))?;
        note_package(lua)?;
        set_searcher(lua, 2, c_function(|lua| search_sources(lua, |_, _| Ok(()))))?;
    }
    Ok(())
}

/// Notes the package library, and returns whether there is one.
pub(crate) fn note_package(lua: &mut Lua) -> Result<bool> {
    let Some(table) = lua.global::<Option<Table>>("package")? else { return Ok(false) };
    let package = Package {
        loaded: lua.push_registry_table(c"_LOADED").and_then(|_| lua.pop_ref())?,
        preload: table.get(lua, "preload")?,
        search_path: table.get(lua, "searchpath")?,
        require: lua.global("require")?,
        table,
    };
    _ = lua.shared().script.package.set(package);
    Ok(true)
}

/// A searcher: pushes a loader and its origin, or else what was tried. `wrap` may replace the
/// loader.
pub(crate) fn search_sources(
    lua: &mut Lua,
    wrap: fn(&mut Lua, &Chunk) -> Result<()>,
) -> Result<usize> {
    let name = searched_name(lua)?;
    match find_source(lua, &name)? {
        Search::Found(chunk) => {
            chunk.push_onto(lua)?;
            wrap(lua, &chunk)?;
            lua.push_bytes(origin(&chunk))?;
            Ok(2)
        }
        Search::Missing(mut tried) => {
            if !has_opted_in(lua, OptIn::CModules) {
                tried.extend(if tried.is_empty() { &b""[..] } else { b"\n\t" });
                tried.extend(b"no C module: those need the host's `allow_c_modules`");
            }
            if tried.is_empty() { Ok(0) } else { lua.push_bytes(&tried).map(|()| 1) }
        }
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
