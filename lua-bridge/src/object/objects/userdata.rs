//! The Lua values of an object: its one userdata, its instance and its attachments.
//!
//! The attachments are a table of the Lua values that live as long as the object, such as those in
//! its `Slot`s and the listeners of its delegates.

use std::alloc::Layout;

use super::access::{handle_of, not_alive, read_record, remembered_class, slot_of};
use super::convert::object_in_userdata;
use super::handle::{Obj, Root};
use super::holds::update_record;
use super::table::{Binding, ObjectId, ObjectSlot, Ownership};
use super::weak_fields::warn_if_stored;
use crate::error::{Error, Result};
use crate::object::guarded::table::note_lua_state;
use crate::object::types::catalog::{HostType, meta_of_handle};
use crate::object::values::views::CHILDREN;
use crate::object::{SELF, object_state, object_table};
use crate::state::finalize_object;
use crate::value::{FromLua, IntoLua, Key, Push};
use crate::vm::{
    Lua, LuaType, Ref, StackIndex, Tag, UserValue, block_at, notice_closing, push_block, push_lazy,
    push_lazy_user_value, push_user_value, report_failure, set_user_value,
};

// A Lua-owned object keeps these in user values, so that the collector sees cycles through them.
// Any other object keeps them in the object table.
// SAFETY: an object's payload is its id, which points to nothing.
const ATTACHMENTS: UserValue = unsafe { UserValue::new(2) };

// SAFETY: an object's payload is its id, which points to nothing.
const INSTANCE: UserValue = unsafe { UserValue::new(3) };

impl Lua {
    /// Holds an object as a script would, which keeps a Lua-owned or shared one alive.
    ///
    /// # Errors
    /// If it is released, or Lua's collector has found it unreachable already.
    pub fn root<T>(&mut self, object: Obj<T>) -> Result<Root<T>> {
        let mut lua = self.guard();
        if !push_userdata(&mut lua, object.cast())? {
            return Err(not_alive(&lua, object));
        }
        Ok(Root { object, userdata: lua.pop_handle()? })
    }
}

/// Pushes what scripts know an object by: its instance, or else its userdata.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn push_object(lua: &mut Lua, object: Obj) -> Result<()> {
    if lua.is_alive(object)
        && lua.push_held_in(object_table, |all| all.get(object.id)?.instance.as_ref())?
    {
        return Ok(());
    }
    push_by_userdata(lua, object)
}

/// The rest of `push_object`, for an object whose record holds no instance. A dead one gets a
/// released userdata of its class.
fn push_by_userdata(lua: &mut Lua, object: Obj) -> Result<()> {
    let slot = lua.next_slot();
    if !push_userdata(lua, object)? {
        let class = remembered_class(lua, object)?;
        push_block(lua, class.kind, Layout::new::<()>(), 0, false)?;
    } else if push_user_value(lua, slot, INSTANCE)? == LuaType::Table {
        lua.replace(slot);
    } else {
        lua.pop(1);
    }
    Ok(())
}

/// Pushes a userdata of a class that stands for no object.
pub(crate) fn push_released(lua: &mut Lua, class: HostType) -> Result<()> {
    let class = meta_of_handle(lua, class)?;
    if !class.is_class() {
        return Err(Error::conversion(format!("{} is no class", class.name)));
    }
    push_block(lua, class.kind, Layout::new::<()>(), 0, false).map(drop)
}

/// Pushes the userdata that an object has now, if it has one.
pub(super) fn push_current_userdata(lua: &mut Lua, object: Obj) -> Result<bool> {
    let slot = lua.next_slot();
    if lua.push_held(|lua| object_state(lua).userdata.get())? {
        lua.raw_get_index(slot, weak_index(object.id))?;
        if object_in_userdata(lua, slot.plus(1)).is_some_and(|(found, _)| found == object) {
            lua.replace(slot);
            return Ok(true);
        }
    }
    lua.pop_from(slot);
    Ok(false)
}

/// Pushes an object's userdata, making one if needed. Returns false if the object is dead, or only
/// waits for its finalizer.
pub(crate) fn push_userdata(lua: &mut Lua, object: Obj) -> Result<bool> {
    let Ok(ObjectSlot { kind, ownership, .. }) = slot_of(lua, object) else { return Ok(false) };
    if push_current_userdata(lua, object)? {
        return Ok(true);
    }
    if ownership == Ownership::Lua && read_record(lua, object, |it| it.userdata)? > 0 {
        // The weak map has dropped it, and its finalizer is queued.
        return Ok(false);
    }
    let (slot, counted) = (lua.next_slot(), ownership != Ownership::Host);
    let user_values = if ownership == Ownership::Lua { INSTANCE } else { CHILDREN }.get();
    // SAFETY: `slot` holds the userdata on the one path that uses the block.
    let block = unsafe {
        push_block(lua, kind, Layout::new::<ObjectId>(), user_values, counted)?.anchored()
    };
    if push_current_userdata(lua, object)? {
        // A finalizer made one during the allocation.
        lua.replace(slot);
        return Ok(true);
    }
    if !lua.is_alive(object) {
        // A finalizer destroyed it, and its place in the weak map may be another's by now.
        lua.pop_from(slot);
        return Ok(false);
    }
    remember_userdata(lua, object.id, slot)?;
    // SAFETY: the block was made for an `ObjectId`, and is of the kind of that object's class.
    unsafe { block.fill(Tag::Object, object.id) }
    if counted {
        update_record(lua, object, |record| record.userdata = record.userdata.saturating_add(1));
    }
    Ok(true)
}

fn remember_userdata(lua: &mut Lua, id: ObjectId, userdata: StackIndex) -> Result<()> {
    let map = push_lazy(lua, |lua| &object_state(lua).userdata, |lua| lua.push_weak_table(false))?;
    lua.push_copy(userdata)?;
    lua.raw_set_index(map, weak_index(id))?;
    lua.pop_from(map);
    Ok(())
}

/// An object's key in the weak map of userdata.
fn weak_index(id: ObjectId) -> i64 {
    i64::from(id.slot) + 1
}

/// `__gc` of an object's userdata.
pub(crate) fn finalize_userdata(lua: &mut Lua) -> Result<usize> {
    notice_closing(lua);
    let found = object_in_userdata(lua, SELF).zip(block_at(lua, SELF));
    let found = found.filter(|(_, block)| block.tag() != Tag::View);
    let Some(((object, _), block)) = found else { return Ok(0) };
    match lua.ownership_of(object) {
        Ok(Ownership::Shared) => {
            // A finalizer may have rescued this userdata, but it holds the object no more.
            block.release();
            update_record(lua, object, |record| {
                // A count that has saturated stays.
                record.userdata -= u16::from(record.userdata != u16::MAX)
            });
        }
        Ok(Ownership::Lua) => {
            // `Deinitialize` needs the object whole. Without memory for that, it still dies.
            let revived = remember_userdata(lua, object.id, SELF);
            report_failure(lua, revived);
            // Without memory or time, the warning is left out.
            lua.finally(|lua| _ = warn_if_stored(lua, object), |lua| finalize_object(lua, object));
        }
        _ => {}
    }
    Ok(0)
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn binding_of<T>(lua: &Lua, object: Obj<T>) -> Result<Option<Binding>> {
    read_record(lua, object, |record| record.binding)
}

/// Changes the binding of an object, if it has one.
pub(crate) fn update_binding(lua: &mut Lua, object: Obj, binding: Binding) {
    update_record(lua, object, |record| record.binding = record.binding.and(Some(binding)));
}

/// Ties a live object to the instance in a slot, or with `None` unties it.
pub(crate) fn set_binding(
    lua: &mut Lua,
    object: Obj,
    new: Option<(Binding, StackIndex)>,
) -> Result<()> {
    let mut lua = lua.guard();
    assert!(new.is_none_or(|(_, at)| lua.type_at(at) == LuaType::Table));
    let (mut instance, userdata) = (None, lua.slot(1));
    if lua.ownership_of(object)? != Ownership::Lua {
        instance = new.map(|(_, at)| lua.make_ref(at)).transpose()?;
    } else if push_userdata(&mut lua, object)? {
        match new {
            Some((_, at)) => note_lua_state(&mut lua, object).and_then(|()| lua.push_copy(at))?,
            None => lua.push_nil()?,
        }
        set_user_value(&mut lua, userdata, INSTANCE);
    }
    let was_bound = binding_of(&lua, object)?.is_some();
    let bound = instance_count(&lua) + usize::from(new.is_some()) - usize::from(was_bound);
    object_table(&lua).borrow_mut().bound = bound;
    update_record(&mut lua, object, |record| {
        (record.binding, record.instance) = (new.map(|it| it.0), instance)
    });
    Ok(())
}

pub(crate) fn instance_count(lua: &Lua) -> usize {
    object_table(lua).borrow().bound
}

/// Pushes the attachments of a live object, making the table if `create` is set.
/// Returns false, and pushes nothing, if there is none.
pub(super) fn push_attachments(lua: &mut Lua, object: Obj, create: bool) -> Result<bool> {
    let slot = lua.next_slot();
    if lua.ownership_of(object)? != Ownership::Lua {
        let push = |lua: &mut Lua| {
            lua.push_held_in(object_table, |all| all.attachments.get(&object.id.slot))
        };
        let found = push(lua)?;
        if found || !create {
            return Ok(found);
        }
        lua.push_table(0, 0)?;
        let table = lua.pop_ref()?;
        // A finalizer may have destroyed the object, or given it a table, meanwhile.
        lua.ownership_of(object)?;
        object_table(lua).borrow_mut().attachments.entry(object.id.slot).or_insert(table);
        return push(lua);
    }
    if !push_userdata(lua, object)? {
        return if create { Err(not_alive(lua, object)) } else { Ok(false) };
    }
    if create {
        let push_new =
            |lua: &mut Lua| note_lua_state(lua, object).and_then(|()| lua.push_table(0, 0));
        push_lazy_user_value(lua, slot, ATTACHMENTS, push_new)?;
    }
    let found = !push_user_value(lua, slot, ATTACHMENTS)?.is_nil();
    Ok(lua.keep_if(found, slot))
}

/// Whether Lua keeps anything for a live object.
pub(crate) fn has_attachments(lua: &mut Lua, object: Obj) -> Result<bool> {
    Ok(binding_of(lua, object)?.is_some() || push_attachments(&mut lua.guard(), object, false)?)
}

/// The instances and attachments of the objects that Lua does not own.
pub(crate) fn hosted_state(lua: &Lua) -> Vec<(Obj, Ref)> {
    let table = object_table(lua).borrow();
    let each = table.iter().flat_map(|(id, kind, record)| {
        let state = record.instance.iter().chain(table.attachments.get(&id.slot));
        state.map(move |held| (handle_of(lua, id, kind), held.clone()))
    });
    each.collect()
}

/// The object, live or not, whose own userdata is in a slot.
pub(crate) fn object_of_userdata(lua: &Lua, at: StackIndex) -> Option<Obj> {
    object_in_userdata(lua, at).map(|(object, _)| object)
}

/// The names under which an object has attachments.
pub(crate) fn attachment_names(lua: &mut Lua, object: Obj) -> Result<Vec<String>> {
    let (mut lua, mut names) = (lua.guard(), Vec::new());
    let attachments = lua.slot(1);
    if push_attachments(&mut lua, object, false)? {
        lua.each_pair(attachments, |lua, key, _| {
            names.extend(lua.bytes_at(key).map(|it| String::from_utf8_lossy(it).into_owned()));
            Ok(())
        })?;
    }
    Ok(names)
}

pub(crate) fn read_attachment<T: FromLua>(
    lua: &mut Lua,
    object: Obj,
    name: &Key,
) -> Result<Option<T>> {
    let mut lua = lua.guard();
    let (attachments, value) = (lua.slot(1), lua.slot(2));
    if !push_attachments(&mut lua, object, false)? {
        return Ok(None);
    }
    name.push_onto(&mut lua)?;
    lua.raw_get_top(attachments)?;
    Option::from_slot(&mut lua, value)
}

pub(crate) fn write_attachment<T: IntoLua>(
    lua: &mut Lua,
    object: Obj,
    name: &Key,
    value: Option<T>,
) -> Result<()> {
    let mut lua = lua.guard();
    let attachments = lua.slot(1);
    if !push_attachments(&mut lua, object, value.is_some())? {
        return Ok(());
    }
    name.push_onto(&mut lua)?;
    value.push_onto(&mut lua)?;
    lua.raw_set(attachments)
}

/// Pushes the table of an object's attachments, as [`push_attachments`] does, for its integer keys.
///
/// # Safety
/// Only the listeners' store calls this. It keeps unrooted pointers to the values there.
#[cfg_attr(optimized, inline(always))]
pub(crate) unsafe fn push_listener_cells(lua: &mut Lua, object: Obj, create: bool) -> Result<bool> {
    push_attachments(lua, object, create)
}
