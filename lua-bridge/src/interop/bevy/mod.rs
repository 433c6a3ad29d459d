//! Exposes the types and functions that `bevy_reflect` has registered.
//!
//! Each is described to the object layer as an *indirect* type, and is then like any other.
//!
//! A safe `Reflect` implementation may report anything, and move its parts whenever it is called.
//! So no offset or address is kept: each access walks `bevy_reflect`'s safe interface, and a part
//! counts as a number or other native type only if `Any` says so.
#![allow(unsafe_code)]

mod containers;
mod forms;
mod functions;
mod handle;
mod maker;
mod members;
mod parts;
mod read;
mod registry;
pub mod stores;

use std::cell::UnsafeCell;
use std::rc::Rc;

use bevy_reflect::func::FunctionRegistryArc;
use bevy_reflect::{FromReflect, PartialReflect, Type, TypeRegistryArc, Typed};

use crate::error::{Error, Result};
use crate::object::{is_visible, name_rust_types, push_found_view};
use crate::value::{
    FromLua, IntoLua, Private, Shape, Userdata, from_lua_by_slot, into_lua_by_push,
};
use crate::vm::{Lua, StackIndex};
use handle::{Borrowed, Handle};
use registry::Registry;

/// Passes a copy of a reflected value to or from a script, once
/// [`Lua::add_reflected_types`] has been called. A table of its fields passes for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reflected<T>(pub T);

/// What editors show, with no `Env` at hand.
fn shape_of<T: Typed>() -> Shape {
    let info = T::type_info();
    match forms::plain_forms().find(|it| it.0 == info.type_id()) {
        Some((_, form)) => form.ty.shape().clone(),
        None if info.generics().is_empty() => Shape::Named(parts::name(info).into()),
        None => Shape::Any,
    }
}

impl<T: FromReflect + Typed> FromLua for Reflected<T> {
    from_lua_by_slot!(shape_of::<T>());

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let value = Registry::of(lua)?.read(lua, Type::of::<T>(), at)?;
        let taken = T::take_from_reflect(value);
        taken.map(Self).map_err(|_| maker::cannot_make(T::type_info()))
    }
}

impl<T: PartialReflect + Typed> IntoLua for Reflected<T> {
    into_lua_by_push!(shape_of::<T>());

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        Registry::of(lua)?.push_owned(lua, Box::new(self.0))
    }
}

impl Lua {
    /// Lets scripts use the types and functions of `bevy_reflect`'s registries.
    ///
    /// A type appears under `Host` on first use, by its short path or its full one, with the
    /// functions that are named after it. Other functions go directly under `Host`, now.
    ///
    /// ```
    /// use lua_bridge::bevy_reflect::{self, Reflect, TypeRegistryArc};
    /// use lua_bridge::{Env, Reflected};
    ///
    /// #[derive(Reflect)]
    /// struct Bag { coins: Vec<u32> }
    ///
    /// let types = TypeRegistryArc::default();
    /// types.write().register::<Bag>();
    /// let mut env = Env::new()?;
    /// env.add_reflected_types(types, Default::default())?;
    /// env.exec("bag = Host.Bag { coins = { 5 } }; table.insert(bag.coins, 10)")?;
    /// assert_eq!(env.global::<Reflected<Bag>>("bag")?.0.coins, [5, 10]);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this `Env` has registries already, or a function's name is taken.
    pub fn add_reflected_types(
        &mut self,
        types: TypeRegistryArc,
        functions: FunctionRegistryArc,
    ) -> Result<()> {
        if Registry::of(self).is_ok() {
            return Err(Error::usage("this Env has reflected types already"));
        }
        let registry = Rc::new(Registry::new(types, functions));
        for function in registry.functions_of(None) {
            if is_visible(self, function.name()) {
                self.define_function(function)?;
            }
        }
        self.set_data(registry.clone());
        let names = registry.clone();
        name_rust_types(self, move |id| {
            let info = names.maker.0.read().get_type_info(id);
            info.map(|it| names.name_of(it))
        });
        self.add_type_resolver(move |name| Ok(registry.resolve(name)));
        Ok(())
    }

    /// Makes a view of a value that lives in the host's `W`, so that scripts change it in place.
    ///
    /// `find` runs at each access, so the value may move, and the `W` must then be
    /// [lent](Self::lend) or [owned](Self::set_data). While it finds nothing, the view is
    /// "released".
    ///
    /// ```
    /// use lua_bridge::bevy_reflect::{self, Reflect};
    ///
    /// #[derive(Reflect)]
    /// struct Door { open: bool }
    ///
    /// let mut env = lua_bridge::Env::new()?;
    /// env.add_reflected_types(Default::default(), Default::default())?;
    /// let door = env.create_reflected_view(|doors: &mut Vec<Door>| doors.first_mut())?;
    /// env.set_global("door", door)?;
    /// let mut doors = vec![Door { open: false }];
    /// env.lend(&mut doors, |lua| lua.exec("door.open = true"))?;
    /// assert!(doors[0].open);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If scripts see a `T` as a plain value or nil, as they do a number or an `Option`.
    pub fn create_reflected_view<W: 'static, T: PartialReflect + Typed>(
        &mut self,
        find: impl Fn(&mut W) -> Option<&mut T> + 'static,
    ) -> Result<Userdata> {
        let (form, name) =
            (Registry::of(self)?.form_of(T::type_info()), parts::name(T::type_info()));
        if form.is_native() || !form.ty.is_compound() {
            return Err(Error::usage(format!("{name} has no views; make one of its owner")));
        }
        let (mut lua, handle) = (self.guard(), UnsafeCell::<Handle>::default());
        // SAFETY: the type describes handles. The view owns this one, and points it anew at each
        // access. Until Lua next runs, nothing else can reach the `W`.
        unsafe {
            push_found_view(&mut lua, &form.ty, move |lua| {
                let value = find(lua.data_mut()?).ok_or_else(|| Error::released(name))?;
                Ok((*handle.get()).point_at(Borrowed::Writable(value)))
            })
        }?;
        let slot = lua.top();
        Userdata::from_slot(&mut lua, slot)
    }
}
