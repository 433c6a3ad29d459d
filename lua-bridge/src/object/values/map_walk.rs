//! `pairs` over a host map or set.
//!
//! A walk goes by a copy of the keys, so that a script may change the map meanwhile. The keys stay
//! host values, because one that has been to Lua may not come back: a handle to a dead object does
//! not.
//!
//! A script that drains a map starts a walk, removes a key and leaves, again and again. Once it has
//! done that twice, a walk over that map copies a few keys, and the rest only if it gets past
//! those.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::containers::Container;
use crate::error::{Error, Result};
use crate::object::memory::footprint::boxed_size;
use crate::object::object_state;
use crate::reflect::{Kind, Owned, ValuePtr};
use crate::vm::{At, Block, Lua, block_at, box_owner, change_box_charge, make_room, push_owner};

/// The upvalue of a walk's iterator: the userdata that owns the walk, and is charged for its keys.
const ANCHOR: At = At::Upvalue(1);
/// A walk that takes no more keys than this is short.
const FEW: usize = 4;

struct Walk {
    keys: RefCell<std::vec::IntoIter<Owned>>,
    steps: Cell<usize>,
    /// In a partial walk, the keys that it has given so far. `None` once it has all the keys.
    given: RefCell<Option<Vec<Owned>>>,
    /// The map's address at the start, which only serves to find its [`Drain`].
    map: usize,
}

/// What is known of a map whose last walk was short.
struct Drain {
    len: usize,
    /// How many short walks in a row have left it smaller.
    rounds: usize,
}

/// The drains, by the map's address. Forgetting one only costs a walk a full copy of the keys.
#[derive(Default)]
pub(crate) struct Drains(RefCell<FxHashMap<usize, Drain>>);

impl Drains {
    /// Notes the start of a walk, and returns whether the map is being drained.
    fn begin_walk(&self, map: usize, len: usize) -> bool {
        const MOST: usize = 4096;
        let mut all = self.0.borrow_mut();
        if all.len() == MOST {
            all.clear();
        }
        let rounds = all.get(&map).filter(|last| len < last.len).map_or(0, |last| last.rounds + 1);
        all.insert(map, Drain { len, rounds });
        rounds >= 2
    }
}

/// Pushes the userdata that owns a new walk.
pub(super) fn push_walk(lua: &mut Lua, map: Container) -> Result<()> {
    let start = |lua: &Lua, map: ValuePtr| {
        let (address, len) = (map.address().addr(), map.len());
        // A partial walk needs a second, empty map.
        let is_partial = len > FEW
            && map.ty().indirect().is_none()
            && object_state(lua).drains.begin_walk(address, len);
        (
            address,
            is_partial,
            copy_measured_keys(lua, map, if is_partial { FEW } else { usize::MAX }),
        )
    };
    // SAFETY: copying the keys runs no Lua.
    let (address, is_partial, copied) = unsafe { map.read(lua, start) }?;
    let (keys, bytes) = copied?;
    let (keys, given) = (keys.into_iter().into(), is_partial.then(Vec::new).into());
    push_owner(lua, None, Rc::new(Walk { keys, steps: Cell::new(0), given, map: address }), bytes)
}

/// The next key of the running iterator's walk.
///
/// # Safety
/// `push_walk` made that walk for `map`.
pub(super) unsafe fn next_key(lua: &mut Lua, map: Container) -> Result<Option<Owned>> {
    let released = || Error::released("iterator");
    // SAFETY: the running closure holds the userdata.
    let anchor = unsafe { block_at(lua, ANCHOR).ok_or_else(released)?.anchored() };
    let walk: Rc<Walk> = box_owner(lua, anchor).ok_or_else(released)?;
    if walk.steps.get() == FEW {
        object_state(lua).drains.0.borrow_mut().remove(&walk.map);
        // SAFETY: the walk was made for this map.
        unsafe { copy_other_keys(lua, map, &walk, anchor) }?;
    }
    walk.steps.update(|steps| steps.saturating_add(1));
    let Some(key) = walk.keys.borrow_mut().next() else {
        change_box_charge(lua, anchor, |_| 0);
        return Ok(walk.keys.take().next());
    };
    if let Some(given) = &mut *walk.given.borrow_mut() {
        given.push(key.value().copy()?);
    }
    Ok(Some(key))
}

/// Gives a partial walk the keys that it has not given yet.
///
/// # Safety
/// The walk was made for `map`.
unsafe fn copy_other_keys(lua: &mut Lua, map: Container, walk: &Walk, anchor: Block) -> Result<()> {
    if walk.given.borrow().is_none() {
        return Ok(());
    }
    // SAFETY: both maps are of one type, and the walk's keys are of its key type. No Lua runs.
    let copy = |lua: &Lua, map: ValuePtr| unsafe {
        let (ty, Kind::Map(access)) = (map.ty(), map.ty().kind()) else {
            unreachable!("only a map has a walk")
        };
        // Only a map can tell which keys are equal, so the given ones go into a second map.
        let make = |target| ty.storage().construct(target).then_some(()).ok_or_else(Error::memory);
        let given = Owned::build(ty, make)?;
        for key in walk.given.borrow().iter().flatten().map(Owned::as_ptr) {
            if let (Some(value), None) = (map.find(key), given.value().find(key)) {
                let value = value.map_or(std::ptr::null_mut(), ValuePtr::address);
                access.insert(given.as_ptr(), key, value)?;
            }
        }
        let (mut keys, bytes) = copy_measured_keys(lua, map, usize::MAX)?;
        keys.retain(|key| given.value().find(key.as_ptr()).is_none());
        Ok::<_, Error>((keys, bytes))
    };
    // SAFETY: `copy` runs no Lua.
    let (keys, bytes) = unsafe { map.read(lua, copy) }??;
    make_room(lua, bytes)?;
    // A finalizer may have stepped this walk meanwhile.
    if walk.given.take().is_some() {
        change_box_charge(lua, anchor, |_| bytes);
        walk.keys.replace(keys.into_iter());
    }
    Ok(())
}

/// Copies up to `most` keys of a map, and says how many bytes they take.
fn copy_measured_keys(lua: &Lua, map: ValuePtr, most: usize) -> Result<(Vec<Owned>, usize)> {
    let (mut bytes, mut count) = (0usize, 0);
    let keys = map.copy_keys(|key| {
        bytes = bytes.saturating_add(boxed_size(lua, key)).saturating_add(size_of::<Owned>());
        count += 1;
        lua.check_time().map(|()| count < most)
    })?;
    Ok((keys, bytes))
}
