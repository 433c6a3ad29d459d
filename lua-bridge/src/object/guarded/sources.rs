//! The places that a guarded object can live in, and how each is locked.

use std::any::{Any, TypeId, type_name};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Mutex, RwLock, TryLockError};

use crate::reflect::{Class, is_wide};
use crate::vm::Opaque;

/// Where a guarded object lives.
///
/// # Safety
/// While a lock lives, it gives the address of one and the same object of the `target` type, which
/// nothing else writes. Nothing else reads it either if the lock `is_exclusive`.
pub(crate) unsafe trait Source: Any {
    fn kind(&self) -> SourceKind;

    /// The Rust type of the object, and its name.
    fn target(&self) -> (TypeId, &'static str);

    /// Whether that type has no size, so that its address lasts only as long as a lock.
    fn is_wide(&self) -> bool;

    fn lock(&self, exclusive: bool) -> Result<Lock<'_>, Refusal>;

    /// For a counted pointer, its address and how many there are of it.
    fn count(&self) -> Option<(usize, usize)> {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SourceKind {
    /// The `Env`'s own box, while an `ObjRef` or `ObjMut` borrows from it.
    EnvBox,
    /// A pointer that needs no lock.
    Unlocked,
    /// A `RefCell`, which only this thread can have borrowed.
    Cell,
    /// A lock that other threads may hold, and wait for.
    Blocking,
    /// A reference that ends with its scope.
    Loan,
}

pub(crate) enum Refusal {
    /// There is only a shared reference to it.
    ReadOnly,
    Held,
    Poisoned,
}

pub(crate) struct Lock<'a> {
    pub(super) address: *mut u8,
    pub(super) is_exclusive: bool,
    _guard: Rc<dyn Opaque + 'a>,
}

impl<'a> Lock<'a> {
    fn new<T: ?Sized + 'a>(object: *const T, is_exclusive: bool, guard: impl Sized + 'a) -> Self {
        let both = Rc::new((object, guard));
        let address = if is_wide::<T>() { (&raw const both.0).cast::<u8>() } else { object.cast() };
        Self { address: address.cast_mut(), is_exclusive, _guard: both }
    }

    fn shared<T: ?Sized + 'a>(guard: impl std::ops::Deref<Target = T> + 'a) -> Self {
        Self::new(&raw const *guard, false, guard)
    }

    fn exclusive<T: ?Sized + 'a>(mut guard: impl std::ops::DerefMut<Target = T> + 'a) -> Self {
        Self::new((&raw mut *guard).cast_const(), true, guard)
    }
}

impl<G> From<TryLockError<G>> for Refusal {
    fn from(error: TryLockError<G>) -> Self {
        if matches!(error, TryLockError::WouldBlock) { Self::Held } else { Self::Poisoned }
    }
}

/// Implements the methods that only describe a source.
macro_rules! describes {
    ($target:ty, $kind:expr) => {
        fn kind(&self) -> SourceKind {
            $kind
        }

        fn target(&self) -> (TypeId, &'static str) {
            (TypeId::of::<$target>(), type_name::<$target>())
        }

        fn is_wide(&self) -> bool {
            is_wide::<$target>()
        }
    };
}

/// Calls a macro with each counted pointer that a class can be in.
macro_rules! for_each_pointer {
    ($callee:ident) => {
        $callee!(Rc<T>, Arc<T>, Rc<RefCell<T>>, Arc<Mutex<T>>, Arc<RwLock<T>>);
    };
}

pub(crate) use for_each_pointer;

macro_rules! pointers {
    ($($ty:ty: $kind:ident, |$this:ident, $exclusive:ident| $lock:expr;)*) => {$(
        // SAFETY: the object and its lock are on the heap, and the lock is the type's own. An `Rc<T>`
        // or `Arc<T>` gives no one a mutable borrow while this clone exists.
        unsafe impl<T: ?Sized + Class> Source for $ty {
            describes!(T, SourceKind::$kind);

            fn lock(&self, $exclusive: bool) -> Result<Lock<'_>, Refusal> {
                let $this = self;
                $lock
            }

            fn count(&self) -> Option<(usize, usize)> {
                Some((Self::as_ptr(self).addr(), Self::strong_count(self)))
            }
        }
    )*};
}

pointers! {
    Rc<T>: Unlocked, |it, exclusive| only_shared(Self::as_ptr(it), exclusive);
    Arc<T>: Unlocked, |it, exclusive| only_shared(Self::as_ptr(it), exclusive);
    Rc<RefCell<T>>: Cell, |it, exclusive| match exclusive {
        true => it.try_borrow_mut().map(Lock::exclusive).map_err(|_| Refusal::Held),
        false => it.try_borrow().map(Lock::shared).map_err(|_| Refusal::Held),
    };
    Arc<Mutex<T>>: Blocking, |it, _exclusive| Ok(Lock::exclusive(it.try_lock()?));
    Arc<RwLock<T>>: Blocking, |it, exclusive| {
        Ok(if exclusive { Lock::exclusive(it.try_write()?) } else { Lock::shared(it.try_read()?) })
    };
}

fn only_shared<'a, T: ?Sized + 'a>(object: *const T, exclusive: bool) -> Result<Lock<'a>, Refusal> {
    if exclusive { Err(Refusal::ReadOnly) } else { Ok(Lock::new(object, false, ())) }
}

/// A reference that a scope lends.
pub(crate) struct Loan<T: ?Sized>(*const T, bool);

impl<T: ?Sized> Loan<T> {
    /// # Safety
    /// Until the loan is dropped, `object` is valid as a reference that is `exclusive`, or shared.
    pub unsafe fn new(object: *const T, exclusive: bool) -> Self {
        Self(object, exclusive)
    }
}

// SAFETY: `new` requires a reference of that kind.
unsafe impl<T: ?Sized + 'static> Source for Loan<T> {
    describes!(T, SourceKind::Loan);

    fn lock(&self, exclusive: bool) -> Result<Lock<'_>, Refusal> {
        if self.1 { Ok(Lock::new(self.0, true, ())) } else { only_shared(self.0, exclusive) }
    }
}

/// The box of a trait object.
pub(crate) struct OwnBox<T: ?Sized>(*mut T);

impl<T: ?Sized> From<Box<T>> for OwnBox<T> {
    fn from(object: Box<T>) -> Self {
        Self(Box::into_raw(object))
    }
}

impl<T: ?Sized> Drop for OwnBox<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and each lock has ended with its borrow of `self`.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

// SAFETY: this alone owns the object, which is on the heap.
unsafe impl<T: ?Sized + 'static> Source for OwnBox<T> {
    describes!(T, SourceKind::Unlocked);

    fn lock(&self, _: bool) -> Result<Lock<'_>, Refusal> {
        Ok(Lock::new(self.0, true, ()))
    }
}

/// An object in the `Env`'s own box. If it dies while it is borrowed, this frees it later.
pub(super) struct EnvBox {
    pub address: *mut u8,
    pub free: Cell<Option<unsafe fn(*mut u8)>>,
}

impl Drop for EnvBox {
    fn drop(&mut self) {
        // SAFETY: `free` is set only once the object's slot has given the box up.
        self.free.get().inspect(|free| unsafe { free(self.address) });
    }
}

// SAFETY: the box lives until both its slot and this are gone, and while this exists every access to
// the object takes a lock from here.
unsafe impl Source for EnvBox {
    describes!(u8, SourceKind::EnvBox);

    fn lock(&self, _: bool) -> Result<Lock<'_>, Refusal> {
        Ok(Lock::new(self.address, true, ()))
    }
}
