//! Puts the operators that the host declares into metatables.

use std::rc::Rc;

use super::meta::Meta;
use crate::error::Result;
use crate::object::calls::overloads::takes_all;
use crate::object::objects::access::{is_known_dead, is_readable};
use crate::object::objects::convert::object_at;
use crate::object::values::parts::values_equal;
use crate::object::values::text::object_to_string;
use crate::object::{KEY, SELF};
use crate::reflect::{Category, FunctionDef, Member, Operator, TypeDef};
use crate::value::{Push, call_pushed};
use crate::vm::{
    At, Callable, Lua, Next, StackIndex, block_at, c_function, push_callable, push_closure,
};

/// The nearest definition that declares an operator for a type, and its index in `operators()`.
pub(super) fn nearest_operator(meta: &Meta, operator: Operator) -> Option<(Rc<TypeDef>, usize)> {
    meta.ancestors().map(|(it, _)| it.def()).find_map(|def| {
        let index = def.operators().iter().position(|it| it.0 == operator)?;
        Some((def, index))
    })
}

/// Sets the operators of some ancestors. They are listed nearest first, and the nearest wins.
pub(super) fn inherit_operators(
    lua: &mut Lua,
    metatable: StackIndex,
    ancestors: Vec<&Meta>,
) -> Result<()> {
    ancestors.iter().rev().try_for_each(|it| set_operators(lua, metatable, &it.def()))
}

pub(super) fn set_operators(lua: &mut Lua, metatable: StackIndex, def: &TypeDef) -> Result<()> {
    let is_class = def.category() == Category::Class;
    for (operator, function) in def.operators() {
        let declared =
            function.callable(format!("{}.{}", def.name(), operator.metamethod()), false);

        match operator {
            Operator::Eq if is_class || function.is_overloaded() => {
                let function = function.clone();
                push_callable(
                    lua,
                    Callable::forwarding(vec![declared], move |lua| equal(lua, &function)),
                )?;
            }
            Operator::Eq => {
                push_callable(lua, declared)?;
                let declared = lua.top();
                push_closure(lua, c_function(struct_equal), &[declared.into()])?;
                lua.replace(declared);
            }
            Operator::ToString if is_class => {
                push_callable(lua, Callable::forwarding(vec![declared], to_string))?
            }
            Operator::Close if is_class => {
                push_callable(lua, Callable::forwarding(vec![declared], close))?
            }
            _ => push_callable(lua, declared)?,
        }
        lua.raw_set_field(metatable, operator_key(*operator))?;
    }
    Ok(())
}

/// The operator that the host declared, for the three functions below that guard it.
const DECLARED: Next = Next::Call(0);

fn equal(lua: &mut Lua, declared: &FunctionDef) -> Result<Next> {
    if !is_dead_at(lua, SELF)? && !is_dead_at(lua, KEY)? && takes_all(lua, declared)? {
        return Ok(DECLARED);
    }
    values_equal(lua, SELF, KEY)?.push_onto(lua).map(|()| Next::Return(1))
}

fn to_string(lua: &mut Lua) -> Result<Next> {
    match object_at(lua, SELF)?.is_some_and(|object| is_readable(lua, object)) {
        true => Ok(DECLARED),
        false => object_to_string(lua).map(Next::Return),
    }
}

fn close(lua: &mut Lua) -> Result<Next> {
    Ok(if is_dead_at(lua, SELF)? { Next::Return(0) } else { DECLARED })
}

fn is_dead_at(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    Ok(object_at(lua, at)?.is_some_and(|object| is_known_dead(lua, object)))
}

/// Lua looks for a metamethod only in the metatable, so a member of such a name has no effect.
pub(super) fn warn_of_metamethods(lua: &Lua, owner: &str, def: &TypeDef) {
    for name in
        def.members().iter().filter(|it| matches!(it, Member::Function(_))).map(Member::name)
    {
        let advice = match (name, Operator::from_metamethod(name)) {
            (_, Some(_)) => format!("declare it with `operator = \"{}\"`", &name[2..]),
            ("__gc", _) => "no `operator` stands for it, so use the type's destructor".into(),
            _ => continue,
        };
        lua.warn(format!("{owner}.{name} is an ordinary function, not a metamethod; {advice}"));
    }
}

/// Where a metatable keeps an operator. `__index` and `__newindex` are the bridge's own, which call
/// the host's for a key that names no member.
pub(super) fn operator_key(operator: Operator) -> &'static str {
    match operator {
        Operator::Index | Operator::NewIndex => operator.metamethod().trim_start_matches('_'),
        _ => operator.metamethod(),
    }
}

/// `__eq` of a struct. The upvalue, if there is one, is the operator that the host declared.
pub(super) fn struct_equal(lua: &mut Lua) -> Result<usize> {
    let equal = match (block_at(lua, SELF), block_at(lua, KEY)) {
        (Some(a), Some(b)) if a.kind() != b.kind() => false,
        (Some(_), Some(_)) if lua.is_nil_at(At::Upvalue(1)) => values_equal(lua, SELF, KEY)?,
        (Some(_), Some(_)) => call_pushed(lua, |lua| {
            lua.push_copy(At::Upvalue(1))?;
            lua.push_copy(SELF).and_then(|()| lua.push_copy(KEY))
        })?,
        _ => false,
    };
    equal.push_onto(lua).map(|()| 1)
}
