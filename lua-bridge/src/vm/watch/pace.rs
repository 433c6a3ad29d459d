//! How many instructions may run between two looks at the clock.
//!
//! One instruction can walk a whole string, table or stack. So the period halves each time that
//! the costliest live block doubles, which keeps the time between looks about the same.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

/// The period while every block is small.
pub(super) const LONGEST: u32 = 128;
/// No smaller block shortens the period.
pub(super) const SMALL: usize = 4096;
/// The nanoseconds that an instruction may take at the longest period.
const CHEAP: usize = 1 << 17;
const HALVINGS: usize = LONGEST.ilog2() as usize;

/// What a block holds, as far as the allocator can tell.
pub(super) enum Content {
    String,
    /// Or a buffer that looks like one.
    Stack,
    Other,
}

/// The nanoseconds that the worst instruction can spend on a block.
pub(super) fn cost(size: usize, content: Content) -> usize {
    /// A larger stack holds enough `<close>` variables for their calls to need watching.
    const SHALLOW: usize = 512;
    let slots = size / 16;
    match content {
        // Ordering two strings calls `strcoll` once for each zero byte.
        Content::String => size.saturating_mul(4),
        // Each link of a `__call` chain moves all the links before it, and no alarm breaks it.
        Content::Stack if !cfg!(direct) => slots.saturating_mul(slots) / 2,
        Content::Stack if slots > SHALLOW => CHEAP + slots * 2,
        _ => slots * 2,
    }
}

#[derive(Default)]
pub(super) struct Pace {
    /// For the address of each costly block, how often it halves the period.
    blocks: RefCell<FxHashMap<usize, usize>>,
    /// How many blocks there are for each number of halvings.
    counts: [Cell<usize>; HALVINGS + 1],
    halvings: Cell<usize>,
    /// The steps that library loops have left before their next look.
    steps: Cell<u32>,
}

impl Pace {
    #[inline]
    pub fn period(&self) -> u32 {
        LONGEST >> self.halvings.get()
    }

    /// Counts a step, and returns whether a look is due.
    #[inline(always)]
    pub fn step(&self) -> bool {
        let left = self.steps.get();
        self.steps.set(if left == 0 { self.period() - 1 } else { left - 1 });
        left == 0
    }

    /// Makes a look due at the next step.
    pub fn hurry(&self) {
        self.steps.set(0);
    }

    pub fn add(&self, block: usize, cost: usize) {
        if cost > CHEAP {
            let halvings = (((cost - 1) / CHEAP).ilog2() as usize + 1).min(HALVINGS);
            self.blocks.borrow_mut().insert(block, halvings);
            self.counts[halvings].update(|count| count + 1);
            self.recount();
        }
    }

    pub fn remove(&self, block: usize) {
        if let Some(halvings) = self.blocks.borrow_mut().remove(&block) {
            self.counts[halvings].update(|count| count - 1);
            self.recount();
        }
    }

    fn recount(&self) {
        self.halvings.set(self.counts.iter().rposition(|count| count.get() > 0).unwrap_or(0));
        self.hurry();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_follows_the_costliest_live_block() {
        let pace = Pace::default();
        pace.add(1, CHEAP);
        assert_eq!(pace.period(), LONGEST);
        pace.add(2, CHEAP * 4);
        pace.add(3, usize::MAX);
        assert_eq!(pace.period(), 1);
        pace.remove(3);
        assert_eq!(pace.period(), LONGEST / 4);
        pace.remove(2);
        assert_eq!(pace.period(), LONGEST);
    }
}
