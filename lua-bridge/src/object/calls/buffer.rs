//! Moves values between Lua's stack and a parameter buffer.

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
        read_staged(&mut lua, ty, slot).map(|value| value.store(buffer, index))
    }

    /// Converts a copy of a parameter of any type.
    pub fn param<T: FromLua>(&mut self, buffer: &ParamBuffer, index: usize) -> Result<T> {
        let mut lua = self.guard();
        let slot = buffer.param(index).map(|_| lua.slot(1))?;
        push_param(&mut lua, buffer, index)?;
        T::from_slot(&mut lua, slot)
    }
}

/// Converts the running callback's arguments, after the first `skipped`, into an empty buffer,
/// and gives the outputs their defaults.
pub(crate) fn fill_buffer(lua: &mut Lua, buffer: &mut ParamBuffer, skipped: usize) -> Result<()> {
    let mut position = skipped;
    for (index, param) in buffer.signature().params().iter().enumerate() {
        position += usize::from(param.mode != Mode::Return);
        let blame = move |error: Error| error.in_argument(position);
        if param.is_out() {
            check_out_argument(lua, StackIndex::new(position), param.ty()).map_err(blame)?;
        }
        // SAFETY: the parameter's memory is private, and holds nothing yet.
        unsafe {
            let (ty, target) = (param.ty(), buffer.address(index));
            if param.is_input() {
                read_value(lua, ty, StackIndex::new(position), target).map_err(blame)?;
            }
            if param.is_input() || ty.storage().construct(target) {
                buffer.mark_set(index);
            }
        }
    }
    Ok(())
}

/// Writes back into the callback's `arguments`, then pushes the results and counts them.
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
        // A method may be one that only reads, so a read-only `lua` is simply left alone.
        let is_receiver = param.mode == Mode::This && param.ty().is_compound();
        if param.is_out() || (is_receiver && check_out_argument(lua, at, param.ty()).is_ok()) {
            let written = overwrite_argument(lua, at, buffer.value_ptr(index)?);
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
fn push_param(lua: &mut Lua, buffer: &ParamBuffer, index: usize) -> Result<()> {
    push_value(lua, buffer.value_ptr(index)?, false)
}

/// Pushes what a script function gets for a buffer: each position, with nil for an out.
pub(crate) fn push_inputs(lua: &mut Lua, buffer: &ParamBuffer) -> Result<()> {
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
    for (index, number) in
        result.into_iter().chain((0..params.len()).filter(|&it| params[it].is_out())).zip(1..)
    {
        let (at, ty) = (first.plus(number - 1), params[index].ty());
        let blame = |error: Error| error.context(format_args!("result #{number}"));
        match (Some(index) == result, lua.type_at(at)) {
            (true, LuaType::None) => {
                return Err(blame(lua.mismatch(ty.name(), at)));
            }
            (false, kind) if kind.is_nil() => {}
            _ => values.push((index, read_staged(lua, ty, at).map_err(blame)?)),
        }
    }
    values.into_iter().for_each(|(index, value)| value.store(buffer, index));
    Ok(())
}

fn read_staged(lua: &mut Lua, ty: &Type, at: StackIndex) -> Result<Staged> {
    let mut bits = 0u64;
    match ty.scalar() {
        // SAFETY: every scalar fits a `u64`.
        Some(scalar) => unsafe { read_scalar_outlined(lua, scalar, at, (&raw mut bits).cast()) }
            .map(|()| Staged::Scalar(bits)),
        None => read_owned(lua, ty, at).map(Staged::Other),
    }
}

#[inline(never)]
unsafe fn read_scalar_outlined(
    lua: &mut Lua,
    scalar: Scalar,
    at: StackIndex,
    target: *mut u8,
) -> Result<()> {
    // SAFETY: the memory is for this scalar.
    unsafe { read_scalar(lua, scalar, at, target) }
}

/// A converted value that waits for its parameter.
enum Staged {
    Scalar(u64),
    Other(Owned),
}

impl Staged {
    /// The parameter is the one whose type this was read as.
    fn store(mut self, buffer: &mut ParamBuffer, index: usize) {
        let source = match &mut self {
            Self::Scalar(bits) => std::ptr::from_mut(bits).cast(),
            Self::Other(value) => value.as_ptr(),
        };
        let (storage, target) =
            (buffer.signature().params()[index].ty().storage(), buffer.address(index));
        // SAFETY: both are of that type, and the target holds a value if it is set.
        unsafe {
            if buffer.is_set(index) {
                storage.assign(target, source)
            } else {
                storage.copy(target, source)
            }
            buffer.mark_set(index);
        }
    }
}
