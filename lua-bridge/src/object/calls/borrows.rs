//! What a call holds while a parameter borrows an object or a struct.

use std::any::{TypeId, type_name};
use std::mem::{ManuallyDrop, needs_drop};

use super::outs::{check_out_argument, overwrite_argument};
use crate::error::{Error, ErrorKind, Result};
use crate::object::guarded::locks::{Address, Want};
use crate::object::objects::access::{class_meta, find_address, handle_of, peek_object};
use crate::object::objects::convert::{Referent, object_and_class_at, peek_referent};
use crate::object::objects::table::ObjectId;
use crate::object::types::catalog::{meta_by_rust_name, meta_of_rust};
use crate::object::types::meta::{
    MetaRef, anchored_block, find_offset, known_meta, meta_of_kind, value_block,
};
use crate::object::values::place::{address_of_block, peek_view_address, view_of};
use crate::object::values::read::read_owned;
use crate::reflect::{Category, Owned, Type, TypeKey, exports};
use crate::value::{Claim, Scratch};
use crate::vm::{Block, KindId, Lua, LuaType, Register, StackIndex, Tag};

/// What a reference parameter will point into.
enum Lender {
    /// An object, with the offset of the wanted class in it.
    Object(ObjectId, KindId, usize),
    /// A struct that its userdata owns.
    Value(Block<'static>),
    /// A copy of a view or a table. [`Borrow`] drops it out of line, to keep the others cheap.
    Copy(ManuallyDrop<Box<Owned>>),
    /// A guarded object, whose lock is held. It too is dropped out of line.
    Locked(ManuallyDrop<Box<Address>>),
    /// A leaf call's copy of a view, with the view's type and the address to write back to.
    Peeked(MetaRef, *mut u8),
    /// Nothing: an optional parameter got nil, or the call is over.
    Nil,
}

impl Lender {
    /// Each caller in this file passes an argument of the running call.
    #[cfg_attr(optimized, inline(always))]
    fn value(block: Block) -> Self {
        // SAFETY: a call's arguments stay on the stack until its parameters are dropped.
        Self::Value(unsafe { block.anchored() })
    }
}

/// What a call holds for a reference parameter. `claim` or `peek` sets the address.
pub struct Borrow {
    lender: Lender,
    address: *mut u8,
}

impl Drop for Borrow {
    #[cfg_attr(optimized, inline(always))]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn discard<T>(_: Box<T>) {}

        // SAFETY: the `Borrow` is being dropped, so the box is not used again.
        unsafe {
            match &mut self.lender {
                Lender::Copy(copy) => discard(ManuallyDrop::take(copy)),
                Lender::Locked(address) => discard(ManuallyDrop::take(address)),
                _ => {}
            }
        }
    }
}

impl Borrow {
    pub(super) const NIL: Self = Self { lender: Lender::Nil, address: std::ptr::null_mut() };

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn fetch<T: 'static>(
        lua: &mut Lua,
        at: StackIndex,
        exclusive: bool,
    ) -> Result<Self> {
        let lender = match peek_referent::<T>(lua, at.into()) {
            Some((Referent::Object(id, kind), offset)) => Lender::Object(id, kind, offset),
            Some((Referent::Other(block), _)) if block.tag() == Tag::Value => Lender::value(block),
            _ => find_lender::<T>(lua, at, exclusive)?,
        };
        Ok(Self { lender, address: std::ptr::null_mut() })
    }

    /// Like `fetch`, with no shortcut.
    pub(super) fn find<T: ?Sized + 'static>(
        lua: &mut Lua,
        at: StackIndex,
        exclusive: bool,
    ) -> Result<Self> {
        Ok(Self { lender: find_lender::<T>(lua, at, exclusive)?, address: std::ptr::null_mut() })
    }

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn address(&self) -> *mut u8 {
        self.address
    }

    /// Whether the parameter points to a copy that was made of a table or a view.
    pub(super) fn is_copy(&self) -> bool {
        matches!(self.lender, Lender::Copy(_))
    }

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn claim(&mut self, lua: &mut Lua, exclusive: bool) -> Result<Option<Claim>> {
        let (address, target, world) = match self.lender {
            Lender::Object(id, kind, offset) => {
                let (address, world) = match peek_object(lua, id) {
                    Some((_, address)) => (address, None),
                    None => {
                        let (address, lock, world) = claim_elsewhere(lua, id, kind, exclusive)?;
                        if let Some(lock) = lock {
                            self.lender = Lender::Locked(ManuallyDrop::new(lock));
                        }
                        (address, world)
                    }
                };
                (address.wrapping_add(offset), claim_target(id), world)
            }
            Lender::Value(block) => {
                // A value is in no object, so it has no lock.
                (address_of_block(lua, block)?.get(), block.payload::<u8>().addr(), None)
            }
            Lender::Copy(ref copy) => {
                self.address = copy.value().real_address();
                if self.address.is_null() {
                    return Err(Error::conversion("the value only imitates its type"));
                }
                return Ok(None);
            }
            Lender::Locked(_) | Lender::Peeked(..) | Lender::Nil => return Ok(None),
        };
        self.address = address;
        Ok(Some(Claim { target, exclusive, world }))
    }

    /// # Safety
    /// `scratch` is this parameter's alone, and outlives the result.
    #[cfg_attr(optimized, inline(always))]
    pub(super) unsafe fn peek<T: 'static>(
        value: Register<'_>,
        scratch: *mut Scratch,
        exclusive: bool,
    ) -> Option<(Self, Option<Claim>)> {
        let fits = const {
            !needs_drop::<T>()
                && size_of::<T>() <= size_of::<Scratch>()
                && align_of::<T>() <= align_of::<Scratch>()
        };
        let (lender, address, target) = match peek_referent::<T>(value.lua(), value.at())? {
            (Referent::Object(id, kind), offset) => {
                let address = peek_object(value.lua(), id)?.1.wrapping_add(offset);
                (Lender::Object(id, kind, offset), address, claim_target(id))
            }
            (Referent::Other(block), _) if block.tag() == Tag::Value => {
                (Lender::value(block), block.payload(), block.payload::<u8>().addr())
            }
            (Referent::Other(block), _) if fits => {
                // SAFETY: the userdata stands for a `T`, and `fits` says that one fits the scratch.
                let (meta, address) = unsafe { copy_view(value.lua(), block, scratch, exclusive) }?;
                let lender = Lender::Peeked(meta, address);
                return Some((Self { lender, address: scratch.cast() }, None));
            }
            _ => return None,
        };
        Some((Self { lender, address }, Some(Claim { target, exclusive, world: None })))
    }

    /// # Safety
    /// This came from `peek`, and no script has run since.
    #[cfg_attr(optimized, inline(always))]
    pub(super) unsafe fn write_back_peeked(&self) {
        if let Lender::Peeked(meta, view) = self.lender
            && let Some(ty) = &meta.value_type
        {
            // SAFETY: both are of this type, and with no script run the view's owner has not moved.
            unsafe { ty.storage().assign(view, self.address) }
        }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn unlock(&mut self) {
        if let Lender::Locked(_) = self.lender {
            *self = Self::NIL;
        }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn write_back(&self, lua: &mut Lua, at: StackIndex) -> Result<()> {
        match &self.lender {
            Lender::Copy(copy) => overwrite_argument(lua, at, copy.value()).map(drop),
            _ => Ok(()),
        }
    }
}

/// What a claim knows an object by. It is odd, unlike the address that it knows a struct by.
#[cfg_attr(optimized, inline(always))]
fn claim_target(id: ObjectId) -> usize {
    id.slot as usize * 2 + 1
}

/// Copies a view into `scratch`, and gives its type and address. It declines all else.
///
/// # Safety
/// Nothing else uses the scratch, and what the userdata stands for fits there and needs no drop.
#[inline(never)]
unsafe fn copy_view(
    lua: &Lua,
    block: Block,
    scratch: *mut Scratch,
    exclusive: bool,
) -> Option<(MetaRef, *mut u8)> {
    view_of(block).filter(|view| !(exclusive && view.read_only))?;
    let (meta, address) = (meta_of_kind(lua, block.kind())?, peek_view_address(lua, block)?);
    // SAFETY: the view stands for a value of its type, and the scratch is free and fits one.
    unsafe { meta.value_type.as_ref()?.storage().copy(scratch.cast(), address) };
    Some((meta, address))
}

#[cold]
#[inline(never)]
fn find_lender<T: ?Sized + 'static>(
    lua: &mut Lua,
    at: StackIndex,
    exclusive: bool,
) -> Result<Lender> {
    fn in_place(lua: &mut Lua, at: StackIndex, key: TypeKey) -> Result<Option<Lender>> {
        if let Some((object, class)) = object_and_class_at(lua, at)? {
            let offset = find_offset(lua, &class, key);
            return Ok(offset.map(|offset| Lender::Object(object.id, class.kind, offset)));
        }
        let own = value_block(lua, at).filter(|&(_, meta)| find_offset(lua, &meta, key).is_some());
        Ok(own.filter(|(it, _)| it.tag() != Tag::View).map(|(block, _)| Lender::value(block)))
    }
    match in_place(lua, at, TypeKey::of::<T>())? {
        Some(lender) => Ok(lender),
        None => copy_argument(lua, at, (TypeId::of::<T>(), type_name::<T>()), exclusive),
    }
}

/// Copies a view or a table into a struct of the Rust type `id`.
#[inline(never)]
fn copy_argument(
    lua: &mut Lua,
    at: StackIndex,
    (id, name): (TypeId, &str),
    exclusive: bool,
) -> Result<Lender> {
    const HINT: &str = "it is no class or struct of this Env, so define it or take it by value";
    let refusal = || Error::new(ErrorKind::Unknown, format!("cannot borrow {name}: {HINT}"));
    let is_known =
        known_meta(lua, TypeKey::Rust(id)).is_some() || exports().by_type.contains_key(&id);
    if let Some(ty) = indirect_type(lua, at, id, is_known)? {
        return copy_indirect(lua, at, &ty, exclusive);
    } else if !is_known {
        return Err(refusal());
    }
    let meta = meta_of_rust(lua, id, name)?;
    match meta.category {
        Some(Category::Class | Category::Struct) => {}
        // A container's type is known only once it has had a view, so a table never passes.
        None if lua.type_at(at) == LuaType::Userdata => {}
        _ => return Err(refusal()),
    }
    let Some(ty) = &meta.value_type else { return Err(lua.mismatch(&meta.name, at)) };
    if exclusive {
        check_out_argument(lua, at, ty)?;
    }
    read_owned(lua, ty, at).map(|copy| Lender::Copy(ManuallyDrop::new(Box::new(copy))))
}

/// The indirect type that stands for the Rust type `id`: that of the value in a slot, or else, if
/// no type `is_known` for it, the one that a table converts to.
fn indirect_type(
    lua: &mut Lua,
    at: StackIndex,
    id: TypeId,
    is_known: bool,
) -> Result<Option<Type>> {
    let fits = |ty: &Type| ty.indirect().is_some_and(|it| it.rust_type() == id);
    match value_block(lua, at).and_then(|(_, meta)| meta.value_type.clone()).filter(fits) {
        None if !is_known => {
            Ok(meta_by_rust_name(lua, id)?.and_then(|it| it.value_type.clone()).filter(fits))
        }
        given => Ok(given),
    }
}

fn copy_indirect(lua: &mut Lua, at: StackIndex, ty: &Type, exclusive: bool) -> Result<Lender> {
    if exclusive {
        check_out_argument(lua, at, ty)?;
    }
    // SAFETY: the slot holds the userdata, which is of this type, and nothing here pops it.
    let is_whole = unsafe {
        match (anchored_block(lua, at).filter(|it| it.1.key == ty.key()), ty.indirect()) {
            (Some((block, _)), Some(it)) => it.is_copied_whole(address_of_block(lua, block)?.get()),
            _ => true,
        }
    };
    if !is_whole {
        return Err(Error::usage(format!(
            "cannot borrow {ty:?}: a copy would lose its ignored fields, so give it #[reflect(Clone)]"
        )));
    }
    read_owned(lua, ty, at).map(|copy| Lender::Copy(ManuallyDrop::new(Box::new(copy))))
}

/// The type of the world that an object is in, and whether the borrow takes all of that world.
type WorldClaim = Option<(TypeId, bool)>;

/// Finds an object through its locator or its guard, unless it is released.
#[cold]
#[inline(never)]
fn claim_elsewhere(
    lua: &mut Lua,
    id: ObjectId,
    kind: KindId,
    exclusive: bool,
) -> Result<(*mut u8, Option<Box<Address>>, WorldClaim)> {
    let object = handle_of(lua, id, kind);
    let def = class_meta(lua, object)?.def();
    // SAFETY: the locator is only looked at here; none of its functions is called.
    let locator = unsafe { def.callbacks() }.locator.as_ref();
    let takes_all = exclusive || locator.is_none_or(|locator| locator.shared.is_none());
    let world = locator.and_then(|locator| locator.world).map(|(id, _)| (id, takes_all));
    let want = if exclusive { Want::Write } else { Want::Read };
    // SAFETY: `&mut Lua` rules out any borrow from a world.
    let address = unsafe { find_address(lua, object, want, takes_all) }?;
    Ok((address.get(), address.is_guarded().then(|| Box::new(address)), world))
}
