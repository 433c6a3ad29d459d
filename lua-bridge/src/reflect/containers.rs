//! Descriptors of arrays, maps, sets and options.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::ptr;

use super::storage::{RowStorage, RustStorage};
use super::{Kind, Reflect, Storage, Type, TypeKey};
use crate::error::{Error, Result};
use crate::value::Shape;

/// Access to the elements of an array that is described at run time. No method has access to Lua.
///
/// # Safety
/// `element` gives a value of the element type, valid until the array next changes.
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

/// Access to the entries of a map or set that is described at run time. No method has access to Lua.
///
/// # Safety
/// `find` and `each_key` give values of the value and key types, valid until the map next changes.
pub unsafe trait MapAccess: 'static {
    /// Counts the entries.
    ///
    /// # Safety
    /// Here and below, `map` is a value of the map type, and `key` one of its key type.
    unsafe fn len(&self, map: *const u8) -> usize;

    /// Finds a key's value. For a set, any pointer says that the key is there.
    ///
    /// # Safety
    /// As for `len`.
    unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8>;

    /// Adds copies of a key that is not there yet, and of its value.
    ///
    /// # Safety
    /// `value` is a value outside the map, or null for a set.
    unsafe fn insert(&self, map: *mut u8, key: *const u8, value: *const u8) -> Result<()>;

    /// Destroys a key's entry, if it has one.
    ///
    /// # Safety
    /// As for `len`.
    unsafe fn remove(&self, map: *mut u8, key: *const u8);

    /// Visits every key.
    ///
    /// # Safety
    /// As for `len`.
    unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8));
}

/// Access to an `Option`.
pub(crate) struct OptionAccess {
    /// The value is on the heap, and never missing.
    pub is_box: bool,
    pub get: unsafe fn(*mut u8) -> Option<*mut u8>,
    /// Makes `Some` of a copy, or `None` of null, in uninitialised memory.
    pub make: unsafe fn(*mut u8, *const u8),
}

struct Row {
    stride: usize,
    count: usize,
}

// SAFETY: element `index` of a row lies `index` strides in.
unsafe impl ArrayAccess for Row {
    unsafe fn len(&self, _: *const u8) -> usize {
        self.count
    }

    unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
        array.wrapping_add(index * self.stride)
    }

    fn is_resizable(&self) -> bool {
        false
    }

    unsafe fn push(&self, _: *mut u8, _: *const u8) -> Result<()> {
        Err(Error::usage("a fixed array cannot grow"))
    }

    unsafe fn pop(&self, _: *mut u8) {}
}

impl Type {
    fn array_with(
        key: TypeKey,
        element: Type,
        storage: impl Storage,
        access: impl ArrayAccess,
    ) -> Self {
        let (name, shape) =
            (format!("array<{}>", element.name()), Shape::Array(element.shape().clone().into()));
        Self::new(key, name, shape, Kind::Array(element, Box::new(access)), storage)
    }

    fn map_with(
        id: TypeKey,
        key: Type,
        value: Option<Type>,
        storage: impl Storage,
        access: impl MapAccess,
    ) -> Self {
        let keys = Box::new(key.shape().clone());
        let (name, shape) = match &value {
            Some(value) => (
                format!("map<{}, {}>", key.name(), value.name()),
                Shape::Map(keys, value.shape().clone().into()),
            ),
            None => (format!("set<{}>", key.name()), Shape::Set(keys)),
        };
        Self::new(id, name, shape, Kind::Map(key, value, Box::new(access)), storage)
    }

    fn row(element: &Type, count: usize) -> Row {
        Row { stride: element.layout().size(), count }
    }

    /// Describes `count` elements in a row, as in a C array.
    pub fn fixed_array(element: Type, count: usize) -> Result<Self> {
        element.check_layout()?;
        let (row, align) = (Self::row(&element, count), element.layout().align());
        let layout = (row
            .stride
            .checked_mul(count)
            .and_then(|size| Layout::from_size_align(size, align).ok()))
        .ok_or_else(|| {
            Error::definition(format!("{count} elements of {element:?} are too large"))
        })?;
        Ok(Self::array_with(
            TypeKey::unique(),
            element.clone(),
            RowStorage { element, count, layout },
            row,
        ))
    }

    /// Describes an array that is no Rust type. `storage` must construct an empty one.
    ///
    /// # Safety
    /// `storage` and `access` are for the same type, whose elements are `element`s.
    pub unsafe fn raw_array(
        element: Type,
        storage: impl Storage,
        access: impl ArrayAccess,
    ) -> Self {
        Self::array_with(TypeKey::unique(), element, storage, access)
    }

    /// Describes a map, or with no `value` a set, that is no Rust type. `storage` must construct
    /// an empty one.
    ///
    /// # Safety
    /// `storage` and `access` are for the same type, which has these keys and values.
    pub unsafe fn raw_map(
        key: Type,
        value: Option<Type>,
        storage: impl Storage,
        access: impl MapAccess,
    ) -> Self {
        Self::map_with(TypeKey::unique(), key, value, storage, access)
    }
}

impl<T: Reflect, const N: usize> Reflect for [T; N] {
    fn reflect() -> Type {
        let element = Type::of::<T>();
        let storage =
            RowStorage { element: element.clone(), count: N, layout: Layout::new::<Self>() };
        Type::array_with(TypeKey::of::<Self>(), element.clone(), storage, Type::row(&element, N))
    }
}

impl<T: Reflect> Reflect for Option<T> {
    fn reflect() -> Type {
        let inner = Type::of::<T>();
        let (name, shape) =
            (format!("{}?", inner.name()), Shape::Optional(inner.shape().clone().into()));
        if !inner.has_views() {
            return Type::measured::<Self>(&name, shape, Some(|| None));
        }
        // SAFETY: the callers pass an `Option<T>`, memory for one, and a `T` or null.
        let access = unsafe {
            OptionAccess {
                is_box: false,
                get: |option| {
                    (*option.cast::<Self>()).as_mut().map(|inner| ptr::from_mut(inner).cast())
                },
                make: |target, inner| {
                    target.cast::<Self>().write(inner.cast::<T>().as_ref().cloned())
                },
            }
        };
        Type::rust::<Self>(&name, shape, Kind::Optional(inner, access), Some(|| None))
    }

    fn heap_size(&self) -> usize {
        self.as_ref().map_or(0, T::heap_size)
    }
}

impl<T: Reflect> Reflect for Box<T> {
    fn reflect() -> Type {
        let inner = Type::of::<T>();
        let (name, shape) = (inner.name().to_owned(), inner.shape().clone());
        if !inner.has_views() {
            return Type::measured::<Self>(&name, shape, None);
        }
        // SAFETY: the callers pass a `Box<T>`, memory for one, and a `T`.
        let access = unsafe {
            OptionAccess {
                is_box: true,
                get: |boxed| Some((&raw mut **boxed.cast::<Self>()).cast()),
                make: |target, inner| {
                    target.cast::<Self>().write(Self::new((*inner.cast::<T>()).clone()))
                },
            }
        };
        Type::rust::<Self>(&name, shape, Kind::Optional(inner, access), None)
    }

    fn heap_size(&self) -> usize {
        size_of::<T>() + T::heap_size(self)
    }
}

/// Access to one of Rust's collections.
struct Std<C>(PhantomData<C>);

macro_rules! arrays {
    ($($ty:ty: $push:ident, $pop:ident;)*) => {$(
        // SAFETY: each method is the collection's own. The callers' promises cover the casts.
        #[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
        unsafe impl<T: Reflect> ArrayAccess for Std<$ty> {
            unsafe fn len(&self, array: *const u8) -> usize {
                (*array.cast::<$ty>()).len()
            }

            unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
                ptr::from_mut(&mut (&mut *array.cast::<$ty>())[index]).cast()
            }

            unsafe fn push(&self, array: *mut u8, element: *const u8) -> Result<()> {
                let array = &mut *array.cast::<$ty>();
                array.try_reserve(1).map_err(|_| Error::memory())?;
                array.$push((*element.cast::<T>()).clone());
                Ok(())
            }

            unsafe fn pop(&self, array: *mut u8) {
                (*array.cast::<$ty>()).$pop();
            }
        }

        impl<T: Reflect> Reflect for $ty {
            fn reflect() -> Type {
                let storage = RustStorage::new(Some(Self::new));
                Type::array_with(TypeKey::of::<Self>(), Type::of::<T>(), storage, Std::<Self>(PhantomData))
            }
        }
    )*};
}

arrays! {
    Vec<T>: push, pop;
    VecDeque<T>: push_back, pop_back;
}

macro_rules! maps {
    ($([$($generics:tt)*] $ty:ty, $value:expr, $keys:ident, |$map:ident, $k:ident, $v:ident| $find:expr, $insert:expr;)*) => {$(
        // SAFETY: each method is the collection's own. The callers' promises cover the casts.
        #[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
        unsafe impl<$($generics)*> MapAccess for Std<$ty> {
            unsafe fn len(&self, map: *const u8) -> usize {
                (*map.cast::<$ty>()).len()
            }

            unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8> {
                let ($map, $k) = (&mut *map.cast::<$ty>(), &*key.cast::<K>());
                $find
            }

            unsafe fn insert(&self, map: *mut u8, key: *const u8, $v: *const u8) -> Result<()> {
                let ($map, $k) = (&mut *map.cast::<$ty>(), (*key.cast::<K>()).clone());
                $insert;
                Ok(())
            }

            unsafe fn remove(&self, map: *mut u8, key: *const u8) {
                (*map.cast::<$ty>()).remove(&*key.cast::<K>());
            }

            unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8)) {
                (*map.cast::<$ty>()).$keys().for_each(|key| visit(ptr::from_ref(key).cast()));
            }
        }

        impl<$($generics)*> Reflect for $ty {
            fn reflect() -> Type {
                let storage = RustStorage::new(Some(Self::default));
                Type::map_with(TypeKey::of::<Self>(), Type::of::<K>(), $value, storage, Std::<Self>(PhantomData))
            }
        }
    )*};
}

maps! {
    [K: Reflect + Eq + Hash, V: Reflect, S: BuildHasher + Clone + Default + 'static]
    HashMap<K, V, S>, Some(Type::of::<V>()), keys,
    |map, key, value| map.get_mut(key).map(|found| ptr::from_mut(found).cast()),
    map.insert(key, (*value.cast::<V>()).clone());

    [K: Reflect + Ord, V: Reflect] BTreeMap<K, V>, Some(Type::of::<V>()), keys,
    |map, key, value| map.get_mut(key).map(|found| ptr::from_mut(found).cast()),
    map.insert(key, (*value.cast::<V>()).clone());

    [K: Reflect + Eq + Hash, S: BuildHasher + Clone + Default + 'static] HashSet<K, S>, None, iter,
    |set, key, _value| set.contains(key).then(ptr::dangling_mut), set.insert(key);

    [K: Reflect + Ord] BTreeSet<K>, None, iter,
    |set, key, _value| set.contains(key).then(ptr::dangling_mut), set.insert(key);
}
