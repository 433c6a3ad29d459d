use lua_bridge::{Class, Delegate, Multicast, Slot, Struct};

#[derive(Struct)]
struct InStruct {
    changed: Multicast<()>,
}

#[derive(Class)]
struct Nested {
    slots: Vec<Slot<i32>>,
}

#[derive(Class)]
struct Unnamed(#[lua(name = "changed")] Multicast<()>);

#[derive(Class)]
struct Parameters {
    #[lua(params(amount))]
    too_few: Multicast<(i32, i32)>,
    #[lua(params(a, a))]
    repeated: Delegate<(i32, i32), bool>,
    #[lua(params = "a", read_only)]
    malformed: Delegate<(i32,)>,
}

fn main() {}
