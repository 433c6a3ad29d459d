//! The `Host` table, and the tables of the types in it. All are filled on first use.

use super::{HostType, KEY, Lookup, MetaRef, SELF};
use crate::error::{Error, Result};
use crate::reflect::{Category, TypeDef};
use crate::value::{FromLua, IntoLua, Shape, Table, from_lua_by_slot, into_lua_by_push};
use crate::vm::{At, Callable, Lua, LuaType, StackIndex, entry};

impl Lua {
    /// Makes the table through which scripts reach the host's types.
    pub(crate) fn create_host_table(&mut self, name: &str) -> Result<Table> {
        self.objects().catalog.borrow_mut().namespace = name.into();
        let mut lua = self.guard();
        let table = lua.push_table(0, 0)?;
        let metatable = lua.push_hidden_metatable(name)?;
        lua.set_entry(metatable, "__index", entry(host_index), &[])?;
        lua.set_metatable_at(table);
        lua.pop_ref().map(Table)
    }

    pub(super) fn push_type_table(&mut self, meta: MetaRef) -> Result<()> {
        if meta.table.get().is_none() {
            let mut lua = self.guard();
            let table = lua.push_table(0, 0)?;
            let metatable = lua.push_hidden_metatable(&format!("type {}", meta.name))?;
            if meta.category == Some(Category::Enum) {
                lua.fill_enum_metatable(metatable, &meta.def())?;
            } else {
                lua.set_entry(metatable, "__index", entry(type_index), &[])?;
                lua.install_constructor(metatable, &meta.def())?;
            }
            lua.set_entry(metatable, "__newindex", entry(refuse_write), &[])?;
            lua.set_metatable_at(table);
            let held = lua.make_ref(table)?;
            let address = meta.table.get_or_init(|| held).address();
            lua.objects().catalog.borrow_mut().tables.insert(address, meta);
        }
        meta.table.get().map_or(Ok(()), |table| self.push_copy(table.at()))
    }

    pub(super) fn install_constructor(
        &mut self,
        metatable: StackIndex,
        def: &TypeDef,
    ) -> Result<()> {
        let mut callable = match def.constructor_def() {
            Some(constructor) => constructor.callable(def.name().into(), false),
            None => Callable::on_stack(|_| Err(Error::usage("scripts cannot construct this type")))
                .named(def.name()),
        };
        callable.skips_first = true;
        self.push_callable(callable)?;
        self.raw_set_field(metatable, "__call")
    }

    /// Keeps the entries in a table of their own, so that scripts cannot change them.
    fn fill_enum_metatable(&mut self, metatable: StackIndex, def: &TypeDef) -> Result<()> {
        let entries = self.push_table(0, def.entries().len())?;
        for entry in def.entries() {
            self.push_integer(entry.value())?;
            self.raw_set_field(entries, entry.name())?;
        }
        self.set_entry(metatable, "__index", entry(enum_index), &[entries.into()])?;
        self.push_closure(entry(enum_next), &[entries.into()])?;
        let pairs = entry(|lua: &mut Lua| lua.push_copy(At::Upvalue(1)).map(|()| 1));
        self.set_entry(metatable, "__pairs", pairs, &[entries.plus(1).into()])?;
        self.pop_from(entries);
        Ok(())
    }

    /// The type whose table is in a slot.
    fn type_table_at(&mut self, at: StackIndex) -> Result<MetaRef> {
        let address = (self.type_at(at) == LuaType::Table).then(|| self.address_at(at));
        let meta = address
            .and_then(|address| self.objects().catalog.borrow().tables.get(&address).copied());
        meta.ok_or_else(|| self.mismatch("a host type", at))
    }

    /// Stores the value on top under the key of the running `__index`, and returns it.
    pub(crate) fn cache_and_return(&mut self) -> Result<usize> {
        let value = self.top();
        self.push_copy(KEY)?;
        self.push_copy(value)?;
        self.raw_set(SELF).map(|()| 1)
    }

    /// The key of the running metamethod, if it is text.
    pub(crate) fn key_text(&self) -> Option<String> {
        std::str::from_utf8(self.bytes_at(KEY)?).ok().map(str::to_owned)
    }

    /// Makes "unknown WHAT 'KEY'" for the key of the running metamethod.
    #[cold]
    pub(super) fn unknown_key(&self, what: &str) -> Error {
        match self.bytes_at(KEY) {
            Some(name) => Error::unknown(what, name),
            None => Error::unknown(what, self.show_key(KEY).as_bytes()),
        }
    }
}

fn host_index(lua: &mut Lua) -> Result<usize> {
    let Some(name) = lua.key_text().filter(|name| lua.is_visible(name)) else { return Ok(0) };
    if let Some(def) = lua.find_function(&name) {
        def.check()?;
        lua.push_callable(def.callable(name, false))?;
    } else if let Some(meta) = lua.find_meta(&name)? {
        lua.push_type_table(meta)?;
    } else {
        return Ok(0);
    }
    lua.cache_and_return()
}

fn type_index(lua: &mut Lua) -> Result<usize> {
    let meta = lua.type_table_at(SELF)?;
    match lua.look_up(meta, KEY)? {
        Lookup::Function => lua.cache_and_return(),
        Lookup::Constant => Ok(1),
        Lookup::Property(_) | Lookup::Missing => Ok(0),
    }
}

fn enum_index(lua: &mut Lua) -> Result<usize> {
    if lua.raw_get(At::Upvalue(1), KEY)?.is_nil() {
        let meta = lua.type_table_at(SELF)?;
        if matches!(lua.look_up(meta, KEY)?, Lookup::Missing) {
            return Err(lua.unknown_key(&format!("{} entry", meta.name)));
        }
    }
    Ok(1)
}

fn enum_next(lua: &mut Lua) -> Result<usize> {
    lua.push_copy(KEY)?;
    Ok(if lua.next_pair(At::Upvalue(1))? { 2 } else { 0 })
}

fn refuse_write(lua: &mut Lua) -> Result<usize> {
    let meta = lua.type_table_at(SELF)?;
    Err(lua.blame_key(Error::usage("a host type is read-only"), KEY).context(&meta.name))
}

impl FromLua for HostType {
    from_lua_by_slot!();

    fn accepts() -> Shape {
        Shape::Table
    }

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        lua.type_table_at(at).map(|meta| lua.host_type(meta))
    }
}

impl IntoLua for HostType {
    into_lua_by_push!();

    fn produces() -> Shape {
        Shape::Table
    }

    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        lua.push_type_table(lua.meta_of_handle(self)?)
    }
}

impl crate::reflect::Reflect for HostType {}
