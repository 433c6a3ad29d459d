use lua_bridge::{Class, Multicast, Struct, export};

#[derive(Class)]
struct Dial;

#[export]
impl Dial {
    #[lua(overload)]
    fn turn(&self) {}

    #[lua(name = "turn")]
    fn turn_by(&self, _: i32) {}

    #[lua(operator = "len")]
    fn length(&self) {}

    #[lua(operator = "len")]
    fn size(&self) {}

    #[lua(operator = "add", overload)]
    fn plus(&self, _: i32) {}

    #[lua(getter, overload)]
    fn angle(&self) -> i32 {
        0
    }
}

#[derive(Class)]
#[lua(instances(Wrong = Vec<i32>, Short = Pair<i32>))]
struct Pair<A, B> {
    first: A,
    second: B,
}

#[derive(Struct)]
struct Borrowing<'a>(#[lua(skip)] &'a str);

#[derive(Class)]
#[lua(foreign = "String")]
struct Text {
    on_change: Multicast<()>,
}

#[derive(Struct)]
#[lua(foreign = "std::ops::Range<i32>")]
struct Span {
    start: u8,
}

fn main() {}
