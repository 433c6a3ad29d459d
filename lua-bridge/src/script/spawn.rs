//! Brings objects into an `Env`, bound to their modules, and takes them out again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::events::forget_listeners;
use super::modules::binding::deinitialize;
use super::tasks::delivery::cancel_all_tasks;
use super::tasks::task::cancel_tasks_of;
use crate::error::{Error, Result};
use crate::object::{
    Home, HostType, Obj, Ownership, Root, begin_closing, end_hold, insert_boxed, insert_known,
    live_objects, meta_of_handle, open_account, release_object,
};
use crate::value::Value;
use crate::vm::{Lua, drop_quietly, enter, report_failure, report_quietly};

/// How a new object is owned and bound.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Spawn {
    ownership: Ownership,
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
}

impl Lua {
    /// Moves a value into the `Env` as a host-owned object, and binds it to its module, if it has one.
    ///
    /// # Errors
    /// If `T` is no class, or its module fails to load or initialise. The value is then dropped.
    pub fn spawn<T: 'static>(&mut self, value: T) -> Result<Obj<T>> {
        self.spawn_with(value, Spawn::new())
    }

    /// Like [`spawn`](Self::spawn), with options.
    pub fn spawn_with<T: 'static>(&mut self, value: T, options: Spawn) -> Result<Obj<T>> {
        let object = insert_boxed(self, value, options.ownership)?;
        bind_or_end(self, object, options).map(|()| object.cast())
    }

    /// Moves a value into an object that Lua owns, as returning it from a function does.
    pub fn create_object<T: 'static>(&mut self, value: T) -> Result<Root<T>> {
        let object = insert_boxed(self, value, Ownership::Lua)?;
        root_and_bind(self, object).map(Root::cast)
    }

    /// Makes an object of what the host keeps in its own storage, under an id that its class's
    /// [locator](crate::TypeDef::locate) finds. For an id that is known, returns that object.
    /// [`destroy`](Self::destroy) it when the id dies.
    pub fn expose<T: 'static>(&mut self, id: u64, options: Spawn) -> Result<Obj<T>> {
        let class = self.type_of::<T>()?;
        self.expose_as(class, id, options).map(Obj::cast)
    }

    /// Ends an object at once, even inside its own method. Its `Deinitialize` runs, its tasks are
    /// cancelled, and it is released. What the `Env` owns of it is dropped; for an adopted or
    /// exposed object this is the host's notice, to be given while its memory is still valid.
    ///
    /// # Errors
    /// If it is released already. A script's error goes to the error handler.
    pub fn destroy<T>(&mut self, object: Obj<T>) -> Result<()> {
        self.ownership_of(object).map(|_| enter(self, |lua| end_object(lua, object.erase())))
    }
}

fn bind_or_end(lua: &mut Lua, object: Obj, options: Spawn) -> Result<()> {
    if options.stays_unbound {
        return Ok(());
    }
    lua.bind_new(object, options.module.as_deref(), options.init)
        .map(drop)
        .inspect_err(|_| end_object(lua, object))
}

fn root_and_bind(lua: &mut Lua, object: Obj) -> Result<Root> {
    let root = lua.root(object).and_then(|root| open_account(lua, object).map(|()| root));
    let root = root.inspect_err(|_| end_object(lua, object))?;
    bind_or_end(lua, object, Spawn::new()).map(|()| root)
}

pub(crate) fn end_object(lua: &mut Lua, object: Obj) {
    let shut_down = |lua: &mut Lua| {
        deinitialize_quietly(lua, object);
        cancel_tasks_of(lua, object);
    };
    lua.shared().script.modules.borrow_mut().dying.push(object);
    lua.finally(shut_down, |lua| {
        lua.shared().script.modules.borrow_mut().dying.pop();
        if lua.is_alive(object) {
            release_object(lua, object);
            forget_listeners(lua, object);
        }
    });
    // Those that the cancelled ones started while they closed.
    cancel_tasks_of(lua, object);
}

fn deinitialize_quietly(lua: &mut Lua, object: Obj) {
    if lua.is_alive(object) {
        let outcome = deinitialize(lua, object);
        report_failure(lua, outcome);
    }
}

/// Ends every object and task. All scripts say goodbye before the first object dies.
pub(crate) fn close_objects(lua: &mut Lua) {
    begin_closing(lua);
    lua.shared().script.modules.borrow_mut().are_all_dying = true;
    let objects = live_objects(lua);
    let each = |lua: &mut Lua, step: fn(&mut Lua, Obj)| {
        objects.iter().rev().for_each(|&object| catching_panics(lua, |lua| step(lua, object)));
    };
    each(lua, deinitialize_quietly);
    catching_panics(lua, cancel_all_tasks);
    each(lua, end_hold);
    each(lua, release_object);
}

fn catching_panics(lua: &mut Lua, step: impl FnOnce(&mut Lua)) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| step(lua))) {
        drop_quietly(lua, panic);
        report_quietly(lua, &Error::host("the host panicked while its Env was closing"));
    }
}

/// Objects whose memory the host manages.
#[allow(unsafe_code)]
impl Lua {
    /// Like [`expose`](Self::expose), for a class that is known at run time.
    pub fn expose_as(&mut self, class: HostType, id: u64, options: Spawn) -> Result<Obj> {
        // SAFETY: the locator vouches for its addresses.
        unsafe { enter_known(self, class, Home::Located, id, options) }
    }

    /// Makes an object of the host's own memory. For an address that is known, as this class or
    /// a relative, returns that object. If binding fails the `Env` forgets it again.
    ///
    /// # Safety
    /// Until it is [destroyed](Self::destroy) or the `Env` closes, `address` is an object of
    /// `class` that overlaps no other. The host has no reference to it while Lua runs, or while a
    /// borrow from [`get`](Self::get) or [`get_mut`](Self::get_mut) lasts.
    pub unsafe fn adopt(
        &mut self,
        class: HostType,
        address: *mut u8,
        options: Spawn,
    ) -> Result<Obj> {
        // SAFETY: the caller's promise.
        unsafe {
            enter_known(self, class, Home::Adopted, address.expose_provenance() as u64, options)
        }
    }

    /// Like [`adopt`](Self::adopt), for an object that Lua will own, and free through its class's
    /// [deleter](crate::TypeDef::deleter). That happens after an error too, unless the class or
    /// the address was at fault.
    ///
    /// # Safety
    /// As for `adopt`.
    pub unsafe fn adopt_owned(&mut self, class: HostType, address: *mut u8) -> Result<Root> {
        let (class, address) = (meta_of_handle(self, class)?, address.expose_provenance() as u64);
        // SAFETY: the caller's promise.
        match unsafe { insert_known(self, class, Home::Adopted, address, Ownership::Lua) }? {
            (object, true) => root_and_bind(self, object),
            (_, false) => Err(Error::usage(format!(
                "the {} at {address:#x} is an object already",
                class.name
            ))),
        }
    }
}

#[allow(unsafe_code)]
unsafe fn enter_known(
    lua: &mut Lua,
    class: HostType,
    home: Home,
    target: u64,
    options: Spawn,
) -> Result<Obj> {
    let class = meta_of_handle(lua, class)?;
    // SAFETY: the caller's promise.
    let (object, is_new) = unsafe { insert_known(lua, class, home, target, options.ownership) }?;
    if is_new { bind_or_end(lua, object, options).map(|()| object) } else { Ok(object) }
}
