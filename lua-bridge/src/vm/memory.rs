//! The allocator, and the memory limit.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::Lua;
use super::spares::Spares;
use crate::error::{Error, Result};

/// What `malloc` gives, and so what C modules may assume.
const ALIGN: usize = 16;

/// Where an `Env`'s memory comes from, and how much of it is in use.
pub(crate) struct Memory {
    used: Cell<usize>,
    limit: Cell<usize>,
    refusals: Cell<usize>,
    custom: Option<Box<dyn GlobalAlloc>>,
    /// Stays empty with a custom allocator.
    spares: Spares,
}

impl Memory {
    pub(crate) fn new(custom: Option<Box<dyn GlobalAlloc>>) -> Self {
        Self {
            used: Cell::new(0),
            limit: Cell::new(usize::MAX),
            refusals: Cell::new(0),
            spares: Spares::new(),
            custom,
        }
    }

    /// Grows with each failed allocation.
    pub(super) fn refusals(&self) -> usize {
        self.refusals.get()
    }

    #[inline(always)]
    fn allows(&self, more: usize) -> bool {
        more <= self.limit.get().saturating_sub(self.used.get())
    }

    #[cold]
    pub(super) fn refuse(&self) -> *mut c_void {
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
        if block.is_null() {
            if new != 0
                && memory.allows(new)
                && let Some(spare) = memory.spares.take(new)
            {
                memory.used.set(memory.used.get() + new);
                return spare;
            }
        } else if new == 0 && memory.custom.is_none() && memory.spares.keep(block, old) {
            memory.used.set(memory.used.get() - old);
            return ptr::null_mut();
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
        if new > old && !memory.allows(new - old) {
            return memory.refuse();
        }
        let resized = match &memory.custom {
            Some(custom) => resize_custom(&**custom, block.cast(), old, new).cast(),
            None => Spares::resize(block, new),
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

    /// Sets or lifts the limit on [`used_memory`](Self::used_memory). Past it, allocations fail
    /// with [`ErrorKind::Memory`](crate::ErrorKind::Memory).
    pub fn set_memory_limit(&mut self, bytes: Option<usize>) {
        self.vm().memory.limit.set(bytes.unwrap_or(usize::MAX));
    }

    #[inline(always)]
    pub(crate) fn has_memory_limit(&self) -> bool {
        self.vm().memory.limit.get() != usize::MAX
    }

    /// Counts memory outside Lua's heap against the limit. May run finalizers.
    pub(crate) fn charge(&mut self, bytes: usize) -> Result<()> {
        if !self.vm().memory.allows(bytes) {
            self.check_time()?;
            self.collect_garbage()?;
            if !self.vm().memory.allows(bytes) {
                return Err(Error::memory());
            }
        }
        self.vm().memory.used.set(self.used_memory() + bytes);
        Ok(())
    }

    pub(crate) fn refund(&self, bytes: usize) {
        self.vm().memory.used.set(self.used_memory() - bytes);
    }
}
