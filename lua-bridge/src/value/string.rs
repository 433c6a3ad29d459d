//! Strings. Lua's are bytes; Rust's text types take only UTF-8.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::convert::{
    Exit, FromLua, IntoLua, Private, Push, from_lua_by_slot, into_lua_by_push, to_register_by,
};
use super::handle::handle;
use super::nesting::count_copy;
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::vm::{Lua, StackIndex, State};

handle! {
    /// A string that lives in Lua. As a table key it is interned already, so it costs no hashing.
    LuaString: String
}

impl LuaString {
    /// The string's bytes.
    pub fn as_bytes<'a>(&'a self, lua: &'a Lua) -> Result<&'a [u8]> {
        lua.bytes_at(lua.own(&self.0)?).ok_or_else(Error::memory)
    }

    /// The string's text, if it is UTF-8.
    pub fn to_str<'a>(&'a self, lua: &'a Lua) -> Result<&'a str> {
        as_text(self.as_bytes(lua)?)
    }
}

impl Lua {
    /// Makes a Lua string.
    pub fn create_string(&mut self, bytes: impl AsRef<[u8]>) -> Result<LuaString> {
        self.convert(bytes.as_ref())
    }
}

/// Bytes that are a string in Lua. A `Vec<u8>` is an array of numbers there.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub Vec<u8>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg_attr(optimized, inline(always))]
pub(super) fn as_text(bytes: &[u8]) -> Result<&str> {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8. For short strings this check is much the quicker.
        return Ok(unsafe { std::str::from_utf8_unchecked(bytes) });
    }
    std::str::from_utf8(bytes).map_err(|error| {
        Error::conversion(format!("the string is not UTF-8 at byte {}", error.valid_up_to() + 1))
    })
}

/// The bytes of the string in a slot.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn expect_bytes(lua: &mut Lua, at: StackIndex) -> Result<&[u8]> {
    match lua.bytes_at(at).map(std::ptr::from_ref) {
        // SAFETY: the bytes live while `lua` is borrowed, as the result's lifetime says. The pointer
        // only hides that borrow from the other arm, which the borrow checker would refuse.
        Some(bytes) => Ok(unsafe { &*bytes }),
        None => Err(lua.mismatch("string", at)),
    }
}

impl FromLua for String {
    from_lua_by_slot!(Shape::String);

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let (source, mut text) = (as_text(expect_bytes(lua, at)?)?, Self::new());
        text.try_reserve_exact(source.len()).map_err(|_| Error::memory())?;
        text.push_str(source);
        count_copy(lua, text.len()).map(|()| text)
    }
}

impl FromLua for Bytes {
    from_lua_by_slot!(Shape::String);

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let (source, mut bytes) = (expect_bytes(lua, at)?, Vec::new());
        bytes.try_reserve_exact(source.len()).map_err(|_| Error::memory())?;
        bytes.extend_from_slice(source);
        count_copy(lua, bytes.len()).map(|()| Self(bytes))
    }
}

macro_rules! into_string {
    ($([$($generics:tt)*] $ty:ty, |$this:ident| $bytes:expr;)*) => {$(
        impl<$($generics)*> IntoLua for $ty {
            into_lua_by_push!(Shape::String);

            #[cfg_attr(optimized, inline(always))]
            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                let $this = &self;
                lua.push_bytes($bytes)
            }

            to_register_by!(|$this, registers| registers.string($bytes));

            fn __string_len(&self) -> usize {
                let $this = self;
                <[u8]>::len($bytes)
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn finish_call(self, state: State) -> Exit {
                // SAFETY: the calling frames have nothing to drop. `self` moves into the guarded
                // closure if it needs a drop, so `return_bytes` may raise. That pushes one value.
                unsafe {
                    if std::mem::needs_drop::<Self>() {
                        return Exit::after(state, |lua| self.push_onto(lua));
                    }
                    let $this = &self;
                    Exit::new(Lua::return_bytes(state, $bytes))
                }
            }
        }
    )*};
}

into_string! {
    [] &str, |text| text.as_bytes();
    [] &String, |text| text.as_bytes();
    [] String, |text| text.as_bytes();
    [] Cow<'_, str>, |text| text.as_bytes();
    [] Box<str>, |text| text.as_bytes();
    [] Rc<str>, |text| text.as_bytes();
    [] Arc<str>, |text| text.as_bytes();
    [] &CStr, |text| text.to_bytes();
    [] &CString, |text| text.to_bytes();
    [] CString, |text| text.to_bytes();
    [] Box<CStr>, |text| text.to_bytes();
    [] &[u8], |bytes| bytes;
    [const N: usize] &[u8; N], |bytes| *bytes;
    [] Bytes, |bytes| bytes;
    [] &Bytes, |bytes| bytes;
}
