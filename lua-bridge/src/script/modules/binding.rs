//! Ties objects to modules, and unties them.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::module::{push_instance_metatable, push_module_function};
use super::validate::is_plain_data;
use crate::error::{Error, Result};
use crate::object::{
    Binding, Meta, OBJECT, Obj, binding_of, class_record, peek_instance, push_object,
    push_userdata, set_binding, update_binding,
};
use crate::script::events::state::next_listener;
use crate::script::events::store::listeners::remove_listeners_since;
use crate::script::loading::require::{push_loaded, push_required};
use crate::script::tasks::task::{cancel_tasks_since, next_task};
use crate::value::{IntoLua, Key, Push, Table};
use crate::vm::{KindId, Lua, LuaType, Ref, StackIndex, charge, report_failure, set_metatable_at};

static INITIALIZE: Key = Key::new("Initialize");
static DEINITIALIZE: Key = Key::new("Deinitialize");

/// The modules that objects have been bound to. They stay until the `Env` closes.
#[derive(Default)]
pub(crate) struct Modules {
    /// Each one's table and name, by its number.
    pub all: Vec<(Ref, Rc<str>)>,
    numbers: FxHashMap<usize, u32>,
    /// For a module and a class: the instances' metatable, and which fields were last checked.
    pub pairings: FxHashMap<(u32, KindId), (Ref, usize)>,
    /// The objects that are being destroyed, and whether all are. They can be bound no more.
    pub dying: Vec<Obj>,
    pub are_all_dying: bool,
    /// The parents that `Class` is loading, outermost first.
    parents: Vec<String>,
    rules: Vec<(WildMatch, Rc<str>)>,
    /// What each class declares, and what the rules say of it.
    by_class: FxHashMap<KindId, [Option<Rc<str>>; 2]>,
}

impl Lua {
    /// Binds new objects whose class name matches `pattern` to a module, unless their class
    /// declares one or they are given one. `*` matches any text and `?` one character. The first
    /// rule that matches wins.
    pub fn add_binding_rule(&mut self, pattern: &str, module: &str) {
        let mut modules = self.shared().script.modules.borrow_mut();
        modules.rules.push((WildMatch::new(pattern), module.into()));
        modules.by_class.clear();
    }

    /// Binds a new object to the first module among the one its class declares, `given`, and the
    /// one that the rules name. Spawning does this; it is for objects spawned
    /// [`unbound`](crate::Spawn::unbound). Returns whether there was a module.
    pub fn bind_new<T>(
        &mut self,
        object: Obj<T>,
        given: Option<&str>,
        init: impl IntoLua,
    ) -> Result<bool> {
        let class = class_record(self, object)?;
        let [declared, ruled] = modules_of_class(self, class);
        if let Some((declared, given)) = declared.as_deref().zip(given).filter(|(a, b)| a != b) {
            self.warn(format!(
                "{} declares the module '{declared}', so '{given}' is ignored",
                class.name
            ));
        }
        let Some(module) = declared.as_deref().or(given).or(ruled.as_deref()) else {
            return Ok(false);
        };
        push_bound(&mut self.guard(), object.cast(), module, init).map(|()| true)
    }

    /// Binds an object to a module, runs its `Initialize(self, init)`, and returns the instance.
    ///
    /// # Errors
    /// If it is bound already, or the module fails to load or initialise. It then stays unbound,
    /// and the tasks and listeners that `Initialize` gave it to own are ended.
    pub fn bind<T>(&mut self, object: Obj<T>, module: &str, init: impl IntoLua) -> Result<Table> {
        let mut lua = self.guard();
        push_bound(&mut lua, object.cast(), module, init)?;
        lua.pop_handle().map(Table)
    }

    /// Runs the module's `Deinitialize`, then unties the object from it. The instance keeps its
    /// fields. Returns whether the object was bound.
    ///
    /// # Errors
    /// If it is released, or `Deinitialize` fails. In that case it is unbound all the same.
    pub fn unbind<T>(&mut self, object: Obj<T>) -> Result<bool> {
        let object = object.cast();
        if binding_of(self, object)?.is_none() {
            return Ok(false);
        }
        let mut lua = self.guard();
        let instance = lua.slot(1);
        push_object(&mut lua, object)?;
        let outcome = deinitialize(&mut lua, object);
        if is_instance_of(&mut lua, instance, object)? {
            set_binding(&mut lua, object, None)?;
        }
        outcome.map(|()| true)
    }

    /// The name of the module that an object is bound to.
    pub fn module_of<T>(&self, object: Obj<T>) -> Result<Option<String>> {
        let modules = self.shared().script.modules.borrow();
        Ok(binding_of(self, object)?
            .map(|binding| modules.all[binding.module as usize].1.to_string()))
    }

    /// The instance of an object, if it is bound.
    pub fn instance_of<T: 'static>(&mut self, object: Obj<T>) -> Result<Option<Table>> {
        binding_of(self, object)?.map(|_| self.convert(object)).transpose()
    }
}

fn modules_of_class(lua: &Lua, class: &Meta) -> [Option<Rc<str>>; 2] {
    let modules = &mut *lua.shared().script.modules.borrow_mut();
    let find = || {
        let declared =
            class.ancestors().find_map(|(it, _)| it.def().module.as_deref().map(Rc::from));
        [
            declared,
            modules
                .rules
                .iter()
                .find(|rule| rule.0.matches(&class.name))
                .map(|rule| rule.1.clone()),
        ]
    };
    modules.by_class.entry(class.kind).or_insert_with(find).clone()
}

fn check_unbound(lua: &Lua, object: Obj) -> Result<()> {
    let modules = lua.shared().script.modules.borrow();
    let cause = match lua.module_of(object)? {
        Some(module) => format!("already bound to '{module}'"),
        None if modules.are_all_dying || modules.dying.contains(&object) => {
            "being destroyed".into()
        }
        None => return Ok(()),
    };
    Err(Error::usage(format!("this {} is {cause}", class_record(lua, object)?.name)))
}

/// Stack: pushes the instance, perhaps above other values.
fn push_bound(lua: &mut Lua, object: Obj, name: &str, init: impl IntoLua) -> Result<()> {
    check_unbound(lua, object)?;
    let init_at = lua.next_slot();
    init.push_onto(lua)?;
    let module = load_module(lua, name)?;
    let instance = lua.push_table(0, 1)?;
    push_instance_metatable(lua, module, &class_record(lua, object)?.share())?;
    set_metatable_at(lua, instance);
    OBJECT.push_onto(lua)?;
    if !push_userdata(lua, object)? {
        return Err(Error::released("object"));
    }
    lua.raw_set(instance)?;
    // Loading has run scripts.
    check_unbound(lua, object)?;
    let binding = Binding { module, is_initialized: false };
    set_binding(lua, object, Some((binding, instance)))?;
    let (first_listener, first_task) = (next_listener(lua), next_task(lua));
    match call_hook(lua, module, &INITIALIZE, &[instance, init_at]) {
        Ok(()) if is_instance_of(lua, instance, object)? => {
            update_binding(lua, object, Binding { is_initialized: true, ..binding });
            Ok(())
        }
        Err(error) if matches!(is_instance_of(lua, instance, object), Ok(true) | Err(_)) => {
            let undone = set_binding(lua, object, None);
            report_failure(lua, undone);
            // No `Deinitialize` will end what it has started.
            cancel_tasks_since(lua, object, first_task);
            remove_listeners_since(lua, object, first_listener);
            Err(error)
        }
        // It has destroyed, unbound or rebound its object.
        outcome => outcome,
    }
}

/// Whether the table in a slot is what a live object is bound as.
fn is_instance_of(lua: &mut Lua, instance: StackIndex, object: Obj) -> Result<bool> {
    if let Some(own) = peek_instance(lua, object) {
        return Ok(lua.address_at(own) == lua.address_at(instance));
    }
    let mut lua = lua.guard();
    Ok(lua.is_alive(object)
        && push_object(&mut lua, object).map(|()| lua.raw_equal_at(instance, lua.top()))?)
}

/// Requires a module, and pushes its table.
fn push_module_named(lua: &mut Lua, name: &str) -> Result<StackIndex> {
    let slot = push_required(lua, name)?;
    let error = match lua.type_at(slot) {
        LuaType::Table => return Ok(slot),
        // What `require` makes of no result.
        _ if lua.boolean_at(slot) == Some(true) => {
            Error::expected("it to return a table", "nothing (is `return M` missing?)")
        }
        _ => lua.mismatch("it to return a table", slot),
    };
    Err(error.context(format_args!("module '{name}'")))
}

/// Loads the module that `Class` names, unless that has led to this very call.
pub(super) fn load_parent(lua: &mut Lua, name: &str) -> Result<Table> {
    let mut lua = lua.guard();
    if !push_loaded(&mut lua, name)? {
        let parents = &lua.shared().script.modules.borrow().parents;
        if let Some(first) = parents.iter().position(|parent| parent == name) {
            let chain = parents[first..].join(" > ");
            return Err(Error::usage(format!(
                "a module derives from itself ({chain} > {name}); Class takes the parent's name"
            )));
        }
    }
    lua.shared().script.modules.borrow_mut().parents.push(name.into());
    lua.finally(
        |lua| push_module_named(lua, name),
        |lua| _ = lua.shared().script.modules.borrow_mut().parents.pop(),
    )?;
    lua.pop_handle().map(Table)
}

fn load_module(lua: &mut Lua, name: &str) -> Result<u32> {
    let mut lua = lua.guard();
    let slot = push_module_named(&mut lua, name)?;
    let address = lua.address_at(slot);
    if let Some(&number) = lua.shared().script.modules.borrow().numbers.get(&address) {
        return Ok(number);
    }
    let table = lua.make_ref(slot)?;
    charge(&mut lua, name.len() + size_of::<(Ref, Rc<str>, usize, u32)>())?;
    let modules = &mut *lua.shared().script.modules.borrow_mut();
    Ok(*modules.numbers.entry(table.address()).or_insert_with(|| {
        modules.all.push((table, name.into()));
        modules.all.len() as u32 - 1
    }))
}

/// Calls a module's function of that name, if it has one.
fn call_hook(lua: &mut Lua, module: u32, name: &Key, arguments: &[StackIndex]) -> Result<()> {
    let mut lua = lua.guard();
    let handler = lua.slot(1);
    lua.push_handler()?;
    if !push_module_function(&mut lua, module, name)? {
        return Ok(());
    }
    if is_plain_data(lua.type_at(handler.plus(1))) {
        let error = lua.mismatch("function", handler.plus(1));
        let module = lua.shared().script.modules.borrow().all[module as usize].1.clone();
        return Err(error.context(format_args!("{module}.{}", name.as_str())));
    }
    arguments.iter().try_for_each(|&at| lua.push_copy(at))?;
    lua.call_slots(handler)
}

/// Runs the `Deinitialize` of a live object, if it is bound and that is still to run.
pub(crate) fn deinitialize(lua: &mut Lua, object: Obj) -> Result<()> {
    let Some(binding) = binding_of(lua, object)?.filter(|it| it.is_initialized) else {
        return Ok(());
    };
    update_binding(lua, object, Binding { is_initialized: false, ..binding });
    let mut lua = lua.guard();
    let instance = lua.slot(1);
    push_object(&mut lua, object)?;
    // Once the collector has doomed a Lua-owned object, only its finalizer has the instance.
    match lua.type_at(instance) {
        LuaType::Table => call_hook(&mut lua, binding.module, &DEINITIALIZE, &[instance]),
        _ => Ok(()),
    }
}
