//! Structs that convert as another type: a newtype as its field, and a tuple struct as a tuple.
//!
//! The inner type is a parameter of the traits. An associated type could not be a private one.

use crate::value::convert::{Reader, Writer};
use crate::value::element::{FromElement, IntoElement};
use crate::value::nesting::{count_copy, nested};
use crate::vm::Lua;

pub trait FromInner<Inner> {
    fn __from_inner(inner: Inner) -> Self;
}

pub trait IntoInner<Inner> {
    fn __into_inner(self) -> Inner;
}

impl<T> Reader<T> {
    pub const fn newtype<Inner: FromElement>() -> Self
    where
        T: FromInner<Inner>,
    {
        Self {
            // This counts as a level, since `struct List(Option<Box<List>>)` recurses with no table.
            read: |lua, at| {
                nested(lua, |lua| {
                    count_copy(lua, size_of::<T>())?;
                    Inner::read_element(lua, at).map(T::__from_inner)
                })
            },
            peek: match Inner::PEEKS {
                true => Some(|value| Inner::peek_element(value).map(T::__from_inner)),
                false => None,
            },
        }
    }
}

impl<T> Writer<T> {
    pub const fn newtype<Inner: IntoElement>() -> Self
    where
        T: IntoInner<Inner>,
    {
        Self::pushing(|value, lua| nested(lua, |lua| value.__into_inner().push_alone(lua)))
    }
}

pub const fn inner_needs_null<Inner: IntoElement>() -> bool {
    Inner::NEEDS_NULL
}

pub fn inner_is_gone<Inner: IntoElement>(inner: &Inner, lua: &Lua) -> bool {
    inner.is_dead_handle(lua)
}
