//! The allocator of the tests: it counts, and fails on demand. Each test crate includes this file.
//!
//! Give `Heap::default()` to an `Env`'s builder to see Lua's allocations. Make `Heap::RUST` the
//! `#[global_allocator]` to see Rust's.

#![allow(dead_code, reason = "each test crate uses a part of it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;

pub struct Counts {
    /// Wraps, since a thread may free what another has allocated.
    bytes: Cell<usize>,
    requests: Cell<usize>,
    resizes: Cell<usize>,
    /// The start and end of the range of requests that fail.
    refused: Cell<(usize, usize)>,
}

impl Counts {
    const fn new() -> Self {
        Self {
            bytes: Cell::new(0),
            requests: Cell::new(0),
            resizes: Cell::new(0),
            refused: Cell::new((0, 0)),
        }
    }
}

/// Where a [`Heap`] keeps its counts.
pub trait Scope {
    /// Whether freed blocks are overwritten, so that a use after free shows.
    const POISONS: bool;

    fn with<R>(&self, body: impl FnOnce(&Counts) -> R) -> R;
}

impl Scope for Rc<Counts> {
    const POISONS: bool = true;

    fn with<R>(&self, body: impl FnOnce(&Counts) -> R) -> R {
        body(self)
    }
}

/// Counts each thread apart, so that tests can run side by side.
pub struct PerThread;

impl Scope for PerThread {
    // It would make a vector's unused capacity resident, which the soak tests measure.
    const POISONS: bool = false;

    fn with<R>(&self, body: impl FnOnce(&Counts) -> R) -> R {
        thread_local!(static COUNTS: Counts = const { Counts::new() });
        COUNTS.with(body)
    }
}

/// An allocator whose clones share their counts.
#[derive(Clone)]
pub struct Heap<S = Rc<Counts>>(S);

impl Default for Heap {
    fn default() -> Self {
        Self(Rc::new(Counts::new()))
    }
}

impl Heap<PerThread> {
    pub const RUST: Self = Self(PerThread);
}

impl<S: Scope> Heap<S> {
    /// The bytes that have not been freed.
    pub fn bytes(&self) -> usize {
        self.0.with(|counts| counts.bytes.get())
    }

    /// How many requests to allocate or resize there have been, including the refused ones.
    pub fn requests(&self) -> usize {
        self.0.with(|counts| counts.requests.get())
    }

    /// How many of the requests were to resize.
    pub fn resizes(&self) -> usize {
        self.0.with(|counts| counts.resizes.get())
    }

    /// Runs `body`, refusing its requests of these numbers, counted from 0. Also returns how many
    /// it made.
    pub fn refusing<R>(&self, refused: Range<usize>, body: impl FnOnce() -> R) -> (R, usize) {
        let first = self.requests();
        let range = (first.saturating_add(refused.start), first.saturating_add(refused.end));
        self.0.with(|counts| counts.refused.set(range));
        let result = body();
        self.0.with(|counts| counts.refused.take());
        (result, self.requests() - first)
    }
}

// SAFETY: every block comes from `System` and goes back to it, with the layout that was asked for.
unsafe impl<S: Scope> GlobalAlloc for Heap<S> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.with(|counts| {
            let number = counts.requests.replace(counts.requests.get() + 1);
            let (start, end) = counts.refused.get();
            if (start..end).contains(&number) {
                return ptr::null_mut();
            }
            counts.bytes.set(counts.bytes.get().wrapping_add(layout.size()));
            // SAFETY: `GlobalAlloc::alloc` requires a size that is not zero.
            unsafe { System.alloc(layout) }
        })
    }

    /// Always moves the block, so that a pointer into the old one shows.
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.0.with(|counts| counts.resizes.set(counts.resizes.get() + 1));
        // SAFETY: `GlobalAlloc::realloc` requires that `block` is ours and has `layout`, and that
        // `size` is not zero and makes a valid layout. The copy fits the smaller block.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0.with(|counts| counts.bytes.set(counts.bytes.get().wrapping_sub(layout.size())));
        // SAFETY: `GlobalAlloc::dealloc` requires that `block` came from `alloc` with `layout`.
        unsafe {
            if S::POISONS {
                block.write_bytes(0xAB, layout.size());
            }
            System.dealloc(block, layout);
        }
    }
}
