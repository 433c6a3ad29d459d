//! Leaf calls, in which the VM runs a host function without building a frame for it. The VM's side
//! is `vendor/patch/shortcuts/luabridge_calls.h`.

use super::patch::{leaf_mark, luabridge_return};
use super::*;
use crate::vm::Leaf;
use crate::vm::memory::allocator::allocate;

/// `CIST_C`: the frame is a C function's.
const C_FRAME: u16 = 2;
const HOST_FRAME_SLOTS: usize = lua_sys::LUA_MINSTACK as usize;

/// The arguments of a [`Leaf`]. The function and its arguments are the topmost values of the stack,
/// with room for 20 more, and the thread has a spare frame.
#[derive(Clone, Copy)]
pub(crate) struct LeafCall {
    state: State,
    function: *mut StackValue,
    /// How many results the caller takes; negative for all.
    wanted: c_int,
}

impl LeafCall {
    /// What a leaf returns to leave the call to the ordinary path.
    pub const DECLINED: c_int = -1;

    /// # Safety
    /// These are the arguments that the VM has given a leaf. The value is not used once that leaf
    /// has finished or has opened its frame.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn new(state: State, function: *mut c_void, wanted: c_int) -> Self {
        Self { state, function: function.cast(), wanted }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) fn state(self) -> State {
        self.state
    }

    #[cfg_attr(optimized, inline(always))]
    fn top(self) -> *mut StackValue {
        // SAFETY: `new` was given the running thread.
        unsafe { (*thread(self.state)).top.p }
    }

    /// The closure's upvalue of that number, from 1, which it must have.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn upvalue(self, n: usize) -> Value {
        // SAFETY: the closure has that upvalue.
        unsafe { (*self.upvalue_place(n)).value_ }
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn upvalue_place(self, n: usize) -> *const TValue {
        // SAFETY: the VM calls only a marked closure's leaf.
        unsafe {
            let closure = (*self.function).val.value_.gc.cast::<vm::CClosure>();
            (&raw const (*closure).upvalue).cast::<TValue>().add(n - 1)
        }
    }

    /// The block of the closure's first upvalue.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) fn upvalue_block(self) -> *mut u8 {
        // SAFETY: `push_callable` puts a userdata with no user values there.
        unsafe { self.upvalue(1).gc.cast::<u8>().add(offset_of!(Udata0, bindata)) }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) fn argument_count(self) -> usize {
        // SAFETY: the function and its arguments are the topmost values of the stack.
        unsafe { self.top().offset_from_unsigned(self.function) - 1 }
    }

    /// Lets the closure in an upvalue take the call, if that has a leaf which does not decline.
    ///
    /// # Safety
    /// That upvalue is a C closure, and the call is not used again.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) unsafe fn hand_over(self, upvalue: usize) -> c_int {
        // SAFETY: the function's slot is a temporary of the caller's, and a marked closure has its
        // leaf in the second upvalue. A leaf that declines has run no collector, so ours is alive.
        unsafe {
            let (own, other) = (read(self.function.cast()), read(self.upvalue_place(upvalue)));
            if leaf_mark(other.value_).read() == 0 {
                return Self::DECLINED;
            }
            write(self.function.cast(), other);
            let leaf = std::mem::transmute::<*mut c_void, Leaf>(self.upvalue(2).p);
            let count = leaf(self.state, self.function.cast(), self.wanted);
            if count == Self::DECLINED {
                write(self.function.cast(), own);
            }
            count
        }
    }

    /// Makes the first `count` arguments readable: those that are missing read as nil.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) fn pad_arguments(self, count: usize) {
        assert!(count <= HOST_FRAME_SLOTS);
        if count > 0 && self.function.wrapping_add(count) >= self.top() {
            // SAFETY: these slots are free, and within the room above the top.
            unsafe { fill_with_nil(self.top(), self.function.add(count + 1)) };
        }
    }

    /// # Safety
    /// `position` is from 1 to what [`pad_arguments`](Self::pad_arguments) was given.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) unsafe fn argument(self, position: usize) -> RawValue {
        // SAFETY: that slot holds a value.
        RawValue(unsafe { read(self.function.add(position).cast()) })
    }

    /// Ends the call with these results, and returns what the leaf returns.
    ///
    /// # Safety
    /// The values are alive, and the call is not used again.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) unsafe fn finish(self, results: &[RawValue]) -> c_int {
        assert!(results.len() <= HOST_FRAME_SLOTS);
        // SAFETY: there is room for these, and the caller has room for as many as it wants.
        unsafe {
            for (index, result) in results.iter().enumerate() {
                write(self.function.add(index).cast(), read(&result.0));
            }
            let top = &raw mut (*thread(self.state)).top.p;
            // As an unsigned number, -1 for "all results" is larger than any count.
            let wanted = self.wanted as u32 as usize;
            if wanted <= results.len() {
                *top = self.function.add(wanted);
            } else if self.wanted < 0 {
                *top = self.function.add(results.len());
            } else {
                *top = self.function.add(wanted);
                fill_with_nil(self.function.add(results.len()), *top);
            }
        }
        results.len() as c_int
    }

    /// Builds the frame that the ordinary path would have, and makes it current.
    ///
    /// # Safety
    /// The call is not used again. The code that follows keeps the rules for a C function, and ends
    /// the frame.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn open_frame(self) -> LeafFrame {
        // SAFETY: the VM has checked for the spare frame and its room.
        unsafe {
            let thread = thread(self.state);
            let frame = (*(*thread).ci).next;
            ((*frame).func.p, (*frame).top.p) = (self.function, self.top().add(HOST_FRAME_SLOTS));
            ((*frame).nresults, (*frame).callstatus) = (self.wanted as i16, C_FRAME);
            (*thread).ci = frame;
            LeafFrame { state: self.state, frame }
        }
    }

    /// Goes on to the leaf in the third upvalue, unless an argument needs its default. Bit N of
    /// the fourth upvalue says that position N has one; bit 0, that the first argument is skipped.
    ///
    /// # Safety
    /// The closure has those upvalues, and the call is not used again.
    pub(in crate::vm) unsafe fn forward(self) -> c_int {
        // SAFETY: every slot that is read or moved lies between the function and the top.
        unsafe {
            let leaf = std::mem::transmute::<*mut c_void, Leaf>(self.upvalue(3).p);
            let bits = self.upvalue(4).i as u64;
            let (skipped, first, top) = (bits as usize & 1, self.function.add(1), self.top());
            let mut defaults = bits & !1;
            while defaults != 0 {
                let slot = self.function.wrapping_add(skipped + defaults.trailing_zeros() as usize);
                if slot >= top || (*slot).val.tt_ & TYPE_BITS == NIL {
                    return Self::DECLINED;
                }
                defaults &= defaults - 1;
            }
            if skipped == 0 {
                return leaf(self.state, self.function.cast(), self.wanted);
            }
            let Some(rest) = top.offset_from_unsigned(first).checked_sub(1) else {
                return Self::DECLINED;
            };
            let copy = |from, to| write(first.add(to).cast(), read(first.add(from).cast()));
            let table = read(first.cast());
            (0..rest).for_each(|index| copy(index + 1, index));
            (*thread(self.state)).top.p = top.sub(1);
            let count = leaf(self.state, self.function.cast(), self.wanted);
            if count == Self::DECLINED {
                (0..rest).rev().for_each(|index| copy(index, index + 1));
                write(first.cast(), table);
                (*thread(self.state)).top.p = top;
            }
            count
        }
    }
}

/// The frame that a leaf has built. It stays where it is, however the stack moves.
#[derive(Clone, Copy)]
pub(crate) struct LeafFrame {
    state: State,
    frame: *mut vm::CallInfo,
}

impl LeafFrame {
    /// Ends the call with `count` results on top, and returns what the leaf returns.
    ///
    /// # Safety
    /// The frame is current, and is not used again.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn close(self, count: c_int) -> c_int {
        // SAFETY: this is how Lua ends a C function's call.
        unsafe { luabridge_return(self.state, count) };
        count
    }

    /// Lets `finish` end the call as if it had no frame, unless a hook or a to-be-closed slot needs
    /// Lua's own way. If that gives `None`, the frame goes on.
    ///
    /// # Safety
    /// The frame is current. `finish` leaves the arguments alone, and runs no script.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) unsafe fn leave(
        self,
        finish: impl FnOnce(LeafCall) -> Option<c_int>,
    ) -> Option<c_int> {
        // SAFETY: the frame's function follows the stack's moves, and has the frame's room above
        // it.
        unsafe {
            let (thread, wanted) = (thread(self.state), c_int::from((*self.frame).nresults));
            if (*thread).hookmask != 0 || wanted < lua_sys::LUA_MULTRET {
                return None;
            }
            let count =
                finish(LeafCall { state: self.state, function: (*self.frame).func.p, wanted })?;
            (*thread).ci = (*self.frame).previous;
            Some(count)
        }
    }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn fill_with_nil(mut slot: *mut StackValue, end: *mut StackValue) {
    while slot < end {
        // SAFETY: the caller's range is within a stack. Volatile keeps this rare loop from being
        // unrolled in every leaf.
        unsafe { (&raw mut (*slot).val.tt_).write_volatile(NIL) };
        slot = slot.wrapping_add(1);
    }
}

/// Makes a userdata of `len` bytes with at most one user value, and gives its block. The metatable
/// must have no `__gc`.
///
/// It neither runs a script nor raises: it declines if the collector is due for a step, if memory
/// is short, or if raw code has set another allocator.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn new_userdata(
    state: State,
    len: usize,
    has_user_value: bool,
    metatable: *const c_void,
) -> Option<(RawValue, *mut u8)> {
    let header = if has_user_value { size_of::<Udata>() } else { offset_of!(Udata0, bindata) };
    // SAFETY: the memory is filled in as a new, white userdata and linked with the other objects
    // before the collector next runs, which then frees it with this same size.
    unsafe {
        let (global, size) = ((*thread(state)).l_G, header + len);
        let is_plain =
            (*global).frealloc.is_some_and(|it| it as usize == allocate as *const () as usize);
        if (*global).GCdebt > -(size as isize) || !is_plain {
            return None;
        }
        let start = allocate((*global).ud, ptr::null_mut(), lua_sys::LUA_TUSERDATA as usize, size);
        let data = ptr::NonNull::new(start)?.as_ptr().cast::<Udata>();
        (*global).GCdebt += size as isize;
        (*data).next = ptr::replace(&raw mut (*global).allgc, data.cast());
        (*data).tt = vm::LUA_VUSERDATA as u8;
        (*data).marked = (*global).currentwhite & WHITE_BITS;
        ((*data).nuvalue, (*data).len) = (has_user_value.into(), len);
        (*data).metatable = metatable.cast_mut().cast();
        if has_user_value {
            (*data).uv[0].uv.tt_ = NIL;
        }
        let made = RawValue(TValue { value_: Value { p: start }, tt_: USERDATA });
        Some((made, start.cast::<u8>().add(header)))
    }
}
