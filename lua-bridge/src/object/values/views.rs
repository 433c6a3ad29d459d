//! Reads and assigns the parts of objects, structs and containers, and keeps their views.
//!
//! A userdata holds the views of its parts weakly, so each place has at most one. A view holds its
//! parent strongly.

use std::alloc::Layout;
use std::rc::Rc;

use super::place::{Step, View, address_of_block, gone, part_address, view_of, writable_address};
use super::push::{push_value, push_value_copy};
use super::read::read_owned;
use crate::error::{Error, Result};
use crate::object::memory::accounts::{charge_part, refund_part};
use crate::object::memory::footprint::boxed_size;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::{anchored_block, meta_of_kind};
use crate::reflect::{Kind, Owned, Type, ValuePtr};
use crate::value::{MAX_DEPTH, nested_by};
use crate::vm::{
    Block, Lua, LuaType, StackIndex, Tag, UserValue, block_at, push_anchor, push_block,
    push_user_value, set_user_value,
};

/// The user value with the views of a userdata's parts. The patched VM reads it too.
// SAFETY: no payload points into this table.
pub(crate) const CHILDREN: UserValue = unsafe { UserValue::new(1) };
// SAFETY: it is set only together with the `parent` of the view.
const PARENT: UserValue = unsafe { UserValue::new(2) };
// SAFETY: it is set once, to the anchor that the step of the view points to.
const MAP_KEY: UserValue = unsafe { UserValue::new(3) };

/// A part of the userdata in a slot.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub parent: Block<'static>,
    pub parent_at: StackIndex,
    pub step: Step,
    pub name: Name,
}

/// The slot of the key under which a parent's children have the view of a part.
#[derive(Clone, Copy)]
pub(crate) enum Name {
    Exact(StackIndex),
    /// Other parts may have this key too: see `push_hashed_name`. The view that comes second
    /// goes under its own address, and the collision is marked under the key in the next slot.
    Hashed(StackIndex),
}

impl Name {
    fn slot(self) -> StackIndex {
        let (Self::Exact(slot) | Self::Hashed(slot)) = self;
        slot
    }
}

impl Place {
    fn depth(self) -> usize {
        view_of(self.parent).map_or(0, |view| view.depth.into())
    }
}

/// Pushes the value at a place: a view of a struct or container, and nil if there is none.
#[inline(always)]
pub(crate) fn push_place(lua: &mut Lua, place: Place, ty: &Type) -> Result<()> {
    let address = part_address(lua, place.parent, place.step, true)?;
    if address.is_null() {
        lua.push_nil()
    } else if !ty.has_views() {
        // SAFETY: the part is of this type, and a plain one is read before anything runs.
        push_value(lua, unsafe { ValuePtr::new(ty, address) }, false)
    } else if push_existing_view(lua, place)? {
        Ok(())
    } else {
        push_new_view(lua, place, ty)
    }
}

#[inline(always)]
fn push_existing_view(lua: &mut Lua, place: Place) -> Result<bool> {
    let children = lua.next_slot();
    let found = push_user_value(lua, place.parent_at, CHILDREN)? == LuaType::Table
        && match place.name {
            Name::Exact(key) => lua.raw_get(children, key)? == LuaType::Userdata,
            Name::Hashed(key) => find_hashed_view(lua, place, children, key)?,
        };
    Ok(lua.keep_if(found, children))
}

/// Pushes the two keys of a [`Name::Hashed`]. They are odd, which no view's address is.
pub(super) fn push_hashed_name(lua: &mut Lua, hash: u64) -> Result<Name> {
    let name = Name::Hashed(lua.next_slot());
    let key = |low_bits| std::ptr::without_provenance_mut((hash as usize) << 2 | low_bits);
    [1, 3].into_iter().try_for_each(|low_bits| lua.push_light_userdata(key(low_bits)))?;
    Ok(name)
}

/// Whether the value on top is the view of a place.
fn is_view_of(lua: &mut Lua, place: Place) -> Result<bool> {
    // SAFETY: the view stays on top, and holds its parent.
    let view = unsafe { anchored_block(lua, lua.top()) }.and_then(|(block, _)| view_of(block));
    let Some(view) = view else { return Ok(false) };
    // Only the addresses are compared, so it does no harm that one look-up outdates the other.
    let wanted = part_address(lua, place.parent, place.step, false)?;
    Ok(!wanted.is_null() && part_address(lua, view.parent, view.step, false).ok() == Some(wanted))
}

/// Leaves the view of a place on top, if it has one.
#[inline(never)]
fn find_hashed_view(
    lua: &mut Lua,
    place: Place,
    children: StackIndex,
    key: StackIndex,
) -> Result<bool> {
    lua.raw_get(children, key)?;
    if is_view_of(lua, place)? {
        return Ok(true);
    }
    if lua.raw_get(children, key.plus(1))?.is_nil() {
        return Ok(false);
    }
    lua.push_nil()?;
    while lua.next_pair(children)? {
        if is_view_of(lua, place)? {
            return Ok(true);
        }
        lua.pop(1);
    }
    Ok(false)
}

#[inline(never)]
fn push_new_view(lua: &mut Lua, place: Place, ty: &Type) -> Result<()> {
    if place.depth() >= MAX_DEPTH {
        return Err(Error::limit(format!("a view is nested deeper than {MAX_DEPTH} levels")));
    }
    let meta = meta_of_type(lua, ty.unwrapped())?;
    let slot = lua.next_slot();
    // SAFETY: `slot` holds the new userdata until this returns.
    let block = unsafe {
        push_block(lua, meta.kind, Layout::new::<View>(), MAP_KEY.get(), false)?.anchored()
    };
    lua.push_copy(place.parent_at)?;
    set_user_value(lua, slot, PARENT);
    let step = match place.step {
        Step::Probe(key) => anchor_key(lua, place.parent, key, slot)?,
        step => step,
    };
    let read_only = matches!(step, Step::Field(prop) if prop.read_only)
        || view_of(place.parent).is_some_and(|parent| parent.read_only);
    let view = View::new(place.parent, step, place.depth() as u8 + 1, read_only);
    // SAFETY: the block was sized for this payload.
    unsafe { block.fill(Tag::View, view) }
    if push_user_value(lua, place.parent_at, CHILDREN)?.is_nil() {
        let children = lua.push_weak_table(false)?;
        lua.push_copy(children)?;
        set_user_value(lua, place.parent_at, CHILDREN);
    }
    let children = lua.top();
    match place.name {
        Name::Hashed(key) if !lua.raw_get(children, key)?.is_nil() => {
            lua.push_copy(key.plus(1))?;
            lua.push_boolean(true)?;
            lua.raw_set(children)?;
            // The address is unique, and does not keep the view alive.
            lua.push_light_userdata(block.payload())?;
        }
        name => lua.push_copy(name.slot())?,
    }
    lua.push_copy(slot)?;
    lua.raw_set(children)?;
    lua.truncate(slot.get());
    Ok(())
}

/// Gives the view in a slot its own copy of a map's key.
fn anchor_key(lua: &mut Lua, map: Block, key: *const u8, view: StackIndex) -> Result<Step> {
    let meta = meta_of_kind(lua, map.kind()).ok_or_else(gone)?;
    let Some(Kind::Map(key_type, ..)) = meta.value_type.as_ref().map(Type::kind) else {
        return Err(gone());
    };
    // SAFETY: a probe is a value of the map's key type, and outlives this operation.
    let copy = unsafe { ValuePtr::new(key_type, key.cast_mut()) }.copy()?;
    let (address, bytes) = (copy.as_ptr(), boxed_size(lua, copy.value()));
    push_anchor(lua, Rc::new(copy), address, bytes)?;
    // SAFETY: the view holds the anchor in a user value for as long as it has this step.
    let anchor = unsafe { block_at(lua, lua.top()).ok_or_else(gone)?.anchored() };
    set_user_value(lua, view, MAP_KEY);
    Ok(Step::Key(anchor))
}

/// Lets the view of a place, if it has one, keep the value that is about to be replaced.
pub(super) fn detach_view(lua: &mut Lua, place: Place) -> Result<()> {
    let mut lua = lua.guard();
    let slot = lua.slot(1);
    if !push_existing_view(&mut lua, place)? {
        return Ok(());
    }
    // SAFETY: `slot` holds the view until this returns.
    let Some((block, _)) = (unsafe { anchored_block(&lua, slot) }) else { return Ok(()) };
    let has_value = address_of_block(&mut lua, block).is_ok() && push_value_copy(&mut lua, slot)?;
    // SAFETY: its slot holds the copy until it becomes the parent of the view.
    let copy = unsafe { anchored_block(&lua, slot.plus(1)) }.filter(|_| has_value);
    if push_user_value(&mut lua, place.parent_at, CHILDREN)? == LuaType::Table {
        let children = lua.top();
        lua.raw_get(children, place.name.slot())?;
        match lua.raw_equal_at(slot, lua.top()) {
            true => lua.push_copy(place.name.slot())?,
            false => lua.push_light_userdata(block.payload())?,
        }
        lua.push_nil()?;
        lua.raw_set(children)?;
    }
    lua.truncate(slot.get() + 1);
    match (copy, view_of(block)) {
        (Some((parent, _)), Some(view)) => {
            set_user_value(&mut lua, slot, PARENT);
            let detached = View::new(parent, Step::Whole, view.depth, view.read_only);
            // SAFETY: the payload is a view, whose new parent is of its own type and anchored.
            unsafe { block.payload::<View>().write(detached) };
        }
        // Its element is gone, and it must not follow the one that comes next.
        _ => block.release(),
    }
    Ok(())
}

/// Converts a slot for a place, so that the whole stays within the limit of nesting, and pays
/// for it and for the `room` that the place is to take.
pub(super) fn value_for_place(
    lua: &mut Lua,
    (place, room): (Place, usize),
    ty: &Type,
    value: StackIndex,
) -> Result<Owned> {
    writable_address(lua, place.parent)?;
    let new = nested_by(lua, place.depth(), |lua| read_owned(lua, ty, value))?;
    charge_part(lua, place.parent, room, new.value()).map(|()| new)
}

/// Assigns a slot to a place that exists.
pub(crate) fn assign_place(
    lua: &mut Lua,
    place: Place,
    ty: &Type,
    value: StackIndex,
) -> Result<()> {
    if ty.has_views() && lua.type_at(value) == LuaType::Userdata {
        let mut lua = lua.guard();
        if push_existing_view(&mut lua, place)? && lua.raw_equal_at(value, lua.top()) {
            // SAFETY: `value` holds the view.
            let view = unsafe { anchored_block(&lua, value) };
            return view.map_or(Ok(()), |(view, _)| writable_address(&mut lua, view).map(drop));
        }
    }
    let new = value_for_place(lua, (place, 0), ty, value)?;
    if ty.has_views() {
        detach_view(lua, place)?;
    }
    let address = part_address(lua, place.parent, place.step, false)?;
    if address.is_null() {
        return Err(gone());
    }
    // SAFETY: both are values of this type, and nothing has run since the address was found.
    unsafe {
        refund_part(lua, place.parent, 0, ValuePtr::new(ty, address));
        ty.storage().assign(address, new.as_ptr());
    }
    Ok(())
}
