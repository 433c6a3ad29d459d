//! The traits that the derives implement, and descriptors of the built-in types.

use super::codec::{Functions, Scalar};
use super::storage::RustStorage;
use super::ty::{Kind, Type, TypeKey};
use super::type_def::TypeDef;
use crate::error::{Error, Result};
use crate::value::{
    Bytes, FromLua, Function, IntoLua, LightUserdata, LuaString, Push, Shape, Table, Thread,
    Userdata, Value, exact_integer,
};
use crate::vm::{Lua, StackIndex};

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
        Type::measured::<Self>(std::any::type_name::<Self>(), Self::produces(), None)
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

/// The value of the entry that a slot names, by its value or its name.
pub(crate) fn entry_at<'a>(
    lua: &mut Lua,
    at: StackIndex,
    owner: &str,
    mut entries: impl Iterator<Item = (&'a str, i64)>,
) -> Result<i64> {
    let unknown = |shown: &[u8]| Error::unknown(&format!("{owner} entry"), shown);
    let found = match lua.bytes_at(at) {
        Some(name) => entries.find(|entry| entry.0.as_bytes() == name).ok_or_else(|| unknown(name)),
        None => {
            let value = exact_integer(lua, at, owner).map_err(|error| match lua.float_at(at) {
                Some(float) => unknown(float.to_string().as_bytes()),
                None => error,
            })?;
            entries
                .find(|entry| entry.1 == value)
                .ok_or_else(|| unknown(value.to_string().as_bytes()))
        }
    };
    found.map(|(_, value)| value)
}

macro_rules! scalars {
    ($($ty:ident $scalar:expr),*) => {$(
        impl Reflect for $ty {
            fn reflect() -> Type {
                Type::rust(stringify!($ty), Self::produces(), Kind::Scalar($scalar), Some(Self::default))
            }
        }
    )*};
}

scalars!(bool Scalar::Bool, f32 Scalar::F32, f64 Scalar::F64, i8 Scalar::I8, i16 Scalar::I16,
    i32 Scalar::I32, i64 Scalar::I64, u8 Scalar::U8, u16 Scalar::U16, u32 Scalar::U32, u64 Scalar::U64);

macro_rules! plain {
    ($($name:literal $ty:ty: $default:expr),*) => {$(
        impl Reflect for $ty {
            fn reflect() -> Type {
                Type::by_conversions($name, Self::produces(), $default, Self::from_slot, Self::push_onto)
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
        Type::measured("bytes", Self::produces(), Some(Self::default))
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}

impl Reflect for String {
    fn reflect() -> Type {
        // SAFETY: a codec's pointers are for its type. The bytes need no copy of ours: Lua makes its own
        // before it runs a finalizer.
        let codec = unsafe {
            Functions::boxed(
                |lua, at, target| {
                    Self::from_slot(lua, at).map(|text| target.cast::<Self>().write(text))
                },
                |lua, source| lua.push_raw_bytes((*source.cast::<Self>()).as_bytes()),
                None,
            )
        };
        let storage = RustStorage::measured(Some(Self::new));
        Type::new(TypeKey::of::<Self>(), "text".into(), Shape::String, Kind::Plain(codec), storage)
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}
