//! A report of what Lua holds of the host's objects.

use std::collections::BTreeMap;
use std::fmt;

use super::access::{class_meta, handle_of};
use crate::object::{object_state, object_table};
use crate::vm::Lua;

/// What Lua holds of the host's objects. Its `Display` form is a short table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeakReport {
    /// Each class that has live objects, by name.
    pub classes: Vec<ClassUsage>,
    /// Each place that has pinned objects, by class.
    pub pins: Vec<PinSite>,
}

impl fmt::Display for LeakReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ClassUsage { class, live, bound, referenced, pinned } in &self.classes {
            write!(f, "{class}: {live} live, {bound} bound, ")?;
            writeln!(f, "{referenced} referenced, {pinned} pinned")?;
            for pin in self.pins.iter().filter(|pin| pin.class == *class) {
                writeln!(f, "  {} pinned at {}", pin.count, pin.place)?;
            }
        }
        Ok(())
    }
}

/// The objects of one class, in a [`LeakReport`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassUsage {
    /// The name of the class.
    pub class: String,
    /// How many the `Env` knows.
    pub live: usize,
    /// How many are bound to a module.
    pub bound: usize,
    /// How many [`Lua::referenced`] lists.
    pub referenced: usize,
    /// How many have a pin.
    pub pinned: usize,
}

/// The pins that one line made on objects of one class, in a [`LeakReport`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PinSite {
    /// The name of the class.
    pub class: String,
    /// Such as `Guard.lua:9`.
    pub place: String,
    /// How many of them have not ended.
    pub count: usize,
}

impl Lua {
    /// Says what is pinned, bound or referenced, by class, and which line made each pin.
    pub fn leak_report(&self) -> LeakReport {
        let class_name = |object| class_meta(self, object).ok().map(|class| class.name.clone());
        let mut classes = BTreeMap::<String, ClassUsage>::new();
        for (id, kind, record) in object_table(self).borrow().iter() {
            let Some(class) = class_name(handle_of(self, id, kind)) else { continue };
            let unused = ClassUsage { class: class.clone(), ..ClassUsage::default() };
            let usage = classes.entry(class).or_insert(unused);
            usage.live += 1;
            usage.bound += usize::from(record.binding.is_some());
            usage.referenced += usize::from(record.is_referenced());
            usage.pinned += usize::from(record.pins > 0);
        }
        let mut sites = BTreeMap::new();
        for (_, (object, place)) in object_state(self).pins.live.borrow().iter() {
            if let Some(class) = class_name(*object) {
                *sites.entry((class, place.clone())).or_default() += 1;
            }
        }
        let pins = sites.into_iter().map(|((class, place), count)| PinSite { class, place, count });
        LeakReport { classes: classes.into_values().collect(), pins: pins.collect() }
    }
}
