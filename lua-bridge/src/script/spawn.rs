//! Brings objects into an `Env`, bound to their modules, and takes them out again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::events::store::listeners::release_with_listeners;
use super::modules::binding::deinitialize;
use super::modules::state::modules;
use super::tasks::delivery::cancel_all_tasks;
use super::tasks::task::cancel_tasks_since;
use crate::error::{Error, Result};
use crate::object::{
    Obj, Ownership, Reach, Root, begin_closing, bequeath, clear_fields, dependents_first,
    disown_pointer, end_bequest, end_hold, free_bequests, free_waiting, has_shared_pointers,
    has_ties, insert_boxed, kept_by_all, live_objects, open_account, outliving_env, set_leaving,
};
use crate::value::{Push, Value, Writer};
use crate::vm::{Lua, drop_quietly, enter, report_failure, report_quietly};

/// How a new object is owned and bound.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Spawn {
    pub(super) ownership: Ownership,
    module: Option<String>,
    init: Value,
    stays_unbound: bool,
}

impl Spawn {
    /// A host-owned object, bound as its class or the rules say.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes it [`Ownership::Shared`].
    pub fn shared(self) -> Self {
        Self { ownership: Ownership::Shared, ..self }
    }

    /// Names its module. One that its class declares comes first, with a warning.
    pub fn module(self, name: impl Into<String>) -> Self {
        Self { module: Some(name.into()), ..self }
    }

    /// Gives the value that `Initialize` gets.
    pub fn init(self, init: impl Into<Value>) -> Self {
        Self { init: init.into(), ..self }
    }

    /// Leaves binding to a later [`Lua::bind_new`], so that the host can finish the object first,
    /// and keep it if its script fails.
    pub fn unbound(self) -> Self {
        Self { stays_unbound: true, ..self }
    }

    /// Never [`Ownership::Lua`], whatever the options hold.
    pub(super) fn host_ownership(&self) -> Ownership {
        if self.ownership == Ownership::Shared { Ownership::Shared } else { Ownership::Host }
    }
}

impl Lua {
    /// Moves a value into the `Env` as a host-owned object, and binds it to its module, if it has
    /// one.
    ///
    /// # Errors
    /// If `T` is no class, or its module fails to load or initialise. The value is then dropped.
    pub fn spawn<T: 'static>(&mut self, value: T) -> Result<Obj<T>> {
        self.spawn_with(value, Spawn::new())
    }

    /// Like [`spawn`](Self::spawn), with options.
    pub fn spawn_with<T: 'static>(&mut self, value: T, options: Spawn) -> Result<Obj<T>> {
        let object = insert_boxed(self, value, options.ownership)?;
        bind_or_end(self, object, options).map(Obj::cast)
    }

    /// Moves a value into an object that Lua owns, as returning it from a function does.
    pub fn create_object<T: 'static>(&mut self, value: T) -> Result<Root<T>> {
        let object = insert_boxed(self, value, Ownership::Lua)?;
        root_and_bind(self, object).map(Root::cast)
    }

    /// Ends an object at once, even inside its own method. Its `Deinitialize` runs, its tasks are
    /// cancelled, and it is released. What the `Env` owns of it is dropped; for an adopted or
    /// exposed object this is the host's notice, to be given while its memory is still valid.
    ///
    /// # Errors
    /// If it is released already. A script's error goes to the error handler.
    pub fn destroy<T>(&mut self, object: Obj<T>) -> Result<()> {
        self.ownership_of(object)?;
        disown_pointer(self, object.erase());
        enter(self, |lua| end_object(lua, object.erase()));
        Ok(())
    }
}

impl<T: 'static> Writer<T> {
    /// For `#[derive(Class)]`: the value becomes an object that Lua owns.
    pub const CLASS: Self = Self::pushing(|value, lua| lua.create_object(value)?.push_onto(lua));
}

/// Binds a new object as the options say. If that fails, it ends the object.
pub(super) fn bind_or_end(lua: &mut Lua, object: Obj, options: Spawn) -> Result<Obj> {
    if !options.stays_unbound {
        let bound = lua.bind_new(object, options.module.as_deref(), options.init);
        bound.inspect_err(|_| end_object(lua, object))?;
    }
    Ok(object)
}

/// Finishes a new object that Lua owns. If that fails, it ends the object.
pub(super) fn root_and_bind(lua: &mut Lua, object: Obj) -> Result<Root> {
    let root = lua.root(object).and_then(|root| open_account(lua, object).map(|()| root));
    let root = root.inspect_err(|_| end_object(lua, object))?;
    bind_or_end(lua, object, Spawn::new()).map(|_| root)
}

/// Runs an object's `Deinitialize`, cancels its tasks, and releases it even if those panic. The
/// same happens to the objects that depend on it.
pub(crate) fn end_object(lua: &mut Lua, object: Obj) {
    end_with_dependents(lua, object, Reach::Keepers);
}

pub(crate) fn end_with_dependents(lua: &mut Lua, object: Obj, reach: Reach) {
    let ending = |lua: &Lua| match has_ties(lua) {
        true => dependents_first(lua, &[object], reach).into(),
        false => SmallVec::from_buf([object]),
    };
    // Each script finds all of them valid.
    let shut_down = |lua: &mut Lua| {
        for it in ending(lua).into_iter().rev() {
            deinitialize_quietly(lua, it);
            cancel_tasks_since(lua, it, 0);
        }
        // Of Lua's garbage, only what is in a shared pointer can go on.
        if has_ties(lua) && (reach == Reach::Keepers || has_shared_pointers(lua)) {
            bequeath_for_survivors(lua, object, reach);
        }
    };
    let mut released = SmallVec::new();
    modules(lua).borrow_mut().dying.push(object);
    lua.finally(shut_down, |lua| {
        modules(lua).borrow_mut().dying.pop();
        // Those scripts may have added dependents.
        released = ending(lua);
        released.iter().for_each(|&it| release_with_listeners(lua, it));
    });
    // The cancelled tasks may have started others while they closed.
    released.into_iter().for_each(|it| cancel_tasks_since(lua, it, 0));
}

/// Some of the objects that end with `object` may only leave the `Env`, with their pointers.
fn bequeath_for_survivors(lua: &mut Lua, object: Obj, reach: Reach) {
    let ending = dependents_first(lua, &[object], reach);
    let mut survivors = outliving_env(lua, &ending);
    let mut destroyed = FxHashSet::default();
    if reach == Reach::Keepers {
        destroyed.extend(dependents_first(lua, &[object], Reach::Parts));
        survivors.retain(|it| !destroyed.contains(it));
    }
    let survivors = Vec::from_iter(survivors);
    set_leaving(lua, &survivors, true);
    let mut kept = kept_by_all(lua, &survivors);
    kept.retain(|it| !destroyed.contains(it));
    bequeath(lua, kept);
    if reach == Reach::Keepers {
        // A keeper's destructor must run before the host frees what it keeps.
        ending.into_iter().for_each(|it| _ = end_bequest(lua, it));
    }
}

fn deinitialize_quietly(lua: &mut Lua, object: Obj) {
    if lua.is_alive(object) {
        let outcome = deinitialize(lua, object);
        report_failure(lua, outcome);
    }
}

/// Ends every object and task. Every `Deinitialize` runs before the first object dies.
pub(crate) fn close_objects(lua: &mut Lua) {
    begin_closing(lua);
    modules(lua).borrow_mut().are_all_dying = true;
    let objects = live_objects(lua);
    let each = |lua: &mut Lua, step: fn(&mut Lua, Obj)| {
        objects.iter().rev().for_each(|&object| catching_panics(lua, |lua| step(lua, object)));
    };
    each(lua, deinitialize_quietly);
    catching_panics(lua, cancel_all_tasks);
    each(lua, end_hold);
    let mut order: Vec<_> = objects.iter().rev().copied().collect();
    if has_ties(lua) {
        // The host's own objects outlast those that Lua frees.
        let lasting = outliving_env(lua, &order);
        for &it in order.iter().filter(|it| !lasting.contains(it)) {
            clear_fields(lua, it, |keeper| lasting.contains(&keeper));
        }
        order = dependents_first(lua, &order, Reach::Garbage);
    }
    free_bequests(lua);
    order.into_iter().for_each(|it| catching_panics(lua, |lua| release_with_listeners(lua, it)));
    free_waiting(lua);
}

fn catching_panics(lua: &mut Lua, step: impl FnOnce(&mut Lua)) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| step(lua))) {
        drop_quietly(lua, panic);
        report_quietly(lua, &Error::host("the host panicked while its Env was closing"));
    }
}
