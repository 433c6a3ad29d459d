//! `Host.Rig`: what the driver needs the host to do.

use std::mem::offset_of;

use lua_bridge::{ConstantDef, Error, Function, FunctionDef, HookOn, Lua, Obj, Operator};
use lua_bridge::{PropertyDef, Result, Spawn, Table, Type, TypeDef, Value, Variadic, export};

use super::host::{Barrel, Boss, Fleet, Hero, Ship, Unit};
use super::{Transcript, note};

struct Rig;

#[export(library)]
impl Rig {
    fn spawn(lua: &mut Lua, kind: u8, id: i32) -> Result<Value> {
        let hero = || Hero { mana: 5, unit: Unit::new(id) };
        let object = match kind % 7 {
            0 => lua.spawn(Unit::new(id))?.erase(),
            1 => lua.spawn(hero())?.erase(),
            2 => lua.spawn(Boss { rage: 9, hero: hero() })?.erase(),
            3 => lua.spawn(Barrel::default())?.erase(),
            4 => lua.spawn_with(hero(), Spawn::new().shared())?.erase(),
            5 => return lua.create_object(hero()).and_then(|root| lua.convert(root)),
            _ => {
                // This moves the other ships.
                lua.data_mut::<Fleet>()?.insert(0, Ship { key: id as u64, unit: Unit::new(id) });
                lua.expose::<Ship>(id as u64, Spawn::new())?.erase()
            }
        };
        lua.convert(object)
    }

    fn destroy(lua: &mut Lua, object: Obj) -> Result<()> {
        lua.destroy(object)
    }

    /// Removes the oldest ship without a word to the `Env`.
    fn sink(lua: &mut Lua) -> Result<()> {
        lua.data_mut::<Fleet>().map(|fleet| drop(fleet.pop()))
    }

    /// The object as the host sees it.
    fn state(lua: &mut Lua, object: Obj) -> Result<String> {
        if let Some(hero) = lua.downcast::<Hero>(object)? {
            return Ok(format!("{:?}", lua.get(hero)?));
        }
        if let Some(unit) = lua.downcast::<Unit>(object)? {
            return Ok(format!("{:?}", lua.get_mut(unit)?));
        }
        let barrel = lua.downcast::<Barrel>(object)?;
        Ok(format!("{:?}", barrel.map(|it| lua.get(it)).transpose()?))
    }

    fn get(lua: &mut Lua, table: Table, key: Value) -> Result<Value> {
        table.get(lua, key)
    }

    fn set(lua: &mut Lua, table: Table, key: Value, value: Value) -> Result<()> {
        table.set(lua, key, value)
    }

    fn raw_set(lua: &mut Lua, table: Table, key: Value, value: Value) -> Result<()> {
        table.raw_set(lua, key, value)
    }

    fn copy_metatable(lua: &mut Lua, to: Table, from: Table) -> Result<()> {
        let metatable = from.metatable(lua)?;
        to.set_metatable(lua, metatable.as_ref())
    }

    fn call_method(lua: &mut Lua, on: Value, name: Value, with: Value) -> Result<Variadic<Value>> {
        lua.call_method(on, name, with).map_err(traced)
    }

    fn call(lua: &mut Lua, function: Function, with: Variadic<Value>) -> Result<Variadic<Value>> {
        function.call(lua, with).map_err(traced)
    }

    fn hit(lua: &mut Lua, unit: Obj<Unit>, amount: i32) -> Result<i32> {
        Unit::hit(unit, lua, amount).map_err(traced)
    }

    fn set_source(lua: &mut Lua, module: String, source: String) -> Result<()> {
        lua.set_source(&module, source)
    }

    /// Gives a type one more member, which may hide an inherited one, or an operator.
    fn extend(lua: &mut Lua, class: String, name: String, kind: u8) -> Result<()> {
        let def = TypeDef::extension(&class);
        let operator = FunctionDef::new("late", move |_: Value, other: Value| (other, kind));
        let def = match kind % 6 {
            0 => def.property(PropertyDef::getter(name, move |_: &Unit| kind)),
            1 => def.function(FunctionDef::method(name, move |_: &Unit| kind)),
            2 => def.constant(ConstantDef::new(name, kind)),
            3 => {
                let (ty, offset) = (Type::of::<i64>(), offset_of!(Hero, mana));
                // SAFETY: a `Hero` has such a field there.
                let mana = unsafe { PropertyDef::at_offset(name, ty, offset) };
                TypeDef::extension_of::<Hero>().property(mana)
            }
            _ => {
                let all = [Operator::Neg, Operator::Add, Operator::Mul, Operator::Div];
                def.operator(all[usize::from(kind / 6) % all.len()], operator)
            }
        };
        lua.define(def).map(drop)
    }

    /// Notes each event, and calls `meddle` at the third.
    fn hook(lua: &mut Lua, events: u8, meddle: Function) {
        let events = [HookOn::Lines, HookOn::Calls, HookOn::LinesAndCalls][usize::from(events % 3)];
        let mut seen = 0;
        lua.set_hook(events, move |lua, event| {
            note(lua.data::<Transcript>()?, format!("hook {event:?}"));
            seen += 1;
            if seen == 3 { meddle.call(lua, ()) } else { Ok(()) }
        });
    }

    fn unhook(lua: &mut Lua) {
        lua.remove_hook();
    }
}

/// Puts the kind and the traceback into the message, which is all that a script gets.
fn traced(error: Error) -> Error {
    Error::host(format!("{:?}: {error:#}", error.kind()))
}
