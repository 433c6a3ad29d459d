//! Members by name: found on first use, and cached for each type.

use std::rc::Rc;

use super::builtins::builtin;
use super::meta::{Meta, PropRef};
use super::properties::create_prop;
use crate::error::Result;
use crate::reflect::Member;
use crate::vm::{At, Lua, LuaType, StackIndex, count_host_memory, push_callable};

/// What a type has under a name.
pub(crate) enum Lookup {
    /// A function, which was pushed.
    Function,
    /// A constant, whose value was pushed.
    Constant,
    Property(PropRef),
    Missing,
}

/// About what a member takes that a resolver has given, with its descriptors and their names.
const RESOLVED_MEMBER_SIZE: usize = 1024;

impl Meta {
    /// The nearest declaration of a member, with its class and that class's offset in this one.
    pub(crate) fn find_member(
        &self,
        lua: &Lua,
        name: &str,
    ) -> Result<Option<(Rc<Member>, &Meta, usize)>> {
        for (meta, offset) in self.ancestors() {
            if let Some(member) = meta.own_members.borrow().get(name) {
                return Ok(Some((member.clone(), meta, offset)));
            }
            let def = meta.def();
            let Some(resolve) = &def.resolver else { continue };
            let checked = resolve(name)
                .and_then(|found| found.map(|it| def.check_member(&it).map(|()| it)).transpose());
            if let Some(member) = checked.map_err(|error| error.context(&meta.name))? {
                count_host_memory(lua, RESOLVED_MEMBER_SIZE + 4 * name.len());
                return Ok(Some((meta.add_member(name, member), meta, offset)));
            }
        }
        Ok(None)
    }
}

/// Finds the member whose name is in a slot.
#[inline(always)]
pub(crate) fn look_up(lua: &mut Lua, meta: &Meta, key: StackIndex) -> Result<Lookup> {
    match look_up_cached(lua, meta.members.at(), key)? {
        Lookup::Missing => resolve_member(lua, meta, key),
        found => Ok(found),
    }
}

/// Looks in the member table of a type, and no further.
#[inline(always)]
pub(crate) fn look_up_cached(lua: &mut Lua, members: At, key: StackIndex) -> Result<Lookup> {
    let slot = lua.next_slot();
    if lua.raw_get(members, key)? == LuaType::Function {
        return Ok(Lookup::Function);
    }
    let light = lua.light_userdata_at(slot);
    lua.pop_from(slot);
    Ok(light.map_or(Lookup::Missing, |light| {
        // SAFETY: scripts cannot reach a member table, and it holds no other pointer.
        Lookup::Property(unsafe { PropRef::from_light(light) })
    }))
}

#[inline(never)]
pub(crate) fn resolve_member(lua: &mut Lua, meta: &Meta, key: StackIndex) -> Result<Lookup> {
    let Some(Ok(name)) = lua.bytes_at(key).map(std::str::from_utf8) else {
        return Ok(Lookup::Missing);
    };
    let found = match meta.find_member(lua, name)? {
        None => match builtin(meta, name) {
            Some(callable) => push_callable(lua, callable).map(|()| Lookup::Function)?,
            None => return Ok(Lookup::Missing),
        },
        Some((member, owner, offset)) => match &*member {
            Member::Constant(constant) => {
                return (constant.push)(lua).map(|()| Lookup::Constant);
            }
            Member::Function(_) if owner.kind != meta.kind => look_up(lua, owner, key)?,
            Member::Function(def) => {
                push_callable(lua, def.callable(format!("{}.{}", meta.name, def.name()), false))?;
                Lookup::Function
            }
            Member::Property(def) => {
                // An earlier attempt may have failed only to cache it.
                let known = meta.props.borrow().get(def.name()).map(PropRef::to);
                Lookup::Property(known.map_or_else(|| create_prop(lua, meta, def, offset), Ok)?)
            }
        },
    };
    match found {
        Lookup::Property(prop) => {
            lua.push_copy(key).and_then(|()| lua.push_light_userdata(prop.as_light()))?
        }
        Lookup::Function => [key, lua.top()].into_iter().try_for_each(|at| lua.push_copy(at))?,
        Lookup::Constant | Lookup::Missing => return Ok(found),
    }
    lua.raw_set(meta.members.at())?;
    Ok(found)
}
