//! What an `Env` remembers of the modules that it can reload.

use std::cell::RefCell;
use std::ffi::CStr;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::copies::Copies;
use super::item::{Address, Items};
use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::script::loading::package::{package_of, push_loaded};
use crate::vm::{
    Lua, StackIndex, block_at, box_owner, charge, each_value_address, push_owner, refund,
    require_own_vm,
};

/// Names a table in the registry. Under each module's rank, that has its *anchors*: a table that
/// keeps alive what the snapshot names.
const ANCHORS: &CStr = c"lua-bridge.snapshots";

/// Where that table has another, with weak keys. It leads from a module that a second `require` has
/// replaced to its anchors, and those have its record under the same key. A script may put such a
/// module back in `package.loaded`, as test runners do.
const FORMER: i64 = -1;

/// The modules that can be reloaded.
#[derive(Default)]
pub(crate) struct ReloadState {
    loaded: FxHashMap<String, LoadedModule>,
    /// The modules whose chunks are running.
    busy: Vec<String>,
    /// `reload_changed` is running.
    pub(super) is_in_batch: bool,
    pub(super) copies: Copies,
}

#[derive(Clone)]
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

    /// The rank of a module, or the one that it will get.
    pub(super) fn rank(&self, name: &str) -> usize {
        self.loaded.get(name).map_or(self.loaded.len(), |module| module.rank)
    }

    /// Each module's rank and snapshot.
    pub(super) fn snapshots(&self) -> Vec<(usize, Rc<Snapshot>)> {
        self.loaded.values().map(|module| (module.rank, module.snapshot.clone())).collect()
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
        let off = || Error::usage("hot reload is off: the host turns it on when it builds the Env");
        require_own_vm("hot reload").err().unwrap_or_else(off)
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
    let anchors = lua.slot(1);
    items.push_anchors(&mut lua, snapshot.addresses())?;
    snapshot.bytes += name.len() + size_of::<(LoadedModule, Snapshot)>();
    install(&mut lua, name, fingerprint, snapshot.into(), anchors)
}

/// Makes a load the one that is merged into from now on.
fn install(
    lua: &mut Lua,
    name: &str,
    fingerprint: u64,
    snapshot: Rc<Snapshot>,
    anchors: StackIndex,
) -> Result<()> {
    let (all_anchors, bytes) = (push_anchors(lua)?, snapshot.bytes);
    let last = reload_state(lua)?.borrow().loaded.get(name).cloned();
    if let Some(last) = last.filter(|last| last.snapshot.module != snapshot.module) {
        keep_as_former(&mut lua.guard(), all_anchors, name, last)?;
    }
    charge(lua, bytes)?;
    // With room for a protected call, no finalizer runs from here on, which could load a module and
    // take this rank.
    lua.ensure(32).inspect_err(|_| refund(lua, bytes))?;
    let rank = reload_state(lua)?.borrow().rank(name);
    (lua.push_copy(anchors).and_then(|()| lua.raw_set_index(all_anchors, rank as i64)))
        .inspect_err(|_| refund(lua, bytes))?;
    let module = LoadedModule { rank, fingerprint, snapshot };
    let last = reload_state(lua)?.borrow_mut().loaded.insert(name.into(), module);
    refund(lua, last.map_or(0, |last| last.snapshot.bytes));
    Ok(())
}

/// Keeps a load for as long as its module lives.
fn keep_as_former(
    lua: &mut Lua,
    all_anchors: StackIndex,
    name: &str,
    load: LoadedModule,
) -> Result<()> {
    let Some(module) = load.snapshot.module.address() else { return Ok(()) };
    let (anchors, bytes) = (lua.next_slot(), load.snapshot.bytes);
    lua.raw_get_index(all_anchors, load.rank as i64)?;
    if lua.raw_get_index(anchors, module as i64)?.is_nil() {
        return Ok(());
    }
    push_owner(lua, None, Rc::new((name.to_owned(), load)), bytes)?;
    lua.raw_set_index(anchors, FORMER)?;
    if lua.raw_get_index(all_anchors, FORMER)?.is_nil() {
        lua.push_weak_table(true)?;
        lua.push_copy(lua.top())?;
        lua.raw_set_index(all_anchors, FORMER)?;
    }
    lua.raw_put(lua.top(), anchors.plus(1), anchors)
}

/// Goes back to the load that made the module in a slot, if that is a former one of this name.
fn reinstate(lua: &mut Lua, name: &str, module: StackIndex) -> Result<Option<u64>> {
    let all_anchors = push_anchors(lua)?;
    let [former, anchors, record] = [1, 2, 3].map(|n| all_anchors.plus(n));
    if lua.raw_get_index(all_anchors, FORMER)?.is_nil() || lua.raw_get(former, module)?.is_nil() {
        return Ok(None);
    }
    lua.raw_get_index(anchors, FORMER)?;
    let record = block_at(lua, record).and_then(|it| box_owner::<(String, LoadedModule)>(lua, it));
    let Some((_, load)) = record.as_deref().filter(|it| it.0 == name) else { return Ok(None) };
    install(lua, name, load.fingerprint, load.snapshot.clone(), anchors)?;
    lua.raw_remove(former, module)?;
    lua.push_nil()?;
    lua.raw_set_index(anchors, FORMER).map(|()| Some(load.fingerprint))
}

/// Pushes the table of every module's anchors.
pub(super) fn push_anchors(lua: &mut Lua) -> Result<StackIndex> {
    lua.push_registry_table(ANCHORS)
}

/// Makes an [`Items`] that can also push what a module's snapshot names.
///
/// Stack: pushes 3.
pub(super) fn push_items(lua: &mut Lua, name: &str) -> Result<Items> {
    let (all_anchors, rank) = (push_anchors(lua)?, reload_state(lua)?.borrow().rank(name));
    lua.raw_get_index(all_anchors, rank as i64)?;
    Items::new(lua, Some(all_anchors.plus(1)))
}

/// The fingerprint of the load that made a module's entry in `package.loaded`, if one did.
pub(super) fn running_fingerprint(lua: &mut Lua, name: &str) -> Result<Option<u64>> {
    let mut lua = lua.guard();
    let (mut items, module) = (Items::new(&mut lua, None)?, lua.next_slot());
    push_loaded(&mut lua, name)?;
    let loaded = items.read_top(&mut lua)?;
    let state = reload_state(&lua)?.borrow();
    let current = state.loaded.get(name).filter(|module| module.snapshot.module == loaded);
    let fingerprint = current.map(|module| module.fingerprint);
    drop(state);
    if fingerprint.is_some() { Ok(fingerprint) } else { reinstate(&mut lua, name, module) }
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
