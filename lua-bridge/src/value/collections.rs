//! Rust's collections as tables. Tables are read raw, and copied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::{FromLua, IntoLua, Shape, from_lua_by_slot, into_lua_by_push};
use crate::error::{Error, Result};
use crate::vm::{Lua, LuaType, StackIndex};

impl Lua {
    /// Runs `read` on the table in a slot, or on a snapshot of the host container there.
    pub(crate) fn with_table<R>(
        &mut self,
        at: StackIndex,
        expected: &str,
        read: impl FnOnce(&mut Lua, StackIndex) -> Result<R>,
    ) -> Result<R> {
        let mut lua = self.guard();
        let table = match lua.type_at(at) {
            LuaType::Table => at,
            LuaType::Userdata if lua.push_container_as_table(at)? => lua.top(),
            _ => return Err(lua.mismatch(expected, at)),
        };
        lua.nested(|lua| read(lua, table))
    }

    /// The highest index of a table whose keys are all positive integers.
    fn array_len(&mut self, table: StackIndex) -> Result<i64> {
        let (mut count, mut last) = (0, 0);
        self.each_pair(table, |lua, key, _| match lua.integer_at(key) {
            Some(index @ 1..) => {
                (count, last) = (count + 1, last.max(index));
                Ok(())
            }
            _ => Err(Error::expected(
                "array",
                format_args!("a table with the key {}", lua.show_key(key)),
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
    pub(crate) fn show_key(&self, key: StackIndex) -> String {
        match self.bytes_at(key) {
            Some(bytes) if bytes.len() > 80 => format!("\"{}...\"", bytes[..80].escape_ascii()),
            _ => self.show(key, 0),
        }
    }

    /// Visits the slot of each element of an array, in order.
    pub(crate) fn each_element(
        &mut self,
        at: StackIndex,
        mut visit: impl FnMut(&mut Lua, StackIndex) -> Result<()>,
    ) -> Result<()> {
        self.with_table(at, "array", |lua, table| {
            let element = lua.next_slot();
            (1..=lua.array_len(table)?).try_for_each(|index| {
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
        &mut self,
        at: StackIndex,
        expected: &str,
        mut visit: impl FnMut(&mut Lua, StackIndex, StackIndex) -> Result<()>,
    ) -> Result<()> {
        self.with_table(at, expected, |lua, table| {
            lua.each_pair(table, |lua, key, value| {
                visit(lua, key, value).map_err(|error| error.in_element(lua.show_key(key)))
            })
        })
    }

    /// Visits the slot of each member of a set, which is a key whose value is true.
    pub(crate) fn each_member(
        &mut self,
        at: StackIndex,
        mut visit: impl FnMut(&mut Lua, StackIndex) -> Result<()>,
    ) -> Result<()> {
        self.each_entry(at, "set", |lua, key, value| {
            if bool::from_slot(lua, value)? { visit(lua, key) } else { Ok(()) }
        })
    }

    pub(super) fn push_array<T: IntoLua>(
        &mut self,
        elements: impl IntoIterator<Item = T>,
    ) -> Result<()> {
        let elements = elements.into_iter();
        let table = self.push_table(elements.size_hint().0, 0)?;
        self.nested(|lua| {
            elements.zip(1..).try_for_each(|(element, index)| {
                lua.check_time()?;
                lua.push_checked(element).map_err(|error| error.in_element(index))?;
                lua.raw_set_index(table, index)
            })
        })
    }

    pub(super) fn push_map<K: IntoLua, V: IntoLua>(
        &mut self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        let mut entries = entries.into_iter();
        let table = self.push_table(0, entries.size_hint().0)?;
        self.nested(|lua| {
            entries.try_for_each(|(key, value)| {
                lua.check_time()?;
                lua.push_checked(key).map_err(|error| error.context("key"))?;
                lua.push_checked(value)
                    .map_err(|error| error.in_element(lua.show_key(table.plus(1))))?;
                lua.raw_set(table)
            })
        })
    }
}

/// Reads the key of a map or the member of a set.
fn key_at<K: FromLua>(lua: &mut Lua, at: StackIndex) -> Result<K> {
    lua.spend(size_of::<K>())?;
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
            from_lua_by_slot!();

            fn accepts() -> Shape {
                Shape::$shape($($part::accepts().into()),+)
            }

            fn from_slot($lua: &mut Lua, $at: StackIndex) -> Result<Self> {
                let mut $all = Self::default();
                $read?;
                Ok($all)
            }
        }

        impl<$($part: IntoLua),+ $(, $hasher)?> IntoLua for $ty {
            into_lua_by_push!();

            fn produces() -> Shape {
                Shape::$shape($($part::produces().into()),+)
            }

            fn push_onto(self, $lua: &mut Lua) -> Result<()> {
                let $all = self;
                $push
            }
        }
    };
}

macro_rules! arrays {
    ($($ty:ty),*) => {$(
        collection!($ty, Array(T), where [] [], |lua, at, all| lua.each_element(at, |lua, slot| {
            lua.spend(size_of::<T>())?;
            T::from_slot(lua, slot).map(|element| all.extend([element]))
        }), lua.push_array(all));
    )*};
}

macro_rules! maps {
    ($($ty:ty where $bounds:tt $hasher:tt),*) => {$(
        collection!($ty, Map(K, V), where $bounds $hasher, |lua, at, all| {
            lua.each_entry(at, "map", |lua, key, value| {
                lua.spend(size_of::<V>())?;
                all.insert(key_at(lua, key)?, V::from_slot(lua, value)?);
                Ok(())
            })
        }, lua.push_map(all));
    )*};
}

macro_rules! sets {
    ($($ty:ty where $bounds:tt $hasher:tt),*) => {$(
        collection!($ty, Set(K), where $bounds $hasher, |lua, at, all| lua.each_member(at, |lua, key| {
            key_at(lua, key).map(|member| _ = all.insert(member))
        }), lua.push_map(all.into_iter().map(|member| (member, true))));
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
    from_lua_by_slot!();

    fn accepts() -> Shape {
        Vec::<T>::accepts()
    }

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        Self::try_from(Vec::from_slot(lua, at)?).map_err(|all: Vec<T>| wrong_length(N, all.len()))
    }
}

impl<T: IntoLua, const N: usize> IntoLua for [T; N] {
    into_lua_by_push!();

    fn produces() -> Shape {
        Vec::<T>::produces()
    }

    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        lua.push_array(self)
    }
}
