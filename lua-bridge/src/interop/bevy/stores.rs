//! For `lua-bridge-bevy`: classes whose properties are reflected values in a world, by id. Users
//! never name what is here, and it may change in any release.

use std::any::TypeId;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::rc::Rc;

use bevy_reflect::{FromReflect, PartialReflect, Reflect, TypeInfo};

use super::handle::{Borrowed, Form};
use super::registry::Registry;
use crate::error::Result;
use crate::object::Obj;
use crate::reflect::{Owned, PropertyDef, StoredAt, Type, TypeDef};
use crate::value::{FromLua, Push, Shape, Value};
use crate::vm::Lua;

/// Where a world keeps the values of one type.
///
/// # Safety
/// `get` and `get_mut` move no value of any store, nor does the class's `exists`. No two stores of
/// one world give the same value. So a value's address can be remembered until the world is next
/// used.
pub unsafe trait Store<W>: 'static {
    /// Whether scripts may change a value in place.
    fn is_mutable(&self) -> bool;

    /// The value under an id, for a read.
    fn get<'w>(&self, world: &'w W, id: u64) -> Option<&'w dyn PartialReflect>;

    /// The value under an id, for a write that is about to happen.
    fn get_mut<'w>(&self, world: &'w mut W, id: u64) -> Option<&'w mut dyn PartialReflect>;

    /// Adds or replaces the value, or with `None` removes it.
    fn set(&self, lua: &mut Lua, id: u64, value: Option<Box<dyn PartialReflect>>) -> Result<()>;
}

/// A class whose objects are ids in a lent `W`.
pub struct StoredClass<W>(TypeDef, PhantomData<W>);

impl<W: 'static> StoredClass<W> {
    /// An object is released once `exists` denies its id.
    pub fn new(name: &str, exists: fn(&W, u64) -> bool) -> Self {
        Self(TypeDef::stored_class(name, exists), PhantomData)
    }

    /// The class, with no members yet.
    pub fn definition(&self) -> TypeDef {
        self.0.clone()
    }

    /// A property for this class, which is nil while the store has no value.
    pub fn property(
        &self,
        lua: &Lua,
        name: &str,
        info: &'static TypeInfo,
        store: impl Store<W>,
    ) -> Result<PropertyDef> {
        let (form, store) = (Registry::of(lua)?.form_of(info), Rc::new(store));
        let (ty, room, setter) =
            (form.ty.clone(), UnsafeCell::default(), (form.clone(), store.clone()));
        let is_mutable = store.is_mutable();
        // SAFETY: `owned_by` keeps the property to this class, whose objects' addresses are those
        // of a `StoredAt` with a `W` that nothing borrows. The room is used only until the next
        // access.
        let property = unsafe {
            PropertyDef::walked(name.into(), ty, move |owner, is_shared| {
                let StoredAt { world, id } = owner.cast::<StoredAt>().read();
                let value = match is_shared {
                    true => store.get(&*world.cast(), id).map(Borrowed::Shared),
                    false => store.get_mut(&mut *world.cast(), id).map(Borrowed::Writable),
                };
                value.map_or(std::ptr::null_mut(), |it| form.address_of(it, &mut *room.get()))
            })
        };
        let set = move |lua: &mut Lua, id, value: Option<Owned>| {
            // SAFETY: the value was made for this property, and is destroyed next.
            let value = value.map(|it| unsafe { setter.0.take(it.as_ptr()) }).transpose()?;
            setter.1.set(lua, id, value)
        };
        let property = property.owned_by(&self.0).replaced_by(set);
        Ok(if is_mutable { property } else { property.read_only() })
    }
}

/// Has a reflected type cross as `ty` says, which describes it. This comes before any script runs.
///
/// # Panics
/// Unless `ty` describes `T`.
pub fn add_native<T: Reflect + FromReflect + Clone>(lua: &Lua, ty: Type) -> Result<()> {
    Registry::of(lua)?.forms.borrow_mut().insert(TypeId::of::<T>(), Form::native::<T>(ty));
    Ok(())
}

/// What editors show for a type.
pub fn shape_of(lua: &Lua, info: &'static TypeInfo) -> Result<Shape> {
    Ok(Registry::of(lua)?.form_of(info).ty.shape().clone())
}

/// Makes a value of a type from any form that scripts may give it in.
pub fn from_lua(lua: &mut Lua, info: &TypeInfo, value: &Value) -> Result<Box<dyn PartialReflect>> {
    let lua = &mut *lua.guard();
    value.push_onto(lua)?;
    Registry::of(lua)?.read(lua, *info.ty(), lua.top())
}

/// Gives a value to Lua.
pub fn into_lua(lua: &mut Lua, value: Box<dyn PartialReflect>) -> Result<Value> {
    let lua = &mut *lua.guard();
    Registry::of(lua)?.push_owned(lua, value)?;
    Value::from_slot(lua, lua.top())
}

/// Has stubs describe a type, as they do once it has been used.
pub fn show_in_stubs(lua: &mut Lua, info: &TypeInfo) -> Result<()> {
    let name = Registry::of(lua)?.name_of(info);
    lua.find_type(name).map(drop)
}

/// What the names of types start with in stubs.
pub fn stub_prefix(lua: &Lua) -> String {
    crate::env::stub_prefix(lua)
}

/// Unbinds an object, and ends the tasks and listeners that it owns, as if it had died.
pub fn retire(lua: &mut Lua, object: Obj) -> Result<()> {
    let outcome = lua.unbind(object).map(drop);
    crate::script::end_owned(lua, object);
    outcome
}
