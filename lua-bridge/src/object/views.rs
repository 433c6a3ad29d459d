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
    /// The slot of a value that names the part, among the children. A struct key has none.
    pub key: Option<StackIndex>,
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
            && match place.key {
                Some(key) => self.raw_get(children, key)? == LuaType::Userdata,
                None => self.search_views(place, children)?,
            };
        if found {
            self.keep_top_at(children)
        } else {
            self.pop_from(children)
        }
        Ok(found)
    }

    /// Finds a view by comparing its key with the place's, and leaves it on top.
    #[cold]
    fn search_views(&mut self, place: Place, children: StackIndex) -> Result<bool> {
        self.push_nil()?;
        while self.next_pair(children)? {
            if let Some(view) = self.block_at(self.top()).and_then(view_of) {
                let wanted = self.part_address(place.parent, place.step, false)?;
                if !wanted.is_null()
                    && self.part_address(view.parent, view.step, false).ok() == Some(wanted)
                {
                    return Ok(true);
                }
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
        // Without a key, the address serves: it is unique, and does not keep the view alive.
        match place.key {
            Some(key) => self.push_copy(key)?,
            None => self.push_light_userdata(block.payload())?,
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
            (copy.as_ptr(), key_type.layout().size() + self.owned_footprint(&copy));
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
            match place.key {
                Some(key) => lua.push_copy(key)?,
                None => lua.push_light_userdata(block.payload())?,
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

    /// Converts a slot for a place, so that the whole stays within the limit of nesting.
    pub(super) fn value_for_place(
        &mut self,
        place: Place,
        ty: &Type,
        value: StackIndex,
    ) -> Result<Owned> {
        self.writable_address(place.parent)?;
        let new = self.nested_by(place.depth(), |lua| lua.read_owned(ty, value))?;
        self.pay_for(place.parent, self.owned_footprint(&new)).map(|()| new)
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
        let new = self.value_for_place(place, ty, value)?;
        if ty.has_views() {
            self.detach_view(place)?;
        }
        let address = self.part_address(place.parent, place.step, false)?;
        if address.is_null() {
            return Err(gone());
        }
        // SAFETY: both are values of this type, and nothing has run since the address was found.
        unsafe {
            self.pay_back(place.parent, self.footprint(ty, address));
            ty.storage().assign(address, new.as_ptr());
        }
        Ok(())
    }
}
