//! Saves a round. The host saves its fighters, and lua-bridge all that the scripts added to them.

use std::path::Path;

use lua_bridge::{Error, Lua, Result, Saving, Spawn};
use serde::{Deserialize, Serialize};

use crate::game::{Arena, Fighter, Point, Team};

#[derive(Serialize, Deserialize)]
struct SavedRound {
    clock: f64,
    /// A fighter's position in this list is its save id.
    fighters: Vec<SavedFighter>,
    scripts: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct SavedFighter {
    is_hero: bool,
    hp: i32,
    position: (f64, f64),
    glyph: String,
}

/// Each fighter, and two of the locals of `Match`.
fn saving() -> Saving {
    Saving::new().data("Match", "round").data("Match", "elapsed")
}

/// Writes the round to a file, and returns how many tasks and listeners `__restored` must renew.
pub fn save(lua: &mut Lua, file: &Path) -> Result<usize> {
    let mut fighters = Vec::new();
    for (fighter, id) in lua.data::<Arena>()?.fighters.clone().into_iter().zip(0..) {
        lua.set_save_id(fighter, id)?;
        let Fighter { team, hp, position, glyph, .. } = lua.get(fighter)?;
        let (is_hero, position) = (*team == Team::Heroes, (position.x, position.y));
        fighters.push(SavedFighter { is_hero, hp: *hp, position, glyph: glyph.clone() });
    }
    let saved = lua.save(&saving())?;
    let round = SavedRound { clock: lua.data::<Arena>()?.clock, fighters, scripts: saved.bytes };
    std::fs::write(file, serde_json::to_vec(&round).map_err(Error::host)?)?;
    Ok(saved.left_out.len())
}

pub fn load(lua: &mut Lua, file: &Path) -> Result<()> {
    let round: SavedRound = serde_json::from_slice(&std::fs::read(file)?).map_err(Error::host)?;
    lua.data_mut::<Arena>()?.clock = round.clock;
    for (saved, id) in round.fighters.into_iter().zip(0..) {
        let SavedFighter { is_hero, hp, position: (x, y), glyph } = saved;
        let team = if is_hero { Team::Heroes } else { Team::Monsters };
        let fighter = Fighter { team, hp, position: Point { x, y }, glyph, ..Fighter::default() };
        let fighter = lua.spawn_with(fighter, Spawn::new().unbound())?;
        lua.set_save_id(fighter, id)?;
        lua.data_mut::<Arena>()?.fighters.push(fighter);
    }
    lua.restore(&round.scripts, &saving())
}
