//! Parameters that borrow an object or struct, and those that carry a value back.

#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::mem::{ManuallyDrop, needs_drop};
use std::ops::{Deref, DerefMut};

use super::MetaRef;
use super::entries::ObjectId;
use super::handle::Referent;
use super::place::view_of;
use crate::error::{Error, ErrorKind, Result};
use crate::reflect::{Category, Owned, Reflect, Type, TypeKey, exports};
use crate::value::{Claim, Detached, Mode, Param, Room, Shape, peek_optional};
use crate::vm::{Block, KindId, Lua, LuaType, Register, StackIndex, Tag};

/// What a reference parameter will point into.
enum Source {
    /// An object, with the offset of the wanted class in it.
    Object(ObjectId, KindId, usize),
    /// A struct that its userdata owns.
    Value(Block),
    /// A copy of a view or a table. [`Borrow`] drops it, which keeps the other cases inline.
    Copy(ManuallyDrop<Box<Owned>>),
    /// A leaf call's copy of the view that stands for this address.
    Peeked(MetaRef, *mut u8),
}

pub struct Borrow {
    source: Source,
    address: *mut u8,
}

impl Drop for Borrow {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn discard(_: Box<Owned>) {}

        if let Source::Copy(copy) = &mut self.source {
            // SAFETY: this is its last use.
            discard(unsafe { ManuallyDrop::take(copy) });
        }
    }
}

impl Borrow {
    #[inline(always)]
    fn fetch<T: 'static>(lua: &mut Lua, at: StackIndex, exclusive: bool) -> Result<Self> {
        let source = match lua.peek_referent::<T>(at.into()) {
            Some((Referent::Object(id, kind), offset)) => Source::Object(id, kind, offset),
            Some((Referent::Other(block), _)) if block.tag() == Tag::Value => Source::Value(block),
            _ => find_source::<T>(lua, at, exclusive)?,
        };
        Ok(Self { source, address: std::ptr::null_mut() })
    }

    #[inline(always)]
    fn claim(&mut self, lua: &mut Lua, exclusive: bool) -> Result<Option<Claim>> {
        let (address, target, world) = match self.source {
            Source::Object(id, kind, offset) => {
                let (address, world) = match lua.peek_object(id) {
                    Some((_, address)) => (address, None),
                    None => claim_elsewhere(lua, id, kind, exclusive)?,
                };
                (address.wrapping_add(offset), claim_target(id), world)
            }
            Source::Value(block) => {
                (lua.address_of_block(block)?, block.payload::<u8>().addr(), None)
            }
            Source::Copy(ref copy) => {
                self.address = copy.as_ptr();
                return Ok(None);
            }
            Source::Peeked(..) => return Ok(None),
        };
        self.address = address;
        Ok(Some(Claim { target, exclusive, world }))
    }

    /// # Safety
    /// As for [`Param::peek`].
    #[inline(always)]
    unsafe fn peek<T: 'static>(
        value: Register<'_>,
        room: *mut Room,
        exclusive: bool,
    ) -> Option<(Self, Option<Claim>)> {
        let fits = const {
            !needs_drop::<T>()
                && size_of::<T>() <= size_of::<Room>()
                && align_of::<T>() <= align_of::<Room>()
        };
        let (source, address, target) = match value.lua().peek_referent::<T>(value.at())? {
            (Referent::Object(id, kind), offset) => {
                let address = value.lua().peek_object(id)?.1.wrapping_add(offset);
                (Source::Object(id, kind, offset), address, claim_target(id))
            }
            (Referent::Other(block), _) if block.tag() == Tag::Value => {
                (Source::Value(block), block.payload(), block.payload::<u8>().addr())
            }
            (Referent::Other(block), _) if fits => {
                // SAFETY: the userdata stands for a `T`, which fits the room and needs no drop.
                let (meta, address) = unsafe { copy_view(value.lua(), block, room, exclusive) }?;
                return Some((
                    Self { source: Source::Peeked(meta, address), address: room.cast() },
                    None,
                ));
            }
            _ => return None,
        };
        Some((Self { source, address }, Some(Claim { target, exclusive, world: None })))
    }

    /// # Safety
    /// As for [`Param::commit_peeked`].
    #[inline(always)]
    unsafe fn write_back_peeked(&self) {
        if let Source::Peeked(meta, view) = self.source
            && let Some(ty) = &meta.value_type
        {
            // SAFETY: both are of this type, and with no script run the view's owner has not moved.
            unsafe { ty.storage().assign(view, self.address) }
        }
    }

    #[inline(always)]
    fn write_back(&self, lua: &mut Lua, at: StackIndex) -> Result<()> {
        match &self.source {
            Source::Copy(copy) => {
                // SAFETY: the copy is private, and of the type that the slot was checked for.
                unsafe { lua.overwrite_argument(at, copy.ty(), copy.as_ptr()) }.map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// Odd, so that it is no userdata's address.
#[inline(always)]
fn claim_target(id: ObjectId) -> usize {
    id.slot as usize * 2 + 1
}

/// Copies a view into `room`, and gives its type and address. It declines all else.
///
/// # Safety
/// The room is private, and what the userdata stands for fits there.
#[inline(never)]
unsafe fn copy_view(
    lua: &Lua,
    block: Block,
    room: *mut Room,
    exclusive: bool,
) -> Option<(MetaRef, *mut u8)> {
    view_of(block).filter(|view| !(exclusive && view.read_only))?;
    let (meta, address) = (lua.meta_of_kind(block.kind())?, lua.peek_view_address(block)?);
    // SAFETY: the view stands for a value of its type.
    unsafe { meta.value_type.as_ref()?.storage().copy(room.cast(), address) };
    Some((meta, address))
}

#[cold]
#[inline(never)]
fn find_source<T: 'static>(lua: &mut Lua, at: StackIndex, exclusive: bool) -> Result<Source> {
    fn in_place(lua: &mut Lua, at: StackIndex, key: TypeKey) -> Result<Option<Source>> {
        if let Some((object, class)) = lua.object_at(at)? {
            let offset = lua.find_offset(class, key);
            return Ok(offset.map(|offset| Source::Object(object.id, class.kind, offset)));
        }
        let own = lua.value_block(at).filter(|&(_, meta)| lua.find_offset(meta, key).is_some());
        Ok(own.filter(|(it, _)| it.tag() != Tag::View).map(|(block, _)| Source::Value(block)))
    }
    match in_place(lua, at, TypeKey::of::<T>())? {
        Some(source) => Ok(source),
        None => copy_argument(lua, at, TypeId::of::<T>(), type_name::<T>(), exclusive)
            .map(|copy| Source::Copy(ManuallyDrop::new(copy))),
    }
}

#[inline(never)]
fn copy_argument(
    lua: &mut Lua,
    at: StackIndex,
    id: TypeId,
    name: &str,
    exclusive: bool,
) -> Result<Box<Owned>> {
    const HINT: &str = "it is no class or struct of this Env, so define it or take it by value";
    let refusal = || Error::new(ErrorKind::Unknown, format!("cannot borrow {name}: {HINT}"));
    if lua.known_meta(TypeKey::Rust(id)).is_none() && !exports().by_type.contains_key(&id) {
        return Err(refusal());
    }
    let meta = lua.meta_of_rust(id, name)?;
    match meta.category {
        Some(Category::Class | Category::Struct) => {}
        // A container's type is known only once it has had a view, so a table never passes.
        None if lua.type_at(at) == LuaType::Userdata => {}
        _ => return Err(refusal()),
    }
    let Some(ty) = &meta.value_type else { return Err(lua.mismatch(&meta.name, at)) };
    if exclusive {
        lua.check_out_argument(at, ty)?;
    }
    lua.read_owned(ty, at).map(Box::new)
}

type WorldClaim = Option<(TypeId, bool)>;

/// Finds an object through its locator, unless it is released.
#[cold]
#[inline(never)]
fn claim_elsewhere(
    lua: &mut Lua,
    id: ObjectId,
    kind: KindId,
    exclusive: bool,
) -> Result<(*mut u8, WorldClaim)> {
    let object = lua.handle(id, kind);
    let def = lua.class_meta(object)?.def();
    let takes_all =
        exclusive || def.locator.as_ref().is_none_or(|locator| locator.shared.is_none());
    let world =
        def.locator.as_ref().and_then(|locator| locator.world).map(|(id, _)| (id, takes_all));
    Ok((lua.object_address(object, takes_all)?, world))
}

pub enum ByReference {}

macro_rules! references {
    ($($exclusive:literal $($mutability:ident)?),*) => {$(
        // SAFETY: `claim` reports the borrow, and finds its address after the last script has run.
        unsafe impl<T: 'static> Param<ByReference> for &$($mutability)? T {
            type Held = Borrow;
            type Item<'s, 'o> = &'o $($mutability)? T;
            const BORROWS: bool = true;
            const IN_REGISTERS: bool = true;

            fn shape() -> Shape {
                Shape::Rust(TypeId::of::<T>())
            }

            #[inline(always)]
            fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Borrow> {
                Borrow::fetch::<T>(lua, at, $exclusive)
            }

            #[inline(always)]
            fn claim(held: &mut Borrow, lua: &mut Lua) -> Result<Option<Claim>> {
                held.claim(lua, $exclusive)
            }

            #[inline(always)]
            unsafe fn peek(value: Register<'_>, room: *mut Room) -> Option<(Borrow, Option<Claim>)> {
                // SAFETY: the room is passed on.
                unsafe { Borrow::peek::<T>(value, room, $exclusive) }
            }

            #[inline(always)]
            unsafe fn commit_peeked(held: &mut Borrow) {
                if $exclusive {
                    // SAFETY: it came from `peek` above.
                    unsafe { held.write_back_peeked() }
                }
            }

            #[inline(always)]
            unsafe fn item<'s, 'o>(held: &'o mut Borrow) -> Self::Item<'s, 'o> {
                // SAFETY: there is a `T` there, and no other claim conflicts with this one.
                unsafe { &$($mutability)? *held.address.cast::<T>() }
            }

            #[inline(always)]
            fn commit(held: &mut Borrow, lua: &mut Lua, at: StackIndex) -> Result<()> {
                if $exclusive { held.write_back(lua, at) } else { Ok(()) }
            }
        }

        // SAFETY: it is the parameter above, or nothing.
        unsafe impl<T: 'static> Param<ByReference> for Option<&$($mutability)? T> {
            type Held = Option<Borrow>;
            type Item<'s, 'o> = Option<&'o $($mutability)? T>;
            const BORROWS: bool = true;
            const IN_REGISTERS: bool = true;

            fn shape() -> Shape {
                Shape::Optional(Shape::Rust(TypeId::of::<T>()).into())
            }

            #[inline(always)]
            fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Self::Held> {
                (!lua.is_nil_at(at)).then(|| Borrow::fetch::<T>(lua, at, $exclusive)).transpose()
            }

            #[inline(always)]
            fn claim(held: &mut Self::Held, lua: &mut Lua) -> Result<Option<Claim>> {
                held.as_mut().map_or(Ok(None), |held| held.claim(lua, $exclusive))
            }

            #[inline(always)]
            unsafe fn peek(value: Register<'_>, room: *mut Room) -> Option<(Self::Held, Option<Claim>)> {
                // SAFETY: the room is passed on.
                unsafe { peek_optional::<&$($mutability)? T, ByReference>(value, room) }
            }

            #[inline(always)]
            unsafe fn commit_peeked(held: &mut Self::Held) {
                if let Some(held) = held.as_ref().filter(|_| $exclusive) {
                    // SAFETY: it came from `peek` above.
                    unsafe { held.write_back_peeked() }
                }
            }

            #[inline(always)]
            unsafe fn item<'s, 'o>(held: &'o mut Self::Held) -> Self::Item<'s, 'o> {
                // SAFETY: as above.
                held.as_mut().map(|held| unsafe { &$($mutability)? *held.address.cast::<T>() })
            }

            #[inline(always)]
            fn commit(held: &mut Self::Held, lua: &mut Lua, at: StackIndex) -> Result<()> {
                held.as_ref().filter(|_| $exclusive).map_or(Ok(()), |held| held.write_back(lua, at))
            }
        }
    )*};
}

references!(false, true mut);

impl Lua {
    /// The struct, container or view that a caller gave for a result to be written into.
    fn out_target(&self, at: StackIndex, ty: &Type) -> Option<Block> {
        self.value_block(at).filter(|(_, meta)| meta.key == ty.key()).map(|(block, _)| block)
    }

    /// Refuses, before the call, a userdata that could not take the result after it.
    pub(super) fn check_out_argument(&mut self, at: StackIndex, ty: &Type) -> Result<()> {
        match self.out_target(at, ty) {
            Some(block) => self.writable_address(block).map(drop),
            None if self.type_at(at) == LuaType::Userdata && ty.is_compound() => {
                Err(self.mismatch(ty.name(), at))
            }
            None => Ok(()),
        }
    }

    /// Moves a result into the struct, container or view in a slot, if that is one of its type.
    ///
    /// # Safety
    /// `value` is of `ty`, and no script can reach it.
    pub(super) unsafe fn overwrite_argument(
        &mut self,
        at: StackIndex,
        ty: &Type,
        value: *mut u8,
    ) -> Result<bool> {
        let Some(block) = self.out_target(at, ty) else { return Ok(false) };
        if let Some(view) = view_of(block).filter(|_| ty.storage().needs_destroy()) {
            // SAFETY: the caller's promise.
            self.nested_by(view.depth.into(), |lua| unsafe { lua.check_nesting(ty, value) })?;
        }
        // SAFETY: the caller's promise, and the userdata stands for a value of the same type.
        unsafe { ty.storage().assign(self.writable_address(block)?, value) };
        Ok(true)
    }
}

pub enum ByResult {}

impl Detached for ByResult {}

/// The value of an out parameter, and its type if the caller gave a userdata to write it into.
pub struct Outgoing<T>(T, Option<Type>);

macro_rules! outs {
    ($($(#[$doc:meta])* $name:ident [$($bound:ident)?], |$lua:ident, $at:ident| $initial:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<'a, T>(pub &'a mut T);

        impl<T> Deref for $name<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                self.0
            }
        }

        impl<T> DerefMut for $name<'_, T> {
            fn deref_mut(&mut self) -> &mut T {
                self.0
            }
        }

        // SAFETY: the item borrows `Held` alone.
        unsafe impl<T: Reflect $(+ $bound)?> Param<ByResult> for $name<'_, T> {
            type Held = Outgoing<T>;
            type Item<'s, 'o> = $name<'o, T>;
            const MODE: Mode = Mode::$name;

            fn shape() -> Shape {
                T::produces()
            }

            fn fetch($lua: &mut Lua, $at: StackIndex) -> Result<Outgoing<T>> {
                let ty = match $lua.value_block($at) {
                    Some((_, meta)) if meta.key == TypeKey::of::<T>() => meta.value_type.clone(),
                    _ => ($lua.type_at($at) == LuaType::Userdata).then(Type::of::<T>),
                };
                ty.iter().try_for_each(|ty| $lua.check_out_argument($at, ty))?;
                Ok(Outgoing($initial, ty))
            }

            unsafe fn item<'s, 'o>(held: &'o mut Outgoing<T>) -> Self::Item<'s, 'o> {
                $name(&mut held.0)
            }

            fn commit(Outgoing(value, ty): &mut Outgoing<T>, lua: &mut Lua, at: StackIndex) -> Result<()> {
                // SAFETY: the type describes `T`, and the value is private.
                let written = ty.as_ref().map(|ty| unsafe { lua.overwrite_argument(at, ty, std::ptr::from_mut(value).cast()) });
                if written.transpose()? != Some(true) {
                    *ty = None;
                }
                Ok(())
            }

            fn push_out(Outgoing(value, ty): Outgoing<T>, lua: &mut Lua, at: StackIndex) -> Result<()> {
                if ty.is_some() { lua.push_copy(at) } else { lua.push_checked(value) }
            }
        }
    )*};
}

outs! {
    /// A parameter that starts as its default, and is returned after the result. A struct or
    /// view passed in its position is overwritten, and returned itself.
    ///
    /// ```
    /// use lua_bridge::{Env, Out};
    ///
    /// let mut env = Env::new()?;
    /// env.register("halve", |n: i32, mut rest: Out<i32>| {
    ///     *rest = n % 2;
    ///     n / 2
    /// })?;
    /// assert_eq!(env.eval::<(i32, i32)>("return halve(7)")?, (3, 1));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    Out [Default], |lua, at| T::default();

    /// Like [`Out`], but it starts as the argument.
    InOut [], |lua, at| T::from_slot(lua, at)?;
}
