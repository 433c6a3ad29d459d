#![allow(unused_variables)]

use std::collections::HashMap;

use lua_bridge::{Lua, Variadic, export};

struct Actor;

#[export]
impl Actor {
    unsafe fn dangerous() {}

    fn generic<T>(a: T, b: Vec<impl Copy>) {}

    fn two_tokens(a: &mut Lua, b: &mut Lua) {}

    fn shared_token(lua: &Lua) {}

    fn borrows(&self, lua: &mut Lua, other: Option<&mut Actor>, fine: &str) {}

    fn slice(values: &[i32]) {}

    fn outs(#[lua(out)] a: i32, #[lua(out, inout)] b: &mut i32) {}

    fn defaults(#[lua(out, default = 1)] a: &mut i32, #[lua(default = 1)] _: i32) {}

    fn same_names(a: i32, _a: i32) {}

    fn conditional(#[cfg(all())] a: i32) {}

    fn early_rest(rest: Variadic<i32>, last: i32) {}

    fn uncopyable(&self) -> Option<HashMap<&str, i32>> {
        None
    }

    #[lua(constructor)]
    fn constructor(self) {}

    #[lua(getter)]
    fn size(&self, index: usize) -> i32 {
        0
    }

    #[lua(getter)]
    fn nothing(&self) {}

    #[lua(setter)]
    fn set_size(size: i32) {}
}

#[export]
#[rustfmt::skip]
fn seventeen(
    a: u8, b: u8, c: u8, d: u8, e: u8, f: u8, g: u8, h: u8,
    i: u8, j: u8, k: u8, l: u8, m: u8, n: u8, o: u8, p: u8,
    q: u8,
) {}

fn main() {}
