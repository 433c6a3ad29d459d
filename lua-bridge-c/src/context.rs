//! What the C API keeps for each env, and which Lua thread a call may use.
//!
//! Invariant: `Context::state` is the thread that the host may use just now. It is null while the
//! bridge has control, and a callback that has a token sets it for as long as it runs.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lua_bridge::sys::lua_State;
use lua_bridge::{Env, Error, ErrorKind, Lua, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::input::usage;
use crate::latent::LatentCall;
use crate::reflect::Catalog;
use crate::status::{lb_status, script_boundary};

/// A Lua state and everything that the host has put in it. The pointer is a handle, which is
/// checked and never followed.
pub struct lb_env {
    _opaque: (),
}

/// Frees a callback's `data`. Restricted.
pub type lb_finalizer = Option<extern "C" fn(data: *mut c_void)>;

pub(crate) struct Context {
    pub id: usize,
    state: Cell<*mut lua_State>,
    is_entered: Cell<bool>,
    is_closing: Cell<bool>,
    pub main: Cell<*mut lua_State>,
    pub env: Cell<Option<Env>>,
    pub catalog: Catalog,
    pub latent_calls: RefCell<Vec<LatentCall>>,
}

type Contexts = FxHashMap<usize, Rc<Context>>;

thread_local! {
    // Never dropped, so that it still serves the destructors of a C++ host's statics.
    static OPEN: ManuallyDrop<RefCell<Contexts>> =
        const { ManuallyDrop::new(RefCell::new(Contexts::with_hasher(FxBuildHasher))) };
    static IS_RESTRICTED: Cell<bool> = const { Cell::new(false) };
}

/// Puts a cell's earlier value back.
struct Restore<'a, T: Copy>(&'a Cell<T>, T);

impl<T: Copy> Drop for Restore<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

#[inline(always)]
pub(crate) fn with_cell<T: Copy, R>(cell: &Cell<T>, value: T, body: impl FnOnce() -> R) -> R {
    let _restore = Restore(cell, cell.replace(value));
    body()
}

/// Runs a callback that has no token.
#[inline]
pub(crate) fn restricted<R>(callback: impl FnOnce() -> R) -> R {
    IS_RESTRICTED.with(|flag| with_cell(flag, true, callback))
}

pub(crate) fn check_unrestricted() -> Result<()> {
    if IS_RESTRICTED.get() { Err(usage("this callback may not use an env")) } else { Ok(()) }
}

impl Context {
    pub fn open(catalog: Catalog) -> Rc<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let context = Rc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            state: Cell::default(),
            is_entered: Cell::new(false),
            is_closing: Cell::new(false),
            main: Cell::default(),
            env: Cell::default(),
            catalog,
            latent_calls: RefCell::default(),
        });
        OPEN.with(|open| open.borrow_mut().insert(context.id, context.clone()));
        context
    }

    /// Hands an open `Env` over to the host.
    pub fn start(&self, env: Env) {
        self.state.set(env.as_raw());
        self.env.set(Some(env));
    }

    pub fn close(&self) {
        self.state.set(ptr::null_mut());
        self.is_entered.set(true);
        self.is_closing.set(true);
        drop(self.env.take());
        OPEN.with(|open| {
            let mut open = open.borrow_mut();
            open.remove(&self.id);
            open.shrink_to_fit();
        });
        self.release_handles();
        self.catalog.clear();
    }

    pub fn by_id(id: usize) -> Result<Rc<Self>> {
        OPEN.with(|open| open.borrow().get(&id).cloned()).ok_or_else(|| match id {
            0 => usage("env is NULL"),
            _ => Error::new(ErrorKind::Released, "the env was closed, or is not of this thread"),
        })
    }

    pub fn by_main_thread(main: *mut lua_State) -> Option<Rc<Self>> {
        OPEN.with(|open| open.borrow().values().find(|it| it.main.get() == main).cloned())
    }

    #[inline(always)]
    pub fn handle(&self) -> *mut lb_env {
        ptr::without_provenance_mut(self.id)
    }

    /// Runs a callback that may use the env, on the token's thread.
    #[inline(always)]
    pub fn lend<R>(&self, lua: &mut Lua, callback: impl FnOnce(*mut lb_env) -> R) -> R {
        with_cell(&self.state, lua.as_raw(), || callback(self.handle()))
    }

    /// Whether an API call of this env is under way.
    pub fn is_entered(&self) -> bool {
        self.is_entered.get()
    }

    /// The thread that the host may use now.
    pub fn running(&self) -> Result<*mut lua_State> {
        check_unrestricted().map_err(|refusal| match self.is_closing.get() {
            true => Error::new(ErrorKind::Released, "the env is closing"),
            false => refusal,
        })?;
        let state = Some(self.state.get()).filter(|state| !state.is_null());
        state.ok_or_else(|| usage("the env is busy; a lua_CFunction must use lb_with_state"))
    }

    /// Takes control from the host.
    ///
    /// # Safety
    /// `state` is this env's running thread, or its main thread if none runs.
    pub unsafe fn enter<R>(&self, state: *mut lua_State, body: impl FnOnce(&mut Lua) -> R) -> R {
        // SAFETY: this function requires the running thread, as `from_raw` does. The host has
        // control, so every older token is suspended in a call of the host, and is not in use.
        let lua = unsafe { Lua::from_raw(state) };
        with_cell(&self.is_entered, true, || with_cell(&self.state, ptr::null_mut(), || body(lua)))
    }
}

/// Runs the body of an API function that uses an env.
pub(crate) fn with_env(
    env: *mut lb_env,
    body: impl FnOnce(&Rc<Context>, &mut Lua) -> Result<()>,
) -> lb_status {
    script_boundary(|| {
        let context = Context::by_id(env.addr())?;
        // SAFETY: `running` gives `Context::state` only if it is not null, and then it is the
        // thread that the host may use (see the top of this file).
        unsafe { context.enter(context.running()?, |lua| body(&context, lua)) }
    })
}

/// A callback's `data`. It stays the host's until the call that took it succeeds.
pub(crate) struct UserData {
    pub pointer: *mut c_void,
    finalize: lb_finalizer,
    is_ours: Cell<bool>,
}

impl UserData {
    pub fn new(pointer: *mut c_void, finalize: lb_finalizer) -> Rc<Self> {
        Rc::new(Self { pointer, finalize, is_ours: Cell::new(false) })
    }

    pub fn accept(&self) {
        self.is_ours.set(true);
    }

    /// Runs a callback that has no token.
    #[inline]
    pub fn restricted<R>(&self, callback: impl FnOnce(*mut c_void) -> R) -> R {
        restricted(|| callback(self.pointer))
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(finalize) = self.finalize.filter(|_| self.is_ours.get()) {
            self.restricted(|data| finalize(data));
        }
    }
}
