//! Lua's patterns (section 6.4.1 of its manual), with a meter on the work.
//!
//! A pattern is read as it is matched, so a flaw counts only if the match gets that far.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;

use super::Call;

const MOST_CAPTURES: usize = 32;
/// How many choices and captures may be pending at once.
const DEEPEST: u32 = 200;
/// The bytes of subject and pattern that are read between two steps of the clock.
const STRIDE: usize = 256;

/// The bit of each class letter from `a` to `z`, or 0.
const LETTERS: [u16; 26] = {
    let (mut bits, letters, mut index) = ([0; 26], b"acdglpsuwxz", 0);
    while index < letters.len() {
        bits[(letters[index] - b'a') as usize] = 1 << index;
        index += 1;
    }
    bits
};

/// The classes of each ASCII byte, which no locale changes.
const CLASSES: [u16; 128] = {
    let (mut classes, mut byte) = ([0; 128], 0u8);
    while byte < 128 {
        classes[byte as usize] = byte.is_ascii_alphabetic() as u16
            | (byte.is_ascii_control() as u16) << 1
            | (byte.is_ascii_digit() as u16) << 2
            | (byte.is_ascii_graphic() as u16) << 3
            | (byte.is_ascii_lowercase() as u16) << 4
            | (byte.is_ascii_punctuation() as u16) << 5
            | (matches!(byte, b' ' | b'\t'..=b'\r') as u16) << 6
            | (byte.is_ascii_uppercase() as u16) << 7
            | (byte.is_ascii_alphanumeric() as u16) << 8
            | (byte.is_ascii_hexdigit() as u16) << 9
            | ((byte == 0) as u16) << 10;
        byte += 1;
    }
    classes
};

/// Whether the C locale puts a byte beyond ASCII in the class of a lower-case letter.
fn in_locale_class(letter: u8, byte: u8) -> bool {
    let test: unsafe extern "C" fn(c_int) -> c_int = match letter {
        b'a' => libc::isalpha,
        b'c' => libc::iscntrl,
        b'g' => libc::isgraph,
        b'l' => libc::islower,
        b'p' => libc::ispunct,
        b's' => libc::isspace,
        b'u' => libc::isupper,
        b'w' => libc::isalnum,
        _ => return false,
    };
    // SAFETY: these functions take any `unsigned char`.
    unsafe { test(byte.into()) != 0 }
}

/// Whether `%` and `letter` match a byte.
#[inline(always)]
fn in_class(letter: u8, byte: u8) -> bool {
    let lower = letter | 0x20;
    let bit = LETTERS.get(usize::from(lower.wrapping_sub(b'a'))).copied().unwrap_or(0);
    if bit == 0 {
        return letter == byte;
    }
    let is_member = match CLASSES.get(usize::from(byte)) {
        Some(classes) => classes & bit != 0,
        None => in_locale_class(lower, byte),
    };
    is_member == (letter == lower)
}

/// Whether the text between a set's brackets matches a byte.
#[inline]
fn in_set(set: &[u8], byte: u8) -> bool {
    let (mut rest, wanted) = match set {
        [b'^', rest @ ..] => (rest, false),
        _ => (set, true),
    };
    loop {
        let found;
        (found, rest) = match rest {
            [] => return !wanted,
            [b'%', letter, rest @ ..] => (in_class(*letter, byte), rest),
            // A range has taken the `%` before this one, which leaves the closing bracket.
            [b'%'] => (byte == b']', &[][..]),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [single, rest @ ..] => (*single == byte, rest),
        };
        if found {
            return wanted;
        }
    }
}

/// A part of a pattern that matches one byte.
#[derive(Clone, Copy)]
enum Item<'a> {
    Any,
    Byte(u8),
    Class(u8),
    Set(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(super) enum Capture {
    Open(usize),
    Text(usize, usize),
    Position(usize),
}

pub(super) struct Matcher<'a> {
    pub call: Call<'a>,
    pub subject: &'a [u8],
    /// Invariant: the first `count` are initialised.
    captures: [MaybeUninit<Capture>; MOST_CAPTURES],
    count: usize,
    work: usize,
}

impl<'a> Matcher<'a> {
    #[inline(always)]
    pub fn new(call: Call<'a>, subject: &'a [u8]) -> Self {
        let captures = [const { MaybeUninit::uninit() }; MOST_CAPTURES];
        Self { call, subject, captures, count: 0, work: 0 }
    }

    #[inline(always)]
    pub fn captures(&self) -> &[Capture] {
        // SAFETY: the invariant of `captures`.
        unsafe { std::slice::from_raw_parts(self.captures.as_ptr().cast(), self.count) }
    }

    /// Counts bytes that were read. Raises: the stop.
    #[inline(always)]
    pub fn spend(&mut self, work: usize) {
        self.work += work;
        if self.work > STRIDE {
            self.work = 0;
            self.call.step();
        }
    }

    /// Where the match that starts at `at` ends. Raises: a flaw in the pattern, and the stop.
    #[inline(always)]
    pub fn match_at(&mut self, at: usize, pattern: &'a [u8]) -> Option<usize> {
        self.count = 0;
        self.run(at, pattern, 0)
    }

    #[cold]
    pub fn no_such_capture(&self, number: u8) -> ! {
        let mut message = *b"invalid capture index %?\0";
        message[message.len() - 2] = b'0' + number;
        self.call.fail(CStr::from_bytes_until_nul(&message).unwrap_or_default())
    }

    /// Splits what follows a `[` into the set and what follows its `]`.
    #[inline]
    fn split_set(&mut self, pattern: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        // The first member may be a `]`.
        let mut end = usize::from(pattern.first() == Some(&b'^'));
        loop {
            match pattern.get(end) {
                None => self.call.fail(c"malformed pattern (missing ']')"),
                Some(b'%') => end += 2,
                Some(_) => end += 1,
            }
            if pattern.get(end) == Some(&b']') {
                self.spend(end);
                return (&pattern[..end], &pattern[end + 1..]);
            }
        }
    }

    #[inline(always)]
    fn accepts(&mut self, item: Item, at: usize) -> bool {
        let Some(&byte) = self.subject.get(at) else { return false };
        match item {
            Item::Any => true,
            Item::Byte(wanted) => byte == wanted,
            Item::Class(letter) => in_class(letter, byte),
            Item::Set(set) => {
                self.spend(set.len());
                in_set(set, byte)
            }
        }
    }

    fn run(&mut self, mut at: usize, mut pattern: &'a [u8], depth: u32) -> Option<usize> {
        if depth == DEEPEST {
            self.call.fail(c"pattern too complex");
        }
        loop {
            self.spend(1);
            let (item, rest) = match pattern {
                [] => return Some(at),
                [b'(', b')', rest @ ..] => {
                    return self.with_capture(Capture::Position(at), at, rest, depth);
                }
                [b'(', rest @ ..] => return self.with_capture(Capture::Open(at), at, rest, depth),
                [b')', rest @ ..] => return self.close_capture(at, rest, depth),
                [b'$'] => return (at == self.subject.len()).then_some(at),
                [b'%', b'b' | b'f' | b'0'..=b'9', ..] | [b'%'] => {
                    (at, pattern) = self.special(at, &pattern[1..])?;
                    continue;
                }
                [b'%', letter, rest @ ..] => (Item::Class(*letter), rest),
                [b'[', rest @ ..] => {
                    let (set, rest) = self.split_set(rest);
                    (Item::Set(set), rest)
                }
                [b'.', rest @ ..] => (Item::Any, rest),
                [byte, rest @ ..] => (Item::Byte(*byte), rest),
            };
            pattern = match (self.accepts(item, at), rest) {
                (false, [b'*' | b'?' | b'-', rest @ ..]) => rest,
                (false, _) => return None,
                (true, [b'*', rest @ ..]) => return self.longest(item, at, at + 1, rest, depth),
                (true, [b'+', rest @ ..]) => {
                    return self.longest(item, at + 1, at + 1, rest, depth);
                }
                (true, [b'-', rest @ ..]) => return self.shortest(item, at, rest, depth),
                (true, [b'?', rest @ ..]) => match self.run(at + 1, rest, depth + 1) {
                    None => rest,
                    found => return found,
                },
                (true, _) => {
                    at += 1;
                    rest
                }
            };
        }
    }

    /// Repeats an item from `end` as far as it goes, then gives bytes back, down to `least`.
    #[inline(never)]
    fn longest(
        &mut self,
        item: Item,
        least: usize,
        mut end: usize,
        rest: &'a [u8],
        depth: u32,
    ) -> Option<usize> {
        if matches!(item, Item::Any) {
            end = self.subject.len();
        }
        while self.accepts(item, end) {
            self.spend(1);
            end += 1;
        }
        (least..end + 1).rev().find_map(|at| self.run(at, rest, depth + 1))
    }

    #[inline(never)]
    fn shortest(&mut self, item: Item, mut at: usize, rest: &'a [u8], depth: u32) -> Option<usize> {
        loop {
            let found = self.run(at, rest, depth + 1);
            if found.is_some() || !self.accepts(item, at) {
                return found;
            }
            at += 1;
        }
    }

    fn with_capture(
        &mut self,
        capture: Capture,
        at: usize,
        rest: &'a [u8],
        depth: u32,
    ) -> Option<usize> {
        match self.captures.get_mut(self.count) {
            Some(free) => free.write(capture),
            None => self.call.fail(c"too many captures"),
        };
        self.count += 1;
        let found = self.run(at, rest, depth + 1);
        self.count -= usize::from(found.is_none());
        found
    }

    fn close_capture(&mut self, at: usize, rest: &'a [u8], depth: u32) -> Option<usize> {
        let open = self.captures().iter().enumerate().rev().find_map(|(index, capture)| {
            if let Capture::Open(start) = *capture { Some((index, start)) } else { None }
        });
        let Some((index, start)) = open else { self.call.fail(c"invalid pattern capture") };
        self.captures[index].write(Capture::Text(start, at));
        let found = self.run(at, rest, depth + 1);
        if found.is_none() {
            self.captures[index].write(Capture::Open(start));
        }
        found
    }

    /// Matches `%b`, `%f` or a back reference, given without the `%`. Returns where subject and
    /// pattern go on.
    #[inline(never)]
    fn special(&mut self, at: usize, pattern: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let subject = self.subject;
        match pattern {
            [] => self.call.fail(c"malformed pattern (ends with '%')"),
            [b'b', open, close, rest @ ..] => Some((self.balanced(at, *open, *close)?, rest)),
            [b'b', ..] => self.call.fail(c"malformed pattern (missing arguments to '%b')"),
            [b'f', b'[', rest @ ..] => {
                let (set, rest) = self.split_set(rest);
                let has = |at| in_set(set, subject.get::<usize>(at).copied().unwrap_or(0));
                (!has(at.wrapping_sub(1)) && has(at)).then_some((at, rest))
            }
            [b'f', ..] => self.call.fail(c"missing '[' after '%f' in pattern"),
            [digit, rest @ ..] => {
                let number = digit - b'0';
                match self.captures().get(usize::from(number).wrapping_sub(1)) {
                    Some(&Capture::Text(start, end)) => {
                        self.spend((end - start) / 16);
                        let is_same = subject[at..].starts_with(&subject[start..end]);
                        is_same.then_some((at + end - start, rest))
                    }
                    Some(Capture::Position(_)) => None,
                    _ => self.no_such_capture(number),
                }
            }
        }
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Option<usize> {
        let inside = self.subject[at..].strip_prefix(&[open])?;
        let mut pending = 1_usize;
        for (number, piece) in inside.chunks(STRIDE).enumerate() {
            let last = piece.iter().position(|&byte| {
                if byte == close {
                    pending -= 1;
                } else if byte == open {
                    pending += 1;
                }
                pending == 0
            });
            self.spend(last.unwrap_or(piece.len()));
            if let Some(last) = last {
                return Some(at + number * STRIDE + last + 2);
            }
        }
        None
    }
}
