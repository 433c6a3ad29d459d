//! From Rust to Lua.
//!
//! Invariant: a value that is written is on top of the stack, just above where the stack ended
//! before. `Serialize` code may ignore an error and go on, so a failure leaves nothing behind.

use serde::ser::{self, Serialize};

use super::NULL;
use super::arrays::Marks;
use crate::error::{Error, Result};
use crate::value::{Push, nested, show_key};
use crate::vm::{Lua, StackIndex};

/// The most room that a length hint reserves. It is only a hint.
const MAX_RESERVED: usize = 1 << 16;

/// Stack: pushes 1.
pub(super) fn push(lua: &mut Lua, value: &impl Serialize) -> Result<()> {
    let marks = Marks::push(lua)?;
    let slot = lua.top();
    value.serialize(Writer { lua, marks, place: Place::Alone })?;
    lua.keep_top_at(slot);
    Ok(())
}

/// Where a value goes, which decides how "nothing" is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Both `None` and `()` are nil.
    Alone,
    /// `None` is nil, since serde reads a missing field as that. `()` is null.
    Field,
    /// Both are null, since nil would take the element or entry away.
    Element,
}

struct Writer<'a> {
    lua: &'a mut Lua,
    marks: Marks,
    place: Place,
}

impl<'a> Writer<'a> {
    /// Pushes a part of the value, one level deeper.
    fn part<T: Serialize + ?Sized>(&mut self, value: &T, place: Place) -> Result<()> {
        self.lua.check_time()?;
        let (height, marks) = (self.lua.stack_height(), self.marks);
        let outcome = nested(self.lua, |lua| value.serialize(Writer { lua, marks, place }));
        outcome.inspect_err(|_| self.lua.truncate(height))
    }

    fn nothing(self, is_nil: bool) -> Result<()> {
        if is_nil { self.lua.push_nil() } else { NULL.push_onto(self.lua) }
    }

    fn map(self, len: usize, variant: Option<&'static str>) -> Result<Compound<'a>> {
        let table = self.lua.push_table(0, len.min(MAX_RESERVED))?;
        Ok(Compound { writer: self, table, variant, len: 0, has_key: false })
    }

    fn array(self, len: usize, variant: Option<&'static str>) -> Result<Compound<'a>> {
        let table = self.lua.push_table(len.min(MAX_RESERVED), 0)?;
        self.marks.add(self.lua, table, true)?;
        Ok(Compound { writer: self, table, variant, len: 0, has_key: false })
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

impl<'a> ser::Serializer for Writer<'a> {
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
        serialize_f64 f64, serialize_str &str);

    fn serialize_char(self, value: char) -> Result<()> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<()> {
        self.lua.push_bytes(value)
    }

    fn serialize_none(self) -> Result<()> {
        let is_nil = self.place != Place::Element;
        self.nothing(is_nil)
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Result<()> {
        self.part(value, self.place)
    }

    fn serialize_unit(self) -> Result<()> {
        let is_nil = self.place == Place::Alone;
        self.nothing(is_nil)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        mut self,
        _: &'static str,
        value: &T,
    ) -> Result<()> {
        // serde does not read a missing field as a newtype of `None`.
        self.part(value, if self.place == Place::Field { Place::Element } else { self.place })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        mut self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<()> {
        self.part(value, Place::Element).map_err(|error| error.in_field(variant))?;
        wrap_in_variant(self.lua, variant)
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<Compound<'a>> {
        self.array(len.unwrap_or(0), None)
    }

    fn serialize_tuple(self, len: usize) -> Result<Compound<'a>> {
        self.array(len, None)
    }

    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> Result<Compound<'a>> {
        self.array(len, None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Compound<'a>> {
        self.array(len, Some(variant))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Compound<'a>> {
        self.map(len.unwrap_or(0), None)
    }

    fn serialize_struct(self, _: &'static str, len: usize) -> Result<Compound<'a>> {
        self.map(len, None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Compound<'a>> {
        self.map(len, Some(variant))
    }
}

/// A table that is being filled.
struct Compound<'a> {
    writer: Writer<'a>,
    table: StackIndex,
    /// The enum variant that this is the content of.
    variant: Option<&'static str>,
    len: i64,
    /// A map's key is above the table, waiting for its value.
    has_key: bool,
}

impl Compound<'_> {
    /// Drops whatever a failure, or a key with no value, left above the table.
    fn reset(&mut self) {
        self.has_key = false;
        self.writer.lua.pop_from(self.table.plus(1));
    }

    fn in_variant(&self, error: Error) -> Error {
        self.variant.into_iter().fold(error, Error::in_field)
    }

    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.reset();
        let index = self.len + 1;
        let pushed = self.writer.part(value, Place::Element);
        pushed.map_err(|error| self.in_variant(error.in_element(index)))?;
        self.writer.lua.raw_set_index(self.table, index).map(|()| self.len = index)
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        self.reset();
        let pushed = self.writer.part(value, Place::Field);
        pushed.map_err(|error| self.in_variant(error.in_field(name)))?;
        self.writer.lua.raw_set_field(self.table, name)
    }

    fn finish(mut self) -> Result<()> {
        self.reset();
        self.variant.map_or(Ok(()), |variant| wrap_in_variant(self.writer.lua, variant))
    }
}

macro_rules! compounds {
    ($($kind:ident $method:ident $add:ident($($name:ident)?)),*) => {$(
        impl ser::$kind for Compound<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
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
        self.writer.part(key, Place::Element).map_err(|error| error.context("key"))?;
        if self.writer.lua.float_at(self.table.plus(1)).is_some_and(f64::is_nan) {
            return Err(Error::conversion("a key cannot be NaN"));
        }
        if self.writer.lua.integer_at(self.table.plus(1)) == Some(1) {
            self.writer.marks.add(self.writer.lua, self.table, false)?;
        }
        self.has_key = true;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        if !std::mem::take(&mut self.has_key) {
            return Err(Error::usage("a map's value was serialized before its key"));
        }
        let pushed = self.writer.part(value, Place::Element);
        pushed.map_err(|error| error.in_element(show_key(self.writer.lua, self.table.plus(1))))?;
        self.writer.lua.raw_set(self.table)
    }

    fn end(self) -> Result<()> {
        self.finish()
    }
}
