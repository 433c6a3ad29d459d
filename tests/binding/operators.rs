//! Every metamethod, on classes and structs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use lua_bridge::{
    Class, Enum, Env, FunctionDef, Iter, Obj, Operator, Spawn, Struct, TypeDef, Value, export,
};

use crate::env;

#[derive(Enum, Clone, Copy)]
enum Side {
    Left = 100,
}

#[derive(Class, Default)]
struct Shelf {
    label: String,
    closed: u32,
    #[lua(skip)]
    items: BTreeMap<String, i64>,
}

#[export]
impl Shelf {
    #[lua(constructor)]
    fn new(label: String) -> Self {
        Self { label, ..Self::default() }
    }

    #[lua(operator = "index")]
    fn by_name(&self, name: &str) -> Option<i64> {
        self.items.get(name).copied()
    }

    #[lua(operator = "index")]
    fn by_position(&self, position: usize) -> Option<i64> {
        self.items.values().nth(position.checked_sub(1)?).copied()
    }

    #[lua(operator = "index")]
    fn by_shelf(&self, other: &Self) -> bool {
        self.label < other.label
    }

    #[lua(operator = "newindex")]
    fn put(&mut self, name: String, count: i64) {
        self.items.insert(name, count);
    }

    #[lua(operator = "newindex")]
    fn put_by_flag(&mut self, flag: bool, count: i64) {
        self.put(flag.to_string(), count);
    }

    #[lua(operator = "pairs")]
    fn entries(&self) -> impl Iterator<Item = (&String, &i64)> {
        self.items.iter()
    }

    #[lua(operator = "eq")]
    fn same(&self, other: &Self) -> bool {
        self.label == other.label
    }

    #[lua(operator = "tostring")]
    fn show(&self) -> String {
        format!("the {} shelf", self.label)
    }

    #[lua(operator = "close")]
    fn close(&mut self, error: Value) {
        self.closed += if error == Value::Nil { 1 } else { 10 };
    }
}

#[derive(Class, Default)]
struct Bookshelf {
    #[lua(base)]
    shelf: Shelf,
}

#[derive(Class)]
struct Crate;

#[derive(Struct, Clone, Default)]
struct Span {
    from: i64,
    to: i64,
}

#[export]
impl Span {
    #[lua(operator = "index")]
    fn end(&self, _side: Side) -> i64 {
        self.from
    }

    #[lua(operator = "pairs")]
    fn each(self) -> impl Iterator<Item = i64> {
        self.from..=self.to
    }

    #[lua(operator = "close")]
    fn shut(&mut self) {
        self.to = self.from;
    }
}

fn with_shelves() -> (Env, Obj<Shelf>) {
    let mut env = env();
    env.set_source("Shelved", "return {}").unwrap();
    let plain = env.spawn(Shelf::new("top".into())).unwrap();
    let bound = Bookshelf { shelf: Shelf::new("top".into()) };
    let bound = env.spawn_with(bound, Spawn::new().module("Shelved")).unwrap();
    env.set_global("plain", plain).unwrap();
    env.set_global("bound", bound).unwrap();
    env.set_global("box", Crate).unwrap();
    (env, plain)
}

#[test]
fn index_serves_keys_of_any_type_that_name_no_member() {
    let code = "
        plain.tea, plain[true] = 3, 4
        assert(plain.tea == 3 and plain['true'] == 4 and plain.label == 'top')
        assert(plain[1] == 3 and plain[3] == nil and plain[-1] == nil and plain[1.5] == nil)
        assert(plain[Host.Shelf('zinc')] == true and plain[box] == nil and plain[{}] == nil)
        plain.tea = 5
        assert(plain.tea == 5, 'a value was cached')
        fails('no overload takes (Shelf, string, string)', function() plain.tea = 'x' end)
        fails('unknown property', function() plain[1] = 1 end)";
    with_shelves().0.exec(code).unwrap();
}

#[test]
fn an_instance_keeps_its_own_fields_and_hides_nothing_of_the_hosts() {
    let code = "
        bound.Object.tea = 1
        bound.tea, bound[false], bound.combo, bound[7] = 2, 3, 'mine', 'seven'
        assert(bound.Object.tea == 2 and bound.Object['false'] == 3 and rawget(bound, 'tea') == nil)
        assert(rawget(bound, 'combo') == 'mine' and bound.Object.combo == nil and bound[7] == 'seven')";
    with_shelves().0.exec(code).unwrap();
}

#[test]
fn a_class_has_eq_tostring_pairs_and_close() {
    let (mut env, plain) = with_shelves();
    env.exec(
        "assert(plain == Host.Shelf('top') and plain ~= Host.Shelf('low') and plain == bound.Object)
         assert(plain ~= box and box ~= plain and bound ~= {} and plain ~= io.stdout)
         assert(tostring(plain) == 'the top shelf' and tostring(bound) == 'the top shelf')
         plain.b, plain.a, bound.Object.c = 2, 1, 3
         local seen = ''
         for name, count in pairs(plain) do seen = seen .. name .. count end
         for name, count in pairs(bound) do seen = seen .. name .. count end
         assert(seen == 'a1b2c3', seen)
         do local _ <close> = plain; local _ <close> = bound end
         pcall(function() local _ <close> = plain; error('boom') end)
         assert(plain.closed == 11 and bound.closed == 1)",
    )
    .unwrap();
    env.destroy(plain).unwrap();
    env.exec(
        "assert(plain ~= Host.Shelf('top') and tostring(plain) == 'Shelf (released)')
         do local _ <close> = plain end
         fails('released', pairs, plain)",
    )
    .unwrap();
}

#[test]
fn a_struct_has_index_pairs_and_close() {
    let mut env = env();
    env.set_global("span", Span { from: 2, to: 4 }).unwrap();
    env.exec(
        "assert(span[Host.Side.Left] == 2 and span.Left == 2)
         fails(\"unknown field 'Right'\", function() return span.Right end)
         local sum = 0
         for n in pairs(span) do sum = sum + n end
         do local _ <close> = span end
         assert(sum == 9 and span.to == 2)",
    )
    .unwrap();
}

#[test]
fn the_builder_declares_them_too() {
    struct Bag;
    let mut env = env();
    let pairs = FunctionDef::method("pairs", |_: &Bag| Iter::new([("a", 1)]));
    let def = TypeDef::class::<Bag>("Bag")
        .operator(Operator::Pairs, pairs)
        .operator(Operator::ToString, FunctionDef::method("show", |_: &Bag| "a bag"));
    env.define(def).unwrap();
    let bag = env.spawn(Bag).unwrap();
    env.set_global("bag", bag).unwrap();
    env.exec("assert(tostring(bag) == 'a bag' and select(2, pairs(bag)()) == 1)").unwrap();
    let again = FunctionDef::method("show", |_: &Bag| "");
    let error = env.define(TypeDef::extension("Bag").operator(Operator::ToString, again));
    assert!(error.unwrap_err().to_string().contains("duplicate member '__tostring'"));
}

#[test]
fn a_function_named_like_a_metamethod_gets_a_warning() {
    let warnings = Rc::new(RefCell::new(Vec::new()));
    let sink = warnings.clone();
    let warn =
        move |text: &[u8]| sink.borrow_mut().push(String::from_utf8_lossy(text).into_owned());
    let mut env = Env::builder().on_warn(warn).build().unwrap();
    let named = |name| FunctionDef::new(name, || ());
    env.define(TypeDef::class::<u8>("Odd").function(named("__index")).function(named("__mine")))
        .unwrap();
    env.define(TypeDef::extension("Odd").function(named("__close"))).unwrap();
    let [index, close] = &warnings.take()[..] else { panic!("expected two warnings") };
    assert!(index.contains("Odd.__index") && index.contains("operator = \"index\""), "{index}");
    assert!(close.contains("operator = \"close\""), "{close}");
}
