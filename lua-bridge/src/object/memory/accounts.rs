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
use crate::object::object_state;
use crate::object::objects::access::{class_meta, handle_of, object_address};
use crate::object::objects::handle::Obj;
use crate::object::objects::table::Ownership;
use crate::object::types::meta::MetaRef;
use crate::object::values::place::{object_of, view_of};
use crate::reflect::{Owned, ValuePtr};
use crate::state::reclaim;
use crate::vm::{
    Block, Lua, change_box_charge, count_host_memory, has_memory_limit, is_out_of_time,
    keep_reclaiming, make_room, recount_boxes, refund,
};

#[derive(Clone, Copy, Default)]
struct Account {
    /// In the fields that scripts see.
    stored: usize,
    /// Elsewhere, as the host has said.
    hidden: usize,
}

#[derive(Default)]
pub(crate) struct Accounts {
    of_objects: RefCell<FxHashMap<Obj, Account>>,
    /// Whether a script has ever stored anything in a boxed value.
    has_boxes: Cell<bool>,
}

/// What a Lua-owned object takes, with its place in the registry.
pub(crate) fn object_size(class: MetaRef) -> usize {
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
    let (class, address) = (class_meta(lua, object)?, object_address(lua, object, true)?);
    // SAFETY: the object is of this class, and `&mut Lua` rules out any borrow.
    let (stored, hidden) =
        unsafe { (fields_footprint(lua, &class, address), hidden_size(&class, address)) };
    if stored > 0 || hidden > 0 {
        make_room_or_recount(lua, stored.saturating_add(hidden))?;
        lua.ownership_of(object)?;
        update_account(lua, object, |account| *account = Account { stored, hidden });
    }
    Ok(())
}

pub(crate) fn close_account(lua: &Lua, object: Obj) {
    if !object_state(lua).accounts.of_objects.borrow().is_empty() {
        update_account(lua, object, |account| *account = Account::default());
    }
}

/// The value or object that an anchored userdata is part of.
fn payer<'a>(lua: &Lua, mut block: Block<'a>) -> (Block<'a>, Option<Obj>) {
    while let Some(view) = view_of(block) {
        block = view.parent;
    }
    (block, object_of(block).map(|id| handle_of(lua, id, block.kind())))
}

/// Whether what is stored in a part of a userdata counts.
fn is_metered(lua: &Lua, part: Block) -> bool {
    let is_collected = |object| matches!(lua.ownership_of(object), Ok(Ownership::Lua));
    has_memory_limit(lua) || payer(lua, part).1.is_none_or(is_collected)
}

/// Charges for a value that is about to be stored in a part of a userdata, where it takes
/// `room`. May run finalizers.
pub(crate) fn charge_part(lua: &mut Lua, part: Block, room: usize, value: ValuePtr) -> Result<()> {
    if !is_metered(lua, part) {
        return Ok(());
    }
    let bytes = room.saturating_add(footprint(lua, value));
    if bytes == 0 {
        return Ok(());
    }
    keep_reclaiming(lua);
    make_room_or_recount(lua, bytes)?;
    match payer(lua, part) {
        (_, Some(object)) if lua.is_alive(object) => {
            update_account(lua, object, |it| it.stored = it.stored.saturating_add(bytes));
        }
        (block, _) => {
            object_state(lua).accounts.has_boxes.set(true);
            change_box_charge(lua, block, |charged| charged.saturating_add(bytes));
        }
    }
    Ok(())
}

/// Refunds a value that is about to leave a part of a userdata, as far as that was charged.
pub(crate) fn refund_part(lua: &Lua, part: Block, room: usize, value: ValuePtr) {
    if !is_metered(lua, part) {
        return;
    }
    let bytes = room.saturating_add(footprint(lua, value));
    match payer(lua, part) {
        _ if bytes == 0 => {}
        (_, Some(object)) => {
            update_account(lua, object, |it| it.stored = it.stored.saturating_sub(bytes));
        }
        (block, None) => change_box_charge(lua, block, |charged| charged.saturating_sub(bytes)),
    }
}

/// Fails if the bytes do not fit, or if their estimate may have been cut short.
fn make_room_or_recount(lua: &mut Lua, bytes: usize) -> Result<()> {
    lua.check_time()?;
    make_room(lua, bytes).or_else(|_| {
        reclaim(lua);
        make_room(lua, bytes)
    })
}

/// Lowers each charge to what is held now, as far as there is time. Returns whether there are any.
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
        let (Ok(class), Ok(address)) = (class_meta(lua, object), object_address(lua, object, true))
        else {
            continue;
        };
        // SAFETY: the object is of this class, and `&mut Lua` rules out any borrow.
        let stored = unsafe { fields_footprint(lua, &class, address) };
        if is_out_of_time(lua) {
            break;
        }
        update_account(lua, object, |account| account.stored = account.stored.min(stored));
    }
    has_any
}
