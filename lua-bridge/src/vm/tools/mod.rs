//! What the debugger and the profiler need of the VM. `vendor/patch/tools` is the other side.
//!
//! Invariant: what takes `&Lua` here only reads, and never pushes onto a running thread. So it
//! works between two instructions, and within the collector.

#[cfg(feature = "debugger")]
pub mod debugging;
#[cfg(feature = "profiler")]
pub mod sampling;
#[cfg(feature = "debugger")]
pub mod variables;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use lua_sys::*;

pub(crate) use super::debug::records::{Calls, Record, Text};
use super::interrupts::signals::Signals;
use super::{Callable, Lua, StackIndex, State, block_at, box_owner, require_own_vm};
use crate::error::{Error, Result};

/// Declares functions of the patch. In a Lua that lacks them, [`require_tools`] has refused.
macro_rules! patch_functions {
    ($(fn $name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        #[cfg(tools)]
        #[link(name = "lua_marker", kind = "static")]
        unsafe extern "C" {
            $(fn $name($($parameter: $ty),*) $(-> $result)?;)*
        }
        $(#[cfg(not(tools))]
        unsafe fn $name($(_: $ty),*) $(-> $result)? {
            unreachable!("no tool starts without the patch")
        })*
    };
}
use patch_functions;

patch_functions! {
    fn luabridge_resumer(thread: State) -> State;
    fn luabridge_caller(thread: State, call: *const c_void) -> *mut c_void;
    fn luabridge_c_function(call: *const c_void) -> *const c_void;
    fn luabridge_push_called(onto: State, call: *const c_void);
}

/// Lua allows fewer coroutines than this to resume one another.
const MOST_ACTIVE_THREADS: usize = 256;

/// Fails unless this build's Lua can serve `what`.
pub fn require_tools(what: &str) -> Result<()> {
    require_own_vm(what)?;
    match cfg!(tools) {
        true => Ok(()),
        false => Err(Error::usage(format!("{what} needs a Lua that has the patch's tools"))),
    }
}

/// Lets another thread set a bit of the interrupt word, which the VM sees as soon as a script runs.
pub struct Alarm(Arc<Signals>, i32);

impl Alarm {
    fn new(lua: &Lua, bit: i32) -> Self {
        Self(lua.vm().interrupts.signals.clone(), bit)
    }

    pub fn ring(&self) {
        self.0.set(self.1);
    }
}

/// The running thread, the one that has resumed it, and so on.
pub fn active_threads(lua: &Lua) -> impl Iterator<Item = Calls<'_>> {
    // SAFETY: a resumer is remembered only while a thread is resumed or closed, and whoever
    // does that keeps it alive.
    let resumer = |calls: &Calls| unsafe {
        let thread = luabridge_resumer(calls.0);
        (!thread.is_null()).then(|| Calls::of(lua, thread))
    };
    std::iter::successors(Some(Calls::running(lua)), resumer).take(MOST_ACTIVE_THREADS)
}

/// The address of the main thread.
pub fn main_thread(lua: &Lua) -> usize {
    // SAFETY: `on_spare` has room, and the registry anchors the main thread.
    let read = |spare: &Lua| unsafe {
        lua_rawgeti(spare.state(), LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD.into());
        lua_tothread(spare.state(), -1).addr()
    };
    on_spare(lua, read).unwrap_or_default()
}

impl<'a> Calls<'a> {
    /// Like [`iter`](Self::iter), in linear time.
    pub fn walk(self) -> impl Iterator<Item = Record<'a>> {
        self.places().filter_map(move |place| {
            let mut call = self.get(0)?;
            call.raw.i_ci = place.cast();
            Some(call)
        })
    }

    /// The [`native_code`](Record::native_code) of each call, innermost first.
    #[cfg(feature = "debugger")]
    pub fn native_codes(self) -> impl Iterator<Item = Option<usize>> + 'a {
        // SAFETY: the call is still on its thread.
        self.places().map(|place| unsafe { native_code(place) })
    }

    /// Lua's own record of each call.
    fn places(self) -> impl Iterator<Item = *mut c_void> + 'a {
        let caller = move |place: &*mut c_void| {
            // SAFETY: the call, if any, is still on its thread, since `self` borrows the token.
            Some(unsafe { luabridge_caller(self.0, *place) }).filter(|it| !it.is_null())
        };
        std::iter::successors(caller(&std::ptr::null_mut()), caller)
    }

    /// The thread's address, as [`address_at`](Lua::address_at) gives it.
    pub fn address(self) -> usize {
        self.0.addr()
    }
}

impl Record<'_> {
    /// The address of the function's code, if that is written in C or Rust.
    pub fn native_code(&self) -> Option<usize> {
        // SAFETY: the call is still on its thread.
        unsafe { native_code(self.i_ci.cast()) }
    }

    /// The name that the host has given the function, such as `Actor.Attack`.
    pub fn host_name(&self, lua: &Lua) -> Option<String> {
        // SAFETY: the call is still on its thread, and `host_name_of` has room for its function.
        host_name_of(lua, |spare| unsafe { luabridge_push_called(spare, self.i_ci.cast()) })
    }
}

/// # Safety
/// `call` is Lua's record of a call that is under way.
unsafe fn native_code(call: *const c_void) -> Option<usize> {
    // SAFETY: the call is under way, and this only reads its function.
    Some(unsafe { luabridge_c_function(call) }.addr()).filter(|&it| it != 0)
}

/// What tells the function in a slot from others, and outlasts it.
#[derive(PartialEq, Eq, Hash)]
pub enum Origin {
    /// The source of a Lua function as [`Text::Source`] gives it, and its first line.
    Script(String, u32),
    /// As [`Record::native_code`] gives it.
    Native(usize),
}

/// Where the value in a slot comes from, if it is a function.
pub fn origin_at(lua: &mut Lua, at: StackIndex) -> Result<Option<Origin>> {
    if lua.type_at(at) != super::LuaType::Function {
        return Ok(None);
    }
    // SAFETY: `raw_index` checks the slot.
    if let Some(code) = unsafe { lua_tocfunction(lua.state(), lua.raw_index(at)) } {
        return Ok(Some(Origin::Native(code as usize)));
    }
    let record = super::debug::upvalues::describe_function(lua, at)?;
    // SAFETY: the slot anchors the function, and that its source.
    let source = unsafe { super::debug::records::lossy_text(record.source) };
    Ok(Some(Origin::Script(source.into_owned(), record.linedefined.max(0) as u32)))
}

/// The host's name for the function that `push` puts on the spare thread.
fn host_name_of(lua: &Lua, push: impl FnOnce(State)) -> Option<String> {
    let callable: Rc<Callable> = on_spare(lua, |spare| {
        push(spare.state());
        // SAFETY: there is room, and `lua_getupvalue` takes any value.
        unsafe { lua_getupvalue(spare.state(), -1, 1) };
        box_owner(spare, block_at(spare, spare.top())?)
    })??;
    Some(callable.label.name.clone()).filter(|name| !name.is_empty())
}

/// Lends the spare thread, which has room for a few values. `None` once the `Env` is closing.
fn on_spare<R>(lua: &Lua, body: impl FnOnce(&Lua) -> R) -> Option<R> {
    let spare = lua.vm().registry.spare_thread()?;
    // SAFETY: the spare thread is alive and idle, and it gets its height back.
    unsafe {
        let height = lua_gettop(spare);
        let result = body(Lua::new(spare));
        lua_settop(spare, height);
        Some(result)
    }
}

/// Runs the body of a callback that the VM makes where nothing may unwind.
///
/// # Safety
/// `state` is a live thread of an `Env`.
unsafe fn observe<R: Default>(state: State, body: impl FnOnce(&Lua) -> R) -> R {
    // SAFETY: the thread is alive, and the token is only read.
    let lua = unsafe { &*Lua::new(state) };
    if lua.vm().registry.spare_thread().is_none() {
        return R::default();
    }
    catch_unwind(AssertUnwindSafe(|| body(lua))).unwrap_or_else(|panic| {
        lua.vm().deferred.keep_panic(panic);
        R::default()
    })
}
