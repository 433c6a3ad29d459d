//! The shortcut into a dynamic function whose body is a C function.
//!
//! It serves those that take scalars and references, and return at most a scalar or a blank struct.
//! Like a thunk's leaf it builds the frame by itself, but it calls the C function with no closure
//! in between.

use std::cell::Cell;
use std::ffi::c_void;

use lua_sys::lua_State;

use crate::error::Error;

/// The C function that the closure of a dynamic function calls, and how.
#[derive(Clone, Copy, Debug)]
pub struct CBody {
    /// Gets `context`, the address of `self` or null, the buffer, and `data`. Success is 0.
    pub function: unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void) -> i32,
    /// The function's first argument.
    pub context: *mut c_void,
    /// The function's last argument.
    pub data: *mut c_void,
    /// Holds the calling thread while the function runs.
    pub thread: *const Cell<*mut lua_State>,
    /// Gives the error for any other result.
    pub error: fn(i32) -> Error,
}

#[cfg(direct)]
pub(super) use self::direct::{Plan, leaf};

#[cfg(direct)]
mod direct {
    use std::alloc::Layout;
    use std::ffi::{c_int, c_void};
    use std::mem::MaybeUninit;
    use std::ptr;
    use std::rc::Rc;

    use super::CBody;
    use crate::object::calls::dynamic::Dynamic;
    use crate::object::calls::in_use::using_buffer;
    use crate::object::calls::reference::{Referee, Reference, referee_of};
    use crate::object::env_id;
    use crate::object::types::meta::known_meta;
    use crate::object::values::push::push_value;
    use crate::reflect::{Scalar, Signature, SmallBuffer, ValuePtr, with_scalar};
    use crate::value::{FromLua, IntoLuaMulti, Mode};
    use crate::vm::{KindId, LeafCall, LeafFrame, Lua, MetatableId, State, guarded};

    const MAX_INPUTS: usize = 8;

    /// One argument, and its place in the buffer.
    struct Input {
        /// The codec of a reference, which the signature keeps. It is null for a scalar.
        referee: *const Referee,
        scalar: Scalar,
        offset: u8,
    }

    enum Output {
        None,
        Scalar(Scalar),
        Struct(Layout),
    }

    /// What the leaf needs to know of one function.
    pub(in crate::object::calls) struct Plan {
        body: CBody,
        inputs: Box<[Input]>,
        /// Where `self` is in the buffer, if there is one.
        this: Option<u8>,
        output: Output,
        output_offset: u8,
        /// For a struct: the `Env` that last returned one, and what its userdata are like there.
        made: std::cell::Cell<(u32, KindId, MetatableId, bool)>,
    }

    impl Plan {
        /// `None` unless the leaf can serve the signature.
        pub fn of(signature: &Signature, body: CBody) -> Option<Self> {
            let (mut inputs, mut this, mut output) = (Vec::new(), None, (Output::None, 0));
            for param in signature.params() {
                let (ty, offset) = (param.ty(), u8::try_from(param.offset()).ok()?);
                match (param.mode, ty.scalar(), referee_of(ty)) {
                    (Mode::Return, Some(scalar), _) => output = (Output::Scalar(scalar), offset),
                    (Mode::Return, ..) if param.is_blank => {
                        output = (Output::Struct(ty.layout()), offset)
                    }
                    (Mode::In, Some(scalar), _) => {
                        inputs.push(Input { referee: ptr::null(), scalar, offset })
                    }
                    (Mode::In | Mode::This, _, Some(referee)) => {
                        this = this.or((param.mode == Mode::This).then_some(offset));
                        inputs.push(Input { referee, scalar: Scalar::Bool, offset });
                    }
                    _ => return None,
                }
            }
            let ((output, output_offset), inputs) = (output, inputs.into_boxed_slice());
            let made = (0, KindId(0), MetatableId::NONE, false).into();
            (inputs.len() <= MAX_INPUTS && signature.fits_small_buffer()).then_some(Self {
                body,
                inputs,
                this,
                output,
                output_offset,
                made,
            })
        }
    }

    /// # Safety
    /// The VM calls this, for a closure whose data is a `Dynamic` that has a plan.
    pub(in crate::object::calls) unsafe extern "C-unwind" fn leaf(
        state: State,
        slot: *mut c_void,
        wanted: c_int,
    ) -> c_int {
        // SAFETY: the VM calls this, and each value has its own place in the buffer, where the body
        // expects it. The frame anchors the arguments. The data is in an `Rc`, which is shared while
        // scripts can run. A reference that was peeked owns nothing.
        unsafe {
            let call = LeafCall::new(state, slot, wanted);
            let Some(function) = call.data().map(|data| data.cast::<Dynamic>().cast_const()) else {
                return LeafCall::DECLINED;
            };
            let plan = (*function).plan.as_ref().unwrap_unchecked();
            let mut memory = MaybeUninit::<SmallBuffer>::uninit();
            let base = memory.as_mut_ptr().cast::<u8>();
            let inputs = call.read(
                plan.inputs.len(),
                #[cfg_attr(optimized, inline(always))]
                |arguments| {
                    for (index, input) in plan.inputs.iter().enumerate() {
                        let (value, target) = (arguments.get(index + 1), base.add(input.offset.into()));
                        match input.referee.as_ref() {
                            Some(it) => target.cast::<Reference>().write(it.peek_at(value.lua(), value.at())?),
                            None => with_scalar!(input.scalar, T => target.cast::<T>().write(T::__from_register(value)?)),
                        }
                    }
                    Some(())
                },
            );
            if inputs.is_none() {
                return LeafCall::DECLINED;
            }
            let result = base.add(plan.output_offset.into());
            if let Output::Scalar(scalar) = plan.output {
                with_scalar!(scalar, T => result.cast::<T>().write(T::default()));
            }
            let this = plan
                .this
                .map_or(ptr::null_mut(), |at| base.add(at.into()).cast::<*mut c_void>().read());
            let (frame, body) = (call.open_frame(), &plan.body);
            Rc::increment_strong_count(function);
            let outer = (*body.thread).replace(state);
            let status = using_buffer(Lua::from_raw(state), (&(*function).signature, base), || {
                (body.function)(body.context, this, base.cast(), body.data)
            });
            (*body.thread).set(outer);
            let function = Rc::from_raw(function);
            if status != 0 || Rc::strong_count(&function) == 1 {
                return end_in_frame(state, frame, function, status, result);
            }
            // The closure's box still has a count, and nothing below lets a finalizer run.
            let data = Rc::as_ptr(&function);
            drop(function);
            let finished = frame.try_finish(
                #[cfg_attr(optimized, inline(always))]
                |results| match plan.output {
                    Output::None => Some(()),
                    Output::Scalar(scalar) => {
                        with_scalar!(scalar, T => result.cast::<T>().read().__add_results(results))
                    }
                    Output::Struct(layout) => {
                        let (registers, (env, kind, metatable, has_views)) =
                            (results.registers(), plan.made.get());
                        if env != env_id(registers.lua()) {
                            return None;
                        }
                        results.add(registers.raw_value(
                            (kind, metatable),
                            has_views,
                            (result, layout),
                        )?)
                    }
                },
            );
            finished.unwrap_or_else(|| {
                Rc::increment_strong_count(data);
                end_in_frame(state, frame, Rc::from_raw(data), 0, result)
            })
        }
    }

    /// Raises the body's error, or returns its result the ordinary way.
    ///
    /// # Safety
    /// The frame is that of the function's leaf, and is current. With a `status` of 0, `result`
    /// holds the function's result, if it has one.
    #[cold]
    #[inline(never)]
    unsafe fn end_in_frame(
        state: State,
        frame: LeafFrame,
        function: Rc<Dynamic>,
        status: i32,
        result: *mut u8,
    ) -> c_int {
        // SAFETY: the function moves into the closure, so nothing is left to drop if Lua raises.
        unsafe {
            frame.close(guarded(state, move |lua| {
                let plan = function.plan.as_ref().unwrap_unchecked();
                if status != 0 {
                    return Err((plan.body.error)(status));
                }
                let Some(index) = function.signature.index_of(Mode::Return) else { return Ok(0) };
                let ty = function.signature.params()[index].ty();
                push_value(lua, ValuePtr::new(ty, result), false)?;
                if let Some(meta) = known_meta(lua, ty.key()).filter(|it| !it.needs_destroy) {
                    plan.made.set((env_id(lua), meta.kind, meta.metatable, !meta.is_flat));
                }
                Ok(1)
            }))
        }
    }
}
