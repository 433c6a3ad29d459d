//! `pairs` over a host map or set.
//!
//! A walk goes by a copy of the keys, so that a script may change the map meanwhile. The keys stay
//! host values, because one that has been to Lua may not come back: a handle to a dead object does
//! not.
//!
//! A script that drains a map starts a walk, removes a key and leaves, again and again. Once it has
//! done that twice, a walk over that map copies a few keys, and the rest only if it gets past those.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::place::address_of_block;
use crate::error::{Error, Result};
use crate::object::memory::footprint::boxed_size;
use crate::object::types::meta::anchored_block;
use crate::object::{SELF, object_state};
use crate::reflect::{Kind, Owned, ValuePtr};
use crate::vm::{At, Block, Lua, block_at, box_owner, change_box_charge, make_room, push_owner};

/// The upvalue of a walk's iterator that holds its anchor.
const ANCHOR: At = At::Upvalue(1);
/// A walk that takes no more keys than this is short.
const FEW: usize = 4;

struct Walk {
    keys: RefCell<std::vec::IntoIter<Owned>>,
    steps: Cell<usize>,
    /// The keys that it has given, while the others are still to be copied.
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

/// By the map's address. Forgetting one costs a copy, and nothing else.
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

/// Pushes the anchor of a new walk. It is done with the map before any script can run.
pub(super) fn push_walk(lua: &mut Lua, map: ValuePtr) -> Result<()> {
    let (address, len) = (map.address().addr(), map.len());
    let is_partial = len > FEW && object_state(lua).drains.begin_walk(address, len);
    let (keys, bytes) = copy_measured_keys(lua, map, if is_partial { FEW } else { usize::MAX })?;
    let (keys, given) = (keys.into_iter().into(), is_partial.then(Vec::new).into());
    push_owner(lua, None, Rc::new(Walk { keys, steps: Cell::new(0), given, map: address }), bytes)
}

/// The next key of the running iterator's walk.
///
/// # Safety
/// That walk is over the map at [`SELF`], .
pub(super) unsafe fn next_key(lua: &mut Lua) -> Result<Option<Owned>> {
    // SAFETY: the running closure holds it.
    let anchor =
        unsafe { block_at(lua, ANCHOR).ok_or_else(|| Error::released("iterator"))?.anchored() };
    let walk: Option<Rc<Walk>> = box_owner(lua, anchor);
    let walk = walk.ok_or_else(|| Error::released("iterator"))?;
    if walk.steps.get() == FEW {
        object_state(lua).drains.0.borrow_mut().remove(&walk.map);
        // SAFETY: this is the running iterator's walk, so its map is at `SELF`.
        unsafe { copy_other_keys(lua, &walk, anchor) }?;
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

/// Completes a partial walk.
///
/// # Safety
/// The walk is over the map at [`SELF`].
unsafe fn copy_other_keys(lua: &mut Lua, walk: &Walk, anchor: Block) -> Result<()> {
    // SAFETY: the first slot stays.
    let this = unsafe { anchored_block(lua, SELF) }.filter(|_| walk.given.borrow().is_some());
    let Some((block, meta)) = this else { return Ok(()) };
    let (ty, address) = (meta.ty()?, address_of_block(lua, block)?);
    let Kind::Map(_, _, access) = ty.kind() else { return Ok(()) };
    // SAFETY: both maps are of this type, and so are the keys. Nothing runs meanwhile.
    let (keys, bytes) = unsafe {
        // Only a map can tell which keys are equal.
        let make = |target| ty.storage().construct(target).then_some(()).ok_or_else(Error::memory);
        let (map, given) = (ValuePtr::new(ty, address), Owned::build(ty, make)?);
        for key in walk.given.borrow().iter().flatten().map(Owned::as_ptr) {
            if let (Some(value), None) = (map.find(key), given.value().find(key)) {
                let value = value.map_or(std::ptr::null_mut(), ValuePtr::address);
                access.insert(given.as_ptr(), key, value)?;
            }
        }
        let (mut keys, bytes) = copy_measured_keys(lua, map, usize::MAX)?;
        keys.retain(|key| given.value().find(key.as_ptr()).is_none());
        (keys, bytes)
    };
    make_room(lua, bytes)?;
    // A finalizer may have stepped this walk meanwhile.
    if walk.given.take().is_some() {
        change_box_charge(lua, anchor, |_| bytes);
        walk.keys.replace(keys.into_iter());
    }
    Ok(())
}
