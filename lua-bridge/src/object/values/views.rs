//! Reads and assigns the parts of objects, structs and containers, and keeps their views.
//!
//! A userdata holds the views of its parts weakly, so each part has at most one. A view holds its
//! parent strongly.

use std::alloc::Layout;
use std::rc::Rc;

use super::place::{Step, View, address_of_block, check_writable, gone, part_address, view_of};
use super::push::{push_value, push_value_copy};
use super::read::read_owned;
use crate::error::{Error, ErrorKind, Result};
use crate::object::guarded::locks::{Address, Want};
use crate::object::memory::accounts::{charge_part, refund_part};
use crate::object::memory::footprint::boxed_size;
use crate::object::objects::convert::object_at;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::{anchored_block, meta_of_kind};
use crate::object::{KEY, VALUE};
use crate::reflect::{Kind, Owned, Replace, Type, ValuePtr};
use crate::value::{MAX_DEPTH, nested_by};
use crate::vm::{
    Block, Lua, LuaType, StackIndex, Tag, UserValue, block_at, push_anchor, push_block,
    push_lazy_user_value, push_user_value, set_user_value,
};

/// The user value with the views of a userdata's parts. The patched VM reads it too.
// SAFETY: no payload points into this table.
pub(crate) const CHILDREN: UserValue = unsafe { UserValue::new(1) };

// SAFETY: it is set only together with the `parent` of the view.
const PARENT: UserValue = unsafe { UserValue::new(2) };

// SAFETY: it is set once, to the anchor that the step of the view points to.
const MAP_KEY: UserValue = unsafe { UserValue::new(3) };

/// A part of the userdata in a slot, for the length of one read or assignment.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    parent: Block<'a>,
    parent_at: StackIndex,
    step: Step,
    ty: &'a Type,
    name: Name,
}

/// The slot of the key under which the parent's [`CHILDREN`] has the view of a part.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Exact(StackIndex),
    /// A hash, which other parts may have too. The second view with that hash is stored under its
    /// own address, and a mark under the key in the next slot says that this has happened.
    Hashed(StackIndex),
}

impl Name {
    /// Pushes the two keys of a [`Name::Hashed`]. They are odd, which no view's address is.
    pub fn push_hashed(lua: &mut Lua, hash: u64) -> Result<Self> {
        let name = Self::Hashed(lua.next_slot());
        let key = |low_bits| std::ptr::without_provenance_mut((hash as usize) << 2 | low_bits);
        [1, 3].into_iter().try_for_each(|low_bits| lua.push_light_userdata(key(low_bits)))?;
        Ok(name)
    }

    fn slot(self) -> StackIndex {
        let (Self::Exact(slot) | Self::Hashed(slot)) = self;
        slot
    }
}

impl<'a> Place<'a> {
    /// The part that `step` leads to. Its name is at [`KEY`].
    ///
    /// # Safety
    /// The step is one that [`part_address`] allows for `parent`, and leads to a value of `ty`.
    /// While the place is in use, that stays so, and slot `at` holds the parent.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn new(parent: Block<'a>, at: StackIndex, step: Step, ty: &'a Type) -> Self {
        Self { parent, parent_at: at, step, ty, name: Name::Exact(KEY) }
    }

    pub(super) fn named(self, name: Name) -> Self {
        Self { name, ..self }
    }

    /// Pushes the value here: a view of a struct or container, and nil if there is none.
    #[cfg_attr(optimized, inline(always))]
    pub fn push(self, lua: &mut Lua) -> Result<()> {
        let address = self.address(lua, Want::Read, true)?;
        if address.get().is_null() {
            return lua.push_nil();
        }
        if !self.ty.has_views() {
            // SAFETY: the part is of this type, and one without parts is read before Lua runs.
            let value = unsafe { address.value(self.ty) };
            if !address.is_guarded() {
                return push_value(lua, value, false);
            }
            // Pushing can run a finalizer, which must not find the lock taken.
            let copy = value.copy()?;
            drop(address);
            return push_value(lua, copy.value(), false);
        }
        drop(address);
        if self.push_existing_view(lua)? { Ok(()) } else { self.push_new_view(lua) }
    }

    /// Assigns [`VALUE`] to a part that exists.
    pub fn assign(self, lua: &mut Lua) -> Result<()> {
        if self.is_assigned_own_view(lua)? {
            return Ok(());
        }
        let new = self.convert_value(lua, 0)?;
        if self.ty.has_views() {
            self.detach_view(lua)?;
        }
        let address = self.address(lua, Want::Write, false)?;
        if address.get().is_null() {
            return Err(gone());
        }
        // SAFETY: both are values of this type, and no Lua has run since the address was found.
        unsafe {
            refund_part(lua, self.parent, 0, address.value(self.ty));
            address.value(self.ty).assign(new.as_ptr())
        }
    }

    /// Has the host add, replace or with nil remove this property of an object.
    pub fn replace(self, lua: &mut Lua, replace: &Replace) -> Result<()> {
        check_writable(lua, self.parent)?;
        if self.is_assigned_own_view(lua)? {
            return Ok(());
        }
        let new = (!lua.is_nil_at(VALUE)).then(|| self.convert_value(lua, 0)).transpose()?;
        self.detach_view(lua)?;
        let object = object_at(lua, self.parent_at)?.ok_or_else(gone)?;
        replace(lua, lua.id_of(object)?.ok_or_else(gone)?, new)
    }

    /// Assigning a view to its own place changes nothing, and must not detach it.
    fn is_assigned_own_view(self, lua: &mut Lua) -> Result<bool> {
        if !self.ty.has_views() || lua.type_at(VALUE) != LuaType::Userdata {
            return Ok(false);
        }
        let lua = &mut *lua.guard();
        if !self.push_existing_view(lua)? || !lua.raw_equal_at(VALUE, lua.top()) {
            return Ok(false);
        }
        // SAFETY: nothing is popped while the block is in use.
        let view = unsafe { anchored_block(lua, VALUE) };
        view.map_or(Ok(()), |(view, _)| check_writable(lua, view)).map(|()| true)
    }

    /// Converts [`VALUE`] for this place, so that the whole stays within the limit of nesting. It
    /// charges for the value, and for the `own` bytes by which a container grows to hold it.
    pub(super) fn convert_value(self, lua: &mut Lua, own: usize) -> Result<Owned> {
        check_writable(lua, self.parent)?;
        let new = nested_by(lua, self.depth(), |lua| read_owned(lua, self.ty, VALUE))?;
        charge_part(lua, self.parent, own, new.value()).map(|()| new)
    }

    /// Gives the view of this place, if it has one, a copy of the value before that is replaced.
    pub(super) fn detach_view(self, lua: &mut Lua) -> Result<()> {
        let slot = lua.next_slot();
        let lua = &mut *lua.guard();
        if !self.push_existing_view(lua)? {
            return Ok(());
        }
        // SAFETY: `slot` holds the view until this returns.
        let Some((block, _)) = (unsafe { anchored_block(lua, slot) }) else { return Ok(()) };
        let has_value = match address_of_block(lua, block).map(drop) {
            Ok(()) => match push_value_copy(lua, slot) {
                // Not every indirect value can be copied.
                Err(error) if error.kind() == ErrorKind::Usage && self.ty.indirect().is_some() => {
                    false
                }
                outcome => outcome?,
            },
            Err(error) if error.kind() == ErrorKind::Released => false,
            Err(error) => return Err(error),
        };
        // SAFETY: its slot holds the copy until it becomes the parent of the view.
        let copy = unsafe { anchored_block(lua, slot.plus(1)) }.filter(|_| has_value);
        if push_user_value(lua, self.parent_at, CHILDREN)? == LuaType::Table {
            let children = lua.top();
            lua.raw_get(children, self.name.slot())?;
            match lua.raw_equal_at(slot, lua.top()) {
                true => lua.push_copy(self.name.slot())?,
                false => lua.push_light_userdata(block.payload())?,
            }
            lua.push_nil()?;
            lua.raw_set(children)?;
        }
        lua.truncate(slot.get() + 1);
        match (copy, view_of(block)) {
            (Some((parent, _)), Some(view)) => {
                set_user_value(lua, slot, PARENT);
                let detached = View::new(parent, Step::Whole, view.depth, view.read_only);
                // SAFETY: the payload is a view, whose new parent is of its own type and anchored.
                unsafe { block.payload::<View>().write(detached) };
            }
            // Its element is gone, and it must not follow the one that comes next.
            _ => block.release(),
        }
        Ok(())
    }

    #[cfg_attr(optimized, inline(always))]
    fn address(self, lua: &mut Lua, want: Want, unwrap: bool) -> Result<Address> {
        // SAFETY: `Place::new` requires a step that fits the parent.
        unsafe { part_address(lua, self.parent, self.step, want, unwrap) }
    }

    /// How many steps lead to the parent.
    fn depth(self) -> usize {
        view_of(self.parent).map_or(0, |view| view.depth.into())
    }

    #[cfg_attr(optimized, inline(always))]
    fn push_existing_view(self, lua: &mut Lua) -> Result<bool> {
        let children = lua.next_slot();
        let found = push_user_value(lua, self.parent_at, CHILDREN)? == LuaType::Table
            && match self.name {
                Name::Exact(key) => lua.raw_get(children, key)? == LuaType::Userdata,
                Name::Hashed(key) => self.find_hashed_view(lua, children, key)?,
            };
        Ok(lua.keep_if(found, children))
    }

    /// Leaves the view of this place on top, if it has one.
    #[inline(never)]
    fn find_hashed_view(
        self,
        lua: &mut Lua,
        children: StackIndex,
        key: StackIndex,
    ) -> Result<bool> {
        lua.raw_get(children, key)?;
        if self.has_view_on_top(lua)? {
            return Ok(true);
        }
        if lua.raw_get(children, key.plus(1))?.is_nil() {
            return Ok(false);
        }
        lua.push_nil()?;
        while lua.next_pair(children)? {
            if self.has_view_on_top(lua)? {
                return Ok(true);
            }
            lua.pop(1);
        }
        Ok(false)
    }

    /// Whether the value on top is the view of this place.
    fn has_view_on_top(self, lua: &mut Lua) -> Result<bool> {
        // SAFETY: the view stays on top, and holds its parent.
        let view = unsafe { anchored_block(lua, lua.top()) }.and_then(|(block, _)| view_of(block));
        let Some(view) = view.filter(|it| matches!(it.step, Step::Key(_))) else {
            return Ok(false);
        };
        // Only the addresses are compared, so it does no harm that one look-up outdates the other.
        let real = |address: Address| match address.get().is_null() {
            true => std::ptr::null_mut(),
            // SAFETY: the parent is a map, so each part is of this type.
            false => unsafe { address.value(self.ty) }.real_address(),
        };
        let wanted = real(self.address(lua, Want::Read, false)?);
        // SAFETY: a view has the step of the `Place` that it was made for, or `Whole`.
        let found = unsafe { part_address(lua, view.parent, view.step, Want::Read, false) };
        Ok(!wanted.is_null() && found.is_ok_and(|it| real(it) == wanted))
    }

    #[inline(never)]
    fn push_new_view(self, lua: &mut Lua) -> Result<()> {
        if self.depth() >= MAX_DEPTH {
            return Err(Error::limit(format!("a view is nested deeper than {MAX_DEPTH} levels")));
        }
        let meta = meta_of_type(lua, self.ty.unwrapped())?;
        let slot = lua.next_slot();
        // SAFETY: `slot` holds the new userdata until this returns.
        let block = unsafe {
            push_block(lua, meta.kind, Layout::new::<View>(), MAP_KEY.get(), false)?.anchored()
        };
        lua.push_copy(self.parent_at)?;
        set_user_value(lua, slot, PARENT);
        let step = match self.step {
            Step::Probe(key) => {
                let map = meta_of_kind(lua, self.parent.kind()).ok_or_else(gone)?;
                let Kind::Map(map) = map.ty()?.kind() else { return Err(gone()) };
                // SAFETY: `Place::new` requires a probe to be a live key of the parent's type.
                anchor_key(lua, unsafe { ValuePtr::new(&map.key, key.cast_mut()) }.copy()?, slot)?
            }
            step => step,
        };
        let read_only = matches!(step, Step::Field(prop) if prop.read_only)
            || view_of(self.parent).is_some_and(|parent| parent.read_only);
        let view = View::new(self.parent, step, self.depth() as u8 + 1, read_only);
        // SAFETY: the block was made for a `View`, and its user values hold the parent and key.
        unsafe { block.fill(Tag::View, view) }
        let children =
            push_lazy_user_value(lua, self.parent_at, CHILDREN, |lua| lua.push_weak_table(false))?;
        // A finalizer may have taken this very view meanwhile, which must stay the only one of its place.
        if self.push_existing_view(lua)? {
            lua.keep_top_at(slot);
            return Ok(());
        }
        match self.name {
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
}

/// Gives the view in a slot its own copy of a map's key, and returns the step through that copy.
fn anchor_key(lua: &mut Lua, key: Owned, view: StackIndex) -> Result<Step> {
    let (address, bytes) = (key.as_ptr(), boxed_size(lua, key.value()));
    push_anchor(lua, Rc::new(key), address, bytes)?;
    // SAFETY: the view holds the anchor in a user value for as long as it has this step.
    let anchor = unsafe { block_at(lua, lua.top()).ok_or_else(gone)?.anchored() };
    set_user_value(lua, view, MAP_KEY);
    Ok(Step::Key(anchor))
}

/// Pushes a read-only view of all of the struct, container or object whose userdata is in a slot.
pub(crate) fn push_read_only_view(lua: &mut Lua, whole: StackIndex) -> Result<()> {
    let slot = lua.next_slot();
    // SAFETY: the slots hold both userdata until the view, which is of its parent's type, holds that.
    unsafe {
        let (parent, meta) = anchored_block(lua, whole).ok_or_else(gone)?;
        let view =
            push_block(lua, meta.kind, Layout::new::<View>(), MAP_KEY.get(), false)?.anchored();
        lua.push_copy(whole)?;
        set_user_value(lua, slot, PARENT);
        view.fill(Tag::View, View::new(parent, Step::Whole, 1, true));
    }
    Ok(())
}
