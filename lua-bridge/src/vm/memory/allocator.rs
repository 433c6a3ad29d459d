//! Lua's allocator, which counts the bytes in use.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::pool::Pool;
use crate::vm::calls::deferred::drop_panic;
use crate::vm::host::contained::Contained;

/// What `malloc` gives, and so what a host's allocator is asked for.
const ALIGN: usize = 16;

/// Where an `Env`'s memory comes from, and how much of it is in use. The first five fields are
/// `BridgeMemory` in `vendor/patch/limits/luabridge_limits.h`, by which the collector paces itself.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Memory {
    pub(super) used: Cell<usize>,
    /// The part of `used` that Lua's values hold on the host's heap.
    pub(super) host: Cell<usize>,
    pub(super) limit: Cell<usize>,
    /// What the collector asks for beyond the limit, so that finalizers can run.
    overdraft: Cell<usize>,
    /// The collector counts here each time that it may clear weak references.
    pub(super) markings: Cell<usize>,
    refusals: Cell<usize>,
    #[cfg(feature = "profiler")]
    pub(in crate::vm) allocated: Cell<usize>,
    custom: Option<Contained<Box<dyn GlobalAlloc>>>,
    pool: Option<Pool>,
}

impl Memory {
    /// A debug build has no pool, so that memory checkers see every `free`.
    pub(crate) fn new(custom: Option<Box<dyn GlobalAlloc>>) -> Self {
        let pool = (custom.is_none() && !cfg!(debug_assertions)).then(Pool::default);
        let custom = custom.map(Contained::new);
        Self { limit: Cell::new(usize::MAX), custom, pool, ..Self::default() }
    }

    /// Grows with each failed allocation.
    pub(in crate::vm) fn refusals(&self) -> usize {
        self.refusals.get()
    }

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn allows(&self, more: usize) -> bool {
        more <= self.limit.get().saturating_sub(self.used.get())
    }

    /// Adds to the profiler's count of all allocations.
    #[cfg_attr(optimized, inline(always))]
    pub(super) fn note_growth(&self, _bytes: usize) {
        #[cfg(feature = "profiler")]
        self.allocated.set(self.allocated.get().wrapping_add(_bytes));
    }

    pub(super) fn allows_with_overdraft(&self, more: usize) -> bool {
        let limit = self.limit.get().saturating_add(self.overdraft.get());
        more <= limit.saturating_sub(self.used.get())
    }

    #[cold]
    fn refuse(&self) -> *mut c_void {
        self.refusals.set(self.refusals.get().wrapping_add(1));
        ptr::null_mut()
    }
}

/// Lua's `lua_Alloc`. `memory` is the `Env`'s [`Memory`].
pub unsafe extern "C-unwind" fn allocate(
    memory: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: `OwnedState` frees `Memory` only after `lua_close`, and Lua passes back a block with
    // the size that it was given.
    unsafe {
        let memory = &*memory.cast::<Memory>();
        if let Some(pool) = &memory.pool {
            if block.is_null() {
                if Pool::serves(new)
                    && memory.allows(new)
                    && let Some(block) = pool.take_ready(new)
                {
                    memory.used.set(memory.used.get() + new);
                    memory.note_growth(new);
                    return block;
                }
            } else if new == 0 && Pool::serves(old) {
                memory.used.set(memory.used.get() - old);
                pool.give(block, old);
                return ptr::null_mut();
            }
        }
        resize(memory, block, old, new)
    }
}

#[inline(never)]
unsafe fn resize(memory: &Memory, block: *mut c_void, old: usize, new: usize) -> *mut c_void {
    // SAFETY: `block` is null or came from this allocator.
    unsafe {
        // For a new block, Lua passes the type of the object as its old size.
        let old = if block.is_null() { 0 } else { old };
        if new > old && !memory.allows_with_overdraft(new - old) {
            return memory.refuse();
        }
        let resized = match (&memory.custom, &memory.pool) {
            (Some(custom), _) => resize_custom(&***custom, block.cast(), old, new).cast(),
            (None, Some(pool)) => resize_pooled(pool, memory.limit.get(), block, old, new),
            (None, None) => resize_plainly(block, new),
        };
        if resized.is_null() && new != 0 {
            return memory.refuse();
        }
        memory.used.set(memory.used.get() - old + new);
        memory.note_growth(new.saturating_sub(old));
        resized
    }
}

/// A block's size says whether it is the pool's or `malloc`'s. Pages stay within `limit`.
unsafe fn resize_pooled(
    pool: &Pool,
    limit: usize,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: the block came from here with the size `old`, or is null with 0.
    unsafe {
        let moved = match (Pool::serves(old), Pool::serves(new)) {
            (false, false) => return resize_plainly(block, new),
            (true, true) if Pool::resize_in_place(block, old, new) => return block,
            (_, true) => pool.take(new, limit),
            (true, false) => resize_plainly(ptr::null_mut(), new),
        };
        if block.is_null() || (moved.is_null() && new != 0) {
            return moved;
        }
        ptr::copy_nonoverlapping(block.cast::<u8>(), moved.cast(), old.min(new));
        if Pool::serves(old) {
            pool.give(block, old)
        } else {
            libc::free(block)
        }
        moved
    }
}

/// As `realloc`, but a size of 0 frees.
unsafe fn resize_plainly(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the block is null or came from here.
    unsafe {
        match size {
            0 => libc::free(block),
            _ if block.is_null() => return libc::malloc(size),
            _ => return libc::realloc(block, size),
        }
    }
    ptr::null_mut()
}

#[inline(never)]
unsafe fn resize_custom(host: &dyn GlobalAlloc, block: *mut u8, old: usize, new: usize) -> *mut u8 {
    let (Ok(before), Ok(after)) =
        (Layout::from_size_align(old, ALIGN), Layout::from_size_align(new, ALIGN))
    else {
        return ptr::null_mut();
    };
    // SAFETY: Lua passes back the block and the size that this allocator gave it.
    let resize = || unsafe {
        match (block.is_null(), new) {
            (true, 0) => ptr::null_mut(),
            (true, _) => host.alloc(after),
            (false, 0) => {
                host.dealloc(block, before);
                ptr::null_mut()
            }
            (false, _) => host.realloc(block, before, new),
        }
    };
    catch_unwind(AssertUnwindSafe(resize)).unwrap_or_else(|panic| {
        drop_panic(panic);
        ptr::null_mut()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_between_the_pool_and_malloc() {
        let sizes = [1, 16, 17, 200, 256, 257, 5000];
        let memory = Memory { pool: Some(Pool::default()), ..Memory::new(None) };
        let data = ptr::from_ref(&memory).cast_mut().cast();
        for (old, new) in sizes.into_iter().flat_map(|old| sizes.map(|new| (old, new))) {
            // SAFETY: each call passes the block's present size.
            unsafe {
                let block = allocate(data, ptr::null_mut(), 5, old);
                block.cast::<u8>().write_bytes(old as u8, old);
                let block = allocate(data, block, old, new);
                let kept = std::slice::from_raw_parts(block.cast::<u8>(), old.min(new));
                assert!(kept.iter().all(|&byte| byte == old as u8), "from {old} to {new}");
                assert_eq!(memory.used.get(), new);
                assert!(allocate(data, block, new, 0).is_null());
            }
        }
    }
}
