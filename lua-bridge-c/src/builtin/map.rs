//! The built-in storage of maps and sets.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::{ptr, slice};

use lua_bridge::{MapAccess, Result, Type};

use super::string::{copy_of, lb_string};
use crate::c_type::{CType, MapTypes, Repr};
use crate::callback::restricted;
use crate::context::{Context, lb_env};
use crate::input::{aligned, lb_name, malformed, required, usage};
use crate::owning::{Allocation, Owned, Owning, OwningStorage};
use crate::status::{boundary, lb_status};

/// The types `map<K, V>` and `set<K>`, with `len` owned entries. All zeros is empty. Only the
/// lb_map functions may change the fields.
#[repr(C)]
pub struct lb_map {
    len: usize,
    internal: *mut c_void,
}

/// One value in a block of its own.
struct Boxed(Type, Allocation);

impl Boxed {
    /// # Safety
    /// `source` is a value of `ty`.
    unsafe fn copy_of(ty: &Type, source: *const u8) -> Result<Self> {
        let block = Allocation::new(ty.layout(), 1)?;
        // SAFETY: the contract makes `source` a value of `ty`, and the new block has the layout of
        // `ty`.
        unsafe { ty.storage().copy(block.start(), source) };
        Ok(Self(ty.clone(), block))
    }
}

impl Drop for Boxed {
    fn drop(&mut self) {
        // SAFETY: `copy_of`, the only constructor, made a value in the block, and this is its last
        // use.
        unsafe { self.0.storage().destroy(self.1.start()) }
    }
}

struct Contents {
    types: MapTypes,
    by_bytes: BTreeMap<Vec<u8>, (Boxed, Option<Boxed>)>,
}

impl MapTypes {
    /// The bytes that tell keys apart.
    ///
    /// # Safety
    /// `key` is a key, and lasts for `'a`.
    unsafe fn key_bytes<'a>(&self, key: *const u8) -> &'a [u8] {
        // SAFETY: the contract makes `key` a value of `self.key`, so an `lb_string` in the first
        // arm. `builtin_map` allows only `BitwiseEq` keys besides, which have no padding.
        unsafe {
            match self.key.repr {
                Repr::String => (*key.cast::<lb_string>()).bytes(),
                _ => slice::from_raw_parts(key, self.key.ty.layout().size()),
            }
        }
    }
}

impl lb_map {
    const EMPTY: Self = Self { len: 0, internal: ptr::null_mut() };

    fn contents(&self) -> Option<&Contents> {
        // SAFETY: `internal` is null or the box from `set`, since the host may not change the
        // fields (the Values rule). Only `free` drops the box, and it nulls the field.
        unsafe { self.internal.cast::<Contents>().as_ref() }
    }

    fn entries(&self) -> impl Iterator<Item = (*mut u8, *mut u8)> {
        let entries = self.contents().into_iter().flat_map(|it| it.by_bytes.values());
        entries.map(|(key, value)| {
            (key.1.start(), value.as_ref().map_or(ptr::null_mut(), |it| it.1.start()))
        })
    }

    fn check_key(&self, key: *const c_void) -> Result<*mut u8> {
        aligned(key, self.contents().map_or(1, |it| it.types.key.ty.layout().align()), "key")
    }

    /// # Safety
    /// `key` is a value of the map's key type.
    unsafe fn find(&self, key: *const u8) -> Option<*mut u8> {
        let contents = self.contents()?;
        // SAFETY: the contract makes `key` a value of the map's key type, which is
        // `contents.types.key`.
        let (key, value) = contents.by_bytes.get(unsafe { contents.types.key_bytes(key) })?;
        Some(value.as_ref().unwrap_or(key).1.start())
    }

    /// # Safety
    /// `key` and `value` are values of `types`, as are the map's entries. A set ignores `value`.
    unsafe fn set(&mut self, types: &MapTypes, key: *const u8, value: *const u8) -> Result<()> {
        // SAFETY: the contract makes `key` and `value` values of `types`. Both are copied before
        // the map changes, so they may lie in it. `internal` is made a box of `Contents` before it
        // is followed.
        unsafe {
            let key_bytes = copy_of(types.key_bytes(key));
            let value = types.value.as_ref().map(|it| Boxed::copy_of(&it.ty, value)).transpose()?;
            let key = Boxed::copy_of(&types.key.ty, key)?;
            if self.internal.is_null() {
                let contents = Contents { types: types.clone(), by_bytes: BTreeMap::new() };
                self.internal = Box::into_raw(Box::new(contents)).cast();
            }
            let old = (*self.internal.cast::<Contents>()).by_bytes.insert(key_bytes, (key, value));
            self.len += usize::from(old.is_none());
        }
        Ok(())
    }

    /// # Safety
    /// `key` is a value of the map's key type.
    unsafe fn remove(&mut self, key: *const u8) {
        // SAFETY: `internal` is null or the box from `set`, and the contract makes `key` a value of
        // its key type. The key may be the entry's own, so its bytes are copied first.
        unsafe {
            if let Some(contents) = self.internal.cast::<Contents>().as_mut() {
                let key_bytes = copy_of(contents.types.key_bytes(key));
                self.len -= usize::from(contents.by_bytes.remove(&key_bytes).is_some());
            }
        }
    }
}

impl Owning for lb_map {
    fn duplicate(&self) -> Result<Self> {
        let mut copy = Owned(Self::EMPTY);
        if let Some(contents) = self.contents() {
            for (key, value) in self.entries() {
                // SAFETY: `key` and `value` are an entry of `contents`, and the copy has only had
                // its types.
                unsafe { copy.0.set(&contents.types, key, value) }?;
            }
        }
        Ok(copy.into_inner())
    }

    fn free(&mut self) {
        let contents = std::mem::replace(self, Self::EMPTY).internal.cast::<Contents>();
        if !contents.is_null() {
            // SAFETY: a pointer that is not null is the box from `set`, and the map no longer holds
            // it.
            drop(unsafe { Box::from_raw(contents) });
        }
    }
}

// SAFETY: each key and value has a block of its own, which lasts as long as its entry. Each
// method's contract makes `map` a value of the type that `builtin_map` pairs this with, an
// `lb_map` of these types, and `key` and `value` values of those.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
unsafe impl MapAccess for MapTypes {
    unsafe fn len(&self, map: *const u8) -> usize {
        (*map.cast::<lb_map>()).len
    }

    unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8> {
        (*map.cast::<lb_map>()).find(key)
    }

    unsafe fn insert(&self, map: *mut u8, key: *const u8, value: *const u8) -> Result<()> {
        (*map.cast::<lb_map>()).set(self, key, value)
    }

    unsafe fn remove(&self, map: *mut u8, key: *const u8) {
        (*map.cast::<lb_map>()).remove(key);
    }

    unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8)) {
        (*map.cast::<lb_map>()).entries().for_each(|(key, _)| visit(key));
    }
}

pub(crate) fn builtin_map(key: Rc<CType>, value: Option<Rc<CType>>) -> Result<CType> {
    if !matches!(key.repr, Repr::String | Repr::BitwiseEq) {
        return Err(malformed(format_args!("{} cannot be the key of an lb_map", key.ty.name())));
    }
    let (keys, values) = (key.ty.clone(), value.as_ref().map(|it| it.ty.clone()));
    let entries = MapTypes { key, value };
    // SAFETY: the storage and `entries` are both for an `lb_map`, whose default is empty, and
    // `keys` and `values` are copied from `entries`.
    let ty =
        unsafe { Type::raw_map(keys, values, OwningStorage::<lb_map>::new(), entries.clone()) };
    Ok(CType::new(ty, true, Repr::Map(entries)))
}

/// Adds or replaces an entry, with copies. `type` is the map's, such as `map<text, i32>`. A set
/// ignores `value`. Allowed in every callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_map_set(
    env: *mut lb_env,
    r#type: lb_name,
    map: Option<&mut lb_map>,
    key: *const c_void,
    value: *const c_void,
) -> lb_status {
    boundary(|| {
        let ty = Context::by_id(env.addr())?.c_type(r#type.get("type")?)?;
        let Repr::Map(types) = &ty.repr else { return Err(usage("the type is no lb_map")) };
        let map = required(map, "map")?;
        let fits = |old: &MapTypes| match (&old.value, &types.value) {
            _ if !old.key.is_same_c_type(&types.key) => false,
            (Some(old), Some(new)) => old.is_same_c_type(new),
            (old, new) => old.is_none() && new.is_none(),
        };
        if !map.contents().is_none_or(|it| fits(&it.types)) {
            return Err(usage("the map is of another type"));
        }
        let key = aligned(key, types.key.ty.layout().align(), "key")?;
        if let Some(of) = &types.value {
            aligned(value, of.ty.layout().align(), "value")?;
        }
        // SAFETY: by the Values rule, `key` and `value` are values of `types`, and `aligned`
        // checked their addresses. `fits` compared the map's contents with `types`.
        unsafe { map.set(types, key, value.cast()) }
    })
}

/// Gives the address of a key's value (in a set, of the key), or NULL. It lasts as long as the
/// entry. A key of text is an lb_string, which here may borrow its bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_map_find(
    map: Option<&lb_map>,
    key: *const c_void,
    value: Option<&mut MaybeUninit<*mut c_void>>,
) -> lb_status {
    boundary(|| {
        let map = required(map, "map")?;
        // SAFETY: by the Values rule, `key` is of the map's key type, and `check_key` refuses a
        // null or misaligned one.
        let found = unsafe { map.find(map.check_key(key)?) };
        required(value, "value")?.write(found.unwrap_or(ptr::null_mut()).cast());
        Ok(())
    })
}

/// Destroys a key's entry, if it has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_map_remove(map: Option<&mut lb_map>, key: *const c_void) -> lb_status {
    boundary(|| {
        let map = required(map, "map")?;
        // SAFETY: by the Values rule, `key` is of the map's key type, and `check_key` refuses a
        // null or misaligned one.
        map.check_key(key).map(|key| unsafe { map.remove(key) })
    })
}

/// Visits each entry; in a set, `value` is NULL. `visit` is restricted, and adds or removes none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_map_each(
    map: Option<&lb_map>,
    visit: Option<extern "C" fn(key: *const c_void, value: *mut c_void, data: *mut c_void)>,
    data: *mut c_void,
) -> lb_status {
    boundary(|| {
        let (map, visit) = (required(map, "map")?, required(visit, "visit")?);
        restricted(|| map.entries().for_each(|(key, value)| visit(key.cast(), value.cast(), data)));
        Ok(())
    })
}

/// Destroys the entries, frees their storage, and leaves all zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_map_free(map: Option<&mut lb_map>) -> lb_status {
    boundary(|| required(map, "map").map(Owning::free))
}
