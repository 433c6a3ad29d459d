//! One round, frame by frame.

use std::time::Duration;

use lua_bridge::{Lua, Result, Table, Task};

use crate::game::Arena;

pub const FRAME: Duration = Duration::from_millis(40);
/// How long the field stays up after a round.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Round {
    /// The fight lasts as long as this.
    task: Option<Task>,
    pause: Duration,
}

impl Round {
    /// An error of the round's task goes to the `Env`'s handler, and the game goes on.
    pub fn start(lua: &mut Lua) -> Result<Self> {
        Self::run(lua, "Play")
    }

    /// Runs one of the functions of the module `Match` as the round's task.
    pub fn run(lua: &mut Lua, function: &str) -> Result<Self> {
        let rules: Table = lua.require("Match").and_then(|module| lua.convert(module))?;
        let task = rules.get(lua, function).and_then(|play| lua.start_task(None, &play, ()));
        Ok(Self { task: task.inspect_err(|error| lua.report_error(error)).ok(), pause: PAUSE })
    }

    pub fn step(&mut self, lua: &mut Lua) -> Result<()> {
        if self.task.as_ref().is_none_or(Task::is_done) {
            self.pause = self.pause.saturating_sub(FRAME);
        }
        Arena::step(lua, FRAME.as_secs_f64())
    }

    pub fn is_over(&self) -> bool {
        self.pause.is_zero()
    }
}
