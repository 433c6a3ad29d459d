//! Finds the memory that a userdata stands for.
//!
//! A view is its parent and one step. The path is walked at each access, so a view never dangles.

use crate::error::{Error, ErrorKind, Result};
use crate::object::objects::access::{handle_of, object_address, peek_object};
use crate::object::objects::table::ObjectId;
use crate::object::types::meta::{PropRef, meta_of_kind};
use crate::object::types::properties::PropAccess;
use crate::reflect::{Kind, Type};
use crate::vm::{Block, Lua, Tag};

/// The way from a value to one of its parts.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Field(PropRef),
    /// An element, counted from 0.
    Index(usize),
    /// The value under the key that this anchor owns.
    Key(Block<'static>),
    /// The key at this address, which only lasts for one operation. No view stores this.
    Probe(*const u8),
    /// The whole of the private copy that a detached view has for its parent.
    Whole,
}

/// The payload of a view. Its user values anchor the parent and the key. The patched VM reads the
/// first four fields, as `BridgeBlock` in `vendor/patch/shortcuts/luabridge_host.h`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct View<'a> {
    pub parent: Block<'a>,
    /// Where the view starts in its parent, if that `is_fixed`.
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
        Self {
            parent,
            offset: fixed.unwrap_or(0),
            is_fixed: fixed.is_some(),
            read_only,
            depth,
            step,
        }
    }
}

#[inline(always)]
pub(crate) fn view_of(block: Block) -> Option<View> {
    // SAFETY: the tag says what the payload is.
    (block.tag() == Tag::View).then(|| unsafe { block.unpadded::<View>().read() })
}

#[inline(always)]
pub(crate) fn object_of(block: Block) -> Option<ObjectId> {
    // SAFETY: the tag says what the payload is.
    (block.tag() == Tag::Object).then(|| unsafe { block.unpadded::<ObjectId>().read() })
}

/// Looks through any `Option`s; null if one is `None`.
///
/// # Safety
/// `address` is null or a value of `ty`.
#[inline(always)]
pub(super) unsafe fn unwrap_options(mut ty: &Type, mut address: *mut u8) -> (&Type, *mut u8) {
    while let Kind::Optional(inner, access) = ty.kind() {
        if !address.is_null() {
            // SAFETY: the caller's promise.
            address = unsafe { (access.get)(address) }.unwrap_or_default();
        }
        ty = inner;
    }
    (ty, address)
}

#[cold]
pub(super) fn gone() -> Error {
    Error::new(ErrorKind::Released, "the element of this view is gone, so the view was released")
}

/// The address of what an anchored userdata stands for, until Lua next runs.
#[inline(always)]
pub(crate) fn address_of_block(lua: &mut Lua, block: Block) -> Result<*mut u8> {
    match peek_address(lua, block) {
        Some(address) => Ok(address),
        None => indirect_address(lua, block),
    }
}

/// A shortcut to that address, if only fixed offsets lead to it.
#[inline(always)]
fn peek_address(lua: &Lua, block: Block) -> Option<*mut u8> {
    match object_of(block) {
        Some(id) => Some(peek_object(lua, id)?.1),
        None => peek_view_address(lua, block),
    }
}

/// The loop of `peek_address`, which an object need not pay for.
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

/// Like `address_of_block`, for a change.
#[inline(always)]
pub(crate) fn writable_address(lua: &mut Lua, block: Block) -> Result<*mut u8> {
    if view_of(block).is_some_and(|view| view.read_only) {
        return Err(Error::usage("this is part of a read-only property"));
    }
    address_of_block(lua, block)
}

#[inline(never)]
fn indirect_address(lua: &mut Lua, block: Block) -> Result<*mut u8> {
    if let Some(id) = object_of(block) {
        return object_address(lua, handle_of(lua, id, block.kind()), true);
    }
    let view = view_of(block).ok_or_else(|| released_block(lua, block))?;
    let address = part_address(lua, view.parent, view.step, true)?;
    if address.is_null() { Err(gone()) } else { Ok(address) }
}

#[cold]
fn released_block(lua: &Lua, block: Block) -> Error {
    meta_of_kind(lua, block.kind()).map_or_else(gone, |meta| Error::released(&meta.name))
}

/// The address of a part of an anchored userdata, or null if it has no such part now.
/// The step must be one for that userdata's type.
#[inline(always)]
pub(super) fn part_address(
    lua: &mut Lua,
    parent: Block,
    step: Step,
    unwrap: bool,
) -> Result<*mut u8> {
    let whole = address_of_block(lua, parent)?;
    let finish = |ty: &Type, part| match unwrap {
        // SAFETY: each caller below passes the part's own type.
        true => unsafe { unwrap_options(ty, part) }.1,
        false => part,
    };
    let key = match step {
        Step::Whole => return Ok(whole),
        Step::Field(prop) => {
            let PropAccess::Stored(ty, location) = &prop.access else { return Err(gone()) };
            let declarer = whole.wrapping_add(prop.offset);
            return Ok(if prop.scalar.is_some() {
                declarer
            } else {
                finish(ty, location.within(declarer))
            });
        }
        Step::Index(_) => std::ptr::null(),
        Step::Key(anchor) => anchor.boxed().ok_or_else(gone)?.cast_const(),
        Step::Probe(key) => key,
    };
    let meta = meta_of_kind(lua, parent.kind()).ok_or_else(gone)?;
    // SAFETY: `whole` is a value of this container type, and `key` one of its key type.
    unsafe {
        Ok(match (meta.value_type.as_ref().map(Type::kind), step) {
            (Some(Kind::Array(element, access)), Step::Index(index))
                if index < access.len(whole) =>
            {
                finish(element, access.element(whole, index))
            }
            (Some(Kind::Map(_, Some(value), access)), _) if !key.is_null() => {
                finish(value, access.find(whole, key).unwrap_or_default())
            }
            _ => std::ptr::null_mut(),
        })
    }
}
