//! Exposes the types and functions that `bevy_reflect` has registered.
//!
//! A safe `Reflect` implementation may report anything, and move its parts whenever it is called.
//! So this folder has no `unsafe` and keeps no address: a view is a path, walked through
//! `bevy_reflect`'s safe interface at each access.

mod functions;
mod members;
mod node;
mod parts;
mod plain;
mod read;
mod registry;
mod userdata;

use std::rc::Rc;

use bevy_reflect::func::FunctionRegistryArc;
use bevy_reflect::{FromReflect, PartialReflect, Type, TypeRegistryArc, Typed};

use crate::error::{Error, Result};
use crate::object::is_visible;
use crate::value::{FromLua, IntoLua, Private, Userdata, from_lua_by_slot, into_lua_by_push};
use crate::vm::{Lua, StackIndex};
use node::Node;
use registry::Registry;

/// Passes a copy of a reflected value to or from a script, once
/// [`Lua::add_reflected_types`] has been called. A table of its fields passes for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reflected<T>(pub T);

impl<T: FromReflect + Typed> FromLua for Reflected<T> {
    from_lua_by_slot!(plain::shape(Type::of::<T>()));

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let value = Registry::of(lua)?.read(lua, Type::of::<T>(), at)?;
        let taken = T::take_from_reflect(value);
        taken.map(Self).map_err(|_| registry::cannot_make(T::type_info()))
    }
}

impl<T: PartialReflect + Typed> IntoLua for Reflected<T> {
    into_lua_by_push!(plain::shape(Type::of::<T>()));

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
        let registry = Rc::new(Registry::new(self, types, functions)?);
        for function in registry.functions_of(None) {
            if is_visible(self, function.name()) {
                self.define_function(function)?;
            }
        }
        self.set_data(registry.clone());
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
        let (registry, info) = (Registry::of(self)?, T::type_info());
        if !plain::has_views(info) {
            let name = parts::name(info);
            return Err(Error::usage(format!("{name} has no views; make one of its owner")));
        }
        let node = Node::in_host(info, move |lua| Ok(find(lua.data_mut()?).map(|it| it as _)));
        let mut lua = self.guard();
        registry.push_node(&mut lua, node)?;
        let slot = lua.top();
        Userdata::from_slot(&mut lua, slot)
    }
}
