//! How objects enter and leave the object table, and how the host finds the ones that it gave.

use std::ptr;

use smallvec::SmallVec;

use super::access::{class_meta, handle_of, slot_of};
use super::bequests::{end_bequest, spare_memory};
use super::handle::Obj;
use super::table::{Home, HostKey, ObjectRecord, ObjectSlot, Ownership};
use super::ties::{Memory, untie};
use super::weak_fields::forget_stored;
use crate::error::{Error, Result};
use crate::object::calls::in_use::free_when_unused;
use crate::object::guarded::table::release_guarded;
use crate::object::memory::accounts::{close_account, object_size};
use crate::object::types::catalog::{HostType, meta_of, meta_of_handle};
use crate::object::types::meta::Meta;
use crate::object::{OnDrop, object_state, object_table};
use crate::vm::{Lua, count_host_memory, drop_quietly, refund};

impl Lua {
    /// Finds the object that was adopted at an address, as this class or a relative.
    ///
    /// # Errors
    /// If the class has a base with no fixed place, since finding that would read the object.
    pub fn find_by_address(&self, class: HostType, address: *const u8) -> Result<Option<Obj>> {
        let class = meta_of_handle(self, class)?;
        if !has_fixed_keys(&class) {
            return Err(Error::usage(format!("{} has a base with no fixed place", class.name)));
        }
        // SAFETY: every base has a fixed place.
        Ok(unsafe { find_known(self, &class, Home::Adopted, address.addr() as u64) })
    }

    /// Finds the object that was exposed under an id, as this class or a relative.
    pub fn find_by_id(&self, class: HostType, id: u64) -> Result<Option<Obj>> {
        // SAFETY: the target is an id.
        Ok(unsafe { find_known(self, &*meta_of_handle(self, class)?, Home::Located, id) })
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

/// # Safety
/// As for [`host_keys`].
pub(super) unsafe fn find_known(lua: &Lua, class: &Meta, home: Home, target: u64) -> Option<Obj> {
    // SAFETY: the caller vouches for the target.
    unsafe { host_keys(class, home, target) }.find_map(|key| {
        let table = object_table(lua).borrow();
        let id = *table.known.get(&key)?;
        Some(handle_of(lua, id, table.slot(id)?.kind))
    })
}

/// The keys of an object, one for each topmost class.
///
/// # Safety
/// If the class has a base with no fixed place, the target is an id or a live object of the class.
pub(super) unsafe fn host_keys(
    class: &Meta,
    home: Home,
    target: u64,
) -> impl Iterator<Item = HostKey> {
    class.ancestors().filter(|(it, _)| it.bases.is_empty()).map(move |(root, route)| match home {
        Home::Located => (root.kind, true, target),
        _ => {
            let object = ptr::with_exposed_provenance_mut(target as usize);
            // SAFETY: a route that reads the object is given a live one.
            (root.kind, false, unsafe { route.follow(object) }.addr() as u64)
        }
    })
}

/// Whether the keys of a class's objects follow from their addresses, with no look at them.
fn has_fixed_keys(class: &Meta) -> bool {
    class.ancestors().all(|(_, route)| route.offset().is_some())
}

/// Lets the host find an object as this class. Keys that another object has stay that one's.
///
/// # Safety
/// As for [`host_keys`].
pub(super) unsafe fn add_keys(lua: &Lua, object: Obj, class: &Meta, (home, target): (Home, u64)) {
    // SAFETY: the caller vouches for the target.
    for key in unsafe { host_keys(class, home, target) } {
        let mut table = object_table(lua).borrow_mut();
        table.known.entry(key).or_insert(object.id);
        if !has_fixed_keys(class) {
            table.keys.entry(object.id.slot).or_default().push(key);
        }
    }
}

/// Keeps the host from finding a live object again.
pub(super) fn remove_keys(lua: &Lua, object: Obj) {
    let (Ok(slot), Ok(class)) = (slot_of(lua, object), class_meta(lua, object)) else {
        return;
    };
    if !matches!(slot.home, Home::Adopted | Home::Located) {
        return;
    }
    let mut keys = SmallVec::<[HostKey; 2]>::new();
    let mut table = object_table(lua).borrow_mut();
    match has_fixed_keys(&class) {
        // SAFETY: every base has a fixed place.
        true => keys.extend(unsafe { host_keys(&class, slot.home, slot.target) }),
        false => keys.extend(table.keys.remove(&object.id.slot).into_iter().flatten()),
    }
    // A loan is adopted too, but is not known by its address.
    for key in keys {
        if table.known.get(&key) == Some(&object.id) {
            table.known.remove(&key);
        }
    }
}

/// Every live object, in the order of their slots.
pub(crate) fn live_objects(lua: &Lua) -> Vec<Obj> {
    objects_where(lua, |_| true)
}

pub(super) fn objects_where(lua: &Lua, wanted: fn(&ObjectRecord) -> bool) -> Vec<Obj> {
    let table = object_table(lua).borrow();
    table.iter().filter(|it| wanted(it.2)).map(|(id, kind, _)| handle_of(lua, id, kind)).collect()
}

/// Moves a value into the `Env`, as an object. A Lua-owned one needs its [`root`](Lua::root) next.
pub(crate) fn insert_boxed<T: 'static>(lua: &mut Lua, value: T, owner: Ownership) -> Result<Obj> {
    let class = meta_of::<T>(lua)?;

    // SAFETY: this gets only what `Box::into_raw` gives below, and only once.
    let free = |address: *mut u8| drop(unsafe { Box::<T>::from_raw(address.cast()) });
    class.free_box.set(Some(free));
    let address = Box::into_raw(Box::new(value));
    // SAFETY: the class is that of `T`, and the slot owns the box from here on.
    unsafe { insert(lua, &class, (Home::Boxed, address.expose_provenance() as u64), owner) }
        .inspect_err(|_| free(address.cast()))
}

/// Registers an object that the host knows by address or id, and says whether it is new.
///
/// # Safety
/// `home` is `Located`, or it is `Adopted` and `target` is an address that [`Lua::adopt`] allows.
pub(crate) unsafe fn insert_known(
    lua: &mut Lua,
    class: HostType,
    home: Home,
    target: u64,
    ownership: Ownership,
) -> Result<(Obj, bool)> {
    let class = &*meta_of_handle(lua, class)?;
    let (name, is_adopted) = (&class.name, home == Home::Adopted);
    if home == Home::Located && !class.def().has_locator() {
        return Err(Error::usage(format!("{name} has no locator, so it has no objects by id")));
    }
    if is_adopted && (target == 0 || !target.is_multiple_of(class.layout.align() as u64)) {
        return Err(Error::usage(format!("{target:#x} is null, or misaligned for {name}")));
    }
    // SAFETY: the target is an id, or an object of this class.
    if let Some(object) = unsafe { find_known(lua, class, home, target) } {
        return Ok((object, false));
    }
    // SAFETY: the target is an id, or an object of this class for as long as the `Env` knows it.
    let object = unsafe { insert(lua, class, (home, target), ownership) }.inspect_err(|_| {
        if class.is_class() && is_adopted && ownership == Ownership::Lua {
            // SAFETY: the host has given the object to Lua, which cannot keep it.
            free_when_unused(lua, unsafe { deleter_of(class, target) });
        }
    })?;
    // SAFETY: the target is an id, or an object of this class.
    unsafe { add_keys(lua, object, class, (home, target)) };
    Ok((object, true))
}

/// # Safety
/// Until it is released, the target is an id or the address of an object of this type, as its home
/// says. The class's `free_box` frees a boxed one. A guarded one gets its guard before Lua runs.
pub(in crate::object) unsafe fn insert(
    lua: &Lua,
    class: &Meta,
    at: (Home, u64),
    ownership: Ownership,
) -> Result<Obj> {
    if !class.is_class() {
        return Err(Error::usage(format!("{} is not a class", class.name)));
    }
    if object_state(lua).closing.get() {
        return Err(Error::usage("the Env is closing"));
    }
    let (mut table, slots) = (object_table(lua).borrow_mut(), &object_state(lua).slots);
    // SAFETY: the type is checked to be a class, and the target is an object of it, or an id.
    let id = unsafe { table.insert(class.kind, at, ownership, slots) }?;
    if ownership == Ownership::Lua {
        // The allocation of its userdata comes next, and enforces the limit.
        count_host_memory(lua, object_size(class));
    }
    Ok(handle_of(lua, id, class.kind))
}

/// Refuses new objects from now on.
pub(crate) fn begin_closing(lua: &mut Lua) {
    object_state(lua).closing.set(true);
}

/// Marks an object as released, then frees what the `Env` owns of it. Runs no script.
///
/// # Safety
/// This frees its listeners' cells, so their lists are emptied before any script runs.
pub(crate) unsafe fn release_object(lua: &mut Lua, object: Obj) {
    let Ok(class) = class_meta(lua, object) else { return };
    remove_keys(lua, object);
    let tie = untie(lua, object);
    let mut table = object_table(lua).borrow_mut();
    let Some((slot, _record)) = table.remove(object.id) else { return };
    table.attachments.remove(&object.id.slot);
    drop(table);
    let address = ptr::with_exposed_provenance_mut::<u8>(slot.target as usize);
    let is_lua_owned = slot.ownership == Ownership::Lua;
    if is_lua_owned {
        forget_stored(lua, object);
    }
    let counted = tie.as_ref().map(|tie| tie.counted);
    let size = if is_lua_owned { counted.unwrap_or_else(|| object_size(&class)) } else { 0 };
    refund(lua, size);
    // A guarded value may outlive its object, so `release_guarded` decides when that account closes.
    if slot.home != Home::Guarded {
        close_account(lua, object);
    }
    let when = if tie.is_some() && end_bequest(lua, object) { When::AtClose } else { When::Unused };
    match (slot.home, class.free_box.get()) {
        // SAFETY: the slot owned this box, and `&mut Lua` rules out any borrow of it.
        (Home::Boxed, Some(free)) => drop_quietly(lua, OnDrop(|| unsafe { free(address) })),
        // SAFETY: the slot and the tie are gone.
        (Home::Adopted | Home::Lost, _) => unsafe {
            free_adopted(lua, (&class, slot), tie.map(|it| it.memory).unwrap_or_default(), when)
        },
        // SAFETY: the function is that of the object's class.
        (Home::Guarded, free) => unsafe { release_guarded(lua, object, size, free) },
        _ => {}
    }
}

#[derive(Clone, Copy)]
pub(super) enum When {
    Now,
    /// Once no running function can be using it.
    Unused,
    AtClose,
}

/// Frees an adopted object as `memory` says.
///
/// # Safety
/// That was said of the object in this slot, which is not used or freed again.
pub(super) unsafe fn free_adopted(
    lua: &Lua,
    (class, slot): (&Meta, ObjectSlot),
    memory: Memory,
    when: When,
) {
    fn free(lua: &Lua, memory: impl Sized + 'static, when: When) {
        match when {
            When::Now => drop_quietly(lua, memory),
            When::Unused => free_when_unused(lua, memory),
            When::AtClose => spare_memory(lua, memory),
        }
    }
    match memory {
        Memory::Held(holder) => free(lua, holder, when),
        Memory::Own if slot.ownership == Ownership::Lua => {
            // SAFETY: Lua owns the object.
            let deleter = unsafe { deleter_of(class, slot.target) };
            deleter.into_iter().for_each(|it| free(lua, it, when));
        }
        Memory::Own | Memory::Borrowed | Memory::Freed => {}
    }
}

/// What runs the deleter of a class, or of its nearest ancestor that has one, when it is dropped.
///
/// # Safety
/// `target` is a Lua-owned object of this class, and is not used again.
unsafe fn deleter_of(class: &Meta, target: u64) -> Option<impl Sized + use<>> {
    // SAFETY: the deleter gets the part of the object that is of its own class.
    let deleter = |class: &Meta| unsafe { class.def().callbacks().deleter.clone() };
    let (delete, route) = class.ancestors().find_map(|(it, to)| Some((deleter(it)?, to)))?;
    // SAFETY: the object is of this class, and is still whole.
    let part = unsafe { route.follow(ptr::with_exposed_provenance_mut(target as usize)) };
    Some(OnDrop(move || delete(part)))
}
