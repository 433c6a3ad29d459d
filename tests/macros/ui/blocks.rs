use lua_bridge::export;

#[export]
struct NotABlock;

struct Generic<T>(T);

#[export]

struct Actor;

#[export]
impl Default for Actor {
    fn default() -> Self {
        Self
    }
}

macro_rules! members {
    () => {};
}

#[export]
impl Actor {
    members!();

    #[lua(skip)]
    members!();

    #[lua(name = "hp")]
    const HP: i32 = 0;

    #[lua(getter)]
    fn hp(&self) -> i32 {
        0
    }

    #[lua(setter)]
    fn set_hp(&mut self, _hp: i32) {}

    #[lua(setter, name = "hp")]
    fn put_hp(&mut self, _hp: i32) {}

    #[lua(setter)]
    fn set_speed(&mut self, _speed: i32) {}

    #[lua(constructor)]
    fn new() {}

    #[lua(constructor)]
    fn create() {}

    #[lua(operator = "add")]
    fn plus(&self) {}

    #[lua(operator = "add")]
    fn more(&self) {}

    #[lua(operator = "__sub")]
    fn minus(&self) {}
}

struct Math;

#[export(library)]
impl Math {
    fn method(&self) {}

    #[lua(constructor)]
    fn new() {}
}

trait Unnamed {}

#[export(library)]

fn main() {}
