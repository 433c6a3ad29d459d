//! Types whose values only another system of reflection can make, copy and take apart.
//!
//! The memory of such a value is a *handle*, which owns the value or points to it. Nothing is known
//! of the value's layout, and anything done to it may fail.

use std::any::TypeId;

use super::ty::Type;
use super::type_def::TypeDef;
use super::values::{Structs, ValuePtr};
use crate::error::Result;
use crate::vm::{Lua, StackIndex};

/// Takes the place of a type's [`Storage::copy`](super::Storage::copy) and `assign`, and of the
/// bridge's own conversion from a table.
///
/// Its unsafe methods have one contract: a `value` or `source` is a handle of this type, and the
/// `target` of `read` and `copy` is uninitialised memory for one, which is written only on success.
pub(crate) trait Indirect: 'static {
    /// The Rust type behind the handles.
    fn rust_type(&self) -> TypeId;

    /// The members and operators of `ty`, which is this type.
    fn definition(&self, lua: &mut Lua, ty: &Type) -> Result<TypeDef>;

    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, target: *mut u8) -> Result<()>;

    unsafe fn copy(&self, target: *mut u8, source: *const u8) -> Result<()>;

    /// Whether a copy would also have the fields that reflection does not see.
    unsafe fn is_copied_whole(&self, value: *const u8) -> bool;

    /// Moves what `source` owns into the place of `value`.
    unsafe fn assign(&self, value: *mut u8, source: *mut u8) -> Result<()>;

    /// The value behind a handle, or null if that is not of the [Rust type](Self::rust_type).
    unsafe fn address(&self, value: *mut u8) -> *mut u8;

    /// What `tostring` gives.
    #[cfg(feature = "bevy_reflect")]
    unsafe fn show(&self, value: *const u8) -> String;

    /// Pushes a private value as plain data and returns true, unless its stored fields or its
    /// elements are all that it has.
    unsafe fn push_table(&self, lua: &mut Lua, value: *mut u8, structs: Structs) -> Result<bool>;
}

impl ValuePtr<'_> {
    /// Where the value itself is, also if this is a handle to it. That may be null.
    pub fn real_address(self) -> *mut u8 {
        // SAFETY: this is a value of its type.
        self.ty().indirect().map_or(self.address(), |it| unsafe { it.address(self.address()) })
    }

    /// Gives this value the contents of another, which is then only destroyed.
    ///
    /// # Safety
    /// Both are writable, distinct and of one type.
    #[inline]
    pub unsafe fn assign(self, source: *mut u8) -> Result<()> {
        // SAFETY: both are values of this type.
        unsafe {
            match self.ty().indirect() {
                Some(indirect) => return indirect.assign(self.address(), source),
                None => self.ty().storage().assign(self.address(), source),
            }
        }
        Ok(())
    }
}

/// The address of an object of a stored class is that of one of these.
#[cfg(feature = "bevy_reflect")]
#[derive(Clone, Copy)]
pub(crate) struct StoredAt {
    pub world: *mut u8,
    pub id: u64,
}

#[cfg(feature = "bevy_reflect")]
impl TypeDef {
    /// Starts the definition of an indirect struct or container.
    pub(crate) fn of_handles(ty: Type) -> Self {
        let mut def = Self::structure(ty);
        def.mistake = None;
        def
    }

    /// Starts a class whose objects are only ids in a `W`, which keeps their properties apart.
    pub(crate) fn stored_class<W: 'static>(name: &str, exists: fn(&W, u64) -> bool) -> Self {
        let place = std::cell::Cell::new(StoredAt { world: std::ptr::null_mut(), id: 0 });
        let find: super::type_def::Find = std::rc::Rc::new(move |world, id| {
            place.set(StoredAt { world, id });
            // SAFETY: `callbacks` requires that this gets its world, a `W`.
            if exists(unsafe { &*world.cast() }, id) {
                place.as_ptr().cast()
            } else {
                std::ptr::null_mut()
            }
        });
        let (world, shared) =
            (Some((TypeId::of::<W>(), std::any::type_name::<W>())), Some(find.clone()));
        let mut def = Self::raw_class(name, std::alloc::Layout::new::<StoredAt>());
        def.callbacks.locator =
            Some(super::type_def::Locator { world, exclusive: find, shared, is_stored: true });
        def
    }
}
