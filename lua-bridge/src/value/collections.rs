//! Rust's collections as tables. Tables are read raw, and copied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::convert::{FromLua, IntoLua, Private, Push, from_lua_by_slot, into_lua_by_push};
use super::nesting::{count_copy, nested};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::state::push_container_as_table;
use crate::vm::{Lua, LuaType, StackIndex, show_value};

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
fn array_len(lua: &mut Lua, table: StackIndex) -> Result<i64> {
    let (mut count, mut last) = (0, 0);
    lua.each_pair(table, |lua, key, _| match lua.integer_at(key) {
        Some(index @ 1..) => {
            (count, last) = (count + 1, last.max(index));
            Ok(())
        }
        _ => Err(Error::expected(
            "array",
            format_args!("a table with the key {}", show_key(lua, key)),
        )),
    })?;
    // Gaps are nils, which some elements accept. A few keys must not stand for billions.
    if last > count * 16 + 256 {
        return Err(Error::expected("array", "a table that is mostly gaps"));
    }
    Ok(last)
}

/// A key for a message, cut short if it is long.
#[cold]
pub(crate) fn show_key(lua: &Lua, key: StackIndex) -> String {
    match lua.bytes_at(key) {
        Some(bytes) if bytes.len() > 80 => format!("\"{}...\"", bytes[..80].escape_ascii()),
        _ => show_value(lua, key, 0),
    }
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
    each_entry(
        lua,
        at,
        "set",
        |lua, key, value| {
            if bool::from_slot(lua, value)? { visit(lua, key) } else { Ok(()) }
        },
    )
}

pub(super) fn push_array<T: IntoLua>(
    lua: &mut Lua,
    elements: impl IntoIterator<Item = T>,
) -> Result<()> {
    let elements = elements.into_iter();
    let table = lua.push_table(elements.size_hint().0, 0)?;
    nested(lua, |lua| {
        elements.zip(1..).try_for_each(|(element, index)| {
            lua.check_time()?;
            element.push_onto(lua).map_err(|error| error.in_element(index))?;
            lua.raw_set_index(table, index)
        })
    })
}

pub(super) fn push_map<K: IntoLua, V: IntoLua>(
    lua: &mut Lua,
    entries: impl IntoIterator<Item = (K, V)>,
) -> Result<()> {
    let mut entries = entries.into_iter();
    let table = lua.push_table(0, entries.size_hint().0)?;
    nested(lua, |lua| {
        entries.try_for_each(|(key, value)| {
            lua.check_time()?;
            key.push_onto(lua).map_err(|error| error.context("key"))?;
            value.push_onto(lua).map_err(|error| error.in_element(show_key(lua, table.plus(1))))?;
            lua.raw_set(table)
        })
    })
}

/// Reads the key of a map or the member of a set.
fn key_at<K: FromLua>(lua: &mut Lua, at: StackIndex) -> Result<K> {
    count_copy(lua, size_of::<K>())?;
    K::from_slot(lua, at).map_err(|error| error.context("key"))
}

/// Implements both conversions for a collection that can be extended and iterated.
macro_rules! collection {
    (
        $ty:ty, $shape:ident($($part:ident),+), where [$($bounds:tt)*] [$($hasher:ident)?],
        |$lua:ident, $at:ident, $all:ident| $read:expr, $push:expr
    ) => {
        impl<$($part: FromLua),+ $(, $hasher: BuildHasher + Default)?> FromLua for $ty
        where
            $($bounds)*
        {
            from_lua_by_slot!(Shape::$shape($($part::accepts().into()),+));

            fn from_slot($lua: &mut Lua, $at: StackIndex) -> Result<Self> {
                let mut $all = Self::default();
                $read?;
                Ok($all)
            }
        }

        impl<$($part: IntoLua),+ $(, $hasher)?> IntoLua for $ty {
            into_lua_by_push!(Shape::$shape($($part::produces().into()),+));

            fn __push(self, $lua: &mut Lua, _: Private) -> Result<()> {
                let $all = self;
                $push
            }
        }
    };
}

macro_rules! arrays {
    ($($ty:ty),*) => {$(
        collection!($ty, Array(T), where [] [], |lua, at, all| each_element(lua, at, |lua, slot| {
            count_copy(lua, size_of::<T>())?;
            T::from_slot(lua, slot).map(|element| all.extend([element]))
        }), push_array(lua, all));
    )*};
}

macro_rules! maps {
    ($($ty:ty where $bounds:tt $hasher:tt),*) => {$(
        collection!($ty, Map(K, V), where $bounds $hasher, |lua, at, all| {
            each_entry(lua, at, "map", |lua, key, value| {
                count_copy(lua, size_of::<V>())?;
                all.insert(key_at(lua, key)?, V::from_slot(lua, value)?);
                Ok(())
            })
        }, push_map(lua, all));
    )*};
}

macro_rules! sets {
    ($($ty:ty where $bounds:tt $hasher:tt),*) => {$(
        collection!($ty, Set(K), where $bounds $hasher, |lua, at, all| each_member(lua, at, |lua, key| {
            key_at(lua, key).map(|member| _ = all.insert(member))
        }), push_map(lua, all.into_iter().map(|member| (member, true))));
    )*};
}

arrays!(Vec<T>, VecDeque<T>);
maps!(HashMap<K, V, S> where [K: Eq + Hash] [S], BTreeMap<K, V> where [K: Ord] []);
sets!(HashSet<K, S> where [K: Eq + Hash] [S], BTreeSet<K> where [K: Ord] []);

/// Makes the error for a fixed array of the wrong length.
#[cold]
pub(crate) fn wrong_length(expected: usize, got: usize) -> Error {
    Error::expected(format_args!("{expected} elements"), got)
}

impl<T: FromLua, const N: usize> FromLua for [T; N] {
    from_lua_by_slot!(Vec::<T>::accepts());

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        Self::try_from(Vec::from_slot(lua, at)?).map_err(|all: Vec<T>| wrong_length(N, all.len()))
    }
}

impl<T: IntoLua, const N: usize> IntoLua for [T; N] {
    into_lua_by_push!(Vec::<T>::produces());

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        push_array(lua, self)
    }
}
