//! Objects in an `Rc`, an `Arc` or the `Box` of a trait object, and other crates' classes.

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, RwLock};

use super::spawn::root_and_bind;
use crate::error::Result;
use crate::object::{
    OwnBox, Ownership, Source, for_each_pointer, insert_guarded, object_of_pointer, pointer_at,
    root_while_shared,
};
use crate::reflect::{Class, Reflect};
use crate::value::{
    FromLua, IntoLua, Private, Push, Shape, Writer, from_lua_by_slot, into_lua_by_push,
};
use crate::vm::{Lua, StackIndex, keep_reclaiming};

/// Pushes the one object of a pointer, and makes that if need be.
fn push_pointer(lua: &mut Lua, pointer: Box<dyn Source>) -> Result<()> {
    let root = match object_of_pointer(lua, &*pointer).and_then(|object| lua.root(object).ok()) {
        Some(root) => {
            drop(pointer);
            root
        }
        None => {
            insert_guarded(lua, pointer, Ownership::Lua).and_then(|it| root_and_bind(lua, it))?
        }
    };
    root_while_shared(lua, root.obj())?;
    keep_reclaiming(lua);
    root.push_onto(lua)
}

macro_rules! conversions {
    ($($ty:ty),*) => {$(
        impl<T: ?Sized + Class> IntoLua for $ty {
            into_lua_by_push!(Shape::Rust(TypeId::of::<T>()));

            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                push_pointer(lua, Box::new(self))
            }
        }

        impl<T: ?Sized + Class> FromLua for $ty {
            from_lua_by_slot!(Self::produces());

            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                pointer_at::<Self, T>(lua, at)
            }
        }

        impl<T: ?Sized + Class> Reflect for $ty {
            // The charge roots the holder, which `pointer_at` cannot do for a link that a script
            // makes by copying a struct or a container. The value counts once, with its object.
            fn heap_size(&self) -> usize {
                2 * size_of::<usize>()
            }
        }
    )*};
}

for_each_pointer!(conversions);

impl<T: ?Sized + Class> Writer<Box<T>> {
    /// For `#[export] trait`: the box becomes an object that Lua owns.
    pub const TRAIT_OBJECT: Self =
        Self::pushing(|it, lua| push_pointer(lua, Box::new(OwnBox::from(it))));
}

/// A value of another crate's class, on its way to become an object that Lua owns.
#[derive(Debug)]
pub struct ForeignObject<T>(pub T);

impl<T: 'static> IntoLua for ForeignObject<T> {
    into_lua_by_push!(Shape::Rust(TypeId::of::<T>()));

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        lua.create_object(self.0)?.push_onto(lua)
    }
}
