//! A named operation, and the outcome that it must have.

use std::rc::Rc;

use lua_bridge::{Error, ErrorKind, Lua, Result};

use crate::scene::Scene;

pub type HostBody = fn(&mut Lua, &Scene) -> Result<String>;

#[derive(Clone, Copy)]
pub enum Body {
    Host(HostBody),
    /// Source that sees the scene's objects as `a`, `hero` and `dead`.
    Script(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// The `Debug` form of the result; for a script, of each of its results.
    Gives(&'static str),
    /// The kind of the error, and part of its message.
    Fails(ErrorKind, &'static str),
    /// It succeeds, and the error handler gets a message with this part.
    Reports(&'static str),
    /// The panic of [`boom`](crate::probes::boom) reaches the caller.
    Panics,
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    pub body: Body,
    pub expected: Expected,
    pub sandboxed: bool,
    /// Running out of memory in it is a stop, which also ends the call that measures it.
    pub stops_if_starved: bool,
}

impl std::fmt::Debug for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.name, if self.sandboxed { " (sandboxed)" } else { "" })
    }
}

/// What happened. Errors are copied, since one may hold a ref to its value.
#[derive(Debug)]
pub enum Outcome {
    Value(String),
    Failure(ErrorKind, String),
    Panic(Option<&'static str>),
}

impl Outcome {
    pub fn of(result: std::thread::Result<Result<String, Error>>) -> Self {
        match result {
            Ok(Ok(value)) => Self::Value(value),
            Ok(Err(error)) => Self::Failure(error.kind(), error.to_string()),
            Err(panic) => Self::Panic(panic.downcast_ref().copied()),
        }
    }

    pub fn is(&self, expected: Expected, reports: &[Rc<str>]) -> bool {
        match (self, expected, reports) {
            (Self::Value(got), Expected::Gives(value), []) => got == value,
            (Self::Value(_), Expected::Reports(part), [report]) => report.contains(part),
            (Self::Failure(got, message), Expected::Fails(kind, part), []) => {
                *got == kind && message.contains(part)
            }
            (Self::Panic(payload), Expected::Panics, _) => *payload == Some("boom"),
            _ => false,
        }
    }

    /// Whether the caller or the error handler was told that memory ran out.
    pub fn blames_memory(&self, reports: &[Rc<str>]) -> bool {
        match self {
            Self::Panic(_) => false,
            Self::Failure(_, message) if message.contains("memory") => true,
            _ => reports.iter().any(|report| report.contains("memory")),
        }
    }
}

/// Rows of `"name": expression => expected;`, where the expression is a `Result`.
macro_rules! host {
    (|$lua:ident, $scene:ident| $($name:literal: $body:expr => $expected:expr;)*) => {
        vec![$($crate::operation::Operation {
            name: $name,
            body: $crate::operation::Body::Host(|$lua, $scene| {
                let _ = (&$lua, $scene);
                let result: lua_bridge::Result<_> = $body;
                result.map(|value| format!("{value:?}"))
            }),
            expected: $expected,
            sandboxed: false,
            stops_if_starved: false,
        }),*]
    };
}

/// Rows of `"name": "source" => expected;`.
macro_rules! scripts {
    ($($name:literal: $source:literal => $expected:expr;)*) => {
        vec![$($crate::operation::Operation {
            name: $name,
            body: $crate::operation::Body::Script($source),
            expected: $expected,
            sandboxed: false,
            stops_if_starved: false,
        }),*]
    };
}

pub(crate) use {host, scripts};
