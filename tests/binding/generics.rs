//! Instances of generic types, and trait objects.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use lua_bridge::{Class, Multicast, Reflect, Root, Struct, export};

use crate::env;

#[derive(Class, Default)]
#[lua(instances(IntStack = Stack<i64>, WordStack = Stack<String>))]
struct Stack<T: Reflect> {
    items: Vec<T>,
    on_push: Multicast<(T,)>,
}

#[export(instances(Stack<i64>, Stack<String>))]
impl<Item: Reflect + Default> Stack<Item> {
    #[lua(constructor)]
    fn new() -> Self {
        Self::default()
    }

    fn push(&mut self, item: Item) {
        self.items.push(item);
    }

    fn top(&self) -> Option<&Item> {
        self.items.last()
    }
}

#[export]
impl Stack<i64> {
    fn sum(&self) -> i64 {
        self.items.iter().sum()
    }
}

#[derive(Struct, Clone)]
#[lua(instances(Pair = Row<u8, 2>))]
struct Row<T, const N: usize> {
    cells: [T; N],
}

#[test]
fn each_instance_is_a_type() {
    let mut env = env();
    env.set_global("row", Row { cells: [1_u8, 2] }).unwrap();
    env.exec(
        "local ints, words = Host.IntStack(), Host.WordStack()
         ints:push(2); ints:push(3); words:push('a')
         row.cells[2] = 5
         assert(ints:sum() == row.cells[2] and words:top() == 'a' and words.sum == nil and #ints.on_push == 0)
         fails('IntStack.push: argument #1 (item): expected i64', ints.push, ints, 'a')
         fails('expected IntStack, got WordStack', ints.top, words)",
    )
    .unwrap();
}

/// Something with an area.
#[export(rename_all = "PascalCase")]
trait Figure {
    fn area(&self) -> f64;
    fn grow(&mut self, #[lua(default = 2.0)] by: f64);

    fn name(&self) -> &str {
        "figure"
    }

    #[lua(operator = "lt")]
    fn is_smaller(&self, other: &dyn Figure) -> bool {
        self.area() < other.area()
    }

    fn boxed(self) -> Box<dyn Figure>
    where
        Self: Sized + 'static,
    {
        Box::new(self)
    }
}

#[export]
impl dyn Figure {
    fn double(&self, other: Option<&mut dyn Figure>) -> f64 {
        other.into_iter().for_each(|it| it.grow(2.0));
        self.area() * 2.0
    }
}

struct Square(f64);

impl Figure for Square {
    fn area(&self) -> f64 {
        self.0 * self.0
    }

    fn grow(&mut self, by: f64) {
        self.0 *= by;
    }
}

#[test]
fn a_trait_object_is_a_class_in_any_pointer() {
    let mut env = env();
    let cell: Rc<RefCell<dyn Figure>> = Rc::new(RefCell::new(Square(1.0)));
    env.register("Square", |side: f64| Square(side).boxed()).unwrap();
    env.set_global("cell", cell.clone()).unwrap();
    env.set_global("shared", Arc::new(Square(5.0)) as Arc<dyn Figure>).unwrap();
    env.exec(
        "local own = Square(3)
         own:Grow()
         assert(own:Area() == 36 and own:Name() == 'figure' and own:IsA(Host.Figure))
         assert(shared < own and own:double(cell) == 72 and shared:double() == 50)
         fails('read-only', shared.Grow, shared)
         fails('passed twice', own.double, own, own)
         fails('expected Figure, got table', own.Area, {})",
    )
    .unwrap();
    assert_eq!(cell.borrow().area(), 4.0);
    assert_eq!(env.global::<Arc<dyn Figure>>("shared").unwrap().area(), 25.0);
    let own: Root = env.eval("return Square(1)").unwrap();
    let class = env.class_of(own.obj()).unwrap();
    assert!(env.address_of(own.obj(), class).unwrap_err().to_string().contains("no address"));
    let lent: &mut (dyn Figure + 'static) = &mut Square(1.0);
    env.scope(|lua, scope| {
        let figure = scope.lend_mut(lua, lent)?;
        lua.call_method::<()>(figure, "Grow", 3)
    })
    .unwrap();
    assert_eq!(lent.area(), 9.0);
}
