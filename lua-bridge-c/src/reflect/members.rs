//! Properties and constants.

use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::Value;
use lua_bridge::{Bytes, ConstantDef, EnumEntry, Member, Mode, ParamDef, PropertyDef, Result};

use super::builder::{Builder, DeclaringType, with_error_context};
use super::params::lay_out;
use super::storage::HostStorage;
use super::thunk::{Thunk, lb_thunk};
use crate::c_type::Repr;
use crate::callback::lb_finalizer;
use crate::context::Context;
use crate::input::{Descriptor, check_flags, lb_name, malformed};
use crate::value::{Constant, lb_value};

/// lb_property.flags: scripts cannot assign it, or anything inside it.
pub const LB_READ_ONLY: u32 = 1;
/// lb_property.flags, alone: a class's property of type `any` that has no memory or thunk of the
/// host's, which uses lb_get and lb_set. In an object that Lua owns it is no root, unlike a
/// handle, so cycles through it are collected.
pub const LB_SLOT: u32 = 2;

/// Describes a property of a class, or a field of a struct: by its offset, or by `get`.
#[repr(C)]
pub struct lb_property {
    size: usize,
    pub(crate) name: lb_name,
    r#type: lb_name,
    offset: usize,
    flags: u32,
    /// Assigns the value to `params`, which points to one of `type`.
    get: lb_thunk,
    /// Takes the value from `params`. Needs `get`.
    set: lb_thunk,
    doc: lb_name,
    data: *mut c_void,
    finalize: lb_finalizer,
}

impl Descriptor for lb_property {}

/// Describes a constant (a boolean, number or string), or an enum's entry (an integer).
#[repr(C)]
pub struct lb_constant {
    size: usize,
    pub(crate) name: lb_name,
    value: lb_value,
    doc: lb_name,
}

impl Descriptor for lb_constant {}

impl lb_property {
    /// Tells a struct's storage of this field, if it needs to know.
    pub(super) fn register_in(
        &self,
        storage: &mut HostStorage,
        context: &Rc<Context>,
    ) -> Result<()> {
        if self.get.is_some() || self.flags & LB_SLOT != 0 {
            return Ok(());
        }
        let ty = context.stored_type(self.r#type.get("type")?)?;
        if !ty.has_default && storage.has_default && !storage.makes_fields(ty.is_managed) {
            return Err(malformed("its type has no default, so the struct needs LB_NO_DEFAULT"));
        }
        storage.is_plain &= ty.is_plain;
        if ty.is_managed { storage.manage(self.offset, &ty.ty) } else { Ok(()) }
    }

    /// Refuses a field that owns memory but was not in its struct's `lb_type`, as one from a
    /// resolver or an extension. The struct's storage would copy it byte by byte.
    fn check_managed(&self, context: &Rc<Context>, declaring: &DeclaringType) -> Result<()> {
        let field = context.stored_type(self.r#type.get("type")?)?;
        if field.is_managed
            && declaring.structure.is_some()
            && let Repr::Struct(Some(managed)) = &context.c_type(&declaring.name)?.repr
            && !managed.iter().any(|(at, ty)| *at == self.offset && ty.name() == field.ty.name())
        {
            return Err(malformed(
                "a field that owns memory must be listed in its struct's own lb_type",
            ));
        }
        Ok(())
    }

    fn slot(&self, name: &str, declaring: &DeclaringType) -> Result<PropertyDef> {
        let is_bare = self.flags == LB_SLOT && self.get.or(self.set).is_none() && self.offset == 0;
        match is_bare && declaring.structure.is_none() && self.r#type.get("type")? == "any" {
            true => Ok(PropertyDef::slot::<Value>(name)),
            false => {
                Err(malformed("a slot is a class's `any`, with no thunk, offset or other flag"))
            }
        }
    }

    pub(super) fn member(
        &self,
        builder: &Builder,
        declaring: Option<&DeclaringType>,
    ) -> Result<Member> {
        with_error_context(&self.name, |name| {
            check_flags(self.flags, LB_READ_ONLY | LB_SLOT, "flags")?;
            let declaring =
                declaring.ok_or_else(|| malformed("only a class or struct has properties"))?;
            let stored = builder.context.stored_type(self.r#type.get("type")?)?;
            let ty = stored.ty.clone();
            if self.get.is_some() && !stored.has_default {
                return Err(malformed("the type has no default for `get` to assign to"));
            }
            let data = builder.user_data(self.data, self.finalize);
            let accessor = |thunk, mode| {
                let value = ParamDef::new("value", ty.clone(), mode);
                let signature = lay_out(vec![value], ty.layout().size(), Some(declaring))?;
                Thunk { thunk, data: data.clone(), flags: 0 }.define(
                    builder.context,
                    name,
                    &signature,
                )
            };
            let mut property = match (self.get, self.set) {
                _ if self.flags & LB_SLOT != 0 => self.slot(name, declaring)?,
                (None, None) => {
                    self.check_managed(builder.context, declaring)?;
                    // SAFETY: by the Layouts rule, the host's type has a value of `type` at
                    // `offset`.
                    unsafe { PropertyDef::at_offset(name, ty.clone(), self.offset) }
                }
                (None, Some(_)) => return Err(malformed("`set` needs `get`")),
                (get, set) => PropertyDef::computed(
                    accessor(get, Mode::Return)?,
                    set.map(|_| accessor(set, Mode::In)).transpose()?,
                ),
            };
            if self.flags & LB_READ_ONLY != 0 {
                property = property.read_only();
            }
            Ok(Member::Property(property.with_doc(self.doc.doc()?)))
        })
    }
}

impl lb_constant {
    fn value(&self) -> Result<Constant> {
        // SAFETY: the value is part of an `lb_constant`, which only the host makes.
        unsafe { self.value.to_constant() }
    }

    pub(super) fn member(&self) -> Result<Member> {
        with_error_context(&self.name, |name| {
            let def = match self.value()? {
                Constant::Plain(Value::Boolean(it)) => ConstantDef::new(name, it),
                Constant::Plain(Value::Integer(it)) => ConstantDef::new(name, it),
                Constant::Plain(Value::Number(it)) => ConstantDef::new(name, it),
                Constant::Bytes(it) => ConstantDef::new(name, Bytes(it.to_vec())),
                other => ConstantDef::new(name, other),
            };
            Ok(Member::Constant(def.with_doc(self.doc.doc()?)))
        })
    }

    pub(super) fn entry(&self) -> Result<EnumEntry> {
        with_error_context(&self.name, |name| match self.value()? {
            Constant::Plain(Value::Integer(value)) => {
                Ok(EnumEntry::new(name, value).with_doc(self.doc.doc()?))
            }
            _ => Err(malformed("an entry's value is an integer")),
        })
    }
}
