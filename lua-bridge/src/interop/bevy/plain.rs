//! The reflected types that scripts see as plain values.

use std::borrow::Cow;
use std::path::PathBuf;

use bevy_reflect::enums::VariantInfo;
use bevy_reflect::{PartialReflect, ReflectRef, Type, TypeInfo};

use super::parts::{Boxed, info_of, is_option};
use crate::error::{Error, Result};
use crate::value::{FromLua, IntoLua, Push, Shape};
use crate::vm::{Lua, StackIndex};

/// A copy of a plain value, to be pushed once its owner is no longer borrowed.
pub(super) type Plain = Box<dyn FnOnce(&mut Lua) -> Result<()>>;

fn plain(value: impl IntoLua + 'static) -> Plain {
    Box::new(|lua| value.push_onto(lua))
}

fn one_char(text: String) -> Result<char> {
    text.parse().map_err(|_| Error::expected("one character", text.chars().count()))
}

fn path_text(path: &std::path::Path) -> Result<String> {
    path.to_str().map(String::from).ok_or_else(|| Error::conversion("the path is not UTF-8"))
}

fn static_text(_: String) -> Result<&'static str> {
    Err(Error::usage("a script cannot make a &'static str"))
}

/// Each type crosses as another, with a conversion from that and one to it.
macro_rules! plain_types {
    ($($same:ty),*; $($ty:ty as $via:ty: $from:expr, $to:expr;)*) => {
        plain_types!($($same as $same: Ok, |it: &$same| Ok(it.to_owned());)*
            $($ty as $via: $from, $to;)*);
    };
    ($($ty:ty as $via:ty: $from:expr, $to:expr;)*) => {
        /// What editors show for a type.
        pub(super) fn shape(ty: Type) -> Shape {
            $(if ty.is::<$ty>() {
                return <$via>::accepts();
            })*
            Shape::Any
        }

        /// Converts a slot, if `ty` is a number, a `bool` or text.
        pub(super) fn read(lua: &mut Lua, ty: Type, at: StackIndex) -> Option<Result<Boxed>> {
            $(if ty.is::<$ty>() {
                let value: Result<$ty> = <$via>::from_slot(lua, at).and_then($from);
                return Some(value.map(|value| Box::new(value) as Boxed));
            })*
            None
        }

        fn copy_opaque(value: &dyn PartialReflect) -> Result<Option<Plain>> {
            $(if let Some(value) = value.try_downcast_ref::<$ty>() {
                let copy: Result<$via> = $to(value);
                return copy.map(|copy| Some(plain(copy)));
            })*
            Ok(None)
        }
    };
}

plain_types! {
    f32, f64, bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, String;
    char as String: one_char, |it: &char| Ok(it.to_string());
    Cow<'static, str> as String: |text| Ok(text.into()), |it: &str| Ok(it.into());
    &'static str as String: static_text, |it: &str| Ok(it.into());
    PathBuf as String: |text| Ok(text.into()), path_text;
}

/// The names and values of an enum whose variants have no fields. Scripts see integers.
pub(super) fn entries(info: &TypeInfo) -> Option<impl Iterator<Item = (&'static str, i64)>> {
    let variants = info.as_enum().ok()?.iter();
    let is_plain = variants.clone().all(|variant| matches!(variant, VariantInfo::Unit(_)));
    is_plain.then(|| variants.map(VariantInfo::name).zip(0..))
}

/// Whether scripts see a type as userdata.
pub(super) fn has_views(info: &TypeInfo) -> bool {
    shape(*info.ty()) == Shape::Any && entries(info).is_none() && !is_option(info)
}

/// Copies a value, if it is plain.
pub(super) fn copy(value: &dyn PartialReflect) -> Result<Option<Plain>> {
    match value.reflect_ref() {
        ReflectRef::Enum(entry) if entries(info_of(value)?).is_some() => {
            Ok(Some(plain(entry.variant_index())))
        }
        ReflectRef::Opaque(_) => copy_opaque(value),
        _ => Ok(None),
    }
}
