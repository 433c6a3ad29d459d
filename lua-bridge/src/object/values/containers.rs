//! Makes the host's arrays, maps and sets act like tables.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::map_walk::{next_key, push_walk};
use super::parts::hash_value;
use super::place::{Step, View, address_of_block, check_writable, view_of, writable_address};
use super::push::push_value;
use super::read::read_owned;
use super::text::value_to_string;
use super::views::{Name, Place};
use crate::error::{Error, ErrorKind, Result};
use crate::object::memory::accounts::{charge_part, refund_part};
use crate::object::objects::weak_fields::{holder_of, note_stored};
use crate::object::types::meta::anchored_block;
use crate::object::{KEY, SELF, VALUE};
use crate::reflect::{Array, KeyIdentity, Kind, Map, Owned, Type, ValuePtr};
use crate::value::{FromLua, Push, exact_integer, show_key};
use crate::vm::{At, Block, Lua, LuaType, StackIndex, c_function, push_closure};

pub(crate) fn fill_container_metatable(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    lua.set_function(metatable, "__index", c_function(index), &[])?;
    lua.set_function(metatable, "__newindex", c_function(new_index), &[])?;
    lua.set_function(metatable, "__len", c_function(length), &[])?;
    lua.set_function(metatable, "__pairs", c_function(pairs), &[])?;
    lua.set_function(metatable, "__tostring", c_function(value_to_string), &[])
}

fn index(lua: &mut Lua) -> Result<usize> {
    with_container(lua, |lua, this| this.push_part(lua).map(|()| 1))
}

fn new_index(lua: &mut Lua) -> Result<usize> {
    with_container(lua, |lua, this| {
        let outcome = match this.ty.kind() {
            Kind::Array(array) => this.write_element(lua, array),
            Kind::Map(map) => this.write_entry(lua, map),
            _ => unreachable!("a container is an array or a map"),
        };
        outcome.map_err(|error| error.in_element(show_key(lua, KEY)))?;
        if let Some(View { step: Step::Field(prop), parent, .. }) = view_of(this.block)
            && prop.searches_left.get() > 0
        {
            note_stored(lua, holder_of(lua, parent), prop, &[KEY, VALUE]);
        }
        Ok(0)
    })
}

fn length(lua: &mut Lua) -> Result<usize> {
    with_container(lua, |lua, this| this.len(lua)?.push_onto(lua).map(|()| 1))
}

fn pairs(lua: &mut Lua) -> Result<usize> {
    with_container(lua, |lua, this| {
        if let Kind::Map(_) = this.ty.kind() {
            push_walk(lua, this)?;
            push_closure(lua, c_function(next_entry), &[lua.top().into(), SELF.into()])?;
        } else {
            lua.push_function(c_function(next_element))?;
        }
        lua.push_copy(SELF).map(|()| 2)
    })
}

fn next_element(lua: &mut Lua) -> Result<usize> {
    with_container(lua, |lua, this| {
        loop {
            let next = position(lua).unwrap_or(0).saturating_add(1);
            if next > this.len(lua)? as i64 {
                return Ok(0);
            }
            lua.truncate(1);
            lua.push_integer(next)?;
            this.push_part(lua)?;
            lua.keep_top_at(VALUE);
            // The lists of `bevy_reflect` skip a `None`, as a table skips its holes.
            if this.ty.indirect().is_none() || !lua.is_nil_at(VALUE) {
                return Ok(2);
            }
            lua.check_time()?;
        }
    })
}

/// The iterator of a map. Its upvalues are the userdata that owns the walk, and the map.
fn next_entry(lua: &mut Lua) -> Result<usize> {
    lua.truncate(0);
    lua.push_copy(At::Upvalue(2))?;
    with_container(lua, |lua, this| {
        let Kind::Map(map) = this.ty.kind() else { return Ok(0) };
        // SAFETY: `pairs` gave this closure both the walk and its map.
        while let Some(key) = unsafe { next_key(lua, this) }? {
            lua.check_time()?;
            lua.truncate(SELF.get());
            push_value(lua, key.value(), false)?;
            this.push_entry(lua, map, &key)?;
            lua.keep_top_at(VALUE);
            if !lua.is_nil_at(KEY) && !lua.is_nil_at(VALUE) {
                return Ok(2);
            }
        }
        Ok(0)
    })
}

/// Runs `body` on the container at [`SELF`], and names that in its errors.
fn with_container(
    lua: &mut Lua,
    body: impl FnOnce(&mut Lua, Container) -> Result<usize>,
) -> Result<usize> {
    // SAFETY: no body in this file pops or replaces that slot.
    let found = unsafe { anchored_block(lua, SELF) }.filter(|(_, meta)| meta.category.is_none());
    let Some((block, meta)) = found else { return Err(lua.mismatch("container", SELF)) };
    body(lua, Container { block, ty: meta.ty()? }).map_err(|error| {
        match view_of(block).map(|view| view.step) {
            Some(Step::Field(prop)) => error.context(&prop.label),
            _ => error.context(&meta.name),
        }
    })
}

/// The container at [`SELF`]. The `Array` or `Map` that a method takes is the one in `ty`.
#[derive(Clone, Copy)]
pub(super) struct Container<'a> {
    block: Block<'a>,
    ty: &'a Type,
}

impl<'a> Container<'a> {
    /// Runs `body` on the container itself, to read it.
    ///
    /// # Safety
    /// `body` runs no Lua.
    pub unsafe fn read<R>(
        self,
        lua: &mut Lua,
        body: impl FnOnce(&Lua, ValuePtr) -> R,
    ) -> Result<R> {
        let address = address_of_block(lua, self.block)?;
        // SAFETY: the block stands for a value of its type, which stays put until Lua runs.
        Ok(body(lua, unsafe { address.value(self.ty) }))
    }

    fn len(self, lua: &mut Lua) -> Result<usize> {
        // SAFETY: reading the length runs no Lua.
        unsafe { self.read(lua, |_, it| it.len()) }
    }

    fn contains(self, lua: &mut Lua, key: &Owned) -> Result<bool> {
        // SAFETY: each key in this file was read or copied as the map's key type. No Lua runs.
        unsafe { self.read(lua, |_, it| it.find(key.as_ptr()).is_some()) }
    }

    /// The place of an element. Its name is the index at [`KEY`], where Lua takes 1.0 for 1.
    fn element(self, array: &'a Array, index: usize) -> Place<'a> {
        // SAFETY: `SELF` holds this array for the whole call, and an index leads to an element.
        unsafe { Place::new(self.block, SELF, Step::Index(index), &array.element) }
    }

    /// The place of a map's value, or `None` for a set. If it has views, this pushes its name.
    fn entry(self, lua: &mut Lua, map: &'a Map, key: &'a Owned) -> Result<Option<Place<'a>>> {
        let Some(ty) = &map.value else { return Ok(None) };
        // SAFETY: `SELF` holds this map for the whole call. The key is of its key type, and
        // outlives the place.
        let place = unsafe { Place::new(self.block, SELF, Step::Probe(key.as_ptr()), ty) };
        Ok(Some(if ty.has_views() { place.named(self.push_name(lua, map, key)?) } else { place }))
    }

    /// Pushes the name of an entry's view. A string or an integer is its own name, but is pushed
    /// afresh: a script can give an enum either way. Any other key is hashed.
    fn push_name(self, lua: &mut Lua, map: &Map, key: &Owned) -> Result<Name> {
        if !map.key.has_views() {
            push_value(lua, key.value(), false)?;
            let slot = lua.top();
            if lua.type_at(slot) == LuaType::String || lua.integer_at(slot).is_some() {
                return Ok(Name::Exact(slot));
            }
        }
        // SAFETY: the address is of this map, and the key it gives is copied before Lua runs.
        let stored = unsafe {
            let address = address_of_block(lua, self.block)?;
            match (map.identify)(address.get(), key.as_ptr()) {
                KeyIdentity::Hash(hash) => {
                    drop(address);
                    return Name::push_hashed(lua, hash);
                }
                KeyIdentity::Key(stored) => ValuePtr::new(&map.key, stored.cast_mut()).copy()?,
            }
        };
        let mut hasher = FxHasher::default();
        hash_value(lua, stored.value(), &mut hasher)?;
        Name::push_hashed(lua, hasher.finish())
    }

    /// Pushes what the container has under [`KEY`].
    fn push_part(self, lua: &mut Lua) -> Result<()> {
        if let Kind::Array(array) = self.ty.kind()
            && let Some(index) = position(lua).and_then(|it| it.checked_sub(1)?.try_into().ok())
        {
            self.element(array, index).push(lua)
        } else if let Kind::Map(map) = self.ty.kind()
            && let Some(key) = possible_key(lua, &map.key)?
        {
            self.push_entry(lua, map, &key)
        } else {
            // A container that is gone fails for any key.
            address_of_block(lua, self.block).map(drop).and_then(|()| lua.push_nil())
        }
    }

    /// Pushes what the map or set has under a key, perhaps above other values.
    fn push_entry(self, lua: &mut Lua, map: &Map, key: &Owned) -> Result<()> {
        match self.entry(lua, map, key)? {
            Some(place) => place.push(lua),
            None => self.contains(lua, key)?.then_some(true).push_onto(lua),
        }
    }

    /// Assigns [`VALUE`] to the element at [`KEY`], appends it, or with nil removes the last one.
    fn write_element(self, lua: &mut Lua, array: &Array) -> Result<()> {
        // A key that is no integer is as far outside the array as a negative one.
        let (index, len) = (position(lua).unwrap_or(-1), self.len(lua)?);
        let (last, removes) = (len as i64, lua.is_nil_at(VALUE) && array.is_resizable());
        let place = self.element(array, (index as usize).wrapping_sub(1));
        // Detaching a view allocates, so a finalizer may resize the array meanwhile.
        let prepare_to_resize = |lua: &mut Lua| {
            place.detach_view(lua)?;
            let address = writable_address(lua, self.block)?;
            // SAFETY: the block stands for this array. The lock keeps other threads from resizing it.
            match unsafe { array.len(address.get()) } == len {
                true => Ok(address),
                false => Err(Error::usage("the array changed during the assignment")),
            }
        };
        if removes && (index == last + 1 || (index == 0 && last == 0)) {
            // `table.remove` does this past the end, where a table has nothing either.
            Ok(())
        } else if removes && index == last {
            check_writable(lua, self.block)?;
            let address = prepare_to_resize(lua)?;
            // SAFETY: the array is resizable, and its length is still `len`, which is not 0.
            unsafe {
                let old = address.value(self.ty).element(len - 1);
                old.inspect(|&old| refund_part(lua, self.block, array.element_size(), old));
                array.pop(address.get());
            }
            Ok(())
        } else if index == last + 1 && array.is_resizable() {
            let new = place.convert_value(lua, array.element_size())?;
            // SAFETY: the array is resizable, and the value is of its element type.
            unsafe { array.push(prepare_to_resize(lua)?.get(), new.as_ptr()) }
        } else if (1..=last).contains(&index) {
            place.assign(lua).map_err(|error| match error.kind() {
                ErrorKind::Conversion if lua.is_nil_at(VALUE) => leaves_hole(array),
                _ => error,
            })
        } else {
            let message = format!("the index is out of range: the array has {len} elements");
            Err(Error::conversion(message))
        }
    }

    /// Assigns [`VALUE`] under [`KEY`]. Nil removes a map's key, and false a set's too.
    fn write_entry(self, lua: &mut Lua, map: &Map) -> Result<()> {
        check_writable(lua, self.block)?;
        let is_set = map.value.is_none();
        let removes = if is_set { !bool::from_slot(lua, VALUE)? } else { lua.is_nil_at(VALUE) };
        let key = match removes {
            true => possible_key(lua, &map.key)?,
            false => Some(read_owned(lua, &map.key, KEY).map_err(|error| error.context("key"))?),
        };
        let Some(key) = key else { return Ok(()) };
        let place = self.entry(lua, map, &key)?;
        let new = match place.filter(|_| !removes) {
            Some(place) if self.contains(lua, &key)? => return place.assign(lua),
            Some(place) => Some(place.convert_value(lua, 0)?),
            None => None,
        };
        if !removes {
            charge_part(lua, self.block, map.entry_size(), key.value())?;
        }
        if let Some(place) = place.filter(|_| map.value.iter().any(Type::has_views)) {
            place.detach_view(lua)?;
        }
        // SAFETY: the key and the value are of the map's types, and no Lua runs from here on.
        unsafe {
            let address = writable_address(lua, self.block)?;
            let this = address.value(self.ty);
            if let Some(old) = this.find(key.as_ptr()) {
                refund_part(lua, self.block, map.entry_size(), key.value());
                old.inspect(|&old| refund_part(lua, self.block, 0, old));
                map.remove(this.address(), key.as_ptr());
            }
            if !removes {
                map.insert(this.address(), key.as_ptr(), Owned::ptr_or_null(&new))?;
            }
        }
        Ok(())
    }
}

#[cold]
fn leaves_hole(array: &Array) -> Error {
    Error::conversion(match array.is_resizable() {
        true => "nil would leave a hole in the array; use table.remove",
        false => "nil would leave a hole in the array, which not even table.remove can shorten",
    })
}

/// The integer at [`KEY`], if it is one.
fn position(lua: &mut Lua) -> Option<i64> {
    (lua.type_at(KEY) == LuaType::Number).then(|| exact_integer(lua, KEY, "an index").ok())?
}

/// Converts the key at [`KEY`]. One that does not fit is simply not in the map, as with a table.
fn possible_key(lua: &mut Lua, ty: &Type) -> Result<Option<Owned>> {
    match read_owned(&mut lua.guard(), ty, KEY) {
        Err(it) if matches!(it.kind(), ErrorKind::Conversion | ErrorKind::Unknown) => Ok(None),
        other => other.map(Some),
    }
}
