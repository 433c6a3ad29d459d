//! Finds and makes the objects of a host that shows scripts its raw pointers.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::access::{class_meta, class_name, read_record, slot_of};
use super::bequests::{bequeath, end_lingering, is_bequeathed, kept_by_all};
use super::handle::{Obj, Root};
use super::holders::holder_of;
use super::lifetime::{find_known, host_keys, insert_known, remove_keys};
use super::table::{Home, HostKey, Ownership};
use super::ties::{
    Memory, Reach, dependents_first, keepers_of, read_tie, stop_keeping, tie_of, with_parents,
};
use super::userdata::push_current_userdata;
use crate::error::{Error, Result};
use crate::object::calls::in_use::objects_in_use;
use crate::object::memory::accounts::object_size;
use crate::object::types::catalog::{HostType, meta_of_handle};
use crate::object::{object_state, object_table};
use crate::vm::{Lua, count_host_memory, refund};

/// About how many bytes the `Env` takes for an object whose memory is not Lua's.
const BORROWED_SIZE: usize = 384;

type Keys = Rc<RefCell<FxHashMap<HostKey, Obj>>>;

/// The released objects whose memory the host is freeing just now, by their keys.
#[derive(Default)]
pub(crate) struct Retired(Keys);

/// While this lives, the addresses of some released objects still stand for those, and what they
/// kept lives.
#[must_use]
pub struct Retirement {
    all_keys: Keys,
    keys: Vec<HostKey>,
    kept: Vec<(Obj, Option<Root>)>,
}

impl std::fmt::Debug for Retirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Retirement")
    }
}

impl Drop for Retirement {
    fn drop(&mut self) {
        self.keys.iter().for_each(|key| _ = self.all_keys.borrow_mut().remove(key));
    }
}

impl Retirement {
    pub(crate) fn new(lua: &Lua) -> Self {
        Self { all_keys: object_state(lua).retired.0.clone(), keys: Vec::new(), kept: Vec::new() }
    }

    /// Says that the function has failed, and so may not have freed the objects. What they kept
    /// then stays until the `Env` closes.
    pub fn fail(&self, lua: &mut Lua) {
        bequeath(lua, self.kept.iter().map(|it| it.0).collect());
    }

    /// Holds what some objects keep, for their destructors. May run finalizers.
    pub(crate) fn hold_kept(&mut self, lua: &mut Lua, objects: &[Obj]) {
        self.kept.extend(kept_by_all(lua, objects).into_iter().map(|it| (it, lua.root(it).ok())));
    }

    /// Notes the keys of live objects that are about to end.
    pub(crate) fn add(&mut self, lua: &Lua, objects: &[Obj]) {
        for &object in objects {
            let (Ok(slot), Ok(class)) = (slot_of(lua, object), class_meta(lua, object)) else {
                continue;
            };
            // SAFETY: an adopted object's target is a live object of its class.
            let keys = (slot.home == Home::Adopted)
                .then(|| unsafe { host_keys(&class, slot.home, slot.target) });
            for key in keys.into_iter().flatten() {
                self.all_keys.borrow_mut().insert(key, object);
                self.keys.push(key);
            }
        }
    }
}

/// Finds the object at an address, as this class or a relative. One that the host is
/// [retiring](crate::native::retire) is found too, and is released.
///
/// # Safety
/// If the class has a base with no fixed place, `address` is a live object of the class.
pub unsafe fn find(lua: &Lua, class: HostType, address: *mut u8) -> Result<Option<Obj>> {
    let (class, target) = (meta_of_handle(lua, class)?, address.expose_provenance() as u64);
    // SAFETY: the caller vouches for the address.
    unsafe {
        Ok(find_known(lua, &class, Home::Adopted, target).or_else(|| {
            let retired = |key| object_state(lua).retired.0.borrow().get(&key).copied();
            host_keys(&class, Home::Adopted, target).find_map(retired)
        }))
    }
}

/// Lets go of the address of an object that only waits for its finalizer, if its memory may
/// outlast that. Returns whether it did.
pub(crate) fn forget_if_collected(lua: &mut Lua, object: Obj) -> Result<bool> {
    let outlasts = holder_of(lua, object).is_some_and(|it| it.is_shared().is_some())
        || read_tie(lua, object, |tie| matches!(tie.memory, Memory::Borrowed)) == Some(true);
    let is_collected = outlasts
        && lua.ownership_of(object)? == Ownership::Lua
        && read_record(lua, object, |it| it.userdata)? > 0
        && !push_current_userdata(&mut lua.guard(), object)?;
    if is_collected {
        remove_keys(lua, object);
    }
    Ok(is_collected)
}

/// Makes an object of an address that is not known. One of Lua's needs its root next.
///
/// # Safety
/// As for [`Lua::adopt`].
pub(crate) unsafe fn insert_shown(
    lua: &mut Lua,
    (class, address): (HostType, *mut u8),
    ownership: Ownership,
    memory: Memory,
) -> Result<Obj> {
    let meta = meta_of_handle(lua, class)?;
    if meta.ancestors().any(|(it, _)| it.key.rust_type().is_some()) {
        return Err(Error::usage(format!("{} is not a raw class", meta.name)));
    }
    let target = address.expose_provenance() as u64;
    // SAFETY: the address is an object of this class. It starts as the host's, so a failure frees
    // nothing, and the tie says what to free before it becomes Lua's.
    unsafe {
        let at_first = if ownership == Ownership::Lua { Ownership::Host } else { ownership };
        let (object, _) = insert_known(lua, class, Home::Adopted, target, at_first)?;
        if ownership == Ownership::Lua {
            object_table(lua).borrow_mut().give_to_lua(object.id);
            count_host_memory(lua, object_size(&meta));
        }
        set_memory(lua, object, memory).map(|_| object)
    }
}

/// Says what becomes of an object's memory, and returns what was said before.
///
/// # Safety
/// That is so: in particular, only an object that Lua may free has [`Memory::Own`].
pub(crate) unsafe fn set_memory(lua: &Lua, object: Obj, memory: Memory) -> Result<Memory> {
    let (class, mut tie) = (class_meta(lua, object)?, tie_of(lua, object)?);
    if lua.ownership_of(object)? == Ownership::Lua {
        let own = if matches!(memory, Memory::Borrowed) { 0 } else { class.layout.size() };
        refund(lua, std::mem::replace(&mut tie.counted, BORROWED_SIZE.saturating_add(own)));
        count_host_memory(lua, tie.counted);
    }
    Ok(std::mem::replace(&mut tie.memory, memory))
}

/// Whether Lua frees an object, by its deleter or its holder.
pub(crate) fn is_freed_by_lua(lua: &Lua, object: Obj) -> Result<bool> {
    let is_luas = lua.ownership_of(object)? == Ownership::Lua;
    Ok(read_tie(lua, object, |tie| match tie.memory {
        Memory::Own => is_luas,
        Memory::Borrowed => false,
        Memory::Held(_) | Memory::Freed => true,
    })
    .unwrap_or(is_luas))
}

/// What a function does to the memory of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Disposal {
    /// It frees the object.
    Whole,
    /// It frees all of the object's parts, other than its members.
    Parts,
    /// It may move or free any of those.
    MovedParts,
}

/// The objects that a disposal ends, parts first.
fn ended_by(lua: &Lua, object: Obj, how: Disposal, above: &FxHashSet<Obj>) -> Vec<Obj> {
    let (mut roots, mut due) = (vec![object], vec![(object, how != Disposal::Whole)]);
    let (mut seen, mut staying) = (FxHashSet::default(), FxHashSet::default());
    while let Some((holder, stays)) = due.pop() {
        if !seen.insert(holder) {
            continue;
        }
        staying.extend(stays.then_some(holder));
        read_tie(lua, holder, |tie| {
            let is_member = |it| read_tie(lua, it, |tie| tie.is_member) == Some(true);
            due.extend(tie.parts.iter().map(|&it| (it, stays && is_member(it))));
            for &result in tie.results.iter().filter(|it| !above.contains(it)) {
                // One that Lua owns counts if it points into the holder, as an iterator does.
                let points_here = read_tie(lua, result, |tie| tie.keeps(holder)) == Some(true);
                if is_freed_by_lua(lua, result)
                    .is_ok_and(|is_luas| if is_luas { points_here } else { stays })
                {
                    roots.push(result);
                    due.push((result, false));
                }
            }
        });
    }
    // The iterators go first.
    roots.reverse();
    let mut ending = dependents_first(lua, &roots, Reach::Parts);
    ending.retain(|it| !staying.contains(it));
    ending
}

/// Refuses a disposal while the host may still use what it ends. Otherwise returns those objects,
/// parts first. The running function has the object as an argument, and so knows: its other
/// arguments stop keeping them.
pub(crate) fn check_unused(lua: &mut Lua, object: Obj, how: Disposal) -> Result<Vec<Obj>> {
    end_lingering(lua, true);
    if how == Disposal::Whole && read_tie(lua, object, |tie| tie.is_member) == Some(true) {
        let class = class_name(lua, object);
        return Err(Error::usage(format!(
            "this {class} is a field, so it goes only with its object"
        )));
    }
    let above: FxHashSet<_> = with_parents(lua, object).collect();
    let ending = ended_by(lua, object, how, &above);
    let is_ending: FxHashSet<_> = ending.iter().copied().collect();
    let refuse = |lua: &Lua, culprit, cause: &str| {
        let (class, other) = (class_name(lua, object), class_name(lua, culprit));
        let who = if culprit == object { "it".into() } else { format!("its {other}") };
        Err(Error::usage(format!("this {class} cannot go now: {who} {cause}")))
    };
    let (mut own, outer) = objects_in_use(lua);
    if let Some(at) = own.iter().position(|&it| it == object) {
        own.swap_remove(at);
    }
    let busy = own.iter().chain(&outer).find(|it| is_ending.contains(it));
    // A parent's method may be walking its parts.
    if let Some(&busy) = busy.or_else(|| outer.iter().find(|it| above.contains(it))) {
        return refuse(lua, busy, "is in use by a call that is running");
    }
    let mut dropped = Vec::new();
    for &it in &ending {
        if read_tie(lua, it, |tie| tie.loans > 0) == Some(true) {
            return refuse(lua, it, "is lent to a call that is running");
        } else if is_bequeathed(lua, it) {
            return refuse(lua, it, "is kept by an object that has left Lua");
        }
        let lingers =
            |keeper: &Obj| read_tie(lua, *keeper, |tie| tie.lingering.contains(&it)) == Some(true);
        if read_tie(lua, it, |tie| tie.keepers.iter().any(lingers)) == Some(true) {
            return refuse(lua, it, "is in use by a call that is running");
        }
        // A part that only moves would still have its pointer.
        let goes_too = |keeper: &Obj| {
            is_ending.contains(keeper)
                && (how != Disposal::MovedParts || is_freed_by_lua(lua, *keeper).unwrap_or(true))
        };
        for keeper in keepers_of(lua, it).into_iter().filter(|it| !goes_too(it)) {
            let is_inherited =
                read_tie(lua, keeper, |tie| tie.inherited.contains(&it)) == Some(true);
            if is_inherited || !own.contains(&keeper) {
                return refuse(lua, it, &format!("is kept by a {}", class_name(lua, keeper)));
            }
            dropped.push((keeper, it));
        }
    }
    dropped.into_iter().for_each(|(keeper, kept)| stop_keeping(lua, keeper, kept));
    Ok(ending)
}
