//! The bytes of a save: its frame, its numbers and its tags. Nothing here touches Lua.

use std::fmt::Display;

use crate::error::{Error, Result};

const MAGIC: &[u8; 4] = b"LuaB";
const VERSION: u8 = 1;

/// What a whole save holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// From `Bridge.Save`.
    Value = 0,
    /// From `Lua::save`.
    Game = 1,
}

/// The first byte of each value.
pub(super) mod tag {
    pub const NIL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const INTEGER: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const NULL: u8 = 5;
    /// An earlier item, by its number. Each tag below makes a new item.
    pub const AGAIN: u8 = 6;
    pub const STRING: u8 = 7;
    pub const TABLE: u8 = 8;
    pub const NAMED: u8 = 9;
    pub const TYPE: u8 = 10;
    pub const STRUCT: u8 = 11;
    pub const OBJECT: u8 = 12;
    pub const USERDATA: u8 = 13;
    pub const RELEASED: u8 = 14;
    /// An instance whose object is released, or no longer bound to it.
    pub const FORMER_INSTANCE: u8 = 15;
    pub const TASK: u8 = 16;
    pub const SUBSCRIPTION: u8 = 17;
}

#[cold]
pub(super) fn damaged(cause: impl Display) -> Error {
    Error::conversion(format!("the save is damaged: {cause}"))
}

pub(super) struct Output(Vec<u8>);

impl Output {
    pub fn new(content: Content) -> Self {
        Self([&MAGIC[..], &[VERSION, content as u8]].concat())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Seven bits to a byte, lowest first.
    #[inline]
    pub fn unsigned(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.unsigned(count as u64);
    }

    /// The sign goes into the lowest bit, so that small negative numbers are short too.
    pub fn signed(&mut self, number: i64) {
        self.unsigned((number << 1 ^ number >> 63) as u64);
    }

    pub fn float(&mut self, number: f64) {
        self.0.extend(number.to_le_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.0.extend_from_slice(bytes);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend(crc32fast::hash(&self.0).to_le_bytes());
        self.0
    }
}

/// The bytes that are still to be read.
pub(super) struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    /// Checks the frame of a save.
    pub fn open(save: &'a [u8], content: Content) -> Result<Self> {
        if !save.starts_with(MAGIC) {
            return Err(damaged("it does not begin as a save does"));
        }
        let checked = save.split_last_chunk();
        let checked = checked.filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
        let mut input = Self(checked.ok_or_else(|| damaged("its checksum is wrong"))?.0);
        input.take(MAGIC.len())?;
        match (input.byte()?, input.byte()?) {
            (VERSION, found) if found == content as u8 => Ok(input),
            (VERSION, 0) => Err(Error::usage("this save holds one value, for Bridge.Restore")),
            (VERSION, 1) => Err(Error::usage("this save holds a game, for the host to restore")),
            (0..=VERSION, _) => Err(damaged("its header is unknown")),
            (newer, _) => Err(Error::usage(format!(
                "the save has the format {newer}, and this program reads only up to {VERSION}"
            ))),
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(ends_early)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(ends_early)
    }

    #[inline]
    pub fn unsigned(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            if shift == 63 && byte > 1 {
                break;
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged("a number has over 64 bits"))
    }

    pub fn flag(&mut self) -> Result<bool> {
        Some(self.byte()?)
            .filter(|&it| it <= 1)
            .map(|it| it == 1)
            .ok_or_else(|| damaged("a flag is neither 0 nor 1"))
    }

    /// The number of things that follow, each of which takes at least a byte.
    pub fn count(&mut self) -> Result<usize> {
        let count = usize::try_from(self.unsigned()?).ok();
        count.filter(|&count| count <= self.len()).ok_or_else(ends_early)
    }

    pub fn signed(&mut self) -> Result<i64> {
        self.unsigned().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub fn float(&mut self) -> Result<f64> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(ends_early)?;
        self.0 = rest;
        Ok(f64::from_le_bytes(*bytes))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        self.count().and_then(|count| self.take(count))
    }

    pub fn finish(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(damaged("it goes on past its end")) }
    }
}

#[cold]
pub(super) fn ends_early() -> Error {
    damaged("it ends too early")
}
