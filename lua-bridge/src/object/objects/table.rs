//! The object table: one slot and one record for each live object.
//!
//! A userdata or handle holds a slot's number and a generation, and the slot holds the address.
//! When the object dies the slot is marked free and its generation moves on, so nothing dangles and
//! the slot's next object is not mistaken for its last.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::vm::{KindId, Ref};

/// Who decides when an object dies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u8)]
pub enum Ownership {
    /// It lives until the host destroys it. Only `Bridge.Ref` tells the host to keep it.
    #[default]
    Host,
    /// It lives while the host or Lua holds it: the host keeps what
    /// [`Lua::referenced`](crate::Lua::referenced) lists, or counts references.
    Shared,
    /// It lives until Lua collects it.
    Lua,
}

/// Where an object's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Home {
    /// In a box that the `Env` owns.
    Boxed,
    /// At an address that the host gave.
    Adopted,
    /// Wherever its class's locator finds its id.
    Located,
    /// Wherever its guard says, which each access must ask.
    Guarded,
    /// Its memory is gone, and it is released once scripts can run: see `ties`.
    Lost,
    /// Nowhere: the slot is free.
    Free,
}

/// Names one life of a slot. It is also the payload of an object's userdata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(C)]
pub(crate) struct ObjectId {
    pub slot: u32,
    pub generation: u32,
}

/// What ties an object to a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Binding {
    /// The number that the script layer gave the module.
    pub module: u32,
    /// `Deinitialize` is still to run.
    pub is_initialized: bool,
}

/// What an access to an object needs. The rest is in [`ObjectRecord`], so that many of these fit
/// in the processor's cache.
/// This is `BridgeSlot` in `vendor/patch/shortcuts/luabridge_host.h`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ObjectSlot {
    /// An address or an id, as `home` says. It means nothing in a free slot.
    pub target: u64,
    generation: u32,
    pub kind: KindId,
    pub home: Home,
    pub ownership: Ownership,
}

const _: () =
    assert!(size_of::<ObjectSlot>() == 16 && std::mem::offset_of!(ObjectSlot, home) == 14);
const _: () = assert!(Home::Adopted as u8 == 1 && Ownership::Shared as u8 == 1);

/// Who holds an object, and the module that it is bound to.
#[derive(Default)]
pub(crate) struct ObjectRecord {
    is_shared: bool,
    /// How many of its userdata await their finalizer. Not kept for host-owned objects.
    pub userdata: u16,
    /// The host has been told to retain it.
    pub is_retained: bool,
    pub pins: u32,
    pub binding: Option<Binding>,
    /// The instance of an object that Lua does not own.
    pub instance: Option<Ref>,
}

impl ObjectRecord {
    /// Whether the host's collector must keep the object. Its own instance does not count.
    pub fn is_referenced(&self) -> bool {
        self.pins > 0 || (self.is_shared && self.userdata > 0 && self.binding.is_none())
    }
}

/// What tells the host's objects apart, whichever class they are named as: a topmost base class,
/// whether the object is located, and its id or the address of that base.
pub(super) type HostKey = (KindId, bool, u64);

#[derive(Default)]
pub(crate) struct ObjectTable {
    slots: Vec<ObjectSlot>,
    /// One for each slot.
    records: Vec<ObjectRecord>,
    free: Vec<u32>,
    /// The objects that the host knows by address or id.
    pub known: FxHashMap<HostKey, ObjectId>,
    /// By slot, the keys in `known` of each object whose class and address do not tell them.
    pub keys: FxHashMap<u32, Vec<HostKey>>,
    /// The attachments of the objects that Lua does not own, by slot.
    pub attachments: FxHashMap<u32, Ref>,
    /// How many records have a binding.
    pub bound: usize,
}

impl ObjectTable {
    /// The slot of a live object.
    #[cfg_attr(optimized, inline(always))]
    pub fn slot(&self, id: ObjectId) -> Option<&ObjectSlot> {
        self.slots
            .get(id.slot as usize)
            .filter(|slot| slot.generation == id.generation && slot.home != Home::Free)
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn get(&self, id: ObjectId) -> Option<&ObjectRecord> {
        self.slot(id)?;
        self.records.get(id.slot as usize)
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut ObjectRecord> {
        self.slot(id)?;
        self.records.get_mut(id.slot as usize)
    }

    /// The slot and record of a number, live or not, for prefetching.
    #[cfg_attr(optimized, inline(always))]
    pub fn at(&self, index: u32) -> Option<(&ObjectSlot, &ObjectRecord)> {
        self.slots.get(index as usize).zip(self.records.get(index as usize))
    }

    /// The class and address of a live object that needs no locator.
    #[cfg_attr(optimized, inline(always))]
    pub fn in_place(&self, id: ObjectId) -> Option<(KindId, *mut u8)> {
        let slot = self.slots.get(id.slot as usize)?;
        let address = std::ptr::with_exposed_provenance_mut(slot.target as usize);
        (slot.generation == id.generation && matches!(slot.home, Home::Boxed | Home::Adopted))
            .then_some((slot.kind, address))
    }

    /// Each live object, with its class.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ObjectId, KindId, &ObjectRecord)> {
        let all = self.slots.iter().zip(&self.records).enumerate();
        all.filter(|(_, (slot, _))| slot.home != Home::Free).map(|(index, (slot, record))| {
            (ObjectId { slot: index as u32, generation: slot.generation }, slot.kind, record)
        })
    }

    /// Takes a slot. `start` is where the VM reads the address of the slots.
    ///
    /// # Safety
    /// `kind` is a class. Until the slot is removed, `target` is the address of an object of that
    /// class, or with `Home::Located` any id, or with `Home::Guarded` anything.
    /// With `Home::Boxed` the class's `free_box` frees it.
    pub unsafe fn insert(
        &mut self,
        kind: KindId,
        (home, target): (Home, u64),
        ownership: Ownership,
        start: &Cell<*const ObjectSlot>,
    ) -> Result<ObjectId> {
        let index = self.free.pop().map_or_else(|| self.add_slot(start), Ok)?;
        let slot = &mut self.slots[index as usize];
        *slot = ObjectSlot { target, kind, home, ownership, ..*slot };
        self.records[index as usize].is_shared = ownership == Ownership::Shared;
        Ok(ObjectId { slot: index, generation: slot.generation })
    }

    fn add_slot(&mut self, start: &Cell<*const ObjectSlot>) -> Result<u32> {
        // The VM stores a slot's number plus one in an instance, so the last number is not used.
        let index = u32::try_from(self.slots.len()).ok().filter(|&index| index < u32::MAX);
        let index = index.ok_or_else(|| Error::limit("too many objects"))?;
        if self.slots.len() == self.slots.capacity() {
            // Growing by a quarter keeps the cost per object low, and is still amortised.
            let more = self.slots.len() / 4 + 16;
            self.records.try_reserve_exact(more).map_err(|_| Error::memory())?;
            self.slots.try_reserve_exact(more).map_err(|_| Error::memory())?;
        }
        let (kind, home, ownership) = (KindId(0), Home::Free, Ownership::Host);
        self.slots.push(ObjectSlot { target: 0, generation: 0, kind, home, ownership });
        self.records.push(ObjectRecord::default());
        start.set(self.slots.as_ptr());
        Ok(index)
    }

    /// Moves a live object between `Boxed` and `Guarded`. Its target stays.
    ///
    /// # Safety
    /// The slot owns a box. It has a guard if it becomes `Guarded`, and no borrow if `Boxed`.
    pub unsafe fn set_home(&mut self, id: ObjectId, home: Home) {
        self.slots[id.slot as usize].home = home;
    }

    /// Cuts an object off from its memory, if it is alive and adopted.
    pub fn lose(&mut self, id: ObjectId) {
        if self.slot(id).is_some_and(|slot| slot.home == Home::Adopted) {
            self.slots[id.slot as usize].home = Home::Lost;
        }
    }

    /// Makes Lua the owner of a new host-owned object.
    ///
    /// # Safety
    /// It has no userdata yet. Lua may free it, or its tie says otherwise before Lua runs.
    pub unsafe fn give_to_lua(&mut self, id: ObjectId) {
        self.slots[id.slot as usize].ownership = Ownership::Lua;
    }

    /// Gives a live object another class. Its target stays.
    ///
    /// # Safety
    /// The target is an object of that class too.
    pub unsafe fn set_kind(&mut self, id: ObjectId, kind: KindId) {
        self.slots[id.slot as usize].kind = kind;
    }

    /// Frees a slot, and returns what it held.
    pub fn remove(&mut self, id: ObjectId) -> Option<(ObjectSlot, ObjectRecord)> {
        let record = std::mem::take(self.get_mut(id)?);
        let slot = &mut self.slots[id.slot as usize];
        let generation = id.generation.wrapping_add(1);
        let vacant = ObjectSlot { generation, home: Home::Free, ..*slot };
        // A slot whose generations are used up stays empty.
        self.free.extend((id.generation != u32::MAX).then_some(id.slot));
        self.bound -= usize::from(record.binding.is_some());
        Some((std::mem::replace(slot, vacant), record))
    }
}
