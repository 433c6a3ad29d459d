use lua_bridge::{Class, Env, Lua, Result};

struct Opaque;

#[derive(Class)]
struct Actor;

#[derive(Class)]
struct Body {
    range: std::ops::Range<i32>,
}

fn main() -> Result<()> {
    let (mut env, name) = (Env::new()?, String::new());
    env.register("first", |_: Opaque, _: i32| ())?;
    env.register("third", |_: &mut Lua, _: i32, _: Vec<Opaque>| ())?;
    env.register("result", |_: i32| Opaque)?;
    env.register("error", |text: &str| text.parse::<i32>())?;
    env.register("late", |_: i32, _: &mut Lua| ())?;
    env.register("beside", |_: &mut Lua, _: &Actor| ())?;
    captures(&mut env, name)
}

fn captures(env: &mut Env, name: String) -> Result<()> {
    env.register("captures", async move |n: usize| name.len() + n)
}
