//! The part of `lua_bridge.h` that the descriptor target uses. The crate's own fields are private.

use std::ffi::{c_char, c_void};

pub type Name = *const c_char;
pub type Thunk = extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void) -> i32;

#[repr(C)]
pub struct Property {
    pub size: usize,
    pub name: Name,
    pub ty: Name,
    pub offset: usize,
    pub flags: u32,
    pub get: Option<Thunk>,
    pub set: Option<Thunk>,
    pub unused: [usize; 3],
}

#[repr(C)]
pub struct Param {
    pub size: usize,
    pub name: Name,
    pub ty: Name,
    pub offset: usize,
    pub mode: u32,
    pub default: *const Value,
}

#[repr(C)]
pub struct Function {
    pub size: usize,
    pub name: Name,
    pub flags: u32,
    pub thunk: Option<Thunk>,
    pub params: List<Param>,
    pub params_size: usize,
    pub unused: [usize; 3],
}

#[repr(C)]
pub struct Constant {
    pub size: usize,
    pub name: Name,
    pub value: Value,
    pub doc: Name,
}

#[repr(C)]
pub struct Type {
    pub size: usize,
    pub name: Name,
    pub category: u32,
    pub value_size: usize,
    pub value_align: usize,
    pub properties: List<Property>,
    pub functions: List<Function>,
    pub constants: List<Constant>,
    pub resolve: usize,
    pub base: Name,
    pub base_offset: usize,
    pub unused: [usize; 16],
}

#[repr(C)]
pub struct Spawn {
    pub size: usize,
    pub class: Name,
    pub address: *mut u8,
    pub unused: [usize; 12],
}

#[repr(C)]
#[derive(Default)]
pub struct Value {
    pub kind: u32,
    pub payload: [i64; 2],
    pub handle: u64,
}

#[repr(C)]
pub struct List<T>(pub *const T, pub usize);

const _: () = {
    assert!(size_of::<Property>() == size_of::<lua_bridge_c::lb_property>());
    assert!(size_of::<Param>() == size_of::<lua_bridge_c::lb_param>());
    assert!(size_of::<Function>() == size_of::<lua_bridge_c::lb_function>());
    assert!(size_of::<Constant>() == size_of::<lua_bridge_c::lb_constant>());
    assert!(size_of::<Type>() == size_of::<lua_bridge_c::lb_type>());
    assert!(size_of::<Spawn>() == size_of::<lua_bridge_c::lb_spawn>());
};

unsafe extern "C" {
    pub fn lb_open(config: *const c_void, env: *mut *mut c_void) -> i32;
    pub fn lb_close(env: *mut c_void) -> i32;
    pub fn lb_define(env: *mut c_void, ty: *const Type) -> i32;
    pub fn lb_object_new(env: *mut c_void, spawn: *const Spawn, object: *mut [i64; 2]) -> i32;
    pub fn lb_set_global(env: *mut c_void, name: Name, value: Value) -> i32;
    pub fn lb_exec(
        env: *mut c_void,
        code: List<u8>,
        name: Name,
        results: *mut Value,
        count: usize,
    ) -> i32;
}
