//! Async methods, and async closures that capture.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use lua_bridge::{Class, Env, Lua, Struct, async_fn, export};

use crate::{collect_all, env};

/// Waits for one more poll.
async fn pause() {
    let mut has_paused = false;
    let step = |context: &mut Context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    };
    poll_fn(step).await
}

fn finish(env: &mut Env) {
    while env.poll_futures(&mut Context::from_waker(Waker::noop())).is_pending() {}
}

#[derive(Struct, Clone, Default)]
struct Query {
    key: String,
}

#[derive(Class, Default)]
struct Db {
    rows: HashMap<String, String>,
    #[lua(skip)]
    token: Rc<()>,
}

#[export]
impl Db {
    #[lua(overload)]
    async fn get(&self, key: &str) -> anyhow::Result<&str> {
        pause().await;
        self.rows.get(key).map(String::as_str).ok_or_else(|| anyhow::anyhow!("no row {key}"))
    }

    #[lua(name = "get", overload)]
    async fn query(&self, query: &Query) -> Option<&String> {
        self.rows.get(&query.key)
    }

    async fn put(&mut self, key: &str, value: Option<&str>) {
        pause().await;
        self.rows.insert(key.into(), value.unwrap_or("none").into());
    }

    async fn count(self: Arc<Self>) -> usize {
        self.rows.len()
    }

    async fn change(query: &mut Query) {
        query.key.clear();
    }
}

fn db() -> Db {
    Db { rows: HashMap::from([("a".into(), "1".into())]), ..Db::default() }
}

/// An `Env` in which `start(f, ...)` runs a task, and adds its result or error to `log`.
fn logging() -> Env {
    let mut env = env();
    let code = "log = {}
                function start(...)
                  Bridge.Task(function(...) table.insert(log, tostring(select(2, pcall(...)) or 'ok')) end, ...)
                end";
    env.exec(code).unwrap();
    env
}

fn log(env: &mut Env) -> Vec<String> {
    finish(env);
    env.eval("local all = log; log = {}; return all").unwrap()
}

#[test]
fn readers_wait_together_and_keep_writers_out() {
    let mut env = logging();
    env.set_global("db", db()).unwrap();
    env.exec(
        "start(db.get, db, 'a'); start(db.get, db, 'b'); start(db.get, db, { key = 'a' })
         assert(db.rows.a == '1')
         fails('Db is borrowed by a call that is waiting', function() db.rows.a = nil end)",
    )
    .unwrap();
    let seen = log(&mut env);
    assert!(seen[..2] == ["1", "1"] && seen[2].ends_with("no row b"), "{seen:?}");
    env.exec("db.rows.a = nil; start(db.put, db, 'k'); start(db.get, db, 'k')").unwrap();
    let seen = log(&mut env);
    assert!(seen[0].contains("is borrowed") && seen[1] == "ok", "{seen:?}");
    env.exec("assert(db.rows.k == 'none')").unwrap();
}

#[test]
fn the_value_lasts_until_its_future_ends() {
    let (mut env, value) = (logging(), db());
    let token = Rc::downgrade(&value.token);
    let object = env.spawn(value).unwrap();
    env.set_global("db", object).unwrap();
    env.set_global("loose", db()).unwrap();
    env.exec("start(db.get, db, 'a'); start(loose.get, loose, 'a'); loose = nil").unwrap();
    env.destroy(object).unwrap();
    collect_all(&mut env);
    assert_eq!(token.strong_count(), 1);
    assert_eq!(log(&mut env), ["1", "1"]);
    assert_eq!(token.strong_count(), 0);
}

#[test]
fn cancelling_ends_the_borrow() {
    let mut env = env();
    env.set_global("db", db()).unwrap();
    env.exec("Bridge.Task(db.put, db, 'a'):Cancel(); assert(db.rows.a == '1'); db.rows.a = nil")
        .unwrap();
    env.exec("fails('coroutine', db.put, db, 'a'); db.rows.b = '2'").unwrap();
}

#[test]
#[allow(clippy::arc_with_non_send_sync, reason = "only the pointer's type matters")]
fn pointers_have_async_methods_but_no_mutex_is_held_through_a_wait() {
    let mut env = logging();
    env.set_global("shared", Arc::new(db())).unwrap();
    env.set_global("cell", Rc::new(RefCell::new(db()))).unwrap();
    env.set_global("locked", Arc::new(Mutex::new(db()))).unwrap();
    env.exec(
        "start(shared.count, shared); start(shared.get, shared, 'a'); start(cell.put, cell, 'b')",
    )
    .unwrap();
    assert_eq!(log(&mut env), ["1", "1", "ok"]);
    env.exec("start(locked.put, locked, 'a'); start(Host.Db.change, {})").unwrap();
    let seen = log(&mut env);
    assert!(
        seen[0].contains("cannot be held while") && seen[1].contains("would be lost"),
        "{seen:?}"
    );
}

#[test]
fn an_async_closure_captures_and_its_calls_overlap() {
    let (mut env, db, running) = (logging(), db(), Cell::new(0));
    let get = async move |key: String| {
        running.update(|count| count + 1);
        anyhow::Ok(format!("{}/{}", db.get(&key).await?, running.get()))
    };
    env.register("get", async_fn(get)).unwrap();
    env.exec("start(get, 'a'); start(get, 'a')").unwrap();
    assert_eq!(log(&mut env), ["1/2", "1/2"]);
}

#[test]
fn any_function_that_returns_a_future_is_latent() {
    fn register<F: Future<Output = i32> + 'static>(lua: &mut Lua, f: impl Fn(i32) -> F + 'static) {
        lua.register("generic", f).unwrap();
    }
    let (mut env, mut calls) = (logging(), 0);
    register(&mut env, async |n| n);
    let count = move || {
        calls += 1;
        async move { Ok(calls) }
    };
    env.register("count", count).unwrap();
    let first = |lua: &mut Lua, name: &str| std::future::ready(lua.global::<i32>(name));
    env.register("first", first).unwrap();
    env.exec("x = 9; start(generic, 5); start(count); start(count); start(first, 'x')").unwrap();
    assert_eq!(log(&mut env), ["5", "1", "2", "9"]);
}
