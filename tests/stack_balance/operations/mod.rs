//! The table of operations: one row for each way that each can end.

mod bindings;
mod debugging;
mod derived;
mod described;
mod events;
mod futures;
mod limits;
mod modules;
mod objects;
mod scripts;
mod serialized;
mod tasks;
mod values;

use lua_bridge::{ErrorKind::*, *};

use crate::operation::{Body, Expected, Expected::*, Operation, host, scripts};
use crate::scene::*;

const FAILED: Expected = Fails(Runtime, "failed");
const FOREIGN: Expected = Fails(Usage, "another Env");
const RELEASED: Expected = Fails(Released, "released");
const MISMATCH: Expected = Fails(Conversion, "expected");
const DONE: Expected = Gives("()");

/// Every operation. Those of scripts come twice: a time limit takes other paths.
pub fn all() -> Vec<Operation> {
    let of_scripts = unconfined().into_iter().filter(|op| matches!(op.body, Body::Script(_)));
    let confined = of_scripts.chain(limits::limits()).chain(limits::libraries());
    let hooks = debugging::hooks().into_iter().map(|op| Operation { stops_if_starved: true, ..op });
    let confined = confined.chain(hooks);
    confined.map(|op| Operation { sandboxed: true, ..op }).chain(unconfined()).collect()
}

/// The operations that need no sandbox.
pub fn unconfined() -> Vec<Operation> {
    let mut all = [
        values::chunks_and_calls(),
        values::tables(),
        values::conversions(),
        values::threads(),
        values::state(),
        objects::types(),
        objects::objects(),
        scripts::calls(),
        scripts::objects(),
        scripts::views(),
        modules::binding(),
        modules::in_scripts(),
        modules::loading(),
        modules::saving(),
        events::delegates(),
        events::in_scripts(),
        tasks::tasks(),
        tasks::in_scripts(),
        futures::futures(),
        bindings::from_the_host(),
        bindings::in_scripts(),
        derived::tables(),
        serialized::serialized(),
        described::described(),
        debugging::hooks(),
        debugging::debugging(),
    ]
    .concat();
    all.retain(|op| cfg!(panic = "unwind") || !matches!(op.expected, Panics));
    all
}
