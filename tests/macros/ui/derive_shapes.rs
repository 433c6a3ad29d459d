use lua_bridge::{Class, Enum, Struct};

#[derive(Struct, Clone)]
struct Generic<T>(#[lua(skip)] T);

#[derive(Class)]
struct Borrowing<'a> {
    cells: &'a mut [i32],
    total: Option<&'a mut i32>,
}

#[derive(Class)]
union Union {
    bits: u32,
}

#[derive(Struct)]
enum NotAStruct {}

#[derive(Enum)]
struct NotAnEnum;

#[derive(Enum)]
enum Empty {}

#[derive(Enum)]
enum WithFields<const N: usize> {
    Tuple(i32),
    Named { x: i32 },
}

#[derive(Struct)]
struct Unnamed(i32);

#[derive(Struct)]
#[lua(rename_all = "PascalCase")]
struct SameFields {
    max_hp: i32,
    #[lua(name = "MaxHp")]
    limit: i32,
}

#[derive(Enum)]
#[lua(rename_all = "lowercase")]
enum SameEntries {
    Red,
    RED,
}

#[derive(Class)]
#[lua(locate_shared = find)]
struct TwoBases {
    #[lua(base)]
    first: i32,
    #[lua(base)]
    second: i32,
}

fn main() {}
