//! The vectors and quaternions of `glam`, as structs with their operators.

use std::any::TypeId;

use glam::*;

use crate::error::Error;
use crate::reflect::{
    ConstantDef, Export, FunctionDef, Operator, PropertyDef, Reflect, Struct, Type, TypeDef,
};
use crate::value::{
    FromLua, IntoLua, Reader, Shape, Strict, Writer, exported, from_lua_by_slot, into_lua_by_push,
};

/// A function of a name, with the names of its parameters.
macro_rules! function {
    ($start:ident $name:expr, $function:expr $(, $param:ident)*) => {
        FunctionDef::$start($name, exported::<Strict, _>($function)).param_names::<&str>([$(stringify!($param)),*])
    };
}

/// Methods that take their operands by value.
macro_rules! methods {
    ($def:expr, $ty:ident: $($name:ident($($param:ident),*))*) => {
        $def$(.function(function!(method stringify!($name), $ty::$name $(, $param)*)))*
    };
}

macro_rules! operators {
    ($def:expr, $($operator:ident: $function:expr,)*) => {
        $def$(.operator(Operator::$operator, FunctionDef::new("operator", exported::<Strict, _>($function))))*
    };
}

/// Exports types. `$members` is a macro that adds to the definition.
macro_rules! structs {
    ($members:ident: $($ty:ident $new:ident [$($field:ident)+] $scalar:ident,)*) => {$(
        impl FromLua for $ty {
            const __READER: Reader<Self> = Reader::STRUCT;

            from_lua_by_slot!(Shape::Rust(TypeId::of::<Self>()));
        }

        impl IntoLua for $ty {
            const __WRITER: Writer<Self> = Writer::STRUCT;

            into_lua_by_push!(Self::accepts());
        }

        impl Reflect for $ty {
            fn reflect() -> Type {
                Type::structure(stringify!($ty), Some(Self::default), Some(Self::eq))
            }
        }

        impl Struct for $ty {
            fn definition() -> TypeDef {
                let constructor = function!(new "new", Self::$new $(, $field)+);
                let def = TypeDef::structure(Type::of::<Self>()).constructor(constructor);
                let def = components::<Self, $scalar, { [$(stringify!($field)),+].len() }>(def, [$(stringify!($field)),+]);
                $members!(def, $ty, $scalar)
            }
        }

        inventory::submit! {
            Export::Spare([stringify!($ty), concat!("Glam", stringify!($ty))], TypeId::of::<$ty>, $ty::definition)
        }
    )*};
}

/// Adds the components as fields. The types that use SIMD have no Rust fields for `field!` to name.
#[allow(unsafe_code)]
fn components<V, S: Reflect, const N: usize>(def: TypeDef, names: [&str; N]) -> TypeDef
where
    V: AsRef<[S; N]> + Default,
{
    let sample = V::default();
    assert!(std::ptr::addr_eq(sample.as_ref(), &sample));
    names.into_iter().enumerate().fold(def, |def, (index, name)| {
        // SAFETY: `def` is that of `V`, one of glam's types, which start with their components in a
        // row as the assertion shows. Any number is valid there.
        def.property(unsafe {
            PropertyDef::at_offset(name, Type::of::<S>(), index * size_of::<S>())
        })
    })
}

macro_rules! floats {
    ($def:expr, $ty:ident, $scalar:ident) => {{
        let def = operators!($def,
            Add: |a: $ty, b: $ty| a + b,
            Sub: |a: $ty, b: $ty| a - b,
            Mul: |a: $ty, b: $scalar| a * b,
            Mul: |a: $scalar, b: $ty| a * b,
            Mul: |a: $ty, b: $ty| a * b,
            Div: |a: $ty, b: $scalar| a / b,
            Div: |a: $ty, b: $ty| a / b,
            Neg: |a: $ty| -a,
        );
        methods!(def, $ty: length() length_squared() normalize() normalize_or_zero() dot(other)
            distance(other) lerp(other, t) min(other) max(other))
            .constant(ConstantDef::new("ZERO", $ty::ZERO))
            .constant(ConstantDef::new("ONE", $ty::ONE))
    }};
}

macro_rules! floats_3d {
    ($def:expr, $ty:ident, $scalar:ident) => {
        methods!(floats!($def, $ty, $scalar), $ty: cross(other))
    };
}

/// glam's own operators would panic where these give an error.
macro_rules! integers {
    ($def:expr, $ty:ident, $scalar:ident) => {
        operators!($def,
            Add: |a: $ty, b: $ty| a.checked_add(b).ok_or_else(overflow),
            Sub: |a: $ty, b: $ty| a.checked_sub(b).ok_or_else(overflow),
            Mul: |a: $ty, b: $scalar| a.checked_mul($ty::splat(b)).ok_or_else(overflow),
            Mul: |a: $scalar, b: $ty| b.checked_mul($ty::splat(a)).ok_or_else(overflow),
            Mul: |a: $ty, b: $ty| a.checked_mul(b).ok_or_else(overflow),
            Neg: |a: $ty| $ty::ZERO.checked_sub(a).ok_or_else(overflow),
        )
        .constant(ConstantDef::new("ZERO", $ty::ZERO))
        .constant(ConstantDef::new("ONE", $ty::ONE))
    };
}

fn overflow() -> Error {
    Error::conversion("a component of the result is out of range")
}

macro_rules! rotations {
    ($def:expr, Quat, $scalar:ident) => {
        operators!(rotations!(@ $def, Quat, Vec3), Mul: |a: Quat, b: Vec3A| a * b,)
    };
    ($def:expr, DQuat, $scalar:ident) => {
        rotations!(@ $def, DQuat, DVec3)
    };
    (@ $def:expr, $ty:ident, $vector:ident) => {{
        let def = operators!($def,
            Mul: |a: $ty, b: $ty| a * b,
            Mul: |a: $ty, b: $vector| a * b,
            Neg: |a: $ty| -a,
        );
        methods!(def, $ty: length() normalize() inverse() dot(other) slerp(other, t))
            .function(function!(new "from_axis_angle", $ty::from_axis_angle, axis, angle))
            .function(function!(new "from_rotation_x", $ty::from_rotation_x, angle))
            .function(function!(new "from_rotation_y", $ty::from_rotation_y, angle))
            .function(function!(new "from_rotation_z", $ty::from_rotation_z, angle))
            .constant(ConstantDef::new("IDENTITY", $ty::IDENTITY))
    }};
}

structs!(floats: Vec2 new [x y] f32, Vec4 new [x y z w] f32, DVec2 new [x y] f64, DVec4 new [x y z w] f64,);
structs!(floats_3d: Vec3 new [x y z] f32, Vec3A new [x y z] f32, DVec3 new [x y z] f64,);
structs!(integers: IVec2 new [x y] i32, IVec3 new [x y z] i32, IVec4 new [x y z w] i32,);
structs!(integers: UVec2 new [x y] u32, UVec3 new [x y z] u32, UVec4 new [x y z w] u32,);
structs!(rotations: Quat from_xyzw [x y z w] f32, DQuat from_xyzw [x y z w] f64,);
