//! The script's end of a wait: a host function that suspends its caller.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::inbox::Notice;
use super::records::Record;
use super::wait::{Phase, Wait, cannot_yield};
use crate::error::{Error, Result};
use crate::reflect::{FunctionDef, ParamBuffer};
use crate::value::sealed::{Out, Sealed};
use crate::value::{Exit, IntoLuaMulti, Shape, Value, Variadic};
use crate::vm::{Lua, Pause, StackIndex, State, Suspender};

/// The right to suspend a coroutine in a wait. Dropping it unused cancels the wait.
pub(super) struct Ticket(Rc<Wait>);

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if self.0.phase.get() == Phase::Starting {
            self.0.cancel();
            self.0.inbox.post(Notice::Cancelled(self.0.clone()));
        }
    }
}

/// What a latent function returns, to suspend its caller until the host has a `T`.
///
/// It comes from [`Lua::wait`], and must be the only result of the function that called that.
/// Anywhere else it is an error. Dropping it cancels the wait.
#[must_use = "return this from the latent function; dropping it cancels the wait"]
pub struct Pending<T> {
    pub(super) ticket: Ticket,
    results: PhantomData<fn() -> T>,
}

impl<T> Pending<T> {
    #[inline]
    pub(super) fn new(wait: Rc<Wait>) -> Self {
        Self { ticket: Ticket(wait), results: PhantomData }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pending").field(&self.ticket.0.phase.get()).finish()
    }
}

impl<T> Sealed<Out> for Pending<T> {}

impl<T: IntoLuaMulti> IntoLuaMulti for Pending<T> {
    const LATENT: bool = true;

    fn shapes(all: &mut Vec<Shape>) {
        T::shapes(all);
    }

    fn push_all(self, _: &mut Lua) -> Result<()> {
        Err(not_alone("a Pending"))
    }

    #[inline]
    unsafe fn finish_all(self, state: State) -> Exit {
        // SAFETY: the caller's promise; the ticket moves into the closure.
        unsafe { wait_for(state, |_| Ok(self.ticket)) }
    }
}

#[cold]
pub(super) fn not_alone(what: &str) -> Error {
    Error::usage(format!("{what} must be the only result of a host function, with no outs"))
}

#[cold]
fn misplaced() -> Error {
    Error::usage("this Pending was made by another call")
}

/// Ends the running callback by waiting.
///
/// # Safety
/// As for `guarded`.
#[inline(always)]
pub(super) unsafe fn wait_for(
    state: State,
    ticket: impl FnOnce(&mut Lua) -> Result<Ticket>,
) -> Exit {
    // SAFETY: the caller's promise, and `begin` checks that the coroutine can yield.
    Exit(unsafe { Wait::suspend(state, |lua| ticket(lua).and_then(|it| begin(lua, it))) })
}

#[inline]
fn begin(lua: &mut Lua, ticket: Ticket) -> Result<Pause> {
    let wait = &ticket.0;
    wait.inbox.check(lua, "Pending")?;
    if !lua.can_yield() {
        return Err(cannot_yield());
    }
    if !wait.is_from(lua) {
        return Err(misplaced());
    }
    lua.truncate(0);
    let mut records = lua.tasks().records.borrow_mut();
    let as_task = records.get_mut(&wait.thread).filter(|record| record.task.is_some());
    let is_doomed =
        as_task.as_ref().and_then(|it| it.task.as_ref()).is_some_and(|it| it.is_doomed());
    if !is_doomed && let Some(outcome) = wait.outcome.take() {
        drop(records);
        wait.phase.set(Phase::Over);
        return push_outcome(lua, outcome).map(Pause::Skip);
    }
    if let Some(record) = as_task {
        wait.phase.set(if is_doomed { Phase::Cancelled } else { Phase::Waiting });
        record.wait = Some(wait.clone());
        return Ok(Pause::Bare);
    }
    drop(records);
    begin_outside_task(lua, wait)
}

#[inline(never)]
fn begin_outside_task(lua: &mut Lua, wait: &Rc<Wait>) -> Result<Pause> {
    lua.push_sentinel()?;
    lua.push_running_thread()?;
    let thread = Some(lua.pop_ref()?);
    // A finalizer may have completed it during those allocations.
    if let Some(outcome) = wait.outcome.take() {
        wait.phase.set(Phase::Over);
        return push_outcome(lua, outcome).map(Pause::Skip);
    }
    wait.phase.set(Phase::Waiting);
    let serial = lua.tasks().next_serial();
    let record = Record { thread, task: None, wait: Some(wait.clone()), serial };
    let stale = lua.tasks().records.borrow_mut().insert(wait.thread, record);
    drop(stale);
    Ok(Pause::Watched)
}

fn push_outcome(lua: &mut Lua, outcome: Result<Variadic<Value>>) -> Result<usize> {
    let results = outcome?;
    let count = results.len();
    results.push_all(lua).map(|()| count)
}

impl Suspender for Wait {
    #[inline]
    fn poll(lua: &mut Lua, first: StackIndex) -> Result<Option<usize>> {
        let has_results = lua.light_userdata_at(first) == Some(lua.results_mark());
        let mut records = lua.tasks().records.borrow_mut();
        let Some(record) = records.get_mut(&lua.running_thread()) else { return Ok(None) };
        // A script's resume has no mark, so its values never pass for results.
        let mut stored = None;
        let Some(wait) = record.wait.take_if(|wait| {
            stored = wait.is_waiting().then(|| wait.outcome.take()).flatten();
            wait.is_waiting() && (has_results || stored.is_some())
        }) else {
            return Ok(None);
        };
        if record.task.is_none() {
            records.remove(&wait.thread);
        }
        drop(records);
        wait.phase.set(Phase::Over);
        match stored {
            Some(outcome) => push_outcome(lua, outcome).map(Some),
            None => Ok(Some(lua.stack_height() - first.get())),
        }
    }
}

impl ParamBuffer<'_> {
    /// Makes the dynamic function that was given this buffer wait, once it returns `Ok`. Its results
    /// are then those of the [`Completion`](super::Completion), and the buffer's are ignored.
    pub fn suspend<T>(&mut self, pending: Pending<T>) {
        unsafe fn wait_for_parked(state: State) -> Exit {
            let take = |lua: &mut Lua| {
                let mut parked = lua.inbox().parked.borrow_mut();
                let index = parked.iter().rposition(|ticket| ticket.0.is_from(lua));
                index.map(|index| parked.remove(index)).ok_or_else(misplaced)
            };
            // SAFETY: the caller's promise.
            unsafe { wait_for(state, take) }
        }
        let inbox = pending.ticket.0.inbox.clone();
        if !inbox.closing.get() {
            inbox.parked.borrow_mut().push(pending.ticket);
        }
        self.suspension = Some(wait_for_parked);
    }
}

impl FunctionDef {
    /// Declares that a dynamic function calls [`ParamBuffer::suspend`], for stubs and inspection.
    /// A Rust function that returns a [`Pending`] needs no such mark.
    pub fn latent(mut self) -> Self {
        self.is_latent = true;
        self
    }
}
