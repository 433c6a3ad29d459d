//! Builds the one metatable of each type, and updates it when an extension arrives.

use std::rc::Rc;

use super::index::{enable_shortcuts, set_index};
use super::meta::{Meta, MetaRef, category_of, keep_meta, subclasses_of};
use super::tables::set_constructor;
use crate::error::{Error, Result};
use crate::object::objects::userdata::finalize_userdata;
use crate::object::values::containers::fill_container_metatable;
use crate::object::values::parts::values_equal;
use crate::object::values::text::{object_to_string, value_to_string};
use crate::object::{KEY, SELF};
use crate::reflect::{Category, Member, Operator, TypeDef};
use crate::value::{Push, call_pushed};
use crate::vm::{
    At, Lua, StackIndex, block_at, c_function, keeping_mark, push_callable, push_closure,
    push_hidden_metatable, push_kind_metatable, register_kind, set_box_finalizer,
};

/// Makes the metatable and the `Meta` of a type, or of a container.
///
/// # Safety
/// `def` has passed its checks, and each of its values has a `base` at that offset.
pub(super) unsafe fn create_meta(
    lua: &mut Lua,
    def: TypeDef,
    base: Option<(MetaRef, usize)>,
) -> Result<MetaRef> {
    let lua = &mut *lua.guard();
    let metatable = push_hidden_metatable(lua, def.name())?;
    let members = lua.push_table(0, 0)?;
    if def.memory().value_type.iter().any(|ty| ty.storage().needs_destroy()) {
        set_box_finalizer(lua, metatable)?;
    }
    let category = category_of(&def);
    let has_members = matches!(category, Some(Category::Class | Category::Struct));
    if has_members {
        // SAFETY: `members` becomes the member table below.
        unsafe { set_index(lua, metatable, members.into()) }?;
    }
    match category {
        Some(Category::Class) => {
            lua.set_function(metatable, "__gc", c_function(finalize_userdata), &[])?;
            lua.set_function(metatable, "__tostring", c_function(object_to_string), &[])?;
        }
        Some(Category::Struct) => {
            lua.set_function(metatable, "__eq", c_function(struct_equal), &[])?;
            lua.set_function(metatable, "__tostring", c_function(value_to_string), &[])?;
        }
        Some(_) => {}
        None => fill_container_metatable(lua, metatable)?,
    }
    let ancestors = base.iter().flat_map(|(base, _)| base.ancestors());
    inherit_operators(lua, metatable, ancestors.map(|(it, _)| it).collect())?;
    set_operators(lua, metatable, def.name(), &def)?;
    // SAFETY: this function has made the metatable, and has filled it.
    let (members, kind) = (lua.make_ref(members)?, unsafe { register_kind(lua, metatable) }?);
    // SAFETY: the kind and the member table were made here, and the base is the caller's.
    let meta = unsafe { keep_meta(lua, def, base, (kind, members)) };
    // Another kind means that a finalizer has registered the type meanwhile, so this one is unused.
    if has_members && meta.kind == kind {
        // SAFETY: this is the metatable of that kind, and `set_index` gave it the member table.
        unsafe { enable_shortcuts(lua, metatable, &meta, None) };
    }
    Ok(meta)
}

/// Adds members to a type that is in use already.
pub(super) fn extend_meta(lua: &mut Lua, meta: &Meta, extension: &TypeDef) -> Result<()> {
    let merged = meta.def().merged(extension)?;
    if !meta.is_class() && extension.stored_fields().next().is_some() {
        let error = Error::definition("only a class can gain fields once it is defined");
        return Err(error.context(&meta.name));
    }
    let lua = &mut *lua.guard();
    for subclass in subclasses_of(lua, meta) {
        refresh(&mut lua.guard(), &subclass, meta, extension)?;
    }
    if let Some(table) = meta.table.get() {
        lua.push_metatable(table.at())?;
        let metatable = lua.top();
        set_constructor(lua, metatable, &merged)?;
    }
    meta.add_members(extension);
    drop(meta.def.replace(Rc::new(merged)));
    Ok(())
}

/// Gives a type the operators of an extension of `target`, which is that type or an ancestor, and
/// makes it forget what it has cached under the names that the extension takes.
fn refresh(lua: &mut Lua, meta: &Meta, target: &Meta, extension: &TypeDef) -> Result<()> {
    let metatable = push_kind_metatable(lua, meta.kind)?;
    let nearer = meta.ancestors().map(|(it, _)| it).take_while(|it| it.kind != target.kind);
    keeping_mark(lua, metatable, |lua| {
        set_operators(lua, metatable, &target.name, extension)?;
        inherit_operators(lua, metatable, nearer.collect())
    })?;
    for name in extension.members().iter().map(Member::name) {
        for cache in [Some(&meta.member_table), meta.table.get()].into_iter().flatten() {
            lua.push_nil()?;
            lua.raw_set_field(cache.at(), name)?;
        }
    }
    Ok(())
}

/// Sets the operators of some ancestors. They are listed nearest first, and the nearest wins.
fn inherit_operators(lua: &mut Lua, metatable: StackIndex, ancestors: Vec<&Meta>) -> Result<()> {
    ancestors.iter().rev().try_for_each(|it| set_operators(lua, metatable, &it.name, &it.def()))
}

fn set_operators(lua: &mut Lua, metatable: StackIndex, owner: &str, def: &TypeDef) -> Result<()> {
    for (operator, function) in def.operators() {
        let event = operator.metamethod();
        push_callable(lua, function.callable(format!("{owner}.{event}"), false))?;
        if *operator == Operator::Eq {
            let declared = lua.top();
            push_closure(lua, c_function(struct_equal), &[declared.into()])?;
            lua.replace(declared);
        }
        lua.raw_set_field(metatable, operator_key(*operator))?;
    }
    Ok(())
}

/// Where a metatable keeps an operator. `__index` and `__newindex` are the bridge's own, which call
/// the host's for a key that names no member.
pub(super) fn operator_key(operator: Operator) -> &'static str {
    match operator {
        Operator::Index | Operator::NewIndex => operator.metamethod().trim_start_matches('_'),
        _ => operator.metamethod(),
    }
}

/// `__eq` of a struct. The upvalue, if there is one, is the operator that the host declared.
fn struct_equal(lua: &mut Lua) -> Result<usize> {
    let equal = match (block_at(lua, SELF), block_at(lua, KEY)) {
        (Some(a), Some(b)) if a.kind() != b.kind() => false,
        (Some(_), Some(_)) if lua.is_nil_at(At::Upvalue(1)) => values_equal(lua, SELF, KEY)?,
        (Some(_), Some(_)) => call_pushed(lua, |lua| {
            lua.push_copy(At::Upvalue(1))?;
            lua.push_copy(SELF).and_then(|()| lua.push_copy(KEY))
        })?,
        _ => false,
    };
    equal.push_onto(lua).map(|()| 1)
}
