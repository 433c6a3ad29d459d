//! `dispatch_each`.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use lua_bridge::{Env, EnvBuilder, Error, ErrorKind, Key, Lua, Obj, Result, Spawn};

use crate::host::{self, Unit};

type Reports = Rc<RefCell<Vec<ErrorKind>>>;

/// Twenty units, of which the one at index 2 runs `third` in place of its tick.
fn crowd(builder: EnvBuilder, third: &str) -> Result<(Env, Vec<Obj<Unit>>, Reports)> {
    let reports = Reports::default();
    let sink = reports.clone();
    let mut env = builder.on_error(move |error| sink.borrow_mut().push(error.kind())).build()?;
    host::install(&mut env)?;
    env.set_source("Plain", "return { tick = function(self, by) self.i32 = self.i32 + by end }")?;
    env.set_source("Third", format!("return {{ tick = function(self) {third} end }}"))?;
    let options = |index| match index {
        2 => Spawn::new().module("Third"),
        _ if index % 2 == 0 => Spawn::new().module("Plain"),
        _ => Spawn::new(),
    };
    let units = (0..20).map(|index| env.spawn_with(Unit::default(), options(index)));
    let units: Vec<_> = units.collect::<Result<_>>()?;
    env.set_global("units", units.clone())?;
    Ok((env, units, reports))
}

fn tick_all(lua: &mut Lua, units: &[Obj<Unit>]) -> Result<()> {
    lua.dispatch_each(units, |lua, unit| Unit::tick(unit, lua, 1))
}

fn ticked(lua: &Lua, units: &[Obj<Unit>]) -> i32 {
    units.iter().filter_map(|&unit| lua.get(unit).ok()).map(|unit| unit.i32).sum()
}

#[test]
fn an_error_goes_to_the_handler_and_spares_the_rest() -> Result<()> {
    let (mut env, units, reports) = crowd(Env::builder(), "error 'no'")?;
    tick_all(&mut env, &units)?;
    assert_eq!((ticked(&env, &units), reports.take()), (19, vec![ErrorKind::Runtime]));
    Ok(())
}

#[test]
fn destroyed_objects_are_skipped_and_strangers_reported() -> Result<()> {
    let (mut env, mut units, reports) =
        crowd(Env::builder(), "destroy(units[4]) destroy(units[15])")?;
    units.insert(9, Env::new()?.spawn(Unit::default())?);
    tick_all(&mut env, &units)?;
    assert_eq!((ticked(&env, &units), reports.take()), (17, vec![ErrorKind::Usage]));
    Ok(())
}

/// The walk looks ahead into the fields of instances, which the sanitizers watch here.
#[test]
fn the_fields_of_instances_may_hold_anything_and_change_under_the_walk() -> Result<()> {
    let forget = "for _, unit in ipairs(units) do
            if has_ticked and type(unit) == 'table' then unit.own, unit.plain, unit.gone = nil end
        end
        has_ticked = true
        collectgarbage()";
    let (mut env, units, reports) = crowd(Env::builder(), forget)?;
    env.exec(
        "local gone = units[19]
        for index = 1, 17, 2 do
            local unit, other = units[index], units[index + 2]
            unit.other, unit.object, unit.own = other, other.Object, Host.Vec2(1, 2)
            unit.gone, unit.gone_object, unit.file = gone, gone.Object, io.stdout
            unit.plain, unit.module = setmetatable({}, { __mode = 'v' }), require 'Plain'
            assert(other.i32 == 0)
        end
        for field = 1, 100 do units[9]['field' .. field] = {} end
        destroy(gone)",
    )?;
    tick_all(&mut env, &units)?;
    tick_all(&mut env, &units)?;
    assert_eq!((ticked(&env, &units), reports.take()), (2 * 18, vec![]));
    Ok(())
}

#[test]
fn a_runaway_script_uses_up_only_its_own_time() -> Result<()> {
    let limited = Env::builder().cancellable();
    let (mut env, units, reports) = crowd(limited, "while true do end")?;
    env.set_time_limit(Some(Duration::from_millis(200)))?;
    tick_all(&mut env, &units)?;
    assert_eq!((ticked(&env, &units), reports.take()), (19, vec![ErrorKind::TimeLimit]));

    env.register("tick_all", |lua: &mut Lua, units: Vec<Obj<Unit>>| tick_all(lua, &units))?;
    assert_eq!(env.exec("tick_all(units)").unwrap_err().kind(), ErrorKind::TimeLimit);
    assert_eq!((ticked(&env, &units), reports.take()), (21, vec![]));
    Ok(())
}

#[test]
fn cancelling_ends_the_whole_dispatch() -> Result<()> {
    let (mut env, units, reports) =
        crowd(Env::builder().cancellable(), "cancel() while true do end")?;
    let handle = env.cancel_handle()?;
    env.register("cancel", move || handle.cancel())?;
    assert_eq!(tick_all(&mut env, &units).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!((ticked(&env, &units), reports.take()), (2, vec![]));
    Ok(())
}

#[test]
fn cancelling_ends_a_dispatch_of_tasks_too() -> Result<()> {
    static TICK: Key = Key::new("tick");
    let (mut env, units, reports) =
        crowd(Env::builder().cancellable(), "cancel() while true do end")?;
    let handle = env.cancel_handle()?;
    env.register("cancel", move || handle.cancel())?;
    let outcome =
        env.dispatch_each(&units, |lua, unit| lua.dispatch_latent(unit, &TICK, 1, |_, _| Ok(())));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!((ticked(&env, &units), reports.take()), (1, vec![]));
    Ok(())
}

#[test]
fn an_earlier_cancel_ends_nothing() -> Result<()> {
    let (mut env, units, reports) = crowd(Env::builder().cancellable(), "")?;
    env.cancel_handle()?.cancel();
    assert!(env.exec("while true do end").is_err());
    env.dispatch_each(&units, |_, _| Err(Error::new(ErrorKind::Cancelled, "a dropped wait")))?;
    assert_eq!(reports.take(), [ErrorKind::Cancelled; 20]);
    Ok(())
}
