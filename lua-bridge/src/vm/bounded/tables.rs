//! The functions of `table` that loop over a range which a script chooses.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;

use lua_sys::*;

use super::{Buffer, Call};
use crate::vm::State;

const READ: &CStr = c"__index";
const WRITE: &CStr = c"__newindex";
const LENGTH: &CStr = c"__len";

impl Call<'_> {
    /// Checks that an argument is a table, or has the metamethods to stand for one.
    #[inline(always)]
    fn table_like(self, argument: c_int, needs: &[&CStr]) {
        let state = self.state;
        // SAFETY: the promise of `new`; a field that is found is popped again.
        unsafe {
            if lua_type(state, argument) == LUA_TTABLE {
                return;
            }
            for name in needs {
                if luaL_getmetafield(state, argument, name.as_ptr()) == LUA_TNIL {
                    luaL_checktype(state, argument, LUA_TTABLE);
                }
                lua_pop(state, 1);
            }
        }
    }

    /// The length of the first argument, which is going to be changed.
    #[inline(always)]
    pub(super) fn list_length(self) -> i64 {
        self.table_like(1, &[READ, WRITE, LENGTH]);
        // SAFETY: the promise of `new`.
        unsafe { luaL_len(self.state, 1) }
    }

    /// Assigns an element of the first argument to one of the argument `target`.
    #[inline(always)]
    fn copy_element(self, from: i64, target: c_int, to: i64) {
        self.step();
        // SAFETY: the promise of `new`; the callers have checked both arguments.
        unsafe {
            lua_geti(self.state, 1, from);
            lua_seti(self.state, target, to);
        }
    }
}

pub(super) unsafe extern "C-unwind" fn insert(state: State) -> c_int {
    // SAFETY: Lua calls this, and the value is on top.
    unsafe {
        let call = Call::new(state);
        let end = call.list_length().wrapping_add(1);
        let position = match lua_gettop(state) {
            2 => end,
            3 => {
                let position = call.integer(2);
                let fits = (position as u64).wrapping_sub(1) < end as u64;
                call.require(fits, 2, c"position out of bounds");
                (position..end).rev().for_each(|from| call.copy_element(from, 1, from + 1));
                position
            }
            _ => call.fail(c"wrong number of arguments to 'insert'"),
        };
        lua_seti(state, 1, position);
    }
    0
}

pub(super) unsafe extern "C-unwind" fn remove(state: State) -> c_int {
    // SAFETY: Lua calls this.
    unsafe {
        let call = Call::new(state);
        let last = call.list_length();
        let position = call.integer_or(2, last);
        let fits = position == last || (position as u64).wrapping_sub(1) <= last as u64;
        call.require(fits, 2, c"position out of bounds");
        lua_geti(state, 1, position);
        (position..last).for_each(|to| call.copy_element(to + 1, 1, to));
        lua_pushnil(state);
        lua_seti(state, 1, position.max(last));
    }
    1
}

pub(super) unsafe extern "C-unwind" fn move_range(state: State) -> c_int {
    // SAFETY: Lua calls this.
    unsafe {
        let call = Call::new(state);
        let (first, last, to) = (call.integer(2), call.integer(3), call.integer(4));
        let target = if lua_isnoneornil(state, 5) != 0 { 1 } else { 5 };
        call.table_like(1, &[READ]);
        call.table_like(target, &[WRITE]);
        if first <= last {
            let span = last.checked_sub(first).unwrap_or(i64::MAX);
            call.require(span < i64::MAX, 3, c"too many elements to move");
            call.require(to.checked_add(span).is_some(), 4, c"destination wrap around");
            let overlaps = (first < to && to <= last)
                && (target == 1 || lua_compare(state, 1, target, LUA_OPEQ) != 0);
            for done in 0..span + 1 {
                let offset = if overlaps { span - done } else { done };
                call.copy_element(first + offset, target, to + offset);
            }
        }
        lua_pushvalue(state, target);
    }
    1
}

pub(super) unsafe extern "C-unwind" fn concat(state: State) -> c_int {
    // SAFETY: Lua calls this. The separator stays in its slot, and the buffer on top.
    unsafe {
        let call = Call::new(state);
        call.table_like(1, &[READ, LENGTH]);
        let length = luaL_len(state, 1);
        let separator = call.bytes_or_empty(2);
        let (first, last) = (call.integer_or(3, 1), call.integer_or(4, length));
        let mut place = MaybeUninit::uninit();
        let buffer = Buffer::new(state, &mut place);
        for index in first..=last {
            call.step();
            if !matches!(lua_geti(state, 1, index), LUA_TSTRING | LUA_TNUMBER) {
                let message = c"invalid value (%s) at index %I in table for 'concat'";
                luaL_error(state, message.as_ptr(), luaL_typename(state, -1), index);
            }
            luaL_addvalue(buffer.0);
            if index < last {
                buffer.add(separator);
            }
        }
        luaL_pushresult(buffer.0);
    }
    1
}

pub(super) unsafe extern "C-unwind" fn unpack(state: State) -> c_int {
    // SAFETY: Lua calls this, and the pushes follow a check for room.
    unsafe {
        let call = Call::new(state);
        let first = call.integer_or(2, 1);
        let has_last = lua_isnoneornil(state, 3) == 0;
        let last = if has_last { call.integer(3) } else { luaL_len(state, 1) };
        if first > last {
            return 0;
        }
        let count = c_int::try_from(last.abs_diff(first).saturating_add(1)).ok();
        let Some(count) = count.filter(|&count| lua_checkstack(state, count) != 0) else {
            call.fail(c"too many results to unpack");
        };
        for offset in 0..count {
            call.step();
            lua_geti(state, 1, first + i64::from(offset));
        }
        count
    }
}
