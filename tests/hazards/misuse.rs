//! Safe Rust that breaks the contract of a hidden or raw item gets an error, and nothing worse.

use std::any::TypeId;

use lua_bridge::__private::{Export, inventory};
use lua_bridge::{ErrorKind::*, *};

use crate::support::*;

/// Leaves a value on the stack whenever it is converted.
#[derive(Clone)]
struct Litters(i64);

impl IntoLua for Litters {
    fn into_lua(self, lua: &mut Lua) -> Result<Value> {
        lua.push_to_stack("litter").map(|()| Value::Integer(self.0))
    }
}

impl FromLua for Litters {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        lua.push_to_stack("litter")?;
        lua.convert(value).map(Self)
    }
}

#[test]
fn what_a_conversion_or_callback_leaves_on_the_stack_is_no_argument_or_result() -> Result<()> {
    let mut env = open()?;
    env.exec("function same(...) return ... end")?;
    assert_eq!(env.call::<Variadic<i64>>("same", (Litters(1), 2))?.0, [1, 2]);
    assert_eq!(env.convert::<Vec<i64>>(vec![Litters(1), Litters(2)])?, [1, 2]);

    env.register("second", |_: Litters, second: Option<String>| second)?;
    assert_eq!(env.eval::<Option<String>>("return second(1)")?, None);

    let ty = Type::converted(Shape::Any, None, Litters::from_lua, Litters::into_lua);
    let signature = Signature::new([
        ParamDef::new("number", ty, Mode::InOut),
        ParamDef::new("text", Type::of::<Option<String>>(), Mode::InOut),
    ])?;
    let litter = |lua: &mut Lua, _: &mut ParamBuffer| lua.push_to_stack("litter");
    env.define_function(FunctionDef::dynamic("Litter", &signature, litter))?;
    let results: Variadic<Value> = env.eval("return Host.Litter(1)")?;
    assert_eq!(results.0, [Value::Integer(1), Value::Nil]);
    Ok(())
}

#[derive(Debug)]
struct Small;
struct Large(#[allow(dead_code, reason = "only its size matters")] [u64; 64]);

inventory::submit! {
    Export::Type("Mislabelled", TypeId::of::<Small>, || TypeDef::class::<Large>("Mislabelled"))
}

#[test]
fn an_export_that_describes_another_type_is_refused() -> Result<()> {
    let mut env = open()?;
    fails(env.spawn(Small), Definition, "another type");
    fails(env.spawn(Small), Definition, "");
    Ok(())
}

#[test]
fn what_a_retain_hook_leaves_on_the_stack_is_not_taken_for_the_object() -> Result<()> {
    struct Counted;
    let mut env = open()?;
    let litter = |lua: &mut Lua, _: Obj| lua.push_to_stack(1).unwrap();
    env.define(TypeDef::class::<Counted>("Counted").counted(litter, litter))?;
    let object = env.spawn_with(Counted, Spawn::new().shared())?;
    let root = env.root(object)?;
    env.collect_garbage()?;
    assert_eq!((env.referenced(), env.stack_height()), (vec![root.obj().erase()], 0));
    Ok(())
}
