//! The host's types, and the globals that `workloads.lua` asks for.

use lua_bridge::__private::{Export, inventory};
use lua_bridge::{
    Class, Error, FunctionDef, Lua, Mode, Multicast, Obj, ParamDef, Result, Signature, Spawn,
    Struct, Type, TypeDef, export,
};

#[derive(Class, Default)]
pub struct Actor {
    pub hp: i64,
    pub on_hit: Multicast<(i64,)>,
}

#[export]
impl Actor {
    fn heal(&mut self, amount: i64) -> i64 {
        self.hp = self.hp.wrapping_add(amount);
        self.hp
    }

    #[lua(overridable, name = "Tick")]
    pub fn tick(this: Obj<Self>, lua: &mut Lua, _dt: f64) -> Result<()> {
        lua.get_mut(this)?.hp += 1;
        Ok(())
    }
}

#[derive(Class, Default)]
struct Child(#[lua(base)] Actor);

#[derive(Class, Default)]
struct Grandchild(#[lua(base)] Child);

#[derive(Class, Default)]
struct Derived(#[lua(base)] Grandchild);

#[derive(Struct, Clone, Copy, Default)]
struct Vec3 {
    x: f64,
    y: f64,
    z: f64,
}

#[export]
impl Vec3 {
    #[lua(operator = "add")]
    fn plus(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y, z: self.z + other.z }
    }

    #[lua(operator = "mul")]
    fn times(self, factor: f64) -> Self {
        Self { x: self.x * factor, y: self.y * factor, z: self.z * factor }
    }
}

#[derive(Class, Default)]
struct Body {
    location: Vec3,
}

fn never_built() -> TypeDef {
    unreachable!("no scenario touches the unused classes")
}

/// Exports 1,000 classes, with the record that the derive makes for each.
macro_rules! export_unused {
    (of $digits:tt) => { export_unused!(@ [] $digits $digits $digits); };
    (@ [$($chosen:tt)*]) => {
        const _: () = {
            const NAME: &str = concat!("Unused", $($chosen),*);
            struct Unused;
            inventory::submit!(Export::Type(NAME, std::any::TypeId::of::<Unused>, never_built));
        };
    };
    (@ $chosen:tt [] $($rest:tt)*) => {};
    (@ [$($chosen:tt)*] [$digit:tt $($others:tt)*] $($rest:tt)*) => {
        export_unused!(@ [$($chosen)* $digit] $($rest)*);
        export_unused!(@ [$($chosen)*] [$($others)*] $($rest)*);
    };
}

export_unused!(of [0 1 2 3 4 5 6 7 8 9]);

fn echo(text: &str) -> &str {
    text
}

fn dynamic_add() -> Result<FunctionDef> {
    let integer = |name| ParamDef::new(name, Type::of::<i64>(), Mode::In);
    let signature =
        Signature::new([integer("a"), integer("b"), ParamDef::result(Type::of::<i64>())])?;
    Ok(FunctionDef::dynamic("dynamic_add", &signature, |_, params| {
        params.set(2, params.get::<i64>(0)?.wrapping_add(*params.get(1)?))
    }))
}

/// Gives each class of `Derived`'s line 50 more members.
pub fn pad_classes(lua: &mut Lua) -> Result<()> {
    for class in ["Actor", "Child", "Grandchild", "Derived"] {
        let members = (0..50).map(|index| FunctionDef::new(format!("{class}{index}"), || ()));
        lua.define(members.fold(TypeDef::extension(class), TypeDef::function))?;
    }
    Ok(())
}

pub fn install(lua: &mut Lua) -> Result<()> {
    let mut total = 0_i64;
    lua.register("nop", || ())?;
    lua.register("add", |a: i64, b: i64| a.wrapping_add(b))?;
    lua.register("vec", |x: f64, y: f64, z: f64| Vec3 { x, y, z })?;
    lua.register("echo", echo)?;
    lua.register("sum_diff", |a: i64, b: i64| (a.wrapping_add(b), a.wrapping_sub(b)))?;
    lua.register("refuse", || Err::<(), _>(Error::host("refused")))?;
    lua.register("count", move |amount: i64| {
        total = total.wrapping_add(amount);
        total
    })?;
    let dynamic = lua.create_function_from(&dynamic_add()?)?;
    lua.set_global("dynamic_add", dynamic)?;
    pad_classes(lua)?;
    let objects = [
        ("obj", lua.spawn(Actor::default())?.erase()),
        ("derived", lua.spawn(Derived::default())?.erase()),
        ("instance", lua.spawn_with(Actor::default(), Spawn::new().module("Ticker"))?.erase()),
        ("body", lua.spawn(Body::default())?.erase()),
    ];
    objects.into_iter().try_for_each(|(name, object)| lua.set_global(name, object))
}
