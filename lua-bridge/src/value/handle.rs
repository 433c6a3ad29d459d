//! What all handles have in common: their definition, and how their methods use the stack.

use super::convert::{IntoLua, Push};
use crate::error::Result;
use crate::vm::{Handle, Lua, StackIndex};

/// Defines a type that holds one kind of Lua value by registry ref.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident: $kind:ident) => {
        $(#[$doc])*
        ///
        /// A handle keeps its value alive until its last clone is dropped, and compares by
        /// identity. Used with another `Env` it gives an error; it may outlive its own.
        #[derive(Clone, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) $crate::vm::Handle);

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl From<$name> for $crate::Value {
            fn from(handle: $name) -> Self {
                Self::$kind(handle)
            }
        }

        impl $crate::FromLua for $name {
            fn from_lua(value: $crate::Value, lua: &mut $crate::Lua) -> $crate::Result<Self> {
                match value {
                    $crate::Value::$kind(handle) if lua.own(&handle.0).is_ok() => Ok(handle),
                    other => lua.convert(other),
                }
            }

            fn accepts() -> $crate::Shape {
                $crate::Shape::$kind
            }

            fn from_slot(lua: &mut $crate::Lua, at: $crate::vm::StackIndex) -> $crate::Result<Self> {
                let kind = $crate::vm::LuaType::$kind;
                if lua.type_at(at) != kind {
                    return Err(lua.mismatch(kind.name(), at));
                }
                lua.make_ref(at).map(|held| Self(held.into()))
            }
        }

        $crate::value::handle::handle!(@into $name, $kind);
        $crate::value::handle::handle!(@into &$name, $kind);
    };
    (@into $ty:ty, $kind:ident) => {
        impl $crate::IntoLua for $ty {
            fn into_lua(self, _: &mut $crate::Lua) -> $crate::Result<$crate::Value> {
                Ok($crate::Value::$kind(self.to_owned()))
            }

            fn produces() -> $crate::Shape {
                $crate::Shape::$kind
            }

            #[cfg_attr(optimized, inline(always))]
            fn __push(self, lua: &mut $crate::Lua, _: $crate::value::Private) -> $crate::Result<()> {
                lua.push_copy(lua.own(&self.0)?)
            }
        }
    };
}

pub(super) use handle;

/// Makes a handle of the value that `push` leaves on top. The stack ends as it was.
pub(super) fn new_handle(
    lua: &mut Lua,
    push: impl FnOnce(&mut Lua) -> Result<()>,
) -> Result<Handle> {
    let mut lua = lua.guard();
    push(&mut lua)?;
    lua.pop_handle()
}

/// Pushes a value, and gives `body` its slot. The stack ends as it was.
pub(crate) fn with_pushed<R>(
    lua: &mut Lua,
    value: impl IntoLua,
    body: impl FnOnce(&mut Lua, StackIndex) -> Result<R>,
) -> Result<R> {
    let (slot, mut lua) = (lua.next_slot(), lua.guard());
    value.push_onto(&mut lua)?;
    body(&mut lua, slot)
}
