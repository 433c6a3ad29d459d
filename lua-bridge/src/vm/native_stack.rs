//! Keeps Lua from overflowing the native stack.
//!
//! Lua limits its nested C calls to 200 but does not count bytes, and alone may use 512 KiB.
//! Every entry into Lua therefore needs `RESERVE` free bytes, and moves to a fresh segment if the
//! thread has fewer. Endless recursion then always ends in Lua's own "C stack overflow".
//!
//! An `Env` with a clock keeps its range empty: every entry takes the slow path, which runs it.

use std::cell::Cell;

use super::Lua;

const RESERVE: usize = 640 * 1024;
const SEGMENT: usize = 2 * 1024 * 1024;

/// The addresses at which the stack is known to have its reserve.
#[derive(Default)]
pub(super) struct RoomyRange {
    low: Cell<usize>,
    len: Cell<usize>,
}

impl RoomyRange {
    /// Sends the next entry down the slow path.
    pub(super) fn forget(&self) {
        self.len.set(0);
    }
}

#[inline(always)]
fn stack_address() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

impl Lua {
    /// Runs `body`, which enters Lua or recurses, with enough native stack.
    #[inline(always)]
    pub(crate) fn enter<R>(&mut self, body: impl FnOnce(&mut Lua) -> R) -> R {
        let range = &self.vm().roomy;
        if stack_address().wrapping_sub(range.low.get()) < range.len.get() {
            body(self)
        } else {
            self.enter_slowly(body)
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly<R>(&mut self, body: impl FnOnce(&mut Lua) -> R) -> R {
        let (mut body, mut result) = (Some(body), None);
        self.enter_timed(&mut |lua| result = body.take().map(|body| body(lua)));
        result.expect("`enter_timed` runs its body")
    }

    fn enter_timed(&mut self, body: &mut dyn FnMut(&mut Lua)) {
        self.timed(true, |lua| lua.find_room(body));
        self.flag_stop();
    }

    fn find_room(&mut self, body: &mut dyn FnMut(&mut Lua)) {
        // The callers' frames lie a little above this one.
        const CALLERS: usize = 4096;
        // Where the limit is unknown, so is the room, and a segment would not tell it either.
        let Some(remaining) = stacker::remaining_stack() else { return body(self) };
        match remaining.checked_sub(RESERVE) {
            // Far more than any thread has: this is a fiber's stack, whose size is unknown.
            Some(spare) if spare < 1 << 30 => {
                let range = &self.vm().roomy;
                range.low.set(stack_address() - spare);
                range.len.set(if self.vm().watch.is_on() { 0 } else { spare + CALLERS });
                body(self);
            }
            _ => self
                .finally(|lua| stacker::grow(SEGMENT, || body(lua)), |lua| lua.vm().roomy.forget()),
        }
    }
}

/// Like [`Lua::enter`], for when there is no token.
pub(super) fn with_reserve(body: impl FnOnce()) {
    stacker::maybe_grow(RESERVE, SEGMENT, body);
}
