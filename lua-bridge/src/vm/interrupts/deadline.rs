//! When the running call's time is up.
//!
//! Most calls end between two ticks of the timer, and never read a clock. A longer call counts as
//! having begun at its first tick. So it gets its whole limit, and up to one tick more.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::clock::{Clock, nanoseconds};
use super::signals::{Signals, TICK};
use super::timer;

/// As a budget, no limit.
const ENDLESS: u64 = u64::MAX;

pub(super) struct Deadline {
    pub clock: Cell<Clock>,
    limit: Cell<Option<Duration>>,
    /// The limit in nanoseconds, for the next call and for this one.
    next_budget: Cell<u64>,
    budget: Cell<u64>,
    /// When the call began, by `clock`. It is known once a tick has come.
    began: Cell<Option<u64>>,
    /// What the wall clock and `clock` showed when the last tick was taken.
    last_look: Cell<(u64, u64)>,
    /// A tick is set, or asked for.
    is_ticking: Cell<bool>,
}

impl Default for Deadline {
    fn default() -> Self {
        Self {
            clock: Cell::default(),
            limit: Cell::new(None),
            next_budget: Cell::new(ENDLESS),
            budget: Cell::new(ENDLESS),
            began: Cell::new(None),
            last_look: Cell::default(),
            is_ticking: Cell::new(false),
        }
    }
}

impl Deadline {
    pub fn limit(&self) -> Option<Duration> {
        self.limit.get()
    }

    pub fn set_limit(&self, limit: Option<Duration>, signals: &Signals) {
        self.limit.set(limit);
        self.next_budget.set(limit.map_or(ENDLESS, nanoseconds));
        if self.next_budget.get() != ENDLESS && !self.is_ticking.replace(true) {
            signals.set(TICK);
        }
    }

    /// Gives a new call its budget.
    #[cfg_attr(optimized, inline(always))]
    pub fn renew(&self) {
        self.budget.set(self.next_budget.get());
        self.began.set(None);
    }

    /// Notes that the call has just begun. Otherwise a tick from before it would count as its
    /// start.
    pub fn begin_now(&self) {
        self.began.set(Some(self.clock.get().now()));
    }

    /// Stops the call's time, and returns what [`resume`](Self::resume) needs.
    #[cfg(feature = "debugger")]
    pub fn suspend(&self) -> u64 {
        let now = self.clock.get().now();
        self.began.get().map_or(0, |began| now.saturating_sub(began))
    }

    /// Lets a call go on that had used this much of its time.
    #[cfg(feature = "debugger")]
    pub fn resume(&self, used: u64) {
        self.began.set(Some(self.clock.get().now().saturating_sub(used)));
    }

    /// Takes a tick, and returns whether the latest call is overdue.
    pub fn take_tick(&self, signals: &Arc<Signals>) -> bool {
        let wants_more = self.budget.get().min(self.next_budget.get()) != ENDLESS;
        self.is_ticking.set(wants_more);
        let wall = Clock::Wall.now();
        let now = if self.clock.get() == Clock::Wall { wall } else { self.clock.get().now() };
        let ticked_at = timer::take_tick(signals, wants_more);
        let (last_wall, last) = self.last_look.replace((wall, now));
        // No clock has run faster than the wall clock between the last look and the tick.
        let latest_start = now.min(last + ticked_at.saturating_sub(last_wall));
        let began = self.began.get().unwrap_or(latest_start);
        self.began.set(Some(began));
        self.budget.get() != ENDLESS && now.saturating_sub(began) >= self.budget.get()
    }
}
