//! Reflected lists, arrays, maps, sets and options, behind the object layer's own traits.
//!
//! The pointers that those traits pass are to handles, or to values of a part's [`Form`].

use std::hash::{Hash, Hasher};
use std::ptr;

use bevy_reflect::{PartialReflect, ReflectMut, ReflectRef, TypeInfo};
use rustc_hash::FxHasher;

use super::handle::{Borrowed, Form, Handle};
use super::maker::Maker;
use super::parts::{self, Boxed, field_of};
use crate::error::{Error, Result};
use crate::reflect::{Array, ArrayAccess, KeyIdentity, Kind, Map, MapAccess, OptionAccess};

fn wrong_kind() -> Error {
    Error::usage("the value is not the container that its type declares")
}

/// # Safety
/// A handle is at `container`.
unsafe fn len(container: *const u8) -> usize {
    // SAFETY: the caller vouches for it.
    unsafe { Handle::at(container) }.get().ok().and_then(parts::len).unwrap_or(0)
}

pub(super) fn array(info: &TypeInfo, element: Form) -> Kind {
    let is_resizable = matches!(info, TypeInfo::List(_));
    Array::kind(element.ty.clone(), Elements { element, is_resizable })
}

struct Elements {
    element: Form,
    is_resizable: bool,
}

// SAFETY: each array is a handle. `walk` gives a value of the element's form, or null, which
// `ValuePtr::element` allows. The object layer pushes only a value that it has just made.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body only casts its pointers")]
unsafe impl ArrayAccess for Elements {
    unsafe fn len(&self, array: *const u8) -> usize {
        len(array)
    }

    unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
        Handle::at(array).walk(false, &self.element, |it| field_of(it, index))
    }

    unsafe fn __shared_element(&self, array: *const u8, index: usize) -> *const u8 {
        Handle::at(array).walk(true, &self.element, |it| field_of(it, index))
    }

    fn is_resizable(&self) -> bool {
        self.is_resizable
    }

    unsafe fn push(&self, array: *mut u8, element: *const u8) -> Result<()> {
        let list = Handle::at(array).get_mut()?.reflect_mut().as_list();
        list.map_err(|_| wrong_kind())?.push(self.element.take(element)?);
        Ok(())
    }

    unsafe fn pop(&self, array: *mut u8) {
        if let Ok(ReflectMut::List(list)) = Handle::at(array).get_mut().map(|it| it.reflect_mut()) {
            list.pop();
        }
    }
}

/// A map, or with no `value` a set.
pub(super) fn map(maker: &Maker, key: Form, value: Option<Form>) -> Kind {
    let types = (key.ty.clone(), value.as_ref().map(|it| it.ty.clone()));
    let identify = match key.is_native() {
        true => |_, key| KeyIdentity::Key(key),
        false => |_, key| {
            let mut hasher = FxHasher::default();
            // SAFETY: `identify` takes a key of the map's key type, which is a handle.
            unsafe { Handle::at(key) }.get().into_iter().for_each(|it| hash(it, &mut hasher, 4));
            KeyIdentity::Hash(hasher.finish())
        },
    };
    Map::kind(types, Entries { maker: maker.clone(), key, value }, identify)
}

/// Gives a dynamic key the hash of the concrete one that it equals.
fn hash(key: &dyn PartialReflect, hasher: &mut FxHasher, levels: usize) {
    match key.reflect_ref() {
        ReflectRef::Opaque(_) => key.reflect_hash().hash(hasher),
        ReflectRef::Map(_) | ReflectRef::Set(_) => {}
        _ if levels == 0 => {}
        _ => parts::all(key).for_each(|part| hash(part, hasher, levels - 1)),
    }
}

struct Entries {
    maker: Maker,
    key: Form,
    value: Option<Form>,
}

impl Entries {
    /// A container finds only concrete keys, so this searches for the one that a dynamic key
    /// equals.
    fn concrete_key(&self, map: &dyn PartialReflect, key: &dyn PartialReflect) -> Option<Boxed> {
        let mut candidates = parts::keys(map).filter(|_| key.is_dynamic())?;
        self.maker.copy(candidates.find(|it| it.reflect_partial_eq(key) == Some(true))?).ok()
    }

    /// # Safety
    /// `map` is a handle, and `key` a value of the key's form outside it.
    unsafe fn look_up(&self, map: *const u8, key: *const u8, is_shared: bool) -> Option<*mut u8> {
        // SAFETY: the caller vouches for both.
        let (map, key) = unsafe { (Handle::at(map), self.key.reflect(key).ok()?) };
        let concrete = self.concrete_key(map.get().ok()?, key);
        let key = concrete.as_deref().unwrap_or(key);
        let Some(value) = &self.value else {
            let set = map.get().ok()?.reflect_ref().as_set().ok()?;
            return set.contains(key).then_some(ptr::dangling_mut());
        };
        let found = map.walk(is_shared, value, |map| {
            map.part(
                |it| it.reflect_ref().as_map().ok()?.get(key),
                |it| it.reflect_mut().as_map().ok()?.get_mut(key),
            )
        });
        (!found.is_null()).then_some(found)
    }
}

// SAFETY: each map is a handle, and `walk` and `address_of` give values of the parts' forms. The
// object layer inserts only a value that it has just made: it never drains an indirect map.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body only casts its pointers")]
unsafe impl MapAccess for Entries {
    unsafe fn len(&self, map: *const u8) -> usize {
        len(map)
    }

    unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8> {
        self.look_up(map, key, false)
    }

    unsafe fn __find_shared(&self, map: *const u8, key: *const u8) -> Option<*const u8> {
        self.look_up(map, key, true).map(<*mut u8>::cast_const)
    }

    unsafe fn insert(&self, map: *mut u8, key: *const u8, value: *const u8) -> Result<()> {
        let key = self.maker.copy(self.key.reflect(key)?)?;
        match (Handle::at(map).get_mut()?.reflect_mut(), &self.value) {
            (ReflectMut::Map(map), Some(form)) => drop(map.insert_boxed(key, form.take(value)?)),
            (ReflectMut::Set(set), None) => _ = set.insert_boxed(key),
            _ => return Err(wrong_kind()),
        }
        Ok(())
    }

    unsafe fn remove(&self, map: *mut u8, key: *const u8) {
        let (Ok(map), Ok(key)) = (Handle::at(map).get_mut(), self.key.reflect(key)) else { return };
        let concrete = self.concrete_key(map, key);
        match (map.reflect_mut(), concrete.as_deref().unwrap_or(key)) {
            (ReflectMut::Map(map), key) => drop(map.remove(key)),
            (ReflectMut::Set(set), key) => _ = set.remove(key),
            _ => {}
        }
    }

    unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8)) {
        let mut room = None;
        for key in Handle::at(map).get().ok().and_then(parts::keys).into_iter().flatten() {
            let address = self.key.address_of(Borrowed::Shared(key), &mut room);
            if !address.is_null() {
                visit(address);
            }
        }
    }
}

/// An `Option` of a struct or container.
pub(super) fn option(inner: Form) -> Kind {
    let ty = inner.ty.clone();
    let find = move |option: *mut u8, is_shared| {
        // SAFETY: the access is given a value of its type, which is a handle.
        let found = unsafe { Handle::at(option) }.walk(is_shared, &inner, |it| field_of(it, 0));
        (!found.is_null()).then_some(found)
    };
    Kind::Optional(ty, OptionAccess::indirect(find))
}
