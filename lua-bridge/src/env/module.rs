//! Opens an `Env` as a module, in the state of another program: see `vm/guest/`.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::EnvBuilder;
use crate::error::{Error, Result};
use crate::value::Table;
use crate::vm::{Lua, State, drop_panic, panic_text, return_or_raise};

// Such a module would abort at its first error, when the `longjmp` of its host's Lua unwinds.
#[cfg(all(feature = "module", target_env = "msvc", panic = "abort"))]
compile_error!("under MSVC, a Lua module needs `panic = \"unwind\"`");

/// What came of opening this library in a state.
#[derive(Clone)]
pub(super) struct Opened {
    name: String,
    module: Result<Table>,
}

impl Opened {
    /// The module's table, unless it has failed or another has taken the library's one place.
    fn module_named(self, name: &str) -> Result<Table> {
        if self.name == name {
            return self.module;
        }
        let first = self.name;
        Err(Error::usage(format!("this library is open as '{first}', and can be one module only")))
    }
}

/// Opens the module `name` in a state, unless it is open already, and pushes its table. `fill` runs
/// once, on the new table.
///
/// # Safety
/// `state` is the running thread of a Lua 5.4, or its idle main thread, and is not inside a hook.
/// No token of this library is in use for that state.
pub unsafe fn push_module(
    state: State,
    name: &str,
    builder: EnvBuilder,
    fill: impl FnOnce(&mut Lua, Table) -> Result<()>,
) -> Result<()> {
    // SAFETY: the contracts are the same.
    let (lua, furnishing) = unsafe { builder.join(state, name) }?;
    if let Some(furnishing) = furnishing {
        let module = furnishing.apply(lua).and_then(|it| fill(lua, it.clone()).map(|()| it));
        lua.set_data(Opened { name: name.into(), module });
    }
    let opened = lua.data::<Opened>().cloned();
    let opened = opened.map_err(|_| Error::usage("the module has not finished opening"))?;
    lua.push_to_stack(opened.module_named(name)?)
}

/// The body of the `luaopen_` function that `#[module]` writes.
///
/// # Safety
/// Lua has called that function on `state`, and it holds nothing that needs a drop.
pub unsafe fn open_module(
    state: State,
    name: &str,
    builder: fn() -> EnvBuilder,
    fill: fn(&mut Lua, Table) -> Result<()>,
) -> c_int {
    // SAFETY: Lua has called this thread's C function, so every older token is suspended.
    let open = AssertUnwindSafe(|| unsafe { push_module(state, name, builder(), fill) });
    let outcome = catch_unwind(open).unwrap_or_else(|panic| {
        let error = Error::host(format!("the host panicked: {}", panic_text(&panic)));
        drop_panic(panic);
        Err(error)
    });
    let outcome = outcome.map_err(|error| error.context(format_args!("module '{name}'")));
    // SAFETY: the table is on top, or the error moves into the call, and nothing else needs a drop.
    unsafe { return_or_raise(state, outcome) }
}
