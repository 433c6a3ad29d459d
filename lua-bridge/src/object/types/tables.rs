//! The `Host` table, and the tables of the types in it. All are filled on first use.

use super::catalog::{
    HostType, find_function, find_meta, host_type, is_prefix, is_visible, meta_of_handle, namespace,
};
use super::members::{Lookup, look_up};
use super::meta::{MetaRef, metas};
use super::properties::{read_static_property, write_static_property};
use crate::error::{Error, Result};
use crate::object::{KEY, SELF};
use crate::reflect::{Category, Reflect, TypeDef};
use crate::value::{
    FromLua, IntoLua, Private, Push, Shape, Table, blame_key, from_lua_by_slot, into_lua_by_push,
    show_key,
};
use crate::vm::{
    At, Callable, Copies, Lua, LuaType, StackIndex, c_function, push_callable, push_closure,
    push_hidden_metatable, set_metatable_at, update_stand_in,
};

/// Makes the table through which scripts reach the host's types.
pub(crate) fn create_host_table(lua: &mut Lua, name: &str) -> Result<Table> {
    namespace(lua).borrow_mut().name = name.into();
    let mut lua = lua.guard();
    let table = lua.push_table(0, 0)?;
    let metatable = push_hidden_metatable(&mut lua, name)?;
    lua.set_function(metatable, "__index", c_function(host_index), &[])?;
    update_stand_in(&mut lua, metatable, Copies::Of(table))?;
    set_metatable_at(&mut lua, table);
    lua.pop_handle().map(Table)
}

/// Pushes the table of a type, such as `Host.Actor`.
fn push_type_table(lua: &mut Lua, meta: MetaRef) -> Result<()> {
    if meta.table.get().is_none() {
        let mut lua = lua.guard();
        let table = lua.push_table(0, 0)?;
        let metatable = push_hidden_metatable(&mut lua, &format!("type {}", meta.name))?;
        if meta.category == Some(Category::Enum) {
            fill_enum_metatable(&mut lua, metatable, &meta.def())?;
        } else {
            lua.set_function(metatable, "__index", c_function(type_index), &[])?;
            set_constructor(&mut lua, metatable, &meta.def())?;
        }
        for function in &meta.def().only_on_type {
            push_callable(
                &mut lua,
                function.callable(format!("{}.{}", meta.name, function.name()), false),
            )?;
            lua.raw_set_field(table, function.name())?;
        }
        lua.set_function(metatable, "__newindex", c_function(type_new_index), &[])?;
        update_stand_in(&mut lua, metatable, Copies::Of(table))?;
        set_metatable_at(&mut lua, table);
        let held = lua.make_ref(table)?;
        let address = meta.table.get_or_init(|| held).address();
        metas(&lua).by_table.borrow_mut().insert(address, meta);
    }
    meta.table.get().map_or(Ok(()), |table| lua.push_copy(table.at()))
}

/// Gives the metatable of a type's table its `__call`.
pub(super) fn set_constructor(lua: &mut Lua, metatable: StackIndex, def: &TypeDef) -> Result<()> {
    let mut callable = match def.constructor_def() {
        Some(constructor) => constructor.callable(def.name().into(), false),
        None => Callable::on_stack(|_| Err(Error::usage("scripts cannot construct this type")))
            .named(def.name()),
    };
    callable.skips_first = true;
    push_callable(lua, callable)?;
    lua.raw_set_field(metatable, "__call")
}

/// Keeps the entries in a table of their own, so that scripts cannot change them.
fn fill_enum_metatable(lua: &mut Lua, metatable: StackIndex, def: &TypeDef) -> Result<()> {
    let entries = lua.push_table(0, def.entries().len())?;
    for entry in def.entries() {
        lua.push_integer(entry.value())?;
        lua.raw_set_field(entries, entry.name())?;
    }
    lua.set_function(metatable, "__index", c_function(enum_index), &[entries.into()])?;
    push_closure(lua, c_function(enum_next), &[entries.into()])?;
    let pairs = c_function(|lua: &mut Lua| lua.push_copy(At::Upvalue(1)).map(|()| 1));
    lua.set_function(metatable, "__pairs", pairs, &[entries.plus(1).into()])?;
    lua.pop_from(entries);
    Ok(())
}

fn host_index(lua: &mut Lua) -> Result<usize> {
    key_text(lua).map_or(Ok(0), |name| return_named(lua, name))
}

/// Caches and returns the function, type or namespace that has this full name, if there is one.
fn return_named(lua: &mut Lua, name: String) -> Result<usize> {
    let is_visible = is_visible(lua, &name);
    if let Some(def) = is_visible.then(|| find_function(lua, &name)).flatten() {
        def.check()?;
        push_callable(lua, def.callable(name, false))?;
    } else if is_visible && let Some(meta) = find_meta(lua, &name)? {
        push_type_table(lua, meta)?;
    } else if is_prefix(lua, &name) && lua.find_type(&name)?.is_none() {
        lua.define(TypeDef::library(name))?.push_onto(lua)?;
    } else {
        return Ok(0);
    }
    cache_and_return(lua)
}

fn type_index(lua: &mut Lua) -> Result<usize> {
    let meta = type_table_at(lua, SELF)?;
    match look_up(lua, &meta)? {
        Lookup::Function => cache_and_return(lua),
        Lookup::Constant => Ok(1),
        Lookup::Property(prop) if prop.is_static => read_static_property(lua, prop).map(|()| 1),
        Lookup::Missing(_) if is_prefix(lua, &meta.name) => {
            key_text(lua).map_or(Ok(0), |key| return_named(lua, format!("{}.{key}", meta.name)))
        }
        Lookup::Property(_) | Lookup::Missing(_) => Ok(0),
    }
}

fn enum_index(lua: &mut Lua) -> Result<usize> {
    if lua.raw_get(At::Upvalue(1), KEY)?.is_nil() {
        let meta = type_table_at(lua, SELF)?;
        match look_up(lua, &meta)? {
            Lookup::Missing(_) => return Err(unknown_key(lua, &format!("{} entry", meta.name))),
            Lookup::Property(prop) => read_static_property(lua, prop)?,
            Lookup::Function | Lookup::Constant => {}
        }
    }
    Ok(1)
}

fn enum_next(lua: &mut Lua) -> Result<usize> {
    lua.push_copy(KEY)?;
    Ok(if lua.next_pair(At::Upvalue(1))? { 2 } else { 0 })
}

fn type_new_index(lua: &mut Lua) -> Result<usize> {
    let meta = type_table_at(lua, SELF)?;
    if let Lookup::Property(prop) = look_up(lua, &meta)?
        && prop.is_static
    {
        return write_static_property(lua, prop).map(|()| 0);
    }
    Err(blame_key(lua, Error::usage("a host type is read-only"), KEY).context(&meta.name))
}

/// The type whose table is in a slot.
fn type_table_at(lua: &mut Lua, at: StackIndex) -> Result<MetaRef> {
    find_type_table(lua, at).ok_or_else(|| lua.mismatch("a host type", at))
}

fn find_type_table(lua: &Lua, at: StackIndex) -> Option<MetaRef> {
    let address = (lua.type_at(at) == LuaType::Table).then(|| lua.address_at(at))?;
    metas(lua).by_table.borrow().get(&address).copied()
}

/// The name of the type whose table is in a slot, if it is one.
pub(crate) fn type_name_of_table(lua: &Lua, at: StackIndex) -> Option<String> {
    find_type_table(lua, at).map(|meta| meta.name.clone())
}

/// Stores the value on top under the key of the running `__index`, and returns it.
pub(super) fn cache_and_return(lua: &mut Lua) -> Result<usize> {
    let value = lua.top();
    lua.raw_put(SELF, KEY, value).map(|()| 1)
}

/// The key of the running metamethod, if it is text.
pub(super) fn key_text(lua: &Lua) -> Option<String> {
    std::str::from_utf8(lua.bytes_at(KEY)?).ok().map(str::to_owned)
}

/// Makes "unknown WHAT 'KEY'" for the key of the running metamethod.
#[cold]
pub(super) fn unknown_key(lua: &Lua, what: &str) -> Error {
    match lua.bytes_at(KEY) {
        Some(name) => Error::unknown(what, name),
        None => Error::unknown(what, show_key(lua, KEY).as_bytes()),
    }
}

impl FromLua for HostType {
    from_lua_by_slot!(Shape::Table);

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        type_table_at(lua, at).map(|meta| host_type(lua, &meta))
    }
}

impl IntoLua for HostType {
    into_lua_by_push!(Shape::Table);

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        push_type_table(lua, meta_of_handle(lua, self)?)
    }
}

impl Reflect for HostType {}
