//! The shortcut into a dynamic function whose body is a C function.
//!
//! It serves those that take scalars and references, and give back scalars or one blank struct.
//! Like a thunk's leaf it builds the frame by itself, unless the function is pure.

use std::alloc::Layout;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::rc::Rc;

use super::c_body::CBody;
use super::dynamic::Dynamic;
use super::in_use::using_buffer;
use super::reference::{Referee, Reference, referee_of};
use crate::object::env_id;
use crate::object::types::meta::known_meta;
use crate::object::values::push::{push_scalar, push_value};
use crate::reflect::{Scalar, Signature, SmallBuffer, ValuePtr, with_scalar};
use crate::value::{FromLua, IntoLuaMulti, Mode};
use crate::vm::{
    KindId, Leaf, LeafCall, LeafFrame, Lua, MetatableId, Register, Results, State, guarded,
};

const MAX_INPUTS: usize = 8;

/// What a leaf takes. With all but `ANY` it knows where the values are, so that the processor need
/// not load an offset before each store: they lie side by side, and each starts a word.
const ANY: u8 = 0;
const SELF: u8 = 1;
const SELF_AND_SCALAR: u8 = 2;
const SELF_AND_REFERENCE: u8 = 3;
const SECOND: usize = size_of::<Reference>();

/// Where the result is, after those inputs.
const fn result_after(takes: u8) -> usize {
    match takes {
        SELF => SECOND,
        SELF_AND_SCALAR => SECOND + size_of::<u64>(),
        _ => SECOND * 2,
    }
}

/// What a leaf gives back.
const NOTHING: u8 = 0;
const SCALAR: u8 = 1;
const SCALARS: u8 = 2;
const STRUCT: u8 = 3;
/// A struct that fits in this many bytes, which are copied without a loop.
const BYTES_16: u8 = 16;
const BYTES_24: u8 = 24;

/// Like `with_scalar!`, for a place. Testing bits for the usual types is quicker than a jump table.
macro_rules! with_type_of {
    ($place:expr, $ty:ident => $body:expr) => {
        with_type_of!(@ $place, $ty, $body, I64 i64, F64 f64, I32 i32, F32 f32)
    };
    (@ $place:expr, $ty:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        $(if $place.scalar_bit & (1 << Scalar::$variant as u8) != 0 {
            type $ty = $rust;
            $body
        } else)* {
            with_scalar!($place.scalar, $ty => $body)
        }
    };
}

/// A value's place in the buffer.
#[derive(Clone, Copy)]
struct Place {
    /// The codec of a reference, which the signature keeps. It is null for anything else.
    referee: *const Referee,
    scalar: Scalar,
    scalar_bit: u16,
    offset: u8,
}

/// What the leaf needs to know of one function.
pub(super) struct Plan {
    body: CBody,
    inputs: [Place; MAX_INPUTS],
    input_count: usize,
    has_this: bool,
    /// The first result, and all that are scalars.
    result: Place,
    scalars: Box<[Place]>,
    /// For a struct: its layout, the `Env` that last returned one, and what its userdata are like
    /// there.
    layout: Option<Layout>,
    made: Cell<(u32, KindId, MetatableId, bool)>,
}

impl Plan {
    /// `None` unless a leaf can serve the signature.
    pub fn of(signature: &Signature, body: CBody) -> Option<Self> {
        let blank = Place { referee: ptr::null(), scalar: Scalar::Bool, scalar_bit: 0, offset: 0 };
        let (mut inputs, mut scalars, mut made, mut has_outs) =
            (Vec::new(), Vec::new(), None, false);
        for param in signature.params() {
            let (ty, offset) = (param.ty(), u8::try_from(param.offset()).ok()?);
            let scalar = ty.scalar().unwrap_or(Scalar::Bool);
            let place = Place { offset, scalar, scalar_bit: 1 << scalar as u8, ..blank };
            match (param.mode, ty.scalar(), referee_of(ty)) {
                (Mode::Return, Some(_), _) => scalars.insert(0, place),
                (Mode::Return, ..) if param.is_blank => made = Some((place, ty.layout())),
                (Mode::Out, Some(_), _) => (has_outs, ()) = (true, scalars.push(place)),
                // An out parameter has a position too.
                _ if has_outs => return None,
                (Mode::In, Some(_), _) => inputs.push(place),
                (Mode::In | Mode::This, _, Some(referee)) => {
                    inputs.push(Place { referee, ..place })
                }
                _ => return None,
            }
        }
        let fits =
            |it: &Place| usize::from(it.offset) + size_of::<u64>() <= size_of::<SmallBuffer>();
        let is_served = inputs.len() <= MAX_INPUTS
            && signature.fits_small_buffer()
            && scalars.iter().all(fits)
            && (made.is_none() || scalars.is_empty());
        is_served.then(|| Self {
            body,
            inputs: std::array::from_fn(|index| inputs.get(index).copied().unwrap_or(blank)),
            input_count: inputs.len(),
            has_this: signature.index_of(Mode::This).is_some(),
            result: made.map(|it| it.0).or(scalars.first().copied()).unwrap_or(blank),
            scalars: scalars.into(),
            layout: made.map(|it| it.1),
            made: Cell::new((0, KindId(0), MetatableId::NONE, false)),
        })
    }

    fn takes(&self) -> u8 {
        let takes = match self.inputs[..self.input_count] {
            [_] => SELF,
            [_, second] if usize::from(second.offset) != SECOND => ANY,
            [_, second] if second.referee.is_null() => SELF_AND_SCALAR,
            [_, _] => SELF_AND_REFERENCE,
            _ => ANY,
        };
        let has_result = self.layout.is_some() || !self.scalars.is_empty();
        let is_in_order = self.inputs[0].offset == 0
            && (!has_result || usize::from(self.result.offset) == result_after(takes));
        if self.has_this && is_in_order { takes } else { ANY }
    }

    /// The leaf that is compiled for this plan.
    pub fn leaf(&self) -> Leaf {
        fn by_inputs<const GIVES: u8, const IS_PURE: bool>(takes: u8) -> Leaf {
            match takes {
                SELF => leaf::<SELF, GIVES, IS_PURE>,
                SELF_AND_SCALAR => leaf::<SELF_AND_SCALAR, GIVES, IS_PURE>,
                SELF_AND_REFERENCE => leaf::<SELF_AND_REFERENCE, GIVES, IS_PURE>,
                _ => leaf::<ANY, GIVES, IS_PURE>,
            }
        }
        let (takes, is_pure) = (self.takes(), self.body.is_pure);
        let fits = |bytes: u8| {
            let is_small =
                |it: Layout| it.size() <= bytes.into() && it.align() <= align_of::<u64>();
            self.layout.is_some_and(is_small) && self.result.offset.checked_add(bytes).is_some()
        };
        match (self.scalars.len(), self.layout) {
            _ if is_pure && fits(BYTES_16) => by_inputs::<BYTES_16, true>(takes),
            _ if is_pure && fits(BYTES_24) => by_inputs::<BYTES_24, true>(takes),
            (_, Some(_)) if is_pure => leaf::<ANY, STRUCT, true>,
            (_, None) if is_pure => leaf::<ANY, SCALARS, true>,
            (_, Some(_)) => by_inputs::<STRUCT, false>(takes),
            (0, None) => by_inputs::<NOTHING, false>(takes),
            (1, None) => by_inputs::<SCALAR, false>(takes),
            _ => leaf::<ANY, SCALARS, false>,
        }
    }

    /// The results that are scalars.
    #[cfg_attr(optimized, inline(always))]
    fn scalars<const GIVES: u8>(&self) -> &[Place] {
        match GIVES {
            SCALAR => std::slice::from_ref(&self.result),
            SCALARS => &self.scalars,
            _ => &[],
        }
    }

    /// # Safety
    /// `base` starts a buffer whose results are set.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn add_results<const TAKES: u8, const GIVES: u8>(
        &self,
        base: *mut u8,
        results: &mut Results,
    ) -> Option<()> {
        // SAFETY: each result is at its place. `made` is of this `Env`, for a kind that needs no
        // drop.
        unsafe {
            for result in self.scalars::<GIVES>() {
                let source = result.of_result::<TAKES>(base);
                with_type_of!(result, T => source.cast::<T>().read().__add_results(results))?;
            }
            if GIVES < STRUCT {
                return Some(());
            }
            let (registers, (env, kind, metatable, has_views)) =
                (results.registers(), self.made.get());
            if env != env_id(registers.lua()) {
                return None;
            }
            let layout = match GIVES {
                STRUCT => self.layout.unwrap_unchecked(),
                bytes => Layout::from_size_align_unchecked(bytes.into(), align_of::<u64>()),
            };
            let source = (self.result.of_result::<TAKES>(base).cast_const(), layout);
            results.add(registers.raw_value((kind, metatable), has_views, source)?)
        }
    }
}

impl Place {
    #[cfg_attr(optimized, inline(always))]
    fn of_result<const TAKES: u8>(&self, base: *mut u8) -> *mut u8 {
        base.wrapping_add(if TAKES == ANY { self.offset.into() } else { result_after(TAKES) })
    }

    /// Reads the argument at a position.
    ///
    /// # Safety
    /// `call` has a leaf's thread and slot. `target` is this input's place in a buffer, and
    /// `is_reference` is right.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn peek(
        &self,
        call: (State, *mut c_void),
        (value, position): (Register, usize),
        is_reference: bool,
        target: *mut u8,
    ) -> Option<()> {
        // SAFETY: the place is for this type, and the signature keeps the codec.
        unsafe {
            if !is_reference {
                return with_type_of!(self, T => {
                    T::__from_register(value).map(|it| target.cast::<T>().write(it))
                });
            }
            let same = (*self.referee).peek_same(value, &mut *target.cast());
            same.or_else(|| self.peek_other(call, position, target))
        }
    }

    /// It reads the argument anew, so that `peek` can keep that in registers.
    ///
    /// # Safety
    /// As for `peek`, of a reference.
    #[cold]
    #[inline(never)]
    unsafe fn peek_other(
        &self,
        (state, slot): (State, *mut c_void),
        position: usize,
        target: *mut u8,
    ) -> Option<()> {
        // SAFETY: the place is for a reference, and the signature keeps the codec.
        unsafe {
            let (call, referee) = (LeafCall::new(state, slot, 0), &*self.referee);
            call.read(position, |all| referee.peek_any(all.get(position), &mut *target.cast()))
        }
    }
}

/// # Safety
/// The VM calls this, for a closure whose data is a `Dynamic` whose plan chose it.
unsafe extern "C-unwind" fn leaf<const TAKES: u8, const GIVES: u8, const IS_PURE: bool>(
    state: State,
    slot: *mut c_void,
    wanted: c_int,
) -> c_int {
    // SAFETY: the VM calls this, and each value has its own place in the buffer, where the body
    // expects it. The frame anchors the arguments. The data is in an `Rc`. While scripts can
    // run it is shared, or for a method kept by the host; none can in a pure body. A reference that
    // was peeked owns nothing.
    unsafe {
        let call = LeafCall::new(state, slot, wanted);
        let Some(function) = call.data().map(|data| data.cast::<Dynamic>().cast_const()) else {
            return LeafCall::DECLINED;
        };
        let plan = (*function).plan.as_ref().unwrap_unchecked();
        let mut memory = MaybeUninit::<SmallBuffer>::uninit();
        let base = memory.as_mut_ptr().cast::<u8>();
        // Zeros are the default of any scalar. They may spill over an input, which comes later.
        for result in plan.scalars::<GIVES>() {
            result.of_result::<TAKES>(base).cast::<u64>().write_unaligned(0);
        }
        let count = match TAKES {
            ANY => plan.input_count.min(MAX_INPUTS),
            SELF => 1,
            _ => 2,
        };
        let inputs = call.read(
            count,
            #[cfg_attr(optimized, inline(always))]
            |arguments| {
                let (raw, at) = ((state, slot), |position| (arguments.get(position), position));
                if TAKES == ANY {
                    for (input, position) in plan.inputs[..count].iter().zip(1..) {
                        let target = base.add(input.offset.into());
                        input.peek(raw, at(position), !input.referee.is_null(), target)?;
                    }
                    return Some(());
                }
                plan.inputs[0].peek(raw, at(1), true, base)?;
                match TAKES {
                    SELF => Some(()),
                    _ => plan.inputs[1].peek(
                        raw,
                        at(2),
                        TAKES == SELF_AND_REFERENCE,
                        base.add(SECOND),
                    ),
                }
            },
        );
        if inputs.is_none() {
            return LeafCall::DECLINED;
        }
        let this = match plan.has_this {
            _ if TAKES != ANY => base.cast::<*mut c_void>().read(),
            true => base.add(plan.inputs[0].offset.into()).cast::<*mut c_void>().read(),
            false => ptr::null_mut(),
        };
        let body = &plan.body;
        let run = |thread| {
            let outer = (*body.thread).replace(thread);
            let status = (body.function)(body.context, this, base.cast(), body.data);
            (*body.thread).set(outer);
            status
        };
        if IS_PURE {
            let status = run(ptr::dangling_mut());
            if status == 0
                && let Some(count) = call.try_finish(
                    #[cfg_attr(optimized, inline(always))]
                    |results| plan.add_results::<TAKES, GIVES>(base, results),
                )
            {
                return count;
            }
            return end_in_frame(state, call.open_frame(), share(function), status, base);
        }
        let frame = call.open_frame();
        // The host keeps a method's definition, and so its data.
        let shared = (TAKES == ANY).then(|| share(function));
        let status =
            using_buffer(Lua::from_raw(state), (&(*function).signature, base), || run(state));
        if status == 0
            && let Some(count) = frame.try_finish(
                #[cfg_attr(optimized, inline(always))]
                |results| plan.add_results::<TAKES, GIVES>(base, results),
            )
        {
            return count;
        }
        end_in_frame(state, frame, shared.unwrap_or_else(|| share(function)), status, base)
    }
}

/// # Safety
/// The function is in an `Rc`.
#[cfg_attr(optimized, inline(always))]
unsafe fn share(function: *const Dynamic) -> Rc<Dynamic> {
    // SAFETY: the new `Rc` owns the count that is added for it.
    unsafe {
        Rc::increment_strong_count(function);
        Rc::from_raw(function)
    }
}

/// Raises the body's error, or returns its results the ordinary way.
///
/// # Safety
/// The frame is that of the function's leaf, and is current. With a `status` of 0,
/// the buffer at `base` holds the results.
#[cold]
#[inline(never)]
unsafe fn end_in_frame(
    state: State,
    frame: LeafFrame,
    function: Rc<Dynamic>,
    status: i32,
    base: *mut u8,
) -> c_int {
    // SAFETY: the `Rc` moves into the closure, so nothing is left to drop if Lua raises.
    unsafe {
        frame.close(guarded(state, move |lua| {
            let plan = function.plan.as_ref().unwrap_unchecked();
            if status != 0 {
                return Err((plan.body.error)(status));
            }
            for result in &plan.scalars {
                push_scalar(lua, result.scalar, base.add(result.offset.into()))?;
            }
            let made = function.signature.index_of(Mode::Return).filter(|_| plan.layout.is_some());
            let Some(index) = made else { return Ok(plan.scalars.len() as c_int) };
            let ty = function.signature.params()[index].ty();
            push_value(lua, ValuePtr::new(ty, base.add(plan.result.offset.into())), false)?;
            if let Some(meta) = known_meta(lua, ty.key()).filter(|it| !it.needs_destroy) {
                plan.made.set((env_id(lua), meta.kind, meta.metatable, !meta.is_flat));
            }
            Ok(1)
        }))
    }
}
