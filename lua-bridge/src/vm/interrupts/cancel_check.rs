//! Cancels one piece of work, among many that take turns in an `Env`.
//!
//! A `CancelHandle` stops whatever runs when its request arrives, which may be other work by then.
//! Here the other thread marks its own work as cancelled, and only tells the `Env` to look. The
//! `Env` then asks the check of the work that is running, so a late request stops nothing.

use std::rc::Rc;

use super::CancelCheck;
use crate::vm::Lua;

/// Runs `body`, and stops its calls once `check` says so. `None` never does.
///
/// Whoever changes the answer must then call `CancelHandle::recheck`.
pub fn with_cancel_check<R>(
    lua: &mut Lua,
    mut check: Option<CancelCheck>,
    body: impl FnOnce(&mut Lua) -> R,
) -> R {
    let outer = lua.vm().interrupts.cancel_check.take();
    // A stop unwinds every call on the stack, so inside another call both must be cancelled.
    if !lua.is_outermost() {
        let both = outer.clone().zip(check);
        check = both.map(|(outer, inner)| Rc::new(move || outer() && inner()) as CancelCheck);
    }
    install(lua, check);
    lua.finally(body, |lua| install(lua, outer))
}

fn install(lua: &Lua, check: Option<CancelCheck>) {
    let interrupts = &lua.vm().interrupts;
    interrupts.cancel_check.replace(check);
    // The request to look may have been used up while another check was in place.
    interrupts.ask_cancel_check();
}
