//! A value of a described type, on the heap.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;

use super::ty::Type;
use crate::error::{Error, Result};
use crate::vm::contain;

/// Owns one value, whose address stays the same.
pub(crate) struct Owned {
    ty: Type,
    value: NonNull<u8>,
    is_live: bool,
}

fn block(ty: &Type) -> Layout {
    let layout = ty.layout();
    Layout::from_size_align(layout.size().max(1), layout.align()).unwrap_or(layout)
}

impl Owned {
    /// # Safety
    /// `fill` makes a value of `ty` at the address if it succeeds, and none if it fails.
    pub unsafe fn build(ty: &Type, fill: impl FnOnce(*mut u8) -> Result<()>) -> Result<Self> {
        // SAFETY: the size is not zero.
        let value = NonNull::new(unsafe { alloc(block(ty)) }).ok_or_else(Error::memory)?;
        let mut owned = Self { ty: ty.clone(), value, is_live: false };
        fill(value.as_ptr())?;
        owned.is_live = true;
        Ok(owned)
    }

    /// # Safety
    /// `source` is a value of `ty`.
    pub unsafe fn copy_of(ty: &Type, source: *const u8) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            Self::build(ty, |target| {
                ty.storage().copy(target, source);
                Ok(())
            })
        }
    }

    pub fn try_clone(&self) -> Result<Self> {
        // SAFETY: this is a value of its own type.
        unsafe { Self::copy_of(&self.ty, self.as_ptr()) }
    }

    /// Takes a Rust value, if `ty` describes it.
    pub fn from_rust<T: 'static>(ty: &Type, value: T) -> Result<Self> {
        ty.expect::<T>()?;
        // SAFETY: the memory is for a `T`.
        unsafe {
            Self::build(ty, |target| {
                target.cast::<T>().write(value);
                Ok(())
            })
        }
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.value.as_ptr()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        struct Free(NonNull<u8>, Layout);
        impl Drop for Free {
            fn drop(&mut self) {
                // SAFETY: `build` allocated this block with this layout.
                unsafe { dealloc(self.0.as_ptr(), self.1) }
            }
        }
        let _even_after_a_panic = Free(self.value, block(&self.ty));
        if self.is_live {
            // SAFETY: this is the value's last use.
            contain(|| unsafe { self.ty.storage().destroy(self.as_ptr()) });
        }
    }
}
