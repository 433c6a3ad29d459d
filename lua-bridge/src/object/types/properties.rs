//! Reads and assigns the properties of objects and the fields of structs.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Rc;

use super::meta::{Meta, PropRef};
use crate::error::{Error, Result};
use crate::object::VALUE;
use crate::object::objects::weak_fields::{SEARCHES, holder_of, holds_handles, note_stored};
use crate::object::values::place::{
    Step, address_of_block, check_writable, is_read_only, peek_writable_address, read_only_error,
    writable_address,
};
use crate::object::values::push::push_scalar;
use crate::object::values::read::read_scalar;
use crate::object::values::views::Place;
use crate::reflect::{
    Access, FunctionDef, Location, Member, PropertyDef, Replace, Route, Scalar, Type, with_scalar,
};
use crate::value::FromLua;
use crate::vm::{At, Block, KindId, Lua, Ref, StackIndex, State, block_at, push_callable};

/// One property, as the values of one type have it. The patched VM reads the first five fields,
/// as `BridgeField` in `vendor/patch/shortcuts/luabridge_host.h`.
#[repr(C)]
pub(crate) struct Prop {
    /// Where the property is if it has a `scalar`; otherwise, where the declaring class starts.
    pub offset: usize,
    /// What the VM finds when it reads: a [`Scalar`], `PART` or `OTHER`.
    read_as: u8,
    /// What the VM finds when it assigns: the same, or `OTHER` if the property is read-only.
    write_as: u8,
    /// What the VM finds at the address that `find` gives: a [`Scalar`] or `PART`.
    found_as: u8,
    /// Finds the value for the VM, if that cannot.
    find: Option<FindProperty>,
    owner: KindId,
    /// The owner is indirect, so a fault's path goes on from the label.
    is_indirect: bool,
    replace: Option<Replace>,
    #[cfg(feature = "bevy_reflect")]
    pub last_found: Cell<Option<crate::object::values::found::LastFound>>,
    /// Set if the property is a scalar at a fixed offset.
    pub scalar: Option<Scalar>,
    pub read_only: bool,
    pub is_static: bool,
    /// Where the property is, if it is a struct or container at a fixed offset.
    pub part_offset: Option<usize>,
    /// Such as `Actor.Hp`.
    pub label: String,
    pub access: PropAccess,
    /// For a property of plain handles, how often `weak_fields` may still search it.
    pub searches_left: Cell<u8>,
    /// Keeps the address under which `Meta::props` has this one from being used again.
    _member: Rc<Member>,
}

#[cfg(feature = "bevy_reflect")]
impl Prop {
    #[inline]
    pub fn is_written_in_place(&self) -> bool {
        !self.read_only && self.replace.is_none()
    }
}

type FindProperty = unsafe extern "C" fn(State, *mut u8, &Prop, c_int) -> *mut u8;

/// A struct or container at a fixed offset.
const PART: u8 = Scalar::U64 as u8 + 1;
/// A property that the VM leaves to the metamethods.
const OTHER: u8 = PART + 1;

#[cfg(feature = "bevy_reflect")]
const FIND: Option<FindProperty> = Some(crate::object::values::found::find_property);
#[cfg(not(feature = "bevy_reflect"))]
const FIND: Option<FindProperty> = None;

/// A property's [`Access`], with its getter and setter as functions of this `Env`.
pub(crate) enum PropAccess {
    Stored(Type, Location),
    Computed { get: Ref, set: Option<Ref> },
}

/// The `Prop` of a member, which is made on first use.
///
/// # Safety
/// `member` holds `def`, and `route` leads from `meta` to the type that declares it.
pub(super) unsafe fn prop_of(
    lua: &mut Lua,
    meta: &Meta,
    (member, def): (&Rc<Member>, &PropertyDef),
    route: &Route,
) -> Result<PropRef> {
    let key = Rc::as_ptr(member);
    if !meta.props.borrow().contains_key(&key) {
        let label = format!(
            "{}{}{}",
            meta.name,
            if def.name().starts_with('[') { "" } else { "." },
            def.name()
        );
        let access = prop_access(lua, def.access(), route, &label)?;
        let start = route.offset().unwrap_or(0);
        let (scalar, offset, part_offset) = match &access {
            PropAccess::Stored(ty, Location::Offset(at)) => match ty.scalar() {
                Some(scalar) => (Some(scalar), start + at, None),
                None => (None, start, ty.is_compound().then_some(start + at)),
            },
            _ => (None, start, None),
        };
        let read_as = scalar.map_or(part_offset.map_or(OTHER, |_| PART), |scalar| scalar as u8);
        let is_weak = matches!(&access, PropAccess::Stored(ty, _) if holds_handles(ty));
        let found_as = match &access {
            PropAccess::Stored(..) if meta.is_class() && def.replace.is_none() => OTHER,
            PropAccess::Stored(ty, _) if ty.has_views() => PART,
            PropAccess::Stored(ty, _) => ty.scalar().map_or(OTHER, |scalar| scalar as u8),
            PropAccess::Computed { .. } => OTHER,
        };
        let prop = Prop {
            found_as,
            find: FIND.filter(|_| found_as != OTHER),
            is_indirect: meta.is_indirect(),
            replace: def.replace.clone(),
            #[cfg(feature = "bevy_reflect")]
            last_found: Cell::new(None),
            offset,
            read_as,
            write_as: if def.is_read_only() { OTHER } else { read_as },
            owner: meta.kind,
            scalar,
            read_only: def.is_read_only(),
            is_static: def.is_static,
            part_offset,
            label,
            access,
            searches_left: Cell::new(if is_weak && meta.is_class() { SEARCHES } else { 0 }),
            _member: member.clone(),
        };
        // A finalizer may have made one meanwhile, and that one stays.
        meta.props.borrow_mut().entry(key).or_insert(Rc::new(prop));
    }
    // SAFETY: the pointer comes out of `meta.props`.
    Ok(unsafe { PropRef::new(Rc::as_ptr(&meta.props.borrow()[&key])) })
}

fn prop_access(lua: &mut Lua, access: &Access, route: &Route, label: &str) -> Result<PropAccess> {
    let mut function = |def: &FunctionDef| {
        push_callable(lua, def.callable(label.into(), false)).and_then(|()| lua.pop_ref())
    };
    Ok(match access {
        Access::Stored(ty, location) => PropAccess::Stored(ty.clone(), location.behind(route)),
        Access::Computed(accessors) => PropAccess::Computed {
            get: function(&accessors.0)?,
            set: accessors.1.as_ref().map(function).transpose()?,
        },
    })
}

/// Pushes a property of the userdata in a slot. Its name is at [`KEY`].
pub(super) fn read_property(lua: &mut Lua, prop: PropRef, owner: StackIndex) -> Result<()> {
    let Some(scalar) = prop.scalar else { return read_other_property(lua, prop, owner) };
    // SAFETY: nothing is popped. `owner_of` checks that the userdata is of the type that has this
    // scalar at this offset, and no Lua runs between finding the address and reading it.
    let read = |lua: &mut Lua| unsafe {
        let block = owner_of(lua, &prop, owner)?;
        let address = address_of_block(lua, block)?;
        push_scalar(lua, scalar, address.get().wrapping_add(prop.offset))
    };
    read(lua).map_err(move |error| blame(error, prop))
}

#[inline(never)]
fn read_other_property(lua: &mut Lua, prop: PropRef, owner: StackIndex) -> Result<()> {
    match &prop.access {
        // SAFETY: `ty` is the property's, and the place is used up here.
        PropAccess::Stored(ty, _) => unsafe { place_of(lua, prop, owner, ty) }
            .and_then(|place| place.push(lua))
            .map_err(|error| blame(error, prop)),
        PropAccess::Computed { .. } if prop.is_static => read_static_property(lua, prop),
        PropAccess::Computed { get, .. } => call_accessor(lua, &[get.at(), owner.into()]),
    }
}

/// Pushes a property of a type itself.
pub(super) fn read_static_property(lua: &mut Lua, prop: PropRef) -> Result<()> {
    match &prop.access {
        PropAccess::Computed { get, .. } => call_accessor(lua, &[get.at()]),
        PropAccess::Stored(..) => lua.push_nil(),
    }
}

/// Assigns [`VALUE`] to a property of a type itself.
pub(super) fn write_static_property(lua: &mut Lua, prop: PropRef) -> Result<()> {
    match &prop.access {
        PropAccess::Computed { set: Some(set), .. } if !prop.read_only => {
            call_accessor(lua, &[set.at(), VALUE.into()])
        }
        _ => Err(blame(Error::usage("this property is read-only"), prop)),
    }
}

/// Assigns [`VALUE`] to a property of the userdata in a slot. Its name is at [`KEY`].
pub(super) fn write_property(lua: &mut Lua, prop: PropRef, owner: StackIndex) -> Result<()> {
    let (Some(scalar), false) = (prop.scalar, prop.read_only) else {
        return write_other_property(lua, prop, owner);
    };
    // SAFETY: nothing is popped. `owner_of` checks that the userdata is of the type that has this
    // scalar at this offset, and a conversion to a scalar runs no Lua if it succeeds.
    let write = |lua: &mut Lua| unsafe {
        let block = owner_of(lua, &prop, owner)?;
        let address = match peek_writable_address(lua, block) {
            Some(address) => address,
            None => return write_scalar_slowly(lua, block, scalar, prop.offset),
        };
        read_scalar(lua, scalar, VALUE, address.wrapping_add(prop.offset))
    };
    write(lua).map_err(move |error| blame(error, prop))
}

/// Converts first, since a failure can run a finalizer, which must not find a lock taken.
///
/// # Safety
/// What the userdata stands for has such a scalar at `offset`.
#[inline(never)]
unsafe fn write_scalar_slowly(
    lua: &mut Lua,
    block: Block,
    scalar: Scalar,
    offset: usize,
) -> Result<()> {
    with_scalar!(scalar, T => {
        let converted = T::from_slot(lua, VALUE);
        // That the owner is gone or read-only matters more than what is wrong with the value.
        let value = converted.or_else(|error| check_writable(lua, block).and(Err(error)))?;
        let address = writable_address(lua, block)?;
        // SAFETY: a `T` is there, and no Lua has run since the address was found.
        unsafe { address.get().add(offset).cast::<T>().write(value) };
        Ok(())
    })
}

#[inline(never)]
fn write_other_property(lua: &mut Lua, prop: PropRef, owner: StackIndex) -> Result<()> {
    if let (PropAccess::Stored(ty, _), Some(replace)) = (&prop.access, &prop.replace) {
        // SAFETY: `ty` is the property's, and the place is used up here.
        let place = unsafe { place_of(lua, prop, owner, ty) };
        return place.and_then(|it| it.replace(lua, replace)).map_err(|error| blame(error, prop));
    }
    match &prop.access {
        // SAFETY: `ty` is the property's, and the place is used up here.
        PropAccess::Stored(ty, _) if !prop.read_only => unsafe { place_of(lua, prop, owner, ty) }
            .and_then(|place| place.assign(lua))
            .map(|()| {
                if prop.searches_left.get() > 0 {
                    let holder = block_at(lua, owner).and_then(|it| holder_of(lua, it));
                    note_stored(lua, holder, prop, &[VALUE]);
                }
            })
            .map_err(|error| blame(error, prop)),
        PropAccess::Computed { .. } if prop.is_static => write_static_property(lua, prop),
        PropAccess::Computed { set: Some(set), .. } if !prop.read_only => {
            // A setter may get a copy of a struct, whose changes would be lost.
            if let Some(view) = block_at(lua, owner).filter(|&it| is_read_only(it)) {
                return Err(blame(read_only_error(lua, view), prop));
            }
            call_accessor(lua, &[set.at(), owner.into(), VALUE.into()])
        }
        _ => Err(blame(Error::usage("this property is read-only"), prop)),
    }
}

/// The userdata in a slot, which must be of the type that a property belongs to.
///
/// # Safety
/// The block is used only while the slot holds its userdata.
#[cfg_attr(optimized, inline(always))]
unsafe fn owner_of(lua: &mut Lua, prop: &Prop, at: StackIndex) -> Result<Block<'static>> {
    // SAFETY: the slot holds the userdata for as long as the block is used.
    let block = block_at(lua, at).map(|block| unsafe { block.anchored() });
    let owner = block.filter(|it| it.kind() == prop.owner);
    owner.ok_or_else(|| lua.mismatch("the object of this instance", at))
}

/// The place of a stored property, whose type is `ty`, in the userdata in a slot.
///
/// # Safety
/// `ty` is the property's own, and the place is used only while the slot holds the userdata.
unsafe fn place_of<'a>(
    lua: &mut Lua,
    prop: PropRef,
    at: StackIndex,
    ty: &'a Type,
) -> Result<Place<'a>> {
    // SAFETY: `owner_of` checks that the userdata has the property, whose type is `ty`.
    unsafe { Ok(Place::new(owner_of(lua, &prop, at)?, at, Step::Field(prop), ty)) }
}

/// Calls the first of `call` with the rest as its arguments, and pushes its first result.
pub(super) fn call_accessor(lua: &mut Lua, call: &[At]) -> Result<()> {
    let handler = lua.next_slot();
    lua.push_handler()?;
    call.iter().try_for_each(|&at| lua.push_copy(at))?;
    lua.call_slots(handler)?;
    lua.push_copy(handler.plus(1))?;
    lua.keep_top_at(handler);
    Ok(())
}

#[cold]
fn blame(error: Error, prop: PropRef) -> Error {
    if prop.is_indirect { error.in_field(&prop.label) } else { error.context(&prop.label) }
}
