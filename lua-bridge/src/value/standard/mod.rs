//! Conversions of the standard library's types that stand for a number or a string.

mod numbers;
mod strings;

pub(super) use self::strings::{as_c_str, as_os_str, as_path};
