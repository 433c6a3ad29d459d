//! The host of the `frame` game, whose rules are at the top of `harness/src/frame.rs`.
//!
//! It takes mlua's cheapest crossings: scripts name actors by index and call plain functions that
//! carry both coordinates, which avoids userdata, and `Tick` is looked up once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use harness::frame::{ACTORS, Body, DT, Referee, start};
use harness::{Result, Scenario};
use mlua::{Error, FromLuaMulti, Function, IntoLuaMulti, Lua, Table};

use crate::kept::{KeptFunction, KeptTable, handle};

struct Actor {
    body: Cell<Body>,
    /// Each listener, after its owner.
    on_damaged: RefCell<Vec<(KeptTable, KeptFunction)>>,
}

pub struct Game {
    actors: Rc<[Actor]>,
    instances: Vec<KeptTable>,
    tick: Function,
    referee: Referee,
    _lua: Lua,
}

fn find(actors: &[Actor], id: usize) -> mlua::Result<&Actor> {
    actors.get(id).ok_or_else(|| Error::runtime("unknown actor"))
}

/// The functions that `frame_by_index.lua` takes from its host.
fn host_functions(lua: &Lua, actors: &Rc<[Actor]>) -> mlua::Result<Table> {
    fn function<A: FromLuaMulti, R: IntoLuaMulti>(
        lua: &Lua,
        actors: &Rc<[Actor]>,
        body: impl Fn(&[Actor], A) -> mlua::Result<R> + 'static,
    ) -> mlua::Result<Function> {
        let actors = actors.clone();
        lua.create_function(move |_, arguments| body(&actors, arguments))
    }

    let position = function(lua, actors, |actors, id| {
        let Body { x, y, .. } = find(actors, id)?.body.get();
        Ok((x, y))
    })?;
    let set_position = function(lua, actors, |actors, (id, x, y)| {
        find(actors, id)?.body.update(|body| Body { x, y, ..body });
        Ok(())
    })?;
    let hp = function(lua, actors, |actors, id| Ok(find(actors, id)?.body.get().hp))?;
    let set_hp = function(lua, actors, |actors, (id, hp)| {
        find(actors, id)?.body.update(|body| Body { hp, ..body });
        Ok(())
    })?;
    let listen = function(lua, actors, |actors, (id, owner, listener)| {
        let listeners = find(actors, id)?.on_damaged.try_borrow_mut();
        listeners.map_err(Error::runtime)?.push((owner, listener));
        Ok(())
    })?;
    let actors = actors.clone();
    let damage = lua.create_function(move |lua, (id, amount): (usize, i64)| {
        let listeners = find(&actors, id)?.on_damaged.borrow();
        listeners.iter().try_for_each(|(owner, listener)| {
            handle::<Function>(lua, listener)?.call::<()>((owner, amount))
        })
    })?;
    lua.create_table_from([
        ("position", position),
        ("set_position", set_position),
        ("hp", hp),
        ("set_hp", set_hp),
        ("listen", listen),
        ("damage", damage),
    ])
}

impl Game {
    pub fn new() -> Result<Self> {
        let lua = crate::new_lua();
        let actor = |id| Actor { body: Cell::new(start(id).body), on_damaged: RefCell::default() };
        let actors: Rc<[Actor]> = (0..ACTORS).map(actor).collect();
        let chunk = lua.load(harness::FRAME_BY_INDEX).set_name("@frame_by_index.lua");
        let (spawn, tick): (Function, Function) = chunk.call(host_functions(&lua, &actors)?)?;
        let instance = |id| {
            let start = start(id);
            spawn.call((id, start.vx, start.vy, start.target))
        };
        let instances = (0..ACTORS).map(instance).collect::<mlua::Result<_>>()?;
        Ok(Self { actors, instances, tick, referee: Referee::default(), _lua: lua })
    }
}

impl Scenario for Game {
    fn run(&mut self, frames: i64) -> Result<()> {
        for _ in 0..frames {
            for instance in &self.instances {
                self.tick.call::<()>((instance, DT))?;
            }
        }
        Ok(())
    }

    fn check(&mut self, frames: i64) -> Result<()> {
        self.referee.check(frames, self.actors.iter().map(|actor| actor.body.get()))
    }
}
