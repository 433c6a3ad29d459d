//! The scenarios whose loop is in the host.

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;

use harness::{Contender, Result, Scenario, expect_equal};
use mlua::{Function, Lua, LuaString, Table};

use crate::{Workloads, globals};

pub fn add_to(contender: &mut Contender) {
    contender.add("host_calls_lua", || with_workloads(host_calls_lua));
    contender.add("table_get", || with_workloads(table_get));
    contender.add("table_get_str", || with_workloads(table_get_str));
    contender.add("table_set_str", || with_workloads(table_set_str));
    contender.add("override_dispatch", override_dispatch);
    contender.add("native_dispatch", || Ok(native_dispatch));
    contender.add("broadcast", || with_workloads(broadcast));
    contender.add("task_switch", task_switch);
    contender.add("new_env", || Ok(new_env));
}

fn with_workloads(run: fn(&Workloads, i64) -> Result<()>) -> Result<impl Scenario> {
    let workloads = Workloads::new()?;
    Ok(move |n| run(&workloads, n))
}

fn host_calls_lua(workloads: &Workloads, n: i64) -> Result<()> {
    let add: Function = workloads.host("add")?;
    let mut sum = 0_i64;
    for _ in 0..n {
        sum = add.call((sum, 1))?;
    }
    expect_equal(sum, n)
}

fn table_get(workloads: &Workloads, n: i64) -> Result<()> {
    let record: Table = workloads.host("record")?;
    let key = workloads.lua.create_string("value")?;
    let mut sum = 0;
    for _ in 0..n {
        sum += record.get::<i64>(&key)?;
    }
    expect_equal(sum, n)
}

fn table_get_str(workloads: &Workloads, n: i64) -> Result<()> {
    let record: Table = workloads.host("record")?;
    let mut sum = 0;
    for _ in 0..n {
        sum += record.get::<i64>("value")?;
    }
    expect_equal(sum, n)
}

fn table_set_str(workloads: &Workloads, n: i64) -> Result<()> {
    let record: Table = workloads.host("record")?;
    for i in 1..n + 1 {
        record.set("value", i)?;
    }
    expect_equal(record.get("value")?, n)
}

/// What the host keeps for a bound object.
struct Binding {
    instance: Table,
    module: Table,
    tick: LuaString,
}

#[derive(Default)]
struct Ticking {
    binding: Option<Binding>,
    ticks: i64,
}

impl Ticking {
    /// Runs the module's `Tick` if there is one, else the native body.
    fn dispatch(&mut self, dt: f64) -> mlua::Result<()> {
        if let Some(Binding { instance, module, tick }) = &self.binding
            && let Some(tick) = module.get::<Option<Function>>(tick)?
        {
            return tick.call((instance, dt));
        }
        self.ticks += 1;
        Ok(())
    }

    fn dispatch_many(&mut self, n: i64) -> mlua::Result<()> {
        (0..n).try_for_each(|_| black_box(&mut *self).dispatch(1.0))
    }
}

fn override_dispatch() -> Result<impl Scenario> {
    let workloads = Workloads::new()?;
    let module: Table = workloads.host("Ticker")?;
    let instance = globals::bind(&workloads.lua, module.clone())?;
    let tick = workloads.lua.create_string("Tick")?;
    let mut object = Ticking { binding: Some(Binding { instance, module, tick }), ticks: 0 };
    Ok(move |n| {
        object.dispatch_many(n)?;
        workloads.check_total(n)
    })
}

fn native_dispatch(n: i64) -> Result<()> {
    let mut object = Ticking::default();
    object.dispatch_many(n)?;
    expect_equal(object.ticks, n)
}

fn broadcast(workloads: &Workloads, n: i64) -> Result<()> {
    let listeners: Vec<Function> = workloads.host("listeners")?;
    for _ in 0..n / listeners.len() as i64 {
        for listener in &listeners {
            listener.call::<()>(1)?;
        }
    }
    workloads.check_total(n)
}

/// A plain mlua callback cannot yield, so `wait` tells the host and then yields from Lua.
const WAIT: &str = "
    local begin_wait, yield = ..., coroutine.yield
    function wait()
      begin_wait()
      return yield()
    end";

fn task_switch() -> Result<impl Scenario> {
    let workloads = Workloads::new()?;
    let waiting = Rc::new(Cell::new(false));
    let flag = waiting.clone();
    workloads.lua.load(WAIT).call::<()>(Function::wrap_raw(move || flag.set(true)))?;
    Ok(move |n| {
        let task = workloads.lua.create_thread(workloads.host("task")?)?;
        task.resume::<()>(n)?;
        while waiting.take() {
            task.resume::<()>(1)?;
        }
        workloads.check_total(n)
    })
}

fn new_env(n: i64) -> Result<()> {
    (0..n).for_each(|_| drop(black_box(Lua::new())));
    Ok(())
}
