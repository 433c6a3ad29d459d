//! Rust's iterators in `for` loops.

use std::io::{self, BufRead};
use std::rc::Rc;

use lua_bridge::{Class, Iter, Value, export};

use crate::env;

#[derive(Class)]
struct Poem {
    text: String,
}

#[export]
impl Poem {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(' ')
    }

    fn chorus(&self) -> Box<dyn Iterator<Item = char> + '_> {
        Box::new(self.text.chars().cycle())
    }

    fn each_of(&self, values: lua_bridge::Variadic<Value>) -> impl Iterator<Item = Value> {
        values.0.into_iter()
    }

    fn count(&self) -> impl Iterator<Item = usize> + use<> {
        self.text.len()..
    }

    fn lines(bytes: lua_bridge::Bytes) -> io::Result<impl Iterator<Item = io::Result<String>>> {
        Ok(io::Cursor::new(bytes.0).lines())
    }
}

#[test]
fn an_exported_function_returns_an_iterator() {
    let mut env = env();
    env.set_global("poem", Poem { text: "so much depends".into() }).unwrap();
    env.exec(
        r"local seen = ''
          for word in poem:words() do seen = seen .. word .. '.'; poem.text = 'x' end
          assert(seen == 'so.much.depends.')
          for n in poem:count() do seen = n; if n == 3 then break end end
          assert(seen == 3)
          fails('use<>', function() for _ in poem:chorus() do end end)
          fails('UTF-8', function() for line in Host.Poem.lines('a\n\xff') do seen = line end end)
          assert(seen == 'a')",
    )
    .unwrap();
}

#[test]
fn the_iterator_is_dropped_when_the_loop_ends() {
    let (mut env, token) = (env(), Rc::new(()));
    let weak = Rc::downgrade(&token);
    env.register("forever", move || Iter::new(std::iter::repeat(weak.upgrade()).map(|_| 1)))
        .unwrap();
    env.register("few", || Iter::new([1])).unwrap();
    env.exec(
        "collectgarbage('stop')
         for _ in forever() do break end
         pcall(function() for _ in forever() do error('boom') end end)
         local step = few()
         assert(step() == 1 and step() == nil and step() == nil)
         kept = forever()",
    )
    .unwrap();
    assert_eq!(Rc::strong_count(&token), 2);
    env.exec("assert(kept() == 1) kept = nil collectgarbage()").unwrap();
    assert_eq!(Rc::strong_count(&token), 1);
}

#[test]
fn an_item_that_would_end_the_loop_is_an_error() {
    let mut env = env();
    env.register("gaps", || Iter::new([Some(1), None, Some(3)])).unwrap();
    env.exec("fails('starts with nil', function() for _ in gaps() do end end)").unwrap();
}

#[test]
fn copied_items_are_collected_with_their_iterator_and_none_is_nil() {
    let mut env = env();
    env.set_global("poem", Poem { text: String::new() }).unwrap();
    env.exec(
        "local owner = {}
         local weak = setmetatable({ owner }, { __mode = 'v' })
         owner.cycle = poem:each_of(owner)
         owner = nil
         collectgarbage()
         collectgarbage()
         assert(weak[1] == nil)
         fails('starts with nil', function() for n in poem:each_of(1, nil, 3) do last = n end end)
         assert(last == 1)",
    )
    .unwrap();
}
