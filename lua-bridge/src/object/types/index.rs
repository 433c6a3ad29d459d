//! `__index` and `__newindex` of objects and structs. The patched VM tries its shortcuts first.

use super::members::{Lookup, look_up_in};
use super::meta::{Meta, MetaRef, typed_block};
use super::operators::{nearest_operator, operator_key};
use super::properties::{call_accessor, read_property, write_property};
use super::tables::unknown_key;
use crate::error::{Error, Result};
use crate::object::calls::overloads::takes_key;
use crate::object::{KEY, SELF, VALUE, object_state};
use crate::reflect::Operator;
use crate::value::blame_key;
use crate::vm::{
    At, InstanceParts, Lua, StackIndex, c_function, mark_metatable, push_kind_metatable,
};

/// Gives the metatable of objects or structs its `__index` and `__newindex`.
///
/// # Safety
/// `members` holds the table that is to be the type's member table.
pub(super) unsafe fn set_index(lua: &mut Lua, metatable: StackIndex, members: At) -> Result<()> {
    lua.set_function(metatable, "__index", c_function(index), &[members])?;
    lua.set_function(metatable, "__newindex", c_function(new_index), &[members])
}

/// Lets the VM reach a type's members by itself, through a finished metatable.
///
/// # Safety
/// The metatable is that of the type's userdata, or with `instance` one for its instances. Its
/// `__index` has the type's member table and the instance's parts among its upvalues and keys.
pub(super) unsafe fn enable_shortcuts(
    lua: &mut Lua,
    metatable: StackIndex,
    meta: &Meta,
    instance: Option<InstanceParts>,
) {
    let slots = object_state(lua).slots.as_ptr().cast_const().cast();
    // SAFETY: the metatable holds the tables. Only `cache_member` fills a member table, with
    // functions and with `Prop`s of its type. `ObjectTable::insert` keeps `slots` current.
    unsafe { mark_metatable(lua, metatable, (meta.kind, meta.member_table.at()), instance, slots) }
}

fn index(lua: &mut Lua) -> Result<usize> {
    // SAFETY: `set_index` has made a member table the first upvalue.
    match unsafe { look_up_in(lua, At::Upvalue(1), type_of_self) }? {
        Lookup::Function | Lookup::Constant => Ok(1),
        Lookup::Property(prop) => read_property(lua, prop, SELF).map(|()| 1),
        Lookup::Missing(meta) if call_index_operator(lua, &meta, Operator::Index)? => Ok(1),
        Lookup::Missing(meta) if meta.is_class() => Ok(0),
        Lookup::Missing(meta) => Err(unknown_member(lua, &meta)),
    }
}

fn new_index(lua: &mut Lua) -> Result<usize> {
    // SAFETY: `set_index` has made a member table the first upvalue.
    match unsafe { look_up_in(lua, At::Upvalue(1), type_of_self) }? {
        Lookup::Property(prop) => write_property(lua, prop, SELF).map(|()| 0),
        Lookup::Missing(meta) if call_index_operator(lua, &meta, Operator::NewIndex)? => Ok(0),
        Lookup::Missing(meta) => Err(unknown_member(lua, &meta)),
        Lookup::Function | Lookup::Constant => {
            let meta = type_of_self(lua)?;
            Err(blame_key(lua, Error::usage("this member is read-only"), KEY).context(&meta.name))
        }
    }
}

#[cold]
fn unknown_member(lua: &Lua, meta: &Meta) -> Error {
    match meta.is_class() {
        true => unknown_key(lua, "property").context(&meta.name),
        false if meta.is_indirect() => unknown_key(lua, &format!("{} field", meta.name)),
        false => unknown_key(lua, "field").context(&meta.name),
    }
}

#[cold]
fn type_of_self(lua: &mut Lua) -> Result<MetaRef> {
    let meta = typed_block(lua, SELF).map(|(_, meta)| meta);
    meta.ok_or_else(|| lua.mismatch("a host value", SELF))
}

/// Calls a type's `Index` or `NewIndex` with the running metamethod's arguments, and pushes its
/// result. Returns false if the type has no such operator, or the key is not of the type it takes.
pub(super) fn call_index_operator(lua: &mut Lua, meta: &Meta, operator: Operator) -> Result<bool> {
    let Some((def, index)) = nearest_operator(meta, operator) else { return Ok(false) };
    if !takes_key(lua, &def.operators()[index].1)? {
        return Ok(false);
    }
    let metatable = push_kind_metatable(lua, meta.kind)?;
    lua.raw_get_field(metatable, operator_key(operator))?;
    let call = [lua.top(), SELF, KEY, VALUE].map(At::Slot);
    call_accessor(lua, &call[..if operator == Operator::Index { 3 } else { 4 }]).map(|()| true)
}
