//! `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

use lua_bridge::{Env, ErrorKind, FromLua, Function, IntoLua, Result, Table};

use crate::env;

#[derive(FromLua, IntoLua, Debug, PartialEq)]
#[lua(name = "Foe", rename_all = "camelCase")]
struct Enemy {
    hp: u64,
    #[lua(default = "grunt")]
    r#type: String,
    #[lua(default)]
    move_speed: f64,
    #[lua(name = "end")]
    on_death: Option<Function>,
    #[lua(skip)]
    visits: u8,
}

#[derive(FromLua, IntoLua, Debug)]
struct Level {
    enemies: Vec<Enemy>,
    state: Option<Table>,
}

#[derive(FromLua, IntoLua, Debug)]
struct Node {
    next: Option<Box<Self>>,
    #[lua(default)]
    children: Vec<Node>,
}

fn enemy(hp: u64) -> Enemy {
    Enemy { hp, r#type: "grunt".into(), move_speed: 0.0, on_death: None, visits: 0 }
}

#[test]
fn missing_fields_take_their_defaults_and_other_keys_are_ignored() -> Result<()> {
    assert_eq!(env().eval::<Enemy>("return { hp = 3, visits = 9, extra = print }")?, enemy(3));
    Ok(())
}

#[test]
fn a_round_trip_keeps_names_and_handles() -> Result<()> {
    let mut env = env();
    env.register("same", |level: Level| level)?;
    env.exec(
        "local state, given = {}, { hp = 1, type = 'ogre', moveSpeed = 2.5, ['end'] = print }
         local level = same { enemies = { given }, state = state }
         local copy = level.enemies[1]
         assert(level.state == state and copy ~= given and getmetatable(copy) == nil)
         for key, value in pairs(given) do assert(copy[key] == value) copy[key] = nil end
         assert(next(copy) == nil)",
    )
}

#[test]
fn errors_give_the_path() -> Result<()> {
    let mut env = env();
    env.register("load", |_: Level| ())?;
    env.exec(
        "local ok = { hp = 1 }
         fails('enemies[3].hp: expected u64, got string',
           function() load { enemies = { ok, ok, { hp = 'full' } } } end)
         fails('enemies[1].moveSpeed: expected f64',
           function() load { enemies = { { hp = 1, moveSpeed = {} } } } end)
         fails('enemies[1]: expected a table for Foe, got number', function() load { enemies = { 1 } } end)
         fails('enemies: expected array, got nil',
           function() load(setmetatable({}, { __index = { enemies = {} } })) end)",
    )?;
    let level = Level { enemies: vec![enemy(1), enemy(u64::MAX)], state: None };
    assert!(env.set_global("level", level).unwrap_err().to_string().contains("enemies[2].hp: "));
    let foreign = Level { enemies: vec![], state: Some(Env::new()?.create_table()?) };
    assert_eq!(env.set_global("level", foreign).unwrap_err().kind(), ErrorKind::Usage);
    Ok(())
}

#[test]
fn cycles_and_depth_are_refused_but_sharing_is_not() -> Result<()> {
    let mut env = env();
    for source in [
        "local t = {} t.next = t return t",
        "local t = {} t.children = { t, t } return t",
        "local t for _ = 1, 100000 do t = { next = t } end return t",
    ] {
        assert_eq!(env.eval::<Node>(source).unwrap_err().kind(), ErrorKind::Limit);
    }
    assert_eq!(env.eval::<Node>("local t = {} return { children = { t, t } }")?.children.len(), 2);
    let link = |next, _| Some(Box::new(Node { next, children: vec![] }));
    assert_eq!(
        env.set_global("deep", (0..300).fold(None, link)).unwrap_err().kind(),
        ErrorKind::Limit
    );
    Ok(())
}

#[test]
fn a_small_table_cannot_stand_for_more_than_the_memory_limit() -> Result<()> {
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    let source = "local t = {} for _ = 1, 60 do t = { next = t, children = { t } } end return t";
    assert_eq!(env.eval::<Node>(source).unwrap_err().kind(), ErrorKind::Memory);
    Ok(())
}

#[no_implicit_prelude]
#[deny(warnings)]
mod without_prelude {
    #[derive(::lua_bridge::FromLua, ::lua_bridge::IntoLua)]
    struct Private(u8, u8);

    #[derive(::lua_bridge::FromLua, ::lua_bridge::IntoLua)]
    pub struct Public(Private);

    #[derive(::lua_bridge::FromLua, ::lua_bridge::IntoLua)]
    #[lua(tag = "t", content = "c")]
    pub enum Namesakes {
        None,
        Some(Public),
        Ok { r#type: (u8, u8) },
        Err {},
    }
}

#[test]
fn newtypes_and_enums_need_nothing_in_scope() -> Result<()> {
    let mut env = env();
    env.register("same", |it: without_prelude::Namesakes| it)?;
    env.exec(
        "assert(same { t = 'Some', c = { 1, 2 } }.c[2] == 2)
         assert(same { t = 'Ok', c = { type = { 1, 2 } } }.c.type[2] == 2)",
    )
}
