//! The work that a reply sends to a worker.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::oneshot::{Gather, Sender};
use crate::error::Result;
use crate::script::{Task, run_cancellable, start_supervised};
use crate::value::{FromLuaMulti, Function, IntoLuaMulti};
use crate::vm::{CancelCheck, Lua, report_failure};

/// What a reply shares with its jobs.
pub(super) struct Ticket {
    /// Rises in the order that the replies were first polled.
    pub serial: u64,
    /// The worker that took the job from the queue.
    pub worker: OnceLock<usize>,
    is_cancelled: AtomicBool,
}

impl Ticket {
    pub fn new(serial: u64) -> Arc<Self> {
        Arc::new(Self { serial, worker: OnceLock::new(), is_cancelled: AtomicBool::new(false) })
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Release);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Acquire)
    }
}

/// What the worker gives to the work that it starts.
pub(super) struct Start {
    pub serial: u64,
    pub is_cancelled: CancelCheck,
    /// Where a call leaves its serial when it ends.
    pub ended: Rc<RefCell<Vec<u64>>>,
}

/// It sends its own outcome. A call gives its task, which may still be waiting.
pub(super) type Work = Box<dyn FnOnce(&mut Lua, Start) -> Option<Task> + Send>;

pub(super) struct Job {
    pub ticket: Arc<Ticket>,
    pub work: Work,
}

/// The work of `Workers::run`.
pub(super) fn closure<R: Send + 'static>(
    body: impl FnOnce(&mut Lua) -> Result<R> + Send + 'static,
    sender: Sender<R>,
) -> Work {
    Box::new(move |lua, start| {
        sender.send(run_cancellable(lua, &start.is_cancelled, body).and_then(|outcome| outcome));
        None
    })
}

/// The work of `Workers::run_each`, for each of `count` workers.
pub(super) fn closure_for_each<R: Send + 'static>(
    count: usize,
    body: impl Fn(&mut Lua) -> Result<R> + Send + Sync + 'static,
    sender: Sender<Vec<R>>,
) -> Vec<Work> {
    let (body, gather) = (Arc::new(body), Gather::new(count, |outcome| sender.send(outcome)));
    let for_worker = |worker| -> Work {
        let (body, gather) = (body.clone(), gather.clone());
        Box::new(move |lua, start| {
            let outcome = run_cancellable(lua, &start.is_cancelled, |lua| body(lua));
            let recorded = gather.record(worker, outcome.and_then(|outcome| outcome));
            if !(start.is_cancelled)() {
                report_failure(lua, recorded);
            }
            None
        })
    };
    (0..count).map(for_worker).collect()
}

/// The work of `Workers::call_with`.
pub(super) fn call<A: IntoLuaMulti, R: FromLuaMulti + Send + 'static>(
    prepare: impl FnOnce(&mut Lua) -> Result<(Function, A)> + Send + 'static,
    sender: Sender<R>,
) -> Work {
    Box::new(move |lua, Start { serial, is_cancelled, ended }| {
        start_supervised(lua, is_cancelled, prepare, move |outcome| {
            ended.borrow_mut().push(serial);
            sender.send(outcome);
        })
    })
}
