//! Every kind of member that has a shortcut. Types share names, with other offsets and widths.

use lua_bridge::{Class, Error, FunctionDef, Lua, Mode, Obj, ParamDef, Reflect, Result};
use lua_bridge::{Signature, Struct, Type, TypeDef, Value, Variadic, export};

/// The payload of the only panic that is no finding.
pub struct Deliberate;

#[derive(Struct, Clone, Copy, Debug, Default, PartialEq)]
pub struct V2 {
    x: f64,
    f32: f32,
}

#[export]
impl V2 {
    #[lua(constructor)]
    fn new(#[lua(default = 1.0)] x: f64, #[lua(default = 2.0)] f32: f32) -> Self {
        Self { x, f32 }
    }

    #[lua(operator = "add")]
    fn plus(self, other: Self) -> Self {
        Self::new(self.x + other.x, self.f32 + other.f32)
    }

    #[lua(operator = "sub")]
    fn minus(&self, other: &Self) -> Self {
        Self::new(self.x - other.x, self.f32 - other.f32)
    }

    #[lua(operator = "mul")]
    fn times(self, by: f64) -> Self {
        Self::new(self.x * by, self.f32 * by as f32)
    }

    #[lua(operator = "mod")]
    fn rest(self, by: i32) -> Result<i32> {
        Leaves::divide(self.x as i32, by)
    }

    #[lua(operator = "unm")]
    fn negated(self) -> Self {
        self.times(-1.0)
    }

    #[lua(operator = "lt")]
    fn less(&self, other: &Self) -> bool {
        self.x < other.x
    }

    fn get(&self) -> f64 {
        self.x
    }

    fn add(&mut self, amount: f64) {
        self.x += amount;
    }
}

/// Declares a struct with a field of each scalar type, beside its own.
macro_rules! with_scalars {
    ($derive:ident $name:ident { $($own:tt)* }) => {
        #[derive($derive, Clone, Debug, Default)]
        pub struct $name {
            i8: i8, u8: u8, i16: i16, u16: u16, i32: i32, u32: u32, i64: i64, u64: u64,
            f32: f32, f64: f64, bool: bool, pos: V2,
            #[lua(read_only)]
            id: i32,
            $($own)*
        }
    };
}

with_scalars!(Struct Body { hp: u8 });
with_scalars!(Class Unit {
    hp: i32,
    x: f64,
    name: String,
    body: Body,
    #[lua(read_only)]
    frozen: Body,
    path: Vec<V2>,
    spare: Option<V2>,
    target: Option<Obj<Unit>>,
    a_name_that_is_too_long_for_lua_to_intern_it: i16,
});

#[export]
impl Unit {
    #[lua(constructor)]
    pub fn new(#[lua(default = 0)] id: i32) -> Self {
        let (path, spare) = (vec![V2::new(1.0, 2.0); 2], Some(V2::new(3.0, 4.0)));
        // Each top bit is set, so that a load of the wrong sign or width shows.
        let ints = Self { i8: -2, u8: 200, i16: -300, u16: 40_000, ..Self::default() };
        Self { id, hp: id ^ 64, i32: -70_000, u32: 3 << 30, u64: 1 << 63, path, spare, ..ints }
    }

    #[lua(operator = "unm")]
    fn negated(&self) -> i32 {
        self.id
    }

    #[lua(getter)]
    fn half(&self) -> i32 {
        self.hp / 2
    }

    #[lua(setter)]
    fn set_half(&mut self, half: i16) {
        self.hp = i32::from(half) * 2;
    }

    fn get(&self) -> i32 {
        self.hp
    }

    fn add(&mut self, #[lua(default = 1)] amount: i32) -> i32 {
        self.hp = self.hp.wrapping_add(amount);
        self.hp
    }

    /// Fails or panics after it has had an effect, which must not happen twice.
    fn spend(&mut self, amount: i32) -> Result<i32> {
        Leaves::divide(self.add(-1), amount)
    }

    fn steal(&mut self, other: &Unit) -> (i32, &str) {
        (self.add(other.hp), &self.name)
    }

    fn shift(&mut self, by: V2) -> V2 {
        self.path.pop();
        self.pos = self.pos.plus(by);
        self.pos
    }

    #[lua(overridable)]
    pub fn hit(this: Obj<Self>, lua: &mut Lua, amount: i32) -> Result<i32> {
        Ok(lua.get_mut(this)?.add(amount.wrapping_neg()))
    }
}

#[derive(Class, Debug)]
#[repr(C)]
pub struct Hero {
    pub mana: i64,
    #[lua(base)]
    pub unit: Unit,
}

#[derive(Class, Debug)]
#[repr(C)]
pub struct Boss {
    pub rage: u16,
    #[lua(base)]
    pub hero: Hero,
}

#[export]
impl Boss {
    fn get(&self) -> u16 {
        self.rage
    }
}

/// No relative of `Unit`.
#[derive(Class, Debug, Default)]
pub struct Barrel {
    hp: f32,
    id: u8,
    pos: V2,
}

pub type Fleet = Vec<Ship>;

#[derive(Class, Debug)]
#[lua(locate = find_ship)]
pub struct Ship {
    #[lua(skip)]
    pub key: u64,
    #[lua(base)]
    pub unit: Unit,
}

fn find_ship(fleet: &mut Fleet, key: u64) -> Option<&mut Ship> {
    fleet.iter_mut().find(|ship| ship.key == key)
}

struct Leaves;

#[export(library)]
impl Leaves {
    fn nothing() {}

    fn sum(a: i64, b: i64) -> i64 {
        a.wrapping_add(b)
    }

    fn narrow(a: u8, b: Option<f32>, c: bool) -> (u8, Option<f32>, bool) {
        (a, b, c)
    }

    fn scale(x: f64, #[lua(default = 0.5)] by: f64, #[lua(out)] whole: &mut u64) -> f64 {
        *whole = x as u64;
        x * by
    }

    fn divide(a: i32, b: i32) -> Result<i32> {
        if b == 5 {
            // Unlike `panic!`, this skips libFuzzer's panic hook, which aborts.
            std::panic::resume_unwind(Box::new(Deliberate));
        }
        a.checked_div(b).ok_or_else(|| Error::host("no quotient"))
    }

    /// A result above `i64::MAX` fails to convert, after the function has run.
    fn wide(a: i64) -> (i64, u64) {
        (a, a as u64)
    }

    fn trim(text: &str) -> &str {
        text.trim()
    }

    fn greet(#[lua(default = "you")] name: String) -> String {
        format!("hello {name}")
    }

    fn point(x: f64) -> Option<V2> {
        (x > 0.0).then(|| V2::new(x, 1.0))
    }

    fn copy(to: &mut V2, from: &V2) {
        *to = *from;
    }

    fn same(unit: Obj<Unit>) -> Obj<Unit> {
        unit
    }

    fn many(count: u8) -> Variadic<u8> {
        Variadic((0..count).collect())
    }

    fn echo(all: Variadic<Value>) -> Variadic<Value> {
        all
    }
}

fn param<T: Reflect>(name: &str, mode: Mode) -> ParamDef {
    ParamDef::new(name, Type::of::<T>(), mode)
}

/// Adds the closures and the dynamic functions.
pub fn define(lua: &mut Lua) -> Result<()> {
    let mut total = 0i32;
    lua.register("count", move |by: Option<i32>| {
        total = total.wrapping_add(1);
        Leaves::divide(total, by.unwrap_or(1))
    })?;

    let numbers = Signature::new([
        param::<i32>("a", Mode::In),
        param::<i32>("b", Mode::In).default(2),
        param::<f32>("rest", Mode::Out),
        param::<i32>("result", Mode::Return),
    ])?;
    let divide = FunctionDef::dynamic("dyn_divide", &numbers, |_, it| {
        it.set(2, 0.5f32)?;
        it.set(3, Leaves::divide(*it.get(0)?, *it.get(1)?)?)
    });
    let others = [param::<String>("text", Mode::InOut), param::<V2>("result", Mode::Return)];
    let measure = FunctionDef::dynamic("dyn_measure", &Signature::new(others)?, |_, it| {
        it.set(1, V2::new(it.get::<String>(0)?.len() as f64, 0.0))
    });
    lua.define(TypeDef::extension("Leaves").function(divide).function(measure))?;

    let method = Signature::new([
        param::<Obj<Unit>>("self", Mode::This),
        param::<i32>("amount", Mode::In),
        param::<i32>("result", Mode::Return),
    ])?;
    let add = FunctionDef::dynamic_overridable("dyn_add", &method, false, |lua, it| {
        let hp = lua.get_mut(*it.get::<Obj<Unit>>(0)?)?.add(*it.get(1)?);
        it.set(2, hp)
    })?;
    lua.define(TypeDef::extension_of::<Unit>().function(add)).map(drop)
}
