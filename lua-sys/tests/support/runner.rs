//! Starts programs that were built for the target.

use std::{env, ffi::OsStr, process::Command};

/// A command for `program`, under the emulator that `TEST_RUNNER` names, if any.
pub fn target_command(program: impl AsRef<OsStr>) -> Command {
    let Some(runner) = env::var_os("TEST_RUNNER") else { return Command::new(program) };
    let mut command = Command::new(runner);
    command.arg(program);
    command
}
