//! The object registry: one slot for each live object.
//!
//! A userdata or handle holds a slot and a generation, and the slot holds the address. Death
//! overwrites the address with a released mark and moves the generation on, so nothing dangles and
//! a slot's next object is not mistaken for its last.

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::vm::{KindId, Ref};

const RELEASED: u64 = 0xDEAD;

/// Who decides when an object dies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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

pub(super) struct Entry {
    /// An address or an id, by `home`.
    pub target: u64,
    generation: u32,
    pub kind: KindId,
    pub home: Home,
    pub ownership: Ownership,
    /// How many of its userdata await their finalizer. Not kept for host-owned objects.
    pub userdata: u16,
    /// The host has been told to retain it.
    pub is_retained: bool,
    pub pins: u32,
    pub binding: Option<Binding>,
    /// The instance of an object that Lua does not own.
    pub instance: Option<Ref>,
}

impl Entry {
    /// Whether the host's collector must keep the object. A bound one's own instance does not count.
    pub fn is_referenced(&self) -> bool {
        self.pins > 0
            || (self.ownership == Ownership::Shared && self.userdata > 0 && self.binding.is_none())
    }
}

/// The root class, the home, and the id or the root's address.
pub(super) type Identity = (KindId, bool, u64);

#[derive(Default)]
pub(super) struct Entries {
    slots: Vec<Entry>,
    free: Vec<u32>,
    /// The objects that the host knows by address or id.
    pub known: FxHashMap<Identity, ObjectId>,
    /// The attachments of the objects that Lua does not own, by slot.
    pub attachments: FxHashMap<u32, Ref>,
    pub bound: usize,
}

impl Entries {
    #[inline(always)]
    pub fn get(&self, id: ObjectId) -> Option<&Entry> {
        self.slots
            .get(id.slot as usize)
            .filter(|entry| entry.generation == id.generation && entry.home != Home::Free)
    }

    /// The class and address of a live object that needs no locator.
    #[inline(always)]
    pub fn in_place(&self, id: ObjectId) -> Option<(KindId, *mut u8)> {
        let entry = self.slots.get(id.slot as usize)?;
        let address = std::ptr::with_exposed_provenance_mut(entry.target as usize);
        (entry.generation == id.generation && matches!(entry.home, Home::Boxed | Home::Adopted))
            .then_some((entry.kind, address))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut Entry> {
        self.get(id)?;
        self.slots.get_mut(id.slot as usize)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ObjectId, &Entry)> {
        let live = self.slots.iter().enumerate().filter(|(_, entry)| entry.home != Home::Free);
        live.map(|(slot, entry)| {
            (ObjectId { slot: slot as u32, generation: entry.generation }, entry)
        })
    }

    fn entry(
        generation: u32,
        kind: KindId,
        home: Home,
        target: u64,
        ownership: Ownership,
    ) -> Entry {
        let (userdata, is_retained, pins, binding, instance) = (0, false, 0, None, None);
        Entry {
            target,
            generation,
            kind,
            home,
            ownership,
            userdata,
            is_retained,
            pins,
            binding,
            instance,
        }
    }

    pub fn insert(
        &mut self,
        kind: KindId,
        home: Home,
        target: u64,
        ownership: Ownership,
    ) -> Result<ObjectId> {
        if let Some(slot) = self.free.pop() {
            let entry = &mut self.slots[slot as usize];
            *entry = Self::entry(entry.generation, kind, home, target, ownership);
            return Ok(ObjectId { slot, generation: entry.generation });
        }
        let slot = u32::try_from(self.slots.len()).map_err(|_| Error::limit("too many objects"))?;
        if self.slots.len() == self.slots.capacity() {
            // Growing by a quarter keeps the cost per object low, and is still amortised.
            self.slots.try_reserve_exact(self.slots.len() / 4 + 16).map_err(|_| Error::memory())?;
        }
        self.slots.push(Self::entry(0, kind, home, target, ownership));
        Ok(ObjectId { slot, generation: 0 })
    }

    /// Frees a slot, and returns what it held.
    pub fn remove(&mut self, id: ObjectId) -> Option<Entry> {
        let entry = self.get_mut(id)?;
        let vacant = Self::entry(
            id.generation.wrapping_add(1),
            entry.kind,
            Home::Free,
            RELEASED,
            Ownership::Host,
        );
        let entry = std::mem::replace(entry, vacant);
        // A slot whose generations are used up stays empty.
        self.free.extend((id.generation != u32::MAX).then_some(id.slot));
        self.bound -= usize::from(entry.binding.is_some());
        Some(entry)
    }
}
