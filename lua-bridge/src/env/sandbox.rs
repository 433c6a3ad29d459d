//! The sandbox and the time limit: the builder's options, and what they do to an `Env`.

use std::time::Duration;

use super::builder::EnvBuilder;
use crate::error::{Error, Result};
use crate::script::disable_package_path;
use crate::value::{Table, Value};
use crate::vm::{
    Clock, Libraries, Lua, OptIn, enable_interrupts, refuse_script_finalizers, set_getinfo,
};

/// The memory limit of a [sandbox](EnvBuilder::sandbox) that is given no other.
pub const SANDBOX_MEMORY_LIMIT: usize = 64 << 20;

/// The time limit of a [sandbox](EnvBuilder::sandbox) that is given no other.
pub const SANDBOX_TIME_LIMIT: Duration = Duration::from_secs(1);

/// What the builder has been told about the sandbox.
#[derive(Default)]
pub(super) struct SandboxOptions {
    is_on: bool,
    is_cancellable: bool,
    time_limit: Option<Duration>,
    clock: Option<Clock>,
}

impl SandboxOptions {
    /// The builder's methods for these options, each with whether it was called.
    pub fn chosen(&self) -> [(&'static str, bool); 4] {
        [
            ("sandbox", self.is_on),
            ("time_limit", self.time_limit.is_some()),
            ("cancellable", self.is_cancellable),
            ("clock", self.clock.is_some()),
        ]
    }
}

impl EnvBuilder {
    /// Makes the `Env` fit for scripts from strangers.
    ///
    /// They get no files, no bytecode, no finalizers, only the clock and dates of `os`, and only
    /// the host types that are listed. The limits are [`SANDBOX_MEMORY_LIMIT`] and
    /// [`SANDBOX_TIME_LIMIT`], unless [`memory_limit`](Self::memory_limit) and
    /// [`time_limit`](Self::time_limit) say otherwise, before or after this call.
    /// [`build`](Self::build) refuses a sandbox with an `unsafe` opt-in.
    ///
    /// ```
    /// use std::time::Duration;
    /// use lua_bridge::{Env, ErrorKind};
    ///
    /// let mut env = Env::builder().sandbox().time_limit(Duration::from_millis(50)).build()?;
    /// let error = env.exec("while true do pcall(function() while true do end end) end");
    /// assert_eq!(error.unwrap_err().kind(), ErrorKind::TimeLimit);
    /// env.set_time_limit(Some(Duration::from_secs(5)))?;
    /// assert!(env.eval::<bool>("return io == nil")?);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn sandbox(mut self) -> Self {
        self.sandbox.is_on = true;
        self
    }

    /// Limits the time of each outermost call. Past it, the call fails with
    /// [`ErrorKind::TimeLimit`](crate::ErrorKind::TimeLimit), whatever the script catches.
    ///
    /// It goes by the wall clock, unless [`clock`](Self::clock) says otherwise. Outside the
    /// [sandbox](Self::sandbox), a script can still block in `io` or `os`.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.sandbox.time_limit = Some(limit);
        self
    }

    /// Allows [`cancel_handle`](crate::Lua::cancel_handle) and
    /// [`set_time_limit`](crate::Lua::set_time_limit) in an `Env` that starts with no time limit.
    pub fn cancellable(mut self) -> Self {
        self.sandbox.is_cancellable = true;
        self
    }

    /// Chooses what the time limit counts. With [`Clock::Cpu`], a busy machine or a host function
    /// that sleeps uses up none of a script's time.
    ///
    /// ```
    /// use lua_bridge::{Clock, Env};
    ///
    /// # if cfg!(unix) {
    /// let env = Env::builder().sandbox().clock(Clock::Cpu).build()?;
    /// # }
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// [`build`](Self::build) fails if the system lacks that clock, or the `Env` can have no limit.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.sandbox.clock = Some(clock);
        self
    }

    /// Turns the sandbox's options into the builder's others, now that all have been given.
    pub(super) fn apply_sandbox_options(mut self) -> Result<Self> {
        if self.sandbox.is_on {
            self = self.confined()?;
        }
        let SandboxOptions { is_cancellable, time_limit, clock, .. } = self.sandbox;
        if !is_cancellable && time_limit.is_none() {
            let refusal = "`clock` needs `time_limit`, `cancellable` or `sandbox`";
            return if clock.is_none() { Ok(self) } else { Err(Error::usage(refusal)) };
        }
        Ok(self.then(move |lua| {
            enable_interrupts(lua, clock.unwrap_or_default())?;
            lua.set_time_limit(time_limit)
        }))
    }

    fn confined(mut self) -> Result<Self> {
        let opt_ins = [
            (OptIn::Debug, "allow_debug_library"),
            (OptIn::Bytecode, "allow_bytecode"),
            (OptIn::CModules, "allow_c_modules"),
            (OptIn::Locale, "allow_setlocale"),
        ];
        if let Some((_, name)) = opt_ins.into_iter().find(|&(it, _)| self.opt_ins.has(it)) {
            return Err(Error::usage(format!("the sandbox cannot be combined with `{name}`")));
        }
        self.libraries = self.libraries - Libraries::IO;
        self.hide_unlisted_types = true;
        self.memory_limit.get_or_insert(SANDBOX_MEMORY_LIMIT);
        self.sandbox.time_limit.get_or_insert(SANDBOX_TIME_LIMIT);
        Ok(self.then(confine_libraries))
    }
}

/// What the sandbox takes out of Lua's libraries.
const REMOVED: &[(&str, &[&str])] = &[
    ("_G", &["dofile", "loadfile"]),
    ("os", &["execute", "exit", "getenv", "remove", "rename", "setlocale", "tmpname"]),
    // Both paths would tell a script about the host's environment.
    ("package", &["cpath", "path", "searchpath"]),
    ("string", &["dump"]),
];

fn confine_libraries(lua: &mut Lua) -> Result<()> {
    for &(library, names) in REMOVED {
        if let Some(library) = lua.global::<Option<Table>>(library)? {
            names.iter().try_for_each(|&name| library.set(lua, name, Value::Nil))?;
        }
    }
    disable_package_path(lua);
    set_getinfo(lua, true)?;
    refuse_script_finalizers(lua)
}
