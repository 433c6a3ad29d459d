//! Where `require` looks, and what it accepts.

use lua_bridge::{Bytes, Chunk, Env, Error, ErrorKind, Libraries, Value};

use crate::{show, write};

#[test]
fn sources_are_tried_in_order() {
    for hot_reload in [false, true] {
        let root = tempfile::tempdir().unwrap();
        for (folder, names) in [("one", "abcde"), ("two", "abcdef"), ("path", "abcdefg")] {
            for name in names.chars() {
                write(
                    root.path().join(format!("{folder}/{name}.lua")),
                    format!("return '{folder}'"),
                );
            }
        }
        let builder = Env::builder()
            .script_folder(root.path().join("one"))
            .loader(|_, name| Ok("abc".contains(name).then(|| "return 'first'".into())));
        let mut env = if hot_reload { builder.hot_reload() } else { builder }.build().unwrap();
        env.add_script_folder(root.path().join("two")).unwrap();
        env.add_loader(|_, name| Ok("abcd".contains(name).then(|| "return 'second'".into())))
            .unwrap();
        env.set_source("a", "return 'memory'").unwrap();
        env.set_source("b", "return 'memory'").unwrap();
        env.set_global("root", root.path().to_str().unwrap()).unwrap();
        env.exec("package.path = root .. '/path/?.lua'; function package.preload.a() return 'preload' end")
            .unwrap();
        assert_eq!(
            show(&mut env, "(('a b c d e f g'):gsub('%a', require))"),
            "preload memory first second one two path"
        );
    }
}

#[test]
fn dots_are_folders_whatever_the_root_is_called() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(if cfg!(windows) {
        "why; Größe 脚本.d"
    } else {
        "why?; Größe 脚本.d"
    });
    write(folder.join("ai/guard.lua"), "return table.concat({...}, ' ')");
    write(folder.join("ai/boss/init.lua"), "return 'boss'");
    write(folder.join("ai/boss.lua/unrelated"), "");
    write(folder.join("敵.lua"), "return 'enemy'");
    let mut env = Env::builder().script_folder(&folder).build().unwrap();
    let expected = format!("ai.guard {}", folder.join("ai").join("guard.lua").display());
    assert_eq!(show(&mut env, "(require 'ai.guard')"), expected);
    assert_eq!(
        show(&mut env, "require 'ai.boss', require 'ai/boss', (require '敵')"),
        "boss boss enemy"
    );
}

#[test]
fn luas_own_libraries_take_paths_that_are_not_ascii() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("Größe 脚本");
    write(folder.join("敵.lua"), "return 'enemy'");
    let mut env = Env::new().unwrap();
    env.set_global("folder", folder.to_str().unwrap()).unwrap();
    let script = "
        package.path = folder .. '/?.lua'
        assert(require '敵' == 'enemy' and dofile(folder .. '/敵.lua') == 'enemy')
        assert(io.open(folder .. '/é', 'w')):write('saved'):close()
        assert(os.rename(folder .. '/é', folder .. '/セーブ'))
        assert(os.remove(folder .. '/敵.lua'))
        assert(select(3, io.open(folder .. '/é')) == 2, 'the error code is lost')";
    env.exec(script).unwrap();
    assert_eq!(std::fs::read(folder.join("セーブ")).unwrap(), b"saved");
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn no_name_leads_out_of_a_script_folder() {
    let root = tempfile::tempdir().unwrap();
    write(root.path().join("outside.lua"), "return 1");
    write(root.path().join("init.lua"), "return 1");
    write(root.path().join("scripts/a/b.lua"), "return 2");
    let mut env = Env::builder().script_folder(root.path().join("scripts")).build().unwrap();
    env.exec("package.path = ''").unwrap();
    let absolute = root.path().join("outside");
    let names =
        ["../outside", "a/../../outside", "..\\outside", "..", "", absolute.to_str().unwrap()];
    // Only some versions of Windows take this for a device.
    let is_device = std::path::absolute("NUL.lua").unwrap().starts_with(r"\\.\NUL");
    for name in names.into_iter().chain(is_device.then_some("a.NUL")) {
        let message = env.require(name).unwrap_err().to_string();
        assert!(message.contains("is not a name within a script folder"), "{message}");
    }
    if is_device {
        let mut env = Env::new().unwrap();
        env.exec("package.path = '?.lua'").unwrap();
        let message = env.require("NUL").unwrap_err().to_string();
        assert!(message.contains("'NUL.lua' is a device"), "{message}");
    }
}

#[test]
fn not_found_lists_what_was_tried() {
    let mut env = Env::builder().script_folder("scripts").loader(|_, _| Ok(None)).build().unwrap();
    env.set_source("other", "").unwrap();
    env.exec("package.path = 'lib/?.lua'").unwrap();
    let message = env.require("a.b").unwrap_err().to_string().replace('\\', "/");
    let expected = [
        "module 'a.b' not found:",
        "no field package.preload['a.b']",
        "no source 'a.b' in memory",
        "no module 'a.b' from the host's loader #1",
        "no file 'scripts/a/b.lua'",
        "no file 'scripts/a/b/init.lua'",
        "no file 'lib/a/b.lua'",
        "no C module: those need the host's `allow_c_modules`",
    ];
    assert_eq!(message, expected.join("\n\t"));
    assert_eq!(env.stack_height(), 0);
}

/// The error of requiring `source` from memory, a loader, a script folder and `package.path`.
fn errors_from_every_source(source: &[u8]) -> [Error; 4] {
    let (root, served) = (tempfile::tempdir().unwrap(), source.to_vec());
    write(root.path().join("scripts/Folder.lua"), source);
    write(root.path().join("Path.lua"), source);
    let mut env = Env::builder()
        .hot_reload()
        .script_folder(root.path().join("scripts"))
        .loader(move |_, name| Ok((name == "Loader").then(|| served.clone().into())))
        .build()
        .unwrap();
    env.set_source("Memory", source).unwrap();
    env.set_global("root", root.path().to_str().unwrap()).unwrap();
    env.exec("package.path = root .. '/?.lua'").unwrap();
    ["Memory", "Loader", "Folder", "Path"].map(|name| {
        let error = env.require(name).unwrap_err();
        assert!(error.to_string().contains(&format!("{name}.lua")), "{error}");
        error
    })
}

#[test]
fn every_source_loads_as_editors_save_it() {
    let source = b"\xEF\xBB\xBF#!/usr/bin/env lua\r\nlocal x = 1\r\nerror('here')\r\n";
    for error in errors_from_every_source(source) {
        assert!(error.to_string().ends_with(".lua:3: here"), "{error}");
        assert_eq!(error.line(), Some(3));
    }
}

#[test]
fn every_source_refuses_utf16_and_bytecode() {
    let bytecode: Bytes = Env::new().unwrap().eval("return string.dump(function() end)").unwrap();
    for (source, cause) in [(&b"\xFF\xFEr\0e\0t\0"[..], "UTF-16"), (&bytecode, "binary")] {
        for error in errors_from_every_source(source) {
            assert!(error.to_string().contains(cause), "{error}");
            assert_eq!(error.kind(), ErrorKind::Syntax);
        }
    }
}

#[test]
fn a_loader_may_run_lua_name_its_chunk_and_fail() {
    let mut env = Env::new().unwrap();
    env.set_source("index", "return { a = 'error(\"oops\")' }").unwrap();
    env.add_loader(|lua, name| {
        let source: Option<String> = lua.eval(format!("return require('index').{name}"))?;
        let source = source.ok_or_else(|| Error::host("the archive is damaged"))?;
        Ok(Some(Chunk::from(source).name("pack/a")))
    })
    .unwrap();
    assert_eq!(env.require("a").unwrap_err().to_string(), "pack/a:1: oops");
    let error = env.require("b").unwrap_err();
    assert_eq!(error.to_string(), "loading module 'b': the archive is damaged");
    assert_eq!(error.kind(), ErrorKind::Host);
}

#[test]
fn require_runs_a_module_once_and_survives_the_loss_of_its_globals() {
    for builder in [Env::builder(), Env::builder().hot_reload()] {
        let mut env = builder.build().unwrap();
        env.set_source("quiet", "runs = (runs or 0) + 1").unwrap();
        env.set_source("direct", "require_table[...] = 7").unwrap();
        env.exec("require_table, require, package = package.loaded").unwrap();
        for _ in 0..2 {
            assert_eq!(env.require("quiet").unwrap(), Value::Boolean(true));
            assert_eq!(env.require("direct").unwrap(), Value::Integer(7));
        }
        assert_eq!(env.global::<i64>("runs").unwrap(), 1);
        assert_eq!(env.stack_height(), 0);
    }
}

#[test]
fn without_the_package_library_everything_says_so() {
    let bare = || Env::builder().libraries(Libraries::ALL - Libraries::PACKAGE);
    let mut env = bare().build().unwrap();
    for error in [
        env.require("a").unwrap_err(),
        env.set_source("a", "").unwrap_err(),
        bare().script_folder("scripts").build().unwrap_err(),
        bare().loader(|_, _| Ok(None)).build().unwrap_err(),
        bare().hot_reload().build().unwrap_err(),
    ] {
        assert!(error.to_string().contains("package library"), "{error}");
    }
}
