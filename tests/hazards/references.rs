//! Handles to Lua values.

use lua_bridge::{ErrorKind::*, *};

use crate::support::*;

#[test]
fn holding_nil_disturbs_no_other_handle() -> Result<()> {
    let mut env = open()?;
    let first = env.create_array([1])?;
    let nils: Vec<Value> = (0..3).map(|_| env.eval("return nil")).collect::<Result<_>>()?;
    assert_eq!(env.call::<String>("type", &nils[0])?, "nil");
    drop(nils);
    let second = env.create_array([2])?;
    assert_eq!((first.get(&mut env, 1)?, second.get(&mut env, 1)?), (1, 2));
    Ok(())
}

#[test]
fn a_handle_is_a_root_until_its_last_clone_is_dropped() -> Result<()> {
    let mut env = open()?;
    let table: Table = env.eval("weak = setmetatable({ {} }, { __mode = 'v' }) return weak[1]")?;
    let clone = table.clone();
    drop(table);
    assert!(env.eval::<bool>("collectgarbage() return weak[1] ~= nil")?);
    drop(clone);
    assert!(env.eval::<bool>("collectgarbage() return weak[1] == nil")?);
    Ok(())
}

#[test]
fn a_handle_outlives_the_coroutine_that_made_it() -> Result<()> {
    let mut env = open()?;
    env.register("keep", |lua: &mut Lua, f: Function| _ = lua.set_data(f))?;
    env.exec(
        "local weak = setmetatable({}, { __mode = 'v' })
        weak[1] = coroutine.create(function(n) keep(function() return n end) coroutine.yield() end)
        coroutine.resume(weak[1], 7)
        collectgarbage()
        assert(not weak[1])",
    )?;
    let kept = env.take_data::<Function>().unwrap();
    assert_eq!(kept.call::<i32>(&mut env, ())?, 7);
    Ok(())
}

#[test]
fn handles_of_another_env_are_refused_and_may_outlive_their_own() -> Result<()> {
    let (mut home, mut other) = (open()?, open()?);
    let source = "return {}, print, 'text', coroutine.create(print), io.stdout";
    let values: Variadic<Value> = home.eval(source)?;
    let (root, class) = (home.create_object(Actor::new(1))?, home.type_of::<Actor>()?);
    other.create_object(Actor::new(2))?;
    let mut refuse_all = || {
        for value in values.iter() {
            fails(other.set_global("x", value), Usage, "another Env");
        }
        fails(other.get(root.obj()).map(drop), Usage, "another Env");
        fails(other.set_global("x", root.obj()), Usage, "another Env");
        fails(other.type_def(class), Usage, "Env");
    };
    refuse_all();
    drop(home);
    refuse_all();
    assert_eq!(format!("{:?}", values[0].clone()), "(value of a closed Env)");
    Ok(())
}

#[test]
fn five_million_handles_can_be_live() -> Result<()> {
    let mut env = open()?;
    let pair: Table = env.eval("return { { 0 }, { 1 } }")?;
    let mut handles = Vec::with_capacity(5_000_000);
    for index in 0..5_000_000_i64 {
        handles.push(pair.raw_get::<Table>(&mut env, index % 2 + 1)?);
    }
    for (index, handle) in handles.iter().enumerate().step_by(99_999) {
        assert_eq!(handle.get::<usize>(&mut env, 1)?, index % 2);
    }
    Ok(())
}
