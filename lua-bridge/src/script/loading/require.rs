//! Lua's `require`, with a searcher that goes through the host's sources.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::sources::Search;
use crate::error::{Error, Result};
use crate::value::{Chunk, FromLua, Function, Table, Value};
use crate::vm::{Lua, LuaType, StackIndex, entry};

/// The second argument of a loader from `package.preload`.
pub(super) const PRELOAD_ORIGIN: &[u8] = b":preload:";

/// In bytes. The bridge keeps copies of the names of the modules that it binds or reloads.
const LONGEST_NAME: usize = 1024;

fn check_module_name(name: &[u8]) -> Result<&[u8]> {
    match name.len() {
        ..=LONGEST_NAME => Ok(name),
        _ => Err(Error::limit(format!("a module's name is longer than {LONGEST_NAME} bytes"))),
    }
}

/// The name that a searcher is given.
fn searched_name(lua: &mut Lua, at: StackIndex) -> Result<Vec<u8>> {
    check_module_name(lua.expect_bytes(at).map_err(|error| error.in_argument(1))?).map(Vec::from)
}

/// The package library as it was opened, whatever scripts do to the globals.
#[derive(Clone)]
pub(super) struct Package {
    pub table: Table,
    pub loaded: Table,
    pub preload: Table,
    pub search_path: Function,
    require: Function,
}

/// Replaces the searcher of Lua files, which would load bytecode.
pub(super) fn install(lua: &mut Lua) -> Result<()> {
    let Some(table) = lua.global::<Option<Table>>("package")? else { return Ok(()) };
    let package = Package {
        loaded: table.get(lua, "loaded")?,
        preload: table.get(lua, "preload")?,
        search_path: table.get(lua, "searchpath")?,
        require: lua.global("require")?,
        table,
    };
    _ = lua.loading().package.set(package);
    lua.set_searcher(2, search_sources)
}

/// A searcher: pushes a loader and its origin, or else what was tried.
fn search_sources(lua: &mut Lua) -> Result<usize> {
    let name = StackIndex::new(1);
    let bytes = searched_name(lua, name)?;
    match lua.find_source(&bytes)? {
        Search::Found(chunk) => {
            chunk.push_onto(lua)?;
            lua.track_loader(name, fingerprint(&chunk))?;
            lua.push_bytes(origin(&chunk))?;
            Ok(2)
        }
        Search::Missing(tried) if tried.is_empty() => Ok(0),
        Search::Missing(tried) => lua.push_bytes(&tried).map(|()| 1),
    }
}

/// The searcher of `package.preload` while hot reload is on.
pub(super) fn search_preload(lua: &mut Lua) -> Result<usize> {
    let name = StackIndex::new(1);
    let bytes = searched_name(lua, name)?;
    if lua.push_preloader(&bytes)?.is_nil() {
        lua.push_bytes(&[b"no field package.preload['", &*bytes, b"']"].concat())?;
        return Ok(1);
    }
    lua.track_loader(name, lua.address_at(lua.top()) as u64)?;
    lua.push_bytes(PRELOAD_ORIGIN)?;
    Ok(2)
}

/// Tells one version of a module's source from another.
pub(super) fn fingerprint(chunk: &Chunk) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((&chunk.name, &chunk.source))
}

/// The second argument that a chunk gets as a module.
pub(super) fn origin<'a>(chunk: &'a Chunk) -> &'a [u8] {
    chunk.name.as_deref().unwrap_or_default().as_bytes()
}

impl Lua {
    /// Loads a module as `require` does, even if a script has replaced that global.
    ///
    /// # Errors
    /// If the module is not found or fails, or the `Env` has no package library.
    pub fn require(&mut self, name: &str) -> Result<Value> {
        let mut lua = self.guard();
        let module = lua.push_required(name)?;
        Value::from_slot(&mut lua, module)
    }

    /// Like [`require`](Self::require), but pushes the module.
    pub(crate) fn push_required(&mut self, name: &str) -> Result<StackIndex> {
        let module = self.next_slot();
        if !self.push_loaded(name)? {
            let require = self.package().map_err(|error| error.context(name))?.require.clone();
            self.pop_from(module);
            self.push_handler()?;
            self.push_copy(require.0.at())?;
            self.push_bytes(name.as_bytes())?;
            self.call_slots(module)?;
            self.push_copy(module.plus(1))?;
            self.keep_top_at(module);
        }
        Ok(module)
    }

    /// Pushes `package.loaded[name]`, and returns whether that counts as loaded.
    pub(crate) fn push_loaded(&mut self, name: &str) -> Result<bool> {
        check_module_name(name.as_bytes())?;
        let slot = self.next_slot();
        if !self.push_held(|lua| lua.loading().package.get().map(|package| &package.loaded.0))? {
            return self.push_nil().map(|()| false);
        }
        let kind = self.raw_get_field(slot, name)?;
        self.replace(slot);
        Ok(!kind.is_nil() && self.boolean_at(slot) != Some(false))
    }

    /// Pushes `package.preload[name]`.
    pub(super) fn push_preloader(&mut self, name: &[u8]) -> Result<LuaType> {
        let preload = self.package()?.preload.clone();
        self.push_bytes(name)?;
        self.index(preload.0.at())?;
        Ok(self.type_at(self.top()))
    }

    pub(super) fn package(&self) -> Result<&Package> {
        self.loading().package.get().ok_or_else(|| {
            Error::usage("modules need the package library, which this Env leaves out")
        })
    }

    pub(super) fn set_searcher(
        &mut self,
        position: i64,
        searcher: impl Fn(&mut Lua) -> Result<usize> + Copy + 'static,
    ) -> Result<()> {
        let searchers: Table = self.package()?.table.clone().get(self, "searchers")?;
        let mut lua = self.guard();
        lua.push_entry(entry(searcher))?;
        lua.raw_set_index(searchers.0.at(), position)
    }
}
