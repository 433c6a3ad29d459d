//! Patches and compiles Lua: the pinned release, or the tree that `LUA_SOURCE_DIR` names.

#[path = "vendor/build/compiler.rs"]
mod compiler;
#[path = "vendor/build/edits.rs"]
mod edits;
#[path = "vendor/build/patch.rs"]
mod patch;
#[path = "vendor/build/pinned.rs"]
mod pinned;
#[path = "vendor/build/tree.rs"]
mod tree;

use std::path::{Path, PathBuf};
use std::{env, error::Error, process::ExitCode};

use compiler::Compiler;
use tree::Tree;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A part of the patch. It is applied as a whole, less its optional edits, or not at all.
struct Part {
    /// Its folder under `vendor/patch`, and the key under which dependent crates learn of it.
    name: &'static str,
    edits: &'static [patch::Edit],
    sources: &'static [&'static str],
    /// What a tree loses without it.
    loss: &'static str,
}

const LIMITS: Part = Part {
    name: "limits",
    edits: edits::LIMITS,
    sources: &["collector.c", "ephemerons.c", "interrupts.c", "nesting.c", "strings.c"],
    loss: "Lua has no interrupts, so a count hook stands in, which halves the speed under a time \
           limit and cannot stop library functions or finalizers; nor does the collector see the \
           host's memory or the memory limit",
};

const SHORTCUTS: Part = Part {
    name: "shortcuts",
    edits: edits::SHORTCUTS,
    sources: &["calls.c", "copy.c", "layout.c", "members.c", "prefetch.c"],
    loss: "Lua has no shortcuts, so lua-bridge uses its slower portable back end",
};

const TOOLS: Part = Part {
    name: "tools",
    edits: edits::TOOLS,
    sources: &["debugger.c", "profiler.c", "stacks.c"],
    loss: "the debugger and the profiler will refuse to start",
};

const WINDOWS: Part = Part {
    name: "windows",
    edits: edits::WINDOWS,
    sources: &["names.c"],
    loss: "Lua's libraries take no UTF-8 names, and errors abort under MSVC with `panic = \"abort\"`",
};

impl Part {
    fn sources(&self) -> impl Iterator<Item = PathBuf> {
        self.sources.iter().map(|file| Path::new("vendor/patch").join(self.name).join(file))
    }
}

fn main() -> ExitCode {
    match pinned::serve_search().unwrap_or_else(build) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<()> {
    println!("cargo:rerun-if-env-changed=LUA_SOURCE_DIR");
    println!("cargo:rerun-if-changed=vendor/abi_check.c");
    println!("cargo:rerun-if-changed=vendor/patch");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let root = env::var_os("LUA_SOURCE_DIR").filter(|root| !root.is_empty());
    if cfg!(feature = "module") {
        if root.is_some() {
            warn("LUA_SOURCE_DIR has no effect on a module, which holds no Lua");
        }
        return publish_headers(&Tree::new(pinned::find_sources(&out)?), &out);
    }
    let Some(root) = root else {
        return compile(&Tree::new(pinned::find_sources(&out)?), &out, false);
    };
    println!("cargo:custom=1");
    let root = Path::new(&root);
    Tree::of_user(root, &out)
        .and_then(|tree| compile(&tree, &out, true))
        .map_err(|error| format!("LUA_SOURCE_DIR={}: {error}", root.display()).into())
}

fn compile(tree: &Tree, out: &Path, is_users: bool) -> Result<()> {
    let copy = out.join("src");
    let compiler = Compiler::new(&copy, tree.folder(), out)?;
    let mut files = tree.copy_to(&copy)?;
    if is_users {
        compiler.check(Path::new("vendor/abi_check.c")).map_err(|report| {
            format!("this tree does not match the lua-sys bindings:\n{report}")
        })?;
    }
    // The shortcuts and the direct back end know the 64-bit layout alone.
    let wants_shortcuts =
        env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? == "64" && !cfg!(feature = "no-shortcuts");
    let is_windows = env::var_os("CARGO_CFG_WINDOWS").is_some();
    let parts = [
        (&LIMITS, true),
        (&SHORTCUTS, wants_shortcuts),
        (&TOOLS, cfg!(feature = "tools")),
        (&WINDOWS, is_windows),
    ];
    let mut applied = Vec::<&Part>::new();
    for part in parts.into_iter().filter_map(|(part, is_wanted)| is_wanted.then_some(part)) {
        match patch_copy(&compiler, &copy, part, is_users) {
            Ok(()) => applied.push(part),
            Err(reason) => {
                warn(&format!("{}: {reason}", part.loss));
                tree.copy_to(&copy)?;
                applied.iter().try_for_each(|part| patch::apply(&copy, part.edits).map(drop))?;
            }
        }
    }
    for part in applied {
        files.extend(part.sources());
        println!("cargo:{}=1", part.name);
    }
    compiler.archive(&files)?;
    publish_headers(tree, out)
}

fn publish_headers(tree: &Tree, out: &Path) -> Result<()> {
    let include = out.join("include");
    tree.copy_headers_to(&include)?;
    println!("cargo:include={}", include.display());
    Ok(())
}

/// Edits the copy. After an error it may be half done.
fn patch_copy(compiler: &Compiler, copy: &Path, part: &Part, is_users: bool) -> Result<()> {
    let outcome = patch::apply(copy, part.edits)?;
    // `layout.c` fails for another layout, which a target or `CFLAGS` can bring too. Around an
    // anchor, a user's tree may also have other names than those that our lines use.
    let mut ours = part.sources().filter(|file| is_users || file.ends_with("layout.c"));
    ours.try_for_each(|file| compiler.check(&file))?;
    if is_users {
        let mut sources = outcome.edited.iter().filter(|name| name.ends_with(".c"));
        sources.try_for_each(|name| compiler.check(&copy.join(name)))?;
    }
    outcome.warnings.iter().for_each(|warning| warn(warning));
    Ok(())
}

fn warn(text: &str) {
    text.lines().for_each(|line| println!("cargo:warning={line}"));
}
