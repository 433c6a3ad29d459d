//! Descriptors of properties and fields.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::rc::Rc;

use super::bases::Route;
use super::foreign::Stored;
use super::function::FunctionDef;
use super::kinds::Reflect;
use super::ty::{Type, TypeKey};
use super::values::{Owned, ValuePtr};
use crate::error::{Error, Result};
use crate::value::{HostFn, Own, Shape};
use crate::vm::{Contained, Lua, StackIndex};

type Invariant<T> = fn(T) -> T;

/// Proof that a `T` has a field of type `F` at some offset. [`field!`](crate::field) makes one.
#[derive(Debug)]
pub struct Field<T, F> {
    pub(super) offset: usize,
    types: PhantomData<Invariant<(T, F)>>,
}

impl<T, F> Field<T, F> {
    /// # Safety
    /// Every `T` has an `F` at `offset`. The function is there to infer the types.
    #[doc(hidden)]
    pub const unsafe fn new(offset: usize, _: fn(&mut T) -> *mut F) -> Self {
        Self { offset, types: PhantomData }
    }
}

/// Names a field of a struct, for [`PropertyDef::field`] and [`TypeDef::base`](crate::TypeDef::base).
///
/// ```
/// use lua_bridge::{PropertyDef, field};
/// use std::ops::Range;
///
/// let start = PropertyDef::field("start", field!(Range<i32>, start));
/// assert_eq!(start.name(), "start");
/// ```
///
/// The field's type must be exact:
///
/// ```compile_fail,E0308
/// struct Hook(for<'a> fn(&'a str));
///
/// let _: lua_bridge::Field<Hook, fn(&'static str)> = lua_bridge::field!(Hook, 0);
/// ```
#[macro_export]
macro_rules! field {
    ($owner:ty, $name:tt) => {{
        let offset = ::core::mem::offset_of!($owner, $name);
        // A `*const` would let the field pass as a supertype, whose values do not fit it.
        let project = |owner: &mut $owner| -> *mut _ {
            // The pattern refuses a union, whose field may hold anything.
            let $crate::__private::Same::<$owner> { $name: _, .. } = owner;
            &raw mut owner.$name
        };
        // SAFETY: the compiler gave the offset and the type.
        unsafe { $crate::Field::new(offset, project) }
    }};
}

/// Where a stored property is in its owner.
#[derive(Clone)]
pub(crate) enum Location {
    Offset(usize),
    Projected(Projection),
}

/// Finds a field from the address of its owner, which may be shared. Only [`Location::field`] calls it.
#[derive(Clone)]
pub(crate) struct Projection(pub(super) Rc<dyn Fn(*mut u8, bool) -> *mut u8>);

impl Location {
    /// The field as a class has it that reaches the owner by `route`. A fixed offset is left to
    /// the caller.
    pub fn behind(&self, route: &Route) -> Self {
        let Route::Computed(find) = route.clone() else { return self.clone() };
        let within = self.clone();
        Self::Projected(Projection(Rc::new(move |object, is_shared| match &within {
            Self::Offset(offset) => find(object).wrapping_add(*offset),
            Self::Projected(project) => project.0(find(object), is_shared),
        })))
    }

    /// The field, unless the owner has none just now.
    ///
    /// # Safety
    /// `ty` is the field's type, and `owner` is a value of the type that declares it. While the
    /// result is in use, nothing else borrows, changes or frees the field. If the owner
    /// `is_shared`, others may read it, and the result is only read.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn field<'a>(
        &self,
        ty: &'a Type,
        owner: *mut u8,
        is_shared: bool,
    ) -> Option<ValuePtr<'a>> {
        let address = match self {
            Self::Offset(offset) => owner.wrapping_add(*offset),
            Self::Projected(project) => project.0(owner, is_shared),
        };
        // SAFETY: `Field::new`, `at_offset` and `projected` each require a value of `ty` there.
        (!address.is_null()).then(|| unsafe { ValuePtr::with_sharing(ty, address, is_shared) })
    }
}

/// How a property is read and assigned.
#[derive(Clone)]
pub(crate) enum Access {
    Stored(Type, Location),
    /// A getter and perhaps a setter.
    Computed(Box<(FunctionDef, Option<FunctionDef>)>),
}

/// Gives the object with an id a new value of a property, or with `None` takes that away.
pub(crate) type Replace = Rc<dyn Fn(&mut Lua, u64, Option<Owned>) -> Result<()>>;

/// Describes a property of a class, or a field of a struct.
#[derive(Clone)]
#[must_use]
pub struct PropertyDef {
    name: String,
    doc: String,
    pub(crate) shape: Shape,
    read_only: bool,
    pub(crate) is_static: bool,
    /// For a slot: checks that the value in a stack slot fits it.
    pub(crate) slot: Option<fn(&mut Lua, StackIndex) -> Result<()>>,
    /// Takes the place of assigning, also if the property is read-only inside.
    pub(crate) replace: Option<Replace>,
    /// The Rust type whose field this is, where the compiler has said so.
    owner: Option<TypeKey>,
    access: Access,
}

impl PropertyDef {
    fn stored(name: String, ty: Type, location: Location) -> Self {
        let (shape, access) = (ty.shape().clone(), Access::Stored(ty, location));
        Self {
            name,
            doc: String::new(),
            shape,
            read_only: false,
            is_static: false,
            slot: None,
            replace: None,
            owner: None,
            access,
        }
    }

    /// Describes a field of a Rust type.
    pub fn field<T: 'static, F: Reflect>(name: impl Into<String>, field: Field<T, F>) -> Self {
        Self::__field::<T, F, Own>(name, field)
    }

    /// Like `field`, for the derives, whose fields may have `foreign` types.
    #[doc(hidden)]
    pub fn __field<T: 'static, F: Stored<M>, M>(
        name: impl Into<String>,
        field: Field<T, F>,
    ) -> Self {
        Self::of_rust::<T, F, M>(name.into(), Location::Offset(field.offset))
    }

    /// `location` leads from a `T` to an `F`.
    pub(super) fn of_rust<T: ?Sized + 'static, F: Stored<M>, M>(
        name: String,
        location: Location,
    ) -> Self {
        let ty = F::stored_type();
        assert!(ty.is::<F>(), "the description of `{name}` is for another type");
        Self { owner: Some(TypeKey::of::<T>()), ..Self::stored(name, ty, location) }
    }

    /// Describes a field by its offset. Bounds and alignment are checked at registration.
    ///
    /// # Safety
    /// Every value of the type that this is added to has a value of `ty` there.
    pub unsafe fn at_offset(name: impl Into<String>, ty: Type, offset: usize) -> Self {
        Self::stored(name.into(), ty, Location::Offset(offset))
    }

    /// Describes a field that a function finds, from the address of its owner.
    ///
    /// # Safety
    /// `project` gives a value of `ty` that the owner holds exclusively, or null. If objects of the
    /// class are ever shared (in an `Rc` or `Arc`, lent by `&`, or borrowed as an `ObjRef`), it only reads.
    pub unsafe fn projected(
        name: impl Into<String>,
        ty: Type,
        project: impl Fn(*mut u8) -> *mut u8 + 'static,
    ) -> Self {
        let project = Contained::new(project);
        let projection = Projection(Rc::new(move |owner, _| (*project)(owner)));
        Self::stored(name.into(), ty, Location::Projected(projection))
    }

    /// Describes a property that a method computes. Like any result, its value is a copy.
    pub fn getter<M>(name: impl Into<String>, get: impl HostFn<M>) -> Self {
        Self::computed(FunctionDef::method(name, get), None)
    }

    /// Lets scripts assign a computed property, through a method that takes the value.
    pub fn setter<M>(mut self, set: impl HostFn<M>) -> Self {
        if let Access::Computed(accessors) = &mut self.access {
            accessors.1 = Some(FunctionDef::method(&self.name, set));
            self.read_only = false;
        }
        self
    }

    /// Describes a property by its methods, which may be dynamic. It takes the getter's name.
    pub fn computed(get: FunctionDef, set: Option<FunctionDef>) -> Self {
        Self {
            name: get.name().into(),
            doc: get.doc().into(),
            shape: get.results().first().cloned().unwrap_or(Shape::Any),
            read_only: set.is_none(),
            is_static: false,
            slot: None,
            replace: None,
            owner: None,
            access: Access::Computed(Box::new((get, set))),
        }
    }

    /// Like [`computed`](Self::computed), for a property of the type itself, as in
    /// `Host.Actor.Count`. Its functions take no `self`. A library can have one too.
    pub fn computed_static(get: FunctionDef, set: Option<FunctionDef>) -> Self {
        Self { is_static: true, ..Self::computed(get, set) }
    }

    /// Stops scripts from assigning the property, or anything inside it.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    named_and_documented!();

    /// What scripts see.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Whether scripts may only read it.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// Refuses a property that does not fit its owner.
    pub(super) fn check(&self, owner: TypeKey, layout: Layout) -> Result<()> {
        let outcome = match &self.access {
            _ if self.owner.is_some_and(|key| key != owner) => {
                Err(Error::definition("the field belongs to another type"))
            }
            Access::Stored(ty, Location::Offset(offset)) => {
                ty.check_layout().and_then(|()| check_fit(*offset, ty.layout(), layout))
            }
            Access::Stored(ty, Location::Projected(_)) => ty.check_layout(),
            Access::Computed(accessors) => {
                let (get, set) = &**accessors;
                return get.check().and_then(|()| set.iter().try_for_each(FunctionDef::check));
            }
        };
        outcome.map_err(|error| error.context(&self.name))
    }
}

#[cfg(feature = "bevy_reflect")]
impl PropertyDef {
    /// Like [`projected`](Self::projected). `project` is also told whether its result is only read.
    ///
    /// # Safety
    /// `project` gives a value of `ty` that the owner holds exclusively, or null.
    pub(crate) unsafe fn walked(
        name: String,
        ty: Type,
        project: impl Fn(*mut u8, bool) -> *mut u8 + 'static,
    ) -> Self {
        Self::stored(name, ty, Location::Projected(Projection(Rc::new(project))))
    }

    /// Keeps the property out of any other type.
    pub(crate) fn owned_by(self, owner: &super::TypeDef) -> Self {
        Self { owner: Some(owner.memory().key), ..self }
    }

    pub(crate) fn replaced_by(
        self,
        replace: impl Fn(&mut Lua, u64, Option<Owned>) -> Result<()> + 'static,
    ) -> Self {
        Self { replace: Some(Rc::new(replace)), ..self }
    }
}

/// Refuses a part that would be misaligned in, or reach beyond, a whole.
pub(crate) fn check_fit(offset: usize, part: Layout, whole: Layout) -> Result<()> {
    if !offset.is_multiple_of(part.align()) || whole.align() < part.align() {
        let (needed, given) = (part.align(), whole.align());
        return Err(Error::definition(format!(
            "offset {offset} in a type aligned to {given} does not give the alignment {needed}"
        )));
    }
    if offset.checked_add(part.size()).is_none_or(|end| end > whole.size()) {
        let (size, total) = (part.size(), whole.size());
        return Err(Error::definition(format!(
            "{size} bytes at offset {offset} exceed the size {total}"
        )));
    }
    Ok(())
}

impl std::fmt::Debug for PropertyDef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "property {}", self.name)
    }
}
