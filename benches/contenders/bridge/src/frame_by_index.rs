//! The `frame` game without the object model, written as mlua's contender writes it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use harness::frame::{ACTORS, Body, DT, Referee, start};
use harness::{Result, Scenario};
use lua_bridge::{Chunk, Env, Error, Function, Lua, Table};

struct Actor {
    body: Cell<Body>,
    /// Each listener, after its owner.
    on_damaged: RefCell<Vec<(Table, Function)>>,
}

#[derive(Clone)]
struct Actors(Rc<[Actor]>);

impl Actors {
    fn find(&self, id: usize) -> lua_bridge::Result<&Actor> {
        self.0.get(id).ok_or_else(|| Error::host("unknown actor"))
    }

    /// The functions that the script takes from its host.
    fn functions(&self, lua: &mut Lua) -> lua_bridge::Result<Table> {
        let [a, b, c, d, e, f] = std::array::from_fn(|_| self.clone());
        let position = move |id: usize| a.find(id).map(|it| (it.body.get().x, it.body.get().y));
        let set_position = move |id: usize, x: f64, y: f64| {
            b.find(id).map(|it| it.body.update(|body| Body { x, y, ..body }))
        };
        let hp = move |id: usize| c.find(id).map(|it| it.body.get().hp);
        let set_hp = move |id: usize, hp: i64| {
            d.find(id).map(|it| it.body.update(|body| Body { hp, ..body }))
        };
        let listen = move |id: usize, owner: Table, listener: Function| {
            let listeners = e.find(id)?.on_damaged.try_borrow_mut();
            listeners.map(|mut it| it.push((owner, listener))).map_err(Error::host)
        };
        let damage = move |lua: &mut Lua, id: usize, amount: i64| {
            let listeners = f.find(id)?.on_damaged.borrow();
            listeners.iter().try_for_each(|(owner, listener)| listener.run(lua, (owner, amount)))
        };
        let functions = [
            ("position", lua.create_function(position)?),
            ("set_position", lua.create_function(set_position)?),
            ("hp", lua.create_function(hp)?),
            ("set_hp", lua.create_function(set_hp)?),
            ("listen", lua.create_function(listen)?),
            ("damage", lua.create_function(damage)?),
        ];
        lua.create_map(functions)
    }
}

pub struct Game {
    actors: Actors,
    instances: Vec<Table>,
    tick: Function,
    referee: Referee,
    env: Env,
}

impl Game {
    pub fn new() -> Result<Self> {
        let mut env = crate::new_env()?;
        let actor = |id| Actor { body: Cell::new(start(id).body), on_damaged: RefCell::default() };
        let actors = Actors((0..ACTORS).map(actor).collect());
        let chunk = env.load(Chunk::new(harness::FRAME_BY_INDEX).name("frame_by_index.lua"))?;
        let functions = actors.functions(&mut env)?;
        let (spawn, tick): (Function, Function) = chunk.call(&mut env, functions)?;
        let instance = |id| {
            let start = start(id);
            spawn.call(&mut env, (id, start.vx, start.vy, start.target))
        };
        let instances = (0..ACTORS).map(instance).collect::<lua_bridge::Result<_>>()?;
        Ok(Self { actors, instances, tick, referee: Referee::default(), env })
    }
}

impl Scenario for Game {
    fn run(&mut self, frames: i64) -> Result<()> {
        for _ in 0..frames {
            for instance in &self.instances {
                self.tick.run(&mut self.env, (instance, DT))?;
            }
        }
        Ok(())
    }

    fn check(&mut self, frames: i64) -> Result<()> {
        self.referee.check(frames, self.actors.0.iter().map(|actor| actor.body.get()))
    }
}
