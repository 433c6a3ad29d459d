//! Estimates the memory of a value from what it serializes.

use std::convert::identity;

use serde::ser::{self, Serialize};

use crate::error::{Error, Result};
use crate::vm::Lua;

/// What a `String` or a `Vec` takes where it lies. Other parts without a size of their own count
/// as much, since they are often variants of a larger enum.
const HEADER: usize = size_of::<String>();

/// What a map with entries takes besides them: a B-tree has room for eleven at once.
const MAP: usize = 400;

/// About how many bytes a value holds outside itself. After an error, it is what came before that.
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

impl Counter<'_> {
    fn add(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        self.lua.check_time()
    }
}

fn nothing(_: &mut Counter) {}

/// Defines methods that count some bytes, and then give back nothing or the counter.
macro_rules! counts {
    ($($method:ident($($arg:tt: $ty:ty),*) -> $ok:ty: $bytes:expr, $then:expr;)*) => {$(
        fn $method(self, $($arg: $ty),*) -> Result<$ok> {
            self.add($bytes)?;
            Ok($then(self))
        }
    )*};
    ($($method:ident $ty:ty),*) => {
        counts!($($method(_: $ty) -> (): size_of::<$ty>(), nothing;)*);
    };
}

/// Defines methods that count the value which they are given last.
macro_rules! passes {
    ($($method:ident($($ty:ty),*)),*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $ty,)* value: &T) -> Result<()> {
            value.serialize(self)
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for &mut Counter<'_> {
    type Ok = ();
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
        serialize_str(text: &str) -> (): HEADER + text.len(), nothing;
        serialize_bytes(bytes: &[u8]) -> (): HEADER + bytes.len(), nothing;
        serialize_none() -> (): HEADER, nothing;
        serialize_unit() -> (): HEADER, nothing;
        serialize_unit_struct(_: Name) -> (): 1, nothing;
        serialize_unit_variant(_: Name, _: u32, _: Name) -> (): 1, nothing;
        serialize_seq(_: Option<usize>) -> Self: HEADER, identity;
        serialize_map(len: Option<usize>) -> Self: if len == Some(0) { HEADER } else { MAP }, identity;
        serialize_tuple(_: usize) -> Self: 0, identity;
        serialize_tuple_struct(_: Name, _: usize) -> Self: 0, identity;
        serialize_struct(_: Name, _: usize) -> Self: 0, identity;
        serialize_tuple_variant(_: Name, _: u32, _: Name, _: usize) -> Self: 1, identity;
        serialize_struct_variant(_: Name, _: u32, _: Name, _: usize) -> Self: 1, identity;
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
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<()> {
                value.serialize(&mut **self)
            })+

            fn end(self) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

compounds!(SerializeSeq: serialize_element(), SerializeTuple: serialize_element(),
    SerializeTupleStruct: serialize_field(), SerializeTupleVariant: serialize_field(),
    SerializeStruct: serialize_field(Name), SerializeStructVariant: serialize_field(Name),
    SerializeMap: serialize_key() serialize_value());
