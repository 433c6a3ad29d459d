//! Counts the host's memory that scripts are responsible for.
//!
//! The collector must see what it can free: boxed values and Lua-owned objects. Under a memory
//! limit, what scripts store in any other object counts too.
//!
//! Each object has an account of its bytes. The host may free them unseen, so the accounts are
//! measured afresh in each of the collector's cycles, and before a charge is refused.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::place::{object_of, view_of};
use super::{MetaRef, Obj, Ownership};
use crate::error::Result;
use crate::reflect::{Owned, Type};
use crate::vm::{Block, Lua};

#[derive(Clone, Copy, Default)]
struct Account {
    /// In the fields that scripts see.
    stored: usize,
    /// Elsewhere, as the host has said.
    hidden: usize,
}

#[derive(Default)]
pub(super) struct Accounts {
    of_objects: RefCell<FxHashMap<Obj, Account>>,
    /// Whether a script has ever stored anything in a boxed value.
    has_boxes: Cell<bool>,
}

/// What a Lua-owned object takes, with its place in the registry.
pub(super) fn object_size(class: MetaRef) -> usize {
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
        self.make_room_or_recount(bytes.saturating_sub(self.account(object).hidden))?;
        // A finalizer may have ended it.
        self.ownership_of(object)?;
        self.update_account(object, |account| account.hidden = bytes);
        Ok(())
    }

    fn account(&self, object: Obj) -> Account {
        self.objects().accounts.of_objects.borrow().get(&object).copied().unwrap_or_default()
    }

    /// Changes an account, and the `Env`'s total with it.
    fn update_account(&self, object: Obj, change: impl FnOnce(&mut Account)) {
        let mut accounts = self.objects().accounts.of_objects.borrow_mut();
        let account = accounts.entry(object).or_default();
        let sum = |account: &Account| account.stored.saturating_add(account.hidden);
        let before = sum(account);
        change(account);
        self.refund(before.saturating_sub(sum(account)));
        self.count_host_memory(sum(account).saturating_sub(before));
        if sum(account) == 0 {
            accounts.remove(&object);
        }
    }

    /// Counts what a new Lua-owned object holds already. May run finalizers.
    pub(crate) fn open_account(&mut self, object: Obj) -> Result<()> {
        let (class, address) = (self.class_meta(object)?, self.object_address(object, true)?);
        // SAFETY: the object is of this class, and `&mut self` rules out any borrow.
        let (stored, hidden) =
            unsafe { (self.fields_footprint(class, address), class.hidden_size(address)) };
        if stored > 0 || hidden > 0 {
            self.make_room_or_recount(stored.saturating_add(hidden))?;
            self.ownership_of(object)?;
            self.update_account(object, |account| *account = Account { stored, hidden });
        }
        Ok(())
    }

    pub(super) fn close_account(&self, object: Obj) {
        if !self.objects().accounts.of_objects.borrow().is_empty() {
            self.update_account(object, |account| *account = Account::default());
        }
    }

    /// The value or object that an anchored userdata is part of.
    fn payer(&self, mut block: Block) -> (Block, Option<Obj>) {
        while let Some(view) = view_of(block) {
            block = view.parent;
        }
        (block, object_of(block).map(|id| self.handle(id, block.kind())))
    }

    /// Whether what is stored in a part of a userdata counts.
    fn is_metered(&self, part: Block) -> bool {
        let is_collected = |object| matches!(self.ownership_of(object), Ok(Ownership::Lua));
        self.has_memory_limit() || self.payer(part).1.is_none_or(is_collected)
    }

    /// Charges for a value that is about to be stored in a part of a userdata, where it takes
    /// `room`. May run finalizers.
    ///
    /// # Safety
    /// As for [`footprint`](Self::footprint).
    pub(super) unsafe fn pay_for(
        &mut self,
        part: Block,
        room: usize,
        (ty, value): (&Type, *mut u8),
    ) -> Result<()> {
        if !self.is_metered(part) {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let bytes = room.saturating_add(unsafe { self.footprint(ty, value) });
        if bytes == 0 {
            return Ok(());
        }
        self.keep_tidy();
        self.make_room_or_recount(bytes)?;
        match self.payer(part) {
            (_, Some(object)) if self.is_alive(object) => {
                self.update_account(object, |it| it.stored = it.stored.saturating_add(bytes));
            }
            (block, _) => {
                self.objects().accounts.has_boxes.set(true);
                self.change_box_charge(block, |charged| charged.saturating_add(bytes));
            }
        }
        Ok(())
    }

    /// Refunds a value that is about to leave a part of a userdata, as far as that was charged.
    ///
    /// # Safety
    /// As for [`footprint`](Self::footprint).
    pub(super) unsafe fn pay_back(&self, part: Block, room: usize, (ty, value): (&Type, *mut u8)) {
        if !self.is_metered(part) {
            return;
        }
        // SAFETY: the caller's promise.
        let bytes = room.saturating_add(unsafe { self.footprint(ty, value) });
        match self.payer(part) {
            _ if bytes == 0 => {}
            (_, Some(object)) => {
                self.update_account(object, |it| it.stored = it.stored.saturating_sub(bytes));
            }
            (block, None) => self.change_box_charge(block, |charged| charged.saturating_sub(bytes)),
        }
    }

    /// Fails if the bytes do not fit, or if their estimate may have been cut short.
    fn make_room_or_recount(&mut self, bytes: usize) -> Result<()> {
        self.check_time()?;
        self.make_room(bytes).or_else(|_| {
            self.tidy();
            self.make_room(bytes)
        })
    }

    /// Lowers each charge to what is held now, as far as there is time. Returns whether there are any.
    #[cold]
    pub(crate) fn recount(&mut self) -> bool {
        let accounts = &self.objects().accounts;
        let in_time = |bytes| Some(bytes).filter(|_| !self.is_out_of_time());
        if accounts.has_boxes.get() {
            let size =
                |it: &Owned| self.owned_footprint(it).saturating_add(it.ty().layout().size());
            self.recount_boxes(|value| in_time(size(value)));
        }
        let objects: Vec<_> = accounts.of_objects.borrow().keys().copied().collect();
        let has_any = accounts.has_boxes.get() || !objects.is_empty();
        for object in objects {
            let (Ok(class), Ok(address)) =
                (self.class_meta(object), self.object_address(object, true))
            else {
                continue;
            };
            // SAFETY: the object is of this class, and `&mut self` rules out any borrow.
            let stored = unsafe { self.fields_footprint(class, address) };
            if self.is_out_of_time() {
                break;
            }
            self.update_account(object, |account| account.stored = account.stored.min(stored));
        }
        has_any
    }
}
