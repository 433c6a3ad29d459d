//! Keeps the value that a script raised, for as long as its error lives.
//!
//! An error may be dropped on any thread, but the value must stay on its `Env`'s. So the error holds
//! only a ticket, whose drop tells the `Env` that the value can go.

use std::mem::take;
use std::sync::{Arc, Mutex, PoisonError};

use slab::Slab;

/// The values, each under the key of its ticket.
pub(crate) struct Tickets<T> {
    values: Slab<T>,
    returned: Returned,
}

impl<T> Default for Tickets<T> {
    fn default() -> Self {
        Self { values: Slab::new(), returned: Returned::default() }
    }
}

impl<T> Tickets<T> {
    pub fn issue(&mut self, value: T) -> Arc<Ticket> {
        Arc::new(Ticket { key: self.values.insert(value), returned: self.returned.clone() })
    }

    /// `None` for a ticket of another `Env`.
    pub fn get(&self, ticket: &Ticket) -> Option<&T> {
        self.values.get(ticket.key).filter(|_| Arc::ptr_eq(&ticket.returned, &self.returned))
    }

    /// Drops the values whose tickets are gone.
    pub fn forget_returned(&mut self) {
        if !self.values.is_empty() {
            let keys = take(&mut *self.returned.lock().unwrap_or_else(PoisonError::into_inner));
            keys.into_iter().for_each(|key| drop(self.values.remove(key)));
        }
    }
}

pub(crate) struct Ticket {
    key: usize,
    returned: Returned,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.returned.lock().unwrap_or_else(PoisonError::into_inner).push(self.key);
    }
}

/// The keys of the tickets that have been dropped.
type Returned = Arc<Mutex<Vec<usize>>>;
