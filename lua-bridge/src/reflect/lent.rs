//! Classes with no size: trait objects, and types with lifetimes.
//!
//! The address of such an object is that of a wide pointer to it. No `&T` parameter, `Lua::get` or
//! `Lua::spawn` can name a type with no size, so only the code that knows this ever sees one.

#![allow(missing_docs, reason = "only the derives' output uses these")]

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use super::foreign::Stored;
use super::property::{Location, Projection, PropertyDef};

/// A class with no size, which a parameter can borrow.
pub trait Unsized: 'static {}

/// Whether a pointer to `T` is more than an address.
pub(crate) const fn is_wide<T: ?Sized>() -> bool {
    size_of::<*mut T>() != size_of::<*mut u8>()
}

/// The `T` that an object's address stands for.
///
/// # Safety
/// `address` is that of a `T` or, if pointers to that are wide, of such a pointer.
#[inline]
pub(crate) unsafe fn typed_address<T: ?Sized>(address: *mut u8) -> *mut T {
    let pointer = if is_wide::<T>() { address.cast_const() } else { (&raw const address).cast() };
    // SAFETY: either way, `pointer` is to a `*mut T`.
    unsafe { pointer.cast::<*mut T>().read() }
}

/// Stands for a type with any lifetime, such as `Context<'static>` for each `Context<'a>`.
pub trait Family: 'static {
    type Of<'a>;
}

/// A value of a [`Family`] whose lifetime is forgotten. Whoever looks at it must allow for any
/// lifetime, and so can let nothing that it borrows escape.
///
/// As with the token, the length of the slice is the address. So safe code cannot swap two.
#[repr(C)]
pub struct Lent<F>(PhantomData<*mut F>, [()]);

impl<F: Family> Unsized for Lent<F> {}

impl<F: Family> Lent<F> {
    fn at(value: *const F::Of<'_>) -> *mut Self {
        let nowhere = NonNull::<()>::dangling().as_ptr();
        ptr::slice_from_raw_parts_mut(nowhere, value.expose_provenance()) as *mut Self
    }

    pub fn from_ref<'o>(value: &'o F::Of<'_>) -> &'o Self {
        // SAFETY: a `Lent` has size 0 and alignment 1, so any pointer that is not null is valid.
        unsafe { &*Self::at(value) }
    }

    pub fn from_mut<'o>(value: &'o mut F::Of<'_>) -> &'o mut Self {
        // SAFETY: a `Lent` has size 0 and alignment 1, so any pointer that is not null is valid.
        unsafe { &mut *Self::at(ptr::from_mut(value)) }
    }

    pub fn with<R>(&self, body: impl for<'o, 'a> FnOnce(&'o F::Of<'a>) -> R) -> R {
        // SAFETY: `self` was made from a reference to that value, and lives no longer.
        body(unsafe { &*ptr::with_exposed_provenance(self.1.len()) })
    }

    pub fn with_mut<R>(&mut self, body: impl for<'o, 'a> FnOnce(&'o mut F::Of<'a>) -> R) -> R {
        // SAFETY: only `from_mut` gives a mutable `Lent`, which lives no longer than its reference.
        body(unsafe { &mut *ptr::with_exposed_provenance_mut(self.1.len()) })
    }

    /// Describes a field, or what a field refers to. With no `get_mut` it is read-only.
    pub fn property<T: Stored<M>, M>(
        name: &str,
        get: Get<F, T>,
        get_mut: Option<GetMut<F, T>>,
    ) -> PropertyDef {
        // SAFETY: the property goes only into the class of `Lent<F>`, so the owner is one. It is
        // writable unless it is shared. Scripts read a guarded object only as shared.
        let project = move |owner, is_shared| unsafe {
            let owner = typed_address::<Self>(owner);
            match (is_shared, get_mut) {
                (true, _) => (*owner).with(|it| ptr::from_ref(get(it)).cast_mut().cast()),
                (false, Some(get_mut)) => (*owner).with_mut(|it| ptr::from_mut(get_mut(it)).cast()),
                (false, None) => ptr::null_mut(),
            }
        };
        let location = Location::Projected(Projection(Rc::new(project)));
        let property = PropertyDef::of_rust::<Self, T, M>(name.into(), location);
        if get_mut.is_some() { property } else { property.read_only() }
    }
}

type Get<F, T> = for<'o, 'a> fn(&'o <F as Family>::Of<'a>) -> &'o T;
type GetMut<F, T> = for<'o, 'a> fn(&'o mut <F as Family>::Of<'a>) -> &'o mut T;
