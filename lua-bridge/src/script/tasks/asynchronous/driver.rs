//! The futures that scripts wait on, and the polling of them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::script::tasks::Pending;
use crate::value::{IntoLuaMulti, Returns};
use crate::vm::{Contained, Lua};

/// Hands a future's output to its script.
type Delivery = Box<dyn FnOnce(&mut Lua)>;

struct Job {
    future: Contained<Pin<Box<dyn Future<Output = Delivery>>>>,
    signal: Arc<Signal>,
}

/// The unfinished futures of an `Env`, by serial number.
#[derive(Default)]
pub(in crate::script::tasks) struct Jobs(RefCell<FxHashMap<u64, Job>>);

/// What wakers, on any thread, share with the `Env`.
#[derive(Default)]
pub(in crate::script::tasks) struct Wakeups(Mutex<Woken>);

#[derive(Default)]
struct Woken {
    jobs: VecDeque<u64>,
    /// Whoever polled the `Env` last, unless it has been woken since.
    driver: Option<Waker>,
}

impl Wakeups {
    fn lock(&self) -> MutexGuard<'_, Woken> {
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

/// The waker of one job.
struct Signal {
    job: u64,
    is_queued: AtomicBool,
    wakeups: Arc<Wakeups>,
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

impl Lua {
    /// Starts a wait that ends with a future's output, which is a `T` or a `Result<T>`. Cancelling
    /// the wait drops the future. It is first polled when the `Env` next is.
    ///
    /// This serves dynamic functions; others can simply return an [`Async`](super::Async).
    ///
    /// # Errors
    /// As for [`wait`](Self::wait).
    pub fn wait_on<T: IntoLuaMulti + 'static>(
        &mut self,
        future: impl Future<Output: Returns<Success = T>> + 'static,
    ) -> Result<Pending<T>> {
        let (pending, completion) = self.wait::<T>()?;
        let job = self.tasks().next_serial();
        completion.on_cancel(move |lua| {
            drop(lua.take_job(job));
            // That may have been the last one.
            lua.inbox().wakeups.wake_driver();
        });
        let future = Box::pin(async move {
            let outcome = future.await.into_result();
            // This is the same `Env`, and the script gets the error of a failed conversion.
            Box::new(move |lua: &mut Lua| match outcome {
                Ok(results) => _ = completion.complete(lua, results),
                Err(error) => _ = completion.fail(lua, error),
            }) as Delivery
        });
        let wakeups = self.inbox().wakeups.clone();
        let signal = Arc::new(Signal { job, is_queued: AtomicBool::new(false), wakeups });
        let future = Contained::new(future as _);
        self.tasks().jobs.0.borrow_mut().insert(job, Job { future, signal: signal.clone() });
        signal.wake();
        Ok(pending)
    }

    fn take_job(&self, job: u64) -> Option<Job> {
        self.tasks().jobs.0.borrow_mut().remove(&job)
    }

    /// Polls, once each, the futures that scripts wait on and that have been woken, and resumes the
    /// scripts of those that finish. It is ready when none is left. Only the last caller is woken.
    ///
    /// A game loop with no executor can call this each frame, with [`Waker::noop`].
    pub fn poll_futures(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let (wakeups, driver) = (self.inbox().wakeups.clone(), context.waker().clone());
        let former = wakeups.lock().driver.replace(driver);
        drop(former);
        self.settle_waits();
        let woken = wakeups.lock().jobs.len();
        for _ in 0..woken {
            let next = wakeups.lock().jobs.pop_front();
            if let Some(job) = next.and_then(|job| self.take_job(job)) {
                self.poll_job(job);
            }
        }
        match self.settle_waits() {
            true if self.tasks().jobs.0.borrow().is_empty() => return Poll::Ready(()),
            true => {}
            false => context.waker().wake_by_ref(),
        }
        Poll::Pending
    }

    fn poll_job(&mut self, mut job: Job) {
        // A swap, so that the poll sees what a waker that found the job queued has written.
        job.signal.is_queued.swap(false, Ordering::AcqRel);
        let waker = Waker::from(job.signal.clone());
        match job.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(deliver) => deliver(self),
            Poll::Pending => _ = self.tasks().jobs.0.borrow_mut().insert(job.signal.job, job),
        }
    }

    /// Runs until no script waits on a future. Dropping this cancels nothing.
    pub async fn run_futures(&mut self) {
        poll_fn(|context| self.poll_futures(context)).await;
    }

    /// Awaits any future, and meanwhile runs those that scripts wait on.
    pub async fn drive<F: IntoFuture>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future.into_future());
        poll_fn(|context| {
            let progress = future.as_mut().poll(context);
            if progress.is_pending() {
                _ = self.poll_futures(context);
            }
            progress
        })
        .await
    }
}
