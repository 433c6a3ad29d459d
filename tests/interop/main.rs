//! The integrations with other crates.

mod serde;
