//! Makes reflected values from Lua values.

use std::any::TypeId;

use bevy_reflect::enums::{DynamicEnum, DynamicVariant, EnumInfo, VariantInfo};
use bevy_reflect::list::DynamicList;
use bevy_reflect::map::DynamicMap;
use bevy_reflect::set::DynamicSet;
use bevy_reflect::std_traits::ReflectDefault;
use bevy_reflect::structs::DynamicStruct;
use bevy_reflect::tuple::DynamicTuple;
use bevy_reflect::tuple_struct::DynamicTupleStruct;
use bevy_reflect::{PartialReflect, Type, TypeInfo};

use super::handle::Handle;
use super::maker::cannot_make;
use super::parts::{self, Boxed, Field, entries, fields, inside_option, is_option, name};
use super::registry::Registry;
use crate::error::{Error, Result};
use crate::object::{IndirectArgument, read_owned};
use crate::reflect::entry_at;
use crate::value::{
    MAX_DEPTH, count_copy, each_element, each_entry, each_member, is_nothing_at, nested, nested_by,
    show_key, with_table, wrong_length,
};
use crate::vm::{Lua, LuaType, StackIndex, recurse};

/// The value of each field of a struct, tuple or variant, where one was given.
type Given = Vec<Option<Boxed>>;

/// A slot that holds a reflected value, or a view of one.
#[derive(Clone)]
pub(super) struct ValueAt(pub IndirectArgument);

pub(super) fn value_at(lua: &mut Lua, at: StackIndex) -> Option<ValueAt> {
    IndirectArgument::at(lua, at).map(ValueAt)
}

impl ValueAt {
    pub fn is(&self, id: TypeId) -> bool {
        self.0.ty.indirect().is_some_and(|it| it.rust_type() == id)
    }

    /// Lends the value to `body`, which has no token and so cannot come back here.
    pub fn read<R>(
        &self,
        lua: &mut Lua,
        body: impl FnOnce(&dyn PartialReflect) -> Result<R>,
    ) -> Result<R> {
        recurse(lua, |lua| {
            // SAFETY: only this folder makes indirect types, whose values are handles.
            self.0.with(lua, false, |it| body(unsafe { Handle::at(it.address()) }.get()?))
        })
    }

    /// Like [`read`](Self::read), for a change.
    pub fn write<R>(
        &self,
        lua: &mut Lua,
        body: impl FnOnce(&mut dyn PartialReflect) -> Result<R>,
    ) -> Result<R> {
        recurse(lua, |lua| {
            // SAFETY: only this folder makes indirect types, whose values are handles.
            self.0.with(lua, true, |it| body(unsafe { Handle::at(it.address()) }.get_mut()?))
        })
    }
}

/// The position of the field that the key in a slot names.
pub(super) fn field_at(lua: &Lua, fields: &[Field], key: StackIndex) -> Option<usize> {
    fields.iter().zip(1..).position(|(field, number)| match field.name {
        Some(name) => lua.bytes_at(key) == Some(name.as_bytes()),
        None => lua.integer_at(key) == Some(number),
    })
}

pub(super) fn unknown_field(lua: &Lua, info: &TypeInfo, key: StackIndex) -> Error {
    let shown = lua.bytes_at(key).map_or_else(|| show_key(lua, key).into(), <[u8]>::to_vec);
    Error::unknown(&format!("{} field", name(info)), &shown)
}

fn in_field(error: Error, fields: &[Field], index: usize) -> Error {
    match fields[index].name {
        Some(name) => error.in_field(name),
        None => error.in_element(index + 1),
    }
}

impl Registry {
    /// Converts a slot, and leaves the stack as it was. A tuple or array may come out dynamic.
    pub fn read(&self, lua: &mut Lua, ty: Type, at: StackIndex) -> Result<Boxed> {
        if let Some(form) = self.known_form(ty.id()).filter(|it| it.is_native()) {
            let value = read_owned(&mut lua.guard(), &form.ty, at)?;
            // SAFETY: the value was just made as this type.
            return unsafe { form.take(value.as_ptr()) };
        }
        if let Some(value) = value_at(lua, at).filter(|it| it.is(ty.id())) {
            // Otherwise a script could put a recursive type into itself, until dropping it
            // overflowed the native stack.
            let (depth, size) =
                value.read(lua, |it| Ok((parts::depth(it, MAX_DEPTH + 1), parts::size(it))))?;
            count_copy(lua, size)?;
            return nested_by(lua, depth, |lua| value.read(lua, |it| self.maker.copy(it)));
        }
        let (info, lua) = (self.maker.info(ty)?, &mut *lua.guard());
        match info {
            TypeInfo::Enum(_) if is_option(info) => self.read_option(lua, info, at),
            TypeInfo::Enum(variants) => self.read_enum(lua, info, variants, at),
            TypeInfo::List(list) => {
                let mut all = self.empty(info, &DynamicList::default())?;
                let target = all.reflect_mut().as_list().map_err(|_| cannot_make(info))?;
                let item = list.item_ty();
                each_element(lua, at, |lua, at| {
                    self.read(lua, item, at).map(|it| target.push(it))
                })?;
                Ok(all)
            }
            TypeInfo::Array(array) => {
                let (item, mut all) = (array.item_ty(), Vec::new());
                each_element(lua, at, |lua, at| self.read(lua, item, at).map(|it| all.push(it)))?;
                if all.len() != array.capacity() {
                    return Err(wrong_length(array.capacity(), all.len()));
                }
                Ok(self.maker.row(info, all))
            }
            TypeInfo::Map(map) => {
                let mut all = self.empty(info, &DynamicMap::default())?;
                let target = all.reflect_mut().as_map().map_err(|_| cannot_make(info))?;
                each_entry(lua, at, "map", |lua, key, value| {
                    let key = self.read_key(lua, map.key_ty(), key)?;
                    self.read(lua, map.value_ty(), value).map(|it| _ = target.insert_boxed(key, it))
                })?;
                Ok(all)
            }
            TypeInfo::Set(set) => {
                let mut all = self.empty(info, &DynamicSet::default())?;
                let target = all.reflect_mut().as_set().map_err(|_| cannot_make(info))?;
                each_member(lua, at, |lua, key| {
                    self.read_key(lua, set.value_ty(), key).map(|it| _ = target.insert_boxed(it))
                })?;
                Ok(all)
            }
            TypeInfo::Opaque(_) => Err(lua.mismatch(name(info), at)),
            _ => self.build(info, None, self.read_fields(lua, info, None, at)?),
        }
    }

    fn read_key(&self, lua: &mut Lua, ty: Type, at: StackIndex) -> Result<Boxed> {
        self.read(lua, ty, at).map_err(|error| error.context("key"))
    }

    fn empty(&self, info: &TypeInfo, form: &dyn PartialReflect) -> Result<Boxed> {
        self.maker.concrete(info, form).ok_or_else(|| cannot_make(info))
    }

    fn read_option(&self, lua: &mut Lua, info: &'static TypeInfo, at: StackIndex) -> Result<Boxed> {
        if is_nothing_at(lua, at) {
            return self.empty(info, &DynamicEnum::new("None", ()));
        }
        let some = info.as_enum().ok().and_then(|variants| variants.index_of("Some"));
        let inner = inside_option(info).ok_or_else(|| cannot_make(info))?;
        self.build(info, some, vec![Some(nested(lua, |lua| self.read(lua, inner.ty, at))?)])
    }

    /// Reads an entry's value or name, `"Variant"`, or `{ Variant = { fields } }`.
    fn read_enum(
        &self,
        lua: &mut Lua,
        info: &'static TypeInfo,
        variants: &EnumInfo,
        at: StackIndex,
    ) -> Result<Boxed> {
        let named = |lua: &mut Lua, at| {
            let entries = variants.iter().map(VariantInfo::name).zip(0..);
            entry_at(lua, at, name(info), entries).map(|index| index as usize)
        };
        if entries(info).is_some() || lua.type_at(at) == LuaType::String {
            return self.build(info, Some(named(lua, at)?), Given::new());
        }
        if lua.type_at(at) != LuaType::Table {
            return Err(lua.mismatch(name(info), at));
        }
        let wrong = || Error::expected("{ Variant = { fields } }", "a table of another form");
        let mut found = None;
        lua.each_pair(at, |lua, key, content| {
            if found.is_some() || lua.type_at(key) != LuaType::String {
                return Err(wrong());
            }
            let index = named(lua, key)?;
            let value = (self.read_fields(lua, info, Some(index), content))
                .and_then(|given| self.build(info, Some(index), given));
            found = Some(value.map_err(|error| error.in_field(variants.variant_names()[index]))?);
            Ok(())
        })?;
        found.ok_or_else(wrong)
    }

    fn read_fields(
        &self,
        lua: &mut Lua,
        info: &TypeInfo,
        variant: Option<usize>,
        at: StackIndex,
    ) -> Result<Given> {
        let fields = fields(info, variant);
        let mut given: Given = fields.iter().map(|_| None).collect();
        with_table(lua, at, name(info), |lua, table| {
            lua.each_pair(table, |lua, key, value| {
                let index =
                    field_at(lua, &fields, key).ok_or_else(|| unknown_field(lua, info, key))?;
                let part = self.read(lua, fields[index].ty, value);
                given[index] = Some(part.map_err(|error| in_field(error, &fields, index))?);
                Ok(())
            })
        })?;
        Ok(given)
    }

    /// Makes a struct, tuple or variant. Fields that are not given take their defaults.
    fn build(
        &self,
        info: &'static TypeInfo,
        variant: Option<usize>,
        mut given: Given,
    ) -> Result<Boxed> {
        let fields = fields(info, variant);
        given.resize_with(fields.len(), || None);
        let mut value: Boxed = match self.maker.data::<ReflectDefault>(info) {
            Some(default) if !matches!(info, TypeInfo::Enum(_)) => default.default(),
            _ => {
                for (field, part) in fields.iter().zip(&mut given).filter(|it| it.1.is_none()) {
                    let option = self.maker.info(field.ty).ok().filter(|info| is_option(info));
                    *part = option
                        .and_then(|it| self.maker.concrete(it, &DynamicEnum::new("None", ())));
                }
                let form = self.form(info, variant, &fields, &given)?;
                match (self.maker.concrete(info, &*form), given.iter().position(Option::is_none)) {
                    (Some(value), _) => value,
                    (None, Some(missing)) => {
                        let error = Error::conversion("the field is missing, and has no default");
                        return Err(in_field(error, &fields, missing));
                    }
                    (None, None) if matches!(info, TypeInfo::Tuple(_)) => {
                        return Ok(self.maker.row(info, given.into_iter().flatten().collect()));
                    }
                    (None, None) => return Err(cannot_make(info)),
                }
            }
        };
        // `FromReflect` resets what reflection ignores, so the parts themselves go in.
        let given = given.into_iter().enumerate().filter_map(|(index, part)| Some((index, part?)));
        parts::assign_parts(&mut *value, given).map(|()| value)
    }

    /// A dynamic value with copies of the given fields, for `FromReflect`.
    fn form(
        &self,
        info: &TypeInfo,
        variant: Option<usize>,
        fields: &[Field],
        given: &Given,
    ) -> Result<Boxed> {
        let (mut named, mut unnamed) = (DynamicStruct::default(), Vec::new());
        for (index, (field, part)) in fields.iter().zip(given).enumerate() {
            let Some(part) = part else { continue };
            let copy = self.maker.copy(&**part)?;
            match field.name {
                Some(name) => named.insert_boxed(name, copy),
                // After a gap, a field would take the wrong position.
                None if unnamed.len() == index => unnamed.push(copy),
                None => {}
            }
        }
        Ok(match info {
            TypeInfo::Struct(_) => Box::new(named),
            TypeInfo::TupleStruct(_) => Box::new(DynamicTupleStruct::from_iter(unnamed)),
            TypeInfo::Tuple(_) => Box::new(DynamicTuple::from_iter(unnamed)),
            _ => {
                let variant =
                    info.as_enum().ok().zip(variant).and_then(|(all, n)| all.variant_at(n));
                let variant = variant.ok_or_else(|| cannot_make(info))?;
                let content = match variant {
                    VariantInfo::Struct(_) => DynamicVariant::Struct(named),
                    VariantInfo::Tuple(_) => {
                        DynamicVariant::Tuple(DynamicTuple::from_iter(unnamed))
                    }
                    VariantInfo::Unit(_) => DynamicVariant::Unit,
                };
                Box::new(DynamicEnum::new(variant.name(), content))
            }
        })
    }
}
