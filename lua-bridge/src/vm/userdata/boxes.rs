//! Payloads that need a drop.
//!
//! Lua may skip a finalizer, so such a payload lives on the Rust heap, owned by the `Env`. `__gc`
//! drops it early; what is left is dropped after `lua_close`. Either way that happens once.

use std::alloc::Layout;
use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use slab::Slab;

use super::block::{Block, KindId, Tag, block_at, push_block};
use crate::error::Result;
use crate::vm::memory::limit::{charge, count_host_memory, refund};
use crate::vm::stack::slots::StackIndex;
use crate::vm::token::Lua;

/// The owners of all boxed payloads, each with the bytes charged for it.
#[derive(Default)]
pub(crate) struct Boxes(pub RefCell<Slab<(Rc<dyn Any>, usize)>>);

/// About what a box takes beyond its payload: its place in the list, its count and `malloc`'s headers.
const OVERHEAD: usize = 96;

#[repr(C)]
struct Boxed {
    target: *mut u8,
    key: usize,
}

impl Block {
    /// What a boxed payload points at, unless it is released.
    #[inline(always)]
    pub(crate) fn boxed(self) -> Option<*mut u8> {
        // SAFETY: the tag says what the payload is.
        (self.tag() == Tag::Boxed).then(|| unsafe { (*self.unpadded::<Boxed>()).target })
    }
}

/// Pushes a userdata that points at `target`, which `owner` keeps valid. `bytes` count as
/// Lua's memory meanwhile. The `__gc` of `kind` must call `release_box`.
pub(crate) fn push_box(
    lua: &mut Lua,
    kind: KindId,
    user_values: u8,
    (owner, target): (Rc<dyn Any>, *mut u8),
    bytes: usize,
) -> Result<Block> {
    let block = push_block(lua, kind, Layout::new::<Boxed>(), user_values, true)?;
    charge(lua, bytes.saturating_add(OVERHEAD))?;
    let key = lua.vm().boxes.0.borrow_mut().insert((owner, bytes));
    // SAFETY: the block was sized for this payload.
    unsafe {
        block.payload::<Boxed>().write(Boxed { target, key });
        block.set_tag(Tag::Boxed);
    }
    Ok(block)
}

/// Pushes an opaque userdata that owns `owner` and points at `target`.
pub(crate) fn push_anchor(
    lua: &mut Lua,
    owner: Rc<dyn Any>,
    target: *mut u8,
    bytes: usize,
) -> Result<Block> {
    push_box(lua, lua.vm().fixed().anchor, 0, (owner, target), bytes)
}

/// The owner of a boxed payload, unless it is released.
pub(crate) fn box_owner(lua: &Lua, block: Block) -> Option<Rc<dyn Any>> {
    block.boxed()?;
    // SAFETY: the payload is boxed.
    let key = unsafe { (*block.payload::<Boxed>()).key };
    Some(lua.vm().boxes.0.borrow()[key].0.clone())
}

/// Changes how many bytes count for a boxed payload, if `block` has one.
pub(crate) fn change_box_charge(lua: &Lua, block: Block, change: impl FnOnce(usize) -> usize) {
    if block.boxed().is_some() {
        // SAFETY: the payload is boxed.
        let key = unsafe { (*block.payload::<Boxed>()).key };
        let charged = &mut lua.vm().boxes.0.borrow_mut()[key].1;
        let before = std::mem::replace(charged, change(*charged));
        refund(lua, before.saturating_sub(*charged));
        count_host_memory(lua, charged.saturating_sub(before));
    }
}

/// Lowers the charge of each payload that is a `T` to what `measure` gives, until that gives
/// `None`.
pub(crate) fn recount_boxes<T: 'static>(lua: &Lua, measure: impl Fn(&T) -> Option<usize>) {
    for (_, (owner, charged)) in lua.vm().boxes.0.borrow_mut().iter_mut() {
        let Some(payload) = owner.downcast_ref() else { continue };
        let Some(bytes) = measure(payload) else { return };
        refund(lua, std::mem::replace(charged, bytes.min(*charged)).saturating_sub(bytes));
    }
}

/// Marks a boxed userdata as released, then drops what it owned.
pub(crate) fn release_box(lua: &mut Lua, at: StackIndex) {
    let Some(block) = block_at(lua, at).filter(|block| block.tag() == Tag::Boxed) else {
        return;
    };
    block.release();
    // SAFETY: the payload was boxed until now.
    let key = unsafe { (*block.payload::<Boxed>()).key };
    let (owner, bytes) = lua.vm().boxes.0.borrow_mut().remove(key);
    refund(lua, bytes.saturating_add(OVERHEAD));
    lua.vm().output.drop_quietly(owner);
}
