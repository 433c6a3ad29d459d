//! Finds the memory that a userdata stands for.
//!
//! A view is its parent and one step. The path is walked at each access, so a view never dangles.

#![allow(unsafe_code)]

use super::entries::ObjectId;
use super::meta::{PropRef, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::reflect::{Kind, Type};
use crate::vm::{Block, Lua, Tag};

/// The way from a value to one of its parts.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Field(PropRef),
    /// An element, counted from 0.
    Index(usize),
    /// The value under the key that this anchor owns.
    Key(Block),
    /// The key at this address, which only lasts for one operation. No view stores this.
    Probe(*const u8),
    /// The whole of the private copy that a detached view has for its parent.
    Whole,
}

/// The payload of a view. Its user values anchor the parent and the key. The patched VM reads the
/// first four fields, as `BridgeBlock` in `vendor/patch/shortcuts/luabridge_host.h`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct View {
    pub parent: Block,
    /// Where the view starts in its parent, if that `is_fixed`.
    offset: usize,
    is_fixed: bool,
    pub read_only: bool,
    /// How many steps lead here.
    pub depth: u8,
    pub step: Step,
}

impl View {
    pub fn new(parent: Block, step: Step, depth: u8, read_only: bool) -> Self {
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
pub(super) fn view_of(block: Block) -> Option<View> {
    // SAFETY: the tag says what the payload is.
    (block.tag() == Tag::View).then(|| unsafe { block.unpadded::<View>().read() })
}

#[inline(always)]
pub(super) fn object_of(block: Block) -> Option<ObjectId> {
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

impl Lua {
    /// The address of what an anchored userdata stands for, until Lua next runs.
    #[inline(always)]
    pub(super) fn address_of_block(&mut self, block: Block) -> Result<*mut u8> {
        match self.peek_address(block) {
            Some(address) => Ok(address),
            None => self.indirect_address(block),
        }
    }

    /// A shortcut to that address, if only fixed offsets lead to it.
    #[inline(always)]
    fn peek_address(&self, block: Block) -> Option<*mut u8> {
        match object_of(block) {
            Some(id) => Some(self.peek_object(id)?.1),
            None => self.peek_view_address(block),
        }
    }

    /// The loop of [`peek_address`](Self::peek_address), which an object need not pay for.
    #[inline(never)]
    pub(super) fn peek_view_address(&self, mut block: Block) -> Option<*mut u8> {
        let mut offset = 0;
        while let Some(view @ View { is_fixed: true, .. }) = view_of(block) {
            (block, offset) = (view.parent, offset + view.offset);
        }
        let whole = match object_of(block) {
            Some(id) => self.peek_object(id)?.1,
            None if block.tag() == Tag::Value => block.payload(),
            None => block.boxed()?,
        };
        Some(whole.wrapping_add(offset))
    }

    /// Like [`address_of_block`](Self::address_of_block), for a change.
    #[inline(always)]
    pub(super) fn writable_address(&mut self, block: Block) -> Result<*mut u8> {
        if view_of(block).is_some_and(|view| view.read_only) {
            return Err(Error::usage("this is part of a read-only property"));
        }
        self.address_of_block(block)
    }

    #[inline(never)]
    fn indirect_address(&mut self, block: Block) -> Result<*mut u8> {
        if let Some(id) = object_of(block) {
            return self.object_address(self.handle(id, block.kind()), true);
        }
        let view = view_of(block).ok_or_else(|| self.released_block(block))?;
        let address = self.part_address(view.parent, view.step, true)?;
        if address.is_null() { Err(gone()) } else { Ok(address) }
    }

    #[cold]
    fn released_block(&self, block: Block) -> Error {
        self.meta_of_kind(block.kind()).map_or_else(gone, |meta| Error::released(&meta.name))
    }

    /// The address of a part of an anchored userdata, or null if it has no such part now.
    /// The step must be one for that userdata's type.
    #[inline(always)]
    pub(super) fn part_address(
        &mut self,
        parent: Block,
        step: Step,
        unwrap: bool,
    ) -> Result<*mut u8> {
        let whole = self.address_of_block(parent)?;
        let finish = |ty: &Type, part| match unwrap {
            // SAFETY: each caller below passes the part's own type.
            true => unsafe { unwrap_options(ty, part) }.1,
            false => part,
        };
        let key = match step {
            Step::Whole => return Ok(whole),
            Step::Field(prop) => {
                let Source::Stored(ty, location) = &prop.source else { return Err(gone()) };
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
        let meta = self.meta_of_kind(parent.kind()).ok_or_else(gone)?;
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
}
