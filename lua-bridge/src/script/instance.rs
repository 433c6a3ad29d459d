//! Instances: the tables that stand for bound objects.
//!
//! All instances of one module and class share a metatable, whose functions have these upvalues.
//! `vendor/patch/shortcuts/members.c` has the shortcuts for `index` and `new_index`, and follows their
//! order of look-ups.

use crate::error::{Error, Result};
use crate::object::{HostType, KEY, Lookup, MetaRef, OBJECT, SELF, VALUE, operator_key};
use crate::reflect::{Member, Operator};
use crate::value::{FromLua, IntoLua, Key, Table, Value};
use crate::vm::{At, InstanceParts, Lua, LuaType, Peeked, StackIndex, entry, glance};

const MEMBERS: At = At::Upvalue(1);
const CLASS: At = At::Upvalue(2);
const MODULE: At = At::Upvalue(3);
const SUPER_NAME: At = At::Upvalue(4);
const OVERRIDDEN_NAME: At = At::Upvalue(5);
const OVERRIDDEN: At = At::Upvalue(6);

/// How many parents of a module are followed without a protected call.
const QUICK_PARENTS: usize = 32;

static INDEX: Key = Key::new("__index");

impl Lua {
    /// `Bridge.Class`: makes a module, with a parent that is given by name or as a table.
    pub(crate) fn create_module(&mut self, parent: Value) -> Result<Table> {
        let parent = match parent {
            Value::Nil => return self.create_table(),
            Value::String(name) => {
                let name = name.to_str(self)?.to_owned();
                self.load_parent(&name)?
            }
            Value::Table(table) => table,
            other => {
                return Err(
                    Error::expected("the name of a module", other.type_name()).in_argument(1)
                );
            }
        };
        let module = self.create_map([("Super", &parent)])?;
        let metatable = self.create_map([(&INDEX, &parent)])?;
        module.set_metatable(self, Some(&metatable)).map(|()| module)
    }

    /// Pushes the `__index` of a table's metatable, or nil.
    #[inline(always)]
    pub(super) fn push_fallback(&mut self, table: At) -> Result<LuaType> {
        let slot = self.next_slot();
        if !self.push_metatable(table)? {
            return self.push_nil().map(|()| LuaType::Nil);
        }
        INDEX.push_onto(self)?;
        let kind = self.raw_get(slot, slot.plus(1))?;
        self.keep_top_at(slot);
        Ok(kind)
    }

    /// A shortcut to a module's function. `Some(None)` says that it certainly has none.
    #[inline(always)]
    pub(super) fn peek_module_function(&self, module: u32, name: &Key) -> Option<Option<Peeked>> {
        let modules = &self.shared().script.modules;
        let table = glance(modules, |it| self.peek(it.all.get(module as usize)?.0.at()))?;
        self.peek_field(table.into(), name.peek(self)?)
    }

    /// Pushes `module[key]` and returns true, unless that is nil.
    #[inline(always)]
    fn push_module_field(&mut self, module: At, key: StackIndex) -> Result<bool> {
        let slot = self.next_slot();
        if !self.raw_get(module, key)?.is_nil() {
            return Ok(true);
        }
        let has_parent = self.push_metatable(module)?;
        self.pop_from(slot);
        if has_parent { self.push_inherited_field(module, key) } else { Ok(false) }
    }

    /// Follows parents that are tables without a protected call, and leaves the rest to Lua.
    fn push_inherited_field(&mut self, module: At, key: StackIndex) -> Result<bool> {
        let current = self.next_slot();
        self.push_copy(module)?;
        for steps in 0.. {
            match self.push_fallback(current.into())? {
                LuaType::Nil => break,
                LuaType::Table if steps < QUICK_PARENTS => self.replace(current),
                _ => {
                    self.push_copy(key)?;
                    self.index(current)?;
                    break;
                }
            }
            if !self.raw_get(current, key)?.is_nil() {
                break;
            }
            self.pop(1);
        }
        let found = !self.is_nil_at(self.top());
        if found {
            self.keep_top_at(current)
        } else {
            self.pop_from(current)
        }
        Ok(found)
    }

    #[inline(always)]
    pub(super) fn push_module(&mut self, module: u32) -> Result<StackIndex> {
        self.push_held_in(
            |lua| &lua.shared().script.modules,
            |it| Some(&it.all[module as usize].0),
        )?;
        Ok(self.top())
    }

    /// Pushes a module's function and returns true, if it or a parent has that name.
    pub(super) fn push_module_function(&mut self, module: u32, name: &Key) -> Result<bool> {
        match self.peek_module_function(module, name) {
            Some(None) => return Ok(false),
            Some(Some(function)) if self.push_peeked([function]).is_some() => return Ok(true),
            _ => {}
        }
        let table = self.push_module(module)?;
        name.push_onto(self)?;
        let found = self.push_module_field(table.into(), table.plus(1))?;
        if found {
            self.keep_top_at(table)
        } else {
            self.pop_from(table)
        }
        Ok(found)
    }

    /// Pushes the metatable of the instances of a module and a class, once those are checked.
    pub(super) fn push_instance_metatable(&mut self, module: u32, class: MetaRef) -> Result<()> {
        let table = self.push_module(module)?;
        let name = |lua: &Lua| lua.shared().script.modules.borrow().all[module as usize].1.clone();
        let (pairing, mut fingerprint) = ((module, class.kind), 0);
        // What is recorded must stand for exactly the fields that were checked.
        for fresh in [false, true] {
            fingerprint = (self.module_fingerprint(table, fresh))
                .map_err(|error| error.context(format_args!("module '{}'", name(self))))?;
            let is_checked = self.push_held_in(
                |lua| &lua.shared().script.modules,
                |it| it.pairings.get(&pairing).filter(|it| it.1 == fingerprint).map(|it| &it.0),
            )?;
            if is_checked {
                self.replace(table);
                return Ok(());
            }
        }
        let known = self.shared().script.modules.borrow().pairings.get(&pairing).cloned();
        self.check_module(table, &name(self), class)?;
        let metatable =
            known.map_or_else(|| self.create_instance_metatable(table, class), |it| Ok(it.0))?;
        let checked = (metatable.clone(), fingerprint);
        self.shared().script.modules.borrow_mut().pairings.insert(pairing, checked);
        self.pop_from(table);
        self.push_copy(metatable.at())
    }

    fn create_instance_metatable(
        &mut self,
        module: StackIndex,
        class: MetaRef,
    ) -> Result<crate::vm::Ref> {
        let class_table = self.next_slot();
        self.host_type(class).push_onto(self)?;
        "Super".push_onto(self)?;
        "Overridden".push_onto(self)?;
        self.push_natives(class, class_table)?;
        OBJECT.push_onto(self)?;
        let [parent, overridden, natives, object] = [1, 2, 3, 4].map(|n| class_table.plus(n));
        let [b, c, d, e, f] = [class_table, module, parent, overridden, natives].map(At::Slot);
        let upvalues = [class.members.at(), b, c, d, e, f];
        let metatable = self.push_hidden_metatable(&class.name)?;
        self.set_entry(metatable, "__index", entry(index), &upvalues)?;
        self.set_entry(metatable, "__newindex", entry(new_index), &upvalues[..2])?;
        self.set_entry(metatable, "__tostring", entry(Lua::object_to_string), &[])?;
        self.push_copy(object)?;
        self.push_light_userdata(self.instance_mark())?;
        self.raw_set(metatable)?;
        self.copy_operators(class, metatable)?;
        let held = self.make_ref(metatable)?;
        let parts = InstanceParts { module, natives, names: [object, parent, overridden] };
        self.enable_shortcuts(metatable, &class, Some(parts));
        Ok(held)
    }

    /// Lets the operators of a class work on its instances.
    fn copy_operators(&mut self, class: MetaRef, metatable: StackIndex) -> Result<()> {
        let source = self.push_kind_metatable(class.kind)?;
        for (ancestor, _) in class.lineage() {
            for (operator, _) in ancestor.def().operators() {
                self.raw_get_field(source, operator_key(*operator))?;
                self.raw_set_field(metatable, operator_key(*operator))?;
            }
        }
        Ok(())
    }

    /// Pushes the table of a class's native bodies.
    fn push_natives(&mut self, class: MetaRef, class_table: StackIndex) -> Result<()> {
        if self
            .push_held_in(|lua| &lua.shared().script.modules, |it| it.natives.get(&class.kind))?
        {
            return Ok(());
        }
        let natives = self.push_table(0, 0)?;
        let metatable = self.push_hidden_metatable("Overridden")?;
        self.set_entry(
            metatable,
            "__index",
            entry(native_index),
            &[class.members.at(), class_table.into()],
        )?;
        self.set_metatable_at(natives);
        let held = self.make_ref(natives)?;
        self.shared().script.modules.borrow_mut().natives.insert(class.kind, held);
        Ok(())
    }

    #[cold]
    fn class_upvalue(&mut self) -> Result<MetaRef> {
        let mut lua = self.guard();
        let slot = lua.slot(1);
        lua.push_copy(CLASS)?;
        HostType::from_slot(&mut lua, slot).and_then(|class| lua.meta_of_handle(class))
    }

    /// Finds the host's member that the running metamethod's key names. Unless that was cached, it
    /// gives the class too.
    #[inline(always)]
    fn host_member(&mut self) -> Result<(Option<MetaRef>, Lookup)> {
        match self.look_up_cached(MEMBERS, KEY)? {
            Lookup::Missing => {
                let class = self.class_upvalue()?;
                Ok((Some(class), self.resolve_member(class, KEY)?))
            }
            found => Ok((None, found)),
        }
    }

    #[inline(always)]
    fn push_own_userdata(&mut self) -> Result<StackIndex> {
        OBJECT.push_onto(self)?;
        self.raw_get(SELF, self.top())?;
        Ok(self.top())
    }
}

fn index(lua: &mut Lua) -> Result<usize> {
    let key = lua.address_at(KEY);
    if key == lua.address_at(SUPER_NAME) {
        return Err(Error::usage("self.Super would loop once three modules inherit; use M.Super"));
    }
    if lua.push_module_field(MODULE, KEY)? {
        return Ok(1);
    }
    if key == lua.address_at(OVERRIDDEN_NAME) {
        return lua.push_copy(OVERRIDDEN).map(|()| 1);
    }
    let (class, found) = lua.host_member()?;
    match found {
        Lookup::Function | Lookup::Constant => Ok(1),
        Lookup::Property(prop) => {
            let userdata = lua.push_own_userdata()?;
            lua.read_property(prop, userdata).map(|()| 1)
        }
        Lookup::Missing => class
            .map_or(Ok(false), |class| lua.call_index_operator(class, Operator::Index))
            .map(usize::from),
    }
}

fn new_index(lua: &mut Lua) -> Result<usize> {
    if let (_, Lookup::Property(prop)) = lua.host_member()? {
        let userdata = lua.push_own_userdata()?;
        return lua.write_property(prop, userdata, VALUE).map(|()| 0);
    }
    lua.truncate(VALUE.get());
    lua.raw_set(SELF).map(|()| 0)
}

/// `__index` of `self.Overridden`.
fn native_index(lua: &mut Lua) -> Result<usize> {
    let (class, name) = (lua.class_upvalue()?, lua.key_text().unwrap_or_default());
    let found = class.find_member(lua, &name)?;
    match found.as_ref().map(|(member, owner, _)| (&**member, owner)) {
        Some((Member::Function(def), owner)) => {
            lua.push_callable(def.callable(format!("{}.{name}", owner.name), true))?;
            lua.cache_and_return()
        }
        _ => Err(Error::unknown("function", name.as_bytes()).context(&class.name)),
    }
}
