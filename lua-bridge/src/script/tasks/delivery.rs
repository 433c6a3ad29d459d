//! Delivers the inbox's notices: work that came up where there was no token, as in a `Drop`, or
//! while its coroutine could not be resumed. Also ends every task when the `Env` closes.

use super::coroutines::{
    close_coroutine, close_task, forget_coroutine, push_coroutine, wake_coroutine,
};
use super::state::{Inbox, Notice, inbox_of, task_state};
use crate::vm::{Lua, report_failure, timed};

/// How many generations of notices one delivery handles. Tasks can drop each other's completions
/// for ever, and the host must get control back.
const ROUNDS: usize = 64;

impl Lua {
    /// Delivers now what a drop could not: fails the wait of each dropped
    /// [`Completion`](crate::Completion), and tells the host of each dropped
    /// [`Pending`](crate::Pending). Otherwise that happens before the host's next call into Lua
    /// returns.
    ///
    /// Returns whether all is delivered. A very long chain, in which each delivery causes the
    /// next, takes several calls, and so does a backlog that outlasts the time limit.
    pub fn settle_waits(&mut self) -> bool {
        deliver_notices(self, true)
    }
}

/// Delivers what had to wait until the host had control.
pub(crate) fn settle_tasks(lua: &mut Lua) {
    deliver_notices(lua, false);
}

/// Cancels every task and wait, as the `Env` closes.
pub(crate) fn cancel_all_tasks(lua: &mut Lua) {
    inbox_of(lua).closing.set(true);
    let mut all = Vec::new();
    for (&address, record) in task_state(lua).records.borrow().iter() {
        all.push((record.serial, address));
        record.cancel_wait();
    }
    all.sort_unstable();
    for (_, address) in all {
        let mut lua = lua.guard();
        let thread = lua.slot(1);
        match push_coroutine(&mut lua, address) {
            Ok(true) => close_coroutine(&mut lua, thread),
            other => report_failure(&lua, other.map(drop)),
        }
        forget_coroutine(&mut lua, address);
    }
    lua.settle_waits();
}

/// Delivers within one time limit: a `fresh` one, or the rest of the last call's.
fn deliver_notices(lua: &mut Lua, fresh: bool) -> bool {
    let Some(inbox) = task_state(lua).inbox.get().cloned() else { return true };
    if lua.is_outermost() {
        // Their functions failed after they had asked to wait.
        drop(inbox.parked.take());
    }
    if inbox.backlog() > 0 && !inbox.delivering.replace(true) {
        let deliver = |lua: &mut Lua| {
            // No call is running that a `CancelHandle` could stop, so its request is reported here.
            match lua.check_time() {
                Err(stop) if fresh && lua.is_outermost() && !inbox.closing.get() => {
                    lua.report_error(&stop);
                }
                _ => (0..ROUNDS).for_each(|_| deliver_round(lua, &inbox)),
            }
        };
        let in_time = |lua: &mut Lua| timed(lua, fresh, deliver);
        lua.finally(in_time, |_| {
            inbox.delivering.set(false);
            if inbox.backlog() > 0 {
                inbox.deferred.set();
            }
        });
    }
    inbox.backlog() == 0
}

fn deliver_round(lua: &mut Lua, inbox: &Inbox) {
    for _ in 0..inbox.backlog() {
        // What is left gets the next call's time, if there is to be one.
        if lua.check_time().is_err() && !inbox.closing.get() {
            return;
        }
        let notice = inbox.notices.borrow_mut().pop_front();
        match notice {
            Some(Notice::Ended(wait)) => wake_coroutine(lua, &wait),
            Some(Notice::Cancelled(wait)) => wait.tell_host(lua),
            Some(Notice::Cancelling(task)) => close_task(lua, &task),
            None => {}
        }
    }
}
