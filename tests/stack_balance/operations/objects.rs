//! Types and objects, as the host handles them.

use std::sync::atomic::{AtomicU32, Ordering};

use super::*;
use crate::probes::Tracked;

fn unused_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("Fresh{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn resolve(name: &str) -> Result<Option<TypeDef>> {
    match name {
        "Lazy" => Ok(Some(TypeDef::library(name).constant(ConstantDef::new("ONE", 1)))),
        "Unreadable" => Err(Error::host("no reflection")),
        _ => Ok(None),
    }
}

fn with_amount<R>(
    lua: &mut Lua,
    body: impl FnOnce(&mut Lua, &mut ParamBuffer) -> Result<R>,
) -> Result<R> {
    hit_signature()?.with_buffer(|params| body(lua, params))
}

pub fn types() -> Vec<Operation> {
    host! { |lua, s|
        "define": boxed_class(lua).and_then(|ty| lua.type_def(ty)).map(|def| def.category())
            => Gives("Class");
        "define: exported already":
            Ok(lua.define(<Guard as Class>::definition())? == lua.type_of::<Guard>()?)
            => Gives("true");
        "define: extension":
            lua.define(TypeDef::extension("Actor").function(FunctionDef::new(unused_name(), || 1))).map(drop)
            => DONE;
        "define: name taken": lua.define(TypeDef::library("Actor"))
            => Fails(Definition, "duplicate");
        "define: unknown target": lua.define(TypeDef::extension("Nothing"))
            => Fails(Unknown, "Nothing");
        "define_function": lua.define_function(FunctionDef::new(unused_name(), || 1)) => DONE;
        "define_function: name taken": lua.define_function(FunctionDef::new("Repeat", || 1))
            => Fails(Definition, "duplicate");
        "create_function_from":
            lua.create_function_from(&FunctionDef::new("f", |x: i32| x).param_names(["x"]).default("x", 4))?.call::<i32>(lua, ())
            => Gives("4");
        "create_function_from: malformed":
            lua.create_function_from(&FunctionDef::new("f", || ()).default("x", 4))
            => Fails(Definition, "x");
        "add_type_resolver": {
            lua.add_type_resolver(resolve);
            lua.eval::<i32>("return Host.Lazy.ONE")
        } => Gives("1");
        "add_type_resolver: fails": {
            lua.add_type_resolver(resolve);
            lua.find_type("Unreadable")
        } => Fails(Host, "no reflection");
        "find_type": Ok(lua.find_type("Barrel")? == Some(lua.type_of::<Barrel>()?))
            => Gives("true");
        "find_type: none": lua.find_type("Nothing") => Gives("None");
        "type_of: unknown": lua.type_of::<std::fs::File>() => Fails(Unknown, "File");
        "type_def: stale": lua.type_def(HostType::from_bits([0, 0])) => Fails(Usage, "");
        "base_type": {
            let guard = lua.type_of::<Guard>()?;
            Ok(lua.base_type(guard)? == Some(lua.class_of(s.actor)?))
        } => Gives("true");
        "HostType: to Lua and back": {
            let ty = lua.type_of::<Guard>()?;
            Ok(lua.convert::<HostType>(ty)? == ty)
        } => Gives("true");
        "HostType: wrong value": lua.convert::<HostType>(&s.plain) => MISMATCH;
        "write_stubs": lua.write_stubs(tempfile::tempdir()?) => DONE;
        "write_stubs: no folder":
            lua.write_stubs(tempfile::NamedTempFile::new()?.path().join("stubs"))
            => Fails(Io, "stubs");
        "set_param":
            with_amount(lua, |lua, params| { lua.set_param(params, 1, 3.0)?; lua.param::<f64>(params, 1) })
            => Gives("3.0");
        "set_param: wrong type": with_amount(lua, |lua, params| lua.set_param(params, 1, "x"))
            => MISMATCH;
        "set_param: no such": with_amount(lua, |lua, params| lua.set_param(params, 9, 1))
            => Fails(Usage, "9");
        "param: not set": with_amount(lua, |lua, params| lua.param::<i32>(params, 1))
            => Fails(Usage, "amount");
    }
}

/// A class whose objects are boxed `Tracked` values that Lua frees.
fn boxed_class(lua: &mut Lua) -> Result<HostType> {
    // SAFETY: only boxes of this type are adopted.
    let delete = |address: *mut u8| drop(unsafe { Box::from_raw(address.cast::<(Tracked, u8)>()) });
    let def = || TypeDef::class::<(Tracked, u8)>("Boxed").deleter(delete);
    lua.find_type("Boxed")?.map_or_else(|| lua.define(def()), Ok)
}

/// Adopts a barrel for the length of `body`.
fn with_adopted<R>(
    lua: &mut Lua,
    options: Spawn,
    body: fn(&mut Lua, Obj, *mut u8) -> Result<R>,
) -> Result<R> {
    let mut barrel = Barrel { litres: 3 };
    let (class, address) = (lua.type_of::<Barrel>()?, (&raw mut barrel).cast());
    // SAFETY: the barrel is destroyed before it goes out of scope.
    let object = unsafe { lua.adopt(class, address, options) }?;
    let result = body(lua, object, address);
    lua.destroy(object)?;
    result
}

fn litres(lua: &mut Lua, barrel: impl IntoLua) -> Result<i32> {
    lua.call("Litres", barrel)
}

fn expose(lua: &mut Lua, id: u64) -> Result<Obj<Barrel>> {
    lua.expose(id, Spawn::new()).map(|barrel| tidy(lua, barrel))
}

pub fn objects() -> Vec<Operation> {
    host! { |lua, s|
        "spawn": {
            let actor = lua.spawn(Actor::new())?;
            lua.get(tidy(lua, actor)).map(|it| it.hp)
        } => Gives("100");
        "spawn: no class": lua.spawn(Tracked::new()) => Fails(Unknown, "Tracked");
        "spawn: a struct": lua.spawn(Point::default()) => Fails(Usage, "not a class");
        "spawn_with: shared": {
            let actor = lua.spawn_with(Actor::new(), Spawn::new().shared()).map(|it| tidy(lua, it))?;
            let _held = lua.root(actor)?;
            Ok((lua.ownership_of(actor)?, lua.is_referenced(actor), lua.referenced().contains(&actor.erase())))
        } => Gives("(Shared, true, true)");
        "trace": {
            let actor = lua.spawn_with(Actor::new(), Spawn::new().shared()).map(|it| tidy(lua, it))?;
            let (_held, mut is_reached) = (lua.root(actor)?, false);
            lua.trace(|_, reached| {
                is_reached |= reached.contains(&actor.erase());
                Ok(reached.to_vec())
            })?;
            Ok(is_reached)
        } => Gives("true");
        "trace: the marker fails": lua.trace(|_, _| Err(Error::host("no marks"))) => Fails(Host, "no marks");
        "create_object": {
            let root = lua.create_object(Actor::new())?;
            lua.ownership_of(root.obj())
        } => Gives("Lua");
        "create_object: bound": {
            let root = lua.create_object(Guard::default())?;
            lua.module_of(root.obj())
        } => Gives("Some(\"Hero\")");
        "set_heap_size": lua.set_heap_size(s.actor, 100) => DONE;
        "set_heap_size: released": lua.set_heap_size(s.dead, 100) => RELEASED;
        "create_object: no class": lua.create_object(Tracked::new()) => Fails(Unknown, "Tracked");
        "destroy": lua.destroy(s.actor).map(|()| lua.is_alive(s.actor)) => Gives("false");
        "destroy: Lua-owned": {
            let root = lua.create_object(Actor::new())?;
            lua.destroy(root.obj())
        } => DONE;
        "destroy: released": lua.destroy(s.dead) => RELEASED;
        "destroy: foreign": lua.destroy(foreign::<Obj>("return Host.Actor()")) => FOREIGN;
        "get: released": lua.get(s.dead).map(drop) => RELEASED;
        "get_mut": lua.get_mut(s.actor).map(|it| it.hp) => Gives("100");
        "get_mut: released": lua.get_mut(s.dead).map(drop) => RELEASED;
        "downcast":
            Ok((lua.downcast::<Actor>(s.actor.erase())?.is_some(), lua.downcast::<Guard>(s.actor)?))
            => Gives("(true, None)");
        "downcast: released": lua.downcast::<Actor>(s.dead) => RELEASED;
        "class_of: null": lua.class_of(Obj::NULL) => Fails(Usage, "");
        "address_of: wrong class": {
            let class = lua.type_of::<Guard>()?;
            lua.address_of(s.actor, class)
        } => MISMATCH;
        "root": lua.root(s.actor).map(|root| root.clone().obj() == s.actor) => Gives("true");
        "root: released": lua.root(s.dead) => RELEASED;
        "Obj: to Lua and back": lua.convert::<Obj<Actor>>(s.hero).map(|it| it == s.hero)
            => Gives("true");
        "Obj: wrong class": lua.convert::<Obj<Guard>>(s.actor) => MISMATCH;
        "Obj: released": lua.convert::<Obj>(s.dead) => RELEASED;
        "Root: from Lua":
            lua.convert::<Root<Actor>>(Actor::new()).and_then(|root| lua.ownership_of(root.obj()))
            => Gives("Lua");
        "leak_report":
            Ok(lua.leak_report().classes.iter().any(|it| it.class == "Actor" && it.bound > 0))
            => Gives("true");
        "adopt": with_adopted(lua, Spawn::new(), |lua, barrel, _| litres(lua, barrel))
            => Gives("3");
        "adopt: binding fails": with_adopted(lua, Spawn::new().module("Raising"), |_, _, _| Ok(()))
            => Fails(Runtime, "no load");
        "adopt: null": {
            let class = lua.type_of::<Barrel>()?;
            // SAFETY: a null address is refused.
            unsafe { lua.adopt(class, std::ptr::null_mut(), Spawn::new()) }
        } => Fails(Usage, "null");
        "find_by_address": with_adopted(lua, Spawn::new(), |lua, barrel, address| {
            let class = lua.class_of(barrel)?;
            Ok(lua.find_by_address(class, address)? == Some(barrel) && lua.address_of(barrel, class)? == address)
        }) => Gives("true");
        "adopt_owned": {
            let class = boxed_class(lua)?;
            // SAFETY: the box is of the class's type, and Lua's from now on.
            let root = unsafe { lua.adopt_owned(class, Box::into_raw(Box::new((Tracked::new(), 0_u8))).cast()) }?;
            lua.ownership_of(root.obj())
        } => Gives("Lua");
        "expose": {
            let barrel = expose(lua, 0)?;
            lua.lend(&mut Depot(vec![Barrel { litres: 5 }]), |lua| litres(lua, barrel))
        } => Gives("5");
        "expose: nothing lent": expose(lua, 0).and_then(|barrel| litres(lua, barrel))
            => Fails(Usage, "lent");
        "expose: gone from its world": {
            let barrel = expose(lua, 0)?;
            lua.lend(&mut Depot(vec![]), |lua| litres(lua, barrel))
        } => RELEASED;
        "expose: no locator": lua.expose::<Actor>(1, Spawn::new()) => Fails(Usage, "locator");
        "expose_as": {
            let class = lua.type_of::<Barrel>()?;
            let barrel = lua.expose_as(class, 7, Spawn::new())?;
            lua.id_of(tidy(lua, barrel))
        } => Gives("Some(7)");
        "find_by_id": {
            let barrel = expose(lua, 4)?;
            Ok(lua.find_by_id(lua.class_of(barrel)?, 4)? == Some(barrel.erase()))
        } => Gives("true");
    }
}
