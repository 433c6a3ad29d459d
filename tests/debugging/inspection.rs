//! Frames and their variables.

use lua_bridge::{CallStack, Chunk, Env, ErrorKind, HookEvent, HookOn, Lua, Result, Thread, Value};

use crate::envs;

fn frames(stack: &CallStack) -> String {
    let show = |it: lua_bridge::Frame| {
        format!("{}:{} {:?} {:?}", it.chunk, it.line.unwrap(), it.name, it.defined_at)
    };
    stack.frames().map(show).collect::<Vec<_>>().join("; ")
}

fn show(variables: Vec<(String, Value)>) -> String {
    let show = |(name, value): (String, Value)| match value {
        Value::Table(_) | Value::Function(_) => name,
        value => format!("{name}={value:?}"),
    };
    variables.into_iter().map(show).collect::<Vec<_>>().join(" ")
}

/// Stores what it sees in the global `seen`.
fn look(lua: &mut Lua) -> Result<()> {
    let mut stack = lua.call_stack();
    let seen = [frames(&stack), show(stack.locals(0)?), show(stack.upvalues(0)?)];
    let outer = show(stack.locals(1)?);
    assert_eq!(stack.locals(2).unwrap_err().to_string(), "the call stack has no frame 2");
    drop(stack);
    lua.set_global("seen", [seen.join("|"), outer])
}

const SCRIPT: &str = "local limit = 9
    local function heal(hp, ...)
      local hp = hp + limit
      for i = 1, 1 do
        local text = 'a' .. tostring(1, 2, look and look())
      end
    end
    heal(1, 'extra')";

#[test]
fn a_host_function_and_a_hook_see_the_same_named_variables() -> Result<()> {
    for (mut env, in_hook) in [false, true].into_iter().flat_map(|it| envs().map(|env| (env, it))) {
        if in_hook {
            env.set_hook(HookOn::Lines, |lua, event| match event {
                HookEvent::Line(5) => look(lua),
                _ => Ok(()),
            });
        } else {
            env.register("look", look)?;
        }
        env.exec(Chunk::new(SCRIPT).name("a.lua"))?;
        let seen = "a.lua:5 Some(\"heal\") Some(2); a.lua:8 None None|hp=1 hp=10 i=1|limit=9 _ENV";
        assert_eq!(env.global::<[String; 2]>("seen")?, [seen, "limit=9 heal"]);
    }
    Ok(())
}

#[test]
fn host_frames_and_their_values_stay_hidden() -> Result<()> {
    for mut env in envs() {
        env.register("through", |lua: &mut Lua, f: lua_bridge::Function| f.run(lua, ()))?;
        env.set_hook(HookOn::LinesAndCalls, |lua, _| {
            let mut stack = lua.call_stack();
            for (number, frame) in stack.frames().collect::<Vec<_>>().into_iter().enumerate() {
                assert_eq!(frame.chunk, "chunk");
                for (name, value) in [stack.locals(number)?, stack.upvalues(number)?].concat() {
                    assert!(["_ENV", "k", "v", "n"].contains(&&*name), "{name}");
                    assert!(matches!(value, Value::Table(_) | Value::Integer(_)), "{value:?}");
                }
            }
            Ok(())
        });
        env.exec(
            "Bridge.Task(function(n, ...)
               for k, v in pairs({ 1 }) do
                 assert(pcall(through, function() table.sort({ 2, 1 }, function() return n < k end) end))
               end
               done = true
               return ...
             end, 5, 'extra')
             assert(done)",
        )?;
    }
    Ok(())
}

#[test]
fn a_coroutine_shows_where_it_waits_or_failed() -> Result<()> {
    let mut env = Env::new()?;
    let thread: Thread = env.eval(
        "co = coroutine.create(function(n)
           coroutine.yield()
           local late = 2 error('x')
         end) return co",
    )?;
    assert_eq!(frames(&thread.call_stack(&mut env)?), "");
    env.exec("coroutine.resume(co, 7)")?;
    assert_eq!(frames(&thread.call_stack(&mut env)?), "chunk:2 None Some(1)");
    assert_eq!(show(thread.call_stack(&mut env)?.locals(0)?), "n=7");
    env.exec("assert(not coroutine.resume(co))")?;
    assert_eq!(show(thread.call_stack(&mut env)?.locals(0)?), "n=7 late=2");
    assert!(thread.close(&mut env).is_err());
    assert_eq!(env.call_stack().frames().count(), 0);
    assert_eq!(env.stack_height(), 0);
    assert_eq!(thread.call_stack(&mut Env::new()?).unwrap_err().kind(), ErrorKind::Usage);
    Ok(())
}

#[test]
fn the_most_locals_and_upvalues_fit() -> Result<()> {
    let names =
        |letter, count| (0..count).map(|n| format!("{letter}{n}")).collect::<Vec<_>>().join(",");
    let (a, b, c) = (names('a', 150), names('b', 104), names('c', 200));
    let mut env = Env::new()?;
    env.register("count", |lua: &mut Lua| {
        let mut stack = lua.call_stack();
        Ok((stack.locals(0)?.len(), stack.upvalues(0)?.len()))
    })?;
    let source = format!(
        "local {a} return (function() local {b} return (function()
           local {c} if false then return {{ {a} }}, {{ {b} }} end
           c0, c1 = count() return c0, c1
         end)() end)()"
    );
    assert_eq!(env.eval::<(usize, usize)>(source)?, (200, 255));
    Ok(())
}

#[test]
fn a_coroutine_that_died_of_memory_shows_no_slot_that_is_gone() -> Result<()> {
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    let names = (1..=150).map(|n| format!("v{n}")).collect::<Vec<_>>().join(", ");
    let thread: Thread = env.eval(format!(
        "local big = ('x'):rep(4e5)
         local thread = coroutine.create(function()
           local first, {names} = 1
           while true do first = {{ first }} end
         end)
         assert(not coroutine.resume(thread))
         return thread"
    ))?;
    env.collect_garbage()?;
    let locals = thread.call_stack(&mut env)?.locals(0)?;
    assert_eq!(locals[0].0, "first");
    assert!(locals.iter().skip(1).all(|(_, value)| !matches!(value, Value::Table(_))));
    Ok(())
}
