//! What the C API keeps for each env, and which Lua thread a call may use.
//!
//! Invariant: `Context::state` is the thread that the host may use just now. It is null while the
//! bridge has control, and a callback that has a token sets it for as long as it runs. While a pure
//! thunk runs, it is dangling.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lua_bridge::native::Notifier;
use lua_bridge::sys::{lua_State, lua_getstack};
use lua_bridge::{Env, Error, ErrorKind, FunctionDef, Lua, Pending, Result, Value, Variadic};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::c_type::{CType, Repr, TypeTable};
use crate::callback::{UserData, check_unrestricted, with_cell};
use crate::handles::{add_handle, lb_handle, lookup, release, take_all};
use crate::input::{malformed, usage};
use crate::status::{lb_status, script_boundary, status_to_result};

/// A Lua state and everything that the host has put in it. The pointer is a handle, which is
/// checked and never followed.
pub struct lb_env {
    _opaque: (),
}

pub(crate) struct Context {
    pub id: usize,
    state: Cell<*mut lua_State>,
    is_entered: Cell<bool>,
    is_closing: Cell<bool>,
    pub main: Cell<*mut lua_State>,
    pub env: Cell<Option<Env>>,
    pub notifier: OnceCell<Notifier>,
    pub types: TypeTable,
    pub type_loader: RefCell<Option<TypeLoader>>,
    /// The methods whose calls count on their being kept: see `FunctionDef::dynamic_c`.
    pub methods: RefCell<Vec<FunctionDef>>,
    /// The `data` of the `lb_config`, which is finalized last.
    config_data: Cell<Option<Rc<UserData>>>,
    pub latent_calls: RefCell<Vec<LatentCall>>,
}

/// Builds a type that is not in `Context::types` yet. That may ask the host's resolvers, and so
/// need every other module, which is why it is a callback.
pub(crate) type TypeLoader = Rc<dyn Fn(&Rc<Context>, &str) -> Result<Rc<CType>>>;

/// A call of a latent function whose thunk is running.
pub(crate) struct LatentCall {
    /// The address of its parameter buffer, which tells it from other calls.
    pub params: usize,
    pub pending: Option<Pending<Variadic<Value>>>,
}

type Contexts = FxHashMap<usize, Rc<Context>>;

thread_local! {
    // Never dropped, so that it still serves the destructors of a C++ host's statics.
    static OPEN: ManuallyDrop<RefCell<Contexts>> =
        const { ManuallyDrop::new(RefCell::new(Contexts::with_hasher(FxBuildHasher))) };
}

impl Context {
    pub fn open(config_data: Rc<UserData>) -> Rc<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let context = Rc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            state: Cell::default(),
            is_entered: Cell::new(false),
            is_closing: Cell::new(false),
            main: Cell::default(),
            env: Cell::default(),
            notifier: OnceCell::new(),
            types: TypeTable::default(),
            type_loader: RefCell::default(),
            methods: RefCell::default(),
            config_data: Cell::new(Some(config_data)),
            latent_calls: RefCell::default(),
        });
        context.join_thread();
        context
    }

    pub fn join_thread(self: &Rc<Self>) {
        OPEN.with(|open| open.borrow_mut().insert(self.id, self.clone()));
    }

    pub fn leave_thread(&self) {
        OPEN.with(|open| {
            let mut open = open.borrow_mut();
            open.remove(&self.id);
            open.shrink_to_fit();
        });
    }

    /// Hands an open env over to the host.
    pub fn start(&self, lua: &Lua) {
        self.state.set(self.main.get());
        self.notifier.get_or_init(|| Notifier::new(lua));
    }

    pub fn close(&self) {
        self.state.set(ptr::null_mut());
        self.is_entered.set(true);
        self.is_closing.set(true);
        drop(self.env.take());
        drop(self.methods.take());
        self.leave_thread();
        drop(take_all(self.id));
        self.types.clear();
        drop(self.type_loader.take());
        drop(self.config_data.take());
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
    pub fn call_host<R>(&self, lua: &mut Lua, callback: impl FnOnce(*mut lb_env) -> R) -> R {
        self.call_host_on(lua.as_raw(), callback)
    }

    /// Like `call_host`, for the thread of a token that is suspended meanwhile.
    #[inline(always)]
    pub fn call_host_on<R>(
        &self,
        thread: *mut lua_State,
        callback: impl FnOnce(*mut lb_env) -> R,
    ) -> R {
        with_cell(&self.state, thread, || callback(self.handle()))
    }

    /// Where `call_host` puts the thread.
    pub fn thread_cell(&self) -> *const Cell<*mut lua_State> {
        &self.state
    }

    pub fn hold(&self, held: Rc<dyn Any>) -> lb_handle {
        add_handle((self.id, held))
    }

    pub fn held<T: 'static>(&self, handle: lb_handle, what: &str) -> Result<Rc<T>> {
        match lookup(handle, what)? {
            (env, held) if env == self.id => Ok(held),
            _ => Err(usage("the handle belongs to another env")),
        }
    }

    /// Runs a callback that answers through a handle to `request`, which lasts for the call.
    pub fn with_request(
        &self,
        request: Rc<dyn Any>,
        callback: impl FnOnce(lb_handle) -> lb_status,
    ) -> Result<()> {
        let handle = self.hold(request);
        let status = callback(handle);
        release(handle);
        status_to_result(status)
    }

    /// The type that the host spells so.
    pub fn c_type(self: &Rc<Self>, spelling: &str) -> Result<Rc<CType>> {
        if let Some(ty) = self.types.get(spelling) {
            return Ok(ty);
        }
        let load = self.type_loader.borrow().clone();
        load.ok_or_else(|| usage("the env is not open"))?(self, spelling)
    }

    /// Like `c_type`, for a field or an element, which can be no reference.
    pub fn stored_type(self: &Rc<Self>, spelling: &str) -> Result<Rc<CType>> {
        let ty = self.c_type(spelling)?;
        match ty.repr {
            Repr::Reference => Err(malformed("only a parameter can be a reference")),
            _ => Ok(ty),
        }
    }

    /// Refuses to have the env `done` to, such as "closed", while a call of it is under way.
    pub fn check_idle(&self, done: &str) -> Result<()> {
        let state = self.running()?;
        // SAFETY: `running` gave a live thread of an open env. `lua_getstack` only writes the
        // record, and cannot raise.
        let is_in_call = unsafe { lua_getstack(state, 0, MaybeUninit::uninit().as_mut_ptr()) } != 0;
        if is_in_call || state != self.main.get() || self.is_entered.get() {
            return Err(usage(format_args!("an env cannot be {done} from its own callback")));
        }
        Ok(())
    }

    /// The thread that the host may use now.
    pub fn running(&self) -> Result<*mut lua_State> {
        check_unrestricted().map_err(|refusal| match self.is_closing.get() {
            true => Error::new(ErrorKind::Released, "the env is closing"),
            false => refusal,
        })?;
        match self.state.get() {
            state if state == ptr::dangling_mut() => {
                Err(usage("a pure function, such as a struct's operator, may not use its env"))
            }
            state if state.is_null() => {
                Err(usage("the env is busy; a lua_CFunction must use lb_with_state"))
            }
            state => Ok(state),
        }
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
