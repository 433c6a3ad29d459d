//! Calls a function that is described at run time, through a parameter buffer.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::rc::Rc;

use super::quick::Places;
use crate::error::Result;
use crate::reflect::{FunctionDef, ParamBuffer, Scalar, Signature};
use crate::value::{Exit, FromLua, IntoLua, Mode, Outline};
use crate::vm::{Callable, Entry, Lua, StackIndex, State, guarded};

/// The host's side of a dynamic function.
pub(crate) type Invoker = Rc<Invoke>;
type Invoke = dyn Fn(&mut Lua, &mut ParamBuffer) -> Result<()>;

pub(super) struct Dynamic {
    pub signature: Signature,
    invoke: Invoker,
    /// Where in `invoke` its closure is, which takes a while to work out.
    pub invoke_at: *const Invoke,
    /// Empty unless the function has a quick thunk.
    pub places: Places,
}

/// How a call ends: with this many results, or by waiting.
pub(super) type Ending = std::result::Result<usize, Suspend>;
/// Makes the calling task wait.
pub(super) type Suspend = unsafe fn(State) -> Exit;

#[inline(always)]
pub(super) unsafe fn end(state: State, ending: Ending) -> c_int {
    // SAFETY: the buffer is gone, so the caller has nothing to drop.
    ending.map_or_else(|suspend| unsafe { suspend(state) }.0, |count| count as c_int)
}

#[inline(never)]
unsafe fn read_scalar(
    lua: &mut Lua,
    scalar: Scalar,
    at: StackIndex,
    target: *mut u8,
) -> Result<()> {
    // SAFETY: the memory is for this scalar.
    unsafe { lua.read_scalar(scalar, at, target) }
}

unsafe extern "C-unwind" fn general(state: State) -> c_int {
    // SAFETY: `callable` pairs this entry with a `Dynamic`.
    unsafe {
        let ending = guarded(state, |lua| {
            let function = lua.closure_data::<Dynamic>()?;
            function.signature.with_buffer(|buffer| {
                let arguments = lua.stack_height();
                lua.fill_buffer(buffer, 0)?;
                (function.invoke)(lua, buffer)?;
                match buffer.suspension {
                    Some(suspend) => Ok(Err(suspend)),
                    None => lua.return_buffer(buffer, 0, arguments).map(Ok),
                }
            })
        });
        end(state, ending)
    }
}

impl Dynamic {
    fn callable(signature: &Signature, invoke: Invoker) -> Callable {
        let places = Places::of(signature);
        let (entry, leaf) = places.as_ref().map_or((general as Entry, None), Places::entries);
        let (signature, invoke_at) = (signature.clone(), Rc::as_ptr(&invoke));
        let function = Self { signature, invoke, invoke_at, places: places.unwrap_or_default() };
        // SAFETY: each of these reads a `Dynamic`, and a quick thunk the places that chose it.
        unsafe { Callable::new(entry, function).with_leaf(leaf) }
    }
}

impl FunctionDef {
    /// Describes a function at run time. Each call fills a buffer of its own, runs `invoke`,
    /// and returns the result and the outs from it. With a [`Mode::This`] it is a method.
    ///
    /// ```
    /// use lua_bridge::{Env, FunctionDef, Mode, ParamDef, Signature, Type};
    ///
    /// let signature = Signature::new([
    ///     ParamDef::new("name", Type::of::<String>(), Mode::In).default("world"),
    ///     ParamDef::result(Type::of::<String>()),
    /// ])?;
    /// let mut env = Env::new()?;
    /// env.define_function(FunctionDef::dynamic("Greet", &signature, |_, params| {
    ///     params.set(1, format!("Hello, {}", params.get::<String>(0)?))
    /// }))?;
    /// assert_eq!(env.eval::<String>("return Host.Greet()")?, "Hello, world");
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn dynamic(
        name: impl Into<String>,
        signature: &Signature,
        invoke: impl Fn(&mut Lua, &mut ParamBuffer) -> Result<()> + 'static,
    ) -> Self {
        let invoke = crate::vm::Contained::new(invoke);
        let invoke: Invoker = Rc::new(move |lua, buffer| invoke(lua, buffer));
        Self::from_invokers(name.into(), signature, invoke, None)
    }

    /// With `native`, the function is overridable and `invoke` dispatches.
    pub(crate) fn from_invokers(
        name: String,
        signature: &Signature,
        invoke: Invoker,
        native: Option<Invoker>,
    ) -> Self {
        let positional = || signature.positional().map(|(index, _)| &signature.params()[index]);
        let result = signature.params().iter().filter(|param| param.mode == Mode::Return);
        let outline = Outline {
            callable: Dynamic::callable(signature, invoke),
            params: positional().map(|param| (param.ty.shape().clone(), param.mode)).collect(),
            results: result.map(|param| param.ty.shape().clone()).collect(),
            latent: false,
        };
        let mut def = Self::from_outline(name, outline);
        for (info, param) in def.params.iter_mut().zip(positional()) {
            (info.name, info.default) = (param.name.clone(), param.default.clone());
        }
        def.is_method = signature.index_of(Mode::This).is_some();
        def.native = native.map(|native| Dynamic::callable(signature, native));
        def
    }
}

impl Lua {
    /// Converts the running callback's arguments, after the first `skipped`, into an empty buffer,
    /// and gives the outputs their defaults.
    pub(crate) fn fill_buffer(&mut self, buffer: &mut ParamBuffer, skipped: usize) -> Result<()> {
        let mut position = skipped;
        for (index, param) in buffer.signature().params().iter().enumerate() {
            position += usize::from(param.mode != Mode::Return);
            let blame = move |error: crate::Error| error.in_argument(position);
            if param.is_out() {
                self.check_out_argument(StackIndex::new(position), &param.ty).map_err(blame)?;
            }
            // SAFETY: the parameter's memory is private, and holds nothing yet.
            let is_set = unsafe {
                if param.is_input() {
                    self.read_value(&param.ty, StackIndex::new(position), buffer.address(index))
                        .map_err(blame)?;
                }
                param.is_input() || param.ty.storage().construct(buffer.address(index))
            };
            buffer.set |= u64::from(is_set) << index;
        }
        Ok(())
    }

    /// Writes back into the callback's `arguments`, then pushes the results and counts them.
    pub(crate) fn return_buffer(
        &mut self,
        buffer: &mut ParamBuffer,
        skipped: usize,
        arguments: usize,
    ) -> Result<usize> {
        let (signature, mut in_place, height) = (buffer.signature(), 0u64, self.stack_height());
        let positional =
            || signature.positional().map(|(index, position)| (index, position + skipped));
        for (index, position) in positional().filter(|&(_, position)| position <= arguments) {
            let (param, at) = (&signature.params()[index], StackIndex::new(position));
            // A method may be one that only reads, so a read-only `self` is simply left alone.
            let is_receiver = param.mode == Mode::This && param.ty.is_compound();
            if param.is_out() || (is_receiver && self.check_out_argument(at, &param.ty).is_ok()) {
                // SAFETY: the value is set, private and of this type.
                let written =
                    unsafe { self.overwrite_argument(at, &param.ty, buffer.value(index)?) };
                in_place |=
                    u64::from(written.map_err(|error| error.in_argument(position))?) << index;
            }
        }
        if let Some(index) = signature.index_of(Mode::Return) {
            self.push_param(buffer, index)?;
        }
        for (index, position) in
            positional().filter(|&(index, _)| signature.params()[index].is_out())
        {
            match in_place & (1 << index) {
                0 => self.push_param(buffer, index)?,
                _ => self.push_copy(StackIndex::new(position))?,
            }
        }
        Ok(self.stack_height() - height)
    }

    /// Pushes a copy of a parameter.
    pub(crate) fn push_param(&mut self, buffer: &ParamBuffer, index: usize) -> Result<()> {
        // SAFETY: the value is set, private and of this type.
        unsafe {
            self.push_value(&buffer.signature().params()[index].ty, buffer.value(index)?, false)
        }
    }

    /// Pushes what a script function gets for a buffer: each position, with nil for an out.
    pub(crate) fn push_inputs(&mut self, buffer: &ParamBuffer) -> Result<()> {
        buffer.signature().positional().try_for_each(|(index, _)| {
            match buffer.signature().params()[index].mode {
                Mode::Out => self.push_nil(),
                Mode::This => Ok(()),
                _ => self.push_param(buffer, index),
            }
        })
    }

    /// Takes a script function's results, from slot `first` on, into a buffer: the return value,
    /// then the outs. An out that is nil keeps its value. After an error nothing has changed.
    pub(crate) fn read_outputs(
        &mut self,
        buffer: &mut ParamBuffer,
        first: StackIndex,
    ) -> Result<()> {
        let params = buffer.signature().params();
        let result = buffer.signature().index_of(Mode::Return);
        let mut values = smallvec::SmallVec::<[_; 4]>::new();
        for (index, number) in
            result.into_iter().chain((0..params.len()).filter(|&it| params[it].is_out())).zip(1..)
        {
            let (at, ty) = (first.plus(number - 1), &params[index].ty);
            let blame = |error: crate::Error| error.context(format_args!("result #{number}"));
            match (Some(index) == result, self.type_at(at)) {
                (true, crate::vm::LuaType::None) => {
                    return Err(blame(self.mismatch(ty.name(), at)));
                }
                (false, kind) if kind.is_nil() => {}
                _ => values.push((index, self.read_staged(ty, at).map_err(blame)?)),
            }
        }
        values.into_iter().for_each(|(index, value)| value.store(buffer, index));
        Ok(())
    }

    fn read_staged(&mut self, ty: &crate::Type, at: StackIndex) -> Result<Staged> {
        let mut bits = 0u64;
        match ty.scalar() {
            // SAFETY: every scalar fits a `u64`.
            Some(scalar) => unsafe { read_scalar(self, scalar, at, (&raw mut bits).cast()) }
                .map(|()| Staged::Scalar(bits)),
            None => self.read_owned(ty, at).map(Staged::Other),
        }
    }

    /// Converts a value into a parameter of any type.
    pub fn set_param(
        &mut self,
        buffer: &mut ParamBuffer,
        index: usize,
        value: impl IntoLua,
    ) -> Result<()> {
        let mut lua = self.guard();
        let (ty, slot) = (&buffer.param(index)?.ty, lua.slot(1));
        lua.push_checked(value)?;
        lua.read_staged(ty, slot).map(|value| value.store(buffer, index))
    }

    /// Converts a copy of a parameter of any type.
    pub fn param<T: FromLua>(&mut self, buffer: &ParamBuffer, index: usize) -> Result<T> {
        let mut lua = self.guard();
        let slot = buffer.param(index).map(|_| lua.slot(1))?;
        lua.push_param(buffer, index)?;
        T::from_slot(&mut lua, slot)
    }
}

/// A converted value that waits for its parameter.
enum Staged {
    Scalar(u64),
    Other(crate::reflect::Owned),
}

impl Staged {
    /// The parameter is the one whose type this was read as.
    fn store(mut self, buffer: &mut ParamBuffer, index: usize) {
        let source = match &mut self {
            Self::Scalar(bits) => std::ptr::from_mut(bits).cast(),
            Self::Other(value) => value.as_ptr(),
        };
        let (storage, target) =
            (buffer.signature().params()[index].ty.storage(), buffer.address(index));
        // SAFETY: both are of that type, and the target holds a value if it is set.
        unsafe {
            if buffer.is_set(index) {
                storage.assign(target, source)
            } else {
                storage.copy(target, source)
            }
        }
        buffer.set |= 1 << index;
    }
}
