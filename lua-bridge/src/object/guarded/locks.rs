//! Access to a guarded object: one that others may be using, so that each access takes a lock.
//!
//! An access by a script is *short*: like any address, it is used only until Lua next runs, so two
//! never conflict. An `ObjRef` or `ObjMut` is *long*, and excludes other access as a `RefCell` would.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::sources::{Lock, Refusal, Source, SourceKind};
use crate::error::{Error, Result};
use crate::reflect::{Type, ValuePtr};
use crate::vm::Lua;

/// How long an access waits for a `Mutex` or `RwLock`. Another thread soon lets go, but this very
/// thread may be the holder, and there is no telling.
const PATIENCE: Duration = Duration::from_millis(200);

pub(crate) struct Guard {
    source: Box<dyn Source>,
    /// The name of the class, for errors.
    name: Box<str>,
    /// The lock that is held now. All accesses share it, since a `Mutex` cannot be taken twice.
    hold: RefCell<Weak<Hold>>,
    /// How many long accesses there are.
    readers: Cell<usize>,
    has_writer: Cell<bool>,
    /// Whether Lua has kept anything for the object, such as an instance, a listener or a task.
    pub(super) has_lua_state: Cell<bool>,
    /// Whether the host has destroyed the object, and so expects the `Env` to keep nothing.
    pub(super) is_disowned: Cell<bool>,
}

/// Keeps an object's lock, and its memory.
pub(crate) struct Hold {
    // It borrows from the guard's source, so it comes first.
    lock: Lock<'static>,
    guard: Rc<Guard>,
}

/// What an access wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    Read,
    Write,
    /// To read, but not at the cost of waiting.
    Glance,
}

impl Guard {
    pub(super) fn new(source: Box<dyn Source>, name: &str) -> Rc<Self> {
        let (hold, readers, has_writer, has_lua_state, is_disowned) = Default::default();
        let name = name.into();
        Rc::new(Self { source, name, hold, readers, has_writer, has_lua_state, is_disowned })
    }

    pub(super) fn source(&self) -> &dyn Source {
        &*self.source
    }

    pub(super) fn source_as<S: Source>(&self) -> Option<&S> {
        (self.source() as &dyn Any).downcast_ref()
    }

    /// Starts a short access. Runs no Lua.
    pub(super) fn access(self: &Rc<Self>, lua: &Lua, want: Want) -> Result<Address> {
        let exclusive = want == Want::Write;
        if self.has_writer.get() || (exclusive && self.readers.get() > 0) {
            return Err(self.refuse("is borrowed by a call that is waiting, or by the host"));
        }
        let current = self.hold.borrow().upgrade().filter(|it| it.lock.is_exclusive || !exclusive);
        let hold = current.map_or_else(|| self.take_lock(lua, want), Ok)?;
        Ok(Address { pointer: hold.lock.address, hold: Some(hold), is_shared: !exclusive })
    }

    fn take_lock(self: &Rc<Self>, lua: &Lua, want: Want) -> Result<Rc<Hold>> {
        let may_wait = self.source.kind() == SourceKind::Blocking && want != Want::Glance;
        let mut since = None;
        let lock = loop {
            let cause = match self.source.lock(want == Want::Write) {
                Ok(lock) => break lock,
                Err(Refusal::Held) if may_wait => {
                    match since.get_or_insert_with(Instant::now).elapsed() {
                        waited if waited < PATIENCE => {
                            lua.check_time()?;
                            pause(waited);
                            continue;
                        }
                        _ => "is locked",
                    }
                }
                Err(Refusal::Held) => "is locked",
                Err(Refusal::ReadOnly) => "is shared, and so read-only",
                Err(Refusal::Poisoned) => "has a lock that a panic has poisoned",
            };
            return Err(self.refuse(cause));
        };
        // SAFETY: only the lifetime changes. The hold keeps the guard, and drops the lock first.
        let lock = unsafe { std::mem::transmute::<Lock<'_>, Lock<'static>>(lock) };
        let hold = Rc::new(Hold { lock, guard: self.clone() });
        self.hold.replace(Rc::downgrade(&hold));
        Ok(hold)
    }

    pub(super) fn refuse(&self, cause: &str) -> Error {
        Error::usage(format!("this {} {cause}", self.name))
    }
}

/// Most locks are free again within microseconds, so the first pauses do not sleep.
fn pause(waited: Duration) {
    if waited < Duration::from_micros(100) {
        std::thread::yield_now();
    } else {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// An address that is valid until Lua next runs, and only while this lives.
pub(crate) struct Address {
    pointer: *mut u8,
    hold: Option<Rc<Hold>>,
    /// Others may be reading there.
    is_shared: bool,
}

impl Address {
    /// An address that needs no lock.
    #[cfg_attr(optimized, inline(always))]
    pub fn plain(pointer: *mut u8) -> Self {
        Self { pointer, hold: None, is_shared: false }
    }

    /// An address that needs no lock, and is only read.
    pub fn shared(pointer: *mut u8) -> Self {
        Self { pointer, hold: None, is_shared: true }
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn get(&self) -> *mut u8 {
        self.pointer
    }

    /// Another address under the same lock.
    #[cfg_attr(optimized, inline(always))]
    pub fn moved_to(self, pointer: *mut u8) -> Self {
        Self { pointer, ..self }
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn is_guarded(&self) -> bool {
        self.hold.is_some()
    }

    /// # Safety
    /// A value of `ty` is here, and no Lua runs while the result is in use.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn value<'a>(&'a self, ty: &'a Type) -> ValuePtr<'a> {
        // SAFETY: the value is of that type, and the result borrows whatever lock it needs.
        unsafe { ValuePtr::with_sharing(ty, self.pointer, self.is_shared) }
    }

    /// Makes a short access long. `None` if the address has no guard.
    pub(super) fn prolong(self) -> Option<LongAccess> {
        let hold = self.hold?;
        match self.is_shared {
            true => hold.guard.readers.update(|count| count.saturating_add(1)),
            false => hold.guard.has_writer.set(true),
        }
        Some(LongAccess(hold))
    }
}

/// Keeps out all access that would conflict with it, for as long as it lives.
pub(super) struct LongAccess(Rc<Hold>);

impl Drop for LongAccess {
    fn drop(&mut self) {
        let guard = &self.0.guard;
        // A writer is alone.
        if !guard.has_writer.replace(false) {
            guard.readers.update(|count| count - 1);
        }
    }
}
