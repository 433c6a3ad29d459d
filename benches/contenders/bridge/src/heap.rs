//! Counts the bytes on Rust's heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

thread_local!(static BYTES: Cell<usize> = const { Cell::new(0) });

fn count(added: usize, removed: usize) {
    BYTES.set(BYTES.get().wrapping_add(added).wrapping_sub(removed));
}

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: `GlobalAlloc::alloc` is given a layout whose size is not zero.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        // SAFETY: `block` came from `System`, through this allocator, with `layout`.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        // SAFETY: `block` came from `System` with `layout`, and `GlobalAlloc` bounds `size`.
        unsafe { System.realloc(block, layout, size) }
    }
}

/// The bytes in use on this thread's Rust heap and in Lua's.
pub fn in_use(lua: &lua_bridge::Lua) -> u64 {
    (BYTES.get() + lua.used_memory()) as u64
}
