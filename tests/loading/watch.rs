//! Watching script folders.

use std::path::Path;
use std::time::{Duration, Instant};

use lua_bridge::{Env, ReloadReport, Result, ScriptWatcher};

use crate::{show, write};

fn next_reload(watcher: &mut ScriptWatcher, env: &mut Env) -> Result<ReloadReport> {
    let deadline = Instant::now() + Duration::from_secs(30);
    while Instant::now() < deadline {
        if let Some((_, outcome)) = watcher.poll(env).pop() {
            return outcome;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("the save was not noticed");
}

#[test]
fn saves_in_place_and_by_renaming_are_reloaded() {
    let root = tempfile::tempdir().unwrap();
    let (file, draft) = (root.path().join("ai/Guard.lua"), root.path().join("ai/.Guard.tmp"));
    write(&file, "return { n = 1 }");
    let mut env = Env::builder().script_folder(root.path()).hot_reload().build().unwrap();
    env.exec("m = require 'ai.Guard'").unwrap();
    write(&file, "return { n = 2 }");
    let mut watcher = env.watch_scripts().unwrap();
    assert_eq!(next_reload(&mut watcher, &mut env).unwrap().changed, ["n"]);

    for n in ["3", "4"] {
        write(&draft, format!("return {{ n = {n} }}"));
        std::fs::rename(&draft, &file).unwrap();
        next_reload(&mut watcher, &mut env).unwrap();
        assert_eq!(show(&mut env, "m.n"), n);
    }

    write(&file, "return { n = ");
    assert!(next_reload(&mut watcher, &mut env).is_err());
    assert_eq!(show(&mut env, "m.n"), "4");
}

/// Polls until the module `m` has this `n`.
#[track_caller]
fn await_number(watcher: &mut ScriptWatcher, env: &mut Env, n: u32) {
    while show(env, "m.n") != n.to_string() {
        next_reload(watcher, env).unwrap();
    }
}

fn watching(folder: &Path) -> (Env, ScriptWatcher) {
    let mut env = Env::builder().script_folder(folder).hot_reload().build().unwrap();
    env.exec("m = require 'Guard'").unwrap();
    let watcher = env.watch_scripts().unwrap();
    (env, watcher)
}

fn save(file: impl AsRef<Path>, n: u32) {
    write(file, format!("return {{ n = {n} }}"));
}

#[test]
fn a_folder_that_is_replaced_is_still_watched() {
    let root = tempfile::tempdir().unwrap();
    let (game, folder) = (root.path().join("game"), root.path().join("game/scripts"));
    save(folder.join("Guard.lua"), 0);
    let (mut env, mut watcher) = watching(&folder);
    let removals: [&dyn Fn(); 4] = [
        &|| std::fs::remove_dir_all(&folder).unwrap(),
        &|| std::fs::rename(&folder, root.path().join("old")).unwrap(),
        &|| std::fs::rename(&game, root.path().join("older")).unwrap(),
        &|| std::fs::remove_dir_all(&game).unwrap(),
    ];
    // Windows keeps the parents of a watched folder in place.
    for (round, remove) in (1..).zip(removals).take(if cfg!(windows) { 2 } else { 4 }) {
        remove();
        if round == 4 {
            // The watcher finds it missing.
            std::thread::sleep(Duration::from_millis(250));
            assert!(watcher.poll(&mut env).is_empty());
        }
        // The first save may be found by chance, as the watcher looks at what has happened.
        for n in [round * 10, round * 10 + 1, round * 10 + 2] {
            save(folder.join("Guard.lua"), n);
            await_number(&mut watcher, &mut env, n);
        }
    }
}

#[cfg(unix)]
#[test]
fn edits_are_seen_through_links() {
    use std::os::unix::fs::symlink;

    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    save(at("outside/guard.txt"), 0);
    save(at("v2/Guard.lua"), 100);
    std::fs::create_dir(at("v1")).unwrap();
    symlink(at("outside/guard.txt"), at("v1/Guard.lua")).unwrap();
    symlink(at("v1"), at("current")).unwrap();
    let (mut env, mut watcher) = watching(&at("current"));
    for n in [1, 20, 300] {
        save(at("outside/guard.txt"), n);
        await_number(&mut watcher, &mut env, n);
    }
    symlink(at("v2"), at("next")).unwrap();
    std::fs::rename(at("next"), at("current")).unwrap();
    await_number(&mut watcher, &mut env, 100);
    save(at("v2/Guard.lua"), 101);
    await_number(&mut watcher, &mut env, 101);
}

#[test]
fn watching_needs_hot_reload_and_a_folder_that_exists() {
    let root = tempfile::tempdir().unwrap();
    for (builder, cause) in [
        (Env::builder().script_folder(root.path()), "hot reload is off"),
        (Env::builder().hot_reload(), "no script folder"),
        (Env::builder().hot_reload().script_folder(root.path().join("absent")), "cannot watch"),
    ] {
        let error = builder.build().unwrap().watch_scripts().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
