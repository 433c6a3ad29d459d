//! Moves values between Lua's stack and a parameter buffer.

use std::ptr;

use super::outs::{check_out_argument, overwrite_argument};
use crate::error::{Error, Result};
use crate::object::values::push::push_value;
use crate::object::values::read::{read_owned, read_scalar, read_value};
use crate::reflect::{Owned, ParamBuffer, Scalar, Type};
use crate::value::{FromLua, IntoLua, Mode, Push};
use crate::vm::{Lua, LuaType, StackIndex};

impl Lua {
    /// Converts a value into a parameter of any type.
    pub fn set_param(
        &mut self,
        buffer: &mut ParamBuffer,
        index: usize,
        value: impl IntoLua,
    ) -> Result<()> {
        let mut lua = self.guard();
        let (ty, slot) = (buffer.param(index)?.ty(), lua.slot(1));
        value.push_onto(&mut lua)?;
        // SAFETY: the value is read as the type of this parameter.
        Staged::read(&mut lua, ty, slot).map(|value| unsafe { value.store(buffer, index) })
    }

    /// Converts a copy of a parameter of any type.
    pub fn param<T: FromLua>(&mut self, buffer: &ParamBuffer, index: usize) -> Result<T> {
        let mut lua = self.guard();
        let slot = buffer.param(index).map(|_| lua.slot(1))?;
        // SAFETY: the caller may have borrowed the parameter, so one with parts is only copied.
        let value = unsafe { buffer.value_ptr(index) }?;
        let copy = value.ty().has_views().then(|| value.copy()).transpose()?;
        push_value(&mut lua, copy.as_ref().map_or(value, |copy| copy.value()), false)?;
        T::from_slot(&mut lua, slot)
    }
}

/// Converts the running callback's arguments, after the first `skipped`, into an empty buffer,
/// and gives the outputs their defaults.
pub(crate) fn fill_buffer(lua: &mut Lua, buffer: &mut ParamBuffer, skipped: usize) -> Result<()> {
    assert!(buffer.is_empty());
    let mut position = skipped;
    for (index, param) in buffer.signature().params().iter().enumerate() {
        position += usize::from(param.mode != Mode::Return);
        let blame = move |error: Error| error.in_argument(position);
        if param.is_out() {
            check_out_argument(lua, StackIndex::new(position), param.ty()).map_err(blame)?;
        }
        // SAFETY: no script reaches a buffer, and this one was checked to be empty. The parameter
        // is marked only once its value is made.
        unsafe {
            let (ty, target) = (param.ty(), buffer.address(index));
            if param.is_input() {
                read_value(lua, ty, StackIndex::new(position), target).map_err(blame)?;
            }
            if param.is_input() || param.is_blank || ty.storage().construct(target) {
                buffer.mark_set(index);
            }
        }
    }
    Ok(())
}

/// Writes the outs back into those of the callback's first `arguments` slots that can take them,
/// then pushes the results and counts them. The first `skipped` slots are no parameters.
pub(crate) fn return_buffer(
    lua: &mut Lua,
    buffer: &mut ParamBuffer,
    skipped: usize,
    arguments: usize,
) -> Result<usize> {
    let (signature, mut in_place, height) = (buffer.signature(), 0u64, lua.stack_height());
    let positional = || signature.positional().map(|(index, position)| (index, position + skipped));
    for (index, position) in positional().filter(|&(_, position)| position <= arguments) {
        let (param, at) = (&signature.params()[index], StackIndex::new(position));
        // A method may be one that only reads, so a read-only `self` is simply left alone.
        let is_receiver = param.mode == Mode::This && param.ty().is_compound();
        if param.is_out() || (is_receiver && check_out_argument(lua, at, param.ty()).is_ok()) {
            // SAFETY: the buffer is borrowed mutably, so nobody else borrows a parameter.
            let written = overwrite_argument(lua, at, unsafe { buffer.value_ptr(index) }?);
            in_place |= u64::from(written.map_err(|error| error.in_argument(position))?) << index;
        }
    }
    if let Some(index) = signature.index_of(Mode::Return) {
        push_param(lua, buffer, index)?;
    }
    for (index, position) in positional().filter(|&(index, _)| signature.params()[index].is_out()) {
        match in_place & (1 << index) {
            0 => push_param(lua, buffer, index)?,
            _ => lua.push_copy(StackIndex::new(position))?,
        }
    }
    Ok(lua.stack_height() - height)
}

/// Pushes a copy of a parameter.
fn push_param(lua: &mut Lua, buffer: &mut ParamBuffer, index: usize) -> Result<()> {
    // SAFETY: the buffer is borrowed mutably, so nobody else borrows a parameter.
    push_value(lua, unsafe { buffer.value_ptr(index) }?, false)
}

/// Pushes what a script function gets for a buffer: each position, with nil for an out.
pub(crate) fn push_inputs(lua: &mut Lua, buffer: &mut ParamBuffer) -> Result<()> {
    buffer.signature().positional().try_for_each(|(index, _)| {
        match buffer.signature().params()[index].mode {
            Mode::Out => lua.push_nil(),
            Mode::This => Ok(()),
            _ => push_param(lua, buffer, index),
        }
    })
}

/// Takes a script function's results, from slot `first` on, into a buffer: the return value,
/// then the outs. An out that is nil keeps its value. After an error nothing has changed.
pub(crate) fn read_outputs(
    lua: &mut Lua,
    buffer: &mut ParamBuffer,
    first: StackIndex,
) -> Result<()> {
    let params = buffer.signature().params();
    let result = buffer.signature().index_of(Mode::Return);
    let mut values = smallvec::SmallVec::<[_; 4]>::new();
    let outs = (0..params.len()).filter(|&it| params[it].is_out());
    for (index, number) in result.into_iter().chain(outs).zip(1..) {
        let (at, ty) = (first.plus(number - 1), params[index].ty());
        let blame = |error: Error| error.context(format_args!("result #{number}"));
        match (Some(index) == result, lua.type_at(at)) {
            (true, LuaType::None) => return Err(blame(lua.mismatch(ty.name(), at))),
            (false, kind) if kind.is_nil() => {}
            _ => values.push((index, Staged::read(lua, ty, at).map_err(blame)?)),
        }
    }
    // SAFETY: each value was read as the type of the parameter that it is paired with.
    values.into_iter().for_each(|(index, value)| unsafe { value.store(buffer, index) });
    Ok(())
}

/// A converted value that is not yet stored in its parameter. A scalar needs no allocation.
enum Staged {
    Scalar(u64),
    Other(Owned),
}

impl Staged {
    fn read(lua: &mut Lua, ty: &Type, at: StackIndex) -> Result<Self> {
        #[inline(never)]
        fn read_bits(lua: &mut Lua, scalar: Scalar, at: StackIndex, bits: &mut u64) -> Result<()> {
            // SAFETY: every scalar fits a `u64`, and none needs a larger alignment.
            unsafe { read_scalar(lua, scalar, at, ptr::from_mut(bits).cast()) }
        }
        let mut bits = 0;
        match ty.scalar() {
            Some(scalar) => read_bits(lua, scalar, at, &mut bits).map(|()| Self::Scalar(bits)),
            None => read_owned(lua, ty, at).map(Self::Other),
        }
    }

    /// # Safety
    /// This was read as the type of that parameter.
    unsafe fn store(mut self, buffer: &mut ParamBuffer, index: usize) {
        let source = match &mut self {
            Self::Scalar(bits) => ptr::from_mut(bits).cast(),
            Self::Other(value) => value.as_ptr(),
        };
        // SAFETY: the source is this value's own memory, and is of the parameter's type.
        unsafe { buffer.store(index, source) }
    }
}
