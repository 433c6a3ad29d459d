//! Saves of one value, and of all that scripts have attached to the host's objects.
//!
//! `docs/save-format.md` describes the bytes. A released format must be read for ever.
//!
//! Each file uses only those before it: `format`, `ids`, `names`, `data`, `writer`, `reader`,
//! `save`, `restore`.

mod data;
mod format;
pub(super) mod ids;
mod names;
mod reader;
pub(super) mod restore;
pub(super) mod save;
mod writer;
