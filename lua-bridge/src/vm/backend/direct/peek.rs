//! Makes and reads values without pushing them.

use super::*;

/// Defines a function that gives a value which needs no allocation.
macro_rules! peeked {
    ($name:ident($($arg:ident: $ty:ty)?), $payload:expr, $tag:expr) => {
        #[cfg_attr(optimized, inline(always))]
        pub fn $name($($arg: $ty)?) -> Option<RawValue> {
            Some(RawValue(TValue { value_: $payload, tt_: $tag }))
        }
    };
}

peeked!(peeked_nil(), Value { i: 0 }, NIL);
peeked!(peeked_boolean(value: bool), Value { i: 0 }, if value { TRUE } else { FALSE });
peeked!(peeked_integer(i: i64), Value { i }, INTEGER);
peeked!(peeked_float(n: f64), Value { n }, FLOAT);

#[cfg_attr(optimized, inline(always))]
fn unless_nil(value: TValue) -> Option<RawValue> {
    (value.tt_ & TYPE_BITS != NIL).then_some(RawValue(value))
}

/// The value at a place, unless it is nil.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn peek(state: State, at: At) -> Option<RawValue> {
    // SAFETY: `state` is a live thread, and `load` checks that the place holds a value.
    unless_nil(unsafe { load(state, at) })
}

/// `table[key]`, raw, or `Some(None)` for nil. `None` if those are no table and no short string.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn peek_entry(state: State, table: At, key: At) -> Option<Option<RawValue>> {
    // SAFETY: the tags are checked, and `find_string` gives null or a value.
    unsafe {
        let (table, key) = (load(state, table), load(state, key));
        if table.tt_ != TABLE || key.tt_ != SHORT_STRING {
            return None;
        }
        let found = find_string(table.value_.gc.cast(), key.value_.gc);
        Some(if found.is_null() { None } else { unless_nil(read(found)) })
    }
}

/// Like [`peek_entry`], and then in the tables that `__index` leads to. `None` if an `__index` is
/// no table.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn peek_field(state: State, table: At, key: At) -> Option<Option<RawValue>> {
    // SAFETY: `peek_entry` has checked both tags, and the patch gives null or a value.
    unsafe {
        if let Some(own) = peek_entry(state, table, key)? {
            return Some(Some(own));
        }
        let [table, key] = [table, key].map(|at| load(state, at).value_.gc);
        let mut found = ptr::null();
        (patch::luabridge_find_inherited(state, table.cast(), key.cast(), &mut found) != 0)
            .then(|| (!found.is_null()).then(|| RawValue(read(found))))
    }
}

/// `table[index]`, raw, if that is in the table's array part and is not nil.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn peek_item(state: State, table: At, i: i64) -> Option<RawValue> {
    // SAFETY: the tag is checked, and for an integer `find` gives a value or nothing.
    unsafe {
        let key = TValue { value_: Value { i }, tt_: INTEGER };
        unless_nil(read(find(table_at(state, table)?, key)?))
    }
}

/// Visits each entry whose value is a table, function, userdata or thread at a wanted address. It
/// declines a table with an array part.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn peek_values(
    state: State,
    table: At,
    is_wanted: &impl Fn(usize) -> bool,
    visit: &mut impl FnMut(usize, [RawValue; 2]),
) -> Option<()> {
    // SAFETY: the tag is checked, and a table has `2^lsizenode` nodes, whose keys are set if their
    // values are.
    unsafe {
        let table = table_at(state, table)?;
        if !(*table).array.is_null() {
            return None;
        }
        let (null, nodes) = (Value { p: ptr::null_mut() }, (*table).node);
        for index in 0..1usize << (*table).lsizenode {
            let node = &raw const (*nodes.add(index)).u;
            let is_object = c_int::from((*node).tt_ & TYPE_BITS) >= lua_sys::LUA_TTABLE;
            // Nodes are empty at random, so a branch here is slow. The volatile read keeps one out.
            let payload = [&raw const null, &raw const (*node).value_][usize::from(is_object)];
            let address = payload.read_volatile().p.addr();
            if is_wanted(address) && address != 0 {
                let key = TValue { value_: (*node).key_val, tt_: (*node).key_tt };
                visit(address, [key, TValue { value_: *payload, tt_: (*node).tt_ }].map(RawValue));
            }
        }
        Some(())
    }
}

/// A table's first entry from a position on, where the array part comes first. It moves the
/// position past that entry.
#[inline]
pub unsafe fn peek_pair(state: State, table: At, position: &mut usize) -> Option<[RawValue; 2]> {
    // SAFETY: the tag is checked, and each index is below the size that its part has now. Under the
    // flag, the array's size is the power of two above `alimit`. A node's key is set if its value
    // is.
    unsafe {
        let table = table_at(state, table)?;
        let listed = match ((*table).alimit as usize, c_int::from((*table).flags) & vm::BITRAS) {
            (size @ 0, _) | (size, 0) => size,
            (limit, _) => limit.next_power_of_two(),
        };
        while *position < listed + (1usize << (*table).lsizenode) {
            let index = std::mem::replace(position, *position + 1);
            if index < listed {
                if let Some(value) = unless_nil(read((*table).array.add(index))) {
                    return Some([peeked_integer(index as i64 + 1)?, value]);
                }
                continue;
            }
            let node = &raw const (*(*table).node.add(index - listed)).u;
            if (*node).tt_ & TYPE_BITS != NIL {
                let key = TValue { value_: (*node).key_val, tt_: (*node).key_tt };
                return Some(
                    [key, TValue { value_: (*node).value_, tt_: (*node).tt_ }].map(RawValue),
                );
            }
        }
        None
    }
}

/// A string, if Lua has interned it already.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn peek_interned(state: State, text: &[u8]) -> Option<RawValue> {
    if text.len() > vm::LUAI_MAXSHORTLEN as usize {
        return None;
    }
    // SAFETY: the string table has `size` buckets, a power of two, chained through `hnext`.
    unsafe {
        let global = (*thread(state)).l_G;
        let hash = text.iter().rev().fold((*global).seed ^ text.len() as u32, |hash, &byte| {
            hash ^ (hash << 5).wrapping_add(hash >> 2).wrapping_add(byte.into())
        });
        let bucket = hash as usize & ((*global).strt.size as usize - 1);
        let mut string = *(*global).strt.hash.add(bucket);
        while !string.is_null() {
            let contents = string.cast::<u8>().add(offset_of!(TString, contents));
            let held = ptr::slice_from_raw_parts(contents, (*string).shrlen.into());
            if (*string).hash == hash && &*held == text {
                // A string of the other white is about to be swept; only Lua may revive it.
                let dead = (*string).marked & ((*global).currentwhite ^ WHITE_BITS) != 0;
                let value = TValue { value_: Value { gc: string.cast() }, tt_: SHORT_STRING };
                return (!dead).then_some(RawValue(value));
            }
            string = (*string).u.hnext;
        }
        None
    }
}
