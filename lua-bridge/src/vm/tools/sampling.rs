//! The profiler's samples: when the VM takes one, and what is running then.

use std::ffi::{c_int, c_void};

use super::{Alarm, Record, active_threads, host_name_of, main_thread, observe, patch_functions};
use crate::state::take_sample;
use crate::vm::interrupts::signals::{EACH_INSTRUCTION, SAMPLE};
use crate::vm::{Lua, State};

type Take = unsafe extern "C" fn(State, c_int);

patch_functions! {
    fn luabridge_set_sampler(state: State, take: Option<Take>);
    fn luabridge_sample(state: State);
    fn luabridge_collecting_in(state: State) -> *const c_void;
    fn luabridge_push_last_leaf(onto: State, state: State);
}

/// When the VM takes samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Never,
    /// Once each time that a [`sample_alarm`] has rung.
    OnAlarm,
    /// After every instruction.
    Always,
}

/// `require_tools` must have passed.
pub fn set_pace(lua: &Lua, pace: Pace) {
    let signals = &lua.vm().interrupts.signals;
    match pace {
        Pace::Always => signals.set(SAMPLE | EACH_INSTRUCTION),
        _ => _ = signals.clear(SAMPLE | EACH_INSTRUCTION),
    }
    // SAFETY: the thread is alive, and the callback suits any thread of its `Env`.
    unsafe { luabridge_set_sampler(lua.state(), (pace != Pace::Never).then_some(take)) };
}

/// All the bytes that were ever allocated, on Lua's heap or for Lua on the host's. It wraps around.
pub fn bytes_allocated(lua: &Lua) -> usize {
    lua.vm().memory.allocated.get()
}

/// Asks for a sample.
pub fn sample_alarm(lua: &Lua) -> Alarm {
    Alarm::new(lua, SAMPLE)
}

/// For the checks within Lua's own long loops.
pub(in crate::vm) fn sample_if_due(lua: &Lua) {
    if lua.vm().interrupts.signals.bits() & SAMPLE != 0 {
        // SAFETY: the thread is alive, and this only reads.
        unsafe { luabridge_sample(lua.state()) }
    }
}

unsafe extern "C" fn take(state: State, running: c_int) {
    use Running::{Caller, Debugger, Innermost, Leaf};
    let running = [Innermost, Caller, Leaf, Debugger][running as usize];
    let take = |lua: &Lua| {
        let signals = &lua.vm().interrupts.signals;
        if signals.bits() & EACH_INSTRUCTION == 0 {
            signals.clear(SAMPLE);
        }
        take_sample(lua, Sample { lua, running });
    };
    // SAFETY: the VM passes a live thread.
    unsafe { observe(state, take) }
}

/// What has been running since the last sample.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Running {
    Innermost,
    /// The innermost call is only starting.
    Caller,
    /// A leaf that the innermost call has called, and that has just returned.
    Leaf,
    Debugger,
}

/// One entry of a sample's stack.
pub enum Entry<'a> {
    Call(Record<'a>),
    /// A host function that ran with no frame, by its name if it has one.
    Leaf(Option<String>),
    Collector,
    /// The start of the coroutine at this address.
    Coroutine(usize),
}

/// What was running at one moment.
pub struct Sample<'a> {
    lua: &'a Lua,
    running: Running,
}

impl<'a> Sample<'a> {
    /// The stack, innermost first, through all coroutines that have resumed one another. It is
    /// empty for the debugger's own work.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        let (lua, running) = (self.lua, self.running);
        // SAFETY: the thread is alive, and the VM says `Leaf` only if that remembers one.
        let push_leaf = |spare| unsafe { luabridge_push_last_leaf(spare, lua.state()) };
        let leaf = (running == Running::Leaf).then(|| Entry::Leaf(host_name_of(lua, push_leaf)));
        // SAFETY: the thread is alive.
        let collecting_in = unsafe { luabridge_collecting_in(lua.state()) }.addr();
        let main = main_thread(lua);
        let calls = active_threads(lua).flat_map(move |calls| {
            let start = (calls.address() != main).then(|| Entry::Coroutine(calls.address()));
            calls.walk().map(Entry::Call).chain(start)
        });
        let calls = calls.skip((running == Running::Caller).into());
        let mut collector = (collecting_in != 0).then_some(Entry::Collector);
        let mut calls = calls.peekable();
        // The collector stands inside the call that it has interrupted, or alone under the host.
        let stack = std::iter::from_fn(move || match calls.peek() {
            Some(Entry::Call(call)) if call.i_ci.addr() != collecting_in => calls.next(),
            Some(Entry::Coroutine(_)) => calls.next(),
            _ => collector.take().or_else(|| calls.next()),
        });
        leaf.into_iter().chain(stack).filter(move |_| running != Running::Debugger)
    }
}
