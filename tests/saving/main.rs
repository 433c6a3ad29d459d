//! The host's saves of a game. `conformance/scripts/saving.lua` covers single values.

mod forged;
mod games;
mod modules;
mod structs;

use std::cell::RefCell;
use std::rc::Rc;

use lua_bridge::{
    Class, Delegate, Env, EnvBuilder, Multicast, Obj, Saved, Saving, Slot, Spawn, Struct, Table,
};

#[derive(Struct, Clone, Copy, Default)]
struct Spot {
    x: f64,
    y: f64,
}

#[derive(Class, Default)]
struct Unit {
    hp: i32,
    on_hit: Multicast<(i32,)>,
    ask: Delegate<(), String>,
    note: Slot<Table>,
    pal: Slot<Obj<Unit>>,
}

const MODULES: [(&str, &str); 2] = [
    (
        "Knight",
        "local M = Class()
         function M:Initialize() self.log = { 'new' } end
         function M:Hear(amount) table.insert(self.log, amount) end
         function M:Title() return 'Sir ' .. self.name end
         function M:__restored() table.insert(self.log, 'restored beside ' .. self.friend.name) end
         return M",
    ),
    (
        "Rules",
        "local M = { state = { gold = 0 }, easy = { lives = 9 }, hard = { lives = 1 } }
         M.level = M.easy
         local round = 0
         local function advance() round = round + 1 return round end
         function M.NextRound() return advance() end
         function M.Pay(amount) M.state.gold = M.state.gold + amount end
         return M",
    ),
];

/// Uses every kind of value and listener that a save can hold.
const PLAY: &str = "
    local Rules = require 'Rules'
    a.name, a.friend, a.home, a.kind = 'Ada', b, Spot { x = 1.5 }, Host.Unit
    b.name, b.friend, b.body, b.shared = 'Bo', a, c, Rules.state
    a.bag = setmetatable({ 1, 2.0, -300, [true] = false, own = a.Object, null = NULL }, { __index = Rules.easy })
    a.task = Bridge.Task(a, function() coroutine.yield() end)
    a.foe = d
    c.note = { by = a }
    a.hearing = c.on_hit:Add(a, 'Hear')
    c.on_hit:Add(b, b.Hear)
    c.on_hit:Add(Rules.Pay)
    a.scribe = setmetatable({ log = {} }, { __index = require 'Knight' })
    c.on_hit:Add(a.scribe, 'Hear')
    c.ask:Bind(b, 'Title')
    Rules.state.gold, Rules.level = 10, Rules.hard
    Rules.NextRound()";

/// Holds once that game is restored.
const CHECK: &str = "
    local Rules = require 'Rules'
    assert(a.friend == b and b.friend == a and b.body == c and c.note.by == a and a.kind == Host.Unit)
    assert(a.home == Spot { x = 1.5 } and math.type(a.bag[2]) == 'float' and a.bag[3] == -300)
    assert(a.bag[true] == false and a.bag.own == a.Object and a.bag.null == NULL and a.bag.lives == 9)
    assert(a.task:IsDone() and not a.foe:IsValid() and a.foe.log[1] == 'new')
    assert(b.shared == Rules.state and Rules.level == Rules.hard and Rules.NextRound() == 2)
    assert(c.ask:Execute() == 'Sir Bo')
    c.on_hit:Broadcast(5)
    a.hearing:Cancel()
    c.on_hit:Broadcast(7)
    assert(table.concat(a.log, ', ') == 'new, restored beside Bo, 5')
    assert(table.concat(b.log, ', ') == 'new, restored beside Ada, 5, 7')
    assert(Rules.state.gold == 22 and #a.scribe.log == 2)";

/// Three units, which have the ids 1 to 3 and are the globals `a`, `b` and `c`.
struct Game {
    env: Env,
    units: [Obj<Unit>; 3],
    errors: Rc<RefCell<Vec<String>>>,
}

impl Game {
    /// With no unit bound.
    fn with(builder: EnvBuilder) -> Self {
        let errors = Rc::new(RefCell::new(Vec::new()));
        let sink = errors.clone();
        let builder = builder.on_error(move |error| sink.borrow_mut().push(error.to_string()));
        let mut env = builder.build().unwrap();
        MODULES.iter().for_each(|(name, source)| env.set_source(name, source).unwrap());
        env.set_global("NULL", lua_bridge::Value::NULL).unwrap();
        env.register("Spot", |spot: Spot| spot).unwrap();
        let units = [1, 2, 3].map(|id| {
            let unit = env.spawn_with(Unit::default(), Spawn::new().unbound()).unwrap();
            env.set_save_id(unit, id).unwrap();
            unit
        });
        Self { env, units, errors }
    }

    fn new() -> Self {
        Self::with(Env::builder())
    }

    /// With `a` and `b` bound, after [`PLAY`].
    fn played() -> Self {
        let mut game = Self::new();
        let fallen = game.env.spawn_with(Unit::default(), Spawn::new().module("Knight")).unwrap();
        game.env.set_global("d", fallen).unwrap();
        for unit in &game.units[..2] {
            game.env.bind(*unit, "Knight", false).unwrap();
        }
        game.run(PLAY);
        game.env.destroy(fallen).unwrap();
        game
    }

    fn everything() -> Saving {
        Saving::new().data("Rules", "state").data("Rules", "level").data("Rules", "round")
    }

    fn save(&mut self) -> Saved {
        self.env.save(&Self::everything()).unwrap()
    }

    fn restore(&mut self, save: &[u8]) -> lua_bridge::Result<()> {
        self.env.restore(save, &Self::everything())
    }

    #[track_caller]
    fn run(&mut self, script: &str) {
        for (name, unit) in ["a", "b", "c"].into_iter().zip(self.units) {
            self.env.set_global(name, unit).unwrap();
        }
        self.env.exec(script).unwrap();
        assert_eq!((self.env.stack_height(), self.errors.take()), (0, Vec::new()));
    }

    /// The save is refused with these words, and has left nothing behind.
    #[track_caller]
    fn refuses(&mut self, save: &[u8], words: &str) {
        let error = self.restore(save).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        self.run(
            "local stats, Rules = Bridge.Stats(), require 'Rules'
             assert(stats.instances == 0 and stats.listeners == 0 and c.note == nil)
             assert(Rules.state.gold == 0 and Rules.level == Rules.easy)",
        );
    }
}
