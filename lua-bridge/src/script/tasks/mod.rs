//! Tasks and latent functions.

use crate::error::{Error, Result};
use crate::object::Obj;
use crate::value::Table;
use crate::vm::{Lua, StackIndex};

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct TaskState {}

/// Adds `Task` to the `Bridge` table.
pub(crate) fn install_tasks(_: &mut Lua, _bridge: &Table) -> Result<()> {
    Ok(())
}

impl Lua {
    /// Runs the function in a slot, with the values above it, as a task that `owner` owns.
    pub(crate) fn start_owned_task(&mut self, _owner: Obj, _function: StackIndex) -> Result<()> {
        Err(Error::usage("tasks are not available"))
    }

    /// Cancels the tasks of an object that is about to die, or has just died.
    pub(crate) fn cancel_tasks_of(&mut self, _: Obj) {}

    /// Cancels every task and wait, as the `Env` closes.
    pub(crate) fn cancel_all_tasks(&mut self) {}

    /// Delivers what had to wait until the host had control.
    pub(crate) fn settle_tasks(&mut self) {}

    /// Counts the tasks that are not done.
    pub(crate) fn task_count(&mut self) -> usize {
        0
    }
}
