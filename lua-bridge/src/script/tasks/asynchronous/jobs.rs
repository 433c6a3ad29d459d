//! The futures that scripts wait on, and their wakers.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use rustc_hash::FxHashMap;

use crate::vm::{Contained, Lua};

/// Hands a future's output to its script.
pub(super) type Delivery = Box<dyn FnOnce(&mut Lua)>;

pub(super) struct Job {
    pub future: Contained<Pin<Box<dyn Future<Output = Delivery>>>>,
    pub signal: Arc<Signal>,
}

/// The unfinished futures of an `Env`, by serial number.
#[derive(Default)]
pub(in crate::script::tasks) struct Jobs(pub(super) RefCell<FxHashMap<u64, Job>>);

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
pub(crate) struct Woken {
    pub jobs: VecDeque<u64>,
    /// Whoever polled the `Env` last, unless it has been woken since.
    pub driver: Option<Waker>,
}

/// The waker of one job.
pub(super) struct Signal {
    pub job: u64,
    pub is_queued: AtomicBool,
    pub wakeups: Arc<Wakeups>,
}

impl Wake for Signal {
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
