//! Functions and operators that are chosen by their arguments.

use lua_bridge::{
    Class, Enum, FromLua, FunctionDef, Mode, Obj, ParamDef, Signature, Struct, Table, Type,
    TypeDef, Value, Variadic, export,
};

use crate::env;

#[derive(Struct, Clone, Copy, Default, PartialEq)]
struct Arrow {
    x: f64,
}

#[export]
impl Arrow {
    #[lua(constructor, overload)]
    fn new(x: f64) -> Self {
        Self { x }
    }

    #[lua(constructor, overload)]
    fn parsed(text: &str) -> Result<Self, std::num::ParseFloatError> {
        text.parse().map(Self::new)
    }

    #[lua(operator = "mul")]
    fn scaled(self, by: f64) -> Self {
        Self::new(self.x * by)
    }

    #[lua(operator = "mul")]
    fn dot(self, other: Self) -> f64 {
        self.x * other.x
    }
}

#[export]
impl Arrow {
    #[lua(operator = "mul")]
    fn scaling(by: f64, arrow: Self) -> Self {
        arrow.scaled(by + 100.0)
    }
}

#[derive(Class, Default)]
struct Animal;

#[derive(Class, Default)]
struct Cat(#[lua(base)] Animal);

#[derive(Enum, Clone)]
enum Mood {
    Calm,
}

#[derive(FromLua)]
struct Order {
    #[allow(dead_code)]
    count: u32,
}

macro_rules! overloads {
    ($library:ident { $($name:ident($($params:tt)*);)* }) => {
        struct $library;

        #[export(library)]
        impl $library {$(
            #[lua(name = "f", overload)]
            #[allow(unused_variables)]
            fn $name($($params)*) -> &'static str {
                stringify!($name)
            }
        )*}
    };
}

overloads!(Numbers { float(x: f64); byte(n: u8); wide(n: i64); none(); two(a: i64, b: bool); });
overloads!(Floats { narrow(x: f32); wide(x: f64); narrows(all: Vec<f32>); wides(all: Vec<f64>); });
overloads!(Things {
    any(value: Value); table(table: Table); base(animal: &Animal); derived(cat: Obj<Cat>); arrow(arrow: Arrow);
    order(order: Order); words(words: Vec<String>); counts(counts: Vec<i32>); mood(mood: Mood);
});
overloads!(Counts {
    many(all: Variadic<i64>); one(a: i64); padded(a: &str, #[lua(default = 1)] b: i64, c: Option<i64>);
});

#[export(name = "Twice", overload)]
fn twice_number(n: i64) -> i64 {
    n * 2
}

#[export(name = "Twice", overload)]
fn twice_text(text: &str) -> String {
    text.repeat(2)
}

fn chosen(library: &str, cases: &[(&str, &str)]) {
    let mut env = env();
    env.set_global("animal", Animal).unwrap();
    env.set_global("cat", Cat::default()).unwrap();
    // The later rounds go by what the first has remembered.
    for (arguments, expected) in cases.iter().cycle().take(3 * cases.len()) {
        let got = env.eval::<String>(format!("return (Host.{library}.f({arguments}))"));
        assert_eq!(got.unwrap(), *expected, "f({arguments})");
    }
}

#[test]
fn an_exact_number_type_wins_and_then_the_first_that_fits() {
    chosen("Floats", &[("0.1", "wide"), ("1", "wide"), ("{ 1e300 }", "wides")]);
    chosen("Numbers", &[("1", "byte"), ("300", "wide"), ("1.0", "float"), ("1.5", "float")]);
    chosen(
        "Numbers",
        &[
            ("", "none"),
            ("nil", "none"),
            ("1, nil", "byte"),
            ("1.0, false", "two"),
            ("1, true", "two"),
        ],
    );
}

#[test]
fn the_nearest_class_wins_and_tables_go_by_their_contents() {
    chosen(
        "Things",
        &[("animal", "base"), ("cat", "derived"), ("Host.Arrow(1)", "arrow"), ("print", "any")],
    );
    chosen(
        "Things",
        &[
            ("{ x = 1 }", "arrow"),
            ("{ count = 1 }", "order"),
            ("{ 'a' }", "words"),
            ("{ 1 }", "counts"),
        ],
    );
    chosen(
        "Things",
        &[("{ true }", "table"), ("'Calm'", "mood"), ("0", "mood"), ("'Wild'", "any"), ("", "any")],
    );
}

#[test]
fn defaults_options_and_variadics_count() {
    chosen(
        "Counts",
        &[
            ("1", "one"),
            ("", "many"),
            ("1, 2, 3", "many"),
            ("'a'", "padded"),
            ("'a', nil, 2", "padded"),
        ],
    );
}

#[test]
fn operators_constructors_and_free_functions_have_overloads() {
    let code = "
        local v = Host.Arrow(3)
        for _ = 1, 3 do
          assert((v * 2).x == 6 and (2 * v).x == 306 and v * v == 9 and Host.Arrow('3') == v)
        assert(Host.Twice(2) == 4 and Host.Twice('a') == 'aa')
          assert(Host.Twice(2.0) == 4 and not pcall(Host.Twice, 2.5) and Host.Arrow(0.5).x == 0.5)
        end";
    env().exec(code).unwrap();
}

#[test]
fn with_no_match_the_error_lists_the_signatures() {
    let error = |code| env().exec(code).unwrap_err().to_string();
    assert_eq!(
        error("Host.Arrow(1, {})"),
        "chunk:1: Arrow: no overload takes (integer, table); expected (x: number) or (text: string)"
    );
    assert!(error("Host.Counts.f(1, 'a')").ends_with("or (a: string, b?: integer, c: integer?)"));
    assert!(error("return Host.Arrow(1) * 'a'").contains("(self: Arrow, by: number)"));
    assert_eq!(error("Host.Arrow('a')"), "chunk:1: Arrow: invalid float literal");
}

#[test]
fn an_extension_adds_overloads_to_a_type_that_is_in_use() {
    let mut env = env();
    let text = Signature::new([
        ParamDef::new("text", Type::of::<String>(), Mode::In),
        ParamDef::result(Type::of::<i64>()),
    ]);
    let of_text = FunctionDef::dynamic("size", &text.unwrap(), |_, params| params.set(1, -1_i64));
    let of_number = FunctionDef::new("size", |n: i64| n).overload();
    env.define(TypeDef::library("Sizes").function(of_number)).unwrap();
    env.exec("assert(Host.Sizes.size(2, 'extra') == 2)").unwrap();
    let refusal = env.define(TypeDef::extension("Sizes").function(of_text.clone())).unwrap_err();
    assert!(refusal.to_string().contains("duplicate member 'size'"), "{refusal}");
    env.define(TypeDef::extension("Sizes").function(of_text.overload())).unwrap();
    env.exec("assert(Host.Sizes.size(2) == 2 and Host.Sizes.size('a') == -1)").unwrap();
}

#[test]
fn too_many_overloads_are_refused() {
    let add = |def: TypeDef, _| def.function(FunctionDef::new("f", || ()).overload());
    let mut env = env();
    env.define((0..200).fold(TypeDef::library("Most"), add)).unwrap();
    env.exec("Host.Most.f()").unwrap();
    let error = env.define((0..201).fold(TypeDef::library("More"), add)).unwrap_err();
    assert!(error.to_string().contains("over 200 overloads"), "{error}");
}
