//! Ties objects to modules, and unties them.

use super::module::load_module;
use super::state::{Modules, blame_function, module_name, modules, push_module_function};
use super::validate::{is_plain_data, push_instance_metatable};
use crate::error::{Error, Result};
use crate::object::{
    Binding, OBJECT, Obj, binding_of, class_record, last_class, peek_instance, push_object,
    push_userdata, set_binding, update_binding,
};
use crate::script::events::store::listeners::{next_listener, remove_listeners_since};
use crate::script::tasks::task::{cancel_tasks_since, next_task};
use crate::value::{IntoLua, Key, Push, Table};
use crate::vm::{Lua, LuaType, StackIndex, report_failure, set_metatable_at};

static INITIALIZE: Key = Key::new("Initialize");
static DEINITIALIZE: Key = Key::new("Deinitialize");

impl Lua {
    /// Binds new objects whose class name matches `pattern` to a module, unless their class
    /// declares one or they are given one. `*` matches any text and `?` one character. The first
    /// rule that matches wins.
    pub fn add_binding_rule(&mut self, pattern: &str, module: &str) {
        modules(self).borrow_mut().add_rule(pattern, module);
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
        let [declared, ruled] = modules(self).borrow_mut().for_class(class);
        if let Some((declared, given)) = declared.as_deref().zip(given).filter(|(a, b)| a != b) {
            let class = &class.name;
            self.warn(format!("{class} declares the module '{declared}', so '{given}' is ignored"));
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
        Ok(binding_of(self, object)?.map(|binding| module_name(self, binding.module).to_string()))
    }

    /// The instance of an object, if it is bound.
    pub fn instance_of<T: 'static>(&mut self, object: Obj<T>) -> Result<Option<Table>> {
        binding_of(self, object)?.map(|_| self.convert(object)).transpose()
    }
}

/// Binds an object and runs its `Initialize`, or else leaves it unbound.
///
/// Stack: pushes the instance, above other values.
fn push_bound(lua: &mut Lua, object: Obj, name: &str, init: impl IntoLua) -> Result<()> {
    check_unbound(lua, object)?;
    let init_at = lua.next_slot();
    init.push_onto(lua)?;
    let module = load_module(lua, name)?;
    lua.ownership_of(object)?;
    if !push_userdata(lua, object)? {
        return Err(Error::released("object"));
    }
    let instance = push_new_instance(lua, module, object, lua.top(), 1)?;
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
        // `Initialize` has destroyed, unbound or rebound its object.
        outcome => outcome,
    }
}

/// Pushes an instance for the object whose userdata is in a slot, but does not bind the two.
/// It has `room` for that many fields.
pub(crate) fn push_new_instance(
    lua: &mut Lua,
    module: u32,
    object: Obj,
    userdata: StackIndex,
    room: usize,
) -> Result<StackIndex> {
    let instance = lua.push_table(0, room)?;
    push_instance_metatable(lua, module, &*last_class(lua, object)?)?;
    set_metatable_at(lua, instance);
    OBJECT.push_onto(lua)?;
    lua.push_copy(userdata)?;
    lua.raw_set(instance).map(|()| instance)
}

/// Ends all the tasks and listeners that an object owns.
#[cfg(feature = "bevy_reflect")]
pub(crate) fn end_owned(lua: &mut Lua, object: Obj) {
    cancel_tasks_since(lua, object, 0);
    remove_listeners_since(lua, object, 0);
}

/// Gives an object's instance, if it has one, the metatable for the class that the object has now.
pub(crate) fn renew_instance(lua: &mut Lua, object: Obj) -> Result<()> {
    let Some(Binding { module, .. }) = binding_of(lua, object)? else { return Ok(()) };
    let mut lua = lua.guard();
    let (instance, class) = (lua.slot(1), class_record(&lua, object)?.share());
    push_object(&mut lua, object)?;
    if lua.type_at(instance) == LuaType::Table {
        push_instance_metatable(&mut lua, module, &class)?;
        set_metatable_at(&mut lua, instance);
    }
    Ok(())
}

/// Runs the `Deinitialize` of a live object, if it is bound and that is still to run.
pub(crate) fn deinitialize(lua: &mut Lua, object: Obj) -> Result<()> {
    let Some(binding) = binding_of(lua, object)?.filter(|it| it.is_initialized) else {
        return Ok(());
    };
    update_binding(lua, object, Binding { is_initialized: false, ..binding });
    run_hook(lua, object, &DEINITIALIZE)
}

/// Calls the function of that name on a live object's instance, if it has both.
pub(crate) fn run_hook(lua: &mut Lua, object: Obj, name: &Key) -> Result<()> {
    let Some(binding) = binding_of(lua, object)? else { return Ok(()) };
    let mut lua = lua.guard();
    let instance = lua.slot(1);
    push_object(&mut lua, object)?;
    // Once a Lua-owned object's finalizer is queued, only that can reach the instance.
    match lua.type_at(instance) {
        LuaType::Table => call_hook(&mut lua, binding.module, name, &[instance]),
        _ => Ok(()),
    }
}

pub(crate) fn check_unbound(lua: &Lua, object: Obj) -> Result<()> {
    let Modules { dying, are_all_dying, .. } = &*modules(lua).borrow();
    let cause = match lua.module_of(object)? {
        Some(module) => format!("already bound to '{module}'"),
        None if *are_all_dying || dying.contains(&object) => "being destroyed".into(),
        None => return Ok(()),
    };
    Err(Error::usage(format!("this {} is {cause}", class_record(lua, object)?.name)))
}

/// Whether an object is alive, and the table in a slot is its instance.
fn is_instance_of(lua: &mut Lua, instance: StackIndex, object: Obj) -> Result<bool> {
    if let Some(own) = peek_instance(lua, object) {
        return Ok(lua.address_at(own) == lua.address_at(instance));
    }
    let mut lua = lua.guard();
    Ok(lua.is_alive(object)
        && push_object(&mut lua, object).map(|()| lua.raw_equal_at(instance, lua.top()))?)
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
        return Err(blame_function(&lua, module, name, error));
    }
    arguments.iter().try_for_each(|&at| lua.push_copy(at))?;
    lua.call_slots(handler)
}
