//! Breaks a `__call` chain from outside.
//!
//! Lua follows such a chain inside one instruction, in quadratic time, with no hook and, if the
//! stack is large already, no allocation. At each link it reads which name to look up. So when a
//! call is overdue, one thread that serves all `Env`s swaps that name for one that no table has.
//! The chain ends in an error, and the name is put back before the call returns.
//!
//! Invariants:
//! - That one word is all that this thread touches, and only between `set` and `clear`. Unlike a
//!   coroutine, it lives as long as the state.
//! - Lua, compiled apart from us, reads the word with one aligned load, and either value is valid.
//!   It does not cache the absence of `__call`, so nothing outlasts the swap.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use lua_sys::internal::{self as vm, TString};

use super::{CancelHandle, clock};
use crate::error::{Error, Result};
use crate::vm::State;

/// The place of `__call` among the names of the metamethods; only `__close` follows it.
const CALL: usize = 23;
const INTERVAL: Duration = Duration::from_millis(5);

/// A name that no table has. A lookup reads only a name's tag and hash, and compares its address.
struct Decoy(TString);

// SAFETY: nothing writes to it, and its pointers are null.
unsafe impl Sync for Decoy {}

// SAFETY: the fields are integers and raw pointers.
static DECOY: Decoy = Decoy(TString { tt: vm::LUA_VSHRSTR as u8, ..unsafe { std::mem::zeroed() } });

/// The thread, and the alarms that it serves.
struct Keeper {
    thread: Option<Thread>,
    alarms: Vec<Weak<Mutex<Wiring>>>,
}

static KEEPER: Mutex<Keeper> = Mutex::new(Keeper { thread: None, alarms: Vec::new() });

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Wiring {
    name: *mut *mut TString,
    original: *mut TString,
    cancel: CancelHandle,
    deadline: Option<u64>,
    /// It was set since the last round, so it will probably be set again soon.
    used: bool,
    rang: bool,
}

// SAFETY: the pointers are used as the invariants say, under the mutex.
unsafe impl Send for Wiring {}

impl Wiring {
    /// Rings if that is due, and returns whether another round is needed.
    fn check(&mut self) -> bool {
        let used = std::mem::take(&mut self.used);
        let Some(deadline) = self.deadline else { return used };
        if clock::now() >= deadline || self.cancel.heed() {
            self.rang = true;
            let decoy = (&raw const DECOY.0).cast_mut();
            // SAFETY: the alarm is set, so the state is open.
            unsafe { AtomicPtr::from_ptr(self.name) }.store(decoy, Relaxed);
        }
        true
    }
}

fn keep() {
    loop {
        let mut busy = false;
        lock(&KEEPER)
            .alarms
            .retain(|alarm| alarm.upgrade().map(|wiring| busy |= lock(&wiring).check()).is_some());
        if busy { thread::sleep(INTERVAL) } else { thread::park() }
    }
}

pub(super) struct Alarm {
    wiring: Arc<Mutex<Wiring>>,
    keeper: Thread,
}

impl Alarm {
    /// # Safety
    /// The state is open, and stays so whenever the alarm is set.
    pub unsafe fn new(state: State, cancel: CancelHandle) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (name, original) = unsafe {
            let name = &raw mut (*(*state.cast::<vm::lua_State>()).l_G).tmname[CALL];
            (name, *name)
        };
        let wiring = Wiring { name, original, cancel, deadline: None, used: false, rang: false };
        let wiring = Arc::new(Mutex::new(wiring));
        let Keeper { thread, alarms } = &mut *lock(&KEEPER);
        let keeper = match thread {
            Some(thread) => thread,
            None => {
                let spawned = thread::Builder::new().name("lua-time-limit".into()).spawn(keep);
                let spawned = spawned.map_err(|error| Error::from(error).context("time limit"))?;
                thread.insert(spawned.thread().clone())
            }
        };
        alarms.push(Arc::downgrade(&wiring));
        Ok(Self { wiring, keeper: keeper.clone() })
    }

    pub fn set(&self, deadline: u64) {
        let mut wiring = lock(&self.wiring);
        wiring.deadline = Some(deadline);
        if !std::mem::replace(&mut wiring.used, true) {
            self.keeper.unpark();
        }
    }

    /// Turns the alarm off, and returns whether it rang.
    pub fn clear(&self) -> bool {
        let mut wiring = lock(&self.wiring);
        wiring.deadline = None;
        if wiring.rang {
            // SAFETY: it rang while it was set, so the state is open.
            unsafe { AtomicPtr::from_ptr(wiring.name) }.store(wiring.original, Relaxed);
        }
        std::mem::take(&mut wiring.rang)
    }
}
