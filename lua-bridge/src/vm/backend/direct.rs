//! Stack primitives that read and write the patched VM's structs.
//!
//! Only what needs no allocation, no write barrier and no error is done here. A stack has no
//! barrier. Values are copied as payload and tag, never as 16 bytes: a stack slot keeps its
//! to-be-closed link in the padding, and a table node its key's tag.

mod leaf;
mod patch;
mod peek;
mod resume;

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ptr;

use lua_sys::internal::{self as vm, StackValue, TString, TValue, Table, Udata, Udata0, Value};
use lua_sys::{LUA_OK, LUA_TNONE, lua_CFunction};

pub use self::{leaf::*, patch::*, peek::*, resume::*};
use super::{At, Identity, RawUserdata};
use crate::vm::State;

/// These primitives push no temporaries.
pub const SCRATCH: usize = 0;

const fn collectable(variant: c_int) -> u8 {
    (variant | vm::BIT_ISCOLLECTABLE) as u8
}

const NIL: u8 = vm::LUA_VNIL as u8;
const FALSE: u8 = vm::LUA_VFALSE as u8;
const TRUE: u8 = vm::LUA_VTRUE as u8;
const INTEGER: u8 = vm::LUA_VNUMINT as u8;
const FLOAT: u8 = vm::LUA_VNUMFLT as u8;
const LIGHT: u8 = vm::LUA_VLIGHTUSERDATA as u8;
const LIGHT_FUNCTION: u8 = vm::LUA_VLCF as u8;
const SHORT_STRING: u8 = collectable(vm::LUA_VSHRSTR);
const LONG_STRING: u8 = collectable(vm::LUA_VLNGSTR);
const TABLE: u8 = collectable(vm::LUA_VTABLE);
const USERDATA: u8 = collectable(vm::LUA_VUSERDATA);
const C_CLOSURE: u8 = collectable(vm::LUA_VCCL);
/// Our own tag for "no value": a variant of nil that Lua does not use.
const NONE: u8 = 0x30;
const TYPE_BITS: u8 = 0x0F;
const WHITE_BITS: u8 = 0b1_1000;

/// A copy of a value, which does not keep it alive.
#[derive(Clone, Copy)]
pub struct RawValue(TValue);

/// A value that is all tag.
const fn bare(tag: u8) -> TValue {
    TValue { value_: Value { i: 0 }, tt_: tag }
}

#[cfg_attr(optimized, inline(always))]
fn thread(state: State) -> *mut vm::lua_State {
    state.cast()
}

#[cfg_attr(optimized, inline(always))]
unsafe fn read(value: *const TValue) -> TValue {
    // SAFETY: the caller points at a value; a union may hold any bytes.
    unsafe { TValue { value_: (*value).value_, tt_: (*value).tt_ } }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn write(slot: *mut TValue, value: TValue) {
    // SAFETY: the caller points at a value that needs no barrier. Its padding is left alone.
    unsafe { ((*slot).value_, (*slot).tt_) = (value.value_, value.tt_) }
}

/// The value at a place, or else the tag `NONE`.
#[cfg_attr(optimized, inline(always))]
unsafe fn load(state: State, at: At) -> TValue {
    // SAFETY: the slots from `func` to `top` are live, and a closure has `nupvalues` upvalues.
    unsafe {
        let function = (*(*thread(state)).ci).func.p;
        match at {
            At::Slot(index) => {
                let slot = function.wrapping_add(index.get());
                if slot < (*thread(state)).top.p { read(slot.cast()) } else { bare(NONE) }
            }
            At::Upvalue(n) if (*function).val.tt_ == C_CLOSURE => {
                let closure = (*function).val.value_.gc.cast::<vm::CClosure>();
                if n == 0 || n > (*closure).nupvalues {
                    return bare(NONE);
                }
                read((&raw const (*closure).upvalue).cast::<TValue>().add(usize::from(n) - 1))
            }
            At::Upvalue(_) => bare(NONE),
            At::Peeked(value) => read(&value.0.0),
            At::Ref(held) => {
                let Identity { address, tag } = held.identity();
                TValue { value_: Value { p: address }, tt_: tag }
            }
        }
    }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn table_at(state: State, at: At) -> Option<*mut Table> {
    // SAFETY: the tag says which field of the union is set.
    unsafe {
        let value = load(state, at);
        if value.tt_ == TABLE { Some(value.value_.gc.cast()) } else { None }
    }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn push(state: State, value_: Value, tag: u8) {
    // SAFETY: the caller has made room for one value.
    unsafe {
        let top: *mut StackValue = (*thread(state)).top.p;
        write(top.cast(), TValue { value_, tt_: tag });
        (*thread(state)).top.p = top.add(1);
    }
}

/// Pushes a value, turning every variant of nil into the plain one, and returns its type.
#[cfg_attr(optimized, inline(always))]
unsafe fn push_found(state: State, found: TValue) -> c_int {
    let kind = found.tt_ & TYPE_BITS;
    // SAFETY: the caller has made room.
    unsafe { push(state, found.value_, if kind == NIL { NIL } else { found.tt_ }) };
    kind.into()
}

#[cfg_attr(optimized, inline(always))]
pub unsafe fn height(state: State) -> usize {
    // SAFETY: `top` is above `func` in the same stack.
    unsafe { (*thread(state)).top.p.offset_from_unsigned((*(*thread(state)).ci).func.p) - 1 }
}

/// Pops down to `height`, which is not above the top nor below a to-be-closed slot.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn truncate(state: State, height: usize) {
    // SAFETY: the new top is within the frame.
    unsafe { (*thread(state)).top.p = (*(*thread(state)).ci).func.p.add(height + 1) }
}

/// Whether `count` values certainly fit. If not, ask `lua_checkstack`.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn has_room(state: State, count: usize) -> bool {
    // SAFETY: reads fields of a live thread.
    unsafe { (*thread(state)).top.p.wrapping_add(count) <= (*(*thread(state)).ci).top.p }
}

#[cfg_attr(optimized, inline(always))]
pub unsafe fn type_of(state: State, at: At) -> c_int {
    // SAFETY: `state` is a live thread, and `load` checks that the place holds a value.
    match unsafe { load(state, at) }.tt_ {
        NONE => LUA_TNONE,
        tag => (tag & TYPE_BITS).into(),
    }
}

/// Defines a reader of the values that have one tag.
macro_rules! reader {
    ($name:ident, $tag:expr, $field:ident: $ty:ty) => {
        #[cfg_attr(optimized, inline(always))]
        pub unsafe fn $name(state: State, at: At) -> Option<$ty> {
            // SAFETY: the tag says which field of the union is set.
            unsafe {
                let value = load(state, at);
                if value.tt_ == $tag { Some(value.value_.$field) } else { None }
            }
        }
    };
}

reader!(integer, INTEGER, i: i64);
reader!(float, FLOAT, n: f64);
reader!(light_userdata, LIGHT, p: *mut c_void);

#[cfg_attr(optimized, inline(always))]
pub unsafe fn boolean(state: State, at: At) -> Option<bool> {
    // SAFETY: `state` is a live thread, and `load` checks that the place holds a value.
    match unsafe { load(state, at) }.tt_ {
        TRUE => Some(true),
        FALSE => Some(false),
        _ => None,
    }
}

#[cfg_attr(optimized, inline(always))]
pub unsafe fn bytes(state: State, at: At) -> Option<*const [u8]> {
    // SAFETY: the tag says that the value is a string, and which length field it uses.
    unsafe {
        let value = load(state, at);
        let len = match value.tt_ {
            SHORT_STRING => usize::from((*value.value_.gc.cast::<TString>()).shrlen),
            LONG_STRING => (*value.value_.gc.cast::<TString>()).u.lnglen,
            _ => return None,
        };
        let contents = value.value_.gc.cast::<u8>().add(offset_of!(TString, contents));
        Some(ptr::slice_from_raw_parts(contents, len))
    }
}

#[cfg_attr(optimized, inline(always))]
pub unsafe fn userdata(state: State, at: At) -> Option<RawUserdata> {
    // SAFETY: both layouts of a userdata start alike; its block follows its user values.
    unsafe {
        let value = load(state, at);
        if value.tt_ != USERDATA {
            return None;
        }
        let data = value.value_.gc.cast::<Udata0>();
        let offset = match usize::from((*data).nuvalue) {
            0 => offset_of!(Udata0, bindata),
            count => offset_of!(Udata, uv) + count * size_of::<vm::UValue>(),
        };
        let block = data.cast::<u8>().add(offset);
        Some(RawUserdata { block, len: (*data).len, metatable: (*data).metatable.cast() })
    }
}

/// The block of the running C closure's first upvalue, which is a userdata with no user values.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn upvalue_block(state: State) -> *mut u8 {
    // SAFETY: the caller knows what the function and its upvalue are.
    unsafe {
        let closure = (*(*(*thread(state)).ci).func.p).val.value_.gc.cast::<vm::CClosure>();
        (*closure).upvalue[0].value_.gc.cast::<u8>().add(offset_of!(Udata0, bindata))
    }
}

/// The identity of a string, table, function, userdata or thread; a null address otherwise.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn identity(state: State, at: At) -> Identity {
    // SAFETY: those types keep a pointer in the union.
    unsafe {
        let value = load(state, at);
        let is_object = c_int::from(value.tt_ & TYPE_BITS) >= lua_sys::LUA_TSTRING;
        let address = if is_object { value.value_.p } else { ptr::null_mut() };
        Identity { address, tag: value.tt_ }
    }
}

/// Defines a function that pushes a value which needs no allocation.
macro_rules! pusher {
    ($name:ident($($arg:ident: $ty:ty)?), $value:expr, $tag:expr) => {
        #[cfg_attr(optimized, inline(always))]
        pub unsafe fn $name(state: State $(, $arg: $ty)?) {
            // SAFETY: the caller has made room, and the tag matches the field.
            unsafe { push(state, $value, $tag) }
        }
    };
}

pusher!(push_nil(), Value { i: 0 }, NIL);
pusher!(push_boolean(value: bool), Value { i: 0 }, if value { TRUE } else { FALSE });
pusher!(push_integer(i: i64), Value { i }, INTEGER);
pusher!(push_float(n: f64), Value { n }, FLOAT);
pusher!(push_light_userdata(p: *mut c_void), Value { p }, LIGHT);
pusher!(push_function(f: lua_CFunction), Value { f }, LIGHT_FUNCTION);

/// Pushes a copy; nil if there is no value.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn push_copy(state: State, at: At) {
    // SAFETY: the caller has made room. A ref always holds a proper value.
    unsafe {
        let value = load(state, at);
        let missing = !matches!(at, At::Ref(_) | At::Peeked(_)) && value.tt_ == NONE;
        push(state, value.value_, if missing { NIL } else { value.tt_ });
    }
}

/// Puts a copy of a value below the top `count` ones. The place must hold a value.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn insert_copy(state: State, at: At, count: usize) {
    // SAFETY: the caller has made room, and has pushed that many.
    unsafe {
        let (mut moving, first) = (load(state, at), (*thread(state)).top.p.sub(count));
        for slot in (0..count).map(|index| &raw mut (*first.add(index)).val) {
            let displaced = read(slot);
            write(slot, moving);
            moving = displaced;
        }
        push(state, moving.value_, moving.tt_);
    }
}

/// Pops the top value into a live slot.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn replace(state: State, index: usize) {
    // SAFETY: both slots are in the frame.
    unsafe {
        let top = (*thread(state)).top.p.sub(1);
        let slot = (*(*thread(state)).ci).func.p.add(index);
        (*slot).val.value_ = (*top).val.value_;
        (*slot).val.tt_ = (*top).val.tt_;
        (*thread(state)).top.p = top;
    }
}

/// The value under a short string, or null.
#[cfg_attr(optimized, inline(always))]
unsafe fn find_string(table: *const Table, key: *mut vm::GCObject) -> *mut TValue {
    // SAFETY: a table has `2^lsizenode` nodes, and `next` is an offset within them.
    unsafe {
        let mask = (1usize << (*table).lsizenode) - 1;
        let mut node = (*table).node.add((*key.cast::<TString>()).hash as usize & mask);
        loop {
            if (*node).u.key_tt == SHORT_STRING && (*node).u.key_val.gc == key {
                return node.cast();
            }
            match (*node).u.next {
                0 => return ptr::null_mut(),
                next => node = node.offset(next as isize),
            }
        }
    }
}

/// The value under a key, null if it is absent, or `None` if only Lua can tell.
#[cfg_attr(optimized, inline(always))]
unsafe fn find(table: *const Table, key: TValue) -> Option<*mut TValue> {
    // SAFETY: the array part holds at least `alimit` values.
    unsafe {
        match key.tt_ {
            SHORT_STRING => Some(find_string(table, key.value_.gc)),
            INTEGER if (key.value_.i as u64).wrapping_sub(1) < (*table).alimit.into() => {
                Some((*table).array.add(key.value_.i as usize - 1))
            }
            _ => None,
        }
    }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn get(state: State, table: At, key: TValue) -> Option<c_int> {
    // SAFETY: the tag is checked, and the caller has made room for two values.
    unsafe {
        let table = table_at(state, table)?;
        Some(match find(table, key) {
            Some(found) if found.is_null() => push_found(state, bare(NIL)),
            Some(found) => push_found(state, read(found)),
            None => get_slowly(state, table, key.value_, key.tt_),
        })
    }
}

#[inline(never)]
unsafe fn get_slowly(state: State, table: *mut Table, key: Value, tag: u8) -> c_int {
    // SAFETY: `get` has checked the table's tag, and has room for both. `lua_rawget` does not
    // raise.
    unsafe {
        push(state, Value { gc: table.cast() }, TABLE);
        push_found(state, TValue { value_: key, tt_: tag });
        let kind = lua_sys::lua_rawget(state, -2);
        replace(state, height(state) - 1);
        kind
    }
}

/// Pushes `table[key]`, raw, and returns its type; `None` if `table` is no table. Needs 2 slots.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn raw_get(state: State, table: At, key: At) -> Option<c_int> {
    // SAFETY: `state` is a live thread, and the caller has made room for the two values of `get`.
    unsafe { get(state, table, load(state, key)) }
}

/// Like [`raw_get`], with an integer key.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn raw_get_index(state: State, table: At, i: i64) -> Option<c_int> {
    // SAFETY: `state` is a live thread, and the caller has made room for the two values of `get`.
    unsafe { get(state, table, TValue { value_: Value { i }, tt_: INTEGER }) }
}

/// Pops a key and a value into `table` if it has that key already. It may decline, and then
/// does nothing.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn overwrite(state: State, table: At) -> bool {
    // SAFETY: the caller has pushed both. The value needs no barrier, as it is not collectable.
    unsafe {
        let (table, top) = (load(state, table), (*thread(state)).top.p);
        let value = read(top.sub(1).cast());
        if table.tt_ != TABLE || value.tt_ & vm::BIT_ISCOLLECTABLE as u8 != 0 {
            return false;
        }
        match find(table.value_.gc.cast(), read(top.sub(2).cast())) {
            Some(slot)
                if !slot.is_null()
                    && (*slot).tt_ & TYPE_BITS != NIL
                    && !patch::depends_on(table.value_.gc.cast(), slot) =>
            {
                write(slot, value);
                (*thread(state)).top.p = top.sub(2);
                true
            }
            _ => false,
        }
    }
}

/// Pushes the metatable of a table or full userdata, if it has one.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn push_metatable(state: State, at: At) -> bool {
    // SAFETY: the tag says which struct the value is.
    unsafe {
        let value = load(state, at);
        let metatable = match value.tt_ {
            TABLE => (*value.value_.gc.cast::<Table>()).metatable,
            USERDATA => (*value.value_.gc.cast::<Udata0>()).metatable,
            _ => return false,
        };
        if !metatable.is_null() {
            push(state, Value { gc: metatable.cast() }, TABLE);
        }
        !metatable.is_null()
    }
}

/// Pushes a user value, counted from 1, and returns its type; nil if there is none.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn push_user_value(state: State, at: At, n: u8) -> c_int {
    // SAFETY: the caller has made room, and the tag and `nuvalue` are checked before the read.
    unsafe {
        let value = load(state, at);
        let data = value.value_.gc.cast::<Udata>();
        let found = if value.tt_ != USERDATA || u16::from(n) > (*data).nuvalue {
            bare(NIL)
        } else {
            read((&raw const (*data).uv).cast::<vm::UValue>().add(usize::from(n) - 1).cast())
        };
        push_found(state, found)
    }
}

/// Gives the new userdata on top its metatable. Without `finalize`, `__gc` may be left out.
/// Needs 1 slot.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn attach_metatable(state: State, metatable: At, finalize: bool) {
    // SAFETY: only a black object needs a barrier, and then Lua does the work.
    unsafe {
        let data = (*(*thread(state)).top.p.sub(1)).val.value_.gc.cast::<Udata0>();
        if finalize || (*data).marked & (1 << vm::BLACKBIT) != 0 {
            push_copy(state, metatable);
            lua_sys::lua_setmetatable(state, -2);
        } else {
            (*data).metatable = load(state, metatable).value_.gc.cast();
        }
    }
}

/// Runs `body` under Lua's error handling, in the current frame. It replaces the top `inputs`
/// values, which it reaches by negative indices, and runs no metamethod. After an error they are
/// replaced by the error value.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn protect<F: FnOnce(State) + Copy>(state: State, inputs: usize, body: &F) -> c_int {
    unsafe extern "C-unwind" fn run<F: FnOnce(State) + Copy>(
        state: *mut vm::lua_State,
        body: *mut c_void,
    ) {
        // SAFETY: `protect` passes its `body`, which outlives this call.
        (unsafe { *body.cast::<F>() })(state.cast());
    }
    // SAFETY: this is how `lua_pcallk` calls `luaD_pcall`, with the restore point as a byte offset.
    unsafe {
        let base = (*thread(state)).top.p.sub(inputs).byte_offset_from((*thread(state)).stack.p);
        let data = ptr::from_ref(body).cast_mut().cast();
        let status = patch::luabridge_protect(state, Some(run::<F>), data, base);
        debug_assert!(status != LUA_OK || (*thread(state)).top.p <= (*(*thread(state)).ci).top.p);
        status
    }
}
