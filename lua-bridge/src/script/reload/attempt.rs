//! Reloads a module. An attempt that fails changes nothing.

use std::cell::{Cell, RefCell};

use super::backup::Backup;
use super::copies::{push_replacements, replace_copies, settle_copies};
use super::item::Items;
use super::load::Load;
use super::merge::{Merge, Progress};
use super::pairing::Pairing;
use super::report::ReloadReport;
use super::searchers::Source;
use super::snapshot::Snapshot;
use super::state::{
    cannot_reload, push_items, record_load, reload_state, running_fingerprint, while_busy,
};
use crate::error::{Error, ErrorKind, Result};
use crate::script::events::store::journal::{begin_journal, end_journal};
use crate::script::events::store::reload::replace_listeners;
use crate::script::loading::defined::note_reloaded;
use crate::script::loading::package::{package_of, push_loaded};
use crate::script::loading::require::push_required;
use crate::script::loading::sources::Search;
use crate::script::modules::reloaded::announce_reload;
use crate::script::modules::validate::{check_users_of, fields_digest};
use crate::script::tasks::keepers::hand_over_tasks;
use crate::vm::{Lua, StackIndex, despite_limit, despite_stop, report_failure};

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
    /// locals, `package.loaded` and the globals are then unchanged, and the listeners that its chunk
    /// added are gone.
    pub fn reload(&mut self, name: &str) -> Result<ReloadReport> {
        if reload_state(self)?.borrow().is_busy(name) {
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
        match Source::find(&mut lua, name)? {
            Search::Found(source) => reload_from(&mut lua, name, source),
            Search::Missing(tried) => {
                let message = [b"module '", name.as_bytes(), b"' not found:\n\t", &tried].concat();
                Err(Error::new(ErrorKind::Unknown, message))
            }
        }
    }

    /// Reloads every loaded module whose source differs from the one that it runs, and returns each
    /// one's name and outcome. A failure spares the others, and is tried again next time.
    ///
    /// Modules come in the order in which they first finished loading. One whose source is gone or
    /// empty is left alone. With hot reload off, the one outcome is that error, under an empty name.
    #[must_use = "a failed reload is reported only here"]
    pub fn reload_changed(&mut self) -> Vec<(String, Result<ReloadReport>)> {
        let names = match reload_state(self) {
            Ok(state) => state.borrow().idle_modules(),
            Err(error) => return vec![(String::new(), Err(error))],
        };
        let set_batch = |lua: &Lua, is_on| {
            reload_state(lua)
                .is_ok_and(|it| std::mem::replace(&mut it.borrow_mut().is_in_batch, is_on))
        };
        let reload_all = |lua: &mut Lua| {
            let outcomes = names.into_iter().filter_map(|name| {
                let outcome = reload_if_changed(&mut lua.guard(), &name).transpose()?;
                Some((name, outcome))
            });
            outcomes.collect()
        };
        let was_in_batch = set_batch(self, true);
        let outcomes = self.finally(reload_all, |lua| _ = set_batch(lua, was_in_batch));
        settle_copies(self);
        outcomes
    }
}

fn reload_if_changed(lua: &mut Lua, name: &str) -> Result<Option<ReloadReport>> {
    let Some(running) = running_fingerprint(lua, name)? else { return Ok(None) };
    match Source::find(lua, name)? {
        Search::Found(it) if it.fingerprint != running && !it.is_empty() => {
            reload_from(lua, name, it).map(Some)
        }
        _ => Ok(None),
    }
}

/// Reloads a module from the source that was just found, or else changes nothing.
fn reload_from(lua: &mut Lua, name: &str, source: Source) -> Result<ReloadReport> {
    let (fingerprint, loader) = (source.fingerprint, source.push_loader(lua, name)?);
    let (report, [versions, replacements]) = while_busy(lua, name, |lua| {
        let items = RefCell::new(push_items(lua, name)?);
        // Read only now, since a host loader may have reloaded the module during the search.
        let last = reload_state(lua)?.borrow().snapshot(name);
        items.borrow_mut().share(last.texts());
        let backup = Backup::new(lua, &items.borrow(), &last)?;
        let (height, is_done) = (lua.stack_height(), Cell::new(false));
        let attempt = Attempt { name, fingerprint, loader, last: &last, backup: &backup };
        let run = |lua: &mut Lua| attempt.run(lua, &mut items.borrow_mut());
        let restore = |lua: &mut Lua| backup.restore_all(lua, &items.borrow());
        let clean_up = |lua: &mut Lua| {
            let journal = end_journal(lua);
            if !is_done.get() {
                lua.truncate(height);
                let restored = despite_stop(lua, |lua| despite_limit(lua, restore));
                let undo = |lua: &mut Lua| journal.map_or(Ok(()), |it| it.undo(lua));
                let undone = despite_stop(lua, |lua| despite_limit(lua, undo));
                report_failure(lua, restored.and(undone));
            }
            // Without memory or time for this, the collector does it.
            _ = backup.discard(lua);
        };
        begin_journal(lua);
        lua.finally(|lua| run(lua).inspect(|_| is_done.set(true)), clean_up)
    })?;
    let noted = note_reloaded(lua, name, versions);
    report_failure(lua, noted);
    let replaced = replace_listeners(lua, versions);
    report_failure(lua, replaced);
    let moved = hand_over_tasks(lua, versions);
    report_failure(lua, moved);
    let copied = replace_copies(lua, name, replacements);
    report_failure(lua, copied);
    let root = reload_state(lua)?.borrow().snapshot(name).root();
    if let Some(root) = root {
        // A `__reloaded` that reloads its module would never end.
        let announced = while_busy(lua, name, |lua| announce_reload(lua, root));
        report_failure(lua, announced);
    }
    Ok(report)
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
    /// to the running ones that take their place. Returns its slot, and that of the table from
    /// [`push_replacements`].
    fn run(&self, lua: &mut Lua, items: &mut Items) -> Result<(ReloadReport, [StackIndex; 2])> {
        let &Self { name, loader, last, backup, .. } = self;
        let fields = |lua: &mut Lua, items: &Items| {
            let mut lua = lua.guard();
            let root = items.push_address(&mut lua, last.root()?).ok()?;
            fields_digest(&mut lua, root, true).ok()
        };
        let fields_before = fields(lua, items);
        let arguments = [loader.plus(1), loader.plus(2)];
        let load = Load::run(lua, name, loader, arguments, last.module.address())?;
        let mut new = Snapshot::take(lua, items, load, Some(last))?;
        if last.root().is_some() && new.root().is_none() {
            return Err(cannot_reload(name, "the new source does not return a table of its own"));
        }
        let pairing = Pairing::new(lua, last, &new)?;
        let progress = Progress::default();
        let merge = Merge { last, new: &new, pairing: &pairing, items, backup, progress };
        let report = ReloadReport { module: name.into(), ..merge.run(lua)? };
        if fields_before.is_none() || fields(lua, items) != fields_before {
            last.root().map_or(Ok(()), |root| check_users_of(lua, root))?;
        }
        let replacements = push_replacements(lua, items, [last, &new], &pairing)?;
        new.substitute(|item| pairing.running(item));
        new.refresh_identities(lua, items)?;

        let loaded = package_of(lua)?.loaded.clone();
        items.push(lua, &new.module)?;
        lua.raw_set_field(loaded.at(), name)?;
        let versions = lua.push_table(0, pairing.functions.len())?;
        let tables = pairing.tables.iter().map(|(table, (running, _))| (table, running));
        for (&from, &to) in tables.filter(|(from, to)| from != to).chain(&pairing.functions) {
            items.push_address(lua, from)?;
            items.push_address(lua, to)?;
            lua.raw_set(versions)?;
        }
        record_load(lua, name, self.fingerprint, new, items)?;
        Ok((report, [versions, replacements]))
    }
}
