//! Delegates and slots.

mod dynamic;
#[path = "../support/heap.rs"]
mod heap;
mod host;
mod owners;
mod reload;
mod scripts;
mod slots;
mod stress;

use std::cell::RefCell;
use std::rc::Rc;

use lua_bridge::{Class, Delegate, Env, EnvBuilder, Function, Lua, Multicast, Obj, Slot, Struct};
use lua_bridge::{Table, Value};

#[derive(Struct, Clone, Copy, Debug, Default, PartialEq)]
struct Point {
    x: f64,
    y: f64,
}

#[derive(Class, Default)]
#[lua(rename_all = "PascalCase")]
struct Bell {
    volume: i32,
    #[lua(params(times))]
    on_ring: Multicast<(i32,)>,
    #[lua(params(to))]
    on_move: Multicast<(Point,)>,
    on_count: Multicast<(u64,)>,
    #[lua(params(times))]
    may_ring: Delegate<(i32,), bool>,
    on_crack: Delegate<()>,
    anything: Slot<Value>,
    callback: Slot<Function>,
    home: Slot<Point>,
    #[lua(read_only)]
    notes: Slot<Table>,
}

#[derive(Class, Default)]
struct Alarm {
    #[lua(base)]
    bell: Bell,
}

const HELPERS: &str = r#"
    log = {}
    function note(entry) log[#log + 1] = tostring(entry) end
    function noter(entry) return function() note(entry) end end
    function logged(expected)
      local found = table.concat(log, " ")
      log = {}
      if found ~= expected then error(("logged %q, not %q"):format(found, expected), 2) end
    end
    function raises(action, ...)
      local ok, message = pcall(action)
      if ok then error("no error was raised", 2) end
      for _, part in ipairs { ... } do
        if not message:find(part, 1, true) then error(("%q lacks %q"):format(message, part), 2) end
      end
    end
    -- Leaves nothing of `body` in a register.
    function apart(body) coroutine.wrap(body)() end
    function collect() for _ = 1, 3 do collectgarbage() end end
    function listeners() return Bridge.Stats().listeners end
"#;

/// An `Env` whose global `bell` is a host-owned object.
struct Scene {
    env: Env,
    bell: Obj<Bell>,
    errors: Rc<RefCell<Vec<String>>>,
}

impl Scene {
    fn new() -> Self {
        Self::with(Env::builder())
    }

    fn with(builder: EnvBuilder) -> Self {
        let errors = Rc::new(RefCell::new(Vec::new()));
        let sink = errors.clone();
        let builder = builder.on_error(move |error| sink.borrow_mut().push(error.to_string()));
        let mut env = builder.build().unwrap();
        env.register("spawn", |lua: &mut Lua| lua.spawn(Bell::default())).unwrap();
        env.register("create", Bell::default).unwrap();
        env.register("destroy", |lua: &mut Lua, object: Obj| lua.destroy(object)).unwrap();
        env.exec(HELPERS).unwrap();
        let bell = env.eval("bell = spawn() return bell").unwrap();
        Self { env, bell, errors }
    }

    /// Runs a script, which must report no error.
    #[track_caller]
    fn run(&mut self, source: &str) {
        assert_eq!(self.errors_of(source), [""; 0]);
    }

    /// Runs a script, and returns what has reached the error handler.
    #[track_caller]
    fn errors_of(&mut self, source: &str) -> Vec<String> {
        self.env.exec(source).unwrap();
        assert_eq!(self.env.stack_height(), 0);
        self.errors.take()
    }
}

#[track_caller]
fn run(source: &str) {
    Scene::new().run(source);
}
