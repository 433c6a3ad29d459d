//! Host functions that must compile with no more annotation than they have here.

use std::borrow::Cow;

use lua_bridge::{
    Class, Error, FromLua, HostFn, IntoLua, IntoLuaMulti, Lua, Result, Returns, Value, export,
};

use crate::env;

fn any<M>(lua: &mut Lua, name: &str, function: impl HostFn<M>) -> Result<()> {
    lua.register(name, function)
}

fn returning<R: Returns>(lua: &mut Lua, function: impl Fn(i32) -> R + 'static) -> Result<()> {
    lua.register("returning", function)
}

fn converting<A: FromLua, R: IntoLua>(
    lua: &mut Lua,
    function: impl Fn(A) -> Result<R> + 'static,
) -> Result<()> {
    lua.register("converting", function)
}

fn with_token<R: IntoLuaMulti>(
    lua: &mut Lua,
    function: impl Fn(&mut Lua, &str) -> R + 'static,
) -> Result<()> {
    lua.register("with_token", function)
}

/// No standard error, so only this conversion makes `?` work.
struct Refusal;

impl From<Refusal> for Error {
    fn from(_: Refusal) -> Self {
        Error::host("refused")
    }
}

type Name<'a> = Cow<'a, str>;

#[export]
#[allow(mismatched_lifetime_syntaxes)]
fn hidden_lifetime(text: &str) -> Name {
    text.into()
}

#[test]
fn generic_code_and_bare_closures_register() -> Result<()> {
    let mut env = env();
    any(&mut env, "unannotated", |count| "a".repeat(count))?;
    any(&mut env, "boxed", Box::new(str::len) as Box<dyn FnMut(&str) -> usize>)?;
    any(&mut env, "own_error", |ok: bool| Ok(ok.then_some(1).ok_or(Refusal)?))?;
    any(&mut env, "only_error", || Err::<(), _>(Refusal.into()))?;
    returning(&mut env, |n| n + 1)?;
    converting(&mut env, |text: String| Ok(text.len()))?;
    with_token(&mut env, |_, text| (text.len(), true))?;
    env.exec(
        "assert(unannotated(2) == 'aa' and boxed('abc') == 3 and own_error(true) == 1)
         assert(returning(1) == 2 and converting('ab') == 2 and with_token('a') == 1)
         assert(Host.hidden_lifetime('x') == 'x')
         fails('refused', own_error, false)
         fails('refused', only_error)",
    )
}

/// An iterator that converts to a table.
struct Rows(std::ops::Range<i32>);

impl Iterator for Rows {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        self.0.next()
    }
}

impl IntoLua for Rows {
    fn into_lua(self, lua: &mut Lua) -> Result<Value> {
        lua.convert(self.collect::<Vec<_>>())
    }
}

#[export]
fn converted_rows() -> impl Iterator<Item = i32> + IntoLua {
    Rows(0..3)
}

trait Answer: Returns {}

impl Answer for Result<i32> {}

#[export]
fn answer() -> impl Answer {
    Ok(42)
}

#[derive(Class)]
struct Plain;

type Aliased<'a> = Plain;

#[export]
fn is_given(_first: &Aliased<'_>, second: Option<&mut Aliased<'_>>) -> bool {
    second.is_some()
}

#[test]
fn a_type_counts_for_what_it_is_and_not_for_how_it_is_spelled() -> Result<()> {
    let mut env = env();
    env.set_global("both", [Plain, Plain])?;
    env.exec(
        "assert(#Host.converted_rows() == 3 and Host.answer() == 42)
         assert(Host.is_given(both[1], both[2]) and not Host.is_given(both[1]))",
    )
}
