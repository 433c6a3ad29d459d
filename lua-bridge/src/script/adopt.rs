//! Objects whose memory the host manages.
#![allow(unsafe_code)]

use super::spawn::{Spawn, bind_or_end, root_and_bind};
use crate::error::{Error, Result};
use crate::object::{Home, HostType, Obj, Ownership, Root, insert_known};
use crate::vm::Lua;

impl Lua {
    /// Makes an object of the host's own memory. For an address that is known, as this class or
    /// a relative, returns that object. If binding fails the `Env` forgets it again.
    ///
    /// # Safety
    /// Until it is [destroyed](Self::destroy) or the `Env` closes, `address` is an object of
    /// `class` that overlaps no other. The host has no reference to it while Lua runs, or while a
    /// borrow from [`get`](Self::get) or [`get_mut`](Self::get_mut) lasts.
    pub unsafe fn adopt(
        &mut self,
        class: HostType,
        address: *mut u8,
        options: Spawn,
    ) -> Result<Obj> {
        let (address, ownership) = (address.expose_provenance() as u64, options.host_ownership());
        // SAFETY: `address` is a live object of `class` until it is destroyed, by the contract
        // above. `ownership` is not Lua's, so the `Env` never frees it.
        let inserted = unsafe { insert_known(self, class, Home::Adopted, address, ownership) }?;
        bind_if_new(self, inserted, options)
    }

    /// Like [`adopt`](Self::adopt), for an object that Lua will own, and free through its class's
    /// [deleter](crate::TypeDef::deleter). That happens after an error too, unless the class or
    /// the address was at fault.
    ///
    /// # Safety
    /// As for [`adopt`](Self::adopt).
    pub unsafe fn adopt_owned(&mut self, class: HostType, address: *mut u8) -> Result<Root> {
        let address = address.expose_provenance() as u64;
        // SAFETY: `address` is a live object of `class` by the contract above, which also lets Lua
        // free it.
        match unsafe { insert_known(self, class, Home::Adopted, address, Ownership::Lua) }? {
            (object, true) => root_and_bind(self, object),
            (_, false) => Err(Error::usage(format!(
                "the {} at {address:#x} is an object already",
                self.type_def(class)?.name()
            ))),
        }
    }

    /// Makes an object of what the host keeps in its own storage, under an id that its class's
    /// [locator](crate::TypeDef::locate) finds. For an id that is known, returns that object.
    /// [`destroy`](Self::destroy) it when the id dies.
    pub fn expose<T: 'static>(&mut self, id: u64, options: Spawn) -> Result<Obj<T>> {
        let class = self.type_of::<T>()?;
        self.expose_as(class, id, options).map(Obj::cast)
    }

    /// Like [`expose`](Self::expose), for a class that is known at run time.
    pub fn expose_as(&mut self, class: HostType, id: u64, options: Spawn) -> Result<Obj> {
        // SAFETY: `insert_known` asks nothing for `Home::Located`: an id is not an address.
        let inserted = unsafe { insert_known(self, class, Home::Located, id, options.ownership) }?;
        bind_if_new(self, inserted, options)
    }
}

fn bind_if_new(lua: &mut Lua, (object, is_new): (Obj, bool), options: Spawn) -> Result<Obj> {
    if is_new { bind_or_end(lua, object, options) } else { Ok(object) }
}
