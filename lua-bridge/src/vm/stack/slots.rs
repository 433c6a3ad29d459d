//! Checked reads and pushes on the current frame.

use std::ffi::{c_int, c_void};

use lua_sys::*;

use crate::error::{Error, Result};
use crate::vm::backend::SCRATCH;
use crate::vm::calls::trampoline::guarded;
use crate::vm::{At, CFunction, Lua, Peeked, State, backend};

/// The most values that one frame may hold, and so the most arguments or results of a call.
const MAX_VALUES: usize = 250_000;

/// A slot of the current frame, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackIndex(u32);

impl StackIndex {
    /// The slot at `position`, which is at least 1.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) const fn new(position: usize) -> Self {
        debug_assert!(position >= 1);
        Self(position as u32)
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) const fn get(self) -> usize {
        self.0 as usize
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) const fn plus(self, count: usize) -> Self {
        Self::new(self.get() + count)
    }
}

/// The type of a value, numbered as in `lua.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[allow(dead_code, reason = "the variants come from `from_raw`")]
pub(crate) enum LuaType {
    None = LUA_TNONE,
    Nil,
    Boolean,
    LightUserdata,
    Number,
    String,
    Table,
    Function,
    Userdata,
    Thread,
}

impl LuaType {
    /// # Safety
    /// `kind` is what `lua_type` gives for some index.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) unsafe fn from_raw(kind: c_int) -> Self {
        debug_assert!((LUA_TNONE..LUA_NUMTYPES).contains(&kind));
        // SAFETY: the variants have the numbers of `lua_type`, from `LUA_TNONE` to `LUA_TTHREAD`.
        unsafe { std::mem::transmute::<c_int, Self>(kind) }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn is_nil(self) -> bool {
        matches!(self, Self::None | Self::Nil)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "no value",
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::LightUserdata => "light userdata",
            Self::Number => "number",
            Self::String => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Userdata => "userdata",
            Self::Thread => "thread",
        }
    }
}

/// Defines a method that reads a value if it has the right type.
macro_rules! readers {
    ($($method:ident: $primitive:ident -> $ty:ty;)*) => {$(
        #[cfg_attr(optimized, inline(always))]
        pub(crate) fn $method<'a>(&self, at: impl Into<At<'a>>) -> Option<$ty> {
            // SAFETY: the token's thread is live, and the back end checks the place and the type.
            unsafe { backend::$primitive(self.state(), at.into()) }
        }
    )*};
}

/// Defines a method that pushes a value which needs no allocation.
macro_rules! pushers {
    ($($method:ident($($arg:ident: $ty:ty)?);)*) => {$(
        #[cfg_attr(optimized, inline(always))]
        pub(crate) fn $method(&mut self $(, $arg: $ty)?) -> Result<()> {
            self.ensure(1)?;
            // SAFETY: there is room.
            unsafe { backend::$method(self.state() $(, $arg)?) };
            Ok(())
        }
    )*};
}

impl Lua {
    /// How many values the current frame of the Lua stack holds.
    #[cfg_attr(optimized, inline(always))]
    pub fn stack_height(&self) -> usize {
        // SAFETY: the token's thread is live, and this only reads it.
        unsafe { backend::height(self.state()) }
    }

    /// The topmost slot, which the caller has just filled.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn top(&self) -> StackIndex {
        StackIndex::new(self.stack_height())
    }

    /// The slot that the next push fills.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn next_slot(&self) -> StackIndex {
        StackIndex::new(self.stack_height() + 1)
    }

    /// The C API's index of a slot, which must be in the frame.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) fn raw_index(&self, at: StackIndex) -> c_int {
        assert!(at.get().wrapping_sub(1) < self.stack_height());
        at.get() as c_int
    }

    /// Pops everything above `height`.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn truncate(&mut self, height: usize) {
        if height <= self.stack_height() {
            // SAFETY: the height is within the frame. Only `coroutines::suspend` marks a slot as
            // to-be-closed, and that lies below all that a callback is given.
            unsafe { backend::truncate(self.state(), height) }
        }
    }

    /// Pops a slot and everything above it.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn pop_from(&mut self, first: StackIndex) {
        self.truncate(first.get() - 1);
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn pop(&mut self, count: usize) {
        self.truncate(self.stack_height().wrapping_sub(count));
    }

    /// Pops the top value into a lower slot.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn replace(&mut self, slot: StackIndex) {
        assert!(slot.get() != 0 && slot.get() < self.stack_height());
        // SAFETY: both slots are in the frame.
        unsafe { backend::replace(self.state(), slot.get()) }
    }

    /// Moves the top value to `slot` and pops everything above that.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn keep_top_at(&mut self, slot: StackIndex) {
        if slot.get() < self.stack_height() {
            self.replace(slot);
            self.truncate(slot.get());
        }
    }

    /// Ends a search that began pushing at `slot`. If it `found` something, the top value moves to
    /// that slot. The rest is popped.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn keep_if(&mut self, found: bool, slot: StackIndex) -> bool {
        if found {
            self.keep_top_at(slot)
        } else {
            self.pop_from(slot)
        }
        found
    }

    /// Fills the frame with nils until it has this slot.
    pub(crate) fn pad_to(&mut self, slot: StackIndex) -> Result<()> {
        while self.next_slot() <= slot {
            self.push_nil()?;
        }
        Ok(())
    }

    /// Rotates the values from `slot` upwards by `count` places towards the top.
    pub(crate) fn rotate(&mut self, slot: StackIndex, count: i32) {
        let end = slot.get() + count.unsigned_abs() as usize;
        assert!(count != 0 && end <= self.stack_height() + 1);
        // SAFETY: the range is in the frame and at least `count` long.
        unsafe { lua_rotate(self.state(), self.raw_index(slot), count) }
    }

    /// Makes room for `count` more values.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn ensure(&mut self, count: usize) -> Result<()> {
        // SAFETY: both calls are given the token's own thread, which is live.
        unsafe {
            let fits = count <= MAX_VALUES && backend::has_room(self.state(), count);
            if fits { Ok(()) } else { self.grow(self.state(), count) }
        }
    }

    /// Refuses a frame in which a script has put more values than a call may hold.
    pub(crate) fn check_value_count(&self) -> Result<()> {
        if self.stack_height() > MAX_VALUES { Err(too_many_values()) } else { Ok(()) }
    }

    /// Makes room for `count` more values on another thread, or on this one.
    ///
    /// # Safety
    /// `thread` is a live thread of this `Env`.
    #[cfg_attr(direct, cold)]
    pub(in crate::vm) unsafe fn grow(&mut self, thread: State, count: usize) -> Result<()> {
        if self.stack_height().saturating_add(count) > MAX_VALUES {
            return Err(too_many_values());
        }
        let refusals = self.vm().memory.refusals();
        // SAFETY: the thread is live. `lua_checkstack` does not raise, and runs no finalizer.
        match unsafe { lua_checkstack(thread, (count + SCRATCH) as c_int) } {
            0 if self.vm().memory.refusals() != refusals => Err(Error::memory()),
            // Only our own allocator tells which it was.
            0 if crate::vm::IS_GUEST => {
                Err(Error::limit("stack overflow, or no memory for a larger stack"))
            }
            0 => Err(Error::limit("stack overflow")),
            _ => Ok(()),
        }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn type_at<'a>(&self, at: impl Into<At<'a>>) -> LuaType {
        // SAFETY: the back end checks the place, and gives the type as `lua_type` does.
        unsafe { LuaType::from_raw(backend::type_of(self.state(), at.into())) }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn is_nil_at<'a>(&self, at: impl Into<At<'a>>) -> bool {
        self.type_at(at).is_nil()
    }

    readers! {
        integer_at: integer -> i64;
        float_at: float -> f64;
        boolean_at: boolean -> bool;
        light_userdata_at: light_userdata -> *mut c_void;
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn bytes_at<'a, 'r: 'a>(&'a self, at: impl Into<At<'r>>) -> Option<&'a [u8]> {
        // SAFETY: the place anchors the string, and nothing is popped while `self` is borrowed.
        unsafe { backend::bytes(self.state(), at.into()).map(|bytes| &*bytes) }
    }

    /// Like `bytes_at`, with the NUL that Lua keeps after every string.
    pub(crate) fn bytes_with_nul_at<'a, 'r: 'a>(
        &'a self,
        at: impl Into<At<'r>>,
    ) -> Option<&'a [u8]> {
        // SAFETY: the place anchors the string, and nothing is popped while `self` is borrowed.
        // Lua allocates one byte more than the length, and sets it to zero.
        unsafe {
            let bytes = backend::bytes(self.state(), at.into())?;
            Some(std::slice::from_raw_parts(bytes.cast(), bytes.len() + 1))
        }
    }

    /// The address of a string, table, function, userdata or thread, or else 0.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn address_at<'a>(&self, at: impl Into<At<'a>>) -> usize {
        // SAFETY: the token's thread is live, and the back end checks the place.
        unsafe { backend::identity(self.state(), at.into()) }.address.addr()
    }

    /// Whether two slots hold the same value, without metamethods.
    pub(crate) fn raw_equal_at(&self, a: StackIndex, b: StackIndex) -> bool {
        // SAFETY: both indices are valid, and comparing raw runs nothing.
        a.max(b).get() <= self.stack_height()
            && unsafe { lua_rawequal(self.state(), self.raw_index(a), self.raw_index(b)) } != 0
    }

    pushers! {
        push_nil();
        push_boolean(value: bool);
        push_integer(value: i64);
        push_float(value: f64);
        push_light_userdata(value: *mut c_void);
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn push_function(&mut self, function: CFunction) -> Result<()> {
        self.ensure(1)?;
        // SAFETY: there is room.
        unsafe { backend::push_function(self.state(), Some(function.0)) };
        Ok(())
    }

    /// Pushes a copy of a value; nil if the place holds none.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn push_copy<'a>(&mut self, at: impl Into<At<'a>>) -> Result<()> {
        self.ensure(1)?;
        // SAFETY: there is room.
        unsafe { backend::push_copy(self.state(), at.into()) };
        Ok(())
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the slice is borrowed for the whole call.
        unsafe { self.push_raw_bytes(bytes) }
    }

    /// Pushes a string whose bytes a finalizer might change or free.
    ///
    /// # Safety
    /// The bytes are valid now. Lua copies them before it runs any finalizer.
    #[inline]
    pub(crate) unsafe fn push_raw_bytes(&mut self, bytes: *const [u8]) -> Result<()> {
        self.ensure(1)?;
        // SAFETY: `ensure` has made room and run no finalizer, so the bytes are still valid.
        unsafe {
            if let Some(string) = backend::peek_interned(self.state(), &*bytes) {
                backend::push_copy(self.state(), Peeked::new(string).into());
                return Ok(());
            }
            self.push_new_bytes(bytes)
        }
    }

    #[inline(never)]
    unsafe fn push_new_bytes(&mut self, bytes: *const [u8]) -> Result<()> {
        const LONG: usize = 8 * 1024;
        if bytes.len() > LONG {
            self.check_time()?;
        }
        // Where protection takes a frame, Lua would collect before it grew the stack for that.
        if !cfg!(direct) {
            self.ensure(LUA_MINSTACK as usize + SCRATCH)?;
        }
        // SAFETY: the caller has made room, and the body only allocates.
        unsafe {
            self.protect(0, move |state| _ = lua_pushlstring(state, bytes.cast(), bytes.len()))
        }
    }

    /// Returns a string from a callback, with no second protected call around the push.
    ///
    /// # Safety
    /// `state` is the running thread of an `Env`, and no frame between here and Lua needs a drop.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn return_bytes(state: State, bytes: &[u8]) -> c_int {
        // SAFETY: the caller has nothing to drop, so Lua may raise.
        unsafe {
            guarded(state, |lua| lua.ensure(1));
            lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len());
        }
        1
    }
}

#[cold]
fn too_many_values() -> Error {
    Error::limit(format!("stack overflow: a call holds at most {MAX_VALUES} values"))
}
