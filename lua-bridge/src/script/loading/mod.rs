//! Finds and loads modules.
//!
//! Each file uses only those before it: `package`, `sources`, `defined`, `require`, `quote`,
//! `running`.

pub(super) mod defined;
pub(super) mod package;
pub(super) mod quote;
pub(super) mod require;
pub(super) mod running;
pub(super) mod sources;
