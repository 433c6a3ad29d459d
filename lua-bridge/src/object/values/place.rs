//! Finds the memory that a userdata stands for.
//!
//! A view is its parent and one step. The path is walked at each access, so a view never dangles.

use crate::error::{Error, ErrorKind, Result};
use crate::object::guarded::locks::{Address, Want};
use crate::object::objects::access::{handle_of, object_address, peek_object};
use crate::object::objects::table::ObjectId;
use crate::object::types::meta::{PropRef, meta_of_kind};
use crate::object::types::properties::PropAccess;
use crate::reflect::ValuePtr;
use crate::vm::{Block, Lua, Tag};

/// The way from a value to one of its parts.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Field(PropRef),
    /// An element, counted from 0.
    Index(usize),
    /// The value under a map's key, which this userdata owns a copy of.
    Key(Block<'static>),
    /// The value under the key at this address. That lasts for one operation, so no view has this.
    Probe(*const u8),
    /// All of the parent, which is the private copy that a detached view was given.
    Whole,
}

/// The payload of a view. Its user values anchor the parent and the key. The patched VM reads the
/// first four fields, as `BridgeBlock` in `vendor/patch/shortcuts/luabridge_host.h`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct View<'a> {
    pub parent: Block<'a>,
    /// Where the view starts in its parent, if `is_fixed`.
    offset: usize,
    is_fixed: bool,
    pub read_only: bool,
    /// How many steps lead here.
    pub depth: u8,
    pub step: Step,
}

impl<'a> View<'a> {
    pub fn new(parent: Block<'a>, step: Step, depth: u8, read_only: bool) -> Self {
        let fixed = match step {
            Step::Field(prop) => prop.part_offset,
            Step::Whole => Some(0),
            _ => None,
        };
        let (offset, is_fixed) = (fixed.unwrap_or(0), fixed.is_some());
        Self { parent, offset, is_fixed, read_only, depth, step }
    }
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn view_of(block: Block) -> Option<View> {
    // SAFETY: a block is tagged `View` only when it is filled with one.
    (block.tag() == Tag::View).then(|| unsafe { block.unpadded::<View>().read() })
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn object_of(block: Block) -> Option<ObjectId> {
    // SAFETY: a block is tagged `Object` only when it is filled with an id.
    (block.tag() == Tag::Object).then(|| unsafe { block.unpadded::<ObjectId>().read() })
}

/// The address of what a userdata stands for, to read it.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn address_of_block(lua: &mut Lua, block: Block) -> Result<Address> {
    address_for(lua, block, Want::Read)
}

#[cfg_attr(optimized, inline(always))]
fn address_for(lua: &mut Lua, block: Block, want: Want) -> Result<Address> {
    match peek_address(lua, block) {
        Some(address) => Ok(Address::plain(address)),
        None => indirect_address(lua, block, want),
    }
}

/// A shortcut to an address that needs no lock and no locator, and lies in no container.
#[cfg_attr(optimized, inline(always))]
fn peek_address(lua: &Lua, block: Block) -> Option<*mut u8> {
    match object_of(block) {
        Some(id) => peek_object(lua, id).map(|(_, address)| address),
        None => peek_view_address(lua, block),
    }
}

/// Like `peek_address`, for a change.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn peek_writable_address(lua: &Lua, block: Block) -> Option<*mut u8> {
    peek_address(lua, block).filter(|_| !is_read_only(block))
}

/// Like `address_of_block`, for a change.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn writable_address(lua: &mut Lua, block: Block) -> Result<Address> {
    if is_read_only(block) {
        return Err(read_only_error(lua, block));
    }
    address_for(lua, block, Want::Write)
}

/// Fails as `writable_address` would. Unlike that, it never counts as a change of a stored value.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn check_writable(lua: &mut Lua, block: Block) -> Result<()> {
    let is_known = cfg!(feature = "bevy_reflect")
        && !is_read_only(block)
        && !address_of_block(lua, block)?.is_guarded();
    if is_known { Ok(()) } else { writable_address(lua, block).map(drop) }
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn is_read_only(block: Block) -> bool {
    view_of(block).is_some_and(|view| view.read_only)
}

/// The error for a change through a read-only view.
#[cold]
pub(crate) fn read_only_error(lua: &Lua, block: Block) -> Error {
    let is_whole = view_of(block).is_some_and(|view| matches!(view.step, Step::Whole));
    match meta_of_kind(lua, block.kind()).filter(|_| is_whole) {
        Some(meta) => Error::usage(format!("this {} is read-only", meta.name)),
        None => Error::usage("this is part of a read-only property"),
    }
}

/// A shortcut to the address of a value or a view, if only fixed offsets lead to it.
#[inline(never)]
pub(crate) fn peek_view_address(lua: &Lua, mut block: Block) -> Option<*mut u8> {
    let mut offset = 0;
    while let Some(view @ View { is_fixed: true, .. }) = view_of(block) {
        (block, offset) = (view.parent, offset + view.offset);
    }
    let whole = match object_of(block) {
        Some(id) => peek_object(lua, id)?.1,
        None if block.tag() == Tag::Value => block.payload(),
        None => block.boxed()?,
    };
    Some(whole.wrapping_add(offset))
}

#[inline(never)]
fn indirect_address(lua: &mut Lua, block: Block, want: Want) -> Result<Address> {
    if let Some(id) = object_of(block) {
        return object_address(lua, handle_of(lua, id, block.kind()), want);
    }
    let Some(view) = view_of(block) else {
        #[cfg(feature = "bevy_reflect")]
        if let Some(found) = super::found::found_address(lua, block) {
            return found.map(Address::plain);
        }
        let meta = meta_of_kind(lua, block.kind());
        return Err(meta.map_or_else(gone, |meta| Error::released(&meta.name)));
    };
    // SAFETY: a view has the step of the `Place` that it was made for, or `Whole`.
    let address = unsafe { part_address(lua, view.parent, view.step, want, true) }?;
    if address.get().is_null() { Err(gone()) } else { Ok(address) }
}

/// The address of a part of a userdata, or null if it has no such part now. With `unwrap`, the
/// address of what is inside the part's `Option`s and `Box`es.
///
/// # Safety
/// A field is one of the parent's type. A key is a live value of the parent's key type.
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn part_address(
    lua: &mut Lua,
    parent: Block,
    step: Step,
    want: Want,
    unwrap: bool,
) -> Result<Address> {
    let whole = address_for(lua, parent, want)?;
    let finish = |part: Option<ValuePtr>| {
        let part = if unwrap { part.and_then(ValuePtr::unwrapped) } else { part };
        part.map_or(std::ptr::null_mut(), ValuePtr::address)
    };
    let container = || meta_of_kind(lua, parent.kind()).ok_or_else(gone);
    // SAFETY: `whole` is a value of the parent's type, and nothing runs before the address is
    // returned. A field's step is for that type, and a key is of its key type.
    let part = unsafe {
        match step {
            Step::Whole => whole.get(),
            Step::Field(prop) if prop.scalar.is_some() => whole.get().add(prop.offset),
            Step::Field(prop) => {
                let PropAccess::Stored(ty, location) = &prop.access else { return Err(gone()) };
                finish(location.field(ty, whole.get().add(prop.offset), whole.is_shared()))
            }
            Step::Index(index) => finish(whole.value(container()?.ty()?).element(index)),
            Step::Key(anchor) => {
                let key = anchor.boxed().ok_or_else(gone)?;
                finish(whole.value(container()?.ty()?).find(key).flatten())
            }
            Step::Probe(key) => finish(whole.value(container()?.ty()?).find(key).flatten()),
        }
    };
    Ok(whole.moved_to(part))
}

#[cold]
pub(super) fn gone() -> Error {
    Error::new(ErrorKind::Released, "the element of this view is gone, so the view was released")
}
