//! The module data that a host names: a field of the module, or a local that its functions use.

use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::vm::{
    Lua, LuaType, Ref, StackIndex, is_lua_function_at, push_upvalue, set_upvalue, source_address,
};

pub(super) enum Variable {
    /// The module, and the field's name.
    Field(Ref, String),
    /// A function, and the number of its upvalue.
    Local(Ref, u8),
}

impl Variable {
    /// The variable of this name in the module in a slot.
    pub fn find(lua: &mut Lua, module: StackIndex, name: &str) -> Result<Self> {
        let lua = &mut *lua.guard();
        if lua.type_at(module) != LuaType::Table {
            return Err(lua.mismatch("a module that is a table", module));
        }
        let field = Self::Field(lua.make_ref(module)?, name.into());
        let mut locals = find_locals(lua, module, name)?;
        let Some(local) = locals.pop() else { return Ok(field) };
        let (in_field, in_local) = (field.push(lua)?, local.push(lua)?);
        // After `local state = M.state`, both stand for one table.
        if locals.is_empty() && (lua.is_nil_at(in_field) || lua.raw_equal_at(in_field, in_local)) {
            return Ok(local);
        }
        Err(Error::usage("the module has several fields and locals of this name"))
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(..))
    }

    pub fn push(&self, lua: &mut Lua) -> Result<StackIndex> {
        let slot = lua.next_slot();
        match self {
            Self::Field(module, name) => _ = lua.raw_get_field(module.at(), name)?,
            Self::Local(function, number) => {
                lua.push_copy(function.at())?;
                push_upvalue(lua, slot, *number)?;
                lua.keep_top_at(slot);
            }
        }
        Ok(slot)
    }

    /// Pops a value into the variable.
    pub fn set(&self, lua: &mut Lua) -> Result<()> {
        let value = lua.top();
        match self {
            Self::Field(module, name) => return lua.raw_set_field(module.at(), name),
            Self::Local(function, number) => {
                lua.push_copy(function.at())?;
                lua.rotate(value, 1);
                set_upvalue(lua, value, *number);
            }
        }
        lua.pop_from(value);
        Ok(())
    }
}

/// Searches the module's functions, and the local functions that those use.
fn find_locals(lua: &mut Lua, module: StackIndex, name: &str) -> Result<Vec<Variable>> {
    let (mut waiting, mut seen, mut found) = (Vec::new(), FxHashSet::default(), Vec::new());
    lua.each_pair(module, |lua, _, value| {
        if is_lua_function_at(lua, value) {
            waiting.push(lua.make_ref(value)?);
        }
        Ok(())
    })?;
    while let Some(held) = waiting.pop() {
        let mut lua = lua.guard();
        let (function, value) = (lua.slot(1), lua.slot(2));
        lua.check_time()?;
        lua.push_copy(held.at())?;
        for number in 1..=u8::MAX {
            lua.pop_from(value);
            let Some((local, identity)) = push_upvalue(&mut lua, function, number)? else { break };
            if !seen.insert(identity) {
                continue;
            }
            if local == name.as_bytes() && name != "_ENV" {
                found.push(Variable::Local(held.clone(), number));
            } else if is_lua_function_at(&lua, value)
                && source_address(&mut lua, value)? == source_address(&mut lua, function)?
            {
                waiting.push(lua.make_ref(value)?);
            }
        }
    }
    Ok(found)
}
