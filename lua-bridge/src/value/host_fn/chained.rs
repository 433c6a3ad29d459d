//! The result of a method that takes `&mut self` and returns `&mut Self`, as a builder's do.
//!
//! Other references are copied. This one must be the receiver itself, or the next call in a chain
//! would change a copy.

#![allow(missing_docs, reason = "only the output of `#[export]` uses these")]

use std::any::TypeId;
use std::marker::PhantomData;

use crate::error::{Error, Result};
use crate::value::convert::{IntoLua, Private, Push, into_lua_by_push};
use crate::value::shape::Shape;
use crate::vm::{Lua, StackIndex};

type Pusher = Box<dyn FnOnce(&mut Lua) -> Result<()>>;

/// Copies a `T` for Lua.
pub struct Copier<T>(fn(&T) -> Pusher);

impl<T: Clone + IntoLua + 'static> Copier<T> {
    pub const CLONING: Self = Self(|value| {
        let copy = value.clone();
        Box::new(move |lua| copy.push_onto(lua))
    });
}

pub struct Chained<T>(Pusher, PhantomData<T>);

impl<T> Chained<T> {
    /// A result that is some other `T` than the receiver needs the `copier`.
    pub fn new(receiver: *const T, result: &T, copier: Option<Copier<T>>) -> Self {
        let push: Pusher = match copier {
            _ if std::ptr::eq(receiver, result) => {
                Box::new(|lua| lua.push_copy(StackIndex::new(1)))
            }
            Some(copier) => copier.0(result),
            None => {
                Box::new(|_| Err(Error::usage("its result is not `self`, and cannot be copied")))
            }
        };
        Self(push, PhantomData)
    }
}

impl<T: 'static> IntoLua for Chained<T> {
    into_lua_by_push!(Shape::Rust(TypeId::of::<T>()));

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        self.0(lua)
    }
}
