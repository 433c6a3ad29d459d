//! What ties the lives of adopted objects together, where they point to each other.
//!
//! | Relation | In Lua | When the other object ends |
//! |---|---|---|
//! | A *part* has a parent | Each holds the other's userdata | The part ends first |
//! | A *keeper* points to what it keeps | The keeper holds that userdata | The keeper ends first, or its pointer field is cleared |
//!
//! A part counts as Lua-owned, so that a parent and its parts are collected together, whatever
//! their instances and listeners refer to. Lua never frees its memory.
//!
//! Invariant: no host code runs while the table of ties is borrowed.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::iter::successors;
use std::ptr;

use rustc_hash::{FxHashMap, FxHashSet};

use super::access::{class_meta, class_name, not_alive, slot_of};
use super::bequests::{is_used, let_go};
use super::handle::{Obj, Root};
use super::holders::Holder;
use super::lifetime::{When, free_adopted, remove_keys};
use super::shown::is_freed_by_lua;
use super::table::{Home, ObjectId, Ownership};
use super::userdata::{push_attachments, push_userdata};
use crate::error::{Error, Result};
use crate::object::calls::in_use::objects_in_use;
use crate::object::memory::accounts::object_size;
use crate::object::{object_state, object_table};
use crate::vm::{Lua, keep_reclaiming};

/// What becomes of the memory of a Lua-owned object when that ends.
#[derive(Default)]
pub(crate) enum Memory {
    /// Its class's deleter frees it.
    #[default]
    Own,
    /// Nothing: it is the host's.
    Borrowed,
    /// Nothing: Lua has freed it already.
    Freed,
    /// The holder is dropped. An object that Lua does not own may have one too.
    Held(Holder),
}

/// A pointer in a keeper, and the value that a script has given it.
#[derive(Clone, Copy, Debug)]
pub struct PointerField {
    /// Where the pointer is.
    pub place: *mut *mut u8,
    /// What it points to: the kept object, or one of its bases.
    pub value: *mut u8,
}

/// What a keeper has under one name.
struct Named {
    name: Box<str>,
    object: Obj,
    field: Option<PointerField>,
}

#[derive(Default)]
pub(crate) struct Tie {
    pub memory: Memory,
    /// The bytes that the collector counts for it, if Lua owns it.
    pub counted: usize,
    pub parent: Option<Obj>,
    /// It is a field of its parent, so it neither moves nor goes by itself.
    pub is_member: bool,
    pub parts: FxHashSet<Obj>,
    /// It is about to end, and what it keeps has been passed on.
    pub is_leaving: bool,
    kept: FxHashSet<Obj>,
    named: Vec<Named>,
    /// What it no longer points to, but still keeps: see `bequests.rs`.
    pub(super) lingering: FxHashSet<Obj>,
    /// What its parts kept before they moved.
    pub inherited: FxHashSet<Obj>,
    pub(super) keepers: FxHashSet<Obj>,
    /// The parts of others that its functions have returned, and so may move.
    pub(super) results: FxHashSet<Obj>,
    /// How many calls it is lent to, and how many guards show it.
    pub loans: u32,
    pub guards: u32,
    /// It ends with the last of those. Until then the root keeps it, if Lua owns it.
    pub is_temporary: bool,
    pub root: Option<Root>,
}

impl Tie {
    pub(super) fn keeps(&self, other: Obj) -> bool {
        self.depends_on(other)
            || self.lingering.contains(&other)
            || self.named.iter().any(|it| it.object == other)
    }

    /// Whether it points to an object by other means than a field that can be cleared.
    fn depends_on(&self, other: Obj) -> bool {
        let is_lasting = |it: &Named| it.object == other && it.field.is_none();
        self.kept.contains(&other)
            || self.inherited.contains(&other)
            || self.named.iter().any(is_lasting)
    }

    fn all_kept(&self) -> impl Iterator<Item = Obj> {
        self.kept
            .iter()
            .chain(&self.lingering)
            .chain(&self.inherited)
            .copied()
            .chain(self.named.iter().map(|it| it.object))
    }
}

#[derive(Default)]
pub(crate) struct Ties {
    all: RefCell<FxHashMap<Obj, Tie>>,
    /// The host-owned objects among them, by address. One may lie inside an object of Lua's.
    hosted: RefCell<BTreeMap<(u64, ObjectId), Obj>>,
}

fn ties(lua: &Lua) -> &Ties {
    &object_state(lua).ties
}

#[inline]
pub(crate) fn has_ties(lua: &Lua) -> bool {
    !ties(lua).all.borrow().is_empty()
}

/// Reads an object's tie, if it has one.
pub(crate) fn read_tie<R>(lua: &Lua, object: Obj, read: impl FnOnce(&Tie) -> R) -> Option<R> {
    ties(lua).all.borrow().get(&object).map(read)
}

/// The tie of a live object, which is made on first use.
///
/// # Errors
/// If the object is not at a fixed address that the host gave.
pub(crate) fn tie_of(lua: &Lua, object: Obj) -> Result<RefMut<'_, Tie>> {
    let (slot, class) = (slot_of(lua, object)?, class_meta(lua, object)?);
    match slot.home {
        Home::Adopted => {}
        Home::Lost => return Err(not_alive(lua, object)),
        _ => return Err(Error::usage(format!("this {} has no fixed address", class.name))),
    }
    let new = || {
        if slot.ownership != Ownership::Lua {
            ties(lua).hosted.borrow_mut().insert((slot.target, object.id), object);
        }
        Tie { counted: object_size(&class), ..Tie::default() }
    };
    Ok(RefMut::map(ties(lua).all.borrow_mut(), |all| all.entry(object).or_insert_with(new)))
}

/// The object that this one is a part of, if any.
pub fn parent_of(lua: &Lua, object: Obj) -> Option<Obj> {
    read_tie(lua, object, |tie| tie.parent)?
}

/// An object, its parent, and so on.
pub(crate) fn with_parents(lua: &Lua, object: Obj) -> impl Iterator<Item = Obj> {
    successors(Some(object), |&it| parent_of(lua, it))
}

/// Keeps scripts from tying objects anew, between the passing on of their keeps and their end.
pub(crate) fn set_leaving(lua: &Lua, objects: &[Obj], is_leaving: bool) {
    for &it in objects {
        _ = tie_of(lua, it).map(|mut tie| tie.is_leaving = is_leaving);
    }
}

pub(super) fn kept_by(lua: &Lua, keeper: Obj) -> Vec<Obj> {
    read_tie(lua, keeper, |tie| tie.all_kept().collect()).unwrap_or_default()
}

/// Why one object holds another's userdata. With that one's slot, it is a key of the attachments.
#[derive(Clone, Copy)]
enum Link {
    Part,
    Parent,
    Kept,
}

fn push_link_key(lua: &mut Lua, link: Link, to: Obj) -> Result<()> {
    lua.push_light_userdata(ptr::without_provenance_mut((to.id.slot as usize) << 2 | link as usize))
}

/// Has one object hold another, unless holding that one means nothing. May run finalizers.
fn add_link(lua: &mut Lua, from: Obj, link: Link, to: Obj) -> Result<()> {
    if lua.ownership_of(to)? == Ownership::Host {
        return Ok(());
    }
    let mut lua = lua.guard();
    let attachments = lua.slot(1);
    push_attachments(&mut lua, from, true)?;
    push_link_key(&mut lua, link, to)?;
    if !push_userdata(&mut lua, to)? {
        return Err(not_alive(&lua, to));
    }
    lua.raw_set(attachments)
}

/// Runs no script.
fn remove_link(lua: &mut Lua, from: Obj, link: Link, to: Obj) {
    let mut lua = lua.guard();
    let attachments = lua.slot(1);
    // Storing nil allocates nothing. With no stack to work on, the other is only held for longer.
    if lua.is_alive(from) && matches!(push_attachments(&mut lua, from, false), Ok(true)) {
        _ = (push_link_key(&mut lua, link, to).and_then(|()| lua.push_nil()))
            .and_then(|()| lua.raw_set(attachments));
    }
}

/// Makes an object that has no parent a part of another. May run finalizers.
pub(crate) fn add_part(lua: &mut Lua, parent: Obj, part: Obj) -> Result<()> {
    tie_of(lua, part).map(drop)?;
    tie_of(lua, parent)?.parts.insert(part);
    tie_of(lua, part)?.parent = Some(parent);
    add_link(lua, parent, Link::Part, part)?;
    // A shared parent's attachments are roots, so a link back would keep it for ever.
    match lua.ownership_of(parent)? {
        Ownership::Lua => add_link(lua, part, Link::Parent, parent),
        _ => Ok(()),
    }
}

/// Frees a part from its parent. Runs no script.
pub(crate) fn remove_part(lua: &mut Lua, part: Obj) {
    let mut all = ties(lua).all.borrow_mut();
    let Some(parent) = all.get_mut(&part).and_then(|tie| tie.parent.take()) else { return };
    all.get_mut(&parent).map(|tie| tie.parts.remove(&part));
    drop(all);
    remove_link(lua, parent, Link::Part, part);
    remove_link(lua, part, Link::Parent, parent);
}

/// Notes that a function of `object` has returned a known object, as if that were its part.
pub(crate) fn note_result(lua: &Lua, object: Obj, result: Obj) {
    let is_others = |tie: &Tie| {
        tie.parent.map_or(tie.kept.contains(&object), |it| it != object && !tie.is_member)
    };
    if read_tie(lua, result, is_others) == Some(true)
        && let Ok(mut tie) = tie_of(lua, object)
    {
        if tie.results.len() == tie.results.capacity() {
            tie.results.retain(|&it| lua.is_alive(it));
            let room = tie.results.len();
            tie.results.reserve(room);
        }
        tie.results.insert(result);
    }
}

/// Refuses to have an object kept that ends when a call returns, unless by a part of the same loan.
pub(crate) fn check_keepable(lua: &Lua, keeper: Option<Obj>, kept: Obj) -> Result<()> {
    let is_loan = |tie: &Tie| tie.is_temporary && tie.guards == 0;
    let loan_of = |of| with_parents(lua, of).find(|&it| read_tie(lua, it, is_loan) == Some(true));
    if loan_of(kept).is_some_and(|loan| keeper.and_then(loan_of) != Some(loan)) {
        let class = class_name(lua, kept);
        return Err(Error::usage(format!("this {class} is only lent, so nothing can keep it")));
    }
    Ok(())
}

/// How a keeper points to an object.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Keep<'a> {
    /// For as long as it lives.
    Always,
    /// In place of all that it has kept under this name.
    Only(&'a str),
    /// Besides those, until the next `Only`.
    Also(&'a str),
    /// Like `Only`, in a field that is set to null if the host ends the object.
    Field(&'a str, PointerField),
}

/// The part of keeping that may run finalizers. The keeper's tie must say why next.
pub(super) fn hold_kept(lua: &mut Lua, keeper: Obj, kept: Obj) -> Result<()> {
    check_keepable(lua, Some(keeper), kept)?;
    add_link(lua, keeper, Link::Kept, kept)?;
    for it in [keeper, kept] {
        if tie_of(lua, it)?.is_leaving {
            return Err(Error::usage(format!(
                "this {} is about to be released",
                class_name(lua, it)
            )));
        }
    }
    tie_of(lua, kept).map(|mut tie| _ = tie.keepers.insert(keeper))
}

/// Has `keeper` keep an object, or none. May run finalizers.
///
/// # Safety
/// A field lies in the keeper.
pub(crate) unsafe fn keep_object(
    lua: &mut Lua,
    keeper: Obj,
    kept: Option<Obj>,
    how: Keep,
) -> Result<()> {
    tie_of(lua, keeper).map(drop)?;
    let field = if let Keep::Field(_, field) = how { Some(field) } else { None };
    // A parent knows when its own parts go.
    let kept = kept.filter(|&it| field.is_some() || with_parents(lua, it).all(|it| it != keeper));
    kept.map_or(Ok(()), |kept| hold_kept(lua, keeper, kept))?;
    let mut tie = tie_of(lua, keeper)?;
    let (Keep::Only(name) | Keep::Also(name) | Keep::Field(name, _)) = how else {
        tie.kept.extend(kept);
        return Ok(());
    };
    let is_old = |it: &mut Named| {
        *it.name == *name && (!matches!(how, Keep::Also(_)) || Some(it.object) == kept)
    };
    let old: Vec<_> = tie.named.extract_if(.., is_old).collect();
    tie.named.extend(kept.map(|object| Named { name: name.into(), object, field }));
    drop(tie);
    if old.into_iter().filter(|old| let_go(lua, keeper, old.object)).count() > 0 {
        keep_reclaiming(lua);
    }
    Ok(())
}

/// Undoes all that has `keeper` keep an object. Runs no script.
pub(crate) fn stop_keeping(lua: &mut Lua, keeper: Obj, kept: Obj) {
    let mut all = ties(lua).all.borrow_mut();
    all.get_mut(&kept).map(|tie| tie.keepers.remove(&keeper));
    if let Some(tie) = all.get_mut(&keeper) {
        tie.kept.remove(&kept);
        tie.lingering.remove(&kept);
        tie.inherited.remove(&kept);
        tie.named.retain(|it| it.object != kept);
    }
    drop(all);
    remove_link(lua, keeper, Link::Kept, kept);
}

/// The keepers that would be left with a dangling pointer if an object went.
pub(crate) fn keepers_of(lua: &Lua, object: Obj) -> Vec<Obj> {
    let all = ties(lua).all.borrow();
    let keepers = all.get(&object).into_iter().flat_map(|tie| &tie.keepers).copied();
    keepers.filter(|it| all.get(it).is_some_and(|tie| tie.depends_on(object))).collect()
}

/// Which objects [`dependents_first`] follows, besides the parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Parts,
    /// The keepers that have no field to clear.
    Keepers,
    /// Lua's other keepers too. They are garbage when what they keep is, and their destructors
    /// should find it.
    Garbage,
}

/// Some objects and all that must end before them, in that order.
pub(crate) fn dependents_first(lua: &Lua, objects: &[Obj], reach: Reach) -> Vec<Obj> {
    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    // A chain of parts can be of any length, so this does not recurse.
    let mut stack: Vec<_> = objects.iter().rev().map(|&it| (it, false)).collect();
    while let Some((object, is_ready)) = stack.pop() {
        if is_ready {
            order.push(object);
        } else if lua.is_alive(object) && seen.insert(object) {
            stack.push((object, true));
            let mut next = dependents_of(lua, object, reach);
            next.sort_unstable_by_key(|it| it.id);
            stack.extend(next.into_iter().map(|it| (it, false)));
        }
    }
    order
}

fn dependents_of(lua: &Lua, object: Obj, reach: Reach) -> Vec<Obj> {
    let is_luas = |it| matches!(lua.ownership_of(it), Ok(Ownership::Lua));
    let all = ties(lua).all.borrow();
    let (tie, mut found) = (all.get(&object), Vec::new());
    found.extend(tie.iter().flat_map(|tie| &tie.parts));
    if reach != Reach::Parts {
        found.extend(keepers_of(lua, object));
    }
    if reach == Reach::Garbage && is_luas(object) {
        found.extend(tie.iter().flat_map(|tie| &tie.keepers).filter(|&&it| is_luas(it)));
    }
    if is_luas(object)
        && tie.is_none_or(|tie| !matches!(tie.memory, Memory::Borrowed))
        && let (Ok(slot), Ok(class)) = (slot_of(lua, object), class_meta(lua, object))
    {
        let at = |address| (address, ObjectId { slot: 0, generation: 0 });
        let memory = at(slot.target)..at(slot.target + class.layout.size() as u64);
        found.extend(ties(lua).hosted.borrow().range(memory).map(|(_, &inner)| inner));
    }
    found
}

/// Sets the fields to null that still point to an object, in the keepers that `is_wanted` takes.
pub(crate) fn clear_fields(lua: &Lua, object: Obj, is_wanted: impl Fn(Obj) -> bool) {
    let all = ties(lua).all.borrow();
    for &keeper in all.get(&object).into_iter().flat_map(|tie| &tie.keepers) {
        if !slot_of(lua, keeper).is_ok_and(|it| it.home == Home::Adopted) || !is_wanted(keeper) {
            continue;
        }
        let named = all.get(&keeper).into_iter().flat_map(|tie| &tie.named);
        for field in named.filter(|it| it.object == object).filter_map(|it| it.field) {
            // SAFETY: `keep_object` requires the field to lie in the keeper, whose memory is there.
            unsafe {
                if field.place.read() == field.value {
                    field.place.write(ptr::null_mut());
                }
            }
        }
    }
}

/// Cuts an object and its dependents off from their memory at once, and leaves Lua alone. They
/// must be ended later. Lua's keepers are freed now, while that memory is still there.
pub(crate) fn lose_object(lua: &Lua, object: Obj) {
    let all = dependents_first(lua, &[object], Reach::Keepers);
    for &it in &all {
        clear_fields(lua, it, |_| true);
        remove_keys(lua, it);
        object_table(lua).borrow_mut().lose(it.id);
    }
    let in_use = objects_in_use(lua);
    for it in
        all.into_iter().filter(|&it| it != object && is_freed_by_lua(lua, it).unwrap_or(false))
    {
        if is_used(lua, it, &in_use) {
            continue;
        }
        let take = |tie: &mut Tie| std::mem::replace(&mut tie.memory, Memory::Freed);
        let memory = ties(lua).all.borrow_mut().get_mut(&it).map(take);
        if let (Some(memory), Ok(slot), Ok(class)) = (memory, slot_of(lua, it), class_meta(lua, it))
        {
            // SAFETY: nothing reaches a lost object's memory, no running function has it, and its
            // tie no longer frees it.
            unsafe { free_adopted(lua, (&class, slot), memory, When::Now) };
        }
    }
}

/// Takes the tie of an object that is being released out of all others. Runs no script.
#[inline]
pub(super) fn untie(lua: &mut Lua, object: Obj) -> Option<Tie> {
    if has_ties(lua) { untie_slowly(lua, object) } else { None }
}

fn untie_slowly(lua: &mut Lua, object: Obj) -> Option<Tie> {
    let (kept, keepers): (Vec<_>, Vec<_>) = read_tie(lua, object, |tie| {
        (tie.all_kept().collect(), tie.keepers.iter().copied().collect())
    })?;
    clear_fields(lua, object, |_| true);
    remove_part(lua, object);
    kept.into_iter().for_each(|kept| stop_keeping(lua, object, kept));
    keepers.into_iter().for_each(|keeper| stop_keeping(lua, keeper, object));
    let address = slot_of(lua, object).ok()?.target;
    ties(lua).hosted.borrow_mut().remove(&(address, object.id));
    ties(lua).all.borrow_mut().remove(&object)
}
