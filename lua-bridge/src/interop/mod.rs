//! Optional integrations with other crates.
