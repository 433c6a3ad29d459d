//! Runs each script of `scripts/` on the Rust fixture. The C fixture runs the same ones.

use std::collections::BTreeSet;
use std::path::PathBuf;

/// The assertions that the other scripts require.
const SUPPORT: &str = "check";

fn folder() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/conformance/scripts"].iter().collect()
}

fn run(name: &str) {
    if let Err(error) = lua_bridge_fixture::run_script(&folder().join(name).with_extension("lua")) {
        panic!("{error:#}");
    }
}

macro_rules! scripts {
    ($($name:ident),* $(,)?) => {
        const SCRIPTS: &[&str] = &[$(stringify!($name)),*];

        $(#[test]
        fn $name() {
            run(stringify!($name));
        })*
    };
}

scripts![
    binding, calls, delegates, errors, events, identity, lifetime, loading, merging, metatables,
    modules, objects, ordinary, overrides, reload, reloading, saving, tables, tasks, values, views,
    world
];

#[test]
fn every_script_has_a_test() {
    let paths = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let found: BTreeSet<_> = paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "lua"))
        .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
        .collect();
    assert_eq!(found, SCRIPTS.iter().chain([&SUPPORT]).map(|name| name.to_string()).collect());
}
