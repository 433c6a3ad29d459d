//! One reload of one module, which changes nothing if it fails.

use std::cell::{Cell, RefCell};

use super::backup::Backup;
use super::item::Items;
use super::merge::{Merge, Progress};
use super::pairing::Pairing;
use super::records::{push_items, record_load, reload_state, while_busy};
use super::report::ReloadReport;
use super::searchers::{default_result, run_loader};
use super::snapshot::{Load, Snapshot};
use crate::error::{Error, Result};
use crate::script::events::store::reload::replace_listeners;
use crate::script::loading::require::package_of;
use crate::script::modules::validate::{check_users_of, module_fingerprint};
use crate::script::tasks::keepers::hand_over_tasks;
use crate::vm::{Lua, StackIndex, despite_limit, despite_stop, report_failure};

/// Reloads a module from the loader and two arguments on top, or else changes nothing.
pub(super) fn reload_from_top(lua: &mut Lua, name: &str, fingerprint: u64) -> Result<ReloadReport> {
    let loader = StackIndex::new(lua.stack_height() - 2);
    let (report, versions) = while_busy(lua, name, |lua| {
        let items = RefCell::new(push_items(lua, name)?);
        // Read only now, since a host loader may have reloaded the module during the search.
        let last = reload_state(lua)?.borrow().records[name].snapshot.clone();
        items.borrow_mut().share(last.texts());
        let backup = Backup::new(lua, &items.borrow(), &last)?;
        let (height, is_done) = (lua.stack_height(), Cell::new(false));
        let attempt = Attempt { name, fingerprint, loader, last: &last, backup: &backup };
        lua.finally(
            |lua| attempt.run(lua, &mut items.borrow_mut()).inspect(|_| is_done.set(true)),
            |lua| {
                if !is_done.get() {
                    lua.truncate(height);
                    let restored = despite_stop(lua, |lua| {
                        despite_limit(lua, |lua| backup.restore_all(lua, &items.borrow()))
                    });
                    report_failure(lua, restored);
                }
                // Without memory or time for this, the collector does it.
                _ = backup.discard(lua);
            },
        )
    })?;
    let replaced = replace_listeners(lua, versions);
    report_failure(lua, replaced);
    let moved = hand_over_tasks(lua, versions);
    report_failure(lua, moved);
    Ok(report)
}

pub(super) fn cannot_reload(name: &str, cause: &str) -> Error {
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
    fn run(&self, lua: &mut Lua, items: &mut Items) -> Result<(ReloadReport, StackIndex)> {
        let &Self { name, loader, last, backup, .. } = self;
        let fields = |lua: &mut Lua, items: &Items| {
            let mut lua = lua.guard();
            let root = items.push_object(&mut lua, last.root()?).ok()?;
            module_fingerprint(&mut lua, root, true).ok()
        };
        let fields_before = fields(lua, items);
        let (module, created, listeners) =
            run_loader(lua, loader, [loader.plus(1), loader.plus(2)])?;
        default_result(lua, name, module, last.module.address())?;
        let load = Load { name, loader, module, created, listeners, last: Some(last) };
        let mut new = Snapshot::take(lua, items, load)?;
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
        new.rename(|item| pairing.running(item));
        new.refresh_identities(lua, items)?;

        let loaded = package_of(lua)?.loaded.clone();
        items.push(lua, &new.module)?;
        lua.raw_set_field(loaded.at(), name)?;
        let versions = lua.push_table(0, pairing.functions.len())?;
        let tables = pairing.tables.iter().map(|(table, (running, _))| (table, running));
        for (&from, &to) in tables.filter(|(from, to)| from != to).chain(&pairing.functions) {
            items.push_object(lua, from)?;
            items.push_object(lua, to)?;
            lua.raw_set(versions)?;
        }
        record_load(lua, name, self.fingerprint, new, items)?;
        Ok((report, versions))
    }
}
