//! Descriptors of maps and sets.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::marker::PhantomData;
use std::ptr;

use super::containers::{Std, smaller_capacity};
use super::kinds::Reflect;
use super::storage::{RustStorage, Storage};
use super::ty::{Kind, Type, TypeKey};
use crate::error::Result;
use crate::vm::Contained;

/// Access to the entries of a map or set that is described at run time. No method has access to Lua.
///
/// # Safety
/// `find` and `each_key` give values of the value and key types, valid until the map next changes.
/// If the map can be part of a shared object (in an `Rc` or `Arc`, lent by `&`, or borrowed as an
/// `ObjRef`), they only read.
pub unsafe trait MapAccess: 'static {
    /// Counts the entries.
    ///
    /// # Safety
    /// Here and below, `map` is a value of the map type, and `key` one of its key type.
    unsafe fn len(&self, map: *const u8) -> usize;

    /// Finds a key's value. For a set, any pointer says that the key is there.
    ///
    /// # Safety
    /// `map` is a value of the map type, and `key` one of its key type.
    unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8>;

    /// Like `find`, for a map that others may be reading.
    ///
    /// # Safety
    /// `map` is a value of the map type, and `key` one of its key type. The value is only read.
    #[doc(hidden)]
    unsafe fn __find_shared(&self, map: *const u8, key: *const u8) -> Option<*const u8> {
        // SAFETY: the map and the key are of the right types.
        unsafe { self.find(map.cast_mut(), key) }.map(<*mut u8>::cast_const)
    }

    /// Adds copies of a key that is not there yet, and of its value.
    ///
    /// # Safety
    /// `value` is a value outside the map, or null for a set.
    unsafe fn insert(&self, map: *mut u8, key: *const u8, value: *const u8) -> Result<()>;

    /// Destroys a key's entry, if it has one.
    ///
    /// # Safety
    /// `map` is a value of the map type, and `key` one of its key type.
    unsafe fn remove(&self, map: *mut u8, key: *const u8);

    /// Visits every key.
    ///
    /// # Safety
    /// `map` is a value of the map type.
    unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8));
}

/// Something that is the same for all keys that a map treats as equal.
pub(crate) enum KeyIdentity {
    Hash(u64),
    /// The key that the map holds, or else the one that was asked for.
    Key(*const u8),
}

/// Takes a key and its value, and says whether to go on.
type Visit<'a> = dyn FnMut(*const u8, *mut u8) -> bool + 'a;

/// The key and value types of a map or set, and the access to its entries.
pub(crate) struct Map {
    pub key: Type,
    /// `None` for a set.
    pub value: Option<Type>,
    access: Contained<Box<dyn MapAccess>>,
    /// Visits each key with its value, which only Rust's own maps can do.
    pub(super) each_entry: Option<unsafe fn(*mut u8, &mut Visit)>,
    /// Takes a map of this type and a key of its key type.
    pub identify: unsafe fn(*const u8, *const u8) -> KeyIdentity,
}

impl Map {
    /// A map or set that cannot visit its keys together with their values.
    pub fn kind(
        (key, value): (Type, Option<Type>),
        access: impl MapAccess,
        identify: unsafe fn(*const u8, *const u8) -> KeyIdentity,
    ) -> Kind {
        let access = Contained::new(Box::new(access) as _);
        Kind::Map(Self { key, value, access, each_entry: None, identify })
    }

    /// The bytes that one entry takes in the map's own storage.
    pub fn entry_size(&self) -> usize {
        const OVERHEAD: usize = 8;
        self.key.layout().size() + self.value.as_ref().map_or(0, |it| it.layout().size()) + OVERHEAD
    }
}

impl std::ops::Deref for Map {
    type Target = dyn MapAccess;

    fn deref(&self) -> &Self::Target {
        &**self.access
    }
}

impl Type {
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
        let kind = Map::kind((key, value), access, |_, key| KeyIdentity::Key(key));
        // SAFETY: the `TypeKey` is new. `storage` and `access` are for one map of these types.
        unsafe { Self::container(TypeKey::unique(), kind, storage) }
    }
}

fn erased<V>(value: &mut V) -> *mut u8 {
    ptr::from_mut(value).cast()
}

/// Hashes with a fixed seed. That of the map's own hasher changes when the host replaces the map.
fn hash_of(key: impl Hash) -> KeyIdentity {
    KeyIdentity::Hash(BuildHasherDefault::<DefaultHasher>::new().hash_one(key))
}

/// What the members of a set have in place of a value.
const PRESENT: *mut u8 = ptr::dangling_mut();

macro_rules! maps {
    ($([$($generics:tt)*] $ty:ty, $value:expr, $keys:ident, |$map:ident, $k:ident, $v:ident| {
        find: $find:expr, insert: $insert:expr, entries: $entries:expr, identity: $identity:expr,
        $(capacity: $capacity:expr,)?
    })*) => {$(
        // SAFETY: each method is the collection's own. The trait's contract makes each pointer one
        // of its type.
        #[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
        unsafe impl<$($generics)*> MapAccess for Std<$ty> {
            unsafe fn len(&self, map: *const u8) -> usize {
                (*map.cast::<$ty>()).len()
            }

            unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8> {
                let ($map, $k) = (&mut *map.cast::<$ty>(), &*key.cast::<K>());
                $find
            }

            unsafe fn __find_shared(&self, map: *const u8, key: *const u8) -> Option<*const u8> {
                (*map.cast::<$ty>()).get(&*key.cast::<K>()).map(|it| ptr::from_ref(it).cast())
            }

            unsafe fn insert(&self, map: *mut u8, key: *const u8, $v: *const u8) -> Result<()> {
                let ($map, $k) = (&mut *map.cast::<$ty>(), (*key.cast::<K>()).clone());
                $insert;
                Ok(())
            }

            unsafe fn remove(&self, map: *mut u8, key: *const u8) {
                let $map = &mut *map.cast::<$ty>();
                $map.remove(&*key.cast::<K>());
                $(smaller_capacity($map.len(), $capacity).inspect(|&it| $map.shrink_to(it));)?
            }

            unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8)) {
                (*map.cast::<$ty>()).$keys().for_each(|key| visit(ptr::from_ref(key).cast()));
            }
        }

        impl<$($generics)*> Reflect for $ty {
            fn reflect() -> Type {
                let map = Map {
                    key: Type::of::<K>(),
                    value: $value,
                    access: Contained::new(Box::new(Std::<Self>(PhantomData))),
                    each_entry: Some(|map, visit| {
                        // SAFETY: `ValuePtr` passes a map of this type, which nothing else reaches.
                        let $map = unsafe { &mut *map.cast::<Self>() };
                        _ = $entries.all(|(key, value)| visit(ptr::from_ref(key).cast(), value));
                    }),
                    #[allow(unused_variables, reason = "a hash needs no map")]
                    identify: |map, key| {
                        // SAFETY: `identify` takes a map of this type, and a key of its key type.
                        let ($map, $k) = unsafe { (&*map.cast::<Self>(), &*key.cast::<K>()) };
                        $identity
                    },
                };
                let storage = RustStorage::new(Some(Self::default));
                // SAFETY: the key, the access and the storage are each that of `Self`.
                unsafe { Type::container(TypeKey::of::<Self>(), Kind::Map(map), storage) }
            }
        }
    )*};
}

maps! {
    [K: Reflect + Eq + Hash, V: Reflect, S: BuildHasher + Clone + Default + 'static]
    HashMap<K, V, S>, Some(Type::of::<V>()), keys, |map, key, value| {
        find: map.get_mut(key).map(erased),
        insert: map.insert(key, (*value.cast::<V>()).clone()),
        entries: map.iter_mut().map(|(key, value)| (key, erased(value))),
        identity: hash_of(key),
        capacity: map.capacity(),
    }

    [K: Reflect + Ord, V: Reflect] BTreeMap<K, V>, Some(Type::of::<V>()), keys, |map, key, value| {
        find: map.get_mut(key).map(erased),
        insert: map.insert(key, (*value.cast::<V>()).clone()),
        entries: map.iter_mut().map(|(key, value)| (key, erased(value))),
        identity: KeyIdentity::Key(ptr::from_ref(map.get_key_value(key).map_or(key, |it| it.0)).cast()),
    }

    [K: Reflect + Eq + Hash, S: BuildHasher + Clone + Default + 'static]
    HashSet<K, S>, None, iter, |set, key, _value| {
        find: set.contains(key).then_some(PRESENT),
        insert: set.insert(key),
        entries: set.iter().map(|key| (key, PRESENT)),
        identity: hash_of(key),
        capacity: set.capacity(),
    }

    [K: Reflect + Ord] BTreeSet<K>, None, iter, |set, key, _value| {
        find: set.contains(key).then_some(PRESENT),
        insert: set.insert(key),
        entries: set.iter().map(|key| (key, PRESENT)),
        identity: KeyIdentity::Key(ptr::from_ref(set.get(key).unwrap_or(key)).cast()),
    }
}
