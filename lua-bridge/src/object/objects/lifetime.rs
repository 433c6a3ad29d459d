//! How objects enter and leave the object table.

use std::ptr;

use super::access::{class_meta, handle_of, slot_of};
use super::handle::Obj;
use super::table::{Home, HostKey, Ownership};
use crate::error::{Error, Result};
use crate::object::memory::accounts::{close_account, object_size};
use crate::object::object_state;
use crate::object::types::catalog::{HostType, meta_of, meta_of_handle};
use crate::object::types::meta::{Meta, MetaRef};
use crate::vm::{Lua, count_host_memory, drop_quietly, refund};

fn identity(class: MetaRef, home: Home, target: u64) -> HostKey {
    let (root, offset) = class.root();
    match home {
        Home::Located => (root.kind, true, target),
        _ => (root.kind, false, target.wrapping_add(offset as u64)),
    }
}

impl Lua {
    /// Finds the object that was adopted at an address, as this class or a relative.
    pub fn find_by_address(&self, class: HostType, address: *const u8) -> Result<Option<Obj>> {
        Ok(find_known(self, meta_of_handle(self, class)?, Home::Adopted, address.addr() as u64))
    }

    /// Finds the object that was exposed under an id, as this class or a relative.
    pub fn find_by_id(&self, class: HostType, id: u64) -> Result<Option<Obj>> {
        Ok(find_known(self, meta_of_handle(self, class)?, Home::Located, id))
    }

    /// The id that an object was exposed under, if it was.
    pub fn id_of<T>(&self, object: Obj<T>) -> Result<Option<u64>> {
        slot_of(self, object).map(|slot| (slot.home == Home::Located).then_some(slot.target))
    }

    /// Who decides when an object dies.
    pub fn ownership_of<T>(&self, object: Obj<T>) -> Result<Ownership> {
        slot_of(self, object).map(|slot| slot.ownership)
    }
}

fn insert_object(
    lua: &mut Lua,
    class: MetaRef,
    home: Home,
    target: u64,
    ownership: Ownership,
) -> Result<Obj> {
    if !class.is_class() {
        return Err(Error::usage(format!("{} is not a class", class.name)));
    }
    if object_state(lua).closing.get() {
        return Err(Error::usage("the Env is closing"));
    }
    let (objects, place) = (object_state(lua), (class.kind, home, target));
    let id = objects.entries.borrow_mut().insert(place, ownership, &objects.slots)?;
    if ownership == Ownership::Lua {
        // The allocation of its userdata comes next, and enforces the limit.
        count_host_memory(lua, object_size(class));
    }
    Ok(handle_of(lua, id, class.kind))
}

/// Moves a value into the registry. A Lua-owned one needs its [`root`](Lua::root) next.
pub(crate) fn insert_boxed<T: 'static>(
    lua: &mut Lua,
    value: T,
    ownership: Ownership,
) -> Result<Obj> {
    let class = meta_of::<T>(lua)?;
    // SAFETY: `release` passes the address that `Box::into_raw` gave for this class.
    class.free_box.set(Some(|address| drop(unsafe { Box::<T>::from_raw(address.cast()) })));
    let object = insert_object(lua, class, Home::Boxed, 0, ownership)?;
    let address = Box::into_raw(Box::new(value)).expose_provenance();
    object_state(lua).entries.borrow_mut().set_target(object.id, address as u64);
    Ok(object)
}

/// Registers an object that the host knows by address or id, and says whether it is new.
///
/// # Safety
/// As for [`Lua::adopt`], if `home` is `Adopted`.
pub(crate) unsafe fn insert_known(
    lua: &mut Lua,
    class: HostType,
    home: Home,
    target: u64,
    ownership: Ownership,
) -> Result<(Obj, bool)> {
    let class = meta_of_handle(lua, class)?;
    if home == Home::Located && !class.def().has_locator() {
        return Err(Error::usage(format!(
            "{} has no locator, so it has no objects by id",
            class.name
        )));
    }
    if home == Home::Adopted && (target == 0 || !target.is_multiple_of(class.layout.align() as u64))
    {
        return Err(Error::usage(format!("{target:#x} is null, or misaligned for {}", class.name)));
    }
    if let Some(object) = find_known(lua, class, home, target) {
        return Ok((object, false));
    }
    let object = insert_object(lua, class, home, target, ownership).inspect_err(|_| {
        if class.is_class() && home == Home::Adopted && ownership == Ownership::Lua {
            delete_adopted(lua, class, std::ptr::with_exposed_provenance_mut(target as usize));
        }
    })?;
    object_state(lua).entries.borrow_mut().known.insert(identity(class, home, target), object.id);
    Ok((object, true))
}

fn find_known(lua: &Lua, class: MetaRef, home: Home, target: u64) -> Option<Obj> {
    let entries = object_state(lua).entries.borrow();
    let id = *entries.known.get(&identity(class, home, target))?;
    Some(handle_of(lua, id, entries.slot(id)?.kind))
}

/// Every live object, in the order of their slots.
pub(crate) fn live_objects(lua: &Lua) -> Vec<Obj> {
    object_state(lua)
        .entries
        .borrow()
        .iter()
        .map(|(id, kind, _)| handle_of(lua, id, kind))
        .collect()
}

/// Refuses new objects from now on.
pub(crate) fn begin_closing(lua: &mut Lua) {
    object_state(lua).closing.set(true);
}

/// Marks an object as released, then frees what the `Env` owns of it. Runs no script.
pub(crate) fn release_object(lua: &mut Lua, object: Obj) {
    let Ok(class) = class_meta(lua, object) else { return };
    let mut entries = object_state(lua).entries.borrow_mut();
    let Some((slot, _entry)) = entries.remove(object.id) else { return };
    entries.attachments.remove(&object.id.slot);
    if slot.home != Home::Boxed {
        entries.known.remove(&identity(class, slot.home, slot.target));
    }
    drop(entries);
    close_account(lua, object);
    let address = ptr::with_exposed_provenance_mut::<u8>(slot.target as usize);
    let is_ours = slot.ownership == Ownership::Lua;
    refund(lua, if is_ours { object_size(class) } else { 0 });
    match (slot.home, class.free_box.get()) {
        (Home::Boxed, Some(free)) => {
            // SAFETY: the slot owned this box, and no borrow of it outlives `&mut Lua`.
            drop_quietly(lua, OnDrop(|| unsafe { free(address) }));
        }
        (Home::Adopted, _) if is_ours => delete_adopted(lua, class, address),
        _ => {}
    }
}

/// `address` is a Lua-owned object of this class, whose life has ended.
fn delete_adopted(lua: &mut Lua, class: MetaRef, address: *mut u8) {
    // SAFETY: the deleter gets the part of the object that is of its own class.
    let find =
        |(it, offset): (&Meta, _)| Some((unsafe { it.def().callbacks().deleter.clone() }?, offset));
    if let Some((delete, offset)) = class.ancestors().find_map(find) {
        drop_quietly(lua, OnDrop(|| delete(address.wrapping_add(offset))));
    }
}

/// Runs a function as its destructor.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
