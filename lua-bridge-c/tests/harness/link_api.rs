//! Links the C of `api/`, which has `main`, with the C API.

#![no_main]

use lua_bridge_c as _;

#[link(name = "api", kind = "static", modifiers = "+whole-archive")]
unsafe extern "C" {}
