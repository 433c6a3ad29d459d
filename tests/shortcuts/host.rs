//! A host with each kind of member that has a shortcut.

use lua_bridge::*;

#[derive(Struct, Clone, Copy, Debug, Default, PartialEq)]
pub struct Vec2 {
    pub x: f64,
    pub y: f64,
}

#[export]
impl Vec2 {
    #[lua(constructor)]
    fn new(x: f64, #[lua(default = 7.0)] y: f64) -> Self {
        Self { x, y }
    }

    #[lua(operator = "add")]
    fn add(a: Self, b: Self) -> Self {
        Self { x: a.x + b.x, y: a.y + b.y }
    }

    #[lua(operator = "mul")]
    fn mul(&self, by: f64) -> Self {
        Self { x: self.x * by, y: self.y * by }
    }

    #[lua(operator = "div")]
    fn div(&self, by: f64) -> Result<Self> {
        if by == 0.0 { Err(Error::host("no direction")) } else { Ok(self.mul(1.0 / by)) }
    }

    #[lua(operator = "sub")]
    fn taken_from(whole: f64, part: Self) -> Self {
        Self { x: whole - part.x, y: whole - part.y }
    }

    /// Fails after it has made its change.
    fn grow(&mut self, by: f64) -> Result<f64> {
        self.x += by;
        if by < 0.0 { Err(Error::host("cannot shrink")) } else { Ok(self.x) }
    }
}

#[derive(Struct, Clone, Copy, Default)]
pub struct Bounds {
    pub low: Vec2,
    pub high: Vec2,
}

#[derive(Enum, Clone, Copy)]
pub enum Side {
    Left = 1,
    Right = 2,
}

#[derive(Class, Default)]
pub struct Unit {
    pub i8: i8,
    pub i16: i16,
    pub i32: i32,
    pub i64: i64,
    pub u8: u8,
    pub u16: u16,
    pub u32: u32,
    pub u64: u64,
    pub f32: f32,
    pub f64: f64,
    pub bool: bool,
    #[lua(read_only)]
    pub level: i32,
    #[lua(read_only)]
    pub home: Vec2,
    pub bounds: Bounds,
    pub on_hit: Multicast<(i64,)>,
}

#[export]
impl Unit {
    fn heal(&mut self, by: i32) -> i32 {
        self.i32 += by;
        self.i32
    }

    fn drain(&mut self, other: &mut Unit) {
        self.i32 += std::mem::take(&mut other.i32);
    }

    fn overflow(&mut self) -> (i32, u64) {
        (self.i32, self.u64) = (self.i32 + 1, u64::MAX);
        (self.i32, self.u64)
    }

    #[lua(overridable)]
    pub fn tick(this: Obj<Self>, lua: &mut Lua, by: i32) -> Result<()> {
        lua.get_mut(this).map(|unit| unit.i32 += by)
    }
}

#[derive(Class, Default)]
#[repr(C)]
pub struct Guard {
    pub shifts: i64,
    #[lua(base)]
    pub unit: Unit,
}

fn cut(text: &str, len: Option<usize>) -> &str {
    &text[..len.unwrap_or(1)]
}

fn dynamic(lua: &mut Lua) -> Result<()> {
    let integer = |name| ParamDef::new(name, Type::of::<i64>(), Mode::In);
    let sum = Signature::new([integer("a"), integer("b"), ParamDef::result(Type::of::<i64>())])?;
    let sum = FunctionDef::dynamic("sum", &sum, |lua, params| {
        let (a, b) = (*params.get::<i64>(0)?, *params.get::<i64>(1)?);
        if a < 0 {
            lua.run("reenter", b)?;
        }
        params.set(2, a + b)
    });
    let widen = Signature::new([
        ParamDef::new("self", Type::object("Unit", false), Mode::This),
        ParamDef::new("by", Type::of::<u8>(), Mode::In).default(2),
        ParamDef::result(Type::of::<u64>()),
    ])?;
    let widen = FunctionDef::dynamic("widen", &widen, |lua, params| {
        let unit = lua.downcast::<Unit>(*params.get::<Obj>(0)?)?.expect("a unit");
        params.set(2, (lua.get(unit)?.i32 as u64) << *params.get::<u8>(1)?)
    });
    lua.define_function(sum)?;
    lua.define(TypeDef::extension("Unit").function(widen)).map(drop)
}

pub fn install(lua: &mut Lua) -> Result<()> {
    let mut total = 0;
    lua.register("count", move |by: i64| {
        total += by;
        total
    })?;
    lua.register("nothing", || ())?;
    lua.register("three", |a: i64, b: Option<f64>, c: bool| (a, b, c))?;
    lua.register("nine", || (1, 2, 3, 4, 5, 6, 7, 8, 9))?;
    lua.register("cut", cut)?;
    lua.register(
        "flip",
        |side: Side| if let Side::Left = side { Side::Right } else { Side::Left },
    )?;
    lua.register("same", |unit: Obj<Unit>| Some(unit))?;
    lua.register("list", |len: usize| vec![true; len])?;
    lua.register("spawn", |lua: &mut Lua, kind: Option<&str>| match kind {
        Some("guard") => lua.spawn(Guard::default()).map(Obj::erase),
        Some("shared") => lua.spawn_with(Unit::default(), Spawn::new().shared()).map(Obj::erase),
        _ => lua.spawn(Unit::default()).map(Obj::erase),
    })?;
    lua.register("destroy", |lua: &mut Lua, object: Obj| lua.destroy(object))?;
    lua.register("host_set", |lua: &mut Lua, table: Table, key: Value, value: Value| {
        table.set(lua, key, value)
    })?;
    lua.register("real_metatable", |lua: &mut Lua, table: Table| table.metatable(lua))?;
    lua.register("set_real_metatable", |lua: &mut Lua, table: Table, new: Option<Table>| {
        table.set_metatable(lua, new.as_ref())
    })?;
    lua.register("extend", |lua: &mut Lua| {
        lua.define(TypeDef::extension("Guard").function(FunctionDef::new("i8", || "a function")))
            .map(drop)
    })?;
    dynamic(lua)
}
