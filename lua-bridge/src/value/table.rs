//! Tables.

use std::marker::PhantomData;

use super::collections::{push_array, push_map, show_key};
use super::convert::{FromLua, IntoLua, Push};
use super::element::IntoElement;
use super::function::call_pushed;
use super::handle::{handle, new_handle, with_pushed};
use super::multi::{FromLuaMulti, IntoLuaMulti};
use super::value::Value;
use crate::error::{Error, Result};
use crate::vm::{At, Lua, LuaType, StackIndex, set_metatable_at};

handle! {
    /// A table. Methods called `raw_` ignore metamethods; the others act as a script would.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// let boss = env.create_table()?;
    /// boss.set(&mut env, "hp", 900)?;
    /// assert_eq!(boss.get::<Option<i32>>(&mut env, "mana")?, None);
    /// assert_eq!(format!("{boss:?}"), "{hp = 900}");
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    Table: Table
}

/// Replaces the key on top by its value in a table.
type LookUp = fn(&mut Lua, At) -> Result<()>;

impl Table {
    /// Reads `table[key]`.
    #[inline]
    pub fn get<T: FromLua>(&self, lua: &mut Lua, key: impl IntoLua) -> Result<T> {
        self.read(lua, key, |lua, table| lua.index(table))
    }

    /// Reads `rawget(table, key)`.
    #[inline]
    pub fn raw_get<T: FromLua>(&self, lua: &mut Lua, key: impl IntoLua) -> Result<T> {
        self.read(lua, key, |lua, table| lua.raw_get_top(table).map(drop))
    }

    /// Converts the value under a key. It needs `look_up` only if a peek into the table finds none.
    #[cfg_attr(optimized, inline(always))]
    fn read<T: FromLua>(&self, lua: &mut Lua, key: impl IntoLua, look_up: LookUp) -> Result<T> {
        let table = lua.own(&self.0)?;
        let mut lua = lua.guard();
        let slot = lua.slot(1);
        key.push_onto(&mut lua)?;
        let pushed = lua.push_peeked(
            false,
            #[cfg_attr(optimized, inline(always))]
            |lua| {
                let item = || lua.peek_item(table, lua.integer_at(slot)?);
                lua.peek_entry(table, slot.into()).unwrap_or_else(item).map(|value| [value])
            },
        );
        if pushed.is_none() {
            self.push_looked_up(&mut lua, slot, look_up)?;
        }
        T::from_slot(&mut lua, slot.plus(1)).map_err(|error| blame_key(&lua, error, slot))
    }

    #[cold]
    #[inline(never)]
    fn push_looked_up(&self, lua: &mut Lua, key: StackIndex, look_up: LookUp) -> Result<()> {
        lua.push_copy(key)?;
        look_up(lua, lua.own(&self.0)?)
    }

    /// Assigns `table[key] = value`.
    #[inline]
    pub fn set(&self, lua: &mut Lua, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        let (table, mut lua) = (lua.own(&self.0)?, lua.guard());
        key.push_onto(&mut lua)?;
        value.push_onto(&mut lua)?;
        lua.assign(table)
    }

    /// Assigns `rawset(table, key, value)`.
    #[inline]
    pub fn raw_set(&self, lua: &mut Lua, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        let (table, mut lua) = (lua.own(&self.0)?, lua.guard());
        key.push_onto(&mut lua)?;
        value.push_onto(&mut lua)?;
        lua.raw_set(table)
    }

    /// Appends a value, raw.
    pub fn append(&self, lua: &mut Lua, value: impl IntoLua) -> Result<()> {
        let index = self.raw_len(lua)? + 1;
        self.raw_set(lua, index, value)
    }

    /// Reads `#table`.
    pub fn len(&self, lua: &mut Lua) -> Result<usize> {
        let (table, mut lua) = (lua.own(&self.0)?, lua.guard());
        lua.push_length(table)?;
        let length = lua.slot(1);
        usize::from_slot(&mut lua, length).map_err(|error| error.context("length"))
    }

    /// Reads `rawlen(table)`.
    pub fn raw_len(&self, lua: &mut Lua) -> Result<usize> {
        with_pushed(lua, self, |lua, table| Ok(lua.raw_len_at(table)))
    }

    /// The table's metatable, whatever its `__metatable` says.
    pub fn metatable(&self, lua: &mut Lua) -> Result<Option<Table>> {
        let (table, mut lua) = (lua.own(&self.0)?, lua.guard());
        lua.push_metatable(table)?.then(|| lua.pop_handle().map(Table)).transpose()
    }

    /// Sets or removes the table's metatable.
    pub fn set_metatable(&self, lua: &mut Lua, metatable: Option<&Table>) -> Result<()> {
        with_pushed(lua, self, |lua, table| {
            metatable.push_onto(lua).map(|()| set_metatable_at(lua, table))
        })
    }

    /// Iterates over the keys and values, raw, in no set order. It ends after an error.
    pub fn pairs<'a, K: FromLua, V: FromLua>(&self, lua: &'a mut Lua) -> Pairs<'a, K, V> {
        Pairs { lua, table: self.clone(), key: Some(Value::Nil), entry: PhantomData }
    }

    /// Visits the keys and values, raw, in no set order. As in Lua, `visit` may change or remove
    /// entries but not add any.
    pub fn for_each<K: FromLua, V: FromLua>(
        &self,
        lua: &mut Lua,
        mut visit: impl FnMut(&mut Lua, K, V) -> Result<()>,
    ) -> Result<()> {
        let (table, mut lua) = (lua.own(&self.0)?, lua.guard());
        lua.each_pair(table, |lua, key, _| {
            let (key, value) = read_entry(lua, key)?;
            visit(lua, key, value)
        })
    }

    /// Calls `table.name(args)`.
    #[inline]
    pub fn call<R: FromLuaMulti>(
        &self,
        lua: &mut Lua,
        name: impl IntoLua,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        let table = lua.own(&self.0)?;
        call_pushed(lua, |lua| {
            push_callee(lua, table, name)?;
            args.push_all(lua)
        })
    }

    /// Calls `table:name(args)`.
    #[inline]
    pub fn call_method<R: FromLuaMulti>(
        &self,
        lua: &mut Lua,
        name: impl IntoLua,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        self.call(lua, name, (self, args))
    }
}

impl Lua {
    /// Makes an empty table.
    pub fn create_table(&mut self) -> Result<Table> {
        self.create_array::<bool>([])
    }

    /// Makes a table of elements, from index 1. An element is any [`IntoLua`] type, or a tuple.
    pub fn create_array<T: IntoElement>(
        &mut self,
        elements: impl IntoIterator<Item = T>,
    ) -> Result<Table> {
        new_handle(self, |lua| push_array(lua, elements)).map(Table)
    }

    /// Makes a table of keys and values. A value is any [`IntoLua`] type, or a tuple.
    pub fn create_map<K: IntoLua, V: IntoElement>(
        &mut self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Table> {
        new_handle(self, |lua| push_map(lua, entries)).map(Table)
    }
}

/// The iterator of [`Table::pairs`].
#[derive(Debug)]
pub struct Pairs<'a, K, V> {
    lua: &'a mut Lua,
    table: Table,
    /// The key that was given last: nil at the start, and `None` after the end or an error.
    key: Option<Value>,
    entry: PhantomData<fn() -> (K, V)>,
}

impl<K: FromLua, V: FromLua> Iterator for Pairs<'_, K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        let previous = self.key.take()?;
        let mut lua = self.lua.guard();
        let advance = || {
            let (table, key) = (lua.own(&self.table.0)?, lua.slot(1));
            previous.push_onto(&mut lua)?;
            if !lua.next_pair(table)? {
                return Ok(None);
            }
            let entry = read_entry(&mut lua, key)?;
            self.key = Some(Value::from_slot(&mut lua, key)?);
            Ok(Some(entry))
        };
        advance().transpose()
    }
}

fn read_entry<K: FromLua, V: FromLua>(lua: &mut Lua, key: StackIndex) -> Result<(K, V)> {
    K::from_slot(lua, key)
        .map_err(|error| error.context("key"))
        .and_then(|first| Ok((first, V::from_slot(lua, key.plus(1))?)))
        .map_err(|error| blame_key(lua, error, key))
}

/// Adds the key in a slot to an error's path.
#[cold]
pub(crate) fn blame_key(lua: &Lua, error: Error, key: StackIndex) -> Error {
    match lua.bytes_at(key).filter(|name| name.len() <= 80) {
        Some(name) => error.in_field(String::from_utf8_lossy(name)),
        None => error.in_element(show_key(lua, key)),
    }
}

/// Pushes `container[name]`, which must exist.
#[cfg_attr(optimized, inline(always))]
pub(super) fn push_callee(lua: &mut Lua, container: At, name: impl IntoLua) -> Result<()> {
    let slot = lua.next_slot();
    name.push_onto(lua)?;
    lua.push_copy(slot)?;
    lua.index(container)?;
    if !matches!(lua.type_at(slot.plus(1)), LuaType::Function | LuaType::Table | LuaType::Userdata)
    {
        return Err(not_callable(lua, slot));
    }
    lua.replace(slot);
    Ok(())
}

#[cold]
fn not_callable(lua: &mut Lua, name: StackIndex) -> Error {
    match lua.bytes_at(name) {
        Some(text) if lua.is_nil_at(name.plus(1)) => Error::unknown("function", text),
        _ => {
            let error = lua.mismatch("function", name.plus(1));
            blame_key(lua, error, name)
        }
    }
}
