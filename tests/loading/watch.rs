//! Watching script folders.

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
