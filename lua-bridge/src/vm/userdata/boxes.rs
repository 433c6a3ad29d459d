//! Payloads that need a drop.
//!
//! Lua may skip a finalizer, so such a payload lives on the Rust heap, owned by the `Env`. `__gc`
//! drops it early; what is left is dropped after `lua_close`. Either way that happens once.

use std::alloc::Layout;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use slab::Slab;

use super::block::{Block, Tag, block_at, push_block};
use super::kinds::KindId;
use crate::error::Result;
use crate::vm::calls::trampoline::c_function;
use crate::vm::memory::limit::{charge, count_host_memory, refund};
use crate::vm::{Lua, Ref, StackIndex, notice_closing};

/// The owners of all boxed payloads, each with the bytes charged for it.
#[derive(Default)]
pub(crate) struct Boxes(pub RefCell<Slab<(Rc<dyn Any>, usize)>>);

/// About what a box takes beyond its payload: its place in `Boxes`, its `Rc` and `malloc`'s
/// headers.
const OVERHEAD: usize = 96;

#[repr(C)]
struct Boxed {
    target: *mut u8,
    key: usize,
}

impl Block<'_> {
    /// The key of the payload's box, if it has one.
    fn box_key(self) -> Option<usize> {
        // SAFETY: only `push_box` sets these tags, with this payload.
        matches!(self.tag(), Tag::Boxed | Tag::Owner)
            .then(|| unsafe { (*self.unpadded::<Boxed>()).key })
    }

    /// What a boxed payload points at, unless it is released.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn boxed(self) -> Option<*mut u8> {
        // SAFETY: the tag says what the payload is.
        (self.tag() == Tag::Boxed).then(|| unsafe { (*self.unpadded::<Boxed>()).target })
    }
}

/// Pushes a userdata that points at `target`, unless that is null. `bytes` count as Lua's memory
/// meanwhile. The metatable of `kind` has had [`set_box_finalizer`].
///
/// # Safety
/// `target` is null, or is what a userdata of `kind` stands for, and `owner` keeps it valid.
pub unsafe fn push_box(
    lua: &mut Lua,
    kind: KindId,
    user_values: u8,
    (owner, target): (Rc<dyn Any>, *mut u8),
    bytes: usize,
) -> Result<()> {
    // SAFETY: the block stays on top of the stack, and is sized for this payload.
    unsafe {
        let block = push_block(lua, kind, Layout::new::<Boxed>(), user_values, true)?.anchored();
        charge(lua, bytes.saturating_add(OVERHEAD))?;
        let key = lua.vm().boxes.0.borrow_mut().insert((owner, bytes));
        block.fill(if target.is_null() { Tag::Owner } else { Tag::Boxed }, Boxed { target, key });
    }
    Ok(())
}

/// Pushes a userdata that owns a value, which [`box_owner`] gives back. With no `kind` it is
/// opaque.
pub fn push_owner(
    lua: &mut Lua,
    kind: Option<KindId>,
    owner: Rc<dyn Any>,
    bytes: usize,
) -> Result<()> {
    let kind = kind.unwrap_or(lua.vm().fixed().anchor);
    // SAFETY: the target is null.
    unsafe { push_box(lua, kind, 0, (owner, std::ptr::null_mut()), bytes) }
}

/// Pushes an opaque userdata that points at `target`. Only the code that made it reads that.
pub fn push_anchor(lua: &mut Lua, owner: Rc<dyn Any>, target: *mut u8, bytes: usize) -> Result<()> {
    // SAFETY: an anchor's kind is no host type's, so nothing follows the pointer because of it.
    unsafe { push_box(lua, lua.vm().fixed().anchor, 0, (owner, target), bytes) }
}

/// The value that a userdata owns, unless that is released or no `T`.
pub fn box_owner<T: 'static>(lua: &Lua, block: Block) -> Option<Rc<T>> {
    lua.vm().boxes.0.borrow()[block.box_key()?].0.clone().downcast().ok()
}

/// Changes how many bytes count for a boxed payload, if `block` has one.
pub fn change_box_charge(lua: &Lua, block: Block, change: impl FnOnce(usize) -> usize) {
    if let Some(key) = block.box_key() {
        let charged = &mut lua.vm().boxes.0.borrow_mut()[key].1;
        let before = std::mem::replace(charged, change(*charged));
        refund(lua, before.saturating_sub(*charged));
        count_host_memory(lua, charged.saturating_sub(before));
    }
}

/// Lowers the charge of each payload that is a `T` to what `measure` gives, until that gives
/// `None`.
pub fn recount_boxes<T: 'static>(lua: &Lua, measure: impl Fn(&T) -> Option<usize>) {
    for (_, (owner, charged)) in lua.vm().boxes.0.borrow_mut().iter_mut() {
        let Some(payload) = owner.downcast_ref() else { continue };
        let Some(bytes) = measure(payload) else { return };
        refund(lua, std::mem::replace(charged, bytes.min(*charged)).saturating_sub(bytes));
    }
}

/// Releases a userdata that has a box, and drops the value. Runs no Lua.
fn empty_box(lua: &Lua, block: Block) {
    if let Some(key) = block.box_key() {
        block.release();
        let (owner, bytes) = lua.vm().boxes.0.borrow_mut().remove(key);
        refund(lua, bytes.saturating_add(OVERHEAD));
        lua.vm().output.drop_quietly(owner);
    }
}

/// Holds the userdata in a slot for [`revoke`]. If that fails or panics, it is released at once.
pub fn hold_box(lua: &mut Lua, at: StackIndex) -> Result<Ref> {
    let is_held = Cell::new(false);
    lua.finally(
        |lua| lua.make_ref(at).inspect(|_| is_held.set(true)),
        |lua| _ = block_at(lua, at).filter(|_| !is_held.get()).map(|block| empty_box(lua, block)),
    )
}

/// Releases one of our userdata, and drops the value in its box if it has one. Runs no Lua.
pub fn revoke(lua: &Lua, userdata: &Ref) {
    if let Some(block) = block_at(lua, userdata.at()) {
        empty_box(lua, block);
        block.release();
    }
}

/// Gives a metatable the `__gc` that boxes need, which empties the userdata and drops the value.
pub fn set_box_finalizer(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    let finalize = c_function(|lua: &mut Lua| {
        notice_closing(lua);
        block_at(lua, StackIndex::new(1)).inspect(|&block| empty_box(lua, block));
        Ok(0)
    });
    lua.set_function(metatable, "__gc", finalize, &[])
}
