//! Methods that return their `&mut self`, as a builder's do.

use lua_bridge::{Class, Function, Lua, Struct, Table, Value, export};

use crate::env;

#[derive(Class, Default)]
struct Command {
    words: Vec<String>,
    #[lua(skip)]
    next: Option<Box<Self>>,
}

#[export]
impl Command {
    fn word(&mut self, word: String) -> &mut Self {
        self.words.push(word);
        self
    }

    fn number(&mut self, text: &str) -> Result<&mut Command, std::num::ParseIntError> {
        Ok(self.word(text.parse::<i32>()?.to_string()))
    }

    fn pipe(&mut self) -> &mut Self {
        self.next.get_or_insert_default()
    }
}

#[derive(Struct, Clone, Default)]
struct Dial {
    level: i32,
    #[lua(skip)]
    spare: Vec<Dial>,
}

#[export]
impl Dial {
    #[lua(constructor)]
    fn new() -> Self {
        Self::default()
    }

    fn turn(this: &mut Dial) -> &mut Self {
        this.level += 1;
        this
    }

    fn spare(&mut self) -> &mut Self {
        self.spare.push(Self { level: 7, spare: Vec::new() });
        &mut self.spare[0]
    }
}

#[derive(Class, Default)]
struct Panel {
    dial: Dial,
}

#[test]
fn each_call_of_a_chain_reaches_the_same_value() {
    let mut env = env();
    env.set_global("command", Command::default()).unwrap();
    env.set_global("panel", Panel::default()).unwrap();
    env.exec(
        "assert(command:word('a'):number('01'):word('b') == command)
         assert(table.concat(command.words) == 'a1b')
         fails('invalid digit', command.number, command, 'x')
         local own = Host.Dial()
         own:turn():turn()
         panel.dial:turn():turn():turn()
         assert(own.level == 2 and panel.dial.level == 3)
         assert(Host.Dial.turn({ level = 1 }):turn().level == 3)",
    )
    .unwrap();
}

#[test]
fn a_reference_to_another_value_is_copied_or_refused() {
    let mut env = env();
    env.set_global("command", Command::default()).unwrap();
    env.exec(
        "assert(Host.Dial():spare().level == 7)
         fails('not `self`, and cannot be copied', command.pipe, command)",
    )
    .unwrap();
}

#[test]
fn the_hidden_result_type_shows_no_other_value_in_the_frame() {
    let mut env = env();
    env.register("peek", |lua: &mut Lua, _: Table| {
        let byte = 0u8;
        lua.convert::<Value>(lua_bridge::__private::Chained::new(&byte, &byte, None, true))
    })
    .unwrap();
    let error = env.global::<Function>("peek").unwrap().run(&mut env, [1]).unwrap_err();
    assert!(error.to_string().contains("is not `self`"), "{error}");
}
