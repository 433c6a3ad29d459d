//! Names for functions, which have none of their own in Lua.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::vm::tools::{Origin, Record, Text, origin_at};
use crate::vm::{Lua, LuaType, StackIndex};

/// The most bytes of a name that are kept. A script can make one of any length.
const LONGEST: usize = 200;

/// What the loaded modules and the globals call their functions, such as `Guard.Tick`. A function that
/// the host calls has no other name.
#[derive(Default)]
pub struct ModuleNames(FxHashMap<Origin, String>);

impl ModuleNames {
    pub fn find(lua: &mut Lua) -> Result<Self> {
        let (mut names, lua) = (Self::default(), &mut *lua.guard());
        let loaded = lua.push_registry_table(c"_LOADED")?;
        lua.each_pair(loaded, |lua, module, table| {
            let Some(module) = text_at(lua, module) else { return Ok(()) };
            if lua.type_at(table) != LuaType::Table {
                return names.add(lua, table, module);
            }
            lua.each_pair(table, |lua, field, function| match text_at(lua, field) {
                Some(field) if module == "_G" => names.add(lua, function, field),
                Some(field) => names.add(lua, function, format!("{module}.{field}")),
                None => Ok(()),
            })
        })?;
        Ok(names)
    }

    /// Of several names, the choice must not depend on the order of a table.
    fn add(&mut self, lua: &mut Lua, function: StackIndex, name: String) -> Result<()> {
        match origin_at(lua, function)?.map(|origin| self.0.entry(origin)) {
            Some(Entry::Occupied(it)) if (it.get().len(), it.get()) <= (name.len(), &name) => {}
            Some(entry) => _ = entry.insert_entry(name),
            None => {}
        }
        Ok(())
    }

    pub fn get(&self, origin: &Origin) -> Option<&str> {
        self.0.get(origin).map(String::as_str)
    }
}

fn text_at(lua: &Lua, at: StackIndex) -> Option<String> {
    let bytes = lua.bytes_at(at)?;
    Some(String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]).into_owned())
}

/// Where the function of a call comes from.
pub fn origin_of(call: &mut Record) -> Origin {
    call.native_code().map(Origin::Native).unwrap_or_else(|| {
        let call = call.fill(c"S");
        Origin::Script(call.text(Text::Source).into_owned(), call.linedefined.max(0) as u32)
    })
}

/// What the caller calls the function of a call. This reads the caller's code.
pub fn name_at_call(call: &mut Record) -> Option<String> {
    let name: String = call.fill(c"n").text(Text::Name).chars().take(LONGEST).collect();
    match &*name {
        "" | "?" => None,
        _ if call.text(Text::NameWhat) == "metamethod" && !name.starts_with("__") => {
            Some(format!("__{name}"))
        }
        _ => Some(name),
    }
}

/// The name of a Lua function that has no other.
pub fn stand_in_name(first_line: u32) -> String {
    match first_line {
        0 => "main chunk".into(),
        line => format!("function at line {line}"),
    }
}

/// The chunk of a call whose source is filled in. The text of a chunk with no name is cut short.
pub fn chunk_of(call: &Record) -> String {
    let source = call.text(Text::Source);
    source
        .strip_prefix(['@', '='])
        .map_or_else(|| call.text(Text::ShortSource).into(), str::to_owned)
}
