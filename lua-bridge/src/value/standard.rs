//! Conversions of the standard library's types.
