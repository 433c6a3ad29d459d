//! The layout of our userdata: `[descriptor][padding][payload]`.
//!
//! A userdata is ours if it has the metatable of the kind that its descriptor names. Length and
//! magic are checked first, because another library's userdata can hold any bytes.

use std::alloc::Layout;
use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::NonNull;

use lua_sys::*;

use super::kinds::{KindId, MetatableId, metatable_id, push_kind_metatable};
use crate::error::Result;
use crate::vm::guest::{IS_GUEST, watch};
use crate::vm::{At, CFunction, Lua, LuaType, StackIndex, State, backend, push_hidden_metatable};

pub(super) const MAGIC: u16 = 0x1688;

/// What Lua promises for a block: 8, but 4 on 32-bit x86 outside Windows.
const BLOCK_ALIGN: usize = align_of::<lua_Number>();

/// The largest alignment that a payload may have.
pub const MAX_ALIGN: usize = 1 << 15;

/// The start of `BridgeBlock` in `vendor/patch/shortcuts/luabridge_host.h`.
#[repr(C)]
struct Descriptor {
    magic: u16,
    kind: KindId,
    padding: u16,
    tag: Tag,
}

const _: () = assert!(size_of::<Descriptor>().is_multiple_of(BLOCK_ALIGN));

/// What a payload is. The patched VM knows these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Tag {
    /// A value that needs no drop, stored in place.
    Value,
    /// A pointer to a value that the `Env` owns: see `boxes`.
    Boxed,
    /// A handle to an object.
    Object,
    /// A path into another userdata.
    View,
    /// No payload: the block is new, is released, or never has one.
    Empty,
    /// Like `Boxed`, with no pointer: only `box_owner` reaches the value.
    Owner,
}

/// One of our userdata. It borrows the token, so no collection can free it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Block<'a>(NonNull<Descriptor>, PhantomData<&'a ()>);

impl Block<'_> {
    /// Lifts the borrow, for work that needs `&mut Lua`.
    ///
    /// # Safety
    /// The result is used only while a slot, or another live value, holds the userdata.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn anchored(self) -> Block<'static> {
        Block(self.0, PhantomData)
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn tag(self) -> Tag {
        // SAFETY: the userdata is alive while it is borrowed, and starts with its descriptor.
        unsafe { (*self.0.as_ptr()).tag }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn kind(self) -> KindId {
        // SAFETY: the userdata is alive while it is borrowed, and starts with its descriptor.
        unsafe { (*self.0.as_ptr()).kind }
    }

    /// Stores a payload, and says what it is.
    ///
    /// # Safety
    /// The block was made for a `T`, which is what `tag` means for its kind.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn fill<T>(self, tag: Tag, payload: T) {
        // SAFETY: the payload's memory fits a `T`, and follows the descriptor.
        unsafe {
            self.payload::<T>().write(payload);
            (*self.0.as_ptr()).tag = tag;
        }
    }

    /// Marks the payload as gone. It is not dropped, so this is sound for any payload.
    pub(crate) fn release(self) {
        // SAFETY: a block starts with its descriptor, and an empty one has no payload to read.
        unsafe { (*self.0.as_ptr()).tag = Tag::Empty }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn payload<T>(self) -> *mut T {
        // SAFETY: the block was sized for its descriptor, its padding and its payload.
        unsafe { self.0.add(1).byte_add((*self.0.as_ptr()).padding.into()).as_ptr().cast() }
    }

    /// Like [`payload`](Self::payload), for a block that was made for a `T` and so has no padding.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn unpadded<T>(self) -> *mut T {
        const { assert!(align_of::<T>() <= BLOCK_ALIGN) };
        self.0.as_ptr().wrapping_add(1).cast()
    }

    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) const fn size(payload: Layout) -> usize {
        size_of::<Descriptor>() + payload.size() + payload.align().saturating_sub(BLOCK_ALIGN)
    }

    /// # Safety
    /// `start` is the memory of one of our userdata, with its descriptor.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn at(start: *mut u8) -> Self {
        // SAFETY: a userdata's memory is not null.
        Self(unsafe { NonNull::new_unchecked(start.cast()) }, PhantomData)
    }

    /// Writes the descriptor of a new block.
    ///
    /// # Safety
    /// `start` has the [`size`](Self::size) for a payload of this alignment.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) unsafe fn describe(
        start: *mut u8,
        kind: KindId,
        align: usize,
        tag: Tag,
    ) -> Self {
        let unpadded = start.addr() + size_of::<Descriptor>();
        let padding = if align > BLOCK_ALIGN { unpadded.wrapping_neg() % align } else { 0 } as u16;
        // SAFETY: the block has room for its descriptor.
        unsafe {
            start.cast::<Descriptor>().write(Descriptor { magic: MAGIC, kind, padding, tag });
            Self::at(start)
        }
    }

    /// Gives a new block its descriptor and its metatable.
    ///
    /// # Safety
    /// Its userdata is on top, with a free slot above, and `start` is fit for `describe`.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn init(lua: &Lua, start: *mut u8, kind: KindId, align: usize, finalize: bool) -> Self {
        // SAFETY: the caller's userdata is on top, and `register_kind` is given only tables.
        unsafe {
            let block = Self::describe(start, kind, align, Tag::Empty);
            let kinds = lua.vm().kinds.0.borrow();
            backend::attach_metatable(lua.state(), kinds[usize::from(kind.0)].at(), finalize);
            block
        }
    }
}

/// Pushes a userdata, which is empty until the caller fills it. Its `__gc` is sure to run only with
/// `finalize`.
#[inline]
pub fn push_block(
    lua: &mut Lua,
    kind: KindId,
    payload: Layout,
    user_values: u8,
    finalize: bool,
) -> Result<Block<'_>> {
    assert!(payload.align() <= MAX_ALIGN);
    lua.ensure(2)?;
    let start = Cell::new(std::ptr::null_mut());
    // SAFETY: there is room for the userdata and its metatable.
    unsafe {
        lua.protect(0, |state| {
            start.set(lua_newuserdatauv(state, Block::size(payload), user_values.into()));
        })?;
        if IS_GUEST && finalize {
            watch(lua, lua.top())?;
        }
        Ok(Block::init(lua, start.get().cast(), kind, payload.align(), finalize))
    }
}

/// Gives our userdata on top another kind, and that kind's metatable.
///
/// # Safety
/// Its payload and its user values mean the same for that kind.
pub unsafe fn change_kind(lua: &mut Lua, kind: KindId) -> Result<()> {
    let userdata = lua.top();
    push_kind_metatable(lua, kind)?;
    let block = block_at(lua, userdata).expect("the userdata is ours");
    // SAFETY: the block starts with its descriptor, and the metatable is on top.
    unsafe {
        (*block.0.as_ptr()).kind = kind;
        lua_setmetatable(lua.state(), userdata.get() as c_int);
    }
    Ok(())
}

/// Returns a value in a new userdata from a callback, with no second protected call.
///
/// # Safety
/// `state` is the running thread of an `Env`, with room for two values, and no frame between here
/// and Lua needs a drop. Nor does `T`, which is what `kind` stores in place.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn return_value<T>(state: State, kind: KindId, user_values: u8, value: T) -> c_int {
    let layout = Layout::new::<T>();
    // SAFETY: nothing needs a drop if Lua raises, and the new block is sized for a `T`.
    unsafe {
        let start = lua_newuserdatauv(state, Block::size(layout), user_values.into());
        let block = Block::init(Lua::new(state), start.cast(), kind, layout.align(), false);
        block.fill(Tag::Value, value)
    }
    1
}

/// Pushes an empty userdata, of no kind, whose `__close` is `close`.
pub fn push_closable(lua: &mut Lua, name: &str, close: CFunction) -> Result<StackIndex> {
    let slot = push_hidden_metatable(lua, name)?;
    lua.set_function(slot, "__close", close, &[])?;
    lua.ensure(1)?;
    // SAFETY: there is room, and the new metatable is on top.
    unsafe {
        lua.protect(1, |state| {
            lua_newuserdatauv(state, 0, 0);
            lua_insert(state, -2);
            lua_setmetatable(state, -2);
        })
    }
    .map(|()| slot)
}

/// The userdata at a place, if it is ours.
#[cfg_attr(optimized, inline(always))]
pub fn block_at<'a, 'r: 'a>(lua: &'a Lua, at: impl Into<At<'r>>) -> Option<Block<'a>> {
    block_with_metatable(lua, at, |kind| metatable_id(lua, kind))
}

/// The userdata at a place, if it has the metatable that `expect` gives for its kind.
#[cfg_attr(optimized, inline(always))]
pub fn block_with_metatable<'a, 'r: 'a>(
    lua: &'a Lua,
    at: impl Into<At<'r>>,
    expect: impl FnOnce(KindId) -> Option<MetatableId>,
) -> Option<Block<'a>> {
    // SAFETY: the length is checked before the two plain fields are read.
    unsafe {
        let raw = backend::userdata(lua.state(), at.into())?;
        let descriptor = raw.block.cast::<Descriptor>();
        if raw.len < size_of::<Descriptor>() || (*descriptor).magic != MAGIC {
            return None;
        }
        let is_ours = expect((*descriptor).kind)?.0 == raw.metatable.addr();
        is_ours.then(|| Block::at(raw.block))
    }
}

/// The userdata that the running C closure holds as its first upvalue.
///
/// # Safety
/// The closure was made with one of our userdata there, which has no user values.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn upvalue_block(lua: &Lua) -> Block<'_> {
    // SAFETY: the closure was made with such a userdata, and only the full `debug` library can
    // change an upvalue.
    unsafe { Block::at(backend::upvalue_block(lua.state())) }
}

/// The number of a user value, from 1. A payload may rely on its user values to keep what it points
/// to alive, so only the code of its kind has their numbers.
#[derive(Clone, Copy)]
pub(crate) struct UserValue(u8);

impl UserValue {
    /// # Safety
    /// Whatever is done with it keeps alive all that the userdata's payload points to.
    pub const unsafe fn new(number: u8) -> Self {
        assert!(number > 0);
        Self(number)
    }

    pub const fn get(self) -> u8 {
        self.0
    }
}

/// Pushes a user value; nil if the userdata has none.
#[cfg_attr(optimized, inline(always))]
pub fn push_user_value(lua: &mut Lua, at: StackIndex, UserValue(n): UserValue) -> Result<LuaType> {
    lua.ensure(1)?;
    // SAFETY: there is room, `n` is at least 1, and the back end gives a type as `lua_type` does.
    Ok(unsafe { LuaType::from_raw(backend::push_user_value(lua.state(), at.into(), n)) })
}

/// Pushes a user value that the userdata has. The first time, `push_new` makes it. That allocates, so
/// a finalizer may make one too, and then the first to finish is kept.
pub fn push_lazy_user_value(
    lua: &mut Lua,
    at: StackIndex,
    which: UserValue,
    push_new: impl FnOnce(&mut Lua) -> Result<StackIndex>,
) -> Result<StackIndex> {
    let slot = lua.next_slot();
    if push_user_value(lua, at, which)?.is_nil() {
        push_new(lua)?;
        if push_user_value(lua, at, which)?.is_nil() {
            lua.pop(1);
            set_user_value(lua, at, which);
            push_user_value(lua, at, which)?;
        }
        lua.keep_top_at(slot);
    }
    Ok(slot)
}

/// Pops a value into a user value that the userdata has.
pub fn set_user_value(lua: &mut Lua, userdata: StackIndex, UserValue(n): UserValue) {
    assert!(lua.type_at(userdata) == LuaType::Userdata && userdata < lua.top());
    // SAFETY: the type is right, and `lua_setiuservalue` does not raise.
    let done = unsafe { lua_setiuservalue(lua.state(), userdata.get() as c_int, n.into()) };
    assert!(done != 0, "the userdata lacks user value {n}");
}

/// Whether a slot holds a userdata with room for a descriptor alone. No payload relies on its user
/// values, so any code may use them.
#[inline]
fn has_no_payload(lua: &Lua, at: StackIndex) -> bool {
    // SAFETY: the back end checks the slot and its type.
    unsafe { backend::userdata(lua.state(), at.into()) }
        .is_some_and(|it| it.len == size_of::<Descriptor>())
}

/// Pushes the first `count` user values of a userdata with no payload, and gives the first one's slot.
#[inline]
pub fn push_plain_user_values(
    lua: &mut Lua,
    userdata: StackIndex,
    count: u8,
) -> Result<StackIndex> {
    assert!(has_no_payload(lua, userdata));
    let first = lua.next_slot();
    (0..count)
        .try_for_each(|n| push_user_value(lua, userdata, UserValue(n + 1)).map(drop))
        .map(|()| first)
}

/// Pops `count` values into the first user values of a userdata with no payload.
#[inline]
pub fn set_plain_user_values(lua: &mut Lua, userdata: StackIndex, count: u8) {
    assert!(has_no_payload(lua, userdata));
    (0..count).rev().for_each(|n| set_user_value(lua, userdata, UserValue(n + 1)));
}
