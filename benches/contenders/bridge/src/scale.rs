//! Spawns, binds, ticks and destroys a crowd.

use harness::{Result, Scenario};
use lua_bridge::{Obj, Spawn};

use crate::globals::Actor;
use crate::{Workloads, heap};

pub struct Crowd(Workloads);

impl Crowd {
    pub fn new() -> Result<Self> {
        Workloads::new().map(Self)
    }

    fn spawn(&mut self, n: i64) -> Result<Vec<Obj<Actor>>> {
        let mut actors = Vec::with_capacity(n as usize);
        for _ in 0..n {
            actors.push(self.0.env.spawn_with(Actor::default(), Spawn::new().module("Ticker"))?);
        }
        Ok(actors)
    }
}

impl Scenario for Crowd {
    fn run(&mut self, n: i64) -> Result<()> {
        let (actors, lua) = (self.spawn(n)?, &mut self.0.env);
        actors.iter().try_for_each(|&actor| Actor::tick(actor, lua, 1.0))?;
        actors.into_iter().try_for_each(|actor| lua.destroy(actor))?;
        Ok(lua.collect_garbage()?)
    }

    fn check(&mut self, n: i64) -> Result<()> {
        self.0.check_total(n)
    }

    /// Measured in a new `Env`, whose tables have not grown yet, and without the host's own bytes.
    fn bytes(&mut self, n: i64) -> Result<Option<u64>> {
        let mut crowd = Self::new()?;
        crowd.0.env.collect_garbage()?;
        let before = heap::in_use(&crowd.0.env);
        drop(crowd.spawn(n)?);
        crowd.0.env.collect_garbage()?;
        Ok(Some(heap::in_use(&crowd.0.env) - before - n as u64 * size_of::<Actor>() as u64))
    }
}
