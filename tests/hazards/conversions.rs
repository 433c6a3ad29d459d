//! Conversions, typed calls and closures.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Debug;

use lua_bridge::{ErrorKind::*, *};

use crate::probes::Tracked;
use crate::support::*;

/// Checks that `value` and `source` convert into each other.
#[track_caller]
fn same<T: FromLua + IntoLua + Clone + PartialEq + Debug>(lua: &mut Lua, value: T, source: &str) {
    assert_eq!(lua.eval::<T>(format!("return {source}")).unwrap(), value);
    assert_eq!(format!("{:?}", lua.convert::<Value>(value).unwrap()), source);
}

#[track_caller]
fn refused<T: FromLua + Debug>(lua: &mut Lua, source: &str, part: &str) {
    fails(lua.eval::<T>(format!("return {source}")), Conversion, part);
}

#[test]
fn integers_take_exactly_their_range() -> Result<()> {
    let lua = &mut open()?;
    macro_rules! check {
        ($($ty:ty),*) => {$(
            for (edge, step) in [(<$ty>::MIN, -1), (<$ty>::MAX, 1)] {
                same(lua, edge, &edge.to_string());
                assert_eq!(lua.convert::<$ty>(f64::from(edge))?, edge);
                refused::<$ty>(lua, &format!("{edge} + {step}"), "out of range");
            }
            refused::<$ty>(lua, "'1'", concat!("expected ", stringify!($ty), ", got string"));
        )*};
    }
    check!(i8, i16, i32, u8, u16, u32);
    same(lua, i64::MAX, "9223372036854775807");
    same(lua, -5_i128, "-5");
    refused::<usize>(lua, "-1", "out of range");
    refused::<u64>(lua, "nil", "got nil");
    fails(lua.convert::<Value>(i128::MIN), Conversion, "out of range");
    Ok(())
}

#[test]
fn scalars_do_not_pass_for_each_other() -> Result<()> {
    let lua = &mut open()?;
    same(lua, 0.5_f32, "0.5");
    same(lua, 2.0_f64, "2.0");
    same(lua, true, "true");
    same(lua, String::from("é"), "\"é\"");
    same(lua, None::<i32>, "nil");
    same(lua, Some(false), "false");
    same(lua, Box::new(1), "1");
    assert_eq!(lua.eval::<(f64, bool)>("return 3, nil")?, (3.0, false));
    assert!(lua.eval::<f64>("return 0/0")?.is_nan());
    refused::<f64>(lua, "'1.5'", "got string");
    refused::<bool>(lua, "0", "got number");
    refused::<String>(lua, "1", "got number");
    refused::<Bytes>(lua, "1", "got number");
    refused::<Option<i32>>(lua, "false", "got boolean");
    refused::<Table>(lua, "print", "got function");
    refused::<Function>(lua, "{}", "got table");
    refused::<Thread>(lua, "print", "got function");
    refused::<Userdata>(lua, "{}", "got table");
    refused::<LightUserdata>(lua, "io.stdout", "expected");
    Ok(())
}

#[test]
fn collections_are_copied_raw_and_name_the_element_at_fault() -> Result<()> {
    let lua = &mut open()?;
    same(lua, vec![vec![1], vec![]], "{{1}, {}}");
    same(lua, VecDeque::from([1, 2]), "{1, 2}");
    same(lua, [1.5, 2.5], "{1.5, 2.5}");
    same(lua, HashMap::from([(String::from("k"), 1)]), "{k = 1}");
    same(lua, BTreeMap::from([(5, true)]), "{[5] = true}");
    same(lua, HashSet::from([7]), "{[7] = true}");
    same(lua, BTreeSet::from([String::from("v")]), "{v = true}");
    let masked = "return setmetatable({ 1 }, { __index = error, __len = error, __pairs = error })";
    assert_eq!(lua.eval::<Vec<i32>>(masked)?, [1]);
    assert_eq!(lua.eval::<HashMap<i32, i32>>(masked)?.len(), 1);
    refused::<Vec<i32>>(lua, "{ 1, 'x' }", "[2]");
    refused::<Vec<i32>>(lua, "'12'", "got string");
    refused::<[i32; 2]>(lua, "{ 1 }", "2");
    refused::<HashMap<String, Vec<Point>>>(lua, "{ k = { {}, { x = 0.5 } } }", "[2].x");
    Ok(())
}

#[derive(Clone, Debug, PartialEq)]
struct Percent(u8);

impl FromLua for Percent {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        let text: String = lua.convert(value)?;
        let number = text.strip_suffix('%').and_then(|digits| digits.parse().ok());
        number.map(Self).ok_or_else(|| Error::expected("a percentage", text))
    }
}

impl IntoLua for Percent {
    fn into_lua(self, lua: &mut Lua) -> Result<Value> {
        lua.convert(format!("{}%", self.0))
    }
}

#[test]
fn a_users_conversion_works_wherever_the_built_in_ones_do() -> Result<()> {
    let lua = &mut open()?;
    same(lua, vec![Percent(5)], "{\"5%\"}");
    lua.register("half", |all: Vec<Percent>| Percent(all[0].0 / 2))?;
    assert_eq!(lua.eval::<String>("return half { '50%' }")?, "25%");
    let error = fails(lua.exec("half { 'x' }"), Conversion, "[1]: expected a percentage, got x");
    assert!(error.to_string().starts_with("chunk:1: half: argument #1"), "{error}");
    Ok(())
}

#[test]
fn missing_values_are_nil_and_extra_ones_are_ignored() -> Result<()> {
    let mut env = open()?;
    env.register("pair", |a: i32, b: Option<i32>| (a, b))?;
    env.register("tail", |first: &str, rest: Variadic<Option<i32>>| (first.len(), rest))?;
    env.register("outs", |Out(a): Out<i32>, InOut(b): InOut<i32>| {
        (*a, *b) = (*b, *b + 1);
        true
    })?;
    assert_eq!(env.call::<(i32, Option<i32>, Value)>("pair", 1)?, (1, None, Value::Nil));
    assert_eq!(env.call::<i32>("pair", (1, 2, "extra"))?, 1);
    let (length, rest): (i32, Variadic<Option<i32>>) =
        env.eval("return tail('ab', nil, 3, nil)")?;
    assert_eq!((length, rest.0), (2, vec![None, Some(3), None]));
    assert_eq!(env.eval::<(bool, i32, i32)>("return outs(nil, 4)")?, (true, 4, 5));
    fails(env.exec("tail('', 1, 'x')"), Conversion, "argument #3");
    fails(env.eval::<(i32, i32)>("return 1"), Conversion, "#2");
    Ok(())
}

#[test]
fn a_closure_keeps_its_state_until_it_is_collected() -> Result<()> {
    let mut env = open()?;
    let (capture, mut total) = (Tracked::new(), 0);
    env.register("tally", move |n: i64| {
        _ = &capture;
        total += n;
        total
    })?;
    assert_eq!(env.eval::<i64>("tally(1) collectgarbage() return tally(2)")?, 3);
    assert_eq!(Tracked::live(), 1);
    env.exec("tally = nil collectgarbage()")?;
    assert_eq!(Tracked::live(), 0);
    Ok(())
}

#[test]
fn a_closure_with_the_token_may_be_re_entered() -> Result<()> {
    let mut env = open()?;
    env.register("factorial", |lua: &mut Lua, n: i64| {
        if n < 2 { Ok(1) } else { lua.call("factorial", n - 1).map(|rest: i64| n * rest) }
    })?;
    assert_eq!(env.call::<i64>("factorial", 20)?, (1..=20).product::<i64>());
    Ok(())
}

#[test]
fn debug_output_is_bounded_and_runs_no_script() -> Result<()> {
    let mut env = open()?;
    let mut show = |source: &str| env.eval::<Value>(source).map(|value| format!("{value:?}"));
    assert_eq!(show(r"return { 1, 2.0, ['a b'] = '\255' }")?, r#"{1, 2.0, ["a b"] = "\xff"}"#);
    assert_eq!(show("local t = {} t.t = t return t")?, "{t = {t = {t = {...}}}}");
    assert_eq!(show("return setmetatable({}, { __tostring = error, __pairs = error })")?, "{}");
    assert!(show("return { ('x'):rep(1000):byte(1, -1) }")?.ends_with("120, ...}"));
    assert!(show("return print")?.starts_with("function: 0x"));
    Ok(())
}
