//! From a handle to its object: the slot, the class, the address, and a borrow.

use std::any::type_name;
use std::marker::PhantomData;
use std::ptr;

use super::handle::{Obj, Packed};
use super::table::{Home, ObjectId, ObjectRecord, ObjectSlot, ObjectTable};
use super::world::locate_object;
use crate::error::{Error, ErrorKind, Result};
use crate::object::object_state;
use crate::object::types::catalog::{HostType, host_type, meta_of_handle};
use crate::object::types::meta::{Meta, MetaRef, find_offset, meta_of_kind, peek_offset};
use crate::reflect::TypeKey;
use crate::vm::{KindId, Lua, Peeked, prefetch, read_unguarded};

#[inline(always)]
pub(crate) fn handle_of(lua: &Lua, id: ObjectId, kind: KindId) -> Obj {
    Obj { id, env: object_state(lua).tag, kind: kind.0.into(), class: PhantomData }
}

/// The slot of a live object of this `Env`.
#[inline(always)]
pub(super) fn slot_of<T>(lua: &Lua, object: Obj<T>) -> Result<ObjectSlot> {
    let objects = object_state(lua);
    read_table(lua, |all| all.slot(object.id).copied())
        .filter(|_| object.env == objects.tag)
        .ok_or_else(move || packed_not_alive(lua, object.erase().into()))
}

/// Reads the entry of a live object of this `Env`.
#[inline(always)]
pub(super) fn read_record<T, R>(
    lua: &Lua,
    object: Obj<T>,
    read: fn(&ObjectRecord) -> R,
) -> Result<R> {
    let objects = object_state(lua);
    let found = read_table(lua, |all| all.get(object.id).map(read));
    found
        .filter(|_| object.env == objects.tag)
        .ok_or_else(move || packed_not_alive(lua, object.erase().into()))
}

/// The path on which a handle lives need not store it for this.
#[cold]
#[inline(never)]
fn packed_not_alive(lua: &Lua, object: Packed) -> Error {
    not_alive(lua, object.into())
}

/// A shortcut to the class and address of a live object that needs no locator.
#[inline(always)]
pub(crate) fn peek_object(lua: &Lua, id: ObjectId) -> Option<(KindId, *mut u8)> {
    read_table(lua, |all| all.in_place(id))
}

/// A shortcut to the instance of a live object that Lua does not own.
#[inline(always)]
pub(crate) fn peek_instance(lua: &Lua, object: Obj) -> Option<Peeked<'_>> {
    read_table(lua, |all| {
        let entry = all.get(object.id).filter(|_| object.env == object_state(lua).tag)?;
        lua.peek(entry.instance.as_ref()?.at())
    })
}

/// The class that a handle remembers.
pub(super) fn remembered_class(lua: &Lua, object: Obj) -> Result<MetaRef> {
    let class = meta_of_handle(lua, HostType::from_bits([object.env, object.kind]));
    class.ok().filter(|class| class.is_class()).ok_or_else(|| match object.env {
        0 => Error::usage("this handle is null"),
        _ => Error::usage("this object belongs to another Env"),
    })
}

#[cold]
pub(super) fn not_alive(lua: &Lua, object: Obj) -> Error {
    remembered_class(lua, object).map_or_else(|error| error, |class| Error::released(&class.name))
}

#[inline(always)]
pub(crate) fn class_meta<T>(lua: &Lua, object: Obj<T>) -> Result<MetaRef> {
    let kind = slot_of(lua, object)?.kind;
    meta_of_kind(lua, kind).ok_or_else(|| not_alive(lua, object.cast()))
}

impl Lua {
    /// Whether the object still lives.
    #[inline]
    pub fn is_alive<T>(&self, object: Obj<T>) -> bool {
        object.env == object_state(self).tag
            && read_table(self, |all| all.slot(object.id).map(drop)).is_some()
    }

    /// The object's own class.
    pub fn class_of<T>(&self, object: Obj<T>) -> Result<HostType> {
        class_meta(self, object).map(|meta| host_type(self, &meta))
    }

    /// The same object as a `U`, if it is one.
    ///
    /// # Errors
    /// If it is released.
    pub fn downcast<U: 'static>(&self, object: Obj<impl Sized>) -> Result<Option<Obj<U>>> {
        Ok(class_meta(self, object)?.offset_of(TypeKey::of::<U>()).map(|_| object.cast()))
    }

    /// Borrows an object. No script can run while the borrow lasts.
    #[inline]
    pub fn get<T: 'static>(&self, object: Obj<T>) -> Result<&T> {
        let address = address_as_rust(self, object, false)?;
        // SAFETY: the object has a `T` there, and changing or destroying it takes `&mut Lua`.
        Ok(unsafe { &*address })
    }

    /// Borrows an object mutably. No script can run while the borrow lasts.
    #[inline]
    pub fn get_mut<T: 'static>(&mut self, object: Obj<T>) -> Result<&mut T> {
        let address = address_as_rust(self, object, true)?;
        // SAFETY: the object has a `T` there, and every other way to it needs `Lua`.
        Ok(unsafe { &mut *address })
    }

    /// The address of an object as one of its classes. It may change when Lua next runs.
    #[inline]
    pub fn address_of<T>(&mut self, object: Obj<T>, class: HostType) -> Result<*mut u8> {
        let class = meta_of_handle(self, class)?;
        address_as(self, object.cast(), class.key, &class.name, true)
    }
}

/// Whether the object was one of this `Env`, and lives no more.
#[inline(always)]
pub(crate) fn is_destroyed<T>(lua: &Lua, object: Obj<T>) -> bool {
    object.env == object_state(lua).tag && !lua.is_alive(object)
}

/// Starts to load into the cache what scripts will read of the next few objects. Each step
/// follows a pointer that an earlier call has asked for.
#[inline(always)]
pub(crate) fn prefetch_objects<T>(lua: &Lua, coming: &[Obj<T>]) {
    let Some(&[_, next, soon, near, _, middle, _, far]) = coming.first_chunk() else { return };
    read_table(lua, |all| {
        let entry = |object: Obj<T>| all.at(object.id.slot);
        let instance = |object| Some(entry(object)?.1.instance.as_ref()?.at());
        if let Some((slot, entry)) = entry(far) {
            prefetch([ptr::from_ref(slot).addr(), ptr::from_ref(entry).addr()]);
        }
        prefetch(entry(middle).map(|(slot, _)| slot.target as usize));
        prefetch(instance(middle).map(|at| lua.address_at(at)));
        for (object, depth) in [(near, 0), (soon, 1), (next, 2)] {
            if let Some(at) = instance(object) {
                lua.prefetch_through(at, depth);
            }
        }
        Some(())
    });
}

/// The address of a live object. With `exclusive`, the caller has `&mut Lua` and no borrow
/// from the object's world.
#[inline(always)]
pub(crate) fn object_address(lua: &Lua, object: Obj, exclusive: bool) -> Result<*mut u8> {
    match slot_of(lua, object)? {
        ObjectSlot { home: Home::Located, target: id, .. } => {
            locate_object(lua, object, id, exclusive)
        }
        ObjectSlot { target, .. } => Ok(ptr::with_exposed_provenance_mut(target as usize)),
    }
}

#[inline(always)]
fn address_as_rust<T: 'static>(lua: &Lua, object: Obj<T>, exclusive: bool) -> Result<*mut T> {
    if object.env == object_state(lua).tag
        && let Some((kind, address)) = peek_object(lua, object.id)
        && let Some(offset) = peek_offset::<T>(lua, kind)
    {
        return Ok(address.wrapping_add(offset).cast());
    }
    address_as(lua, object.cast(), TypeKey::of::<T>(), type_name::<T>(), exclusive)
        .map(|address| address.cast())
}

#[inline(never)]
fn address_as(
    lua: &Lua,
    object: Obj,
    key: TypeKey,
    name: &str,
    exclusive: bool,
) -> Result<*mut u8> {
    let class = class_meta(lua, object)?;
    let offset = find_offset(lua, class, key).ok_or_else(|| Error::expected(name, &class.name))?;
    Ok(object_address(lua, object, exclusive)?.wrapping_add(offset))
}

/// Whether an object is destroyed, or its locator has lost it. Not so if its world is not lent.
pub(crate) fn is_known_dead(lua: &mut Lua, object: Obj) -> bool {
    object_address(lua, object, true).is_err_and(|error| error.kind() == ErrorKind::Released)
}

/// The class of a live object.
#[inline(always)]
pub(crate) fn class_record<T>(lua: &Lua, object: Obj<T>) -> Result<&Meta> {
    class_meta(lua, object).map(|class| class.within(lua))
}

/// The name of an object's class, also once the object is gone.
#[cold]
pub(crate) fn class_name(lua: &Lua, object: Obj) -> &str {
    remembered_class(lua, object).map_or("object", |class| &class.within(lua).name)
}

/// Reads the object table, at no cost for the borrow.
#[inline(always)]
fn read_table<R>(lua: &Lua, read: impl FnOnce(&ObjectTable) -> Option<R>) -> Option<R> {
    // SAFETY: each closure in this file only reads, and none calls out of this crate.
    unsafe { read_unguarded(&object_state(lua).entries, read) }
}
