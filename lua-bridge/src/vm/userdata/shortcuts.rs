//! Tells the patched VM about a class, so that it reaches members without calling `__index` or
//! `__newindex`. `vendor/patch/shortcuts/members.c` does the rest. On the portable back end no
//! metatable is marked.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use super::block::{KindId, MAGIC};
use crate::vm::backend;
use crate::vm::backend::At;
use crate::vm::stack::slots::{LuaType, StackIndex};
use crate::vm::token::Lua;

/// `BridgeClass` in `vendor/patch/shortcuts/luabridge_host.h`. The metatable that is marked with it keeps these
/// tables and strings alive, in its keys and in the upvalues of its `__index`.
#[repr(C)]
pub(crate) struct BridgeClass {
    members: *const c_void,
    module: *const c_void,
    natives: *const c_void,
    names: [*const c_void; 3],
    slots: *const c_void,
    magic: u16,
    kind: KindId,
}

#[cfg(direct)]
const _: () = assert!(std::mem::offset_of!(BridgeClass, magic) == 56);

impl BridgeClass {
    #[cfg(direct)]
    #[inline(always)]
    pub(in crate::vm) fn is_of_instances(&self) -> bool {
        !self.module.is_null()
    }
}

/// The classes that metatables point to. They stay until the `Env` has closed.
#[derive(Default)]
pub(crate) struct Classes(RefCell<Vec<Rc<BridgeClass>>>);

/// The slots of what an instance's `__index` looks at besides its class.
pub(crate) struct InstanceParts {
    pub module: StackIndex,
    /// What `self.Overridden` gives.
    pub natives: StackIndex,
    /// The strings `Object`, `Super` and `Overridden`.
    pub names: [StackIndex; 3],
}

/// Marks a finished metatable of the userdata of a kind, or with `instance`, of instances.
///
/// # Safety
/// The metatable keeps `members` and the parts alive. `members` holds only functions and the
/// addresses of `Field`s of that kind. `slots` leads to the object slots for the `Env`'s life.
pub(crate) unsafe fn mark_metatable(
    lua: &mut Lua,
    metatable: StackIndex,
    (kind, members): (KindId, At),
    instance: Option<InstanceParts>,
    slots: *const c_void,
) {
    assert!(lua.type_at(metatable) == LuaType::Table);
    // SAFETY: the token's invariants.
    let address = |at: At| unsafe { backend::identity(lua.state(), at) }.address.cast_const();
    let [module, natives, names @ ..] = instance.map_or([ptr::null(); 5], |parts| {
        let [object, parent, overridden] = parts.names;
        [parts.module, parts.natives, object, parent, overridden].map(|at| address(at.into()))
    });
    let (members, magic) = (address(members), MAGIC);
    let class = Rc::new(BridgeClass { members, module, natives, names, slots, magic, kind });
    // SAFETY: the slot holds a table, and the `Env` keeps the class.
    unsafe { backend::mark_metatable(lua.state(), metatable.into(), Rc::as_ptr(&class)) };
    lua.vm().classes.0.borrow_mut().push(class);
}

/// Runs `edit`, which leaves `__index` and `__newindex` alone, and gives the metatable back the
/// mark that any write takes away.
pub(crate) fn keeping_mark<R>(
    lua: &mut Lua,
    metatable: StackIndex,
    edit: impl FnOnce(&mut Lua) -> R,
) -> R {
    assert!(lua.type_at(metatable) == LuaType::Table);
    // SAFETY: the slot holds a table, and `edit` pops only what it has pushed.
    unsafe {
        let class = backend::mark_of(lua.state(), metatable.into());
        let outcome = edit(lua);
        class.inspect(|&class| backend::mark_metatable(lua.state(), metatable.into(), class));
        outcome
    }
}

/// The kind of an instance's object, with its slot and generation. It may decline.
#[inline(always)]
pub(crate) fn peek_instance_id(lua: &Lua, at: At) -> Option<(KindId, [u32; 2])> {
    // SAFETY: the token's invariants, and the `Env` keeps every class.
    unsafe { backend::peek_instance_id(lua.state(), at).map(|(class, id)| ((*class).kind, id)) }
}
