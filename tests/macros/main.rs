//! The derives and `#[export]`: what scripts see of them, and what they refuse to compile.

#![forbid(unsafe_code)]

mod classes;
mod enums;
mod functions;
mod futures;
mod hygiene;
mod markers;
mod members;
mod overrides;
mod results;
mod structs;
mod tables;

use lua_bridge::{Env, Member, TypeDef};

/// An `Env` whose scripts can call `fails(text, code)`, which asserts that `code` raises `text`.
fn env() -> Env {
    let mut env = Env::new().unwrap();
    env.exec(
        "function fails(text, code)
           local ok, message = pcall(code)
           assert(not ok, 'no error; expected ' .. text)
           assert(message:find(text, 1, true), message)
         end",
    )
    .unwrap();
    env
}

fn member_names(def: &TypeDef) -> Vec<&str> {
    def.members().iter().map(Member::name).collect()
}

/// `TRYBUILD=overwrite` records the messages anew.
#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/macros/ui/*.rs");
}
