//! Characters, paths, OS strings, C strings, and the owners of a `str`, as strings.
//!
//! A path or OS string is any bytes on Unix. Elsewhere it must be UTF-8.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use self::system::{os_bytes, read_os_string};
use crate::error::{Error, Result};
use crate::value::convert::{FromLua, IntoLua, Private, from_lua_by_slot, into_lua_by_push};
use crate::value::shape::Shape;
use crate::value::string::{Bytes, as_text, expect_bytes};
use crate::vm::{Lua, StackIndex};

pub(in crate::value) use self::system::as_os_str;

#[cfg(unix)]
mod system {
    use std::os::unix::ffi::{OsStrExt, OsStringExt};

    use super::*;

    pub fn as_os_str(bytes: &[u8]) -> Result<&OsStr> {
        Ok(OsStr::from_bytes(bytes))
    }

    pub fn read_os_string(lua: &mut Lua, at: StackIndex) -> Result<OsString> {
        Bytes::from_slot(lua, at).map(|bytes| OsString::from_vec(bytes.0))
    }

    pub fn os_bytes(string: &OsStr) -> Result<&[u8]> {
        Ok(string.as_bytes())
    }
}

#[cfg(not(unix))]
mod system {
    use super::*;

    pub fn as_os_str(bytes: &[u8]) -> Result<&OsStr> {
        as_text(bytes).map(OsStr::new)
    }

    pub fn read_os_string(lua: &mut Lua, at: StackIndex) -> Result<OsString> {
        String::from_slot(lua, at).map(OsString::from)
    }

    pub fn os_bytes(string: &OsStr) -> Result<&[u8]> {
        let refuse = || Error::conversion(format!("{string:?} cannot be written as UTF-8"));
        string.to_str().map(str::as_bytes).ok_or_else(refuse)
    }
}

pub(in crate::value) fn as_path(bytes: &[u8]) -> Result<&Path> {
    as_os_str(bytes).map(Path::new)
}

/// Takes a string's bytes together with the NUL that ends them.
pub(in crate::value) fn as_c_str(bytes: &[u8]) -> Result<&CStr> {
    CStr::from_bytes_with_nul(bytes)
        .map_err(|_| inner_nul(bytes.iter().take_while(|&&byte| byte != 0).count()))
}

fn read_c_string(lua: &mut Lua, at: StackIndex) -> Result<CString> {
    let Bytes(mut bytes) = Bytes::from_slot(lua, at)?;
    bytes.try_reserve_exact(1).map_err(|_| Error::memory())?;
    CString::new(bytes).map_err(|error| inner_nul(error.nul_position()))
}

#[cold]
fn inner_nul(offset: usize) -> Error {
    Error::conversion(format!("a C string cannot hold the NUL at byte {}", offset + 1))
}

/// Implements `FromLua` for the types that can be made of what a function reads.
macro_rules! from_string {
    ($($read:path => $($ty:ty),+;)*) => {$($(
        impl FromLua for $ty {
            from_lua_by_slot!(Shape::String);

            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                $read(lua, at).map(Self::from)
            }
        }
    )+)*};
}

from_string! {
    String::from_slot => Box<str>, Rc<str>, Arc<str>, Cow<'_, str>;
    read_os_string => OsString, Box<OsStr>, Cow<'_, OsStr>, PathBuf;
    PathBuf::from_slot => Box<Path>, Cow<'_, Path>;
    read_c_string => CString, Box<CStr>;
}

macro_rules! into_os_string {
    ($($ty:ty),*) => {$(
        impl IntoLua for $ty {
            into_lua_by_push!(Shape::String);

            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                lua.push_bytes(os_bytes(OsStr::new(&*self))?)
            }
        }
    )*};
}

// `Cow<str>` must stay the only `Cow` that is `IntoLua`. Callers write `Cow::Owned(string)`, and the
// compiler infers `str` only because there is no other choice.
into_os_string!(&OsStr, &OsString, OsString, Box<OsStr>, &Path, &PathBuf, PathBuf, Box<Path>);

/// A string of exactly one character.
impl FromLua for char {
    from_lua_by_slot!(Shape::String);

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let text = as_text(expect_bytes(lua, at)?)?;
        text.parse().map_err(|_| {
            Error::expected("one character", format_args!("a string of {}", text.chars().count()))
        })
    }
}

impl IntoLua for char {
    into_lua_by_push!(Shape::String);

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        lua.push_bytes(self.encode_utf8(&mut [0; 4]).as_bytes())
    }
}
