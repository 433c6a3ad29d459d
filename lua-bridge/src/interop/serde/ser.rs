//! From Rust to Lua.
//!
//! Invariant: serializing a value pushes exactly that value. `Serialize` code may ignore an error
//! and go on, so a part that fails leaves nothing on the stack.

use serde::ser::{self, Serialize};

use super::arrays::{Mark, Marks};
use crate::error::{Error, Result};
use crate::value::{NULL, Push, nested, show_key};
use crate::vm::{Lua, StackIndex};

/// The most elements that are reserved for a length hint, which may be wrong.
const MAX_RESERVED: usize = 1 << 16;

/// The name of a type, a field or a variant.
pub(super) type Name = &'static str;

/// Stack: pushes 1.
pub(super) fn push(lua: &mut Lua, value: &impl Serialize) -> Result<()> {
    let marks = Marks::push(lua)?;
    let slot = lua.top();
    value.serialize(Serializer { lua, marks, to: Destination::Alone })?;
    lua.keep_top_at(slot);
    Ok(())
}

/// Where a value goes, which decides how "nothing" is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Destination {
    /// Both `None` and `()` are nil.
    Alone,
    /// `None` is nil, since serde reads a missing field as that. `()` is null.
    Field,
    /// Both are null, since nil would take the element or entry away.
    Element,
}

struct Serializer<'a> {
    lua: &'a mut Lua,
    marks: Marks,
    to: Destination,
}

impl<'a> Serializer<'a> {
    /// Pushes a part of the value, one level deeper.
    fn part<T: Serialize + ?Sized>(&mut self, value: &T, to: Destination) -> Result<()> {
        self.lua.check_time()?;
        let (height, marks) = (self.lua.stack_height(), self.marks);
        let outcome = nested(self.lua, |lua| value.serialize(Serializer { lua, marks, to }));
        outcome.inspect_err(|_| self.lua.truncate(height))
    }

    fn map(self, len: usize, variant: Option<Name>) -> Result<Compound<'a>> {
        let table = self.lua.push_table(0, len.min(MAX_RESERVED))?;
        Ok(Compound { inner: self, table, variant, len: 0, has_key: false, is_empty_map: true })
    }

    fn array(self, len: usize, variant: Option<Name>) -> Result<Compound<'a>> {
        let table = self.lua.push_table(len.min(MAX_RESERVED), 0)?;
        self.marks.add(self.lua, table, Mark::Array)?;
        Ok(Compound { inner: self, table, variant, len: 0, has_key: false, is_empty_map: false })
    }
}

/// Replaces the value on top with `{ [variant] = value }`.
fn wrap_in_variant(lua: &mut Lua, variant: &str) -> Result<()> {
    let value = lua.top();
    let table = lua.push_table(0, 1)?;
    lua.push_copy(value)?;
    lua.raw_set_field(table, variant)?;
    lua.keep_top_at(value);
    Ok(())
}

macro_rules! scalars {
    ($($method:ident $ty:ty),*) => {$(
        fn $method(self, value: $ty) -> Result<()> {
            value.push_onto(self.lua)
        }
    )*};
}

/// Defines the methods that start a table. They differ only in what serde tells them.
macro_rules! tables {
    ($($method:ident($($arg:tt: $ty:ty),*) => $kind:ident($len:expr, $variant:expr);)*) => {$(
        fn $method(self, $($arg: $ty),*) -> Result<Compound<'a>> {
            self.$kind($len, $variant)
        }
    )*};
}

impl<'a> ser::Serializer for Serializer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    scalars!(serialize_bool bool, serialize_i8 i8, serialize_i16 i16, serialize_i32 i32,
        serialize_i64 i64, serialize_i128 i128, serialize_u8 u8, serialize_u16 u16,
        serialize_u32 u32, serialize_u64 u64, serialize_u128 u128, serialize_f32 f32,
        serialize_f64 f64, serialize_str &str, serialize_bytes &[u8]);

    tables! {
        serialize_seq(len: Option<usize>) => array(len.unwrap_or(0), None);
        serialize_tuple(len: usize) => array(len, None);
        serialize_tuple_struct(_: Name, len: usize) => array(len, None);
        serialize_tuple_variant(_: Name, _: u32, variant: Name, len: usize) => array(len, Some(variant));
        serialize_map(len: Option<usize>) => map(len.unwrap_or(0), None);
        serialize_struct(_: Name, len: usize) => map(len, None);
        serialize_struct_variant(_: Name, _: u32, variant: Name, len: usize) => map(len, Some(variant));
    }

    fn serialize_char(self, value: char) -> Result<()> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_none(self) -> Result<()> {
        (self.to == Destination::Element).then_some(NULL).push_onto(self.lua)
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Result<()> {
        self.part(value, self.to)
    }

    fn serialize_unit(self) -> Result<()> {
        (self.to != Destination::Alone).then_some(NULL).push_onto(self.lua)
    }

    fn serialize_unit_struct(self, _: Name) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(mut self, _: Name, value: &T) -> Result<()> {
        // serde does not read a missing field as a newtype of `None`.
        let is_field = self.to == Destination::Field;
        self.part(value, if is_field { Destination::Element } else { self.to })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        mut self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<()> {
        self.part(value, Destination::Element).map_err(|error| error.in_field(variant))?;
        wrap_in_variant(self.lua, variant)
    }
}

/// A table that is being filled.
struct Compound<'a> {
    inner: Serializer<'a>,
    table: StackIndex,
    /// The enum variant that this is the content of.
    variant: Option<Name>,
    len: i64,
    /// A map's key is above the table, waiting for its value.
    has_key: bool,
    /// This is a map or a struct, and nothing is in it yet.
    is_empty_map: bool,
}

impl Compound<'_> {
    /// Drops whatever a failure, or a key with no value, left above the table.
    fn reset(&mut self) {
        self.has_key = false;
        self.inner.lua.pop_from(self.table.plus(1));
    }

    fn in_variant(&self, error: Error) -> Error {
        self.variant.into_iter().fold(error, Error::in_field)
    }

    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.reset();
        let index = self.len + 1;
        let pushed = self.inner.part(value, Destination::Element);
        pushed.map_err(|error| self.in_variant(error.in_element(index)))?;
        self.inner.lua.raw_set_index(self.table, index).map(|()| self.len = index)
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        self.reset();
        let pushed = self.inner.part(value, Destination::Field);
        pushed.map_err(|error| self.in_variant(error.in_field(name)))?;
        self.is_empty_map &= self.inner.lua.is_nil_at(self.table.plus(1));
        self.inner.lua.raw_set_field(self.table, name)
    }

    fn finish(mut self) -> Result<()> {
        self.reset();
        if self.is_empty_map {
            self.inner.marks.add(self.inner.lua, self.table, Mark::EmptyMap)?;
        }
        self.variant.map_or(Ok(()), |variant| wrap_in_variant(self.inner.lua, variant))
    }
}

macro_rules! compounds {
    ($($kind:ident $method:ident $add:ident($($name:ident)?)),*) => {$(
        impl ser::$kind for Compound<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: Name,)?
                value: &T,
            ) -> Result<()> {
                self.$add($($name,)? value)
            }

            fn end(self) -> Result<()> {
                self.finish()
            }
        }
    )*};
}

compounds!(SerializeSeq serialize_element element(), SerializeTuple serialize_element element(),
    SerializeTupleStruct serialize_field element(), SerializeTupleVariant serialize_field element(),
    SerializeStruct serialize_field field(name), SerializeStructVariant serialize_field field(name));

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.reset();
        self.inner.part(key, Destination::Element).map_err(|error| error.context("key"))?;
        if self.inner.lua.float_at(self.table.plus(1)).is_some_and(f64::is_nan) {
            return Err(Error::conversion("a key cannot be NaN"));
        }
        // With the key 1, this map could be taken for an array.
        if self.inner.lua.integer_at(self.table.plus(1)) == Some(1) {
            self.inner.marks.add(self.inner.lua, self.table, Mark::Map)?;
        }
        self.has_key = true;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        if !std::mem::take(&mut self.has_key) {
            return Err(Error::usage("a map's value was serialized before its key"));
        }
        let pushed = self.inner.part(value, Destination::Element);
        pushed.map_err(|error| error.in_element(show_key(self.inner.lua, self.table.plus(1))))?;
        self.is_empty_map = false;
        self.inner.lua.raw_set(self.table)
    }

    fn end(self) -> Result<()> {
        self.finish()
    }
}
