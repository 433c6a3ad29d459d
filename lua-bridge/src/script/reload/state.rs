//! What an `Env` remembers of the modules that it can reload.

use std::cell::RefCell;
use std::ffi::CStr;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::item::{Address, Items};
use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::script::loading::package::{package_of, push_loaded};
use crate::vm::{Lua, charge, each_value_address, refund};

/// Names a table in the registry. For each module, it keeps alive what the snapshot names.
const ANCHORS: &CStr = c"lua-bridge.snapshots";

/// The modules that can be reloaded.
#[derive(Default)]
pub(crate) struct ReloadState {
    loaded: FxHashMap<String, LoadedModule>,
    /// The modules whose chunks are running.
    busy: Vec<String>,
}

struct LoadedModule {
    /// In which order the first loads ended, so a module comes after those that it requires.
    rank: usize,
    fingerprint: u64,
    snapshot: Rc<Snapshot>,
}

impl ReloadState {
    pub(super) fn is_busy(&self, name: &str) -> bool {
        self.busy.iter().any(|busy| busy == name)
    }

    /// The snapshot of a module that has loaded.
    pub(super) fn snapshot(&self, name: &str) -> Rc<Snapshot> {
        self.loaded[name].snapshot.clone()
    }

    /// The modules that are not loading now, by rank.
    pub(super) fn idle_modules(&self) -> Vec<String> {
        let idle = self.loaded.keys().filter(|name| !self.is_busy(name));
        let mut names: Vec<_> = idle.cloned().collect();
        names.sort_by_cached_key(|name| self.loaded[name].rank);
        names
    }
}

pub(super) fn reload_state(lua: &Lua) -> Result<&RefCell<ReloadState>> {
    lua.shared().script.reload.get().ok_or_else(|| {
        Error::usage("hot reload is off: the host turns it on when it builds the Env")
    })
}

/// Runs `body` with a module marked as loading.
pub(super) fn while_busy<R>(
    lua: &mut Lua,
    name: &str,
    body: impl FnOnce(&mut Lua) -> Result<R>,
) -> Result<R> {
    reload_state(lua)?.borrow_mut().busy.push(name.into());
    lua.finally(body, |lua| _ = reload_state(lua).map(|state| state.borrow_mut().busy.pop()))
}

/// Keeps a load's snapshot, in place of the module's last one.
pub(super) fn record_load(
    lua: &mut Lua,
    name: &str,
    fingerprint: u64,
    mut snapshot: Snapshot,
    items: &Items,
) -> Result<()> {
    let mut lua = lua.guard();
    let all_anchors = lua.push_registry_table(ANCHORS)?;
    items.push_anchors(&mut lua, snapshot.addresses())?;
    snapshot.bytes += name.len() + size_of::<(LoadedModule, Snapshot)>();
    charge(&mut lua, snapshot.bytes)?;
    lua.raw_set_field(all_anchors, name).inspect_err(|_| refund(&lua, snapshot.bytes))?;
    let all = &mut reload_state(&lua)?.borrow_mut().loaded;
    let rank = all.get(name).map_or(all.len(), |module| module.rank);
    let module = LoadedModule { rank, fingerprint, snapshot: snapshot.into() };
    refund(&lua, all.insert(name.into(), module).map_or(0, |last| last.snapshot.bytes));
    Ok(())
}

/// Makes an [`Items`] that can also push what a module's snapshot names.
///
/// Stack: pushes 3.
pub(super) fn push_items(lua: &mut Lua, name: &str) -> Result<Items> {
    let all_anchors = lua.push_registry_table(ANCHORS)?;
    lua.raw_get_field(all_anchors, name)?;
    Items::new(lua, Some(all_anchors.plus(1)))
}

/// The fingerprint of a module, unless `package.loaded` has moved on to something else.
pub(super) fn running_fingerprint(lua: &mut Lua, name: &str) -> Result<Option<u64>> {
    let mut lua = lua.guard();
    let mut items = Items::new(&mut lua, None)?;
    push_loaded(&mut lua, name)?;
    let loaded = items.read_top(&mut lua)?;
    let state = reload_state(&lua)?.borrow();
    let module = state.loaded.get(name).filter(|module| module.snapshot.module == loaded);
    Ok(module.map(|module| module.fingerprint))
}

/// The tables that are modules or globals, or that some module made as it loaded.
pub(super) fn tables_in_use(lua: &mut Lua) -> Result<FxHashSet<Address>> {
    let mut tables = FxHashSet::default();
    for holder in [package_of(lua)?.loaded.clone(), lua.globals_ref().clone()] {
        each_value_address(lua, holder.at(), |_| true, |address| _ = tables.insert(address))?;
    }
    let state = reload_state(lua)?.borrow();
    tables.extend(state.loaded.values().flat_map(|module| module.snapshot.tables.keys()));
    Ok(tables)
}

pub(super) fn cannot_reload(name: &str, cause: &str) -> Error {
    Error::usage(format!("cannot reload module '{name}': {cause}"))
}
