//! A frame in which to resume a coroutine without a protected call.

use super::*;

/// The frame that was current before [`begin_idle_frame`].
#[derive(Clone, Copy)]
pub struct Caller(*mut vm::CallInfo);

/// Moves `arguments` values to `coroutine`, and makes an empty C frame current, so that an idle
/// main thread does not look suspended. It declines if that would take any memory.
///
/// # Safety
/// `coroutine` is alive, and the values are on top. Nothing is called in the frame, nor raises,
/// before [`end_idle_frame`].
#[cfg_attr(optimized, inline(always))]
pub unsafe fn begin_idle_frame(state: State, coroutine: State, arguments: usize) -> Option<Caller> {
    /// For the frame's function, and for Lua's refusal if a script tries to resume this thread.
    const SLOTS: usize = 2;

    unsafe extern "C-unwind" fn resumer(_: State) -> c_int {
        0
    }

    // SAFETY: the spare frame and the room on both stacks are checked first. The frame is filled in
    // as Lua does for a C function.
    unsafe {
        let own = thread(state);
        let (caller, frame) = ((*own).ci, (*(*own).ci).next);
        if frame.is_null() || !has_room(state, SLOTS) || !has_room(coroutine, arguments + 1) {
            return None;
        }
        lua_sys::lua_xmove(state, coroutine, arguments as c_int);
        (*frame).func.p = (*own).top.p;
        push_function(state, Some(resumer));
        ((*frame).top.p, (*frame).nresults) = ((*caller).top.p, 0);
        // The first frame of every thread is marked as a C function's, and as nothing else.
        (*frame).callstatus = (*own).base_ci.callstatus;
        (*own).ci = frame;
        Some(Caller(caller))
    }
}

/// Leaves the frame. Its function stays on top of the caller's values.
///
/// # Safety
/// The frame that gave `caller` is current.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn end_idle_frame(state: State, caller: Caller) {
    // SAFETY: Lua frees no frame below the current one.
    unsafe { (*thread(state)).ci = caller.0 }
}
