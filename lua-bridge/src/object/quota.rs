//! Counts what scripts store in the host's strings and containers against the memory limit.
//!
//! Each object has an account of the bytes that scripts added to it. The host may free them
//! unseen, so the accounts are measured afresh before a charge is refused.

#![allow(unsafe_code)]

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::place::view_of;
use super::{Obj, entries::ObjectId};
use crate::error::Result;
use crate::reflect::{Kind, Owned, Type};
use crate::vm::{Block, Lua, Tag};

#[derive(Default)]
pub(super) struct Accounts(RefCell<FxHashMap<Obj, usize>>);

/// What a map takes for an entry, beyond its key and value.
const ENTRY_OVERHEAD: usize = 8;

/// The room that one entry takes in a map's own storage.
pub(super) fn entry_size(key: &Type, value: Option<&Type>) -> usize {
    key.layout().size() + value.map_or(0, |ty| ty.layout().size()) + ENTRY_OVERHEAD
}

impl Lua {
    /// About how many bytes a value holds outside itself; 0 if there is no limit. Runs no Lua.
    ///
    /// # Safety
    /// `value` is null or a value of `ty`, and nothing borrows it.
    pub(super) unsafe fn footprint(&self, ty: &Type, value: *mut u8) -> usize {
        if !self.has_memory_limit() || !ty.storage().needs_destroy() {
            return 0;
        }
        // SAFETY: the caller's promise covers the parts too.
        unsafe {
            match ty.kind() {
                _ if value.is_null() => 0,
                Kind::Optional(inner, access) => (access.get)(value).map_or(0, |value| {
                    usize::from(access.is_box) * inner.layout().size()
                        + self.footprint(inner, value)
                }),
                Kind::Array(element, access) => {
                    let len = access.len(value);
                    let own =
                        if access.is_resizable() { element.layout().size().max(1) } else { 0 };
                    let walked = if element.storage().needs_destroy() { len } else { 0 };
                    let parts =
                        (0..walked).map(|at| self.footprint(element, access.element(value, at)));
                    len * own + parts.sum::<usize>()
                }
                Kind::Map(key_type, value_type, access) => {
                    let mut keys = Vec::new();
                    access.each_key(value, &mut |key| keys.push(key));
                    let size = |&key: &*const u8| {
                        let part = value_type.as_ref().zip(access.find(value, key));
                        entry_size(key_type, value_type.as_ref())
                            + self.footprint(key_type, key.cast_mut())
                            + part.map_or(0, |(ty, part)| self.footprint(ty, part))
                    };
                    keys.iter().map(size).sum()
                }
                Kind::Struct => {
                    self.known_meta(ty.key()).map_or(0, |meta| self.fields_footprint(meta, value))
                }
                _ => ty.storage().heap_size(value),
            }
        }
    }

    /// # Safety
    /// `value` is a struct or object of the type of `meta`, and nothing borrows it.
    unsafe fn fields_footprint(&self, meta: super::MetaRef, value: *mut u8) -> usize {
        let mut total = 0;
        for (declarer, offset) in meta.lineage() {
            for member in declarer.own_members.borrow().values() {
                if let Some((ty, location)) = member.stored() {
                    // SAFETY: the caller's promise; the declaring type starts at this offset.
                    total += unsafe { self.footprint(ty, location.within(value.add(offset))) };
                }
            }
        }
        total
    }

    pub(super) fn owned_footprint(&self, value: &Owned) -> usize {
        // SAFETY: the value is private.
        unsafe { self.footprint(value.ty(), value.as_ptr()) }
    }

    /// The value or object that an anchored userdata is part of.
    fn payer(&self, mut block: Block) -> (Block, Option<Obj>) {
        while let Some(view) = view_of(block) {
            block = view.parent;
        }
        // SAFETY: the tag says what the payload is.
        let id =
            (block.tag() == Tag::Object).then(|| unsafe { block.payload::<ObjectId>().read() });
        (block, id.map(|id| self.handle(id, block.kind())))
    }

    /// Charges for bytes that are about to be stored in a part of a userdata. May run finalizers.
    pub(super) fn pay_for(&mut self, part: Block, bytes: usize) -> Result<()> {
        if bytes == 0 || !self.has_memory_limit() {
            return Ok(());
        }
        if self.charge(bytes).is_err() {
            self.measure_accounts();
            self.charge(bytes)?;
        }
        match self.payer(part) {
            (_, Some(object)) if self.is_alive(object) => {
                *self.objects().accounts.0.borrow_mut().entry(object).or_default() += bytes;
            }
            (block, _) if self.change_box_charge(block, |charged| charged + bytes).is_some() => {}
            _ => self.refund(bytes),
        }
        Ok(())
    }

    /// Refunds bytes that have left a part of a userdata, as far as they were charged.
    pub(super) fn pay_back(&self, part: Block, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let charged = match self.payer(part) {
            (_, Some(object)) => (self.objects().accounts.0.borrow_mut().get_mut(&object))
                .map(|account| std::mem::replace(account, account.saturating_sub(bytes))),
            (block, None) => self.change_box_charge(block, |charged| charged.saturating_sub(bytes)),
        };
        self.refund(charged.unwrap_or(0).min(bytes));
    }

    pub(super) fn close_account(&self, object: Obj) {
        let mut accounts = self.objects().accounts.0.borrow_mut();
        if !accounts.is_empty() {
            self.refund(accounts.remove(&object).unwrap_or(0));
        }
    }

    #[cold]
    fn measure_accounts(&mut self) {
        for (&object, account) in self.objects().accounts.0.borrow_mut().iter_mut() {
            if let (Ok(class), Ok(address)) =
                (self.class_meta(object), self.object_address(object, true))
            {
                // SAFETY: the object is of this class, and `&mut self` rules out any borrow.
                let held = unsafe { self.fields_footprint(class, address) }.min(*account);
                self.refund(std::mem::replace(account, held) - held);
            }
        }
    }
}
