//! What an `Env` keeps of the host's registries.
//!
//! Invariant: no lock is held while a script or a registered function runs.

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::Rc;

use bevy_reflect::func::FunctionRegistryArc;
use bevy_reflect::{PartialReflect, TypeInfo, TypeRegistryArc};
use rustc_hash::{FxHashMap, FxHashSet};

use super::forms::plain_forms;
use super::handle::{Borrowed, Form, Handle};
use super::maker::Maker;
use super::parts::{Boxed, entries, info_of, is_option, name, variant_of};
use crate::error::{Error, Result};
use crate::object::{overwrite_argument, push_indirect, push_value};
use crate::reflect::{EnumEntry, Owned, TypeDef, ValuePtr};
use crate::value::{Push, nested};
use crate::vm::{Lua, StackIndex};

pub(super) struct Registry {
    pub maker: Maker,
    pub functions: FunctionRegistryArc,
    pub forms: RefCell<FxHashMap<TypeId, Form>>,
    /// The types whose forms are being made.
    pub describing: RefCell<FxHashSet<TypeId>>,
}

impl Registry {
    pub fn new(types: TypeRegistryArc, functions: FunctionRegistryArc) -> Self {
        let forms = RefCell::new(plain_forms().collect());
        Self { maker: Maker(types), functions, forms, describing: RefCell::default() }
    }

    pub fn of(lua: &Lua) -> Result<Rc<Self>> {
        let missing =
            |_| Error::usage("this Env has no reflected types; call `add_reflected_types`");
        lua.data().cloned().map_err(missing)
    }

    pub fn known_form(&self, id: TypeId) -> Option<Form> {
        self.forms.borrow().get(&id).cloned()
    }

    /// The name that scripts know a type by: its short path, unless another has that too.
    pub fn name_of(&self, info: &TypeInfo) -> &'static str {
        if self.maker.0.read().is_ambiguous(name(info)) { info.type_path() } else { name(info) }
    }

    /// What `Host` has under a name.
    pub fn resolve(self: &Rc<Self>, name: &str) -> Option<TypeDef> {
        let info = self.maker.named(name)?;
        let form = Some(self.form_of(info)).filter(|it| !it.is_native())?;
        if form.ty.is_compound() {
            return Some(TypeDef::of_handles(form.ty));
        }
        let entries = entries(info)?.map(|(name, value)| EnumEntry::new(name, value));
        let def = TypeDef::enumeration(name, entries);
        Some(self.functions_of(Some(info)).into_iter().fold(def, TypeDef::function))
    }

    /// Assigns a `&mut` argument of a native type to the struct or view in a slot, if that is one.
    pub fn write_back_native(
        &self,
        lua: &mut Lua,
        at: StackIndex,
        value: &dyn PartialReflect,
    ) -> Result<bool> {
        let Some(form) = Some(self.form_of(info_of(value)?)).filter(Form::is_native) else {
            return Ok(false);
        };
        let mut copy = self.maker.copy(value)?;
        // SAFETY: a native form needs no room, and gives the address of the private copy, or null.
        unsafe {
            let address = form.address_of(Borrowed::Writable(&mut *copy), &mut None);
            Ok(!address.is_null() && overwrite_argument(lua, at, ValuePtr::new(&form.ty, address))?)
        }
    }

    /// Stack: pushes 1. A struct or container is a userdata that owns the value.
    pub fn push_owned(&self, lua: &mut Lua, mut value: Boxed) -> Result<()> {
        let info = info_of(&*value)?;
        let form = self.form_of(info);
        if form.is_native() {
            // SAFETY: a native form needs no room, and the value outlives the address.
            let address = unsafe { form.address_of(Borrowed::Writable(&mut *value), &mut None) };
            if address.is_null() {
                return Err(Error::expected(name(info), value.reflect_short_type_path()));
            }
            // SAFETY: the address is that of a private value of this type.
            return push_value(lua, unsafe { ValuePtr::new(&form.ty, address) }, false);
        }
        if form.ty.is_compound() {
            // SAFETY: a form that is not native describes handles.
            return push_indirect(lua, unsafe {
                Owned::from_rust(&form.ty, Handle::owning(value))
            }?);
        }
        let Some(some) = value.reflect_ref().as_enum().ok().filter(|_| is_option(info)) else {
            return variant_of(&*value).push_onto(lua);
        };
        match some.field_at(0).map(|it| self.maker.copy(it)).transpose()? {
            Some(inner) => nested(lua, |lua| self.push_owned(lua, inner)),
            None => lua.push_nil(),
        }
    }
}
