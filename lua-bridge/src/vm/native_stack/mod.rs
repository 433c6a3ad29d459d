//! Keeps Lua from overflowing the native stack.
//!
//! Lua limits its nested C calls to 200 but does not count bytes, and alone may use 512 KiB. Every
//! entry into Lua therefore needs `RESERVE` free bytes. With fewer it moves to a segment of our
//! own, or, if the host forbids that, leaves Lua fewer calls. Endless recursion then always ends in
//! Lua's own "C stack overflow".

mod bounds;
mod segment;

use std::cell::Cell;
use std::ops::Range;

use self::bounds::Bounds;
use super::guest::{IS_GUEST, counted};
use super::interrupts::timed;
use super::{Lua, State, VmState, backend};
use crate::error::{Error, ErrorKind, Result};

const RESERVE: usize = 640 * 1024;

/// The part of the reserve that the innermost call needs: a host function, or handling the error.
const LAST_CALL: usize = 128 * 1024;

/// What each of Lua's other calls may take.
const LEVEL: usize = (RESERVE - LAST_CALL) / 200;

/// What an entry into Lua does if it finds too little room.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::vm) enum WhenShort {
    #[default]
    Switch,
    Fail,
    /// Goes on regardless. It is only for building an `Env` that is to `Fail`: no script runs then,
    /// and the host has had no chance to say where its stack is.
    Proceed,
}

/// What an `Env` knows of the stack that it runs on.
#[derive(Default)]
pub(super) struct NativeStack {
    /// The addresses at which the stack is known to have its reserve.
    roomy: Cell<Bounds>,
    /// The size of `roomy`, or 0 to send each entry down the slow path, which starts the clock.
    admitted: Cell<usize>,
    pub when_short: Cell<WhenShort>,
    /// The stack that the host has named, and the segment that is in use.
    named: Cell<Option<Bounds>>,
    segment: Cell<Option<Bounds>>,
    /// The innermost entry has found no room for another call.
    is_exhausted: Cell<bool>,
    has_warned: Cell<bool>,
}

impl NativeStack {
    /// Sends entries down the slow path, which starts the clock.
    #[cfg_attr(optimized, inline(always))]
    pub fn divert_entries(&self) {
        self.admitted.set(0);
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn admit_entries(&self) {
        self.admitted.set(self.roomy.get().size);
    }

    #[cfg_attr(optimized, inline(always))]
    fn is_within(&self, size: usize) -> bool {
        stack_address().wrapping_sub(self.roomy.get().low) < size
    }

    fn set_roomy(&self, roomy: Bounds) {
        self.roomy.set(roomy);
        self.admit_entries();
    }
}

impl Lua {
    /// Says where the stack of the fiber is on which this `Env` runs, or with `None` forgets that.
    ///
    /// An `Env` knows only its thread's own stack. On any other it moves each call to a stack of
    /// its own, or fails if it was built to [`stay_on_stack`](crate::EnvBuilder::stay_on_stack).
    /// Naming the fiber's stack avoids both. It is a must for one that lies within the thread's.
    ///
    /// # Safety
    /// Until this is called again, whenever the `Env` is used with the stack pointer in `stack`,
    /// the part of `stack` below that is free.
    pub unsafe fn set_native_stack(&mut self, stack: Option<Range<*const u8>>) {
        let named = stack.map(|it| Bounds::between(it.start.addr(), it.end.addr()));
        self.vm().native_stack.named.set(named);
        self.vm().native_stack.set_roomy(Bounds::default());
    }
}

/// From now on, an entry into Lua that finds too little room fails, rather than switch stacks.
pub fn stay_on_stack(lua: &Lua) -> Result<()> {
    if !cfg!(interrupts) {
        return Err(Error::usage("`stay_on_stack` needs a Lua that has the patch's limits"));
    }
    lua.vm().native_stack.when_short.set(WhenShort::Fail);
    Ok(())
}

/// Runs `body`, which enters Lua, with enough native stack and under the clock.
#[cfg_attr(optimized, inline(always))]
pub fn enter<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> R) -> R {
    if IS_GUEST {
        return counted(lua, |lua| enter_slowly(lua, body));
    }
    let stack = &lua.vm().native_stack;
    if stack.is_within(stack.admitted.get()) { body(lua) } else { enter_slowly(lua, body) }
}

/// Like `enter`, for one level of a recursion in Rust, which Lua cannot end.
pub fn recurse<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
    enter(lua, |lua| match lua.vm().native_stack.is_exhausted.get() {
        true => Err(Error::new(ErrorKind::Runtime, "C stack overflow")),
        false => body(lua),
    })
}

#[cold]
#[inline(never)]
fn enter_slowly<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> R) -> R {
    let (mut body, mut result) = (Some(body), None);
    enter_timed(lua, &mut |lua| result = body.take().map(|body| body(lua)));
    result.expect("`enter_timed` runs its body")
}

fn enter_timed(lua: &mut Lua, body: &mut dyn FnMut(&mut Lua)) {
    timed(lua, true, |lua| {
        let stack = &lua.vm().native_stack;
        if stack.is_within(stack.roomy.get().size) {
            return body(lua);
        }
        let vm = std::ptr::from_ref(lua.vm());
        // SAFETY: the token's thread is running. The `Env` outlives this call, and its state is
        // only ever shared.
        unsafe { find_room(&*vm, lua.state(), false, &mut || body(lua)) };
    });
}

/// Runs `body` with the stack that Lua needs, or else leaves Lua fewer calls.
///
/// # Safety
/// `thread` is the running thread of this `Env`. `closes` says whether `body` closes the state.
#[cold]
pub unsafe fn find_room(vm: &VmState, thread: State, closes: bool, body: &mut dyn FnMut()) {
    let (stack, here) = (&vm.native_stack, stack_pointer());
    let known = [stack.segment.get(), stack.named.get()];
    let ours = known.into_iter().flatten().find(|it| it.contains(here));
    let bounds = ours.or_else(|| bounds::of_thread().filter(|it| it.contains(here)));
    let room = bounds.map_or(0, |bounds| here - bounds.low);
    match (bounds, stack.when_short.get()) {
        (Some(bounds), _) if room >= RESERVE => {
            // A stack that the host names may lie inside the thread's own.
            if ours.is_some() || stack.named.get().is_none() {
                stack.set_roomy(bounds.above(RESERVE));
            }
            body();
        }
        (_, WhenShort::Switch) if on_segment(stack, body) => {}
        // Where no stack's end is known, as on WASI, there is nothing to go by.
        (None, _) if bounds::of_thread().is_none() && stack.named.get().is_none() => body(),
        (_, WhenShort::Proceed) => body(),
        _ => {
            if bounds.is_none() && !stack.has_warned.replace(true) {
                vm.output.warn_quietly(
                    b"the Env runs on a stack of unknown size, so its calls fail: \
                      name that stack with `set_native_stack`",
                );
            }
            let levels = room.saturating_sub(LAST_CALL) / LEVEL;
            let was_exhausted = stack.is_exhausted.replace(levels == 0);
            // SAFETY: the thread is running. Lua gives its count back as it was, after an error
            // too.
            let taken = unsafe { backend::limits::luabridge_take_calls(thread, levels as i32 + 1) };
            let _restore = Restore(|| {
                stack.is_exhausted.set(was_exhausted);
                if !closes {
                    // SAFETY: the state is still open, and these calls were taken from this thread.
                    unsafe { backend::limits::luabridge_return_calls(thread, taken) }
                }
            });
            body();
        }
    }
}

/// Returns false, without running `body`, if there is no segment to be had.
fn on_segment(stack: &NativeStack, body: &mut dyn FnMut()) -> bool {
    let outer = stack.segment.get();
    let _restore = Restore(|| {
        stack.segment.set(outer);
        // The host may have named another stack meanwhile.
        stack.set_roomy(Bounds::default());
    });
    segment::run(&mut |bounds| {
        stack.segment.set(Some(bounds));
        stack.set_roomy(bounds.above(RESERVE));
        body();
    })
}

/// Runs a closure when it is dropped, and so also after a panic.
struct Restore<F: FnMut()>(F);

impl<F: FnMut()> Drop for Restore<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[cfg_attr(optimized, inline(always))]
fn stack_address() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

/// Slower than [`stack_address`], but right under a sanitizer too, which moves locals to the heap.
fn stack_pointer() -> usize {
    psm::psm_stack_information! {
        yes { psm::stack_pointer().addr() }
        no { stack_address() }
    }
}
