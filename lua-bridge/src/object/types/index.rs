//! `__index` and `__newindex` of objects and structs. The patched VM's shortcuts come before them.

use super::members::{Lookup, look_up_cached, resolve_member};
use super::meta::{Meta, MetaRef, typed_block};
use super::metatable::operator_key;
use super::properties::{call_accessor, read_property, write_property};
use super::tables::unknown_key;
use crate::error::{Error, Result};
use crate::object::{KEY, SELF, VALUE, object_state};
use crate::reflect::{Operator, ParamInfo};
use crate::value::{Shape, blame_key};
use crate::vm::{
    At, InstanceParts, Lua, LuaType, StackIndex, c_function, mark_metatable, push_kind_metatable,
};

/// Calls a type's `Index` or `NewIndex` with the running metamethod's arguments, and pushes its
/// result. False if the type has no such operator, or that takes another kind of key.
pub(crate) fn call_index_operator(lua: &mut Lua, meta: &Meta, operator: Operator) -> Result<bool> {
    let kind = lua.type_at(KEY);
    let takes_key = |(it, _): (&Meta, _)| {
        let def = it.def.borrow();
        let (_, function) = def.operators().iter().find(|it| it.0 == operator)?;
        Some(match function.params().get(1).map(ParamInfo::shape) {
            Some(Shape::String) => kind == LuaType::String,
            Some(Shape::Integer | Shape::Number) => kind == LuaType::Number,
            _ => true,
        })
    };
    if meta.ancestors().find_map(takes_key) != Some(true) {
        return Ok(false);
    }
    let metatable = push_kind_metatable(lua, meta.kind)?;
    lua.raw_get_field(metatable, operator_key(operator))?;
    let call = [lua.top(), SELF, KEY, VALUE].map(At::Slot);
    call_accessor(lua, &call[..if operator == Operator::Index { 3 } else { 4 }]).map(|()| true)
}

/// Finds the member that a metamethod's key names, once its member table has missed.
#[cold]
fn resolve_for_self(lua: &mut Lua) -> Result<(MetaRef, Lookup)> {
    let meta = typed_block(lua, SELF)
        .map(|(_, meta)| meta)
        .ok_or_else(|| lua.mismatch("a host value", SELF))?;
    Ok((meta, resolve_member(lua, &meta, KEY)?))
}

/// Gives the metatable of objects or structs its `__index` and `__newindex`.
pub(super) fn fill_member_access(
    lua: &mut Lua,
    metatable: StackIndex,
    members: StackIndex,
) -> Result<()> {
    lua.set_function(metatable, "__index", c_function(index), &[members.into()])?;
    lua.set_function(metatable, "__newindex", c_function(new_index), &[members.into()])
}

/// Lets the VM reach a type's members by itself, for a finished metatable of its userdata or
/// instances. The `__index` there has the member table and the parts among its upvalues.
pub(crate) fn enable_shortcuts(
    lua: &mut Lua,
    metatable: StackIndex,
    meta: &Meta,
    instance: Option<InstanceParts>,
) {
    let slots = object_state(lua).slots.as_ptr().cast_const().cast();
    // SAFETY: only `resolve_member` fills a member table, with functions and with `Prop`s of its
    // type, which start with their `BridgeField`. `ObjectTable::insert` keeps `slots` current.
    unsafe { mark_metatable(lua, metatable, (meta.kind, meta.members.at()), instance, slots) }
}

fn index(lua: &mut Lua) -> Result<usize> {
    let prop = match look_up_cached(lua, At::Upvalue(1), KEY)? {
        Lookup::Property(prop) => prop,
        Lookup::Missing => match resolve_for_self(lua)? {
            (_, Lookup::Property(prop)) => prop,
            (meta, Lookup::Missing) if call_index_operator(lua, &meta, Operator::Index)? => {
                return Ok(1);
            }
            (meta, Lookup::Missing) if meta.is_class() => return Ok(0),
            (meta, Lookup::Missing) => return Err(unknown_key(lua, "field").context(&meta.name)),
            _ => return Ok(1),
        },
        _ => return Ok(1),
    };
    read_property(lua, prop, SELF).map(|()| 1)
}

fn new_index(lua: &mut Lua) -> Result<usize> {
    let prop = match look_up_cached(lua, At::Upvalue(1), KEY)? {
        Lookup::Property(prop) => prop,
        _ => match resolve_for_self(lua)? {
            (_, Lookup::Property(prop)) => prop,
            (meta, Lookup::Missing) if call_index_operator(lua, &meta, Operator::NewIndex)? => {
                return Ok(0);
            }
            (meta, Lookup::Missing) => {
                return Err(unknown_key(lua, if meta.is_class() { "property" } else { "field" })
                    .context(&meta.name));
            }
            (meta, _) => {
                return Err(blame_key(lua, Error::usage("this member is read-only"), KEY)
                    .context(&meta.name));
            }
        },
    };
    write_property(lua, prop, SELF, VALUE).map(|()| 0)
}
