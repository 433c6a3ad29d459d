//! Makes and copies values with what the `TypeRegistry` knows of their types.

use bevy_reflect::array::DynamicArray;
use bevy_reflect::tuple::DynamicTuple;
use bevy_reflect::{
    PartialReflect, ReflectFromReflect, ReflectRef, Type, TypeData, TypeInfo, TypeRegistration,
    TypeRegistryArc,
};

use super::parts::{Boxed, Parts, info_of, name};
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Maker(pub TypeRegistryArc);

pub(super) fn cannot_make(info: &TypeInfo) -> Error {
    Error::conversion(format!("{} cannot be made through reflection", name(info)))
}

pub(super) fn unregistered(path: &str) -> Error {
    Error::new(ErrorKind::Definition, format!("{path} is not in the TypeRegistry"))
}

impl Maker {
    pub fn info(&self, ty: Type) -> Result<&'static TypeInfo> {
        self.0.read().get_type_info(ty.id()).ok_or_else(|| unregistered(ty.path()))
    }

    /// The type that has this short or full path.
    pub fn named(&self, path: &str) -> Option<&'static TypeInfo> {
        let types = self.0.read();
        let found = types.get_with_short_type_path(path).or_else(|| types.get_with_type_path(path));
        found.map(TypeRegistration::type_info)
    }

    pub fn data<T: TypeData + Clone>(&self, info: &TypeInfo) -> Option<T> {
        self.0.read().get_type_data::<T>(info.type_id()).cloned()
    }

    /// Makes a value of a type from one that has its form.
    pub fn concrete(&self, info: &TypeInfo, form: &dyn PartialReflect) -> Option<Boxed> {
        Some(self.data::<ReflectFromReflect>(info)?.from_reflect(form)?)
    }

    /// Copies a value. Where only `FromReflect` can, ignored fields take their defaults.
    pub fn copy(&self, value: &dyn PartialReflect) -> Result<Boxed> {
        if let Ok(copy) = value.reflect_clone() {
            return Ok(copy);
        }
        let info = info_of(value)?;
        if let Some(copy) = self.concrete(info, value) {
            return Ok(copy);
        }
        // Not `to_dynamic`, which panics on a map whose keys have no reflected hash.
        let copies = |all: Parts| all.map(|part| self.copy(part)).collect::<Result<Vec<_>>>();
        match value.reflect_ref() {
            ReflectRef::Tuple(it) => Ok(self.row(info, copies(Box::new(it.iter_fields()))?)),
            ReflectRef::Array(it) => Ok(self.row(info, copies(Box::new(it.iter()))?)),
            _ => Err(Error::usage(format!("{} cannot be copied", name(info)))),
        }
    }

    /// Makes a tuple or array. It stays dynamic unless the host has registered a way to make it.
    pub fn row(&self, info: &'static TypeInfo, parts: Vec<Boxed>) -> Boxed {
        let dynamic: Boxed = if matches!(info, TypeInfo::Tuple(_)) {
            let mut tuple = DynamicTuple::from_iter(parts);
            tuple.set_represented_type(Some(info));
            Box::new(tuple)
        } else {
            let mut array = DynamicArray::new(parts.into());
            array.set_represented_type(Some(info).filter(|it| it.as_array().is_ok()));
            Box::new(array)
        };
        self.concrete(info, &*dynamic).unwrap_or(dynamic)
    }
}
