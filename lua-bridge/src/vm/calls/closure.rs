//! Host functions as Lua closures.
//!
//! Every host function is a C closure. Its first upvalue is a box that owns its [`Callable`] and
//! points at the callable's data. Its second is its [`Leaf`], if it has one.

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use lua_sys::{lua_getupvalue, lua_pushcclosure};

use super::trampoline::{RawFunction, c_function, guarded};
use crate::error::{Error, ErrorKind, Result};
#[cfg(direct)]
use crate::vm::backend::LeafCall;
use crate::vm::host::contained::Contained;
use crate::vm::userdata::block::{block_at, upvalue_block};
use crate::vm::userdata::boxes::{box_owner, hold_box, push_box};
use crate::vm::{At, CFunction, Lua, Ref, StackIndex, State, backend};

/// Pushes a parameter's default value.
pub(crate) type PushDefault = Rc<dyn Fn(&mut Lua) -> Result<()>>;

/// A quicker way into a host function, which the patched VM tries first. It takes the thread, the
/// slot of the function and the number of results that are wanted: see
/// `vendor/patch/shortcuts/luabridge_calls.h`.
pub(crate) type Leaf = unsafe extern "C-unwind" fn(State, *mut c_void, c_int) -> c_int;

/// The number of the upvalue that follows those of a leaf.
pub(super) const FIRST_COMPANION: usize = 5;

/// Any value, of which nothing is needed but its drop.
pub(crate) trait Opaque {}

impl<T> Opaque for T {}

/// A C function, with the data that it runs on.
#[derive(Clone)]
pub(crate) struct Callable {
    function: RawFunction,
    leaf: Option<Leaf>,
    data: Rc<dyn Opaque>,
    pub label: Label,
    /// Each with its position, in ascending order.
    pub defaults: Vec<(StackIndex, PushDefault)>,
    /// Serves as a `__call`, whose first argument is the table that was called.
    pub skips_first: bool,
    /// Functions that become its upvalues, from [`FIRST_COMPANION`] on.
    companions: Vec<Callable>,
    /// Passes its calls on, to a function that may yield.
    pub(in crate::vm) forwards: bool,
}

impl Callable {
    /// # Safety
    /// `function` reads the data as a `T`, if at all.
    pub(crate) unsafe fn new<T: 'static>(function: RawFunction, data: T) -> Self {
        // SAFETY: the function fits the data, which borrows nothing.
        unsafe { Self::borrowing(function, data) }
    }

    /// # Safety
    /// `function` reads the data as a `T`, if at all. This callable, its clones and the boxes of its
    /// closures are dropped before anything that the data borrows.
    pub(crate) unsafe fn borrowing<'a, T: 'a>(function: RawFunction, data: T) -> Self {
        let data: Rc<dyn Opaque + 'a> = Rc::new(Contained::new(data));
        Self {
            function,
            leaf: None,
            // SAFETY: only the lifetime changes, and the data is dropped before that ends.
            data: unsafe { std::mem::transmute::<Rc<dyn Opaque + 'a>, Rc<dyn Opaque>>(data) },
            label: Label::default(),
            defaults: Vec::new(),
            skips_first: false,
            companions: Vec::new(),
            forwards: false,
        }
    }

    /// Gives the closure other functions, to pass its calls on to.
    pub(super) fn with_companions(self, companions: Vec<Callable>) -> Self {
        Self { companions, forwards: true, ..self }
    }

    /// # Safety
    /// `leaf` reads the data as the C function does, and scripts cannot tell the two apart.
    pub(crate) unsafe fn with_leaf(self, leaf: Option<Leaf>) -> Self {
        Self { leaf, ..self }
    }

    /// Makes a callable of a function that reads and pushes the stack itself.
    pub(crate) fn on_stack<F: Fn(&mut Lua) -> Result<usize> + 'static>(body: F) -> Self {
        let function = c_function(|lua: &mut Lua| {
            // SAFETY: this C function goes only into the callable below, whose data is an `F`.
            let body = unsafe { closure_data::<F>(lua) }?;
            body(lua)
        });
        // SAFETY: the C function reads the data as an `F`.
        unsafe { Self::new(function.0, body) }
    }

    pub(crate) fn named(mut self, name: impl Into<String>) -> Self {
        self.label.name = name.into();
        self
    }
}

/// The names that a function's errors mention.
#[derive(Clone, Default)]
pub(crate) struct Label {
    /// Such as `Actor.Attack`; empty for an anonymous function.
    pub name: String,
    /// By position; empty where unknown.
    pub params: Vec<String>,
    /// The first parameter is `self`, and is not numbered.
    pub is_method: bool,
}

impl Label {
    /// Names the function, and the argument that `error` blames.
    #[cold]
    pub(crate) fn apply(&self, mut error: Error) -> Error {
        if !error.is_open() {
            return error;
        }
        match error.0.argument.take() {
            Some(1) if self.is_method => {
                let is_operator = self.name.contains(".__");
                let is_read_only = error.0.message.ends_with(b"read-only");
                if error.kind() == ErrorKind::Conversion && !is_operator && !is_read_only {
                    error.0.message.extend(b" (call methods with ':')");
                }
                error = error.context("self");
            }
            Some(position) => {
                let number = position - usize::from(self.is_method);
                error = match self.params.get(position - 1).filter(|name| !name.is_empty()) {
                    Some(name) => error.context(format_args!("argument #{number} ({name})")),
                    None => error.context(format_args!("argument #{number}")),
                };
            }
            None => {}
        }
        if self.name.is_empty() { error } else { error.context(&self.name) }
    }
}

/// Pushes a host function.
pub fn push_callable(lua: &mut Lua, callable: Callable) -> Result<()> {
    let callable = push_callable_box(lua, callable)?;
    box_to_closure(lua, &callable)
}

/// Pushes a host function. `keep` gets its box for [`revoke`](crate::vm::revoke), before anything else
/// can fail.
pub fn push_revocable(lua: &mut Lua, callable: Callable, keep: impl FnOnce(Ref)) -> Result<()> {
    let callable = push_callable_box(lua, callable)?;
    keep(hold_box(lua, lua.top())?);
    box_to_closure(lua, &callable)
}

fn push_callable_box(lua: &mut Lua, callable: Callable) -> Result<Rc<Callable>> {
    let bytes = size_of::<Callable>() + size_of_val(&*callable.data);
    let (target, callable) = (Rc::as_ptr(&callable.data).cast_mut().cast(), Rc::new(callable));
    // SAFETY: `Callable::new` has paired the C function with this data, which the callable keeps.
    unsafe { push_box(lua, lua.vm().fixed().callable, 0, (callable.clone(), target), bytes) }?;
    Ok(callable)
}

/// Replaces the box of `callable`, which is on top, by its closure.
fn box_to_closure(lua: &mut Lua, callable: &Callable) -> Result<()> {
    let (anchor, plain) = (lua.top(), callable.defaults.is_empty() && !callable.skips_first);
    let function = if plain { callable.function } else { with_defaults };
    push_leaf(lua, callable, plain)?;
    let has_leaf = lua.top() != anchor;
    if !callable.companions.is_empty() {
        lua.pad_to(anchor.plus(FIRST_COMPANION - 2))?;
    }
    callable.companions.iter().try_for_each(|it| push_callable(lua, it.clone()))?;
    wrap_in_closure(lua, function, lua.next_slot().get() - anchor.get())?;
    if has_leaf {
        // SAFETY: the slot holds the new closure, whose second upvalue is a leaf.
        unsafe { backend::mark_leaf(lua.state(), anchor.into()) };
    }
    Ok(())
}

/// Pushes the upvalues that a callable has for its leaf, if it has one.
fn push_leaf(lua: &mut Lua, callable: &Callable, plain: bool) -> Result<()> {
    match callable.leaf {
        Some(leaf) if plain => lua.push_light_userdata(leaf as *mut c_void),
        #[cfg(direct)]
        Some(leaf) if callable.defaults.iter().all(|(position, _)| position.get() < 64) => {
            let bits = callable.defaults.iter().map(|(position, _)| 1 << position.get());
            lua.push_light_userdata(leaf_with_defaults as Leaf as *mut c_void)?;
            lua.push_light_userdata(leaf as *mut c_void)?;
            lua.push_integer(bits.fold(callable.skips_first.into(), |all, bit: i64| all | bit))
        }
        _ => Ok(()),
    }
}

/// Pushes a C function that has copies of `upvalues`.
pub fn push_closure(lua: &mut Lua, function: CFunction, upvalues: &[At]) -> Result<()> {
    if upvalues.is_empty() {
        return lua.push_function(function);
    }
    upvalues.iter().try_for_each(|&upvalue| lua.push_copy(upvalue))?;
    wrap_in_closure(lua, function.0, upvalues.len())
}

/// Replaces the top `count` values by a C function that has them as its upvalues.
fn wrap_in_closure(lua: &mut Lua, function: RawFunction, count: usize) -> Result<()> {
    assert!(count <= lua.stack_height().min(u8::MAX.into()));
    // SAFETY: the assertion finds the upvalues on top, and no more than a closure can have.
    unsafe { lua.protect(count, |state| lua_pushcclosure(state, Some(function), count as c_int)) }
}

/// Drops a skipped first argument and fills in defaults, then runs the callable's own C function in
/// the same frame.
unsafe extern "C-unwind" fn with_defaults(state: State) -> c_int {
    // SAFETY: Lua calls this, and nothing here needs a drop. Only `push_callable` makes a closure
    // of it, with the upvalues that the callable's own C function expects.
    unsafe {
        let function = guarded(state, |lua| {
            let callable = running_callable(lua).ok_or_else(released)?;
            if callable.skips_first && lua.stack_height() > 0 {
                lua.rotate(StackIndex::new(1), -1);
                lua.pop(1);
            }
            for (position, push_default) in &callable.defaults {
                lua.pad_to(*position)?;
                if lua.is_nil_at(*position) {
                    push_default(lua)?;
                    lua.replace(*position);
                }
            }
            Ok(callable.function)
        });
        function(state)
    }
}

/// The leaf that goes with [`with_defaults`]. It declines a call that needs a default.
#[cfg(direct)]
unsafe extern "C-unwind" fn leaf_with_defaults(
    state: State,
    function: *mut c_void,
    wanted: c_int,
) -> c_int {
    // SAFETY: the VM calls this, for a closure that `push_leaf` has given its four upvalues.
    unsafe {
        let call = LeafCall::new(state, function, wanted);
        call.data().map_or(LeafCall::DECLINED, |_| call.forward())
    }
}

/// The callable of the running function, if that is a host function that is not released.
fn running_callable(lua: &Lua) -> Option<Rc<Callable>> {
    box_owner(lua, block_at(lua, At::Upvalue(1))?)
}

/// The callable of the function in a slot, if that is a host function that is not released.
pub(in crate::vm) fn callable_at(lua: &mut Lua, at: StackIndex) -> Result<Option<Rc<Callable>>> {
    let mut lua = lua.guard();
    lua.ensure(1)?;
    // SAFETY: there is room, and `lua_getupvalue` takes any value.
    unsafe { lua_getupvalue(lua.state(), lua.raw_index(at), 1) };
    Ok(block_at(&lua, lua.slot(1)).and_then(|block| box_owner(&lua, block)))
}

/// The running function's data. The caller gets a count of its own, because the box's `__gc` may
/// run during the call if a finalizer has resurrected the closure.
///
/// # Safety
/// The running function is a [`Callable`] that was made with a `T`.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn closure_data<T>(lua: &Lua) -> Result<Rc<Contained<T>>> {
    // SAFETY: the first upvalue of a callable is its box, which points into an `Rc` of a `T`.
    unsafe {
        let data = upvalue_block(lua).boxed().ok_or_else(released)?.cast::<Contained<T>>();
        Rc::increment_strong_count(data);
        Ok(Rc::from_raw(data))
    }
}

#[cfg(direct)]
impl LeafCall {
    /// The data of the called function, unless that is released.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn data(self) -> Option<*mut u8> {
        // SAFETY: `push_callable` puts one of our userdata there, and the closure anchors it.
        unsafe { crate::vm::Block::at(self.upvalue_block()) }.boxed()
    }
}

/// Adds the names of the running host function to an error.
#[cold]
pub(super) fn label_error(lua: &Lua, error: Error) -> Error {
    match running_callable(lua) {
        Some(callable) => callable.label.apply(error),
        None => Label::default().apply(error),
    }
}

#[cold]
fn released() -> Error {
    Error::released("function")
}
