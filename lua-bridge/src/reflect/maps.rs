//! Descriptors of maps and sets.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::marker::PhantomData;
use std::ptr;

use super::containers::{Std, smaller_capacity};
use super::kinds::Reflect;
use super::owned::Owned;
use super::storage::{RustStorage, Storage};
use super::ty::{Kind, Type, TypeKey};
use crate::error::Result;
use crate::value::Shape;
use crate::vm::Contained;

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

/// What stays the same for all keys that a map takes for equal.
pub(crate) enum KeyIdentity {
    Hash(u64),
    /// The key that the map holds, or else the one that was asked for.
    Key(*const u8),
}

/// Takes a key and its value, and says whether to go on.
type Visit<'a> = dyn FnMut(*const u8, *mut u8) -> bool + 'a;

/// What Rust's own maps and sets can do beyond [`MapAccess`].
struct Extras {
    each_entry: unsafe fn(*mut u8, &mut Visit),
    identify: unsafe fn(*const u8, *const u8) -> KeyIdentity,
}

/// The bridge's access to a map or set.
pub(crate) struct Map {
    access: Contained<Box<dyn MapAccess>>,
    extras: Option<Extras>,
}

impl std::ops::Deref for Map {
    type Target = dyn MapAccess;

    fn deref(&self) -> &Self::Target {
        &**self.access
    }
}

impl Map {
    /// Visits each key with its value. As for any value, the address of a key that has parts is
    /// fit for writing, so such a key is a copy.
    ///
    /// # Safety
    /// `map` is of this type, and nothing else reaches it meanwhile. `key_type` is its keys'.
    pub unsafe fn each_entry(
        &self,
        key_type: &Type,
        map: *mut u8,
        visit: &mut dyn FnMut(*mut u8, *mut u8) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise. Each key is used before the map is next touched.
        unsafe {
            let Some(extras) = &self.extras else {
                // `find` may borrow the map mutably, so its key must not lie in there.
                return self.copy_keys(key_type, map, |_| Ok(true))?.iter().try_for_each(|key| {
                    let key = key.as_ptr();
                    self.find(map, key).map_or(Ok(()), |value| visit(key, value))
                });
            };
            let mut outcome = Ok(());
            (extras.each_entry)(map, &mut |key, value| {
                outcome = match key_type.has_views() {
                    true => {
                        Owned::copy_of(key_type, key).and_then(|key| visit(key.as_ptr(), value))
                    }
                    false => visit(key.cast_mut(), value),
                };
                outcome.is_ok()
            });
            outcome
        }
    }

    /// Copies the keys, for as long as `wants_more` says so of the last copy.
    ///
    /// # Safety
    /// As for `each_entry`.
    pub unsafe fn copy_keys(
        &self,
        key_type: &Type,
        map: *mut u8,
        mut wants_more: impl FnMut(&Owned) -> Result<bool>,
    ) -> Result<Vec<Owned>> {
        let (mut keys, mut goes_on) = (Vec::new(), Ok(true));
        // SAFETY: the caller's promise, and each key is copied at once.
        unsafe {
            let mut take = |key| {
                if let Ok(true) = goes_on {
                    goes_on = Owned::copy_of(key_type, key)
                        .and_then(|key| wants_more(&key).inspect(|_| keys.push(key)));
                }
                matches!(goes_on, Ok(true))
            };
            match &self.extras {
                Some(extras) => (extras.each_entry)(map, &mut |key, _| take(key)),
                None => self.each_key(map, &mut |key| _ = take(key)),
            }
        }
        goes_on.map(|_| keys)
    }

    /// # Safety
    /// `map` is of this type, and `key` of its key type.
    pub unsafe fn identify(&self, map: *const u8, key: *const u8) -> KeyIdentity {
        // SAFETY: the caller's promise.
        self.extras.as_ref().map_or(KeyIdentity::Key(key), |it| unsafe { (it.identify)(map, key) })
    }
}

impl Type {
    fn map_with(
        id: TypeKey,
        (key, value): (Type, Option<Type>),
        storage: impl Storage,
        (access, extras): (impl MapAccess, Option<Extras>),
    ) -> Self {
        let keys = Box::new(key.shape().clone());
        let (name, shape) = match &value {
            Some(value) => (
                format!("map<{}, {}>", key.name(), value.name()),
                Shape::Map(keys, value.shape().clone().into()),
            ),
            None => (format!("set<{}>", key.name()), Shape::Set(keys)),
        };
        let map = Map { access: Contained::new(Box::new(access)), extras };
        Self::new(id, name, shape, Kind::Map(key, value, map), storage)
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
        Self::map_with(TypeKey::unique(), (key, value), storage, (access, None))
    }
}

fn erased<V>(value: &mut V) -> *mut u8 {
    ptr::from_mut(value).cast()
}

/// Not by the map's own hasher, whose seed changes when the host replaces the map.
fn hash_of<M>(_: &M, key: impl Hash) -> KeyIdentity {
    KeyIdentity::Hash(BuildHasherDefault::<DefaultHasher>::new().hash_one(key))
}

/// What the members of a set have in place of a value.
const PRESENT: *mut u8 = ptr::dangling_mut();

macro_rules! maps {
    ($([$($generics:tt)*] $ty:ty, $value:expr, $keys:ident, |$map:ident, $k:ident, $v:ident| {
        find: $find:expr, insert: $insert:expr, entries: $entries:expr, identity: $identity:expr,
        $(capacity: $capacity:expr,)?
    })*) => {$(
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
                let extras = Extras {
                    each_entry: |map, visit| {
                        // SAFETY: `Map` passes a map of this type, which nothing else reaches.
                        let $map = unsafe { &mut *map.cast::<Self>() };
                        _ = $entries.all(|(key, value)| visit(ptr::from_ref(key).cast(), value));
                    },
                    identify: |map, key| {
                        // SAFETY: `Map` passes a map of this type, and a key of its type.
                        let ($map, $k) = unsafe { (&*map.cast::<Self>(), &*key.cast::<K>()) };
                        $identity
                    },
                };
                let (parts, storage) = ((Type::of::<K>(), $value), RustStorage::new(Some(Self::default)));
                Type::map_with(TypeKey::of::<Self>(), parts, storage, (Std::<Self>(PhantomData), Some(extras)))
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
        identity: hash_of(map, key),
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
        identity: hash_of(set, key),
        capacity: set.capacity(),
    }

    [K: Reflect + Ord] BTreeSet<K>, None, iter, |set, key, _value| {
        find: set.contains(key).then_some(PRESENT),
        insert: set.insert(key),
        entries: set.iter().map(|key| (key, PRESENT)),
        identity: KeyIdentity::Key(ptr::from_ref(set.get(key).unwrap_or(key)).cast()),
    }
}
