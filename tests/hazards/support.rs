//! A small host, and assertions.

use std::cell::RefCell;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use lua_bridge::*;

use crate::probes::Tracked;

#[derive(Struct, Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: i64,
}

#[export]
impl Point {
    #[lua(constructor)]
    fn new(x: i64) -> Self {
        Self { x }
    }
}

#[derive(Class, Default)]
pub struct Actor {
    pub hp: i64,
    pub name: String,
    pub at: Point,
    pub path: Vec<Point>,
    pub tracked: Tracked,
    pub on_hit: Multicast<(i64,)>,
}

#[export]
impl Actor {
    #[lua(constructor)]
    pub fn new(#[lua(default = 100)] hp: i64) -> Self {
        Self { hp, ..Self::default() }
    }

    fn attack(&mut self, other: &mut Actor) {
        other.hp -= self.hp;
    }

    fn compare(&self, other: &Actor) -> i64 {
        self.hp - other.hp
    }

    fn title(&self) -> &str {
        &self.name
    }

    fn walk(&mut self, steps: Vec<String>) -> usize {
        self.hp -= 1;
        steps.len()
    }

    #[lua(overridable)]
    pub fn hit(this: Obj<Self>, lua: &mut Lua, amount: i64) -> Result<i64> {
        lua.get_mut(this)?.hp -= amount;
        Ok(amount)
    }
}

/// Its base is not its first field.
#[derive(Class, Default)]
#[repr(C)]
pub struct Guard {
    pub shifts: [i64; 3],
    #[lua(base)]
    pub actor: Actor,
}

/// Lines that a sink has received.
#[derive(Clone, Default)]
pub struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl ToString) {
        self.0.borrow_mut().push(line.to_string());
    }

    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }
}

const HELPERS: &str = r#"
    function fails(part, f, ...)
        local ok, message = pcall(f, ...)
        if ok then error("no error, expected: " .. part, 2) end
        if not tostring(message):find(part, 1, true) then
            error(("expected '%s' in: %s"):format(part, message), 2)
        end
    end
    function on_collect(f) setmetatable({}, { __gc = f }) end
"#;

/// Opens an `Env` with the globals `fails(part, f, ...)`, `on_collect(f)`, `destroy(object)` and
/// `call(f, ...)`, and returns the log of its error handler too.
pub fn open_with(builder: EnvBuilder) -> Result<(Env, Log)> {
    let log = Log::default();
    let sink = log.clone();
    let mut env = builder.on_error(move |error| sink.push(error)).build()?;
    env.exec(HELPERS)?;
    env.register("destroy", |lua: &mut Lua, object: Obj| lua.destroy(object))?;
    env.register("call", |lua: &mut Lua, f: Function, args: Variadic<Value>| {
        f.call::<Variadic<Value>>(lua, args)
    })?;
    Ok((env, log))
}

pub fn open() -> Result<Env> {
    Ok(open_with(Env::builder())?.0)
}

/// Spawns an actor as a global.
pub fn spawn_as(lua: &mut Lua, name: &str, options: Spawn) -> Result<Obj<Actor>> {
    let actor = lua.spawn_with(Actor::new(100), options)?;
    lua.set_global(name, actor).map(|()| actor)
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, part: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(part), "expected '{part}' in: {error}");
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Asserts that `body` ends in the panic of [`boom`](crate::probes::boom).
#[track_caller]
pub fn booms<T: Debug>(body: impl FnOnce() -> T) {
    let panic = catch_unwind(AssertUnwindSafe(body)).unwrap_err();
    assert_eq!(panic.downcast_ref::<&str>(), Some(&"boom"));
}

pub fn on_small_stack(body: fn() -> Result<()>) -> Result<()> {
    std::thread::Builder::new().stack_size(256 << 10).spawn(body)?.join().unwrap()
}
