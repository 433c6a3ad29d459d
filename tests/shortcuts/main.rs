//! A script cannot tell the patched VM's shortcuts from the ordinary path.

mod each;
mod host;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lua_bridge::{Chunk, Env, Function, HookOn, Result};

type Cases = BTreeMap<String, Function>;

fn open() -> Result<(Env, Cases, Function)> {
    let mut env = Env::new()?;
    host::install(&mut env)?;
    let (cases, log) = env.eval(Chunk::new(include_str!("cases.lua")).name("cases.lua"))?;
    Ok((env, cases, log))
}

fn log_of(case: &str, is_hooked: bool) -> Result<Vec<String>> {
    let (mut env, cases, log) = open()?;
    if is_hooked {
        env.set_hook(HookOn::Calls, |_, _| Ok(()));
    }
    cases[case].run(&mut env, ()).map_err(|error| error.context(case))?;
    log.call(&mut env, ())
}

#[test]
fn every_case_logs_the_same_on_both_paths() -> Result<()> {
    for case in open()?.1.keys() {
        let (ordinary, quick) = (log_of(case, true)?, log_of(case, false)?);
        assert!(!ordinary.is_empty() && ordinary.len() == quick.len(), "{case}");
        for (ordinary, quick) in ordinary.iter().zip(&quick) {
            assert_eq!(ordinary, quick, "{case}");
        }
    }
    Ok(())
}

#[test]
fn a_hook_of_the_debug_library_sees_every_call() -> Result<()> {
    // SAFETY: the script only sets a hook.
    let mut env = unsafe { Env::builder().allow_debug_library() }.build()?;
    host::install(&mut env)?;
    let names: String = env.eval(
        "local unit, v, names = spawn(), Host.Vec2(1, 2), {}
         local function work() unit.i32 = unit.i32 unit:heal(1) v = v * 2 end
         work() work()
         debug.sethook(function() names[#names + 1] = debug.getinfo(2, 'n').name end, 'c')
         work()
         debug.sethook()
         return table.concat(names, ' ')",
    )?;
    assert_eq!(names, "work index newindex index heal mul sethook");
    Ok(())
}

/// A hook needs room on the stack too, so here the portable back end is what must agree.
#[test]
fn the_stack_overflows_at_the_line_that_needs_the_most_of_it() -> Result<()> {
    let (mut env, ..) = open()?;
    env.exec("unit, v = spawn(), Host.Vec2(1, 2)")?;
    for work in ["x = unit.i32", "unit.i32 = 1", "count(0)", "x = v * 2"] {
        // A frame of fewer than 20 slots cannot step over the room that a host function needs.
        let wide = "local _ = 0 ".repeat(10);
        let source = format!("local function dive(x) {wide}\n{work}\nreturn 1 + dive() end dive()");
        let error = env.exec(source).unwrap_err();
        assert!(error.to_string().contains("stack overflow"), "{error}");
        assert_eq!(error.line(), Some(2), "{work}");
    }
    Ok(())
}

#[test]
#[cfg(panic = "unwind")]
fn a_panic_in_a_leaf_reaches_the_host_and_the_env_goes_on() -> Result<()> {
    let (mut env, ..) = open()?;
    let cut: Function =
        env.eval("return function(len) return pcall(function() cut('ab', len) end) end")?;
    assert!(cut.call::<bool>(&mut env, 1)?);
    assert!(catch_unwind(AssertUnwindSafe(|| cut.run(&mut env, 3))).is_err());
    assert!(cut.call::<bool>(&mut env, 2)?);
    assert_eq!(env.stack_height(), 0);
    Ok(())
}

#[test]
fn a_rescued_instance_of_a_shared_object_is_released() -> Result<()> {
    let (mut env, ..) = open()?;
    env.exec(
        "package.loaded.M = {}
         local function doom()
           local instance = Bridge.Bind(spawn 'shared', 'M')
           Bridge.Unbind(instance)
           for _ = 1, 3 do instance.i32 = instance.i32 + instance:heal(1) end
           setmetatable({}, { __gc = function() rescued = instance end })
         end
         doom() collectgarbage() collectgarbage()",
    )?;
    for access in ["return rescued.i32", "rescued.i32 = 1", "rescued:heal(1)"] {
        assert!(env.exec(access).unwrap_err().to_string().contains("released"), "{access}");
    }
    Ok(())
}

#[test]
fn a_listeners_results_do_not_stay_on_the_stack() -> Result<()> {
    let (mut env, ..) = open()?;
    let unit = env.spawn(host::Unit::default())?;
    env.set_global("unit", unit)?;
    env.exec("unit.on_hit:Add(function() return table.unpack({}, 1, 100000) end)")?;
    host::Unit::on_hit(unit).broadcast(&mut env, (1,))?;
    env.collect_garbage()?;
    assert!(env.used_memory() < 500_000, "{}", env.used_memory());
    Ok(())
}
