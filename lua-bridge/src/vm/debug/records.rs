//! Reads the calls that a thread is in, through Lua's `lua_Debug` records.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::ops::Deref;

use lua_sys::*;

use crate::error::Result;
use crate::vm::{Lua, State};

/// The calls of a live thread. It borrows the token, so no Lua runs and the calls stay as they are.
#[derive(Clone, Copy)]
pub(crate) struct Calls<'a>(pub(in crate::vm) State, PhantomData<&'a Lua>);

impl<'a> Calls<'a> {
    pub fn running(lua: &'a Lua) -> Self {
        Self(lua.state(), PhantomData)
    }

    /// # Safety
    /// `thread` is of this `Env`, and stays alive while the token is borrowed.
    pub unsafe fn of(_: &'a Lua, thread: State) -> Self {
        Self(thread, PhantomData)
    }

    /// The call at `level`; 0 is the innermost. This takes time in proportion to the level.
    pub fn get(self, level: c_int) -> Option<Record<'a>> {
        // SAFETY: zero is valid for every field, and `lua_getstack` only reads the live thread.
        unsafe {
            let mut raw: lua_Debug = std::mem::zeroed();
            (lua_getstack(self.0, level, &mut raw) != 0).then_some(Record { calls: self, raw })
        }
    }

    /// How many calls there are. Reaching a level takes linear time, so this bisects.
    pub fn depth(self) -> c_int {
        let (mut low, mut high) = (0, 16);
        while self.get(high).is_some() {
            (low, high) = (high, high * 2);
        }
        while low < high {
            let middle = low + (high - low) / 2;
            if self.get(middle).is_some() { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// Every call, innermost first.
    pub fn iter(self) -> impl Iterator<Item = Record<'a>> {
        (0..).map_while(move |level| self.get(level))
    }
}

/// One call. Its fields are zero until [`fill`](Self::fill) has filled them.
pub(crate) struct Record<'a> {
    calls: Calls<'a>,
    pub(in crate::vm) raw: lua_Debug,
}

impl Deref for Record<'_> {
    type Target = lua_Debug;

    fn deref(&self) -> &lua_Debug {
        &self.raw
    }
}

impl Record<'_> {
    pub fn thread(&self) -> State {
        self.calls.0
    }

    pub fn is_innermost(&self) -> bool {
        self.calls.get(0).is_some_and(|innermost| innermost.i_ci == self.i_ci)
    }

    /// Fills the fields that these options of `lua_getinfo` stand for.
    #[inline]
    pub fn fill(&mut self, options: &CStr) -> &Self {
        assert!(options.to_bytes().iter().all(|option| b"Slnt".contains(option)));
        // SAFETY: the call is still on its thread, and those options neither push nor allocate.
        unsafe { lua_getinfo(self.calls.0, options.as_ptr(), &mut self.raw) };
        self
    }

    pub fn with(mut self, options: &CStr) -> Self {
        self.fill(options);
        self
    }

    /// One of the record's strings, cut to 4 KiB: a script can make a name of any length.
    pub fn text(&self, field: Text) -> Cow<'_, str> {
        let start = match field {
            Text::Source => self.source,
            Text::ShortSource => self.short_src.as_ptr(),
            Text::What => self.what,
            Text::Name => self.name,
            Text::NameWhat => self.namewhat,
        };
        // SAFETY: each is null or a C string, which lives while the function is on the stack.
        unsafe { lossy_text(start) }
    }
}

/// The first 4 KiB of a C string.
///
/// # Safety
/// `text` is null, or a C string that outlives the result.
pub unsafe fn lossy_text<'a>(text: *const c_char) -> Cow<'a, str> {
    // SAFETY: the contracts are the same.
    let bytes = unsafe { c_prefix(text, 4096) };
    // Checking that it is UTF-8 is much quicker than mending it.
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

/// Pushes the function of a thread's call at `level`, if there is one, and returns the call's record.
/// That is valid until Lua next runs.
///
/// # Safety
/// `thread` is a live thread of this `Env`.
pub unsafe fn push_called_function(
    lua: &mut Lua,
    thread: State,
    level: c_int,
) -> Result<Option<lua_Debug>> {
    lua.ensure(1)?;
    // SAFETY: the thread is alive, both threads get room first, and `f` does not allocate.
    unsafe {
        lua.grow(thread, 1)?;
        let Some(mut record) = Calls::of(lua, thread).get(level).map(|call| call.raw) else {
            return Ok(None);
        };
        lua_getinfo(thread, c"f".as_ptr(), &mut record);
        lua_xmove(thread, lua.state(), 1);
        Ok(Some(record))
    }
}

/// The strings of a `lua_Debug`.
#[derive(Clone, Copy)]
pub(crate) enum Text {
    Source,
    ShortSource,
    What,
    Name,
    NameWhat,
}

/// At most `longest` bytes of a C string; none for null.
///
/// # Safety
/// `text` is null, or a C string that outlives the result.
pub unsafe fn c_prefix<'a>(text: *const c_char, longest: usize) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: `strnlen` stops at the string's end.
    unsafe { std::slice::from_raw_parts(text.cast(), libc::strnlen(text, longest)) }
}
