//! Values that are hard to carry across.

use std::collections::HashMap;

use lua_bridge::{ErrorKind::*, *};

use crate::support::*;

#[test]
fn any_bytes_survive_as_value_key_name_and_message() -> Result<()> {
    let mut env = open()?;
    env.register("echo", |bytes: &[u8]| Bytes(bytes.into()))?;
    env.register("raise", |bytes: &[u8]| Err::<(), _>(Error::new(Host, bytes)))?;
    for bytes in [&b"\xff"[..], b"a\0b"] {
        assert_eq!(env.call::<Bytes>("echo", bytes)?.0, bytes);
        let table = env.create_map([(bytes, 1)])?;
        assert_eq!(table.pairs(&mut env).next().transpose()?, Some((Bytes(bytes.into()), 1)));
        env.set_global(bytes, 2)?;
        assert_eq!((env.global(bytes)?, env.global::<Option<i32>>("a")?), (2, None));
        assert_eq!(env.run("error", (bytes, 0)).unwrap_err().message(), bytes);
        let raise: Function = env.global("raise")?;
        let (_, seen): (bool, Bytes) = env.call("pcall", (&raise, bytes))?;
        assert!(seen.ends_with(bytes));
        assert!(raise.run(&mut env, bytes).unwrap_err().message().ends_with(bytes));
    }
    env.register("a\0c", || 3)?;
    env.define(TypeDef::library("L\0x").constant(ConstantDef::new("K\0y", 4)))?;
    env.exec(r"assert(_G['a\0c']() == 3 and Host['L\0x']['K\0y'] == 4 and not Host.L and not Host['\255'])")?;
    env.exec(r"local a = Host.Actor() assert(a['hp\0'] == nil and a['\255'] == nil)")?;
    fails(env.eval::<String>(r"return '\255'"), Conversion, "UTF-8");
    Ok(())
}

#[test]
fn numbers_that_are_no_integers_are_refused() -> Result<()> {
    let mut env = open()?;
    for source in ["2^63", "-2^63 - 2048", "0/0", "1/0", "-1/0"] {
        fails(env.eval::<i64>(format!("return {source}")), Conversion, "out of range");
    }
    fails(env.eval::<i64>("return 1.5"), Conversion, "fraction");
    fails(env.eval::<u64>("return 2^64"), Conversion, "out of range");
    fails(env.convert::<i64>(i64::MAX as f64), Conversion, "out of range");
    fails(env.convert::<Value>(u64::MAX), Conversion, "out of range");
    fails(env.convert::<Value>(1_u64 << 63), Conversion, "out of range");
    assert_eq!(env.eval::<i64>("return -2^63")?, i64::MIN);
    assert_eq!(env.convert::<i64>(i64::MAX as u64)?, i64::MAX);
    Ok(())
}

#[test]
fn integer_keys_do_not_pass_as_string_keys() -> Result<()> {
    let mut env = open()?;
    let table = env.create_array([10, 20])?;
    fails(env.convert::<HashMap<String, i32>>(&table), Conversion, "expected");
    assert_eq!(format!("{:?}", Value::Table(table)), "{10, 20}");
    Ok(())
}

#[derive(Struct, Clone, Debug, Default, PartialEq)]
struct Tree {
    n: i32,
    kids: Vec<Tree>,
}

#[export]
impl Tree {
    #[lua(constructor)]
    fn new(n: i32) -> Self {
        Self { n, kids: Vec::new() }
    }
}

/// A recursive type with a conversion of its own.
#[derive(Debug)]
struct Depth(usize);

impl FromLua for Depth {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        let inner: Option<Self> = lua.convert::<Table>(value)?.get(lua, "t")?;
        Ok(Self(inner.map_or(1, |inner| inner.0 + 1)))
    }
}

#[test]
fn cyclic_and_deep_tables_are_refused_at_the_stated_depth() -> Result<()> {
    on_small_stack(|| {
        let mut env = open()?;
        env.exec(
            "function deep(n) local t = {} for _ = 2, n do t = { t = t } end return t end
            function tree(n) local t = {} for _ = 2, n do t = { kids = { t } } end return t end",
        )?;
        let stated = MAX_DEPTH.to_string();
        fails(env.eval::<Depth>("local t = {} t.t = t return t"), Limit, &stated);
        fails(env.eval::<Tree>("local t = {} t.kids = { t } return t"), Limit, &stated);
        fails(env.call::<Depth>("deep", 100_000), Limit, &stated);
        fails(env.call::<Tree>("tree", 100_000), Limit, &stated);
        fails(env.call::<Depth>("deep", MAX_DEPTH + 1), Limit, &stated);
        assert_eq!(env.call::<Depth>("deep", MAX_DEPTH)?.0, MAX_DEPTH);
        assert_eq!(env.call::<Tree>("tree", MAX_DEPTH / 2 - 1)?.kids.len(), 1);
        Ok(())
    })
}

#[test]
fn a_table_that_is_shared_is_no_cycle() -> Result<()> {
    let map: HashMap<String, Vec<i32>> = open()?.eval("local x = { 1 } return { a = x, b = x }")?;
    assert_eq!(map, [("a".into(), vec![1]), ("b".into(), vec![1])].into());
    Ok(())
}

#[test]
fn a_struct_put_into_itself_is_copied() -> Result<()> {
    let source = "local t = Host.Tree(1) t.kids[1] = t t.kids[1].kids[1] = t t.kids = t.kids[1].kids return t";
    let leaf = Tree::new(1);
    let expected = Tree { n: 1, kids: vec![Tree { n: 1, kids: vec![leaf] }] };
    assert_eq!(open()?.eval::<Tree>(source)?, expected);
    Ok(())
}

/// Copying or dropping a Rust value recurses, so its depth needs a limit however it was built.
#[test]
fn a_struct_cannot_be_nested_without_limit() -> Result<()> {
    on_small_stack(|| {
        let mut env = open()?;
        env.register("wrap", |tree: Tree| Tree { n: 0, kids: vec![tree] })?;
        env.register("fill", |mut out: Out<Tree>| out.kids.push(Tree::new(0)))?;
        env.register("grow", |tree: &mut Tree| tree.kids.push(Tree::new(0)))?;
        env.register("graft", |tree: Tree, mut out: Out<Tree>| *out = tree)?;
        for step in [
            "t = wrap(t)",
            "fill(leaf) leaf = leaf.kids[1]",
            "grow(leaf) leaf = leaf.kids[1]",
            "local outer = Host.Tree(0) outer.kids[1] = {} graft(t, outer.kids[1]) t = outer",
            "t.kids[1] = t",
            "t.kids = { t }",
            "local outer = Host.Tree(0) outer.kids[1] = t t = outer",
            "leaf.kids[1] = {} leaf = leaf.kids[1]",
        ] {
            let source =
                format!("local t = Host.Tree(0) local leaf = t for _ = 1, 5000 do {step} end");
            fails(env.exec(source), Limit, "deeper");
            env.collect_garbage()?;
        }
        Ok(())
    })
}

#[test]
fn an_error_of_any_type_keeps_its_value_and_gets_a_message_and_traceback() -> Result<()> {
    let mut env = open()?;
    for (value, part) in [
        ("{ code = 1 }", "table"),
        ("nil", "nil"),
        ("false", "boolean"),
        ("42", "42"),
        ("setmetatable({}, { __tostring = function() return 'spoken' end })", "spoken"),
        ("setmetatable({}, { __tostring = error })", "table"),
        ("setmetatable({}, { __tostring = function() return {} end })", "table"),
    ] {
        for raise in ["error(raised)", "call(function() error(raised) end)"] {
            let source = format!("raised = {value}\n{raise}");
            let error = fails(env.exec(Chunk::new(&source).name("odd.lua")), Runtime, part);
            assert!(error.traceback().unwrap().contains("odd.lua:2"), "{error:?}");
            assert_eq!(env.error_value(&error)?, env.global::<Value>("raised")?);
        }
        env.exec("assert(rawequal(select(2, pcall(call, error, raised)), raised))")?;
    }
    Ok(())
}

#[test]
fn bytecode_needs_the_opt_in_on_every_route() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let bytecode: Bytes = open()?.eval("return string.dump(function() return 7 end)")?;
    let path = folder.path().join("compiled.lua");
    for name in ["compiled.lua", "by_path.luac"] {
        std::fs::write(folder.path().join(name), &bytecode.0)?;
    }
    let routes = [
        "return assert(load(code))()",
        "return assert(load(code, 'x', 'b'))()",
        "local once = code return assert(load(function() local s = once once = nil return s end))()",
        "return assert(loadfile(path))()",
        "return assert(loadfile(path, 'bt'))()",
        "return dofile(path)",
        "return (require 'compiled')",
        "return (require 'by_path')",
        "return (require 'by_loader')",
        "return (require 'by_source')",
    ];
    for allowed in [false, true] {
        let code = bytecode.0.clone();
        let mut builder = Env::builder().script_folder(folder.path());
        builder =
            builder.loader(move |_, name| Ok((name == "by_loader").then(|| code.clone().into())));
        if allowed {
            // SAFETY: the only bytecode is fresh from `string.dump`.
            builder = unsafe { builder.allow_bytecode() };
        }
        let mut env = builder.build()?;
        env.set_source("by_source", &bytecode.0)?;
        env.set_global("code", bytecode.clone())?;
        env.set_global("path", path.to_str())?;
        env.exec("package.path = path:gsub('compiled.lua$', '?.luac')")?;
        let mut outcomes = Vec::from(routes.map(|route| env.eval::<i32>(route)));
        outcomes.extend([env.eval(&bytecode.0), env.eval(Chunk::from_file(&path)?)]);
        for (index, outcome) in outcomes.into_iter().enumerate() {
            match outcome {
                Ok(value) => assert!(allowed && value == 7, "route {index}"),
                Err(error) => assert!(
                    !allowed && error.to_string().contains("binary"),
                    "route {index}: {error}"
                ),
            }
        }
    }
    Ok(())
}
