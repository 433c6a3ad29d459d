//! The names of modules, and of the tables and functions that they hold.
//!
//! A value goes by the names that it had when its module loaded, as far as it still has them. With
//! none of those, a function goes by the names that it has been given since. A table does so only
//! if it could not be saved by value.

use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::{Error, ErrorKind, Result};
use crate::script::events::successors::push_newest_version;
use crate::script::loading::defined::push_definitions;
use crate::script::loading::package::{package_of, push_loaded};
use crate::script::loading::require::push_required;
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

impl Field {
    pub fn at(lua: &Lua, key: StackIndex) -> Option<Self> {
        let text = lua.bytes_at(key).map(|it| Self::Text(it.into()));
        text.or(lua.integer_at(key).map(Self::Index))
    }

    pub fn push(&self, lua: &mut Lua) -> Result<StackIndex> {
        match self {
            Self::Index(index) => lua.push_integer(*index),
            Self::Text(text) => lua.push_bytes(text),
        }?;
        Ok(lua.top())
    }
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
pub(super) struct Names(FxHashMap<usize, Known>);

#[derive(Default)]
struct Known {
    standing: Standing,
    /// Only those of that standing.
    names: SmallVec<[Name; 1]>,
}

/// How much a name says of its value, from the least to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    #[default]
    Assigned,
    Defined,
    Module,
}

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
            names.add(
                lua.address_at(module),
                Standing::Module,
                Name { module: name.clone(), field: None },
            );
            if lua.type_at(module) != LuaType::Table {
                return Ok(());
            }
            let defined = push_definitions(lua, module)?;
            read_pairs(lua, module, |lua, key, value| {
                if has_name(lua, value)
                    && let field @ Some(_) = Field::at(lua, key)
                {
                    lua.raw_get(defined, key)?;
                    let is_defined = lua.raw_equal_at(value, lua.top());
                    let standing = if is_defined { Standing::Defined } else { Standing::Assigned };
                    names.add(
                        lua.address_at(value),
                        standing,
                        Name { module: name.clone(), field },
                    );
                }
                Ok(())
            })
        })?;
        for Known { names, .. } in names.0.values_mut() {
            names.sort();
            names.truncate(MAX_NAMES);
        }
        Ok(names)
    }

    fn add(&mut self, address: usize, standing: Standing, name: Name) {
        let known = self.0.entry(address).or_default();
        if standing > known.standing {
            *known = Known { standing, names: SmallVec::new() };
        }
        known.names.extend(Some(name).filter(|_| standing == known.standing));
    }

    /// Takes a name from a value. A field that is saved as data cannot also say what it holds.
    pub fn remove(&mut self, address: usize, name: &Name) {
        self.0.entry(address).or_default().names.retain(|it| it != name);
    }

    fn at(&self, address: usize) -> &[Name] {
        self.0.get(&address).map_or(&[], |known| &known.names)
    }

    /// The names by which the value in a slot is saved. With none, it is saved by value or not at
    /// all.
    #[inline]
    pub fn of(&self, lua: &mut Lua, at: StackIndex) -> Result<&[Name]> {
        let known = self.0.get(&lua.address_at(at));
        let mut has_code = false;
        match (lua.type_at(at), known) {
            (LuaType::Function, _) => return self.of_function(lua, at),
            (LuaType::Table, Some(known)) if known.standing > Standing::Assigned => {
                return Ok(&known.names);
            }
            (LuaType::Table, Some(_)) => read_pairs(lua, at, |lua, _, value| {
                has_code |= lua.type_at(value) == LuaType::Function
                    && self.of_function(lua, value)?.is_empty();
                Ok(())
            })?,
            _ => {}
        }
        Ok(known.filter(|_| has_code).map_or(&[], |known| &known.names))
    }

    /// One that a reload has replaced goes by the names of its newest version.
    fn of_function(&self, lua: &mut Lua, at: StackIndex) -> Result<&[Name]> {
        let lua = &mut *lua.guard();
        match self.at(lua.address_at(at)) {
            [] => push_newest_version(lua, at).map(|newest| self.at(lua.address_at(newest))),
            names => Ok(names),
        }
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
        let Some(key) = name.field.as_ref().map(|it| it.push(lua)).transpose()? else {
            return Ok(());
        };
        if lua.type_at(module) == LuaType::Table {
            // Play may have put another table in the place of the one that the module defined.
            let defined = push_definitions(lua, module)?;
            if lua.raw_get(defined, key)? != LuaType::Table {
                lua.raw_get(module, key)?;
            }
        }
        lua.keep_top_at(module);
        self.check(lua, module, name)
    }

    /// Pushes the value that had these names, of which there is at least one.
    ///
    /// They may differ now: `M.state = M.idle` has perhaps become `M.state = M.walk`.
    /// So the first value that has no other name wins.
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

    /// Pushes the value of each name that has one, and returns why the first of the others has
    /// none.
    fn push_all(&mut self, lua: &mut Lua, names: &[Name]) -> Result<Option<Error>> {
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
    fn has_only(&mut self, lua: &mut Lua, at: StackIndex, names: &[Name]) -> Result<bool> {
        Ok(self.names(lua)?.at(lua.address_at(at)).iter().all(|it| names.contains(it)))
    }

    /// Whether the table in a slot is a module or a library.
    pub fn is_module(&mut self, lua: &mut Lua, at: StackIndex) -> Result<bool> {
        let address = lua.address_at(at);
        Ok(self.libraries.contains(&address)
            || self.names(lua)?.at(address).iter().any(|it| it.field.is_none()))
    }

    fn names(&mut self, lua: &mut Lua) -> Result<&Names> {
        Ok(match &mut self.names {
            Some(all) => all,
            empty => empty.insert(Names::collect(lua)?),
        })
    }
}
