//! The host's own errors, on their way through a script.

use std::error::Error as StdError;
use std::{fmt, io};

use anyhow::Context;
use lua_bridge::{Class, Error, ErrorKind, Function, Lua, Obj, Returns, export, fallible};

use crate::env;

#[derive(Debug, PartialEq)]
struct Overdrawn(i64);

impl fmt::Display for Overdrawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "overdrawn by {}", self.0)
    }
}

impl StdError for Overdrawn {}

fn pay(amount: i64) -> Result<i64, Overdrawn> {
    if amount > 10 { Err(Overdrawn(amount - 10)) } else { Ok(10 - amount) }
}

type Loose<T> = Result<T, Box<dyn StdError>>;

struct Bank;

#[export(library)]
impl Bank {
    fn own(amount: i64) -> Result<i64, Overdrawn> {
        pay(amount)
    }

    fn any(amount: i64) -> anyhow::Result<i64> {
        Ok(pay(amount)?)
    }

    fn explained(amount: i64) -> anyhow::Result<i64> {
        pay(amount).context("cannot pay the rent")
    }

    fn boxed(amount: i64) -> Result<i64, Box<dyn StdError + Send + Sync>> {
        Ok(pay(amount)?)
    }

    fn loose(amount: i64) -> Loose<i64> {
        Ok(pay(amount)?)
    }

    fn text(word: &str) -> Result<&str, String> {
        word.strip_prefix('$').ok_or_else(|| format!("{word} is no price"))
    }

    fn io() -> io::Result<()> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn opaque() -> impl Returns {
        7
    }

    fn relay(lua: &mut Lua, callback: Function) -> anyhow::Result<()> {
        Ok(callback.run(lua, ())?)
    }
}

#[derive(Class)]
struct Teller;

#[export]
impl Teller {
    #[lua(overridable)]
    fn serve(this: Obj<Self>, lua: &mut Lua, amount: i64) -> anyhow::Result<i64> {
        lua.get(this)?;
        Ok(pay(amount)?)
    }
}

fn source<E: StdError + 'static>(error: &Error) -> Option<&E> {
    error.source()?.downcast_ref()
}

#[test]
fn an_exported_function_returns_any_error_and_the_host_gets_it_back() {
    let mut env = env();
    for name in ["own", "any", "boxed"] {
        assert_eq!(env.eval::<i64>(format!("return Host.Bank.{name}(4)")).unwrap(), 6);
        let error = env.exec(format!("Host.Bank.{name}(13)")).unwrap_err();
        assert_eq!(error.to_string(), format!("chunk:1: Bank.{name}: overdrawn by 3"));
        assert_eq!((error.kind(), source(&error)), (ErrorKind::Host, Some(&Overdrawn(3))));
    }
    let error = env.exec("Host.Bank.io()").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_eq!(source::<io::Error>(&error).unwrap().kind(), io::ErrorKind::NotFound);
    env.exec(
        "fails('overdrawn by 1', Host.Bank.loose, 11)
         fails('tea is no price', Host.Bank.text, 'tea')
         assert(Host.Bank.text('$3') == '3' and Host.Bank.opaque() == 7)",
    )
    .unwrap();
}

#[test]
fn a_context_and_its_cause_both_reach_the_script() {
    let error = env().exec("Host.Bank.explained(12)").unwrap_err();
    assert!(error.to_string().ends_with("cannot pay the rent: overdrawn by 2"), "{error}");
    assert_eq!(error.source().unwrap().source().unwrap().downcast_ref(), Some(&Overdrawn(2)));
}

#[test]
fn a_scripts_error_passes_through_anyhow_unchanged() {
    let code = "local thrown = {}
                local _, caught = pcall(Host.Bank.relay, function() error(thrown) end)
                assert(caught == thrown)";
    env().exec(code).unwrap();
}

#[test]
fn closures_use_the_question_mark_and_end_in_a_bare_ok() {
    let mut env = env();
    env.register("bare", || Ok(1)).unwrap();
    env.register("read", |path: &str| Ok(std::fs::read_to_string(path)?)).unwrap();
    env.register("any", |amount: i64| Ok(Bank::any(amount)?)).unwrap();
    env.register("boxed", |amount: i64| Ok(Bank::boxed(amount)? + Bank::loose(amount)?)).unwrap();
    env.register("parse", |text: Option<&str>| Ok(text.ok_or("no text")?.parse::<u8>()?)).unwrap();
    env.register("own", fallible(pay)).unwrap();
    env.register("mixed", fallible(|text: &str| anyhow::Ok(pay(text.parse()?)?))).unwrap();
    for call in ["any(13)", "boxed(13)", "own(13)", "mixed('13')"] {
        assert_eq!(source(&env.exec(call).unwrap_err()), Some(&Overdrawn(3)), "{call}");
    }
    assert_eq!(env.exec("read('')").unwrap_err().kind(), ErrorKind::Io);
    env.exec("assert(bare() == 1) fails('no text', parse) fails('too large', parse, '256')")
        .unwrap();
}

#[test]
fn an_overridable_function_has_its_own_error() {
    let mut env = env();
    let teller = env.spawn(Teller).unwrap();
    assert_eq!(Teller::serve(teller, &mut env, 1).unwrap(), 9);
    let error = Teller::serve(teller, &mut env, 11).unwrap_err();
    assert!(error.chain().any(|it| it.downcast_ref() == Some(&Overdrawn(1))), "{error:?}");
}
