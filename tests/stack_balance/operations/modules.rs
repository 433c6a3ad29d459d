//! Binding, dispatch, loaders, reloading and saving.

use super::*;

static HIT: Key = Key::new("hit");
static GREET: Key = Key::new("greet");

fn dispatch_params(lua: &mut Lua, object: Obj<Actor>, amount: i32) -> Result<Option<i32>> {
    hit_signature()?.with_buffer(|params| {
        params.set(0, object.erase())?;
        params.set(1, amount)?;
        let overridden = lua.dispatch_params(object, &HIT, params, false)?;
        overridden.then(|| params.get(2).copied()).transpose()
    })
}

fn spawn(lua: &mut Lua, module: &str) -> Result<Obj<Actor>> {
    lua.spawn_with(Actor::new(), Spawn::new().module(module)).map(|actor| tidy(lua, actor))
}

pub fn binding() -> Vec<Operation> {
    host! { |lua, s|
        "spawn: declared module": {
            let guard = lua.spawn(Guard::default())?;
            lua.module_of(tidy(lua, guard))
        } => Gives("Some(\"Hero\")");
        "spawn_with: child module": spawn(lua, "Child").and_then(|child| Actor::hit(child, lua, 8))
            => Gives("4");
        "spawn_with: missing module": spawn(lua, "Missing") => Fails(Runtime, "not found");
        "spawn_with: no table": spawn(lua, "Scalar") => Fails(Conversion, "table");
        "spawn_with: shadowed property": spawn(lua, "Shadow") => Fails(Usage, "hp");
        "add_binding_rule": {
            lua.add_binding_rule("Nobody*", "Hero");
            lua.bind_new(s.actor, None, Value::Nil)
        } => Gives("false");
        "bind_new": lua.bind_new(s.actor, Some("Hero"), 1) => Gives("true");
        "bind_new: released": lua.bind_new(s.dead, Some("Hero"), 1) => RELEASED;
        "bind": lua.bind(s.actor, "Hero", 7)?.get::<i32>(lua, "init") => Gives("7");
        "bind: already bound": lua.bind(s.hero, "Hero", 7) => Fails(Usage, "already bound");
        "bind: Initialize raises": lua.bind(s.actor, "Hero", "fail") => Fails(Runtime, "no start");
        "bind: bad init": lua.bind(s.actor, "Hero", u64::MAX) => Fails(Conversion, "out of range");
        "unbind": Ok((lua.unbind(s.hero)?, lua.unbind(s.hero)?)) => Gives("(true, false)");
        "unbind: Deinitialize raises": {
            lua.bind(s.actor, "Hero", "cling")?;
            lua.unbind(s.actor)
        } => Fails(Runtime, "no end");
        "unbind: released": lua.unbind(s.dead) => RELEASED;
        "destroy: bound": lua.destroy(s.hero) => DONE;
        "destroy: Deinitialize raises": {
            lua.bind(s.actor, "Hero", "cling")?;
            lua.destroy(s.actor)
        } => Reports("no end");
        "module_of: released": lua.module_of(s.dead) => RELEASED;
        "instance_of": Ok((lua.instance_of(s.hero)?.is_some(), lua.instance_of(s.actor)?))
            => Gives("(true, None)");
        "instance_of: released": lua.instance_of(s.dead) => RELEASED;
        "call_method: instance": lua.call_method::<String>(s.hero, "greet", "Bo")
            => Gives("\"hi Bo\"");
        "is_overridden": Ok((lua.is_overridden(s.hero, &HIT)?, lua.is_overridden(s.actor, &HIT)?))
            => Gives("(true, false)");
        "is_overridden: released": lua.is_overridden(s.dead, &HIT) => RELEASED;
        "dispatch: native": Actor::hit(s.actor, lua, 8) => Gives("8");
        "dispatch: override": Actor::hit(s.hero, lua, 8) => Gives("4");
        "dispatch: raises": Actor::hit(s.hero, lua, -1) => Fails(Runtime, "no hit");
        "dispatch: wrong result": Actor::hit(s.hero, lua, -2) => Fails(Conversion, "hit");
        "dispatch: no result": Actor::hit(s.hero, lua, -3) => Fails(Conversion, "hit");
        "dispatch: destroys itself": Actor::hit(s.hero, lua, -4) => Gives("0");
        "dispatch: released": Actor::hit(s.dead, lua, 1) => RELEASED;
        "dispatch: bad argument": lua.dispatch(s.hero, &GREET, u64::MAX, |_, _| Ok(()))
            => Fails(Conversion, "out of range");
        "dispatch_each": lua.dispatch_each(&[s.actor, s.dead, s.hero], |lua, it| Actor::hit(it, lua, 0).map(drop))
            => DONE;
        "dispatch_each: raises": lua.dispatch_each(&[s.hero], |lua, it| Actor::hit(it, lua, -1).map(drop))
            => Reports("no hit");
        "dispatch_params: native": dispatch_params(lua, s.actor, 8) => Gives("None");
        "dispatch_params: override": dispatch_params(lua, s.hero, 8) => Gives("Some(4)");
        "dispatch_params: raises": dispatch_params(lua, s.hero, -1) => Fails(Runtime, "no hit");
        "dispatch_params: wrong result": dispatch_params(lua, s.hero, -2)
            => Fails(Conversion, "hit");
    }
}

pub fn in_scripts() -> Vec<Operation> {
    scripts! {
        "Class": "return Class('Hero').Super == require 'Hero'" => Gives("true");
        "Class: missing parent": "Class('Missing')" => Fails(Runtime, "not found");
        "instance: fields": "hero.own = 1 hero.hp = 2 return hero.own, hero.Object.hp, hero.nope"
            => Gives("1, 2, nil");
        "instance: host method": "return hero:heal(1)" => Gives("101");
        "instance: bad value": "hero.hp = 'x'" => MISMATCH;
        "instance: Super": "return hero.Super" => Fails(Usage, "M.Super");
        "instance: Overridden": "return hero.Overridden.hit(hero, 8), hero.Object:hit(8)"
            => Gives("8, 4");
        "instance: released": "Destroy(hero) return hero.hp" => RELEASED;
        "Bridge.Bind": "return Bridge.Bind(a, 'Hero', 3).init" => Gives("3");
        "Bridge.Bind: Lua-owned": "return Bridge.Bind(Host.Actor(), 'Hero'):hit(8)" => Gives("4");
        "Bridge.Bind: already bound": "Bridge.Bind(hero, 'Hero')" => Fails(Usage, "already bound");
        "Bridge.Bind: no object": "Bridge.Bind({}, 'Hero')" => MISMATCH;
        "Bridge.Unbind": "Bridge.Unbind(hero) return hero.Object:hit(8)" => Gives("8");
        "Bridge.Unbind: released": "Bridge.Unbind(dead)" => RELEASED;
        "require in a script": "package.loaded.Scalar = nil return (require 'Scalar')"
            => Gives("5");
        "Bridge.Reload": "Bridge.Reload('Hero') return hero:hit(8)" => Gives("4");
        "Bridge.Reload: raises": "Bridge.Reload('Raising')" => Fails(Runtime, "no load");
        "module: metamethods": "return #hero, tostring(hero)" => Gives("3, \"hero\"");
        "Bridge.Reload: no name": "Bridge.Reload()" => MISMATCH;
    }
}

/// Loads `Walker` afresh, and then gives it a new source.
fn edit(lua: &mut Lua, source: &str) -> Result<Table> {
    let loaded: Table = lua.global::<Table>("package")?.get(lua, "loaded")?;
    loaded.set(lua, "Walker", Value::Nil)?;
    lua.set_source(
        "Walker",
        "local STEP = 1 return { t = {}, walk = function() return STEP end }",
    )?;
    let walker = lua.require("Walker")?;
    lua.set_source("Walker", source)?;
    lua.convert(walker)
}

const FASTER: &str = "local STEP = 2 return { t = { 1 }, walk = function() return STEP end }";
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stack_balance/scripts");

pub fn loading() -> Vec<Operation> {
    host! { |lua, s|
        "require": lua.require("Scalar") => Gives("5");
        "require: missing": lua.require("Missing") => Fails(Runtime, "not found");
        "require: syntax": lua.require("Broken") => Fails(Syntax, "Broken.lua:1:");
        "require: raises": lua.require("Raising") => Fails(Runtime, "no load");
        "require: loader fails": lua.require("Refused") => Fails(Host, "no access");
        "add_loader": {
            lua.add_loader(|_, name| Ok((name == "Six").then(|| "return 6".into())))?;
            lua.require("Six")
        } => Gives("6");
        "add_script_folder": {
            lua.add_script_folder(FOLDER)?;
            lua.require("OnDisk")
        } => Gives("\"on disk\"");
        "watch_scripts": {
            lua.add_script_folder(FOLDER)?;
            Ok(lua.watch_scripts()?.poll(lua).len())
        } => Gives("0");
        "reload": {
            let walker = edit(lua, FASTER)?;
            lua.reload("Walker")?;
            walker.call::<i32>(lua, "walk", ())
        } => Gives("2");
        "reload: syntax": {
            edit(lua, "return return")?;
            lua.reload("Walker")
        } => Fails(Syntax, "Walker.lua:1:");
        "reload: raises": { edit(lua, "Leaked = 1 Fail()")?; lua.reload("Walker") } => FAILED;
        "reload: raises after adding a listener": {
            edit(lua, "Host.Actor().on_hit:Add(function() end) Fail()")?;
            lua.reload("Walker")
        } => FAILED;
        "reload: a module that was put back": {
            let walker = edit(lua, FASTER)?;
            lua.exec("local old = require 'Walker' package.loaded.Walker = nil require 'Walker' package.loaded.Walker = old")?;
            lua.reload("Walker")?;
            walker.call::<i32>(lua, "walk", ())
        } => Gives("2");
        "reload: panics": { edit(lua, "Panic()")?; lua.reload("Walker") } => Panics;
        "reload_changed": {
            edit(lua, FASTER)?;
            lua.reload_changed().into_iter().map(|(name, outcome)| outcome.map(|_| name)).collect::<Result<Vec<_>>>()
        } => Gives("[\"Walker\"]");
    }
}

/// Saves a new actor, and restores the save to another once it has been through `edit`.
fn save_and_restore(lua: &mut Lua, edit: fn(&mut Vec<u8>)) -> Result<Option<String>> {
    let actor = spawn(lua, "Child")?;
    let id = (0..).find(|&id| lua.find_by_save_id(id).is_none()).unwrap();
    lua.set_save_id(actor, id)?;
    let mut save = lua.save(&lua_bridge::Saving::new().only([actor]))?.bytes;
    lua.destroy(actor)?;
    let again = lua.spawn_with(Actor::new(), Spawn::new().unbound())?;
    let again = tidy(lua, again);
    edit(&mut save);
    lua.set_save_id(again, id).and_then(|()| lua.restore(&save, &lua_bridge::Saving::new()))?;
    lua.module_of(again)
}

pub fn saving() -> Vec<Operation> {
    host! { |lua, s|
        "save, restore": save_and_restore(lua, |_| {}) => Gives("Some(\"Child\")");
        "restore: damaged": save_and_restore(lua, |save| save.push(0)) => Fails(Conversion, "damaged");
        "save: no id": lua.save(&lua_bridge::Saving::new().only([s.actor])) => Fails(Conversion, "no id");
        "set_save_id: released": lua.set_save_id(s.dead, 1) => Fails(Released, "released");
        "Bridge.Save, Bridge.Restore": lua.eval::<i32>("return Bridge.Restore(Bridge.Save { { 5 }, math })[1][1]")
            => Gives("5");
        "Bridge.Save: a closure": lua.exec("Bridge.Save { { function() end } }") => Fails(Conversion, "[1][1]");
    }
}
