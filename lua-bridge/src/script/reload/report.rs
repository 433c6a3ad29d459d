//! What a reload did.

use std::fmt;

use crate::error::Result;
use crate::value::Push;
use crate::vm::Lua;

/// What a reload did. Each list is sorted, and names fields as `Step` or `limits.speed` and
/// file-level locals as `local steps`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReloadReport {
    /// The module's name.
    pub module: String,
    /// Functions and data that the last load did not have.
    pub added: Vec<String>,
    /// Functions that now run this load's code, whether or not their text was edited.
    pub replaced: Vec<String>,
    /// Functions and data that this load no longer has.
    pub removed: Vec<String>,
    /// Data that took this load's value, because that differs from the last load's.
    pub changed: Vec<String>,
    /// Data that kept a running value other than the one in the source.
    pub kept: Vec<String>,
}

impl ReloadReport {
    fn lists(&self) -> [(&'static str, &[String]); 5] {
        [
            ("added", &self.added),
            ("replaced", &self.replaced),
            ("removed", &self.removed),
            ("changed", &self.changed),
            ("kept", &self.kept),
        ]
    }

    pub(super) fn sort(&mut self) {
        let Self { module: _, added, replaced, removed, changed, kept } = self;
        for names in [added, replaced, removed, changed, kept] {
            names.sort_unstable();
            names.dedup();
        }
    }

    /// Pushes the table that `Bridge.Reload` returns.
    pub(crate) fn push_as_table(&self, lua: &mut Lua) -> Result<()> {
        let table = lua.push_table(0, 5)?;
        self.lists().into_iter().try_for_each(|(label, names)| {
            names.to_vec().push_onto(lua)?;
            lua.raw_set_field(table, label)
        })
    }
}

/// One line, such as `reloaded Guard: replaced Step; changed local SPEED`.
impl fmt::Display for ReloadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        write!(f, "reloaded {}", self.module)?;
        let mut separator = ':';
        for (label, names) in self.lists().into_iter().filter(|(_, names)| !names.is_empty()) {
            let (shown, rest) = names.split_at(names.len().min(SHOWN));
            write!(f, "{separator} {label} {}", shown.join(", "))?;
            if !rest.is_empty() {
                write!(f, " and {} more", rest.len())?;
            }
            separator = ';';
        }
        Ok(())
    }
}
