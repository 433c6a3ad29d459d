//! Thunks: entries that are compiled for one signature each. They serve the dynamic functions that
//! take a few scalars or objects, and return at most a scalar.
//!
//! The host's side takes the token, so it needs a call frame. A thunk's leaf builds that frame by
//! itself, and still reads the arguments from the caller's registers and writes the result there.

use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::dynamic::{Dynamic, Ending, Suspend, end};
use crate::error::Result;
use crate::object::values::push::push_scalar;
use crate::object::values::read::{read_scalar, read_value};
use crate::reflect::{Kind, ParamBuffer, Scalar, Signature, SmallBuffer, Type, with_scalar};
use crate::value::Mode;
#[cfg(direct)]
use crate::vm::guarded;
use crate::vm::{Leaf, Lua, RawFunction, StackIndex, State, closure_data, guarded_entry};

/// The most arguments that have a thunk of their own.
const MAX_INPUTS: usize = 4;
/// The size of an `i64` or `f64`.
const WIDE: usize = 8;

/// Where the values of a thunk are in its buffer.
#[derive(Default)]
pub(super) struct Offsets {
    inputs: Vec<Input>,
    result: Option<(Scalar, u8)>,
}

impl Offsets {
    /// `None` unless the signature has a thunk.
    pub fn of(signature: &Signature) -> Option<Self> {
        let mut offsets = Self::default();
        for param in signature.params() {
            let (ty, offset) = (param.ty(), u8::try_from(param.offset()).ok()?);
            let is_object = matches!(ty.kind(), Kind::Plain(codec) if codec.is_object());
            let input = Input { ty: ty.clone(), offset };
            match (param.mode, ty.scalar()) {
                (Mode::Return, Some(scalar)) => offsets.result = Some((scalar, offset)),
                (Mode::In, Some(_)) => offsets.inputs.push(input),
                (Mode::In | Mode::This, _) if is_object => offsets.inputs.push(input),
                _ => return None,
            }
        }
        (offsets.inputs.len() <= MAX_INPUTS && signature.fits_small_buffer()).then_some(offsets)
    }

    /// The ordinary entry and the leaf of the thunk for these offsets.
    pub fn entries(&self) -> (RawFunction, Option<Leaf>) {
        if self.are_all(Scalar::I64) {
            self.entries_for::<i64>()
        } else if self.are_all(Scalar::F64) {
            self.entries_for::<f64>()
        } else {
            self.entries_for::<Mixed>()
        }
    }

    /// Whether every value is such a scalar, and they lie side by side with the result last.
    fn are_all(&self, scalar: Scalar) -> bool {
        let inputs = self.inputs.iter().map(|input| (input.ty.scalar(), input.offset));
        let all = inputs.chain(self.result.map(|(scalar, offset)| (Some(scalar), offset)));
        all.enumerate().all(|(n, (it, offset))| (it, offset.into()) == (Some(scalar), n * WIDE))
    }

    fn entries_for<S: Scalars>(&self) -> (RawFunction, Option<Leaf>) {
        fn by_count<S: Scalars, const R: bool>(count: usize) -> (RawFunction, Option<Leaf>) {
            match count {
                0 => Thunk::<0, S, R>::ENTRIES,
                1 => Thunk::<1, S, R>::ENTRIES,
                2 => Thunk::<2, S, R>::ENTRIES,
                3 => Thunk::<3, S, R>::ENTRIES,
                _ => Thunk::<MAX_INPUTS, S, R>::ENTRIES,
            }
        }
        let count = self.inputs.len();
        if self.result.is_some() { by_count::<S, true>(count) } else { by_count::<S, false>(count) }
    }
}

/// The one scalar that all the values of a thunk are, if [`Offsets::are_all`] holds for it.
trait Scalars {
    const ALL: Option<Scalar>;
}

impl Scalars for i64 {
    const ALL: Option<Scalar> = Some(Scalar::I64);
}

impl Scalars for f64 {
    const ALL: Option<Scalar> = Some(Scalar::F64);
}

enum Mixed {}

impl Scalars for Mixed {
    const ALL: Option<Scalar> = None;
}

/// The thunk of `N` arguments and, if it `RETURNS`, one result.
struct Thunk<const N: usize, S, const RETURNS: bool>(S);

impl<const N: usize, S: Scalars, const RETURNS: bool> Thunk<N, S, RETURNS> {
    #[cfg(direct)]
    const ENTRIES: (RawFunction, Option<Leaf>) = (Self::entry, Some(Self::leaf));
    #[cfg(not(direct))]
    const ENTRIES: (RawFunction, Option<Leaf>) = (Self::entry, None);

    #[cfg_attr(optimized, inline(always))]
    fn result(function: &Dynamic, base: *mut u8) -> Option<(Scalar, *mut u8)> {
        if let Some(scalar) = S::ALL {
            return Self::last_of(scalar, base);
        }
        let (scalar, offset) = function.offsets.result.filter(|_| RETURNS)?;
        Some((scalar, base.wrapping_add(offset.into())))
    }

    /// The result, if all the values are `scalar`.
    #[cfg_attr(optimized, inline(always))]
    fn last_of(scalar: Scalar, base: *mut u8) -> Option<(Scalar, *mut u8)> {
        RETURNS.then(|| (scalar, base.wrapping_add(N * WIDE)))
    }

    /// Runs the host's side. If that wants to wait, this gives the function that does so.
    ///
    /// # Safety
    /// The function's offsets chose this thunk. `base` starts a small buffer that holds its inputs.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn invoke(lua: &mut Lua, function: &Dynamic, base: *mut u8) -> Result<Option<Suspend>> {
        // SAFETY: with the result set, the buffer is full. None of its values needs a drop.
        unsafe {
            if let Some((scalar, target)) = Self::result(function, base) {
                with_scalar!(scalar, T => target.cast::<T>().write(T::default()));
            }
            let mut buffer = ManuallyDrop::new(ParamBuffer::from_raw(&function.signature, base));
            (*function.invoke_at)(lua, &mut buffer).map(|()| buffer.suspension())
        }
    }

    /// # Safety
    /// Lua calls this, as a closure whose data is a `Dynamic` with offsets that chose this thunk.
    unsafe extern "C-unwind" fn entry(state: State) -> c_int {
        // SAFETY: Lua calls this, and each input is read into its own place in the buffer.
        unsafe {
            let ending: Ending = guarded_entry(state, |lua| {
                let function = closure_data::<Dynamic>(lua)?;
                let mut memory = MaybeUninit::<SmallBuffer>::uninit();
                let base = memory.as_mut_ptr().cast::<u8>();
                for index in 0..N {
                    let at = StackIndex::new(index + 1);
                    let read = match S::ALL {
                        Some(scalar) => read_scalar(lua, scalar, at, base.add(index * WIDE)),
                        None => function.offsets.inputs[index].read(lua, at, base),
                    };
                    read.map_err(move |error| error.in_argument(index + 1))?;
                }
                match Self::invoke(lua, &function, base)? {
                    Some(suspend) => Ok(Err(suspend)),
                    None => push_result(lua, Self::result(&function, base)).map(Ok),
                }
            });
            end(state, ending)
        }
    }

    /// # Safety
    /// The VM calls this, for a closure whose data is a `Dynamic` with offsets that chose this thunk.
    #[cfg(direct)]
    unsafe extern "C-unwind" fn leaf(
        state: State,
        slot: *mut std::ffi::c_void,
        wanted: c_int,
    ) -> c_int {
        use std::rc::Rc;

        use crate::value::{FromLua, IntoLuaMulti};
        use crate::vm::LeafCall;

        // SAFETY: the VM calls this, and each input is read into its own place in the buffer. The
        // data is in an `Rc`, which is shared while scripts can run, and given back before a raise
        // or yield.
        unsafe {
            let call = LeafCall::new(state, slot, wanted);
            let Some(function) = call.data().map(|data| data.cast::<Dynamic>().cast_const()) else {
                return LeafCall::DECLINED;
            };
            let mut memory = MaybeUninit::<SmallBuffer>::uninit();
            let base = memory.as_mut_ptr().cast::<u8>();
            let inputs = call.read(
                N,
                #[cfg_attr(optimized, inline(always))]
                |arguments| {
                    for index in 0..N {
                        let value = arguments.get(index + 1);
                        match S::ALL {
                            Some(scalar) => with_scalar!(scalar, T => {
                                base.add(index * WIDE).cast::<T>().write(T::__from_register(value)?)
                            }),
                            None => (&(*function).offsets.inputs)[index].peek(value, base)?,
                        }
                    }
                    Some(())
                },
            );
            if inputs.is_none() {
                return LeafCall::DECLINED;
            }
            let (frame, result) = (call.open_frame(), Self::result(&*function, base));
            let suspension = guarded(state, |lua| {
                Rc::increment_strong_count(function);
                Self::invoke(lua, &Rc::from_raw(function), base)
            });
            if let Some(suspend) = suspension {
                return frame.close(suspend(state).count());
            }
            // What is known when compiling is not read back from the native stack.
            let result = S::ALL.map_or(result, |scalar| Self::last_of(scalar, base));
            let finished = frame.try_finish(
                #[cfg_attr(optimized, inline(always))]
                |results| match result {
                    Some((scalar, at)) => {
                        with_scalar!(scalar, T => at.cast::<T>().read().__add_results(results))
                    }
                    None => Some(()),
                },
            );
            finished.unwrap_or_else(|| frame.close(return_result(state, result)))
        }
    }
}

/// A parameter that takes an argument.
struct Input {
    ty: Type,
    offset: u8,
}

impl Input {
    /// # Safety
    /// `base` starts a buffer of this input's signature, in which it is not set.
    #[inline(never)]
    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, base: *mut u8) -> Result<()> {
        // SAFETY: the signature has placed this type at this offset. No script reaches a buffer.
        unsafe { read_value(lua, &self.ty, at, base.add(self.offset.into())) }
    }

    /// # Safety
    /// `base` starts a buffer of this input's signature, in which it is not set.
    #[cfg(direct)]
    #[inline(never)]
    unsafe fn peek(&self, value: crate::vm::Register, base: *mut u8) -> Option<()> {
        use crate::value::FromLua;
        // SAFETY: the signature has placed this type at this offset.
        unsafe {
            let target = base.add(self.offset.into());
            match self.ty.kind() {
                Kind::Scalar(scalar) => with_scalar!(scalar, T => {
                    T::__from_register(value).map(|it| target.cast::<T>().write(it))
                }),
                Kind::Plain(codec) => codec.peek(value, target),
                _ => None,
            }
        }
    }
}

/// # Safety
/// The address in `result` holds such a scalar.
#[cfg_attr(optimized, inline(always))]
unsafe fn push_result(lua: &mut Lua, result: Option<(Scalar, *mut u8)>) -> Result<usize> {
    // SAFETY: such a scalar is at that address.
    result.map_or(Ok(0), |(scalar, at)| unsafe { push_scalar(lua, scalar, at) }.map(|()| 1))
}

/// # Safety
/// The address in `result` holds such a scalar. `state` is running the callback, and no frame
/// between here and Lua has anything to drop.
#[cfg(direct)]
#[cold]
unsafe fn return_result(state: State, result: Option<(Scalar, *mut u8)>) -> c_int {
    // SAFETY: no frame has anything to drop, and the result's address holds its scalar.
    unsafe { guarded(state, |lua| push_result(lua, result)) as c_int }
}
