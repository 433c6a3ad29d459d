//! Properties, constants, and what building any member needs.

use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::{Bytes, ConstantDef, EnumEntry, Member, Mode, ParamDef, PropertyDef};
use lua_bridge::{Result, Type, Value};

use super::function::{Body, lay_out};
use super::spelling::Form;
use super::storage::HostStorage;
use super::{LB_DELEGATE, LB_MULTICAST, lb_function, lb_thunk};
use crate::context::{Context, UserData, lb_finalizer};
use crate::input::{check_flags, lb_name, malformed};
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

/// Describes a constant (a boolean, number or string), or an enum's entry (an integer).
#[repr(C)]
pub struct lb_constant {
    size: usize,
    pub(crate) name: lb_name,
    value: lb_value,
    doc: lb_name,
}

pub(super) fn constant(value: &lb_value) -> Result<Constant> {
    value.constant()?.ok_or_else(|| malformed("the value is no boolean, number or string"))
}

/// The class or struct that members belong to.
#[derive(Clone)]
pub(crate) struct Owner {
    pub name: String,
    pub structure: Option<Type>,
}

/// Gathers the `data` of one API call's descriptors, to take it over if the call succeeds.
pub(super) struct Builder<'a> {
    pub context: &'a Rc<Context>,
    data: RefCell<Vec<Rc<UserData>>>,
}

impl<'a> Builder<'a> {
    pub fn new(context: &'a Rc<Context>) -> Self {
        Self { context, data: RefCell::default() }
    }

    pub fn run<R>(context: &'a Rc<Context>, build: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        let builder = Self::new(context);
        build(&builder).inspect(|_| builder.data.borrow().iter().for_each(|it| it.accept()))
    }

    pub fn user_data(&self, pointer: *mut c_void, finalize: lb_finalizer) -> Rc<UserData> {
        let data = UserData::new(pointer, finalize);
        self.data.borrow_mut().push(data.clone());
        data
    }
}

/// Puts a descriptor's name before the error of building it.
pub(super) fn blaming<R>(name: &lb_name, build: impl FnOnce(&str) -> Result<R>) -> Result<R> {
    let name = name.get("name")?;
    build(name).map_err(|error| error.context(name))
}

impl lb_property {
    /// Tells a struct's storage of this field, if it needs to know.
    pub(super) fn enter_in(&self, storage: &mut HostStorage, context: &Rc<Context>) -> Result<()> {
        if self.get.is_some() || self.flags & LB_SLOT != 0 {
            return Ok(());
        }
        let ty = context.c_type(self.r#type.get("type")?)?;
        if ty.is_managed { storage.manage(self.offset, &ty.ty) } else { Ok(()) }
    }

    /// Refuses a late field that the struct's storage would copy byte by byte, and must not.
    fn check_managed(&self, context: &Rc<Context>, owner: &Owner) -> Result<()> {
        let field = context.c_type(self.r#type.get("type")?)?;
        if field.is_managed
            && owner.structure.is_some()
            && let Form::Struct(Some(managed)) = &context.c_type(&owner.name)?.form
            && !managed.iter().any(|(at, ty)| *at == self.offset && ty.name() == field.ty.name())
        {
            return Err(malformed(
                "a field that owns memory must be listed in its struct's own lb_type",
            ));
        }
        Ok(())
    }

    fn slot(&self, name: &str, owner: &Owner) -> Result<PropertyDef> {
        let is_bare = self.flags == LB_SLOT && self.get.or(self.set).is_none() && self.offset == 0;
        match is_bare && owner.structure.is_none() && self.r#type.get("type")? == "any" {
            true => Ok(PropertyDef::slot::<Value>(name)),
            false => {
                Err(malformed("a slot is a class's `any`, with no thunk, offset or other flag"))
            }
        }
    }

    pub(super) fn member(&self, builder: &Builder, owner: Option<&Owner>) -> Result<Member> {
        blaming(&self.name, |name| {
            check_flags(self.flags, LB_READ_ONLY | LB_SLOT, "flags")?;
            let owner = owner.ok_or_else(|| malformed("only a class or struct has properties"))?;
            let ty = builder.context.c_type(self.r#type.get("type")?)?.ty.clone();
            let data = builder.user_data(self.data, self.finalize);
            let accessor = |thunk, mode| {
                let value = ParamDef::new("value", ty.clone(), mode);
                let signature = lay_out(vec![value], ty.layout().size(), Some(owner))?;
                Body { thunk, data: data.clone(), flags: 0 }.define(
                    builder.context,
                    name,
                    &signature,
                )
            };
            let mut property = match (self.get, self.set) {
                _ if self.flags & LB_SLOT != 0 => self.slot(name, owner)?,
                (None, None) => {
                    self.check_managed(builder.context, owner)?;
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

impl lb_function {
    pub(super) fn member(&self, builder: &Builder, owner: Option<&Owner>) -> Result<Member> {
        blaming(&self.name, |name| {
            let is_class = owner.is_some_and(|it| it.structure.is_none());
            let signature = || self.signature(builder.context, None);
            let delegate = match self.flags {
                LB_MULTICAST if is_class => PropertyDef::dynamic_multicast(name, &signature()?),
                LB_DELEGATE if is_class => PropertyDef::dynamic_delegate(name, &signature()?),
                _ => return self.define(builder, owner).map(Member::Function),
            };
            if self.thunk.is_some() {
                return Err(malformed("a delegate has no thunk"));
            }
            builder.user_data(self.data, self.finalize);
            Ok(Member::Property(delegate.with_doc(self.doc()?)))
        })
    }
}

impl lb_constant {
    pub(super) fn member(&self) -> Result<Member> {
        blaming(&self.name, |name| {
            let def = match constant(&self.value)? {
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
        blaming(&self.name, |name| match constant(&self.value)? {
            Constant::Plain(Value::Integer(value)) => {
                Ok(EnumEntry::new(name, value).with_doc(self.doc.doc()?))
            }
            _ => Err(malformed("an entry's value is an integer")),
        })
    }
}
