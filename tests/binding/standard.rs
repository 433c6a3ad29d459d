//! The types of the standard library.
