//! Futures as latent functions, Lua functions as futures, and dynamic functions that wait.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::*;
use crate::probes::{Tracked, boom};

#[export]
async fn halve(n: u64, _payload: Tracked) -> Result<u64> {
    tokio::task::yield_now().await;
    match n {
        0 => std::future::pending().await,
        1 => return Err(Error::host("odd")),
        2 => return Ok(u64::MAX),
        _ => {}
    }
    Ok(n / 2)
}

fn halving(lua: &mut Lua) -> Result<Function> {
    lua.eval("return function(n) return (Host.halve(n, true)) end")
}

/// Polls a future a few times, and drops it.
pub fn poll<T>(future: impl Future<Output = Result<T>>) -> Result<Poll<T>> {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    let mut polls = (0..8).map(|_| future.as_mut().poll(&mut context));
    match polls.find(Poll::is_ready) {
        Some(Poll::Ready(result)) => result.map(Poll::Ready),
        _ => Ok(Poll::Pending),
    }
}

fn call_async(lua: &mut Lua, n: u64) -> Result<Poll<u64>> {
    poll(halving(lua)?.call_async(lua, n))
}

/// Calls a dynamic function that gives `wait`'s result to `suspend`.
fn suspending(
    lua: &mut Lua,
    wait: fn(&mut Lua, &mut ParamBuffer) -> Result<()>,
) -> Result<Poll<u64>> {
    let signature = Signature::new([ParamDef::new("payload", Type::of::<Tracked>(), Mode::In)])?;
    let function =
        lua.create_function_from(&FunctionDef::dynamic("f", &signature, wait).latent())?;
    poll(function.call_async(lua, true))
}

fn suspend(lua: &mut Lua, params: &mut ParamBuffer) -> Result<()> {
    params.suspend(lua.wait_on(halve(8, Tracked::new()))?);
    Ok(())
}

pub fn futures() -> Vec<Operation> {
    host! { |lua, s|
        "Function::call_async": call_async(lua, 8) => Gives("Ready(4)");
        "Function::call_async: dropped": call_async(lua, 0) => Gives("Pending");
        "Function::call_async: the future fails": call_async(lua, 1) => Fails(Host, "odd");
        "Function::call_async: bad output": call_async(lua, 2) => Fails(Conversion, "out of range");
        "call_async": poll(lua.call_async::<i32>("Add", (1, 2))) => Gives("Ready(3)");
        "call_async: raises": poll(lua.call_async::<()>("Fail", ())) => FAILED;
        "call_async: bad result": poll(lua.call_async::<Table>("Add", (1, 2))) => MISMATCH;
        "async fn: outside a coroutine": halving(lua)?.run(lua, 8) => Fails(Usage, "coroutine");
        "Async": {
            let function = lua.create_function(|n: u64| Async::new(halve(n, Tracked::new())))?;
            poll(function.call_async::<u64>(lua, 6))
        } => Gives("Ready(3)");
        "start_call, drive": {
            let function = halving(lua)?;
            let call = lua.start_call::<u64>(Some(s.actor.erase()), &function, 8)?;
            poll(lua.drive(call))
        } => Gives("Ready(4)");
        "start_call: owner dies": {
            let function = halving(lua)?;
            let call = lua.start_call::<u64>(Some(s.actor.erase()), &function, 0)?;
            lua.destroy(s.actor)?;
            poll(call)
        } => Fails(Cancelled, "cancel");
        "start_call: foreign": lua.start_call::<()>(None, &foreign("return print"), ()) => FOREIGN;
        "run_futures": {
            let function = halving(lua)?;
            let task = lua.start_task(None, &function, 8)?;
            poll(async { lua.run_futures().await; Ok(task.is_done()) })
        } => Gives("Ready(true)");
        "poll_futures: a future panics": {
            let function = lua.create_function(async || boom())?;
            lua.start_task(Some(s.actor.erase()), &function, ())?;
            Ok(lua.poll_futures(&mut Context::from_waker(Waker::noop())))
        } => Panics;
        "wait_on, ParamBuffer::suspend": suspending(lua, suspend) => Gives("Ready(4)");
        "ParamBuffer::suspend: then fails":
            suspending(lua, |lua, params| suspend(lua, params).and(Err(Error::host("no"))))
            => Fails(Host, "no");
    }
}
