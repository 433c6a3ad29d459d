//! Carries an outcome from the workers to the thread that waits for it.

use std::mem::take;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use crate::error::{Error, ErrorKind, Result};

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // No change under these locks is ever half made.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn closed_error() -> Error {
    Error::new(ErrorKind::Cancelled, "the workers are closed")
}

struct Slot<R> {
    outcome: Option<Result<R>>,
    waker: Option<Waker>,
}

/// Dropping it unused sends the error that the workers are closed.
pub(super) struct Sender<R>(Option<Arc<Mutex<Slot<R>>>>);

pub(super) struct Receiver<R>(Arc<Mutex<Slot<R>>>);

pub(super) fn channel<R>() -> (Sender<R>, Receiver<R>) {
    let slot = Arc::new(Mutex::new(Slot { outcome: None, waker: None }));
    (Sender(Some(slot.clone())), Receiver(slot))
}

impl<R> Sender<R> {
    pub fn send(mut self, outcome: Result<R>) {
        self.fill(|| outcome);
    }

    fn fill(&mut self, outcome: impl FnOnce() -> Result<R>) {
        let Some(shared) = self.0.take() else { return };
        let mut slot = lock(&shared);
        slot.outcome = Some(outcome());
        let waker = slot.waker.take();
        drop(slot);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl<R> Drop for Sender<R> {
    fn drop(&mut self) {
        self.fill(|| Err(closed_error()));
    }
}

impl<R> Receiver<R> {
    pub fn poll(&self, waker: &Waker) -> Poll<Result<R>> {
        let mut waker = Some(waker.clone());
        let mut slot = lock(&self.0);
        if let Some(outcome) = slot.outcome.take() {
            return Poll::Ready(outcome);
        }
        std::mem::swap(&mut slot.waker, &mut waker);
        Poll::Pending
    }
}

type Finish<R> = Box<dyn FnOnce(Result<Vec<R>>) + Send>;

/// Collects an outcome from each worker. When the last worker drops it, it passes on all the
/// results or the first error.
pub(super) struct Gather<R>(Mutex<Gathered<R>>);

struct Gathered<R> {
    results: Vec<Option<R>>,
    error: Option<Error>,
    finish: Option<Finish<R>>,
}

impl<R> Gather<R> {
    pub fn new(count: usize, finish: impl FnOnce(Result<Vec<R>>) + Send + 'static) -> Arc<Self> {
        let results = (0..count).map(|_| None).collect();
        Arc::new(Self(Mutex::new(Gathered {
            results,
            error: None,
            finish: Some(Box::new(finish)),
        })))
    }

    /// Gives an error back if another came first.
    pub fn record(&self, worker: usize, outcome: Result<R>) -> Result<()> {
        let mut gathered = lock(&self.0);
        match outcome {
            Ok(result) => gathered.results[worker] = Some(result),
            Err(error) if gathered.error.is_some() => return Err(error),
            Err(error) => gathered.error = Some(error),
        }
        Ok(())
    }
}

impl<R> Drop for Gather<R> {
    fn drop(&mut self) {
        let gathered = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        let results: Option<Vec<R>> = take(&mut gathered.results).into_iter().collect();
        let outcome = gathered.error.take().map_or_else(|| results.ok_or_else(closed_error), Err);
        if let Some(finish) = gathered.finish.take() {
            finish(outcome);
        }
    }
}

/// Runs a future on this thread, which sleeps whenever the future waits.
pub(super) fn block_on<F: Future>(future: F) -> F::Output {
    /// The flag keeps a wake-up even if the future itself parks, as a blocking channel does.
    struct Unpark {
        thread: Thread,
        is_woken: AtomicBool,
    }

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.is_woken.store(true, Ordering::Release);
            self.thread.unpark();
        }
    }

    let unpark = Arc::new(Unpark { thread: thread::current(), is_woken: AtomicBool::new(false) });
    let waker = Waker::from(unpark.clone());
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !unpark.is_woken.swap(false, Ordering::Acquire) {
            thread::park();
        }
    }
}
