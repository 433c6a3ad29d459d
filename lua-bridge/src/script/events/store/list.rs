//! The order and the index of one delegate's listeners. Nothing here touches Lua.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::object::Obj;
use crate::script::events::role::Role;
use crate::script::owner::Owner;
use crate::vm::{AddressSet, Peeked, read_unguarded};

/// Numbers an `Env`'s listeners in the order that they were added, from 1. None is used twice.
pub(crate) type Serial = u64;

/// A positive integer key of an object's attachments, at which one listener's value is.
pub(super) type CellIndex = i64;

/// Below this many listeners, tidying up is not worth a pass.
const FEW: usize = 8;

/// What a listener calls.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    /// The function at this address.
    Function(usize),
    /// Whatever the owner has under this name at the time.
    Method(Rc<[u8]>),
}

/// Two listeners of one identity are the same listener.
pub(super) type ListenerKey = (Owner, Callee);

/// The memory that a listener takes outside Lua's heap.
pub(super) fn bytes_of(callee: &Callee) -> usize {
    let name = if let Callee::Method(name) = callee { name.len() } else { 0 };
    size_of::<Entry>() + size_of::<(ListenerKey, Serial)>() + name
}

/// What it takes to call a listener.
#[derive(Clone, Copy)]
pub(crate) struct Listener {
    pub serial: Serial,
    pub cell: CellIndex,
    pub owner: Owner,
    pub is_method: bool,
}

struct Entry {
    listener: Listener,
    /// `None` once it is removed.
    callee: Option<Callee>,
    /// The function in the listener's cell, which keeps it alive, once a broadcast has read it there.
    function: Option<Peeked<'static>>,
}

/// A place in a list, which stays right however the list changes.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    position: usize,
    /// `position` holds only while this is the list's own count.
    compactions: u64,
    passed: Serial,
    last: Serial,
}

impl Cursor {
    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.passed == self.last
    }

    #[inline(always)]
    fn peek<'a>(&self, entries: &'a [Entry]) -> Option<&'a Entry> {
        entries.get(self.position).filter(|entry| entry.listener.serial <= self.last)
    }

    #[inline(always)]
    fn pass(&mut self, entry: &Entry) {
        (self.position, self.passed) = (self.position + 1, entry.listener.serial);
    }
}

#[derive(Default)]
struct Cells {
    made: CellIndex,
    free: Vec<CellIndex>,
}

#[derive(Default)]
struct Contents {
    /// In the order of their serials. Most delegates have one, which is then a cache miss nearer.
    entries: SmallVec<[Entry; 1]>,
    index: FxHashMap<ListenerKey, Serial>,
    /// For a listener, those that reloads have merged into it.
    merged: FxHashMap<Serial, Vec<Serial>>,
    live: usize,
    /// How many of the live ones have a weak owner.
    weak: usize,
    /// What `live` was after the last pruning.
    pruned_to: usize,
    /// The number of collections at that time, if that is known.
    pruned_at: Option<usize>,
    compactions: u64,
}

impl Contents {
    fn entry(&mut self, serial: Serial) -> Option<&mut Entry> {
        let position = self.entries.binary_search_by_key(&serial, |it| it.listener.serial).ok()?;
        Some(&mut self.entries[position]).filter(|entry| entry.callee.is_some())
    }

    fn unindex(&mut self, identity: &ListenerKey, serial: Serial) {
        if self.index.get(identity) == Some(&serial) {
            self.index.remove(identity);
        }
    }

    fn compact(&mut self) {
        self.compactions += 1;
        self.entries.retain(|entry| entry.callee.is_some());
        if self.entries.capacity() > 4 * self.live + FEW {
            self.entries.shrink_to_fit();
        }
        self.index.shrink_to(4 * self.live + FEW);
        self.pruned_to = self.pruned_to.min(self.live);
    }
}

/// The listeners of one delegate of one object.
pub(crate) struct List {
    pub object: Obj,
    /// The number of the delegate's key.
    pub number: u32,
    pub role: Role,
    /// Shared by all lists of the object.
    cells: Rc<RefCell<Cells>>,
    contents: RefCell<Contents>,
}

impl List {
    pub fn new(object: Obj, number: u32, role: Role, sibling: Option<&List>) -> Self {
        let cells = sibling.map(|list| list.cells.clone()).unwrap_or_default();
        Self { object, number, role, cells, contents: RefCell::default() }
    }

    pub(super) fn reserve_cell(&self) -> CellIndex {
        let mut cells = self.cells.borrow_mut();
        cells.free.pop().unwrap_or_else(|| {
            cells.made += 1;
            cells.made
        })
    }

    pub(super) fn return_cell(&self, cell: CellIndex) {
        let mut cells = self.cells.borrow_mut();
        cells.free.push(cell);
        if cells.free.len() > FEW && cells.free.len() as CellIndex == cells.made {
            *cells = Cells::default();
        }
    }

    /// Counts the listeners, with those whose owner's death has not been noticed yet.
    #[inline]
    pub fn len(&self) -> usize {
        self.contents.borrow().live
    }

    pub fn has_weak_owners(&self) -> bool {
        self.contents.borrow().weak > 0
    }

    /// Whether it has been pruned since the last of this many collections.
    pub fn is_pruned(&self, collections: Option<usize>) -> bool {
        collections.is_some() && self.contents.borrow().pruned_at == collections
    }

    /// Whether enough was added since the last pruning to pay for another.
    pub fn is_due_for_pruning(&self) -> bool {
        let contents = self.contents.borrow();
        contents.live >= 2 * contents.pruned_to + FEW
    }

    pub fn note_pruned(&self, collections: Option<usize>) {
        let mut contents = self.contents.borrow_mut();
        (contents.pruned_to, contents.pruned_at) = (contents.live, collections);
    }

    pub fn get(&self, serial: Serial) -> Option<Listener> {
        self.contents.borrow_mut().entry(serial).map(|entry| entry.listener)
    }

    pub fn find(&self, identity: &ListenerKey) -> Option<Listener> {
        let serial = *self.contents.borrow().index.get(identity)?;
        self.get(serial)
    }

    /// Appends a listener, whose serial is the highest so far.
    pub(super) fn push(&self, serial: Serial, cell: CellIndex, (owner, callee): ListenerKey) {
        let mut contents = self.contents.borrow_mut();
        let is_method = matches!(callee, Callee::Method(_));
        contents.index.insert((owner, callee.clone()), serial);
        let listener = Listener { serial, cell, owner, is_method };
        contents.entries.push(Entry { listener, callee: Some(callee), function: None });
        contents.live += 1;
        contents.weak += usize::from(owner.is_weak());
    }

    /// Takes a listener out. Its cell is the caller's to free.
    pub(super) fn take(&self, serial: Serial) -> Option<(Listener, Callee)> {
        let mut contents = self.contents.borrow_mut();
        let entry = contents.entry(serial)?;
        let (listener, identity) = (entry.listener, (entry.listener.owner, entry.callee.take()?));
        entry.function = None;
        contents.unindex(&identity, serial);
        contents.live -= 1;
        contents.weak -= usize::from(listener.owner.is_weak());
        if contents.entries.len() > 2 * contents.live {
            contents.compact();
        }
        Some((listener, identity.1))
    }

    /// Gives a listener another cell, an owner of the same kind and perhaps another function, and
    /// returns its old cell. [`index`](Self::index) must follow.
    pub(super) fn retarget(
        &self,
        serial: Serial,
        cell: CellIndex,
        owner: Owner,
        function: Option<usize>,
    ) -> Option<CellIndex> {
        let mut contents = self.contents.borrow_mut();
        let entry = contents.entry(serial)?;
        let identity = (std::mem::replace(&mut entry.listener.owner, owner), entry.callee.clone()?);
        entry.callee = function.map(Callee::Function).or(entry.callee.take());
        entry.function = None;
        let old = std::mem::replace(&mut entry.listener.cell, cell);
        contents.unindex(&identity, serial);
        Some(old)
    }

    /// Makes the subscription of `repeat`, and those that stood for it, stand for `first`.
    pub fn merge(&self, repeat: Serial, first: Serial) {
        let merged = &mut self.contents.borrow_mut().merged;
        let earlier = merged.remove(&repeat).unwrap_or_default();
        merged.entry(first).or_default().extend(earlier.into_iter().chain([repeat]));
    }

    /// Forgets the subscriptions that stand for a listener besides its own, and counts them.
    pub fn forget_merged(&self, serial: Serial) -> usize {
        self.contents.borrow_mut().merged.remove(&serial).map_or(0, |all| all.len())
    }

    /// The listener that one which is gone was merged into.
    pub fn survivor_of(&self, serial: Serial) -> Option<Serial> {
        let contents = self.contents.borrow();
        contents.merged.iter().find(|(_, all)| all.contains(&serial)).map(|(&first, _)| first)
    }

    pub fn identity(&self, serial: Serial) -> Option<ListenerKey> {
        let mut contents = self.contents.borrow_mut();
        contents.entry(serial).and_then(|entry| Some((entry.listener.owner, entry.callee.clone()?)))
    }

    /// Makes this the listener that is found for an identity.
    pub fn index(&self, identity: ListenerKey, serial: Serial) {
        self.contents.borrow_mut().index.insert(identity, serial);
    }

    /// The listeners whose function or owning table has one of these addresses.
    pub fn listeners_at(&self, addresses: &AddressSet) -> Vec<Serial> {
        let mut found = Vec::new();
        for Entry { listener, callee, .. } in &self.contents.borrow().entries {
            if matches!(callee, Some(Callee::Function(it)) if addresses.contains(*it))
                || matches!(listener.owner, Owner::Table(it) if addresses.contains(it))
            {
                found.push(listener.serial);
            }
        }
        found
    }

    /// Starts a walk that leaves out whatever is added from now on.
    #[inline]
    pub fn cursor(&self) -> Cursor {
        let Contents { entries, compactions, .. } = &*self.contents.borrow();
        let last = entries.last().map_or(0, |entry| entry.listener.serial);
        Cursor { position: 0, compactions: *compactions, passed: 0, last }
    }

    #[inline(always)]
    pub fn next(&self, cursor: &mut Cursor) -> Option<Listener> {
        let Contents { entries, compactions, .. } = &*self.contents.borrow();
        if cursor.compactions != *compactions {
            cursor.position = entries.partition_point(|it| it.listener.serial <= cursor.passed);
            cursor.compactions = *compactions;
        }
        loop {
            let entry = cursor.peek(entries)?;
            cursor.pass(entry);
            if entry.callee.is_some() {
                return Some(entry.listener);
            }
        }
    }

    /// Notes the function of the listener that `cursor` has just passed, which is in its cell itself.
    pub(super) fn remember_function(&self, cursor: Cursor, function: Option<Peeked<'static>>) {
        self.contents.borrow_mut().entries[cursor.position - 1].function = function;
    }

    /// A shortcut to the next listener's function and owner, if it is right ahead and remembered.
    #[inline(always)]
    pub(super) fn next_remembered(
        &self,
        mut cursor: Cursor,
    ) -> Option<(Peeked<'static>, Owner, Cursor)> {
        let read = |Contents { entries, compactions, .. }: &Contents| {
            let entry = cursor.peek(entries).filter(|_| cursor.compactions == *compactions)?;
            cursor.pass(entry);
            Some((entry.function?, entry.listener.owner, cursor))
        };
        // SAFETY: `read` touches the contents alone.
        unsafe { read_unguarded(&self.contents, read) }
    }
}
