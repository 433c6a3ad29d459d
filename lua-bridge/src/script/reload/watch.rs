//! Reloads modules when their files change.
//!
//! The system reports what happens inside a folder. It does not report that a path has come to name
//! another folder, nor what happens at the far end of a link, so those are checked now and then.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use super::report::ReloadReport;
use super::state::reload_state;
use crate::error::{Error, ErrorKind, Result};
use crate::vm::Lua;

/// A save can take several steps, between which the file is empty or missing.
const QUIET: Duration = Duration::from_millis(50);

/// How often the folders and the linked files are checked.
const CHECK_EVERY: Duration = Duration::from_millis(200);

/// Watches an `Env`'s script folders until it is dropped. Modules are reloaded only in
/// [`poll`](Self::poll), so the host chooses the moment and the thread.
///
/// ```no_run
/// let mut env = lua_bridge::Env::builder().script_folder("scripts").hot_reload().build()?;
/// let mut watcher = env.watch_scripts()?;
/// // Once a frame:
/// for (module, outcome) in watcher.poll(&mut env) {
///     match outcome {
///         Ok(report) => println!("{report}"),
///         Err(error) => eprintln!("{module} keeps its old code: {error:#}"),
///     }
/// }
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Debug)]
pub struct ScriptWatcher {
    watcher: Option<RecommendedWatcher>,
    news: Arc<Mutex<News>>,
    /// Each folder, and what was there when it was last watched.
    folders: Vec<(PathBuf, Option<Identity>)>,
    linked_files: BTreeMap<PathBuf, Option<Version>>,
    checked: Instant,
}

/// What the system's thread has seen.
#[derive(Debug, Default)]
struct News {
    /// When the last change came, unless it has been dealt with.
    changed: Option<Instant>,
    /// A folder was removed or renamed. A new one may get the same identity, but is not watched.
    is_folder_lost: bool,
}

/// Tells a file or folder from another that takes its place: its real path, its number where the
/// system has those, and when it was made.
type Identity = (PathBuf, u64, Option<SystemTime>);

/// Tells one save of a file from the next: also its length, and when it was written.
type Version = (Identity, u64, Option<SystemTime>);

impl ScriptWatcher {
    /// Runs [`Lua::reload_changed`] if a script was saved and the folders have then been quiet for
    /// 50 ms. Otherwise it returns nothing, at once.
    ///
    /// If a folder has been replaced and the new one cannot be watched, that error comes under an
    /// empty name.
    #[must_use = "a failed reload is reported only here"]
    pub fn poll(&mut self, lua: &mut Lua) -> Vec<(String, Result<ReloadReport>)> {
        self.__poll(lua).unwrap_or_default()
    }

    /// Like `poll`, but `None` unless a script was saved, though it may be none that is loaded.
    #[doc(hidden)]
    pub fn __poll(&mut self, lua: &mut Lua) -> Option<Vec<(String, Result<ReloadReport>)>> {
        if self.checked.elapsed() >= CHECK_EVERY {
            self.checked = Instant::now();
            self.check_linked_files(lua);
            if let Err(error) = self.check_folders() {
                return Some(vec![(String::new(), Err(error))]);
            }
        }
        let is_due = lock(&self.news).changed.take_if(|it| it.elapsed() >= QUIET).is_some();
        is_due.then(|| lua.reload_changed())
    }

    fn check_linked_files(&mut self, lua: &Lua) {
        for file in lua.shared().script.sources.borrow().linked_files.iter().flatten() {
            let version = look_up(file).map(|(it, data)| (it, data.len(), data.modified().ok()));
            if self.linked_files.get(file) != Some(&version) {
                self.linked_files.insert(file.clone(), version);
                lock(&self.news).changed = Some(Instant::now());
            }
        }
    }

    /// Watches anew if a folder is another one now. One that is missing waits for a later check.
    fn check_folders(&mut self) -> Result<()> {
        let mut is_outdated = std::mem::take(&mut lock(&self.news).is_folder_lost);
        for (folder, watched) in &mut self.folders {
            let found = look_up(folder).map(|(identity, _)| identity);
            is_outdated |= *watched != found;
            *watched = found;
        }
        if is_outdated { self.watch(|identity| identity.is_some()) } else { Ok(()) }
    }

    fn watch(&mut self, is_wanted: fn(&Option<Identity>) -> bool) -> Result<()> {
        // The real paths, since some systems report those.
        let real_path = |(folder, found): &(PathBuf, Option<Identity>)| {
            found.as_ref().map_or(folder, |identity| &identity.0).clone()
        };
        let (news, roots) = (self.news.clone(), Vec::from_iter(self.folders.iter().map(real_path)));
        // Folders are watched rather than files, so a save by renaming is seen like any other.
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let mut news = lock(&news);
            // An error may stand for lost events.
            if event.as_ref().map_or(true, may_change_a_script) {
                news.changed = Some(Instant::now());
            }
            news.is_folder_lost |= event.is_ok_and(|event| {
                matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)))
                    && event.paths.iter().any(|path| roots.contains(path))
            });
        });
        let watcher = self.watcher.insert(watcher.map_err(cannot_watch)?);
        let mut outcome = Ok(());
        for folder in self.folders.iter().filter(|(_, found)| is_wanted(found)) {
            outcome = outcome.and(
                watcher.watch(&real_path(folder), RecursiveMode::Recursive).map_err(|error| {
                    cannot_watch(error).context(format_args!("cannot watch {}", folder.0.display()))
                }),
            );
        }
        // A file may have changed between its load and now.
        lock(&self.news).changed = Some(Instant::now());
        outcome
    }
}

impl Lua {
    /// Starts to watch the script folders that the `Env` has now, everything below them, and the
    /// files that their links lead to.
    ///
    /// # Errors
    /// If hot reload is off, there is no script folder, or the system cannot watch one.
    pub fn watch_scripts(&self) -> Result<ScriptWatcher> {
        reload_state(self)?;
        let folders = &self.shared().script.sources.borrow().folders;
        if folders.is_empty() {
            return Err(Error::usage("there is no script folder to watch"));
        }
        let found = |folder: &PathBuf| (folder.clone(), look_up(folder).map(|it| it.0));
        let mut watcher = ScriptWatcher {
            watcher: None,
            news: Arc::default(),
            folders: folders.iter().map(found).collect(),
            linked_files: BTreeMap::new(),
            checked: Instant::now(),
        };
        watcher.check_linked_files(self);
        watcher.watch(|_| true).map(|()| watcher)
    }
}

fn lock(news: &Mutex<News>) -> MutexGuard<'_, News> {
    news.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a path leads to, if anything.
fn look_up(path: &Path) -> Option<(Identity, Metadata)> {
    let (real, data) = (path.canonicalize().ok()?, path.metadata().ok()?);
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(&data);
    #[cfg(not(unix))]
    let number = 0;
    Some(((real, number, data.created().ok()), data))
}

fn may_change_a_script(event: &Event) -> bool {
    let matters = |path: &Path| {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("lua")) || path.is_dir()
    };
    event.need_rescan() || !event.kind.is_access() && event.paths.iter().any(|path| matters(path))
}

fn cannot_watch(error: notify::Error) -> Error {
    let mut error = Error::host(error);
    error.0.kind = ErrorKind::Io;
    error
}
