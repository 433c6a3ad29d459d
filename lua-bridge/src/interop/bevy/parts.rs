//! Finds, replaces and measures the parts of reflected values. Nothing here can run a script.

use bevy_reflect::enums::VariantInfo;
use bevy_reflect::{
    NamedField, PartialReflect, ReflectMut, ReflectOwned, ReflectRef, Type, TypeInfo, UnnamedField,
};

use super::handle::Borrowed;
use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Push};
use crate::vm::Lua;

pub(super) type Boxed = Box<dyn PartialReflect>;

/// The name that messages use.
pub(super) fn name(info: &TypeInfo) -> &'static str {
    info.type_path_table().short_path()
}

pub(super) fn info_of(value: &dyn PartialReflect) -> Result<&'static TypeInfo> {
    let untyped = || Error::usage(format!("this {} has no type", value.reflect_short_type_path()));
    value.get_represented_type_info().ok_or_else(untyped)
}

pub(super) fn is_core_type(info: &TypeInfo, module: &str, ident: &str) -> bool {
    info.ty().ident() == Some(ident) && info.ty().module_path() == Some(module)
}

pub(super) fn is_option(info: &TypeInfo) -> bool {
    is_core_type(info, "core::option", "Option")
}

/// The field of an `Option`'s `Some`, if the type is one.
pub(super) fn inside_option(info: &TypeInfo) -> Option<Field> {
    let some = info.as_enum().ok().filter(|_| is_option(info))?.index_of("Some")?;
    fields(info, Some(some)).pop()
}

/// Looks through any `Option`s.
pub(super) fn unwrap_options(mut value: &dyn PartialReflect) -> Option<&dyn PartialReflect> {
    for _ in 0..MAX_DEPTH {
        if !value.get_represented_type_info().is_some_and(is_option) {
            return Some(value);
        }
        value = shared_part_at(value, 0)?;
    }
    None
}

/// The names and values of an enum whose variants have no fields. Scripts see integers.
pub(super) fn entries(info: &TypeInfo) -> Option<impl Iterator<Item = (&'static str, i64)>> {
    let variants = info.as_enum().ok()?.iter();
    let is_plain = variants.clone().all(|variant| matches!(variant, VariantInfo::Unit(_)));
    is_plain.then(|| variants.map(VariantInfo::name).zip(0..))
}

/// One field of a struct, tuple or variant. Scripts count those with no name from 1.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub name: Option<&'static str>,
    pub ty: Type,
    pub info: Option<&'static TypeInfo>,
}

impl Field {
    /// Pushes the key by which scripts know the field at an index.
    pub fn push_key(&self, lua: &mut Lua, index: usize) -> Result<()> {
        match self.name {
            Some(name) => name.push_onto(lua),
            None => (index + 1).push_onto(lua),
        }
    }
}

/// The fields of a type, or of one of its variants.
pub(super) fn fields(info: &TypeInfo, variant: Option<usize>) -> Vec<Field> {
    let named = |field: &NamedField| Field {
        name: Some(field.name()),
        ty: *field.ty(),
        info: field.type_info(),
    };
    let unnamed =
        |field: &UnnamedField| Field { name: None, ty: *field.ty(), info: field.type_info() };
    match info {
        TypeInfo::Struct(info) => info.iter().map(named).collect(),
        TypeInfo::TupleStruct(info) => info.iter().map(unnamed).collect(),
        TypeInfo::Tuple(info) => info.iter().map(unnamed).collect(),
        TypeInfo::Enum(info) => match variant.and_then(|index| info.variant_at(index)) {
            Some(VariantInfo::Struct(info)) => info.iter().map(named).collect(),
            Some(VariantInfo::Tuple(info)) => info.iter().map(unnamed).collect(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// The current variant, if the value is an enum.
pub(super) fn variant_of(value: &dyn PartialReflect) -> Option<usize> {
    value.reflect_ref().as_enum().ok().map(|value| value.variant_index())
}

/// A field or an element, counted from 0.
#[inline]
pub(super) fn field_of(whole: Borrowed<'_>, index: usize) -> Option<Borrowed<'_>> {
    whole.part(|it| shared_part_at(it, index), |it| part_at(it, index))
}

#[inline]
fn shared_part_at(value: &dyn PartialReflect, index: usize) -> Option<&dyn PartialReflect> {
    match value.reflect_ref() {
        ReflectRef::Struct(value) => value.field_at(index),
        ReflectRef::TupleStruct(value) => value.field(index),
        ReflectRef::Tuple(value) => value.field(index),
        ReflectRef::Enum(value) => value.field_at(index),
        ReflectRef::List(value) => value.get(index),
        ReflectRef::Array(value) => value.get(index),
        _ => None,
    }
}

#[inline]
fn part_at(value: &mut dyn PartialReflect, index: usize) -> Option<&mut dyn PartialReflect> {
    match value.reflect_mut() {
        ReflectMut::Struct(value) => value.field_at_mut(index),
        ReflectMut::TupleStruct(value) => value.field_mut(index),
        ReflectMut::Tuple(value) => value.field_mut(index),
        ReflectMut::Enum(value) => value.field_at_mut(index),
        ReflectMut::List(value) => value.get_mut(index),
        ReflectMut::Array(value) => value.get_mut(index),
        _ => None,
    }
}

/// The number of elements or entries, if the value is a container.
pub(super) fn len(value: &dyn PartialReflect) -> Option<usize> {
    match value.reflect_ref() {
        ReflectRef::List(value) => Some(value.len()),
        ReflectRef::Array(value) => Some(value.len()),
        ReflectRef::Map(value) => Some(value.len()),
        ReflectRef::Set(value) => Some(value.len()),
        _ => None,
    }
}

/// The keys of a map, or the members of a set.
pub(super) fn keys(value: &dyn PartialReflect) -> Option<Parts<'_>> {
    match value.reflect_ref() {
        ReflectRef::Map(map) => Some(Box::new(map.iter().map(|(key, _)| key))),
        ReflectRef::Set(set) => Some(set.iter()),
        _ => None,
    }
}

pub(super) type Parts<'a> = Box<dyn Iterator<Item = &'a dyn PartialReflect> + 'a>;

/// The fields, elements, or keys and values.
pub(super) fn all(value: &dyn PartialReflect) -> Parts<'_> {
    match value.reflect_ref() {
        ReflectRef::List(it) => Box::new(it.iter()),
        ReflectRef::Map(it) => Box::new(it.iter().flat_map(|(key, value)| [key, value])),
        ReflectRef::Set(it) => it.iter(),
        ReflectRef::Opaque(_) => Box::new(std::iter::empty()),
        _ => Box::new((0..).map_while(|index| shared_part_at(value, index))),
    }
}

/// How many levels a value nests, or `limit` if that is fewer.
pub(super) fn depth(value: &dyn PartialReflect, limit: usize) -> usize {
    match value.reflect_ref() {
        ReflectRef::Opaque(_) => 0,
        _ if limit == 0 => 0,
        _ => 1 + all(value).map(|part| depth(part, limit - 1)).max().unwrap_or(0),
    }
}

/// About how many bytes a value takes, with what it holds as far as reflection shows that.
pub(super) fn size(value: &dyn PartialReflect) -> usize {
    fn held(value: &dyn PartialReflect, levels: usize) -> usize {
        match value.reflect_ref() {
            ReflectRef::Opaque(_) => value.try_downcast_ref::<String>().map_or(0, String::len),
            _ if levels == 0 => 0,
            ReflectRef::List(_) | ReflectRef::Map(_) | ReflectRef::Set(_) => {
                all(value).map(|part| size_of_val(part) + held(part, levels - 1)).sum()
            }
            _ => all(value).map(|part| held(part, levels - 1)).sum(),
        }
    }
    size_of_val(value) + held(value, MAX_DEPTH)
}

/// Replaces a value. `try_apply` would merge, and so keep a list's old tail.
pub(super) fn assign(target: &mut dyn PartialReflect, new: Boxed) -> Result<()> {
    let refused = |target: &dyn PartialReflect| {
        Error::usage(format!("this {} cannot be replaced", target.reflect_short_type_path()))
    };
    let parts = match new.try_into_reflect().map_err(PartialReflect::reflect_owned) {
        Ok(new) => {
            let is_set = target.try_as_reflect_mut().is_some_and(|target| target.set(new).is_ok());
            return if is_set { Ok(()) } else { Err(refused(target)) };
        }
        // The registry cannot make these, so they stay dynamic.
        Err(ReflectOwned::Tuple(new)) => new.drain(),
        Err(ReflectOwned::Array(new)) => new.drain(),
        Err(_) => return Err(refused(target)),
    };
    assign_parts(target, parts.into_iter().enumerate())
}

pub(super) fn assign_parts(
    target: &mut dyn PartialReflect,
    parts: impl IntoIterator<Item = (usize, Boxed)>,
) -> Result<()> {
    let lacking = || Error::usage("the value lacks a part that its type declares");
    (parts.into_iter())
        .try_for_each(|(index, new)| assign(part_at(target, index).ok_or_else(lacking)?, new))
}
