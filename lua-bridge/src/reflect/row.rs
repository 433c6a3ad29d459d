//! Arrays of a fixed length.

use std::alloc::Layout;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::containers::{Array, ArrayAccess};
use super::kinds::Reflect;
use super::storage::Storage;
use super::ty::{Type, TypeKey};
use crate::error::{Error, Result};
use crate::vm::drop_panic;

impl Type {
    /// Describes `count` elements in a row, as in a C array.
    pub fn fixed_array(element: Type, count: usize) -> Result<Self> {
        element.check_layout()?;
        let (size, align) = (element.layout().size().checked_mul(count), element.layout().align());
        let Some(layout) = size.and_then(|size| Layout::from_size_align(size, align).ok()) else {
            let message = format!("{count} elements of {element:?} are too large");
            return Err(Error::definition(message));
        };
        let row = Row { element: element.clone(), count, layout };
        // SAFETY: the row is both the storage and the access, and its layout is `count` elements.
        Ok(unsafe { Self::raw_array(element, row.clone(), row) })
    }
}

impl<T: Reflect, const N: usize> Reflect for [T; N] {
    fn reflect() -> Type {
        let row = Row { element: Type::of::<T>(), count: N, layout: Layout::new::<Self>() };
        let kind = Array::kind(row.element.clone(), row.clone());
        // SAFETY: `[T; N]` is `N` `T`s in a row.
        unsafe { Type::container(TypeKey::of::<Self>(), kind, row) }
    }
}

/// The storage of a fixed number of elements in a row, and the access to them.
#[derive(Clone)]
struct Row {
    element: Type,
    count: usize,
    /// That of `count` elements.
    layout: Layout,
}

impl Row {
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

// SAFETY: each method calls that of the element's storage on every element.
unsafe impl Storage for Row {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn needs_destroy(&self) -> bool {
        self.element.storage().needs_destroy()
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        // SAFETY: the target is memory for a row, so each offset is memory for an element.
        unsafe { self.fill(target, |at| self.element.storage().construct(target.add(at))) }
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        // SAFETY: the source is a row and the target fits one, so each offset is in both.
        unsafe {
            self.fill(target, |at| {
                self.element.storage().copy(target.add(at), source.add(at));
                true
            })
        };
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        // SAFETY: both are rows, so each offset is an element of both.
        self.offsets().for_each(|at| unsafe {
            self.element.storage().assign(target.add(at), source.add(at))
        });
    }

    unsafe fn destroy(&self, value: *mut u8) {
        let mut all = Elements { row: self, start: value, indices: 0..self.count };
        while all.destroy_next() {}
    }
}

/// Destroys some elements of a row when it is dropped, as after a panic.
struct Elements<'a> {
    row: &'a Row,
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

// SAFETY: element `index` of a row lies `index` elements in.
unsafe impl ArrayAccess for Row {
    unsafe fn len(&self, _: *const u8) -> usize {
        self.count
    }

    unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
        array.wrapping_add(index * self.element.layout().size())
    }

    fn is_resizable(&self) -> bool {
        false
    }

    unsafe fn push(&self, _: *mut u8, _: *const u8) -> Result<()> {
        Err(Error::usage("a fixed array cannot grow"))
    }

    unsafe fn pop(&self, _: *mut u8) {}
}
