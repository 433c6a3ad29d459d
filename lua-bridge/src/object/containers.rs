//! Makes the host's arrays, maps and sets act like tables.

#![allow(unsafe_code)]

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::place::Step;
use super::views::{Name, Place};
use super::{KEY, MetaRef, SELF, VALUE};
use crate::error::{Error, ErrorKind, Result};
use crate::reflect::{ArrayAccess, KeyIdentity, Kind, Map, Owned, Type};
use crate::value::{FromLua, IntoLua};
use crate::vm::{At, Block, Lua, LuaType, StackIndex, entry};

pub(super) fn fill_metatable(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    lua.set_entry(metatable, "__index", entry(index), &[])?;
    lua.set_entry(metatable, "__newindex", entry(new_index), &[])?;
    lua.set_entry(metatable, "__len", entry(length), &[])?;
    lua.set_entry(metatable, "__pairs", entry(pairs), &[])?;
    lua.set_entry(metatable, "__tostring", entry(Lua::value_to_string), &[])
}

/// The container that a metamethod was called on.
#[derive(Clone, Copy)]
struct This {
    block: Block,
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
        let Some((block, meta)) = lua.typed_block(SELF) else {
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
        match super::place::view_of(self.block).map(|view| view.step) {
            Some(Step::Field(prop)) => prop.label.clone(),
            _ => self.meta.name.clone(),
        }
    }

    fn len(self, lua: &mut Lua, form: &Form) -> Result<usize> {
        let address = lua.address_of_block(self.block)?;
        // SAFETY: the address is of this container, and nothing has run since.
        Ok(unsafe {
            match form {
                Form::Array(_, access) => access.len(address),
                Form::Map(_, _, access) => access.len(address),
            }
        })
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
        if !key.ty().has_views() {
            lua.push_owned(key, false)?;
            let slot = lua.top();
            if lua.type_at(slot) == LuaType::String || lua.integer_at(slot).is_some() {
                return Ok(Name::Exact(slot));
            }
        }
        // SAFETY: the address is of this map, and the key it gives is copied before anything runs.
        let hash = unsafe {
            match map.identify(lua.address_of_block(self.block)?, key.as_ptr()) {
                KeyIdentity::Hash(hash) => hash,
                KeyIdentity::Key(usual) => {
                    let (usual, mut hasher) =
                        (Owned::copy_of(key.ty(), usual)?, FxHasher::default());
                    lua.hash_value(usual.ty(), usual.as_ptr(), &mut hasher)?;
                    hasher.finish()
                }
            }
        };
        lua.push_hashed_name(hash)
    }

    fn contains(self, lua: &mut Lua, access: &Map, key: &Owned) -> Result<bool> {
        let address = lua.address_of_block(self.block)?;
        // SAFETY: the address is of this map, and the key was read as its key type.
        Ok(unsafe { access.find(address, key.as_ptr()) }.is_some())
    }

    /// Pushes what the container has under the key at [`KEY`].
    fn push_part(self, lua: &mut Lua, form: Form) -> Result<()> {
        match form {
            Form::Array(element, _) => {
                match position(lua).and_then(|index| usize::try_from(index.checked_sub(1)?).ok()) {
                    Some(index) => lua.push_place(self.element(index), element),
                    None => lua.address_of_block(self.block).and_then(|_| lua.push_nil()),
                }
            }
            Form::Map(key_type, value_type, access) => match possible_key(lua, key_type)? {
                Some(key) => self.push_entry(lua, &key, value_type, access),
                None => lua.address_of_block(self.block).and_then(|_| lua.push_nil()),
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
        lua.push_place(place, ty)
    }

    fn write_element(self, lua: &mut Lua, element: &Type, access: &dyn ArrayAccess) -> Result<()> {
        let form = Form::Array(element, access);
        // A key that is no integer is as far outside the array as a negative one.
        let (index, len) = (position(lua).unwrap_or(-1), self.len(lua, &form)?);
        let (last, removes) = (len as i64, lua.is_nil_at(VALUE) && access.is_resizable());
        let place = self.element((index as usize).wrapping_sub(1));
        let room = element.layout().size().max(1);
        let changed = || Error::usage("the array changed during the assignment");
        if removes && (index == last + 1 || (index == 0 && last == 0)) {
            // `table.remove` does this past the end, where a table has nothing either.
            Ok(())
        } else if removes && index == last {
            lua.writable_address(self.block)?;
            lua.detach_view(place)?;
            (self.len(lua, &form)? == len).then_some(()).ok_or_else(changed)?;
            // SAFETY: the array is resizable, and still has that element.
            unsafe {
                let array = lua.address_of_block(self.block)?;
                lua.pay_back(self.block, room, (element, access.element(array, len - 1)));
                access.pop(array);
            }
            Ok(())
        } else if index == last + 1 && access.is_resizable() {
            let new = lua.value_for_place((place, room), element, VALUE)?;
            lua.detach_view(place)?;
            (self.len(lua, &form)? == len).then_some(()).ok_or_else(changed)?;
            // SAFETY: the array is resizable, and the value is of its element type.
            unsafe { access.push(lua.address_of_block(self.block)?, new.as_ptr()) }
        } else if (1..=last).contains(&index) {
            lua.assign_place(place, element, VALUE)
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
        lua.writable_address(self.block)?;
        let removes =
            if ty.is_some() { lua.is_nil_at(VALUE) } else { !bool::from_slot(lua, VALUE)? };
        let key = match removes {
            true => possible_key(lua, key_type)?,
            false => Some(lua.read_owned(key_type, KEY).map_err(|error| error.context("key"))?),
        };
        let Some(key) = key else { return Ok(()) };
        let place = self.entry(lua, access, &key, ty.is_some_and(Type::has_views))?;
        let new = match ty.filter(|_| !removes) {
            Some(ty) if self.contains(lua, access, &key)? => {
                return lua.assign_place(place, ty, VALUE);
            }
            Some(ty) => Some(lua.value_for_place((place, 0), ty, VALUE)?),
            None => None,
        };
        let room = super::footprint::entry_size(key_type, ty);
        if !removes {
            // SAFETY: the key is private.
            unsafe { lua.pay_for(self.block, room, (key_type, key.as_ptr())) }?;
        }
        if ty.is_some_and(Type::has_views) {
            lua.detach_view(place)?;
        }
        let map = lua.address_of_block(self.block)?;
        // SAFETY: the key and the value are of the map's types, and nothing runs from here on.
        unsafe {
            if let Some(old) = access.find(map, key.as_ptr()) {
                lua.pay_back(self.block, room, (key_type, key.as_ptr()));
                ty.inspect(|ty| lua.pay_back(self.block, 0, (ty, old)));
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
    (lua.type_at(KEY) == LuaType::Number).then(|| lua.exact_integer(KEY, "an index").ok())?
}

/// Converts the key at [`KEY`]. One that does not fit is simply not in the map, as with a table.
fn possible_key(lua: &mut Lua, ty: &Type) -> Result<Option<Owned>> {
    match lua.guard().read_owned(ty, KEY) {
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
        outcome.map(|()| 0).map_err(|error| error.in_element(lua.show_key(KEY)))
    })
}

fn length(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, form| this.len(lua, &form)?.push_onto(lua).map(|()| 1))
}

fn pairs(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, form| {
        if let Form::Map(key_type, _, access) = form {
            // SAFETY: the form is this container's.
            unsafe { lua.push_walk(this.block, (key_type, access)) }?;
            lua.push_closure(entry(next_entry), &[lua.top().into(), SELF.into()])?;
        } else {
            lua.push_entry(entry(next_element))?;
        }
        lua.push_copy(SELF).map(|()| 2)
    })
}

fn next_element(lua: &mut Lua) -> Result<usize> {
    This::run(lua, |lua, this, form| {
        let next = position(lua).unwrap_or(0).saturating_add(1);
        if next > this.len(lua, &form)? as i64 {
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
        let Form::Map(key_type, value_type, access) = form else { return Ok(0) };
        // SAFETY: `pairs` gave this closure both the walk and its map.
        while let Some(key) = unsafe { lua.next_key((key_type, access)) }? {
            lua.check_time()?;
            lua.truncate(SELF.get());
            lua.push_owned(&key, false)?;
            this.push_entry(lua, &key, value_type, access)?;
            lua.keep_top_at(VALUE);
            if !lua.is_nil_at(KEY) && !lua.is_nil_at(VALUE) {
                return Ok(2);
            }
        }
        Ok(0)
    })
}
