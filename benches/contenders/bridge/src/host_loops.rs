//! The scenarios whose loop is in the host.

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;

use harness::{Contender, Result, Scenario, expect_equal};
use lua_bridge::{Function, Lua, Spawn, Table};

use crate::Workloads;
use crate::globals::Actor;

pub fn add_to(contender: &mut Contender) {
    contender.add("host_calls_lua", || with_workloads(host_calls_lua));
    contender.add("table_get", || with_workloads(table_get));
    contender.add("table_get_str", || with_workloads(table_get_str));
    contender.add("table_set_str", || with_workloads(table_set_str));
    contender.add("override_dispatch", || with_workloads(override_dispatch));
    contender.add("native_dispatch", || with_workloads(native_dispatch));
    contender.add("broadcast", || with_workloads(broadcast));
    contender.add("task_switch", || with_workloads(task_switch));
    contender.add("new_env", || Ok(new_env));
}

pub fn with_workloads(run: fn(&mut Workloads, i64) -> Result<()>) -> Result<impl Scenario> {
    let mut workloads = Workloads::new()?;
    Ok(move |n| run(&mut workloads, n))
}

fn host_calls_lua(workloads: &mut Workloads, n: i64) -> Result<()> {
    let (add, lua): (Function, &mut Lua) = (workloads.host("add")?, &mut workloads.env);
    let mut sum = 0_i64;
    for _ in 0..n {
        sum = add.call(lua, (sum, 1))?;
    }
    expect_equal(sum, n)
}

fn table_get(workloads: &mut Workloads, n: i64) -> Result<()> {
    let (record, lua): (Table, &mut Lua) = (workloads.host("record")?, &mut workloads.env);
    let key = lua.create_string("value")?;
    let mut sum = 0;
    for _ in 0..n {
        sum += record.get::<i64>(lua, &key)?;
    }
    expect_equal(sum, n)
}

fn table_get_str(workloads: &mut Workloads, n: i64) -> Result<()> {
    let (record, lua): (Table, &mut Lua) = (workloads.host("record")?, &mut workloads.env);
    let mut sum = 0;
    for _ in 0..n {
        sum += record.get::<i64>(lua, "value")?;
    }
    expect_equal(sum, n)
}

fn table_set_str(workloads: &mut Workloads, n: i64) -> Result<()> {
    let (record, lua): (Table, &mut Lua) = (workloads.host("record")?, &mut workloads.env);
    for i in 1..n + 1 {
        record.set(lua, "value", i)?;
    }
    expect_equal(record.get(lua, "value")?, n)
}

/// Ticks a new actor `n` times, and returns how often its native body ran.
fn tick(lua: &mut Lua, options: Spawn, n: i64) -> Result<i64> {
    let actor = lua.spawn_with(Actor::default(), options)?;
    for _ in 0..n {
        Actor::tick(*black_box(&actor), lua, 1.0)?;
    }
    let ticks = lua.get(actor)?.hp;
    lua.destroy(actor)?;
    Ok(ticks)
}

fn override_dispatch(workloads: &mut Workloads, n: i64) -> Result<()> {
    tick(&mut workloads.env, Spawn::new().module("Ticker"), n)?;
    workloads.check_total(n)
}

fn native_dispatch(workloads: &mut Workloads, n: i64) -> Result<()> {
    expect_equal(tick(&mut workloads.env, Spawn::new(), n)?, n)
}

fn broadcast(workloads: &mut Workloads, n: i64) -> Result<()> {
    let (listeners, lua): (Vec<Function>, &mut Lua) =
        (workloads.host("listeners")?, &mut workloads.env);
    let actor = lua.spawn(Actor::default())?;
    for listener in &listeners {
        Actor::on_hit(actor).add_function(lua, listener)?;
    }
    for _ in 0..n / listeners.len() as i64 {
        Actor::on_hit(actor).broadcast(lua, (1,))?;
    }
    lua.destroy(actor)?;
    workloads.check_total(n)
}

fn task_switch(workloads: &mut Workloads, n: i64) -> Result<()> {
    let (task, lua): (Function, &mut Lua) = (workloads.host("task")?, &mut workloads.env);
    let waiting = Rc::new(Cell::new(None));
    let slot = waiting.clone();
    lua.register("wait", move |lua: &mut Lua| {
        let (pending, done) = lua.wait::<i64>()?;
        slot.set(Some(done));
        Ok(pending)
    })?;
    lua.start_task(None, &task, n)?;
    while let Some(done) = waiting.take() {
        done.complete(lua, 1)?;
    }
    workloads.check_total(n)
}

fn new_env(n: i64) -> Result<()> {
    (0..n).try_for_each(|_| Ok(drop(black_box(crate::new_env()?))))
}
