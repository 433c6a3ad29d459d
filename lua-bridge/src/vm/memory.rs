//! The allocator, and the memory limit.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::pool::Pool;
use super::{Contained, Lua};
use crate::error::{Error, Result};

/// What `malloc` gives, and so what a host's allocator is asked for.
const ALIGN: usize = 16;

/// Where an `Env`'s memory comes from, and how much of it is in use. The first five fields are
/// `BridgeMemory` in `vendor/patch/limits/luabridge_limits.h`, by which the collector paces itself.
#[repr(C)]
pub(crate) struct Memory {
    used: Cell<usize>,
    /// The part of `used` that Lua's values hold on the host's heap.
    host: Cell<usize>,
    limit: Cell<usize>,
    /// What the collector asks for beyond the limit, so that finalizers can run.
    overdraft: Cell<usize>,
    markings: Cell<usize>,
    refusals: Cell<usize>,
    custom: Option<Contained<Box<dyn GlobalAlloc>>>,
    pool: Option<Pool>,
}

impl Memory {
    /// A debug build has no pool, so that memory checkers see every `free`.
    pub(crate) fn new(custom: Option<Box<dyn GlobalAlloc>>) -> Self {
        Self {
            used: Cell::new(0),
            host: Cell::new(0),
            limit: Cell::new(usize::MAX),
            overdraft: Cell::new(0),
            markings: Cell::new(0),
            refusals: Cell::new(0),
            pool: (custom.is_none() && !cfg!(debug_assertions)).then(Pool::default),
            custom: custom.map(Contained::new),
        }
    }

    /// Grows with each failed allocation.
    pub(super) fn refusals(&self) -> usize {
        self.refusals.get()
    }

    #[inline(always)]
    pub(super) fn allows(&self, more: usize) -> bool {
        more <= self.limit.get().saturating_sub(self.used.get())
    }

    fn allows_with_overdraft(&self, more: usize) -> bool {
        more <= self
            .limit
            .get()
            .saturating_add(self.overdraft.get())
            .saturating_sub(self.used.get())
    }

    #[cold]
    fn refuse(&self) -> *mut c_void {
        self.refusals.set(self.refusals.get().wrapping_add(1));
        ptr::null_mut()
    }
}

#[inline(never)]
unsafe fn resize_custom(
    custom: &dyn GlobalAlloc,
    block: *mut u8,
    old: usize,
    new: usize,
) -> *mut u8 {
    let (Ok(before), Ok(after)) =
        (Layout::from_size_align(old, ALIGN), Layout::from_size_align(new, ALIGN))
    else {
        return ptr::null_mut();
    };
    // SAFETY: Lua passes back the block and the size that this allocator gave it.
    let resize = || unsafe {
        match (block.is_null(), new) {
            (true, 0) => ptr::null_mut(),
            (true, _) => custom.alloc(after),
            (false, 0) => {
                custom.dealloc(block, before);
                ptr::null_mut()
            }
            (false, _) => custom.realloc(block, before, new),
        }
    };
    catch_unwind(AssertUnwindSafe(resize)).unwrap_or_else(|panic| {
        super::failure::discard(panic);
        ptr::null_mut()
    })
}

/// Lua's `lua_Alloc`. `memory` is the `Env`'s [`Memory`].
pub(super) unsafe extern "C-unwind" fn allocate(
    memory: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: the owner frees `Memory` after `lua_close`, and `block` came from here.
    unsafe {
        let memory = &*memory.cast::<Memory>();
        if let Some(pool) = &memory.pool {
            if block.is_null() {
                if Pool::serves(new)
                    && memory.allows(new)
                    && let Some(block) = pool.take_ready(new)
                {
                    memory.used.set(memory.used.get() + new);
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

/// A block's size says whether it is the pool's or `malloc`'s. The pool's pages stay within `limit`.
unsafe fn resize_pooled(
    (pool, limit): (&Pool, usize),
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
            (None, Some(pool)) => resize_pooled((pool, memory.limit.get()), block, old, new),
            (None, None) => resize_plainly(block, new),
        };
        if resized.is_null() && new != 0 {
            return memory.refuse();
        }
        memory.used.set(memory.used.get() - old + new);
        resized
    }
}

impl Lua {
    /// The bytes that Lua has allocated, and those that the bridge holds for values Lua owns.
    pub fn used_memory(&self) -> usize {
        self.vm().memory.used.get()
    }

    /// A number that stays the same for as long as no weak reference is cleared, if the VM tells.
    pub(crate) fn collection_count(&self) -> Option<usize> {
        Some(self.vm().memory.markings.get()).filter(|&count| count > 0)
    }

    /// Sets or lifts the limit on [`used_memory`](Self::used_memory). Past it, allocations fail
    /// with [`ErrorKind::Memory`](crate::ErrorKind::Memory).
    pub fn set_memory_limit(&mut self, bytes: Option<usize>) {
        self.vm().memory.limit.set(bytes.unwrap_or(usize::MAX));
        self.add_debt(0);
    }

    #[inline(always)]
    pub(crate) fn has_memory_limit(&self) -> bool {
        self.vm().memory.limit.get() != usize::MAX
    }

    /// Runs cleanup that must finish even if the `Env` is full. What it allocates must be bounded.
    pub(crate) fn despite_limit<R>(&mut self, body: impl FnOnce(&mut Lua) -> R) -> R {
        let limit = self.vm().memory.limit.replace(usize::MAX);
        self.finally(body, |lua| lua.set_memory_limit(Some(limit)))
    }

    /// Fails unless this many more bytes fit under the limit. May run finalizers.
    #[inline]
    pub(crate) fn make_room(&mut self, bytes: usize) -> Result<()> {
        if self.vm().memory.allows(bytes) { Ok(()) } else { self.collect_for(bytes) }
    }

    #[cold]
    fn collect_for(&mut self, bytes: usize) -> Result<()> {
        // The second collection frees what the first one has finalized.
        for _ in 0..2 {
            self.check_time()?;
            if !self.collect_in_finalizer() {
                self.collect_garbage()?;
            }
            if self.vm().memory.allows_with_overdraft(bytes) {
                return Ok(());
            }
        }
        Err(Error::memory())
    }

    /// Inside a finalizer Lua allows only an emergency collection, after which the allocator
    /// overdraws. Returns false, and does nothing, elsewhere.
    fn collect_in_finalizer(&mut self) -> bool {
        #[cfg(interrupts)]
        {
            unsafe extern "C" {
                fn luabridge_collect(state: super::State) -> std::ffi::c_int;
            }
            // SAFETY: the first call only asks. An emergency collection raises and runs nothing.
            unsafe {
                lua_sys::lua_gc(self.state(), lua_sys::LUA_GCISRUNNING) < 0
                    && luabridge_collect(self.state()) != 0
            }
        }
        #[cfg(not(interrupts))]
        false
    }

    /// Counts memory outside Lua's heap, for the limit and for the collector. May run finalizers.
    pub(crate) fn charge(&mut self, bytes: usize) -> Result<()> {
        self.make_room(bytes).map(|()| self.count_host_memory(bytes))
    }

    /// Like [`charge`](Self::charge), for memory that is there whether or not it fits.
    pub(crate) fn count_host_memory(&self, bytes: usize) {
        let memory = &self.vm().memory;
        // Only a host that overstates its sizes comes near this, and Lua's blocks must still count.
        let bytes = bytes.min((isize::MAX as usize).saturating_sub(memory.host.get()));
        memory.used.update(|used| used + bytes);
        memory.host.update(|host| host + bytes);
        if bytes > 0 {
            self.add_debt(bytes as isize);
        }
    }

    pub(crate) fn refund(&self, bytes: usize) {
        let memory = &self.vm().memory;
        let bytes = bytes.min(memory.host.get());
        memory.used.update(|used| used - bytes);
        memory.host.update(|host| host - bytes);
        if bytes > 0 {
            self.add_debt(-(bytes as isize));
        }
    }

    /// Brings the collector's next step nearer by this many bytes. With 0 it looks at the limit.
    fn add_debt(&self, _bytes: isize) {
        #[cfg(interrupts)]
        {
            unsafe extern "C" {
                fn luabridge_add_debt(state: super::State, bytes: isize);
            }
            // SAFETY: the state is open, and the call only moves a counter.
            unsafe { luabridge_add_debt(self.state(), _bytes) }
        }
    }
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
