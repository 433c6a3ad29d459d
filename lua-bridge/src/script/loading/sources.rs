//! Where a module's source comes from: memory, callbacks, script folders and `package.path`.

use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
use std::path::{self, Component, Path, PathBuf, Prefix};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::package::package_of;
use crate::error::{Error, Result};
use crate::value::{Bytes, Chunk};
use crate::vm::{Contained, Lua, require_own_vm};

/// What the search has tried so far, a line each.
type Tried = Vec<Vec<u8>>;

type Loader = Rc<dyn Fn(&mut Lua, &str) -> Result<Option<Chunk<'static>>>>;

/// Where the host has told `require` to look.
#[derive(Default)]
pub(crate) struct Sources {
    in_memory: FxHashMap<String, Vec<u8>>,
    loaders: Vec<Loader>,
    pub folders: Vec<PathBuf>,
    /// With hot reload on: the files that were found in a folder, but by way of a link.
    #[cfg(feature = "watch")]
    pub linked_files: Option<std::collections::BTreeSet<PathBuf>>,
    skips_package_path: bool,
}

/// The outcome of a search.
pub(crate) enum Search<T> {
    Found(T),
    /// What was tried, in the form of a searcher's message.
    Missing(Vec<u8>),
}

impl Lua {
    /// Lets `require` find modules in a folder: `a.b` is `a/b.lua`, or else `a/b/init.lua`.
    /// No name leads out of the folder, unless through a link that the folder holds.
    ///
    /// Folders are tried in the order added, after the loaders and before `package.path`.
    ///
    /// # Errors
    /// If the `Env` has no package library.
    pub fn add_script_folder(&mut self, path: impl Into<PathBuf>) -> Result<()> {
        let path = path.into();
        edit_sources(self, |sources| sources.folders.push(path))
    }

    /// Lets `require` ask the host for modules. The loader gets the name, and answers `None` to
    /// pass it on. A chunk with no name is called `MODULE.lua`.
    ///
    /// Loaders are tried in the order added, after [`set_source`](Self::set_source)'s sources.
    ///
    /// # Errors
    /// If the `Env` has no package library.
    pub fn add_loader(
        &mut self,
        loader: impl Fn(&mut Lua, &str) -> Result<Option<Chunk<'static>>> + 'static,
    ) -> Result<()> {
        let loader = Contained::new(loader);
        let loader: Loader = Rc::new(move |lua, name| loader(lua, name));
        edit_sources(self, |sources| sources.loaders.push(loader))
    }

    /// Gives or replaces the source of a module, as the chunk `MODULE.lua`. A module that is loaded
    /// already stays as it is until it is [reloaded](Self::reload).
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// env.set_source("Rules", "return { lives = 3 }")?;
    /// assert_eq!(env.eval::<i64>("return require('Rules').lives")?, 3);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the `Env` has no package library.
    pub fn set_source(&mut self, module: &str, source: impl AsRef<[u8]>) -> Result<()> {
        let source = source.as_ref().to_vec();
        edit_sources(self, |sources| _ = sources.in_memory.insert(module.into(), source))
    }
}

/// Leaves `require` with `package.preload` and the host's own sources.
pub(crate) fn disable_package_path(lua: &mut Lua) {
    lua.shared().script.sources.borrow_mut().skips_package_path = true;
}

fn edit_sources(lua: &mut Lua, edit: impl FnOnce(&mut Sources)) -> Result<()> {
    require_own_vm("a source of Lua files for `require`")?;
    package_of(lua)?;
    edit(&mut lua.shared().script.sources.borrow_mut());
    Ok(())
}

/// Looks for the source of a module everywhere but in `package.preload`. The chunk has a name.
pub(crate) fn find_source(lua: &mut Lua, name: &[u8]) -> Result<Search<Chunk<'static>>> {
    let (mut found, mut tried) = (None, Tried::new());
    if let Ok(name) = std::str::from_utf8(name) {
        found = match ask_host(lua, name, &mut tried)? {
            None => lua.shared().script.sources.borrow_mut().search_folders(name, &mut tried)?,
            found => found,
        };
    }
    if found.is_none() && !lua.shared().script.sources.borrow().skips_package_path {
        found = search_path(lua, name, &mut tried)?;
    }
    Ok(found.map_or_else(|| Search::Missing(tried.join(&b"\n\t"[..])), Search::Found))
}

/// Searches the sources in memory, and then asks the loaders.
fn ask_host(lua: &mut Lua, name: &str, tried: &mut Tried) -> Result<Option<Chunk<'static>>> {
    let sources = lua.shared().script.sources.borrow();
    let mut found = sources.in_memory.get(name).cloned().map(Chunk::from);
    let loaders = sources.loaders.clone();
    if !sources.in_memory.is_empty() {
        tried.push(format!("no source '{name}' in memory").into());
    }
    drop(sources);
    for (number, loader) in (1..).zip(loaders) {
        if found.is_some() {
            break;
        }
        found = loader(lua, name)
            .map_err(|error| error.context(format_args!("loading module '{name}'")))?;
        tried.push(format!("no module '{name}' from the host's loader #{number}").into());
    }
    if let Some(chunk) = &mut found {
        chunk.name.get_or_insert_with(|| format!("{name}.lua"));
    }
    Ok(found)
}

impl Sources {
    fn search_folders(&mut self, name: &str, tried: &mut Tried) -> Result<Option<Chunk<'static>>> {
        for folder in &self.folders {
            let Some(relative) = relative_path(name) else {
                tried.push(format!("'{name}' is not a name within a script folder").into());
                break;
            };
            for file in [relative.with_extension("lua"), relative.join("init.lua")] {
                let path = folder.join(&file);
                if is_device(&path) {
                    tried.push(format!("'{name}' is not a name within a script folder").into());
                    return Ok(None);
                }
                match Chunk::from_file(&path) {
                    // Windows calls a folder "access denied".
                    Err(error) if is_absent(&error) || path.is_dir() => {}
                    outcome => {
                        #[cfg(feature = "watch")]
                        if let Some(linked) = &mut self.linked_files
                            && path.canonicalize().ok()
                                != folder.canonicalize().ok().map(|it| it.join(file))
                        {
                            linked.insert(path);
                        }
                        return outcome.map(Some);
                    }
                }
                tried.push(format!("no file '{}'", path.display()).into());
            }
        }
        Ok(None)
    }
}

/// The path of a module within a folder, less its ending, unless the name could lead elsewhere.
fn relative_path(name: &str) -> Option<PathBuf> {
    // `..` and a leading `/` both make an empty part.
    name.split(['.', '/'])
        .map(|part| (!part.is_empty() && !part.contains(['\\', ':', '\0'])).then_some(part))
        .collect()
}

/// On Windows, names such as `CON.lua` and `COM1.lua` lead to a device from any folder.
fn is_device(path: &Path) -> bool {
    cfg!(windows)
        && path::absolute(path).is_ok_and(|full| {
            matches!(full.components().next(), Some(Component::Prefix(it)) if matches!(it.kind(), Prefix::DeviceNS(_)))
        })
}

/// Whether reading a file failed because there is no such file.
fn is_absent(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    let kind = cause.map(std::io::Error::kind);
    matches!(kind, Some(NotFound | NotADirectory | InvalidFilename))
}

/// Searches `package.path`.
fn search_path(lua: &mut Lua, name: &[u8], tried: &mut Tried) -> Result<Option<Chunk<'static>>> {
    let package = package_of(lua)?.clone();
    let path: Bytes = package.table.get(lua, "path").map_err(|error| error.in_field("package"))?;
    let (file, message): (Option<Bytes>, Option<Bytes>) =
        package.search_path.call(lua, (name, path))?;
    tried.extend(message.map(|message| message.0));
    let file = file.map(|file| path_from_bytes(&file));
    if let Some(device) = file.as_ref().filter(|file| is_device(file)) {
        tried.push(format!("'{}' is a device", device.display()).into());
        return Ok(None);
    }
    file.map(Chunk::from_file).transpose()
}

fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}
