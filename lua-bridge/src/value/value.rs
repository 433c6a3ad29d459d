//! Any Lua value.

use std::ffi::c_void;
use std::fmt;

use super::convert::{FromLua, IntoLua, Private, Push, from_lua_by_slot, into_lua_by_push};
use super::function::Function;
use super::handle::{handle, with_pushed};
use super::shape::Shape;
use super::string::LuaString;
use super::table::Table;
use super::thread::Thread;
use crate::error::{Error, Result};
use crate::vm::{Lua, LuaType, StackIndex, push_error_value};

/// Any Lua value. Its `Debug` form reads like Lua source.
///
/// `==` compares variants and then identities; [`Lua::equal`] compares as a script does.
///
/// ```
/// let value: lua_bridge::Value = lua_bridge::Env::new()?.eval("return 2 ^ 3")?;
/// assert_eq!(format!("{value:?}"), "8.0");
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub enum Value {
    /// `nil`.
    #[default]
    Nil,
    /// `true` or `false`.
    Boolean(bool),
    /// A number of the integer subtype.
    Integer(i64),
    /// A number of the float subtype.
    Number(f64),
    /// A string.
    String(LuaString),
    /// A table, which may be the instance of a bound object.
    Table(Table),
    /// A function.
    Function(Function),
    /// A coroutine.
    Thread(Thread),
    /// A full userdata: an object, a struct, a view, or another library's value.
    Userdata(Userdata),
    /// A bare pointer.
    LightUserdata(LightUserdata),
}

handle! {
    /// A full userdata. [`Lua::convert`] gets at what one of the host's holds.
    Userdata: Userdata
}

/// A pointer that Lua carries and never follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LightUserdata(pub *mut c_void);

impl Value {
    /// The name of the value's Lua type, for messages.
    pub fn type_name(&self) -> &'static str {
        let kind = match self {
            Self::Nil => LuaType::Nil,
            Self::Boolean(_) => LuaType::Boolean,
            Self::Integer(_) | Self::Number(_) => LuaType::Number,
            Self::String(_) => LuaType::String,
            Self::Table(_) => LuaType::Table,
            Self::Function(_) => LuaType::Function,
            Self::Thread(_) => LuaType::Thread,
            Self::Userdata(_) => LuaType::Userdata,
            Self::LightUserdata(_) => LuaType::LightUserdata,
        };
        kind.name()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => f.write_str("nil"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::String(value) => value.fmt(f),
            Self::Table(value) => value.fmt(f),
            Self::Function(value) => value.fmt(f),
            Self::Thread(value) => value.fmt(f),
            Self::Userdata(value) => value.fmt(f),
            Self::LightUserdata(value) => write!(f, "light userdata: {:p}", value.0),
        }
    }
}

impl FromLua for Value {
    fn from_lua(value: Value, _: &mut Lua) -> Result<Self> {
        Ok(value)
    }

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        Ok(match lua.type_at(at) {
            LuaType::None | LuaType::Nil => Self::Nil,
            LuaType::Boolean => Self::Boolean(bool::from_slot(lua, at)?),
            LuaType::Number => match lua.integer_at(at) {
                Some(integer) => Self::Integer(integer),
                None => Self::Number(f64::from_slot(lua, at)?),
            },
            LuaType::String => Self::String(FromLua::from_slot(lua, at)?),
            LuaType::Table => Self::Table(FromLua::from_slot(lua, at)?),
            LuaType::Function => Self::Function(FromLua::from_slot(lua, at)?),
            LuaType::Thread => Self::Thread(FromLua::from_slot(lua, at)?),
            LuaType::Userdata => Self::Userdata(FromLua::from_slot(lua, at)?),
            LuaType::LightUserdata => Self::LightUserdata(FromLua::from_slot(lua, at)?),
        })
    }
}

impl IntoLua for &Value {
    fn into_lua(self, _: &mut Lua) -> Result<Value> {
        Ok(self.clone())
    }

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        match self {
            Value::Nil => lua.push_nil(),
            Value::Boolean(value) => value.push_onto(lua),
            Value::Integer(value) => value.push_onto(lua),
            Value::Number(value) => value.push_onto(lua),
            Value::String(value) => value.push_onto(lua),
            Value::Table(value) => value.push_onto(lua),
            Value::Function(value) => value.push_onto(lua),
            Value::Thread(value) => value.push_onto(lua),
            Value::Userdata(value) => value.push_onto(lua),
            Value::LightUserdata(value) => value.push_onto(lua),
        }
    }
}

impl IntoLua for Value {
    fn into_lua(self, _: &mut Lua) -> Result<Value> {
        Ok(self)
    }

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        (&self).push_onto(lua)
    }
}

impl FromLua for LightUserdata {
    from_lua_by_slot!(Shape::LightUserdata);

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        lua.light_userdata_at(at).map(Self).ok_or_else(|| lua.mismatch("light userdata", at))
    }
}

impl IntoLua for LightUserdata {
    into_lua_by_push!(Shape::LightUserdata);

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        lua.push_light_userdata(self.0)
    }
}

impl Lua {
    /// Whether `a == b` in a script, metamethods included.
    pub fn equal(&mut self, a: impl IntoLua, b: impl IntoLua) -> Result<bool> {
        with_pushed(self, a, |lua, a| with_pushed(lua, b, |lua, b| lua.equal_at(a, b)))
    }

    /// What `tostring` gives for a value, with invalid UTF-8 replaced.
    pub fn display(&mut self, value: impl IntoLua) -> Result<String> {
        with_pushed(self, value, |lua, slot| {
            lua.push_tostring(slot)?;
            Ok(String::from_utf8_lossy(lua.bytes_at(lua.top()).unwrap_or_default()).into_owned())
        })
    }

    /// The value that a script raised `error` with: its table, say, or else its message.
    /// Only the `Env` that the error came from has the value.
    pub fn error_value(&mut self, error: &Error) -> Result<Value> {
        let mut lua = self.guard();
        if !push_error_value(&mut lua, error)? {
            lua.push_bytes(error.message())?;
        }
        let slot = lua.top();
        Value::from_slot(&mut lua, slot)
    }
}
