//! `#[export] async fn`.

use std::cell::Cell;
use std::time::Duration;

use lua_bridge::{Class, Error, ErrorKind, Function, Lua, Member, Obj, Result, export};
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::env;

thread_local! {
    static DROPPED: Cell<u32> = const { Cell::new(0) };
}

struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        DROPPED.set(DROPPED.get() + 1);
    }
}

#[export]
async fn fetch(key: String, #[lua(default = 2)] times: usize) -> Result<(String, usize)> {
    yield_now().await;
    if key.is_empty() { Err(Error::host("no key")) } else { Ok((key.repeat(times), times)) }
}

#[derive(Class)]
struct Courier;

#[export]
impl Courier {
    async fn stall(_this: Obj<Self>) {
        let _counted = Counted;
        std::future::pending::<()>().await;
    }

    /// The result has to be copied.
    async fn stops() -> &'static [u32; 2] {
        yield_now().await;
        &[4, 2]
    }

    #[lua(overridable, latent)]
    fn rest(_this: Obj<Self>, _lua: &mut Lua) -> Result<()> {
        Ok(())
    }

    fn plain() {}
}

#[tokio::test]
async fn scripts_wait_for_results_and_errors() -> Result<()> {
    let mut env = env();
    env.exec(
        "function run()
           fails('fetch: no key', function() Host.fetch('') end)
           fails('argument #1 (key)', function() Host.fetch({}) end)
           return Host.Courier.stops()[1], Host.fetch('ab')
         end
         fails('coroutine', function() Host.fetch('ab') end)",
    )?;
    assert_eq!(env.call_async::<(u32, String, u8)>("run", ()).await?, (4, "abab".into(), 2));
    Ok(())
}

const STUCK: &str = "return function(courier)
    local _ <close> = setmetatable({}, { __close = function() closed = true end })
    courier:stall()
end";

#[tokio::test]
async fn dropping_the_call_closes_the_script_and_drops_the_future() -> Result<()> {
    let mut env = env();
    let (courier, stuck) = (env.spawn(Courier)?, env.eval::<Function>(STUCK)?);
    let call = stuck.call_async::<()>(&mut env, courier);
    assert!(timeout(Duration::from_millis(1), call).await.is_err());
    assert_eq!((DROPPED.get(), env.global("closed")?, env.task_count()), (1, true, 0));
    Ok(())
}

#[tokio::test]
async fn cancelling_the_task_drops_the_future_and_fails_the_call() -> Result<()> {
    let mut env = env();
    let (courier, stuck) = (env.spawn(Courier)?, env.eval::<Function>(STUCK)?);
    let call = env.start_call::<()>(Some(courier.erase()), &stuck, courier)?;
    env.drive(yield_now()).await;
    assert_eq!(DROPPED.get(), 0);
    env.destroy(courier)?;
    assert_eq!(env.drive(call).await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!((DROPPED.get(), env.global("closed")?), (1, true));
    Ok(())
}

#[test]
fn async_and_latent_overridable_functions_are_latent() -> Result<()> {
    let mut env = env();
    let class = env.type_of::<Courier>()?;
    let def = env.type_def(class)?;
    let is_latent = |it: &&Member| matches!(it, Member::Function(it) if it.is_latent());
    let mut latent: Vec<_> = def.members().iter().filter(is_latent).map(Member::name).collect();
    latent.sort();
    assert_eq!(latent, ["rest", "stall", "stops"]);
    Ok(())
}
