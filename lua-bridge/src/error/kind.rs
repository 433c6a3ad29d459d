//! The kinds of error.

/// What an [`Error`](super::Error) is about. A kind survives a trip through a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Source text does not compile, or is not source text.
    Syntax,
    /// A script raised an error.
    Runtime,
    /// An allocation failed, or passed the memory limit.
    Memory,
    /// A value does not fit the type that it was wanted as.
    Conversion,
    /// No member, entry, type or module has that name.
    Unknown,
    /// The object, view or function is gone.
    Released,
    /// A host function failed.
    Host,
    /// A file could not be read or written.
    Io,
    /// A description of a type or function is malformed, or its name is taken.
    Definition,
    /// The operation is not allowed here, such as a handle given to another `Env`.
    Usage,
    /// A limit of size or nesting was passed.
    Limit,
    /// The time limit ran out.
    TimeLimit,
    /// The work was cancelled.
    Cancelled,
}

impl super::Error {
    /// Whether a conversion has only refused its value, so that another may be tried. A limit, a
    /// dead object or a script's own error must reach the caller instead.
    pub(crate) fn is_refusal(&self) -> bool {
        let kinds = [ErrorKind::Conversion, ErrorKind::Unknown, ErrorKind::Host];
        self.is_open() && kinds.contains(&self.kind())
    }
}
