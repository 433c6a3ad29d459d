//! The game of the `frame` scenario.
//!
//! # Rules
//!
//! There are [`ACTORS`] actors, which begin as [`start`] says. The host owns each one's [`Body`]
//! and its list of listeners for the event "damaged". The actor's script owns its velocity and a
//! cooldown that begins at 0, knows its target, and listens to its own "damaged".
//!
//! In a frame, the host calls every actor's `Tick(self, dt)` in order, with [`DT`]. The script:
//!
//! 1. **Moves.** It reads its position from the host, adds `velocity * dt` and writes it back. On
//!    an axis where the new position is below 0 or above 1024, it negates the velocity.
//! 2. **Looks.** It reads its target's position from the host.
//! 3. **Attacks.** If its cooldown is above 0, it takes 1 from it. Otherwise, if the target is
//!    nearer than 512, it sets the cooldown to 3 and has the host raise the target's "damaged"
//!    with an amount of 7.
//!
//! The listener runs at once. It reads its `hp` from the host, subtracts the amount, adds 100 if
//! that leaves 0 or less, and writes it back.
//!
//! All of that logic runs in Lua, and scripts keep no copy of a body between calls. How they name
//! an actor and reach the host is up to the contender. Positions are multiples of a quarter, so
//! the arithmetic is exact. After every run, the checksum of a contender's bodies must be that of
//! [`Referee`], which plays the same game without Lua.

use crate::Result;

/// How many actors play.
pub const ACTORS: usize = 10_000;

/// The time step of a frame.
pub const DT: f64 = 0.25;

/// The host's part of an actor.
#[derive(Clone, Copy)]
pub struct Body {
    /// The position along the first axis.
    pub x: f64,
    /// The position along the second axis.
    pub y: f64,
    /// The health.
    pub hp: i64,
}

/// How an actor begins.
pub struct Start {
    /// The host's part.
    pub body: Body,
    /// The velocity along the first axis.
    pub vx: f64,
    /// The velocity along the second axis.
    pub vy: f64,
    /// The index of the actor that it attacks.
    pub target: usize,
}

/// How the actor at `index`, counted from 0, begins.
pub fn start(index: usize) -> Start {
    Start {
        body: Body { x: (index * 37 % 1021) as f64, y: (index * 101 % 1019) as f64, hp: 100 },
        vx: (index % 17) as f64 - 8.0,
        vy: (index % 13) as f64 - 6.0,
        target: (index * 7919 + 1) % ACTORS,
    }
}

fn checksum(bodies: impl IntoIterator<Item = Body>) -> u64 {
    let words =
        bodies.into_iter().flat_map(|body| [body.x.to_bits(), body.y.to_bits(), body.hp as u64]);
    words.fold(0, |sum, word| (sum.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

/// The game in plain Rust, to check a contender against.
pub struct Referee {
    actors: Vec<Start>,
    cooldowns: Vec<u8>,
}

impl Default for Referee {
    fn default() -> Self {
        Self { actors: (0..ACTORS).map(start).collect(), cooldowns: vec![0; ACTORS] }
    }
}

impl Referee {
    /// Plays `frames` more frames, and fails unless the contender's `bodies` then match.
    pub fn check(&mut self, frames: i64, bodies: impl IntoIterator<Item = Body>) -> Result<()> {
        for _ in 0..frames {
            (0..ACTORS).for_each(|index| self.tick(index));
        }
        let expected = checksum(self.actors.iter().map(|actor| actor.body));
        crate::expect_equal(checksum(bodies), expected)
            .map_err(|error| format!("checksum: {error}").into())
    }

    fn tick(&mut self, index: usize) {
        let Start { body, vx, vy, target } = &mut self.actors[index];
        for (position, velocity) in [(&mut body.x, vx), (&mut body.y, vy)] {
            *position += *velocity * DT;
            if !(0.0..=1024.0).contains(position) {
                *velocity = -*velocity;
            }
        }
        let (body, target) = (*body, *target);
        let target = &mut self.actors[target].body;
        let (dx, dy) = (target.x - body.x, target.y - body.y);
        let cooldown = &mut self.cooldowns[index];
        if *cooldown > 0 {
            *cooldown -= 1;
        } else if dx * dx + dy * dy < 512.0 * 512.0 {
            *cooldown = 3;
            target.hp -= 7;
            if target.hp <= 0 {
                target.hp += 100;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_game_that_moves_but_raises_no_events_fails_the_checksum() {
        let mut played = Referee::default();
        (0..ACTORS).for_each(|index| played.tick(index));
        let bodies = played.actors.iter().map(|actor| actor.body);
        assert!(Referee::default().check(1, bodies.clone()).is_ok());
        let unhurt = bodies.map(|body| Body { hp: 100, ..body });
        assert!(Referee::default().check(1, unhurt).is_err());
    }
}
