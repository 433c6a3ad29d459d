//! The allocator of a watched `Env`: it looks at the clock, and reports large blocks to the pace.

use std::ffi::c_void;
use std::ptr;

use lua_sys::LUA_TSTRING;

use super::Watch;
use super::pace::{self, Content};
use crate::vm::{VmState, memory};

/// What a stopping call may still allocate. Lua answers each refusal with a full collection, so
/// the instruction in progress may finish if it is modest.
pub(super) const GRACE: usize = 8 * 1024;

impl Watch {
    /// Whether `block`, which is being resized, can be the running thread's stack. While that
    /// moves, the public API cannot read its calls.
    #[cfg(direct)]
    fn may_be_moving(&self, block: *mut c_void) -> bool {
        let thread = self.running.get().cast::<lua_sys::internal::lua_State>();
        // SAFETY: the running thread is alive, and this field changes only after the move.
        block == unsafe { (*thread).stack.p }.cast()
    }

    #[cfg(not(direct))]
    fn may_be_moving(&self, block: *mut c_void) -> bool {
        !block.is_null()
    }

    /// Notes the running thread's place just before its stack moves. A refusal runs no message
    /// handler, so there may be no later chance.
    #[cfg(direct)]
    fn note_place_before_move(&self) {
        use std::{iter::successors, ptr::NonNull};

        if !self.lacks_place() {
            return;
        }
        let thread = self.running.get().cast::<lua_sys::internal::lua_State>();
        // SAFETY: only `luaD_reallocstack` resizes a stack, and it has turned each call's `func`
        // into an offset in the old block, which is still whole. A traceback reads the stack
        // through `func` alone, and Lua gets its offsets back.
        unsafe {
            let stack = (*thread).stack.p;
            let calls = || {
                successors(NonNull::new((*thread).ci), |call| {
                    NonNull::new((*call.as_ptr()).previous)
                })
            };
            for call in calls().map(NonNull::as_ptr) {
                (*call).func.p = stack.byte_offset((*call).func.offset);
            }
            self.note_place(thread.cast());
            for call in calls().map(NonNull::as_ptr) {
                (*call).func.offset = (*call).func.p.byte_offset_from(stack);
            }
        }
    }

    #[cold]
    fn has_grace(&self, block: *mut c_void, more: usize) -> bool {
        if self.may_be_moving(block) {
            #[cfg(direct)]
            self.note_place_before_move();
        } else {
            self.note_place(self.running.get());
        }
        self.lenient.get()
            || self.grace.get().checked_sub(more).map(|left| self.grace.set(left)).is_some()
    }
}

/// Sees a `__call` chain coming, for the back end that has no alarm.
///
/// Such a chain doubles the stack over and over within one instruction, and each doubling takes
/// four times as long as the last. Only these moments can stop it.
#[cfg(not(direct))]
#[derive(Default)]
pub(super) struct Growth {
    /// The size and time of the last doubling, unless the hook has run since.
    pub last: std::cell::Cell<Option<(usize, u64)>>,
}

#[cfg(not(direct))]
impl Watch {
    fn foresee_doubling(&self, old: usize, new: usize) {
        /// Less than this may be noise, or the time to copy a block.
        const TELLING: u64 = 12_000_000;
        /// Lua's stacks have five slots beyond their nominal size.
        const SPARE: usize = 5 * 16;
        if new + SPARE != old.saturating_mul(2) || !self.in_call.get() {
            return;
        }
        let now = super::clock::now();
        if let Some((size, then)) = self.growth.last.replace(Some((new, now)))
            && size == old
            && now - then >= TELLING
            && now + 4 * (now - then) - TELLING > self.deadline.get()
            && self.reason.get().is_none()
        {
            self.stop(super::Reason::TimeLimit);
        }
    }
}

/// Lua's `lua_Alloc`. `vm` is the `Env`'s [`VmState`].
pub(super) unsafe extern "C-unwind" fn allocate(
    vm: *mut c_void,
    block: *mut c_void,
    old_or_type: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: the owner frees the state after `lua_close`.
    let vm = unsafe { &*vm.cast::<VmState>() };
    let (watch, old) = (&vm.watch, if block.is_null() { 0 } else { old_or_type });
    if new > old {
        #[cfg(not(direct))]
        watch.foresee_doubling(old, new);
        if watch.poll() && !watch.has_grace(block, new - old) {
            return vm.memory.refuse();
        }
    }
    let was_stack = cfg!(direct) && new >= pace::SMALL && watch.may_be_moving(block);
    // SAFETY: these are Lua's own arguments, and every block comes from this `Memory`.
    let resized =
        unsafe { memory::allocate(ptr::from_ref(&vm.memory).cast_mut().cast(), block, old, new) };
    if old.max(new) >= pace::SMALL && (new == 0 || !resized.is_null()) {
        let content = match block.is_null() {
            true if old_or_type == LUA_TSTRING as usize => Content::String,
            // Arrays grow to powers of two.
            false if new.is_multiple_of(16) && (!new.is_power_of_two() || was_stack) => {
                Content::Stack
            }
            _ => Content::Other,
        };
        let period = watch.pace.period();
        watch.pace.remove(block.addr());
        watch.pace.add(resized.addr(), pace::cost(new, content));
        // A longer period can wait for the hook. So no thread is touched while the state is freed.
        if new > old && watch.pace.period() < period {
            watch.sync_hook(watch.running.get());
        }
    }
    resized
}
