//! Overloads, operators, iterators, pointers, loans and other crates' types.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use super::futures::poll;
use super::*;
use crate::probes::{Tracked, boom};

#[derive(Struct)]
#[lua(foreign = "Range<i32>", name = "Span")]
struct SpanFields {
    start: i32,
}

#[derive(Class, Default)]
struct Coffer {
    gold: i32,
    label: String,
    tracked: Vec<Tracked>,
    span: Range<i32>,
    corner: glam::Vec2,
}

#[export]
impl Coffer {
    #[lua(constructor, overload)]
    fn new() -> Self {
        Self { tracked: vec![Tracked::new()], ..Self::default() }
    }

    #[lua(constructor, overload)]
    fn shared(gold: i32) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self { gold, ..Self::new() }))
    }

    #[lua(name = "add", overload)]
    fn add_flags(&mut self, flags: Vec<Tracked>) -> usize {
        flags.len()
    }

    #[lua(name = "add", overload)]
    fn add_all(&mut self, coins: Vec<i32>) -> anyhow::Result<i32> {
        match coins[..] {
            [0] => anyhow::bail!("no coin"),
            [9] => boom(),
            _ => self.gold += coins.iter().sum::<i32>(),
        }
        Ok(self.gold)
    }

    #[lua(operator = "index")]
    fn slot(&self, index: u8) -> u8 {
        index
    }

    #[lua(operator = "newindex")]
    fn fill(&mut self, _index: u8, gold: i32) {
        self.gold = gold;
    }

    #[lua(operator = "eq")]
    fn is_like(&self, other: &Self) -> bool {
        self.gold == other.gold
    }

    #[lua(operator = "tostring")]
    fn show(&self) -> String {
        format!("{} gold", self.gold)
    }

    #[lua(operator = "pairs")]
    fn each(&self) -> impl Iterator<Item = (u64, &Tracked)> {
        (0..).zip(&self.tracked)
    }

    #[lua(operator = "close")]
    fn shut(&mut self) {
        self.gold = -1;
    }

    fn count(last: i32) -> impl Iterator<Item = anyhow::Result<u64>> {
        let capture = Tracked::new();
        (1..).map(move |n| match (&capture, n == 2, last) {
            (_, true, 0) => anyhow::bail!("no more"),
            (_, true, 1) => Ok(u64::MAX),
            (_, true, 9) => {
                boom();
                Ok(0)
            }
            _ => Ok(n),
        })
    }

    fn spend(&mut self, gold: i32) -> &mut Self {
        self.gold -= gold;
        self
    }

    fn tags(&self, is_bad: bool) -> impl Iterator<Item = (u64, &Tracked)> {
        [1, if is_bad { u64::MAX } else { 2 }].into_iter().zip(self.tracked.iter().cycle())
    }

    fn widen(span: Range<i32>) -> Vec<Range<i32>> {
        vec![span.start - 1..span.end; 1]
    }

    async fn weigh(&self, _unit: &str) -> i32 {
        tokio::task::yield_now().await;
        self.gold
    }
}

#[export]
trait Ringing {
    fn ring(&mut self) -> i32;
}

impl Ringing for Tracked {
    fn ring(&mut self) -> i32 {
        7
    }
}

#[derive(Class)]
struct Letter<'a> {
    text: &'a str,
    at: &'a mut Point,
}

fn apply(lua: &mut Lua, code: &str, value: impl IntoLuaMulti) -> Result<i32> {
    lua.load(code)?.call(lua, value)
}

pub fn from_the_host() -> Vec<Operation> {
    const WRITE: &str = "local c = ...; c.label = 'x'; c.tracked[2] = true; c.span.start = 3; return #c.label + c:add{ 1 }";
    host! { |lua, s|
        "Rc<RefCell>": apply(lua, WRITE, Coffer::shared(1)) => Gives("3");
        "Rc<RefCell>: held": {
            let coffer = Coffer::shared(1);
            let _held = coffer.borrow_mut();
            apply(lua, WRITE, coffer.clone())
        } => Fails(Usage, "locked");
        "Arc<Mutex>": apply(lua, WRITE, Arc::new(Mutex::new(Coffer::new()))) => Gives("2");
        "Rc: a write": apply(lua, WRITE, Rc::new(Coffer::new())) => Fails(Usage, "read-only");
        "Rc: back again": lua.convert::<Rc<Coffer>>(Rc::new(Coffer::new())).map(|it| it.gold) => Gives("0");
        "Rc: of a plain object": lua.convert::<Rc<Actor>>(s.actor).map(drop) => MISMATCH;
        "Box<dyn Trait>": apply(lua, "return (...):ring()", Box::new(Tracked::new()) as Box<dyn Ringing>) => Gives("7");
        "ObjRef": lua.convert::<ObjRef<Actor>>(s.actor).map(|it| it.hp) => Gives("100");
        "ObjRef: of a struct": lua.convert::<ObjRef<Point>>(Point::new(4, 0)).map(|it| it.x) => Gives("4");
        "ObjRef: released": lua.convert::<ObjRef<Actor>>(s.dead).map(drop) => RELEASED;
        "ObjMut: borrowed": {
            let _held = lua.convert::<ObjRef<Actor>>(s.actor)?;
            lua.convert::<ObjMut<Actor>>(s.actor).map(drop)
        } => Fails(Usage, "borrowed");
        "async method": {
            let function = lua.load("return (...):weigh('kg')")?;
            poll(function.call_async::<i32>(lua, Coffer::new()))
        } => Gives("Ready(0)");
        "async_fn": {
            let capture = Tracked::new();
            let function = lua.create_function(async_fn(async move |n: i32| (n, capture.clone())))?;
            poll(function.call_async::<i32>(lua, 5))
        } => Gives("Ready(5)");
        "fallible": lua.create_function(fallible(|text: &str| text.parse::<i32>()))?.run(lua, "x") => Fails(Host, "digit");
        "Scope::lend_mut": {
            let mut coffer = Coffer::new();
            lua.scope(|lua, scope| scope.lend_mut(lua, &mut coffer).and_then(|it| apply(lua, WRITE, it)))
        } => Gives("2");
        "Scope::lend: a write": {
            let coffer = Coffer::new();
            lua.scope(|lua, scope| scope.lend(lua, &coffer).and_then(|it| apply(lua, WRITE, it)))
        } => Fails(Usage, "read-only");
        "Scope::lend, lend_mut: values": {
            let (point, mut list) = (Point::new(4, 0), vec![Tracked::new()]);
            lua.scope(|lua, scope| {
                let lent = (scope.lend(lua, &point)?, scope.lend_mut(lua, &mut list)?);
                apply(lua, "local p, list = ...; list[2] = true; return p.x + #list", lent)
            })
        } => Gives("6");
        "Scope::lend_mut: lifetimes": {
            let mut letter = Letter { text: "abc", at: &mut Point::new(0, 0) };
            let code = "local l = ...; l.at.x = #l.text; return l.at.x";
            lua.scope(|lua, scope| scope.lend_mut(lua, &mut letter).and_then(|it| apply(lua, code, it)))
        } => Gives("3");
        "Scope::lend_mut: with a module": {
            let mut guard = Guard::default();
            lua.scope(|lua, scope| scope.lend_mut(lua, &mut guard).and_then(|it| apply(lua, "return (...):hit(4)", it)))
        } => Gives("2");
        "Scope::function": {
            let (mut calls, capture) = (0, Tracked::new());
            let count = |_: Tracked| { calls += 1; (calls, capture.clone()) };
            lua.scope(|lua, scope| scope.function(lua, count)?.call::<i32>(lua, true))
        } => Gives("1");
        "Scope::function: afterwards": {
            let capture = Tracked::new();
            lua.scope(|lua, scope| scope.function(lua, move || capture.clone()))?.run(lua, ())
        } => RELEASED;
        "scope: panics": lua.scope(|lua, scope| scope.function(lua, boom)?.run(lua, ())) => Panics;
    }
}

pub fn in_scripts() -> Vec<Operation> {
    scripts! {
        "overloads": "local c = Host.Coffer(2) return c:add{ 1, 2 }, c:add{ true }" => Gives("5, 1");
        "overloads: no match": "Host.Coffer():add('x')" => Fails(Conversion, "no overload");
        "overloads: fails": "Host.Coffer():add{ 0 }" => Fails(Host, "no coin");
        "overloads: panics": "Host.Coffer(1):add{ 9 }" => Panics;
        "index, newindex": "local c = Host.Coffer() c[1] = 4 return c[3], c[300], c.gold" => Gives("3, nil, 4");
        "newindex: bad value": "Host.Coffer()[1] = 'x'" => MISMATCH;
        "eq, tostring": "return Host.Coffer() == Host.Coffer(0), Host.Coffer() == a, #tostring(Host.Coffer(1))"
            => Gives("true, false, 6");
        "pairs, close": "local c = Host.Coffer() do local _ <close> = c end for i in pairs(c) do return i, c.gold end"
            => Gives("0, -1");
        "iterator": "for n in Host.Coffer.count(5) do if n == 3 then return n end end" => Gives("3");
        "iterator: fails": "for _ in Host.Coffer.count(0) do end" => Fails(Host, "no more");
        "iterator: bad item": "for _ in Host.Coffer.count(1) do end" => Fails(Conversion, "out of range");
        "iterator: panics": "for _ in Host.Coffer.count(9) do end" => Panics;
        "iterator: copied": "for n in Host.Coffer():tags() do if n == 2 then return n end end" => Gives("2");
        "iterator: bad copy": "Host.Coffer():tags(true)" => Fails(Conversion, "out of range");
        "chain": "local c = Host.Coffer() return c:spend(1):spend(2).gold" => Gives("-3");
        "foreign": "return Host.Coffer.widen{ start = 3 }[1].start" => Gives("2");
        "foreign: bad field": "Host.Coffer().span = { stop = 3 }" => Fails(Unknown, "stop");
        "glam": "local c = Host.Coffer() c.corner = 2 * Host.Vec2.ONE return c.corner.y" => Gives("2.0");
    }
}
