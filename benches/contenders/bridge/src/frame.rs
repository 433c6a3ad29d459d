//! The host of the `frame` game, whose rules are at the top of `harness/src/frame.rs`.

use harness::frame::{ACTORS, Body, DT, Referee, start};
use harness::{Result, Scenario};
use lua_bridge::{Class, Env, Lua, Multicast, Obj, export};

#[derive(Class)]
#[lua(module = "Fighter")]
struct Fighter {
    x: f64,
    y: f64,
    hp: i64,
    damaged: Multicast<(i64,)>,
}

#[export]
impl Fighter {
    fn position(&self) -> (f64, f64) {
        (self.x, self.y)
    }

    fn set_position(&mut self, x: f64, y: f64) {
        (self.x, self.y) = (x, y);
    }

    fn damage(this: Obj<Self>, lua: &mut Lua, amount: i64) -> lua_bridge::Result<()> {
        Self::damaged(this).broadcast(lua, (amount,))
    }

    #[lua(overridable, name = "Tick")]
    fn tick(this: Obj<Self>, _lua: &mut Lua, _dt: f64) -> lua_bridge::Result<()> {
        _ = this;
        Ok(())
    }
}

pub struct Game {
    env: Env,
    fighters: Vec<Obj<Fighter>>,
    referee: Referee,
}

impl Game {
    /// `script` is the source of the fighters' module.
    pub fn new(script: &'static str) -> Result<Self> {
        let mut env = crate::new_env()?;
        env.set_source("Fighter", script)?;
        let mut fighters = Vec::new();
        for Body { x, y, hp } in (0..ACTORS).map(|index| start(index).body) {
            fighters.push(env.spawn(Fighter { x, y, hp, damaged: Multicast::default() })?);
        }
        for (&fighter, start) in fighters.iter().zip((0..).map(start)) {
            env.call_method::<()>(fighter, "Aim", (start.vx, start.vy, fighters[start.target]))?;
        }
        Ok(Self { env, fighters, referee: Referee::default() })
    }
}

impl Scenario for Game {
    fn run(&mut self, frames: i64) -> Result<()> {
        for _ in 0..frames {
            self.env.dispatch_each(&self.fighters, |lua, it| Fighter::tick(it, lua, DT))?;
        }
        Ok(())
    }

    fn check(&mut self, frames: i64) -> Result<()> {
        let body =
            |&fighter| self.env.get(fighter).map(|&Fighter { x, y, hp, .. }| Body { x, y, hp });
        let bodies: lua_bridge::Result<Vec<_>> = self.fighters.iter().map(body).collect();
        self.referee.check(frames, bodies?)
    }
}
