//! Gives an object a more derived class, once the host shows that it has one.
//!
//! The slot keeps its address, because views and old instances go on using the offsets of the
//! class that they were made for. If the new class starts elsewhere, or does not derive from the
//! old one, the object gets a *merged* class, which has no members and derives from both.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::access::{class_meta, handle_of, slot_of};
use super::handle::Obj;
use super::holders::holder_of;
use super::lifetime::{add_keys, host_keys, remove_keys};
use super::read_only::forget_read_only_view;
use super::shown::is_freed_by_lua;
use super::table::Home;
use super::ties::tie_of;
use super::userdata::push_current_userdata;
use crate::error::Result;
use crate::object::types::catalog::{HostType, meta_of_handle};
use crate::object::types::meta::{Meta, MetaRef};
use crate::object::types::metatable::create_meta;
use crate::object::{object_state, object_table};
use crate::reflect::{Route, TypeDef};
use crate::vm::{KindId, Lua, change_kind};

/// The merged classes, by the old class, the new one, and the distance between their addresses.
#[derive(Default)]
pub(crate) struct MergedClasses(RefCell<FxHashMap<(KindId, KindId, usize), MetaRef>>);

/// How a class that the host shows an object as fits the one that the object has.
#[derive(PartialEq, Eq)]
pub(crate) enum Fit {
    /// The object is of that class already, or must keep its own.
    Same,
    /// It now is.
    Refined,
    /// No object is of both, so the known one is gone, and its address is another's.
    Stale,
}

/// Makes a live object one of the class `shown` too. May run finalizers.
///
/// # Safety
/// `address` is an object of that class, under which the host has found `object`.
pub(crate) unsafe fn refine(
    lua: &mut Lua,
    object: Obj,
    shown: HostType,
    address: *mut u8,
) -> Result<Fit> {
    let (own, class) = (class_meta(lua, object)?, meta_of_handle(lua, shown)?);
    if own.route_to(class.key).is_some() {
        return Ok(Fit::Same);
    }
    let is_subclass = class.route_to(own.key).is_some();
    if !is_subclass {
        // What Lua frees is surely still there. One that its class deletes must keep that class.
        match (is_freed_by_lua(lua, object)?, share_a_base(&own, &class)) {
            (false, false) => return Ok(Fit::Stale),
            (true, can_merge) if !can_merge || holder_of(lua, object).is_none() => {
                return Ok(Fit::Same);
            }
            _ => {}
        }
    }
    let target = slot_of(lua, object)?.target;
    let class = match address.addr().wrapping_sub(target as usize) {
        0 if is_subclass => class,
        // SAFETY: the two classes lie that far apart in this object.
        distance => unsafe { merged_class(lua, own, class, distance) }?,
    };
    // The tie notes what the collector counts for the object, which went by the old class.
    tie_of(lua, object).map(drop)?;
    if class_meta(lua, object)?.kind != own.kind {
        // SAFETY: a finalizer has only refined the object meanwhile.
        return unsafe { refine(lua, object, shown, address) };
    }
    let mut lua = lua.guard();
    // SAFETY: the target is an object of the new class, in which the old one lies at offset 0.
    unsafe {
        if push_current_userdata(&mut lua, object)? {
            forget_read_only_view(&mut lua)?;
            change_kind(&mut lua, class.kind)?;
        }
        remove_keys(&lua, object);
        object_table(&lua).borrow_mut().set_kind(object.id, class.kind);
        join_doubles(&lua, object, &class, target)?;
        add_keys(&lua, object, &class, (Home::Adopted, target));
    }
    Ok(Fit::Refined)
}

/// Whether one object can be of both classes, though neither derives from the other.
fn share_a_base(a: &Meta, b: &Meta) -> bool {
    let is_unfixed = |route: &Route| route.offset().is_none();
    a.is_merged.get()
        || a.ancestors()
            .any(|(it, to)| is_unfixed(to) && b.route_to(it.key).is_some_and(is_unfixed))
}

/// # Safety
/// The class is given only to objects in which `new` lies `distance` after `old`.
unsafe fn merged_class(
    lua: &mut Lua,
    old: MetaRef,
    new: MetaRef,
    distance: usize,
) -> Result<MetaRef> {
    let key = (old.kind, new.kind, distance);
    if let Some(&merged) = object_state(lua).merged.0.borrow().get(&key) {
        return Ok(merged);
    }
    // The distance may be negative, which no offset can be.
    let to_new = Route::Computed(Rc::new(move |object| object.wrapping_add(distance)));
    let def = TypeDef::raw_class(&*new.name, old.layout);
    // SAFETY: the class has no members, and its objects have both bases where the routes lead.
    let merged = unsafe { create_meta(lua, def, vec![(new, to_new), (old, Route::Offset(0))]) }?;
    merged.is_merged.set(true);
    Ok(*object_state(lua).merged.0.borrow_mut().entry(key).or_insert(merged))
}

/// The host may have shown another base of the same memory as an object of its own. The two stay
/// apart for scripts, but end together.
///
/// # Safety
/// `target` is a live object of `class`.
unsafe fn join_doubles(lua: &Lua, object: Obj, class: &Meta, target: u64) -> Result<()> {
    // SAFETY: the target is of that class.
    for key in unsafe { host_keys(class, Home::Adopted, target) } {
        let table = object_table(lua).borrow();
        let found = table.known.get(&key).and_then(|&id| Some((id, table.slot(id)?.kind)));
        drop(table);
        if let Some((id, kind)) = found {
            let double = handle_of(lua, id, kind);
            tie_of(lua, object)?.parts.insert(double);
            tie_of(lua, double)?.parts.insert(object);
        }
    }
    Ok(())
}
