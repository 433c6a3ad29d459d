//! The host of `natural_frame.lua`, which plays the game of `harness/src/frame.rs`.
//!
//! The host's part of an actor is a userdata, and `fighter.lua` wraps it in a table for the
//! script's part. That takes half the crossings of a userdata that holds both. `Tick` is looked up
//! once.

use std::cell::{Cell, RefCell};

use harness::frame::{ACTORS, Body, DT, Referee, start};
use harness::{Result, Scenario};
use mlua::{AnyUserData, Error, Function, Lua, ObjectLike, Table, UserData, UserDataMethods};

use crate::kept::{KeptFunction, KeptTable, handle};

/// Its fields are cells, because a listener sets `hp` while `damage` borrows the fighter.
struct Fighter {
    body: Cell<Body>,
    /// Each listener, after its owner.
    on_damaged: RefCell<Vec<(KeptTable, KeptFunction)>>,
}

impl Fighter {
    fn new(body: Body) -> Self {
        Self { body: Cell::new(body), on_damaged: RefCell::default() }
    }
}

impl UserData for Fighter {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("x", |_, this, ()| Ok(this.body.get().x));
        methods.add_method("y", |_, this, ()| Ok(this.body.get().y));
        methods.add_method("hp", |_, this, ()| Ok(this.body.get().hp));
        methods.add_method("set_x", |_, this, x| {
            this.body.update(|body| Body { x, ..body });
            Ok(())
        });
        methods.add_method("set_y", |_, this, y| {
            this.body.update(|body| Body { y, ..body });
            Ok(())
        });
        methods.add_method("set_hp", |_, this, hp| {
            this.body.update(|body| Body { hp, ..body });
            Ok(())
        });
        methods.add_method("listen", |_, this, (owner, listener)| {
            this.on_damaged.try_borrow_mut().map_err(Error::runtime)?.push((owner, listener));
            Ok(())
        });
        methods.add_method("damage", |lua, this, amount: i64| {
            let listeners = this.on_damaged.borrow();
            listeners.iter().try_for_each(|(owner, listener)| {
                handle::<Function>(lua, listener)?.call::<()>((owner, amount))
            })
        });
    }
}

pub struct Game {
    instances: Vec<KeptTable>,
    tick: Function,
    referee: Referee,
    lua: Lua,
}

impl Game {
    pub fn new() -> Result<Self> {
        let lua = crate::new_lua();
        let prelude = lua.load(include_str!("fighter.lua")).set_name("@fighter.lua");
        let binder: Function = prelude.call(Fighter::new(start(0).body))?;
        let module: Table =
            lua.load(harness::NATURAL_FRAME).set_name("@natural_frame.lua").eval()?;
        let bind: Function = binder.call(&module)?;
        let instance = |index| bind.call(Fighter::new(start(index).body));
        let instances: Vec<KeptTable> = (0..ACTORS).map(instance).collect::<mlua::Result<_>>()?;
        for (instance, start) in instances.iter().zip((0..).map(start)) {
            handle::<Table>(&lua, instance)?
                .call_method::<()>("Aim", (start.vx, start.vy, &instances[start.target]))?;
        }
        Ok(Self { instances, tick: module.get("Tick")?, referee: Referee::default(), lua })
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
        let body = |instance| {
            let object: AnyUserData = handle::<Table>(&self.lua, instance)?.get("Object")?;
            object.borrow_scoped(|fighter: &Fighter| fighter.body.get())
        };
        let bodies: mlua::Result<Vec<_>> = self.instances.iter().map(body).collect();
        self.referee.check(frames, bodies?)
    }
}
