//! Names with dots, and the properties of a type itself.

use std::cell::Cell;
use std::rc::Rc;

use lua_bridge::{ConstantDef, FunctionDef, PropertyDef, TypeDef};

use crate::env;

#[test]
fn a_name_with_dots_nests_and_stays_a_key_too() {
    let mut env = env();
    env.define(TypeDef::library("Game.Rules.Limits").constant(ConstantDef::new("MOST", 3)))
        .unwrap();
    env.define(TypeDef::library("Game").constant(ConstantDef::new("NAME", "chess"))).unwrap();
    env.exec(
        "assert(Host.Game.Rules.Limits.MOST == 3 and Host.Game.NAME == 'chess')
         assert(Host.Game.Rules.Limits == Host['Game.Rules.Limits'] and Host.Game.Rule == nil)
         fails('read-only', function() Host.Game.Rules.More = 1 end)",
    )
    .unwrap();
}

#[test]
fn a_static_property_is_read_anew_each_time() {
    let (mut env, turn) = (env(), Rc::new(Cell::new(1)));
    let (read, written) = (turn.clone(), turn.clone());
    let get = FunctionDef::new("Turn", move || read.get());
    let set = FunctionDef::new("Turn", move |to: i32| written.set(to));
    env.define(TypeDef::library("Game").property(PropertyDef::computed_static(get, Some(set))))
        .unwrap();
    env.exec(
        "for _ = 1, 2 do Host.Game.Turn = Host.Game.Turn + 1 end
         fails('Game.Turn', function() Host.Game.Turn = 'next' end)",
    )
    .unwrap();
    assert_eq!(turn.get(), 3);
}
