//! `Bridge.Call`: calls a function of an object's class by its name.

use crate::error::{Error, Result};
use crate::object::objects::access::class_meta;
use crate::object::objects::handle::Obj;
use crate::object::types::members::{Lookup, look_up};
use crate::object::{KEY, SELF};
use crate::reflect::{FunctionDef, Member};
use crate::value::{FromLua, expect_bytes};
use crate::vm::{Callable, Lua, Next};

/// Makes the function that calls a member by name. The member may be latent.
pub(crate) fn call_by_name() -> Callable {
    Callable::forwarding(Vec::new(), arrange)
}

/// Turns `object, name, ...` into the function and its arguments.
fn arrange(lua: &mut Lua) -> Result<Next> {
    let object = <Obj>::from_slot(lua, SELF).map_err(|error| error.in_argument(1))?;
    let class = class_meta(lua, object)?;
    expect_bytes(lua, KEY).map_err(|error| error.in_argument(2))?;
    let is_static = class
        .find_member(lua, &String::from_utf8_lossy(lua.bytes_at(KEY).unwrap_or_default()))?
        .is_some_and(|(member, ..)| matches!(&*member, Member::Function(def) if !def.overloads().any(FunctionDef::is_method)));
    if !matches!(look_up(lua, &class)?, Lookup::Function) {
        return Err(Error::unknown("function", expect_bytes(lua, KEY)?).context(&class.name));
    }
    lua.push_copy(SELF)?;
    lua.replace(KEY);
    lua.replace(SELF);
    if is_static {
        lua.rotate(KEY, -1);
        lua.pop(1);
    }
    Ok(Next::CallFirst)
}
