//! What the files hold, as text and as Lua.

use std::fs;

use lua_bridge::{Env, ErrorKind, FunctionDef, Obj, Table, TypeDef, Value};

use crate::host::{self, ODD};

fn host_file(env: &mut Env) -> String {
    let folder = tempfile::tempdir().unwrap();
    env.write_stubs(&folder).unwrap();
    fs::read_to_string(folder.path().join("host.meta.lua")).unwrap()
}

/// Runs stubs as the Lua that they are.
fn run(source: String) -> Env {
    let mut env = Env::new().unwrap();
    env.exec("Host, Bridge, Class = nil").unwrap();
    env.exec(source).unwrap();
    env
}

#[test]
fn descriptors_become_annotations() {
    let text = host_file(&mut host::env());
    for expected in [
        "--- Something that fights.\n---@class Host.Unit : Host.Unit.Members, Bridge.Object\n",
        "---@class Host.Archer : Host.Archer.Members, Host.Unit\n",
        "--- Hit points.\n---@field hp integer\n",
        "---@field path Host.Point[]\n",
        "---@field stock table<string, integer>\n",
        "---@field tags table<string, boolean>\n",
        "---@field target Host.Unit|nil\n",
        "---@param side Host.Side|Host.Side.Name\n",
        "---@alias Host.Side.Name \"Red\"|\"Blue\"\n",
        "---@param speed? number\n---@return boolean\n---@return string\n",
        "---@param at? Host.Point\n---@param calls integer\n---@return boolean\n\
         ---@return Host.Point at\n---@return integer calls\n",
        "---@overload fun(x: number, y?: number): Host.Point\n",
        "---@operator mul(number): Host.Point\n---@operator unm: Host.Point\n",
        "---@field [integer] boolean\n",
        "---@overload fun(): Host.Quiver\n---@overload fun(items: integer[]): Host.Quiver\n",
        "--- By name.\n---@async\n---@param self Host.Quiver\n---@param position integer\n\
         ---@return integer|nil\n---@overload fun(self: Host.Quiver, name: string): boolean\n",
        "---@return fun(): integer, Host.Point\n",
        "---@field reach Host.Reach\n---@field heading Host.Vec2\n---@field owner Host.Unit|nil\n",
        "---@operator mul(number): Host.Vec2\n---@operator mul(Host.Vec2): Host.Vec2\n",
        "---@param self Host.Weapon\n---@return integer\nfunction members.damage(self) end\n",
        "---@field name string\n---@field at Host.Point\n",
        "---@param ... integer\n",
        "---@async\n---@param self Host.Unit\n---@param order Host.Order.Input\n\
         ---@return Host.Order.Table\n",
        "---@async\n---@param self Host.Unit\nfunction members.rest(self) end\n",
        "--- What to do next.\n---@class Host.Order.Input\n--- Whom it is for.\n\
         ---@field public side Host.Side|Host.Side.Name\n---@field public private? integer\n",
        "---@field public next Host.Order.Table[]\n",
        "--- Coins.\n---@alias Host.Gold.Input integer\n",
        "---@return ([string, Host.Gold.Table])[]\n",
        "---@alias Host.Step.Input \"Halt\"|{ Pay: Host.Gold.Input }|{ Jump: [integer, integer] }|\
         { Repeat: Host.Step.Input.Repeat }\n",
        "---@class Host.Step.Table.Repeat : Host.Step.Input.Repeat\n\
         ---@field public steps Host.Step.Table[]\n",
        "--- Enemies come.\n---@class Host.Signal.Input.Wave\n---@field public kind \"Wave\"\n\
         ---@field public size integer\n",
        "---@field public kind \"Order\"\n--- Whom it is for.\n",
        "---@alias Host.Reply.Input { t: \"Yes\" }|{ t: \"No\", c: string }\n",
        "---@alias Host.Amount.Input integer|Host.Amount.Input.Between|nil\n",
    ] {
        assert!(text.contains(expected), "no {expected:?} in:\n{text}");
    }
}

#[test]
fn stubs_are_the_same_whatever_scripts_have_used() {
    let mut used = host::env();
    used.exec("local _ = Host.Side.Red, Host.MakeArcher().path").unwrap();
    assert_eq!(host_file(&mut used), host_file(&mut host::env()));
    assert_eq!(used.stack_height(), 0);
}

#[test]
fn odd_names_and_docs_stay_text() {
    let text = host_file(&mut host::odd_env());
    let annotations =
        text.lines().filter(|line| line.trim_start_matches(['-', ' ']).starts_with('@'));
    assert_eq!(annotations.filter(|line| line.contains("class Injected")).count(), 0);
    let mut env = run(text);
    for (name, value) in ODD.into_iter().zip(0..) {
        env.set_global("name", name).unwrap();
        let found = env.eval("return type(Host[name][name]), Host.Entries[name]").unwrap();
        assert_eq!((String::from("function"), value), found, "{name:?}");
    }
}

#[test]
fn names_never_become_paths() {
    let root = tempfile::tempdir().unwrap();
    host::odd_env().write_stubs(root.path().join("a/b")).unwrap();
    let list = |folder| {
        let entries = fs::read_dir(root.path().join(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name()).collect();
        names.sort();
        names
    };
    assert_eq!(list("a"), ["b"]);
    assert_eq!(list("a/b"), ["bridge.meta.lua", "host.meta.lua"]);
}

#[test]
fn a_hidden_type_is_described_only_where_it_is_mentioned() {
    let mut env = Env::builder().exports(|_| false).build().unwrap();
    env.define_function(FunctionDef::new("Heal", |_: Obj<host::Unit>| ())).unwrap();
    let text = host_file(&mut env);
    assert!(text.contains("---@class Host.Unit ") && !text.contains("Archer"));
    assert_eq!(run(text).eval::<Value>("return Host.Unit").unwrap(), Value::Nil);
}

#[test]
fn a_resolved_type_is_included_once_found() {
    let mut env = Env::new().unwrap();
    env.add_type_resolver(|name| Ok((name == "Late").then(|| TypeDef::library(name))));
    assert!(!host_file(&mut env).contains("host.Late"));
    env.find_type("Late").unwrap();
    assert!(host_file(&mut env).contains("host.Late"));
}

#[test]
fn more_types_than_a_function_has_locals_compile() {
    let mut env = Env::new().unwrap();
    for n in 0..300 {
        env.define(TypeDef::library(format!("L{n}"))).unwrap();
    }
    run(host_file(&mut env)).eval::<Table>("return Host.L299").unwrap();
}

#[test]
fn the_bridge_file_has_exactly_the_bridge_functions() {
    let (mut env, folder) = (Env::new().unwrap(), tempfile::tempdir().unwrap());
    env.write_stubs(&folder).unwrap();
    let mut stubs = run(fs::read_to_string(folder.path().join("bridge.meta.lua")).unwrap());
    let list = "local all = {} for name in pairs(Bridge) do all[#all + 1] = name end
                table.sort(all) return all";
    assert_eq!(stubs.eval::<Vec<String>>(list).unwrap(), env.eval::<Vec<String>>(list).unwrap());
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Env::new().unwrap().write_stubs(file.path()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
}

#[test]
fn types_go_under_the_namespace() {
    for namespace in ["UE", "host", "end", "my \"game\""] {
        let mut env = run(host_file(&mut Env::builder().namespace(namespace).build().unwrap()));
        env.set_global("name", namespace).unwrap();
        assert!(env.eval::<bool>("return Host == nil and _G[name].Side.Blue == 1").unwrap());
    }
}
