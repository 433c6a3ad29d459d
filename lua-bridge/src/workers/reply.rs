//! The future of a request to the workers.

use std::fmt;
use std::mem::replace;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::job::{Job, Ticket, Work};
use super::oneshot::{Receiver, block_on};
use super::pool::Pool;
use super::worker::is_inside;
use crate::error::{Error, Result};

/// Keeps a pool open. The handles and the replies share one, and the workers have none.
pub(super) struct KeepOpen(pub Arc<Pool>);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// What a reply does when it is first polled.
pub(super) enum Request {
    /// Queues work for whichever worker is free.
    Any(Work),
    /// Gives work to every worker.
    Each(Vec<Work>),
    /// Starts or closes the pool.
    Control(Box<dyn FnOnce() + Send>),
}

enum Stage {
    New(Request),
    WaitingForRoom(Job),
    SentToAny(Arc<Ticket>),
    SentToEach(Arc<Ticket>),
    /// It waits for the pool to start or close.
    Controlling,
    Done,
}

/// The outcome of a request to [`Workers`](crate::Workers): await it, or [`wait`](Self::wait).
///
/// Nothing happens until it is first polled. It borrows nothing, and keeps the workers open.
///
/// Dropping it cancels the call. A queued call never starts, a running script is stopped as by a
/// time limit, and a waiting one is closed, so that its `<close>` variables run.
#[must_use = "a reply does nothing until you await it or call `wait`"]
pub struct Reply<R> {
    stage: Stage,
    receiver: Receiver<R>,
    fails_if_full: bool,
    pool: Arc<KeepOpen>,
}

impl<R> Reply<R> {
    pub(super) fn new(pool: Arc<KeepOpen>, request: Request, receiver: Receiver<R>) -> Self {
        Self { stage: Stage::New(request), receiver, fails_if_full: false, pool }
    }

    /// Blocks this thread until the outcome is there. It needs no executor.
    ///
    /// # Errors
    /// The same as awaiting gives.
    pub fn wait(self) -> Result<R> {
        block_on(self)
    }

    /// Makes the call fail with [`Limit`](crate::ErrorKind::Limit) if the queue is full, rather
    /// than wait for room.
    ///
    /// Only `call`, `call_with` and `run` use the queue. Any other reply then fails with
    /// [`Usage`](crate::ErrorKind::Usage).
    pub fn fail_if_full(mut self) -> Self {
        self.fails_if_full = true;
        self
    }

    /// Sends the request, if that is still to do and there is room for it.
    fn send(&mut self, waker: &Waker) -> Result<()> {
        let pool = &self.pool.0;
        if is_inside(pool) {
            return Err(Error::usage("an Env cannot wait for its own workers, which may deadlock"));
        }
        let submit = |job: Job| {
            let ticket = job.ticket.clone();
            let refused = pool.submit(job, waker)?;
            Ok::<_, Error>(refused.map_or(Stage::SentToAny(ticket), Stage::WaitingForRoom))
        };
        self.stage = match replace(&mut self.stage, Stage::Done) {
            Stage::New(Request::Any(work)) => submit(Job { ticket: pool.new_ticket(), work })?,
            Stage::WaitingForRoom(job) => submit(job)?,
            Stage::New(_) if self.fails_if_full => {
                return Err(Error::usage("`fail_if_full` needs a request that uses the queue"));
            }
            Stage::New(Request::Each(works)) => {
                let ticket = pool.new_ticket();
                pool.submit_to_each(&ticket, works)?;
                Stage::SentToEach(ticket)
            }
            Stage::New(Request::Control(action)) => {
                action();
                Stage::Controlling
            }
            Stage::Done => return Err(Error::usage("this reply has given its outcome already")),
            sent => sent,
        };
        match self.stage {
            Stage::WaitingForRoom(_) if self.fails_if_full => {
                Err(Error::limit("the workers' queue is full"))
            }
            _ => Ok(()),
        }
    }

    fn cancel(&mut self) {
        match replace(&mut self.stage, Stage::Done) {
            Stage::WaitingForRoom(Job { ticket, .. }) | Stage::SentToAny(ticket) => {
                self.pool.0.cancel(&ticket);
            }
            Stage::SentToEach(ticket) => self.pool.0.cancel_in_each(&ticket),
            Stage::New(_) | Stage::Controlling | Stage::Done => {}
        }
    }
}

impl<R> Future for Reply<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        if let Err(error) = self.send(context.waker()) {
            self.cancel();
            return Poll::Ready(Err(error));
        }
        let outcome = self.receiver.poll(context.waker());
        if outcome.is_ready() {
            self.stage = Stage::Done;
        }
        outcome
    }
}

impl<R> Drop for Reply<R> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<R> fmt::Debug for Reply<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
