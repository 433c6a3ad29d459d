//! What the macros' output calls. None of it is part of the stable API.

#![allow(missing_docs)]

use std::marker::PhantomData;

pub use inventory;

pub use crate::object::{enum_from_register, enum_from_slot, enum_type, struct_to_register};
pub use crate::reflect::{Export, Target};
pub use crate::script::dispatch_with_outs;
pub use crate::value::{Exit, FieldShape, Fields, TableShape, exported};
pub use crate::vm::{Register, Registers, StackIndex};
pub use crate::{
    __impl_class as impl_class, __impl_enum as impl_enum, __impl_struct as impl_struct,
    __probe_default as probe_default, __probe_equal as probe_equal,
};

/// Lets a macro write any type where a path is needed.
pub type Same<T> = T;

/// Finds out whether `T` has a trait: an inherent constant wins where its bound holds.
pub struct Probe<T>(PhantomData<T>);

pub type Equal<T> = fn(&T, &T) -> bool;

impl<T: Default> Probe<T> {
    pub const DEFAULT: Option<fn() -> T> = Some(T::default);
}

impl<T: PartialEq> Probe<T> {
    pub const EQUAL: Option<Equal<T>> = Some(T::eq);
}

pub trait Lacking<T> {
    const DEFAULT: Option<fn() -> T> = None;
    const EQUAL: Option<Equal<T>> = None;
}

impl<T> Lacking<T> for Probe<T> {}

#[doc(hidden)]
#[macro_export]
macro_rules! __probe_default {
    ($ty:ty) => {{
        #[allow(unused_imports)]
        use $crate::__private::Lacking as _;
        $crate::__private::Probe::<$ty>::DEFAULT
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __probe_equal {
    ($ty:ty) => {{
        #[allow(unused_imports)]
        use $crate::__private::Lacking as _;
        $crate::__private::Probe::<$ty>::EQUAL
    }};
}

/// Implements `FromLua` by a function of a slot, and perhaps one of a register.
#[doc(hidden)]
#[macro_export]
macro_rules! __impl_from_slot {
    ($ty:ty, $shape:expr, |$lua:ident, $at:ident| $body:expr $(, |$value:ident| $peek:expr)?) => {
        impl $crate::FromLua for $ty {
            fn from_lua(__value: $crate::Value, __lua: &mut $crate::Lua) -> $crate::Result<Self> {
                __lua.convert(__value)
            }

            fn accepts() -> $crate::Shape {
                $shape
            }

            #[inline]
            fn from_slot(
                $lua: &mut $crate::Lua,
                $at: $crate::__private::StackIndex,
            ) -> $crate::Result<Self> {
                $body
            }

            $(
                const __READS_REGISTERS: ::core::primitive::bool = true;

                #[inline(always)]
                fn __from_register(
                    $value: $crate::__private::Register<'_>,
                ) -> ::core::option::Option<Self> {
                    $peek
                }
            )?
        }
    };
}

/// Implements `IntoLua` by way of another type.
#[doc(hidden)]
#[macro_export]
macro_rules! __impl_into_via {
    ($ty:ty, $shape:expr, |$this:ident, $lua:ident| $other:expr; $($more:tt)*) => {
        impl $crate::IntoLua for $ty {
            fn into_lua(self, __lua: &mut $crate::Lua) -> $crate::Result<$crate::Value> {
                __lua.convert(self)
            }

            fn produces() -> $crate::Shape {
                $shape
            }

            #[inline]
            fn push_onto(self, $lua: &mut $crate::Lua) -> $crate::Result<()> {
                let $this = self;
                $crate::IntoLua::push_onto($other, $lua)
            }

            $($more)*
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __impl_struct {
    ($ty:ty) => {
        $crate::__impl_from_slot!($ty, $crate::Shape::Rust(::core::any::TypeId::of::<Self>()), |__lua, __at| {
            <$crate::Foreign<Self> as $crate::FromLua>::from_slot(__lua, __at).map(|__it| __it.0)
        }, |__value| {
            <$crate::Foreign<Self> as $crate::FromLua>::__from_register(__value).map(|__it| __it.0)
        });
        $crate::__impl_into_via! {
            $ty, $crate::Shape::Rust(::core::any::TypeId::of::<Self>()), |__this, __lua| $crate::Foreign(__this);

            #[inline(always)]
            unsafe fn finish_call(self, __state: *mut $crate::sys::lua_State) -> $crate::__private::Exit {
                // SAFETY: the caller's promise.
                unsafe { $crate::IntoLua::finish_call($crate::Foreign(self), __state) }
            }

            #[inline(always)]
            unsafe fn __to_register<'__a>(
                &self,
                __registers: $crate::__private::Registers<'__a>,
            ) -> ::core::option::Option<$crate::__private::Register<'__a>> {
                // SAFETY: the caller forgets `self` or the result.
                unsafe { $crate::__private::struct_to_register(self, __registers) }
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __impl_class {
    ($ty:ty) => {
        $crate::__impl_into_via! {
            $ty, $crate::Shape::Rust(::core::any::TypeId::of::<Self>()), |__this, __lua| __lua.create_object(__this)?;
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __impl_enum {
    ($ty:ty) => {
        $crate::__impl_from_slot!(
            $ty,
            <Self as $crate::IntoLua>::produces(),
            |__lua, __at| { $crate::__private::enum_from_slot(__lua, __at) },
            |__value| $crate::__private::enum_from_register(__value)
        );
        $crate::__impl_into_via! {
            $ty, $crate::Shape::Named(::core::convert::From::from(<Self as $crate::Enum>::NAME)),
            |__this, __lua| $crate::Enum::value(&__this);

            #[inline(always)]
            unsafe fn __to_register<'__a>(
                &self,
                __registers: $crate::__private::Registers<'__a>,
            ) -> ::core::option::Option<$crate::__private::Register<'__a>> {
                // SAFETY: an integer is only copied.
                unsafe { $crate::IntoLua::__to_register(&$crate::Enum::value(self), __registers) }
            }
        }
        impl $crate::Reflect for $ty {
            fn reflect() -> $crate::Type {
                $crate::__private::enum_type::<Self>()
            }
        }
    };
}
