//! Which of the host's chunks a file of the client's stands for, and the texts of those chunks.

use std::cell::OnceCell;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::wire::{Fields, Json, json};
use crate::error::{Error, Result};

/// Past either of these, all chunks are forgotten. A host may compile new ones for ever.
const MOST_SCRIPTS: usize = 20_000;
const MOST_TEXT: usize = 64 << 20;

/// The folder that the client has its copy of the scripts in, and the host's.
#[derive(Default)]
pub struct Roots(Option<(String, String)>);

impl Roots {
    pub fn parse(arguments: &Json) -> Result<Self> {
        let root = |name| {
            arguments
                .optional(name, Json::as_str)
                .map(|it| it.map(|it| it.trim_end_matches(['/', '\\']).to_owned()))
        };
        match (root("localRoot")?, root("remoteRoot")?) {
            (Some(_), None) | (None, Some(_)) => {
                Err(Error::usage("`localRoot` and `remoteRoot` go together"))
            }
            (local, remote) => Ok(Self(local.zip(remote))),
        }
    }

    fn to_host(&self, path: &str) -> String {
        self.0
            .as_ref()
            .and_then(|(local, remote)| rebase(path, local, remote))
            .unwrap_or(path.into())
    }

    fn to_client(&self, path: &str) -> String {
        self.0
            .as_ref()
            .and_then(|(local, remote)| rebase(path, remote, local))
            .unwrap_or(path.into())
    }
}

/// The two machines may have different separators.
fn rebase(path: &str, from: &str, to: &str) -> Option<String> {
    let rest = path.strip_prefix(from).filter(|rest| rest.starts_with(['/', '\\']))?;
    Some(format!("{to}{}", rest.replace(['/', '\\'], if to.contains('\\') { "\\" } else { "/" })))
}

/// One name for a file, if there is such a file.
fn real_file(path: &str) -> Option<PathBuf> {
    Path::new(path).canonicalize().ok().filter(|file| file.is_file())
}

/// The module that a path or a chunk's name ends in: `ai/guard/init.lua` and `ai.guard.lua` agree.
fn module_parts(name: &str) -> Vec<&str> {
    let stem = name.strip_suffix(".lua").unwrap_or(name);
    let mut parts: Vec<_> = stem.split(['/', '\\', '.']).filter(|part| !part.is_empty()).collect();
    if let [_, .., "init"] = parts[..] {
        parts.pop();
    }
    parts
}

/// A source as the client names it.
#[derive(PartialEq, Eq)]
pub enum ClientSource {
    /// One that the host has described with this number.
    Reference(u64),
    Named {
        /// The client's path, or else a bare name.
        given: String,
        on_host: String,
        file: Option<PathBuf>,
    },
}

impl ClientSource {
    pub fn parse(source: &Json, roots: &Roots) -> Result<Self> {
        if let Some(reference @ 1..) = source.optional("sourceReference", Json::as_u64)? {
            return Ok(Self::Reference(reference));
        }
        let path = source.optional("path", Json::as_str)?.filter(|path| !path.is_empty());
        let given = path.map_or_else(|| source.required("name", Json::as_str), Ok)?.to_owned();
        let on_host = roots.to_host(&given);
        Ok(Self::Named { file: path.and_then(|_| real_file(&on_host)), given, on_host })
    }

    /// How well this fits a chunk; 0 if not at all. Two files must be the same one. Where either is
    /// not a file on this machine, one name must end in the other, and the longer that is the
    /// better.
    fn fit(&self, script: &Script) -> usize {
        let exactly = |is_same| if is_same { usize::MAX } else { 0 };
        match (self, &script.name) {
            (Self::Reference(reference), _) => exactly(*reference == script.reference),
            (Self::Named { file: Some(file), .. }, _) if script.file().is_some() => {
                exactly(script.file() == Some(file))
            }
            (Self::Named { on_host, .. }, Some(name)) => {
                let (a, b) = (module_parts(on_host), module_parts(name));
                if a.ends_with(&b) || b.ends_with(&a) { a.len().min(b.len()) } else { 0 }
            }
            _ => 0,
        }
    }

    /// The client's own file, if it has named one.
    pub fn absolute_path(&self) -> Option<&str> {
        let Self::Named { given, .. } = self else { return None };
        (given.starts_with(['/', '\\']) || given.get(1..2) == Some(":")).then_some(given)
    }

    pub fn read_file(&self) -> Option<Arc<[u8]>> {
        let Self::Named { file: Some(file), .. } = self else { return None };
        file.metadata().ok().filter(|it| it.len() <= MOST_TEXT as u64)?;
        std::fs::read(file).ok().map(Arc::from)
    }
}

/// The latest chunk of one name.
pub struct Script {
    reference: u64,
    /// `None` for what `load` was given with no name.
    name: Option<String>,
    file: OnceCell<Option<PathBuf>>,
    text: Option<Arc<[u8]>>,
}

impl Script {
    fn file(&self) -> Option<&PathBuf> {
        self.file.get_or_init(|| real_file(self.name.as_ref()?)).as_ref()
    }

    /// Whether the client will ask for a text that the host has yet to find.
    pub fn lacks_text(&self) -> bool {
        self.text.is_none() && self.file().is_none()
    }

    /// The protocol's `Source`.
    pub fn describe(&self, name: &str, clients_path: Option<&str>, roots: &Roots) -> Json {
        let absolute = self.file().and(self.name.as_ref()).and_then(|it| path::absolute(it).ok());
        let hosts_path = || Some(roots.to_client(absolute?.to_str()?));
        match clients_path.map(str::to_owned).or_else(hosts_path) {
            Some(path) => json!({ "name": path.rsplit(['/', '\\']).next(), "path": path }),
            None => json!({ "name": name, "sourceReference": self.reference }),
        }
    }
}

/// The chunks that the debugger has met, by their source as Lua has it: `@` and the name.
#[derive(Default)]
pub struct Scripts {
    all: FxHashMap<String, Script>,
    last_reference: u64,
    text_size: usize,
}

impl Scripts {
    pub fn add(&mut self, source: &str) -> &mut Script {
        if self.all.len() >= MOST_SCRIPTS || self.text_size > MOST_TEXT {
            (self.all, self.text_size) = Default::default();
        }
        self.all.entry(source.into()).or_insert_with(|| {
            self.last_reference += 1;
            let name = source.strip_prefix(['@', '=']).map(str::to_owned);
            // Only a source that begins with `@` can name a file.
            let file = if source.starts_with('@') { OnceCell::new() } else { None.into() };
            Script { reference: self.last_reference, name, file, text: None }
        })
    }

    pub fn get(&self, source: &str) -> Option<&Script> {
        self.all.get(source)
    }

    /// Whether a chunk fits what the client names, and no other fits that better.
    pub fn is_meant(&self, source: &str, named: &ClientSource) -> bool {
        let fit = self.get(source).map_or(0, |script| named.fit(script));
        fit == usize::MAX || fit > 0 && self.all.values().all(|other| named.fit(other) <= fit)
    }

    /// Returns whether the text is new. Bytecode is no text.
    pub fn keep_text(&mut self, source: &str, text: &[u8]) -> bool {
        let script = self.add(source);
        if script.text.as_deref() == Some(text) || text.starts_with(b"\x1b") {
            return false;
        }
        script.file.take();
        let freed = script.text.replace(text.into()).map_or(0, |old| old.len());
        self.text_size = self.text_size - freed + text.len();
        true
    }

    pub fn text_for(&self, source: &ClientSource) -> Option<Arc<[u8]>> {
        let fits =
            self.all.values().map(|script| (source.fit(script), script)).filter(|it| it.0 > 0);
        fits.max_by_key(|(fit, script)| (*fit, script.text.is_some()))?.1.text.clone()
    }

    pub fn text_by_reference(&self, reference: u64) -> Option<Arc<[u8]>> {
        self.text_for(&ClientSource::Reference(reference))
    }
}
