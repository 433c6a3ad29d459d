//! The vectors and quaternions of `glam`.

use lua_bridge::glam::{DVec2, IVec2, Quat, Vec3, Vec3A, Vec4};
use lua_bridge::{Class, Struct, Type, TypeDef};

use crate::env;

#[derive(Class, Default)]
struct Transform {
    position: Vec3,
    rotation: Quat,
    fast: Vec3A,
    path: Vec<IVec2>,
}

mod mine {
    use super::*;

    #[derive(Struct, Clone)]
    pub struct Vec4 {
        pub only: i32,
    }
}

#[test]
fn fields_write_through_and_operators_work() {
    let mut env = env();
    let transform = env.spawn(Transform::default()).unwrap();
    env.set_global("t", transform).unwrap();
    env.exec(
        "local V, Q = Host.Vec3, Host.Quat
         t.position = 2 * V(1, 2, 3) * V.ONE / 2 - -V(1, 0, 0)
         t.position.z, t.fast.y, t.path[1] = 7, 8, Host.IVec2(1, 2) * 3
         assert(t.rotation == Q.IDENTITY and tostring(t.fast) == 'Vec3A(x = 0.0, y = 8.0, z = 0.0)')
         t.rotation = Q.from_rotation_z(math.pi / 4) * Q.from_axis_angle({ z = 1 }, math.pi / 4)
         assert((t.rotation * V(1, 0, 0)):distance(V(0, 1, 0)) < 1e-6 and V(3, 4, 0):length() == 5)
         fails('out of range', function() return Host.IVec2(1 << 30, 0) * 2 end)
         fails('out of range', function() return -Host.UVec2.ONE end)
         fails('no overload takes (Vec3, DVec2)', function() return V.ONE * Host.DVec2.ONE end)",
    )
    .unwrap();
    let transform = env.get(transform).unwrap();
    assert_eq!((transform.position, transform.fast.y), (Vec3::new(2.0, 2.0, 7.0), 8.0));
    assert_eq!(transform.path, [IVec2::new(3, 6)]);
}

#[test]
fn the_feature_takes_no_name_from_the_host() {
    let mut env = env();
    env.set_global("own", mine::Vec4 { only: 1 }).unwrap();
    env.set_global("theirs", Vec4::W).unwrap();
    env.define(TypeDef::structure(Type::structure::<u8>("DVec2", None, None))).unwrap();
    env.set_global("late", DVec2::X).unwrap();
    env.exec(
        "assert(own.only == 1 and Host.Vec4.ZERO == nil and theirs == Host.GlamVec4(0, 0, 0, 1))
         assert(Host.DVec2.ZERO == nil and late.x == 1)",
    )
    .unwrap();
}
