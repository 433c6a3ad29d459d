//! Sequences of calls, from Rust and from a script, on the fixture host.
//!
//! The stack stays balanced, what is stored reads back, the `Env` stays usable, and closing frees
//! everything. A process holds one back end, so the two are compared by their transcripts.

use std::fmt::Write;

use lua_bridge::{Bytes, Env, ErrorKind, FromLua, Function, IntoLua, Lua, Obj, Result};
use lua_bridge::{Resumed, Table, Thread, Value, Variadic};
use lua_bridge_fixture::{Actor, Vec3, Widget, World};

use super::heap::Heap;
use super::input::Input;

const STEPS: usize = 100;

/// The back ends allocate differently, so only in the first two do they give one transcript.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Setting {
    Plain,
    Clocked,
    EagerCollector,
    Generational,
    FailingAllocator,
}

fn open(setting: Setting, heap: &Heap) -> Result<Env> {
    let builder = Env::builder().on_warn(|_| ()).allocator(heap.clone());
    let mut env = lua_bridge_fixture::open(if setting == Setting::Clocked {
        builder.cancellable()
    } else {
        builder
    })?;
    env.set_gc_running(setting > Setting::Clocked)?;
    env.register("reenter", |lua: &mut Lua, body: Function| body.call::<Value>(lua, ()))?;
    env.exec(include_str!("actions.lua"))?;
    match setting {
        Setting::EagerCollector => env.exec("collectgarbage('incremental', 100, 400, 8)")?,
        Setting::Generational => env.exec("collectgarbage('generational', 1)")?,
        _ => {}
    }
    Ok(env)
}

/// Runs one sequence. Returns a line for each step, if the other back end must give the same.
pub fn run(data: &[u8]) -> Option<String> {
    use Setting::*;
    let (mut input, heap, widgets) = (Input(data), Heap::default(), Widget::live());
    let setting =
        input.pick(&[Plain, Plain, Clocked, EagerCollector, Generational, FailingAllocator]);
    let mut env = open(setting, &heap).unwrap();

    let (mut values, mut transcript) = (<[Value; 4]>::default(), String::new());
    let height = stack_height(&env);
    for _ in 0..STEPS {
        if input.0.is_empty() {
            break;
        }
        let choice = usize::from(input.byte());
        let [a, b] = [choice % 4, choice / 4 % 4].map(|at| values[at].clone());
        let refused = match (setting, choice / 64) {
            (FailingAllocator, shortage @ 1..) => {
                let first = input.below(64);
                first..first + [1, 2, 1 << 30][shortage - 1]
            }
            _ => 0..0,
        };
        let line = match heap.refusing(refused, || step(&mut env, &mut input, &a, &b)).0 {
            Ok(value) => {
                let line = describe(&env, &value);
                values[choice / 16 % 4] = value;
                line
            }
            Err(error) => format!("{:?}: {}", error.kind(), first_line(error.message())),
        };
        writeln!(transcript, "{line}").unwrap();
        for error in World::take_errors(&mut env).unwrap() {
            writeln!(transcript, "reported: {}", first_line(&error)).unwrap();
        }
        assert_eq!(stack_height(&env), height, "{transcript}");
    }
    assert_eq!(env.eval::<i64>("return Host.DynMath.Add(40, 2)").unwrap(), 42);
    drop(env);
    assert_eq!((heap.bytes(), Widget::live()), (0, widgets));
    (setting <= Clocked).then_some(transcript)
}

fn step(lua: &mut Lua, input: &mut Input, a: &Value, b: &Value) -> Result<Value> {
    let nil = |()| Value::Nil;
    match input.below(48) {
        0 => round_trip(lua, input.pick(&[0, 1, 2, -1, 256, 1 << 31, i64::MAX, i64::MIN])),
        1 => round_trip(lua, input.pick(&[0.5, -0.0, 2.0, 1e300, f64::INFINITY])),
        2 => round_trip(lua, Bytes(input.bytes(48).to_vec())),
        3 => round_trip(lua, input.byte() > 127),
        4 => round_trip(lua, input.bytes(40).iter().map(|&it| i32::from(it)).collect::<Vec<_>>()),
        5 => round_trip(lua, Vec3 { x: input.byte().into(), y: 1.0, z: 2.0 }),
        6 => lua.create_table().map(Value::Table),
        7 => lua.convert::<Table>(a)?.get(lua, b),
        8 => lua.convert::<Table>(a)?.set(lua, input.pick(&["X", "Hp", "Object"]), b).map(nil),
        9 => {
            let (table, key): (Table, _) = (lua.convert(a)?, input.byte() % 8);
            table.raw_set(lua, key, b)?;
            let stored: Value = table.raw_get(lua, key)?;
            assert_eq!(stored.type_name(), b.type_name());
            Ok(stored)
        }
        10 => lua.convert::<Table>(a)?.append(lua, b).map(nil),
        11 => lua.convert::<Table>(a)?.len(lua).and_then(|len| lua.convert(len)),
        12 => lua.convert::<Function>(a)?.call(lua, Variadic(vec![b; input.byte().into()])),
        13 => {
            let body = lua.convert(a)?;
            lua.create_thread(&body).map(Value::Thread)
        }
        14 => match lua.convert::<Thread>(a)?.resume(lua, b)? {
            Resumed::Yielded(value) | Resumed::Returned(value) => Ok(value),
        },
        15 => lua.convert::<Thread>(a)?.close(lua).map(nil),
        16 => lua.collect_garbage().map(nil),
        17 => lua.equal(a, b).map(Value::Boolean),
        18 => lua.convert::<Vec<i32>>(a).and_then(|list| lua.convert(list)),
        19 => {
            let actor: Obj<Actor> = lua.convert(a)?;
            Actor::take_damage(actor, lua, 1, None).map(|dealt| Value::Integer(dealt.into()))
        }
        20 => World::tick(lua, 1.0).map(nil),
        _ => lua.call("act", (input.byte(), a, b, input.byte())),
    }
}

fn round_trip<T>(lua: &mut Lua, original: T) -> Result<Value>
where
    T: IntoLua + FromLua + Clone + PartialEq + std::fmt::Debug,
{
    let lacks_memory = |error: &lua_bridge::Error| assert_eq!(error.kind(), ErrorKind::Memory);
    let value: Value = lua.convert(original.clone()).inspect_err(lacks_memory)?;
    assert_eq!(lua.convert::<T>(&value).inspect_err(lacks_memory)?, original);
    Ok(value)
}

fn describe(lua: &Lua, value: &Value) -> String {
    match value {
        Value::Boolean(it) => it.to_string(),
        Value::Integer(it) => it.to_string(),
        Value::Number(it) => format!("{it:?}"),
        Value::String(it) => format!("'{}'", first_line(it.as_bytes(lua).unwrap())),
        _ => value.type_name().into(),
    }
}

/// Ends before any address too.
fn first_line(text: &[u8]) -> String {
    let end = text.windows(2).position(|pair| pair == b"0x" || pair[0] == b'\n');
    text[..end.unwrap_or(text.len())].escape_ascii().to_string()
}

fn stack_height(lua: &Lua) -> i32 {
    // SAFETY: the state is open, and this only reads it.
    unsafe { lua_bridge::sys::lua_gettop(lua.as_raw()) }
}
