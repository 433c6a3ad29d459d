//! Handles to objects.

use std::marker::PhantomData;

use super::table::ObjectId;
use crate::reflect::Extends;
use crate::vm::Handle;

/// The class of a plain [`Obj`], which may be any object.
#[derive(Debug)]
pub enum AnyClass {}

/// A handle to an object of class `T`, or of a class derived from it.
///
/// It does not keep the object alive, and is checked at each use: once the object is gone, using
/// it gives [`ErrorKind::Released`](crate::ErrorKind::Released), and `Some(it)` reaches Lua as nil.
#[repr(C)]
pub struct Obj<T = AnyClass> {
    pub(in crate::object) id: ObjectId,
    pub(super) env: u32,
    /// Only to name the class once the object is gone.
    pub(super) kind: u32,
    pub(super) class: PhantomData<fn() -> T>,
}

impl<T> Obj<T> {
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn cast<U>(self) -> Obj<U> {
        Obj { id: self.id, env: self.env, kind: self.kind, class: PhantomData }
    }

    /// The same object, as one of its base classes.
    #[cfg_attr(optimized, inline(always))]
    pub fn upcast<Base>(self) -> Obj<Base>
    where
        T: Extends<Base>,
    {
        self.cast()
    }

    /// The same object, with its class forgotten. [`Lua::downcast`](crate::Lua::downcast) gets it
    /// back.
    #[cfg_attr(optimized, inline(always))]
    pub fn erase(self) -> Obj {
        self.cast()
    }
}

impl Obj {
    /// The handle of no object. Its bits are all zero, and [`Type::object`](crate::Type::object)
    /// uses it for nil.
    pub const NULL: Self = Self::from_bits([0; 4]);

    /// The handle as plain numbers, for a foreign interface. They are also its memory.
    pub const fn to_bits(self) -> [u32; 4] {
        [self.id.slot, self.id.generation, self.env, self.kind]
    }

    /// The reverse of [`to_bits`](Self::to_bits). Any numbers will do: a handle is checked on use.
    pub const fn from_bits([slot, generation, env, kind]: [u32; 4]) -> Self {
        Self { id: ObjectId { slot, generation }, env, kind, class: PhantomData }
    }
}

impl<T> Clone for Obj<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Obj<T> {}

impl<T, U> PartialEq<Obj<U>> for Obj<T> {
    fn eq(&self, other: &Obj<U>) -> bool {
        (self.id, self.env) == (other.id, other.env)
    }
}

impl<T> Eq for Obj<T> {}

impl<T> std::hash::Hash for Obj<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl<T> std::fmt::Debug for Obj<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Obj({}v{})", self.id.slot, self.id.generation)
    }
}

/// Keeps a Lua-owned object from being collected, until its last clone is dropped.
pub struct Root<T = AnyClass> {
    pub(super) object: Obj<T>,
    pub(super) userdata: Handle,
}

impl<T> Root<T> {
    /// The object.
    pub fn obj(&self) -> Obj<T> {
        self.object
    }

    pub(crate) fn cast<U>(self) -> Root<U> {
        Root { object: self.object.cast(), userdata: self.userdata }
    }
}

impl<T> Clone for Root<T> {
    fn clone(&self) -> Self {
        Self { object: self.object, userdata: self.userdata.clone() }
    }
}

impl<T> std::fmt::Debug for Root<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Root").field(&self.object).finish()
    }
}

/// A handle as one number, which a call passes in registers rather than through memory.
#[derive(Clone, Copy)]
pub(crate) struct Packed(u128);

impl From<Obj> for Packed {
    #[cfg_attr(optimized, inline(always))]
    fn from(object: Obj) -> Self {
        let [slot, generation, env, kind] = object.to_bits();
        let half = |low: u32, high: u32| u128::from(u64::from(low) | u64::from(high) << 32);
        Self(half(slot, generation) | half(env, kind) << 64)
    }
}

impl From<Packed> for Obj {
    #[cfg_attr(optimized, inline(always))]
    fn from(Packed(bits): Packed) -> Self {
        let word = |shift: u32| (bits >> shift) as u32;
        Self::from_bits([word(0), word(32), word(64), word(96)])
    }
}
