//! Payloads that need a drop.
//!
//! Lua may skip a finalizer, so such a payload lives on the Rust heap, owned by the `Env`. `__gc`
//! drops it early; what is left is dropped after `lua_close`. Either way that happens once.

use std::alloc::Layout;
use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use slab::Slab;

use super::{Block, KindId, Lua, StackIndex, Tag};
use crate::error::Result;

/// The owners of all boxed payloads, each with the bytes charged for it.
#[derive(Default)]
pub(super) struct Boxes(pub RefCell<Slab<(Rc<dyn Any>, usize)>>);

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

impl Lua {
    /// Pushes a userdata that points at `target`, which `owner` keeps valid. `bytes` count as
    /// Lua's memory meanwhile. The `__gc` of `kind` must call [`release_box`](Self::release_box).
    pub(crate) fn push_box(
        &mut self,
        kind: KindId,
        user_values: u8,
        (owner, target): (Rc<dyn Any>, *mut u8),
        bytes: usize,
    ) -> Result<Block> {
        let block = self.push_block(kind, Layout::new::<Boxed>(), user_values, true)?;
        self.charge(bytes.saturating_add(OVERHEAD))?;
        let key = self.vm().boxes.0.borrow_mut().insert((owner, bytes));
        // SAFETY: the block was sized for this payload.
        unsafe {
            block.payload::<Boxed>().write(Boxed { target, key });
            block.set_tag(Tag::Boxed);
        }
        Ok(block)
    }

    /// Pushes an opaque userdata that owns `owner` and points at `target`.
    pub(crate) fn push_anchor(
        &mut self,
        owner: Rc<dyn Any>,
        target: *mut u8,
        bytes: usize,
    ) -> Result<Block> {
        self.push_box(self.vm().fixed().anchor, 0, (owner, target), bytes)
    }

    /// The owner of a boxed payload, unless it is released.
    pub(crate) fn box_owner(&self, block: Block) -> Option<Rc<dyn Any>> {
        block.boxed()?;
        // SAFETY: the payload is boxed.
        let key = unsafe { (*block.payload::<Boxed>()).key };
        Some(self.vm().boxes.0.borrow()[key].0.clone())
    }

    /// Changes how many bytes count for a boxed payload, if `block` has one.
    pub(crate) fn change_box_charge(&self, block: Block, change: impl FnOnce(usize) -> usize) {
        if block.boxed().is_some() {
            // SAFETY: the payload is boxed.
            let key = unsafe { (*block.payload::<Boxed>()).key };
            let charged = &mut self.vm().boxes.0.borrow_mut()[key].1;
            let before = std::mem::replace(charged, change(*charged));
            self.refund(before.saturating_sub(*charged));
            self.count_host_memory(charged.saturating_sub(before));
        }
    }

    /// Lowers the charge of each payload that is a `T` to what `measure` gives, until that gives
    /// `None`.
    pub(crate) fn recount_boxes<T: 'static>(&self, measure: impl Fn(&T) -> Option<usize>) {
        for (_, (owner, charged)) in self.vm().boxes.0.borrow_mut().iter_mut() {
            let Some(payload) = owner.downcast_ref() else { continue };
            let Some(bytes) = measure(payload) else { return };
            self.refund(std::mem::replace(charged, bytes.min(*charged)).saturating_sub(bytes));
        }
    }

    /// Marks a boxed userdata as released, then drops what it owned.
    pub(crate) fn release_box(&mut self, at: StackIndex) {
        let Some(block) = self.block_at(at).filter(|block| block.tag() == Tag::Boxed) else {
            return;
        };
        block.release();
        // SAFETY: the payload was boxed until now.
        let key = unsafe { (*block.payload::<Boxed>()).key };
        let (owner, bytes) = self.vm().boxes.0.borrow_mut().remove(key);
        self.refund(bytes.saturating_add(OVERHEAD));
        self.vm().output.drop_quietly(owner);
    }
}
