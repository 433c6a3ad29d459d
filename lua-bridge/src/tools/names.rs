//! Names for functions, which have none of their own in Lua.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::vm::tools::{Origin, Record, Text, origin_at};
use crate::vm::{Lua, LuaType, StackIndex, push_upvalue};

/// The most bytes of a name that are kept. A script can make one of any length.
const LONGEST: usize = 200;

/// How many local functions in a row are followed from a module's own.
const DEEPEST: usize = 16;

/// What the loaded modules and the globals call their functions, such as `Guard.Tick`, and what
/// those call the local functions that they use. One that the host or a tail call calls has no
/// other name.
#[derive(Default)]
pub struct ModuleNames(FxHashMap<Origin, Name>);

/// Of several names the least is kept, so that the choice does not depend on the order of a table.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    is_local: bool,
    length: usize,
    text: String,
}

impl ModuleNames {
    pub fn find(lua: &mut Lua) -> Result<Self> {
        let (mut names, lua) = (Self::default(), &mut *lua.guard());
        let loaded = lua.push_registry_table(c"_LOADED")?;
        lua.each_pair(loaded, |lua, module, table| {
            let Some(module) = lua.bytes_at(module).map(to_text) else { return Ok(()) };
            if lua.type_at(table) != LuaType::Table {
                return names.add(lua, table, module, 0);
            }
            lua.each_pair(table, |lua, field, function| match lua.bytes_at(field).map(to_text) {
                Some(field) if module == "_G" => names.add(lua, function, field, 0),
                Some(field) => names.add(lua, function, format!("{module}.{field}"), 0),
                None => Ok(()),
            })
        })?;
        Ok(names)
    }

    fn add(
        &mut self,
        lua: &mut Lua,
        function: StackIndex,
        text: String,
        depth: usize,
    ) -> Result<()> {
        let Some(origin) = origin_at(lua, function)? else { return Ok(()) };
        let (name, is_script) = (
            Name { is_local: depth > 0, length: text.len(), text },
            matches!(origin, Origin::Script(..)),
        );
        if let Some(known) = self.0.get_mut(&origin) {
            if name < *known {
                *known = name;
            }
            return Ok(());
        }
        // Many C closures share their code, so a local's name would pass to the others.
        self.0.extend((is_script || depth == 0).then_some((origin, name)));
        for number in (1..=u8::MAX).take_while(|_| is_script && depth < DEEPEST) {
            let lua = &mut *lua.guard();
            let Some((name, _)) = push_upvalue(lua, function, number)? else { break };
            // Stripped bytecode has "(no name)".
            if !name.starts_with(b"(") {
                self.add(lua, lua.top(), to_text(&name), depth + 1)?;
            }
        }
        Ok(())
    }

    pub fn get(&self, origin: &Origin) -> Option<&str> {
        self.0.get(origin).map(|name| &*name.text)
    }
}

fn to_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]).into_owned()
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
