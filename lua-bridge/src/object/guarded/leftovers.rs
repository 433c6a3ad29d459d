//! Drops a closing `Env`'s counted pointers without recursion.
//!
//! A script can link any number of them into a chain, and Rust would drop that link inside link. But
//! the `Env` has a clone of each link, so it lets go of one only once no other points to it.

use std::cell::RefCell;
use std::rc::Rc;

use super::locks::Guard;
use crate::vm::Contained;

/// The guards of released objects whose pointer had other clones.
#[derive(Default)]
pub(super) struct Leftovers(RefCell<Vec<Contained<Rc<Guard>>>>);

impl Leftovers {
    pub fn add(&self, guard: Rc<Guard>) {
        self.0.borrow_mut().push(Contained::new(guard));
    }
}

pub(super) fn has_clones(guard: &Guard) -> bool {
    guard.source().count().is_some_and(|(_, count)| count > 1)
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        // A chain that was linked in order, either way, takes two passes. A shuffled one takes time
        // that is quadratic in its length, so past this many steps the rest is leaked.
        const MOST_STEPS: usize = 100_000_000;
        let (mut all, mut steps) = (self.0.take(), 0);
        while steps < MOST_STEPS {
            let before = all.len();
            all.retain(|guard| has_clones(guard));
            if all.len() == before {
                // The host or a cycle holds each of the rest, so dropping these frees none.
                return;
            }
            all.reverse();
            steps += before;
        }
        std::mem::forget(all);
    }
}
