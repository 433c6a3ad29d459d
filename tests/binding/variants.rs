//! `#[derive(FromLua, IntoLua)]` on newtypes, tuple structs and enums with data.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use lua_bridge::{
    Class, Env, ErrorKind, FromLua, Function, IntoLua, Lua, Obj, Reflect, Result, Serde, Table,
    Value,
};
use serde::Serialize;

use crate::env;
use crate::standard::{crosses, read, refusal};

/// Derives both sets of conversions, with the same options for each.
macro_rules! both {
    ($($(#[both($($option:tt)*)])? $kind:ident $name:ident { $($body:tt)* })*) => {$(
        #[derive(FromLua, IntoLua, Serialize, Clone, Debug, PartialEq)]
        $(#[lua($($option)*)] #[serde($($option)*)])?
        $kind $name { $($body)* }
    )*};
}

both! {
    struct Spot { x: i32 }

    enum Order {
        Halt,
        Wait(Option<u64>),
        Pair(i32, Option<i32>),
        Move { x: i32, speed: Option<f64> },
        #[lua(name = "go to", rename_all = "camelCase")]
        #[serde(rename = "go to", rename_all = "camelCase")]
        GoTo { far_spot: Spot },
    }

    #[both(tag = "kind", rename_all = "snake_case")]
    enum Event { HTTPError, Wave { enemies: Vec<u8> }, At(Spot), Scores(BTreeMap<String, u64>) }

    #[both(tag = "t", content = "c", rename_all = "kebab-case")]
    enum Message { KeepAlive, Hit(Option<u64>), Pair(u8, u8), Say { text: String } }

    #[both(untagged)]
    enum Loose { Flag(bool), Count(u8), Name(String), Pair(u8, u8), Spot { x: i32 }, Nothing }
}

#[derive(FromLua, IntoLua, Serialize, Clone, Debug, PartialEq)]
struct Id(u32);

impl Reflect for Id {}

#[derive(FromLua, IntoLua, Serialize, Clone, Debug, PartialEq)]
struct Span(u8, Option<u8>);

#[derive(FromLua, IntoLua, Serialize, Clone, Debug, PartialEq)]
struct Boxed(Box<Loose>);

/// Checks that the derive and serde both make exactly `expression`, alone and as an element, and
/// that the derive reads it back.
#[track_caller]
fn spelled<T>(value: T, expression: &str)
where
    T: FromLua + IntoLua + Serialize + Clone + PartialEq + Debug,
{
    let mut env = env();
    let equal: Function = env
        .eval(
            "local function equal(a, b)
               if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
               for key, value in pairs(a) do if not equal(value, b[key]) then return false end end
               for key in pairs(b) do if a[key] == nil then return false end end
               return true
             end
             return equal",
        )
        .unwrap();
    env.set_global("null", Value::NULL).unwrap();
    let wanted: Value = env.eval(format!("return {expression}")).unwrap();
    assert!(equal.call::<bool>(&mut env, (value.clone(), &wanted)).unwrap(), "the derive");
    assert!(equal.call::<bool>(&mut env, (Serde(&value), &wanted)).unwrap(), "serde");
    assert_eq!(env.convert::<T>(wanted).unwrap(), value);
    let all = vec![value];
    assert!(equal.call::<bool>(&mut env, (all.clone(), Serde(&all))).unwrap(), "as an element");
    assert_eq!(env.convert::<Vec<T>>(all.clone()).unwrap(), all);
}

#[test]
fn a_newtype_is_its_content_and_a_tuple_struct_an_array() {
    spelled(Id(7), "7");
    spelled(Span(1, None), "{ 1, null }");
    crosses(Id(7), "v == 7");
    assert_eq!(read::<Span>("{ 1 }").unwrap(), Span(1, None));
    assert_eq!(refusal::<Vec<Id>>("{ 'a' }"), "[1]: expected u32, got string");
    assert_eq!(refusal::<Span>("{ 1, 2, 3 }"), "expected 2 elements, got 3");
}

#[test]
fn a_newtype_can_be_a_property_and_hold_a_handle() -> Result<()> {
    #[derive(Class)]
    #[lua(name = "VariantsBadge")]
    struct Badge {
        id: Id,
    }
    #[derive(IntoLua)]
    struct Worn(Obj<Badge>);
    let mut env = env();
    let badge = env.spawn(Badge { id: Id(1) })?;
    env.set_global("badge", Worn(badge))?;
    env.exec("badge.id = badge.id + 1")?;
    assert_eq!(env.get(badge)?.id, Id(2));
    env.destroy(badge)?;
    assert_eq!(env.convert::<Value>(Some(Worn(badge)))?, Value::Nil);
    Ok(())
}

#[test]
fn the_tag_is_outside_by_default() {
    spelled(Order::Halt, "'Halt'");
    spelled(Order::Wait(Some(2)), "{ Wait = 2 }");
    spelled(Order::Wait(None), "{ Wait = null }");
    spelled(Order::Pair(1, Some(2)), "{ Pair = { 1, 2 } }");
    spelled(Order::Pair(1, None), "{ Pair = { 1, null } }");
    spelled(Order::Move { x: 1, speed: None }, "{ Move = { x = 1 } }");
    spelled(Order::GoTo { far_spot: Spot { x: 1 } }, "{ ['go to'] = { farSpot = { x = 1 } } }");
    assert_eq!(read::<Order>("{ Halt = null }").unwrap(), Order::Halt);
}

#[test]
fn the_tag_can_be_among_the_fields() {
    spelled(Event::HTTPError, "{ kind = 'h_t_t_p_error' }");
    spelled(Event::Wave { enemies: vec![] }, "{ kind = 'wave', enemies = {} }");
    spelled(Event::At(Spot { x: 1 }), "{ kind = 'at', x = 1 }");
    spelled(Event::Scores([("a".into(), 1)].into()), "{ kind = 'scores', a = 1 }");
}

#[test]
fn the_tag_can_be_beside_the_content() {
    spelled(Message::KeepAlive, "{ t = 'keep-alive' }");
    spelled(Message::Hit(Some(3)), "{ t = 'hit', c = 3 }");
    spelled(Message::Hit(None), "{ t = 'hit' }");
    spelled(Message::Pair(1, 2), "{ t = 'pair', c = { 1, 2 } }");
    spelled(Message::Say { text: "hi".into() }, "{ t = 'say', c = { text = 'hi' } }");
}

#[test]
fn with_no_tag_the_first_variant_that_fits_is_taken() {
    spelled(Loose::Flag(false), "false");
    spelled(Loose::Count(1), "1");
    spelled(Loose::Name("1".into()), "'1'");
    spelled(Loose::Pair(1, 2), "{ 1, 2 }");
    spelled(Loose::Spot { x: 1 }, "{ x = 1 }");
    spelled(Loose::Nothing, "nil");
    spelled(Boxed(Box::new(Loose::Nothing)), "nil");
}

#[test]
fn errors_give_the_path_and_list_the_variants() {
    let order = "a variant of Order (Halt, Wait, Pair, Move, go to)";
    let unknown = read::<Vec<Order>>("{ 'Dance' }").unwrap_err();
    assert_eq!(unknown.to_string(), format!("[1]: unknown variant 'Dance'; expected {order}"));
    assert_eq!(unknown.kind(), ErrorKind::Unknown);
    for (data, got) in [
        ("1", "number"),
        ("{}", "an empty table"),
        ("{ Wait = 1, Halt = 1 }", "a table with several keys"),
        ("{ 'Halt' }", "a table whose key is no string"),
    ] {
        let form = "as \"Name\" or { Name = value }";
        assert_eq!(refusal::<Order>(data), format!("expected {order}, {form}, got {got}"));
    }
    assert!(refusal::<Order>("('x'):rep(1 << 20)").len() < 200);
    assert_eq!(refusal::<Order>("{ Move = { x = 'a' } }"), "Move.x: expected i32, got string");
    assert_eq!(refusal::<Order>("{ Pair = { 1, {} } }"), "Pair[2]: expected i32, got table");
    assert_eq!(refusal::<Order>("{ Halt = 1 }"), "Halt: expected nil or null, got number");
    assert_eq!(refusal::<Order>("'Move'"), "Move: expected a table for Move, got nil");

    let event = "a variant of Event (h_t_t_p_error, wave, at, scores)";
    assert_eq!(refusal::<Event>("{}"), format!("kind: expected {event}, got nil"));
    assert_eq!(
        refusal::<Event>("1"),
        format!("expected a table whose 'kind' is {event}, got number")
    );
    assert_eq!(refusal::<Event>("{ kind = 'wave' }"), "enemies: expected array, got nil");
    assert_eq!(refusal::<Message>("{ t = 'say', c = {} }"), "c.text: expected string, got nil");
    assert!(refusal::<Message>("{ t = 'keep-alive', c = 1 }").starts_with("c: expected nil"));

    let loose = refusal::<Vec<Loose>>("{ { x = 'a' } }");
    assert!(loose.starts_with("[1]: no variant of Loose fits: Flag (expected bool, got table), "));
    assert!(loose.contains("Spot (x: expected i32, got string)"), "{loose}");

    let mut env = env();
    let error = env.convert::<Value>([Order::Wait(Some(u64::MAX))]).unwrap_err();
    assert!(error.to_string().starts_with("[1].Wait: "), "{error}");
}

#[test]
fn a_tag_never_changes_or_hides_a_scripts_data() -> Result<()> {
    #[derive(IntoLua)]
    #[lua(tag = "kind")]
    enum Any {
        Any(Value),
    }
    let mut env = env();
    let own: Table = env.eval("return { x = 1 }")?;
    let tagged: Table = env.convert(Any::Any(Value::Table(own.clone())))?;
    assert_eq!(
        (tagged.get(&mut env, "kind")?, tagged.get(&mut env, "x")?),
        (String::from("Any"), 1)
    );
    assert_eq!(own.get::<Value>(&mut env, "kind")?, Value::Nil);
    for (data, got) in
        [("1", "number"), ("{ kind = 1 }", "that key"), ("setmetatable({}, {})", "metatable")]
    {
        let content = env.eval(format!("return {data}"))?;
        let message = env.convert::<Value>(Any::Any(content)).unwrap_err().to_string();
        assert!(
            message.starts_with("variant Any: expected a plain table") && message.contains(got)
        );
    }
    Ok(())
}

#[test]
fn variants_hold_handles_defaults_and_skipped_fields() -> Result<()> {
    #[derive(FromLua, IntoLua, Debug, PartialEq)]
    enum Step {
        Maybe(Option<Value>),
        Run {
            action: Function,
            #[lua(default = 2)]
            times: u8,
            #[lua(skip)]
            done: u8,
        },
    }
    let mut env = env();
    let action = env.global("print")?;
    let step: Step = env.eval("return { Run = { action = print, done = 1 } }")?;
    assert_eq!(env.convert::<Step>(step)?, Step::Run { action, times: 2, done: 0 });
    assert_eq!(env.convert::<Step>(Step::Maybe(None))?, Step::Maybe(None));
    Ok(())
}

#[derive(FromLua, IntoLua, Debug)]
enum Sum {
    One,
    Add(Box<(Self, Self)>),
}

#[test]
fn recursion_ends_at_the_nesting_limit() {
    #[derive(FromLua, Debug)]
    struct Endless(#[allow(dead_code)] Option<Box<Self>>);
    #[derive(FromLua, Debug)]
    #[lua(untagged)]
    #[allow(dead_code)]
    enum Circular {
        A(Box<Self>),
        B(Box<Self>),
    }
    let cycle = "(function() local t = {} t.Add = { t, t } return t end)()";
    assert_eq!(read::<Sum>(cycle).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(read::<Endless>("1").unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(read::<Circular>("{}").unwrap_err().kind(), ErrorKind::Limit);
    let deep = (0..300).fold(Sum::One, |sum, _| Sum::Add(Box::new((sum, Sum::One))));
    assert_eq!(env().convert::<Value>(deep).unwrap_err().kind(), ErrorKind::Limit);
}

thread_local!(static READS: Cell<usize> = const { Cell::new(0) });

/// Counts how often it is read, and fails the test before exponential work would hang it.
#[derive(Debug)]
struct Counted;

impl FromLua for Counted {
    fn from_lua(_: Value, _: &mut Lua) -> Result<Self> {
        READS.set(READS.get() + 1);
        assert!(READS.get() < 10_000);
        Ok(Self)
    }
}

/// Each variant reads all that is below it before it can fail.
#[derive(FromLua, Debug)]
#[lua(untagged)]
#[allow(dead_code)]
enum Chain {
    A { count: Counted, next: Option<Box<Chain>>, tagged: Option<Box<Link>>, a: u8 },
    B { count: Counted, next: Option<Box<Chain>>, tagged: Option<Box<Link>>, b: u8 },
}

#[derive(FromLua, Debug)]
#[lua(tag = "kind")]
#[allow(dead_code)]
enum Link {
    Link(Chain),
}

#[test]
fn an_untagged_enum_takes_no_exponential_time() {
    for key in ["next", "tagged"] {
        let chain = |last| {
            READS.set(0);
            read::<Chain>(&format!(
                "(function() local t = {{ kind = 'Link', b = {last} }}
                   for _ = 1, 50 do t = {{ kind = 'Link', {key} = t, b = 1 }} end return t end)()"
            ))
        };
        assert!(matches!(chain("1"), Ok(Chain::B { .. })));
        let message = chain("'x'").unwrap_err().to_string();
        assert!(
            message.contains("b: expected u8, got string") && message.len() < 1000,
            "{message}"
        );
    }
}

#[test]
fn an_untagged_enum_forgets_what_it_found_in_an_earlier_call() -> Result<()> {
    let mut env = env();
    assert!(env.eval::<Chain>("t = { next = {}, a = 1 } return t").is_err());
    assert!(matches!(env.eval("t.next.b = 1 return t")?, Chain::A { .. }));
    Ok(())
}

#[derive(FromLua, Debug)]
#[lua(untagged)]
#[allow(dead_code)]
enum Tree {
    Branch(Vec<Tree>),
    Anything(Value),
}

#[test]
fn an_untagged_enum_lets_limits_through() -> Result<()> {
    let doubling = "local t = {} for _ = 1, 60 do t = { t, t } end";
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    let error = env.eval::<Tree>(format!("{doubling} return t")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Memory);

    let mut env = Env::builder().time_limit(Duration::from_millis(20)).build()?;
    env.register("take", |_: Tree| ())?;
    assert_eq!(env.exec(format!("{doubling} take(t)")).unwrap_err().kind(), ErrorKind::TimeLimit);
    Ok(())
}

#[test]
fn the_copies_of_a_variant_that_failed_no_longer_count() -> Result<()> {
    #[derive(FromLua)]
    #[lua(untagged)]
    #[allow(dead_code)]
    enum Large {
        A(String, bool),
        B(String, String),
        C(String, u8),
    }
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    assert!(matches!(env.eval("return { ('x'):rep(300000), 1 }")?, Large::C(..)));
    Ok(())
}
