//! Workers whose scripts tell the test where they are, and wait until it lets them go on.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::Pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use lua_bridge::{Completion, Env, ErrorKind, Lua, Reply, Result, Workers, WorkersBuilder};
use tokio::sync::Semaphore;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

const SCRIPT: &str = r#"
    function add(a, b) return a + b end
    function say(text) Say(text) end
    function closing(text) return setmetatable({}, { __close = function() Say(text) end }) end
    function spin() Say('spinning') while true do pcall(function() while true do end end) end end
    function wait(gate)
        local guard <close> = closing(gate .. ' closed')
        Say(gate .. ' waits')
        Wait(gate)
        return gate
    end
"#;

#[derive(Clone, Default)]
struct Gates(Arc<Mutex<HashMap<String, Arc<Semaphore>>>>);

impl Gates {
    fn get(&self, name: &str) -> Arc<Semaphore> {
        let mut gates = self.0.lock().unwrap();
        gates.entry(name.into()).or_insert_with(|| Arc::new(Semaphore::new(0))).clone()
    }

    fn is_open(&self, name: &str) -> bool {
        self.get(name).is_closed()
    }
}

/// Says "Env closed" when its `Env` drops it.
struct Farewell(Sender<String>);

impl Drop for Farewell {
    fn drop(&mut self) {
        _ = self.0.send("Env closed".into());
    }
}

/// The test's view of the scripts.
pub struct Probe {
    said: Receiver<String>,
    gates: Gates,
}

impl Probe {
    /// Ends every `Wait(gate)`, and makes `IsOpen(gate)` true.
    pub fn open(&self, gate: &str) {
        self.gates.get(gate).close();
    }

    #[track_caller]
    pub fn next(&self) -> String {
        self.said.recv_timeout(PATIENCE).expect("a script to say something")
    }

    /// Waits for exactly these lines. What the error handler gets is a line too.
    #[track_caller]
    pub fn expect(&self, lines: &[&str]) {
        for line in lines {
            assert_eq!(self.next(), *line);
        }
    }

    #[track_caller]
    pub fn expect_silence(&self) {
        assert_eq!(self.said.try_recv().ok(), None);
    }
}

/// Starts one worker. Its `Env` has no limits, and is not built as cancellable.
pub fn one(script: &'static str) -> (Workers, Probe) {
    start(Workers::builder(), script)
}

pub fn start(builder: WorkersBuilder, script: &'static str) -> (Workers, Probe) {
    let ((sender, said), gates) = (channel(), Gates::default());
    let probe = Probe { said, gates: gates.clone() };
    let workers = builder.build(move || build_env(sender.clone(), gates.clone(), script));
    (workers.wait().unwrap(), probe)
}

fn build_env(said: Sender<String>, gates: Gates, script: &str) -> Result<Env> {
    let errors = said.clone();
    let mut env =
        Env::builder().on_error(move |it| _ = errors.send(format!("error: {it}"))).build()?;
    env.set_data(Farewell(said.clone()));
    env.register("Say", move |text: String| _ = said.send(text))?;
    let waited = gates.clone();
    env.register("Wait", move |name: String| {
        let gate = waited.get(&name);
        async move { _ = gate.acquire().await }
    })?;
    env.register("IsOpen", move |name: String| gates.is_open(&name))?;
    env.register("Panic", || -> () { panic!("in a function") })?;
    env.register("PanicLater", async || -> () { panic!("in a future") })?;

    // A wait that the host ends by hand, with no future.
    env.set_data(Vec::<Completion<()>>::new());
    env.register("Park", |lua: &mut Lua| {
        let (pending, completion) = lua.wait::<()>()?;
        lua.data_mut::<Vec<Completion<()>>>()?.push(completion);
        Ok(pending)
    })?;
    env.register("Unpark", unpark)?;
    env.exec(SCRIPT)?;
    env.exec(script)?;
    Ok(env)
}

/// Resumes the script that called `Park` last.
pub fn unpark(lua: &mut Lua) -> Result<()> {
    lua.data_mut::<Vec<Completion<()>>>()?.pop().expect("a parked script").complete(lua, ())
}

pub fn poll<R>(reply: &mut Reply<R>) -> Poll<Result<R>> {
    Pin::new(reply).poll(&mut Context::from_waker(Waker::noop()))
}

/// Sends a request that cannot finish yet.
#[track_caller]
pub fn sent<R>(mut reply: Reply<R>) -> Reply<R> {
    assert!(poll(&mut reply).is_pending());
    reply
}

/// Shows that the worker goes on, and has dealt with all that came before.
#[track_caller]
pub fn assert_works(workers: &Workers) {
    assert_eq!(workers.call::<i32>("add", (1, 2)).wait().unwrap(), 3);
}

#[track_caller]
pub fn assert_fails<R: Debug>(outcome: Result<R>, kind: ErrorKind, text: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}
