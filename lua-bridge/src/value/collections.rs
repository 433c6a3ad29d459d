//! Rust's collections as tables, and the walks over a table that other conversions share.
//!
//! Tables are read raw, and copied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::convert::{FromLua, IntoLua, Private, Push, from_lua_by_slot, into_lua_by_push};
use super::element::{FromElement, IntoElement};
use super::nesting::{count_copy, nested};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::state::push_container_as_table;
use crate::vm::{Lua, LuaType, StackIndex, show_value};

/// Implements both conversions for each collection. `K` is a key, `T` an element and `S` a hasher.
/// An element may be a tuple. A key may not, because no script could look up a table made for it.
macro_rules! collections {
    ($(
        $ty:ty: $shape:ident($([$key:ident: $($bound:tt)+])? $($element:ident)?) $($hasher:ident)?,
        $read:ident, $push:ident;
    )*) => {$(
        impl<
            $($key: FromLua + $($bound)+,)? $($element: FromElement,)? $($hasher: BuildHasher + Default)?
        > FromLua for $ty {
            from_lua_by_slot!(Shape::$shape($($key::accepts().into(),)? $($element::accepted().into())?));

            $(const __ROUNDS: bool = $element::ROUNDS;)?

            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                let mut all = Self::default();
                $read::<$($key,)? $($element)?>(lua, at, &mut all).map(|()| all)
            }
        }

        impl<$($key: IntoLua,)? $($element: IntoElement,)? $($hasher)?> IntoLua for $ty {
            into_lua_by_push!(Shape::$shape($($key::produces().into(),)? $($element::produced().into())?));

            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                $push(lua, self)
            }
        }
    )*};
}

collections! {
    Vec<T>: Array(T), read_array, push_array;
    VecDeque<T>: Array(T), read_array, push_array;
    HashMap<K, T, S>: Map([K: Eq + Hash] T) S, read_map, push_map;
    BTreeMap<K, T>: Map([K: Ord] T), read_map, push_map;
    HashSet<K, S>: Set([K: Eq + Hash]) S, read_set, push_set;
    BTreeSet<K>: Set([K: Ord]), read_set, push_set;
}

impl<T: FromElement, const N: usize> FromLua for [T; N] {
    from_lua_by_slot!(Vec::<T>::accepts());

    const __ROUNDS: bool = T::ROUNDS;

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        Self::try_from(Vec::from_slot(lua, at)?).map_err(|all: Vec<T>| wrong_length(N, all.len()))
    }
}

impl<T: IntoElement, const N: usize> IntoLua for [T; N] {
    into_lua_by_push!(Vec::<T>::produces());

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        push_array(lua, self)
    }
}

fn read_array<T: FromElement>(
    lua: &mut Lua,
    at: StackIndex,
    all: &mut impl Extend<T>,
) -> Result<()> {
    each_element(lua, at, |lua, slot| {
        count_copy(lua, size_of::<T>())?;
        T::read_element(lua, slot).map(|element| all.extend([element]))
    })
}

fn read_map<K: FromLua, V: FromElement>(
    lua: &mut Lua,
    at: StackIndex,
    all: &mut impl Extend<(K, V)>,
) -> Result<()> {
    each_entry(lua, at, "map", |lua, key, value| {
        count_copy(lua, size_of::<V>())?;
        all.extend([(read_key(lua, key)?, V::read_element(lua, value)?)]);
        Ok(())
    })
}

fn read_set<K: FromLua>(lua: &mut Lua, at: StackIndex, all: &mut impl Extend<K>) -> Result<()> {
    each_member(lua, at, |lua, key| read_key(lua, key).map(|member| all.extend([member])))
}

/// Reads the key of a map or the member of a set.
fn read_key<K: FromLua>(lua: &mut Lua, at: StackIndex) -> Result<K> {
    count_copy(lua, size_of::<K>())?;
    K::from_slot(lua, at).map_err(|error| error.context("key"))
}

pub(super) fn push_array(
    lua: &mut Lua,
    elements: impl IntoIterator<Item: IntoElement>,
) -> Result<()> {
    let elements = elements.into_iter();
    let table = lua.push_table(elements.size_hint().0, 0)?;
    nested(lua, |lua| {
        elements.zip(1..).try_for_each(|(element, index)| {
            lua.check_time()?;
            element.push_element(lua).map_err(|error| error.in_element(index))?;
            lua.raw_set_index(table, index)
        })
    })
}

pub(super) fn push_map<K: IntoLua, V: IntoElement>(
    lua: &mut Lua,
    entries: impl IntoIterator<Item = (K, V)>,
) -> Result<()> {
    let mut entries = entries.into_iter();
    let table = lua.push_table(0, entries.size_hint().0)?;
    nested(lua, |lua| {
        entries.try_for_each(|(key, value)| {
            lua.check_time()?;
            key.push_onto(lua).map_err(|error| error.context("key"))?;
            value
                .push_element(lua)
                .map_err(|error| error.in_element(show_key(lua, table.plus(1))))?;
            lua.raw_set(table)
        })
    })
}

fn push_set(lua: &mut Lua, members: impl IntoIterator<Item: IntoLua>) -> Result<()> {
    push_map(lua, members.into_iter().map(|member| (member, true)))
}

/// Runs `read` on the table in a slot, or on a snapshot of the host container there.
pub(crate) fn with_table<R>(
    lua: &mut Lua,
    at: StackIndex,
    expected: &str,
    read: impl FnOnce(&mut Lua, StackIndex) -> Result<R>,
) -> Result<R> {
    let mut lua = lua.guard();
    let table = match lua.type_at(at) {
        LuaType::Table => at,
        LuaType::Userdata if push_container_as_table(&mut lua, at)? => lua.top(),
        _ => return Err(lua.mismatch(expected, at)),
    };
    nested(&mut lua, |lua| read(lua, table))
}

/// The highest index of a table whose keys are all positive integers.
pub(crate) fn array_len(lua: &mut Lua, table: StackIndex) -> Result<i64> {
    let (mut count, mut last) = (0, 0);
    lua.each_pair(table, |lua, key, _| {
        let Some(index @ 1..) = lua.integer_at(key) else {
            let key = show_key(lua, key);
            return Err(Error::expected("array", format_args!("a table with the key {key}")));
        };
        (count, last) = (count + 1, last.max(index));
        Ok(())
    })?;
    // Gaps are nils, which some elements accept. A few keys must not stand for billions.
    if last > count * 16 + 256 {
        return Err(Error::expected("array", "a table that is mostly gaps"));
    }
    Ok(last)
}

/// Visits the slot of each element of an array, in order.
pub(crate) fn each_element(
    lua: &mut Lua,
    at: StackIndex,
    mut visit: impl FnMut(&mut Lua, StackIndex) -> Result<()>,
) -> Result<()> {
    with_table(lua, at, "array", |lua, table| {
        let element = lua.next_slot();
        (1..=array_len(lua, table)?).try_for_each(|index| {
            lua.check_time()?;
            lua.raw_get_index(table, index)?;
            visit(lua, element).map_err(|error| error.in_element(index))?;
            lua.pop_from(element);
            Ok(())
        })
    })
}

/// Visits the slots of each key and value of a map.
pub(crate) fn each_entry(
    lua: &mut Lua,
    at: StackIndex,
    expected: &str,
    mut visit: impl FnMut(&mut Lua, StackIndex, StackIndex) -> Result<()>,
) -> Result<()> {
    with_table(lua, at, expected, |lua, table| {
        lua.each_pair(table, |lua, key, value| {
            visit(lua, key, value).map_err(|error| error.in_element(show_key(lua, key)))
        })
    })
}

/// Visits the slot of each member of a set, which is a key whose value is true.
pub(crate) fn each_member(
    lua: &mut Lua,
    at: StackIndex,
    mut visit: impl FnMut(&mut Lua, StackIndex) -> Result<()>,
) -> Result<()> {
    each_entry(lua, at, "set", |lua, key, value| match bool::from_slot(lua, value)? {
        true => visit(lua, key),
        false => Ok(()),
    })
}

/// Makes the error for a fixed array of the wrong length.
#[cold]
pub(crate) fn wrong_length(expected: usize, got: usize) -> Error {
    Error::expected(format_args!("{expected} elements"), got)
}

/// A key for a message, cut short if it is long.
#[cold]
pub(crate) fn show_key(lua: &Lua, key: StackIndex) -> String {
    match lua.bytes_at(key) {
        Some(bytes) if bytes.len() > 80 => format!("\"{}...\"", bytes[..80].escape_ascii()),
        _ => show_value(lua, key, 0),
    }
}
