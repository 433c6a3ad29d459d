//! Read-only views of whole objects and values, for what a host hands out as constant.
//!
//! An object's view is among its userdata's `CHILDREN`, under the key `true`, so it has at most
//! one.

use super::access::remembered_class;
use super::convert::{object_at, object_in_userdata};
use super::handle::Obj;
use super::userdata::{push_object, push_userdata};
use crate::error::Result;
use crate::object::types::meta::value_block;
use crate::object::values::views::{CHILDREN, push_read_only_view};
use crate::object::{KEY, SELF};
use crate::value::{FromLua, Push, Value};
use crate::vm::{
    Lua, LuaType, StackIndex, block_at, c_function, push_kind_metatable, push_lazy_user_value,
    push_user_value, set_metamethod,
};

/// A read-only view of a struct or of an object of a raw class. Any other value stays as it is.
pub fn read_only(lua: &mut Lua, value: Value) -> Result<Value> {
    let mut lua = lua.guard();
    let slot = lua.slot(1);
    value.push_onto(&mut lua)?;
    if value_block(&lua, slot).is_some() {
        push_read_only_view(&mut lua, slot)?;
    } else if let Some(object) = object_at(&mut lua, slot)? {
        push_read_only_object(&mut lua, object)?;
    }
    let top = lua.top();
    Value::from_slot(&mut lua, top)
}

/// Pushes an object's read-only view.
pub(crate) fn push_read_only_object(lua: &mut Lua, object: Obj) -> Result<()> {
    let userdata = lua.next_slot();
    // Rust's borrows know nothing of these views.
    let is_raw =
        remembered_class(lua, object)?.ancestors().all(|it| it.0.key.rust_type().is_none());
    if !is_raw || !push_userdata(lua, object)? {
        return push_object(lua, object);
    }
    let children = push_lazy_user_value(lua, userdata, CHILDREN, |lua| lua.push_weak_table(false))?;
    let key = lua.next_slot();
    lua.push_boolean(true)?;
    if lua.raw_get(children, key)?.is_nil() {
        let view = lua.next_slot();
        push_read_only_view(lua, userdata)?;
        lua.raw_put(children, key, view)?;
        compare_by_object(&mut lua.guard(), view)?;
    }
    lua.keep_top_at(userdata);
    Ok(())
}

/// Has the userdata on top get a new view, for the class that it is about to have.
pub(super) fn forget_read_only_view(lua: &mut Lua) -> Result<()> {
    let (userdata, mut lua) = (lua.top(), lua.guard());
    let (children, key) = (lua.slot(1), lua.slot(2));
    if push_user_value(&mut lua, userdata, CHILDREN)? == LuaType::Table {
        lua.push_boolean(true)?;
        lua.raw_remove(children, key)?;
    }
    Ok(())
}

/// Makes a view equal to its object, unless the class has an `==` of its own. Classes that never
/// have views are spared the metamethod.
fn compare_by_object(lua: &mut Lua, view: StackIndex) -> Result<()> {
    let Some(kind) = block_at(lua, view).map(|it| it.kind()) else { return Ok(()) };
    let metatable = push_kind_metatable(lua, kind)?;
    let name = lua.next_slot();
    "__eq".push_onto(lua)?;
    if lua.raw_get(metatable, name)?.is_nil() {
        lua.push_function(c_function(are_one_object))?;
        let function = lua.top();
        set_metamethod(lua, metatable, name, function)?;
    }
    Ok(())
}

fn are_one_object(lua: &mut Lua) -> Result<usize> {
    let object = |at| object_in_userdata(lua, at).map(|it| it.0);
    // Every released userdata has the same slot.
    let is_one = object(SELF).is_some_and(|it| it.id.slot != u32::MAX && Some(it) == object(KEY));
    is_one.push_onto(lua).map(|()| 1)
}

/// Replaces a struct or container on top of the stack by a read-only view of it.
#[cfg(feature = "bevy_reflect")]
pub(crate) fn make_top_read_only(lua: &mut Lua) -> Result<()> {
    let slot = lua.top();
    if value_block(lua, slot).is_some() {
        push_read_only_view(lua, slot)?;
        lua.keep_top_at(slot);
    }
    Ok(())
}
