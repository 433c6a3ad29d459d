//! What the handles and the workers share: the queue, and who is free to take from it.
//!
//! No job is assigned ahead of time. A worker takes one when it is free, so a slow script holds up
//! only the calls that have started in its own `Env`.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::job::{Job, Ticket, Work};
use super::oneshot::{Sender, closed_error, lock};
use super::queue::Queue;
use crate::error::{Error, Result};
use crate::vm::CancelHandle;

pub(super) struct Pool {
    pub threads: usize,
    next_serial: AtomicU64,
    /// It changes under the lock, but running scripts read it without.
    is_closed: AtomicBool,
    state: Mutex<State>,
}

struct State {
    queue: Queue,
    call_limit: usize,
    mailboxes: Vec<Mailbox>,
    /// How many workers have started, and not yet closed their `Env`.
    alive: usize,
    /// The replies of `Workers::close`.
    closers: Vec<Sender<()>>,
    /// Why the pool has closed, unless the host asked for that.
    failure: Option<Error>,
}

/// What other threads know of one worker, and leave for it.
#[derive(Default)]
struct Mailbox {
    /// It is here while the worker is idle, and nobody has woken it.
    waker: Option<Waker>,
    interrupt: Option<CancelHandle>,
    /// How many of its calls were waiting when its last turn ended.
    calls: usize,
    /// The jobs of `Workers::run_each`.
    jobs: BTreeMap<u64, Job>,
    /// The serials of its calls whose replies have been dropped.
    cancelled: Vec<u64>,
}

impl Mailbox {
    /// Has a running script look whether it is cancelled. Gives the waker of an idle worker.
    fn alert(&mut self) -> Option<Waker> {
        if let Some(interrupt) = &self.interrupt {
            interrupt.recheck();
        }
        self.waker.take()
    }
}

impl State {
    /// If a job is queued, picks the idle worker with the fewest calls to be woken for it.
    fn pick_worker(&mut self) -> Option<Waker> {
        if self.queue.is_empty() {
            return None;
        }
        let mailboxes = self.mailboxes.iter_mut();
        let free = mailboxes.filter(|it| it.waker.is_some() && it.calls < self.call_limit);
        free.min_by_key(|it| it.calls)?.waker.take()
    }
}

/// What a worker is to do next.
pub(super) struct Turn {
    pub cancelled: Vec<u64>,
    pub job: Option<Job>,
}

fn wake(wakers: impl IntoIterator<Item = Option<Waker>>) {
    wakers.into_iter().flatten().for_each(Waker::wake);
}

/// The handles' side.
impl Pool {
    pub fn new(threads: usize, queue_limit: usize, call_limit: usize) -> Arc<Self> {
        let state = State {
            queue: Queue::new(queue_limit),
            call_limit,
            mailboxes: (0..threads).map(|_| Mailbox::default()).collect(),
            alive: 0,
            closers: Vec::new(),
            failure: None,
        };
        let (next_serial, is_closed) = Default::default();
        Arc::new(Self { threads, next_serial, is_closed, state: Mutex::new(state) })
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    pub fn new_ticket(&self) -> Arc<Ticket> {
        Ticket::new(self.next_serial.fetch_add(1, Ordering::Relaxed))
    }

    fn check_open(&self, state: &State) -> Result<()> {
        match self.is_closed() {
            true => Err(state.failure.clone().unwrap_or_else(closed_error)),
            false => Ok(()),
        }
    }

    /// Queues a job. If the queue is full, gives it back, and wakes `waker` once it has a place.
    pub fn submit(&self, job: Job, waker: &Waker) -> Result<Option<Job>> {
        let waker = waker.clone();
        let mut state = lock(&self.state);
        self.check_open(&state)?;
        if let Err(job) = state.queue.push(job) {
            let former = state.queue.wait_for_room(job.ticket.serial, waker);
            drop((state, former));
            return Ok(Some(job));
        }
        let worker = state.pick_worker();
        drop(state);
        wake([worker]);
        Ok(None)
    }

    /// Gives each worker its own job, ahead of the queue.
    pub fn submit_to_each(&self, ticket: &Arc<Ticket>, works: Vec<Work>) -> Result<()> {
        let mut state = lock(&self.state);
        self.check_open(&state)?;
        let mut workers = Vec::new();
        for (mailbox, work) in state.mailboxes.iter_mut().zip(works) {
            mailbox.jobs.insert(ticket.serial, Job { ticket: ticket.clone(), work });
            workers.push(mailbox.waker.take());
        }
        drop(state);
        wake(workers);
        Ok(())
    }

    /// Cancels what was given to `submit`, wherever it has got to.
    pub fn cancel(&self, ticket: &Ticket) {
        ticket.cancel();
        let mut state = lock(&self.state);
        let removed = state.queue.remove(ticket.serial);
        let next_in_line = state.queue.reserve_next();
        let worker = ticket.worker.get().and_then(|&worker| {
            state.mailboxes[worker].cancelled.push(ticket.serial);
            state.mailboxes[worker].alert()
        });
        drop(state);
        wake([next_in_line, worker]);
        drop(removed);
    }

    /// Cancels what was given to `submit_to_each`.
    pub fn cancel_in_each(&self, ticket: &Ticket) {
        ticket.cancel();
        let mut state = lock(&self.state);
        let (removed, workers): (Vec<_>, Vec<_>) = state
            .mailboxes
            .iter_mut()
            .map(|it| (it.jobs.remove(&ticket.serial), it.alert()))
            .unzip();
        drop(state);
        wake(workers);
        drop(removed);
    }

    /// Cancels every job, and tells the workers to close their `Env`s.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        self.is_closed.store(true, Ordering::Release);
        let queue = take(&mut state.queue);
        let (jobs, workers): (Vec<_>, Vec<_>) =
            state.mailboxes.iter_mut().map(|it| (take(&mut it.jobs), it.alert())).unzip();
        drop(state);
        wake(workers);
        queue.discard();
        drop(jobs);
    }

    /// Answers once every worker has closed its `Env`.
    pub fn notify_when_closed(&self, sender: Sender<()>) {
        lock(&self.state).closers.push(sender);
        self.answer_closers();
    }

    fn answer_closers(&self) {
        let mut state = lock(&self.state);
        if state.alive == 0 {
            let (closers, failure) = (take(&mut state.closers), state.failure.clone());
            drop(state);
            closers.into_iter().for_each(|it| it.send(failure.clone().map_or(Ok(()), Err)));
        }
    }
}

/// The workers' side.
impl Pool {
    pub fn worker_started(&self) {
        lock(&self.state).alive += 1;
    }

    /// The pool closes with its first worker, since `run_each` could no longer reach every `Env`.
    pub fn worker_ended(&self, outcome: Result<()>) {
        let mut state = lock(&self.state);
        state.alive -= 1;
        if state.failure.is_none() {
            state.failure = outcome.err();
        }
        drop(state);
        self.close();
        self.answer_closers();
    }

    pub fn set_interrupt(&self, worker: usize, interrupt: CancelHandle) {
        lock(&self.state).mailboxes[worker].interrupt = Some(interrupt);
    }

    /// Marks a worker as busy, and gives it at most one job. `None` once the pool is closed.
    pub fn begin_turn(&self, worker: usize) -> Option<Turn> {
        let mut state = lock(&self.state);
        if self.is_closed() {
            return None;
        }
        let State { queue, call_limit, mailboxes, .. } = &mut *state;
        let mailbox = &mut mailboxes[worker];
        let (own_waker, cancelled) = (mailbox.waker.take(), take(&mut mailbox.cancelled));
        let mut job = mailbox.jobs.pop_first().map(|(_, job)| job);
        if job.is_none() && mailbox.calls < *call_limit {
            job = queue.pop().inspect(|job| _ = job.ticket.worker.set(worker));
        }
        // This worker may have been woken for a job that it has left in the queue.
        let wakers = [queue.reserve_next(), state.pick_worker()];
        drop((state, own_waker));
        wake(wakers);
        Some(Turn { cancelled, job })
    }

    /// Returns whether the worker has more to do. If not, `waker` is woken when it has.
    pub fn end_turn(&self, worker: usize, calls: usize, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut state = lock(&self.state);
        let can_take_job = calls < state.call_limit && !state.queue.is_empty();
        let mailbox = &mut state.mailboxes[worker];
        mailbox.calls = calls;
        let has_mail = !mailbox.jobs.is_empty() || !mailbox.cancelled.is_empty();
        let has_more = can_take_job || has_mail || self.is_closed();
        if !has_more {
            mailbox.waker = Some(waker);
        }
        has_more
    }
}
