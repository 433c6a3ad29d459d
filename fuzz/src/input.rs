//! Reads the fuzzer's bytes as choices.

/// The unread bytes. Past the end, every byte is zero.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// `usual`, or now and then one of `odd`.
    pub fn mostly<T: Copy>(&mut self, usual: T, odd: &[T]) -> T {
        if self.byte() < 244 { usual } else { self.pick(odd) }
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let len = self.below(most + 1).min(self.0.len());
        self.0.split_off(..len).unwrap()
    }
}
