//! Types and functions that reach scripts through `bevy_reflect`.

mod functions;
mod liars;
mod like_others;
mod values;

use std::collections::{BTreeMap, HashMap, HashSet};

use lua_bridge::bevy_reflect::func::FunctionRegistryArc;
use lua_bridge::bevy_reflect::std_traits::ReflectDefault;
use lua_bridge::bevy_reflect::{self, Reflect, TypeRegistryArc};
use lua_bridge::{Env, Result};

#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Default)]
struct Spot {
    x: f32,
    y: f32,
}

#[derive(Reflect, Debug, Default, PartialEq)]
enum Team {
    #[default]
    Red,
    Blue,
}

#[derive(Reflect, Debug, Default, PartialEq)]
enum Order {
    #[default]
    Halt,
    Go(Spot, u8),
    Say {
        text: String,
    },
}

/// Has no `Default` that reflection knows of.
#[derive(Reflect, Debug, Default, PartialEq)]
struct Item {
    name: String,
    owner: Option<u32>,
    #[reflect(ignore, clone)]
    secret: u8,
}

#[derive(Reflect, Debug, Default, PartialEq)]
struct Level(u8);

#[derive(Reflect, Debug, Default)]
#[reflect(no_field_bounds)]
struct Tree {
    children: Vec<Tree>,
}

#[derive(Reflect, Debug, Default)]
#[reflect(Default)]
struct Hero {
    hp: u32,
    initial: char,
    at: Spot,
    goal: Option<Spot>,
    team: Team,
    order: Order,
    level: Level,
    path: Vec<Spot>,
    items: Vec<Item>,
    camps: BTreeMap<String, Spot>,
    grid: HashMap<(i32, i32), u8>,
    tags: HashSet<String>,
    pair: (u8, Vec<u8>),
    corners: [Spot; 2],
    tree: Tree,
}

/// A world of at most one hero, whom scripts see as `h`.
struct Game {
    env: Env,
    hero: Option<Hero>,
}

fn types() -> TypeRegistryArc {
    let types = TypeRegistryArc::default();
    types.write().register::<Hero>();
    types
}

impl Game {
    fn new() -> Self {
        Self::with(FunctionRegistryArc::default())
    }

    fn with(functions: FunctionRegistryArc) -> Self {
        let mut env = Env::new().unwrap();
        env.add_reflected_types(types(), functions).unwrap();
        let view = env.create_reflected_view(Option::<Hero>::as_mut).unwrap();
        env.set_global("h", view).unwrap();
        Self { env, hero: Some(Hero::default()) }
    }

    fn attempt(&mut self, script: &'static str) -> Result<()> {
        let outcome = self.env.lend(&mut self.hero, |lua| lua.exec(script));
        assert_eq!(self.env.stack_height(), 0);
        outcome
    }

    #[track_caller]
    fn run(&mut self, script: &'static str) {
        self.attempt(script).unwrap();
    }

    #[track_caller]
    fn refuses(&mut self, script: &'static str, expected: &str) {
        let error = self.attempt(script).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }

    fn hero(&mut self) -> &mut Hero {
        self.hero.as_mut().unwrap()
    }
}
