//! Keeps objects alive for the pointers to them that outlast a keep.
//!
//! | The pointer is in | Its object is kept |
//! |---|---|
//! | A keeper that leaves the `Env`, but whose memory goes on | Until the `Env` closes: a *bequest* |
//! | A part that has only moved | By the parent |
//! | A running function, which may have read it before it was replaced | Until that returns: it *lingers* |

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::handle::{Obj, Root};
use super::holders::holder_of;
use super::shown::is_freed_by_lua;
use super::table::Ownership;
use super::ties::{
    Reach, dependents_first, hold_kept, kept_by, parent_of, read_tie, stop_keeping, tie_of,
    with_parents,
};
use crate::error::Result;
use crate::object::calls::in_use::objects_in_use;
use crate::object::object_state;
use crate::vm::{Contained, Lua, Opaque, drop_quietly};

#[derive(Default)]
pub(crate) struct Bequests {
    /// Each has a root, unless it is the host's, or is being collected.
    objects: RefCell<FxHashMap<Obj, Option<Root>>>,
    /// What frees those that have been collected all the same, oldest first.
    memory: RefCell<Vec<Contained<Box<dyn Opaque>>>>,
    /// The keepers for which something lingers.
    lingering: RefCell<FxHashSet<Obj>>,
}

fn bequests(lua: &Lua) -> &Bequests {
    &object_state(lua).bequests
}

/// Those of some objects whose memory would go on without the `Env`.
pub(crate) fn outliving_env(lua: &Lua, objects: &[Obj]) -> FxHashSet<Obj> {
    let mut known = FxHashMap::default();
    for &object in objects {
        let chain: Vec<_> =
            with_parents(lua, object).take_while(|it| !known.contains_key(it)).collect();
        for it in chain.into_iter().rev() {
            let is_shared = holder_of(lua, it).is_some_and(|it| it.is_shared() == Some(true));
            let parent_does = parent_of(lua, it).is_none_or(|it| known[&it]);
            known.insert(
                it,
                is_shared || parent_does && matches!(is_freed_by_lua(lua, it), Ok(false)),
            );
        }
    }
    objects.iter().copied().filter(|it| known[it]).collect()
}

/// What some objects keep, other than each other.
pub(crate) fn kept_by_all(lua: &Lua, keepers: &[Obj]) -> Vec<Obj> {
    let own: FxHashSet<_> = keepers.iter().collect();
    keepers.iter().flat_map(|&it| kept_by(lua, it)).filter(|it| !own.contains(it)).collect()
}

/// Keeps objects until the `Env` closes. May run finalizers.
pub(crate) fn bequeath(lua: &mut Lua, mut objects: Vec<Obj>) {
    while let Some(object) = objects.pop() {
        let Ok(ownership) = lua.ownership_of(object) else { continue };
        if is_bequeathed(lua, object) {
            continue;
        }
        let root = (ownership != Ownership::Host).then(|| lua.root(object).ok()).flatten();
        // Its finalizer may be due all the same. Its memory then stays, with all that this leads
        // to.
        if ownership == Ownership::Lua {
            objects.extend(parent_of(lua, object));
            objects.extend(kept_by_all(lua, &dependents_first(lua, &[object], Reach::Parts)));
        }
        bequests(lua).objects.borrow_mut().insert(object, root);
    }
}

pub(super) fn is_bequeathed(lua: &Lua, object: Obj) -> bool {
    bequests(lua).objects.borrow().contains_key(&object)
}

/// Ends an object's bequest, and returns whether it had one.
pub(crate) fn end_bequest(lua: &Lua, object: Obj) -> bool {
    let ended = bequests(lua).objects.borrow_mut().remove(&object);
    ended.is_some()
}

/// Keeps what frees an object's memory until [`free_bequests`].
pub(super) fn spare_memory(lua: &Lua, memory: impl Sized + 'static) {
    bequests(lua).memory.borrow_mut().push(Contained::new(Box::new(memory)));
}

/// For an `Env` that closes: frees what was spared, and spares no more.
pub(crate) fn free_bequests(lua: &Lua) {
    drop(bequests(lua).objects.take());
    bequests(lua).memory.take().into_iter().for_each(|memory| drop_quietly(lua, memory));
}

/// Has a parent keep some objects, for parts that it no longer knows. May run finalizers.
pub(crate) fn inherit(lua: &mut Lua, parent: Obj, objects: Vec<Obj>) -> Result<()> {
    for kept in objects {
        if lua.is_alive(kept) && kept != parent {
            hold_kept(lua, parent, kept)?;
            tie_of(lua, parent)?.inherited.insert(kept);
        }
    }
    Ok(())
}

/// The objects of running functions, with their parents, which those may point to.
fn with_all_parents(lua: &Lua, in_use: Vec<Obj>) -> FxHashSet<Obj> {
    let mut all = FxHashSet::default();
    for object in in_use {
        _ = with_parents(lua, object).all(|it| all.insert(it));
    }
    all
}

/// Whether one of `in_use` leads to a keeper, through parts and pointers.
fn is_reached(lua: &Lua, keeper: Obj, in_use: &FxHashSet<Obj>) -> bool {
    let (mut due, mut seen) = (vec![keeper], FxHashSet::default());
    while let Some(object) = due.pop().filter(|_| !in_use.is_empty()) {
        if in_use.contains(&object) {
            return true;
        } else if seen.insert(object) {
            read_tie(lua, object, |tie| due.extend(tie.keepers.iter().chain(&tie.parent)));
        }
    }
    false
}

/// Whether a running function may have a pointer to an object.
pub(super) fn is_used(lua: &Lua, object: Obj, (own, outer): &(Vec<Obj>, Vec<Obj>)) -> bool {
    is_reached(lua, object, &with_all_parents(lua, [&own[..], outer].concat()))
}

/// Lets go of an object whose pointer the running function replaces, once no other function can
/// have that. Returns whether it lingers. Runs no script.
pub(super) fn let_go(lua: &mut Lua, keeper: Obj, old: Obj) -> bool {
    if read_tie(lua, keeper, |tie| tie.keeps(old)) != Some(false) {
        return false;
    }
    let lingers = is_reached(lua, keeper, &with_all_parents(lua, objects_in_use(lua).1))
        && tie_of(lua, keeper).map(|mut tie| tie.lingering.insert(old)).is_ok();
    if lingers {
        bequests(lua).lingering.borrow_mut().insert(keeper);
    } else {
        stop_keeping(lua, keeper, old);
    }
    lingers
}

/// Lets go of what lingers for functions that have returned, other than the innermost if that
/// `is_asking`. Returns whether anything still does. Runs no script.
pub(crate) fn end_lingering(lua: &mut Lua, is_asking: bool) -> bool {
    if bequests(lua).lingering.borrow().is_empty() {
        return false;
    }
    let (own, mut in_use) = objects_in_use(lua);
    in_use.extend(own.into_iter().filter(|_| !is_asking));
    let (in_use, mut keepers) = (with_all_parents(lua, in_use), bequests(lua).lingering.take());
    keepers.retain(|&keeper| {
        if is_reached(lua, keeper, &in_use) {
            return true;
        }
        let all = tie_of(lua, keeper).map(|mut tie| std::mem::take(&mut tie.lingering));
        for old in all.into_iter().flatten() {
            if read_tie(lua, keeper, |tie| tie.keeps(old)) == Some(false) {
                stop_keeping(lua, keeper, old);
            }
        }
        false
    });
    let is_any = !keepers.is_empty();
    bequests(lua).lingering.replace(keepers);
    is_any
}
