//! Estimates the memory of a value from what it serializes.

use serde::ser::{self, Serialize};

use super::ser::Name;
use crate::error::{Error, Result};
use crate::vm::Lua;

/// The size of a `String` or a `Vec` without its contents. `None` and `()` count as much,
/// since they are often variants of a larger enum.
const HEADER: usize = size_of::<String>();

/// What a map with entries takes besides them: a B-tree has room for eleven at once.
const MAP: usize = 400;

/// About how many bytes a value holds outside itself. If serializing fails, those counted so far.
pub(super) fn estimate<T: Serialize>(lua: &Lua, value: &T) -> usize {
    let mut counter = Counter { lua, bytes: 0 };
    if std::mem::needs_drop::<T>() {
        _ = value.serialize(&mut counter);
    }
    counter.bytes.saturating_sub(HEADER)
}

struct Counter<'a> {
    lua: &'a Lua,
    bytes: usize,
}

/// Defines methods that count some bytes. Each gives the counter back, to count any parts.
macro_rules! counts {
    ($($method:ident($($arg:tt: $ty:ty),*) => $bytes:expr;)*) => {$(
        fn $method(self, $($arg: $ty),*) -> Result<Self> {
            self.bytes += $bytes;
            self.lua.check_time().map(|()| self)
        }
    )*};
    ($($method:ident $ty:ty),*) => {
        counts!($($method(_: $ty) => size_of::<$ty>();)*);
    };
}

/// Defines methods that count the value which they are given last.
macro_rules! passes {
    ($($method:ident($($ty:ty),*)),*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $ty,)* value: &T) -> Result<Self> {
            value.serialize(self)
        }
    )*};
}

impl ser::Serializer for &mut Counter<'_> {
    type Ok = Self;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    counts!(serialize_bool bool, serialize_i8 i8, serialize_i16 i16, serialize_i32 i32,
        serialize_i64 i64, serialize_i128 i128, serialize_u8 u8, serialize_u16 u16,
        serialize_u32 u32, serialize_u64 u64, serialize_u128 u128, serialize_f32 f32,
        serialize_f64 f64, serialize_char char);

    counts! {
        serialize_str(text: &str) => HEADER + text.len();
        serialize_bytes(bytes: &[u8]) => HEADER + bytes.len();
        serialize_none() => HEADER;
        serialize_unit() => HEADER;
        serialize_unit_struct(_: Name) => 1;
        serialize_unit_variant(_: Name, _: u32, _: Name) => 1;
        serialize_seq(_: Option<usize>) => HEADER;
        serialize_map(len: Option<usize>) => if len == Some(0) { HEADER } else { MAP };
        serialize_tuple(_: usize) => 0;
        serialize_tuple_struct(_: Name, _: usize) => 0;
        serialize_struct(_: Name, _: usize) => 0;
        serialize_tuple_variant(_: Name, _: u32, _: Name, _: usize) => 1;
        serialize_struct_variant(_: Name, _: u32, _: Name, _: usize) => 1;
    }

    passes!(
        serialize_some(),
        serialize_newtype_struct(Name),
        serialize_newtype_variant(Name, u32, Name)
    );
}

macro_rules! compounds {
    ($($kind:ident: $($method:ident($($name:ty)?))+),*) => {$(
        impl ser::$kind for &mut Counter<'_> {
            type Ok = Self;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<()> {
                value.serialize(&mut **self).map(drop)
            })+

            fn end(self) -> Result<Self> {
                Ok(self)
            }
        }
    )*};
}

compounds!(SerializeSeq: serialize_element(), SerializeTuple: serialize_element(),
    SerializeTupleStruct: serialize_field(), SerializeTupleVariant: serialize_field(),
    SerializeStruct: serialize_field(Name), SerializeStructVariant: serialize_field(Name),
    SerializeMap: serialize_key() serialize_value());
