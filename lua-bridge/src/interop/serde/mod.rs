//! Conversions of any `Serialize` or `Deserialize` type.

mod arrays;
mod de;
mod error;
mod ser;
mod size;

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::arrays::Marks;
use self::de::Deserializer;
use crate::error::{Error, Result};
use crate::reflect::{FunctionDef, Reflect};
use crate::value::{
    FromLua, IntoLua, LightUserdata, Private, Table, Value, from_lua_by_slot, into_lua_by_push,
    with_pushed,
};
use crate::vm::{Lua, StackIndex, recurse};

/// Converts a value through serde, wherever a conversion is wanted: as a parameter, a result, a
/// global or a property.
///
/// ```
/// use lua_bridge::{Env, Serde};
///
/// #[derive(serde::Serialize, serde::Deserialize, Debug)]
/// struct Enemy { hp: u32 }
///
/// let mut env = Env::new()?;
/// env.register("Weakest", |Serde(all): Serde<Vec<Enemy>>| {
///     Serde(all.into_iter().min_by_key(|enemy| enemy.hp))
/// })?;
/// assert_eq!(env.eval::<u32>("return Weakest({ { hp = 9 }, { hp = 4 } }).hp")?, 4);
///
/// let error = env.eval::<Serde<Vec<Enemy>>>("return { { hp = 9 }, { hp = 'x' } }").unwrap_err();
/// assert!(error.to_string().contains("[2].hp: expected u32, got string"));
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serde<T>(pub T);

impl<T> Deref for Serde<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Serde<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: DeserializeOwned> FromLua for Serde<T> {
    from_lua_by_slot!();

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        // serde recurses by itself through what it has buffered, so make sure of the native stack.
        recurse(lua, |lua| T::deserialize(Deserializer { lua: &mut lua.guard(), at }).map(Self))
    }
}

impl<T: Serialize> IntoLua for Serde<T> {
    into_lua_by_push!();

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        // A `Serialize` may ignore an error and go on, with anything left on the stack.
        let slot = lua.next_slot();
        ser::push(lua, &self.0)?;
        let is_one = lua.next_slot() == slot.plus(1);
        is_one.then_some(()).ok_or_else(|| Error::usage("a conversion must push exactly one value"))
    }
}

impl<T: Serialize + DeserializeOwned + Clone + 'static> Reflect for Serde<T> {
    fn __footprint(&self, lua: &Lua) -> usize {
        size::estimate(lua, &self.0)
    }
}

const NULL: LightUserdata = LightUserdata(std::ptr::null_mut());

impl Value {
    /// What [`Serde`] puts for "nothing" where nil would vanish, as in an array.
    pub const NULL: Self = Self::LightUserdata(NULL);
}

impl Lua {
    /// Makes a table with which scripts say what plain Lua data cannot: `null` is [`Value::NULL`],
    /// and `array(t)` returns `t`, marked to be read as an array even when it is empty.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// let library = env.create_serde_library()?;
    /// env.set_global("serde", library)?;
    /// let lua_bridge::Serde::<Vec<Option<u8>>>(all) = env.eval("return { 1, serde.null }")?;
    /// assert_eq!(all, [Some(1), None]);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn create_serde_library(&mut self) -> Result<Table> {
        let mark = |lua: &mut Lua, table: Table| {
            with_pushed(lua, &table, |lua, slot| Marks::push(lua)?.add(lua, slot, true))
                .map(|()| table)
        };
        let array = Value::Function(self.create_function_from(&FunctionDef::new("array", mark))?);
        self.create_map([("null", Value::NULL), ("array", array)])
    }
}
