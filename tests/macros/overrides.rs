//! `#[lua(overridable)]`.

use lua_bridge::{Class, Env, Error, Lua, Obj, Result, export};

use crate::env;

#[derive(Class, Default)]
struct Unit {
    hp: i32,
}

#[derive(Class, Default)]
#[lua(module = "Knight")]
struct Knight {
    #[lua(base)]
    unit: Unit,
}

#[export(rename_all = "PascalCase")]
impl Unit {
    #[lua(overridable)]
    fn take_damage(
        this: Obj<Self>,
        lua: &mut Lua,
        #[lua(default = 1)] mut amount: i32,
    ) -> Result<i32> {
        amount = amount.min(100);
        lua.get_mut(this)?.hp -= amount;
        Ok(amount)
    }

    #[lua(overridable)]
    fn describe(
        _this: Obj<Self>,
        _: &mut Lua,
        #[lua(out)] level: &mut i32,
        title: &str,
        #[lua(inout)] calls: &mut i32,
    ) -> Result<String> {
        if title.is_empty() {
            return Err(Error::host("no title"));
        }
        (*level, *calls) = (1, *calls + 1);
        Ok(format!("{title} Unit"))
    }

    #[lua(overridable, latent)]
    fn begin_play(this: Obj<Self>, lua: &mut Lua) -> Result<()> {
        lua.get_mut(this)?.hp = 10;
        Ok(())
    }
}

/// Spawns the global `unit`, whose module `M` has the given functions.
fn knight(functions: &str) -> Result<(Env, Obj<Unit>)> {
    let mut env = env();
    env.exec(format!("function package.preload.Knight() local M = {{}} {functions} return M end"))?;
    let unit = env.spawn(Knight::default())?.upcast();
    env.set_global("unit", unit)?;
    Ok((env, unit))
}

#[test]
fn without_an_override_the_body_runs() -> Result<()> {
    let (mut env, unit) = knight("")?;
    Unit::begin_play(unit, &mut env)?;
    assert_eq!(Unit::take_damage(unit, &mut env, 500)?, 100);
    env.exec("assert(unit:TakeDamage() == 1)")?;
    assert_eq!(env.get(unit)?.hp, -91);
    Ok(())
}

#[test]
fn an_override_runs_and_can_reach_the_body() -> Result<()> {
    let (mut env, unit) = knight(
        "function M:TakeDamage(amount) return self.Overridden.TakeDamage(self, amount // 2) end",
    )?;
    assert_eq!(Unit::take_damage(unit, &mut env, 8)?, 4);
    env.exec("assert(unit.Object:TakeDamage(6) == 3)")?;
    assert_eq!(env.get(unit)?.hp, -7);
    Ok(())
}

#[test]
fn the_body_writes_outs_and_passes_on_errors() -> Result<()> {
    let (mut env, unit) = knight("")?;
    let (mut level, mut calls) = (0, 5);
    assert_eq!(Unit::describe(unit, &mut env, &mut level, "Sir", &mut calls)?, "Sir Unit");
    assert_eq!((level, calls), (1, 6));
    env.exec(
        "local text, level, calls = unit:Describe(nil, 'Dame', 2)
         assert(text == 'Dame Unit' and level == 1 and calls == 3)
         fails('no title', function() unit:Describe(nil, '', 0) end)",
    )
}

#[test]
fn an_override_returns_outs_or_leaves_them() -> Result<()> {
    let (mut env, unit) = knight(
        "function M:Describe(level, title, calls)
           assert(level == nil)
           if title == 'quiet' then return 'nothing', 3 end
           return self.Overridden.Describe(self, nil, title .. '!', calls * 10)
         end",
    )?;
    let (mut level, mut calls) = (0, 5);
    assert_eq!(Unit::describe(unit, &mut env, &mut level, "quiet", &mut calls)?, "nothing");
    assert_eq!((level, calls), (3, 5));
    assert_eq!(Unit::describe(unit, &mut env, &mut level, "Sir", &mut calls)?, "Sir! Unit");
    assert_eq!((level, calls), (1, 51));
    Ok(())
}

#[test]
fn a_latent_override_runs_as_a_task() -> Result<()> {
    let (mut env, unit) = knight("function M:BeginPlay() yieldable = coroutine.isyieldable() end")?;
    Unit::begin_play(unit, &mut env)?;
    assert!(env.global::<bool>("yieldable")?);
    assert_eq!(env.get(unit)?.hp, 0);
    Ok(())
}
