//! The builder's options for loaders and hot reload.

use std::path::PathBuf;

use super::builder::EnvBuilder;
use crate::error::Result;
use crate::script::enable_hot_reload;
use crate::value::Chunk;
use crate::vm::Lua;

/// Each of these needs [`Libraries::PACKAGE`](crate::Libraries::PACKAGE), or `build` fails.
impl EnvBuilder {
    /// Lets `require` find modules in a folder. See [`Lua::add_script_folder`].
    pub fn script_folder(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.then(|lua| lua.add_script_folder(path))
    }

    /// Lets `require` ask the host for modules. See [`Lua::add_loader`].
    ///
    /// ```
    /// let mut env = lua_bridge::Env::builder()
    ///     .loader(|_, name| Ok((name == "answer").then(|| "return 42".into())))
    ///     .build()?;
    /// assert_eq!(env.eval::<i64>("return (require 'answer')")?, 42);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn loader(
        self,
        loader: impl Fn(&mut Lua, &str) -> Result<Option<Chunk<'static>>> + 'static,
    ) -> Self {
        self.then(|lua| lua.add_loader(loader))
    }

    /// Allows [`Lua::reload`]. Every load of a module then takes a snapshot of its data.
    pub fn hot_reload(self) -> Self {
        self.then(enable_hot_reload)
    }
}
