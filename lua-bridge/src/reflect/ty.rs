//! The type of a property, field, element or dynamic parameter.

use std::alloc::Layout;
use std::any::{TypeId, type_name};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::codec::{Codec, Scalar, copying, from_functions};
use super::containers::{Array, OptionAccess};
use super::indirect::Indirect;
use super::kinds::Reflect;
use super::maps::Map;
use super::member::{EnumEntry, entry_at};
use super::storage::{RustStorage, Storage};
use crate::error::{Error, Result};
use crate::value::{FromLua, IntoLua, Push, Shape, Value, nested};
use crate::vm::{Contained, Lua, MAX_ALIGN, StackIndex};

/// Tells types apart. Two descriptors with one key describe the same memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TypeKey {
    Rust(TypeId),
    Unique(u64),
}

impl TypeKey {
    #[cfg_attr(optimized, inline(always))]
    pub fn of<T: ?Sized + 'static>() -> Self {
        Self::Rust(TypeId::of::<T>())
    }

    pub fn rust_type(self) -> Option<TypeId> {
        if let Self::Rust(id) = self { Some(id) } else { None }
    }

    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Unique(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// How the bridge converts a type, and reaches its parts.
pub(crate) enum Kind {
    Scalar(Scalar),
    /// Any other type without parts.
    Plain(Box<dyn Codec>),
    /// A struct or container in an `Option`, a `Box` or a `Foreign`.
    Optional(Type, OptionAccess),
    /// Its members are in the `TypeDef` of the same key.
    Struct,
    Array(Array),
    Map(Map),
}

struct Description {
    key: TypeKey,
    kind: Kind,
    name: String,
    shape: Shape,
    layout: Layout,
    storage: Contained<Box<dyn Storage>>,
    indirect: Option<Box<dyn Indirect>>,
}

/// Describes the memory of a property, field, element or dynamic parameter, and how scripts see it.
#[derive(Clone)]
pub struct Type(Rc<Description>);

impl Type {
    /// Memory safety rests on `key`, `kind` and `storage` all describing the same type.
    fn new(key: TypeKey, name: &str, shape: Shape, kind: Kind, storage: impl Storage) -> Self {
        let (name, layout) = (name.into(), storage.layout());
        let storage = Contained::new(Box::new(storage) as _);
        Self(Rc::new(Description { key, kind, name, shape, layout, storage, indirect: None }))
    }

    /// Describes an [indirect](super::indirect) type.
    ///
    /// # Safety
    /// `kind` and `handles` are for the same handles, which need destroying.
    #[cfg(feature = "bevy_reflect")]
    pub(crate) unsafe fn of_handles(
        name: &str,
        shape: Shape,
        kind: Kind,
        handles: impl Storage + Indirect + Clone,
    ) -> Self {
        let mut ty = Self::new(TypeKey::unique(), name, shape, kind, handles.clone());
        Rc::get_mut(&mut ty.0).expect("the type is new").indirect = Some(Box::new(handles));
        ty
    }

    /// Only the `bevy_reflect` feature has such types, so other builds lose no time on them.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn indirect(&self) -> Option<&dyn Indirect> {
        self.0.indirect.as_deref().filter(|_| cfg!(feature = "bevy_reflect"))
    }

    /// The description of a Rust type.
    ///
    /// # Panics
    /// If a hand-written [`Reflect::reflect`] describes another type.
    pub fn of<T: Reflect>() -> Self {
        let ty = T::reflect();
        assert!(ty.is::<T>(), "`{}::reflect` describes another type", type_name::<T>());
        ty
    }

    /// Describes a Rust type that crosses by its conversions, as a copy. Only a type with a
    /// `default` can be an element of a fixed array, or an out parameter that starts initialised.
    pub fn plain<T: FromLua + IntoLua + Clone + 'static>(default: Option<fn() -> T>) -> Self {
        Self::by_conversions(type_name::<T>(), T::produces(), default, T::from_slot, T::push_onto)
    }

    /// Describes a Rust type that crosses by conversions chosen at run time.
    pub fn converted<T: Clone + 'static>(
        shape: Shape,
        default: Option<fn() -> T>,
        from_lua: impl Fn(Value, &mut Lua) -> Result<T> + 'static,
        into_lua: impl Fn(T, &mut Lua) -> Result<Value> + 'static,
    ) -> Self {
        let read = move |lua: &mut Lua, at| {
            let value = Value::from_slot(lua, at)?;
            nested(&mut lua.guard(), |lua| from_lua(value, lua))
        };
        let push = move |value, lua: &mut Lua| {
            let value = nested(&mut lua.guard(), |lua| into_lua(value, lua))?;
            value.push_onto(lua)
        };
        Self::by_conversions(type_name::<T>(), shape, default, read, push)
    }

    /// Describes an enum that is stored as the integer type `T`, and accepts only its entries.
    pub fn enumeration<T>(name: &str, entries: &[EnumEntry]) -> Self
    where
        T: IntoLua + TryFrom<i64> + Clone + Default + 'static,
    {
        Self::of_entries::<T>(name, entries, None)
    }

    /// Like [`enumeration`](Self::enumeration), but it also accepts 0, and entries joined by `|`.
    pub fn flags<T>(name: &str, entries: &[EnumEntry]) -> Self
    where
        T: IntoLua + TryFrom<i64> + Clone + Default + 'static,
    {
        let bits = entries.iter().fold(0, |bits, entry| bits | entry.value());
        Self::of_entries::<T>(name, entries, Some(bits))
    }

    /// With `bits`, it accepts any integer that has no others.
    fn of_entries<T>(name: &str, entries: &[EnumEntry], bits: Option<i64>) -> Self
    where
        T: IntoLua + TryFrom<i64> + Clone + Default + 'static,
    {
        let (owner, entries) = (name.to_owned(), entries.to_vec());
        let read = move |lua: &mut Lua, at| {
            let entries = entries.iter().map(|it| (it.name(), it.value()));
            let value = match (lua.integer_at(at), bits) {
                (Some(value), Some(bits)) if value & !bits == 0 => value,
                _ => entry_at(lua, at, &owner, entries)?,
            };
            let too_large = |_| Error::conversion(format!("{value} is out of range for {owner}"));
            T::try_from(value).map_err(too_large)
        };
        Self::by_conversions(name, Shape::Named(name.into()), Some(T::default), read, T::push_onto)
    }

    /// Describes a Rust type as a struct, whose members a
    /// [`TypeDef::structure`](super::TypeDef::structure) gives. With a `default`, a table of fields
    /// passes for it. Without `equal`, `==` compares fields.
    pub fn structure<T: Clone + 'static>(
        name: &str,
        default: Option<fn() -> T>,
        equal: Option<fn(&T, &T) -> bool>,
    ) -> Self {
        let shape = Shape::Rust(TypeId::of::<T>());
        let storage = RustStorage { equal, ..RustStorage::new(default) };
        Self::new(TypeKey::of::<T>(), name, shape, Kind::Struct, storage)
    }

    /// Describes a struct that is no Rust type. Every call makes a distinct type.
    pub fn raw_structure(name: &str, storage: impl Storage) -> Self {
        Self::new(TypeKey::unique(), name, Shape::Named(name.into()), Kind::Struct, storage)
    }

    /// Describes memory that is no Rust type and crosses as a plain copy, by way of a Rust type.
    ///
    /// # Safety
    /// `load` reads a value of `storage`. `store` makes one in uninitialised memory if it succeeds,
    /// and none if it fails.
    pub unsafe fn raw_plain<T: FromLua + IntoLua + 'static>(
        name: &str,
        shape: Shape,
        storage: impl Storage,
        load: impl Fn(*const u8) -> T + 'static,
        store: impl Fn(*mut u8, T) -> Result<()> + 'static,
    ) -> Self {
        let kind = Kind::Plain(from_functions(
            move |lua, at, target| store(target, T::from_slot(lua, at)?),
            move |lua, source| load(source).push_onto(lua),
            None,
        ));
        Self::new(TypeKey::unique(), name, shape, kind, storage)
    }

    /// Describes a Rust type that crosses as a copy, by its own conversions, and measures itself.
    pub(crate) fn copied<T: Reflect>(name: &str, shape: Shape, default: Option<fn() -> T>) -> Self {
        // SAFETY: the codec is for `T`, and `Codec::footprint` takes a value of its codec's type.
        let footprint = |lua: &Lua, it: *const u8| unsafe { &*it.cast::<T>() }.__footprint(lua);
        let kind = Kind::Plain(copying(T::from_slot, T::push_onto, Some(footprint)));
        Self::new(TypeKey::of::<T>(), name, shape, kind, RustStorage::measured(default))
    }

    /// Describes a Rust type that crosses as a copy, by the given conversions.
    fn by_conversions<T: Clone + 'static>(
        name: &str,
        shape: Shape,
        default: Option<fn() -> T>,
        read: impl Fn(&mut Lua, StackIndex) -> Result<T> + 'static,
        push: impl Fn(T, &mut Lua) -> Result<()> + 'static,
    ) -> Self {
        let kind = Kind::Plain(copying(read, push, None));
        Self::new(TypeKey::of::<T>(), name, shape, kind, RustStorage::new(default))
    }

    /// Describes `String`, which is pushed with no copy but Lua's.
    pub(super) fn string() -> Self {
        let codec = from_functions(
            // SAFETY: a codec's target is memory for its type, which is `String`.
            |lua, at, target| unsafe {
                String::from_slot(lua, at).map(|text| target.cast::<String>().write(text))
            },
            // SAFETY: a codec's source is a `String`, whose bytes are valid now.
            |lua, source| unsafe { lua.push_raw_bytes((*source.cast::<String>()).as_bytes()) },
            None,
        );
        let storage = RustStorage::measured(Some(String::new));
        Self::new(TypeKey::of::<String>(), "text", Shape::String, Kind::Plain(codec), storage)
    }

    /// Describes a Rust type of any kind.
    ///
    /// # Safety
    /// The scalar, codec or access in `kind` is for `T`.
    pub(crate) unsafe fn with_kind<T: Clone + 'static>(
        name: &str,
        shape: Shape,
        kind: Kind,
        default: Option<fn() -> T>,
    ) -> Self {
        Self::new(TypeKey::of::<T>(), name, shape, kind, RustStorage::new(default))
    }

    /// Describes an array, map or set, and names it after its parts.
    ///
    /// # Safety
    /// `key`, `storage` and the access in `kind` are for one type, which has the parts in `kind`.
    pub(super) unsafe fn container(key: TypeKey, kind: Kind, storage: impl Storage) -> Self {
        let shape = |part: &Type| Box::new(part.shape().clone());
        let (name, shape) = match &kind {
            Kind::Array(Array { element, .. }) => {
                (format!("array<{element:?}>"), Shape::Array(shape(element)))
            }
            Kind::Map(Map { key, value: Some(value), .. }) => {
                (format!("map<{key:?}, {value:?}>"), Shape::Map(shape(key), shape(value)))
            }
            Kind::Map(Map { key, .. }) => (format!("set<{key:?}>"), Shape::Set(shape(key))),
            _ => unreachable!("a container is an array or a map"),
        };
        Self::new(key, &name, shape, kind, storage)
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What scripts see.
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The size and alignment of a value.
    #[cfg_attr(optimized, inline(always))]
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// How values are made, copied and destroyed.
    #[cfg_attr(optimized, inline(always))]
    pub fn storage(&self) -> &dyn Storage {
        &**self.0.storage
    }

    /// Whether this describes the Rust type `T`.
    #[cfg_attr(optimized, inline(always))]
    pub fn is<T: 'static>(&self) -> bool {
        self.key() == TypeKey::of::<T>()
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn key(&self) -> TypeKey {
        self.0.key
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn kind(&self) -> &Kind {
        &self.0.kind
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn scalar(&self) -> Option<Scalar> {
        if let Kind::Scalar(scalar) = self.kind() { Some(*scalar) } else { None }
    }

    /// Whether the type has parts, so that scripts read a field or element of it as a view.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn has_views(&self) -> bool {
        !matches!(self.kind(), Kind::Scalar(_) | Kind::Plain(_))
    }

    /// The type inside any `Option`s and `Box`es.
    pub(crate) fn unwrapped(&self) -> &Self {
        if let Kind::Optional(inner, _) = self.kind() { inner.unwrapped() } else { self }
    }

    /// Whether this is a struct or a container.
    pub(crate) fn is_compound(&self) -> bool {
        matches!(self.kind(), Kind::Struct | Kind::Array(..) | Kind::Map(..))
    }

    /// The types of a container's elements, or of its keys and values.
    pub(crate) fn contents(&self) -> impl Iterator<Item = &Self> {
        let parts = match self.kind() {
            Kind::Array(array) => [Some(&array.element), None],
            Kind::Map(map) => [Some(&map.key), map.value.as_ref()],
            _ => [None, None],
        };
        parts.into_iter().flatten()
    }

    /// Refuses a layout that no userdata or array could hold.
    pub(crate) fn check_layout(&self) -> Result<()> {
        let (size, align) = (self.layout().size(), self.layout().align());
        if align > MAX_ALIGN || size % align != 0 {
            let name = self.name();
            return Err(Error::definition(format!(
                "{name}: the alignment ({align}) must divide the size ({size}) and be at most {MAX_ALIGN}"
            )));
        }
        Ok(())
    }
}

impl std::fmt::Debug for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
