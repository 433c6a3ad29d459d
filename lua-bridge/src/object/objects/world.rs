//! Worlds: the host's own data, owned by the `Env` or lent to it, and the objects that live there.

use std::any::{Any, TypeId, type_name};
use std::cell::{Cell, RefCell};
use std::ptr::{self, NonNull};

use super::access::{class_meta, not_alive};
use super::handle::Obj;
use crate::error::{Error, Result};
use crate::object::guarded::locks::{Address, Want};
use crate::object::object_state;
use crate::vm::{Contained, Lua};

/// At most one owned value of each type, and the lent ones, innermost last.
#[derive(Default)]
pub(crate) struct Worlds {
    owned: RefCell<Vec<(TypeId, NonNull<dyn Any>)>>,
    lent: RefCell<Vec<(TypeId, *mut u8)>>,
    /// Grows whenever a world comes, goes or is reached, other than by `peek_stored`.
    uses: Cell<u64>,
}

impl Drop for Worlds {
    fn drop(&mut self) {
        // SAFETY: each pointer came from a box, and no token is left to reach it.
        let unbox = |(_, data): (_, NonNull<dyn Any>)| unsafe { Box::from_raw(data.as_ptr()) };
        drop(self.owned.take().into_iter().map(unbox).map(Contained::new).collect::<Vec<_>>());
    }
}

impl Lua {
    /// Gives the `Env` a value to keep, one of each type, and returns the one it replaces.
    pub fn set_data<W: 'static>(&mut self, data: W) -> Option<W> {
        let old = self.take_data();
        let boxed: &mut dyn Any = Box::leak(Box::new(data));
        worlds(self).owned.borrow_mut().push((TypeId::of::<W>(), boxed.into()));
        old
    }

    /// Takes back the value that [`set_data`](Self::set_data) gave.
    pub fn take_data<W: 'static>(&mut self) -> Option<W> {
        note_use(self);
        let mut owned = worlds(self).owned.borrow_mut();
        let index = owned.iter().position(|(id, _)| *id == TypeId::of::<W>())?;
        // SAFETY: the pointer came from a box of a `W`, and no borrow outlives `&mut self`.
        Some(*unsafe { Box::<W>::from_raw(owned.swap_remove(index).1.as_ptr().cast()) })
    }

    /// Lends `world` for the length of `body`. Meanwhile it is the `Env`'s data of that type.
    ///
    /// ```
    /// use lua_bridge::{Env, Lua};
    ///
    /// struct Score(i64);
    ///
    /// let mut env = Env::new()?;
    /// env.register("score", |lua: &mut Lua| lua.data_mut::<Score>().map(|score| score.0 += 1))?;
    /// let mut score = Score(0);
    /// env.lend(&mut score, |lua| lua.exec("score(); score()"))?;
    /// assert_eq!(score.0, 2);
    /// assert!(env.exec("score()").is_err());
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn lend<W: 'static, R>(&mut self, world: &mut W, body: impl FnOnce(&mut Lua) -> R) -> R {
        note_use(self);
        worlds(self).lent.borrow_mut().push((TypeId::of::<W>(), ptr::from_mut(world).cast()));
        self.finally(body, |lua| {
            note_use(lua);
            worlds(lua).lent.borrow_mut().pop();
        })
    }

    /// Borrows the lent or owned value of a type.
    #[inline]
    pub fn data<W: 'static>(&self) -> Result<&W> {
        // SAFETY: the address is of a live `W`, and every way to change it takes `&mut Lua`.
        Ok(unsafe { &*world_address(self, (TypeId::of::<W>(), type_name::<W>()))?.cast() })
    }

    /// Borrows the lent or owned value of a type, mutably.
    #[inline]
    pub fn data_mut<W: 'static>(&mut self) -> Result<&mut W> {
        // SAFETY: the address is of a live `W`, and every other way to it needs `Lua`.
        Ok(unsafe { &mut *world_address(self, (TypeId::of::<W>(), type_name::<W>()))?.cast() })
    }
}

#[inline]
fn worlds(lua: &Lua) -> &Worlds {
    &object_state(lua).worlds
}

#[inline]
fn note_use(lua: &Lua) {
    if cfg!(feature = "bevy_reflect") {
        worlds(lua).uses.update(|uses| uses + 1);
    }
}

/// While this stays the same, no value in a stored class's world has moved.
#[cfg(feature = "bevy_reflect")]
#[inline(always)]
pub(in crate::object) fn world_uses(lua: &Lua) -> u64 {
    worlds(lua).uses.get()
}

#[inline]
fn world_address(lua: &Lua, (id, name): (TypeId, &str)) -> Result<*mut u8> {
    note_use(lua);
    find_world(lua, id).ok_or_else(|| not_lent(name))
}

#[inline]
fn find_world(lua: &Lua, id: TypeId) -> Option<*mut u8> {
    let worlds = worlds(lua);
    let lent = worlds.lent.borrow().iter().rev().find(|it| it.0 == id).map(|it| it.1);
    let owned =
        || worlds.owned.borrow().iter().find(|it| it.0 == id).map(|it| it.1.as_ptr().cast());
    lent.or_else(owned)
}

/// Asks the host where an object is now.
///
/// # Safety
/// With `exclusive`, nothing borrows the object's world.
#[inline(never)]
pub(super) unsafe fn locate_object(
    lua: &Lua,
    object: Obj,
    id: u64,
    want: Want,
    exclusive: bool,
) -> Result<Address> {
    let class = class_meta(lua, object)?;
    let def = class.def.borrow();
    // SAFETY: the locator gets its own world, and `exclusive` is used only if nothing borrows that.
    let callbacks = unsafe { def.callbacks() };
    let locator = callbacks.locator.as_ref().ok_or_else(|| not_alive(lua, object))?;
    let find = if exclusive { Some(&locator.exclusive) } else { locator.shared.as_ref() };
    let find = find.ok_or_else(|| {
        Error::usage(format!("{} has no shared locator, so borrow it with `get_mut`", class.name))
    })?;
    let world = locator.world.map_or(Ok(ptr::null_mut()), |world| world_address(lua, world))?;
    let address = find(world, id);
    match want {
        _ if address.is_null() => Err(not_alive(lua, object)),
        Want::Read | Want::Glance if locator.is_stored => Ok(Address::shared(address)),
        _ => Ok(Address::plain(address)),
    }
}

/// A shortcut to the address of a live object of a stored class.
#[cfg(feature = "bevy_reflect")]
#[inline(always)]
pub(in crate::object) fn peek_stored(lua: &mut Lua, id: super::table::ObjectId) -> Option<*mut u8> {
    let (class, id) = super::access::peek_located(lua, id)?;
    let def = class.def.borrow();
    // SAFETY: the locator gets its own world, and `&mut Lua` rules out any borrow of that.
    let locator = unsafe { def.callbacks() }.locator.as_ref().filter(|it| it.is_stored)?;
    let address = (locator.exclusive)(find_world(lua, locator.world?.0)?, id);
    (!address.is_null()).then_some(address)
}

#[cold]
fn not_lent(name: &str) -> Error {
    Error::usage(format!("no {name} is lent to this Env, or owned by it"))
}
