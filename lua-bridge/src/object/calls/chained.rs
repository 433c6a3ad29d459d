//! The result of a method that takes `&mut self` and returns `&mut Self`, as a builder's do.
//!
//! Other references are copied. This one must be the receiver itself, or the next call in a chain
//! would change a copy.

#![allow(missing_docs, reason = "only the output of `#[export]` uses these")]

use std::any::TypeId;
use std::marker::PhantomData;

use crate::error::{Error, Result};
use crate::object::SELF;
use crate::object::objects::convert::object_at;
use crate::object::types::meta::value_block;
use crate::value::{IntoLua, Private, Push, Shape, into_lua_by_push};
use crate::vm::Lua;

type Pusher = Box<dyn FnOnce(&mut Lua) -> Result<()>>;

/// Copies a `T` for Lua.
pub struct Copier<T>(fn(&T) -> Pusher);

impl<T: Clone + IntoLua + 'static> Copier<T> {
    pub const CLONING: Self = Self(|value| {
        let copy = value.clone();
        Box::new(move |lua| copy.push_onto(lua))
    });
}

/// Such a method's `&mut self`.
pub struct Receiver<'a, T> {
    pub this: &'a mut T,
    /// Whether it may have come as a table, and so have no userdata to give back.
    pub is_copy: bool,
}

pub struct Chained<T> {
    is_receiver: bool,
    copy: Option<Pusher>,
    result: PhantomData<T>,
}

impl<T: 'static> Chained<T> {
    /// The `copier` is for a result that is not the receiver, and for a receiver that `is_copy`.
    pub fn new<R: 'static>(
        receiver: *const R,
        is_copy: bool,
        result: &T,
        copier: Option<Copier<T>>,
    ) -> Self {
        let is_receiver =
            TypeId::of::<R>() == TypeId::of::<T>() && std::ptr::addr_eq(receiver, result);
        let copy = copier.filter(|_| !is_receiver || is_copy).map(|copier| copier.0(result));
        Self { is_receiver, copy, result: PhantomData }
    }
}

impl<T: 'static> IntoLua for Chained<T> {
    into_lua_by_push!(Shape::Rust(TypeId::of::<T>()));

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        // Safe code can push this in any frame, so the first slot may hold one of our hidden tables.
        if self.is_receiver && (value_block(lua, SELF).is_some() || object_at(lua, SELF)?.is_some())
        {
            return lua.push_copy(SELF);
        }
        let cause = match self.is_receiver {
            true => "`self` came as a table, and its type cannot be returned: construct it first",
            false => "its result is not `self`, and cannot be copied",
        };
        self.copy.ok_or_else(|| Error::usage(cause))?(lua)
    }
}
