//! Descriptors of arrays, options and boxes. Arrays of a fixed length are in `row`.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ptr;

use super::kinds::Reflect;
use super::storage::{RustStorage, Storage};
use super::ty::{Kind, Type, TypeKey};
use crate::error::{Error, Result};
use crate::value::Shape;
use crate::vm::{Contained, Lua};

/// Access to the elements of an array that is described at run time. No method has access to Lua.
///
/// # Safety
/// `element` gives a value of the element type, valid until the array next changes. If the array can be
/// part of a shared object (in an `Rc` or `Arc`, lent by `&`, or borrowed as an `ObjRef`), it only reads.
pub unsafe trait ArrayAccess: 'static {
    /// Counts the elements.
    ///
    /// # Safety
    /// Here and below, `array` is a value of the array type.
    unsafe fn len(&self, array: *const u8) -> usize;

    /// Finds an element, counted from 0.
    ///
    /// # Safety
    /// `index` is below the length.
    unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8;

    /// Like `element`, for an array that others may be reading.
    ///
    /// # Safety
    /// `index` is below the length, and the element is only read.
    #[doc(hidden)]
    unsafe fn __shared_element(&self, array: *const u8, index: usize) -> *const u8 {
        // SAFETY: the index is below the length.
        unsafe { self.element(array.cast_mut(), index) }
    }

    /// Whether elements can be added and removed.
    fn is_resizable(&self) -> bool {
        true
    }

    /// Appends a copy of `element`.
    ///
    /// # Safety
    /// The array is resizable, and `element` is a value outside it.
    unsafe fn push(&self, array: *mut u8, element: *const u8) -> Result<()>;

    /// Destroys the last element.
    ///
    /// # Safety
    /// The array is resizable, and not empty.
    unsafe fn pop(&self, array: *mut u8);
}

/// The element type of an array, and the access to its elements.
pub(crate) struct Array {
    pub element: Type,
    access: Contained<Box<dyn ArrayAccess>>,
}

impl Array {
    pub fn kind(element: Type, access: impl ArrayAccess) -> Kind {
        Kind::Array(Self { element, access: Contained::new(Box::new(access)) })
    }

    /// The bytes that one element counts for. At least 1, so that the limit bounds the length.
    pub fn element_size(&self) -> usize {
        self.element.layout().size().max(1)
    }
}

impl std::ops::Deref for Array {
    type Target = dyn ArrayAccess;

    fn deref(&self) -> &Self::Target {
        &**self.access
    }
}

impl Type {
    /// Describes an array that is no Rust type. `storage` must construct an empty one.
    ///
    /// # Safety
    /// `storage` and `access` are for the same type, whose elements are `element`s.
    pub unsafe fn raw_array(
        element: Type,
        storage: impl Storage,
        access: impl ArrayAccess,
    ) -> Self {
        // SAFETY: the key is new, and `storage` and `access` are for one type of `element`s.
        unsafe { Self::container(TypeKey::unique(), Array::kind(element, access), storage) }
    }
}

/// Access to one of Rust's collections.
pub(super) struct Std<C>(pub PhantomData<C>);

macro_rules! arrays {
    ($($ty:ty: $push:ident, $pop:ident;)*) => {$(
        // SAFETY: each method is the collection's own. The trait's contract makes each pointer one
        // of its type.
        #[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
        unsafe impl<T: Clone + 'static> ArrayAccess for Std<$ty> {
            unsafe fn len(&self, array: *const u8) -> usize {
                (*array.cast::<$ty>()).len()
            }

            unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
                ptr::from_mut(&mut (&mut *array.cast::<$ty>())[index]).cast()
            }

            unsafe fn __shared_element(&self, array: *const u8, index: usize) -> *const u8 {
                ptr::from_ref(&(&*array.cast::<$ty>())[index]).cast()
            }

            unsafe fn push(&self, array: *mut u8, element: *const u8) -> Result<()> {
                let array = &mut *array.cast::<$ty>();
                array.try_reserve(1).map_err(|_| Error::memory())?;
                array.$push((*element.cast::<T>()).clone());
                Ok(())
            }

            unsafe fn pop(&self, array: *mut u8) {
                let array = &mut *array.cast::<$ty>();
                array.$pop();
                smaller_capacity(array.len(), array.capacity()).inspect(|&it| array.shrink_to(it));
            }
        }

        impl<T: Reflect> Reflect for $ty {
            fn reflect() -> Type {
                let kind = Array::kind(Type::of::<T>(), Std::<Self>(PhantomData));
                // SAFETY: the key, the access and the storage are each that of `Self`.
                unsafe { Type::container(TypeKey::of::<Self>(), kind, RustStorage::new(Some(Self::new))) }
            }
        }
    )*};
}

arrays! {
    Vec<T>: push, pop;
    VecDeque<T>: push_back, pop_back;
}

/// The capacity to shrink to, once a script has mostly emptied a collection. The memory limit
/// counts only its length, so spare capacity must stay in proportion.
pub(super) fn smaller_capacity(len: usize, capacity: usize) -> Option<usize> {
    (capacity / 4 > len + 4).then_some(len * 2)
}

/// Access to what an `Option`, a `Box` or a `Foreign` holds.
pub(crate) struct OptionAccess {
    pub may_be_missing: bool,
    pub is_on_heap: bool,
    /// Takes the wrapper, and finds the value in it.
    pub get: unsafe fn(*mut u8) -> Option<*mut u8>,
    /// The same, only to read.
    pub get_shared: unsafe fn(*const u8) -> Option<*const u8>,
    /// Takes uninitialised memory, and fills it with a copy of a value. Null makes `None`.
    pub make: unsafe fn(*mut u8, *const u8),
    /// For an indirect type, this replaces the three above. It is told whether it only reads.
    pub find: Option<Box<FindInner>>,
}

type FindInner = dyn Fn(*mut u8, bool) -> Option<*mut u8>;

#[cfg(feature = "bevy_reflect")]
impl OptionAccess {
    pub fn indirect(find: impl Fn(*mut u8, bool) -> Option<*mut u8> + 'static) -> Self {
        Self {
            may_be_missing: true,
            is_on_heap: false,
            get: |_| None,
            get_shared: |_| None,
            make: |_, _| unreachable!("an indirect type is made through `Indirect`"),
            find: Some(Box::new(find)),
        }
    }
}

impl Type {
    /// Describes an `Option` of a struct or container.
    ///
    /// # Panics
    /// Unless `inner` describes `T`.
    pub(super) fn option_of<T: Clone + 'static>(inner: Type) -> Self {
        assert!(inner.is::<T>());
        let (name, shape) = (format!("{inner:?}?"), Shape::Optional(inner.shape().clone().into()));
        // SAFETY: the access is for `Option<T>`, so its pointers are to that type and to `T`.
        unsafe {
            let access = OptionAccess {
                may_be_missing: true,
                is_on_heap: false,
                get: |it| {
                    (*it.cast::<Option<T>>()).as_mut().map(|inner| ptr::from_mut(inner).cast())
                },
                get_shared: |it| {
                    (*it.cast::<Option<T>>()).as_ref().map(|inner| ptr::from_ref(inner).cast())
                },
                make: |it, inner| it.cast::<Option<T>>().write(inner.cast::<T>().as_ref().cloned()),
                find: None,
            };
            Self::with_kind::<Option<T>>(&name, shape, Kind::Optional(inner, access), Some(|| None))
        }
    }
}

impl<T: Reflect> Reflect for Option<T> {
    fn reflect() -> Type {
        let inner = Type::of::<T>();
        if inner.has_views() {
            return Type::option_of::<T>(inner);
        }
        let (name, shape) = (format!("{inner:?}?"), Shape::Optional(inner.shape().clone().into()));
        Type::copied::<Self>(&name, shape, Some(|| None))
    }

    fn heap_size(&self) -> usize {
        self.as_ref().map_or(0, T::heap_size)
    }

    fn __footprint(&self, lua: &Lua) -> usize {
        self.as_ref().map_or(0, |value| value.__footprint(lua))
    }
}

impl<T: Reflect> Reflect for Box<T> {
    fn reflect() -> Type {
        let inner = Type::of::<T>();
        let (name, shape) = (inner.name().to_owned(), inner.shape().clone());
        if !inner.has_views() {
            return Type::copied::<Self>(&name, shape, None);
        }
        // SAFETY: the access is for `Box<T>`, so its pointers are to that type and to `T`.
        unsafe {
            let access = OptionAccess {
                may_be_missing: false,
                is_on_heap: true,
                get: |it| Some((&raw mut **it.cast::<Self>()).cast()),
                get_shared: |it| Some((&raw const **it.cast::<Self>()).cast()),
                make: |it, inner| it.cast::<Self>().write(Self::new((*inner.cast::<T>()).clone())),
                find: None,
            };
            Type::with_kind::<Self>(&name, shape, Kind::Optional(inner, access), None)
        }
    }

    fn heap_size(&self) -> usize {
        size_of::<T>() + T::heap_size(self)
    }

    fn __footprint(&self, lua: &Lua) -> usize {
        size_of::<T>().saturating_add(T::__footprint(self, lua))
    }
}
