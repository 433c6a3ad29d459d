//! The birth and death of objects, and the one userdata of each.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ptr;

use super::entries::{Identity, ObjectId, Slot};
use super::quota::object_size;
use super::views::CHILDREN;
use super::{Binding, Home, HostType, MetaRef, Obj, Ownership, Root, SELF};
use crate::error::{Error, Result};
use crate::vm::{Lua, LuaType, StackIndex, Tag};

/// The user values in which a Lua-owned object keeps what others keep in their slot, so that the
/// collector sees cycles through them.
const ATTACHMENTS: u8 = CHILDREN + 1;
const INSTANCE: u8 = CHILDREN + 2;

fn identity(class: MetaRef, home: Home, target: u64) -> Identity {
    let (root, offset) = class.root();
    match home {
        Home::Located => (root.kind, true, target),
        _ => (root.kind, false, target.wrapping_add(offset as u64)),
    }
}

fn weak_index(id: ObjectId) -> i64 {
    i64::from(id.slot) + 1
}

impl Lua {
    fn insert(
        &mut self,
        class: MetaRef,
        home: Home,
        target: u64,
        ownership: Ownership,
    ) -> Result<Obj> {
        if !class.is_class() {
            return Err(Error::usage(format!("{} is not a class", class.name)));
        }
        if self.objects().closing.get() {
            return Err(Error::usage("the Env is closing"));
        }
        let (objects, place) = (self.objects(), (class.kind, home, target));
        let id = objects.entries.borrow_mut().insert(place, ownership, &objects.slots)?;
        if ownership == Ownership::Lua {
            // The allocation of its userdata comes next, and enforces the limit.
            self.count_host_memory(object_size(class));
        }
        Ok(self.handle(id, class.kind))
    }

    /// Moves a value into the registry. A Lua-owned one needs its [`root`](Self::root) next.
    pub(crate) fn insert_boxed<T: 'static>(
        &mut self,
        value: T,
        ownership: Ownership,
    ) -> Result<Obj> {
        let class = self.meta_of::<T>()?;
        // SAFETY: `release` passes the address that `Box::into_raw` gave for this class.
        class.free_box.set(Some(|address| drop(unsafe { Box::<T>::from_raw(address.cast()) })));
        let object = self.insert(class, Home::Boxed, 0, ownership)?;
        let address = Box::into_raw(Box::new(value)).expose_provenance();
        self.objects().entries.borrow_mut().set_target(object.id, address as u64);
        Ok(object)
    }

    /// Registers an object that the host knows by address or id, and says whether it is new.
    ///
    /// # Safety
    /// As for [`Lua::adopt`], if `home` is `Adopted`.
    pub(crate) unsafe fn insert_known(
        &mut self,
        class: MetaRef,
        home: Home,
        target: u64,
        ownership: Ownership,
    ) -> Result<(Obj, bool)> {
        if home == Home::Located && class.def().locator.is_none() {
            return Err(Error::usage(format!(
                "{} has no locator, so it has no objects by id",
                class.name
            )));
        }
        if home == Home::Adopted
            && (target == 0 || !target.is_multiple_of(class.layout.align() as u64))
        {
            return Err(Error::usage(format!(
                "{target:#x} is null, or misaligned for {}",
                class.name
            )));
        }
        if let Some(object) = self.find_known(class, home, target) {
            return Ok((object, false));
        }
        let object = self.insert(class, home, target, ownership).inspect_err(|_| {
            if class.is_class() && home == Home::Adopted && ownership == Ownership::Lua {
                self.delete_adopted(class, std::ptr::with_exposed_provenance_mut(target as usize));
            }
        })?;
        self.objects().entries.borrow_mut().known.insert(identity(class, home, target), object.id);
        Ok((object, true))
    }

    fn find_known(&self, class: MetaRef, home: Home, target: u64) -> Option<Obj> {
        let entries = self.objects().entries.borrow();
        let id = *entries.known.get(&identity(class, home, target))?;
        Some(self.handle(id, entries.slot(id)?.kind))
    }

    /// Finds the object that was adopted at an address, as this class or a relative.
    pub fn find_by_address(&self, class: HostType, address: *const u8) -> Result<Option<Obj>> {
        Ok(self.find_known(self.meta_of_handle(class)?, Home::Adopted, address.addr() as u64))
    }

    /// Finds the object that was exposed under an id, as this class or a relative.
    pub fn find_by_id(&self, class: HostType, id: u64) -> Result<Option<Obj>> {
        Ok(self.find_known(self.meta_of_handle(class)?, Home::Located, id))
    }

    /// The id that an object was exposed under, if it was.
    pub fn id_of<T>(&self, object: Obj<T>) -> Result<Option<u64>> {
        self.slot_of(object).map(|slot| (slot.home == Home::Located).then_some(slot.target))
    }

    /// Who decides when an object dies.
    pub fn ownership_of<T>(&self, object: Obj<T>) -> Result<Ownership> {
        self.slot_of(object).map(|slot| slot.ownership)
    }

    /// Holds an object as a script would, which keeps a Lua-owned or shared one alive.
    ///
    /// # Errors
    /// If it is released, or Lua's collector has found it unreachable already.
    pub fn root<T>(&mut self, object: Obj<T>) -> Result<Root<T>> {
        let mut lua = self.guard();
        if !lua.push_userdata(object.cast())? {
            return Err(lua.not_alive(object.cast()));
        }
        Ok(Root { object, userdata: lua.pop_ref()? })
    }

    /// Pushes what scripts know an object by: its instance, or else its userdata.
    #[inline(always)]
    pub(crate) fn push_object(&mut self, object: Obj) -> Result<()> {
        if self.is_alive(object)
            && self.push_held_in(
                |lua| &lua.objects().entries,
                |all| all.get(object.id)?.instance.as_ref(),
            )?
        {
            return Ok(());
        }
        self.push_unanchored(object)
    }

    fn push_unanchored(&mut self, object: Obj) -> Result<()> {
        let slot = self.next_slot();
        if !self.push_userdata(object)? {
            let class = self.remembered_class(object)?;
            self.push_block(class.kind, Layout::new::<()>(), 0, false)?;
        } else if self.push_user_value(slot, INSTANCE)? == LuaType::Table {
            self.replace(slot);
        } else {
            self.pop(1);
        }
        Ok(())
    }

    /// Pushes the userdata that an object has now, if it has one.
    fn push_current_userdata(&mut self, object: Obj) -> Result<bool> {
        let slot = self.next_slot();
        if self.push_held(|lua| lua.objects().userdata.get())? {
            self.raw_get_index(slot, weak_index(object.id))?;
            if self.object_in_userdata(slot.plus(1)).is_some_and(|(found, _)| found == object) {
                self.replace(slot);
                return Ok(true);
            }
        }
        self.pop_from(slot);
        Ok(false)
    }

    /// Pushes an object's userdata, making one if needed. False if the object is dead or doomed.
    pub(crate) fn push_userdata(&mut self, object: Obj) -> Result<bool> {
        let Ok(Slot { kind, ownership, .. }) = self.slot_of(object) else { return Ok(false) };
        if self.push_current_userdata(object)? {
            return Ok(true);
        }
        if ownership == Ownership::Lua && self.with_entry(object, |it| it.userdata)? > 0 {
            // The weak map has dropped it, and its finalizer is queued.
            return Ok(false);
        }
        let (slot, counted) = (self.next_slot(), ownership != Ownership::Host);
        let user_values = if ownership == Ownership::Lua { INSTANCE } else { CHILDREN };
        let block = self.push_block(kind, Layout::new::<ObjectId>(), user_values, counted)?;
        if self.push_current_userdata(object)? {
            // A finalizer made one during the allocation.
            self.replace(slot);
            return Ok(true);
        }
        if !self.is_alive(object) {
            // A finalizer destroyed it, and its place in the weak map may be another's by now.
            self.pop_from(slot);
            return Ok(false);
        }
        self.remember_userdata(object.id, slot)?;
        // SAFETY: the block was sized for this payload.
        unsafe {
            block.payload::<ObjectId>().write(object.id);
            block.set_tag(Tag::Object);
        }
        if counted {
            self.update_entry(object, |entry| entry.userdata = entry.userdata.saturating_add(1));
        }
        Ok(true)
    }

    fn remember_userdata(&mut self, id: ObjectId, userdata: StackIndex) -> Result<()> {
        if self.objects().userdata.get().is_none() {
            self.push_weak_table(false)?;
            let map = self.pop_ref()?;
            _ = self.objects().userdata.set(map);
        }
        let map = self.next_slot();
        self.push_held(|lua| lua.objects().userdata.get())?;
        self.push_copy(userdata)?;
        self.raw_set_index(map, weak_index(id))?;
        self.pop_from(map);
        Ok(())
    }

    /// Pushes the table that lives as long as a live object, making it if `create` is set.
    /// Returns false, and pushes nothing, if there is none.
    pub(crate) fn push_attachments(&mut self, object: Obj, create: bool) -> Result<bool> {
        let slot = self.next_slot();
        if self.ownership_of(object)? != Ownership::Lua {
            let push = |lua: &mut Lua| {
                lua.push_held_in(
                    |lua| &lua.objects().entries,
                    |all| all.attachments.get(&object.id.slot),
                )
            };
            let found = push(self)?;
            if found || !create {
                return Ok(found);
            }
            self.push_table(0, 0)?;
            let table = self.pop_ref()?;
            // A finalizer may have destroyed the object, or given it a table, meanwhile.
            self.ownership_of(object)?;
            self.objects().entries.borrow_mut().attachments.entry(object.id.slot).or_insert(table);
            return push(self);
        }
        if !self.push_userdata(object)? {
            return if create { Err(self.not_alive(object)) } else { Ok(false) };
        }
        if create && self.push_user_value(slot, ATTACHMENTS)?.is_nil() {
            self.push_table(0, 0)?;
            self.set_user_value(slot, ATTACHMENTS);
        }
        let found = !self.push_user_value(slot, ATTACHMENTS)?.is_nil();
        if found {
            self.keep_top_at(slot)
        } else {
            self.pop_from(slot)
        }
        Ok(found)
    }

    #[inline(always)]
    pub(crate) fn binding_of<T>(&self, object: Obj<T>) -> Result<Option<Binding>> {
        self.with_entry(object, |entry| entry.binding)
    }

    /// Changes the record of an object that stays bound.
    pub(crate) fn update_binding(&mut self, object: Obj, binding: Binding) {
        self.update_entry(object, |entry| entry.binding = entry.binding.and(Some(binding)));
    }

    /// Ties a live object to the instance in a slot, or with `None` unties it.
    pub(crate) fn set_binding(
        &mut self,
        object: Obj,
        new: Option<(Binding, StackIndex)>,
    ) -> Result<()> {
        let mut lua = self.guard();
        let (mut instance, userdata) = (None, lua.slot(1));
        if lua.ownership_of(object)? != Ownership::Lua {
            instance = new.map(|(_, at)| lua.make_ref(at)).transpose()?;
        } else if lua.push_userdata(object)? {
            match new {
                Some((_, at)) => lua.push_copy(at)?,
                None => lua.push_nil()?,
            }
            lua.set_user_value(userdata, INSTANCE);
        }
        let was_bound = lua.binding_of(object)?.is_some();
        let bound = lua.instance_count() + usize::from(new.is_some()) - usize::from(was_bound);
        lua.objects().entries.borrow_mut().bound = bound;
        lua.update_entry(object, |entry| {
            (entry.binding, entry.instance) = (new.map(|it| it.0), instance)
        });
        Ok(())
    }

    pub(crate) fn instance_count(&self) -> usize {
        self.objects().entries.borrow().bound
    }

    /// Every live object, in the order of their slots.
    pub(crate) fn live_objects(&self) -> Vec<Obj> {
        self.objects().entries.borrow().iter().map(|(id, kind, _)| self.handle(id, kind)).collect()
    }

    /// Refuses new objects from now on.
    pub(crate) fn begin_closing(&mut self) {
        self.objects().closing.set(true);
    }

    /// Marks an object as released, then frees what the `Env` owns of it. Runs no script.
    pub(crate) fn release(&mut self, object: Obj) {
        let Ok(class) = self.class_meta(object) else { return };
        let mut entries = self.objects().entries.borrow_mut();
        let Some((slot, _entry)) = entries.remove(object.id) else { return };
        entries.attachments.remove(&object.id.slot);
        if slot.home != Home::Boxed {
            entries.known.remove(&identity(class, slot.home, slot.target));
        }
        drop(entries);
        self.close_account(object);
        let address = ptr::with_exposed_provenance_mut::<u8>(slot.target as usize);
        let is_ours = slot.ownership == Ownership::Lua;
        self.refund(if is_ours { object_size(class) } else { 0 });
        match (slot.home, class.free_box.get()) {
            (Home::Boxed, Some(free)) => {
                // SAFETY: the slot owned this box, and no borrow of it outlives `&mut self`.
                self.drop_quietly(OnDrop(|| unsafe { free(address) }));
            }
            (Home::Adopted, _) if is_ours => self.delete_adopted(class, address),
            _ => {}
        }
    }

    fn delete_adopted(&mut self, class: MetaRef, address: *mut u8) {
        let deleter =
            class.lineage().find_map(|(it, offset)| Some((it.def().deleter.clone()?, offset)));
        if let Some((delete, offset)) = deleter {
            self.drop_quietly(OnDrop(|| delete(address.wrapping_add(offset))));
        }
    }
}

/// Runs a function as its destructor.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// `__gc` of an object's userdata.
pub(super) fn finalize(lua: &mut Lua) -> Result<usize> {
    let (Some((object, _)), Some(block)) = (lua.object_in_userdata(SELF), lua.block_at(SELF))
    else {
        return Ok(0);
    };
    match lua.ownership_of(object) {
        Ok(Ownership::Shared) => {
            // A finalizer may have rescued this userdata, but it holds the object no more.
            block.release();
            lua.update_entry(object, |entry| {
                entry.userdata -= u16::from(entry.userdata != u16::MAX)
            });
        }
        Ok(Ownership::Lua) => {
            // `Deinitialize` needs the object whole. Without memory for that, it still dies.
            let revived = lua.remember_userdata(object.id, SELF);
            lua.report_failure(revived);
            lua.finalize_object(object);
        }
        _ => {}
    }
    Ok(0)
}
