//! `Bridge.Ref`: a script asks the host to keep an object.

use std::alloc::Layout;
use std::cell::{OnceCell, RefCell};

use slab::Slab;

use super::handle::Obj;
use super::holds::update_record;
use crate::error::Result;
use crate::object::{SELF, object_state};
use crate::value::{Bytes, FromLua};
use crate::vm::{
    KindId, Lua, StackIndex, Tag, UserValue, block_of_kind, c_function, lazy_kind, push_block,
    set_user_value,
};

// SAFETY: a token's payload is a key, which points to nothing.
const PINNED: UserValue = unsafe { UserValue::new(1) };

/// The pins that scripts hold, each with the line that made it. A script has a token for each:
/// a userdata whose payload is the pin's key in `live`.
#[derive(Default)]
pub(crate) struct Pins {
    pub(super) live: RefCell<Slab<(Obj, String)>>,
    token_kind: OnceCell<KindId>,
}

/// How many pins live objects have.
pub(crate) fn pin_count(lua: &Lua) -> usize {
    let pins = object_state(lua).pins.live.borrow();
    pins.iter().filter(|(_, (object, _))| lua.is_alive(*object)).count()
}

/// `Bridge.Ref`: pins the object in a slot, and pushes the token.
pub(crate) fn pin_at(lua: &mut Lua, at: StackIndex) -> Result<()> {
    let object = <Obj>::from_slot(lua, at)?;
    let place = caller_position(lua);
    let kind = lazy_kind(lua, |lua| &object_state(lua).pins.token_kind, "pin", fill_metatable)?;
    let slot = lua.next_slot();
    // SAFETY: `slot` holds the token, which is sized for a key.
    unsafe {
        let token = push_block(lua, kind, Layout::new::<usize>(), 1, true)?.anchored();
        // The token holds the value too, which is all that a Lua-owned object needs.
        lua.push_copy(at)?;
        set_user_value(lua, slot, PINNED);
        token.fill(Tag::Value, object_state(lua).pins.live.borrow_mut().insert((object, place)));
    }
    update_record(lua, object, |record| record.pins += 1);
    Ok(())
}

fn fill_metatable(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    let unpin = c_function(|lua: &mut Lua| unpin_at(lua, SELF).map(|()| 0));
    lua.set_function(metatable, "__gc", unpin, &[])?;
    lua.set_function(metatable, "__close", unpin, &[])
}

/// The nearest script line that led to the running callback, such as `Guard.lua:9`.
fn caller_position(lua: &mut Lua) -> String {
    // Level 0 is the protected frame, and level 1 the callback.
    let mut places = (2..6).filter_map(|level| {
        // SAFETY: `luaL_where` pushes one string, and the closure owns nothing.
        let place = unsafe { lua.with_raw::<Bytes>((), |state| lua_sys::luaL_where(state, level)) };
        Some(String::from_utf8_lossy(place.ok()?.strip_suffix(b": ")?).into_owned())
    });
    places.next().unwrap_or_else(|| "the host".into())
}

/// `Bridge.Unref`: ends the pin of the token in a slot, unless it has ended.
pub(crate) fn unpin_at(lua: &mut Lua, at: StackIndex) -> Result<()> {
    lua.ensure(1)?;
    let Some(token) = block_of_kind(lua, at, &object_state(lua).pins.token_kind) else {
        return Err(lua.mismatch("pin", at));
    };
    if token.tag() == Tag::Value {
        // SAFETY: only `pin_at` fills a token, with a key.
        let key = unsafe { token.payload::<usize>().read() };
        token.release();
        lua.push_nil()?;
        set_user_value(lua, at, PINNED);
        let (object, _) = object_state(lua).pins.live.borrow_mut().remove(key);
        update_record(lua, object, |record| record.pins -= 1);
    }
    Ok(())
}
