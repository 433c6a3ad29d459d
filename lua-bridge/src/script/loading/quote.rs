//! Finding the source line of an error. The `Env` keeps no source for this: it looks again.

use super::sources::{Search, find_source};
use crate::error::{Error, excerpt};
use crate::value::Chunk;
use crate::vm::Lua;

/// The most folders that the name of a module is taken to span.
const DEEPEST: usize = 16;

impl Chunk<'_> {
    /// Gives an error its [`source_line`](Error::source_line), if it names this chunk.
    ///
    /// ```
    /// use lua_bridge::{Chunk, Env};
    ///
    /// let chunk = Chunk::new("local hp\nhp = hp + 1").name("boss.lua");
    /// let error = chunk.quote(Env::new()?.exec(chunk.clone()).unwrap_err());
    /// assert_eq!(error.source_line(), Some("hp = hp + 1"));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    #[must_use]
    pub fn quote(&self, mut error: Error) -> Error {
        if let Some(line) = error.line().filter(|_| self.is_named_by(&error)) {
            error.0.source_line = excerpt(&self.source, line);
        }
        error
    }

    fn is_named_by(&self, error: &Error) -> bool {
        error.chunk() == Some(self.name.as_deref().unwrap_or("chunk"))
    }
}

impl Lua {
    /// Gives an error its [`source_line`](Error::source_line), if it names the chunk of a module.
    ///
    /// The source is looked for as `require` would look now, so a script cannot have any other
    /// file read by naming a chunk after it.
    #[must_use]
    pub fn quote(&mut self, error: Error) -> Error {
        match error.chunk().and_then(|name| find_chunk(self, name)) {
            Some(chunk) => chunk.quote(error),
            None => error,
        }
    }
}

/// The source of the module whose chunk has this name, as `require` would find it now.
pub(crate) fn find_chunk(lua: &mut Lua, name: &str) -> Option<Chunk<'static>> {
    modules_for(name).into_iter().find_map(|module| match find_source(lua, module.as_bytes()) {
        Ok(Search::Found(chunk)) if chunk.name.as_deref() == Some(name) => Some(chunk),
        _ => None,
    })
}

/// The modules that a chunk may hold, if it has a name such as `a.b.lua` or `scripts/a/b.lua`.
fn modules_for(chunk: &str) -> Vec<String> {
    let stem = chunk.strip_suffix(".lua").unwrap_or(chunk);
    let parts: Vec<_> = stem.rsplit(std::path::is_separator).take(DEEPEST).collect();
    let mut modules = vec![stem.to_owned()];
    for count in 1..=parts.len() {
        let module = parts[..count].iter().rev().copied().collect::<Vec<_>>().join(".");
        modules.extend(module.strip_suffix(".init").map(str::to_owned));
        modules.push(module);
    }
    modules.dedup();
    modules
}
