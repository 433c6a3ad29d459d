//! Tells the patched VM about a class, so that it reaches members without calling `__index` or
//! `__newindex`. `vendor/patch/shortcuts/members.c` does the rest. On the portable back end no
//! metatable is marked.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use super::backend::{self, At};
use super::{KindId, Lua, LuaType, StackIndex};

/// `BridgeClass` in `vendor/patch/shortcuts/luabridge_host.h`. The metatable that is marked with it keeps these
/// tables and strings alive, in its keys and in the upvalues of its `__index`.
#[repr(C)]
pub(super) struct Class {
    members: *const c_void,
    module: *const c_void,
    natives: *const c_void,
    names: [*const c_void; 3],
    slots: *const c_void,
    magic: u16,
    kind: KindId,
}

#[cfg(direct)]
const _: () = assert!(std::mem::offset_of!(Class, magic) == 56);

impl Class {
    #[cfg(direct)]
    #[inline(always)]
    pub(super) fn is_of_instances(&self) -> bool {
        !self.module.is_null()
    }
}

/// The classes that metatables point to. They stay until the `Env` has closed.
#[derive(Default)]
pub(super) struct Classes(RefCell<Vec<Rc<Class>>>);

/// The slots of what an instance's `__index` looks at besides its class.
pub(crate) struct InstanceParts {
    pub module: StackIndex,
    /// What `self.Overridden` gives.
    pub natives: StackIndex,
    /// The strings `Object`, `Super` and `Overridden`.
    pub names: [StackIndex; 3],
}

impl Lua {
    /// Marks a finished metatable of the userdata of a kind, or with `instance`, of instances.
    ///
    /// # Safety
    /// The metatable keeps `members` and the parts alive. `members` holds only functions and the
    /// addresses of `Field`s of that kind. `slots` leads to the object slots for the `Env`'s life.
    pub(crate) unsafe fn mark_metatable(
        &mut self,
        metatable: StackIndex,
        (kind, members): (KindId, At),
        instance: Option<InstanceParts>,
        slots: *const c_void,
    ) {
        assert!(self.type_at(metatable) == LuaType::Table);
        // SAFETY: the token's invariants.
        let address = |at: At| unsafe { backend::identity(self.state(), at) }.address.cast_const();
        let [module, natives, names @ ..] = instance.map_or([ptr::null(); 5], |parts| {
            let [object, parent, overridden] = parts.names;
            [parts.module, parts.natives, object, parent, overridden].map(|at| address(at.into()))
        });
        let (members, magic) = (address(members), super::userdata::MAGIC);
        let class = Rc::new(Class { members, module, natives, names, slots, magic, kind });
        // SAFETY: the slot holds a table, and the `Env` keeps the class.
        unsafe { backend::mark_metatable(self.state(), metatable.into(), Rc::as_ptr(&class)) };
        self.vm().classes.0.borrow_mut().push(class);
    }

    /// Runs `edit`, which leaves `__index` and `__newindex` alone, and gives the metatable back the
    /// mark that any write takes away.
    pub(crate) fn keeping_mark<R>(
        &mut self,
        metatable: StackIndex,
        edit: impl FnOnce(&mut Lua) -> R,
    ) -> R {
        assert!(self.type_at(metatable) == LuaType::Table);
        // SAFETY: the slot holds a table, and `edit` pops only what it has pushed.
        unsafe {
            let class = backend::mark_of(self.state(), metatable.into());
            let outcome = edit(self);
            class.inspect(|&class| backend::mark_metatable(self.state(), metatable.into(), class));
            outcome
        }
    }

    /// The kind of an instance's object, with its slot and generation. It may decline.
    #[inline(always)]
    pub(crate) fn peek_instance_id(&self, at: At) -> Option<(KindId, [u32; 2])> {
        // SAFETY: the token's invariants, and the `Env` keeps every class.
        unsafe {
            backend::peek_instance_id(self.state(), at).map(|(class, id)| ((*class).kind, id))
        }
    }
}
