//! Keeps some of the small blocks that Lua frees, for its next allocations.
//!
//! The collector frees in bursts, far more than `malloc`'s own cache holds.
//!
//! Invariant: a block from here is a `malloc` block with at least `capacity` of its size.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

const CLASSES: usize = 9;
const LARGEST: usize = CLASSES * 16 - 8;

/// How many blocks may wait. They do not count against the memory limit, so they are few: 272 KiB
/// at most. A debug build keeps none, so that memory checkers see every `free`.
const KEPT: usize = if cfg!(debug_assertions) { 0 } else { 2048 };

#[inline(always)]
const fn class(size: usize) -> usize {
    (size + 7) / 16
}

/// A small size is rounded up to what `malloc` would give for it anyway.
#[inline(always)]
const fn capacity(size: usize) -> usize {
    if KEPT > 0 && size <= LARGEST { class(size) * 16 + 8 } else { size }
}

/// For each class of sizes, a list that is linked through its blocks' first words.
pub(super) struct Spares {
    heads: [Cell<*mut c_void>; CLASSES],
    vacancies: Cell<usize>,
}

impl Spares {
    pub fn new() -> Self {
        Self { heads: [const { Cell::new(ptr::null_mut()) }; CLASSES], vacancies: Cell::new(KEPT) }
    }

    /// A waiting block for `size` bytes, if there is one.
    #[inline(always)]
    pub fn take(&self, size: usize) -> Option<*mut c_void> {
        let head = (size <= LARGEST).then(|| &self.heads[class(size)])?;
        let block = ptr::NonNull::new(head.get())?;
        // SAFETY: `keep` wrote the link.
        head.set(unsafe { block.cast::<*mut c_void>().read() });
        self.vacancies.set(self.vacancies.get() + 1);
        Some(block.as_ptr())
    }

    /// Takes a block over, if it is small and there is a vacancy.
    ///
    /// # Safety
    /// The block came from here with this size, and is no longer in use.
    #[inline(always)]
    pub unsafe fn keep(&self, block: *mut c_void, size: usize) -> bool {
        let is_wanted = size <= LARGEST && self.vacancies.get() > 0;
        if is_wanted {
            // SAFETY: even the smallest class has room for a link.
            unsafe { block.cast::<*mut c_void>().write(self.heads[class(size)].replace(block)) };
            self.vacancies.set(self.vacancies.get() - 1);
        }
        is_wanted
    }

    /// Allocates, resizes or, for a size of 0, frees a block through the system.
    ///
    /// # Safety
    /// The block is null or came from here.
    #[inline(always)]
    pub unsafe fn resize(block: *mut c_void, size: usize) -> *mut c_void {
        // SAFETY: this file's invariant.
        unsafe {
            match size {
                0 => {
                    libc::free(block);
                    ptr::null_mut()
                }
                _ if block.is_null() => libc::malloc(capacity(size)),
                _ => libc::realloc(block, capacity(size)),
            }
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        for size in (8..=LARGEST).step_by(16) {
            while let Some(block) = self.take(size) {
                // SAFETY: the block was ours alone.
                unsafe { libc::free(block) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_block_serves_its_own_class_only_and_vacancies_run_out() {
        let spares = Spares::new();
        spares.vacancies.set(1);
        // SAFETY: each block has its class's full size, and is kept or freed once.
        unsafe {
            let [first, second, large] =
                [56, 56, LARGEST + 1].map(|size| Spares::resize(ptr::null_mut(), size));
            assert!(!spares.keep(large, LARGEST + 1));
            assert!(spares.keep(first, 56) && !spares.keep(second, 56));
            assert_eq!([40, 57].map(|size| spares.take(size)), [None, None]);
            assert_eq!([41, 41].map(|size| spares.take(size)), [Some(first), None]);
            assert!(spares.keep(second, 56));
            libc::free(first);
            libc::free(large);
        }
    }
}
