//! Other crates' structs as fields: see `value/host_fn/described.rs`.

#![allow(missing_docs, reason = "only the derives' output uses these")]

use std::marker::PhantomData;

use super::containers::{Array, Std};
use super::kinds::Reflect;
use super::storage::RustStorage;
use super::ty::{Type, TypeKey};
use crate::value::{Own, Via, Within};

/// A type that a derive takes as a field. Whoever calls `stored_type` checks what it describes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a property",
    note = "derive `Struct` or `Enum` for a type of yours, or hide the field with `#[lua(skip)]`",
    note = "describe another crate's struct once: `#[derive(Struct)] #[lua(foreign = \"path::Type\")] struct Name {{ its fields }}`",
    note = "in any container but `Option` and `Vec`, such a struct goes in `Foreign<..>`"
)]
pub trait Stored<M>: Clone + 'static {
    fn stored_type() -> Type;
}

#[diagnostic::do_not_recommend]
impl<T: Reflect> Stored<Own> for T {
    fn stored_type() -> Type {
        Type::of::<T>()
    }
}

#[diagnostic::do_not_recommend]
impl<T: ForeignField<M>, M> Stored<Via<M>> for T {
    fn stored_type() -> Type {
        T::foreign_type()
    }
}

/// A struct that the user's `Description` describes, or an `Option` or `Vec` of one.
pub trait ForeignField<Description>: Clone + 'static {
    fn foreign_type() -> Type;
}

impl<T: ForeignField<M>, M> ForeignField<Within<M>> for Option<T> {
    fn foreign_type() -> Type {
        Type::option_of::<T>(T::foreign_type())
    }
}

impl<T: ForeignField<M>, M> ForeignField<Within<M>> for Vec<T> {
    fn foreign_type() -> Type {
        let element = T::foreign_type();
        assert!(element.is::<T>());
        let kind = Array::kind(element, Std::<Self>(PhantomData));
        // SAFETY: the key, the access and the storage are each that of `Self`, and the assertion
        // has checked the type of the elements.
        unsafe { Type::container(TypeKey::of::<Self>(), kind, RustStorage::new(Some(Self::new))) }
    }
}
