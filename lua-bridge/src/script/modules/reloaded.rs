//! Tells the modules and instances that a reload concerns.

use super::binding::run_hook;
use super::lineage::note_ancestors;
use super::state::{modules, push_module};
use crate::error::Result;
use crate::object::{Obj, binding_of, live_objects, push_declared_function, update_metamethods};
use crate::value::{Key, Push};
use crate::vm::{Lua, StackIndex, report_failure};

static RELOADED: Key = Key::new("__reloaded");

/// Updates the metamethods of a reloaded module and its children, and runs `__reloaded` on each of
/// their live instances. That one's error goes to the error handler.
pub(crate) fn announce_reload(lua: &mut Lua, reloaded: usize) -> Result<()> {
    let (heirs, mut listening) =
        (|lua: &Lua| modules(lua).borrow().lineage.heirs_of(reloaded), Vec::new());
    // The reload may have given them other ancestors, and a script may have taken this one away.
    for module in heirs(lua) {
        let mut lua = lua.guard();
        lua.check_time()?;
        push_module(&mut lua, module).and_then(|table| note_ancestors(&mut lua, module, table))?;
    }
    for module in heirs(lua) {
        let mut lua = lua.guard();
        let table = push_module(&mut lua, module)?;
        update_metatables(&mut lua, module, table)?;
        RELOADED.push_onto(&mut lua)?;
        if push_declared_function(&mut lua, table, table.plus(1))? {
            listening.push(module);
        }
    }
    if listening.is_empty() {
        return Ok(());
    }
    for object in live_objects(lua) {
        let outcome = tell_instance(lua, object, &listening);
        // The caller reports a stop, which ends this loop.
        lua.check_time()?;
        report_failure(lua, outcome);
    }
    Ok(())
}

fn update_metatables(lua: &mut Lua, module: u32, table: StackIndex) -> Result<()> {
    let served = modules(lua).borrow().served_by(module);
    served.iter().try_for_each(|it| {
        let mut lua = lua.guard();
        let metatable = lua.slot(1);
        lua.push_copy(it.metatable.at())?;
        update_metamethods(&mut lua, metatable, table, &it.class)
    })
}

/// Runs an object's `__reloaded`, if it is still bound to one of these modules, which are sorted.
fn tell_instance(lua: &mut Lua, object: Obj, listening: &[u32]) -> Result<()> {
    let binding = binding_of(lua, object).ok().flatten();
    let wanted =
        binding.filter(|it| it.is_initialized && listening.binary_search(&it.module).is_ok());
    wanted.map_or(Ok(()), |_| run_hook(lua, object, &RELOADED))
}
