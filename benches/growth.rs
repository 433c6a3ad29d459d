//! Runs each operation at N and at 10 N, with a large Lua heap alive. It fails if the larger takes
//! over 20 times as long.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::process::ExitCode;
use std::time::Instant;

use lua_bridge::{Class, Completion, Env, Function, Lua, Multicast, Obj, Result, Struct};

const MOST: f64 = 20.0;
const TRIES: usize = 5;

#[derive(Struct, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Cell {
    x: i64,
    note: String,
}

#[derive(Class, Default)]
struct Thing {
    cell: Cell,
    cells: Vec<Cell>,
    numbers: HashSet<i64>,
    by_object: HashMap<Obj<Thing>, Cell>,
    by_cell: HashMap<Cell, Cell>,
    sorted: BTreeMap<Cell, Cell>,
    on_event: Multicast<()>,
}

fn open() -> Result<Env> {
    let mut env = Env::builder().hot_reload().on_error(|error| panic!("{error:?}")).build()?;
    env.register("New", Thing::default)?;
    env.register("Spawn", |lua: &mut Lua| lua.spawn(Thing::default()))?;
    env.register("Destroy", |lua: &mut Lua, thing: Obj| lua.destroy(thing))?;
    env.register("SetSource", |lua: &mut Lua, name: String, text: String| {
        lua.set_source(&name, text)
    })?;
    env.register("ReloadChanged", |lua: &mut Lua| {
        lua.reload_changed().into_iter().map(|(_, report)| report.map(|_| 1)).sum::<Result<usize>>()
    })?;
    env.register("KeepErrors", |lua: &mut Lua, count: usize, fail: Function| {
        (0..count).filter_map(|_| fail.run(lua, ()).err()).collect::<Vec<_>>().len()
    })?;
    env.set_data(Vec::<Completion<()>>::new());
    env.register("Wait", |lua: &mut Lua| {
        let (pending, completion) = lua.wait::<()>()?;
        lua.data_mut::<Vec<_>>().map(|waits| waits.push(completion)).map(|()| pending)
    })?;
    env.register("WakeAll", |lua: &mut Lua| {
        let waits: Vec<Completion<()>> = std::mem::take(lua.data_mut()?);
        waits.into_iter().try_for_each(|wait| wait.complete(lua, ()).map(drop))
    })?;
    env.exec("Heap = {} for i = 1, 120000 do Heap[i] = { i } end").map(|()| env)
}

/// The time of one run of an operation, in milliseconds.
fn time(index: usize, count: u32) -> Result<f64> {
    let mut env = open()?;
    let (_, _, prepare) = operation(&mut env, index)?.expect("it was listed");
    let work: Function = prepare.call(&mut env, count)?;
    env.collect_garbage()?;
    let start = Instant::now();
    work.run(&mut env, ()).map(|()| start.elapsed().as_secs_f64() * 1e3)
}

/// The times at N and at 10 N, of the pair of runs whose ratio is the median. A shared machine
/// changes its speed, but seldom within a pair.
fn times(index: usize, count: u32) -> Result<(f64, f64)> {
    let pair = |_| Ok((time(index, count)?, time(index, count * 10)?));
    let mut pairs = (0..TRIES).map(pair).collect::<Result<Vec<_>>>()?;
    pairs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    Ok(pairs[TRIES / 2])
}

/// An entry of `growth.lua`: its name, its N, and what prepares it.
fn operation(env: &mut Env, index: usize) -> Result<Option<(String, u32, Function)>> {
    let all: Vec<lua_bridge::Table> = env.eval(include_str!("growth.lua"))?;
    all.get(index).map(|it| Ok((it.get(env, 1)?, it.get(env, 2)?, it.get(env, 3)?))).transpose()
}

/// Arguments are words from the names of the only operations to run.
fn main() -> Result<ExitCode> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    println!("{:52}{:>8}{:>12}{:>12}{:>8}", "Operation", "N", "ms at N", "ms at 10 N", "ratio");
    let (mut lister, mut code) = (Env::new()?, ExitCode::SUCCESS);
    for index in 0.. {
        let Some((name, count, _)) = operation(&mut lister, index)? else { break };
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            let (small, large) = times(index, count)?;
            let (ratio, verdict) =
                (large / small, if large / small > MOST { "  FAILED" } else { "" });
            println!("{name:52}{count:8}{small:12.2}{large:12.2}{ratio:8.1}{verdict}");
            code = if ratio > MOST { ExitCode::FAILURE } else { code };
        }
    }
    Ok(code)
}
