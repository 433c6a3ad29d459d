//! Hot reload.
//!
//! Each load leaves a [`snapshot`]. A reload makes a [`backup`], runs the chunk, takes another
//! snapshot, finds the [`pairing`] of the two, and [`merge`]s them into the running module.

mod backup;
mod item;
mod merge;
mod pairing;
mod report;
mod snapshot;

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::rc::Rc;

pub use report::ReloadReport;
use rustc_hash::{FxHashMap, FxHashSet};

use self::backup::Backup;
use self::item::{Address, Pool};
use self::merge::{Merge, Progress};
use self::pairing::Pairing;
use self::snapshot::{Listeners, Load, Snapshot};
use super::require::{PRELOAD_ORIGIN, fingerprint, origin, search_preload};
use super::sources::Search;
use crate::error::{Error, ErrorKind, Result};
use crate::value::FromLua;
use crate::vm::{At, Lua, LuaType, StackIndex, entry};

/// The registry's table from each module's name to the anchors of its snapshot.
const ANCHORS: &CStr = c"lua-bridge.snapshots";

/// The names of listeners are copied while a chunk runs, outside the memory limit.
const LONGEST_LISTENER_NAME: usize = 64;

/// The modules that can be reloaded.
#[derive(Default)]
pub(super) struct Modules {
    records: FxHashMap<String, Record>,
    /// The modules whose chunks are running.
    busy: Vec<String>,
    /// The address of each loader that is running, with the listeners that it has added.
    loaders: Vec<(Address, Listeners)>,
}

struct Record {
    /// In which order the first loads ended, so a module comes after those that it requires.
    rank: usize,
    fingerprint: u64,
    snapshot: Rc<Snapshot>,
}

/// A loader that takes a snapshot. Its upvalues are the real loader, the name and the fingerprint.
fn load_and_record(lua: &mut Lua) -> Result<usize> {
    let arguments = lua.stack_height();
    let loader = lua.next_slot();
    lua.push_copy(At::Upvalue(1))?;
    lua.push_copy(At::Upvalue(2))?;
    let name = String::from_slot(lua, loader.plus(1))?;
    let fingerprint = lua.integer_at(At::Upvalue(3)).unwrap_or_default() as u64;
    lua.while_busy(&name, |lua| {
        let arguments = (1..=arguments).map(StackIndex::new);
        let (module, born, listeners) = lua.run_loader(loader, arguments)?;
        lua.default_result(&name, module, None)?;
        let mut pool = Pool::new(lua, None)?;
        let load = Load { name: &name, loader, module, born, listeners, last: None };
        let snapshot = Snapshot::take(lua, &mut pool, load)?;
        lua.record(&name, fingerprint, snapshot, &pool)?;
        lua.push_copy(module)?;
        Ok(1)
    })
}

impl Lua {
    /// Loads a module's source again, and merges it into the running module. One that is not loaded
    /// yet is just loaded.
    ///
    /// The module table keeps its identity, and functions are replaced. Where data differs from
    /// that of the last load, it wins; elsewhere the running value stays.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::builder().hot_reload().build()?;
    /// let source = |step| format!(
    ///     "local STEP, total = {step}, 0
    ///      return {{ Walk = function() total = total + STEP; return total end }}"
    /// );
    /// env.set_source("Walker", source(1))?;
    /// env.exec("walker = require 'Walker'; walker.Walk()")?;
    ///
    /// env.set_source("Walker", source(10))?;
    /// let report = env.reload("Walker")?;
    /// assert_eq!(report.changed, ["local STEP"]);
    /// assert_eq!(env.eval::<i64>("return walker.Walk()")?, 11);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If [hot reload](crate::EnvBuilder::hot_reload) is off, or the source is missing, fails,
    /// stops returning a table, or could not be bound to an object that uses it. The module, its
    /// locals, `package.loaded` and the globals are then unchanged.
    pub fn reload(&mut self, name: &str) -> Result<ReloadReport> {
        if self.modules()?.borrow().busy.iter().any(|busy| busy == name) {
            return Err(cannot_reload(name, "it is still loading"));
        }
        let mut lua = self.guard();
        if !lua.push_loaded(name)? {
            lua.push_required(name)?;
            return Ok(ReloadReport { module: name.into(), ..ReloadReport::default() });
        }
        if lua.running_fingerprint(name)?.is_none() {
            let cause = "its entry in package.loaded does not come from a Lua source";
            return Err(cannot_reload(name, cause));
        }
        match lua.push_new_loader(name, None)? {
            Version::New(fingerprint) => lua.reload_from_top(name, fingerprint),
            Version::Same => unreachable!("no fingerprint was given"),
            Version::Missing(tried) => {
                let message = [b"module '", name.as_bytes(), b"' not found:\n\t", &tried].concat();
                Err(Error::new(ErrorKind::Unknown, message))
            }
        }
    }

    /// Reloads every loaded module whose source differs from the one that it runs, and returns each
    /// one's name and outcome. A failure spares the others, and is tried again next time.
    ///
    /// Modules come in the order in which they first finished loading. One whose source is gone is
    /// left alone. With hot reload off, the one outcome is that error, under an empty name.
    #[must_use = "a failed reload is reported only here"]
    pub fn reload_changed(&mut self) -> Vec<(String, Result<ReloadReport>)> {
        let mut names: Vec<_> = match self.modules().map(RefCell::borrow) {
            Ok(modules) => (modules.records.iter())
                .filter(|(name, _)| !modules.busy.contains(name))
                .map(|(name, record)| (record.rank, name.clone()))
                .collect(),
            Err(error) => return vec![(String::new(), Err(error))],
        };
        names.sort_unstable();
        let outcomes = names.into_iter().filter_map(|(_, name)| {
            let outcome = self.guard().reload_if_changed(&name).transpose()?;
            Some((name, outcome))
        });
        outcomes.collect()
    }

    fn reload_if_changed(&mut self, name: &str) -> Result<Option<ReloadReport>> {
        let Some(running) = self.running_fingerprint(name)? else { return Ok(None) };
        match self.push_new_loader(name, Some(running))? {
            Version::New(new) => self.reload_from_top(name, new).map(Some),
            Version::Same | Version::Missing(_) => Ok(None),
        }
    }

    pub(crate) fn enable_hot_reload(&mut self) -> Result<()> {
        self.set_searcher(1, search_preload)?;
        self.loading().modules.get_or_init(RefCell::default);
        Ok(())
    }

    pub(super) fn modules(&self) -> Result<&RefCell<Modules>> {
        self.loading().modules.get().ok_or_else(|| {
            Error::usage("hot reload is off: the host turns it on when it builds the Env")
        })
    }

    /// Replaces the loader on top by one that takes a snapshot, if the module can be reloaded.
    pub(super) fn track_loader(&mut self, name: StackIndex, fingerprint: u64) -> Result<()> {
        let loader = self.top();
        let is_text = self.bytes_at(name).is_some_and(|name| std::str::from_utf8(name).is_ok());
        if self.loading().modules.get().is_some() && is_text && self.is_lua_function_at(loader) {
            self.push_integer(fingerprint as i64)?;
            let upvalues = [loader, name, loader.plus(1)].map(At::Slot);
            self.push_closure(entry(load_and_record), &upvalues)?;
            self.keep_top_at(loader);
        }
        Ok(())
    }

    fn while_busy<R>(&mut self, name: &str, body: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
        self.modules()?.borrow_mut().busy.push(name.into());
        self.finally(body, |lua| _ = lua.modules().map(|modules| modules.borrow_mut().busy.pop()))
    }

    /// Calls a loader, pushes its first result, and returns the objects that it made and the
    /// listeners that it added.
    fn run_loader(
        &mut self,
        loader: StackIndex,
        arguments: impl IntoIterator<Item = StackIndex>,
    ) -> Result<(StackIndex, FxHashSet<Address>, Listeners)> {
        let result = self.next_slot();
        self.push_handler()?;
        self.push_copy(loader)?;
        arguments.into_iter().try_for_each(|argument| self.push_copy(argument))?;
        let (address, mut ended) = (self.address_at(loader), None);
        self.modules()?.borrow_mut().loaders.push((address, Listeners::default()));
        let (outcome, born) = self.finally(
            |lua| lua.record_births(|lua| lua.call_slots(result)),
            |lua| ended = lua.modules().ok().and_then(|it| it.borrow_mut().loaders.pop()),
        );
        outcome?;
        self.push_copy(result.plus(1))?;
        self.keep_top_at(result);
        Ok((result, born, ended.unwrap_or_default().1))
    }

    /// Notes a listener that is a local of the chunk that is loading. The module may have no other
    /// way to it.
    pub(crate) fn note_listener(&mut self, function: StackIndex) -> Result<()> {
        let modules = self.loading().modules.get();
        let loader = modules.and_then(|modules| Some(modules.borrow().loaders.last()?.0));
        if let Some(loader) = loader.filter(|_| self.is_lua_function_at(function))
            && let Some(name) = self.local_holding(function, loader)?
        {
            let function = self.make_ref(function)?;
            let name = name[..name.len().min(LONGEST_LISTENER_NAME)].to_vec();
            if let Some((_, listeners)) = self.modules()?.borrow_mut().loaders.last_mut() {
                let rank = listeners.len();
                listeners.entry(function.address()).or_insert((rank, name, function));
            }
        }
        Ok(())
    }

    /// As in `require`, a nil result stands for what the chunk put in `package.loaded`, or for true.
    fn default_result(
        &mut self,
        name: &str,
        result: StackIndex,
        running: Option<Address>,
    ) -> Result<()> {
        if self.is_nil_at(result) {
            self.push_loaded(name)?;
            if self.is_nil_at(self.top()) || Some(self.address_at(self.top())) == running {
                self.push_boolean(true)?;
            }
            self.keep_top_at(result);
        }
        Ok(())
    }

    fn record(
        &mut self,
        name: &str,
        print: u64,
        mut snapshot: Snapshot,
        pool: &Pool,
    ) -> Result<()> {
        let mut lua = self.guard();
        let all_anchors = lua.push_registry_table(ANCHORS)?;
        pool.push_anchors(&mut lua, snapshot.addresses())?;
        snapshot.bytes += name.len() + size_of::<(Record, Snapshot)>();
        lua.charge(snapshot.bytes)?;
        lua.raw_set_field(all_anchors, name).inspect_err(|_| lua.refund(snapshot.bytes))?;
        let records = &mut lua.modules()?.borrow_mut().records;
        let rank = records.get(name).map_or(records.len(), |record| record.rank);
        let record = Record { rank, fingerprint: print, snapshot: snapshot.into() };
        lua.refund(records.insert(name.into(), record).map_or(0, |last| last.snapshot.bytes));
        Ok(())
    }

    /// Pushes a pool that can push what the snapshot of a module names.
    fn push_pool(&mut self, name: &str) -> Result<Pool> {
        let all_anchors = self.push_registry_table(ANCHORS)?;
        self.raw_get_field(all_anchors, name)?;
        Pool::new(self, Some(all_anchors.plus(1)))
    }

    /// The fingerprint of a module, unless `package.loaded` has moved on to something else.
    fn running_fingerprint(&mut self, name: &str) -> Result<Option<u64>> {
        let mut lua = self.guard();
        let mut pool = Pool::new(&mut lua, None)?;
        lua.push_loaded(name)?;
        let loaded = pool.read_top(&mut lua)?;
        let modules = lua.modules()?.borrow();
        let record = modules.records.get(name).filter(|record| record.snapshot.module == loaded);
        Ok(record.map(|record| record.fingerprint))
    }

    /// Searches as `require` does. For a new version, pushes its loader and that one's arguments.
    fn push_new_loader(&mut self, name: &str, known: Option<u64>) -> Result<Version> {
        let loader = self.next_slot();
        let chunk = match self.push_preloader(name.as_bytes())? {
            LuaType::Function if self.is_lua_function_at(loader) => None,
            LuaType::Function => {
                return Err(cannot_reload(name, "its loader is not a Lua function"));
            }
            _ => match self.find_source(name.as_bytes())? {
                Search::Found(chunk) => Some(chunk),
                Search::Missing(tried) => return Ok(Version::Missing(tried)),
            },
        };
        let version = chunk.as_ref().map_or(self.address_at(loader) as u64, fingerprint);
        if known == Some(version) {
            return Ok(Version::Same);
        }
        if let Some(chunk) = &chunk {
            chunk.push_onto(self)?;
            self.keep_top_at(loader);
        }
        self.push_bytes(name.as_bytes())?;
        self.push_bytes(chunk.as_ref().map_or(PRELOAD_ORIGIN, origin))?;
        Ok(Version::New(version))
    }

    /// Reloads a module from the loader and two arguments on top, or else changes nothing.
    fn reload_from_top(&mut self, name: &str, fingerprint: u64) -> Result<ReloadReport> {
        let loader = StackIndex::new(self.stack_height() - 2);
        let (report, versions) = self.while_busy(name, |lua| {
            let pool = RefCell::new(lua.push_pool(name)?);
            // Read only now, since a host loader may have reloaded the module during the search.
            let last = lua.modules()?.borrow().records[name].snapshot.clone();
            pool.borrow_mut().share(last.texts());
            let backup = Backup::new(lua, &pool.borrow(), &last)?;
            let (height, is_done) = (lua.stack_height(), Cell::new(false));
            let attempt = Attempt { name, fingerprint, loader, last: &last, backup: &backup };
            lua.finally(
                |lua| attempt.run(lua, &mut pool.borrow_mut()).inspect(|_| is_done.set(true)),
                |lua| {
                    if !is_done.get() {
                        lua.truncate(height);
                        let restored = lua.despite_stop(|lua| {
                            lua.despite_limit(|lua| backup.restore_all(lua, &pool.borrow()))
                        });
                        lua.report_failure(restored);
                    }
                    // Without memory or time for this, the collector does it.
                    _ = backup.discard(lua);
                },
            )
        })?;
        let replaced = self.replace_listeners(versions);
        self.report_failure(replaced);
        let moved = self.hand_over_tasks(versions);
        self.report_failure(moved);
        Ok(report)
    }

    /// The tables that are modules or globals, or that some module made as it loaded.
    fn tables_in_use(&mut self) -> Result<FxHashSet<Address>> {
        let (lua, mut tables) = (self, FxHashSet::default());
        for holder in [lua.package()?.loaded.clone(), lua.globals()] {
            lua.each_value_address(holder.0.at(), |_| true, |address| _ = tables.insert(address))?;
        }
        let modules = lua.modules()?.borrow();
        tables.extend(modules.records.values().flat_map(|record| record.snapshot.tables.keys()));
        Ok(tables)
    }
}

/// What a search for a loaded module found.
enum Version {
    New(u64),
    Same,
    Missing(Vec<u8>),
}

fn cannot_reload(name: &str, cause: &str) -> Error {
    Error::usage(format!("cannot reload module '{name}': {cause}"))
}

/// The part of a reload that a backup covers.
struct Attempt<'a> {
    name: &'a str,
    fingerprint: u64,
    loader: StackIndex,
    last: &'a Snapshot,
    backup: &'a Backup,
}

impl Attempt<'_> {
    /// Stack: leaves a table from old functions to their new versions, and from this load's tables
    /// to the running ones that take their place, and returns its slot.
    fn run(&self, lua: &mut Lua, pool: &mut Pool) -> Result<(ReloadReport, StackIndex)> {
        let &Self { name, loader, last, backup, .. } = self;
        let fields = |lua: &mut Lua, pool: &Pool| {
            let mut lua = lua.guard();
            let root = pool.push_object(&mut lua, last.root()?).ok()?;
            lua.module_fingerprint(root, true).ok()
        };
        let fields_before = fields(lua, pool);
        let (module, born, listeners) = lua.run_loader(loader, [loader.plus(1), loader.plus(2)])?;
        lua.default_result(name, module, last.module.address())?;
        let load = Load { name, loader, module, born, listeners, last: Some(last) };
        let mut new = Snapshot::take(lua, pool, load)?;
        if last.root().is_some() && new.root().is_none() {
            return Err(cannot_reload(name, "the new source does not return a table of its own"));
        }
        let pairing = Pairing::new(lua, last, &new)?;
        let progress = Progress::default();
        let merge = Merge { last, new: &new, pairing: &pairing, pool, backup, progress };
        let report = ReloadReport { module: name.into(), ..merge.run(lua)? };
        if fields_before.is_none() || fields(lua, pool) != fields_before {
            last.root().map_or(Ok(()), |root| lua.check_users_of(root))?;
        }
        new.rename(|item| pairing.running(item));
        new.refresh_identities(lua, pool)?;

        let loaded = lua.package()?.loaded.clone();
        pool.push(lua, &new.module)?;
        lua.raw_set_field(loaded.0.at(), name)?;
        let versions = lua.push_table(0, pairing.functions.len())?;
        let tables = pairing.tables.iter().map(|(table, (running, _))| (table, running));
        for (&from, &to) in tables.filter(|(from, to)| from != to).chain(&pairing.functions) {
            pool.push_object(lua, from)?;
            pool.push_object(lua, to)?;
            lua.raw_set(versions)?;
        }
        lua.record(name, self.fingerprint, new, pool)?;
        Ok((report, versions))
    }
}
