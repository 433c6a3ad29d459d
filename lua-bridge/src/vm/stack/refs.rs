//! Registry references: values that Rust keeps alive in a Lua state.
//!
//! Invariant: the clones of a `Ref` own its slot. Only the last `Drop` frees it, and freeing never
//! runs Lua or allocates.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{c_int, c_void};

use std::rc::Rc;

use lua_sys::*;

use crate::error::{Error, Result};
use crate::vm::backend::Identity;
use crate::vm::{At, Lua, StackIndex, State, backend};

/// The part of an `Env` that its refs share, and that outlives it for their sake.
#[derive(Default)]
pub(crate) struct Registry {
    /// Null once the `Env` is closing.
    pub spare: Cell<State>,
    /// For each slot, how many clones its ref has.
    clones: RefCell<Vec<u32>>,
    live: Cell<usize>,
}

impl Registry {
    /// A thread that never runs and that scripts cannot reach, for work without a token. It is kept
    /// empty, with 40 free slots. `None` once the `Env` is closing.
    #[inline]
    pub fn spare_thread(&self) -> Option<State> {
        Some(self.spare.get()).filter(|thread| !thread.is_null())
    }
}

/// A string, table, function, userdata or thread, held in the registry. It stays in the state of
/// its `Env`; users get a [`Handle`].
pub(crate) struct Ref {
    pub(in crate::vm) registry: Rc<Registry>,
    address: *mut c_void,
    slot: c_int,
    tag: u8,
}

impl Ref {
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::vm) fn identity(&self) -> Identity {
        Identity { address: self.address, tag: self.tag }
    }

    pub(in crate::vm) fn slot(&self) -> c_int {
        self.slot
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn address(&self) -> usize {
        self.address.expose_provenance()
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn at(&self) -> At<'_> {
        At::Ref(self)
    }
}

impl Clone for Ref {
    #[inline]
    fn clone(&self) -> Self {
        let clones = &mut self.registry.clones.borrow_mut()[self.slot as usize];
        // A count that saturates stays there, and its slot is never freed.
        *clones = clones.saturating_add(1);
        Self { registry: self.registry.clone(), ..*self }
    }
}

impl Drop for Ref {
    fn drop(&mut self) {
        let registry = &self.registry;
        let clones = &mut registry.clones.borrow_mut()[self.slot as usize];
        *clones -= u32::from(*clones != u32::MAX);
        if let (0, Some(thread)) = (*clones, registry.spare_thread()) {
            registry.live.set(registry.live.get() - 1);
            // SAFETY: the state is open and the slot is ours. The spare thread has free slots, and
            // `luaL_unref` writes only keys that exist.
            unsafe { luaL_unref(thread, LUA_REGISTRYINDEX, self.slot) };
        }
    }
}

impl PartialEq for Ref {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address && Rc::ptr_eq(&self.registry, &other.registry)
    }
}

impl Eq for Ref {}

impl std::hash::Hash for Ref {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.address.hash(state);
    }
}

/// A ref that users hold, and so may bring to any `Env`. Only [`Lua::own`] opens it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Handle(pub(in crate::vm) Ref);

impl From<Ref> for Handle {
    fn from(held: Ref) -> Self {
        Self(held)
    }
}

impl Lua {
    /// Keeps the string, table, function, userdata or thread in a slot.
    pub(crate) fn make_ref(&mut self, at: StackIndex) -> Result<Ref> {
        // SAFETY: the token's thread is live, and the back end checks the slot.
        let Identity { address, tag } = unsafe { backend::identity(self.state(), at.into()) };
        assert!(!address.is_null(), "only objects have refs");
        self.ensure(2)?;
        self.push_copy(at)?;
        let slot = Cell::new(LUA_NOREF);
        // SAFETY: there is room for the value and for the free list's head.
        unsafe { self.protect(1, |state| slot.set(luaL_ref(state, LUA_REGISTRYINDEX))) }?;
        let (slot, registry) = (slot.get(), self.vm().registry.clone());
        let mut clones = registry.clones.borrow_mut();
        if clones.len() <= slot as usize {
            clones.resize(slot as usize + 1, 0);
        }
        clones[slot as usize] = 1;
        drop(clones);
        registry.live.set(registry.live.get() + 1);
        Ok(Ref { registry, address, slot, tag })
    }

    /// Pops the top value into a ref.
    pub(crate) fn pop_ref(&mut self) -> Result<Ref> {
        let held = self.make_ref(self.top())?;
        self.pop(1);
        Ok(held)
    }

    pub(crate) fn pop_handle(&mut self) -> Result<Handle> {
        self.pop_ref().map(Handle)
    }

    /// The place of a user's ref, if it belongs to this `Env`.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn own<'a>(&self, Handle(held): &'a Handle) -> Result<At<'a>> {
        if Rc::ptr_eq(&held.registry, &self.vm().registry) {
            Ok(At::Ref(held))
        } else {
            Err(Error::usage("this handle belongs to another Env"))
        }
    }

    /// Pushes a ref that the `Env`'s state holds, and returns whether `find` gave one. `push_copy`
    /// cannot do that, since the ref borrows from `self`.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn push_held(&mut self, find: impl FnOnce(&Lua) -> Option<&Ref>) -> Result<bool> {
        self.ensure(1)?;
        // SAFETY: `ensure` has made room, and the ref is from the state of the `Env` that `find`
        // got.
        Ok(find(self).map(|held| unsafe { backend::push_copy(self.state(), held.at()) }).is_some())
    }

    /// Like [`push_held`](Self::push_held), for a ref inside a `RefCell`.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn push_held_in<T>(
        &mut self,
        cell: impl FnOnce(&Lua) -> &RefCell<T>,
        find: impl FnOnce(&T) -> Option<&Ref>,
    ) -> Result<bool> {
        self.ensure(1)?;
        let contents = cell(self).borrow();
        let Some(held) = find(&contents) else { return Ok(false) };
        // SAFETY: `ensure` has made room, and the ref is from the state of the `Env` that `cell`
        // got.
        unsafe { backend::push_copy(self.state(), held.at()) };
        Ok(true)
    }

    /// How many registry refs are in use.
    pub(crate) fn ref_count(&self) -> usize {
        self.vm().registry.live.get()
    }
}

/// Pushes the value that `cell` holds. The first time, `push_new` makes it. That allocates, so a
/// finalizer may make one too, and then the first to finish is kept.
#[inline]
pub fn push_lazy(
    lua: &mut Lua,
    cell: impl Fn(&Lua) -> &OnceCell<Ref>,
    push_new: impl FnOnce(&mut Lua) -> Result<StackIndex>,
) -> Result<StackIndex> {
    if cell(lua).get().is_none() {
        push_new(lua)?;
        let made = lua.pop_ref()?;
        _ = cell(lua).set(made);
    }
    lua.push_held(|lua| cell(lua).get()).map(|_| lua.top())
}
