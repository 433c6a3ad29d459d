//! A finished profile, and its three forms.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::sync::Arc;

use inferno::flamegraph;

use crate::error::{Error, Result};

/// How many functions and lines the table has.
const ROWS: usize = 10;

/// A function, and for a Lua function the line that it is at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub function: Arc<str>,
    pub chunk: Option<Arc<str>>,
    /// 0 if there is none.
    pub line: u32,
}

impl Place {
    /// Scripts choose these names, so what has a meaning in folded stacks is replaced.
    pub fn new(function: &str, chunk: Option<&str>) -> Self {
        let plain =
            |text: &str| text.replace(|it: char| it.is_control() || ";#".contains(it), "_").into();
        Self { function: plain(function), chunk: chunk.map(plain), line: 0 }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.chunk, self.line) {
            (None, _) => write!(f, "{}", self.function),
            (Some(chunk), 0) => write!(f, "{} ({chunk})", self.function),
            (Some(chunk), line) => write!(f, "{} ({chunk}:{line})", self.function),
        }
    }
}

/// What [`Lua::stop_profiler`](crate::Lua::stop_profiler) gives. It displays as a short table of
/// the functions and lines that have spent the most.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Outermost first.
    stacks: BTreeMap<Vec<Place>, u64>,
    unit: &'static str,
}

impl Profile {
    pub(super) fn new(all: impl Iterator<Item = (Vec<Place>, u64)>, unit: &'static str) -> Self {
        let mut stacks = BTreeMap::new();
        all.for_each(|(stack, spent)| *stacks.entry(stack).or_default() += spent);
        Self { stacks, unit }
    }

    /// All samples, or all bytes.
    pub fn total(&self) -> u64 {
        self.stacks.values().sum()
    }

    /// A line for each stack, such as `Guard.Tick (Guard.lua:7);Actor.Attack [host] 12`. Most tools
    /// for profiles read this.
    pub fn folded(&self) -> String {
        let mut text = String::new();
        for (stack, spent) in &self.stacks {
            let places: Vec<_> = stack.iter().map(Place::to_string).collect();
            _ = writeln!(text, "{} {spent}", places.join(";"));
        }
        text
    }

    /// A flame graph in SVG, which a browser can zoom and search.
    ///
    /// # Errors
    /// If nothing was recorded.
    pub fn flame_graph(&self) -> Result<String> {
        if self.stacks.is_empty() {
            return Err(Error::usage(format!(
                "the profile has no {}, so there is nothing to draw",
                self.unit
            )));
        }
        let (mut options, mut image) = (flamegraph::Options::default(), Vec::new());
        (options.title, options.count_name) =
            (format!("Lua: {} {}", self.total(), self.unit), self.unit.into());
        (options.deterministic, options.text_truncate_direction) =
            (true, flamegraph::TextTruncateDirection::Right);
        flamegraph::from_lines(&mut options, self.folded().lines(), &mut image)?;
        Ok(String::from_utf8_lossy(&image).into_owned())
    }
}

/// The rows that have spent the most.
fn largest<T>(all: BTreeMap<Place, T>, spent: impl Fn(&T) -> u64) -> Vec<(Place, T)> {
    let mut rows: Vec<_> = all.into_iter().filter(|row| spent(&row.1) > 0).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(spent(&row.1)));
    rows.truncate(ROWS);
    rows
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut functions, mut lines) = (BTreeMap::<Place, (u64, u64)>::new(), BTreeMap::new());
        for (stack, &spent) in &self.stacks {
            let function = |place: &Place| Place { line: 0, ..place.clone() };
            // A function that recurses counts once.
            for place in stack.iter().map(function).collect::<BTreeSet<_>>() {
                functions.entry(place).or_default().1 += spent;
            }
            if let Some(innermost) = stack.last() {
                functions.entry(function(innermost)).or_default().0 += spent;
            }
            if let Some(line) = stack.iter().rfind(|place| place.line > 0) {
                *lines.entry(line.clone()).or_default() += spent;
            }
        }
        let total = self.total();
        let share = |spent: u64| spent as f64 * 100.0 / total as f64;
        writeln!(f, "{total} {}\n\n  self   total  function", self.unit)?;
        for (place, (own, all)) in largest(functions, |spent| spent.0) {
            writeln!(f, "{:5.1}%  {:5.1}%  {place}", share(own), share(all))?;
        }
        writeln!(f, "\n  self  line, with the host functions that it calls")?;
        largest(lines, |&spent| spent)
            .iter()
            .try_for_each(|(place, spent)| writeln!(f, "{:5.1}%  {place}", share(*spent)))
    }
}
