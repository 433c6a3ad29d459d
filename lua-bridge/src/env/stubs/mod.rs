//! Annotations for editors, in the dialect of the Lua language server (LuaLS).

mod delegates;
mod functions;
mod shapes;
mod tables;
mod text;
mod types;

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use self::functions::FunctionStub;
use self::text::Text;
use crate::error::{Error, Result};
use crate::object::{
    Meta, find_function, has_type_resolver, namespace_of, type_of_shape, visible_names,
};
use crate::value::{Shape, TableShape};
use crate::vm::{IS_GUEST, Lua};

/// The part that is the same for every host.
const BRIDGE: &str = include_str!("bridge.meta.lua");

impl Lua {
    /// Writes annotations from which an editor learns the host's types, `Bridge` and `Class`.
    ///
    /// It makes `folder` if need be, and replaces the files `bridge.meta.lua` and `host.meta.lua`
    /// in it. They cover what scripts see in this `Env`; a resolver's type is included once it has
    /// been used, or [found](Self::find_type). A [`module`](crate::module)'s second file is
    /// `module.NAME.meta.lua`, and describes what `require` returns.
    ///
    /// ```
    /// use lua_bridge::{Env, FunctionDef};
    ///
    /// let mut env = Env::new()?;
    /// env.define_function(FunctionDef::new("Half", |x: f64| x / 2.0).param_names(["x"]))?;
    /// let folder = std::env::temp_dir().join(format!("stubs-{}", std::process::id()));
    /// env.write_stubs(&folder)?;
    /// assert!(std::fs::read_to_string(folder.join("host.meta.lua"))?.contains("@param x number"));
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a definition is malformed, a resolver fails, or a file cannot be written.
    pub fn write_stubs(&mut self, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, host) = (folder.as_ref(), Generator::new(self).host()?);
        let failed = |path: &Path, error| {
            Error::from(error).context(format_args!("cannot write {}", path.display()))
        };
        std::fs::create_dir_all(folder).map_err(|error| failed(folder, error))?;
        let (bridge, name) = match IS_GUEST {
            true => (
                without_globals(BRIDGE),
                format!("module.{}", text::type_path(&namespace_of(self))),
            ),
            false => (BRIDGE.into(), "host".into()),
        };
        for (name, text) in [("bridge", bridge), (&name, host)] {
            let path = folder.join(format!("{name}.meta.lua"));
            std::fs::write(&path, text).map_err(|error| failed(&path, error))?;
        }
        Ok(())
    }
}

/// What the name of every annotated type starts with.
pub(crate) fn stub_prefix(lua: &Lua) -> String {
    text::type_word(&namespace_of(lua))
}

fn without_globals(bridge: &str) -> String {
    bridge.replace("\nBridge = {}", "\nlocal Bridge = {}").replace("\nClass = Bridge.Class\n", "")
}

/// Describes the visible names, and then every type that those mention.
struct Generator<'a> {
    lua: &'a mut Lua,
    prefix: String,
    out: Text,
    /// The names of the types that were mentioned.
    mentioned: FxHashSet<String>,
    /// Those types, until they are described.
    waiting: VecDeque<Rc<Meta>>,
    /// The plain tables that were mentioned, with their names.
    tables: Vec<(&'static TableShape, String)>,
}

impl<'a> Generator<'a> {
    fn new(lua: &'a mut Lua) -> Self {
        let prefix = stub_prefix(lua);
        let (out, mentioned, waiting, tables) = Default::default();
        Self { lua, prefix, out, mentioned, waiting, tables }
    }

    fn host(mut self) -> Result<String> {
        let module = if IS_GUEST { text::type_path(&namespace_of(self.lua)) } else { "_".into() };
        self.out.line(format_args!("---@meta {module}"));
        self.out.line("-- Generated from the host's descriptors. Changes will be overwritten.\n");
        self.out.line("--- The host's types and functions.");
        self.out.line(format_args!("---@class {}", self.prefix));
        if has_type_resolver(self.lua) {
            // A resolver may know any name.
            self.out.line("---@field [string] any");
        }
        if IS_GUEST {
            self.out.line("---@field Bridge Bridge");
            self.out.line("local host = {}\n");
        } else {
            self.out.line("local host = {}");
            self.out.line(format_args!("{} = host\n", text::global(&namespace_of(self.lua))));
        }
        for name in visible_names(self.lua) {
            if let Some(function) = find_function(self.lua, &name) {
                FunctionStub::of(&function, &mut self)?.declare(&mut self.out, "host", &name);
            } else if let Some(meta) = type_of_shape(self.lua, &Shape::Named(name))? {
                self.mention(&meta);
            }
        }
        for next_table in 0.. {
            while let Some(meta) = self.waiting.pop_front() {
                self.describe_type(&meta)?;
            }
            let Some((table, name)) = self.tables.get(next_table).cloned() else { break };
            self.describe_table(table, &name)?;
        }
        self.declare_namespaces();
        if IS_GUEST {
            self.out.line("return host");
        }
        Ok(self.out.0)
    }

    /// Declares `host.A.B` for each name such as "A.B", with the tables on the way.
    fn declare_namespaces(&mut self) {
        let names: BTreeSet<_> = visible_names(self.lua).into_iter().collect();
        let nested = names.iter().filter(|it| it.split('.').all(text::is_identifier));
        let paths =
            nested.flat_map(|it| it.match_indices('.').map(|(end, _)| &it[..end]).chain([&**it]));
        for path in paths.collect::<BTreeSet<_>>() {
            if !names.contains(path) {
                self.out.line(format_args!("host.{path} = {{}}"));
            } else if path.contains('.') {
                self.out.line(format_args!("host.{path} = {}", text::indexed("host", path)));
            }
        }
    }

    /// The name of a type in annotations. The type will be described, once.
    fn mention(&mut self, meta: &Meta) -> String {
        if self.mentioned.insert(meta.name.clone()) {
            self.waiting.push_back(meta.share());
        }
        format!("{}.{}", self.prefix, text::type_path(&meta.name))
    }
}
