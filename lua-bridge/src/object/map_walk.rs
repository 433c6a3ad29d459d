//! `pairs` over a host map or set.
//!
//! A walk goes by a copy of the keys, so that a script may change the map meanwhile. The keys stay
//! host values, because one that has been to Lua may not come back: a handle to a dead object does
//! not.
//!
//! A script that wants any one key starts a walk and leaves it at once, perhaps until the map is
//! empty. Once that has happened twice in a row, a walk over that map copies one key, and the rest
//! only if it goes on.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::rc::{Rc, Weak};

use rustc_hash::FxBuildHasher;

use super::SELF;
use crate::error::{Error, Result};
use crate::reflect::{Map, Owned, Type};
use crate::vm::{At, Block, Lua};

/// The upvalue of a walk's iterator that holds its anchor.
const ANCHOR: At = At::Upvalue(1);

#[derive(Default)]
pub(super) struct Walk {
    keys: RefCell<std::vec::IntoIter<Owned>>,
    steps: Cell<u8>,
    /// Until the other keys are copied, those to leave out: the first, and those added since.
    skipped: RefCell<Option<Vec<Owned>>>,
    /// The map's address at the start, which only serves to find its [`Habit`].
    map: usize,
}

/// How the last walks over one map went.
#[derive(Default)]
struct Habit {
    map: usize,
    /// How many in a row have taken no second step.
    short_walks: u8,
    last: Weak<Walk>,
}

/// A map that loses its place here is simply copied again.
#[derive(Default)]
pub(super) struct Habits([RefCell<Habit>; 32]);

impl Habits {
    fn of(&self, map: usize) -> &RefCell<Habit> {
        &self.0[FxBuildHasher.hash_one(map) as usize % self.0.len()]
    }
}

impl Lua {
    /// Copies the keys of a map, or only the first, and says how many bytes they take.
    ///
    /// # Safety
    /// As for [`Map::copy_keys`].
    unsafe fn copy_keys(
        &self,
        (key_type, access): (&Type, &Map),
        map: *mut u8,
        wants_all: bool,
    ) -> Result<(Vec<Owned>, usize)> {
        let mut bytes = 0usize;
        let count = |key: &Owned| {
            bytes = bytes.saturating_add(self.key_size(key));
            self.check_time().map(|()| wants_all)
        };
        // SAFETY: the caller's promise.
        unsafe { access.copy_keys(key_type, map, count) }.map(|keys| (keys, bytes))
    }

    fn key_size(&self, key: &Owned) -> usize {
        (size_of::<Owned>() + key.ty().layout().size()).saturating_add(self.owned_footprint(key))
    }

    /// Pushes the anchor of a new walk.
    ///
    /// # Safety
    /// The anchored `block` stands for a map of this form.
    pub(super) unsafe fn push_walk(&mut self, block: Block, form: (&Type, &Map)) -> Result<()> {
        let address = self.address_of_block(block)?;
        let (map, habit) = (address.addr(), self.objects().habits.of(address.addr()));
        let short_walks =
            Some(habit.borrow()).filter(|it| it.map == map).map_or(0, |it| it.short_walks);
        let is_lazy = short_walks >= 2;
        // SAFETY: the address is of this map, and nothing has run since.
        let (keys, bytes) = unsafe { self.copy_keys(form, address, !is_lazy) }?;
        let skipped = keys.first().filter(|_| is_lazy).map(Owned::try_clone).transpose()?;
        let (keys, skipped) = (keys.into_iter().into(), skipped.map(|key| vec![key]).into());
        let walk = Rc::new(Walk { keys, skipped, map, ..Walk::default() });
        let (short_walks, last) = (short_walks.saturating_add(1), Rc::downgrade(&walk));
        habit.replace(Habit { map, short_walks, last });
        self.push_anchor(walk, std::ptr::null_mut(), bytes).map(drop)
    }

    /// Keeps a key that a script is adding to a map out of the walk that began last.
    pub(super) fn hide_from_walk(&self, map: *mut u8, key: Owned) {
        /// A walk that a script has left lasts until it is collected.
        const MOST: usize = 1024;
        let habit = self.objects().habits.of(map.addr()).borrow();
        let walk = habit.last.upgrade().filter(|_| habit.map == map.addr());
        drop(habit);
        if let Some(walk) = walk
            && let Some(skipped) = &mut *walk.skipped.borrow_mut()
            // A map at the same address may be of another type.
            && skipped[0].ty().key() == key.ty().key()
            && skipped.len() < MOST
        {
            skipped.push(key);
        }
    }

    /// The next key of the running iterator's walk.
    ///
    /// # Safety
    /// That walk is over the map at [`SELF`], which is of this form.
    pub(super) unsafe fn next_key(&mut self, form: (&Type, &Map)) -> Result<Option<Owned>> {
        let anchor = self.block_at(ANCHOR).ok_or_else(|| Error::released("iterator"))?;
        let walk = self.box_owner(anchor).and_then(|owner| owner.downcast::<Walk>().ok());
        let walk = walk.ok_or_else(|| Error::released("iterator"))?;
        if walk.steps.get() == 1 {
            let mut habit = self.objects().habits.of(walk.map).borrow_mut();
            habit.short_walks = if habit.map == walk.map { 0 } else { habit.short_walks };
            drop(habit);
            // SAFETY: the caller's promise.
            unsafe { self.copy_the_rest(&walk, anchor, form) }?;
        }
        walk.steps.update(|steps| steps.saturating_add(1));
        let key = walk.keys.borrow_mut().next();
        if key.is_none() {
            walk.keys.take();
            self.change_box_charge(anchor, |_| 0);
        }
        Ok(key)
    }

    /// # Safety
    /// As for [`next_key`](Self::next_key).
    unsafe fn copy_the_rest(
        &mut self,
        walk: &Walk,
        anchor: Block,
        form: (&Type, &Map),
    ) -> Result<()> {
        let Some(block) = self.block_at(SELF).filter(|_| walk.skipped.borrow().is_some()) else {
            return Ok(());
        };
        // Only a map can tell which keys are equal.
        let map = self.copy_block(block)?;
        // SAFETY: the copy is private, and the keys are of its key type.
        let (keys, bytes) = unsafe {
            for key in walk.skipped.borrow().iter().flatten() {
                form.1.remove(map.as_ptr(), key.as_ptr());
            }
            self.copy_keys(form, map.as_ptr(), true)
        }?;
        self.make_room(bytes)?;
        if walk.skipped.take().is_some() {
            self.change_box_charge(anchor, |_| bytes);
            walk.keys.replace(keys.into_iter());
        }
        Ok(())
    }
}
