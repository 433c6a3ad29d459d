//! What an `Env` keeps of the host's registries.
//!
//! Invariant: no lock is held while a script or a registered function runs.

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::Rc;

use bevy_reflect::array::DynamicArray;
use bevy_reflect::func::FunctionRegistryArc;
use bevy_reflect::tuple::DynamicTuple;
use bevy_reflect::{
    PartialReflect, ReflectFromReflect, ReflectRef, Type, TypeData, TypeInfo, TypeRegistration,
    TypeRegistryArc,
};
use rustc_hash::FxHashMap;

use super::parts::{Boxed, Parts, info_of, name};
use super::{functions, plain};
use crate::error::{Error, ErrorKind, Result};
use crate::reflect::{EnumEntry, TypeDef};
use crate::vm::{KindId, Lua, Ref};

pub(super) struct Registry {
    pub types: TypeRegistryArc,
    pub functions: FunctionRegistryArc,
    /// The kind of userdata of each type that has been pushed.
    pub kinds: RefCell<FxHashMap<TypeId, KindId>>,
    /// The userdata of each node, by the node's address, held weakly.
    pub userdata: Ref,
}

pub(super) fn cannot_make(info: &TypeInfo) -> Error {
    Error::conversion(format!("{} cannot be made through reflection", name(info)))
}

pub(super) fn unregistered(path: &str) -> Error {
    Error::new(ErrorKind::Definition, format!("{path} is not in the TypeRegistry"))
}

impl Registry {
    pub fn new(
        lua: &mut Lua,
        types: TypeRegistryArc,
        functions: FunctionRegistryArc,
    ) -> Result<Self> {
        let mut lua = lua.guard();
        lua.push_weak_table(false)?;
        Ok(Self { types, functions, kinds: RefCell::default(), userdata: lua.pop_ref()? })
    }

    pub fn of(lua: &Lua) -> Result<Rc<Self>> {
        let missing =
            |_| Error::usage("this Env has no reflected types; call `add_reflected_types`");
        lua.data().cloned().map_err(missing)
    }

    pub fn info(&self, ty: Type) -> Result<&'static TypeInfo> {
        self.types.read().get_type_info(ty.id()).ok_or_else(|| unregistered(ty.path()))
    }

    /// The type that has this short or full path.
    pub fn named(&self, path: &str) -> Option<&'static TypeInfo> {
        let types = self.types.read();
        let found = types.get_with_short_type_path(path).or_else(|| types.get_with_type_path(path));
        found.map(TypeRegistration::type_info)
    }

    pub fn data<T: TypeData + Clone>(&self, info: &TypeInfo) -> Option<T> {
        self.types.read().get_type_data::<T>(info.type_id()).cloned()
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

    /// What `Host` has under a name.
    pub fn resolve(self: &Rc<Self>, name: &str) -> Option<TypeDef> {
        let info = self.named(name)?;
        let def = match plain::entries(info) {
            Some(entries) => {
                TypeDef::enumeration(name, entries.map(|(name, value)| EnumEntry::new(name, value)))
            }
            None if plain::has_views(info) => {
                TypeDef::library(name).constructor(functions::constructor(self, info))
            }
            None => return None,
        };
        Some(self.functions_of(Some(info)).into_iter().fold(def, TypeDef::function))
    }
}
