//! The sandbox's limits, and the library functions that have interrupts.

use std::time::Duration;

use super::*;
use crate::bench::PATIENCE;

/// Runs a script in a sandbox of its own: a stop lasts until the outermost call has ended, so it
/// would also end the callback that measures it.
fn stopped(source: &str, stop: fn(&mut Lua) -> Result<()>) -> Result<()> {
    let mut env = Env::builder().sandbox().time_limit(PATIENCE).build()?;
    crate::raw::push_sentinels(&mut env);
    let before = (crate::raw::stack(&env), crate::raw::registry_refs(&mut env));
    stop(&mut env)?;
    let result = env.exec(source);
    assert_eq!((crate::raw::stack(&env), crate::raw::registry_refs(&mut env)), before);
    result
}

fn hurry(lua: &mut Lua) -> Result<()> {
    lua.set_time_limit(Some(Duration::from_millis(1)))
}

pub fn limits() -> Vec<Operation> {
    host! { |lua, s|
        "set_time_limit": lua.set_time_limit(Some(PATIENCE)).map(|()| lua.time_limit())
            => Gives("Some(600s)");
        "cancel_handle: withdrawn": lua.cancel_handle().map(|it| { it.cancel(); it.reset() })
            => Gives("true");
        "cancel_handle: stops a call":
            stopped("while true do end", |lua| lua.cancel_handle().map(|it| it.cancel()))
            => Fails(Cancelled, "cancel");
        "time limit": stopped("while true do pcall(function() while true do end end) end", hurry)
            => Fails(TimeLimit, "time limit");
        "time limit: in a coroutine":
            stopped("coroutine.wrap(function() while true do end end)()", hurry)
            => Fails(TimeLimit, "time limit");
    }
}

pub fn libraries() -> Vec<Operation> {
    scripts! {
        "string.gsub": "return ('a b'):gsub('%a', string.upper)" => Gives("\"A B\", 2");
        "string.gsub: raises": "return ('a b'):gsub('%a', Fail)" => FAILED;
        "string.gmatch": "for k, v in ('a=b'):gmatch('(%a)=(%a)') do return k, v end"
            => Gives("\"a\", \"b\"");
        "string.find: malformed": "return ('a'):find('[')" => Fails(Runtime, "malformed");
        "string.rep: past the memory limit": "return ('x'):rep(1 << 30)" => Fails(Memory, "memory");
        "table.concat": "return table.concat(table.move({ 1, 2 }, 1, 2, 2), ',')"
            => Gives("\"1,1,2\"");
        "table.sort: raises": "table.sort({ 2, 1 }, Fail)" => FAILED;
        "load in a script": "return assert(load('return 1'))()" => Gives("1");
        "pcall": "return assert(pcall(Add, 1, 2))" => Gives("true, 3, \"sum\"");
        "coroutine.wrap: raises": "coroutine.wrap(Fail)()" => FAILED;
    }
}
