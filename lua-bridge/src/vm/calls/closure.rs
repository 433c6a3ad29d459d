//! Host functions as Lua closures.
//!
//! Every host function is a C closure whose first upvalue owns its [`Callable`], and points at
//! that one's data. If it has a [`Leaf`], that is the second.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use lua_sys::lua_pushcclosure;

use super::trampoline::{CFunction, RawFunction, State, c_function, guarded};
use crate::error::{Error, ErrorKind, Result};
use crate::vm::backend;
use crate::vm::backend::At;
#[cfg(direct)]
use crate::vm::backend::LeafCall;
use crate::vm::host::contained::Contained;
use crate::vm::stack::slots::StackIndex;
use crate::vm::token::Lua;
use crate::vm::userdata::block::{block_at, upvalue_block};
use crate::vm::userdata::boxes::{box_owner, push_box};

/// Pushes a parameter's default value.
pub(crate) type PushDefault = Rc<dyn Fn(&mut Lua) -> Result<()>>;

/// A quicker way into a host function, which the patched VM tries first. It takes the thread, the
/// slot of the function and the number of results that are wanted: see `vendor/patch/shortcuts/luabridge_calls.h`.
pub(crate) type Leaf = unsafe extern "C-unwind" fn(State, *mut c_void, c_int) -> c_int;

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
                if error.kind() == ErrorKind::Conversion && !is_operator {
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

/// A C function, with the data that it runs on.
#[derive(Clone)]
pub(crate) struct Callable {
    entry: RawFunction,
    leaf: Option<Leaf>,
    data: Rc<dyn Any>,
    pub label: Label,
    /// Each with its position, in ascending order.
    pub defaults: Vec<(StackIndex, PushDefault)>,
    /// Serves as a `__call`, whose first argument is the table that was called.
    pub skips_first: bool,
}

impl Callable {
    /// # Safety
    /// `entry` reads the data as a `T`, if at all.
    pub(crate) unsafe fn new<T: 'static>(entry: RawFunction, data: T) -> Self {
        let (data, label) = (Rc::new(Contained::new(data)), Label::default());
        Self { entry, leaf: None, data, label, defaults: Vec::new(), skips_first: false }
    }

    /// # Safety
    /// `leaf` reads the data as the entry does, and scripts cannot tell the two apart.
    pub(crate) unsafe fn with_leaf(self, leaf: Option<Leaf>) -> Self {
        Self { leaf, ..self }
    }

    /// Makes a callable of a function that reads and pushes the stack itself.
    pub(crate) fn on_stack(body: impl Fn(&mut Lua) -> Result<usize> + 'static) -> Self {
        fn with<F: Fn(&mut Lua) -> Result<usize> + 'static>(body: F) -> Callable {
            let entry = c_function(|lua: &mut Lua| {
                // SAFETY: this entry is paired with an `F` just below.
                let body = unsafe { closure_data::<F>(lua) }?;
                body(lua)
            });
            // SAFETY: as above.
            unsafe { Callable::new(entry.0, body) }
        }
        with(body)
    }

    pub(crate) fn named(mut self, name: impl Into<String>) -> Self {
        self.label.name = name.into();
        self
    }
}

/// Rearranges the arguments, then goes on to the real entry in the same frame.
unsafe extern "C-unwind" fn with_defaults(state: State) -> c_int {
    // SAFETY: `push_callable` gives this entry a callable, whose own entry expects the same frame.
    unsafe {
        let entry = guarded(state, |lua| {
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
            Ok(callable.entry)
        });
        entry(state)
    }
}

#[cfg(direct)]
impl LeafCall {
    /// The data of the called function, unless that is released.
    #[inline(always)]
    pub(crate) fn data(self) -> Option<*mut u8> {
        // SAFETY: `push_callable` puts one of our userdata there, and the closure anchors it.
        unsafe { crate::vm::Block::at(self.upvalue_block()) }.boxed()
    }
}

/// What [`with_defaults`] is to an entry. It leaves a call that needs a default to that.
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
pub(crate) fn push_closure(lua: &mut Lua, entry: CFunction, upvalues: &[At]) -> Result<()> {
    if upvalues.is_empty() {
        return lua.push_function(entry);
    }
    upvalues.iter().try_for_each(|&upvalue| lua.push_copy(upvalue))?;
    wrap_in_closure(lua, entry.0, upvalues.len())
}

/// Replaces the top `count` values by a C function that has them as its upvalues.
fn wrap_in_closure(lua: &mut Lua, entry: RawFunction, count: usize) -> Result<()> {
    assert!(count <= lua.stack_height());
    // SAFETY: the upvalues are on top.
    unsafe { lua.protect(count, |state| lua_pushcclosure(state, Some(entry), count as c_int)) }
}

pub(crate) fn push_callable(lua: &mut Lua, callable: Callable) -> Result<()> {
    let plain = callable.defaults.is_empty() && !callable.skips_first;
    let entry = if plain { callable.entry } else { with_defaults };
    let bytes = size_of::<Callable>() + size_of_val(&*callable.data);
    let target = Rc::as_ptr(&callable.data).cast_mut().cast();
    let (callable, anchor) = (Rc::new(callable), lua.next_slot());
    // SAFETY: `Callable::new` has paired the entry with this data, which the callable keeps.
    unsafe { push_box(lua, lua.vm().fixed().callable, 0, (callable.clone(), target), bytes) }?;
    push_leaf(lua, &callable, plain)?;
    let count = lua.next_slot().get() - anchor.get();
    wrap_in_closure(lua, entry, count)?;
    if count > 1 {
        // SAFETY: the slot holds the new closure, whose second upvalue is a leaf.
        unsafe { backend::mark_leaf(lua.state(), anchor.into()) };
    }
    Ok(())
}

/// The callable of the running function, if that is a host function that is not released.
fn running_callable(lua: &Lua) -> Option<Rc<Callable>> {
    box_owner(lua, block_at(lua, At::Upvalue(1))?)
}

/// The running function's data. It is shared, because a rescued closure's `__gc` may run
/// during the call.
///
/// # Safety
/// The running function is a [`Callable`] that was made with a `T`.
#[inline(always)]
pub(crate) unsafe fn closure_data<T>(lua: &Lua) -> Result<Rc<Contained<T>>> {
    // SAFETY: the callable's `Rc` holds a `T`.
    unsafe {
        let data = upvalue_block(lua).boxed().ok_or_else(released)?.cast::<Contained<T>>();
        Rc::increment_strong_count(data);
        Ok(Rc::from_raw(data))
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
