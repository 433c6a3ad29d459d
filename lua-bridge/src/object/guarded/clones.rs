//! Tells the `Env`s' clones of a counted pointer from the host's.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::locks::Guard;

/// How many clones of each pointer all `Env`s hold. Without this, two would each take the other's
/// for the host's, and keep the object for ever.
static HELD_BY_ENVS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn held_by_envs() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    HELD_BY_ENVS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An `Env`'s hold on a guard. If that has a counted pointer, the pointer counts as the `Env`'s.
pub(super) struct EnvClone(Rc<Guard>);

impl EnvClone {
    pub fn new(guard: Rc<Guard>) -> Self {
        if let Some((address, _)) = guard.source().count() {
            *held_by_envs().entry(address).or_default() += 1;
        }
        Self(guard)
    }

    pub fn guard(&self) -> &Rc<Guard> {
        &self.0
    }
}

impl Drop for EnvClone {
    fn drop(&mut self) {
        let Some((address, _)) = self.0.source().count() else { return };
        let mut all = held_by_envs();
        match all.get_mut(&address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = all.remove(&address),
        }
    }
}

/// Whether a guard has a counted pointer, with a clone that is no `Env`'s.
pub(super) fn is_shared(guard: &Guard) -> bool {
    let held = held_by_envs();
    guard.source().count().is_some_and(|(address, count)| Some(&count) > held.get(&address))
}
