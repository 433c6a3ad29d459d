//! The order and the index of one delegate's listeners. Nothing here touches Lua.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::object::Obj;
use crate::script::events::member::Role;
use crate::script::owner::Owner;
use crate::value::Key;
use crate::vm::{AddressSet, Peeked, read_unguarded};

/// Numbers an `Env`'s listeners in the order that they were added, from 1. None is used twice.
pub(super) type Serial = u64;

/// Numbers the cells of one object, from 1.
pub(super) type CellIndex = i64;

/// Below this many listeners, pruning or shrinking is not worth a pass.
const FEW: usize = 8;

/// What a listener calls.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    /// The function at this address.
    Function(usize),
    /// Whatever the owner has under this name at the time.
    Method(Rc<[u8]>),
}

/// Two listeners with equal keys are the same listener.
pub(super) type ListenerKey = (Owner, Callee);

/// The memory that a listener takes outside Lua's heap.
pub(super) fn bytes_of(callee: &Callee) -> usize {
    let name = if let Callee::Method(name) = callee { name.len() } else { 0 };
    size_of::<Entry>() + size_of::<(ListenerKey, Serial)>() + name
}

/// What it takes to call a listener.
#[derive(Clone, Copy)]
pub(super) struct Listener {
    pub serial: Serial,
    pub cell: CellIndex,
    pub owner: Owner,
    pub is_method: bool,
}

struct Entry {
    listener: Listener,
    /// `None` once it is removed.
    callee: Option<Callee>,
    /// The function in the listener's cell, once a broadcast has read it. Only the cell holds it.
    function: Option<Peeked<'static>>,
}

/// A position in a list, which stays right however the list changes.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    position: usize,
    /// If the list's own count differs, `position` is stale and is found again from `passed`.
    compactions: u64,
    /// The last listener that was visited.
    passed: Serial,
    /// The last listener to visit.
    last: Serial,
}

impl Cursor {
    #[cfg_attr(optimized, inline(always))]
    pub fn is_done(&self) -> bool {
        self.passed == self.last
    }

    #[cfg_attr(optimized, inline(always))]
    fn peek<'a>(&self, entries: &'a [Entry]) -> Option<&'a Entry> {
        entries.get(self.position).filter(|entry| entry.listener.serial <= self.last)
    }

    #[cfg_attr(optimized, inline(always))]
    fn pass(&mut self, entry: &Entry) {
        (self.position, self.passed) = (self.position + 1, entry.listener.serial);
    }
}

/// Which cells of an object are in use.
#[derive(Default)]
struct Cells {
    made: CellIndex,
    free: Vec<CellIndex>,
}

#[derive(Default)]
struct Contents {
    /// In the order of their serials. Most delegates have one, so that one is inline.
    entries: SmallVec<[Entry; 1]>,
    index: FxHashMap<ListenerKey, Serial>,
    /// For a listener, those that reloads have merged into it.
    merged: FxHashMap<Serial, Vec<Serial>>,
    live: usize,
    /// How many of the live ones have a weak owner.
    weak: usize,
    /// What `live` was after the last pruning.
    pruned_to: usize,
    /// How many collections Lua had run by then, if that is known.
    pruned_at: Option<usize>,
    compactions: u64,
}

impl Contents {
    fn entry(&mut self, serial: Serial) -> Option<&mut Entry> {
        let position = self.entries.binary_search_by_key(&serial, |it| it.listener.serial).ok()?;
        Some(&mut self.entries[position]).filter(|entry| entry.callee.is_some())
    }

    fn unindex(&mut self, key: &ListenerKey, serial: Serial) {
        if self.index.get(key) == Some(&serial) {
            self.index.remove(key);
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
pub(super) struct List {
    pub object: Obj,
    pub name: Key,
    /// The number of that key.
    pub number: u32,
    pub role: Role,
    /// Shared by all lists of the object.
    cells: Rc<RefCell<Cells>>,
    contents: RefCell<Contents>,
}

impl List {
    pub fn new(object: Obj, name: &Key, role: Role, sibling: Option<&List>) -> Self {
        let cells = sibling.map(|list| list.cells.clone()).unwrap_or_default();
        let (number, name) = (name.number(), name.clone());
        Self { object, name, number, role, cells, contents: RefCell::default() }
    }

    pub fn reserve_cell(&self) -> CellIndex {
        let mut cells = self.cells.borrow_mut();
        cells.free.pop().unwrap_or_else(|| {
            cells.made += 1;
            cells.made
        })
    }

    pub fn return_cell(&self, cell: CellIndex) {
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

    /// Whether Lua has run no collection since the last pruning.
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

    pub fn key_of(&self, serial: Serial) -> Option<ListenerKey> {
        let mut contents = self.contents.borrow_mut();
        contents.entry(serial).and_then(|entry| Some((entry.listener.owner, entry.callee.clone()?)))
    }

    pub fn find(&self, key: &ListenerKey) -> Option<Listener> {
        let serial = *self.contents.borrow().index.get(key)?;
        self.get(serial)
    }

    /// Appends a listener, whose serial is the highest so far.
    pub fn push(&self, serial: Serial, cell: CellIndex, (owner, callee): ListenerKey) {
        let mut contents = self.contents.borrow_mut();
        let is_method = matches!(callee, Callee::Method(_));
        contents.index.insert((owner, callee.clone()), serial);
        let listener = Listener { serial, cell, owner, is_method };
        contents.entries.push(Entry { listener, callee: Some(callee), function: None });
        contents.live += 1;
        contents.weak += usize::from(owner.is_weak());
    }

    /// Takes a listener out. The caller frees its cell, and refunds the bytes that this returns.
    pub fn take(&self, serial: Serial) -> Option<(Listener, usize)> {
        let mut contents = self.contents.borrow_mut();
        let entry = contents.entry(serial)?;
        let (listener, key) = (entry.listener, (entry.listener.owner, entry.callee.take()?));
        entry.function = None;
        contents.unindex(&key, serial);
        contents.live -= 1;
        contents.weak -= usize::from(listener.owner.is_weak());
        if contents.entries.len() > 2 * contents.live {
            contents.compact();
        }
        let merged = contents.merged.remove(&serial).unwrap_or_default();
        Some((listener, bytes_of(&key.1) + merged.len() * size_of::<Serial>()))
    }

    /// Gives a listener another cell, an owner of the same kind and perhaps another function, and
    /// returns its old cell. [`index`](Self::index) must follow.
    pub fn retarget(
        &self,
        serial: Serial,
        cell: CellIndex,
        owner: Owner,
        function: Option<usize>,
    ) -> Option<CellIndex> {
        let mut contents = self.contents.borrow_mut();
        let entry = contents.entry(serial)?;
        let key = (std::mem::replace(&mut entry.listener.owner, owner), entry.callee.clone()?);
        entry.callee = function.map(Callee::Function).or(entry.callee.take());
        entry.function = None;
        let old = std::mem::replace(&mut entry.listener.cell, cell);
        contents.unindex(&key, serial);
        Some(old)
    }

    /// Makes every subscription that cancels `repeat` cancel `first` instead.
    pub fn merge(&self, repeat: Serial, first: Serial) {
        let merged = &mut self.contents.borrow_mut().merged;
        let earlier = merged.remove(&repeat).unwrap_or_default();
        merged.entry(first).or_default().extend(earlier.into_iter().chain([repeat]));
    }

    /// The listener that a removed one was merged into.
    pub fn survivor_of(&self, serial: Serial) -> Option<Serial> {
        let contents = self.contents.borrow();
        contents.merged.iter().find(|(_, all)| all.contains(&serial)).map(|(&first, _)| first)
    }

    /// Makes this the listener that is found for a key.
    pub fn index(&self, key: ListenerKey, serial: Serial) {
        self.contents.borrow_mut().index.insert(key, serial);
    }

    /// The listeners whose function or owning table has one of these addresses.
    pub fn listeners_at(&self, addresses: &AddressSet) -> Vec<Serial> {
        let is_wanted = |Entry { listener, callee, .. }: &&Entry| {
            matches!(callee, Some(Callee::Function(it)) if addresses.contains(*it))
                || matches!(listener.owner, Owner::Table(it) if addresses.contains(it))
        };
        let contents = self.contents.borrow();
        contents.entries.iter().filter(is_wanted).map(|entry| entry.listener.serial).collect()
    }

    /// Walks the listeners that it has now. The list may change meanwhile.
    pub fn iter(&self) -> impl Iterator<Item = Listener> {
        let mut cursor = self.cursor();
        std::iter::from_fn(move || self.next(&mut cursor))
    }

    /// Starts a walk that leaves out whatever is added from now on.
    #[inline]
    pub fn cursor(&self) -> Cursor {
        let Contents { entries, compactions, .. } = &*self.contents.borrow();
        let last = entries.last().map_or(0, |entry| entry.listener.serial);
        Cursor { position: 0, compactions: *compactions, passed: 0, last }
    }

    #[cfg_attr(optimized, inline(always))]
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

    /// Notes the function of the listener that `cursor` has just passed, whose cell holds it
    /// directly.
    pub fn remember_function(&self, cursor: Cursor, function: Option<Peeked<'static>>) {
        self.contents.borrow_mut().entries[cursor.position - 1].function = function;
    }

    /// A shortcut to the function and owner of the very next entry, if its function is remembered.
    #[cfg_attr(optimized, inline(always))]
    pub fn next_remembered(&self, mut cursor: Cursor) -> Option<(Peeked<'static>, Owner, Cursor)> {
        let read = |Contents { entries, compactions, .. }: &Contents| {
            let entry = cursor.peek(entries).filter(|_| cursor.compactions == *compactions)?;
            cursor.pass(entry);
            Some((entry.function?, entry.listener.owner, cursor))
        };
        // SAFETY: `read` captures only the cursor, so it cannot borrow `contents` again.
        unsafe { read_unguarded(&self.contents, read) }
    }
}
