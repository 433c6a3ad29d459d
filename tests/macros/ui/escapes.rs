use std::borrow::Cow;
use std::cell::Cell;

use lua_bridge::{Class, Env, export};

#[derive(Class)]
struct Context<'a> {
    name: &'a str,
}

thread_local!(static KEPT: Cell<&'static str> = const { Cell::new("") });

#[export]
impl<'a> Context<'a> {
    fn swap(&mut self, other: &mut Self) {
        std::mem::swap(self, other);
    }
}

#[export]
fn keep(context: &Context<'_>, _: Cow<'static, str>) -> usize {
    KEPT.set(context.name);
    0
}

fn main() {
    let mut env = Env::new().unwrap();
    env.scope(|lua, scope| {
        let local = vec![1];
        _ = scope.lend(lua, &local);
        _ = scope.function(lua, || local.len());
    });
    let mut list = vec![1];
    env.scope(|lua, scope| {
        _ = scope.lend_mut(lua, &mut list);
        list.push(2);
    });
}
