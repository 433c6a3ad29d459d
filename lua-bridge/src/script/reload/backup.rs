//! Shallow copies of tables and locals, to undo a reload that fails.
//!
//! Restoring makes no new object, so it works when the failure was a lack of memory.

use super::item::{Address, Capture, Items};
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::script::loading::package::package_of;
use crate::vm::{
    Lua, StackIndex, add_entries, replace_entries, set_metatable_at, set_upvalue, swap_entries,
};

/// What a reload may change, as it was before. Its tables are on the stack.
pub(super) struct Backup {
    /// From each table to its copy. If the table has a metatable, the copy's is `{ metatable }`.
    copies: StackIndex,
    /// The values of the `captures`, from 1.
    values: StackIndex,
    captures: Vec<Capture>,
    empty: StackIndex,
}

impl Backup {
    /// Saves the globals, `package.loaded`, and the tables and locals of a module.
    ///
    /// Stack: pushes 3.
    pub fn new(lua: &mut Lua, items: &Items, module: &Snapshot) -> Result<Self> {
        let own_locals = module.locals.iter().filter(|local| local.is_own);
        let backup = Self {
            copies: lua.push_table(0, 0)?,
            values: lua.push_table(0, 0)?,
            empty: lua.push_table(0, 0)?,
            captures: own_locals.map(|local| local.captures[0]).collect(),
        };
        let mut lua = lua.guard();
        for shared in [lua.globals_ref().clone(), package_of(&lua)?.loaded.clone()] {
            lua.push_copy(shared.at())?;
            backup.save_top(&mut lua)?;
        }
        for &table in module.tables.keys() {
            backup.save(&mut lua, items, table)?;
        }
        for (index, &capture) in (1..).zip(&backup.captures) {
            items.push_local(&mut lua, capture)?;
            lua.raw_set_index(backup.values, index)?;
        }
        Ok(backup)
    }

    /// Saves one more table, unless it is saved already.
    pub fn save(&self, lua: &mut Lua, items: &Items, table: Address) -> Result<()> {
        items.push_address(lua, table)?;
        self.save_top(lua)
    }

    /// Stack: pops the table.
    fn save_top(&self, lua: &mut Lua) -> Result<()> {
        let table = lua.top();
        if lua.raw_get(self.copies, table)?.is_nil() {
            lua.push_copy(table)?;
            let copy = lua.push_table(0, 0)?;
            replace_entries(lua, copy, table)?;
            // The metatable itself could make the copy weak, or give it a finalizer.
            if lua.push_metatable(table)? {
                let holder = lua.push_table(1, 0)?;
                lua.push_copy(copy.plus(1))?;
                lua.raw_set_index(holder, 1)?;
                set_metatable_at(lua, copy);
                lua.pop(1);
            }
            lua.raw_set(self.copies)?;
        }
        lua.pop_from(table);
        Ok(())
    }

    /// Restores one table, if it was saved.
    pub fn restore_table(&self, lua: &mut Lua, items: &Items, table: Address) -> Result<()> {
        let mut lua = lua.guard();
        let table = items.push_address(&mut lua, table)?;
        if lua.raw_get(self.copies, table)?.is_nil() {
            return Ok(());
        }
        restore(&mut lua, table, table.plus(1))
    }

    /// Restores everything. The copies are of no use afterwards.
    pub fn restore_all(&self, lua: &mut Lua, items: &Items) -> Result<()> {
        let mut lua = lua.guard();
        for (index, capture) in (1..).zip(&self.captures) {
            let function = items.push_address(&mut lua, capture.function)?;
            lua.raw_get_index(self.values, index)?;
            set_upvalue(&mut lua, function, capture.number);
            lua.pop_from(function);
        }
        lua.each_pair(self.copies, |lua, table, copy| match swap_entries(lua, table, copy) {
            true => restore_metatable(lua, table, copy),
            false => restore(lua, table, copy),
        })
    }

    /// Frees the copies at once. As garbage, those of the globals would keep the collector busy.
    pub fn discard(&self, lua: &mut Lua) -> Result<()> {
        let mut lua = lua.guard();
        lua.each_pair(self.copies, |lua, _, copy| replace_entries(lua, copy, self.empty))
    }
}

fn restore(lua: &mut Lua, table: StackIndex, copy: StackIndex) -> Result<()> {
    lua.each_pair(table, |lua, key, _| {
        lua.push_copy(key)?;
        lua.raw_get(copy, key)?;
        lua.raw_set(table)
    })?;
    add_entries(lua, table, copy)?;
    restore_metatable(lua, table, copy)
}

fn restore_metatable(lua: &mut Lua, table: StackIndex, copy: StackIndex) -> Result<()> {
    if lua.push_metatable(copy)? {
        lua.raw_get_index(lua.top(), 1)?;
    } else {
        lua.push_nil()?;
    }
    set_metatable_at(lua, table);
    Ok(())
}
