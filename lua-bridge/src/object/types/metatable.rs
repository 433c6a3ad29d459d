//! Builds the one metatable of each class, struct and container.

use std::cell::RefCell;
use std::rc::Rc;

use super::index::{enable_shortcuts, fill_member_access};
use super::meta::{Meta, MetaRef, keep_meta, subclasses_of};
use super::tables::install_constructor;
use crate::error::{Error, Result};
use crate::object::objects::userdata::finalize_userdata;
use crate::object::values::containers::fill_container_metatable;
use crate::object::values::parts::values_equal;
use crate::object::values::text::{object_to_string, value_to_string};
use crate::object::{KEY, SELF};
use crate::reflect::{Category, Kind, Member, Operator, Type, TypeDef};
use crate::value::{Push, call_pushed};
use crate::vm::{
    At, Lua, MetatableId, StackIndex, block_at, c_function, keeping_mark, metatable_id,
    push_callable, push_closure, push_hidden_metatable, push_kind_metatable, register_kind,
    set_box_finalizer,
};

pub(super) fn create_meta(
    lua: &mut Lua,
    def: TypeDef,
    base: Option<(MetaRef, usize)>,
) -> Result<MetaRef> {
    let is_flat = def.resolver.is_none() && !def.stored_fields().any(|(_, ty, _)| ty.has_views());
    build_meta(lua, Some(def.category()), def, base, is_flat)
}

pub(super) fn create_container_meta(lua: &mut Lua, ty: &Type) -> Result<MetaRef> {
    let parts = match ty.kind() {
        Kind::Array(element, _) => [Some(element), None],
        Kind::Map(key, value, _) => [Some(key), value.as_ref()],
        _ => return Err(Error::definition(format!("{ty:?} is not a container"))),
    };
    parts.into_iter().flatten().chain([ty]).try_for_each(Type::check_layout)?;
    let is_flat = !parts.into_iter().flatten().any(Type::has_views);
    build_meta(lua, None, TypeDef::structure(ty.clone()), None, is_flat)
}

fn build_meta(
    lua: &mut Lua,
    category: Option<Category>,
    def: TypeDef,
    base: Option<(MetaRef, usize)>,
    is_flat: bool,
) -> Result<MetaRef> {
    let mut lua = lua.guard();
    let metatable = push_hidden_metatable(&mut lua, def.name())?;
    let members = lua.push_table(0, 0)?;
    let needs_destroy =
        def.memory().value_type.as_ref().is_some_and(|ty| ty.storage().needs_destroy());
    if needs_destroy {
        set_box_finalizer(&mut lua, metatable)?;
    }
    match category {
        Some(Category::Class) => fill_class_metatable(&mut lua, metatable, members)?,
        Some(Category::Struct) => fill_struct_metatable(&mut lua, metatable, members)?,
        None => fill_container_metatable(&mut lua, metatable)?,
        Some(_) => {}
    }
    let ancestors: Vec<_> = base.iter().flat_map(|(base, _)| base.ancestors()).collect();
    for (ancestor, _) in ancestors.into_iter().rev() {
        install_operators(&mut lua, metatable, &ancestor.name, &ancestor.def())?;
    }
    install_operators(&mut lua, metatable, def.name(), &def)?;
    let (members, kind) = (lua.make_ref(members)?, register_kind(&mut lua, metatable)?);
    let meta = Meta {
        key: def.memory().key,
        kind,
        metatable: metatable_id(&lua, kind).unwrap_or(MetatableId::NONE),
        name: def.name().into(),
        category,
        layout: def.memory().layout,
        value_type: def.memory().value_type.clone(),
        base: base.map(|(base, offset)| (base.share(), offset)),
        this: Default::default(),
        natives: Default::default(),
        is_flat,
        needs_destroy,
        members,
        own_members: Default::default(),
        heap_fields: Default::default(),
        def: RefCell::new(Rc::new(def)),
        props: Default::default(),
        hidden_props: Default::default(),
        table: Default::default(),
        free_box: Default::default(),
    };
    if matches!(category, Some(Category::Class | Category::Struct)) {
        enable_shortcuts(&mut lua, metatable, &meta, None);
    }
    // A finalizer may have registered the type meanwhile, with its members.
    let meta = keep_meta(&lua, meta);
    if meta.kind == kind {
        add_members(meta, &meta.def());
    }
    Ok(meta)
}

/// Adds members to a type that is in use already.
pub(super) fn extend_meta(lua: &mut Lua, meta: MetaRef, extension: &TypeDef) -> Result<()> {
    let merged = meta.def().merged(extension)?;
    if meta.category != Some(Category::Class) && extension.stored_fields().next().is_some() {
        return Err(Error::definition("only a class can gain fields once it is defined")
            .context(&meta.name));
    }
    let mut lua = lua.guard();
    for heir in subclasses_of(&lua, meta) {
        refresh_subclass(&mut lua.guard(), heir, meta, extension)?;
    }
    if let Some(table) = meta.table.get() {
        lua.push_metatable(table.at())?;
        let metatable = lua.top();
        install_constructor(&mut lua, metatable, &merged)?;
    }
    add_members(meta, extension);
    drop(meta.def.replace(Rc::new(merged)));
    Ok(())
}

/// Gives a type the operators of an extension of itself or an ancestor, and makes it forget
/// what it found under the names that the extension takes.
fn refresh_subclass(
    lua: &mut Lua,
    heir: MetaRef,
    target: MetaRef,
    extension: &TypeDef,
) -> Result<()> {
    let metatable = push_kind_metatable(lua, heir.kind)?;
    let nearer: Vec<_> = heir.ancestors().take_while(|(it, _)| it.kind != target.kind).collect();
    keeping_mark(lua, metatable, |lua| {
        install_operators(lua, metatable, &target.name, extension)?;
        let mut nearer = nearer.into_iter().rev();
        nearer.try_for_each(|(it, _)| install_operators(lua, metatable, &it.name, &it.def()))
    })?;
    for name in extension.members().iter().map(Member::name) {
        for cache in [Some(&heir.members), heir.table.get()].into_iter().flatten() {
            lua.push_nil()?;
            lua.raw_set_field(cache.at(), name)?;
        }
        heir.hidden_props.borrow_mut().extend(heir.props.borrow_mut().remove(name));
    }
    Ok(())
}

fn fill_class_metatable(lua: &mut Lua, metatable: StackIndex, members: StackIndex) -> Result<()> {
    fill_member_access(lua, metatable, members)?;
    lua.set_function(metatable, "__gc", c_function(finalize_userdata), &[])?;
    lua.set_function(metatable, "__tostring", c_function(object_to_string), &[])
}

fn fill_struct_metatable(lua: &mut Lua, metatable: StackIndex, members: StackIndex) -> Result<()> {
    fill_member_access(lua, metatable, members)?;
    lua.set_function(metatable, "__eq", c_function(struct_equal), &[])?;
    lua.set_function(metatable, "__tostring", c_function(value_to_string), &[])
}

fn install_operators(
    lua: &mut Lua,
    metatable: StackIndex,
    owner: &str,
    def: &TypeDef,
) -> Result<()> {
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

fn add_members(meta: MetaRef, def: &TypeDef) {
    def.members().iter().for_each(|member| _ = meta.add_member(member.name(), member.clone()));
}

/// Where a metatable keeps an operator. `__index` and `__newindex` are the bridge's own, which call
/// the host's for a key that names no member.
pub(crate) fn operator_key(operator: Operator) -> &'static str {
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
            [At::Upvalue(1), SELF.into(), KEY.into()]
                .into_iter()
                .try_for_each(|at| lua.push_copy(at))
        })?,
        _ => false,
    };
    equal.push_onto(lua).map(|()| 1)
}
