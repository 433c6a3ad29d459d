//! Sets the running call aside while the debugger works.

use std::time::Duration;

use super::clock::{Clock, nanoseconds};
use super::signals::{STOP, TICK};
use super::{Interrupts, Reason, timer};
use crate::vm::Lua;

impl Interrupts {
    /// Heeds only the debugger's own limit. A request to cancel waits for the call that it meant.
    pub(super) fn poll_aside(&self, until: u64) -> bool {
        if self.signals.bits() & TICK != 0 {
            timer::take_tick(&self.signals, true);
            if Clock::Wall.now() >= until {
                self.stop(Reason::TimeLimit);
            }
        }
        self.is_stopping()
    }
}

/// Runs `body` under a time limit of its own, also in an `Env` that has none. Meanwhile the running
/// call's time stands still, and the error or panic that it is raising is kept safe. That call must
/// not be stopping.
pub fn set_aside<R>(lua: &mut Lua, limit: Duration, body: impl FnOnce(&mut Lua) -> R) -> R {
    let (vm, until) = (lua.vm(), Clock::Wall.now().saturating_add(nanoseconds(limit)));
    let (error, trace) = (vm.failures.in_flight.take(), vm.failures.trace.take());
    let panic = vm.deferred.take_panic();
    let outer = vm.interrupts.aside_until.replace(Some(until));
    let (was_in_call, used) =
        (vm.interrupts.in_call.replace(true), vm.interrupts.deadline.suspend());
    vm.interrupts.signals.set(TICK);
    lua.finally(body, |lua| {
        let (vm, interrupts) = (lua.vm(), &lua.vm().interrupts);
        interrupts.reason.take();
        interrupts.trace.take();
        interrupts.signals.clear(STOP);
        interrupts.aside_until.set(outer);
        interrupts.in_call.set(was_in_call);
        interrupts.deadline.resume(used);
        // The call's own tick may have been taken.
        interrupts.signals.set(TICK);
        vm.failures.trace.replace(trace);
        drop(vm.failures.in_flight.replace(error));
        panic.into_iter().for_each(|panic| vm.deferred.keep_panic(panic));
    })
}
