//! Where a step ends.
//!
//! A step belongs to one coroutine, and stays with that while it waits. Only the functions in which
//! it can end are traced, so what it steps over runs at full speed.

use std::ffi::c_int;

use super::frames::Frame;
use crate::error::Result;
use crate::value::{Thread, with_pushed};
use crate::vm::Lua;
use crate::vm::tools::debugging::{calls_at, trace_frames};
use crate::vm::tools::{Calls, active_threads};

pub enum Step {
    /// It ends at the next line that runs, for this reason.
    Anywhere(&'static str),
    Within(Walk),
}

pub struct Walk {
    /// This keeps the address from passing to another coroutine.
    thread: Thread,
    address: usize,
    /// The depth of the innermost call that the step began in, or has returned to.
    depth: c_int,
    /// A line at most this deep ends the step. `None` is for stepping in.
    end_depth: Option<c_int>,
}

fn is_within(calls: Calls, depth: c_int) -> bool {
    calls.get(depth).is_none()
}

impl Step {
    /// The step that a request asks for, from a coroutine's innermost Lua function.
    pub fn new(lua: &Lua, command: &str, Frame { thread, depth }: Frame) -> Result<Self> {
        let address = lua.address_at(lua.own(&thread.0)?);
        let end_depth = match command {
            "stepIn" => None,
            "stepOut" => Some(depth - 1),
            _ => Some(depth),
        };
        Ok(Self::Within(Walk { thread, address, depth, end_depth }))
    }

    /// Traces the functions that the step can return to.
    pub fn trace_callers(&self, lua: &mut Lua) -> Result<()> {
        let Self::Within(walk) = self else { return Ok(()) };
        with_pushed(lua, &walk.thread, |lua, thread| {
            trace_frames(calls_at(lua, thread));
            Ok(())
        })
    }

    /// Why the line that is starting ends the step, if it does.
    pub fn ends_here(&self, lua: &Lua) -> Option<&'static str> {
        let calls = Calls::running(lua);
        match self {
            Self::Anywhere(reason) => Some(reason),
            Self::Within(Walk { address, end_depth: None, .. }) => {
                active_threads(lua).any(|it| it.address() == *address).then_some("step")
            }
            Self::Within(Walk { address, end_depth: Some(depth), .. }) => {
                (calls.address() == *address && is_within(calls, *depth)).then_some("step")
            }
        }
    }

    pub fn goes_in(&self) -> bool {
        matches!(self, Self::Within(Walk { end_depth: None, .. }))
    }

    /// Whether the step belongs to the running coroutine.
    pub fn is_here(&self, lua: &Lua) -> bool {
        matches!(self, Self::Within(walk) if walk.address == Calls::running(lua).address())
    }

    /// Follows the running function out, if it is the step's own, and returns whether it is. Past
    /// the coroutine's last Lua function, the step ends wherever Lua runs next.
    pub fn leave(&mut self, lua: &Lua, is_tail_call: bool) -> bool {
        let calls = Calls::running(lua);
        let Self::Within(walk) = self else { return false };
        if calls.address() != walk.address || !is_within(calls, walk.depth) {
            return false;
        }
        let depth = calls.depth();
        walk.depth = depth - c_int::from(!is_tail_call);
        walk.end_depth = walk.end_depth.map(|_| depth - 1);
        if !is_tail_call && calls.native_codes().skip(1).all(|code| code.is_some()) {
            *self = Self::Anywhere("step");
        }
        true
    }
}
