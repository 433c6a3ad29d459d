//! The benchmark scenarios on mlua, through its safe API. A cargo feature chooses the VM.

mod frame;
mod frame_natural;
mod globals;
mod host_loops;
mod kept;

use std::process::ExitCode;

use harness::{Contender, Result, Scenario};
use mlua::{FromLua, Function, Lua, Table};

const SCRIPT_SCENARIOS: [&str; 15] = [
    "empty_call",
    "static_call",
    "method_call",
    "property_get",
    "property_set",
    "new_struct",
    "struct_add",
    "struct_math",
    "string_call",
    "multi_return",
    "closure_call",
    "inherited_method",
    "instance_method",
    "view_set",
    "error_call",
];

/// A state that runs scripts as fast as its VM can.
fn new_lua() -> Lua {
    let lua = Lua::new();
    #[cfg(feature = "luau")]
    {
        lua.set_compiler(mlua::chunk::Compiler::new().set_optimization_level(2));
        // Without this, native code falls back to the interpreter when it reads a global.
        lua.globals().set_safeenv(true);
    }
    lua
}

/// A state with `workloads.lua` loaded and its globals set.
struct Workloads {
    lua: Lua,
    scenarios: Table,
    host: Table,
}

impl Workloads {
    fn new() -> Result<Self> {
        let lua = new_lua();
        let workloads: Table = lua.load(harness::WORKLOADS).set_name("@workloads.lua").eval()?;
        let this =
            Self { scenarios: workloads.get("scenarios")?, host: workloads.get("host")?, lua };
        globals::install(&this.lua, this.host("Ticker")?)?;
        Ok(this)
    }

    fn host<T: FromLua>(&self, name: &str) -> Result<T> {
        Ok(self.host.get(name)?)
    }

    fn check_total(&self, n: i64) -> Result<()> {
        Ok(self.host::<Function>("check_total")?.call(n)?)
    }
}

fn script_scenario(name: &str) -> Result<impl Scenario + use<>> {
    let workloads = Workloads::new()?;
    let function: Function = workloads.scenarios.get(name)?;
    Ok(move |n| {
        // mlua's handles do not keep their state alive.
        let _alive = &workloads;
        Ok(function.call(n)?)
    })
}

fn main() -> ExitCode {
    let mut contender = Contender::default();
    for name in SCRIPT_SCENARIOS {
        contender.add(name, move || script_scenario(name));
    }
    host_loops::add_to(&mut contender);
    contender.add("frame", frame::Game::new);
    contender.add("frame_natural", frame_natural::Game::new);
    contender.add("frame_by_index", frame::Game::new);
    contender.serve()
}
