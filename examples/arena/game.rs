//! What the host gives the scripts: fighters, a clock and sparks.

use lua_bridge::{
    Class, Completion, Enum, Lua, Multicast, Obj, Pending, Result, Spawn, Struct, export,
};

pub const WIDTH: usize = 60;
pub const HEIGHT: usize = 11;

/// A place on the field, counted in characters from the top left.
#[derive(Struct, Clone, Copy, Default)]
#[lua(rename_all = "PascalCase")]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

#[export(rename_all = "PascalCase")]
impl Point {
    /// How far away another point is.
    fn distance_to(self, other: Point) -> f64 {
        (other.x - self.x).hypot(other.y - self.y)
    }

    /// The point that lies `step` nearer to `goal`. A negative step leads away from it.
    fn toward(self, goal: Point, step: f64) -> Point {
        let share = (step / self.distance_to(goal).max(0.01)).min(1.0);
        Point {
            x: (self.x + (goal.x - self.x) * share).clamp(0.0, WIDTH as f64 - 1.0),
            y: (self.y + (goal.y - self.y) * share).clamp(0.0, HEIGHT as f64 - 1.0),
        }
    }
}

/// The two sides.
#[derive(Enum, Clone, Copy, Default, PartialEq)]
pub enum Team {
    #[default]
    Heroes,
    Monsters,
}

/// One combatant. A Lua module gives it its behaviour.
#[derive(Class, Default)]
#[lua(rename_all = "PascalCase")]
pub struct Fighter {
    #[lua(read_only)]
    pub team: Team,
    pub hp: i32,
    pub position: Point,
    /// The character that shows it.
    pub glyph: String,
    /// Broadcast just before it leaves the field.
    pub on_fallen: Multicast<()>,
    /// Broadcast when it has lost health.
    #[lua(params(amount))]
    pub on_hurt: Multicast<(i32,)>,
}

#[export(rename_all = "PascalCase")]
impl Fighter {
    /// Runs once it is on the field. An override may wait, and ends when the fighter does.
    #[lua(overridable, latent)]
    fn begin_play(this: Obj<Self>, lua: &mut Lua) -> Result<()> {
        let _ = (this, lua);
        Ok(())
    }

    /// Runs every frame.
    #[lua(overridable)]
    fn tick(this: Obj<Self>, lua: &mut Lua, dt: f64) -> Result<()> {
        let _ = (this, lua, dt);
        Ok(())
    }

    /// Lowers `Hp`, and broadcasts `OnHurt`.
    #[lua(overridable)]
    fn take_damage(this: Obj<Self>, lua: &mut Lua, amount: i32) -> Result<()> {
        let fighter = lua.get_mut(this)?;
        fighter.hp = fighter.hp.saturating_sub(amount);
        Self::on_hurt(this).broadcast(lua, (amount,))
    }
}

/// A character that shows for a moment.
pub struct Spark {
    pub at: Point,
    pub glyph: String,
    until: f64,
}

/// The state of a round. The `Env` owns it, so exported functions reach it through `lua`.
#[derive(Default)]
pub struct Arena {
    pub fighters: Vec<Obj<Fighter>>,
    pub sparks: Vec<Spark>,
    pub clock: f64,
    /// The waiting scripts, each with the time at which it wakes.
    sleepers: Vec<(f64, Completion<()>)>,
}

/// The field and its clock.
#[export(library, rename_all = "PascalCase")]
impl Arena {
    /// Puts a fighter on the field, bound to a module.
    fn spawn(lua: &mut Lua, module: String, team: Team, position: Point) -> Result<Obj<Fighter>> {
        let fighter = Fighter { team, position, ..Fighter::default() };
        let fighter = lua.spawn_with(fighter, Spawn::new().module(module))?;
        lua.data_mut::<Self>()?.fighters.push(fighter);
        Fighter::begin_play(fighter, lua)?;
        Ok(fighter)
    }

    /// Everyone on the field.
    fn fighters(lua: &mut Lua) -> Result<Vec<Obj<Fighter>>> {
        Ok(lua.data::<Self>()?.fighters.clone())
    }

    /// Suspends the calling task for some seconds.
    fn wait(lua: &mut Lua, seconds: f64) -> Result<Pending<()>> {
        let (pending, done) = lua.wait()?;
        let arena = lua.data_mut::<Self>()?;
        arena.sleepers.push((arena.clock + seconds, done));
        Ok(pending)
    }

    /// Shows a character for some seconds.
    fn spark(lua: &mut Lua, at: Point, glyph: String, seconds: f64) -> Result<()> {
        let arena = lua.data_mut::<Self>()?;
        arena.sparks.push(Spark { at, glyph, until: arena.clock + seconds });
        Ok(())
    }
}

impl Arena {
    /// Advances the round by one frame.
    pub fn step(lua: &mut Lua, dt: f64) -> Result<()> {
        let arena = lua.data_mut::<Self>()?;
        arena.clock += dt;
        let now = arena.clock;
        arena.sparks.retain(|spark| spark.until > now);
        let due: Vec<_> = arena.sleepers.extract_if(.., |(wake, _)| *wake <= now).collect();
        for (_, done) in due {
            done.complete(lua, ())?;
        }

        for fighter in Self::fighters(lua)? {
            if lua.get(fighter)?.hp <= 0 {
                lua.data_mut::<Self>()?.fighters.retain(|&other| other != fighter);
                Fighter::on_fallen(fighter).broadcast(lua, ())?;
                // Its tasks and listeners end with it.
                lua.destroy(fighter)?;
            } else if let Err(error) = Fighter::tick(fighter, lua, dt) {
                lua.report_error(&error);
            }
        }
        Ok(())
    }

    /// Empties the field for the next round.
    pub fn clear(lua: &mut Lua) -> Result<()> {
        while let Some(fighter) = lua.data_mut::<Self>()?.fighters.pop() {
            lua.destroy(fighter)?;
        }
        lua.set_data(Self::default());
        Ok(())
    }
}
