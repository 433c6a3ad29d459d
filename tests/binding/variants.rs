//! Newtypes, and enums with data.
