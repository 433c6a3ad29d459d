//! What lua-language-server makes of the stubs. These tests need it on the `PATH`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use lua_bridge::Env;

use crate::host;

/// The file, line and code of each problem in the stubs and a script that uses them.
fn problems(env: &mut Env, script: &str) -> BTreeSet<(String, usize, String)> {
    let (folder, logs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let workspace = folder.path().join("scripts");
    env.write_stubs(&workspace).unwrap();
    fs::write(workspace.join("script.lua"), script).unwrap();
    let report = logs.path().join("report.json");
    let output = Command::new("lua-language-server")
        .arg(format!("--check={}", workspace.display()))
        .arg(format!("--logpath={}", logs.path().display()))
        .arg(format!("--metapath={}", logs.path().join("meta").display()))
        .arg(format!("--check_out_path={}", report.display()))
        .args(["--checklevel=Warning", "--check_format=json"])
        .output()
        .expect("lua-language-server is on the PATH");
    let report = fs::read(report).unwrap_or_else(|error| panic!("{error}: {output:?}"));
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    let mut all = BTreeSet::new();
    for (uri, problems) in report.as_object().into_iter().flatten() {
        for problem in problems.as_array().unwrap() {
            let file = uri.rsplit('/').next().unwrap().to_owned();
            let line = problem["range"]["start"]["line"].as_u64().unwrap() as usize + 1;
            println!("{file}:{line}: {}", problem["message"]);
            all.insert((file, line, problem["code"].as_str().unwrap().into()));
        }
    }
    all
}

/// Checks that the problems are exactly those that the script marks with `--! code`.
fn check(env: &mut Env, script: &str) {
    let marked = script.lines().zip(1..).filter_map(|(text, line)| {
        Some(("script.lua".into(), line, text.split_once("--! ")?.1.into()))
    });
    assert_eq!(problems(env, script), marked.collect());
}

#[test]
#[ignore = "needs lua-language-server"]
fn right_uses_pass_and_wrong_ones_are_flagged() {
    check(&mut host::env(), include_str!("uses.lua"));
}

#[test]
#[ignore = "needs lua-language-server"]
fn odd_names_and_docs_declare_nothing_else() {
    let script = r#"
        ---@type Injected --! undefined-doc-name
        local _
        Host["end"]["end"](Host["a b"]["a b"](1, 2), "two") --! param-type-mismatch
    "#;
    check(&mut host::odd_env(), script);
}
