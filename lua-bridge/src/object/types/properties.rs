//! Reading and assigning the properties of objects and the fields of structs.

use super::meta::{Meta, PropRef};
use crate::error::{Error, Result};
use crate::object::KEY;
use crate::object::values::place::{Step, address_of_block, writable_address};
use crate::object::values::push::push_scalar;
use crate::object::values::read::read_scalar;
use crate::object::values::views::{Name, Place, assign_place, push_place};
use crate::reflect::{Access, FunctionDef, Location, PropertyDef, Scalar, Type};
use crate::vm::{At, Block, KindId, Lua, Ref, StackIndex, block_at, push_callable};

pub(super) fn create_prop(
    lua: &mut Lua,
    meta: &Meta,
    def: &PropertyDef,
    mut offset: usize,
) -> Result<PropRef> {
    let (label, mut scalar) = (format!("{}.{}", meta.name, def.name()), None);
    let mut part_offset = None;
    let access = match def.access() {
        Access::Stored(ty, location) => {
            if let (Some(found), Location::Offset(at)) = (ty.scalar(), location) {
                (scalar, offset) = (Some(found), offset + at);
            }
            if let (true, Location::Offset(at)) = (ty.is_compound(), location) {
                part_offset = Some(offset + at);
            }
            PropAccess::Stored(ty.clone(), location.clone())
        }
        Access::Computed(accessors) => {
            let mut function = |def: &FunctionDef| {
                push_callable(lua, def.callable(label.clone(), false))?;
                lua.pop_ref()
            };
            PropAccess::Computed {
                get: function(&accessors.0)?,
                set: accessors.1.as_ref().map(function).transpose()?,
            }
        }
    };
    let read_only = def.is_read_only();
    let (field, owner) =
        (BridgeField::new(scalar, offset, part_offset.is_some(), read_only), meta.kind);
    let prop = Prop { field, owner, scalar, read_only, offset, part_offset, label, access };
    Ok(meta.keep(def.name(), prop))
}

/// The userdata in a slot, which must be of the class that a property belongs to.
///
/// # Safety
/// The block is used only while the slot holds it.
#[inline(always)]
unsafe fn owner_of(lua: &mut Lua, prop: PropRef, at: StackIndex) -> Result<Block<'static>> {
    // SAFETY: the slot anchors the userdata for as long as the block is used.
    let block = block_at(lua, at).map(|block| unsafe { block.anchored() });
    block
        .filter(|it| it.kind() == prop.owner)
        .ok_or_else(|| lua.mismatch("the object of this instance", at))
}

/// Pushes a property of the userdata in a slot. Its name is at [`KEY`].
pub(crate) fn read_property(lua: &mut Lua, prop: PropRef, owner: StackIndex) -> Result<()> {
    let Some(scalar) = prop.scalar else { return read_other_property(lua, prop, owner) };
    // SAFETY: the slot stays, the owner has a scalar of this type there, and nothing runs in between.
    let read = |lua: &mut Lua| unsafe {
        let block = owner_of(lua, prop, owner)?;
        let field = address_of_block(lua, block)?.wrapping_add(prop.offset);
        push_scalar(lua, scalar, field)
    };
    read(lua).map_err(move |error| blame(error, prop))
}

/// Assigns a slot to a property of the userdata in a slot. Its name is at [`KEY`].
pub(crate) fn write_property(
    lua: &mut Lua,
    prop: PropRef,
    owner: StackIndex,
    value: StackIndex,
) -> Result<()> {
    let (Some(scalar), false) = (prop.scalar, prop.read_only) else {
        return write_other_property(lua, prop, owner, value);
    };
    // SAFETY: the slot stays, the owner has a scalar of this type there, and nothing runs in between.
    let write = |lua: &mut Lua| unsafe {
        let block = owner_of(lua, prop, owner)?;
        let field = writable_address(lua, block)?.wrapping_add(prop.offset);
        read_scalar(lua, scalar, value, field)
    };
    write(lua).map_err(move |error| blame(error, prop))
}

fn field_place(lua: &mut Lua, prop: PropRef, owner: StackIndex) -> Result<Place> {
    Ok(Place {
        // SAFETY: a place is used within one access, while its parent's slot stays.
        parent: unsafe { owner_of(lua, prop, owner) }?,
        parent_at: owner,
        step: Step::Field(prop),
        name: Name::Exact(KEY),
    })
}

#[inline(never)]
fn read_other_property(lua: &mut Lua, prop: PropRef, owner: StackIndex) -> Result<()> {
    match &prop.access {
        PropAccess::Stored(ty, _) => field_place(lua, prop, owner)
            .and_then(|place| push_place(lua, place, ty))
            .map_err(|error| blame(error, prop)),
        PropAccess::Computed { get, .. } => call_accessor(lua, &[get.at(), owner.into()]),
    }
}

#[inline(never)]
fn write_other_property(
    lua: &mut Lua,
    prop: PropRef,
    owner: StackIndex,
    value: StackIndex,
) -> Result<()> {
    match &prop.access {
        PropAccess::Stored(ty, _) if !prop.read_only => field_place(lua, prop, owner)
            .and_then(|place| assign_place(lua, place, ty, value))
            .map_err(|error| blame(error, prop)),
        PropAccess::Computed { set: Some(set), .. } if !prop.read_only => {
            call_accessor(lua, &[set.at(), owner.into(), value.into()])
        }
        _ => Err(blame(Error::usage("this property is read-only"), prop)),
    }
}

/// Calls a function with arguments, and pushes its first result.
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
    error.context(&prop.label)
}

/// What the patched VM reads of a property: `BridgeField` in `vendor/patch/shortcuts/luabridge_host.h`.
#[repr(C)]
pub(crate) struct BridgeField {
    offset: usize,
    kind: u8,
    writable_kind: u8,
}

impl BridgeField {
    /// A struct or container at a plain offset.
    const PART: u8 = Scalar::U64 as u8 + 1;
    const OTHER: u8 = Self::PART + 1;

    /// The arguments are those of the [`Prop`].
    pub fn new(scalar: Option<Scalar>, offset: usize, is_part: bool, read_only: bool) -> Self {
        let other = if is_part { Self::PART } else { Self::OTHER };
        let kind = scalar.map_or(other, |scalar| scalar as u8);
        Self { offset, kind, writable_kind: if read_only { Self::OTHER } else { kind } }
    }
}

/// One property, as objects of one class have it.
#[repr(C)]
pub(crate) struct Prop {
    pub(in crate::object) field: BridgeField,
    pub owner: KindId,
    /// Set if the property is a scalar at a plain `offset`.
    pub scalar: Option<Scalar>,
    pub read_only: bool,
    /// Where the scalar is; otherwise, where the declaring class starts.
    pub offset: usize,
    /// Where the struct or container is, if the property is one at a plain offset.
    pub part_offset: Option<usize>,
    /// Such as `Actor.Hp`.
    pub label: String,
    pub access: PropAccess,
}

#[derive(Clone)]
pub(crate) enum PropAccess {
    Stored(Type, Location),
    Computed { get: Ref, set: Option<Ref> },
}
