//! Decides which tables, functions and locals of two loads are versions of each other.
//!
//! Two objects are versions if they stand under the same key or in the same local. Where sharing
//! makes that ambiguous, as when `current = easy` becomes `current = hard`, the places whose
//! objects are least shared decide first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::item::{Address, Item, Text};
use super::snapshot::{Local, Snapshot};
use crate::error::Result;
use crate::vm::Lua;

/// Paths and the names in them are cut at this length, so that deep data takes linear time.
const LONGEST: usize = 120;

#[derive(Default)]
pub(super) struct Pairing {
    /// From a table of this load to the running one that takes its place, and its path.
    pub tables: FxHashMap<Address, (Address, String)>,
    /// From a function of the last load to its new version.
    pub functions: FxHashMap<Address, Address>,
    /// From the position of a local of this load to that of the last load's.
    pub locals: FxHashMap<usize, usize>,
    /// The positions of the locals with no pair: the last load's, and this one's.
    pub removed_locals: FxHashSet<usize>,
    pub added_locals: FxHashSet<usize>,
}

impl Pairing {
    /// Pairs in rounds, the surest first: the module and the global functions, the listeners, then
    /// the other globals.
    pub fn new(lua: &Lua, last: &Snapshot, new: &Snapshot) -> Result<Self> {
        let mut matcher = Matcher::new(last, new);
        if let (Some(last_root), Some(new_root)) = (last.root(), new.root()) {
            matcher.pair_tables(last_root, new_root, String::new());
        }
        for (name, value) in &new.globals {
            if let (Some(old), Item::Function(_)) = (last.globals.get(name), value) {
                matcher.propose(old, value, String::new);
            }
        }
        matcher.decide_all(lua)?;
        for (name, listener) in &new.listeners {
            if let Some(old) = last.listeners.get(name) {
                matcher.propose(old, listener, String::new);
            }
        }
        matcher.decide_all(lua)?;
        for (name, value) in &new.globals {
            if let Some(old) = last.globals.get(name).filter(|&old| old != value) {
                matcher.propose(old, value, || entry_path("_G", name));
            }
        }
        matcher.decide_all(lua)?;
        // A running table that this load only passed on is its own version, if it has no other.
        for (name, value) in &new.globals {
            if value.address().is_some_and(|table| last.tables.contains_key(&table)) {
                matcher.propose(value, value, || entry_path("_G", name));
            }
        }
        matcher.decide_all(lua)?;
        for (old, new) in matcher.second_choices {
            matcher.pairing.functions.entry(old).or_insert(new);
        }
        Ok(matcher.pairing)
    }

    /// What stands for a value of this load in the running module.
    pub fn running(&self, item: &Item) -> Item {
        match item.address().and_then(|address| self.tables.get(&address)) {
            Some(&(table, _)) => Item::Table(table),
            None => item.clone(),
        }
    }

    pub fn new_version(&self, function: &Item) -> Option<Item> {
        self.functions.get(&function.address()?).copied().map(Item::Function)
    }
}

/// Proposes pairs of objects, and decides the least shared first.
struct Matcher<'a> {
    last: &'a Snapshot,
    new: &'a Snapshot,
    pairing: Pairing,
    /// How many places hold each object.
    uses: FxHashMap<Address, usize>,
    /// How many places hold the pair, its path, and its old and new object.
    proposals: BinaryHeap<Reverse<(usize, String, Address, Address)>>,
    /// The objects that have a pair.
    taken: FxHashSet<Address>,
    /// For old functions whose successor replaces another one too.
    second_choices: FxHashMap<Address, Address>,
    /// For a table that is a key, the tables whose entries wait for it to be paired.
    waiting: FxHashMap<Address, Vec<Address>>,
}

impl<'a> Matcher<'a> {
    fn new(last: &'a Snapshot, new: &'a Snapshot) -> Self {
        let mut uses = FxHashMap::default();
        let places = [last, new].map(|load| load.contents().chain(load.globals.values()));
        for address in places.into_iter().flatten().filter_map(Item::address) {
            *uses.entry(address).or_default() += 1;
        }
        let (removed_locals, added_locals) =
            (matchable_locals(last, new), matchable_locals(new, last));
        Self {
            last,
            new,
            uses,
            pairing: Pairing { removed_locals, added_locals, ..Pairing::default() },
            proposals: BinaryHeap::new(),
            taken: FxHashSet::default(),
            second_choices: FxHashMap::default(),
            waiting: FxHashMap::default(),
        }
    }

    fn decide_all(&mut self, lua: &Lua) -> Result<()> {
        self.pair_locals_by_name();
        while !self.proposals.is_empty() {
            while let Some(Reverse((_, path, old, new))) = self.proposals.pop() {
                lua.check_time()?;
                self.decide(old, new, path);
            }
            self.pair_locals_by_name();
        }
        Ok(())
    }

    fn propose(&mut self, old: &Item, new: &Item, path: impl FnOnce() -> String) {
        let (Some(old), Some(new)) = (old.address(), new.address()) else { return };
        // Two running tables never become one.
        if old != new && self.last.tables.contains_key(&new) {
            return;
        }
        if self.last.tables.contains_key(&old) && self.new.tables.contains_key(&new)
            || self.last.functions.contains_key(&old) && self.new.functions.contains_key(&new)
        {
            let sharing = [old, new].iter().filter_map(|address| self.uses.get(address)).sum();
            self.proposals.push(Reverse((sharing, path(), old, new)));
        }
    }

    fn take(&mut self, old: Address, new: Address) -> bool {
        let are_free = !self.taken.contains(&old) && !self.taken.contains(&new);
        if are_free {
            self.taken.extend([old, new]);
        }
        are_free
    }

    fn decide(&mut self, old: Address, new: Address, path: String) {
        if self.new.tables.contains_key(&new) {
            self.pair_tables(old, new, path);
        } else if self.take(old, new) {
            self.pairing.functions.insert(old, new);
            // This tells apart locals of one name, in different blocks or closures.
            let (last_load, new_load) = (self.last, self.new);
            for &position in &new_load.functions[&new] {
                let name = &new_load.locals[position].name;
                let mut old_locals = last_load.functions[&old].iter();
                if let Some(&old) = old_locals.find(|&&old| last_load.locals[old].name == *name) {
                    self.pair_locals(old, position);
                }
            }
        } else {
            self.second_choices.entry(old).or_insert(new);
        }
    }

    fn pair_tables(&mut self, old: Address, new: Address, path: String) {
        if !self.take(old, new) {
            return;
        }
        self.pairing.tables.insert(new, (old, path));
        for table in self.waiting.remove(&new).unwrap_or_default() {
            self.propose_entry(table, &Item::Table(new));
        }
        let load = self.new;
        for (key, _) in load.tables[&new].iter().filter(|(_, value)| value.address().is_some()) {
            match key {
                Item::Table(key) if load.tables.contains_key(key) && !self.taken.contains(key) => {
                    self.waiting.entry(*key).or_default().push(new);
                }
                _ => self.propose_entry(new, key),
            }
        }
    }

    fn propose_entry(&mut self, table: Address, key: &Item) {
        let (last, new) = (self.last, self.new);
        let (old_table, path) = self.pairing.tables[&table].clone();
        if let Some(old) = last.tables[&old_table].get(&self.pairing.running(key)) {
            self.propose(old, &new.tables[&table][key], || entry_path(&path, key));
        }
    }

    fn pair_locals_by_name(&mut self) {
        let last = by_name(self.last, &self.pairing.removed_locals);
        for (name, new) in by_name(self.new, &self.pairing.added_locals) {
            if let (Some(&Some(old)), Some(new)) = (last.get(name), new) {
                self.pair_locals(old, new);
            }
        }
    }

    fn pair_locals(&mut self, old: usize, new: usize) {
        let Pairing { locals, removed_locals, added_locals, .. } = &mut self.pairing;
        if removed_locals.contains(&old) && added_locals.remove(&new) {
            removed_locals.remove(&old);
            locals.insert(new, old);
            let (old, new) = (&self.last.locals[old], &self.new.locals[new]);
            self.propose(&old.value, &new.value, || local_path(&new.name));
        }
    }
}

/// The positions of the locals that are to be matched with those of another load.
fn matchable_locals(load: &Snapshot, other: &Snapshot) -> FxHashSet<usize> {
    let in_both: FxHashSet<_> = other.locals.iter().map(|local| local.identity).collect();
    let is_matchable = |local: &Local| {
        // Old code keeps its environment, unless that is the module's own data.
        let is_data = *local.name != *b"_ENV"
            || local.value.address().is_some_and(|table| load.tables.contains_key(&table));
        local.is_own && is_data && !in_both.contains(&local.identity)
    };
    (0..load.locals.len()).filter(|&position| is_matchable(&load.locals[position])).collect()
}

/// For each name, the position of its local, unless several have that name.
fn by_name<'a>(
    load: &'a Snapshot,
    positions: &FxHashSet<usize>,
) -> FxHashMap<&'a Text, Option<usize>> {
    let mut names = FxHashMap::default();
    for &position in positions {
        let name = &load.locals[position].name;
        names.entry(name).and_modify(|only| *only = None).or_insert(Some(position));
    }
    names
}

/// How a report names an entry of the table with this path. The module's own path is empty.
pub(super) fn entry_path(table: &str, key: &Item) -> String {
    if table.len() > LONGEST {
        return format!("{}...", table.trim_end_matches('.'));
    }
    let dot = if table.is_empty() { "" } else { "." };
    match key {
        Item::String(name) => format!("{table}{dot}{}", shortened(name)),
        Item::Metatable => format!("{table}{dot}(metatable)"),
        Item::Integer(index) => format!("{table}[{index}]"),
        Item::Float(bits) => format!("{table}[{}]", f64::from_bits(*bits)),
        Item::Boolean(key) => format!("{table}[{key}]"),
        _ => format!("{table}[?]"),
    }
}

pub(super) fn local_path(name: &Text) -> String {
    format!("local {}", shortened(name))
}

fn shortened(name: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&name[..name.len().min(LONGEST)])
}
