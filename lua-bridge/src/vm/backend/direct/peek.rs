//! Reads values out of tables and userdata without pushing them.

use super::*;

/// A copy of a value that is on no stack. It is good until Lua next runs or allocates.
#[derive(Clone, Copy)]
pub(crate) struct Peeked {
    pub(super) payload: Value,
    pub(super) tag: u8,
}

#[inline(always)]
fn unless_nil(value: TValue) -> Option<Peeked> {
    (value.tt_ & TYPE_BITS != NIL).then_some(Peeked { payload: value.value_, tag: value.tt_ })
}

/// The value at a place, unless it is nil.
#[inline(always)]
pub(in crate::vm) unsafe fn peek(state: *mut lua_State, at: At) -> Option<Peeked> {
    // SAFETY: the module's contract.
    unless_nil(unsafe { load(state, at) })
}

/// `table[key]`, raw, or `Some(None)` for nil. `None` if those are no table and no short string.
#[inline(always)]
pub(in crate::vm) unsafe fn peek_entry(
    state: *mut lua_State,
    table: At,
    key: At,
) -> Option<Option<Peeked>> {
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

/// The running C closure's first upvalue, which is a table, and then its first two arguments.
#[inline(always)]
pub(in crate::vm) unsafe fn peek_indexing(state: *mut lua_State) -> Option<[Peeked; 3]> {
    // SAFETY: the caller knows what the function and its upvalue are; slots below `top` are live.
    unsafe {
        let function = (*(*thread(state)).ci).func.p;
        if function.wrapping_add(2) >= (*thread(state)).top.p {
            return None;
        }
        let closure = (*function).val.value_.gc.cast::<vm::CClosure>();
        let argument = |n| {
            let value = read(function.add(n).cast());
            Peeked { payload: value.value_, tag: value.tt_ }
        };
        Some([
            Peeked { payload: (*closure).upvalue[0].value_, tag: TABLE },
            argument(1),
            argument(2),
        ])
    }
}

/// `table[index]`, raw, if that is in the table's array part and is not nil.
#[inline(always)]
pub(in crate::vm) unsafe fn peek_item(state: *mut lua_State, table: At, i: i64) -> Option<Peeked> {
    // SAFETY: the tag is checked, and for an integer `find` gives a value or nothing.
    unsafe {
        let table = load(state, table);
        if table.tt_ != TABLE {
            return None;
        }
        let key = TValue { value_: Value { i }, tt_: INTEGER };
        unless_nil(read(find(table.value_.gc.cast(), key)?))
    }
}

/// The metatable of a table, or `Some(None)` if it has none. `None` if that is no table.
#[inline(always)]
pub(in crate::vm) unsafe fn peek_metatable(
    state: *mut lua_State,
    table: At,
) -> Option<Option<Peeked>> {
    // SAFETY: the tag is checked.
    unsafe {
        let table = load(state, table);
        if table.tt_ != TABLE {
            return None;
        }
        let gc = (*table.value_.gc.cast::<Table>()).metatable.cast::<vm::GCObject>();
        Some((!gc.is_null()).then_some(Peeked { payload: Value { gc }, tag: TABLE }))
    }
}

/// A user value, counted from 1, unless it is nil or missing.
#[inline(always)]
pub(in crate::vm) unsafe fn peek_user_value(
    state: *mut lua_State,
    at: At,
    n: u8,
) -> Option<Peeked> {
    // SAFETY: the module's contract.
    unless_nil(unsafe { user_value(state, at, n) })
}
