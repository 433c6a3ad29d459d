//! Reloads modules when their files change.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};

use super::report::ReloadReport;
use super::state::reload_state;
use crate::error::{Error, ErrorKind, Result};
use crate::vm::Lua;

/// A save can take several steps, between which the file is empty or missing.
const QUIET: Duration = Duration::from_millis(50);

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
    _watcher: RecommendedWatcher,
    /// When the last change came, unless it has been dealt with.
    pending: Arc<Mutex<Option<Instant>>>,
}

impl ScriptWatcher {
    /// Runs [`Lua::reload_changed`] if a script was saved and the folders have then been quiet for
    /// 50 ms. Otherwise it returns nothing, at once.
    #[must_use = "a failed reload is reported only here"]
    pub fn poll(&mut self, lua: &mut Lua) -> Vec<(String, Result<ReloadReport>)> {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = pending.take_if(|changed| changed.elapsed() >= QUIET).is_some();
        drop(pending);
        if is_due { lua.reload_changed() } else { Vec::new() }
    }
}

impl Lua {
    /// Starts to watch the script folders that the `Env` has now, and everything below them.
    ///
    /// # Errors
    /// If hot reload is off, there is no script folder, or the system cannot watch one.
    pub fn watch_scripts(&self) -> Result<ScriptWatcher> {
        reload_state(self)?;
        let folders = &self.shared().script.sources.borrow().folders;
        if folders.is_empty() {
            return Err(Error::usage("there is no script folder to watch"));
        }
        // A file may have changed between its load and now.
        let pending = Arc::new(Mutex::new(Some(Instant::now())));
        let signal = pending.clone();
        // Folders are watched rather than files, so a save by renaming is seen like any other.
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // An error may stand for lost events.
            if event.as_ref().map_or(true, may_change_a_script) {
                *signal.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
            }
        })
        .map_err(cannot_watch)?;
        for folder in folders {
            watcher.watch(folder, RecursiveMode::Recursive).map_err(|error| {
                cannot_watch(error).context(format_args!("cannot watch {}", folder.display()))
            })?;
        }
        Ok(ScriptWatcher { _watcher: watcher, pending })
    }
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
