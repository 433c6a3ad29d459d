//! Values that have no fixed place, and that the host's code finds at each access.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::rc::Rc;

use super::place::{Step, View, is_read_only, object_of, view_of};
use super::push::push_boxed_value;
use crate::error::Result;
use crate::object::objects::access::peek_is_alive;
use crate::object::objects::table::ObjectId;
use crate::object::objects::world::{peek_stored, world_uses};
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::anchored_block;
use crate::object::types::properties::{Prop, PropAccess};
use crate::reflect::{Owned, Type, ValuePtr};
use crate::vm::{Block, Lua, StackIndex, State, box_owner, push_box};

/// The payload of a view that has no parent.
struct Found(Box<Find>);

type Find = dyn Fn(&mut Lua) -> Result<*mut u8>;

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
        peek_property(lua, block, prop, is_writing == 0)
    };
    // The metamethod will panic again, where that can reach the host.
    let found = catch_unwind(AssertUnwindSafe(find)).map_err(crate::vm::drop_panic);
    found.ok().flatten().unwrap_or(null_mut())
}

/// Where a stored class's property was last found. A script mostly uses several fields in a row.
#[derive(Clone, Copy)]
pub(crate) struct LastFound {
    object: ObjectId,
    world_uses: u64,
    address: *mut u8,
    is_shared: bool,
}

/// A shortcut to a property of a userdata, if only fields lead to that.
///
/// # Safety
/// The property belongs to the userdata's type.
#[inline(always)]
unsafe fn peek_property(
    lua: &mut Lua,
    block: Block,
    prop: &Prop,
    is_shared: bool,
) -> Option<*mut u8> {
    // SAFETY: a view's step is for the type of its parent, as `prop` is for that of `block`.
    unsafe {
        let whole = match (object_of(block), view_of(block)) {
            (Some(object), _) => return peek_of_object(lua, object, prop, is_shared),
            (_, Some(View { step: Step::Field(outer), parent, .. })) => match object_of(parent) {
                Some(object) => peek_of_object(lua, object, &outer, is_shared),
                None => peek_deeper(lua, parent, &outer, is_shared),
            },
            (_, Some(View { step: Step::Whole, parent, .. })) => parent.boxed(),
            (_, Some(_)) => None,
            (None, None) => block.boxed().or_else(|| found_address(lua, block)?.ok()),
        }?;
        peek_field(whole, prop, is_shared)
    }
}

/// # Safety
/// As for [`peek_property`], whose recursion this is.
#[inline(never)]
unsafe fn peek_deeper(
    lua: &mut Lua,
    block: Block,
    prop: &Prop,
    is_shared: bool,
) -> Option<*mut u8> {
    // SAFETY: the contract is the same.
    unsafe { peek_property(lua, block, prop, is_shared) }
}

/// # Safety
/// The property belongs to the object's class.
#[inline(always)]
unsafe fn peek_of_object(
    lua: &mut Lua,
    object: ObjectId,
    prop: &Prop,
    is_shared: bool,
) -> Option<*mut u8> {
    #[inline(never)]
    unsafe fn look_up(
        lua: &mut Lua,
        object: ObjectId,
        prop: &Prop,
        is_shared: bool,
    ) -> Option<*mut u8> {
        // A look-up that finds nothing may still change the handle that the last one gave.
        prop.last_found.set(None);
        // SAFETY: the address is that of an object of the property's class.
        let address = unsafe { peek_field(peek_stored(lua, object)?, prop, is_shared) }?;
        prop.last_found.set(Some(LastFound {
            object,
            world_uses: world_uses(lua),
            address,
            is_shared,
        }));
        Some(address)
    }
    match prop.last_found.get() {
        Some(last)
            if (last.object, last.world_uses) == (object, world_uses(lua))
                && (is_shared || !last.is_shared)
                && peek_is_alive(lua, object) =>
        {
            Some(last.address)
        }
        // SAFETY: the contract is the same.
        _ => unsafe { look_up(lua, object, prop, is_shared) },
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
