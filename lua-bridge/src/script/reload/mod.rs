//! Hot reload.
//!
//! Each load leaves a [`snapshot`]. A reload makes a [`backup`], runs the chunk, takes another
//! snapshot, finds the [`pairing`] of the two, and [`merge`]s them into the running module.

pub(super) mod attempt;
pub(super) mod backup;
pub(super) mod item;
pub(super) mod merge;
pub(super) mod pairing;
pub(super) mod records;
pub(super) mod report;
pub(super) mod searchers;
pub(super) mod snapshot;
#[cfg(feature = "watch")]
pub(super) mod watch;

use std::cell::RefCell;

use self::attempt::{cannot_reload, reload_from_top};
use self::records::{reload_state, running_fingerprint};
use self::report::ReloadReport;
use self::searchers::{PRELOAD_ORIGIN, fingerprint};
use super::loading::require::{origin, push_loaded, push_preloader, push_required};
use super::loading::sources::{Search, find_source};
use crate::error::{Error, ErrorKind, Result};
use crate::vm::{Lua, LuaType, is_lua_function_at};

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
        if reload_state(self)?.borrow().busy.iter().any(|busy| busy == name) {
            return Err(cannot_reload(name, "it is still loading"));
        }
        let mut lua = self.guard();
        if !push_loaded(&mut lua, name)? {
            push_required(&mut lua, name)?;
            return Ok(ReloadReport { module: name.into(), ..ReloadReport::default() });
        }
        if running_fingerprint(&mut lua, name)?.is_none() {
            let cause = "its entry in package.loaded does not come from a Lua source";
            return Err(cannot_reload(name, cause));
        }
        match push_new_loader(&mut lua, name, None)? {
            Version::New(fingerprint) => reload_from_top(&mut lua, name, fingerprint),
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
        let mut names: Vec<_> = match reload_state(self).map(RefCell::borrow) {
            Ok(modules) => (modules.records.iter())
                .filter(|(name, _)| !modules.busy.contains(name))
                .map(|(name, record)| (record.rank, name.clone()))
                .collect(),
            Err(error) => return vec![(String::new(), Err(error))],
        };
        names.sort_unstable();
        let outcomes = names.into_iter().filter_map(|(_, name)| {
            let outcome = reload_if_changed(&mut self.guard(), &name).transpose()?;
            Some((name, outcome))
        });
        outcomes.collect()
    }
}

fn reload_if_changed(lua: &mut Lua, name: &str) -> Result<Option<ReloadReport>> {
    let Some(running) = running_fingerprint(lua, name)? else { return Ok(None) };
    match push_new_loader(lua, name, Some(running))? {
        Version::New(new) => reload_from_top(lua, name, new).map(Some),
        Version::Same | Version::Missing(_) => Ok(None),
    }
}

/// Searches as `require` does. For a new version, pushes its loader and that one's arguments.
fn push_new_loader(lua: &mut Lua, name: &str, known: Option<u64>) -> Result<Version> {
    let loader = lua.next_slot();
    let chunk = match push_preloader(lua, name.as_bytes())? {
        LuaType::Function if is_lua_function_at(lua, loader) => None,
        LuaType::Function => {
            return Err(cannot_reload(name, "its loader is not a Lua function"));
        }
        _ => match find_source(lua, name.as_bytes())? {
            Search::Found(chunk) => Some(chunk),
            Search::Missing(tried) => return Ok(Version::Missing(tried)),
        },
    };
    let version = chunk.as_ref().map_or(lua.address_at(loader) as u64, fingerprint);
    if known == Some(version) {
        return Ok(Version::Same);
    }
    if let Some(chunk) = &chunk {
        chunk.push_onto(lua)?;
        lua.keep_top_at(loader);
    }
    lua.push_bytes(name.as_bytes())?;
    lua.push_bytes(chunk.as_ref().map_or(PRELOAD_ORIGIN, origin))?;
    Ok(Version::New(version))
}

/// What a search for a loaded module found.
enum Version {
    New(u64),
    Same,
    Missing(Vec<u8>),
}
