//! Keeps a value for as long as an error names it. An error may end on any thread.

use std::sync::{Arc, Mutex, PoisonError};

use slab::Slab;

type Returned = Arc<Mutex<Vec<usize>>>;

/// Names one value in a [`Tickets`].
pub(crate) struct Ticket {
    key: usize,
    returned: Returned,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.returned.lock().unwrap_or_else(PoisonError::into_inner).push(self.key);
    }
}

pub(crate) struct Tickets<T> {
    values: Slab<T>,
    /// The keys of the tickets that have been dropped.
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

    /// `None` for a ticket that others issued.
    pub fn get(&self, ticket: &Ticket) -> Option<&T> {
        self.values.get(ticket.key).filter(|_| Arc::ptr_eq(&ticket.returned, &self.returned))
    }

    /// Drops the values whose tickets are gone.
    pub fn forget_returned(&mut self) {
        if !self.values.is_empty() {
            let keys =
                std::mem::take(&mut *self.returned.lock().unwrap_or_else(PoisonError::into_inner));
            keys.into_iter().for_each(|key| drop(self.values.remove(key)));
        }
    }
}
