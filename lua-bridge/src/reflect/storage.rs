//! How values of a type are made, copied and destroyed.

use std::alloc::Layout;

use super::kinds::Reflect;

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
    /// [`Error`](crate::Error) of the kind `Memory` as the payload, which a script gets as that
    /// error.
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

// SAFETY: each method is the Rust operation. The layout is that of `T`, so by the trait's contract
// each pointer is to a `T`, or to memory for one.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
unsafe impl<T: Clone + 'static> Storage for RustStorage<T> {
    fn layout(&self) -> Layout {
        Layout::new::<T>()
    }

    fn needs_destroy(&self) -> bool {
        std::mem::needs_drop::<T>()
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        self.default.map(|default| target.cast::<T>().write(default())).is_some()
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        target.cast::<T>().write((*source.cast::<T>()).clone())
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        std::ptr::swap(target.cast::<T>(), source.cast())
    }

    unsafe fn destroy(&self, value: *mut u8) {
        value.cast::<T>().drop_in_place()
    }

    unsafe fn heap_size(&self, value: *const u8) -> usize {
        (self.heap_size)(&*value.cast())
    }

    unsafe fn equal(&self, a: *const u8, b: *const u8) -> Option<bool> {
        self.equal.map(|equal| equal(&*a.cast(), &*b.cast()))
    }
}
