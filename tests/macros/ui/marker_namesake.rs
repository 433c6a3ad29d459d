struct Pocket<T>(T);

use Pocket as Slot;

#[derive(lua_bridge::Class)]
struct Bag {
    first: Slot<i32>,
}

fn main() {}
