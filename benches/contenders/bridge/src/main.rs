//! The benchmark scenarios on lua-bridge, through its everyday API, in the default release profile.

mod c_host;
mod frame;
mod frame_by_index;
mod globals;
mod heap;
mod host_loops;
mod load;
mod scale;

use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Duration;

use harness::{Contender, Result, Scenario};
use lua_bridge::{Chunk, Env, FromLua, Function, Table};

const SCRIPT_SCENARIOS: [&str; 16] = [
    "empty_call",
    "static_call",
    "dynamic_call",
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

/// What the sandbox lets scripts see.
const TYPES: [&str; 7] = ["Actor", "Child", "Grandchild", "Derived", "Vec3", "Body", "Fighter"];

fn is_sandboxed() -> bool {
    static SANDBOXED: LazyLock<bool> = LazyLock::new(|| std::env::args().any(|it| it == "sandbox"));
    *SANDBOXED
}

/// An `Env` for the column that this process serves.
fn new_env() -> lua_bridge::Result<Env> {
    if is_sandboxed() {
        let sandbox = Env::builder().sandbox().exports(|name| TYPES.contains(&name));
        sandbox.memory_limit(1 << 32).time_limit(Duration::from_secs(600)).build()
    } else {
        Env::new()
    }
}

/// An `Env` with `workloads.lua` loaded and its globals set.
struct Workloads {
    env: Env,
    scenarios: Table,
    host: Table,
}

impl Workloads {
    fn new() -> Result<Self> {
        let mut env = new_env()?;
        let workloads: Table = env.eval(Chunk::new(harness::WORKLOADS).name("workloads.lua"))?;
        let (scenarios, host) =
            (workloads.get(&mut env, "scenarios")?, workloads.get(&mut env, "host")?);
        env.load("package.loaded.Ticker = (...).Ticker")?.run(&mut env, &host)?;
        globals::install(&mut env)?;
        Ok(Self { env, scenarios, host })
    }

    fn host<T: FromLua>(&mut self, name: &str) -> Result<T> {
        Ok(self.host.get(&mut self.env, name)?)
    }

    fn check_total(&mut self, n: i64) -> Result<()> {
        Ok(self.host.call(&mut self.env, "check_total", n)?)
    }
}

struct Scripted(Workloads, Function);

impl Scripted {
    fn new(name: &str) -> Result<Self> {
        let mut workloads = Workloads::new()?;
        let function = workloads.scenarios.get(&mut workloads.env, name)?;
        Ok(Self(workloads, function))
    }
}

impl Scenario for Scripted {
    fn run(&mut self, n: i64) -> Result<()> {
        Ok(self.1.run(&mut self.0.env, n)?)
    }

    fn bytes(&mut self, n: i64) -> Result<Option<u64>> {
        self.0.env.set_gc_running(false)?;
        self.run(1)?;
        let before = heap::in_use(&self.0.env);
        self.run(n)?;
        let after = heap::in_use(&self.0.env);
        self.0.env.set_gc_running(true)?;
        Ok(Some(after.saturating_sub(before)))
    }
}

fn main() -> ExitCode {
    let mut contender = Contender::default();
    for name in SCRIPT_SCENARIOS {
        contender.add(name, move || Scripted::new(name));
        if name == "dynamic_call" {
            contender.add("c_api_call", c_host::CHost::new);
        }
    }
    host_loops::add_to(&mut contender);
    if std::env::args().any(|arg| arg == "--bench") {
        return contender.report();
    }
    for name in ["scale_10k", "scale_100k", "scale_1m"] {
        contender.add(name, scale::Crowd::new);
    }
    contender.add("listeners_100k", || host_loops::with_workloads(load::listeners));
    contender.add("handles_5m", || host_loops::with_workloads(load::handles));
    contender.add("two_envs", load::two_envs);
    contender.add("frame", || frame::Game::new(include_str!("frame.lua")));
    contender.add("frame_natural", || frame::Game::new(harness::NATURAL_FRAME));
    contender.add("frame_by_index", frame_by_index::Game::new);
    contender.serve()
}
