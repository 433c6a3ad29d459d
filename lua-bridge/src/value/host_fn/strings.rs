//! Parameters that borrow a string from their argument.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::path::Path;

use super::param::{BySlot, Claim, Param, Scratch, peek_optional};
use crate::error::Result;
use crate::value::null::read_optional;
use crate::value::shape::Shape;
use crate::value::standard::{as_c_str, as_os_str, as_path};
use crate::value::string::as_text;
use crate::vm::{Lua, Register, StackIndex};

/// Implements `Param` for a string that is borrowed from its slot, and for its `Option`.
/// `$bytes` is the method that finds its bytes, and `$check` makes the type of them.
macro_rules! borrowed_string {
    ($($ty:ty: $bytes:ident, $check:expr;)*) => {$(
        // SAFETY: the slot anchors the string for `'s`, and safe code cannot pop an argument.
        #[diagnostic::do_not_recommend]
        unsafe impl Param<BySlot> for &$ty {
            type Held = *const $ty;
            type Item<'s, 'o> = &'s $ty;
            const IN_REGISTERS: bool = true;

            fn shape() -> Shape {
                Shape::String
            }

            #[cfg_attr(optimized, inline(always))]
            fn fetch(lua: &mut Lua, at: StackIndex) -> Result<*const $ty> {
                match lua.$bytes(at) {
                    Some(bytes) => $check(bytes).map(std::ptr::from_ref),
                    None => Err(lua.mismatch("string", at)),
                }
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn peek(value: Register<'_>, _: *mut Scratch) -> Option<(Self::Held, Option<Claim>)> {
                let string: Result<&$ty> = $check(value.lua().$bytes(value.at())?);
                Some((string.ok()?, None))
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn item<'s, 'o>(held: &'o mut *const $ty) -> Self::Item<'s, 'o> {
                // SAFETY: this points into an argument, and `item` requires those to be in place.
                unsafe { &**held }
            }
        }

        // SAFETY: the slot anchors any string for `'s`, and safe code cannot pop an argument.
        #[diagnostic::do_not_recommend]
        unsafe impl Param<BySlot> for Option<&$ty> {
            type Held = Option<*const $ty>;
            type Item<'s, 'o> = Option<&'s $ty>;
            const IN_REGISTERS: bool = true;

            fn shape() -> Shape {
                Shape::Optional(Shape::String.into())
            }

            #[cfg_attr(optimized, inline(always))]
            fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Self::Held> {
                read_optional(lua, at, <&$ty as Param<BySlot>>::fetch)
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn peek(value: Register<'_>, scratch: *mut Scratch) -> Option<(Self::Held, Option<Claim>)> {
                // SAFETY: a string does not use the scratch.
                unsafe { peek_optional::<&$ty, BySlot>(value, scratch) }
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn item<'s, 'o>(held: &'o mut Self::Held) -> Self::Item<'s, 'o> {
                // SAFETY: this points into an argument, and `item` requires those to be in place.
                held.map(|string| unsafe { &*string })
            }
        }
    )*};
}

borrowed_string! {
    str: bytes_at, as_text;
    [u8]: bytes_at, Ok;
    OsStr: bytes_at, as_os_str;
    Path: bytes_at, as_path;
    CStr: bytes_with_nul_at, as_c_str;
}
