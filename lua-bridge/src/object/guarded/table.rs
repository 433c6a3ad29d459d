//! The guards of an `Env`'s objects, and the lives of those that are in an `Rc` or `Arc`.
//!
//! Lua owns such an object, which holds a clone of the pointer. Once it has an instance, listeners,
//! tasks or a charge for memory, it is rooted while the host has a clone too, so that those last.
//! So is one whose pointer a script has handed to the host.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::clones::{EnvClone, is_in_use, is_shared};
use super::leftovers::keep_leftover;
use super::locks::{Address, Guard, Want};
use super::sources::{EnvBox, Source, SourceKind};
use crate::error::{Error, ErrorKind, Result};
use crate::object::memory::accounts::{add_to_account, close_account, move_account};
use crate::object::objects::access::{class_meta, not_alive, slot_of};
use crate::object::objects::convert::live_object_at;
use crate::object::objects::handle::{Obj, Root};
use crate::object::objects::holders::note_held_state;
use crate::object::objects::lifetime::insert;
use crate::object::objects::table::{Home, Ownership};
use crate::object::types::catalog::meta_of_rust;
use crate::object::{object_state, object_table};
use crate::reflect::TypeKey;
use crate::vm::{Lua, StackIndex, drop_quietly, keep_reclaiming};

/// A counted pointer's address and type.
type PointerKey = (usize, TypeId);

#[derive(Default)]
pub(crate) struct Guards {
    /// One for each object whose home is `Guarded`, by its slot.
    by_slot: RefCell<FxHashMap<u32, EnvClone>>,
    /// The newest object of each pointer. A released one stays here while its leftover is kept.
    by_pointer: RefCell<FxHashMap<PointerKey, Obj>>,
    /// The objects whose pointer the host may have a clone of, by their slot.
    roots: RefCell<FxHashMap<u32, Root>>,
    /// How many roots the last [`unroot_unshared`] kept.
    roots_kept: Cell<usize>,
}

fn guards(lua: &Lua) -> &Guards {
    &object_state(lua).guards
}

fn pointer_key(source: &dyn Source) -> Option<PointerKey> {
    Some((source.count()?.0, (source as &dyn std::any::Any).type_id()))
}

pub(super) fn guard_of(lua: &Lua, object: Obj) -> Option<Rc<Guard>> {
    let all = guards(lua).by_slot.borrow();
    all.get(&object.id.slot).filter(|_| lua.is_alive(object)).map(|it| it.guard().clone())
}

fn store_guard(lua: &Lua, object: Obj, guard: Rc<Guard>) {
    guards(lua).by_slot.borrow_mut().insert(object.id.slot, EnvClone::new(guard));
}

/// Makes an object of what lives in `source`. A Lua-owned one needs its [`root`](Lua::root) next.
pub(crate) fn insert_guarded(
    lua: &mut Lua,
    source: Box<dyn Source>,
    owner: Ownership,
) -> Result<Obj> {
    let (id, name) = source.target();
    let class = meta_of_rust(lua, id, name)?;
    // SAFETY: the class is that of the source's object, and its guard is stored next.
    let object = unsafe { insert(lua, &class, (Home::Guarded, 0), owner) }?;
    let key = pointer_key(&*source);
    store_guard(lua, object, Guard::new(source, &class.name));
    let older = key.and_then(|key| guards(lua).by_pointer.borrow_mut().insert(key, object));
    older.filter(|&it| !lua.is_alive(it)).inspect(|&older| hand_over(lua, older, object));
    Ok(object)
}

/// Passes a released object's charge, and its duty to leave a leftover, to another of its pointer.
fn hand_over(lua: &Lua, from: Obj, to: Obj) {
    move_account(lua, from, to);
    guard_of(lua, to).inspect(|guard| guard.has_lua_state.set(true));
}

/// The object that a pointer has already. It may be waiting for its finalizer, or released.
pub(crate) fn object_of_pointer(lua: &Lua, pointer: &dyn Source) -> Option<Obj> {
    guards(lua).by_pointer.borrow().get(&pointer_key(pointer)?).copied()
}

/// Notes that Lua is about to keep something for an object, which must last as long as its pointer.
/// Runs no script.
#[inline]
pub(crate) fn note_lua_state(lua: &mut Lua, object: Obj) -> Result<()> {
    if !slot_of(lua, object).is_ok_and(|slot| slot.home == Home::Guarded) {
        return note_held_state(lua, object);
    }
    guard_of(lua, object).inspect(|guard| guard.has_lua_state.set(true));
    root_while_shared(lua, object)
}

/// Keeps an object that has Lua state until the host has no clone of its pointer. Runs no script.
pub(crate) fn root_while_shared(lua: &mut Lua, object: Obj) -> Result<()> {
    let is_wanted = guard_of(lua, object).is_some_and(|guard| guard.has_lua_state.get());
    if !is_wanted
        || guards(lua).roots.borrow().contains_key(&object.id.slot)
        || !is_shared_with_host(lua, object)
    {
        return Ok(());
    }
    // Most clones are arguments, and soon gone. If their roots lasted until the end of the cycle,
    // the collector would take that garbage for live data, and wait longer each time.
    if guards(lua).roots.borrow().len() > 2 * guards(lua).roots_kept.get() + 16 {
        unroot_unshared(lua);
    }
    match lua.root(object) {
        Ok(root) => _ = guards(lua).roots.borrow_mut().insert(object.id.slot, root),
        // It is being finalized, and will leave a leftover.
        Err(error) if error.kind() == ErrorKind::Released => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Whether an object is in a counted pointer that the host has a clone of.
pub(in crate::object) fn is_shared_with_host(lua: &Lua, object: Obj) -> bool {
    guard_of(lua, object).is_some_and(|guard| is_shared(&guard))
}

/// Has the `Env` drop its clone of an object's pointer with the object, whoever else has one.
pub(crate) fn disown_pointer(lua: &Lua, object: Obj) {
    guard_of(lua, object).inspect(|guard| guard.is_disowned.set(true));
}

/// Leaves to the collector each object whose pointer the host has dropped. Returns whether any
/// object is in a pointer, and so may be rooted by the next cycle.
pub(crate) fn unroot_unshared(lua: &Lua) -> bool {
    let (all, mut roots) = (guards(lua).by_slot.borrow(), guards(lua).roots.borrow_mut());
    roots.retain(|slot, _| all.get(slot).is_some_and(|it| is_shared(it.guard())));
    let kept = roots.len();
    guards(lua).roots_kept.set(kept);
    // A walk takes time for the map's empty places too.
    roots.shrink_to(2 * kept + 32);
    !guards(lua).by_pointer.borrow().is_empty()
}

/// A clone of the pointer that the object in a slot lives in.
pub(crate) fn pointer_at<P: Source + Clone, T: ?Sized + 'static>(
    lua: &mut Lua,
    at: StackIndex,
) -> Result<P> {
    let class = meta_of_rust(lua, TypeId::of::<T>(), std::any::type_name::<T>())?;
    let object = live_object_at(lua, at, Some(TypeKey::of::<T>()), |_| class.name.clone())?;
    let pointer = guard_of(lua, object).and_then(|guard| guard.source_as::<P>().cloned());
    let pointer = pointer.ok_or_else(|| {
        let wanted = short_name(std::any::type_name::<P>());
        Error::expected(format_args!("a {} that is in an {wanted}", class.name), "one that is not")
    })?;
    // The host may link it to another. Rooted, each link of a chain stays counted, and is freed
    // by itself rather than inside the drop of the link before it.
    note_lua_state(lua, object)?;
    keep_reclaiming(lua);
    Ok(pointer)
}

/// A type's name without its modules.
fn short_name(name: &str) -> String {
    name.split_inclusive('<').filter_map(|part| part.rsplit("::").next()).collect()
}

/// Starts a short access to a live object whose home is `Guarded`. Runs no Lua.
#[inline(never)]
pub(crate) fn guarded_address(lua: &Lua, object: Obj, want: Want) -> Result<Address> {
    let guard = guard_of(lua, object).ok_or_else(|| not_alive(lua, object))?;
    // Only the table and this call have it, so the last borrow has ended. The shortcuts work again.
    if let Some(own) = guard.source_as::<EnvBox>().filter(|_| Rc::strong_count(&guard) == 2) {
        guards(lua).by_slot.borrow_mut().remove(&object.id.slot);
        // SAFETY: the object was boxed before, and nothing borrows it.
        unsafe { object_table(lua).borrow_mut().set_home(object.id, Home::Boxed) };
        return Ok(Address::plain(own.address));
    }
    guard.access(lua, want)
}

/// Refuses a borrow that cannot keep a lock, of an object that needs one.
pub(crate) fn check_unlocked(lua: &Lua, object: Obj) -> Result<()> {
    match guard_of(lua, object) {
        Some(guard) if matches!(guard.source().kind(), SourceKind::Cell | SourceKind::Blocking) => {
            Err(guard.refuse("has a lock, so borrow it as an `ObjRef` or `ObjMut`"))
        }
        Some(guard) if guard.source().is_wide() => {
            Err(guard.refuse("has no fixed size, and so no address"))
        }
        _ => Ok(()),
    }
}

/// The guard of an object, for a borrow that outlasts the call. A boxed object gets one.
pub(super) fn lasting_guard(lua: &mut Lua, object: Obj) -> Result<Rc<Guard>> {
    let (slot, class) = (slot_of(lua, object)?, class_meta(lua, object)?);
    if slot.home == Home::Boxed {
        let address = std::ptr::with_exposed_provenance_mut(slot.target as usize);
        let guard = Guard::new(Box::new(EnvBox { address, free: Cell::new(None) }), &class.name);
        store_guard(lua, object, guard);
        // SAFETY: the guard is stored, and `&mut Lua` rules out any borrow that it does not know of.
        unsafe { object_table(lua).borrow_mut().set_home(object.id, Home::Guarded) };
    }
    guard_of(lua, object).filter(|it| it.source().kind() != SourceKind::Loan).ok_or_else(|| {
        let (name, cause) = (&class.name, "so no borrow of it can outlast a call");
        Error::usage(format!("the host keeps this {name} in its own memory, {cause}"))
    })
}

/// Lets go of the guard of an object whose slot is gone, and closes its account, unless the object
/// leaves a leftover, which stays charged for the object's `size` too. `free` frees the `Env`'s
/// box, if it has one.
///
/// # Safety
/// `free` is the `free_box` of the object's class.
pub(crate) unsafe fn release_guarded(
    lua: &Lua,
    object: Obj,
    size: usize,
    free: Option<unsafe fn(*mut u8)>,
) {
    let all = guards(lua);
    all.roots.borrow_mut().remove(&object.id.slot);
    let Some(mut clone) = all.by_slot.borrow_mut().remove(&object.id.slot) else { return };
    clone.retire();
    let guard = clone.guard();
    guard.source_as::<EnvBox>().inspect(|own| own.free.set(free));
    let may_be_linked = guard.has_lua_state.get() || object_state(lua).closing.get();
    if let Some(key) = pointer_key(guard.source()).filter(|_| may_be_linked) {
        let newest = *all.by_pointer.borrow_mut().entry(key).or_insert(object);
        if newest != object {
            add_to_account(lua, object, size);
            hand_over(lua, object, newest);
        } else if is_in_use(guard) && !guard.is_disowned.get() {
            add_to_account(lua, object, size);
            return keep_leftover(lua, object, clone);
        }
    }
    forget_object(lua, object, guard);
    drop_quietly(lua, clone);
}

/// Removes the last traces of a released object: its account, and its being its pointer's newest.
pub(super) fn forget_object(lua: &Lua, object: Obj, guard: &Guard) {
    let mut by_pointer = guards(lua).by_pointer.borrow_mut();
    if let Some(key) = pointer_key(guard.source())
        && by_pointer.get(&key) == Some(&object)
    {
        by_pointer.remove(&key);
    }
    close_account(lua, object);
}
