//! One worker: a thread, its `Env`, and the future that serves the pool there.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use rustc_hash::FxHashMap;

use super::job::{Job, Start};
use super::oneshot::Gather;
use super::pool::{Pool, Turn};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::script::{Task, report_panics};
use crate::vm::{
    CancelCheck, Clock, catch_panic, enable_interrupts, report_failure, with_cancel_check,
};

/// After this many turns, the executor gets time for its timers, its I/O and its other tasks.
const TURNS_PER_POLL: usize = 32;

pub(super) type Setup = Arc<dyn Fn() -> Result<Env> + Send + Sync>;
pub(super) type Executor =
    Arc<dyn Fn(Pin<Box<dyn Future<Output = ()>>>) -> Result<()> + Send + Sync>;

thread_local! {
    /// The pool whose worker is being polled on this thread. The address is only compared.
    static SERVING: Cell<*const Pool> = const { Cell::new(ptr::null()) };
}

/// Whether the caller is a closure, host function or host future in one of the pool's `Env`s.
pub(super) fn is_inside(pool: &Pool) -> bool {
    ptr::eq(SERVING.get(), pool)
}

fn inside<R>(pool: *const Pool, body: impl FnOnce() -> R) -> R {
    struct Restore(*const Pool);

    impl Drop for Restore {
        fn drop(&mut self) {
            SERVING.set(self.0);
        }
    }

    let _outer = Restore(SERVING.replace(pool));
    body()
}

/// The whole life of a worker's thread. It tells `ready` whether its `Env` could be built.
pub(super) fn run_thread(
    pool: Arc<Pool>,
    index: usize,
    setup: Setup,
    executor: Executor,
    ready: Arc<Gather<()>>,
) {
    let ready = Cell::new(Some(ready));
    // Only the first word counts. Workers fail alike, so the creator needs just one's error.
    let tell_creator = Rc::new(move |outcome| _ = ready.take().map(|it| it.record(index, outcome)));
    let has_finished = Rc::new(Cell::new(false));
    let serve = {
        let (pool, tell_creator, has_finished) =
            (pool.clone(), tell_creator.clone(), has_finished.clone());
        // The `Env` is built in the future, so that the setup can use the executor too.
        async move {
            let address = Arc::as_ptr(&pool);
            match catch_panic(move || Worker::new(pool, index, setup()?)).and_then(|it| it) {
                Ok(mut worker) => {
                    tell_creator(Ok(()));
                    poll_fn(|context| inside(address, || worker.poll(context))).await;
                    inside(address, || drop(worker));
                }
                Err(error) => tell_creator(Err(error)),
            }
            has_finished.set(true);
        }
    };
    let mut outcome = catch_panic(|| executor(Box::pin(serve))).and_then(|it| it);
    if outcome.is_ok() && !has_finished.get() {
        outcome = Err(Error::usage("the executor returned before the worker's future was done"));
    }
    tell_creator(outcome.clone());
    pool.worker_ended(outcome);
}

struct Worker {
    env: Env,
    pool: Arc<Pool>,
    index: usize,
    /// The calls that wait, by serial.
    calls: FxHashMap<u64, Task>,
    /// The serials of the calls that have ended in this turn.
    ended: Rc<RefCell<Vec<u64>>>,
    /// Stops what scripts have left running in the background.
    is_closed: CancelCheck,
}

impl Worker {
    fn new(pool: Arc<Pool>, index: usize, mut env: Env) -> Result<Self> {
        if env.cancel_handle().is_err() {
            enable_interrupts(&mut env, Clock::default())?;
        }
        pool.set_interrupt(index, env.cancel_handle()?);
        let watched = pool.clone();
        let is_closed = Rc::new(move || watched.is_closed());
        Ok(Self { env, pool, index, calls: Default::default(), ended: Rc::default(), is_closed })
    }

    /// Ready once the pool is closed.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        for _ in 0..TURNS_PER_POLL {
            let Some(Turn { cancelled, job }) = self.pool.begin_turn(self.index) else {
                return Poll::Ready(());
            };
            cancelled.into_iter().for_each(|serial| self.cancel(serial));
            if let Some(job) = job {
                self.start(job);
            }
            self.drive_waits(context);
            for serial in self.ended.borrow_mut().drain(..) {
                self.calls.remove(&serial);
            }
            if !self.pool.end_turn(self.index, self.calls.len(), context.waker()) {
                return Poll::Pending;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    fn cancel(&mut self, serial: u64) {
        let Some(task) = self.calls.remove(&serial) else { return };
        report_panics(&mut self.env, |lua| {
            let outcome = task.cancel(lua);
            report_failure(lua, outcome);
        });
    }

    fn start(&mut self, Job { ticket, work }: Job) {
        let (serial, pool) = (ticket.serial, self.pool.clone());
        let is_cancelled = Rc::new(move || ticket.is_cancelled() || pool.is_closed());
        let start = Start { serial, is_cancelled, ended: self.ended.clone() };
        // The work catches its own panics, but not that of a result which nobody wants any more.
        report_panics(&mut self.env, |lua| {
            self.calls.extend(work(lua, start).map(|task| (serial, task)));
        });
    }

    fn drive_waits(&mut self, context: &mut Context<'_>) {
        // A panic that gets this far belongs to no call, but to a task that a script has started.
        let has_panicked = with_cancel_check(&mut self.env, Some(self.is_closed.clone()), |lua| {
            report_panics(lua, |lua| _ = lua.poll_futures(context))
        });
        if has_panicked {
            // Other futures may have been due after that one.
            context.waker().wake_by_ref();
        }
    }
}
