//! The functions of `string` that search, and `rep`.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use lua_sys::*;

use super::matcher::{Capture, Matcher};
use super::{Buffer, Call};
use crate::vm::State;

/// The offset of a position that counts from 1, or from the end. It may be past the end.
fn offset(position: i64, length: usize) -> usize {
    let distance = usize::try_from(position.unsigned_abs()).unwrap_or(usize::MAX);
    if position < 0 { length.saturating_sub(distance) } else { distance.saturating_sub(1) }
}

fn without_anchor(pattern: &[u8]) -> (&[u8], bool) {
    pattern.strip_prefix(b"^").map_or((pattern, false), |rest| (rest, true))
}

#[inline]
fn position_of(byte: u8, text: &[u8]) -> Option<usize> {
    // SAFETY: `memchr` reads the slice alone.
    let found = unsafe { libc::memchr(text.as_ptr().cast(), byte.into(), text.len()) };
    (!found.is_null()).then(|| found.addr() - text.as_ptr().addr())
}

fn is_literal(pattern: &[u8]) -> bool {
    const SPECIAL: [bool; 256] = {
        let (mut special, bytes, mut index) = ([false; 256], b"$%(*+-.?[^", 0);
        while index < bytes.len() {
            special[bytes[index] as usize] = true;
            index += 1;
        }
        special
    };
    !pattern.iter().any(|&byte| SPECIAL[usize::from(byte)])
}

/// The byte with which every match starts, where that is plain to see.
#[inline]
fn first_byte(pattern: &[u8]) -> Option<u8> {
    match pattern {
        [b'%', b'b', open, _, ..] => Some(*open),
        [] | [b')', ..] | [_, b'*' | b'?' | b'-', ..] => None,
        [first, ..] => is_literal(&[*first]).then_some(*first),
    }
}

/// The start and end of a match.
type Span = (usize, usize);

impl<'a> Matcher<'a> {
    fn find_literal(&mut self, mut at: usize, text: &[u8]) -> Option<Span> {
        let Some(&first) = text.first() else { return Some((at, at)) };
        let starts = self.subject.get(..(self.subject.len() + 1).checked_sub(text.len())?)?;
        loop {
            at += position_of(first, starts.get(at..)?)?;
            if self.subject[at..].starts_with(text) {
                return Some((at, at + text.len()));
            }
            self.spend(4 + text.len() / 16);
            at += 1;
        }
    }

    /// The first match from `from` on that does not end at `taken`.
    #[inline(always)]
    fn search(&mut self, from: usize, pattern: &'a [u8], taken: Option<usize>) -> Option<Span> {
        let first = first_byte(pattern);
        let mut at = from;
        while at <= self.subject.len() {
            if let Some(first) = first.filter(|first| self.subject.get(at) != Some(first)) {
                at += position_of(first, &self.subject[at..])?;
            }
            match self.match_at(at, pattern) {
                Some(end) if Some(end) != taken => return Some((at, end)),
                _ => at += 1,
            }
        }
        None
    }

    /// A capture, counted from 0. Without captures, the first is the whole match.
    #[inline(always)]
    fn capture(&self, index: usize, (start, end): Span) -> Result<&'a [u8], i64> {
        match self.captures().get(index) {
            Some(&Capture::Text(start, end)) => Ok(&self.subject[start..end]),
            Some(&Capture::Position(at)) => Err(at as i64 + 1),
            Some(Capture::Open(_)) => self.call.fail(c"unfinished capture"),
            None if index == 0 => Ok(&self.subject[start..end]),
            None => self.no_such_capture(index as u8 + 1),
        }
    }

    /// Pushes the first `count` captures.
    #[inline(always)]
    fn push_captures(&self, count: usize, whole: Span) -> c_int {
        let state = self.call.state;
        // SAFETY: the promise of `Call::new`. No caller has used half of its frame's 20 slots.
        unsafe {
            if count > 8 {
                luaL_checkstack(state, count as c_int, c"too many captures".as_ptr());
            }
            for index in 0..count {
                match self.capture(index, whole) {
                    Ok(text) => _ = lua_pushlstring(state, text.as_ptr().cast(), text.len()),
                    Err(position) => lua_pushinteger(state, position),
                }
            }
        }
        count as c_int
    }

    #[inline(always)]
    fn push_results(&self, whole: Span) -> c_int {
        self.push_captures(self.captures().len().max(1), whole)
    }

    /// Adds a replacement string, with its captures filled in.
    fn expand(&mut self, buffer: Buffer, mut template: &[u8], whole: Span) {
        while let Some(mark) = position_of(b'%', template) {
            self.spend(16);
            buffer.add(&template[..mark]);
            let part = match template.get(mark + 1) {
                Some(b'%') => Ok(&b"%"[..]),
                Some(b'0') => Ok(&self.subject[whole.0..whole.1]),
                Some(digit @ b'1'..=b'9') => self.capture(usize::from(digit - b'1'), whole),
                _ => self.call.fail(c"invalid use of '%' in replacement string"),
            };
            match part {
                Ok(text) => buffer.add(text),
                // SAFETY: the value goes just above the buffer.
                Err(position) => unsafe {
                    lua_pushinteger(self.call.state, position);
                    luaL_addvalue(buffer.0);
                },
            }
            template = &template[mark + 2..];
        }
        buffer.add(template);
    }

    /// Adds what the function or table in slot 3 gives for a match, and returns whether it gave
    /// anything.
    unsafe fn look_up(&mut self, buffer: Buffer, is_function: bool, whole: Span) -> bool {
        self.call.step();
        let state = self.call.state;
        // SAFETY: the caller has checked slot 3, and the answer ends up just above the buffer.
        unsafe {
            if is_function {
                lua_pushvalue(state, 3);
                lua_call(state, self.push_results(whole), 1);
            } else {
                self.push_captures(1, whole);
                lua_gettable(state, 3);
            }
            if lua_toboolean(state, -1) == 0 {
                lua_pop(state, 1);
                return false;
            }
            if lua_isstring(state, -1) == 0 {
                let message = c"invalid replacement value (a %s)";
                luaL_error(state, message.as_ptr(), luaL_typename(state, -1));
            }
            luaL_addvalue(buffer.0);
        }
        true
    }
}

#[inline(always)]
unsafe fn find_or_match(state: State, wants_place: bool) -> c_int {
    // SAFETY: Lua calls both callers, and the strings stay in their slots.
    unsafe {
        let call = Call::new(state);
        let (subject, pattern) = (call.bytes(1), call.bytes(2));
        let from = offset(call.integer_or(3, 1), subject.len());
        let mut matcher = Matcher::new(call, subject);
        let found = match without_anchor(pattern) {
            _ if from > subject.len() => None,
            _ if wants_place && (lua_toboolean(state, 4) != 0 || is_literal(pattern)) => {
                matcher.find_literal(from, pattern)
            }
            (pattern, true) => matcher.match_at(from, pattern).map(|end| (from, end)),
            (pattern, false) => matcher.search(from, pattern, None),
        };
        match found {
            Some(whole) if wants_place => {
                lua_pushinteger(state, whole.0 as i64 + 1);
                lua_pushinteger(state, whole.1 as i64);
                2 + matcher.push_captures(matcher.captures().len(), whole)
            }
            Some(whole) => matcher.push_results(whole),
            None => {
                lua_pushnil(state);
                1
            }
        }
    }
}

pub(super) unsafe extern "C-unwind" fn find(state: State) -> c_int {
    // SAFETY: Lua calls this.
    unsafe { find_or_match(state, true) }
}

pub(super) unsafe extern "C-unwind" fn first_match(state: State) -> c_int {
    // SAFETY: Lua calls this.
    unsafe { find_or_match(state, false) }
}

/// How far a `gmatch` has got. Its closure anchors both strings.
struct Progress<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    from: usize,
    taken: Option<usize>,
}

pub(super) unsafe extern "C-unwind" fn gmatch(state: State) -> c_int {
    // SAFETY: Lua calls this. The block is sized for a `Progress`, and aligned for a pointer.
    unsafe {
        let call = Call::new(state);
        let (subject, pattern) = (call.bytes(1), call.bytes(2));
        let from = offset(call.integer_or(3, 1), subject.len());
        lua_settop(state, 2);
        let block = lua_newuserdatauv(state, size_of::<Progress>(), 0);
        block.cast::<Progress>().write(Progress { subject, pattern, from, taken: None });
        lua_pushcclosure(state, Some(next_match), 3);
    }
    1
}

unsafe extern "C-unwind" fn next_match(state: State) -> c_int {
    // SAFETY: Lua calls this, and `gmatch` made its upvalues. Searching runs no other code.
    unsafe {
        let progress = lua_touserdata(state, lua_upvalueindex(3)).cast::<Progress>();
        let Progress { subject, pattern, from, taken } = *progress;
        let mut matcher = Matcher::new(Call::new(state), subject);
        let Some(whole) = matcher.search(from, pattern, taken) else { return 0 };
        ((*progress).from, (*progress).taken) = (whole.1, Some(whole.1));
        matcher.push_results(whole)
    }
}

pub(super) unsafe extern "C-unwind" fn gsub(state: State) -> c_int {
    // SAFETY: Lua calls this. The strings stay in their slots, and the buffer on top.
    unsafe {
        let call = Call::new(state);
        let (subject, (pattern, is_anchored)) = (call.bytes(1), without_anchor(call.bytes(2)));
        let (kind, most) = (lua_type(state, 3), call.integer_or(4, i64::MAX));
        let is_text = matches!(kind, LUA_TSTRING | LUA_TNUMBER);
        let is_valid = is_text || matches!(kind, LUA_TFUNCTION | LUA_TTABLE);
        luaL_argexpected(state, is_valid, 3, c"string/function/table".as_ptr());
        let template = is_text.then(|| call.bytes(3));

        let mut place = MaybeUninit::uninit();
        let buffer = Buffer::new(state, &mut place);
        let mut matcher = Matcher::new(call, subject);
        // The subject is in the buffer up to `copied`, and searched up to `taken`.
        let (mut count, mut copied, mut taken, mut changed) = (0, 0, None, false);
        while count < most {
            let found = match taken {
                None if is_anchored => matcher.match_at(0, pattern).map(|end| (0, end)),
                Some(_) if is_anchored => None,
                _ => matcher.search(taken.unwrap_or(0), pattern, taken),
            };
            let Some(whole) = found else { break };
            buffer.add(&subject[copied..whole.0]);
            let replaced = match template {
                Some(template) => {
                    matcher.expand(buffer, template, whole);
                    true
                }
                None => matcher.look_up(buffer, kind == LUA_TFUNCTION, whole),
            };
            copied = if replaced { whole.1 } else { whole.0 };
            (count, taken, changed) = (count + 1, Some(whole.1), changed || replaced);
        }
        if changed {
            buffer.add(&subject[copied..]);
            luaL_pushresult(buffer.0);
        } else {
            lua_pushvalue(state, 1);
        }
        lua_pushinteger(state, count);
    }
    2
}

pub(super) unsafe extern "C-unwind" fn rep(state: State) -> c_int {
    /// The bytes that are copied between two looks at the clock, at least.
    const RUN: usize = 1 << 18;
    // SAFETY: Lua calls this. The buffer has `total` bytes, and each copy stays within them.
    unsafe {
        let call = Call::new(state);
        let (text, times) = (call.bytes(1), call.integer(2).max(0) as u64);
        let separator = call.bytes_or_empty(3);
        let unit = text.len() + separator.len();
        let Ok(padded) = c_int::try_from(times.saturating_mul(unit as u64)) else {
            call.fail(c"resulting string too large");
        };
        let total = (padded as usize).saturating_sub(separator.len());
        let mut buffer = MaybeUninit::uninit();
        let buffer = buffer.as_mut_ptr();
        let out = luaL_buffinitsize(state, buffer, total).cast::<u8>();
        let mut filled = 0;
        for part in [text, separator] {
            let length = part.len().min(total - filled);
            ptr::copy_nonoverlapping(part.as_ptr(), out.add(filled), length);
            filled += length;
        }
        // Always whole units, so that a copy of the start continues the string.
        let mut run = filled;
        while filled < total {
            let length = run.min(total - filled);
            ptr::copy_nonoverlapping(out, out.add(filled), length);
            filled += length;
            if run < RUN {
                run = filled;
            } else if call.watch.poll() {
                call.halt();
            }
        }
        luaL_pushresultsize(buffer, total);
    }
    1
}
