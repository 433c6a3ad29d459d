//! Conversions of any `Serialize` or `Deserialize` type.

mod arrays;
mod de;
mod error;
mod ser;
mod size;

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::arrays::{Mark, Marks, explain_guess};
use self::de::Deserializer;
use crate::error::{Error, Result};
use crate::reflect::{FunctionDef, Reflect};
use crate::value::{
    FromLua, IntoLua, Private, Table, Value, from_lua_by_slot, into_lua_by_push, with_pushed,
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
        recurse(lua, |lua| {
            explain_guess(lua, |lua| T::deserialize(Deserializer::new(&mut lua.guard(), at)))
                .map(Self)
        })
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

impl Lua {
    /// Makes a table with which scripts say what plain Lua data cannot: `null` is [`Value::NULL`],
    /// and `array(t)` returns `t`, marked to be read as an array even when it is empty. `map(t)`
    /// marks it as a map.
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
        let mut marker = |name, mark| {
            let add = move |lua: &mut Lua, table: Table| {
                with_pushed(lua, &table, |lua, slot| Marks::push(lua)?.add(lua, slot, mark))
                    .map(|()| table)
            };
            self.create_function_from(&FunctionDef::new(name, add)).map(Value::Function)
        };
        let (array, map) = (marker("array", Mark::Array)?, marker("map", Mark::Map)?);
        self.create_map([("null", Value::NULL), ("array", array), ("map", map)])
    }

    /// Sets whether [`Serde`] reads a script's `{}` as an array, where it cannot ask the Rust type:
    /// in `serde_json::Value`, and inside an internally tagged, untagged or flattened type. By
    /// default it is a map there. A table that `Serde` made, or that a script has marked, keeps
    /// its kind.
    ///
    /// ```
    /// use lua_bridge::{Env, Serde};
    ///
    /// #[derive(serde::Deserialize)]
    /// #[serde(tag = "kind")]
    /// enum Event { Wave { enemies: Vec<String> } }
    ///
    /// let mut env = Env::new()?;
    /// env.set_empty_tables_as_arrays(true);
    /// let Serde(Event::Wave { enemies }) = env.eval("return { kind = 'Wave', enemies = {} }")?;
    /// assert!(enemies.is_empty());
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn set_empty_tables_as_arrays(&mut self, as_arrays: bool) {
        self.shared().value.empty_is_array.set(as_arrays);
    }
}
