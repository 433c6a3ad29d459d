//! Builds the one metatable of each type, and updates it when an extension arrives.

use std::rc::Rc;

use super::index::{enable_shortcuts, set_index};
use super::meta::{Meta, MetaRef, category_of, keep_meta, lineage_of, subclasses_of};
use super::operators::{inherit_operators, set_operators, struct_equal, warn_of_metamethods};
use super::tables::set_constructor;
use crate::error::{Error, Result};
use crate::object::objects::userdata::finalize_userdata;
use crate::object::values::containers::fill_container_metatable;
use crate::object::values::fields::struct_pairs;
use crate::object::values::text::{object_to_string, value_to_string};
use crate::reflect::{Category, Member, Route, TypeDef};
use crate::vm::{
    Copies, Lua, c_function, keeping_mark, push_hidden_metatable, push_kind_metatable,
    register_kind, set_box_finalizer, update_stand_in,
};

/// Makes the metatable and the `Meta` of a type, or of a container.
///
/// # Safety
/// `def` has passed its checks, and the route of each base leads there from each of its values.
pub(in crate::object) unsafe fn create_meta(
    lua: &mut Lua,
    def: TypeDef,
    bases: Vec<(MetaRef, Route)>,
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
            lua.set_function(metatable, "__pairs", c_function(struct_pairs), &[])?;
            lua.set_function(metatable, "__tostring", c_function(value_to_string), &[])?;
        }
        Some(_) => {}
        None => {
            fill_container_metatable(lua, metatable)?;
            if def.memory().value_type.iter().any(|ty| ty.indirect().is_some()) {
                lua.set_function(metatable, "__eq", c_function(struct_equal), &[])?;
            }
        }
    }
    inherit_operators(lua, metatable, lineage_of(&bases).iter().map(|(it, _)| &**it).collect())?;
    set_operators(lua, metatable, &def)?;
    if has_members || category.is_none() {
        update_stand_in(lua, metatable, Copies::Plain)?;
    }
    // SAFETY: this function has made the metatable, and has filled it.
    let (members, kind) = (lua.make_ref(members)?, unsafe { register_kind(lua, metatable) }?);
    // SAFETY: the kind and the member table were made here, and the bases are the caller's.
    let meta = unsafe { keep_meta(lua, def, bases, (kind, members)) };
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
        refresh(&mut lua.guard(), &subclass, (meta, &merged), extension)?;
    }
    if let Some(table) = meta.table.get() {
        lua.push_metatable(table.at())?;
        let metatable = lua.top();
        set_constructor(lua, metatable, &merged)?;
    }
    warn_of_metamethods(lua, &meta.name, extension);
    // A function may have joined the overloads of an earlier one.
    let is_new = |member: &&Member| extension.members().iter().any(|it| it.name() == member.name());
    meta.add_members(merged.members().iter().filter(is_new));
    drop(meta.def.replace(Rc::new(merged)));
    Ok(())
}

/// Gives a type the operators of an extension of `target`, which is that type or an ancestor, and
/// makes it forget what it has cached under the names that the extension takes.
fn refresh(
    lua: &mut Lua,
    meta: &Meta,
    (target, merged): (&Meta, &TypeDef),
    extension: &TypeDef,
) -> Result<()> {
    let metatable = push_kind_metatable(lua, meta.kind)?;
    let nearer = meta.ancestors().map(|(it, _)| it).take_while(|it| it.kind != target.kind);
    keeping_mark(lua, metatable, |lua| {
        set_operators(lua, metatable, merged)?;
        inherit_operators(lua, metatable, nearer.collect())?;
        update_stand_in(lua, metatable, Copies::Plain)
    })?;
    for name in extension.members().iter().map(Member::name) {
        for cache in [Some(&meta.member_table), meta.table.get()].into_iter().flatten() {
            lua.push_nil()?;
            lua.raw_set_field(cache.at(), name)?;
        }
    }
    Ok(())
}
