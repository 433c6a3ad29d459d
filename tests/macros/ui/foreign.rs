use std::ops::Range;
use std::sync::Arc;

use lua_bridge::{Env, FromLua, Struct, export};

#[derive(Struct)]
#[lua(foreign = "Range<i32>", name = "Interval")]
struct RangeFields {
    start: i32,
}

#[export]
impl RangeFields {
    fn first(&self) -> i32 {
        self.start
    }
}

#[derive(FromLua)]
struct Options {
    ports: Range<i32>,
}

fn main() {
    _ = Env::new().unwrap().set_global("shared", Arc::new(0..1));
}
