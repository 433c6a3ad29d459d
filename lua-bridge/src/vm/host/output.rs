//! Where `print`, warnings and errors with no caller go.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::contained::Contained;
use crate::error::{Error, ErrorKind, Result};
use crate::vm::calls::deferred::{Panic, drop_panic, panic_text};
use crate::vm::debug::records::c_prefix;
use crate::vm::memory::limit::make_room;
use crate::vm::{Lua, StackIndex, VmState};

type Sink<T> = Option<RefCell<Contained<Box<dyn FnMut(&T)>>>>;

/// The host's sinks. None has a token, so none can be re-entered.
#[derive(Default)]
pub(crate) struct Output {
    pub print: Sink<[u8]>,
    pub warn: Sink<[u8]>,
    pub error: Sink<Error>,
    /// The pieces of a warning that Lua has not finished.
    unfinished: RefCell<Vec<u8>>,
    /// A script said `warn("@off")`.
    muted: Cell<bool>,
}

impl Lua {
    /// Gives an error that has no caller to the `Env`'s error handler.
    pub fn report_error(&self, error: &Error) {
        self.vm().output.report(error);
    }

    /// Sends a warning to where scripts' warnings go.
    pub fn warn(&self, message: impl AsRef<[u8]>) {
        self.vm().output.warn(message.as_ref());
    }
}

/// Like [`report_error`](Lua::report_error), where no caller could take the handler's panic.
pub fn report_quietly(lua: &Lua, error: &Error) {
    lua.vm().output.report_quietly(error);
}

/// Gives the error, if there is one, to the `Env`'s error handler.
pub fn report_failure(lua: &Lua, outcome: Result<()>) {
    if let Err(error) = outcome {
        lua.report_error(&error);
    }
}

/// Drops a host value, reporting a panic of its destructor as an error.
pub fn drop_quietly<T>(lua: &Lua, value: T) {
    lua.vm().output.drop_quietly(value);
}

/// `print`, for an `Env` whose host takes the output.
pub fn print_to_host(lua: &mut Lua) -> Result<usize> {
    let mut line = Vec::new();
    for position in 1..=lua.stack_height() {
        lua.push_tostring(StackIndex::new(position))?;
        let text = lua.bytes_at(lua.top()).unwrap_or_default();
        // The line counts against the memory limit, though only for this moment.
        make_room(lua, line.len() + text.len())?;
        line.extend((position > 1).then_some(b'\t'));
        line.extend(lua.bytes_at(lua.top()).unwrap_or_default());
        lua.pop(1);
    }
    if let Some(sink) = &lua.vm().output.print {
        sink.borrow_mut()(&line);
    }
    Ok(0)
}

/// Lua's `lua_WarnFunction`. `vm` is the `Env`'s [`VmState`].
pub unsafe extern "C-unwind" fn on_warning(vm: *mut c_void, piece: *const c_char, more: c_int) {
    // A script can pass one large string many times over.
    const LONGEST: usize = 1 << 20;
    // SAFETY: `OwnedState` frees this only after `lua_close`.
    let vm = unsafe { &*vm.cast::<VmState>() };
    let mut message = vm.output.unfinished.take();
    // SAFETY: Lua passes a C string, which is copied at once.
    message.extend(unsafe { c_prefix(piece, LONGEST - message.len()) });
    if more != 0 {
        vm.output.unfinished.replace(message);
    } else {
        let finish = AssertUnwindSafe(|| vm.output.finish_warning(&message));
        catch_unwind(finish).unwrap_or_else(|panic| vm.deferred.keep_panic(panic));
    }
}

impl Output {
    /// Moves the error handler to an output of its own, which can outlive this one.
    pub(in crate::vm) fn split_off_errors(&mut self) -> Self {
        Self { error: self.error.take(), ..Self::default() }
    }

    fn report(&self, error: &Error) {
        match &self.error {
            Some(sink) => sink.borrow_mut()(error),
            None => log_or_print(log::Level::Error, format_args!("Lua error: {error:#}")),
        }
    }

    fn warn(&self, message: &[u8]) {
        match &self.warn {
            Some(sink) => sink.borrow_mut()(message),
            None => _ = std::io::stderr().write_all(&[b"Lua warning: ", message, b"\n"].concat()),
        }
    }

    /// Warns where no caller could take a panic.
    pub(in crate::vm) fn warn_quietly(&self, message: &[u8]) {
        catch_unwind(AssertUnwindSafe(|| self.warn(message))).unwrap_or_else(drop_panic);
    }

    /// Reports where no caller could take a panic.
    fn report_quietly(&self, error: &Error) {
        catch_unwind(AssertUnwindSafe(|| self.report(error))).unwrap_or_else(drop_panic);
    }

    /// Reports a panic that no caller could take, after the words `what`.
    pub(in crate::vm) fn report_panic(&self, what: &str, panic: Panic) {
        let message = format!("{what}: {}", panic_text(&panic));
        drop_panic(panic);
        self.report_quietly(&Error::new(ErrorKind::Host, message));
    }

    fn finish_warning(&self, message: &[u8]) {
        match message {
            b"@on" => self.muted.set(false),
            b"@off" => self.muted.set(true),
            [b'@', ..] => {}
            // Lua has no other channel for a finalizer's error.
            _ if message.starts_with(b"error in __gc") => {
                self.report(&Error::new(ErrorKind::Runtime, message));
            }
            _ if self.muted.get() => {}
            _ => self.warn(message),
        }
    }
}

/// Writes to the `log` crate, or to stderr if no logger is set.
fn log_or_print(level: log::Level, text: std::fmt::Arguments) {
    if log::max_level() == log::LevelFilter::Off {
        _ = writeln!(std::io::stderr(), "{text}");
    } else {
        log::log!(target: "lua_bridge", level, "{text}");
    }
}
