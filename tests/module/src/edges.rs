//! Modules that try what a guest in another's state may not, or must get right.

use std::cell::RefCell;
use std::time::Duration;

use lua_bridge::{
    Class, Completion, Env, Error, Function, HookOn, Lua, Obj, Pending, Result, Table, export,
};

/// Says when it is dropped.
#[derive(Class)]
struct Noisy {
    name: String,
    ballast: Vec<u8>,
}

#[export]
impl Noisy {
    #[lua(constructor)]
    fn new(name: String, #[lua(default = 0)] size: usize) -> Self {
        Self { name, ballast: vec![1; size] }
    }

    fn shout(&self) -> String {
        self.name.to_uppercase()
    }
}

impl Drop for Noisy {
    fn drop(&mut self) {
        if !self.name.is_empty() {
            println!("dropped {}", self.name);
        }
    }
}

thread_local! {
    /// A handle that outlives its state.
    static KEPT: RefCell<Option<Table>> = const { RefCell::new(None) };
}

#[export]
fn keep(table: Table) {
    KEPT.set(Some(table));
}

#[export]
fn explode() {
    std::panic::resume_unwind(Box::new("boom"));
}

#[export]
fn call(lua: &mut Lua, function: Function) -> Result<()> {
    function.call(lua, ())
}

#[export]
fn destroy(lua: &mut Lua, noisy: Obj<Noisy>) -> Result<()> {
    lua.destroy(noisy)
}

#[export]
fn wait(lua: &mut Lua) -> Result<Pending<()>> {
    let (pending, completion) = lua.wait()?;
    lua.set_data::<Option<Completion<()>>>(Some(completion));
    Ok(pending)
}

#[export]
fn drop_completion(lua: &mut Lua) {
    lua.set_data::<Option<Completion<()>>>(None);
}

#[export]
fn used_memory(lua: &mut Lua) -> usize {
    lua.used_memory()
}

#[export]
fn hook_lines(lua: &mut Lua) {
    lua.set_hook(HookOn::Lines, |_, _| Ok(()));
}

#[export]
fn attempt(lua: &mut Lua, what: String) -> Result<()> {
    match &*what {
        "env" => Env::new().map(drop),
        "time limit" => lua.set_time_limit(Some(Duration::from_secs(1))),
        "cancel" => lua.cancel_handle().map(drop),
        "reload" => lua.reload("edges").map(drop),
        "source" => lua.set_source("a", "return 1"),
        _ => {
            lua.set_memory_limit(Some(1));
            Ok(())
        }
    }
}

#[lua_bridge::module(builder = Env::builder().on_warn(|text| println!("{}", String::from_utf8_lossy(text))))]
fn edges(_: &mut Lua, _: Table) -> Result<()> {
    Ok(())
}

#[lua_bridge::module(name = "edges.sandboxed", builder = Env::builder().sandbox())]
fn sandboxed(_: &mut Lua, _: Table) -> Result<()> {
    Ok(())
}

#[lua_bridge::module(name = "edges.reloading", builder = Env::builder().hot_reload())]
fn reloading(_: &mut Lua, _: Table) -> Result<()> {
    Ok(())
}

#[lua_bridge::module(name = "edges.failing")]
fn failing(_: &mut Lua, _: Table) -> Result<()> {
    Err(Error::host("no licence"))
}

#[lua_bridge::module(name = "edges.panicking")]
fn panicking(_: &mut Lua, _: Table) -> Result<()> {
    explode();
    Ok(())
}
