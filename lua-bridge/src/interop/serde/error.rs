//! serde's errors, in the words of the other conversions.

use std::fmt::Display;

use serde::de::{Expected, Unexpected};

use crate::error::Error;

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::conversion(message.to_string())
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::conversion(message.to_string())
    }

    fn invalid_type(got: Unexpected, expected: &dyn Expected) -> Self {
        match got {
            Unexpected::Unit => Self::expected(expected, "nil"),
            Unexpected::Seq => Self::expected(expected, "array"),
            Unexpected::Str(_) | Unexpected::Bytes(_) => Self::expected(expected, "string"),
            _ => Self::expected(expected, got),
        }
    }

    fn invalid_value(got: Unexpected, expected: &dyn Expected) -> Self {
        Self::expected(expected, got)
    }

    fn invalid_length(got: usize, expected: &dyn Expected) -> Self {
        Self::expected(expected, format_args!("{got} elements"))
    }

    fn unknown_variant(name: &str, _: &'static [&'static str]) -> Self {
        Self::unknown("variant", name.as_bytes())
    }

    fn unknown_field(name: &str, _: &'static [&'static str]) -> Self {
        Self::unknown("field", name.as_bytes())
    }

    fn missing_field(name: &'static str) -> Self {
        Self::conversion("the field is missing").in_field(name)
    }
}
