//! Lua's package library: `package.loaded`, `package.preload` and `package.searchers`.

use crate::error::{Error, Result};
use crate::value::{Function, Table, expect_bytes};
use crate::vm::{CFunction, Lua, LuaType, Ref, StackIndex};

/// In bytes. The bridge keeps copies of the names of the modules that it binds or reloads.
const LONGEST_NAME: usize = 1024;

/// The package library as it was opened, whatever scripts do to the globals.
#[derive(Clone)]
pub(crate) struct Package {
    pub(super) table: Table,
    pub loaded: Ref,
    pub(super) preload: Table,
    pub(super) search_path: Function,
    pub(super) require: Function,
}

pub(crate) fn package_of(lua: &Lua) -> Result<&Package> {
    let missing = || Error::usage("modules need the package library, which this Env leaves out");
    lua.shared().script.package.get().ok_or_else(missing)
}

/// Pushes `package.loaded[name]`, and returns whether that counts as loaded.
pub(crate) fn push_loaded(lua: &mut Lua, name: &str) -> Result<bool> {
    check_module_name(name.as_bytes())?;
    let slot = lua.next_slot();
    if !lua.push_held(|lua| Some(&lua.shared().script.package.get()?.loaded))? {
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

/// Replaces `package.searchers[position]`.
pub(crate) fn set_searcher(lua: &mut Lua, position: i64, searcher: CFunction) -> Result<()> {
    let searchers: Table = package_of(lua)?.table.clone().get(lua, "searchers")?;
    let mut lua = lua.guard();
    lua.push_function(searcher)?;
    let searchers = lua.own(&searchers.0)?;
    lua.raw_set_index(searchers, position)
}

/// The name that the running searcher was given.
pub(crate) fn searched_name(lua: &mut Lua) -> Result<Vec<u8>> {
    let name = expect_bytes(lua, StackIndex::new(1)).map_err(|error| error.in_argument(1))?;
    check_module_name(name).map(|()| name.into())
}

fn check_module_name(name: &[u8]) -> Result<()> {
    match name.len() {
        ..=LONGEST_NAME => Ok(()),
        _ => Err(Error::limit(format!("a module's name is longer than {LONGEST_NAME} bytes"))),
    }
}
