//! What the sandbox takes out of Lua's libraries.

use crate::error::Result;
use crate::script::disable_package_path;
use crate::value::{Table, Value};
use crate::vm::{Lua, refuse_script_finalizers};

const REMOVED: &[(&str, &[&str])] = &[
    ("_G", &["dofile", "loadfile"]),
    ("os", &["execute", "exit", "getenv", "remove", "rename", "setlocale", "tmpname"]),
    // Both paths would tell a script about the host's environment.
    ("package", &["cpath", "path", "searchpath"]),
    ("string", &["dump"]),
];

pub(super) fn confine(lua: &mut Lua) -> Result<()> {
    for &(library, names) in REMOVED {
        if let Some(library) = lua.global::<Option<Table>>(library)? {
            names.iter().try_for_each(|&name| library.set(lua, name, Value::Nil))?;
        }
    }
    disable_package_path(lua);
    refuse_script_finalizers(lua)
}
