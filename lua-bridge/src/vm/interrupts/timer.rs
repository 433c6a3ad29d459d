//! The one thread that tells each timed `Env` when to look at its clock.
//!
//! An `Env` asks for one tick at a time, and asks again when it has taken that. An idle `Env` never
//! takes its tick, so it costs nothing, and the thread sleeps when all are idle.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use super::clock::Clock;
use super::signals::{Signals, TICK};

const PERIOD: Duration = Duration::from_millis(2);

enum Status {
    Absent,
    /// It has not reported yet. Where threads cannot be made, it never does.
    Starting,
    Running(Thread),
}

struct Timer {
    status: Status,
    waiting: Vec<Arc<Signals>>,
}

static TIMER: Mutex<Timer> = Mutex::new(Timer { status: Status::Absent, waiting: Vec::new() });

fn lock() -> MutexGuard<'static, Timer> {
    TIMER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Timer {
    /// Returns whether anyone was waiting.
    fn tick(&mut self) -> bool {
        self.waiting.iter().for_each(|signals| signals.set(TICK));
        // Read afterwards, so that a call which began without its tick began before this.
        let now = Clock::Wall.now();
        self.waiting.drain(..).map(|signals| signals.ticked_at.store(now, Relaxed)).count() > 0
    }
}

fn serve() {
    lock().status = Status::Running(thread::current());
    loop {
        thread::sleep(PERIOD);
        let was_wanted = lock().tick();
        if !was_wanted {
            thread::park();
        }
    }
}

/// Takes a tick, asks for the next if `wants_more`, and returns when this one came. While no
/// thread runs the tick stays, so that the `Env` looks at its clock at every check.
pub(super) fn take_tick(signals: &Arc<Signals>, wants_more: bool) -> u64 {
    #[cfg(all(unix, not(target_family = "wasm")))]
    fork::prepare();
    let mut timer = lock();
    match &timer.status {
        _ if !wants_more => _ = signals.clear(TICK),
        Status::Running(thread) => {
            signals.clear(TICK);
            // This makes a system call only if the thread is parked.
            thread.unpark();
            timer.waiting.push(signals.clone());
        }
        Status::Starting => {}
        Status::Absent => {
            timer.status = Status::Starting;
            // With a size, `spawn` does not read the environment, whose lock a fork may leave held.
            let builder = thread::Builder::new().name("lua-time-limit".into());
            _ = builder.stack_size(256 * 1024).spawn(serve);
        }
    }
    signals.ticked_at.load(Relaxed)
}

/// A forked child has no timer thread. These handlers leave it with the lock free and every tick
/// that was asked for, so that the first `Env` to run there starts a new thread.
#[cfg(all(unix, not(target_family = "wasm")))]
mod fork {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::MutexGuard;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::{Status, Timer, lock};

    type Held = Option<ManuallyDrop<MutexGuard<'static, Timer>>>;

    thread_local! {
        static HELD: Cell<Held> = const { Cell::new(None) };
    }

    extern "C" fn before() {
        HELD.set(HELD.take().or_else(|| Some(ManuallyDrop::new(lock()))));
    }

    extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        if let Some(mut timer) = HELD.take().map(ManuallyDrop::into_inner) {
            timer.tick();
            timer.status = Status::Absent;
        }
    }

    /// Threads that race here register the handlers twice, which is harmless. A `Once` could be
    /// left half done in a child.
    pub fn prepare() {
        static IS_DONE: AtomicBool = AtomicBool::new(false);
        if !IS_DONE.load(Relaxed)
        // SAFETY: the handlers are plain functions that take this module's lock and give it back.
            && unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) } == 0
        {
            IS_DONE.store(true, Relaxed);
        }
    }
}
