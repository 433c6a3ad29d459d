//! Very many listeners and handles, and two threads at once.

use std::sync::mpsc;
use std::thread;

use harness::{Result, Scenario, expect_equal};
use lua_bridge::{Function, Table};

use crate::globals::Actor;
use crate::{Scripted, Workloads};

/// Adds `n` new Lua functions to one delegate, broadcasts once, and clears it.
pub fn listeners(workloads: &mut Workloads, n: i64) -> Result<()> {
    let lua = &mut workloads.env;
    let actor = lua.spawn(Actor::default())?;
    let listen: Function = lua.eval(
        "return function(actor, n)
            local event, total = actor.on_hit, 0
            for _ = 1, n do event:Add(function(amount) total = total + amount end) end
            return function() return total end
        end",
    )?;
    let total: Function = listen.call(lua, (actor, n))?;
    Actor::on_hit(actor).broadcast(lua, (1,))?;
    Actor::on_hit(actor).clear(lua)?;
    lua.destroy(actor)?;
    expect_equal(total.call(lua, ())?, n)
}

/// Holds `n` handles at once, each with a registry slot of its own, and reads through each.
pub fn handles(workloads: &mut Workloads, n: i64) -> Result<()> {
    let handles = (0..n).map(|_| workloads.host("record")).collect::<Result<Vec<Table>>>()?;
    let read = |handle: Table| handle.get::<i64>(&mut workloads.env, "value");
    expect_equal(handles.into_iter().map(read).sum::<lua_bridge::Result<i64>>()?, n)
}

/// Runs `static_call` on this thread and on another, each with its own `Env` and all `n` calls.
pub fn two_envs() -> Result<impl Scenario> {
    let ((order, orders), (report, reports)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        let mut calls = Scripted::new("static_call").map_err(|error| error.to_string());
        orders.iter().try_for_each(|n| {
            let calls = calls.as_mut().map_err(|error| error.clone());
            report.send(calls.and_then(|it| it.run(n).map_err(|error| error.to_string())))
        })
    });
    let mut calls = Scripted::new("static_call")?;
    Ok(move |n| -> Result<()> {
        order.send(n)?;
        calls.run(n)?;
        Ok(reports.recv()??)
    })
}
