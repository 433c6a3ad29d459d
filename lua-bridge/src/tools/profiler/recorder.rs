//! Adds up samples by their stacks.

use rustc_hash::FxHashMap;

use super::report::{Place, Profile};
use crate::script::is_task;
use crate::tools::names::{ModuleNames, chunk_of, name_at_call, origin_of, stand_in_name};
use crate::vm::Lua;
use crate::vm::tools::sampling::{Entry, Sample};
use crate::vm::tools::{Origin, Record};

/// A stack keeps this many of its innermost entries.
const DEEPEST: usize = 128;

/// Past this many different stacks, a new one keeps only its innermost entries.
const MOST_STACKS: usize = 100_000;
const KEPT_WHEN_FULL: usize = 2;

#[derive(PartialEq, Eq, Hash)]
enum Function {
    Unnamed(Origin),
    Host(String),
    /// Such as the collector.
    Mark(&'static str),
}

/// What is known of a function from its first sample.
#[derive(Default)]
struct Notes {
    number: u32,
    name_at_call: Option<String>,
    chunk: String,
}

/// A function's number, and its line or 0.
type Step = (u32, u32);

#[derive(Default)]
pub struct Recorder {
    functions: FxHashMap<Function, Notes>,
    /// Innermost first.
    stacks: FxHashMap<Vec<Step>, u64>,
    /// Within one sample: the Lua functions met so far, by the address of their source and first
    /// line.
    recent: FxHashMap<(usize, i32), u32>,
}

impl Recorder {
    /// Leaves out what the host has spent outside any script, as between two frames.
    pub fn record(&mut self, lua: &Lua, sample: &Sample, spent: u64) {
        let (mut stack, mut is_for_script) = (Vec::new(), false);
        let (mut entries, mut is_resuming) = (sample.entries(), false);
        self.recent.clear();
        for entry in entries.by_ref().take(DEEPEST) {
            let was_resuming =
                std::mem::replace(&mut is_resuming, matches!(entry, Entry::Coroutine(_)));
            stack.push(match entry {
                Entry::Call(mut call) if call.native_code().is_some() => {
                    (self.native(lua, &mut call, was_resuming), 0)
                }
                Entry::Call(mut call) => {
                    is_for_script = true;
                    self.script(&mut call)
                }
                Entry::Leaf(name) => {
                    self.step(name.map_or(Function::Mark("[host]"), Function::Host))
                }
                Entry::Collector => {
                    is_for_script = true;
                    self.step(Function::Mark("[collector]"))
                }
                Entry::Coroutine(at) if is_task(lua, at) => self.step(Function::Mark("[task]")),
                Entry::Coroutine(_) => self.step(Function::Mark("[coroutine]")),
            });
        }
        if !is_for_script {
            return;
        }
        if stack.len() == DEEPEST && entries.next().is_some() {
            stack.push(self.step(Function::Mark("[more calls]")));
        }
        if self.stacks.len() >= MOST_STACKS && !self.stacks.contains_key(&stack) {
            stack.truncate(KEPT_WHEN_FULL);
            stack.push(self.step(Function::Mark("[more calls]")));
        }
        *self.stacks.entry(stack).or_default() += spent;
    }

    fn step(&mut self, function: Function) -> Step {
        let number = self.functions.len() as u32;
        (self.functions.entry(function).or_insert(Notes { number, ..Notes::default() }).number, 0)
    }

    fn notes_on(&mut self, call: &mut Record) -> &mut Notes {
        let number = self.functions.len() as u32;
        let notes = self.functions.entry(Function::Unnamed(origin_of(call)));
        notes.or_insert_with(|| Notes {
            number,
            name_at_call: name_at_call(call),
            chunk: chunk_of(call),
        })
    }

    fn native(&mut self, lua: &Lua, call: &mut Record, is_resuming: bool) -> u32 {
        if let Some(name) = call.host_name(lua) {
            return self.step(Function::Host(name)).0;
        }
        let notes = self.notes_on(call);
        // All functions that `coroutine.wrap` makes share their code, so none may give it its name.
        if let Some(name) = notes.name_at_call.as_mut().filter(|_| is_resuming) {
            "coroutine.wrap".clone_into(name);
        }
        notes.number
    }

    fn script(&mut self, call: &mut Record) -> Step {
        let key = (call.fill(c"Sl").source.addr(), call.linedefined);
        let number = self.recent.get(&key).copied().unwrap_or_else(|| self.notes_on(call).number);
        self.recent.insert(key, number);
        (number, call.currentline.max(0) as u32)
    }

    pub fn finish(self, names: &ModuleNames, unit: &'static str) -> Profile {
        let known = self.functions.iter().map(|(it, notes)| (notes.number, show(it, notes, names)));
        let known: FxHashMap<_, _> = known.collect();
        let place = |&(number, line): &Step| Some(Place { line, ..known[&number].clone()? });
        let stacks = self.stacks.iter();
        Profile::new(
            stacks.map(|(it, &spent)| (it.iter().rev().filter_map(place).collect(), spent)),
            unit,
        )
    }
}

/// `None` for a C function with no name at all, which is the bridge's own.
fn show(function: &Function, notes: &Notes, names: &ModuleNames) -> Option<Place> {
    let name = |origin| names.get(origin).or(notes.name_at_call.as_deref());
    Some(match function {
        Function::Mark(mark) => Place::new(mark, None),
        Function::Host(name) => Place::new(&format!("{name} [host]"), None),
        Function::Unnamed(origin @ Origin::Native(_)) => {
            Place::new(&format!("{} [C]", name(origin)?), None)
        }
        Function::Unnamed(origin @ Origin::Script(_, first_line)) => {
            let name = name(origin).filter(|_| *first_line > 0);
            Place::new(name.unwrap_or(&stand_in_name(*first_line)), Some(&notes.chunk))
        }
    })
}
