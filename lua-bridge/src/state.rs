//! The state of an `Env`: the one place that names every layer.

use crate::error::Result;
use crate::script::ScriptState;
use crate::value::ValueState;
use crate::vm::{Lua, StackIndex, VmState};

/// What all tokens of an `Env` share.
pub(crate) struct Shared {
    pub vm: VmState,
    pub value: ValueState,
    pub script: ScriptState,
}

impl Shared {
    pub fn new(vm: VmState) -> Self {
        Self { vm, value: ValueState::default(), script: ScriptState::default() }
    }
}

/// The few moments at which a layer hands over to one below it in the list.
impl Lua {
    /// The host is about to get control back, and attention was asked for.
    pub(crate) fn settle(&mut self) {}

    /// Pushes a table with the contents of the host container in a slot, if that is one.
    pub(crate) fn push_container_as_table(&mut self, _: StackIndex) -> Result<bool> {
        Ok(false)
    }
}
