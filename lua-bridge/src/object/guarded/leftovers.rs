//! The clones of pointers that an `Env` keeps after their objects are released.
//!
//! A script can link any number of pointers into a chain, which Rust would drop link inside link, or
//! into a cycle, which is never freed. Roots prevent that while the objects live, but a script can
//! also link an object that is dying. So the `Env` keeps its clone, and the charge for its memory,
//! until nothing else points to it.

use std::cell::RefCell;

use super::clones::{EnvClone, drop_duplicates, is_in_use};
use super::table::{forget_object, object_of_pointer};
use crate::object::objects::handle::Obj;
use crate::vm::{Contained, Lua, drop_quietly};

/// How often a sweep walks the list at most. A chain that was linked in order, either way, takes two.
const PASSES: usize = 3;

/// A shuffled chain takes time that is quadratic in its length, so closing gives up after this.
const MOST_STEPS: usize = 100_000_000;

struct Leftover {
    /// The released object, whose account stays open.
    object: Obj,
    clone: EnvClone,
}

#[derive(Default)]
pub(crate) struct Leftovers(RefCell<Vec<Contained<Leftover>>>);

pub(super) fn keep_leftover(lua: &Lua, object: Obj, clone: EnvClone) {
    lua.shared().leftovers.0.borrow_mut().push(Contained::new(Leftover { object, clone }));
}

/// Drops each leftover that nothing points to, or whose pointer has had a newer object. Runs no script.
pub(crate) fn sweep_leftovers(lua: &mut Lua) {
    let all = &lua.shared().leftovers.0;
    for _ in 0..PASSES {
        let before = all.borrow().len();
        for leftover in all.take().into_iter().rev() {
            let (object, guard) = (leftover.object, leftover.clone.guard());
            if object_of_pointer(lua, guard.source()) == Some(object) && is_in_use(guard) {
                all.borrow_mut().push(leftover);
            } else {
                forget_object(lua, object, guard);
                drop_quietly(lua, leftover);
            }
        }
        if all.borrow().len() == before {
            break;
        }
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        let count = |it: &Leftover| it.clone.guard().source().count().map_or(0, |it| it.1);
        let (mut all, mut steps) = (self.0.take(), 0);
        // With one clone of each, a count above 1 means that something else points to it.
        drop_duplicates(&mut all, |it| &mut it.clone);
        while steps < MOST_STEPS {
            let before = all.len();
            all.retain(|it| count(it) > 1);
            if all.len() == before {
                // Something else holds each of the rest, so dropping these frees none.
                return;
            }
            all.reverse();
            steps += before;
        }
        // What a script may have linked is leaked, as it would be if the script had made a cycle.
        all.retain(|it| it.clone.guard().has_lua_state.get());
        std::mem::forget(all);
    }
}
