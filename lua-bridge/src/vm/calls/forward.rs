//! Host functions that only choose another function, and pass the call on to it.

use std::ffi::c_int;

use lua_sys::{LUA_MULTRET, LUA_OK, lua_KContext, lua_callk, lua_gettop};

use super::closure::{Callable, FIRST_COMPANION, Leaf, closure_data};
use super::trampoline::{CFunction, State, guarded_entry, result_count};
use crate::error::Result;
use crate::vm::{At, Lua, StackIndex};

/// How a forwarding function goes on.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    /// It calls its target of this index with all the values in its frame.
    Call(usize),
    /// It calls the first value in its frame with the others.
    CallFirst,
    /// It returns this many values.
    Return(usize),
}

impl Callable {
    /// Makes a callable that ends as `choose` says. The function that it calls may yield.
    pub(crate) fn forwarding(
        targets: Vec<Callable>,
        choose: impl Fn(&mut Lua) -> Result<Next> + 'static,
    ) -> Self {
        Self::forwarding_by(targets, choose, None::<fn(&Lua, &[At]) -> _>)
    }

    /// Like `forwarding`, with a shortcut. Given a few arguments, `peek` may name the target that
    /// `choose` calls if they convert for it. That one's leaf then runs with no frame of ours.
    pub(crate) fn forwarding_by<F, P>(targets: Vec<Callable>, choose: F, peek: Option<P>) -> Self
    where
        F: Fn(&mut Lua) -> Result<Next> + 'static,
        P: Fn(&Lua, &[At]) -> Option<usize> + 'static,
    {
        assert!(FIRST_COMPANION + targets.len() <= u8::MAX.into());
        #[cfg(direct)]
        let leaf = peek.as_ref().map(|_| leaf::<F, P> as Leaf);
        #[cfg(not(direct))]
        let leaf: Option<Leaf> = None;
        let chooser = Chooser { choose, peek, targets: targets.len() };
        // SAFETY: both functions read the data as this `Chooser`, and lead to the same target.
        unsafe { Self::new(forward::<F, P>, chooser).with_leaf(leaf) }.with_companions(targets)
    }
}

struct Chooser<F, P> {
    choose: F,
    #[cfg_attr(not(direct), allow(dead_code))]
    peek: Option<P>,
    targets: usize,
}

/// The most arguments that a shortcut looks at.
pub(crate) const PEEKED_ARGUMENTS: usize = 4;

/// # Safety
/// The VM calls this, for a closure whose data is a `Chooser<F, P>`.
#[cfg(direct)]
unsafe extern "C-unwind" fn leaf<F, P: Fn(&Lua, &[At]) -> Option<usize>>(
    state: State,
    function: *mut std::ffi::c_void,
    wanted: c_int,
) -> c_int {
    use crate::vm::LeafCall;

    // SAFETY: the VM passes these three for one call, and no script runs while the data is read.
    // The closure has a companion for each of its targets, and each is a C closure.
    unsafe {
        let call = LeafCall::new(state, function, wanted);
        let target = call.data().and_then(|data| {
            let Chooser { peek, targets, .. } = &*data.cast::<Chooser<F, P>>();
            let count = Some(call.argument_count()).filter(|&it| it <= PEEKED_ARGUMENTS)?;
            let target = call.read(PEEKED_ARGUMENTS, |arguments| {
                let all: [_; PEEKED_ARGUMENTS] = std::array::from_fn(|it| arguments.get(it + 1));
                peek.as_ref()?(all[0].lua(), &all.map(|it| it.at())[..count])
            });
            target.filter(|it| it < targets)
        });
        target.map_or(LeafCall::DECLINED, |target| call.hand_over(FIRST_COMPANION + target))
    }
}

/// # Safety
/// Lua calls this, for a closure whose data is a `Chooser<F, P>`.
unsafe extern "C-unwind" fn forward<F: Fn(&mut Lua) -> Result<Next>, P>(state: State) -> c_int {
    let choose = |lua: &mut Lua| {
        // SAFETY: the data is that.
        let chooser = unsafe { closure_data::<Chooser<F, P>>(lua) }?;
        match (chooser.choose)(lua)? {
            Next::Call(target) => {
                assert!(target < chooser.targets);
                lua.push_copy(At::Upvalue((FIRST_COMPANION + target) as u8))?;
                Ok(call_top(lua))
            }
            next => Ok(next),
        }
    };
    // SAFETY: Lua has called this, and nothing here needs a drop.
    unsafe { go_on(state, choose) }
}

/// Makes a C function that ends as `choose` says, which is never [`Next::Call`].
pub fn forwarding_function<F: Fn(&mut Lua) -> Result<Next> + Copy + 'static>(_: F) -> CFunction {
    unsafe extern "C-unwind" fn run<F: Fn(&mut Lua) -> Result<Next> + Copy>(state: State) -> c_int {
        const { assert!(size_of::<F>() == 0) };
        // SAFETY: `forwarding_function` was given an `F`, which has no bytes, so this is a copy of
        // that one. Lua has called this, and nothing here needs a drop.
        unsafe { go_on(state, std::ptr::dangling::<F>().read()) }
    }
    CFunction(run::<F>)
}

/// Has the value on top called with the others in the frame.
pub fn call_top(lua: &mut Lua) -> Next {
    lua.rotate(StackIndex::new(1), 1);
    Next::CallFirst
}

/// Ends the running C function as `choose` says.
///
/// # Safety
/// `state` is the running thread, and no frame between here and Lua needs a drop.
#[cfg_attr(optimized, inline(always))]
unsafe fn go_on(state: State, choose: impl FnOnce(&mut Lua) -> Result<Next>) -> c_int {
    // SAFETY: `choose` is used up inside `guarded`, so the call may raise or yield. `result_count`
    // finds a function and its arguments in the frame.
    unsafe {
        let arguments = guarded_entry(state, |lua| match choose(lua)? {
            Next::Return(count) => Ok(Err(result_count(lua, count))),
            Next::CallFirst => Ok(Ok(result_count(lua, lua.stack_height().max(1)) - 1)),
            Next::Call(_) => unreachable!("only a callable has targets"),
        });
        match arguments {
            Ok(count) => {
                lua_callk(state, count, LUA_MULTRET, 0, Some(results));
                results(state, LUA_OK, 0)
            }
            Err(returned) => returned,
        }
    }
}

unsafe extern "C-unwind" fn results(state: State, _: c_int, _: lua_KContext) -> c_int {
    // SAFETY: the frame holds the results, and nothing else.
    unsafe { lua_gettop(state) }
}
