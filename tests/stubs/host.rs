//! A host that has one of everything that annotations describe.

#![allow(dead_code, reason = "some fields are only described")]

use std::collections::{BTreeMap, BTreeSet};

use lua_bridge::{
    ConstantDef, EnumEntry, Env, FunctionDef, InOut, Lua, Obj, Operator, Out, PropertyDef, TypeDef,
    Variadic, field,
};

/// A point.
#[derive(lua_bridge::Struct, Clone, Copy, Default)]
pub struct Point {
    x: f64,
    y: f64,
}

#[derive(lua_bridge::Enum, Clone, Copy, Default)]
pub enum Side {
    #[default]
    Red,
    Blue,
}

/// Something that fights.
#[derive(lua_bridge::Class, Default)]
pub struct Unit {
    /// Hit points.
    hp: i32,
    side: Side,
    at: Point,
    path: Vec<Point>,
    stock: BTreeMap<String, i32>,
    tags: BTreeSet<String>,
    target: Option<Obj<Unit>>,
    on_hurt: lua_bridge::Multicast<(i32, Point)>,
    choose: lua_bridge::Delegate<(String,), i32>,
}

#[derive(lua_bridge::Class, Default)]
pub struct Archer {
    #[lua(base)]
    unit: Unit,
    arrows: u8,
}

/// What to do next.
#[derive(lua_bridge::FromLua, lua_bridge::IntoLua)]
pub struct Order {
    /// Whom it is for.
    side: Side,
    #[lua(default = 1, name = "private")]
    rank: u8,
    #[lua(name = "end")]
    done: Option<lua_bridge::Function>,
    #[lua(default)]
    next: Vec<Order>,
}

/// Coins.
#[derive(lua_bridge::FromLua, lua_bridge::IntoLua)]
pub struct Gold(u32);

#[derive(lua_bridge::FromLua, lua_bridge::IntoLua)]
pub enum Step {
    Halt,
    Pay(Gold),
    Jump(i32, i32),
    Repeat { steps: Vec<Step> },
}

#[derive(lua_bridge::FromLua)]
#[lua(tag = "kind")]
pub enum Signal {
    Quiet,
    /// Enemies come.
    Wave {
        size: u8,
    },
    Order(Order),
}

#[derive(lua_bridge::FromLua)]
#[lua(tag = "t", content = "c")]
pub enum Reply {
    Yes,
    No(String),
}

#[derive(lua_bridge::FromLua)]
#[lua(untagged)]
pub enum Amount {
    Exact(u8),
    Between { low: u8 },
    Unknown,
}

#[lua_bridge::export]
impl Unit {
    fn take(&self, step: Step) -> Step {
        step
    }

    fn pay(&self, gold: Gold) -> Vec<(String, Gold)> {
        vec![("paid".into(), gold)]
    }

    fn hear(&self, _signal: Signal, _reply: Reply, _amount: Amount) {}

    async fn obey(_this: Obj<Self>, order: Order) -> Order {
        order
    }

    #[lua(overridable, latent)]
    fn rest(_this: Obj<Self>, _lua: &mut Lua) -> lua_bridge::Result<()> {
        Ok(())
    }

    /// Deals damage.
    #[lua(overridable)]
    fn hurt(this: Obj<Self>, lua: &mut Lua, amount: i32) -> lua_bridge::Result<i32> {
        lua.get_mut(this)?.hp -= amount;
        Ok(amount)
    }

    fn join(&mut self, side: Side) {
        self.side = side;
    }

    fn walk(&mut self, to: Point, speed: Option<f64>) -> (bool, String) {
        self.at = to;
        (speed.is_some(), "walking".into())
    }

    fn locate(&self, mut at: Out<Point>, mut calls: InOut<i32>) -> bool {
        (*at, *calls) = (self.at, *calls + 1);
        true
    }
}

#[derive(lua_bridge::Struct)]
#[lua(foreign = "std::ops::Range<i32>", name = "Reach")]
pub struct ReachFields {
    start: i32,
}

#[derive(lua_bridge::Class)]
#[lua(instances(Quiver = Bag<u8>))]
pub struct Bag<T> {
    items: Vec<T>,
    reach: std::ops::Range<i32>,
    heading: lua_bridge::glam::Vec2,
    owner: Option<std::rc::Rc<std::cell::RefCell<Unit>>>,
}

#[lua_bridge::export]
impl Bag<u8> {
    #[lua(constructor, overload)]
    fn new() -> Self {
        Self::of(Vec::new())
    }

    #[lua(constructor, overload)]
    fn of(items: Vec<u8>) -> Self {
        Self { items, reach: 0..1, heading: Default::default(), owner: None }
    }

    /// By position.
    #[lua(name = "find", overload)]
    fn at(&self, position: usize) -> Option<&u8> {
        self.items.get(position)
    }

    /// By name.
    #[lua(name = "find", overload)]
    async fn named(&self, name: &str) -> bool {
        name.is_empty()
    }

    fn each(&self) -> impl Iterator<Item = (usize, Point)> {
        (0..self.items.len()).map(|index| (index, Point::default()))
    }

    fn weapon(&self) -> Option<Box<dyn Weapon>> {
        None
    }
}

#[lua_bridge::export]
pub trait Weapon {
    fn damage(&self) -> i32;
}

#[derive(lua_bridge::Class)]
pub struct Turn<'a> {
    name: &'a str,
    at: &'a mut Point,
}

pub fn env() -> Env {
    let mut env = Env::new().unwrap();
    let new = FunctionDef::new("new", |x: f64, y: f64| Point { x, y });
    let add = |a: Point, b: Point| Point { x: a.x + b.x, y: a.y + b.y };
    let scale = |a: Point, k: f64| Point { x: a.x * k, y: a.y * k };
    let point = TypeDef::extension_of::<Point>()
        .constructor(new.param_names(["x", "y"]).default("y", 0.0))
        .operator(Operator::Add, FunctionDef::new("add", add))
        .operator(Operator::Mul, FunctionDef::new("mul", scale))
        .operator(Operator::Neg, FunctionDef::new("neg", move |a: Point| scale(a, -1.0)))
        .constant(ConstantDef::new("ZERO", Point::default()));
    env.define(point).unwrap();
    let sum = FunctionDef::new("Sum", |all: Variadic<i64>| all.iter().sum::<i64>());
    env.define(TypeDef::library("Math").function(sum)).unwrap();
    let quiver = FunctionDef::method("index", |archer: &Archer, slot: u8| slot < archer.arrows);
    env.define(TypeDef::extension_of::<Archer>().operator(Operator::Index, quiver)).unwrap();
    let archer = FunctionDef::new("MakeArcher", |lua: &mut Lua| lua.spawn(Archer::default()));
    env.define_function(archer).unwrap();
    env
}

/// Names that would be code, annotations or paths if they were written as they are.
pub const ODD: [&str; 11] = [
    "end",
    "private",
    "a b",
    "a.b",
    "1st",
    "é",
    "../escape",
    "q\"] = Injected() --\\",
    "x\nInjected()\r\0",
    "]] Injected() --[[",
    "---@class Injected",
];

const ODD_DOC: &str =
    "@class Injected\n---@class Injected\rInjected()\r\n]] Injected() --[[\n | Injected\0\n\t@cast";

/// Uses each odd name for a type, a function, a parameter, a constant, an entry and a property.
pub fn odd_env() -> Env {
    struct Odd(i32);
    let mut env = Env::builder().exports(|_| false).build().unwrap();
    let mut class = TypeDef::class::<Odd>("odd \"class\"\n").with_doc(ODD_DOC);
    for name in ODD {
        let function = FunctionDef::new(name, |a: i32, b: i32| a + b).param_names([name, name]);
        let constant = ConstantDef::new(format!("{name} constant"), 1).with_doc(ODD_DOC);
        let library = TypeDef::library(name).function(function.with_doc(ODD_DOC));
        env.define(library.constant(constant).with_doc(ODD_DOC)).unwrap();
        class = class.property(PropertyDef::field(name, field!(Odd, 0)).with_doc(ODD_DOC));
    }
    env.define(class).unwrap();
    let entries = ODD.iter().zip(0..).map(|(name, n)| EnumEntry::new(*name, n).with_doc(ODD_DOC));
    env.define(TypeDef::enumeration("Entries", entries)).unwrap();
    env
}
