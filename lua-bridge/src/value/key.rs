//! Names that each `Env` interns once.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use super::convert::{IntoLua, Private, into_lua_by_push};
use super::shape::Shape;
use crate::error::Result;
use crate::vm::{Lua, Peeked};

/// The number of a key that has not been used yet. No `Env` has a string at that index.
const UNNUMBERED: u32 = u32::MAX;

/// A name that is hashed once per `Env`, rather than at each use. It works with any `Env`.
///
/// Each distinct name is remembered for good, so use it for the host's own names, not for data.
///
/// ```
/// static HP: lua_bridge::Key = lua_bridge::Key::new("hp");
///
/// let mut env = lua_bridge::Env::new()?;
/// let boss: lua_bridge::Table = env.eval("return { hp = 900 }")?;
/// assert_eq!(boss.get::<i32>(&mut env, &HP)?, 900);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Debug)]
pub struct Key {
    name: Cow<'static, str>,
    number: AtomicU32,
}

impl Key {
    /// Makes a key, usually for a `static`.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), number: AtomicU32::new(UNNUMBERED) }
    }

    /// The key's text.
    pub fn as_str(&self) -> &str {
        &self.name
    }

    /// A small number that all keys of this name share.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn number(&self) -> u32 {
        match self.number.load(Ordering::Relaxed) {
            UNNUMBERED => self.assign_number(),
            number => number,
        }
    }

    /// The key's string, if this `Env` has interned it.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn peek<'a>(&self, lua: &'a Lua) -> Option<Peeked<'a>> {
        let number = self.number.load(Ordering::Relaxed) as usize;
        lua.peek_held(&lua.shared().value.keys, number)
    }

    #[cold]
    fn assign_number(&self) -> u32 {
        static NUMBERS: Mutex<BTreeMap<Cow<'static, str>, u32>> = Mutex::new(BTreeMap::new());
        let mut numbers = NUMBERS.lock().unwrap_or_else(PoisonError::into_inner);
        let next = numbers.len() as u32;
        let number = *numbers.entry(self.name.clone()).or_insert(next);
        self.number.store(number, Ordering::Relaxed);
        number
    }

    /// Pushes the key's string, and keeps it for the next time.
    #[cold]
    fn push_and_keep(&self, lua: &mut Lua) -> Result<()> {
        lua.push_bytes(self.name.as_bytes())?;
        let (string, number) = (lua.make_ref(lua.top())?, self.number() as usize);
        let mut keys = lua.shared().value.keys.borrow_mut();
        if keys.len() <= number {
            keys.resize(number + 1, None);
        }
        keys[number] = Some(string);
        Ok(())
    }
}

impl From<String> for Key {
    fn from(name: String) -> Self {
        Self { name: name.into(), number: AtomicU32::new(UNNUMBERED) }
    }
}

impl Clone for Key {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), number: self.number.load(Ordering::Relaxed).into() }
    }
}

impl IntoLua for &Key {
    into_lua_by_push!(Shape::String);

    #[cfg_attr(optimized, inline(always))]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        let number = self.number.load(Ordering::Relaxed) as usize;
        let known =
            lua.push_held_in(|lua| &lua.shared().value.keys, |keys| keys.get(number)?.as_ref())?;
        if known { Ok(()) } else { self.push_and_keep(lua) }
    }
}
