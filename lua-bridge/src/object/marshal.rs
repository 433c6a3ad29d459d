//! Copies values of described types between Lua and the host's memory.

#![allow(unsafe_code)]

use std::ptr;
use std::rc::Rc;

use super::MetaRef;
use super::place::{gone, unwrap_options};
use crate::error::{Error, Result};
use crate::reflect::{Access, ArrayAccess, Kind, MapAccess, Member, Owned, Type, with_scalar};
use crate::value::{FromLua, IntoLua, wrong_length};
use crate::vm::{Block, Lua, LuaType, StackIndex, Tag};

impl MetaRef {
    /// The type of a struct or container.
    #[inline(always)]
    pub(super) fn ty(&self) -> Result<&Type> {
        self.value_type
            .as_ref()
            .ok_or_else(|| Error::usage(format!("{} is not a struct", self.name)))
    }

    #[inline(always)]
    pub(super) fn user_values(self) -> u8 {
        (!self.is_flat).into()
    }
}

/// Destroys a half-made value if it is dropped before it is forgotten.
struct Unfinished<'a>(&'a Type, *mut u8);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        // SAFETY: the value was constructed, and its owner takes it to be uninitialised.
        unsafe { self.0.storage().destroy(self.1) }
    }
}

impl Lua {
    pub(crate) fn read_owned(&mut self, ty: &Type, at: StackIndex) -> Result<Owned> {
        // SAFETY: the memory is the new value's own.
        unsafe { Owned::build(ty, |target| self.read_value(ty, at, target)) }
    }

    /// Converts a slot into a new value. On success the stack is as it was.
    ///
    /// # Safety
    /// `target` is uninitialised memory for `ty` that no script can reach. It stays so on failure.
    #[inline]
    pub(crate) unsafe fn read_value(
        &mut self,
        ty: &Type,
        at: StackIndex,
        target: *mut u8,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match ty.kind() {
                Kind::Scalar(scalar) => {
                    with_scalar!(scalar, T => T::from_slot(self, at).map(|it| target.cast::<T>().write(it)))
                }
                Kind::Leaf(codec) => codec.read(self, at, target),
                Kind::Optional(inner, access) => {
                    let is_wanted = access.is_box || !self.is_nil_at(at);
                    let value = is_wanted.then(|| self.read_owned(inner, at)).transpose()?;
                    (access.make)(target, value.as_ref().map_or(ptr::null(), |it| it.as_ptr()));
                    Ok(())
                }
                _ => self.meta_of_type(ty).and_then(|meta| self.read_compound(meta, at, target)),
            }
        }
    }

    /// # Safety
    /// As for [`read_value`](Self::read_value), with the type of `meta`.
    pub(super) unsafe fn read_compound(
        &mut self,
        meta: MetaRef,
        at: StackIndex,
        target: *mut u8,
    ) -> Result<()> {
        let ty = meta.ty()?;
        // SAFETY: the caller's promise. A userdata of this kind stands for a value of this type.
        unsafe {
            let same = self.block_at(at).filter(|block| block.kind() == meta.kind);
            if let Some(block) = same {
                ty.storage().copy(target, self.address_of_block(block)?);
            } else if matches!(ty.kind(), Kind::Struct) && !self.is_plain_table(at)?
                || !ty.storage().construct(target)
            {
                return Err(self.mismatch(&meta.name, at));
            }
            let unfinished = Unfinished(ty, target);
            match ty.kind() {
                _ if same.is_some() => {
                    self.check_nesting(ty, target).and_then(|()| self.spend_on_copy(ty, target))
                }
                Kind::Array(element, access) => self.fill_array(element, &***access, at, target),
                Kind::Map(key, value, access) => {
                    self.fill_map(key, value.as_ref(), &**access, at, target)
                }
                _ => self.fill_struct(meta, at, target),
            }?;
            std::mem::forget(unfinished);
        }
        Ok(())
    }

    /// Whether a slot holds a table that is not an object's instance.
    fn is_plain_table(&mut self, at: StackIndex) -> Result<bool> {
        Ok(self.type_at(at) == LuaType::Table && self.object_at(at)?.is_none())
    }

    unsafe fn fill_struct(&mut self, meta: MetaRef, at: StackIndex, target: *mut u8) -> Result<()> {
        self.with_table(at, &meta.name, |lua, table| {
            lua.each_pair(table, |lua, key, value| {
                let name = lua
                    .bytes_at(key)
                    .map(<[u8]>::to_vec)
                    .unwrap_or_else(|| lua.show_key(key).into());
                let unknown = || Error::unknown(&format!("{} field", meta.name), &name);
                let text =
                    lua.bytes_at(key).and(std::str::from_utf8(&name).ok()).ok_or_else(unknown)?;
                let (member, ..) = meta.find_member(lua, text)?.ok_or_else(unknown)?;
                let Member::Property(crate::PropertyDef {
                    access: Access::Stored(ty, location),
                    ..
                }) = &*member
                else {
                    return Err(unknown());
                };
                let new = lua.read_owned(ty, value).map_err(|error| error.in_field(text))?;
                let field = ptr::NonNull::new(location.within(target)).ok_or_else(unknown)?;
                // SAFETY: the struct has a field of this type there.
                unsafe { ty.storage().assign(field.as_ptr(), new.as_ptr()) };
                Ok(())
            })
        })
    }

    unsafe fn fill_array(
        &mut self,
        ty: &Type,
        access: &dyn ArrayAccess,
        at: StackIndex,
        array: *mut u8,
    ) -> Result<()> {
        // SAFETY: `array` is a new array of this element type, and the index is checked.
        unsafe {
            let (fixed, mut count) = ((!access.is_resizable()).then(|| access.len(array)), 0);
            self.each_element(at, |lua, slot| {
                lua.spend(ty.layout().size())?;
                let new = lua.read_owned(ty, slot)?;
                match fixed {
                    None => access.push(array, new.as_ptr())?,
                    Some(len) if count < len => {
                        ty.storage().assign(access.element(array, count), new.as_ptr())
                    }
                    Some(_) => {}
                }
                count += 1;
                Ok(())
            })?;
            fixed.filter(|&len| len != count).map_or(Ok(()), |len| Err(wrong_length(len, count)))
        }
    }

    unsafe fn fill_map(
        &mut self,
        key_type: &Type,
        value_type: Option<&Type>,
        access: &dyn MapAccess,
        at: StackIndex,
        map: *mut u8,
    ) -> Result<()> {
        let insert = |lua: &mut Lua, key, value: Option<StackIndex>| {
            lua.spend(super::footprint::entry_size(key_type, value_type))?;
            let key = lua.read_owned(key_type, key).map_err(|error| error.context("key"))?;
            let value = value_type.zip(value).map(|(ty, at)| lua.read_owned(ty, at)).transpose()?;
            // SAFETY: `map` is a new map of these types. Two Lua keys may convert to one.
            unsafe {
                access.remove(map, key.as_ptr());
                access.insert(
                    map,
                    key.as_ptr(),
                    value.as_ref().map_or(ptr::null(), |it| it.as_ptr()),
                )
            }
        };
        match value_type {
            Some(_) => self.each_entry(at, "map", |lua, key, value| insert(lua, key, Some(value))),
            None => self.each_member(at, |lua, key| insert(lua, key, None)),
        }
    }

    pub(crate) fn push_owned(&mut self, value: &Owned, as_tables: bool) -> Result<()> {
        // SAFETY: no script can reach the value.
        unsafe { self.push_value(value.ty(), value.as_ptr(), as_tables) }
    }

    /// Pushes a copy of a value. Containers become tables, and with `as_tables` so do structs.
    ///
    /// # Safety
    /// `source` is a value of `ty`. If that has views, no script can change or free the value.
    #[inline]
    pub(crate) unsafe fn push_value(
        &mut self,
        ty: &Type,
        source: *mut u8,
        as_tables: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match ty.kind() {
                Kind::Scalar(scalar) => {
                    with_scalar!(scalar, T => source.cast::<T>().read().push_onto(self))
                }
                Kind::Leaf(codec) => self.push_one(|lua| codec.push(lua, source)),
                _ => self.push_compound(ty, source, as_tables),
            }
        }
    }

    unsafe fn push_compound(&mut self, ty: &Type, source: *mut u8, as_tables: bool) -> Result<()> {
        // SAFETY: the caller's promise covers the value's parts too.
        unsafe {
            let (ty, source) = unwrap_options(ty, source);
            if source.is_null() {
                return self.push_nil();
            }
            let meta = self.meta_of_type(ty)?;
            if meta.category.is_some() && !as_tables {
                return self.push_new_value(meta, |_| Ok(source));
            }
            let table = self.push_table(0, 0)?;
            self.each_part(meta, source, &mut |lua, name, part| {
                name.push_onto(lua)?;
                match part {
                    Some((ty, part)) => lua.push_value(ty, part, as_tables),
                    None => lua.push_boolean(true),
                }
                .map_err(|error| lua.blame_key(error, table.plus(1)))?;
                lua.raw_set(table)
            })
        }
    }

    /// Pushes a userdata that owns a copy of a value.
    ///
    /// # Safety
    /// `source` gives a value of the type of `meta`, valid until Lua next runs.
    unsafe fn push_new_value(
        &mut self,
        meta: MetaRef,
        source: impl FnOnce(&mut Lua) -> Result<*mut u8>,
    ) -> Result<()> {
        let ty = meta.ty()?;
        // SAFETY: the caller's promise; the source is found after the allocation, or copied before.
        unsafe {
            if meta.needs_destroy {
                let copy = Owned::copy_of(ty, source(self)?)?;
                return self.push_boxed_value(meta, copy);
            }
            let block = self.push_block(meta.kind, meta.layout, meta.user_values(), false)?;
            ty.storage().copy(block.payload(), source(self)?);
            block.set_tag(Tag::Value);
        }
        Ok(())
    }

    /// Pushes a userdata that owns a value of the type of `meta`.
    pub(super) fn push_boxed_value(&mut self, meta: MetaRef, value: Owned) -> Result<()> {
        let (address, bytes) =
            (value.as_ptr(), self.owned_footprint(&value).saturating_add(meta.layout.size()));
        self.check_time()?;
        self.push_box(meta.kind, meta.user_values(), (Rc::new(value), address), bytes).map(drop)
    }

    /// The struct or container in a slot, be it a value or a view.
    #[inline(always)]
    pub(super) fn value_block(&self, at: StackIndex) -> Option<(Block, MetaRef)> {
        self.typed_block(at).filter(|(_, meta)| meta.value_type.is_some())
    }

    /// Copies the struct or container that an anchored userdata stands for.
    pub(super) fn copy_block(&mut self, block: Block) -> Result<Owned> {
        let meta = self.meta_of_kind(block.kind()).ok_or_else(gone)?;
        self.check_time()?;
        // SAFETY: the userdata stands for a value of its type.
        unsafe { Owned::copy_of(meta.ty()?, self.address_of_block(block)?) }
    }

    /// Pushes a copy of the struct or container in a slot, if that is one.
    pub(crate) fn push_snapshot(&mut self, at: StackIndex) -> Result<bool> {
        let Some((block, meta)) = self.value_block(at) else { return Ok(false) };
        // SAFETY: the userdata stands for a value of its type, and its slot anchors it.
        unsafe { self.push_new_value(meta, |lua| lua.address_of_block(block)) }.map(|()| true)
    }

    /// Pushes a table of the struct or container in a slot, if that is one. Unless it is `deep`,
    /// only containers become tables.
    pub(crate) fn push_as_table(&mut self, at: StackIndex, deep: bool) -> Result<bool> {
        let Some((block, _)) =
            self.value_block(at).filter(|(_, meta)| deep || meta.category.is_none())
        else {
            return Ok(false);
        };
        let copy = self.copy_block(block)?;
        self.push_owned(&copy, deep).map(|()| true)
    }
}
