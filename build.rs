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

const OUR_SOURCES: [&str; 3] =
    ["vendor/patch/calls.c", "vendor/patch/members.c", "vendor/patch/prefetch.c"];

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
    let Some(root) = env::var_os("LUA_SOURCE_DIR").filter(|root| !root.is_empty()) else {
        return compile(&Tree::new(pinned::find_sources(&out)?), &out, false);
    };
    println!("cargo:custom=1");
    let root = Path::new(&root);
    Tree::of_user(root, &out)
        .and_then(|tree| compile(&tree, &out, true))
        .map_err(|error| format!("LUA_SOURCE_DIR={}: {error}", root.display()).into())
}

fn compile(tree: &Tree, out: &Path, is_users: bool) -> Result<()> {
    let (copy, include) = (out.join("src"), out.join("include"));
    let compiler = Compiler::new(&copy, tree.folder(), out)?;
    let mut files = tree.copy_to(&copy)?;
    tree.copy_headers_to(&include)?;
    if is_users {
        compiler.check(Path::new("vendor/abi_check.c")).map_err(|report| {
            format!("this tree does not match the lua-sys bindings:\n{report}")
        })?;
    }
    // The patch and the direct back end know the 64-bit layout alone.
    if env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? == "64" && !cfg!(feature = "unpatched") {
        match patch_copy(&compiler, &copy, is_users) {
            Ok(()) => {
                files.extend(OUR_SOURCES.map(PathBuf::from));
                println!("cargo:patched=1");
            }
            Err(reason) => {
                warn(&format!(
                    "Lua is not patched, so lua-bridge uses its slower portable back end: {reason}"
                ));
                tree.copy_to(&copy)?;
            }
        }
    }
    compiler.archive(&files)?;
    println!("cargo:include={}", include.display());
    Ok(())
}

/// Edits the copy. After an error it may be half done.
fn patch_copy(compiler: &Compiler, copy: &Path, is_users: bool) -> Result<()> {
    let outcome = patch::apply(copy, edits::EDITS)?;
    compiler.check(Path::new("vendor/patch/layout.c"))?;
    // Around an anchor, a user's tree may have other names than those that our lines use.
    if is_users {
        OUR_SOURCES.iter().try_for_each(|file| compiler.check(Path::new(file)))?;
        let mut sources = outcome.edited.iter().filter(|name| name.ends_with(".c"));
        sources.try_for_each(|name| compiler.check(&copy.join(name)))?;
    }
    outcome.warnings.iter().for_each(|warning| warn(warning));
    Ok(())
}

fn warn(text: &str) {
    text.lines().for_each(|line| println!("cargo:warning={line}"));
}
