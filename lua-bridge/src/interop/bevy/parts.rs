//! Finds, replaces and measures the parts of reflected values. Nothing here can run Lua.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use bevy_reflect::enums::VariantInfo;
use bevy_reflect::{
    NamedField, PartialReflect, ReflectMut, ReflectOwned, ReflectRef, Type, TypeInfo, UnnamedField,
};

use crate::error::{Error, Result};
use crate::value::MAX_DEPTH;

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

/// Looks through any `Option`s.
pub(super) fn unwrap_options(
    mut value: &mut dyn PartialReflect,
) -> Option<&mut dyn PartialReflect> {
    for _ in 0..MAX_DEPTH {
        if !value.get_represented_type_info().is_some_and(is_option) {
            return Some(value);
        }
        value = part_at(value, 0)?;
    }
    None
}

/// One field of a struct, tuple or variant. Scripts count those with no name from 1.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub name: Option<&'static str>,
    pub ty: Type,
}

/// The fields of a type, or of one of its variants.
pub(super) fn fields(info: &TypeInfo, variant: Option<usize>) -> Vec<Field> {
    let named = |field: &NamedField| Field { name: Some(field.name()), ty: *field.ty() };
    let unnamed = |field: &UnnamedField| Field { name: None, ty: *field.ty() };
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
pub(super) fn part_at(
    value: &mut dyn PartialReflect,
    index: usize,
) -> Option<&mut dyn PartialReflect> {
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

/// How many levels a value nests, or `limit` if that is fewer.
pub(super) fn depth(value: &dyn PartialReflect, limit: usize) -> usize {
    let parts: Parts = match value.reflect_ref() {
        _ if limit == 0 => return 0,
        ReflectRef::Struct(it) => Box::new((0..it.field_len()).filter_map(|n| it.field_at(n))),
        ReflectRef::TupleStruct(it) => Box::new(it.iter_fields()),
        ReflectRef::Tuple(it) => Box::new(it.iter_fields()),
        ReflectRef::Enum(it) => Box::new(it.iter_fields().map(|field| field.value())),
        ReflectRef::List(it) => Box::new(it.iter()),
        ReflectRef::Array(it) => Box::new(it.iter()),
        ReflectRef::Map(it) => Box::new(it.iter().flat_map(|(key, value)| [key, value])),
        ReflectRef::Set(it) => it.iter(),
        _ => return 0,
    };
    1 + parts.map(|part| depth(part, limit - 1)).max().unwrap_or(0)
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

/// The way from a value to one of its parts.
#[derive(Clone)]
pub(super) enum Step {
    /// A field or element. An enum's field belongs to one variant.
    Index(usize, Option<usize>),
    Key(Rc<dyn PartialReflect>),
}

impl Step {
    pub fn follow<'a>(
        &self,
        value: &'a mut dyn PartialReflect,
    ) -> Option<&'a mut dyn PartialReflect> {
        match self {
            Self::Index(index, variant) if variant_of(value) == *variant => part_at(value, *index),
            Self::Index(..) => None,
            Self::Key(key) => value.reflect_mut().as_map().ok()?.get_mut(&**key),
        }
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Index(a, in_a), Self::Index(b, in_b)) => (a, in_a) == (b, in_b),
            (Self::Key(a), Self::Key(b)) => {
                Rc::ptr_eq(a, b) || a.reflect_partial_eq(&**b) == Some(true)
            }
            _ => false,
        }
    }
}

impl Eq for Step {}

impl Hash for Step {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Index(index, _) => index.hash(state),
            Self::Key(key) => key.reflect_hash().hash(state),
        }
    }
}
