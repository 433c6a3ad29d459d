use lua_bridge::{FromLua, IntoLua};

#[derive(FromLua)]
struct Unit;

#[derive(IntoLua)]
enum Never {}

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

#[derive(FromLua)]
#[lua(rename_all = "camelCase")]
struct Newtype(#[lua(default)] i32);

#[derive(FromLua)]
#[lua(tag = "kind")]
enum Internal {
    Pair(i32, i32),
    Clash { kind: i32 },
    #[lua(name = "Pair", rename_all = "camelCase")]
    Twin,
    Empty(),
}

#[derive(FromLua)]
#[lua(untagged, tag = "kind", rename_all = "camelCase")]
enum Untagged {
    #[lua(name = "first")]
    First,
    Second,
}

#[derive(FromLua)]
#[lua(content = "c", rename_all = "Title Case")]
enum NoTag {
    One(i32),
}

#[derive(FromLua)]
#[lua(tag = "t", content = "t")]
enum SameKeys {
    One(i32),
}

#[derive(FromLua)]
#[lua(tag = "t", content = "c")]
enum NoContent {
    One,
}

fn main() {}
