//! The futures that scripts wait on, and their wakers.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use crate::vm::{Contained, Lua};

/// Hands a future's output to its script.
pub(super) type Resumption = Box<dyn FnOnce(&mut Lua)>;

pub(in crate::script::tasks) struct Job {
    pub(super) future: Contained<Pin<Box<dyn Future<Output = Resumption>>>>,
    pub(super) waker: Arc<JobWaker>,
    /// The address of the coroutine that waits.
    pub(super) thread: usize,
}

/// What wakers, on any thread, share with the `Env`.
#[derive(Default)]
pub(in crate::script::tasks) struct Wakeups(Mutex<Woken>);

impl Wakeups {
    pub(super) fn lock(&self) -> MutexGuard<'_, Woken> {
        // No change to the queue is ever half made.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wake_driver(&self) {
        let driver = self.lock().driver.take();
        if let Some(driver) = driver {
            driver.wake();
        }
    }
}

#[derive(Default)]
pub(super) struct Woken {
    /// The serials of the jobs that are to be polled.
    pub jobs: VecDeque<u64>,
    /// Whoever polled the `Env` last, unless it has been woken since.
    pub driver: Option<Waker>,
}

/// The waker of one job.
pub(super) struct JobWaker {
    pub job: u64,
    pub is_queued: AtomicBool,
    pub wakeups: Arc<Wakeups>,
}

impl Wake for JobWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::AcqRel) {
            self.wakeups.lock().jobs.push_back(self.job);
            self.wakeups.wake_driver();
        }
    }
}
