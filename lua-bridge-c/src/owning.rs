//! The header's structs that own something: `lb_value`, `lb_string`, `lb_array` and `lb_map`.

use std::alloc::{Layout, alloc, dealloc};
use std::marker::PhantomData;
use std::ptr;
use std::ptr::NonNull;

use lua_bridge::{Error, ErrorKind, Result, Storage};

use crate::status::unwind_with;

pub(crate) fn out_of_memory() -> Error {
    Error::new(ErrorKind::Memory, "not enough memory")
}

/// Uninitialised memory.
pub(crate) struct Allocation(NonNull<u8>, Layout);

impl Allocation {
    pub fn new(element: Layout, count: usize) -> Result<Self> {
        let size = element.size().checked_mul(count).ok_or_else(out_of_memory)?;
        let layout =
            Layout::from_size_align(size.max(1), element.align()).map_err(|_| out_of_memory())?;
        // SAFETY: `max(1)` keeps the size from being zero.
        Ok(Self(NonNull::new(unsafe { alloc(layout) }).ok_or_else(out_of_memory)?, layout))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this block with this layout.
        unsafe { dealloc(self.start(), self.1) }
    }
}

/// One of the header's owning structs, which may be moved, and whose default is all zeros.
pub(crate) trait Owning: Sized + 'static {
    fn duplicate(&self) -> Result<Self>;
    fn free(&mut self);

    /// As [`Storage::heap_size`]. The bridge measures containers by itself.
    fn heap_size(&self) -> usize {
        0
    }
}

/// The [`Storage`] of such a struct.
pub(crate) struct OwningStorage<T>(PhantomData<T>);

impl<T> OwningStorage<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

// SAFETY: the layout is that of `T`, whose default is all zeros and which may be moved (see
// `Owning`). Each method's contract makes its pointers values of `T`, or memory for one.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
unsafe impl<T: Owning> Storage for OwningStorage<T> {
    fn layout(&self) -> Layout {
        Layout::new::<T>()
    }

    fn needs_destroy(&self) -> bool {
        true
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        target.cast::<T>().write_bytes(0, 1);
        true
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        target
            .cast::<T>()
            .write((*source.cast::<T>()).duplicate().unwrap_or_else(|it| unwind_with(it)));
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        ptr::swap(target.cast::<T>(), source.cast());
    }

    unsafe fn destroy(&self, value: *mut u8) {
        (*value.cast::<T>()).free();
    }

    unsafe fn heap_size(&self, value: *const u8) -> usize {
        (*value.cast::<T>()).heap_size()
    }
}

/// Frees its value when it is dropped.
pub(crate) struct Owned<T: Owning>(pub T);

impl<T: Owning> Owned<T> {
    pub fn into_inner(self) -> T {
        // SAFETY: `ManuallyDrop` keeps the original from being freed, and it is never used again.
        unsafe { ptr::read(&std::mem::ManuallyDrop::new(self).0) }
    }
}

impl<T: Owning> Drop for Owned<T> {
    fn drop(&mut self) {
        self.0.free();
    }
}
