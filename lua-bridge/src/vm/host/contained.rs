//! Drops the host's closures and data without an abort.
//!
//! One drop of ours can drop many of the host's values, and Rust aborts if a second destructor
//! panics while the first unwinds. So each value that an `Env` keeps catches its own panic.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;

use super::output::Output;
use crate::vm::calls::deferred::Panic;

const IN_DESTRUCTOR: &str = "a destructor panicked";

thread_local! {
    /// The output of the innermost [`Output::drop_quietly`] on this thread, or null.
    static REPORTS_TO: Cell<*const Output> = const { Cell::new(ptr::null()) };
}

/// A host value whose destructor's panic is reported, rather than unwound through its neighbours.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Contained<T>(ManuallyDrop<T>);

impl<T> Contained<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub fn into_inner(self) -> T {
        // SAFETY: the wrapper is never dropped, so this is the value's only owner.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    #[cfg_attr(optimized, inline(always))]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Contained<T> {
    #[cfg_attr(optimized, inline(always))]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        // SAFETY: this is the value's last use.
        contain(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

/// Runs a host value's destructor as [`Contained`] does.
#[inline]
pub fn contain(destroy: impl FnOnce()) {
    catch_unwind(AssertUnwindSafe(destroy)).unwrap_or_else(report_or_resume);
}

#[cold]
fn report_or_resume(panic: Panic) {
    // SAFETY: `drop_quietly` borrows the output for as long as it is named here.
    match unsafe { REPORTS_TO.get().as_ref() } {
        Some(output) => output.report_panic(IN_DESTRUCTOR, panic),
        None if std::thread::panicking() => Output::default().report_panic(IN_DESTRUCTOR, panic),
        None => resume_unwind(panic),
    }
}

impl Output {
    /// Drops a host value where no caller could take a panic, and reports each as an error.
    pub(in crate::vm) fn drop_quietly<T>(&self, value: T) {
        let outer = REPORTS_TO.replace(self);
        let outcome = catch_unwind(AssertUnwindSafe(|| drop(value)));
        REPORTS_TO.set(outer);
        outcome.unwrap_or_else(|panic| self.report_panic(IN_DESTRUCTOR, panic));
    }
}
