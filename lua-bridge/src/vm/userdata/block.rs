//! The layout of our userdata: `[descriptor][padding][payload]`.
//!
//! A userdata is ours if its metatable is the one registered for the kind that its descriptor
//! names. Scripts cannot reach those metatables. Length and magic come first, because another
//! library's userdata can hold any bytes.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::NonNull;

use lua_sys::*;

use crate::error::{Error, Result};
use crate::vm::backend;
use crate::vm::backend::At;
use crate::vm::calls::trampoline::State;
use crate::vm::stack::peek::read_unguarded;
use crate::vm::stack::refs::Ref;
use crate::vm::stack::slots::{LuaType, StackIndex};
use crate::vm::token::Lua;

pub(super) const MAGIC: u16 = 0x1688;
/// What Lua promises for a block: 8, but 4 on 32-bit x86 outside Windows.
const BLOCK_ALIGN: usize = align_of::<lua_Number>();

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
    /// Nothing: not yet, not any more, or never.
    Empty,
    /// Like `Boxed`, with no pointer: the value is reached through its box alone.
    Owner,
}

/// Names one of our metatables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct KindId(pub u16);

/// The address of one of our metatables.
#[derive(Clone, Copy)]
pub(crate) struct MetatableId(usize);

impl MetatableId {
    /// No userdata has this one.
    pub(crate) const NONE: Self = Self(usize::MAX);

    #[inline(always)]
    pub(in crate::vm) fn address(self) -> *const std::ffi::c_void {
        std::ptr::with_exposed_provenance(self.0)
    }
}

const _: () = assert!(size_of::<Descriptor>().is_multiple_of(BLOCK_ALIGN));

/// The start of `BridgeBlock` in `vendor/patch/shortcuts/luabridge_host.h`.
#[repr(C)]
struct Descriptor {
    magic: u16,
    kind: KindId,
    padding: u16,
    tag: Tag,
}

/// Our metatables, by [`KindId`]. They stay until the `Env` closes.
#[derive(Default)]
pub(crate) struct Kinds(RefCell<Vec<Ref>>);

/// One of our userdata. It borrows the token, so no collection can free it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Block<'a>(NonNull<Descriptor>, PhantomData<&'a ()>);

impl Block<'_> {
    /// Lifts the borrow, for work that needs `&mut Lua`.
    ///
    /// # Safety
    /// The result is used only while a slot, or another live value, holds the userdata.
    #[inline(always)]
    pub(crate) unsafe fn anchored(self) -> Block<'static> {
        Block(self.0, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn tag(self) -> Tag {
        // SAFETY: an anchored block starts with its descriptor.
        unsafe { (*self.0.as_ptr()).tag }
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> KindId {
        // SAFETY: as in `tag`.
        unsafe { (*self.0.as_ptr()).kind }
    }

    /// Stores a payload, and says what it is.
    ///
    /// # Safety
    /// The block was made for a `T`, which is what `tag` means for its kind.
    #[inline(always)]
    pub(crate) unsafe fn fill<T>(self, tag: Tag, payload: T) {
        // SAFETY: the payload's memory fits a `T`, and follows the descriptor.
        unsafe {
            self.payload::<T>().write(payload);
            (*self.0.as_ptr()).tag = tag;
        }
    }

    /// Marks the payload as gone, which is right for any payload.
    pub(crate) fn release(self) {
        // SAFETY: a block starts with its descriptor, and an empty one has no payload to read.
        unsafe { (*self.0.as_ptr()).tag = Tag::Empty }
    }

    #[inline(always)]
    pub(crate) fn payload<T>(self) -> *mut T {
        // SAFETY: the block was sized for its descriptor, its padding and its payload.
        unsafe { self.0.add(1).byte_add((*self.0.as_ptr()).padding.into()).as_ptr().cast() }
    }

    /// Like [`payload`](Self::payload), for a block that was made for a `T`, which needs no padding.
    #[inline(always)]
    pub(crate) fn unpadded<T>(self) -> *mut T {
        const { assert!(align_of::<T>() <= BLOCK_ALIGN) };
        self.0.as_ptr().wrapping_add(1).cast()
    }

    #[inline(always)]
    pub(in crate::vm) const fn size(payload: Layout) -> usize {
        size_of::<Descriptor>() + payload.size() + payload.align().saturating_sub(BLOCK_ALIGN)
    }

    /// # Safety
    /// `start` is the memory of one of our userdata, with its descriptor.
    #[inline(always)]
    pub(in crate::vm) unsafe fn at(start: *mut u8) -> Self {
        // SAFETY: a userdata's memory is not null.
        Self(unsafe { NonNull::new_unchecked(start.cast()) }, PhantomData)
    }

    /// Writes the descriptor of a new block, which starts at `start` and has its [`size`](Self::size).
    #[inline(always)]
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

    /// Writes the descriptor of a new block, and gives it its metatable.
    #[inline(always)]
    unsafe fn init(
        lua: &mut Lua,
        start: *mut u8,
        kind: KindId,
        align: usize,
        finalize: bool,
    ) -> Self {
        // SAFETY: the caller's new userdata is on top, starts at `start`, and has a free slot above.
        unsafe {
            let block = Self::describe(start, kind, align, Tag::Empty);
            let kinds = lua.vm().kinds.0.borrow();
            backend::attach_metatable(lua.state(), kinds[usize::from(kind.0)].at(), finalize);
            block
        }
    }
}

/// The largest alignment that a payload may have.
pub(crate) const MAX_ALIGN: usize = 1 << 15;

/// Makes a finished, hidden metatable that of a new kind of userdata. A kind is never freed,
/// so nothing that can fail should follow.
pub(crate) fn register_kind(lua: &mut Lua, metatable: StackIndex) -> Result<KindId> {
    let held = lua.make_ref(metatable)?;
    let mut kinds = lua.vm().kinds.0.borrow_mut();
    let id = u16::try_from(kinds.len())
        .map_err(|_| Error::limit("an Env uses at most 65536 host types"))?;
    kinds.push(held);
    Ok(KindId(id))
}

/// Pushes a metatable that scripts can neither get nor replace.
pub(crate) fn push_hidden_metatable(lua: &mut Lua, name: &str) -> Result<StackIndex> {
    let metatable = lua.push_table(0, 8)?;
    for field in ["__name", "__metatable"] {
        lua.push_bytes(name.as_bytes())?;
        lua.raw_set_field(metatable, field)?;
    }
    Ok(metatable)
}

/// Replaces the table on top by an empty userdata, of no kind, that has it as its metatable.
pub(crate) fn wrap_in_userdata(lua: &mut Lua) -> Result<()> {
    assert!(lua.type_at(lua.top()) == LuaType::Table);
    lua.ensure(1)?;
    // SAFETY: there is room, and a table is on top.
    unsafe {
        lua.protect(1, |state| {
            lua_newuserdatauv(state, 0, 0);
            lua_insert(state, -2);
            lua_setmetatable(state, -2);
        })
    }
}

pub(crate) fn push_kind_metatable(lua: &mut Lua, kind: KindId) -> Result<StackIndex> {
    lua.push_held_in(|lua| &lua.vm().kinds.0, |kinds| Some(&kinds[usize::from(kind.0)]))?;
    Ok(lua.top())
}

/// Pushes a userdata, released until the caller fills its payload and sets its tag.
/// Its `__gc` is sure to run only with `finalize`.
#[inline]
pub(crate) fn push_block(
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
        Ok(Block::init(lua, start.get().cast(), kind, payload.align(), finalize))
    }
}

/// Returns a value in a new userdata from a callback, with no second protected call.
///
/// # Safety
/// As for [`guarded`](super::guarded). `T` needs no drop, and is what `kind` stores in place.
/// There is room for two values.
#[inline(always)]
pub(crate) unsafe fn return_value<T>(
    state: State,
    kind: KindId,
    user_values: u8,
    value: T,
) -> c_int {
    let layout = Layout::new::<T>();
    // SAFETY: the caller's promise; Lua may raise.
    unsafe {
        let start = lua_newuserdatauv(state, Block::size(layout), user_values.into());
        let block = Block::init(Lua::new(state), start.cast(), kind, layout.align(), false);
        block.fill(Tag::Value, value)
    }
    1
}

/// What marks the userdata of a kind as ours.
#[inline(always)]
pub(crate) fn metatable_id(lua: &Lua, kind: KindId) -> Option<MetatableId> {
    let find = |kinds: &Vec<Ref>| Some(MetatableId(kinds.get(usize::from(kind.0))?.address()));
    // SAFETY: `find` only indexes.
    unsafe { read_unguarded(&lua.vm().kinds.0, find) }
}

/// The userdata at a place, if it is ours.
#[inline(always)]
pub(crate) fn block_at<'a, 'r>(lua: &'a Lua, at: impl Into<At<'r>>) -> Option<Block<'a>> {
    block_with_metatable(lua, at, |kind| metatable_id(lua, kind))
}

/// The userdata at a place, if it has the metatable that `expect` gives for the kind that it claims.
#[inline(always)]
pub(crate) fn block_with_metatable<'a, 'r>(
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
#[inline(always)]
pub(crate) unsafe fn upvalue_block(lua: &Lua) -> Block<'_> {
    // SAFETY: the caller's promise; only the full `debug` library can change an upvalue.
    unsafe { Block::at(backend::upvalue_block(lua.state())) }
}

/// The number of a user value, from 1. Payloads rely on these, so each is private to its kinds' code.
#[derive(Clone, Copy)]
pub(crate) struct UserValue(u8);

impl UserValue {
    /// # Safety
    /// Whatever is done with it keeps alive all that the userdata's payload points to.
    pub const unsafe fn new(number: u8) -> Self {
        Self(number)
    }

    pub const fn get(self) -> u8 {
        self.0
    }
}

/// Pushes a user value of an empty userdata, on which no payload relies.
pub(crate) fn push_plain_user_value(lua: &mut Lua, userdata: StackIndex, n: u8) -> Result<LuaType> {
    assert!(n > 0 && block_at(lua, userdata).is_some_and(|block| block.tag() == Tag::Empty));
    push_user_value(lua, userdata, UserValue(n))
}

/// Pops a value into a user value of an empty userdata.
pub(crate) fn set_plain_user_value(lua: &mut Lua, userdata: StackIndex, n: u8) {
    assert!(block_at(lua, userdata).is_some_and(|block| block.tag() == Tag::Empty));
    set_user_value(lua, userdata, UserValue(n));
}

/// Pushes a user value; nil if the userdata has none.
#[inline(always)]
pub(crate) fn push_user_value(
    lua: &mut Lua,
    userdata: StackIndex,
    UserValue(n): UserValue,
) -> Result<LuaType> {
    lua.ensure(1)?;
    // SAFETY: there is room.
    Ok(LuaType::from_raw(unsafe { backend::push_user_value(lua.state(), userdata.into(), n) }))
}

/// Pops a value into a user value that the userdata has.
pub(crate) fn set_user_value(lua: &mut Lua, userdata: StackIndex, UserValue(n): UserValue) {
    assert!(lua.type_at(userdata) == LuaType::Userdata && userdata < lua.top());
    // SAFETY: the type is right, and `lua_setiuservalue` does not raise.
    let done = unsafe { lua_setiuservalue(lua.state(), userdata.get() as c_int, n.into()) };
    assert!(done != 0, "the userdata lacks user value {n}");
}
