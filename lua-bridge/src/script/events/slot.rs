//! Slots: Lua values that an object holds, in its attachments under the slot's name.

use std::marker::PhantomData;

use super::handles::member_ref;
use super::role::Role;
use super::state::role_of;
use crate::error::Result;
use crate::object::{Obj, read_attachment, write_attachment};
use crate::reflect::PropertyDef;
use crate::value::{FromLua, IntoLua, Key, Shape, Value};
use crate::vm::Lua;

member_ref! {
    /// A [`Slot`](crate::Slot) of one object.
    ///
    /// ```
    /// use lua_bridge::{Class, Env, Slot, Table};
    ///
    /// #[derive(Class, Default)]
    /// struct Chest { loot: Slot<Table> }
    ///
    /// let mut env = Env::new()?;
    /// let chest = env.spawn(Chest::default())?;
    /// env.exec("function Fill(chest) chest.loot = { gold = 30, home = chest } end")?;
    /// env.run("Fill", chest)?;
    /// let loot = Chest::loot(chest).get(&mut env)?.expect("it was filled");
    /// assert_eq!(loot.get::<i32>(&mut env, "gold")?, 30);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    SlotRef<T>
}

impl<T: FromLua + IntoLua> SlotRef<T> {
    /// The value, or `None` if the slot is empty.
    pub fn get(self, lua: &mut Lua) -> Result<Option<T>> {
        role_of(lua, self.object, self.name, &[Role::Slot])?;
        read_attachment(lua, self.object, self.name)
            .map_err(|error| error.context(self.name.as_str()))
    }

    /// Replaces the value.
    pub fn set(self, lua: &mut Lua, value: T) -> Result<()> {
        role_of(lua, self.object, self.name, &[Role::Slot])?;
        write_attachment(lua, self.object, self.name, Some(value))
    }

    /// Empties the slot.
    pub fn clear(self, lua: &mut Lua) -> Result<()> {
        role_of(lua, self.object, self.name, &[Role::Slot])?;
        write_attachment(lua, self.object, self.name, None::<T>)
    }
}

impl PropertyDef {
    /// Describes a [`Slot`](crate::Slot) of a class. Scripts may assign it a `T`, or nil.
    pub fn slot<T: FromLua + IntoLua + 'static>(name: impl Into<String>) -> Self {
        let name = name.into();
        let (read, written) = (Key::from(name.clone()), Key::from(name.clone()));
        let get = move |lua: &mut Lua, this: Obj| read_attachment::<Value>(lua, this, &read);
        let set = move |lua: &mut Lua, this: Obj, value: Option<T>| {
            write_attachment(lua, this, &written, value)
        };
        let mut property = Self::getter(name, get).setter(set);
        property.shape = match T::produces() {
            nilable @ (Shape::Any | Shape::Optional(_)) => nilable,
            other => Shape::Optional(other.into()),
        };
        property
    }
}
