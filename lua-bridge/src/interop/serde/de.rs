//! From Lua to Rust. Tables are read raw.

use serde::de::{self, DeserializeSeed, Visitor};

use super::arrays;
use crate::error::{Error, Result};
use crate::object::push_as_table;
use crate::value::{
    Bytes, FromLua, array_len, count_copy, is_nothing_at, is_null_at, nested, show_key,
    split_variant,
};
use crate::vm::{Lua, LuaType, StackIndex};

/// Reads one slot. It may leave values above the stack's top, so whoever makes one holds a guard.
pub(super) struct Deserializer<'a> {
    lua: &'a mut Lua,
    at: StackIndex,
    /// The slot is a key of this table, and a number there may be read as text.
    loose_key_of: Option<StackIndex>,
}

/// What is known of a table's keys.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keys {
    /// They have the type that a map has asked for.
    Typed,
    /// They name a struct's fields.
    Fields,
    /// The type takes whatever it is given. If it then wants text for keys, as JSON does, numbers
    /// are spelled out.
    Loose,
}

/// Reads a part of a value, counted against the limits, and leaves the stack as it was.
fn read_part<R>(
    lua: &mut Lua,
    at: StackIndex,
    read: impl FnOnce(Deserializer) -> Result<R>,
) -> Result<R> {
    count_copy(lua, size_of::<R>())?;
    read(Deserializer::new(&mut lua.guard(), at))
}

impl<'a> Deserializer<'a> {
    pub fn new(lua: &'a mut Lua, at: StackIndex) -> Self {
        Self { lua, at, loose_key_of: None }
    }

    /// The text of a loose key that is a number.
    fn number_key(&mut self) -> Result<Option<String>> {
        let Some(table) = self.loose_key_of else { return Ok(None) };
        let text = match (self.lua.integer_at(self.at), self.lua.float_at(self.at)) {
            (Some(integer), _) => integer.to_string(),
            (_, Some(float)) => format!("{float:?}"),
            (None, None) => return Ok(None),
        };
        if !self.lua.raw_get_field(table, &text)?.is_nil() {
            return Err(Error::conversion(format!("the table has both {text} and \"{text}\"")));
        }
        count_copy(self.lua, text.len()).map(|()| Some(text))
    }

    fn is_nothing(&self) -> bool {
        is_nothing_at(self.lua, self.at)
    }

    fn mismatch(self, expected: &dyn de::Expected) -> Error {
        match is_null_at(self.lua, self.at) {
            true => Error::expected(expected, "null"),
            false => self.lua.mismatch(expected, self.at),
        }
    }

    /// The slot of the table, or of a snapshot of the host's struct or container.
    fn table(&mut self) -> Result<Option<StackIndex>> {
        Ok(match self.lua.type_at(self.at) {
            LuaType::Table => Some(self.at),
            LuaType::Userdata if push_as_table(self.lua, self.at, true)? => Some(self.lua.top()),
            _ => None,
        })
    }

    fn entries<'de, V: Visitor<'de>>(mut self, visitor: V, keys: Keys) -> Result<V::Value> {
        let Some(table) = self.table()? else { return Err(self.mismatch(&visitor)) };
        nested(self.lua, |lua| visitor.visit_map(Entries::start(lua, table, keys)?))
    }
}

macro_rules! scalars {
    ($($method:ident $visit:ident $ty:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(<$ty>::from_slot(self.lua, self.at)?)
        }
    )*};
}

/// Defines methods that ignore their hints, and hand the visitor to another method.
macro_rules! forward {
    ($($method:ident($($hint:ty),*) => $target:ident $(($extra:expr))?;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $hint,)* visitor: V) -> Result<V::Value> {
            self.$target(visitor $(, $extra)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Deserializer<'_> {
    type Error = Error;

    scalars!(deserialize_bool visit_bool bool, deserialize_i8 visit_i8 i8,
        deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
        deserialize_i128 visit_i128 i128, deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
        deserialize_u128 visit_u128 u128, deserialize_f32 visit_f32 f32,
        deserialize_f64 visit_f64 f64, deserialize_char visit_string String);

    forward! {
        deserialize_str() => deserialize_string;
        deserialize_bytes() => deserialize_byte_buf;
        deserialize_unit_struct(&str) => deserialize_unit;
        deserialize_tuple(usize) => deserialize_seq;
        deserialize_tuple_struct(&str, usize) => deserialize_seq;
        deserialize_map() => entries(Keys::Typed);
        deserialize_struct(&str, &[&str]) => entries(Keys::Fields);
    }

    // An integer key arrives signed, so a derived struct does not take it for a field's position.
    serde::forward_to_deserialize_any!(identifier);

    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        count_copy(self.lua, self.lua.bytes_at(self.at).map_or(0, <[u8]>::len))?;
        if let Some(bytes) = self.lua.bytes_at(self.at) {
            return match std::str::from_utf8(bytes) {
                Ok(text) => visitor.visit_str(text),
                Err(_) => visitor.visit_bytes(bytes),
            };
        }
        match self.lua.type_at(self.at) {
            _ if self.is_nothing() => visitor.visit_unit(),
            LuaType::Boolean => self.deserialize_bool(visitor),
            LuaType::Number => match self.lua.integer_at(self.at) {
                Some(integer) => visitor.visit_i64(integer),
                None => self.deserialize_f64(visitor),
            },
            _ => match self.table()? {
                Some(at) if arrays::is_array(self.lua, at)? => {
                    Self { at, ..self }.deserialize_seq(visitor)
                }
                Some(at) => Self { at, ..self }.entries(visitor, Keys::Loose),
                None => Err(self.mismatch(&visitor)),
            },
        }
    }

    fn deserialize_string<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.number_key()? {
            Some(text) => visitor.visit_string(text),
            None => visitor.visit_string(String::from_slot(self.lua, self.at)?),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_byte_buf(Bytes::from_slot(self.lua, self.at)?.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_nothing() {
            return visitor.visit_none();
        }
        nested(self.lua, |lua| read_part(lua, self.at, |part| visitor.visit_some(part)))
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_nothing() { visitor.visit_unit() } else { Err(self.mismatch(&"nil or null")) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        nested(self.lua, |lua| read_part(lua, self.at, |part| visitor.visit_newtype_struct(part)))
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        let Some(table) = self.table()? else { return Err(self.mismatch(&"array")) };
        nested(self.lua, |lua| {
            let len = array_len(lua, table)?;
            let mut elements = Elements { lua, table, done: 0, len };
            let value = visitor.visit_seq(&mut elements)?;
            if elements.done < len {
                return Err(Error::expected(format_args!("{} elements", elements.done), len));
            }
            Ok(value)
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        let lua = self.lua;
        let variant = split_variant(lua, self.at, || format!("a variant of {name}"))?;
        nested(lua, |lua| visitor.visit_enum(Variant { lua, name: variant }))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}

/// Adds the key in a slot to an error's path: a field as `.name`, and any other as `["name"]`.
fn under_key(lua: &Lua, key: StackIndex, is_field: bool, error: Error) -> Error {
    let is_word = |name: &&str| {
        (1..=80).contains(&name.len()) && name.chars().all(|it| it.is_alphanumeric() || it == '_')
    };
    match lua.bytes_at(key).and_then(|bytes| std::str::from_utf8(bytes).ok()).filter(is_word) {
        Some(name) if is_field => error.in_field(name),
        _ => error.in_element(show_key(lua, key)),
    }
}

struct Elements<'a> {
    lua: &'a mut Lua,
    table: StackIndex,
    done: i64,
    len: i64,
}

impl<'de> de::SeqAccess<'de> for Elements<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if self.done == self.len {
            return Ok(None);
        }
        self.done += 1;
        let mut lua = self.lua.guard();
        lua.raw_get_index(self.table, self.done)?;
        let at = lua.top();
        let element = read_part(&mut lua, at, |part| seed.deserialize(part));
        element.map(Some).map_err(|error| error.in_element(self.done))
    }

    fn size_hint(&self) -> Option<usize> {
        usize::try_from(self.len - self.done).ok()
    }
}

/// Walks a table. The current key is at `key`, and its value just above.
struct Entries<'a> {
    lua: &'a mut Lua,
    table: StackIndex,
    key: StackIndex,
    keys: Keys,
    is_done: bool,
}

impl<'a> Entries<'a> {
    fn start(lua: &'a mut Lua, table: StackIndex, keys: Keys) -> Result<Self> {
        lua.push_nil()?;
        Ok(Self { key: lua.top(), lua, table, keys, is_done: false })
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        // A visitor may ask again after the end or a failure, when the key is gone.
        if std::mem::replace(&mut self.is_done, true) {
            return Ok(None);
        }
        self.lua.pop_from(self.key.plus(1));
        if !self.lua.next_pair(self.table)? {
            return Ok(None);
        }
        self.is_done = false;
        let loose_key_of = (self.keys == Keys::Loose).then_some(self.table);
        let read = |part: Deserializer| seed.deserialize(Deserializer { loose_key_of, ..part });
        read_part(self.lua, self.key, read).map(Some).map_err(|error| {
            match self.keys != Keys::Typed && self.lua.type_at(self.key) == LuaType::String {
                true => error,
                false => under_key(self.lua, self.key, false, error.context("key")),
            }
        })
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        if self.is_done || self.lua.top() != self.key.plus(1) {
            return Err(Error::usage("a map's value was deserialized before its key"));
        }
        read_part(self.lua, self.key.plus(1), |part| seed.deserialize(part))
            .map_err(|error| under_key(self.lua, self.key, self.keys != Keys::Typed, error))
    }
}

/// An enum's variant. Its name is in a slot, and its content, or nil, just above.
struct Variant<'a> {
    lua: &'a mut Lua,
    name: StackIndex,
}

impl Variant<'_> {
    fn content<R>(self, read: impl FnOnce(Deserializer) -> Result<R>) -> Result<R> {
        read_part(self.lua, self.name.plus(1), read)
            .map_err(|error| under_key(self.lua, self.name, true, error))
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        Ok((read_part(self.lua, self.name, |part| seed.deserialize(part))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        self.content(|part| de::Deserialize::deserialize(part))
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        self.content(|part| seed.deserialize(part))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.content(|part| de::Deserializer::deserialize_seq(part, visitor))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value> {
        self.content(|part| part.entries(visitor, Keys::Fields))
    }
}
