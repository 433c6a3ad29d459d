use lua_bridge::{Class, Enum, Struct, export};

#[derive(Struct)]
#[lua(module = "OnlyForClasses", rename_all = "Title Case", name = "")]
struct Point {
    #[lua(base)]
    a: i32,
    #[lua(name = "x")]
    #[lua(name = "y")]
    b: i32,
    #[lua(skip, read_only)]
    c: i32,
    #[lua(read_only = true, name = 5)]
    d: i32,
    #[lua(name "x")]
    e: i32,
    #[lua]
    f: i32,
}

#[derive(Class)]
#[lua(locate, colour)]
struct Actor {
    #[lua(base, name = "Base")]
    a: i32,
    #[lua(params(x))]
    b: i32,
}

#[derive(Enum)]
#[lua(module = "Team")]
enum Team {
    #[lua(skip)]
    Red,
}

#[export(name = "OnlyForLibraries", manual = "text")]
impl Actor {
    #[lua(getter)]
    const A: i32 = 0;

    #[lua(hidden)]
    fn b(#[lua(out)] &self, #[lua(optional)] _x: i32) {}

    fn c(#[lua(name = "me")] _this: i32, #[lua(default = 0)] _lua: &mut lua_bridge::Lua) {}

    #[cfg_attr(all(), lua(skip))]
    fn d() {}

    #[lua(getter, setter, latent)]
    fn e(&self) -> i32 {
        0
    }
}

#[export(library, extend = "Actor")]
impl Point {}

#[export]
#[lua(constructor)]
fn free() {}

fn main() {}
