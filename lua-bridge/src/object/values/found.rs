//! Values that have no fixed place, and that the host's code finds at each access.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::rc::Rc;

use super::place::{Step, is_read_only, object_of, view_of};
use super::push::push_boxed_value;
use crate::error::Result;
use crate::object::objects::world::peek_stored;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::anchored_block;
use crate::object::types::properties::{Prop, PropAccess};
use crate::reflect::{Owned, Type, ValuePtr};
use crate::vm::{Block, Lua, StackIndex, State, Tag, box_owner, push_box};

/// The payload of a view that has no parent.
struct Found(Box<dyn Fn(&mut Lua) -> Result<*mut u8>>);

/// Pushes a view of what `find` gives.
///
/// # Safety
/// `ty` is indirect. `find` runs no Lua, and gives a value of `ty` that lasts until Lua next runs.
pub(crate) unsafe fn push_found_view(
    lua: &mut Lua,
    ty: &Type,
    find: impl Fn(&mut Lua) -> Result<*mut u8> + 'static,
) -> Result<()> {
    let (meta, found) = (meta_of_type(lua, ty)?, Rc::new(Found(Box::new(find))));
    // SAFETY: the target is null.
    unsafe { push_box(lua, meta.kind, meta.user_values(), (found, null_mut()), 0) }
}

/// The address of what such a view stands for, if the userdata is one.
pub(super) fn found_address(lua: &mut Lua, block: Block) -> Option<Result<*mut u8>> {
    box_owner::<Found>(lua, block).map(|found| (found.0)(lua))
}

/// Pushes a userdata that owns a struct or container of an indirect type.
pub(crate) fn push_indirect(lua: &mut Lua, value: Owned) -> Result<()> {
    let meta = meta_of_type(lua, value.value().ty())?;
    assert!(meta.needs_destroy);
    // SAFETY: `meta` is that of the value's type.
    unsafe { push_boxed_value(lua, &meta, value) }
}

/// A userdata of an indirect type in a slot.
#[derive(Clone)]
pub(crate) struct IndirectArgument {
    pub ty: Type,
    pub at: StackIndex,
}

impl IndirectArgument {
    pub fn at(lua: &mut Lua, at: StackIndex) -> Option<Self> {
        // SAFETY: the block is not used.
        let ty = unsafe { anchored_block(lua, at) }?.1.value_type.clone()?;
        ty.indirect().is_some().then_some(Self { ty, at })
    }

    /// Lends the value to `body`, which has no token.
    pub fn with<R>(
        &self,
        lua: &mut Lua,
        is_writing: bool,
        body: impl FnOnce(ValuePtr) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: nothing is popped while the block is in use.
        let found = unsafe { anchored_block(lua, self.at) }.filter(|it| it.1.key == self.ty.key());
        let (block, _) = found.ok_or_else(|| lua.mismatch(self.ty.name(), self.at))?;
        let address = match is_writing {
            true => super::place::writable_address(lua, block)?,
            false => super::place::address_of_block(lua, block)?,
        };
        // SAFETY: the userdata is of this type, and `body` cannot run Lua.
        body(unsafe { address.value(&self.ty) })
    }

    /// Whether this is `whole`, or a view of a part of it.
    pub fn is_within(&self, lua: &Lua, whole: &Self) -> bool {
        let [part, whole] = [self, whole].map(|it| crate::vm::block_at(lua, it.at));
        std::iter::successors(part, |&it| Some(view_of(it)?.parent))
            .any(|it| Some(it.payload::<u8>()) == whole.map(Block::payload))
    }
}

/// The patched VM calls this for a property that it cannot find by itself. It gives the address of
/// the property's value, or null to leave the work to the metamethod.
///
/// # Safety
/// `state` is running, `block` is a userdata that it holds, and `prop` belongs to that one's type.
pub(in crate::object) unsafe extern "C" fn find_property(
    state: State,
    block: *mut u8,
    prop: &Prop,
    is_writing: c_int,
) -> *mut u8 {
    // SAFETY: the caller vouches for all three, and nothing here runs Lua.
    let find = || unsafe {
        let (lua, block) = (Lua::new(state), Block::at(block));
        if is_writing != 0 && (is_read_only(block) || !prop.is_written_in_place()) {
            return None;
        }
        peek_field(peek_found(lua, block, is_writing == 0)?, prop, is_writing == 0)
    };
    // The metamethod will panic again, where that can reach the host.
    let found = catch_unwind(AssertUnwindSafe(find)).map_err(crate::vm::drop_panic);
    found.ok().flatten().unwrap_or(null_mut())
}

/// A shortcut to what a userdata stands for, if only fields lead to it.
#[inline]
fn peek_found(lua: &mut Lua, block: Block, is_shared: bool) -> Option<*mut u8> {
    #[inline(never)]
    fn peek_parent(lua: &mut Lua, block: Block, is_shared: bool) -> Option<*mut u8> {
        peek_found(lua, block, is_shared)
    }
    let Some(view) = view_of(block) else { return peek_whole(lua, block) };
    let whole = match view.parent.tag() {
        Tag::View => peek_parent(lua, view.parent, is_shared),
        _ => peek_whole(lua, view.parent),
    }?;
    match view.step {
        // SAFETY: a view's step is for the type of its parent.
        Step::Field(prop) => unsafe { peek_field(whole, &prop, is_shared) },
        Step::Whole => Some(whole),
        _ => None,
    }
}

#[inline(always)]
fn peek_whole(lua: &mut Lua, block: Block) -> Option<*mut u8> {
    match object_of(block) {
        Some(id) => peek_stored(lua, id),
        None => block.boxed().or_else(|| found_address(lua, block)?.ok()),
    }
}

/// # Safety
/// `whole` is a value of the type that has the property.
#[inline(always)]
unsafe fn peek_field(whole: *mut u8, prop: &Prop, is_shared: bool) -> Option<*mut u8> {
    let PropAccess::Stored(ty, location) = &prop.access else { return None };
    let whole = whole.wrapping_add(prop.offset);
    if prop.scalar.is_some() {
        return Some(whole);
    }
    // SAFETY: the property is one of the value's type, and its address is used at once.
    Some(unsafe { location.field(ty, whole, is_shared) }?.unwrapped()?.address())
}
