//! The host's errors as an [`Error`].
//!
//! `Error` is a standard error itself, so Rust allows no conversion from every standard error. An
//! exported function needs none. For `?` in a closure, the usual errors are listed here.

use std::any::Any;
use std::error::Error as StdError;
use std::io;

use super::{Error, ErrorKind};

pub(crate) type BoxedError = Box<dyn StdError + Send + Sync>;

impl Error {
    /// Like [`Error::host`], but an `Error` stays as it is, so that a script's passes through.
    #[cold]
    pub(crate) fn from_any(error: impl Into<BoxedError> + 'static) -> Self {
        fn take<T: 'static>(slot: &mut dyn Any) -> Option<T> {
            slot.downcast_mut::<Option<T>>()?.take()
        }
        let mut slot = Some(error);
        #[cfg(feature = "anyhow")]
        if let Some(error) = take::<anyhow::Error>(&mut slot) {
            return error.into();
        }
        take(&mut slot).or_else(|| Some(slot?.into().into())).expect("only one of them takes it")
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let mut error = Self::host(error);
        error.0.kind = ErrorKind::Io;
        error
    }
}

impl From<BoxedError> for Error {
    fn from(error: BoxedError) -> Self {
        match error.downcast::<Self>().map_err(|other| other.downcast::<io::Error>()) {
            Ok(ours) => *ours,
            Err(Ok(io)) => Self::from(*io),
            Err(Err(other)) => Self::host(other),
        }
    }
}

/// An `Error` can go to any thread. So unless this holds one or an `io::Error`, `source()` has only
/// its text.
impl From<Box<dyn StdError>> for Error {
    fn from(error: Box<dyn StdError>) -> Self {
        match error.downcast::<Self>().map_err(|other| other.downcast::<io::Error>()) {
            Ok(ours) => *ours,
            Err(Ok(io)) => Self::from(*io),
            Err(Err(other)) => Self::host(other.to_string()),
        }
    }
}

/// The message has each context and the cause, as `{:#}` shows them.
#[cfg(feature = "anyhow")]
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        // Any other way to a box hides the type from `downcast_ref`.
        let boxed = error.reallocate_into_boxed_dyn_error_without_backtrace();
        let is_ours = boxed.is::<Self>();
        let mut error = Self::from(boxed);
        if !is_ours {
            error.0.message = message.into();
        }
        error
    }
}

macro_rules! host_errors {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Error {
            fn from(error: $ty) -> Self {
                Self::host(error)
            }
        }
    )*};
}

host_errors!(
    &str,
    String,
    std::array::TryFromSliceError,
    std::char::CharTryFromError,
    std::char::ParseCharError,
    std::env::VarError,
    std::ffi::NulError,
    std::fmt::Error,
    std::net::AddrParseError,
    std::num::ParseFloatError,
    std::num::ParseIntError,
    std::num::TryFromIntError,
    std::str::ParseBoolError,
    std::str::Utf8Error,
    std::string::FromUtf8Error,
    std::time::SystemTimeError,
    std::time::TryFromFloatSecsError
);
