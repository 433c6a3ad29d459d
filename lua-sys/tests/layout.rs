//! Rust's layouts and hand-written constants equal the C compiler's.

#![cfg(all(unix, target_pointer_width = "64"))]

#[path = "support/c.rs"]
mod c;
#[path = "support/pinned.rs"]
mod pinned;
#[path = "support/runner.rs"]
mod runner;

use std::path::Path;

// The tables below name their types through `crate::`.
use lua_sys::*;

/// A C expression, and the value that Rust gives it.
type Fact = (&'static str, u64);

macro_rules! layouts {
    ($(
        $type:ident(size $size:literal, align $align:literal) {
            $($($field:ident).+: $offset:literal),* $(,)?
        }
    )*) => {
        pub const FACTS: &[crate::Fact] = &[$(
            (stringify!(sizeof($type)), size_of::<$type>() as u64),
            (stringify!(_Alignof($type)), align_of::<$type>() as u64),
            $((
                stringify!(offsetof($type, $($field).+)),
                std::mem::offset_of!($type, $($field).+) as u64,
            ),)*
        )*];
    };
}

#[path = "../src/layout/api.rs"]
mod api_layouts;
#[path = "../src/layout/internal.rs"]
mod internal_layouts;

macro_rules! constants {
    ($($name:ident)*) => { [$((stringify!($name), $name as u64)),*] };
}

/// The expressions to which C gives another value than Rust.
fn disagreements(name: &str, include: &Path, header: &str, facts: &[Fact]) -> Vec<String> {
    let mut source = format!("#include <stdio.h>\n#include \"{header}\"\nint main(void) {{\n");
    for (expression, _) in facts {
        source += &format!("printf(\"%llu\\n\", (unsigned long long)({expression}));\n");
    }
    source += "return 0;\n}\n";
    let program = c::compile(name, &source, include, &[]);
    let printed =
        String::from_utf8(runner::target_command(program).output().unwrap().stdout).unwrap();
    assert_eq!(printed.lines().count(), facts.len());
    (facts.iter().zip(printed.lines()))
        .filter(|((_, rust), c)| rust.to_string() != *c)
        .map(|((expression, rust), c)| format!("{expression}: {rust} in Rust, {c} in C"))
        .collect()
}

fn public(name: &str, facts: &[Fact]) -> Vec<String> {
    let include = Path::new(env!("LUA_SYS_DEP_LUA_INCLUDE"));
    disagreements(name, include, "lauxlib.h", facts)
}

#[test]
fn public_structs_match_c() {
    assert_eq!(public("structs", api_layouts::FACTS), [""; 0]);
}

#[test]
#[allow(clippy::unnecessary_cast)]
fn constants_that_bindgen_cannot_compute_match_c() {
    let facts = constants! {
        LUA_EXTRASPACE LUAL_BUFFERSIZE LUAL_NUMSIZES LUA_MAXINTEGER LUA_MININTEGER LUA_MAXUNSIGNED
    };
    assert_eq!(public("constants", &facts), [""; 0]);
}

#[test]
fn vm_structs_match_c() {
    let sources = pinned::sources(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap();
    let found = disagreements("vm", &sources, "lstate.h", internal_layouts::FACTS);
    assert_eq!(found, [""; 0]);
}

#[test]
fn a_wrong_size_is_reported() {
    assert_eq!(
        public("wrong", &[("sizeof(lua_Number)", 4)]),
        ["sizeof(lua_Number): 4 in Rust, 8 in C"]
    );
}
