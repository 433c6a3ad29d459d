//! Walks what Lua values refer to, as the collector's marking would, but frees and finalizes
//! nothing.

use std::ffi::c_int;

use lua_sys::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::records::push_called_function;
use crate::error::{Error, ErrorKind, Result};
use crate::vm::coroutines::thread::{push_running_thread, thread_at};
use crate::vm::{Lua, LuaType, Ref, StackIndex};

/// Lua finds each level from the top, so the time grows with the square of the depth.
const MAX_LEVELS: c_int = 10_000;

/// A walk, which visits each value once. No script may run until it is over.
pub(crate) struct HeapWalk {
    /// A table that holds each value which is yet to be visited, or may be, under a number.
    values: StackIndex,
    count: i64,
    due: Vec<i64>,
    seen: FxHashSet<usize>,
    /// The values of weak keys that are not reached so far, by the key's address.
    behind_keys: FxHashMap<usize, Vec<i64>>,
}

impl HeapWalk {
    /// Starts from Lua's roots, apart from the registry's slots of `left_out`.
    ///
    /// Stack: pushes a table, which must stay.
    pub fn from_roots(lua: &mut Lua, left_out: &FxHashSet<RefSlot>) -> Result<Self> {
        let values = lua.push_table(0, 0)?;
        let (due, seen, behind_keys) = Default::default();
        let mut walk = Self { values, count: 0, due, seen, behind_keys };
        let mut lua = lua.guard();
        let (string, registry) = (lua.slot(1), lua.slot(2));
        lua.push_bytes(b"")?;
        lua.ensure(2)?;
        // SAFETY: there is room for both, and neither call raises.
        unsafe {
            lua_pushvalue(lua.state(), LUA_REGISTRYINDEX);
            lua_getmetatable(lua.state(), lua.raw_index(string));
        }
        walk.seen.extend([lua.address_at(values), lua.address_at(registry)]);
        walk.add_top(&mut lua)?;
        push_running_thread(&mut lua)?;
        walk.add_top(&mut lua)?;
        lua.each_pair(registry, |lua, key, value| match lua.integer_at(key) {
            Some(slot) if left_out.contains(&RefSlot(slot)) => Ok(()),
            _ => walk.add(lua, key).and_then(|()| walk.add(lua, value)),
        })?;
        Ok(walk)
    }

    /// Has the walk reach the value in a slot.
    pub fn add(&mut self, lua: &mut Lua, at: StackIndex) -> Result<()> {
        if has_references(lua, at) && !self.seen.contains(&lua.address_at(at)) {
            let number = self.store(lua, at)?;
            self.due.push(number);
        }
        Ok(())
    }

    fn add_top(&mut self, lua: &mut Lua) -> Result<()> {
        self.add(lua, lua.top())
    }

    fn store(&mut self, lua: &mut Lua, at: StackIndex) -> Result<i64> {
        self.count += 1;
        lua.push_copy(at)?;
        lua.raw_set_index(self.values, self.count).map(|()| self.count)
    }

    /// Visits all that is reached and not visited yet, and gives `found` the slot of each userdata.
    pub fn run(&mut self, lua: &mut Lua, mut found: impl FnMut(&Lua, StackIndex)) -> Result<()> {
        while let Some(number) = self.due.pop() {
            let lua = &mut *lua.guard();
            let value = lua.next_slot();
            let kind = lua.raw_get_index(self.values, number)?;
            if !self.seen.insert(lua.address_at(value)) {
                continue;
            }
            self.due.extend(self.behind_keys.remove(&lua.address_at(value)).unwrap_or_default());
            match kind {
                LuaType::Table => self.visit_table(lua, value)?,
                LuaType::Thread => self.visit_thread(lua, value)?,
                // SAFETY: `add_each` makes room for one value, and the slot holds a function.
                LuaType::Function => self.add_each(lua, |lua, n| unsafe {
                    !lua_getupvalue(lua.state(), lua.raw_index(value), n).is_null()
                })?,
                _ => {
                    found(lua, value);
                    self.add_metatable(lua, value)?;
                    // SAFETY: `add_each` makes room for one value, and the slot holds a userdata.
                    self.add_each(lua, |lua, n| unsafe {
                        lua_getiuservalue(lua.state(), lua.raw_index(value), n) != LUA_TNONE
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Adds what `push` pushes for 1, 2 and so on, until that returns false.
    fn add_each(&mut self, lua: &mut Lua, push: impl Fn(&mut Lua, c_int) -> bool) -> Result<()> {
        for number in 1.. {
            let lua = &mut *lua.guard();
            lua.ensure(1)?;
            if !push(lua, number) {
                break;
            }
            self.add_top(lua)?;
        }
        Ok(())
    }

    /// Leaves the metatable on top, if there is one.
    fn add_metatable(&mut self, lua: &mut Lua, value: StackIndex) -> Result<bool> {
        Ok(lua.push_metatable(value)? && self.add_top(lua).map(|()| true)?)
    }

    fn visit_table(&mut self, lua: &mut Lua, table: StackIndex) -> Result<()> {
        let is_weak = self.add_metatable(lua, table)? && lua.push_metafield(table, "__mode")?;
        let mode = lua.bytes_at(lua.top()).filter(|_| is_weak).unwrap_or_default();
        let (weak_keys, weak_values) = (mode.contains(&b'k'), mode.contains(&b'v'));
        lua.each_pair(table, |lua, key, value| {
            if !weak_keys {
                self.add(lua, key)?;
            }
            let address = lua.address_at(key);
            if weak_values || !has_references(lua, value) {
                Ok(())
            } else if weak_keys && has_references(lua, key) && !self.seen.contains(&address) {
                let number = self.store(lua, value)?;
                self.behind_keys.entry(address).or_default().push(number);
                Ok(())
            } else {
                self.add(lua, value)
            }
        })
    }

    fn visit_thread(&mut self, lua: &mut Lua, at: StackIndex) -> Result<()> {
        let thread = thread_at(lua, at);
        // SAFETY: its slot anchors the thread. Each step makes room on both threads for the one
        // value that it moves, and none raises or runs Lua, so the record stays valid.
        unsafe {
            // What it has yielded, or the function that it has not begun.
            let height = lua_gettop(thread);
            lua.grow(thread, 2)?;
            self.add_each(lua, |lua, n| {
                let is_there = n <= height;
                if is_there {
                    lua_pushvalue(thread, n);
                    lua_xmove(thread, lua.state(), 1);
                }
                is_there
            })?;
            for level in 0.. {
                let lua = &mut *lua.guard();
                let Some(record) = push_called_function(lua, thread, level)? else { break };
                if level == MAX_LEVELS {
                    let message =
                        format!("a coroutine is too deep to trace: it has over {level} calls");
                    return Err(Error::new(ErrorKind::Limit, message));
                }
                self.add_top(lua)?;
                // Negative numbers are the arguments of `...`. No script can reach those of a
                // failed coroutine, which an unpatched Lua may have miscounted.
                for sign in
                    [1, -1].into_iter().filter(|&it| it > 0 || lua_status(thread) <= LUA_YIELD)
                {
                    self.add_each(lua, |lua, n| {
                        let is_there = !lua_getlocal(thread, &record, sign * n).is_null();
                        lua_xmove(thread, lua.state(), is_there.into());
                        is_there
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// Whether the value in a slot can refer to others.
fn has_references(lua: &Lua, at: StackIndex) -> bool {
    use LuaType::{Function, Table, Thread, Userdata};
    matches!(lua.type_at(at), Table | Function | Userdata | Thread)
}

/// The key of a [`Ref`] in the registry.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RefSlot(i64);

impl From<&Ref> for RefSlot {
    fn from(held: &Ref) -> Self {
        Self(held.slot().into())
    }
}
