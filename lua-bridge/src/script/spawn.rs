//! Brings objects into an `Env`, bound to their modules, and takes them out again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result};
use crate::object::{Home, HostType, Obj, Ownership, Root};
use crate::value::Value;
use crate::vm::Lua;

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
        let object = self.insert_boxed(value, options.ownership)?;
        self.welcome(object, options).map(|()| object.cast())
    }

    /// Moves a value into an object that Lua owns, as returning it from a function does.
    pub fn create_object<T: 'static>(&mut self, value: T) -> Result<Root<T>> {
        let object = self.insert_boxed(value, Ownership::Lua)?;
        self.welcome_owned(object).map(Root::cast)
    }

    /// Makes an object of what the host keeps in its own storage, under an id that its class's
    /// [locator](crate::TypeDef::locate) finds. For an id that is known, returns that object.
    /// [`destroy`](Self::destroy) it when the id dies.
    pub fn expose<T: 'static>(&mut self, id: u64, options: Spawn) -> Result<Obj<T>> {
        let class = self.type_of::<T>()?;
        self.expose_as(class, id, options).map(Obj::cast)
    }

    fn welcome(&mut self, object: Obj, options: Spawn) -> Result<()> {
        if options.stays_unbound {
            return Ok(());
        }
        self.bind_new(object, options.module.as_deref(), options.init)
            .map(drop)
            .inspect_err(|_| self.discard(object))
    }

    fn welcome_owned(&mut self, object: Obj) -> Result<Root> {
        let root = self.root(object).and_then(|root| self.open_account(object).map(|()| root));
        let root = root.inspect_err(|_| self.discard(object))?;
        self.welcome(object, Spawn::new()).map(|()| root)
    }

    /// Ends an object at once, even inside its own method. Its `Deinitialize` runs, its tasks are
    /// cancelled, and it is released. What the `Env` owns of it is dropped; for an adopted or
    /// exposed object this is the host's notice, to be given while its memory is still valid.
    ///
    /// # Errors
    /// If it is released already. A script's error goes to the error handler.
    pub fn destroy<T>(&mut self, object: Obj<T>) -> Result<()> {
        self.ownership_of(object).map(|_| self.enter(|lua| lua.discard(object.erase())))
    }

    pub(crate) fn discard(&mut self, object: Obj) {
        let farewell = |lua: &mut Lua| {
            lua.deinitialize_quietly(object);
            lua.cancel_tasks_of(object);
        };
        self.shared().script.modules.borrow_mut().dying.push(object);
        self.finally(farewell, |lua| {
            lua.shared().script.modules.borrow_mut().dying.pop();
            if lua.is_alive(object) {
                lua.release(object);
                lua.forget_listeners(object);
            }
        });
        // Those that the cancelled ones started while they closed.
        self.cancel_tasks_of(object);
    }

    fn deinitialize_quietly(&mut self, object: Obj) {
        if self.is_alive(object) {
            let outcome = self.deinitialize(object);
            self.report_failure(outcome);
        }
    }

    /// Ends every object and task. All scripts say goodbye before the first object dies.
    pub(crate) fn close_objects(&mut self) {
        self.begin_closing();
        self.shared().script.modules.borrow_mut().are_all_dying = true;
        let objects = self.live_objects();
        let each = |lua: &mut Lua, step: fn(&mut Lua, Obj)| {
            objects.iter().rev().for_each(|&object| lua.unstoppably(|lua| step(lua, object)));
        };
        each(self, Lua::deinitialize_quietly);
        self.unstoppably(Lua::cancel_all_tasks);
        each(self, Lua::end_hold);
        each(self, Lua::release);
    }

    fn unstoppably(&mut self, step: impl FnOnce(&mut Lua)) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| step(self))) {
            self.drop_quietly(panic);
            self.report_quietly(&Error::host("the host panicked while its Env was closing"));
        }
    }
}

/// Objects whose memory the host manages.
#[allow(unsafe_code)]
impl Lua {
    /// Like [`expose`](Self::expose), for a class that is known at run time.
    pub fn expose_as(&mut self, class: HostType, id: u64, options: Spawn) -> Result<Obj> {
        // SAFETY: the locator vouches for its addresses.
        unsafe { self.enter_known(class, Home::Located, id, options) }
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
            self.enter_known(class, Home::Adopted, address.expose_provenance() as u64, options)
        }
    }

    /// Like [`adopt`](Self::adopt), for an object that Lua will own, and free through its class's
    /// [deleter](crate::TypeDef::deleter). That happens after an error too, unless the class or
    /// the address was at fault.
    ///
    /// # Safety
    /// As for `adopt`.
    pub unsafe fn adopt_owned(&mut self, class: HostType, address: *mut u8) -> Result<Root> {
        let (class, address) = (self.meta_of_handle(class)?, address.expose_provenance() as u64);
        // SAFETY: the caller's promise.
        match unsafe { self.insert_known(class, Home::Adopted, address, Ownership::Lua) }? {
            (object, true) => self.welcome_owned(object),
            (_, false) => Err(Error::usage(format!(
                "the {} at {address:#x} is an object already",
                class.name
            ))),
        }
    }

    unsafe fn enter_known(
        &mut self,
        class: HostType,
        home: Home,
        target: u64,
        options: Spawn,
    ) -> Result<Obj> {
        let class = self.meta_of_handle(class)?;
        // SAFETY: the caller's promise.
        let (object, is_new) =
            unsafe { self.insert_known(class, home, target, options.ownership) }?;
        if is_new { self.welcome(object, options).map(|()| object) } else { Ok(object) }
    }
}
