//! The options of a pool, and how its threads are started.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::thread;

use super::handle::Workers;
use super::oneshot::{Gather, Sender, block_on};
use super::pool::Pool;
use super::reply::{KeepOpen, Reply, Request};
use super::worker::{Executor, Setup, run_thread};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::value::Returns;

/// Configures [`Workers`].
#[derive(Clone)]
#[must_use]
pub struct WorkersBuilder {
    threads: usize,
    queue_limit: usize,
    call_limit: usize,
    executor: Executor,
}

impl Workers {
    /// Starts to configure workers.
    pub fn builder() -> WorkersBuilder {
        let executor: Executor = Arc::new(|worker| {
            block_on(worker);
            Ok(())
        });
        WorkersBuilder { threads: 1, queue_limit: 1024, call_limit: 1024, executor }
    }
}

impl WorkersBuilder {
    /// Sets how many threads there are, each with its own `Env`. The default is 1.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Limits the calls and closures that are queued for a free worker. The default is 1,024.
    ///
    /// Past it, a [`Reply`] waits for room, or [fails](Reply::fail_if_full).
    pub fn queue_limit(self, queue_limit: usize) -> Self {
        Self { queue_limit, ..self }
    }

    /// Limits the calls that have started and not ended, in each `Env`. The default is 1,024.
    ///
    /// An `Env` at the limit takes nothing from the queue. With 1, calls never interleave.
    pub fn call_limit(self, call_limit: usize) -> Self {
        Self { call_limit, ..self }
    }

    /// Runs each worker in the host's executor, so that host functions can use its timers and I/O.
    ///
    /// `block_on` is called once on each worker's thread, and must run the given future to its end.
    /// It returns `()` or a `Result<()>`. By default the thread just sleeps until it is woken.
    ///
    /// With tokio, pass `move |worker| handle.block_on(worker)`, where `handle` is the `Handle` of
    /// your runtime. If the executor fails or returns early, all the workers close.
    pub fn executor<R: Returns<Success = ()>>(
        self,
        block_on: impl Fn(Pin<Box<dyn Future<Output = ()>>>) -> R + Send + Sync + 'static,
    ) -> Self {
        Self { executor: Arc::new(move |worker| block_on(worker).into_result()), ..self }
    }

    /// Starts the threads, and calls `setup` on each to build its `Env`.
    ///
    /// Each `Env` is then made [`cancellable`](crate::EnvBuilder::cancellable), if it is not yet.
    ///
    /// # Errors
    /// If an option is 0, or a thread cannot start. Also the first error or panic of `setup` or the
    /// executor. The `Env`s that were built are then closed.
    pub fn build(self, setup: impl Fn() -> Result<Env> + Send + Sync + 'static) -> Reply<Workers> {
        let pool = Pool::new(self.threads, self.queue_limit, self.call_limit);
        let workers = Workers(Arc::new(KeepOpen(pool)));
        let started = workers.clone();
        workers.request(|sender| {
            Request::Control(Box::new(move || self.start(started, Arc::new(setup), sender)))
        })
    }

    fn start(self, workers: Workers, setup: Setup, sender: Sender<Workers>) {
        let options = [
            ("threads", self.threads),
            ("queue_limit", self.queue_limit),
            ("call_limit", self.call_limit),
        ];
        if let Some((name, _)) = options.into_iter().find(|&(_, value)| value == 0) {
            return sender.send(Err(Error::usage(format!("`{name}` must be at least 1"))));
        }
        let pool = workers.0.0.clone();
        let ready = Gather::new(self.threads, |outcome| sender.send(outcome.map(|_| workers)));
        for index in 0..self.threads {
            let run = {
                let (pool, setup) = (pool.clone(), setup.clone());
                let (executor, ready) = (self.executor.clone(), ready.clone());
                move || run_thread(pool, index, setup, executor, ready)
            };
            pool.worker_started();
            if let Err(error) = thread::Builder::new().name("lua-worker".into()).spawn(run) {
                let error = Error::from(error).context("cannot start a worker's thread");
                _ = ready.record(index, Err(error.clone()));
                return pool.worker_ended(Err(error));
            }
        }
    }
}

impl fmt::Debug for WorkersBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkersBuilder")
            .field("threads", &self.threads)
            .field("queue_limit", &self.queue_limit)
            .field("call_limit", &self.call_limit)
            .finish_non_exhaustive()
    }
}
