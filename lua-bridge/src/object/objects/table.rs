//! The object registry: one slot for each live object.
//!
//! A userdata or handle holds a slot and a generation, and the slot holds the address. Death
//! overwrites the address with a released mark and moves the generation on, so nothing dangles and
//! a slot's next object is not mistaken for its last.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::vm::{KindId, Ref};

const RELEASED: u64 = 0xDEAD;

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

/// What it takes to reach an object. Many fit in the cache, since the rest is in [`ObjectRecord`].
/// This is `BridgeSlot` in `vendor/patch/shortcuts/luabridge_host.h`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ObjectSlot {
    /// An address or an id, by `home`.
    pub target: u64,
    generation: u32,
    pub kind: KindId,
    pub home: Home,
    pub ownership: Ownership,
}

const _: () =
    assert!(size_of::<ObjectSlot>() == 16 && std::mem::offset_of!(ObjectSlot, home) == 14);
const _: () = assert!(Home::Adopted as u8 == 1 && Ownership::Shared as u8 == 1);

/// Who holds the object of a slot.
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
    /// Whether the host's collector must keep the object. A bound one's own instance does not count.
    pub fn is_referenced(&self) -> bool {
        self.pins > 0 || (self.is_shared && self.userdata > 0 && self.binding.is_none())
    }
}

/// The root class, the home, and the id or the root's address.
pub(super) type HostKey = (KindId, bool, u64);

#[derive(Default)]
pub(crate) struct ObjectTable {
    slots: Vec<ObjectSlot>,
    /// One for each slot.
    entries: Vec<ObjectRecord>,
    free: Vec<u32>,
    /// The objects that the host knows by address or id.
    pub known: FxHashMap<HostKey, ObjectId>,
    /// The attachments of the objects that Lua does not own, by slot.
    pub attachments: FxHashMap<u32, Ref>,
    pub bound: usize,
}

impl ObjectTable {
    /// The slot of a live object.
    #[inline(always)]
    pub fn slot(&self, id: ObjectId) -> Option<&ObjectSlot> {
        self.slots
            .get(id.slot as usize)
            .filter(|slot| slot.generation == id.generation && slot.home != Home::Free)
    }

    #[inline(always)]
    pub fn get(&self, id: ObjectId) -> Option<&ObjectRecord> {
        self.slot(id)?;
        self.entries.get(id.slot as usize)
    }

    /// Whatever a slot has now, without reading it.
    #[inline(always)]
    pub fn at(&self, index: u32) -> Option<(&ObjectSlot, &ObjectRecord)> {
        self.slots.get(index as usize).zip(self.entries.get(index as usize))
    }

    /// The class and address of a live object that needs no locator.
    #[inline(always)]
    pub fn in_place(&self, id: ObjectId) -> Option<(KindId, *mut u8)> {
        let slot = self.slots.get(id.slot as usize)?;
        let address = std::ptr::with_exposed_provenance_mut(slot.target as usize);
        (slot.generation == id.generation && matches!(slot.home, Home::Boxed | Home::Adopted))
            .then_some((slot.kind, address))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut ObjectRecord> {
        self.slot(id)?;
        self.entries.get_mut(id.slot as usize)
    }

    pub fn set_target(&mut self, id: ObjectId, target: u64) {
        self.slots[id.slot as usize].target = target;
    }

    /// Each live object, with its class.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ObjectId, KindId, &ObjectRecord)> {
        let all = self.slots.iter().zip(&self.entries).enumerate();
        all.filter(|(_, (slot, _))| slot.home != Home::Free).map(|(index, (slot, entry))| {
            (ObjectId { slot: index as u32, generation: slot.generation }, slot.kind, entry)
        })
    }

    /// Takes a slot. `start` is where the VM learns the slots' address.
    pub fn insert(
        &mut self,
        (kind, home, target): (KindId, Home, u64),
        ownership: Ownership,
        start: &Cell<*const ObjectSlot>,
    ) -> Result<ObjectId> {
        let index = self.free.pop().map_or_else(|| self.add_slot(start), Ok)?;
        let slot = &mut self.slots[index as usize];
        *slot = ObjectSlot { target, kind, home, ownership, ..*slot };
        self.entries[index as usize].is_shared = ownership == Ownership::Shared;
        Ok(ObjectId { slot: index, generation: slot.generation })
    }

    fn add_slot(&mut self, start: &Cell<*const ObjectSlot>) -> Result<u32> {
        // An instance remembers its slot plus one.
        let index = u32::try_from(self.slots.len()).ok().filter(|&index| index < u32::MAX);
        let index = index.ok_or_else(|| Error::limit("too many objects"))?;
        if self.slots.len() == self.slots.capacity() {
            // Growing by a quarter keeps the cost per object low, and is still amortised.
            let more = self.slots.len() / 4 + 16;
            self.entries.try_reserve_exact(more).map_err(|_| Error::memory())?;
            self.slots.try_reserve_exact(more).map_err(|_| Error::memory())?;
        }
        let (kind, home, ownership) = (KindId(0), Home::Free, Ownership::Host);
        self.slots.push(ObjectSlot { target: RELEASED, generation: 0, kind, home, ownership });
        self.entries.push(ObjectRecord::default());
        start.set(self.slots.as_ptr());
        Ok(index)
    }

    /// Frees a slot, and returns what it held.
    pub fn remove(&mut self, id: ObjectId) -> Option<(ObjectSlot, ObjectRecord)> {
        let entry = std::mem::take(self.get_mut(id)?);
        let slot = &mut self.slots[id.slot as usize];
        let generation = id.generation.wrapping_add(1);
        let vacant = ObjectSlot { target: RELEASED, generation, home: Home::Free, ..*slot };
        // A slot whose generations are used up stays empty.
        self.free.extend((id.generation != u32::MAX).then_some(id.slot));
        self.bound -= usize::from(entry.binding.is_some());
        Some((std::mem::replace(slot, vacant), entry))
    }
}
