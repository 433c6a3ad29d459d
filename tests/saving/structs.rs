//! Structs that a table of their fields cannot stand for are refused at once, not at the restore.

use lua_bridge::{Env, Foreign, FromLua, IntoLua, Reflect, Struct, Table, Type, TypeDef};

/// Crosses as a new table each time.
#[derive(FromLua, IntoLua, Clone, Default)]
struct Label {
    text: String,
}

impl Reflect for Label {}

#[derive(Struct, Clone, Default)]
struct Crate {
    label: Label,
    items: Vec<crate::Spot>,
    extra: Option<Table>,
}

#[derive(Struct, Clone, Default, PartialEq)]
struct Locked {
    level: u8,
    #[lua(skip)]
    code: u8,
}

#[test]
fn a_struct_may_hold_containers_and_tables_that_lead_back() {
    let mut env = Env::new().unwrap();
    env.register("Crate", |it: Crate| it).unwrap();
    env.exec(
        "local root = {}
         root.box = Crate { label = { text = 'a' }, items = { { x = 2 } }, extra = root }
         local new = Bridge.Restore(Bridge.Save(root))
         assert(new.box.label.text == 'a' and new.box.items[1].x == 2 and new.box.extra == new)
         assert(select(2, pcall(Bridge.Save, root.box)):find('extra.box: a struct that holds itself'))",
    )
    .unwrap();
}

#[test]
fn hidden_contents_are_not_lost_silently() {
    let mut env = Env::new().unwrap();
    env.define(TypeDef::structure(Type::structure::<u128>("Wide", Some(|| 0), None))).unwrap();
    env.set_global("opaque", Foreign(5_u128)).unwrap();
    env.set_global("open", Locked { level: 1, code: 0 }).unwrap();
    env.set_global("locked", Locked { level: 1, code: 7 }).unwrap();
    env.exec("assert(Bridge.Restore(Bridge.Save(open)) == open)").unwrap();
    for (name, words) in [("opaque", "fields are not known"), ("locked", "holds more than")] {
        let error = env.exec(format!("Bridge.Save({name})")).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn none_does_not_come_back_as_the_default() {
    #[derive(Struct, Clone)]
    struct Gun {
        ammo: Option<i32>,
        aim: Option<crate::Spot>,
        clips: Vec<Option<i32>>,
    }
    impl Default for Gun {
        fn default() -> Self {
            Self { ammo: Some(6), aim: Some(Default::default()), clips: Vec::new() }
        }
    }
    let mut env = Env::new().unwrap();
    env.set_global("gun", Gun { ammo: None, aim: None, clips: vec![None, Some(1), None] }).unwrap();
    let gun: Gun = env.eval("return Bridge.Restore(Bridge.Save(gun))").unwrap();
    assert_eq!((gun.ammo, gun.aim.is_some(), gun.clips), (None, false, vec![None, Some(1), None]));
}
