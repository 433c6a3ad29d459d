//! Tasks and latent functions.
//!
//! Invariants:
//! - A coroutine that is a task, or waits for the host, has one [`Record`], under its address.
//!   Whoever removes the record tells the host.
//! - Such a coroutine has the sentinel in a to-be-closed slot: a task under its body, any other in
//!   the waiting frame. So the record goes with the coroutine, whoever closes it.
//! - No `RefCell` is borrowed while Lua or a host closure runs, or while one is dropped.

#[cfg(feature = "async")]
mod asynchronous;
mod bindings;
mod inbox;
mod latent;
mod records;
mod task;
mod wait;
mod weak;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

#[cfg(feature = "async")]
pub use asynchronous::{Async, Call};
pub(crate) use bindings::install_tasks;
use inbox::Inbox;
pub use latent::Pending;
use records::Record;
pub use task::Task;
use task::TaskKey;
pub use wait::Completion;

use crate::vm::{KindId, Lua, Ref};

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct TaskState {
    /// By the address of the coroutine.
    records: RefCell<FxHashMap<usize, Record>>,
    /// The tasks that are not done, by owner and then by age.
    live: RefCell<BTreeMap<TaskKey, Task>>,
    /// Numbers the tasks and the waits.
    serial: Cell<u64>,
    inbox: OnceCell<Rc<Inbox>>,
    /// A wait that nothing else refers to, which saves the next one an allocation.
    spare: Cell<Option<Rc<wait::Wait>>>,
    sentinel: OnceCell<Ref>,
    weak: OnceCell<weak::Tables>,
    handle_kind: Cell<Option<KindId>>,
    #[cfg(feature = "async")]
    jobs: asynchronous::Jobs,
}

impl TaskState {
    fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }
}

impl Drop for TaskState {
    fn drop(&mut self) {
        if let Some(inbox) = self.inbox.get() {
            inbox.discard();
        }
    }
}

impl Lua {
    #[inline(always)]
    fn tasks(&self) -> &TaskState {
        &self.shared().script.tasks
    }
}
