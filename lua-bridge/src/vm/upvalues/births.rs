//! Finds out which tables and functions a piece of code makes.
//!
//! Lua tells its allocator the type of each new object, and the block's address is the object's.
//! The recording allocator has the usual one's user data, so either can free any block at any time.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};

use lua_sys::*;
use rustc_hash::FxHashSet;

use crate::vm::{Lua, memory};

struct Recording {
    /// The allocator's user data, which tells the `Env`s of one thread apart.
    env: *mut c_void,
    born: FxHashSet<usize>,
}

thread_local! {
    /// The innermost is last.
    static RECORDINGS: RefCell<Vec<Recording>> = const { RefCell::new(Vec::new()) };
}

/// Runs `body` on this thread's recordings, unless the thread is ending.
fn with_recordings<R>(body: impl FnOnce(&mut Vec<Recording>) -> R) -> Option<R> {
    RECORDINGS.try_with(|recordings| body(&mut recordings.borrow_mut())).ok()
}

unsafe extern "C-unwind" fn allocate_and_record(
    env: *mut c_void,
    block: *mut c_void,
    size_or_type: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: Lua passes what it would pass to the usual allocator.
    let new_block = unsafe { memory::allocate(env, block, size_or_type, new_size) };
    with_recordings(|recordings| {
        let mut ours = recordings.iter_mut().filter(|recording| recording.env == env);
        if new_size == 0 {
            ours.for_each(|recording| _ = recording.born.remove(&block.addr()));
        } else if block.is_null()
            && !new_block.is_null()
            && matches!(size_or_type as c_int, LUA_TTABLE | LUA_TFUNCTION)
            && let Some(innermost) = ours.next_back()
        {
            innermost.born.insert(new_block.addr());
        }
    });
    new_block
}

impl Lua {
    /// Runs `body`, and returns the addresses of the tables and functions that were made meanwhile,
    /// less those of a nested recording.
    pub(crate) fn record_births<R>(
        &mut self,
        body: impl FnOnce(&mut Lua) -> R,
    ) -> (R, FxHashSet<usize>) {
        let mut env = std::ptr::null_mut();
        // SAFETY: the state is open, and both allocators manage the same blocks.
        let previous = unsafe {
            let previous = lua_getallocf(self.state(), &mut env);
            lua_setallocf(self.state(), Some(allocate_and_record), env);
            previous
        };
        with_recordings(|all| all.push(Recording { env, born: FxHashSet::default() }));
        let mut born = None;
        let result = self.finally(body, |lua| {
            // SAFETY: as above.
            unsafe { lua_setallocf(lua.state(), previous, env) };
            born = with_recordings(|all| {
                let innermost = all.iter().rposition(|recording| recording.env == env)?;
                Some(all.remove(innermost).born)
            });
        });
        (result, born.flatten().unwrap_or_default())
    }
}
