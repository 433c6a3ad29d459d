//! Makes the host's arrays, maps and sets act like tables.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::map_walk::{next_key, push_walk};
use super::parts::hash_value;
use super::place::{Step, address_of_block, view_of, writable_address};
use super::push::push_value;
use super::read::read_owned;
use super::text::value_to_string;
use super::views::{
    Name, Place, assign_place, detach_view, push_hashed_name, push_place, value_for_place,
};
use crate::error::{Error, ErrorKind, Result};
use crate::object::memory::accounts::{charge_part, refund_part};
use crate::object::memory::footprint::entry_size;
use crate::object::types::meta::{MetaRef, anchored_block};
use crate::object::{KEY, SELF, VALUE};
use crate::reflect::{ArrayAccess, KeyIdentity, Kind, Map, Owned, Type, ValuePtr};
use crate::value::{FromLua, Push, exact_integer, show_key};
use crate::vm::{At, Block, Lua, LuaType, StackIndex, c_function, push_closure};

pub(crate) fn fill_container_metatable(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    lua.set_function(metatable, "__index", c_function(index), &[])?;
    lua.set_function(metatable, "__newindex", c_function(new_index), &[])?;
    lua.set_function(metatable, "__len", c_function(length), &[])?;
    lua.set_function(metatable, "__pairs", c_function(pairs), &[])?;
    lua.set_function(metatable, "__tostring", c_function(value_to_string), &[])
}

/// The container that a metamethod was called on.
#[derive(Clone, Copy)]
struct This {
    block: Block<'static>,
    meta: MetaRef,
}

enum Form<'a> {
    Array(&'a Type, &'a dyn ArrayAccess),
    Map(&'a Type, Option<&'a Type>, &'a Map),
}

impl This {
    /// Runs `body` on the container in the first slot, and names it in errors.
    fn run(
        lua: &mut Lua,
        body: impl FnOnce(&mut Lua, This, Form) -> Result<usize>,
    ) -> Result<usize> {
        // SAFETY: no body replaces the first slot.
        let Some((block, meta)) = (unsafe { anchored_block(lua, SELF) }) else {
            return Err(lua.mismatch("container", SELF));
        };
        let form = match meta.value_type.as_ref().map(Type::kind) {
            Some(Kind::Array(element, access)) => Form::Array(element, &***access),
            Some(Kind::Map(key, value, access)) => Form::Map(key, value.as_ref(), access),
            _ => return Err(lua.mismatch("container", SELF)),
        };
        let this = This { block, meta };
        body(lua, this, form).map_err(|error| error.context(this.label()))
    }

    /// The property that this is a view of, or else its type.
    #[cold]
    fn label(self) -> String {
        match view_of(self.block).map(|view| view.step) {
            Some(Step::Field(prop)) => prop.label.clone(),
            _ => self.meta.name.clone(),
        }
    }

    /// The container itself.
    ///
    /// # Safety
    /// No Lua runs while the result is in use.
    unsafe fn value(&self, lua: &mut Lua) -> Result<ValuePtr<'_>> {
        // SAFETY: the block stands for a value of its type, which stays put until Lua runs.
        Ok(unsafe { ValuePtr::new(self.meta.ty()?, address_of_block(lua, self.block)?) })
    }

    fn len(self, lua: &mut Lua) -> Result<usize> {
        // SAFETY: only the length is read.
        unsafe { self.value(lua) }.map(ValuePtr::len)
    }

    /// The place of an element. Its key among the views is at [`KEY`]: Lua takes 1.0 for 1.
    fn element(self, index: usize) -> Place {
        Place {
            parent: self.block,
            parent_at: SELF,
            step: Step::Index(index),
            name: Name::Exact(KEY),
        }
    }

    /// The place of a map's value. If that has views, this pushes its name.
    fn entry(self, lua: &mut Lua, map: &Map, key: &Owned, has_views: bool) -> Result<Place> {
        let name = if has_views { self.push_name(lua, map, key)? } else { Name::Exact(KEY) };
        Ok(Place { parent: self.block, parent_at: SELF, step: Step::Probe(key.as_ptr()), name })
    }

    /// A string or an integer is its own name, in its usual form, since an enum has two.
    fn push_name(self, lua: &mut Lua, map: &Map, key: &Owned) -> Result<Name> {
        if !key.value().ty().has_views() {
            push_value(lua, key.value(), false)?;
            let slot = lua.top();
            if lua.type_at(slot) == LuaType::String || lua.integer_at(slot).is_some() {
                return Ok(Name::Exact(slot));
            }
        }
        // SAFETY: the address is of this map, and the key it gives is copied before anything runs.
        let usual = unsafe {
            match (map.identify)(address_of_block(lua, self.block)?, key.as_ptr()) {
                KeyIdentity::Hash(hash) => return push_hashed_name(lua, hash),
                KeyIdentity::Key(usual) => {
                    ValuePtr::new(key.value().ty(), usual.cast_mut()).copy()?
                }
            }
        };
        let mut hasher = FxHasher::default();
        hash_value(lua, usual.value(), &mut hasher)?;
        push_hashed_name(lua, hasher.finish())
    }

    fn contains(self, lua: &mut Lua, access: &Map, key: &Owned) -> Result<bool> {
        let address = address_of_block(lua, self.block)?;
        // SAFETY: the address is of this map, and the key was read as its key type.
        Ok(unsafe { access.find(address, key.as_ptr()) }.is_some())
    }

    /// Pushes what the container has under the key at [`KEY`].
    fn push_part(self, lua: &mut Lua, form: Form) -> Result<()> {
        match form {
            Form::Array(element, _) => {
                match position(lua).and_then(|index| usize::try_from(index.checked_sub(1)?).ok()) {
                    Some(index) => push_place(lua, self.element(index), element),
                    None => address_of_block(lua, self.block).and_then(|_| lua.push_nil()),
                }
            }
            Form::Map(key_type, value_type, access) => match possible_key(lua, key_type)? {
                Some(key) => self.push_entry(lua, &key, value_type, access),
                None => address_of_block(lua, self.block).and_then(|_| lua.push_nil()),
            },
        }
    }

    /// Pushes what the map or set has under a key of its key type, perhaps above other values.
    fn push_entry(
        self,
        lua: &mut Lua,
        key: &Owned,
        value_type: Option<&Type>,
        access: &Map,
    ) -> Result<()> {
        let Some(ty) = value_type else {
            return self.contains(lua, access, key)?.then_some(true).push_onto(lua);
        };
        let place = self.entry(lua, access, key, ty.has_views())?;
        push_place(lua, place, ty)
    }

    fn write_element(self, lua: &mut Lua, element: &Type, access: &dyn ArrayAccess) -> Result<()> {
        // A key that is no integer is as far outside the array as a negative one.
        let (index, len) = (position(lua).unwrap_or(-1), self.len(lua)?);
        let (last, removes) = (len as i64, lua.is_nil_at(VALUE) && access.is_resizable());
        let place = self.element((index as usize).wrapping_sub(1));
        let room = element.layout().size().max(1);
        let changed = || Error::usage("the array changed during the assignment");
        if removes && (index == last + 1 || (index == 0 && last == 0)) {
            // `table.remove` does this past the end, where a table has nothing either.
            Ok(())
        } else if removes && index == last {
            writable_address(lua, self.block)?;
            detach_view(lua, place)?;
            (self.len(lua)? == len).then_some(()).ok_or_else(changed)?;
            // SAFETY: the array is resizable, and still has that element.
            unsafe {
                let array = address_of_block(lua, self.block)?;
                refund_part(
                    lua,
                    self.block,
                    room,
                    ValuePtr::new(element, access.element(array, len - 1)),
                );
                access.pop(array);
            }
            Ok(())
        } else if index == last + 1 && access.is_resizable() {
            let new = value_for_place(lua, (place, room), element, VALUE)?;
            detach_view(lua, place)?;
            (self.len(lua)? == len).then_some(()).ok_or_else(changed)?;
            // SAFETY: the array is resizable, and the value is of its element type.
            unsafe { access.push(address_of_block(lua, self.block)?, new.as_ptr()) }
        } else if (1..=last).contains(&index) {
            assign_place(lua, place, element, VALUE)
        } else {
            Err(Error::conversion(format!(
                "the index is out of range: the array has {len} elements"
            )))
        }
    }

    fn write_entry(
        self,
        lua: &mut Lua,
        key_type: &Type,
        ty: Option<&Type>,
        access: &Map,
    ) -> Result<()> {
        writable_address(lua, self.block)?;
        let removes =
            if ty.is_some() { lua.is_nil_at(VALUE) } else { !bool::from_slot(lua, VALUE)? };
        let key = match removes {
            true => possible_key(lua, key_type)?,
            false => Some(read_owned(lua, key_type, KEY).map_err(|error| error.context("key"))?),
        };
        let Some(key) = key else { return Ok(()) };
        let place = self.entry(lua, access, &key, ty.is_some_and(Type::has_views))?;
        let new = match ty.filter(|_| !removes) {
            Some(ty) if self.contains(lua, access, &key)? => {
                return assign_place(lua, place, ty, VALUE);
            }
            Some(ty) => Some(value_for_place(lua, (place, 0), ty, VALUE)?),
            None => None,
        };
        let room = entry_size(key_type, ty);
        if !removes {
            charge_part(lua, self.block, room, key.value())?;
        }
        if ty.is_some_and(Type::has_views) {
            detach_view(lua, place)?;
        }
        let map = address_of_block(lua, self.block)?;
        // SAFETY: the key and the value are of the map's types, and nothing runs from here on.
        unsafe {
            if let Some(old) = access.find(map, key.as_ptr()) {
                refund_part(lua, self.block, room, key.value());
                ty.inspect(|ty| refund_part(lua, self.block, 0, ValuePtr::new(ty, old)));
                access.remove(map, key.as_ptr());
            }
            if !removes {
                let value = new.as_ref().map_or(std::ptr::null(), |it| it.as_ptr());
                access.insert(map, key.as_ptr(), value)?;
            }
        }
        Ok(())
    }
}

/// The integer at [`KEY`], if it is one.
fn position(lua: &mut Lua) -> Option<i64> {
    (lua.type_at(KEY) == LuaType::Number).then(|| exact_integer(lua, KEY, "an index").ok())?
}

/// Converts the key at [`KEY`]. One that does not fit is simply not in the map, as with a table.
fn possible_key(lua: &mut Lua, ty: &Type) -> Result<Option<Owned>> {
    match read_owned(&mut lua.guard(), ty, KEY) {
        Err(error) if matches!(error.kind(), ErrorKind::Conversion | ErrorKind::Unknown) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn index(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, form| this.push_part(lua, form).map(|()| 1))
}

fn new_index(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, form| {
        let outcome = match form {
            Form::Array(element, access) => this.write_element(lua, element, access),
            Form::Map(key, value, access) => this.write_entry(lua, key, value, access),
        };
        outcome.map(|()| 0).map_err(|error| error.in_element(show_key(lua, KEY)))
    })
}

fn length(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, _| this.len(lua)?.push_onto(lua).map(|()| 1))
}

fn pairs(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, form| {
        if let Form::Map(..) = form {
            // SAFETY: `push_walk` is done with the map before it allocates.
            let map = unsafe { this.value(lua) }?;
            push_walk(lua, map)?;
            push_closure(lua, c_function(next_entry), &[lua.top().into(), SELF.into()])?;
        } else {
            lua.push_function(c_function(next_element))?;
        }
        lua.push_copy(SELF).map(|()| 2)
    })
}

fn next_element(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, form| {
        let next = position(lua).unwrap_or(0).saturating_add(1);
        if next > this.len(lua)? as i64 {
            return Ok(0);
        }
        lua.truncate(1);
        lua.push_integer(next)?;
        this.push_part(lua, form)?;
        lua.keep_top_at(VALUE);
        Ok(2)
    })
}

/// The upvalues are the anchor of a walk, and its map.
fn next_entry(lua: &mut Lua) -> Result<usize> {
    lua.truncate(0);
    lua.push_copy(At::Upvalue(2))?;
    This::run(lua, |lua, this, form| {
        let Form::Map(_, value_type, access) = form else { return Ok(0) };
        // SAFETY: `pairs` gave this closure both the walk and its map.
        while let Some(key) = unsafe { next_key(lua) }? {
            lua.check_time()?;
            lua.truncate(SELF.get());
            push_value(lua, key.value(), false)?;
            this.push_entry(lua, &key, value_type, access)?;
            lua.keep_top_at(VALUE);
            if !lua.is_nil_at(KEY) && !lua.is_nil_at(VALUE) {
                return Ok(2);
            }
        }
        Ok(0)
    })
}
