//! Values of described types: one that is borrowed, and one that is owned.

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;

use super::ty::{Kind, Type};
use crate::error::{Error, Result};
use crate::vm::contain;

/// A value of a described type. Making one is `unsafe`, so that walking its parts need not be.
#[derive(Clone, Copy)]
pub(crate) struct ValuePtr<'a> {
    ty: &'a Type,
    address: *mut u8,
    /// Others may be reading it, so its parts are found without a mutable borrow.
    is_shared: bool,
}

/// What becomes of the structs in a value that is copied to Lua.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Structs {
    Kept,
    Tables,
    /// `None` is null there. As nil, it would come back as the field's default.
    TablesWithNulls,
}

/// Takes a key, and its value unless the map is a set.
type VisitEntry<'a> = dyn FnMut(ValuePtr, Option<ValuePtr>) -> Result<()> + 'a;

impl<'a> ValuePtr<'a> {
    /// # Safety
    /// `address` is a value of `ty`, which nothing else changes or frees while the result is in use.
    /// If its parts are walked, it is writable and nothing else borrows it, and a part is used only
    /// until the whole is next walked.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn new(ty: &'a Type, address: *mut u8) -> Self {
        Self { ty, address, is_shared: false }
    }

    /// Like [`new`](Self::new). With `is_shared`, the value may have other readers.
    ///
    /// # Safety
    /// As for `new`, except that a shared value need not be writable, and is then only read.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn with_sharing(ty: &'a Type, address: *mut u8, is_shared: bool) -> Self {
        Self { ty, address, is_shared }
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn is_shared(self) -> bool {
        self.is_shared
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn ty(self) -> &'a Type {
        self.ty
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn address(self) -> *mut u8 {
        self.address
    }

    /// What an `Option` or a `Box` holds, unless that is `None`.
    #[cfg_attr(optimized, inline(always))]
    pub fn inner(self) -> Option<Self> {
        let Kind::Optional(ty, access) = self.ty.kind() else { return None };
        // SAFETY: the access is that of this value's type.
        let address = unsafe {
            match (access.find.as_ref().filter(|_| self.ty.indirect().is_some()), self.is_shared) {
                (Some(find), is_shared) => find(self.address, is_shared)?,
                (None, true) => (access.get_shared)(self.address)?.cast_mut(),
                (None, false) => (access.get)(self.address)?,
            }
        };
        Some(Self { ty, address, ..self })
    }

    /// The value inside any `Option`s and `Box`es, unless one is `None`.
    #[cfg_attr(optimized, inline(always))]
    pub fn unwrapped(mut self) -> Option<Self> {
        while let Kind::Optional(..) = self.ty.kind() {
            self = self.inner()?;
        }
        Some(self)
    }

    /// How many elements or entries a container has; 0 for any other value.
    #[cfg_attr(optimized, inline(always))]
    pub fn len(self) -> usize {
        // SAFETY: each access is that of this value's type.
        unsafe {
            match self.ty.kind() {
                Kind::Array(array) => array.len(self.address),
                Kind::Map(map) => map.len(self.address),
                _ => 0,
            }
        }
    }

    /// An element of an array, counted from 0.
    #[cfg_attr(optimized, inline(always))]
    pub fn element(self, index: usize) -> Option<Self> {
        let Kind::Array(array) = self.ty.kind() else { return None };
        if index >= self.len() {
            return None;
        }
        // SAFETY: the access is that of this value's type, and the index is below its length.
        let address = unsafe {
            match self.is_shared {
                true => array.__shared_element(self.address, index).cast_mut(),
                false => array.element(self.address, index),
            }
        };
        // An indirect array may lack an element that it has counted.
        (!address.is_null()).then_some(Self { ty: &array.element, address, ..self })
    }

    /// Looks a key up in a map, or in a set, whose members have no value.
    ///
    /// # Safety
    /// `key` is a value of the key type, outside this map.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn find(self, key: *const u8) -> Option<Option<Self>> {
        let Kind::Map(map) = self.ty.kind() else { return None };
        // SAFETY: the access is that of this value's type, and the key is of its key type.
        let address = unsafe {
            match self.is_shared {
                true => map.__find_shared(self.address, key)?.cast_mut(),
                false => map.find(self.address, key)?,
            }
        };
        Some(map.value.as_ref().map(|ty| Self { ty, address, ..self }))
    }

    /// Visits the keys of a map or set, each with its value, until `visit` fails. A key that has
    /// parts is visited as a copy: walking parts takes write access, which a map denies its keys.
    pub fn each_entry(self, visit: &mut VisitEntry) -> Result<()> {
        let Kind::Map(map) = self.ty.kind() else { return Ok(()) };
        // SAFETY: the access is that of this value's type. Each key is used before the next is
        // found.
        unsafe {
            let Some(each_entry) = map.each_entry.filter(|_| !self.is_shared) else {
                // `find` may borrow the map mutably, so its key must not lie in there.
                let keys = self.copy_keys(|_| Ok(true))?;
                return keys.iter().try_for_each(|key| {
                    self.find(key.as_ptr()).map_or(Ok(()), |value| visit(key.value(), value))
                });
            };
            let mut outcome = Ok(());
            each_entry(self.address, &mut |key, address| {
                let key = ValuePtr::new(&map.key, key.cast_mut());
                let value = map.value.as_ref().map(|ty| ValuePtr::new(ty, address));
                outcome = match map.key.has_views() {
                    true => key.copy().and_then(|key| visit(key.value(), value)),
                    false => visit(key, value),
                };
                outcome.is_ok()
            });
            outcome
        }
    }

    /// Copies the keys of a map or set. `wants_more` sees each copy, and says whether to go on.
    pub fn copy_keys(
        self,
        mut wants_more: impl FnMut(ValuePtr) -> Result<bool>,
    ) -> Result<Vec<Owned>> {
        let (mut keys, mut goes_on) = (Vec::new(), Ok(true));
        let Kind::Map(map) = self.ty.kind() else { return Ok(keys) };
        let mut take = |key: *const u8| {
            if let Ok(true) = goes_on {
                let copy =
                    ValuePtr { ty: &map.key, address: key.cast_mut(), is_shared: true }.copy();
                goes_on = copy.and_then(|key| wants_more(key.value()).inspect(|_| keys.push(key)));
            }
            matches!(goes_on, Ok(true))
        };
        // SAFETY: the access is that of this value's type, and each key is copied at once.
        unsafe {
            match map.each_entry.filter(|_| !self.is_shared) {
                Some(each_entry) => each_entry(self.address, &mut |key, _| take(key)),
                None => map.each_key(self.address, &mut |key| _ = take(key)),
            }
        }
        goes_on.map(|_| keys)
    }

    pub fn copy(self) -> Result<Owned> {
        // SAFETY: `copy` makes a value of this type in the new memory.
        unsafe {
            Owned::build(self.ty, |target| {
                if let Some(indirect) = self.ty.indirect() {
                    return indirect.copy(target, self.address);
                }
                self.ty.storage().copy(target, self.address);
                Ok(())
            })
        }
    }
}

/// Owns one value, whose address stays the same.
pub(crate) struct Owned {
    ty: Type,
    memory: Allocation,
}

impl Owned {
    /// # Safety
    /// `fill` makes a value of `ty` at the address if it succeeds, and none if it fails.
    pub unsafe fn build(ty: &Type, fill: impl FnOnce(*mut u8) -> Result<()>) -> Result<Self> {
        let memory = Allocation::new(ty.layout())?;
        fill(memory.start()).map(|()| Self { ty: ty.clone(), memory })
    }

    /// Takes a Rust value.
    ///
    /// # Safety
    /// `ty` describes `T`.
    pub unsafe fn from_rust<T>(ty: &Type, value: T) -> Result<Self> {
        // SAFETY: the memory is for a value of `ty`, which is a `T`.
        unsafe {
            Self::build(ty, |target| {
                target.cast::<T>().write(value);
                Ok(())
            })
        }
    }

    pub fn value(&self) -> ValuePtr<'_> {
        ValuePtr { ty: &self.ty, address: self.as_ptr(), is_shared: false }
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.start()
    }

    /// The address of a value, or null for none, as `MapAccess::insert` takes it.
    pub fn ptr_or_null(value: &Option<Self>) -> *const u8 {
        value.as_ref().map_or(std::ptr::null(), |it| it.as_ptr())
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `build` has made the value, and this is its last use.
        contain(|| unsafe { self.ty.storage().destroy(self.as_ptr()) });
    }
}

/// Uninitialised memory on the heap.
pub(super) struct Allocation(NonNull<u8>, Layout);

impl Allocation {
    pub fn new(layout: Layout) -> Result<Self> {
        let size = layout.size().max(1);
        let layout = Layout::from_size_align(size, layout.align()).unwrap_or(layout);
        // SAFETY: the size is not zero.
        Ok(Self(NonNull::new(unsafe { alloc(layout) }).ok_or_else(Error::memory)?, layout))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this block with this layout.
        unsafe { dealloc(self.start(), self.1) }
    }
}
