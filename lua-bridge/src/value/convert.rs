//! The two conversion traits.
//!
//! Users implement the methods on [`Value`]. This crate's own types override the hidden ones,
//! which work on stack slots and so need no registry ref.

#![allow(unsafe_code)]

use std::ffi::c_int;

use super::shape::Shape;
use super::value::Value;
use crate::error::{Error, Result};
use crate::vm::{
    Lua, Register, Registers, StackIndex, State, guarded, has_memory_limit, make_room, recurse,
};

/// How deep conversions may nest. Each container and each user type on the way counts as one.
pub const MAX_DEPTH: usize = 200;

/// A type that can be made from a Lua value.
///
/// ```
/// use lua_bridge::{Env, FromLua, Lua, Result, Table, Value};
///
/// struct Range(i32, i32);
///
/// impl FromLua for Range {
///     fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
///         let table = Table::from_lua(value, lua)?;
///         Ok(Range(table.get(lua, "min")?, table.get(lua, "max")?))
///     }
/// }
///
/// let Range(min, max) = Env::new()?.eval("return { min = 1, max = 6 }")?;
/// assert_eq!((min, max), (1, 6));
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "derive `Struct` or `Enum`, take a class as `Obj<T>`, or implement `FromLua`"
)]
pub trait FromLua: Sized {
    /// Converts a value, or says why it does not fit.
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self>;

    /// What editor stubs show for a parameter of this type.
    fn accepts() -> Shape {
        Shape::Any
    }

    /// Converts a slot, which may hold no value. On success the stack is as it was.
    #[doc(hidden)]
    #[inline]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let value = Value::from_slot(lua, at)?;
        nested(&mut lua.guard(), |lua| Self::from_lua(value, lua))
    }

    /// Whether `__from_register` ever succeeds.
    #[doc(hidden)]
    const __READS_REGISTERS: bool = false;

    /// Converts an argument of a leaf call as `from_slot` would, or declines.
    #[doc(hidden)]
    #[inline(always)]
    fn __from_register(_: Register<'_>) -> Option<Self> {
        None
    }
}

/// A type that can be turned into a Lua value.
#[diagnostic::on_unimplemented(note = "derive `Struct`, `Class` or `Enum`, or implement `IntoLua`")]
pub trait IntoLua: Sized {
    /// Converts this, or says why Lua cannot hold it.
    fn into_lua(self, lua: &mut Lua) -> Result<Value>;

    /// What editor stubs show for a result of this type.
    fn produces() -> Shape {
        Shape::Any
    }

    /// Pushes exactly one value.
    #[doc(hidden)]
    #[inline]
    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        let value = nested(&mut lua.guard(), |lua| self.into_lua(lua))?;
        value.push_onto(lua)
    }

    /// Makes a result of a leaf call as `push_onto` would, or declines.
    ///
    /// # Safety
    /// This may move out of `self`, so either the result or `self` is then forgotten.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn __to_register<'a>(&self, _: Registers<'a>) -> Option<Register<'a>> {
        None
    }

    /// Whether this is a handle to something dead, which `Some` turns into nil.
    #[doc(hidden)]
    #[inline(always)]
    fn is_gone(&self, _: &Lua) -> bool {
        false
    }

    /// Ends a callback with this result. A type with nothing to drop may let Lua raise here.
    ///
    /// # Safety
    /// As for `guarded`.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn finish_call(self, state: State) -> Exit {
        // SAFETY: the caller's promise; `self` moves into the guarded closure.
        unsafe { Exit::after(state, |lua| self.push_onto(lua)) }
    }
}

/// What a C function returns to Lua.
#[doc(hidden)]
#[derive(Debug)]
pub struct Exit(pub(crate) c_int);

impl Exit {
    /// Returns whatever `push` pushes.
    ///
    /// # Safety
    /// As for `guarded`.
    #[inline(always)]
    pub(crate) unsafe fn after(state: State, push: impl FnOnce(&mut Lua) -> Result<()>) -> Self {
        let count = |lua: &mut Lua| {
            let before = lua.stack_height();
            push(lua)?;
            Ok(lua.stack_height() - before)
        };
        // SAFETY: the caller's promise.
        Self(unsafe { guarded(state, count) } as c_int)
    }
}

/// Implements `finish_call` for a type whose `push_onto` is this crate's, and so pushes one value.
macro_rules! finish_with_one {
    () => {
        #[inline(always)]
        #[allow(unsafe_code)]
        unsafe fn finish_call(self, state: $crate::vm::State) -> $crate::value::Exit {
            // SAFETY: the caller's promise; `self` moves into the guarded closure.
            unsafe { $crate::vm::guarded(state, |lua| self.push_onto(lua)) };
            $crate::value::Exit(1)
        }
    };
}

/// Implements `__to_register` for a type that it only reads.
macro_rules! to_register_by {
    (|$this:ident, $registers:ident| $body:expr) => {
        #[inline(always)]
        #[allow(unsafe_code)]
        unsafe fn __to_register<'a>(
            &self,
            $registers: $crate::vm::Registers<'a>,
        ) -> Option<$crate::vm::Register<'a>> {
            let $this = self;
            $body
        }
    };
}

/// Implements `from_lua` for a type that implements `from_slot`.
macro_rules! from_lua_by_slot {
    () => {
        fn from_lua(value: $crate::Value, lua: &mut $crate::Lua) -> $crate::Result<Self> {
            lua.convert(value)
        }
    };
}

/// Implements `into_lua` for a type that implements `push`.
macro_rules! into_lua_by_push {
    () => {
        fn into_lua(self, lua: &mut $crate::Lua) -> $crate::Result<$crate::Value> {
            lua.convert(self)
        }
    };
}

pub(crate) use {finish_with_one, from_lua_by_slot, into_lua_by_push, to_register_by};

impl Lua {
    /// Takes a value to Lua and back as another type, such as to or from [`Value`].
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// assert_eq!(env.convert::<u8>(3.0)?, 3);
    /// assert!(env.convert::<u8>(3.5).is_err());
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    #[inline]
    pub fn convert<T: FromLua>(&mut self, value: impl IntoLua) -> Result<T> {
        let mut lua = self.guard();
        push_checked(&mut lua, value)?;
        let slot = lua.slot(1);
        T::from_slot(&mut lua, slot)
    }
}

/// Pushes a value of a type that may be the user's. Safe code can override `push_onto`, so
/// without this check it could have an argument popped while it borrows from that.
#[inline(always)]
pub(crate) fn push_checked(lua: &mut Lua, value: impl IntoLua) -> Result<()> {
    push_one(lua, |lua| value.push_onto(lua))
}

/// Like `push_checked`, for any way to push.
#[inline(always)]
pub(crate) fn push_one(lua: &mut Lua, push: impl FnOnce(&mut Lua) -> Result<()>) -> Result<()> {
    let height = lua.stack_height();
    push(lua)?;
    if lua.stack_height() == height + 1 { Ok(()) } else { Err(not_one_value()) }
}

/// Notes bytes that a nested conversion takes on Rust's heap. One table can hold the same large
/// value many times over, so the copies must fit the memory limit, and the time limit.
#[inline]
pub(crate) fn count_copy(lua: &mut Lua, bytes: usize) -> Result<()> {
    let state = &lua.shared().value;
    if has_memory_limit(lua) && state.depth.get() > 0 {
        let spent = state.spent.get().saturating_add(bytes);
        state.spent.set(spent);
        make_room(lua, spent)?;
    }
    lua.check_time()
}

/// Runs one level of a conversion that may recurse.
pub(crate) fn nested<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
    nested_by(lua, 1, body)
}

/// Runs a conversion whose result will lie `levels` deeper.
pub(crate) fn nested_by<R>(
    lua: &mut Lua,
    levels: usize,
    body: impl FnOnce(&mut Lua) -> Result<R>,
) -> Result<R> {
    let depth = lua.shared().value.depth.get();
    if depth + levels > MAX_DEPTH {
        return Err(Error::limit(format!(
            "nested deeper than {MAX_DEPTH} levels, or the value contains itself"
        )));
    }
    if depth == 0 {
        lua.shared().value.spent.set(0);
    }
    lua.shared().value.depth.set(depth + levels);
    lua.finally(|lua| recurse(lua, body), |lua| lua.shared().value.depth.set(depth))
}

#[cold]
fn not_one_value() -> Error {
    Error::usage("a conversion must push exactly one value")
}

impl<T: FromLua> FromLua for Option<T> {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        if value == Value::Nil { Ok(None) } else { T::from_lua(value, lua).map(Some) }
    }

    fn accepts() -> Shape {
        Shape::Optional(T::accepts().into())
    }

    #[inline(always)]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        if lua.is_nil_at(at) { Ok(None) } else { T::from_slot(lua, at).map(Some) }
    }

    const __READS_REGISTERS: bool = T::__READS_REGISTERS;

    #[inline(always)]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        if value.lua().is_nil_at(value.at()) {
            Some(None)
        } else {
            T::__from_register(value).map(Some)
        }
    }
}

impl<T: IntoLua> IntoLua for Option<T> {
    into_lua_by_push!();

    fn produces() -> Shape {
        Shape::Optional(T::produces().into())
    }

    #[inline(always)]
    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        match self {
            Some(value) if !value.is_gone(lua) => value.push_onto(lua),
            _ => lua.push_nil(),
        }
    }

    #[inline(always)]
    unsafe fn __to_register<'a>(&self, registers: Registers<'a>) -> Option<Register<'a>> {
        // SAFETY: the caller forgets the value with its `Option`. What is gone declines by itself.
        self.as_ref().map_or(registers.nil(), |value| unsafe { value.__to_register(registers) })
    }
}

impl<T: FromLua> FromLua for Box<T> {
    from_lua_by_slot!();

    fn accepts() -> Shape {
        T::accepts()
    }

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        T::from_slot(lua, at).map(Box::new)
    }
}

impl<T: IntoLua> IntoLua for Box<T> {
    into_lua_by_push!();

    fn produces() -> Shape {
        T::produces()
    }

    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        (*self).push_onto(lua)
    }
}
