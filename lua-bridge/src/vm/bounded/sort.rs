//! `table.sort`: a quicksort on the median of three, which leaves equal elements where Lua's does.

use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};

use lua_sys::*;

use super::Call;
use crate::vm::State;

const LIST: c_int = 1;
const ORDER: c_int = 2;
/// Where the two elements in hand are. While a range is split, they are above the pivot.
const A: c_int = 3;
const B: c_int = 4;
const C: c_int = 5;

/// Invariant: the frame holds the list, the order, and at most four elements.
#[derive(Clone, Copy)]
struct Sorter<'a> {
    call: Call<'a>,
    has_order: bool,
}

impl Sorter<'_> {
    #[inline(always)]
    fn fetch(self, index: i64) {
        // SAFETY: the invariant leaves room.
        unsafe { lua_geti(self.call.state, LIST, index) };
    }

    /// Pops an element into the list.
    #[inline(always)]
    fn store(self, index: i64) {
        // SAFETY: each store follows a fetch.
        unsafe { lua_seti(self.call.state, LIST, index) };
    }

    /// Pops the elements above a slot.
    #[inline(always)]
    fn keep(self, slot: c_int) {
        // SAFETY: the slot is in the frame.
        unsafe { lua_settop(self.call.state, slot) };
    }

    #[inline(always)]
    fn precedes(self, left: c_int, right: c_int) -> bool {
        self.call.step();
        let state = self.call.state;
        // SAFETY: both slots hold elements, and the invariant leaves room.
        unsafe {
            if !self.has_order {
                return lua_compare(state, left, right, LUA_OPLT) != 0;
            }
            for slot in [ORDER, left, right] {
                lua_pushvalue(state, slot);
            }
            lua_call(state, 2, 1);
            let answer = lua_toboolean(state, -1) != 0;
            lua_pop(state, 1);
            answer
        }
    }

    /// Exchanges the elements in hand, which came from `a` and `b`, if `left` precedes `right`.
    #[inline(always)]
    fn exchange_if(self, (left, right): (c_int, c_int), a: i64, b: i64) -> bool {
        let exchange = self.precedes(left, right);
        if exchange {
            self.store(a);
            self.store(b);
        }
        exchange
    }

    /// Splits a range around the element at `middle`, and returns where that ends up. The ends
    /// of the range are on their right sides already.
    fn split(self, low: i64, middle: i64, high: i64) -> i64 {
        let parked = high - 1;
        self.fetch(middle);
        // SAFETY: the pivot was just fetched.
        unsafe { lua_pushvalue(self.call.state, A) };
        self.fetch(parked);
        self.store(middle);
        self.store(parked);
        let (mut up, mut down) = (low, parked);
        loop {
            loop {
                up += 1;
                self.fetch(up);
                if !self.precedes(B, A) {
                    break;
                }
                self.insist(up != parked);
                self.keep(A);
            }
            loop {
                down -= 1;
                self.fetch(down);
                if !self.precedes(A, C) {
                    break;
                }
                self.insist(down >= up);
                self.keep(B);
            }
            if down < up {
                self.keep(B);
                self.store(parked);
                self.store(up);
                return up;
            }
            self.store(up);
            self.store(down);
        }
    }

    #[inline(always)]
    fn insist(self, consistent: bool) {
        if !consistent {
            self.call.fail(c"invalid order function for sorting");
        }
    }

    /// Recurses into the shorter part only. After a lopsided split, `chance` picks the pivots.
    fn sort(self, mut low: i64, mut high: i64, mut chance: Option<u32>) {
        while low < high {
            let span = high - low;
            self.fetch(low);
            self.fetch(high);
            self.exchange_if((B, A), low, high);
            self.keep(ORDER);
            if span == 1 {
                return;
            }
            let middle = match chance {
                Some(chance) if span >= 100 => low + span / 4 + i64::from(chance) % (span / 2),
                _ => low + span / 2,
            };
            self.fetch(middle);
            self.fetch(low);
            if !self.exchange_if((A, B), middle, low) {
                self.keep(A);
                self.fetch(high);
                self.exchange_if((B, A), middle, high);
                self.keep(ORDER);
            }
            if span == 2 {
                return;
            }
            let pivot = self.split(low, middle, high);
            let shorter = (pivot - low).min(high - pivot);
            if pivot - low < high - pivot {
                self.sort(low, pivot - 1, chance);
                low = pivot + 1;
            } else {
                self.sort(pivot + 1, high, chance);
                high = pivot - 1;
            }
            if (high - low) / 128 > shorter {
                chance = Some(RandomState::new().hash_one(pivot) as u32);
            }
        }
    }
}

pub(super) unsafe extern "C-unwind" fn sort(state: State) -> c_int {
    // SAFETY: Lua calls this, and the frame is set up as `Sorter` needs it.
    unsafe {
        let call = Call::new(state);
        let length = call.list_length();
        if length > 1 {
            call.require(length < c_int::MAX.into(), LIST, c"array too big");
            let has_order = lua_isnoneornil(state, ORDER) == 0;
            if has_order {
                luaL_checktype(state, ORDER, LUA_TFUNCTION);
            }
            lua_settop(state, ORDER);
            Sorter { call, has_order }.sort(1, length, None);
        }
    }
    0
}
