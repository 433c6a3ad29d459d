//! What an `Env` keeps of the modules that objects are bound to, and the way to their functions.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::lineage::Lineage;
use crate::error::{Error, Result};
use crate::object::{Meta, Obj, push_module_field};
use crate::value::{Key, Push};
use crate::vm::{KindId, Lua, Peeked, Ref, StackIndex, charge};

/// The modules that objects have been bound to. They stay until the `Env` closes.
#[derive(Default)]
pub(crate) struct Modules {
    /// Each one's name, by its number. Its table is in `ScriptState::module_tables`.
    names: Vec<Rc<str>>,
    /// Each one's number, by the address of its table.
    numbers: FxHashMap<usize, u32>,
    /// By module and class.
    pub(super) served: BTreeMap<(u32, u16), Served>,
    pub(super) lineage: Lineage,
    /// The objects that are being destroyed, and whether all are. They can be bound no more.
    pub dying: Vec<Obj>,
    pub are_all_dying: bool,
    /// The parents that `Bridge.Class` is loading, outermost first.
    pub(super) parents: Vec<String>,
    rules: Vec<(WildMatch, Rc<str>)>,
    /// The answers of [`for_class`](Self::for_class).
    by_class: FxHashMap<KindId, [Option<Rc<str>>; 2]>,
}

/// A class that a module has been checked for.
#[derive(Clone)]
pub(super) struct Served {
    pub class: Rc<Meta>,
    /// That of the instances.
    pub metatable: Ref,
    /// A digest of the fields that were checked.
    pub digest: usize,
}

impl Modules {
    pub(super) fn served_by(&self, module: u32) -> Vec<Served> {
        self.served.range((module, 0)..=(module, u16::MAX)).map(|(_, it)| it.clone()).collect()
    }

    pub(super) fn add_rule(&mut self, pattern: &str, module: &str) {
        self.rules.push((WildMatch::new(pattern), module.into()));
        self.by_class.clear();
    }

    /// The module that a class declares, and the one that the rules give it.
    pub(super) fn for_class(&mut self, class: &Meta) -> [Option<Rc<str>>; 2] {
        let find = || {
            let declared =
                class.ancestors().find_map(|(it, _)| it.def().module.as_deref().map(Rc::from));
            let rule = self.rules.iter().find(|(pattern, _)| pattern.matches(&class.name));
            [declared, rule.map(|(_, module)| module.clone())]
        };
        self.by_class.entry(class.kind).or_insert_with(find).clone()
    }
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn modules(lua: &Lua) -> &RefCell<Modules> {
    &lua.shared().script.modules
}

/// The number of the module whose table is in a slot. A new one is kept, under `name`.
pub(super) fn module_number(lua: &mut Lua, table: StackIndex, name: &str) -> Result<u32> {
    if let Some(&number) = modules(lua).borrow().numbers.get(&lua.address_at(table)) {
        return Ok(number);
    }
    let table = lua.make_ref(table)?;
    charge(lua, name.len() + size_of::<(Ref, Rc<str>, usize, u32)>())?;
    let Modules { names, numbers, .. } = &mut *modules(lua).borrow_mut();
    Ok(*numbers.entry(table.address()).or_insert_with(|| {
        lua.shared().script.module_tables.borrow_mut().push(Some(table));
        names.push(name.into());
        names.len() as u32 - 1
    }))
}

pub(super) fn module_name(lua: &Lua, module: u32) -> Rc<str> {
    modules(lua).borrow().names[module as usize].clone()
}

/// Names a module's function in an error.
#[cold]
pub(super) fn blame_function(lua: &Lua, module: u32, name: &Key, error: Error) -> Error {
    error.context(format_args!("{}.{}", module_name(lua, module), name.as_str()))
}

#[cfg_attr(optimized, inline(always))]
pub(super) fn push_module(lua: &mut Lua, module: u32) -> Result<StackIndex> {
    lua.push_held_in(
        |lua| &lua.shared().script.module_tables,
        |all| all[module as usize].as_ref(),
    )?;
    Ok(lua.top())
}

/// The module that the object or instance in a slot is bound to.
#[cfg(feature = "debugger")]
pub(crate) fn module_at(lua: &mut Lua, at: StackIndex) -> Result<Option<crate::Table>> {
    let object = crate::object::object_at(lua, at)?;
    let binding = object.and_then(|it| crate::object::binding_of(lua, it).ok()?);
    binding
        .map(|it| push_module(lua, it.module).and_then(|_| lua.pop_handle()).map(crate::Table))
        .transpose()
}

/// The name of the module that the instance in a slot was made for, though it may be bound no more.
pub(crate) fn module_of_instance(lua: &mut Lua, instance: StackIndex) -> Result<Option<Rc<str>>> {
    let mut lua = lua.guard();
    let metatable = lua.push_metatable(instance)?.then(|| lua.address_at(lua.top()));
    let Modules { served, names, .. } = &*modules(&lua).borrow();
    let found = served.iter().find(|(_, it)| Some(it.metatable.address()) == metatable);
    Ok(found.map(|(&(module, _), _)| names[module as usize].clone()))
}

/// Pushes a module's function and returns true, if it or a parent has that name.
#[inline]
pub(super) fn push_module_function(lua: &mut Lua, module: u32, name: &Key) -> Result<bool> {
    if let Some(found) = peek_and_push_function(lua, module, name, false, |_, it| Some([it])) {
        return Ok(found);
    }
    let table = push_module(lua, module)?;
    name.push_onto(lua)?;
    let found = push_module_field(lua, table.into(), table.plus(1))?;
    Ok(lua.keep_if(found, table))
}

/// A shortcut that says whether a module has a function, or else declines. If it has, this pushes
/// what `values` makes of that, after a message handler if `as_call` is set.
#[cfg_attr(optimized, inline(always))]
pub(super) fn peek_and_push_function<const N: usize>(
    lua: &mut Lua,
    module: u32,
    name: &Key,
    as_call: bool,
    values: impl for<'a> FnOnce(&'a Lua, Peeked<'a>) -> Option<[Peeked<'a>; N]>,
) -> Option<bool> {
    let mut has_none = false;
    let pushed = lua.push_peeked(
        as_call,
        #[cfg_attr(optimized, inline(always))]
        |lua| {
            let table = lua.peek_held(&lua.shared().script.module_tables, module as usize)?;
            let function = lua.peek_field(table.into(), name.peek(lua)?.into())?;
            has_none = function.is_none();
            values(lua, function?)
        },
    );
    if has_none { Some(false) } else { pushed.map(|()| true) }
}
