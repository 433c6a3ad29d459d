//! Chunks, calls, tables, conversions, coroutines and the state itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::num::{NonZero, Wrapping};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::*;
use crate::probes::Tracked;

static X: Key = Key::new("x");

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stack_balance/scripts/OnDisk.lua");

pub fn chunks_and_calls() -> Vec<Operation> {
    host! { |lua, s|
        "load": lua.load("return 1")?.call::<i32>(lua, ()) => Gives("1");
        "load: syntax": lua.load("return return") => Fails(Syntax, "chunk:1:");
        "load: bytecode": lua.load(b"\x1bLua") => Fails(Syntax, "binary");
        "load: UTF-16": lua.load(b"\xff\xfex\0") => Fails(Syntax, "UTF-16");
        "load: environment": lua.eval::<i32>(Chunk::new("return x").environment(&s.plain))
            => Gives("1");
        "load: foreign environment": lua.load(Chunk::new("").environment(&foreign("return {}")))
            => FOREIGN;
        "compile": lua.compile("return 1", true).map(|it| it[0]) => Gives("27");
        "compile: syntax": lua.compile("return return", false) => Fails(Syntax, "chunk:1:");
        "compile: environment": lua.compile(Chunk::new("").environment(&s.plain), false)
            => Fails(Usage, "environment");
        "is_incomplete": lua.is_incomplete("if x then") => Gives("true");
        "is_incomplete: complete": lua.is_incomplete("x = 1") => Gives("false");
        "is_incomplete: wrong": lua.is_incomplete("x = = 1") => Gives("false");
        "exec": lua.exec("return 1, 2, 3") => DONE;
        "exec: raises": lua.exec("Fail()") => FAILED;
        "exec: raises a table": lua.exec("error({})") => Fails(Runtime, "table");
        "exec: raises nil": lua.exec("error(nil)") => Fails(Runtime, "nil");
        "exec: raises the unprintable": lua.exec("error(Hostile)") => Fails(Runtime, "table");
        "exec: yields": lua.exec("coroutine.yield()") => Fails(Runtime, "yield");
        "exec_file": lua.exec_file(FILE) => DONE;
        "exec_file: missing": lua.exec_file(format!("{FILE}.missing")) => Fails(Io, "missing");
        "eval": lua.eval::<(i32, String)>("return 1, 'a', 3") => Gives("(1, \"a\")");
        "eval: too few results": lua.eval::<(i32, Option<i32>)>("return 1") => Gives("(1, None)");
        "eval: wrong result": lua.eval::<(Table, Tracked, i32)>("return {}, true, 'a'") => MISMATCH;
        "globals": lua.globals().get::<Table>(lua, "Plain").map(|it| it == s.plain)
            => Gives("true");
        "global": lua.global::<Option<i32>>("Missing") => Gives("None");
        "global: wrong type": lua.global::<i32>("Plain") => MISMATCH;
        "set_global": {
            lua.set_global("Scratch", "text")?;
            lua.global::<String>("Scratch")
        } => Gives("\"text\"");
        "set_global: bad value": lua.set_global("Scratch", u64::MAX)
            => Fails(Conversion, "out of range");
        "set_global: nil name": lua.set_global(Value::Nil, 1) => Fails(Runtime, "nil");
        "call": lua.call::<(i32, String)>("Add", (1, 2)) => Gives("(3, \"sum\")");
        "call: many arguments": lua.call::<i32>("select", ("#", Variadic(vec![0; 300])))
            => Gives("300");
        "call: many results":
            lua.create_function(|| Variadic(vec![0; 300]))?.call::<Variadic<i32>>(lua, ()).map(|it| it.len())
            => Gives("300");
        "call: missing": lua.call::<()>("Missing", 1) => Fails(Unknown, "Missing");
        "call: raises": lua.call::<i32>("Fail", (1, "a")) => FAILED;
        "call: bad argument": lua.call::<i32>("Add", ("a", Tracked::new(), u64::MAX))
            => Fails(Conversion, "out of range");
        "call: wrong result": lua.call::<(i32, i32)>("Add", (1, 2)) => MISMATCH;
        "call: host error": lua.call::<()>("Refuse", true) => Fails(Host, "refused");
        "call: panics": lua.call::<()>("Panic", 1) => Panics;
        "run": lua.run("Add", (1, 2)) => DONE;
        "run: raises": lua.run("Fail", ()) => FAILED;
        "call_method": lua.call_method::<String>("ab", "rep", 2) => Gives("\"abab\"");
        "call_method: missing": lua.call_method::<()>(&s.plain, "nope", ())
            => Fails(Unknown, "nope");
        "call_method: not indexable": lua.call_method::<()>(5, "x", ()) => Fails(Runtime, "index");
        "call_method: lookup raises": lua.call_method::<()>(&s.hostile, "x", ()) => FAILED;
        "register": {
            lua.register("Twice", |n: i32| n * 2)?;
            lua.call::<i32>("Twice", 4)
        } => Gives("8");
        "create_function": {
            let (capture, table) = (Tracked::new(), s.plain.clone());
            lua.create_function(move |text: &str| (text.repeat(2), capture.clone(), table.clone()))?.call::<String>(lua, "ab")
        } => Gives("\"abab\"");
        "create_function: bad argument":
            lua.create_function(|_: Tracked, _: Table, _: i32| ())?.run(lua, (true, &s.plain, "x"))
            => Fails(Conversion, "#3");
        "create_function: bad result":
            lua.create_function(|| ("a", u64::MAX, Tracked::new()))?.run(lua, ())
            => Fails(Conversion, "out of range");
        "Function::call": lua.global::<Function>("Add")?.call::<f64>(lua, (1, 0.5)) => Gives("1.5");
        "Function::call: raises": lua.global::<Function>("Fail")?.call::<i32>(lua, ()) => FAILED;
        "Function::call: wrong result": lua.global::<Function>("Add")?.call::<String>(lua, (1, 2))
            => MISMATCH;
        "Function::call: foreign": foreign::<Function>("return print").call::<()>(lua, ())
            => FOREIGN;
        "Function::run": lua.global::<Function>("Add")?.run(lua, (1, 2)) => DONE;
        "Function::run: foreign argument":
            lua.global::<Function>("Add")?.run(lua, (1, foreign::<Table>("return {}"))) => FOREIGN;
    }
}

pub fn tables() -> Vec<Operation> {
    host! { |lua, s|
        "create_table": lua.create_table()?.len(lua) => Gives("0");
        "create_array": lua.create_array(["a", "b"])?.raw_len(lua) => Gives("2");
        "create_array: bad element": lua.create_array([1, u64::MAX]) => Fails(Conversion, "[2]");
        "create_map": lua.create_map([("k", 1)])?.get::<i32>(lua, "k") => Gives("1");
        "create_map: bad value": lua.create_map([("k", u64::MAX)])
            => Fails(Conversion, "out of range");
        "create_map: NaN key": lua.create_map([(f64::NAN, 1)]) => Fails(Runtime, "NaN");
        "Table::get": s.plain.get::<i32>(lua, 2) => Gives("20");
        "Table::get: by key": s.plain.get::<i32>(lua, &X) => Gives("1");
        "Table::get: by new string": s.plain.get::<Value>(lua, "never seen") => Gives("nil");
        "Table::get: wrong type": s.plain.get::<String>(lua, "x") => MISMATCH;
        "Table::get: raises": s.hostile.get::<Value>(lua, "x") => FAILED;
        "Table::get: foreign": foreign::<Table>("return {}").get::<Value>(lua, 1) => FOREIGN;
        "Table::get: bad key": s.plain.get::<Value>(lua, u64::MAX)
            => Fails(Conversion, "out of range");
        "Table::raw_get": s.hostile.raw_get::<Value>(lua, "x") => Gives("nil");
        "Table::raw_get: wrong type": s.plain.raw_get::<Table>(lua, 1) => MISMATCH;
        "Table::set": {
            let t = lua.create_table()?;
            t.set(lua, &X, "v")?;
            t.get::<String>(lua, "x")
        } => Gives("\"v\"");
        "Table::set: raises": s.hostile.set(lua, "x", 1) => FAILED;
        "Table::set: nil key": s.plain.set(lua, Value::Nil, 1) => Fails(Runtime, "nil");
        "Table::set: bad value": s.plain.set(lua, "x", u64::MAX)
            => Fails(Conversion, "out of range");
        "Table::raw_set": {
            let t = lua.create_table()?;
            t.raw_set(lua, 1.5, 2)?;
            t.raw_get::<i32>(lua, 1.5)
        } => Gives("2");
        "Table::raw_set: NaN key": s.plain.raw_set(lua, f64::NAN, 1) => Fails(Runtime, "NaN");
        "Table::append": {
            let t = lua.create_array([1])?;
            t.append(lua, "b")?;
            t.len(lua)
        } => Gives("2");
        "Table::append: bad value": s.plain.append(lua, u64::MAX)
            => Fails(Conversion, "out of range");
        "Table::len": s.plain.len(lua) => Gives("2");
        "Table::len: raises": s.hostile.len(lua) => FAILED;
        "Table::len: not a length":
            lua.eval::<Table>("return setmetatable({}, { __len = type })")?.len(lua) => MISMATCH;
        "Table::raw_len": s.hostile.raw_len(lua) => Gives("0");
        "Table::raw_len: foreign": foreign::<Table>("return {}").raw_len(lua) => FOREIGN;
        "Table::metatable": s.hostile.metatable(lua).map(|it| it.is_some()) => Gives("true");
        "Table::metatable: none": s.plain.metatable(lua) => Gives("None");
        "Table::set_metatable": {
            let t = lua.create_table()?;
            t.set_metatable(lua, Some(&s.plain))?;
            Ok(t.metatable(lua)? == Some(s.plain.clone()))
        } => Gives("true");
        "Table::set_metatable: none": s.plain.set_metatable(lua, None) => DONE;
        "Table::set_metatable: foreign": s.plain.set_metatable(lua, Some(&foreign("return {}")))
            => FOREIGN;
        "Table::pairs":
            s.plain.pairs::<Value, Value>(lua).collect::<Result<Vec<_>>>().map(|it| it.len())
            => Gives("6");
        "Table::pairs: abandoned": s.plain.pairs::<i32, i32>(lua).next().transpose()
            => Gives("Some((1, 10))");
        "Table::pairs: wrong type": s.plain.pairs::<i32, i32>(lua).collect::<Result<Vec<_>>>()
            => MISMATCH;
        "Table::pairs: foreign":
            foreign::<Table>("return {}").pairs::<Value, Value>(lua).next().transpose() => FOREIGN;
        "Table::for_each":
            s.plain.for_each(lua, |lua, key: Value, _: Value| lua.display(key).map(drop)) => DONE;
        "Table::for_each: visitor fails":
            s.plain.for_each(lua, |lua, _: Value, _: Value| lua.run("Fail", ())) => FAILED;
        "Table::for_each: visitor panics":
            s.plain.for_each(lua, |lua, _: Value, _: Value| lua.run("Panic", ())) => Panics;
        "Table::for_each: wrong type": s.plain.for_each(lua, |_, _: String, _: Value| Ok(()))
            => MISMATCH;
        "Table::call": s.plain.call::<i32>(lua, "add", (1, 2)) => Gives("3");
        "Table::call: missing": s.plain.call::<()>(lua, "nope", ()) => Fails(Unknown, "nope");
        "Table::call: raises": s.plain.call::<()>(lua, "fail", ()) => FAILED;
        "Table::call_method": s.plain.call_method::<i32>(lua, "get", 1) => Gives("10");
        "Table::call_method: wrong result": s.plain.call_method::<String>(lua, "get", 1)
            => MISMATCH;
    }
}

pub fn conversions() -> Vec<Operation> {
    host! { |lua, s|
        "create_string": {
            let text = lua.create_string("héllo")?;
            text.to_str(lua).map(str::len)
        } => Gives("6");
        "LuaString::as_bytes": {
            let text = lua.create_string(b"\xff\0")?;
            text.as_bytes(lua).map(<[u8]>::to_vec)
        } => Gives("[255, 0]");
        "LuaString::as_bytes: foreign": foreign::<LuaString>("return 'a'").as_bytes(lua).map(drop)
            => FOREIGN;
        "LuaString::to_str: not text": {
            let text = lua.create_string(b"\xff")?;
            text.to_str(lua).map(drop)
        } => Fails(Conversion, "UTF-8");
        "convert: integer": lua.convert::<u8>(3.0) => Gives("3");
        "convert: fraction": lua.convert::<u8>(3.5) => Fails(Conversion, "fraction");
        "convert: out of range": lua.convert::<u8>(256) => Fails(Conversion, "out of range");
        "convert: bytes": lua.convert::<Bytes>("ab").map(|it| it.0) => Gives("[97, 98]");
        "convert: char": lua.convert::<char>('é') => Gives("'é'");
        "convert: two chars": lua.convert::<char>("ab") => MISMATCH;
        "convert: shared string": lua.convert::<Rc<str>>(Box::<str>::from("ab")) => Gives("\"ab\"");
        "convert: path": lua.convert::<PathBuf>(Path::new("ab")) => Gives("\"ab\"");
        "convert: no path": lua.convert::<PathBuf>(1) => MISMATCH;
        "convert: C string": lua.convert::<CString>(c"ab") => Gives("\"ab\"");
        "convert: inner NUL": lua.convert::<CString>("a\0") => Fails(Conversion, "NUL");
        "borrowed path and C string":
            lua.create_function(|a: &Path, b: &CStr| (a.join(""), b.to_owned()))?.call::<(PathBuf, String)>(lua, ("", "b"))
            => Gives("(\"\", \"b\")");
        "borrowed C string: inner NUL": lua.create_function(|_: &CStr| ())?.run(lua, "a\0")
            => Fails(Conversion, "NUL");
        "convert: non-zero": lua.convert::<NonZero<u8>>(NonZero::<u32>::MIN) => Gives("1");
        "convert: zero": lua.convert::<NonZero<u8>>(0) => Fails(Conversion, "non-zero");
        "convert: wrapping": lua.convert::<i64>(Wrapping(u64::MAX)) => Gives("-1");
        "convert: no wrapping": lua.convert::<Wrapping<u64>>("a") => MISMATCH;
        "convert: duration": lua.convert::<Duration>(Duration::from_millis(1500)) => Gives("1.5s");
        "convert: negative duration": lua.convert::<Duration>(-1) => Fails(Conversion, "negative");
        "convert: tuples": lua.convert::<Vec<(u8, Option<u8>)>>([(1, None::<u8>)])
            => Gives("[(1, None)]");
        "convert: short tuple": lua.convert::<Vec<(Tracked, u8)>>([(true,)])
            => Fails(Conversion, "2 elements");
        "convert: bad part from Lua": lua.convert::<Vec<(Tracked, u8)>>([(true, 300)])
            => Fails(Conversion, "[1][2]");
        "convert: bad part to Lua": lua.convert::<Value>([(Tracked::new(), u64::MAX)])
            => Fails(Conversion, "[1][2]");
        "convert: null": lua.convert::<Option<Vec<u8>>>(Value::NULL) => Gives("None");
        "convert: light userdata":
            lua.convert::<LightUserdata>(LightUserdata(std::ptr::null_mut())).map(|it| it.0.is_null())
            => Gives("true");
        "convert: nested arrays": lua.convert::<Vec<Vec<i32>>>(vec![vec![1], vec![2, 3]])
            => Gives("[[1], [2, 3]]");
        "convert: bad nested element": lua.convert::<Vec<Vec<u8>>>(vec![vec![1], vec![2, 300]])
            => Fails(Conversion, "[2][2]");
        "convert: fixed array": lua.convert::<[i32; 2]>([1, 2]) => Gives("[1, 2]");
        "convert: wrong length": lua.convert::<[Tracked; 2]>([true; 3]) => MISMATCH;
        "convert: map": lua.convert::<BTreeMap<String, i32>>(BTreeMap::from([("a", 1)]))
            => Gives("{\"a\": 1}");
        "convert: bad map key": lua.convert::<BTreeMap<String, i32>>([10, 20]) => MISMATCH;
        "convert: set": lua.convert::<BTreeSet<i32>>(BTreeSet::from([2, 1])) => Gives("{1, 2}");
        "convert: struct": lua.convert::<Point>(Point::new(1, 2)).map(|it| it.y) => Gives("2");
        "convert: struct from table":
            lua.convert::<Point>(BTreeMap::from([("y", 2)])).map(|it| it.y) => Gives("2");
        "convert: unknown field": lua.convert::<Point>(BTreeMap::from([("z", 2)]))
            => Fails(Unknown, "unknown");
        "convert: enum": lua.convert::<Team>("Blue") => Gives("Blue");
        "convert: unknown entry": lua.convert::<Team>(7) => Fails(Unknown, "unknown");
        "convert: userdata": lua.convert::<Userdata>(s.actor).map(drop) => DONE;
        "equal": lua.equal(1, 1.0) => Gives("true");
        "equal: raises": lua.equal(&s.hostile, &s.plain) => FAILED;
        "display": lua.display(1.5) => Gives("\"1.5\"");
        "display: raises": lua.display(&s.hostile) => FAILED;
        "Debug": lua.eval::<Value>("return { 1, { 'a' } }") => Gives("{1, {\"a\"}}");
        "error_value": match lua.exec("error({ 7 })") {
            Err(error) if error.kind() == Runtime => lua.error_value(&error).and_then(|it| lua.convert::<Vec<i32>>(it)),
            other => other.map(|()| Vec::new()),
        } => Gives("[7]");
        "error_value: message": lua.error_value(&Error::host("why")) => Gives("\"why\"");
    }
}

fn thread(lua: &mut Lua, body: &str) -> Result<Thread> {
    let body = lua.global(body)?;
    lua.create_thread(&body)
}

pub fn threads() -> Vec<Operation> {
    host! { |lua, s|
        "create_thread": thread(lua, "Add")?.status(lua) => Gives("Suspended");
        "create_thread: foreign": lua.create_thread(&foreign("return print")) => FOREIGN;
        "Thread::resume": {
            let t = thread(lua, "Yield")?;
            Ok((t.resume::<i32>(lua, 1)?, t.resume::<i32>(lua, 5)?, t.status(lua)?))
        } => Gives("(Yielded(2), Returned(10), Finished)");
        "Thread::resume: many arguments":
            thread(lua, "select")?.resume::<i32>(lua, ("#", Variadic(vec![0; 300])))
            => Gives("Returned(300)");
        "Thread::resume: raises": thread(lua, "Fail")?.resume::<()>(lua, 1) => FAILED;
        "Thread::resume: panics": thread(lua, "Panic")?.resume::<()>(lua, 1) => Panics;
        "Thread::resume: bad argument": thread(lua, "Add")?.resume::<()>(lua, (1, u64::MAX))
            => Fails(Conversion, "out of range");
        "Thread::resume: wrong result": thread(lua, "Yield")?.resume::<String>(lua, 1) => MISMATCH;
        "Thread::resume: dead": {
            let t = thread(lua, "Add")?;
            t.close(lua)?;
            t.resume::<()>(lua, 1)
        } => Fails(Usage, "dead");
        "Thread::resume: running":
            lua.eval::<Thread>("return coroutine.running()")?.resume::<()>(lua, 1)
            => Fails(Usage, "running");
        "Thread::status: foreign": foreign::<Thread>("return coroutine.running()").status(lua)
            => FOREIGN;
        "Thread::close": {
            let t = thread(lua, "Yield")?;
            t.resume::<()>(lua, 1)?;
            t.close(lua)?;
            t.status(lua)
        } => Gives("Finished");
        "Thread::close: raises": {
            let t = thread(lua, "Closing")?;
            t.resume::<()>(lua, ())?;
            t.close(lua)
        } => FAILED;
        "Thread::close: running": lua.eval::<Thread>("return coroutine.running()")?.close(lua)
            => Fails(Usage, "running");
    }
}

unsafe extern "C-unwind" fn open_answer(state: *mut sys::lua_State) -> std::ffi::c_int {
    // SAFETY: a C function starts with free slots.
    unsafe { sys::lua_pushinteger(state, 42) };
    1
}

fn concat(lua: &mut Lua, args: impl IntoLuaMulti) -> Result<Value> {
    // SAFETY: the closure owns nothing, and uses only what the frame holds.
    unsafe { lua.with_raw(args, |state| sys::lua_concat(state, sys::lua_gettop(state))) }
}

fn run_failing_finalizer(lua: &mut Lua) -> Result<()> {
    // Lua puts a finalizer off while it cannot allocate a frame for it. Such a one is disarmed, or
    // the next run would report it too.
    let source = "Armed = true
        setmetatable({}, { __gc = function() if Armed then Armed = false Fail() end end })";
    let collected = lua.exec(source).and_then(|()| lua.collect_garbage());
    if lua.global::<Option<bool>>("Armed")? == Some(true) {
        lua.set_global("Armed", false)?;
        return collected.and(Err(Error::host("no memory to finalize")));
    }
    collected
}

pub fn state() -> Vec<Operation> {
    const INCREMENTAL: GcMode = GcMode::Incremental { pause: 0, step_multiplier: 0, step_size: 0 };
    host! { |lua, s|
        "collect_garbage": lua.collect_garbage() => DONE;
        "collect_garbage: finalizer raises": run_failing_finalizer(lua) => Reports("failed");
        "step_gc": lua.step_gc(1 << 20) => Gives("true");
        "set_gc_running": lua.set_gc_running(false).and(lua.set_gc_running(true)) => DONE;
        "set_gc_mode":
            lua.set_gc_mode(GcMode::Generational { minor_multiplier: 0, major_multiplier: 0 }).and(lua.set_gc_mode(INCREMENTAL))
            => DONE;
        "set_gc_mode: too large":
            lua.set_gc_mode(GcMode::Incremental { pause: 9999, step_multiplier: 0, step_size: 0 })
            => Fails(Usage, "pause");
        "set_memory_limit": {
            let limit = lua.used_memory() + 10_000;
            lua.set_memory_limit(Some(limit));
            let result = lua.call_method::<LuaString>("x", "rep", 1 << 24);
            lua.set_memory_limit(None);
            result
        } => Fails(Memory, "memory");
        "guard": {
            let mut lua = lua.guard();
            lua.push_to_stack("a")?;
            lua.read_from_stack::<String>(-1)
        } => Gives("\"a\"");
        "push_to_stack: bad value": lua.push_to_stack(vec![1, u64::MAX])
            => Fails(Conversion, "out of range");
        "read_from_stack: wrong type": lua.read_from_stack::<Vec<i32>>(-1) => MISMATCH;
        "read_from_stack: outside": lua.read_from_stack::<Value>(99) => Fails(Usage, "outside");
        "dump_stack": Ok(lua.dump_stack().lines().count() == lua.stack_height()) => Gives("true");
        "with_raw": concat(lua, ("a", 1)) => Gives("\"a1\"");
        "with_raw: raises": concat(lua, ("a", &s.plain)) => Fails(Runtime, "concatenate");
        "with_raw: bad argument": concat(lua, ("a", u64::MAX)) => Fails(Conversion, "out of range");
        "from_raw": {
            // SAFETY: the thread runs, and the old token rests while the new one is used.
            unsafe { Lua::from_raw(lua.as_raw()) }.call::<i32>("Add", (1, 2))
        } => Gives("3");
        "preload_c_module": {
            // SAFETY: the module only pushes an integer.
            unsafe { lua.preload_c_module("answer", Some(open_answer)) }?;
            lua.require("answer")
        } => Gives("42");
        "set_time_limit: not cancellable": lua.set_time_limit(Some(std::time::Duration::MAX))
            => Fails(Usage, "cancellable");
        "report_error": { lua.report_error(&Error::host("noted")); Ok(()) } => Reports("noted");
        "warn": { lua.warn("careful"); Ok(()) } => DONE;
        "set_data": {
            lua.set_data(1_u8);
            *lua.data_mut::<u8>()? += 1;
            Ok(lua.take_data::<u8>())
        } => Gives("Some(2)");
        "data: none": lua.data::<u16>().copied() => Fails(Usage, "u16");
        "lend": lua.lend(&mut 5_u16, |lua| lua.data::<u16>().copied()) => Gives("5");
        "lend: panics": lua.lend(&mut 5_u16, |lua| lua.run("Panic", ())) => Panics;
    }
}
