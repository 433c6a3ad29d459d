//! Statuses, each thread's last error, and the boundary that no panic crosses.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use lua_bridge::{Error, ErrorKind, Result};

use crate::input::{lb_name, lb_str, usage};

/// LB_OK, or one of the LB_ERROR_ kinds.
pub type lb_status = i32;

/// lb_status: success.
pub const LB_OK: lb_status = 0;
/// lb_status: source text does not compile.
pub const LB_ERROR_SYNTAX: lb_status = 1;
/// lb_status: a script raised an error.
pub const LB_ERROR_RUNTIME: lb_status = 2;
/// lb_status: an allocation failed, or passed the memory limit.
pub const LB_ERROR_MEMORY: lb_status = 3;
/// lb_status: a value does not fit the type that it was wanted as.
pub const LB_ERROR_CONVERSION: lb_status = 4;
/// lb_status: no member, entry, type or module has that name.
pub const LB_ERROR_UNKNOWN: lb_status = 5;
/// lb_status: the env, handle or object is gone.
pub const LB_ERROR_RELEASED: lb_status = 6;
/// lb_status: one of the host's callbacks failed.
pub const LB_ERROR_HOST: lb_status = 7;
/// lb_status: a file could not be read or written.
pub const LB_ERROR_IO: lb_status = 8;
/// lb_status: a descriptor is malformed, or its name is taken.
pub const LB_ERROR_DEFINITION: lb_status = 9;
/// lb_status: a bad argument, or a call that is not allowed here.
pub const LB_ERROR_USAGE: lb_status = 10;
/// lb_status: a limit of size or nesting was passed.
pub const LB_ERROR_LIMIT: lb_status = 11;
/// lb_status: the time limit ran out.
pub const LB_ERROR_TIME_LIMIT: lb_status = 12;
/// lb_status: the work was cancelled.
pub const LB_ERROR_CANCELLED: lb_status = 13;
/// lb_status: a bug in this library.
pub const LB_ERROR_INTERNAL: lb_status = 14;

const KINDS: [(lb_status, ErrorKind); 13] = [
    (LB_ERROR_SYNTAX, ErrorKind::Syntax),
    (LB_ERROR_RUNTIME, ErrorKind::Runtime),
    (LB_ERROR_MEMORY, ErrorKind::Memory),
    (LB_ERROR_CONVERSION, ErrorKind::Conversion),
    (LB_ERROR_UNKNOWN, ErrorKind::Unknown),
    (LB_ERROR_RELEASED, ErrorKind::Released),
    (LB_ERROR_HOST, ErrorKind::Host),
    (LB_ERROR_IO, ErrorKind::Io),
    (LB_ERROR_DEFINITION, ErrorKind::Definition),
    (LB_ERROR_USAGE, ErrorKind::Usage),
    (LB_ERROR_LIMIT, ErrorKind::Limit),
    (LB_ERROR_TIME_LIMIT, ErrorKind::TimeLimit),
    (LB_ERROR_CANCELLED, ErrorKind::Cancelled),
];

/// A failure. Its strings are never NULL, and end with a NUL that `len` does not count.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct lb_error {
    kind: lb_status,
    /// Where the script failed; 0 if no script did.
    line: u32,
    message: lb_str,
    /// The name of the chunk in which the script failed, or empty.
    file: lb_str,
    /// The script's calls, innermost first, or empty.
    traceback: lb_str,
}

/// Owns the strings of an [`lb_error`].
pub(crate) struct ErrorBuffer {
    view: lb_error,
    _texts: [Vec<u8>; 3],
}

impl ErrorBuffer {
    pub fn new(error: &Error) -> Self {
        let (file, traceback) = (error.chunk().unwrap_or(""), error.traceback().unwrap_or(""));
        let texts =
            [error.message(), file.as_bytes(), traceback.as_bytes()].map(|it| [it, b"\0"].concat());
        // SAFETY: `_texts` keeps the bytes, unchanged, for as long as the view. Only the host gets
        // a copy of that, and the header says how long it lasts.
        let [message, file, traceback] =
            texts.each_ref().map(|it| unsafe { lb_str::new(&it[..it.len() - 1]) });
        let kind = KINDS.iter().find(|it| it.1 == error.kind()).map_or(LB_ERROR_HOST, |it| it.0);
        let line = error.line().unwrap_or(0);
        Self { view: lb_error { kind, line, message, file, traceback }, _texts: texts }
    }

    /// A pointer for a callback, which is valid while `self` is.
    pub fn as_ptr(&self) -> *const lb_error {
        &self.view
    }
}

struct LastError {
    report: ErrorBuffer,
    /// Until a callback passes it on.
    error: RefCell<Option<Error>>,
}

thread_local! {
    static LAST: RefCell<Option<Rc<LastError>>> = const { RefCell::new(None) };
}

#[cold]
fn record(error: Error, status: Option<lb_status>) -> lb_status {
    let mut report = ErrorBuffer::new(&error);
    let status = status.unwrap_or(report.view.kind);
    report.view.kind = status;
    set_last(Rc::new(LastError { report, error: RefCell::new(Some(error)) }));
    status
}

#[inline]
fn last() -> Option<Rc<LastError>> {
    LAST.try_with(|last| last.borrow().clone()).ok().flatten()
}

fn set_last(new: Rc<LastError>) {
    _ = LAST.try_with(|last| last.replace(Some(new)));
}

/// Runs the body of an API function that may run scripts. A failure that one of them catches does
/// not displace the last error, whose strings may even be this call's arguments.
#[inline]
pub(crate) fn script_boundary(body: impl FnOnce() -> Result<()>) -> lb_status {
    let before = last();
    let status = boundary(body);
    if let Some(before) = before.filter(|_| status == LB_OK) {
        set_last(before);
    }
    status
}

/// Fails a copy, which has no result to fail with.
#[cold]
pub(crate) fn unwind_with(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

/// Runs the body of an API function.
pub(crate) fn boundary(body: impl FnOnce() -> Result<()>) -> lb_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => LB_OK,
        Ok(Err(error)) => record(error, None),
        Err(panic) => {
            if let Some(error) = panic.downcast_ref::<Error>() {
                return record(error.clone(), None);
            }
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref().copied()).unwrap_or("a panic");
            record(Error::host(format!("a bug in lua-bridge: {text}")), Some(LB_ERROR_INTERNAL))
        }
    }
}

/// The outcome of a callback.
#[inline(always)]
pub(crate) fn status_to_result(status: lb_status) -> Result<()> {
    if status == LB_OK { Ok(()) } else { Err(status_to_error(status)) }
}

fn kind_of(status: lb_status) -> Option<ErrorKind> {
    KINDS.iter().find(|it| it.0 == status).map(|it| it.1)
}

#[cold]
#[inline(never)]
pub(crate) fn status_to_error(status: lb_status) -> Error {
    let recorded = last().filter(|last| last.report.view.kind == status);
    recorded.and_then(|last| last.error.take()).unwrap_or_else(|| {
        let kind = kind_of(status).unwrap_or(ErrorKind::Host);
        Error::new(kind, format!("the host failed with status {status}"))
    })
}

pub(crate) fn last_error() -> Result<Error> {
    last()
        .and_then(|last| last.error.borrow().clone())
        .ok_or_else(|| usage("there is no last error"))
}

/// This thread's last failure, whose strings last until its next one. Success does not clear it.
#[unsafe(no_mangle)]
pub extern "C" fn lb_last_error() -> lb_error {
    let none = lb_str::EMPTY;
    let empty = lb_error { kind: LB_OK, line: 0, message: none, file: none, traceback: none };
    last().map_or(empty, |last| last.report.view)
}

/// Sets the last error and returns LB_ERROR_HOST. A callback says `return lb_fail("why");`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_fail(message: lb_name) -> lb_status {
    boundary(|| Err(Error::new(ErrorKind::Host, message.bytes().unwrap_or(b"the host failed"))))
}

/// Like lb_fail, with any kind and any bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_fail_with(kind: lb_status, message: lb_str) -> lb_status {
    boundary(|| {
        let kind =
            kind_of(kind).ok_or_else(|| usage(format_args!("{kind} is no kind of error")))?;
        Err(Error::new(kind, message.get("message")?))
    })
}
