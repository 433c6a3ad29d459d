//! The memory of a reflected value, as the object layer sees it: a handle.
//!
//! A part has no handle of its own in the host's memory. So each handle has room for one more,
//! which serves whichever part was last asked for. That fits the rule of `ValuePtr`: a part is used
//! only until the whole is next walked.

use std::any::Any;
use std::ptr::{self, NonNull};

use bevy_reflect::{FromReflect, PartialReflect, Reflect};

use super::parts::Boxed;
use crate::error::{Error, Result};
use crate::reflect::Type;

#[derive(Default)]
enum Target {
    #[default]
    Nothing,
    Owned(Boxed),
    Writable(NonNull<dyn PartialReflect>),
    Shared(NonNull<dyn PartialReflect>),
}

#[derive(Default)]
pub(super) struct Handle {
    target: Target,
    part: Option<Box<Handle>>,
}

/// A borrow of a reflected value. A read makes no `&mut`, since that may count as a change.
pub(super) enum Borrowed<'a> {
    Writable(&'a mut dyn PartialReflect),
    Shared(&'a dyn PartialReflect),
}

impl<'a> Borrowed<'a> {
    #[inline]
    pub fn get(&self) -> &dyn PartialReflect {
        match self {
            Self::Writable(value) => *value,
            Self::Shared(value) => *value,
        }
    }

    /// A part, which either closure finds.
    #[inline]
    pub fn part(
        self,
        shared: impl FnOnce(&'a dyn PartialReflect) -> Option<&'a dyn PartialReflect>,
        writable: impl FnOnce(&'a mut dyn PartialReflect) -> Option<&'a mut dyn PartialReflect>,
    ) -> Option<Self> {
        match self {
            Self::Writable(value) => writable(value).map(Self::Writable),
            Self::Shared(value) => shared(value).map(Self::Shared),
        }
    }

    /// The address of the value if it is a `T`, or else null. `Any` decides, which cannot lie.
    #[inline]
    pub fn address_if(self, is_wanted: impl FnOnce(&dyn Any) -> bool) -> *mut u8 {
        let any: Option<*mut dyn Any> = match self {
            Self::Writable(value) => {
                let any = value.try_as_reflect_mut().map(|it| it as &mut dyn Any);
                any.filter(|it| is_wanted(&**it)).map(ptr::from_mut)
            }
            Self::Shared(value) => {
                let any = value.try_as_reflect().map(|it| it as &dyn Any);
                any.filter(|it| is_wanted(*it)).map(|it| ptr::from_ref(it).cast_mut())
            }
        };
        any.map_or(ptr::null_mut(), |it| it.cast())
    }
}

impl Handle {
    pub fn owning(value: Boxed) -> Self {
        Self { target: Target::Owned(value), part: None }
    }

    /// # Safety
    /// A handle is at `address`, and nothing else uses it or its value meanwhile.
    #[inline]
    pub unsafe fn at<'a>(address: *const u8) -> &'a mut Self {
        // SAFETY: the caller vouches for it. No handle is ever in memory that is only readable.
        unsafe { &mut *address.cast_mut().cast() }
    }

    /// Points at a value, and returns the handle's address.
    ///
    /// # Safety
    /// The handle is used only while the borrow would have lasted.
    #[inline]
    pub unsafe fn point_at(&mut self, value: Borrowed) -> *mut u8 {
        self.target = match value {
            Borrowed::Writable(value) => Target::Writable(value.into()),
            Borrowed::Shared(value) => Target::Shared(value.into()),
        };
        ptr::from_mut(self).cast()
    }

    /// The value, and the room for a part's handle.
    #[inline]
    fn split(&mut self, is_shared: bool) -> Option<(Borrowed<'_>, &mut Option<Box<Self>>)> {
        // SAFETY: `point_at` requires that the borrow still lasts.
        let value = unsafe {
            match (&mut self.target, is_shared) {
                (Target::Shared(value), true) => Borrowed::Shared(value.as_ref()),
                (Target::Writable(value), true) => Borrowed::Shared(value.as_ref()),
                (Target::Writable(value), false) => Borrowed::Writable(value.as_mut()),
                (Target::Owned(value), true) => Borrowed::Shared(&**value),
                (Target::Owned(value), false) => Borrowed::Writable(&mut **value),
                (Target::Shared(_), false) | (Target::Nothing, _) => return None,
            }
        };
        Some((value, &mut self.part))
    }

    pub fn borrow(&mut self) -> Option<Borrowed<'_>> {
        self.split(matches!(self.target, Target::Shared(_))).map(|(value, _)| value)
    }

    pub fn get(&mut self) -> Result<&dyn PartialReflect> {
        match self.split(true) {
            Some((Borrowed::Shared(value), _)) => Ok(value),
            _ => Err(Error::released("value")),
        }
    }

    pub fn get_mut(&mut self) -> Result<&mut dyn PartialReflect> {
        match self.split(false) {
            Some((Borrowed::Writable(value), _)) => Ok(value),
            _ => Err(Error::usage("this value is read-only")),
        }
    }

    /// Takes the value out of a handle that owns it.
    pub fn take(&mut self) -> Result<Boxed> {
        match std::mem::take(&mut self.target) {
            Target::Owned(value) => Ok(value),
            _ => Err(Error::released("value")),
        }
    }

    /// The address that the object layer gets for a part, or null if there is none. That is only
    /// read if it `is_shared`.
    #[inline]
    pub fn walk(
        &mut self,
        is_shared: bool,
        form: &Form,
        find: impl for<'a> FnOnce(Borrowed<'a>) -> Option<Borrowed<'a>>,
    ) -> *mut u8 {
        let Some((whole, room)) = self.split(is_shared) else { return ptr::null_mut() };
        // SAFETY: the room is reached only through this handle, which then walks anew.
        find(whole).map_or(ptr::null_mut(), |part| unsafe { form.address_of(part, room) })
    }
}

/// How the object layer sees the values of one Rust type.
#[derive(Clone)]
pub(super) struct Form {
    pub ty: Type,
    /// Set if `ty` describes the Rust type itself, as for numbers and text. Else it describes
    /// handles.
    native: Option<Native>,
}

#[derive(Clone, Copy)]
struct Native {
    address: fn(Borrowed) -> *mut u8,
    reflect: unsafe fn(*const u8) -> *const dyn PartialReflect,
    copy: unsafe fn(*const u8) -> Boxed,
}

impl Form {
    /// # Panics
    /// Unless `ty` describes `T`.
    pub fn native<T: Reflect + FromReflect + Clone>(ty: Type) -> Self {
        assert!(ty.is::<T>());
        let native = Native {
            address: |value| value.address_if(<dyn Any>::is::<T>),
            reflect: |address| address.cast::<T>(),
            // SAFETY: `copy` is given a value of `ty`.
            copy: |address| Box::new(unsafe { &*address.cast::<T>() }.clone()),
        };
        Self { ty, native: Some(native) }
    }

    /// # Safety
    /// `ty` describes handles.
    pub unsafe fn of_handles(ty: Type) -> Self {
        Self { ty, native: None }
    }

    pub fn is_native(&self) -> bool {
        self.native.is_some()
    }

    /// The address of a value of `ty` that stands for `value`, or null if that is of another type.
    ///
    /// # Safety
    /// The address, and the handle in `room`, are used only while the borrow would have lasted.
    #[inline]
    pub unsafe fn address_of(&self, value: Borrowed, room: &mut Option<Box<Handle>>) -> *mut u8 {
        match self.native {
            Some(native) => (native.address)(value),
            // SAFETY: the caller vouches for the borrow.
            None => unsafe { room.get_or_insert_default().point_at(value) },
        }
    }

    /// # Safety
    /// A value of `ty` is at `address`, and stays unchanged while the result is in use.
    pub unsafe fn reflect<'a>(&self, address: *const u8) -> Result<&'a dyn PartialReflect> {
        // SAFETY: the value is the Rust type, or a handle, as this form says.
        unsafe {
            self.native.map_or_else(|| Handle::at(address).get(), |it| Ok(&*(it.reflect)(address)))
        }
    }

    /// Takes a value that is about to be destroyed, or copies it.
    ///
    /// # Safety
    /// A private value of `ty` is at `address`.
    pub unsafe fn take(&self, address: *const u8) -> Result<Boxed> {
        // SAFETY: the value is the Rust type, or a handle, as this form says.
        unsafe {
            self.native.map_or_else(|| Handle::at(address).take(), |it| Ok((it.copy)(address)))
        }
    }
}
