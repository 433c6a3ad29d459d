//! Checks a module against a class that it is about to serve.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::module::{push_instance_metatable, push_module};
use crate::error::{Error, Result};
use crate::object::{Meta, binding_of, class_record, live_objects, push_parent};
use crate::reflect::Member;
use crate::vm::{Lua, LuaType, StackIndex, key_digest};

/// How many parent modules are checked.
const MAX_PARENTS: usize = 100;

/// Whether `name` looks like a slip for `wanted`.
fn nearly_spells(name: &str, wanted: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace('_', "");
    // Short names differ by one letter all the time: `Tick` and `Kick`.
    let allowed = match wanted.len() {
        0..=4 => 0,
        5..=11 => 1,
        _ => 2,
    };
    let (name, wanted) = (plain(name), plain(wanted));
    let is_near =
        |edits| edits <= allowed || (edits == 1 && name.chars().next() == wanted.chars().next());
    name.len().abs_diff(wanted.len()) <= 2 && is_near(strsim::osa_distance(&name, &wanted))
}

/// The hook that `name` spells in another way. A mere letter's difference is no sign here, since
/// `Reinitialize` is a fair name.
fn misspelt_hook(name: &str) -> Option<&'static str> {
    let plain = name.to_lowercase().replace('_', "").replace("ise", "ize");
    ["Initialize", "Deinitialize"]
        .into_iter()
        .find(|&hook| hook != name && hook.eq_ignore_ascii_case(&plain))
}

pub(super) fn is_plain_data(kind: LuaType) -> bool {
    matches!(kind, LuaType::Boolean | LuaType::Number | LuaType::String)
}

/// Visits the module in a slot, and then its parents. Refuses parents that form a loop.
fn each_ancestor(
    lua: &mut Lua,
    module: StackIndex,
    mut visit: impl FnMut(&mut Lua, StackIndex) -> Result<()>,
) -> Result<()> {
    let mut lua = lua.guard();
    let (current, mut seen) = (lua.slot(1), SmallVec::<[_; 4]>::new());
    lua.push_copy(module)?;
    for _ in 0..MAX_PARENTS {
        visit(&mut lua, current)?;
        seen.push(lua.address_at(current));
        if push_parent(&mut lua, current.into())? != LuaType::Table {
            break;
        }
        lua.replace(current);
        if seen.contains(&lua.address_at(current)) {
            return Err(Error::usage("its parents form a loop"));
        }
    }
    Ok(())
}

/// Visits the slots of each key and value of the module in a slot, and of its parents.
fn each_module_field(
    lua: &mut Lua,
    module: StackIndex,
    mut visit: impl FnMut(&mut Lua, StackIndex, StackIndex) -> Result<()>,
) -> Result<()> {
    each_ancestor(lua, module, |lua, table| lua.each_pair(table, &mut visit))
}

/// Repeats the checks of a binding for the live objects that a reloaded table serves.
pub(crate) fn check_users_of(lua: &mut Lua, reloaded: usize) -> Result<()> {
    let (mut seen, mut users) = (FxHashSet::default(), BTreeMap::new());
    for object in live_objects(lua) {
        if let Some(binding) = binding_of(lua, object)? {
            let class = class_record(lua, object)?;
            if seen.insert((binding.module, class.kind)) {
                users.insert((binding.module, class.name.clone()), class.share());
            }
        }
    }
    users.into_iter().try_for_each(|((module, _), class)| {
        let (mut lua, mut is_served) = (lua.guard(), false);
        let table = push_module(&mut lua, module)?;
        // A loop is for the check below to report.
        _ = each_ancestor(&mut lua, table, |lua, ancestor| {
            is_served |= lua.address_at(ancestor) == reloaded;
            Ok(())
        });
        if is_served { push_instance_metatable(&mut lua, module, &class) } else { Ok(()) }
    })
}

/// A hash of the fields' names in a module and its parents: see `key_digest`.
pub(crate) fn module_fingerprint(lua: &mut Lua, module: StackIndex, fresh: bool) -> Result<usize> {
    let mut sum = 0usize;
    each_ancestor(lua, module, |lua, table| {
        key_digest(lua, table, fresh)
            .map(|digest| sum = sum.rotate_left(7).wrapping_add(digest as usize))
    })?;
    Ok(sum)
}

/// Refuses a field that would hide a property, and warns of an override that cannot run.
pub(super) fn check_module(
    lua: &mut Lua,
    module: StackIndex,
    name: &str,
    class: &Meta,
) -> Result<()> {
    let defs: Vec<_> = class.ancestors().map(|(it, _)| it.def()).collect();
    let overridable = defs.iter().flat_map(|def| def.members()).filter_map(|member| match member {
        Member::Function(function) if function.is_overridable() => Some(function.name()),
        _ => None,
    });
    each_module_field(lua, module, |lua, key, value| {
        let Some(Ok(field)) = lua.bytes_at(key).map(std::str::from_utf8) else { return Ok(()) };
        match class.find_member(lua, field)? {
            Some((member, owner, _)) if matches!(*member, Member::Property(_)) => {
                Err(Error::usage(format!(
                    "module '{name}': the field '{field}' would hide the property {}.{field}; set it in Initialize",
                    owner.name
                )))
            }
            Some(_)
                if is_plain_data(lua.type_at(value))
                    && overridable.clone().any(|it| it == field) =>
            {
                let class = &class.name;
                lua.warn(format!(
                    "module '{name}': '{field}' overrides {class}.{field}, but is no function"
                ));
                Ok(())
            }
            None if lua.type_at(value) == LuaType::Function => {
                if let Some(wanted) =
                    overridable.clone().find(|wanted| nearly_spells(field, wanted))
                {
                    let class = &class.name;
                    lua.warn(format!("module '{name}': '{field}' overrides nothing; did you mean {class}.{wanted}?"));
                } else if let Some(hook) = misspelt_hook(field) {
                    lua.warn(format!(
                        "module '{name}': the host never calls '{field}'; did you mean {hook}?"
                    ));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    })
}
