//! `Serde<T>`, both ways.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::rc::Rc;

use lua_bridge::{Env, ErrorKind, Serde, Value};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value as Json, json};

#[derive(Serialize, Deserialize, Debug, PartialEq)]
#[serde(deny_unknown_fields)]
struct Enemy {
    hp: u8,
    name: Option<String>,
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Level {
    enemies: Vec<Enemy>,
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
enum Order {
    Halt,
    Wait(Option<u64>),
    Move(i32, i32),
    Say { text: String },
}

fn env() -> Env {
    let mut env = Env::new().unwrap();
    let library = env.create_serde_library().unwrap();
    env.set_global("serde", library).unwrap();
    env
}

/// Checks what a script sees of a value as `v`, and that it comes back the same.
#[track_caller]
fn crosses<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T, seen: &str) {
    let mut env = env();
    env.set_global("v", Serde(&value)).unwrap();
    assert!(env.eval::<bool>(format!("return {seen}")).unwrap(), "{seen}");
    assert_eq!(env.global::<Serde<T>>("v").unwrap().0, value);
    assert_eq!(env.stack_height(), 0);
}

fn read<T: DeserializeOwned>(source: &str) -> lua_bridge::Result<T> {
    let mut env = env();
    let value: Value = env.eval(source.to_owned()).unwrap();
    let outcome = env.convert::<Serde<T>>(value);
    assert_eq!(env.stack_height(), 0);
    outcome.map(|it| it.0)
}

fn refusal<T: DeserializeOwned + Debug>(data: &str) -> String {
    read::<T>(&format!("return {data}")).unwrap_err().to_string()
}

fn write_error(value: impl Serialize) -> lua_bridge::Error {
    let mut env = env();
    let error = env.convert::<Value>(Serde(value)).unwrap_err();
    assert_eq!(env.stack_height(), 0);
    error
}

#[test]
fn scalars_and_collections_cross() {
    crosses(i64::MIN, "v == math.mininteger");
    crosses(2.0_f64, "math.type(v) == 'float'");
    crosses(('é', String::from("a\0b"), true), "v[1] == 'é' and v[2] == 'a\\0b' and v[3]");
    crosses(c"\xff".to_owned(), "v == '\\255'");
    crosses(BTreeMap::from([(2, 1_u128), (7, 0)]), "v[2] == 1 and v[7] == 0");
    crosses(Level { enemies: vec![Enemy { hp: 3, name: None }] }, "v.enemies[1].hp == 3");
}

#[test]
fn nothing_is_nil_unless_that_would_lose_it() {
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    struct Wrapped(Option<u8>);
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    struct Fields {
        unit: (),
        wrapped: Wrapped,
    }
    crosses(None::<u8>, "v == nil");
    crosses((), "v == nil");
    crosses(Enemy { hp: 1, name: None }, "v.name == nil");
    crosses(Fields { unit: (), wrapped: Wrapped(None) }, "v.unit == serde.null");
    crosses(vec![None, Some(1), None], "#v == 3 and v[3] == serde.null");
    crosses(BTreeMap::from([('k', None::<u8>)]), "v.k == serde.null");
    assert_eq!(read::<Vec<Option<u8>>>("return { nil, 2 }").unwrap(), [None, Some(2)]);
}

#[test]
fn an_empty_array_stays_an_array() {
    crosses(json!({ "a": [], "m": {} }), "#v.a == 0 and getmetatable(v.a) == nil");
    let data = "return { a = serde.array {}, m = {} }";
    assert_eq!(read::<Json>(data).unwrap(), json!({ "a": [], "m": {} }));
    assert_eq!(read::<Level>("return { enemies = {} }").unwrap().enemies, []);

    let mut env = env();
    env.set_global("v", Serde([1])).unwrap();
    assert_eq!(env.eval::<Serde<Json>>("v[1] = nil return v").unwrap().0, json!([]));
}

#[test]
fn marking_an_array_does_not_keep_it_alive() {
    let mut env = env();
    env.set_global("v", Serde([1])).unwrap();
    let freed = "local weak = setmetatable({ v }, { __mode = 'v' })
                 v = nil collectgarbage() return weak[1] == nil";
    assert!(env.eval::<bool>(freed).unwrap());
}

#[test]
fn enums_cross_in_every_representation() {
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    #[serde(tag = "kind")]
    enum Internal {
        Path { points: Vec<u8> },
    }
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    #[serde(tag = "t", content = "c")]
    enum Adjacent {
        Hit(u8),
    }
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    #[serde(untagged)]
    enum Untagged {
        Count(u8),
        Name(String),
    }
    crosses(Order::Halt, "v == 'Halt'");
    crosses(Order::Wait(None), "v.Wait == serde.null");
    crosses(Order::Move(1, 2), "v.Move[2] == 2");
    crosses(Order::Say { text: "hi".into() }, "v.Say.text == 'hi'");
    crosses(Internal::Path { points: vec![] }, "v.kind == 'Path'");
    crosses(Adjacent::Hit(3), "v.t == 'Hit' and v.c == 3");
    crosses([Untagged::Name("1".into()), Untagged::Count(1)], "v[1] == '1' and v[2] == 1");
}

#[test]
fn errors_give_the_path() {
    let third =
        |enemy| refusal::<Level>(&format!("{{ enemies = {{ {{hp=1}}, {{hp=2}}, {enemy} }} }}"));
    assert_eq!(third("{ hp = '3' }"), "enemies[3].hp: expected u8, got string");
    assert_eq!(third("{}"), "enemies[3].hp: the field is missing");
    assert_eq!(third("{ hp = 1, mp = 1 }"), "enemies[3]: unknown field 'mp'");
    assert_eq!(third("serde.null"), "enemies[3]: expected struct Enemy, got null");
    assert!(third("{ hp = 256 }").contains("out of range"));
    assert!(third("{ hp = 1.5 }").contains("fraction"));
    assert!(third("{ hp = 1, name = '\\255' }").contains("UTF-8"));
    assert!(third("{ 5 }").starts_with("enemies[3][1]: key: expected"));
    assert_eq!(
        refusal::<BTreeMap<String, u8>>("{ a = true }"),
        "[\"a\"]: expected u8, got boolean"
    );
    assert_eq!(refusal::<Order>("{ Move = { 1, {} } }"), "Move[2]: expected i32, got table");
    assert!(refusal::<Json>("{ a = { print } }").starts_with("a[1]: expected"));

    let error = write_error(BTreeMap::from([("a", [Order::Wait(Some(u64::MAX))])]));
    assert!(error.to_string().starts_with("[\"a\"][1].Wait: "), "{error}");
}

#[test]
fn data_of_the_wrong_form_is_refused() {
    assert_eq!(refusal::<Order>("'Dance'"), "unknown variant 'Dance'");
    assert!(refusal::<Order>("{}").contains("an empty table"));
    assert!(refusal::<Order>("{ Wait = 1, Halt = 1 }").contains("several keys"));
    assert!(refusal::<Order>("{ 'Halt' }").contains("expected"));
    assert_eq!(refusal::<(u8, u8)>("{ 1, 2, 3 }"), "expected 2 elements, got 3");
    assert!(refusal::<(u8, u8)>("{ 1 }").contains("got 1 elements"));
    assert!(refusal::<Vec<u8>>("{ 1, n = 1 }").contains("expected array"));
    assert!(refusal::<Vec<Option<u8>>>("{ [1 << 40] = 1 }").contains("gaps"));
    assert!(refusal::<BTreeMap<String, u8>>("{ 10, 20 }").starts_with("[1]: key: expected"));
}

#[test]
fn cycles_and_depth_are_refused_but_sharing_is_not() {
    #[derive(Deserialize, Debug)]
    struct Endless(#[allow(dead_code)] Option<Box<Endless>>);
    struct Ring(RefCell<Option<Rc<Ring>>>);
    impl Serialize for Ring {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.0.borrow().as_deref().serialize(serializer)
        }
    }
    for source in [
        "local t = {} t.t = t return t",
        "local t = {} for _ = 1, 100000 do t = { t } end return t",
    ] {
        assert_eq!(read::<Json>(source).unwrap_err().kind(), ErrorKind::Limit);
    }
    assert_eq!(read::<Endless>("return 1").unwrap_err().kind(), ErrorKind::Limit);
    let shared = read::<Json>("local x = { 1 } return { a = x, b = x }").unwrap();
    assert_eq!(shared, json!({ "a": [1], "b": [1] }));

    let ring = Rc::new(Ring(RefCell::new(None)));
    ring.0.replace(Some(ring.clone()));
    assert_eq!(write_error(&*ring).kind(), ErrorKind::Limit);
    ring.0.take();
}

#[test]
fn ignored_fields_may_hold_anything() {
    let level = read::<Level>("local t = { enemies = {}, f = print } t.t = t return t");
    assert_eq!(level.unwrap().enemies, []);
}

#[test]
fn tables_are_read_raw() {
    let data = "setmetatable({}, { __index = { hp = 1 }, __pairs = error })";
    assert_eq!(refusal::<Enemy>(data), "hp: the field is missing");
}

#[test]
fn it_is_a_parameter_a_result_and_a_property() {
    #[derive(lua_bridge::Class)]
    struct Save {
        data: Serde<Json>,
        scores: Vec<i32>,
    }
    let mut env = env();
    env.register("Count", |level: Serde<Level>| Serde(Order::Move(level.enemies.len() as i32, 0)))
        .unwrap();
    assert_eq!(env.eval::<i32>("return Count({ enemies = { { hp = 1 } } }).Move[1]").unwrap(), 1);
    let error = env.exec("Count({ enemies = { {} } })").unwrap_err().to_string();
    assert!(error.contains("Count: argument #1: enemies[1].hp"), "{error}");

    let save = env.spawn(Save { data: Serde(Json::Null), scores: vec![4, 5] }).unwrap();
    env.set_global("save", save).unwrap();
    env.exec("save.data = { best = save.scores }").unwrap();
    assert_eq!(env.get(save).unwrap().data.0, json!({ "best": [4, 5] }));
}

#[test]
fn a_serialize_that_breaks_the_rules_does_no_harm() {
    struct Careless;
    impl Serialize for Careless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut all = serializer.serialize_seq(Some(usize::MAX))?;
            assert!(all.serialize_element(&[[u64::MAX]]).is_err());
            all.serialize_element(&Disorderly)?;
            all.end()
        }
    }
    struct Disorderly;
    impl Serialize for Disorderly {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut map = serializer.serialize_map(None)?;
            assert!(map.serialize_value(&1).is_err() && map.serialize_key(&f64::NAN).is_err());
            map.serialize_key("dropped")?;
            map.serialize_entry("kept", &1)?;
            map.serialize_key("dangling")?;
            map.end()
        }
    }
    assert_eq!(env().convert::<Serde<Json>>(Serde(Careless)).unwrap().0, json!([{ "kept": 1 }]));
}

#[test]
fn running_out_of_memory_is_an_error() {
    let mut env = Env::builder().memory_limit(1 << 18).build().unwrap();
    let error = env.convert::<Value>(Serde(vec![[1, 2]; 20_000])).unwrap_err();
    assert_eq!((error.kind(), env.stack_height()), (ErrorKind::Memory, 0));
    assert_eq!(env.convert::<Vec<u8>>(Serde([1, 2])).unwrap(), [1, 2]);
}

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<f64>().prop_map(Json::from),
        any::<String>().prop_map(Json::from),
    ];
    leaf.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Json::from),
            prop::collection::vec((any::<String>(), inner), 0..5).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_json_comes_back_the_same(value in any_json()) {
        prop_assert_eq!(env().convert::<Serde<Json>>(Serde(&value)).unwrap().0, value);
    }
}

#[test]
fn a_small_table_cannot_stand_for_more_than_the_limits_allow() -> lua_bridge::Result<()> {
    let doubling = "local t = {} for _ = 1, 60 do t = { t, t } end return t";
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    for source in [
        doubling,
        "local t = {} for _ = 1, 60 do t = { a = t, b = t } end return t",
        "local s, t = ('x'):rep(1 << 16), {} for i = 1, 100 do t[i] = s end return t",
    ] {
        assert_eq!(env.eval::<Serde<Json>>(source).unwrap_err().kind(), ErrorKind::Memory);
    }
    assert_eq!(env.eval::<Serde<Json>>("return { { 1 } }")?.0, json!([[1]]));

    let mut env = Env::builder().time_limit(std::time::Duration::from_millis(20)).build()?;
    env.register("take", |_: Serde<Json>| ())?;
    let error = env.exec(format!("take((function() {doubling} end)())")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimeLimit);
    Ok(())
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
#[serde(tag = "kind")]
enum Tagged {
    Leaf { slots: BTreeMap<u8, bool> },
    Branch { child: Box<Tagged> },
}

#[test]
fn a_map_with_the_keys_of_an_array_comes_back_as_a_map() {
    let mut env = env();
    let leaf = Tagged::Leaf { slots: [(1, true), (2, false)].into() };
    env.set_global("leaf", Serde(&leaf)).unwrap();
    assert_eq!(env.global::<Serde<Tagged>>("leaf").unwrap().0, leaf);
}

#[test]
fn a_deep_tagged_tree_fits_a_small_thread() {
    let read = || {
        let tree = "local t = { kind = 'Leaf', slots = {} }
            for _ = 1, 190 do t = { kind = 'Branch', child = t } end return t";
        assert!(matches!(env().eval(tree), Ok(Serde(Tagged::Branch { .. }))));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(read).unwrap().join().unwrap();
}

#[test]
fn json_spells_out_keys_that_are_numbers() {
    let json = |data| read::<Json>(&format!("return {data}")).unwrap();
    assert_eq!(json("{ 10, size = 2 }"), json!({ "1": 10, "size": 2 }));
    assert_eq!(
        json("{ [1001] = { [-1] = 1, [0.5] = 2 } }"),
        json!({ "1001": { "-1": 1, "0.5": 2 } })
    );
    assert_eq!(refusal::<Json>("{ 1, ['1'] = 2 }"), "[1]: key: the table has both 1 and \"1\"");
    assert_eq!(refusal::<Json>("{ [true] = 1 }"), "[true]: key: expected string, got boolean");
}

#[test]
fn a_null_passes_as_none() -> lua_bridge::Result<()> {
    let mut env = env();
    env.set_global("user", Serde(json!({ "name": null })))?;
    env.register("greet", |name: Option<String>| name.unwrap_or("stranger".into()))?;
    assert_eq!(env.eval::<String>("return greet(user.name)")?, "stranger");
    assert_eq!(env.eval::<Option<Serde<Json>>>("return user.name")?, Some(Serde(Json::Null)));
    Ok(())
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
#[serde(tag = "kind")]
enum Event {
    Wave { enemies: Vec<u8> },
    Loot { items: BTreeMap<String, u8> },
}

#[test]
fn an_option_reads_empty_tables_as_arrays() -> lua_bridge::Result<()> {
    let mut env = env();
    let (wave, loot) =
        ("return { kind = 'Wave', enemies = {} }", "return { kind = 'Loot', items = {} }");
    let error = env.eval::<Serde<Event>>(wave).unwrap_err().to_string();
    assert!(
        error.contains("got map") && error.contains("set_empty_tables_as_arrays(true)"),
        "{error}"
    );
    assert!(refusal::<Event>("{ kind = 'Wave', enemies = { a = 1 } }").ends_with("got map"));

    env.set_empty_tables_as_arrays(true);
    assert_eq!(env.eval::<Serde<Event>>(wave)?.0, Event::Wave { enemies: vec![] });
    let error = env.eval::<Serde<Event>>(loot).unwrap_err().to_string();
    assert!(error.contains("because of `set_empty_tables_as_arrays`"), "{error}");
    let marked = env.eval::<Serde<Event>>(loot.replace("{}", "serde.map {}"))?;
    assert_eq!(marked.0, Event::Loot { items: [].into() });
    assert_eq!(env.convert::<Serde<Event>>(Serde(&*marked))?, marked);
    Ok(())
}

#[test]
fn an_empty_map_that_a_script_fills_is_judged_by_its_keys() -> lua_bridge::Result<()> {
    let mut env = env();
    env.set_global("v", Serde(json!({})))?;
    assert_eq!(env.eval::<Serde<Json>>("v[1] = 5 return v")?.0, json!([5]));
    Ok(())
}
