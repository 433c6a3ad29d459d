//! The traits that the derives implement, and descriptors of the built-in types.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::num::{NonZero, Wrapping};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::codec::Scalar;
use super::ty::{Kind, Type};
use super::type_def::TypeDef;
use crate::value::{
    Bytes, FromLua, Function, IntoLua, LightUserdata, LuaString, Shape, Table, Thread, Userdata,
    Value,
};
use crate::vm::Lua;

/// A type that can be a property, a field, an element or a dynamic parameter.
///
/// `#[derive(Struct)]` and `#[derive(Enum)]` implement it. For a type with conversions of its own,
/// `impl Reflect for MyType {}` is enough. The bridge cannot see into such a type, so it must not
/// hold, at any depth, the struct that it is a field of: a script could nest that without limit.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a property",
    note = "derive `Struct` or `Enum` for it, or hide the field with `#[lua(skip)]`"
)]
pub trait Reflect: FromLua + IntoLua + Clone + 'static {
    /// Describes this very type. Call it through [`Type::of`].
    fn reflect() -> Type {
        Type::copied::<Self>(std::any::type_name::<Self>(), Self::produces(), None)
    }

    /// For a type with conversions of its own: about how many bytes this value holds outside
    /// itself. The collector and the memory limit count them when a script stores it.
    fn heap_size(&self) -> usize {
        0
    }

    /// Like `heap_size`, for a type that needs the `Env` to measure itself.
    #[doc(hidden)]
    fn __footprint(&self, _: &Lua) -> usize {
        self.heap_size()
    }
}

/// A type that scripts copy, and see through views. Use `#[derive(Struct)]`.
pub trait Struct: Reflect {
    /// Describes the fields. `#[export]` blocks add the functions.
    fn definition() -> TypeDef;
}

/// A type whose values have identity: objects. Use `#[derive(Class)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not derive `Class`",
    note = "derive `Class` for it; to share another crate's type, make that a `#[lua(skip)]` field of one",
    note = "an exported trait's class is `dyn Trait` alone, so make `Send` and `Sync` its supertraits"
)]
pub trait Class: 'static {
    /// Describes the fields. `#[export]` blocks add the functions.
    fn definition() -> TypeDef;
}

/// A class that is `Base`, or derives from it. `#[derive(Class)]` implements it.
#[diagnostic::on_unimplemented(message = "`{Self}` does not derive from `{Base}`")]
pub trait Extends<Base> {}

/// An enum that scripts see as integers. Use `#[derive(Enum)]`.
pub trait Enum: Clone + 'static {
    /// The name that scripts see.
    const NAME: &'static str;
    /// The name and value of each entry. There is at least one.
    const ENTRIES: &'static [(&'static str, i64)];

    /// Describes the entries.
    fn definition() -> TypeDef;

    /// The entry of a value.
    fn from_value(value: i64) -> Option<Self>;

    /// This entry's value.
    fn value(&self) -> i64;
}

macro_rules! scalars {
    ($($ty:ident $scalar:ident),*) => {$(
        impl Reflect for $ty {
            fn reflect() -> Type {
                let (name, kind) = (stringify!($ty), Kind::Scalar(Scalar::$scalar));
                // SAFETY: the list below pairs each type with the scalar of its name.
                unsafe { Type::with_kind(name, Self::produces(), kind, Some(Self::default)) }
            }
        }
    )*};
}

scalars!(bool Bool, f32 F32, f64 F64, i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64);

macro_rules! plain {
    ($($name:literal $ty:ty: $default:expr),*) => {$(
        impl Reflect for $ty {
            fn reflect() -> Type {
                Type::copied::<Self>($name, Self::produces(), $default)
            }
        }
    )*};
}

plain!("isize" isize: Some(|| 0), "usize" usize: Some(|| 0), "i128" i128: Some(|| 0),
    "u128" u128: Some(|| 0), "any" Value: Some(Value::default),
    "string" LuaString: None, "table" Table: None, "function" Function: None, "thread" Thread: None,
    "userdata" Userdata: None,
    "light userdata" LightUserdata: Some(|| LightUserdata(std::ptr::null_mut())));

impl Reflect for Bytes {
    fn reflect() -> Type {
        Type::copied("bytes", Self::produces(), Some(Self::default))
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}

impl Reflect for String {
    fn reflect() -> Type {
        Type::string()
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}

plain!("char" char: Some(char::default), "duration" Duration: Some(Duration::default));

macro_rules! wrapped_integers {
    ($wrapper:ident<$($integer:ident),*>: $default:expr) => {$(
        impl Reflect for $wrapper<$integer> {
            fn reflect() -> Type {
                let name = concat!(stringify!($wrapper), "<", stringify!($integer), ">");
                Type::copied::<Self>(name, Shape::Integer, $default)
            }
        }
    )*};
}

wrapped_integers!(NonZero<i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize>: None);
wrapped_integers!(Wrapping<i8, i16, i32, i64, u8, u16, u32, u64>: Some(Self::default));

/// Each type derefs to its bytes, and has the empty string for its default.
macro_rules! strings {
    ($($name:literal $borrowed:ty, $empty:expr => $($ty:ty),+;)*) => {$($(
        impl Reflect for $ty {
            fn reflect() -> Type {
                Type::copied::<Self>($name, Shape::String, Some(|| Self::from($empty)))
            }

            fn heap_size(&self) -> usize {
                size_of_val::<$borrowed>(self)
            }
        }
    )+)*};
}

strings! {
    "text" str, "" => Box<str>, Rc<str>, Arc<str>, Cow<'static, str>;
    "path" Path, Path::new("") => PathBuf, Box<Path>;
    "OS string" OsStr, OsStr::new("") => OsString, Box<OsStr>;
    "C string" CStr, c"" => CString, Box<CStr>;
}
