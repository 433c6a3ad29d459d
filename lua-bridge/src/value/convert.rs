//! The two conversion traits, and their implementations for `Option` and `Box`.
//!
//! Users implement the methods on [`Value`]. The hidden methods work on stack slots and registers, and
//! so need no registry ref. No soundness rests on an item that another crate can override:
//!
//! - `from_slot`, `__from_register`, `__push`, `__to_register` and `finish_call` each have a type in
//!   their signature that no other crate can name, so only this crate overrides them.
//! - `__READER` and `__WRITER` let a derive choose among this crate's code. Only this crate can make a
//!   [`Reader`] or [`Writer`], and each is sound for every type that meets its bounds.
//! - A wrong `__READS_REGISTERS` only makes leaf calls decline, a wrong `is_gone` gives a nil, and a
//!   wrong `__NEEDS_NULL` a null. `__ROUNDS` only ranks overloads, and `__string_len` only sets a limit.

#![allow(unsafe_code)]

use std::ffi::c_int;

use super::nesting::nested;
use super::null::read_optional;
use super::shape::Shape;
use super::value::Value;
use crate::error::Result;
use crate::vm::{Lua, Register, Registers, StackIndex, State, guarded};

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
    note = "derive `Struct` or `Enum`, take a class as `Obj<T>`, or implement `FromLua`",
    note = "here, another crate's struct goes in `Foreign<..>`, even if it is described"
)]
pub trait FromLua: Sized {
    /// Converts a value, or says why it does not fit.
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self>;

    /// What editor stubs show for a parameter of this type.
    fn accepts() -> Shape {
        Shape::Any
    }

    #[doc(hidden)]
    const __READER: Reader<Self> = Reader { read: read_by_value, peek: None };

    /// Converts a slot, which may hold no value. On success the stack is as it was.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        (Self::__READER.read)(lua, at)
    }

    /// Whether this rounds floats, so that an overload which does not should get them.
    #[doc(hidden)]
    const __ROUNDS: bool = false;

    /// Whether `__from_register` ever succeeds.
    #[doc(hidden)]
    const __READS_REGISTERS: bool = Self::__READER.peek.is_some();

    /// Converts an argument of a leaf call as `from_slot` would, or declines.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        Self::__READER.peek?(value)
    }
}

/// A type that can be turned into a Lua value.
#[diagnostic::on_unimplemented(
    note = "derive `Struct`, `Class` or `Enum`, or implement `IntoLua`",
    note = "here, another crate's struct goes in `Foreign(..)`, and its class through `Lua::create_object`"
)]
pub trait IntoLua: Sized {
    /// Converts this, or says why Lua cannot hold it.
    fn into_lua(self, lua: &mut Lua) -> Result<Value>;

    /// What editor stubs show for a result of this type.
    fn produces() -> Shape {
        Shape::Any
    }

    #[doc(hidden)]
    const __WRITER: Writer<Self> = Writer::pushing(push_by_value);

    /// Whether nil is one of this type's own values, which a table must then hold as null.
    #[doc(hidden)]
    const __NEEDS_NULL: bool = false;

    /// The length of the string that this becomes, or 0.
    #[doc(hidden)]
    fn __string_len(&self) -> usize {
        0
    }

    /// Pushes exactly one value. Call it as `push_onto`.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        (Self::__WRITER.push)(self, lua)
    }

    /// Makes a result of a leaf call as `__push` would, or declines.
    ///
    /// # Safety
    /// This may move out of `self`, so either the result or `self` is then forgotten.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    unsafe fn __to_register<'a>(&self, registers: Registers<'a>) -> Option<Register<'a>> {
        // SAFETY: the function may move out of `self`, and our caller forgets that or the result.
        unsafe { Self::__WRITER.to_register?(self, registers) }
    }

    /// Whether this is a handle to something dead, which `Some` turns into nil.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    fn is_gone(&self, _: &Lua) -> bool {
        false
    }

    /// Ends a callback with this result. A type with nothing to drop may let Lua raise here.
    ///
    /// # Safety
    /// `state` is running the callback, and no frame between here and Lua has anything to drop.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    unsafe fn finish_call(self, state: State) -> Exit {
        // SAFETY: the calling frames have nothing to drop, and `self` moves on before Lua can raise.
        unsafe {
            match Self::__WRITER.finish {
                Some(finish) => finish(self, state),
                None => Exit::after(state, |lua| self.push_onto(lua)),
            }
        }
    }
}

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
        value.push_onto(&mut lua)?;
        let slot = lua.slot(1);
        T::from_slot(&mut lua, slot)
    }
}

/// No other crate can name or make this, so none can override or call a method that takes it.
pub struct Private;

/// How to push any [`IntoLua`] value.
pub(crate) trait Push: IntoLua {
    /// Stack: pushes 1.
    #[cfg_attr(optimized, inline(always))]
    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        let height = cfg!(debug_assertions).then(|| lua.stack_height());
        let pushed = self.__push(lua, Private);
        debug_assert!(pushed.is_err() || height == Some(lua.stack_height() - 1));
        pushed
    }
}

impl<T: IntoLua> Push for T {}

/// What the hidden methods of [`FromLua`] do, unless they are overridden.
pub struct Reader<T> {
    pub(crate) read: fn(&mut Lua, StackIndex) -> Result<T>,
    pub(crate) peek: Option<fn(Register<'_>) -> Option<T>>,
}

type ToRegister<T> = for<'a> unsafe fn(&T, Registers<'a>) -> Option<Register<'a>>;

/// What the hidden methods of [`IntoLua`] do, unless they are overridden.
pub struct Writer<T> {
    push: fn(T, &mut Lua) -> Result<()>,
    to_register: Option<ToRegister<T>>,
    /// Runs outside `catch_unwind`, so it must not panic.
    finish: Option<unsafe fn(T, State) -> Exit>,
}

impl<T> Writer<T> {
    pub(crate) const fn pushing(push: fn(T, &mut Lua) -> Result<()>) -> Self {
        Self { push, to_register: None, finish: None }
    }

    pub(crate) const fn in_registers(self, to_register: ToRegister<T>) -> Self {
        Self { to_register: Some(to_register), ..self }
    }

    /// # Safety
    /// `finish` is a valid [`IntoLua::finish_call`]. Nothing would catch its panic.
    pub(crate) const unsafe fn finishing(self, finish: unsafe fn(T, State) -> Exit) -> Self {
        Self { finish: Some(finish), ..self }
    }
}

fn read_by_value<T: FromLua>(lua: &mut Lua, at: StackIndex) -> Result<T> {
    let value = Value::from_slot(lua, at)?;
    nested(&mut lua.guard(), |lua| T::from_lua(value, lua))
}

fn push_by_value<T: IntoLua>(value: T, lua: &mut Lua) -> Result<()> {
    let value = nested(&mut lua.guard(), |lua| value.into_lua(lua))?;
    value.push_onto(lua)
}

/// What a C function returns to Lua: the number of its results.
#[derive(Debug)]
pub struct Exit(c_int);

impl Exit {
    /// # Safety
    /// The running function's frame has this many results on top.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn new(count: c_int) -> Self {
        Self(count)
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn count(self) -> c_int {
        self.0
    }

    /// Returns whatever `push` pushes.
    ///
    /// # Safety
    /// `state` is running a callback, and no frame between here and Lua has anything to drop.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn after(state: State, push: impl FnOnce(&mut Lua) -> Result<()>) -> Self {
        let count = |lua: &mut Lua| {
            let before = lua.stack_height();
            push(lua)?;
            Ok(lua.stack_height() - before)
        };
        // SAFETY: the calling frames have nothing to drop, and `push` moves into the guarded closure.
        Self(unsafe { guarded(state, count) } as c_int)
    }
}

/// Implements `__to_register` with safe code, which cannot move out of `self`.
macro_rules! to_register_by {
    (|$this:ident, $registers:ident| $body:expr) => {
        #[cfg_attr(optimized, inline(always))]
        #[allow(unsafe_code)]
        unsafe fn __to_register<'a>(
            &self,
            $registers: $crate::vm::Registers<'a>,
        ) -> Option<$crate::vm::Register<'a>> {
            let $this = self;
            #[deny(unsafe_code)]
            let register = $body;
            register
        }
    };
}

/// Implements the public methods of `FromLua` for a type that implements `from_slot`.
macro_rules! from_lua_by_slot {
    ($($shape:expr)?) => {
        fn from_lua(value: $crate::Value, lua: &mut $crate::Lua) -> $crate::Result<Self> {
            lua.convert(value)
        }

        $(fn accepts() -> $crate::Shape {
            $shape
        })?
    };
}

/// Implements the public methods of `IntoLua` for a type that implements `__push`.
macro_rules! into_lua_by_push {
    ($($shape:expr)?) => {
        fn into_lua(self, lua: &mut $crate::Lua) -> $crate::Result<$crate::Value> {
            lua.convert(self)
        }

        $(fn produces() -> $crate::Shape {
            $shape
        })?
    };
}

pub(crate) use {from_lua_by_slot, into_lua_by_push, to_register_by};

impl<T: FromLua> FromLua for Option<T> {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        if value == Value::Nil {
            return Ok(None);
        }
        let is_null = value == Value::NULL;
        match T::from_lua(value, lua) {
            Err(error) if is_null && error.is_refusal() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn accepts() -> Shape {
        Shape::Optional(T::accepts().into())
    }

    #[cfg_attr(optimized, inline(always))]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        read_optional(lua, at, T::from_slot)
    }

    const __ROUNDS: bool = T::__ROUNDS;
    const __READS_REGISTERS: bool = T::__READS_REGISTERS;

    #[cfg_attr(optimized, inline(always))]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        let is_nil = value.lua().is_nil_at(value.at());
        if is_nil { Some(None) } else { T::__from_register(value).map(Some) }
    }
}

impl<T: IntoLua> IntoLua for Option<T> {
    into_lua_by_push!(Shape::Optional(T::produces().into()));

    fn __string_len(&self) -> usize {
        self.as_ref().map_or(0, T::__string_len)
    }

    #[cfg_attr(optimized, inline(always))]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        match self {
            Some(value) if !value.is_gone(lua) => value.push_onto(lua),
            _ => lua.push_nil(),
        }
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn __to_register<'a>(&self, registers: Registers<'a>) -> Option<Register<'a>> {
        // A dead handle declines here, so `__push` gets to turn it into nil.
        // SAFETY: the caller forgets the result, or else the `Option` and the value in it.
        self.as_ref().map_or(registers.nil(), |value| unsafe { value.__to_register(registers) })
    }
}

impl<T: FromLua> FromLua for Box<T> {
    from_lua_by_slot!(T::accepts());

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        T::from_slot(lua, at).map(Box::new)
    }
}

impl<T: IntoLua> IntoLua for Box<T> {
    into_lua_by_push!(T::produces());

    const __NEEDS_NULL: bool = T::__NEEDS_NULL;

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        (*self).push_onto(lua)
    }
}
