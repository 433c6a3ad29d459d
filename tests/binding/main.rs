//! Rust as people write it: its types, errors, borrows and threads.

#![forbid(unsafe_code)]

mod chains;
mod errors;
mod foreign;
mod futures;
mod generics;
mod glam;
mod inference;
mod iterators;
mod links;
mod memory;
mod namespaces;
mod operators;
mod overloads;
mod pointers;
mod scopes;
mod standard;
mod variants;

use lua_bridge::Env;

/// An `Env` whose scripts can call `fails(text, code)`, which asserts that `code` raises `text`.
fn env() -> Env {
    let mut env = Env::new().unwrap();
    env.exec(
        "function fails(text, code, ...)
           local ok, message = pcall(code, ...)
           assert(not ok, 'no error; expected ' .. text)
           assert(message:find(text, 1, true), message)
         end",
    )
    .unwrap();
    env
}

/// Collects until whatever the bridge holds for a cycle or two is gone.
fn collect_all(env: &mut Env) {
    env.exec("for _ = 1, 4 do collectgarbage() end").unwrap();
}
