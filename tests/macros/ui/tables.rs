use lua_bridge::{FromLua, IntoLua};

#[derive(FromLua)]
struct Pair(i32, i32);

#[derive(IntoLua)]
enum Choice {
    One,
}

#[derive(FromLua)]
struct Generic<T> {
    value: T,
}

#[derive(FromLua, IntoLua)]
#[lua(module = "Options")]
struct Options {
    #[lua(name = "b")]
    a: i32,
    b: i32,
    #[lua(skip, default)]
    c: i32,
    #[lua(read_only)]
    d: i32,
    #[lua(default(x))]
    e: i32,
}

#[derive(FromLua)]
struct WrongDefault {
    #[lua(default = true)]
    hp: i32,
}

fn main() {}
