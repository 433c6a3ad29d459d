//! From a handle to its object: the slot, the class, the address, and a borrow.

use std::any::type_name;
use std::marker::PhantomData;
use std::ptr;
use std::rc::Rc;

use super::handle::{Obj, Packed};
use super::table::{Home, ObjectId, ObjectRecord, ObjectSlot, ObjectTable};
use super::world::locate_object;
use crate::error::{Error, ErrorKind, Result};
use crate::object::guarded::locks::{Address, Want};
use crate::object::guarded::table::{check_unlocked, guarded_address};
use crate::object::types::catalog::{HostType, host_type, meta_of_handle};
use crate::object::types::meta::{Meta, MetaRef, find_offset, meta_of_kind, peek_offset};
use crate::object::{env_id, object_table};
use crate::reflect::TypeKey;
use crate::vm::{KindId, Lua, Peeked, prefetch, read_unguarded};

impl Lua {
    /// Whether the object still lives.
    #[inline]
    pub fn is_alive<T>(&self, object: Obj<T>) -> bool {
        object.env == env_id(self)
            && read_table(self, |all| all.slot(object.id).map(drop)).is_some()
    }

    /// The object's own class.
    pub fn class_of<T>(&self, object: Obj<T>) -> Result<HostType> {
        let class = class_meta(self, object)?;
        let own = class.ancestors().map(|(it, _)| it).find(|it| !it.is_merged.get());
        Ok(host_type(self, own.unwrap_or(&class)))
    }

    /// The same object as a `U`, if it is one.
    ///
    /// # Errors
    /// If it is released.
    pub fn downcast<U: 'static>(&self, object: Obj<impl Sized>) -> Result<Option<Obj<U>>> {
        Ok(class_meta(self, object)?.offset_of(TypeKey::of::<U>()).map(|_| object.cast()))
    }

    /// Borrows an object. No script can run while the borrow lasts. One that is in a `RefCell` or a
    /// `Mutex` is borrowed as an [`ObjRef`](crate::ObjRef) instead.
    #[inline]
    pub fn get<T: 'static>(&self, object: Obj<T>) -> Result<&T> {
        // SAFETY: the object has a `T` there, and changing or destroying it takes `&mut Lua`.
        Ok(unsafe { &*address_as_rust(self, object, false)? })
    }

    /// Borrows an object mutably. No script can run while the borrow lasts.
    #[inline]
    pub fn get_mut<T: 'static>(&mut self, object: Obj<T>) -> Result<&mut T> {
        // SAFETY: the object has a `T` there, and `&mut self` rules out any other borrow.
        Ok(unsafe { &mut *address_as_rust(self, object, true)? })
    }

    /// The address of an object as one of its classes. It may change when Lua next runs.
    #[inline]
    pub fn address_of<T>(&mut self, object: Obj<T>, class: HostType) -> Result<*mut u8> {
        let class = meta_of_handle(self, class)?;
        // SAFETY: `&mut self` rules out any borrow from a world.
        unsafe { address_as(self, object.cast(), class.key, &class.name, true) }
    }
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn handle_of(lua: &Lua, id: ObjectId, kind: KindId) -> Obj {
    Obj { id, env: env_id(lua), kind: kind.0.into(), class: PhantomData }
}

/// Reads the object table, without the cost of a `RefCell`'s borrow.
#[cfg_attr(optimized, inline(always))]
fn read_table<R>(lua: &Lua, read: impl FnOnce(&ObjectTable) -> Option<R>) -> Option<R> {
    // SAFETY: each closure in this file only reads, and none calls out of this crate.
    unsafe { read_unguarded(object_table(lua), read) }
}

/// The slot of a live object of this `Env`.
#[cfg_attr(optimized, inline(always))]
pub(in crate::object) fn slot_of<T>(lua: &Lua, object: Obj<T>) -> Result<ObjectSlot> {
    read_table(lua, |all| all.slot(object.id).copied())
        .filter(|_| object.env == env_id(lua))
        .ok_or_else(move || not_alive(lua, object))
}

/// Reads the record of a live object of this `Env`.
#[cfg_attr(optimized, inline(always))]
pub(super) fn read_record<T, R>(lua: &Lua, it: Obj<T>, read: fn(&ObjectRecord) -> R) -> Result<R> {
    read_table(lua, |all| all.get(it.id).map(read))
        .filter(|_| it.env == env_id(lua))
        .ok_or_else(move || not_alive(lua, it))
}

/// The error for a handle that leads to no object.
#[cfg_attr(optimized, inline(always))]
pub(in crate::object) fn not_alive<T>(lua: &Lua, object: Obj<T>) -> Error {
    // A packed handle travels in registers, so the path that succeeds need not store it in memory.
    #[cold]
    #[inline(never)]
    fn make(lua: &Lua, object: Packed) -> Error {
        let class = remembered_class(lua, object.into());
        class.map_or_else(|error| error, |class| Error::released(&class.name))
    }
    make(lua, object.erase().into())
}

/// Whether the object was one of this `Env`, and lives no more.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn is_destroyed<T>(lua: &Lua, object: Obj<T>) -> bool {
    object.env == env_id(lua) && !lua.is_alive(object)
}

/// Whether an object is destroyed, or its locator has lost it. False while its world is not lent.
pub(crate) fn is_known_dead(lua: &mut Lua, object: Obj) -> bool {
    check_present(lua, object).is_err_and(|error| error.kind() == ErrorKind::Released)
}

/// Fails unless an object lives, and its locator finds it. A lock makes no difference.
pub(crate) fn check_present(lua: &mut Lua, object: Obj) -> Result<()> {
    match slot_of(lua, object)?.home {
        Home::Guarded => Ok(()),
        _ => object_address(lua, object, Want::Read).map(drop),
    }
}

/// Whether a script could read an object without waiting.
pub(crate) fn is_readable(lua: &mut Lua, object: Obj) -> bool {
    object_address(lua, object, Want::Glance).is_ok()
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn class_meta<T>(lua: &Lua, object: Obj<T>) -> Result<MetaRef> {
    let kind = slot_of(lua, object)?.kind;
    meta_of_kind(lua, kind).ok_or_else(|| not_alive(lua, object))
}

/// The class of a live object, borrowed from the token.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn class_record<T>(lua: &Lua, object: Obj<T>) -> Result<&Meta> {
    class_meta(lua, object).map(|class| class.within(lua))
}

/// The class that a handle names, whether or not its object lives.
pub(super) fn remembered_class(lua: &Lua, object: Obj) -> Result<MetaRef> {
    let class = meta_of_handle(lua, HostType::from_bits([object.env, object.kind]));
    class.ok().filter(|class| class.is_class()).ok_or_else(|| match object.env {
        0 => Error::usage("this handle is null"),
        _ => Error::usage("this object belongs to another Env"),
    })
}

/// The class of an object, also once the object is gone.
pub(crate) fn last_class(lua: &Lua, object: Obj) -> Result<Rc<Meta>> {
    class_meta(lua, object).or_else(|_| remembered_class(lua, object)).map(|class| class.share())
}

/// The name of an object's class, also once the object is gone.
#[cold]
pub(crate) fn class_name(lua: &Lua, object: Obj) -> &str {
    remembered_class(lua, object).map_or("object", |class| &class.within(lua).name)
}

/// The address of a live object, until Lua next runs.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn object_address(lua: &mut Lua, object: Obj, want: Want) -> Result<Address> {
    // SAFETY: `&mut Lua` rules out any borrow from a world.
    unsafe { find_address(lua, object, want, true) }
}

/// Like [`object_address`]. Unless it takes all of the object's world, the address is only for reading.
///
/// # Safety
/// With `takes_world`, nothing borrows the object's world.
#[cfg_attr(optimized, inline(always))]
pub(crate) unsafe fn find_address(
    lua: &Lua,
    object: Obj,
    want: Want,
    takes_world: bool,
) -> Result<Address> {
    let ObjectSlot { home, target, .. } = slot_of(lua, object)?;
    match home {
        Home::Located => {
            // SAFETY: with `takes_world`, nothing borrows the world.
            unsafe { locate_object(lua, object, target, want, takes_world) }
        }
        Home::Guarded => guarded_address(lua, object, want),
        Home::Lost => Err(not_alive(lua, object)),
        _ => Ok(Address::plain(ptr::with_exposed_provenance_mut(target as usize))),
    }
}

/// The address of the `T` in a live object.
///
/// # Safety
/// With `exclusive`, nothing borrows the object's world.
#[cfg_attr(optimized, inline(always))]
unsafe fn address_as_rust<T: 'static>(lua: &Lua, it: Obj<T>, exclusive: bool) -> Result<*mut T> {
    if it.env == env_id(lua)
        && let Some((kind, address)) = peek_object(lua, it.id)
        && let Some(offset) = peek_offset::<T>(lua, kind)
    {
        return Ok(address.wrapping_add(offset).cast());
    }
    let (key, name) = (TypeKey::of::<T>(), type_name::<T>());
    // SAFETY: with `exclusive`, nothing borrows the world.
    Ok(unsafe { address_as(lua, it.cast(), key, name, exclusive) }?.cast())
}

/// The address of a live object as the class of `key`, which an error calls `name`.
///
/// # Safety
/// With `exclusive`, nothing borrows the object's world.
#[inline(never)]
unsafe fn address_as(
    lua: &Lua,
    object: Obj,
    key: TypeKey,
    name: &str,
    exclusive: bool,
) -> Result<*mut u8> {
    let class = class_meta(lua, object)?;
    let route = class.route_to(key).ok_or_else(|| Error::expected(name, &class.name))?;
    // Lets `peek_offset` serve the next call.
    find_offset(lua, &class, key);
    // The caller keeps no lock, only its borrow of the token. That keeps out any new `ObjRef`.
    check_unlocked(lua, object)?;
    let want = if exclusive { Want::Write } else { Want::Read };
    // SAFETY: with `exclusive`, nothing borrows the world.
    let address = unsafe { find_address(lua, object, want, exclusive) }?;

    // SAFETY: the object is alive, and of the class that the route starts from.
    Ok(unsafe { route.follow(address.get()) })
}

/// A shortcut to the class and address of a live object that needs no locator.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn peek_object(lua: &Lua, id: ObjectId) -> Option<(KindId, *mut u8)> {
    read_table(lua, |all| all.in_place(id))
}

/// Whether an object lives, wherever it is.
#[cfg(feature = "bevy_reflect")]
#[inline(always)]
pub(in crate::object) fn peek_is_alive(lua: &Lua, id: ObjectId) -> bool {
    read_table(lua, |all| all.slot(id).map(drop)).is_some()
}

/// A shortcut to the class and the host's id of a live object that needs a locator.
#[cfg(feature = "bevy_reflect")]
#[inline(always)]
pub(super) fn peek_located(lua: &Lua, id: ObjectId) -> Option<(MetaRef, u64)> {
    let slot =
        read_table(lua, |all| all.slot(id).copied()).filter(|it| it.home == Home::Located)?;
    Some((meta_of_kind(lua, slot.kind)?, slot.target))
}

/// A shortcut to the instance of a live object that Lua does not own.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn peek_instance(lua: &Lua, object: Obj) -> Option<Peeked<'_>> {
    read_table(lua, |all| {
        let record = all.get(object.id).filter(|_| object.env == env_id(lua))?;
        lua.peek(record.instance.as_ref()?.at())
    })
}

/// Starts to load into the processor's cache what scripts will read of the next few objects. An
/// object is visited several times as it comes nearer, and each visit follows a pointer that the
/// one before has loaded.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn prefetch_objects<T>(lua: &Lua, coming: &[Obj<T>]) {
    let Some(&[_, next, soon, near, _, middle, _, far]) = coming.first_chunk() else { return };
    read_table(lua, |all| {
        let row = |object: Obj<T>| all.at(object.id.slot);
        let instance = |object| Some(row(object)?.1.instance.as_ref()?.at());
        if let Some((slot, record)) = row(far) {
            prefetch([ptr::from_ref(slot).addr(), ptr::from_ref(record).addr()]);
        }
        prefetch(row(middle).map(|(slot, _)| slot.target as usize));
        prefetch(instance(middle).map(|at| lua.address_at(at)));
        for (object, depth) in [(near, 0), (soon, 1), (next, 2)] {
            if let Some(at) = instance(object) {
                lua.prefetch_through(at, depth);
            }
        }
        Some(())
    });
}
