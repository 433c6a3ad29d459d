//! Errors with their source line.

use std::fs;

use lua_bridge::{Chunk, Env, Result};

fn line_of(source: &[u8]) -> Option<String> {
    let chunk = Chunk::new(source);
    let error = Env::new().unwrap().exec(chunk.clone()).unwrap_err();
    chunk.quote(error).source_line().map(str::to_owned)
}

#[test]
fn lines_are_counted_as_lua_counts_them() {
    for end in ["\n", "\r\n", "\r", "\n\r"] {
        let source =
            ["\u{FEFF}#!/bin/lua", "", "x = [[", "]]", "\terror('here') ", "y = 1"].join(end);
        assert_eq!(line_of(source.as_bytes()).as_deref(), Some("error('here')"), "{end:?}");
    }
    assert_eq!(line_of(b"\xEF\xBB\xBFerror()").as_deref(), Some("error()"));
    assert_eq!(line_of(b"x = 1\nx = = 2").as_deref(), Some("x = = 2"));
    assert_eq!(line_of(b"if x then\n"), None);
}

#[test]
fn odd_bytes_and_long_lines_are_fit_to_print() {
    assert_eq!(line_of(b"error('\xE9\x1B')").as_deref(), Some("error('\u{FFFD} ')"));
    let long = line_of(format!("error('{}')", "é".repeat(999)).as_bytes()).unwrap();
    assert!(long.ends_with("é...") && long.chars().count() == 203);
}

#[test]
fn only_the_long_form_shows_the_line_and_only_of_its_own_chunk() -> Result<()> {
    let chunk = Chunk::new("\nerror('boom')").name("boss.lua");
    let error = Env::new()?.exec(chunk.clone()).unwrap_err();
    assert_eq!(Chunk::new("a\nb").quote(error.clone()).source_line(), None);
    let error = chunk.quote(error);
    assert_eq!(error.to_string(), "boss.lua:2: boom");
    assert!(
        format!("{error:#}")
            .starts_with("boss.lua:2: boom\n    2 | error('boom')\nstack traceback:")
    );
    Ok(())
}

#[test]
fn modules_are_quoted_from_wherever_they_came() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let root = folder.path().join("a.folder with a name so long that Lua would cut it short");
    let source = |name: &str| format!("\r\nerror('{name}')\r\n");
    for (file, name) in
        [("s/ai/guard.lua", "ai.guard"), ("s/ui/init.lua", "ui"), ("p/far.lua", "far")]
    {
        fs::create_dir_all(root.join(file).parent().unwrap())?;
        fs::write(root.join(file), source(name))?;
    }
    let mut env = Env::new()?;
    env.add_script_folder(root.join("s"))?;
    env.set_source("in.memory", source("in.memory"))?;
    env.add_loader(move |_, name| Ok((name == "packed").then(|| source(name).into())))?;
    env.exec(format!("package.path = [[{}/p/?.lua]]", root.display()))?;
    for name in ["ai.guard", "ui", "far", "in.memory", "packed"] {
        let error = env.require(name).unwrap_err();
        assert_eq!(env.quote(error).source_line(), Some(source(name).trim()));
    }
    let file = root.join("s/ui/init.lua");
    let error = env.exec_file(&file).unwrap_err();
    assert_eq!(Chunk::from_file(&file)?.quote(error).source_line(), Some("error('ui')"));
    Ok(())
}

#[test]
fn a_chunk_named_after_a_file_does_not_reveal_it() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("private.lua");
    fs::write(&file, "private")?;
    let mut env = Env::builder().sandbox().build()?;
    env.set_source("private", "a namesake")?;
    let error = env.exec(format!("load('error()', [[@{}]])()", file.display())).unwrap_err();
    assert_eq!(error.chunk(), file.to_str());
    assert_eq!(env.quote(error).source_line(), None);
    Ok(())
}
