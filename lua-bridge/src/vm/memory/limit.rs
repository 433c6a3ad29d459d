//! The memory limit, and the host's bytes that count against it.

use lua_sys::*;

use crate::error::{Error, Result};
use crate::vm::{IS_GUEST, Lua, backend, require_own_vm};

impl Lua {
    /// The bytes that Lua has allocated, and those that the bridge holds for values Lua owns.
    pub fn used_memory(&self) -> usize {
        let counted = self.vm().memory.used.get();
        if !IS_GUEST {
            return counted;
        }
        // SAFETY: this only asks. Inside a finalizer the answer is negative.
        let ask = |option| usize::try_from(unsafe { lua_gc(self.state(), option) }).unwrap_or(0);
        counted + ask(LUA_GCCOUNT) * 1024 + ask(LUA_GCCOUNTB)
    }

    /// Sets or lifts the limit on [`used_memory`](Self::used_memory). Past it, allocations fail
    /// with [`ErrorKind::Memory`](crate::ErrorKind::Memory). A module gets a warning instead.
    pub fn set_memory_limit(&mut self, bytes: Option<usize>) {
        let limit = bytes.unwrap_or(usize::MAX);
        if limit != usize::MAX
            && let Err(refusal) = require_own_vm("a memory limit")
        {
            return self.warn(refusal.message());
        }
        self.vm().memory.limit.set(limit);
        // The collector paces itself by the limit.
        add_debt(self, 0);
    }
}

/// The part of [`used_memory`](Lua::used_memory) that lies on the host's heap.
pub fn host_memory(lua: &Lua) -> usize {
    lua.vm().memory.host.get()
}

/// A number that changes whenever a weak reference may have been cleared. `None` if the VM does not
/// count that.
pub fn collection_count(lua: &Lua) -> Option<usize> {
    Some(lua.vm().memory.markings.get()).filter(|&count| count > 0)
}

#[cfg_attr(optimized, inline(always))]
pub fn has_memory_limit(lua: &Lua) -> bool {
    lua.vm().memory.limit.get() != usize::MAX
}

/// Runs cleanup that must finish even if the `Env` is full. What it allocates must be bounded.
/// The collector pauses meanwhile, so that no script's finalizer runs without the limit.
pub fn despite_limit<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> R) -> R {
    let limit = lua.vm().memory.limit.replace(usize::MAX);
    lua.finally(|lua| without_collector(lua, body), |lua| lua.set_memory_limit(Some(limit)))
}

/// Runs `body` with the collector paused. Only a lack of memory then makes it run.
pub fn without_collector<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> R) -> R {
    // SAFETY: this only asks.
    let was_running = unsafe { lua_gc(lua.state(), LUA_GCISRUNNING) } > 0;
    let set_running = |lua: &Lua, option| {
        if was_running {
            // SAFETY: stopping and restarting the collector run nothing, and do not raise.
            unsafe { lua_gc(lua.state(), option) };
        }
    };
    set_running(lua, LUA_GCSTOP);
    lua.finally(body, |lua| set_running(lua, LUA_GCRESTART))
}

/// Fails unless this many more bytes fit under the limit. May run finalizers.
#[inline]
pub fn make_room(lua: &mut Lua, bytes: usize) -> Result<()> {
    if lua.vm().memory.allows(bytes) { Ok(()) } else { collect_for(lua, bytes) }
}

#[cold]
fn collect_for(lua: &mut Lua, bytes: usize) -> Result<()> {
    // The second collection frees what the first one has finalized.
    for _ in 0..2 {
        lua.check_time()?;
        if !collect_in_finalizer(lua) {
            lua.collect_garbage()?;
        }
        if lua.vm().memory.allows_with_overdraft(bytes) {
            return Ok(());
        }
    }
    Err(Error::memory())
}

/// Inside a finalizer Lua allows only an emergency collection, after which the allocator
/// overdraws. Returns false, and does nothing, elsewhere.
fn collect_in_finalizer(lua: &mut Lua) -> bool {
    let state = lua.state();
    // SAFETY: the first call only asks. An emergency collection raises and runs nothing.
    unsafe { lua_gc(state, LUA_GCISRUNNING) < 0 && backend::limits::luabridge_collect(state) != 0 }
}

/// Counts memory outside Lua's heap, for the limit and for the collector. May run finalizers.
pub fn charge(lua: &mut Lua, bytes: usize) -> Result<()> {
    make_room(lua, bytes).map(|()| count_host_memory(lua, bytes))
}

/// Like `charge`, for memory that is there whether or not it fits.
pub fn count_host_memory(lua: &Lua, bytes: usize) {
    let memory = &lua.vm().memory;
    // Only a host that overstates its sizes comes near this, and Lua's blocks must still count.
    let bytes = bytes.min((isize::MAX as usize).saturating_sub(memory.host.get()));
    memory.used.update(|used| used + bytes);
    memory.note_growth(bytes);
    memory.host.update(|host| host + bytes);
    if bytes > 0 {
        add_debt(lua, bytes as isize);
    }
}

/// Stops counting memory that was charged.
pub fn refund(lua: &Lua, bytes: usize) {
    let memory = &lua.vm().memory;
    let bytes = bytes.min(memory.host.get());
    memory.used.update(|used| used - bytes);
    memory.host.update(|host| host - bytes);
    if bytes > 0 {
        add_debt(lua, -(bytes as isize));
    }
}

fn add_debt(lua: &Lua, bytes: isize) {
    // SAFETY: the state is open, and the call only moves the collector's counter.
    unsafe { backend::limits::luabridge_add_debt(lua.state(), bytes) }
}
