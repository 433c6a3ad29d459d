//! Hooks, stack inspection and source lines.

use super::*;
use crate::probes::{Tracked, boom};

/// Calls `Add` with a hook that runs once, as it starts.
fn hooked(lua: &mut Lua, hook: fn(&mut Lua) -> Result<()>) -> Result<i32> {
    let capture = Tracked::new();
    lua.set_hook(HookOn::LinesAndCalls, move |lua, _| {
        let _ = &capture;
        lua.remove_hook();
        hook(lua)
    });
    let sum = lua.call("Add", (1, 2));
    lua.remove_hook();
    sum
}

fn inspect(lua: &mut Lua) -> Result<()> {
    let mut stack = lua.call_stack();
    assert_eq!(stack.frames().next().and_then(|frame| frame.line), Some(2));
    assert_eq!(format!("{:?}", stack.locals(0)?), r#"[("a", 1), ("b", 2)]"#);
    assert!(stack.upvalues(0)?.is_empty());
    Ok(())
}

fn suspended(lua: &mut Lua) -> Result<Thread> {
    let body = lua.global("Yield")?;
    let thread = lua.create_thread(&body)?;
    thread.resume::<i32>(lua, 1).map(|_| thread)
}

/// With a clock, a hook runs on a coroutine of its own.
pub fn hooks() -> Vec<Operation> {
    host! { |lua, s|
        "set_hook": hooked(lua, |_| Ok(())) => Gives("3");
        "set_hook: runs a script": hooked(lua, |lua| lua.run("Add", (3, 4))) => Gives("3");
        "set_hook: inspects": hooked(lua, inspect) => Gives("3");
    }
}

pub fn debugging() -> Vec<Operation> {
    host! { |lua, s|
        "set_hook: fails": hooked(lua, |_| Err(Error::host("halted"))) => Fails(Host, "halted");
        "set_hook: its script raises": hooked(lua, |lua| lua.run("Fail", ())) => FAILED;
        "set_hook: panics": hooked(lua, |_| { boom(); Ok(()) }) => Panics;
        "start_debugger": lua.start_debugger(0).map(|_| lua.stop_debugger()) => Gives("true");
        "wait_for_debugger: it is off": lua.wait_for_debugger(std::time::Duration::ZERO) => Fails(Usage, "not on");
        "start_profiler": {
            lua.start_profiler(lua_bridge::Profiling::Allocations)?;
            let sum = lua.call::<i32>("Add", (1, 2));
            lua.stop_profiler().and(sum)
        } => Gives("3");
        "stop_profiler: it is off": lua.stop_profiler() => Fails(Usage, "not running");
        "call_stack: no such frame": lua.call_stack().locals(9) => Fails(Usage, "no frame 9");
        "Thread::call_stack": {
            let thread = suspended(lua)?;
            let mut stack = thread.call_stack(lua)?;
            Ok((stack.frames().count(), stack.locals(0)?, stack.upvalues(0)?.len()))
        } => Gives("(1, [(\"n\", 1)], 1)");
        "Thread::call_stack: foreign":
            foreign::<Thread>("return coroutine.create(print)").call_stack(lua).map(drop) => FOREIGN;
        "quote": match lua.require("Raising").map_err(|error| lua.quote(error)) {
            Err(error) if error.source_line().is_some() => Ok(error.source_line().map(str::to_owned)),
            other => other.map(|_| None),
        } => Gives("Some(\"error('no load')\")");
        "quote: no such module": lua.run("Fail", ()).map_err(|error| lua.quote(error)) => FAILED;
    }
}
