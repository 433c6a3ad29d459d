//! Counts the host's memory that scripts are responsible for.
//!
//! The collector must see what it can free: boxed values and Lua-owned objects. Under a memory
//! limit, what scripts store in any other object counts too.
//!
//! Each object has an account of its bytes. The host may free them unseen, so the accounts are
//! measured afresh in each of the collector's cycles, and before a charge is refused.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::footprint::{boxed_size, fields_footprint, footprint, hidden_size};
use crate::error::Result;
use crate::object::guarded::locks::Want;
use crate::object::guarded::table::{is_shared_with_host, note_lua_state};
use crate::object::object_state;
use crate::object::objects::access::{class_meta, handle_of, object_address};
use crate::object::objects::handle::Obj;
use crate::object::objects::table::Ownership;
use crate::object::types::meta::Meta;
use crate::object::values::place::{object_of, view_of};
use crate::reflect::{Owned, ValuePtr};
use crate::state::reclaim;
use crate::vm::{
    Block, Lua, change_box_charge, count_host_memory, has_memory_limit, is_out_of_time,
    keep_reclaiming, make_room, recount_boxes, refund,
};

#[derive(Clone, Copy, Default)]
struct Account {
    /// The bytes in the fields that scripts see.
    stored: usize,
    /// The bytes elsewhere, as the host has said.
    hidden: usize,
}

#[derive(Default)]
pub(crate) struct Accounts {
    of_objects: RefCell<FxHashMap<Obj, Account>>,
    /// Whether a script has ever stored anything in a boxed value.
    has_boxes: Cell<bool>,
}

/// The bytes that a Lua-owned object takes, with its share of the object table.
pub(crate) fn object_size(class: &Meta) -> usize {
    const OVERHEAD: usize = 96;
    class.layout.size().saturating_add(OVERHEAD)
}

impl Lua {
    /// Says how many bytes an object holds where scripts cannot see them, as in a hidden buffer.
    /// The collector and the memory limit count them until it dies. This replaces what was said
    /// before, here or by [`TypeDef::heap_size`](crate::TypeDef::heap_size).
    ///
    /// # Errors
    /// If it is released, or the bytes do not fit the limit. Call it before a buffer grows.
    pub fn set_heap_size<T>(&mut self, object: Obj<T>, bytes: usize) -> Result<()> {
        let object = object.erase();
        self.ownership_of(object)?;
        note_lua_state(self, object)?;
        make_room_or_recount(self, bytes.saturating_sub(account_of(self, object).hidden))?;
        // A finalizer may have ended it.
        self.ownership_of(object)?;
        update_account(self, object, |account| account.hidden = bytes);
        Ok(())
    }
}

fn account_of(lua: &Lua, object: Obj) -> Account {
    object_state(lua).accounts.of_objects.borrow().get(&object).copied().unwrap_or_default()
}

/// Changes an account, and the `Env`'s total with it.
fn update_account(lua: &Lua, object: Obj, change: impl FnOnce(&mut Account)) {
    let mut accounts = object_state(lua).accounts.of_objects.borrow_mut();
    let account = accounts.entry(object).or_default();
    let sum = |account: &Account| account.stored.saturating_add(account.hidden);
    let before = sum(account);
    change(account);
    refund(lua, before.saturating_sub(sum(account)));
    count_host_memory(lua, sum(account).saturating_sub(before));
    if sum(account) == 0 {
        accounts.remove(&object);
    }
}

/// Counts what a new Lua-owned object holds already. May run finalizers.
pub(crate) fn open_account(lua: &mut Lua, object: Obj) -> Result<()> {
    let class = class_meta(lua, object)?;
    // An object that the host shares, or has locked, is not Lua's alone, and goes uncounted.
    if is_shared_with_host(lua, object) {
        return Ok(());
    }
    let Ok(address) = object_address(lua, object, Want::Glance) else { return Ok(()) };
    let (at, is_shared) = (address.get(), address.is_shared());
    // SAFETY: the object is of this class. `&mut Lua` and the lock rule out any borrow but to read.
    let (stored, hidden) =
        unsafe { (fields_footprint(lua, &class, at, is_shared), hidden_size(&class, at)) };
    drop(address);
    if stored > 0 || hidden > 0 {
        note_lua_state(lua, object)?;
        make_room_or_recount(lua, stored.saturating_add(hidden))?;
        lua.ownership_of(object)?;
        update_account(lua, object, |account| *account = Account { stored, hidden });
    }
    Ok(())
}

#[inline]
pub(crate) fn close_account(lua: &Lua, object: Obj) {
    if !object_state(lua).accounts.of_objects.borrow().is_empty() {
        update_account(lua, object, |account| *account = Account::default());
    }
}

/// Counts bytes that are there already.
pub(crate) fn add_to_account(lua: &Lua, object: Obj, bytes: usize) {
    update_account(lua, object, |account| account.stored = account.stored.saturating_add(bytes));
}

/// Closes an account, and adds it to that of another object with the same value.
pub(crate) fn move_account(lua: &Lua, from: Obj, to: Obj) {
    let Account { stored, hidden } = account_of(lua, from);
    close_account(lua, from);
    add_to_account(lua, to, stored);
    update_account(lua, to, |account| account.hidden = account.hidden.max(hidden));
}

/// Charges for a value that is about to be stored in a userdata, and for the `own` bytes by which
/// a container grows to hold it. May run finalizers.
pub(crate) fn charge_part(lua: &mut Lua, part: Block, own: usize, value: ValuePtr) -> Result<()> {
    let bytes = cost(lua, part, own, value);
    if bytes > 0 {
        payer(lua, part).1.map_or(Ok(()), |object| note_lua_state(lua, object))?;
        keep_reclaiming(lua);
        make_room_or_recount(lua, bytes)?;
        let is_boxed = change_charge(lua, part, |charged| charged.saturating_add(bytes));
        object_state(lua).accounts.has_boxes.update(|had| had || is_boxed);
    }
    Ok(())
}

/// Undoes [`charge_part`] for a value that is about to leave, as far as that was charged.
pub(crate) fn refund_part(lua: &Lua, part: Block, own: usize, value: ValuePtr) {
    let bytes = cost(lua, part, own, value);
    if bytes > 0 {
        change_charge(lua, part, |charged| charged.saturating_sub(bytes));
    }
}

/// Changes what the payer of a part is charged. Returns false if that is a live object.
fn change_charge(lua: &Lua, part: Block, change: impl FnOnce(usize) -> usize) -> bool {
    let (block, object) = payer(lua, part);
    let object = object.filter(|&it| lua.is_alive(it));
    match object {
        Some(object) => update_account(lua, object, |it| it.stored = change(it.stored)),
        None => change_box_charge(lua, block, change),
    }
    object.is_none()
}

/// The userdata that owns the memory of a part, and its object unless it is a boxed value.
fn payer<'a>(lua: &Lua, mut part: Block<'a>) -> (Block<'a>, Option<Obj>) {
    while let Some(view) = view_of(part) {
        part = view.parent;
    }
    (part, object_of(part).map(|id| handle_of(lua, id, part.kind())))
}

/// The bytes that count for a value in a userdata, where it has `own` bytes of storage to itself.
fn cost(lua: &Lua, part: Block, own: usize, value: ValuePtr) -> usize {
    let is_collected = |object| matches!(lua.ownership_of(object), Ok(Ownership::Lua));
    let counts = has_memory_limit(lua) || payer(lua, part).1.is_none_or(is_collected);
    if counts { own.saturating_add(footprint(lua, value)) } else { 0 }
}

/// Fails if the bytes do not fit the limit. Out of time it fails too: they may be undercounted.
fn make_room_or_recount(lua: &mut Lua, bytes: usize) -> Result<()> {
    lua.check_time()?;
    make_room(lua, bytes).or_else(|_| {
        reclaim(lua);
        make_room(lua, bytes)
    })
}

/// Lowers each charge to what is held now, as far as there is time. Returns whether anything
/// is charged.
#[cold]
pub(crate) fn recount(lua: &mut Lua) -> bool {
    let accounts = &object_state(lua).accounts;
    let in_time = |bytes| Some(bytes).filter(|_| !is_out_of_time(lua));
    if accounts.has_boxes.get() {
        recount_boxes(lua, |owned: &Owned| in_time(boxed_size(lua, owned.value())));
    }
    let objects: Vec<_> = accounts.of_objects.borrow().keys().copied().collect();
    let has_any = accounts.has_boxes.get() || !objects.is_empty();
    for object in objects {
        let Ok(class) = class_meta(lua, object) else { continue };
        let Ok(address) = object_address(lua, object, Want::Glance) else { continue };
        // SAFETY: the object is of this class, and `&mut Lua` and the lock allow only readers.
        let stored = unsafe { fields_footprint(lua, &class, address.get(), address.is_shared()) };
        if is_out_of_time(lua) {
            break;
        }
        update_account(lua, object, |account| account.stored = account.stored.min(stored));
    }
    has_any
}
