//! The state of an `Env`: the one place that names every layer.

use crate::error::Result;
use crate::object::{Obj, ObjectState};
use crate::script::ScriptState;
use crate::value::ValueState;
use crate::vm::{Lua, StackIndex, VmState};

/// What all tokens of an `Env` share.
pub(crate) struct Shared {
    pub vm: VmState,
    pub value: ValueState,
    pub object: ObjectState,
    pub script: ScriptState,
}

impl Shared {
    pub fn new(vm: VmState) -> Self {
        Self {
            vm,
            value: Default::default(),
            object: Default::default(),
            script: Default::default(),
        }
    }
}

/// The few moments at which a layer hands over to a later one.
impl Lua {
    /// The host is about to get control back, and attention was asked for.
    pub(crate) fn settle(&mut self) {
        self.settle_tasks();
    }

    /// Gives back memory that has become free unseen, and returns whether more could. Runs no script.
    pub(crate) fn tidy(&mut self) -> bool {
        self.prune_all_listeners() | self.recount()
    }

    /// Pushes a table with the contents of the host container in a slot, if that is one.
    pub(crate) fn push_container_as_table(&mut self, at: StackIndex) -> Result<bool> {
        self.push_as_table(at, false)
    }

    /// Lua has collected an object that it owns.
    pub(crate) fn finalize_object(&mut self, object: Obj) {
        self.discard(object);
    }
}
