//! Kinds of userdata. Each has a metatable that scripts cannot reach, which marks its userdata.

use std::cell::{OnceCell, RefCell};

use super::block::{Block, block_at};
use super::stand_ins::{Copies, update_stand_in};
use crate::error::{Error, Result};
use crate::vm::stack::peek::read_unguarded;
use crate::vm::{Lua, LuaType, Ref, StackIndex};

/// Names one of our metatables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct KindId(pub u16);

/// The address of one of our metatables.
#[derive(Clone, Copy)]
pub(crate) struct MetatableId(pub(super) usize);

impl MetatableId {
    /// No userdata has this one.
    pub(crate) const NONE: Self = Self(usize::MAX);

    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) fn address(self) -> *const std::ffi::c_void {
        std::ptr::with_exposed_provenance(self.0)
    }
}

/// Our metatables, by [`KindId`]. They stay until the `Env` closes.
#[derive(Default)]
pub(crate) struct Kinds(pub(super) RefCell<Vec<Ref>>);

/// The kind that `cell` holds. The first time, [`new_kind`] makes it. That allocates, so a
/// finalizer may make one too, and then the first to finish is kept.
#[inline]
pub fn lazy_kind(
    lua: &mut Lua,
    cell: impl Fn(&Lua) -> &OnceCell<KindId>,
    name: &str,
    fill: impl FnOnce(&mut Lua, StackIndex) -> Result<()>,
) -> Result<KindId> {
    match cell(lua).get() {
        Some(&kind) => Ok(kind),
        None => new_kind(lua, name, fill).map(|made| *cell(lua).get_or_init(|| made)),
    }
}

/// Registers a kind of userdata. `fill` gets the slot of its metatable.
#[cold]
fn new_kind(
    lua: &mut Lua,
    name: &str,
    fill: impl FnOnce(&mut Lua, StackIndex) -> Result<()>,
) -> Result<KindId> {
    new_private_kind(lua, name, |lua, metatable| {
        fill(lua, metatable).and_then(|()| update_stand_in(lua, metatable, Copies::Plain))
    })
}

/// Like [`new_kind`], for userdata that scripts never get. They need no stand-in.
pub(in crate::vm) fn new_private_kind(
    lua: &mut Lua,
    name: &str,
    fill: impl FnOnce(&mut Lua, StackIndex) -> Result<()>,
) -> Result<KindId> {
    let mut lua = lua.guard();
    let metatable = push_hidden_metatable(&mut lua, name)?;
    let address = lua.address_at(metatable);
    fill(&mut lua, metatable)?;
    assert!(lua.address_at(metatable) == address && lua.type_at(metatable) == LuaType::Table);
    // SAFETY: the assertion shows that the slot still has the metatable that was made above.
    unsafe { register_kind(&mut lua, metatable) }
}

/// Pushes a metatable that scripts can neither get nor replace. If they can get its values, it needs
/// [`update_stand_in`] once it is filled.
pub fn push_hidden_metatable(lua: &mut Lua, name: &str) -> Result<StackIndex> {
    let metatable = lua.push_table(0, 8)?;
    for field in ["__name", "__metatable"] {
        lua.push_bytes(name.as_bytes())?;
        lua.raw_set_field(metatable, field)?;
    }
    Ok(metatable)
}

/// Registers a new kind of userdata. A kind is never freed, so nothing that can fail should follow.
///
/// # Safety
/// The slot has a finished metatable from [`push_hidden_metatable`], which no other code knows.
pub unsafe fn register_kind(lua: &mut Lua, metatable: StackIndex) -> Result<KindId> {
    let held = lua.make_ref(metatable)?;
    let mut kinds = lua.vm().kinds.0.borrow_mut();
    let id = u16::try_from(kinds.len())
        .map_err(|_| Error::limit("an Env uses at most 65536 host types"))?;
    kinds.push(held);
    Ok(KindId(id))
}

pub fn push_kind_metatable(lua: &mut Lua, kind: KindId) -> Result<StackIndex> {
    lua.push_held_in(|lua| &lua.vm().kinds.0, |kinds| Some(&kinds[usize::from(kind.0)]))?;
    Ok(lua.top())
}

/// What marks the userdata of a kind as ours.
#[cfg_attr(optimized, inline(always))]
pub fn metatable_id(lua: &Lua, kind: KindId) -> Option<MetatableId> {
    let find = |kinds: &Vec<Ref>| Some(MetatableId(kinds.get(usize::from(kind.0))?.address()));
    // SAFETY: `find` only indexes.
    unsafe { read_unguarded(&lua.vm().kinds.0, find) }
}

/// The userdata in a slot, if it is of a [`lazy_kind`].
pub fn block_of_kind<'a>(
    lua: &'a Lua,
    at: StackIndex,
    kind: &OnceCell<KindId>,
) -> Option<Block<'a>> {
    block_at(lua, at).filter(|block| Some(&block.kind()) == kind.get())
}
