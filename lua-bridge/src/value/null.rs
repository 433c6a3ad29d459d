//! Null, which stands for "nothing" where a table cannot hold nil.

use super::value::{LightUserdata, Value};
use crate::error::{Error, Result};
use crate::vm::{Lua, StackIndex};

pub(crate) const NULL: LightUserdata = LightUserdata(std::ptr::null_mut());

impl Value {
    /// What `Serde` and the derives put for "nothing" where nil would vanish, as in an array.
    /// An `Option` reads it as `None`, unless the type inside accepts it, as `Value` does.
    pub const NULL: Self = Self::LightUserdata(NULL);
}

#[inline]
pub(crate) fn is_null_at(lua: &Lua, at: StackIndex) -> bool {
    lua.light_userdata_at(at) == Some(NULL.0)
}

/// Whether a slot holds nil or null.
#[inline]
pub(crate) fn is_nothing_at(lua: &Lua, at: StackIndex) -> bool {
    lua.is_nil_at(at) || is_null_at(lua, at)
}

/// Replaces a nil on top of the stack by null.
pub(crate) fn nil_to_null(lua: &mut Lua) -> Result<()> {
    if lua.is_nil_at(lua.top()) {
        lua.pop(1);
        lua.push_light_userdata(NULL.0)?;
    }
    Ok(())
}

/// Reads an `Option`. Null is `None` only once `read` has refused it. So a type that accepts null
/// gets it, and a conversion that succeeds pays nothing for the check.
///
/// `read` leaves the stack as it was when it refuses a null.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn read_optional<T>(
    lua: &mut Lua,
    at: StackIndex,
    read: impl FnOnce(&mut Lua, StackIndex) -> Result<T>,
) -> Result<Option<T>> {
    if lua.is_nil_at(at) {
        return Ok(None);
    }
    let height = cfg!(debug_assertions).then(|| lua.stack_height());
    match read(lua, at) {
        Ok(value) => Ok(Some(value)),
        Err(error) => {
            forgive_null(lua, at, error)?;
            debug_assert_eq!(height, Some(lua.stack_height()));
            Ok(None)
        }
    }
}

/// Passes an error on, unless it is the refusal of a null in this slot.
#[cold]
#[inline(never)]
fn forgive_null(lua: &Lua, at: StackIndex, error: Error) -> Result<()> {
    if is_null_at(lua, at) && error.is_refusal() { Ok(()) } else { Err(error) }
}
