//! Reads and assigns the parts of objects, structs and containers, and keeps their views.
//!
//! A userdata holds the views of its parts weakly, so each place has at most one. A view holds its
//! parent strongly.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::rc::Rc;

use super::place::{Step, View, gone, unwrap_options, view_of};
use crate::error::{Error, Result};
use crate::reflect::{Kind, Owned, Type};
use crate::value::MAX_DEPTH;
use crate::vm::{Block, Lua, LuaType, StackIndex, Tag};

/// The user value with the views of a userdata's parts. The patched VM reads it too.
pub(super) const CHILDREN: u8 = 1;
const PARENT: u8 = 2;
const MAP_KEY: u8 = 3;

/// A part of the userdata in a slot.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub parent: Block,
    pub parent_at: StackIndex,
    pub step: Step,
    pub name: Name,
}

/// The slot of the key under which a parent's children have the view of a part.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Exact(StackIndex),
    /// Other parts may have this key too: see [`Lua::push_hashed_name`]. The view that comes second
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

impl Lua {
    /// Pushes the value at a place: a view of a struct or container, and nil if there is none.
    #[inline(always)]
    pub(super) fn push_place(&mut self, place: Place, ty: &Type) -> Result<()> {
        let address = self.part_address(place.parent, place.step, true)?;
        if address.is_null() {
            self.push_nil()
        } else if !ty.has_views() {
            // SAFETY: the part is of this type, and a plain one is read before anything runs.
            unsafe { self.push_value(ty, address, false) }
        } else if self.push_existing_view(place)? {
            Ok(())
        } else {
            self.push_new_view(place, ty)
        }
    }

    #[inline(always)]
    fn push_existing_view(&mut self, place: Place) -> Result<bool> {
        let children = self.next_slot();
        let found = self.push_user_value(place.parent_at, CHILDREN)? == LuaType::Table
            && match place.name {
                Name::Exact(key) => self.raw_get(children, key)? == LuaType::Userdata,
                Name::Hashed(key) => self.find_hashed_view(place, children, key)?,
            };
        if found {
            self.keep_top_at(children)
        } else {
            self.pop_from(children)
        }
        Ok(found)
    }

    /// Pushes the two keys of a [`Name::Hashed`]. They are odd, which no view's address is.
    pub(super) fn push_hashed_name(&mut self, hash: u64) -> Result<Name> {
        let name = Name::Hashed(self.next_slot());
        let key = |low_bits| std::ptr::without_provenance_mut((hash as usize) << 2 | low_bits);
        [1, 3].into_iter().try_for_each(|low_bits| self.push_light_userdata(key(low_bits)))?;
        Ok(name)
    }

    /// Whether the value on top is the view of a place.
    fn is_view_of(&mut self, place: Place) -> Result<bool> {
        let Some(view) = self.block_at(self.top()).and_then(view_of) else { return Ok(false) };
        // Only the addresses are compared, so it does no harm that one look-up outdates the other.
        let wanted = self.part_address(place.parent, place.step, false)?;
        Ok(!wanted.is_null()
            && self.part_address(view.parent, view.step, false).ok() == Some(wanted))
    }

    /// Leaves the view of a place on top, if it has one.
    #[inline(never)]
    fn find_hashed_view(
        &mut self,
        place: Place,
        children: StackIndex,
        key: StackIndex,
    ) -> Result<bool> {
        self.raw_get(children, key)?;
        if self.is_view_of(place)? {
            return Ok(true);
        }
        if self.raw_get(children, key.plus(1))?.is_nil() {
            return Ok(false);
        }
        self.push_nil()?;
        while self.next_pair(children)? {
            if self.is_view_of(place)? {
                return Ok(true);
            }
            self.pop(1);
        }
        Ok(false)
    }

    #[inline(never)]
    fn push_new_view(&mut self, place: Place, ty: &Type) -> Result<()> {
        if place.depth() >= MAX_DEPTH {
            return Err(Error::limit(format!("a view is nested deeper than {MAX_DEPTH} levels")));
        }
        // SAFETY: with no address, only the type is looked at.
        let meta = self.meta_of_type(unsafe { unwrap_options(ty, std::ptr::null_mut()) }.0)?;
        let slot = self.next_slot();
        let block = self.push_block(meta.kind, Layout::new::<View>(), MAP_KEY, false)?;
        self.push_copy(place.parent_at)?;
        self.set_user_value(slot, PARENT);
        let step = match place.step {
            Step::Probe(key) => self.anchor_key(place.parent, key, slot)?,
            step => step,
        };
        let read_only = matches!(step, Step::Field(prop) if prop.read_only)
            || view_of(place.parent).is_some_and(|parent| parent.read_only);
        let view = View::new(place.parent, step, place.depth() as u8 + 1, read_only);
        // SAFETY: the block was sized for this payload.
        unsafe {
            block.payload::<View>().write(view);
            block.set_tag(Tag::View);
        }
        if self.push_user_value(place.parent_at, CHILDREN)?.is_nil() {
            let children = self.push_weak_table(false)?;
            self.push_copy(children)?;
            self.set_user_value(place.parent_at, CHILDREN);
        }
        let children = self.top();
        match place.name {
            Name::Hashed(key) if !self.raw_get(children, key)?.is_nil() => {
                self.push_copy(key.plus(1))?;
                self.push_boolean(true)?;
                self.raw_set(children)?;
                // The address is unique, and does not keep the view alive.
                self.push_light_userdata(block.payload())?;
            }
            name => self.push_copy(name.slot())?,
        }
        self.push_copy(slot)?;
        self.raw_set(children)?;
        self.truncate(slot.get());
        Ok(())
    }

    /// Gives the view in a slot its own copy of a map's key.
    fn anchor_key(&mut self, map: Block, key: *const u8, view: StackIndex) -> Result<Step> {
        let meta = self.meta_of_kind(map.kind()).ok_or_else(gone)?;
        let Some(Kind::Map(key_type, ..)) = meta.value_type.as_ref().map(Type::kind) else {
            return Err(gone());
        };
        // SAFETY: a probe is a value of the map's key type, and outlives this operation.
        let copy = unsafe { Owned::copy_of(key_type, key) }?;
        let (address, bytes) =
            (copy.as_ptr(), self.owned_footprint(&copy).saturating_add(key_type.layout().size()));
        let anchor = self.push_anchor(Rc::new(copy), address, bytes)?;
        self.set_user_value(view, MAP_KEY);
        Ok(Step::Key(anchor))
    }

    /// Lets the view of a place, if it has one, keep the value that is about to be replaced.
    pub(super) fn detach_view(&mut self, place: Place) -> Result<()> {
        let mut lua = self.guard();
        let slot = lua.slot(1);
        if !lua.push_existing_view(place)? {
            return Ok(());
        }
        let Some(block) = lua.block_at(slot) else { return Ok(()) };
        let has_value = lua.address_of_block(block).is_ok() && lua.push_snapshot(slot)?;
        let copy = lua.block_at(slot.plus(1)).filter(|_| has_value);
        if lua.push_user_value(place.parent_at, CHILDREN)? == LuaType::Table {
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
            (Some(parent), Some(view)) => {
                lua.set_user_value(slot, PARENT);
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
        &mut self,
        (place, room): (Place, usize),
        ty: &Type,
        value: StackIndex,
    ) -> Result<Owned> {
        self.writable_address(place.parent)?;
        let new = self.nested_by(place.depth(), |lua| lua.read_owned(ty, value))?;
        // SAFETY: the value is private.
        unsafe { self.pay_for(place.parent, room, (ty, new.as_ptr())) }.map(|()| new)
    }

    /// Assigns a slot to a place that exists.
    pub(super) fn assign_place(
        &mut self,
        place: Place,
        ty: &Type,
        value: StackIndex,
    ) -> Result<()> {
        if ty.has_views() && self.type_at(value) == LuaType::Userdata {
            let mut lua = self.guard();
            if lua.push_existing_view(place)? && lua.raw_equal_at(value, lua.top()) {
                return lua
                    .block_at(value)
                    .map_or(Ok(()), |view| lua.writable_address(view).map(drop));
            }
        }
        let new = self.value_for_place((place, 0), ty, value)?;
        if ty.has_views() {
            self.detach_view(place)?;
        }
        let address = self.part_address(place.parent, place.step, false)?;
        if address.is_null() {
            return Err(gone());
        }
        // SAFETY: both are values of this type, and nothing has run since the address was found.
        unsafe {
            self.pay_back(place.parent, 0, (ty, address));
            ty.storage().assign(address, new.as_ptr());
        }
        Ok(())
    }
}
