//! The bounded queue of jobs that no worker has taken yet.
//!
//! A reply that finds it full keeps its job, and leaves only a waker here. Each place that comes
//! free is reserved for the reply that has waited longest, so that newcomers cannot starve it.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use super::job::Job;

/// All is keyed by the ticket's serial, so that a cancelled call leaves at once.
#[derive(Default)]
pub(super) struct Queue {
    limit: usize,
    jobs: BTreeMap<u64, Job>,
    /// The replies that have been given a place, and have not been polled since.
    reserved: BTreeSet<u64>,
    waiting: BTreeMap<u64, Waker>,
}

impl Queue {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    fn has_room(&self) -> bool {
        self.jobs.len() + self.reserved.len() < self.limit
    }

    /// Gives the job back if there is no place for it.
    pub fn push(&mut self, job: Job) -> Result<(), Job> {
        let serial = job.ticket.serial;
        if !self.reserved.remove(&serial) && !self.has_room() {
            return Err(job);
        }
        self.jobs.insert(serial, job);
        Ok(())
    }

    /// Joins the line for a place, and gives the waker that this one replaces.
    pub fn wait_for_room(&mut self, serial: u64, waker: Waker) -> Option<Waker> {
        self.waiting.insert(serial, waker)
    }

    /// Takes the oldest job. [`reserve_next`](Self::reserve_next) must follow.
    pub fn pop(&mut self) -> Option<Job> {
        self.jobs.pop_first().map(|(_, job)| job)
    }

    /// Takes out whatever a reply has here. [`reserve_next`](Self::reserve_next) must follow.
    pub fn remove(&mut self, serial: u64) -> (Option<Job>, Option<Waker>) {
        self.reserved.remove(&serial);
        (self.jobs.remove(&serial), self.waiting.remove(&serial))
    }

    /// Gives a free place to the first reply in line, which is to be woken.
    pub fn reserve_next(&mut self) -> Option<Waker> {
        let (serial, waker) = self.has_room().then(|| self.waiting.pop_first())??;
        self.reserved.insert(serial);
        Some(waker)
    }

    /// Drops the jobs, which fails their replies, and wakes the replies in line.
    pub fn discard(self) {
        self.waiting.into_values().for_each(Waker::wake);
    }
}
