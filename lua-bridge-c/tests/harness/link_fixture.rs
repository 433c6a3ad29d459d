//! Links the C of `fixture/`, which has `main`, with the C API.

#![no_main]

use lua_bridge_c as _;

#[link(name = "fixture", kind = "static", modifiers = "+whole-archive")]
unsafe extern "C" {}
