//! The names of modules, and of the tables and functions that they hold.
//!
//! A value may have several names, as after `M.state = M.idle`. A save has them all, since it cannot
//! tell which one defines the value. [`Finder::push_named`] can.

use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::{Error, ErrorKind, Result};
use crate::script::loading::package::{package_of, push_loaded};
use crate::script::loading::require::push_required;
use crate::value::Push;
use crate::vm::{Lua, LuaType, StackIndex, read_pairs};

/// These reach outside the `Env`, or load code. A forged save must not hand them to a script.
const UNNAMED_LIBRARIES: [&str; 5] = ["_G", "debug", "io", "os", "package"];

/// How many names of one value are saved.
pub(super) const MAX_NAMES: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Index(i64),
    Text(Rc<[u8]>),
}

/// A module, or one of its fields.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub module: Rc<str>,
    pub field: Option<Field>,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let module = &self.module;
        match &self.field {
            None => write!(f, "{module}"),
            Some(Field::Index(index)) => write!(f, "{module}[{index}]"),
            Some(Field::Text(text)) => write!(f, "{module}.{:.80}", String::from_utf8_lossy(text)),
        }
    }
}

/// The names that tables and functions have now, by address.
#[derive(Default)]
pub(super) struct Names(FxHashMap<usize, SmallVec<[Name; 1]>>);

impl Names {
    pub fn collect(lua: &mut Lua) -> Result<Self> {
        let mut names = Self::default();
        let Ok(loaded) = package_of(lua).map(|it| it.loaded.clone()) else { return Ok(names) };
        let libraries = unnamed_libraries(lua)?;
        let has_name = |lua: &Lua, at| {
            matches!(lua.type_at(at), LuaType::Table | LuaType::Function)
                && !libraries.contains(&lua.address_at(at))
        };
        lua.guard().each_pair(loaded.at(), |lua, name, module| {
            let name = lua.bytes_at(name).and_then(|it| str::from_utf8(it).ok());
            let Some(name) = name.filter(|_| has_name(lua, module)).map(Rc::<str>::from) else {
                return Ok(());
            };
            let mut add = |lua: &Lua, at, field| {
                let known = names.0.entry(lua.address_at(at)).or_default();
                known.push(Name { module: name.clone(), field });
            };
            add(lua, module, None);
            if lua.type_at(module) != LuaType::Table {
                return Ok(());
            }
            read_pairs(lua, module, |lua, key, value| {
                if has_name(lua, value) {
                    let text = lua.bytes_at(key).map(|it| Field::Text(it.into()));
                    let field = text.or(lua.integer_at(key).map(Field::Index));
                    field.into_iter().for_each(|it| add(lua, value, Some(it)));
                }
                Ok(())
            })
        })?;
        for all in names.0.values_mut().filter(|all| all.len() > 1) {
            // A module is defined by its own name, whoever holds it.
            if all.iter().any(|it| it.field.is_none()) {
                all.retain(|it| it.field.is_none());
            }
            all.sort();
            all.truncate(MAX_NAMES);
        }
        Ok(names)
    }

    /// Takes a name from a value. A field that is saved as data cannot also say what it holds.
    pub fn remove(&mut self, address: usize, module: &str, field: &str) {
        let name =
            Name { module: module.into(), field: Some(Field::Text(field.as_bytes().into())) };
        self.0.entry(address).or_default().retain(|it| *it != name);
    }

    pub fn of(&self, address: usize) -> &[Name] {
        self.0.get(&address).map_or(&[], |all| all)
    }
}

/// The addresses of [`UNNAMED_LIBRARIES`], which a module may hold under any name.
fn unnamed_libraries(lua: &mut Lua) -> Result<Vec<usize>> {
    let mut addresses = vec![lua.globals_ref().address()];
    for name in UNNAMED_LIBRARIES {
        let mut lua = lua.guard();
        if push_loaded(&mut lua, name)? {
            addresses.push(lua.address_at(lua.top()));
        }
    }
    Ok(addresses)
}

/// Finds what the names in a save stand for now.
pub(super) struct Finder {
    libraries: Vec<usize>,
    /// Collected when needed, and forgotten when a module loads.
    names: Option<Names>,
}

impl Finder {
    pub fn new(lua: &mut Lua) -> Result<Self> {
        Ok(Self { libraries: unnamed_libraries(lua)?, names: None })
    }

    /// Requires a module, and pushes it.
    pub fn push_module(&mut self, lua: &mut Lua, name: &str) -> Result<StackIndex> {
        if !push_loaded(&mut lua.guard(), name)? {
            self.names = None;
        }
        let module = push_required(lua, name)?;
        self.check(lua, module, name).map(|()| module)
    }

    fn check(&self, lua: &Lua, value: StackIndex, name: impl fmt::Display) -> Result<()> {
        let cause = match lua.type_at(value) {
            _ if self.libraries.contains(&lua.address_at(value)) => "which no save may use",
            LuaType::Table | LuaType::Function => return Ok(()),
            _ => "which is gone",
        };
        Err(Error::new(ErrorKind::Unknown, format!("the save names {name}, {cause}")))
    }

    fn push_one(&mut self, lua: &mut Lua, name: &Name) -> Result<()> {
        let module = self.push_module(lua, &name.module)?;
        match &name.field {
            None => return Ok(()),
            Some(Field::Index(index)) => index.push_onto(lua)?,
            Some(Field::Text(text)) => lua.push_bytes(text)?,
        }
        if lua.type_at(module) == LuaType::Table {
            lua.raw_get_top(module)?;
        }
        lua.keep_top_at(module);
        self.check(lua, module, name)
    }

    /// Pushes the value that had these names, of which there is at least one.
    ///
    /// Where they have come to differ, a name such as `M.state` leads to a value that another name
    /// defines, `M.walk`. So the first value that has no other name wins.
    pub fn push_named(&mut self, lua: &mut Lua, names: &[Name]) -> Result<()> {
        let first = lua.next_slot();
        if let Some(error) = self.push_all(lua, names)?.filter(|_| lua.next_slot() == first) {
            return Err(error);
        }
        let found = (first.get()..=lua.stack_height()).map(StackIndex::new);
        let mut chosen = first;
        if found.clone().any(|at| !lua.raw_equal_at(first, at)) {
            for at in found.rev() {
                if self.has_only(lua, at, names)? {
                    chosen = at;
                }
            }
        }
        lua.truncate(chosen.get());
        lua.keep_top_at(first);
        Ok(())
    }

    /// Pushes the value of each name that has one, and returns why the first of the others has none.
    pub fn push_all(&mut self, lua: &mut Lua, names: &[Name]) -> Result<Option<Error>> {
        let mut failure = None;
        for name in names {
            let slot = lua.next_slot();
            match self.push_one(lua, name) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Memory => return Err(error),
                Err(error) => {
                    lua.check_time()?;
                    lua.pop_from(slot);
                    failure.get_or_insert(error);
                }
            }
        }
        Ok(failure)
    }

    /// Whether the value in a slot has no names but these.
    pub fn has_only(&mut self, lua: &mut Lua, at: StackIndex, names: &[Name]) -> Result<bool> {
        let all = match &mut self.names {
            Some(all) => all,
            empty => empty.insert(Names::collect(lua)?),
        };
        Ok(all.of(lua.address_at(at)).iter().all(|it| names.contains(it)))
    }
}
