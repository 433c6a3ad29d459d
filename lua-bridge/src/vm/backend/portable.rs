//! Stack primitives on Lua's public API. `direct` documents each one.

use std::ffi::{c_int, c_void};
use std::ptr;

use lua_sys::*;

use super::{At, Identity, RawUserdata};
use crate::vm::State;
use crate::vm::userdata::shortcuts::BridgeClass;

/// Enough for `protect`'s function and body, and afterwards for a reader's two temporaries.
pub const SCRATCH: usize = 4;

/// The public API reads only what is on a stack, so there is no such value.
#[derive(Clone, Copy)]
pub struct RawValue(std::convert::Infallible);

/// Defines shortcuts that always decline.
macro_rules! declined {
    ($($name:ident($($ty:ty),*) -> $found:ty;)*) => {$(
        #[cfg_attr(optimized, inline(always))]
        pub unsafe fn $name(_: State $(, _: $ty)*) -> Option<$found> {
            None
        }
    )*};
}

declined! {
    peek(At) -> RawValue;
    peek_entry(At, At) -> Option<RawValue>;
    peek_field(At, At) -> Option<RawValue>;
    peek_values(At, &impl Fn(usize) -> bool, &mut impl FnMut(usize, [RawValue; 2])) -> ();
    swap_entries(At, At) -> ();
    digest_field(At) -> *mut u64;
    peek_item(At, i64) -> RawValue;
    peek_interned(&[u8]) -> RawValue;
    peek_instance_id(At) -> (*const BridgeClass, [u32; 2]);
    mark_of(At) -> *const BridgeClass;
    new_userdata(usize, bool, *const c_void) -> (RawValue, *mut u8);
}

/// Defines functions that would make a leaf's result.
macro_rules! unpeeked {
    ($($name:ident($($ty:ty)?);)*) => {$(
        #[cfg_attr(optimized, inline(always))]
        pub fn $name($(_: $ty)?) -> Option<RawValue> {
            None
        }
    )*};
}

unpeeked! {
    peeked_nil();
    peeked_boolean(bool);
    peeked_integer(i64);
    peeked_float(f64);
}

pub unsafe fn mark_metatable(_: State, _: At, _: *const BridgeClass) {}

pub unsafe fn mark_leaf(_: State, _: At) {}

pub unsafe fn prefetch_through(_: State, _: At, _: u8) {}

#[inline]
pub unsafe fn call(state: State, handler: usize, keeps_results: bool) -> c_int {
    // SAFETY: the caller has pushed the handler and the function.
    unsafe {
        let (handler, results) = (handler as c_int, if keeps_results { LUA_MULTRET } else { 0 });
        lua_pcall(state, lua_gettop(state) - handler - 1, results, handler)
    }
}

/// Runs `read` on an index that holds the value, or returns `missing`.
#[inline]
unsafe fn with<R>(state: State, at: At, missing: R, read: impl FnOnce(c_int) -> R) -> R {
    // SAFETY: every index given to `read` is acceptable, and the push is checked.
    unsafe {
        match at {
            At::Slot(index) if index.get().wrapping_sub(1) >= height(state) => missing,
            At::Slot(index) => read(index.get() as c_int),
            At::Peeked(value) => match value.0.0 {},
            At::Upvalue(0) => missing,
            At::Upvalue(n) => read(lua_upvalueindex(n.into())),
            At::Ref(_) if lua_checkstack(state, 1) == 0 => missing,
            At::Ref(_) => {
                push_copy(state, at);
                let result = read(lua_gettop(state));
                lua_pop(state, 1);
                result
            }
        }
    }
}

#[inline]
pub unsafe fn height(state: State) -> usize {
    // SAFETY: `state` is a live thread, which this only reads.
    unsafe { lua_gettop(state) as usize }
}

#[inline]
pub unsafe fn truncate(state: State, height: usize) {
    // SAFETY: no to-be-closed slot is popped, so nothing runs.
    unsafe { lua_settop(state, height as c_int) }
}

#[inline]
pub unsafe fn has_room(_: State, _: usize) -> bool {
    false
}

#[inline]
pub unsafe fn type_of(state: State, at: At) -> c_int {
    match at {
        At::Ref(held) => held.identity().tag.into(),
        // SAFETY: `with` passes only an index that is acceptable.
        _ => unsafe { with(state, at, LUA_TNONE, |i| lua_type(state, i)) },
    }
}

/// Defines a reader of the values for which `$is` holds.
macro_rules! reader {
    ($name:ident -> $ty:ty, |$state:ident, $i:ident| $is:expr => $value:expr) => {
        #[inline]
        pub unsafe fn $name($state: State, at: At) -> Option<$ty> {
            // SAFETY: the type is checked first, so nothing is converted or allocated.
            unsafe { with($state, at, None, |$i| if $is { Some($value) } else { None }) }
        }
    };
}

reader!(integer -> i64, |state, i| lua_isinteger(state, i) != 0 => lua_tointeger(state, i));
reader!(float -> f64, |state, i| {
    lua_type(state, i) == LUA_TNUMBER && lua_isinteger(state, i) == 0
} => lua_tonumber(state, i));
reader!(light_userdata -> *mut c_void, |state, i| {
    lua_type(state, i) == LUA_TLIGHTUSERDATA
} => lua_touserdata(state, i));
reader!(boolean -> bool, |state, i| {
    lua_type(state, i) == LUA_TBOOLEAN
} => lua_toboolean(state, i) != 0);
reader!(bytes -> *const [u8], |state, i| lua_type(state, i) == LUA_TSTRING => {
    let mut len = 0;
    let start = lua_tolstring(state, i, &mut len);
    ptr::slice_from_raw_parts(start.cast(), len)
});
reader!(userdata -> RawUserdata, |state, i| {
    lua_type(state, i) == LUA_TUSERDATA && lua_checkstack(state, 1) != 0
} => {
    let mut metatable = ptr::null();
    if lua_getmetatable(state, i) != 0 {
        metatable = lua_topointer(state, -1);
        lua_pop(state, 1);
    }
    let len = lua_rawlen(state, i) as usize;
    RawUserdata { block: lua_touserdata(state, i).cast(), len, metatable }
});

#[inline]
pub unsafe fn upvalue_block(state: State) -> *mut u8 {
    // SAFETY: the caller knows that a C closure runs.
    unsafe { lua_touserdata(state, lua_upvalueindex(1)).cast() }
}

#[inline]
pub unsafe fn identity(state: State, at: At) -> Identity {
    if let At::Ref(held) = at {
        return held.identity();
    }
    let nothing = Identity { address: ptr::null_mut(), tag: LUA_TNIL as u8 };
    // SAFETY: `with` passes only an index that is acceptable.
    unsafe {
        with(state, at, nothing, |i| match lua_type(state, i) {
            LUA_TNONE => nothing,
            kind if kind < LUA_TSTRING => Identity { tag: kind as u8, ..nothing },
            kind => Identity { address: lua_topointer(state, i).cast_mut(), tag: kind as u8 },
        })
    }
}

/// Defines a function that pushes a value which needs no allocation.
macro_rules! pusher {
    ($name:ident($($arg:ident: $ty:ty)?) => $push:ident($($value:expr),*)) => {
        #[inline]
        pub unsafe fn $name(state: State $(, $arg: $ty)?) {
            // SAFETY: the caller has made room.
            unsafe { $push(state $(, $value)*) }
        }
    };
}

pusher!(push_nil() => lua_pushnil());
pusher!(push_boolean(value: bool) => lua_pushboolean(value.into()));
pusher!(push_integer(value: i64) => lua_pushinteger(value));
pusher!(push_float(value: f64) => lua_pushnumber(value));
pusher!(push_light_userdata(value: *mut c_void) => lua_pushlightuserdata(value));
pusher!(push_function(value: lua_CFunction) => lua_pushcclosure(value, 0));

#[inline]
pub unsafe fn push_copy(state: State, at: At) {
    // SAFETY: the caller has made room. A missing upvalue is pushed as nil.
    unsafe {
        match at {
            At::Slot(index) if index.get().wrapping_sub(1) >= height(state) => lua_pushnil(state),
            At::Slot(index) => lua_pushvalue(state, index.get() as c_int),
            At::Peeked(value) => match value.0.0 {},
            At::Upvalue(0) => lua_pushnil(state),
            At::Upvalue(n) => lua_pushvalue(state, lua_upvalueindex(n.into())),
            At::Ref(held) => drop(lua_rawgeti(state, LUA_REGISTRYINDEX, held.slot().into())),
        }
    }
}

#[inline]
pub unsafe fn insert_copy(state: State, at: At, count: usize) {
    // SAFETY: the caller has made room, and has pushed that many.
    unsafe {
        push_copy(state, at);
        lua_insert(state, -(count as c_int) - 1);
    }
}

#[inline]
pub unsafe fn replace(state: State, index: usize) {
    // SAFETY: both slots are in the frame.
    unsafe { lua_replace(state, index as c_int) }
}

#[inline]
pub unsafe fn raw_get(state: State, table: At, key: At) -> Option<c_int> {
    // SAFETY: the type is checked, and the caller has made room.
    unsafe {
        if type_of(state, table) != LUA_TTABLE {
            return None;
        }
        push_copy(state, key);
        push_copy(state, table);
        lua_insert(state, -2);
        let kind = lua_rawget(state, -2);
        lua_replace(state, -2);
        Some(kind)
    }
}

#[inline]
pub unsafe fn raw_get_index(state: State, table: At, i: i64) -> Option<c_int> {
    // SAFETY: the type is checked, and the caller has made room.
    unsafe {
        if type_of(state, table) != LUA_TTABLE {
            return None;
        }
        push_copy(state, table);
        let kind = lua_rawgeti(state, -1, i);
        lua_replace(state, -2);
        Some(kind)
    }
}

#[inline]
pub unsafe fn overwrite(state: State, table: At) -> bool {
    // SAFETY: setting a key that is present neither allocates nor raises.
    unsafe {
        if type_of(state, table) != LUA_TTABLE {
            return false;
        }
        push_copy(state, table);
        lua_pushvalue(state, -3);
        if lua_rawget(state, -2) == LUA_TNIL {
            lua_pop(state, 2);
            return false;
        }
        lua_pop(state, 1);
        lua_insert(state, -3);
        lua_rawset(state, -3);
        lua_pop(state, 1);
        true
    }
}

#[inline]
pub unsafe fn push_metatable(state: State, at: At) -> bool {
    // SAFETY: the caller has made room.
    unsafe {
        if !matches!(type_of(state, at), LUA_TTABLE | LUA_TUSERDATA) {
            return false;
        }
        push_copy(state, at);
        let found = lua_getmetatable(state, -1) != 0;
        lua_remove(state, if found { -2 } else { -1 });
        found
    }
}

#[inline]
pub unsafe fn push_user_value(state: State, at: At, n: u8) -> c_int {
    // SAFETY: the type is checked, and the caller has made room.
    unsafe {
        if type_of(state, at) != LUA_TUSERDATA {
            lua_pushnil(state);
            return LUA_TNIL;
        }
        push_copy(state, at);
        let kind = lua_getiuservalue(state, -1, n.into());
        lua_replace(state, -2);
        kind.max(LUA_TNIL)
    }
}

#[inline]
pub unsafe fn attach_metatable(state: State, metatable: At, _: bool) {
    // SAFETY: the caller has made room; setting a metatable does not raise.
    unsafe {
        push_copy(state, metatable);
        lua_setmetatable(state, -2);
    }
}

#[inline]
pub unsafe fn protect<F: FnOnce(State) + Copy>(state: State, inputs: usize, body: &F) -> c_int {
    unsafe extern "C-unwind" fn run<F: FnOnce(State) + Copy>(state: State) -> c_int {
        // SAFETY: `protect` passes its `body` last, and it outlives this call.
        unsafe {
            let body = *lua_touserdata(state, -1).cast::<F>();
            lua_pop(state, 1);
            body(state);
            lua_gettop(state)
        }
    }
    let inputs = inputs as c_int;
    // SAFETY: the caller has made room, and `lua_pcall` catches whatever is raised.
    unsafe {
        lua_pushcclosure(state, Some(run::<F>), 0);
        lua_insert(state, -inputs - 1);
        lua_pushlightuserdata(state, ptr::from_ref(body).cast_mut().cast());
        lua_pcall(state, inputs + 1, LUA_MULTRET, 0)
    }
}
