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

    fn by_path(&mut self) -> &mut self::Dial {
        Self::turn(self)
    }

    fn nested(&mut self) -> lua_bridge::Result<Option<&mut Self>> {
        Ok(Some(Self::turn(self)))
    }

    #[lua(operator = "shl")]
    fn raise(&mut self, by: i32) -> &mut Self {
        self.level += by;
        self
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
        lua.convert::<Value>(lua_bridge::__private::Chained::new(&byte, false, &byte, None))
    })
    .unwrap();
    let error = env.global::<Function>("peek").unwrap().run(&mut env, [1]).unwrap_err();
    assert!(error.to_string().contains("cannot be returned"), "{error}");
}

#[test]
fn a_chain_holds_however_its_result_is_spelled() {
    env()
        .exec(
            "local dial = Host.Dial()
             local last = dial:by_path():by_path():nested():nested() << 10 << 10
             assert(rawequal(last, dial) and dial.level == 24)",
        )
        .unwrap();
}

#[test]
fn a_chain_copies_no_struct() {
    #[derive(Default)]
    struct NeverCloned;

    impl Clone for NeverCloned {
        fn clone(&self) -> Self {
            panic!("cloned")
        }
    }

    #[derive(Struct, Clone, Default)]
    struct Search {
        terms: Vec<i32>,
        #[lua(skip)]
        _mark: NeverCloned,
    }

    #[export]
    impl Search {
        fn term(&mut self, term: i32) -> &mut Self {
            self.terms.push(term);
            self
        }
    }

    let mut env = env();
    env.set_global("search", Search::default()).unwrap();
    env.exec("assert(#search:term(1):term(2).terms == 2)").unwrap();
}

#[test]
fn a_foreign_struct_chains_unless_it_comes_as_a_table() {
    #[derive(Clone, Default)]
    struct Score {
        count: i32,
    }

    #[derive(Struct)]
    #[lua(foreign = "Score")]
    struct ScoreFields {
        count: i32,
    }

    #[export]
    impl ScoreFields {
        #[lua(constructor)]
        fn zero() -> Score {
            Score::default()
        }

        fn bump(this: &mut Score) -> &mut Score {
            this.count += 1;
            this
        }
    }

    env()
        .exec(
            "assert(Host.Score():bump():bump().count == 2)
             fails('construct it first', Host.Score.bump, { count = 1 })",
        )
        .unwrap();
}

#[test]
fn a_finalizer_can_take_the_first_view_while_another_is_being_made() {
    #[derive(Class, Default)]
    struct Mixer {
        left: Dial,
        right: Dial,
    }

    let mut env = env();
    env.register("Mixer", Mixer::default).unwrap();
    env.exec(
        "collectgarbage('incremental', 1, 1000, 24)
         local mixer, countdown, old
         local function arm()
           setmetatable({}, { __gc = function()
             countdown = countdown and countdown - 1
             if countdown == 0 then old = mixer.left end
             if not done then arm() end
           end })
         end
         arm()
         collectgarbage()
         for round = 0, 39 do
           mixer, old, countdown = Mixer(), nil, nil
           countdown = round % 4 + 1
           local _ = mixer[round < 20 and 'right' or 'left']
           countdown = nil
           mixer.left = { level = 5 }
           assert(not old or old.level == 0, round)
           interleaved = interleaved or old
         end
         done = true
         assert(interleaved)",
    )
    .unwrap();
}
