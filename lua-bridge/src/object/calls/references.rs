//! References to objects and structs as parameters.

use std::any::TypeId;

use super::borrows::Borrow;
use super::chained::Receiver;
use crate::error::Result;
use crate::reflect::{Unsized, is_wide, typed_address};
use crate::value::{Claim, Param, Scratch, Shape, is_nothing_at};
use crate::vm::{Lua, Register, StackIndex};

pub enum ByReference {}

/// Implements `Param` for references, and for optional ones, whose address is null for nil.
macro_rules! references {
    ($($ty:ty => $item:ty, exclusive: $exclusive:literal, optional: $optional:literal, |$address:ident $(, $held:ident)?| $deref:expr;)*) => {$(
        // SAFETY: `claim` reports the borrow, and finds its address after the last script has run.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: 'static> Param<ByReference> for $ty {
            type Held = Borrow;
            type Item<'s, 'o> = $item;
            const BORROWS: bool = true;
            const IN_REGISTERS: bool = true;

            fn shape() -> Shape {
                let shape = Shape::Rust(TypeId::of::<T>());
                if $optional { Shape::Optional(shape.into()) } else { shape }
            }

            #[cfg_attr(optimized, inline(always))]
            fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Borrow> {
                if $optional && is_nothing_at(lua, at) { Ok(Borrow::NIL) } else { Borrow::fetch::<T>(lua, at, $exclusive) }
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn claim(held: &mut Borrow, lua: &mut Lua) -> Result<Option<Claim>> {
                held.claim(lua, $exclusive)
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn peek(value: Register<'_>, scratch: *mut Scratch) -> Option<(Borrow, Option<Claim>)> {
                if $optional && value.lua().is_nil_at(value.at()) {
                    return Some((Borrow::NIL, None));
                }
                // SAFETY: the scratch is this parameter's alone, and outlives the result.
                unsafe { Borrow::peek::<T>(value, scratch, $exclusive) }
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn commit_peeked(held: &mut Borrow) {
                if $exclusive {
                    // SAFETY: `held` came from `peek`, and no script has run since.
                    unsafe { held.write_back_peeked() }
                }
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn item<'s, 'o>(held: &'o mut Borrow) -> Self::Item<'s, 'o> {
                let $address = held.address().cast::<T>();
                $(let $held = &*held;)?
                // SAFETY: `claim` or `peek` has found a `T` there, and no other claim conflicts.
                // Only an optional parameter is ever `Borrow::NIL`.
                unsafe { $deref }
            }

            #[cfg_attr(optimized, inline(always))]
            fn commit(held: &mut Borrow, lua: &mut Lua, at: StackIndex) -> Result<()> {
                if $exclusive { held.write_back(lua, at) } else { Ok(()) }
            }

            #[cfg_attr(optimized, inline(always))]
            fn unlock(held: &mut Borrow) {
                held.unlock();
            }
        }
    )*};
}

references! {
    &T => &'o T, exclusive: false, optional: false, |address| &*address;
    &mut T => &'o mut T, exclusive: true, optional: false, |address| &mut *address;
    Option<&T> => Option<&'o T>, exclusive: false, optional: true, |address| address.as_ref();
    Option<&mut T> => Option<&'o mut T>, exclusive: true, optional: true, |address| address.as_mut();
    Receiver<'_, T> => Receiver<'o, T>, exclusive: true, optional: false, |address, held| Receiver { this: &mut *address, is_copy: held.is_copy() };
}

pub enum ByWideReference {}

/// Implements `Param` for references to the classes that have no size.
macro_rules! wide_references {
    ($($ty:ty => $item:ty, exclusive: $exclusive:literal, optional: $optional:literal, |$target:ident| $deref:expr;)*) => {$(
        // SAFETY: `claim` reports the borrow, and finds its address after the last script has run.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: ?Sized + Unsized> Param<ByWideReference> for $ty {
            type Held = Borrow;
            type Item<'s, 'o> = $item;
            const BORROWS: bool = true;

            fn shape() -> Shape {
                let shape = Shape::Rust(TypeId::of::<T>());
                if $optional { Shape::Optional(shape.into()) } else { shape }
            }

            fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Borrow> {
                const { assert!(is_wide::<T>()) };
                if $optional && is_nothing_at(lua, at) {
                    return Ok(Borrow::NIL);
                }
                Borrow::find::<T>(lua, at, $exclusive)
            }

            unsafe fn claim(held: &mut Borrow, lua: &mut Lua) -> Result<Option<Claim>> {
                held.claim(lua, $exclusive)
            }

            unsafe fn item<'s, 'o>(held: &'o mut Borrow) -> Self::Item<'s, 'o> {
                // SAFETY: `claim` has found an object of the class `T` there, and no other claim
                // conflicts. Only an optional parameter is ever `Borrow::NIL`.
                unsafe {
                    let $target = (!held.address().is_null()).then(|| typed_address::<T>(held.address()));
                    $deref
                }
            }

            fn unlock(held: &mut Borrow) {
                held.unlock();
            }
        }
    )*};
}

wide_references! {
    &T => &'o T, exclusive: false, optional: false, |target| &*target.unwrap_unchecked();
    &mut T => &'o mut T, exclusive: true, optional: false, |target| &mut *target.unwrap_unchecked();
    Option<&T> => Option<&'o T>, exclusive: false, optional: true, |target| target.map(|it| &*it);
    Option<&mut T> => Option<&'o mut T>, exclusive: true, optional: true, |target| target.map(|it| &mut *it);
}
