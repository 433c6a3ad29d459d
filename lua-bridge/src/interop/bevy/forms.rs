//! Describes each reflected type to the object layer.

use std::alloc::Layout;
use std::any::TypeId;
use std::borrow::Cow;
use std::path::PathBuf;

use bevy_reflect::{PartialReflect, TypeInfo};

use super::handle::{Form, Handle};
use super::maker::Maker;
use super::parts::{self, entries, fields, is_option, unwrap_options, variant_of};
use super::registry::Registry;
use super::{containers, members};
use crate::error::{Error, Result};
use crate::object::push_part;
use crate::reflect::{Codec, Indirect, Kind, Storage, Structs, Type, TypeDef, ValuePtr};
use crate::value::{FromLua, IntoLua, Push, Shape, nested};
use crate::vm::{Lua, StackIndex};

/// The types that scripts see as numbers, booleans and strings.
pub(super) fn plain_forms() -> impl Iterator<Item = (TypeId, Form)> {
    macro_rules! own {
        ($($ty:ty),*) => { [$((TypeId::of::<$ty>(), Form::native::<$ty>(Type::of::<$ty>()))),*] };
    }
    let refuse = |text, lua: &mut Lua| {
        String::from_lua(text, lua).and(Err(Error::usage("a script cannot make a &'static str")))
    };
    let text = Type::converted::<&'static str>(Shape::String, None, refuse, IntoLua::into_lua);
    let numbers = own![f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize];
    let others = own![bool, char, String, Cow<'static, str>, PathBuf];
    numbers.into_iter().chain(others).chain([(TypeId::of::<&str>(), Form::native::<&str>(text))])
}

impl Registry {
    /// The form of a field or element, whose type may have no static description.
    pub fn form_of_part(&self, ty: bevy_reflect::Type, info: Option<&'static TypeInfo>) -> Form {
        if let Some(known) = self.known_form(ty.id()) {
            return known;
        }
        // A container that is its own element would have no end.
        let is_new = self.describing.borrow_mut().insert(ty.id());
        let info = info.or_else(|| self.maker.info(ty).ok()).filter(|_| is_new);
        let (kind, shape) = match info {
            Some(info) => self.kind_of(info),
            None => (None, Shape::Any),
        };
        let name = info.map_or(ty.short_path(), |info| self.name_of(info));
        let handles = Handles { ty, info, maker: self.maker.clone() };
        let kind = kind.unwrap_or_else(|| Kind::Plain(Box::new(handles.clone())));
        // SAFETY: the kind, the storage and the operations are all for handles.
        let form = unsafe { Form::of_handles(Type::of_handles(name, shape, kind, handles)) };
        if is_new {
            self.describing.borrow_mut().remove(&ty.id());
            self.forms.borrow_mut().insert(ty.id(), form.clone());
        }
        form
    }

    pub fn form_of(&self, info: &'static TypeInfo) -> Form {
        self.form_of_part(*info.ty(), Some(info))
    }

    /// No kind for a type that crosses as a copy.
    fn kind_of(&self, info: &'static TypeInfo) -> (Option<Kind>, Shape) {
        let shape = |form: &Form| Box::new(form.ty.shape().clone());
        let array = |element: Form| {
            let shape = Shape::Array(shape(&element));
            (Some(containers::array(info, element)), shape)
        };
        match info {
            TypeInfo::List(it) => array(self.form_of_part(it.item_ty(), it.item_info())),
            TypeInfo::Array(it) => array(self.form_of_part(it.item_ty(), it.item_info())),
            TypeInfo::Map(it) => {
                let key = self.form_of_part(it.key_ty(), it.key_info());
                let value = self.form_of_part(it.value_ty(), it.value_info());
                let shape = Shape::Map(shape(&key), shape(&value));
                (Some(containers::map(&self.maker, key, Some(value))), shape)
            }
            TypeInfo::Set(it) => {
                let key = self.form_of_part(it.value_ty(), None);
                let shape = Shape::Set(shape(&key));
                (Some(containers::map(&self.maker, key, None)), shape)
            }
            _ if let Some(some) = parts::inside_option(info) => {
                let inner = self.form_of_part(some.ty, some.info);
                let shape = Shape::Optional(shape(&inner));
                (inner.ty.has_views().then(|| containers::option(inner)), shape)
            }
            _ => (
                entries(info).is_none().then_some(Kind::Struct),
                Shape::Named(self.name_of(info).into()),
            ),
        }
    }

    /// Pushes a value that no script can reach, and that has parts, as plain data.
    fn push_data(
        &self,
        lua: &mut Lua,
        value: &mut Handle,
        info: &TypeInfo,
        structs: Structs,
    ) -> Result<()> {
        let variant = variant_of(value.get()?);
        let name = info.as_enum().ok().zip(variant).and_then(|(all, n)| all.variant_at(n));
        let (name, fields) = (name.map(|it| it.name()), fields(info, variant));
        if let Some(name) = name.filter(|_| fields.is_empty()) {
            return name.push_onto(lua);
        }
        let whole = lua.push_table(0, 0)?;
        let table = if name.is_some() { lua.push_table(0, 0)? } else { whole };
        for (index, field) in fields.iter().enumerate() {
            let form = self.form_of_part(field.ty, field.info);
            field.push_key(lua, index)?;
            match value.walk(false, &form, |it| parts::field_of(it, index)) {
                part if part.is_null() => lua.push_nil()?,
                // SAFETY: the part is of this form, and private.
                part => push_part(lua, unsafe { ValuePtr::new(&form.ty, part) }, structs)?,
            }
            lua.raw_set(table)?;
        }
        name.map_or(Ok(()), |name| lua.raw_set_field(whole, name))
    }
}

/// All that is done with the handles of one type.
#[derive(Clone)]
struct Handles {
    ty: bevy_reflect::Type,
    info: Option<&'static TypeInfo>,
    maker: Maker,
}

// SAFETY: the layout is a handle's, and `destroy` drops one. `Indirect` replaces the rest.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body only casts its pointers")]
unsafe impl Storage for Handles {
    fn layout(&self) -> Layout {
        Layout::new::<Handle>()
    }

    fn needs_destroy(&self) -> bool {
        true
    }

    unsafe fn construct(&self, _: *mut u8) -> bool {
        false
    }

    unsafe fn copy(&self, _: *mut u8, _: *const u8) {
        unreachable!("an indirect type is copied through `Indirect`")
    }

    unsafe fn assign(&self, _: *mut u8, _: *mut u8) {
        unreachable!("an indirect type is assigned through `Indirect`")
    }

    unsafe fn destroy(&self, value: *mut u8) {
        value.cast::<Handle>().drop_in_place()
    }

    unsafe fn heap_size(&self, value: *const u8) -> usize {
        Handle::at(value).get().map_or(0, parts::size)
    }

    unsafe fn equal(&self, a: *const u8, b: *const u8) -> Option<bool> {
        let both = Handle::at(a).get().ok().zip(Handle::at(b).get().ok());
        Some(both.is_some_and(|(a, b)| b.reflect_partial_eq(a) == Some(true)))
    }
}

#[allow(unsafe_op_in_unsafe_fn, reason = "by the trait's contract, each pointer is a handle's")]
impl Indirect for Handles {
    fn rust_type(&self) -> TypeId {
        self.ty.id()
    }

    fn definition(&self, lua: &mut Lua, ty: &Type) -> Result<TypeDef> {
        let info = self.info.map_or_else(|| self.maker.info(self.ty), Ok)?;
        Ok(members::definition(&Registry::of(lua)?, info, ty))
    }

    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, target: *mut u8) -> Result<()> {
        let value = Registry::of(lua)?.read(lua, self.ty, at)?;
        target.cast::<Handle>().write(Handle::owning(value));
        Ok(())
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) -> Result<()> {
        let copy = self.maker.copy(Handle::at(source).get()?)?;
        target.cast::<Handle>().write(Handle::owning(copy));
        Ok(())
    }

    unsafe fn is_copied_whole(&self, value: *const u8) -> bool {
        Handle::at(value).get().is_ok_and(|it| it.reflect_clone().is_ok())
    }

    unsafe fn assign(&self, value: *mut u8, source: *mut u8) -> Result<()> {
        parts::assign(Handle::at(value).get_mut()?, Handle::at(source).take()?)
    }

    unsafe fn address(&self, value: *mut u8) -> *mut u8 {
        let value = Handle::at(value).borrow();
        value.map_or(std::ptr::null_mut(), |it| it.address_if(|any| any.type_id() == self.ty.id()))
    }

    unsafe fn show(&self, value: *const u8) -> String {
        Handle::at(value).get().map_or_else(|error| error.to_string(), |it| format!("{it:?}"))
    }

    unsafe fn push_table(&self, lua: &mut Lua, value: *mut u8, structs: Structs) -> Result<bool> {
        let (registry, value) = (Registry::of(lua)?, Handle::at(value));
        match self.info {
            Some(info @ (TypeInfo::Enum(_) | TypeInfo::Tuple(_) | TypeInfo::TupleStruct(_))) => {
                nested(lua, |lua| registry.push_data(lua, value, info, structs))?
            }
            Some(TypeInfo::Opaque(_)) => {
                registry.push_owned(lua, self.maker.copy(value.get()?)?)?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// For an enum with no fields, an `Option` of a plain value, and a value of no known type.
#[allow(unsafe_op_in_unsafe_fn, reason = "by the trait's contract, each pointer is a handle's")]
impl Codec for Handles {
    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, target: *mut u8) -> Result<()> {
        Indirect::read(self, lua, at, target)
    }

    unsafe fn push(&self, lua: &mut Lua, source: *const u8) -> Result<()> {
        let Some(value) = unwrap_options(Handle::at(source).get()?) else { return lua.push_nil() };
        match variant_of(value).filter(|_| self.info.is_some_and(|it| !is_option(it))) {
            Some(index) => index.push_onto(lua),
            None => {
                let copy: Box<dyn PartialReflect> = self.maker.copy(value)?;
                Registry::of(lua)?.push_owned(lua, copy)?;
                // A write to a copy would be lost.
                crate::object::make_top_read_only(lua)
            }
        }
    }
}
