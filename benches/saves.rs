//! Times a save of many instances beside the same data through `Serde` and `serde_json`. It fails
//! if ours is slower, or if its time grows much faster than the data.

use std::process::ExitCode;
use std::time::Instant;

use lua_bridge::{Env, Error, Obj, Result, Saving, Serde, Spawn, TypeDef, Value};
use serde::{Deserialize, Serialize};

struct Npc;

/// An instance's fields. `serde_json` is faster with these than with its own `Value`.
#[derive(Serialize, Deserialize)]
struct Fields {
    name: String,
    level: i64,
    mood: f64,
    hostile: bool,
    home: Home,
    bag: Vec<Stack>,
    route: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
struct Home {
    x: f64,
    y: f64,
}

#[derive(Serialize, Deserialize)]
struct Stack {
    item: String,
    count: i64,
}

const MODULE: &str = "
    local M = {}
    function M:Initialize(n)
      self.name, self.level, self.mood, self.hostile = 'npc ' .. n, n % 50, n / 7, n % 2 == 0
      self.home = { x = n * 0.5, y = -n * 0.25 }
      self.bag = { { item = 'bread', count = 2 }, { item = 'coin', count = n } }
      self.route = { n, n + 1, n + 2, n + 3, n + 4, n + 5 }
    end
    return M";

/// The same fields in plain tables, which `Serde` needs. Making them is not timed.
const PLAIN: &str = "
    local M, all = require 'Npc', {}
    for n = 1, COUNT do all[n] = {}; M.Initialize(all[n], n) end
    return all";

/// Ten times the instances may take this many times as long. The caches hold less of them.
const GROWTH: f64 = 20.0;

fn open(count: u64, spawn: impl Fn(u64) -> Spawn) -> Result<Env> {
    let mut env = Env::new()?;
    env.define(TypeDef::class::<Npc>("Npc"))?;
    env.set_source("Npc", MODULE)?;
    env.set_global("COUNT", count)?;
    for id in 1..=count {
        let npc: Obj<Npc> = env.spawn_with(Npc, spawn(id))?;
        env.set_save_id(npc, id)?;
    }
    Ok(env)
}

fn timed<T>(times: &mut Vec<f64>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    work().inspect(|_| times.push(start.elapsed().as_secs_f64() * 1e3))
}

/// Median milliseconds to save, to restore, to write JSON and to read it.
fn measure(count: u64, runs: usize) -> Result<[f64; 4]> {
    let mut env = open(count, |id| Spawn::new().module("Npc").init(Value::Integer(id as i64)))?;
    let plain: Value = env.eval(PLAIN)?;
    let (mut times, mut sizes) = ([const { Vec::new() }; 4], [0; 2]);
    for _ in 0..runs {
        let save = timed(&mut times[0], || env.save(&Saving::new()))?.bytes;
        let mut fresh = open(count, |_| Spawn::new().unbound())?;
        timed(&mut times[1], || fresh.restore(&save, &Saving::new()))?;

        let json = timed(&mut times[2], || {
            let Serde(data): Serde<Vec<Fields>> = env.convert(&plain)?;
            serde_json::to_vec(&data).map_err(Error::host)
        })?;
        let mut fresh = open(count, |_| Spawn::new().unbound())?;
        timed(&mut times[3], || {
            let data: Vec<Fields> = serde_json::from_slice(&json).map_err(Error::host)?;
            fresh.set_global("all", Serde(data))
        })?;
        sizes = [save.len() / 1000, json.len() / 1000];
    }
    let [save, restore, write, read] = times.map(|mut all| {
        all.sort_by(f64::total_cmp);
        all[all.len() / 2]
    });
    let [ours, theirs] = sizes;
    println!("| {count} | {save:.1} | {write:.1} | {restore:.1} | {read:.1} | {ours} | {theirs} |");
    Ok([save, restore, write, read])
}

fn main() -> Result<ExitCode> {
    println!("| Instances | Save (ms) | To JSON | Restore | From JSON | Size (kB) | JSON's |");
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    let ([save, restore, write, read], large) = (measure(10_000, 21)?, measure(100_000, 5)?);
    let is_linear = large[0] <= GROWTH * save && large[1] <= GROWTH * restore;
    let passes = save <= write && restore <= read && is_linear;
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
