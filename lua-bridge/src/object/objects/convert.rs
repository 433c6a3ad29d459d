//! From a Lua value to the object that it stands for, and the conversions of handles.

use std::any::{TypeId, type_name};
use std::ptr;

use super::access::{check_present, handle_of, is_destroyed, peek_instance, slot_of};
use super::handle::{AnyClass, Obj, Root};
use super::table::ObjectId;
use super::userdata::push_object;
use crate::error::Result;
use crate::object::object_state;
use crate::object::types::catalog::meta_of_rust;
use crate::object::types::meta::{MetaRef, find_offset, peek_cast, peek_offset, typed_block};
use crate::object::values::place::{is_read_only, object_of, read_only_error, view_of};
use crate::reflect::{Reflect, Type, TypeKey};
use crate::value::{
    FromLua, IntoLua, Key, Private, Push, Shape, from_lua_by_slot, into_lua_by_push, to_register_by,
};
use crate::vm::{
    At, Block, KindId, Lua, LuaType, Register, StackIndex, block_at, peek_instance_id,
};

/// The field of an instance that holds its userdata.
pub(crate) static OBJECT: Key = Key::new("Object");

/// What one of our userdata, or an instance, stands for.
#[derive(Clone, Copy)]
pub(crate) enum Referent<'a> {
    /// An object, which may be dead.
    Object(ObjectId, KindId),
    /// A struct, a container, a view or a released userdata.
    Other(Block<'a>),
}

/// Marks an instance: its metatable, which scripts cannot reach, holds this under [`OBJECT`].
#[cfg_attr(optimized, inline(always))]
pub(crate) fn instance_mark(lua: &Lua) -> *mut std::ffi::c_void {
    ptr::from_ref(object_state(lua)).cast_mut().cast()
}

/// The object, live or not, whose userdata or instance is in a slot.
#[inline]
pub(crate) fn object_at(lua: &mut Lua, at: StackIndex) -> Result<Option<Obj>> {
    Ok(object_and_class_at(lua, at)?.map(|(object, _)| object))
}

/// Like [`object_at`], with the class.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn object_and_class_at(lua: &mut Lua, at: StackIndex) -> Result<Option<(Obj, MetaRef)>> {
    if lua.type_at(at) != LuaType::Table {
        return Ok(object_in_userdata(lua, at));
    }
    object_in_instance(lua, at)
}

#[inline(never)]
fn object_in_instance(lua: &mut Lua, at: StackIndex) -> Result<Option<(Obj, MetaRef)>> {
    let mut lua = lua.guard();
    let (metatable, key) = (lua.slot(1), lua.slot(2));
    if !lua.push_metatable(at)? {
        return Ok(None);
    }
    OBJECT.push_onto(&mut lua)?;
    lua.raw_get(metatable, key)?;
    let is_instance = lua.light_userdata_at(key.plus(1)) == Some(instance_mark(&lua));
    if lua.raw_get(at, key)? != LuaType::Userdata
        || !is_instance && !is_stand_in(&mut lua, metatable)?
    {
        return Ok(None);
    }
    Ok(object_in_userdata(&lua, key.plus(2)))
}

/// Whether a table is the stand-in for the metatable of some instances, or a copy of that.
#[cold]
fn is_stand_in(lua: &mut Lua, metatable: StackIndex) -> Result<bool> {
    lua.raw_get_field(metatable, "__index")?;
    Ok(object_state(lua).stand_in_indexes.borrow().contains(&lua.address_at(lua.top())))
}

/// The object, live or not, whose userdata or read-only view is in a slot. A released userdata
/// gives a dead handle.
#[cfg_attr(optimized, inline(always))]
pub(super) fn object_in_userdata(lua: &Lua, at: StackIndex) -> Option<(Obj, MetaRef)> {
    const NOBODY: ObjectId = ObjectId { slot: u32::MAX, generation: u32::MAX };
    let (block, meta) = typed_block(lua, at)?;
    let whole = view_of(block).filter(|_| meta.is_class()).map_or(block, |view| view.parent);
    let id = object_of(whole).or(meta.is_class().then_some(NOBODY))?;
    Some((handle_of(lua, id, meta.kind), meta))
}

/// The live object in a slot, which must have the class of `key`, if one is given.
#[inline(never)]
pub(in crate::object) fn live_object_at(
    lua: &mut Lua,
    at: StackIndex,
    key: Option<TypeKey>,
    expected: impl FnOnce(&mut Lua) -> String,
) -> Result<Obj> {
    let object = readable_object_at(lua, at, key, expected)?;
    match block_at(lua, at).filter(|&block| is_read_only(block)) {
        Some(view) => Err(read_only_error(lua, view)),
        None => Ok(object),
    }
}

/// Like [`live_object_at`], but the slot may hold a read-only view.
pub(in crate::object) fn readable_object_at(
    lua: &mut Lua,
    at: StackIndex,
    key: Option<TypeKey>,
    expected: impl FnOnce(&mut Lua) -> String,
) -> Result<Obj> {
    match object_and_class_at(lua, at)? {
        Some((object, class)) if key.is_none_or(|key| class.route_to(key).is_some()) => {
            // Lets the shortcuts take the next one.
            key.map(|key| find_offset(lua, &class, key));
            slot_of(lua, object).map(|_| object)
        }
        _ => {
            let expected = expected(lua);
            Err(lua.mismatch(expected, at))
        }
    }
}

/// Whether a slot holds a read-only view.
pub(crate) fn is_read_only_at(lua: &Lua, at: StackIndex) -> bool {
    block_at(lua, at).is_some_and(is_read_only)
}

/// `Bridge.IsValid`: whether a slot holds a live object.
pub(crate) fn is_valid_at(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    Ok(object_at(lua, at)?.is_some_and(|object| check_present(lua, object).is_ok()))
}

/// A shortcut to what a userdata or an instance stands for, and to where `T` starts in that.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn peek_referent<'a, T: 'static>(
    lua: &'a Lua,
    at: At<'a>,
) -> Option<(Referent<'a>, usize)> {
    if let Some((block, offset)) = peek_cast::<T>(lua, at) {
        let object = object_of(block).map(|id| Referent::Object(id, block.kind()));
        return Some((object.unwrap_or(Referent::Other(block)), offset));
    }
    let (kind, [slot, generation]) = peek_instance_id(lua, at)?;
    Some((Referent::Object(ObjectId { slot, generation }, kind), peek_offset::<T>(lua, kind)?))
}

/// A shortcut to the live object, of any class, that a userdata or an instance stands for.
#[cfg_attr(optimized, inline(always))]
pub(super) fn peek_live_object(lua: &Lua, at: At) -> Option<Obj> {
    let object = match peek_instance_id(lua, at) {
        Some((kind, [slot, generation])) => handle_of(lua, ObjectId { slot, generation }, kind),
        None => block_at(lua, at).and_then(|it| Some(handle_of(lua, object_of(it)?, it.kind())))?,
    };
    lua.is_alive(object).then_some(object)
}

/// Like `peek_live_object`, for an object of class `T`.
#[cfg_attr(optimized, inline(always))]
fn peek_object_as<T: 'static>(lua: &Lua, at: At) -> Option<Obj<T>> {
    if class_key::<T>().is_none() {
        return peek_live_object(lua, at).map(Obj::cast);
    }
    let (Referent::Object(id, kind), _) = peek_referent::<T>(lua, at)? else { return None };
    Some(handle_of(lua, id, kind).cast()).filter(|&object| lua.is_alive(object))
}

/// The name that messages use for a Rust type.
#[cold]
fn name_of(lua: &mut Lua, id: TypeId, rust_name: &str) -> String {
    let unknown = if id == TypeId::of::<AnyClass>() { "an object" } else { rust_name };
    meta_of_rust(lua, id, rust_name).map_or_else(|_| unknown.into(), |meta| meta.name.clone())
}

#[cfg_attr(optimized, inline(always))]
fn class_key<T: 'static>() -> Option<TypeKey> {
    (TypeId::of::<T>() != TypeId::of::<AnyClass>()).then(TypeKey::of::<T>)
}

fn class_shape<T: 'static>() -> Shape {
    class_key::<T>().map_or(Shape::Object, |_| Shape::Rust(TypeId::of::<T>()))
}

impl<T: 'static> FromLua for Obj<T> {
    from_lua_by_slot!(class_shape::<T>());

    #[cfg_attr(optimized, inline(always))]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        if let Some(object) = peek_object_as(lua, at.into()) {
            return Ok(object);
        }
        let expected = |lua: &mut Lua| name_of(lua, TypeId::of::<T>(), type_name::<T>());
        live_object_at(lua, at, class_key::<T>(), expected).map(Obj::cast)
    }

    const __READS_REGISTERS: bool = true;

    #[cfg_attr(optimized, inline(always))]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        peek_object_as(value.lua(), value.at())
    }
}

impl<T: 'static> IntoLua for Obj<T> {
    into_lua_by_push!(class_shape::<T>());

    #[cfg_attr(optimized, inline(always))]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        push_object(lua, self.cast())
    }

    to_register_by!(|this, registers| {
        peek_instance(registers.lua(), this.erase()).map(|instance| registers.hold(instance))
    });

    #[cfg_attr(optimized, inline(always))]
    fn is_gone(&self, lua: &Lua) -> bool {
        is_destroyed(lua, *self)
    }
}

impl<T: 'static> Reflect for Obj<T> {
    fn reflect() -> Type {
        Type::copied::<Self>("object", class_shape::<T>(), None)
    }
}

impl<T: 'static> FromLua for Root<T> {
    from_lua_by_slot!(class_shape::<T>());

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        Obj::from_slot(lua, at).and_then(|object| lua.root(object))
    }
}

macro_rules! root_into_lua {
    ($($ty:ty),*) => {$(
        impl<T: 'static> IntoLua for $ty {
            into_lua_by_push!(class_shape::<T>());

            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                self.object.push_onto(lua)
            }
        }
    )*};
}

root_into_lua!(Root<T>, &Root<T>);
