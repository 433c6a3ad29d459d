//! How values of a type are made, copied and destroyed.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::kinds::Reflect;
use super::ty::Type;
use crate::vm::drop_panic;

/// The life cycle of values of a type that is described at run time.
///
/// The bridge never moves a value by copying its bytes, so a value may point into itself. No
/// method has access to Lua.
///
/// # Safety
/// Each method does what it says, on memory of [`layout`](Self::layout), which never changes.
pub unsafe trait Storage: 'static {
    /// The size and alignment of a value.
    fn layout(&self) -> Layout;

    /// Whether [`destroy`](Self::destroy) does anything.
    fn needs_destroy(&self) -> bool;

    /// Makes the default value at `target`. Returns false, and writes nothing, if there is none.
    ///
    /// # Safety
    /// `target` is uninitialised memory of the layout.
    unsafe fn construct(&self, target: *mut u8) -> bool;

    /// Makes a copy of `source` at `target`. With no memory for it, unwind with an
    /// [`Error`](crate::Error) of the kind `Memory` as the payload, which a script gets as that error.
    ///
    /// # Safety
    /// `source` is a value, and `target` is uninitialised memory of the layout.
    unsafe fn copy(&self, target: *mut u8, source: *const u8);

    /// Gives `target` the contents of `source`, which stays a value and is destroyed later.
    ///
    /// # Safety
    /// Both are values, and distinct.
    unsafe fn assign(&self, target: *mut u8, source: *mut u8);

    /// Destroys a value.
    ///
    /// # Safety
    /// `value` is a value, and is not used again.
    unsafe fn destroy(&self, value: *mut u8);

    /// About how many bytes a plain value, such as a string, holds outside itself. The collector
    /// and the memory limit count them when a script stores the value.
    ///
    /// # Safety
    /// `value` is a value.
    unsafe fn heap_size(&self, _value: *const u8) -> usize {
        0
    }

    /// Compares two values. With `None` the bridge compares what scripts can see of them.
    ///
    /// # Safety
    /// Both are values.
    unsafe fn equal(&self, _a: *const u8, _b: *const u8) -> Option<bool> {
        None
    }
}

/// The storage of a Rust type.
pub(super) struct RustStorage<T> {
    pub default: Option<fn() -> T>,
    pub equal: Option<fn(&T, &T) -> bool>,
    pub heap_size: fn(&T) -> usize,
}

impl<T> RustStorage<T> {
    pub fn new(default: Option<fn() -> T>) -> Self {
        Self { default, equal: None, heap_size: |_| 0 }
    }

    pub fn measured(default: Option<fn() -> T>) -> Self
    where
        T: Reflect,
    {
        Self { heap_size: T::heap_size, ..Self::new(default) }
    }
}

// SAFETY: each method is the Rust operation on a `T`.
unsafe impl<T: Clone + 'static> Storage for RustStorage<T> {
    fn layout(&self) -> Layout {
        Layout::new::<T>()
    }

    fn needs_destroy(&self) -> bool {
        std::mem::needs_drop::<T>()
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        // SAFETY: the caller's promise.
        self.default.map(|default| unsafe { target.cast::<T>().write(default()) }).is_some()
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        // SAFETY: the caller's promise.
        unsafe { target.cast::<T>().write((*source.cast::<T>()).clone()) }
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::swap(target.cast::<T>(), source.cast()) }
    }

    unsafe fn destroy(&self, value: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { value.cast::<T>().drop_in_place() }
    }

    unsafe fn heap_size(&self, value: *const u8) -> usize {
        // SAFETY: the caller's promise.
        (self.heap_size)(unsafe { &*value.cast() })
    }

    unsafe fn equal(&self, a: *const u8, b: *const u8) -> Option<bool> {
        // SAFETY: the caller's promise.
        self.equal.map(|equal| unsafe { equal(&*a.cast(), &*b.cast()) })
    }
}

/// The storage of a fixed number of elements in a row.
pub(super) struct RowStorage {
    pub element: Type,
    pub count: usize,
    pub layout: Layout,
}

impl RowStorage {
    fn offsets(&self) -> impl Iterator<Item = usize> {
        (0..self.count).map(|index| index * self.element.layout().size())
    }

    /// Makes the element at each offset, or else leaves none.
    ///
    /// # Safety
    /// `target` is uninitialised memory for a row. `make` makes the element if it returns true.
    unsafe fn fill(&self, target: *mut u8, make: impl Fn(usize) -> bool) -> bool {
        let mut made = Elements { row: self, start: target, indices: 0..0 };
        for at in self.offsets() {
            if !make(at) {
                return false;
            }
            made.indices.end += 1;
        }
        std::mem::forget(made);
        true
    }
}

/// Destroys some elements of a row when it is dropped, as after a panic.
struct Elements<'a> {
    row: &'a RowStorage,
    start: *mut u8,
    indices: Range<usize>,
}

impl Elements<'_> {
    fn destroy_next(&mut self) -> bool {
        let element = &self.row.element;
        let next = self.indices.next().map(|index| index * element.layout().size());
        // SAFETY: the element is a value, which has just left the range.
        next.map(|at| unsafe { element.storage().destroy(self.start.add(at)) }).is_some()
    }
}

impl Drop for Elements<'_> {
    fn drop(&mut self) {
        while !self.indices.is_empty() {
            // A second panic would abort.
            _ = catch_unwind(AssertUnwindSafe(|| self.destroy_next())).map_err(drop_panic);
        }
    }
}

// SAFETY: each method applies the element's to each element.
unsafe impl Storage for RowStorage {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn needs_destroy(&self) -> bool {
        self.element.storage().needs_destroy()
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        // SAFETY: the caller's promise; each offset is within the row.
        unsafe { self.fill(target, |at| self.element.storage().construct(target.add(at))) }
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        // SAFETY: as in `construct`.
        unsafe {
            self.fill(target, |at| {
                self.element.storage().copy(target.add(at), source.add(at));
                true
            })
        };
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        // SAFETY: as in `construct`.
        self.offsets().for_each(|at| unsafe {
            self.element.storage().assign(target.add(at), source.add(at))
        });
    }

    unsafe fn destroy(&self, value: *mut u8) {
        let mut all = Elements { row: self, start: value, indices: 0..self.count };
        while all.destroy_next() {}
    }
}
