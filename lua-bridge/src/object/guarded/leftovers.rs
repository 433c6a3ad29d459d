//! The clones of pointers that an `Env` keeps after their objects are released.
//!
//! A script can link any number of pointers into a chain, which Rust would drop link inside link, or
//! into a cycle, which is never freed. Roots prevent that while the objects live, but a script can
//! also link an object that is dying. So the `Env` keeps its clone, and the charge for its memory,
//! until nothing else points to it.

use std::cell::{Cell, RefCell};

use super::clones::{EnvClone, is_shared};
use super::table::{forget_object, object_of_pointer};
use crate::object::objects::handle::Obj;
use crate::vm::{Contained, Lua, drop_quietly, may_switch_stacks, on_stack_of_size};

/// How often the list is walked at a time. A chain that was linked in order, either way, takes two.
const PASSES: usize = 3;

/// The native stack that is allowed for dropping one link inside another.
const STACK_PER_LINK: usize = 4096;

struct Leftover {
    /// The released object, whose account stays open.
    object: Obj,
    clone: EnvClone,
}

#[derive(Default)]
pub(crate) struct Leftovers {
    all: RefCell<Vec<Contained<Leftover>>>,
    may_switch_stacks: Cell<bool>,
}

pub(super) fn keep_leftover(lua: &Lua, object: Obj, clone: EnvClone) {
    let leftovers = &lua.shared().leftovers;
    leftovers.may_switch_stacks.set(may_switch_stacks(lua));
    leftovers.all.borrow_mut().push(Contained::new(Leftover { object, clone }));
}

/// Drops each leftover that nothing points to, or whose pointer has had a newer object. Runs no script.
pub(crate) fn sweep_leftovers(lua: &mut Lua) {
    let all = &lua.shared().leftovers.all;
    for _ in 0..PASSES {
        for leftover in all.take().into_iter().rev() {
            let (object, guard) = (leftover.object, leftover.clone.guard());
            if object_of_pointer(lua, guard.source()) == Some(object) && is_shared(guard) {
                all.borrow_mut().push(leftover);
            } else {
                forget_object(lua, object, guard);
                drop_quietly(lua, leftover);
            }
        }
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        let mut all = self.all.take();
        for pass in 1.. {
            let before = all.len();
            all.retain(|leftover| is_shared(leftover.clone.guard()));
            if all.len() == before {
                // The host or a cycle holds each of the rest, so dropping these frees none.
                return;
            }
            all.reverse();
            // A shuffled chain loses only a link or two in a pass, so let that one recurse.
            if pass == PASSES && self.may_switch_stacks.get() {
                on_stack_of_size(all.len().saturating_mul(STACK_PER_LINK), &mut || all.clear());
            }
        }
    }
}
