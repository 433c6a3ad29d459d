//! Tells the `Env`s' clones of a counted pointer from the host's.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::locks::Guard;

/// How many clones of one pointer all `Env`s hold.
#[derive(Clone, Copy, Default)]
struct Held {
    all: usize,
    leftovers: usize,
}

/// By address. Without this, two `Env`s would each take the other's clone for the host's, and keep
/// the object for ever.
static HELD_BY_ENVS: Mutex<BTreeMap<usize, Held>> = Mutex::new(BTreeMap::new());

fn held_by_envs() -> MutexGuard<'static, BTreeMap<usize, Held>> {
    HELD_BY_ENVS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An `Env`'s hold on a guard. If that has a counted pointer, the pointer counts as the `Env`'s.
pub(super) struct EnvClone {
    guard: Rc<Guard>,
    /// What it has added to its pointer's counts.
    share: Held,
}

impl EnvClone {
    pub fn new(guard: Rc<Guard>) -> Self {
        change_held(&guard, |held| held.all += 1);
        Self { guard, share: Held { all: 1, leftovers: 0 } }
    }

    pub fn guard(&self) -> &Rc<Guard> {
        &self.guard
    }

    /// Notes, once, that its object is released.
    pub fn retire(&mut self) {
        change_held(&self.guard, |held| held.leftovers += 1);
        self.share.leftovers = 1;
    }

    fn withdraw_from(&mut self, held: &mut Held) {
        let share = std::mem::take(&mut self.share);
        *held = Held { all: held.all - share.all, leftovers: held.leftovers - share.leftovers };
    }
}

impl Drop for EnvClone {
    fn drop(&mut self) {
        if self.share.all > 0 {
            change_held(&self.guard.clone(), |held| self.withdraw_from(held));
        }
    }
}

/// Drops each clone of whose pointer some `Env` has another, and so runs no destructor of the host's.
/// It is one step, so of two `Env`s that close at once, just one is left with the chain they share.
pub(super) fn drop_duplicates<T>(all: &mut Vec<T>, clone_of: fn(&mut T) -> &mut EnvClone) {
    let mut by_address = held_by_envs();
    all.retain_mut(|item| {
        let clone = clone_of(item);
        match clone.guard.source().count().and_then(|(address, _)| by_address.get_mut(&address)) {
            Some(held) if held.all > 1 => {
                clone.withdraw_from(held);
                false
            }
            _ => true,
        }
    });
}

fn change_held(guard: &Guard, change: impl FnOnce(&mut Held)) {
    let Some((address, _)) = guard.source().count() else { return };
    let mut by_address = held_by_envs();
    let held = by_address.entry(address).or_default();
    change(held);
    if held.all == 0 {
        by_address.remove(&address);
    }
}

/// Whether a guard has a counted pointer, with a clone that is no `Env`'s.
pub(super) fn is_shared(guard: &Guard) -> bool {
    has_more_clones(guard, |held| held.all)
}

/// Like [`is_shared`], but a live object counts too: another `Env`'s, or one of another pointer type.
pub(super) fn is_in_use(guard: &Guard) -> bool {
    has_more_clones(guard, |held| held.leftovers)
}

fn has_more_clones(guard: &Guard, than: fn(Held) -> usize) -> bool {
    let by_address = held_by_envs();
    let held = |address| by_address.get(&address).copied().unwrap_or_default();
    guard.source().count().is_some_and(|(address, count)| count > than(held(address)))
}
