//! Where `#[export]` puts functions, and how it passes their parameters.

use lua_bridge::{Error, Function, Lua, Mode, Result, Struct, TypeDef, Variadic, export};

use crate::{env, member_names};

#[derive(Struct, Clone, Default)]
struct Step {
    length: i32,
}

struct Calc;

#[export(library)]
impl Calc {
    const LIMIT: f64 = 10.0;

    fn clamp(x: f64, #[lua(default = Self::LIMIT)] hi: f64) -> f64 {
        x.min(hi)
    }

    fn join(#[lua(default = "a")] left: &str, #[lua(default = "b")] right: String) -> String {
        format!("{left}{right}")
    }

    fn walk(#[lua(default = Step { length: 2 })] step: &Step) -> i32 {
        step.length
    }

    fn divide(a: i32, #[lua(out)] rest: &mut i32, b: i32) -> Result<i32> {
        *rest = a.checked_rem(b).ok_or_else(|| Error::host("division by zero"))?;
        Ok(a / b)
    }

    fn lengthen(#[lua(inout)] step: &mut Step, #[lua(inout, default = 1)] count: &mut i32) {
        step.length += *count;
        *count += 1;
    }

    fn apply(to: Function, lua: &mut Lua, text: &str, #[lua(out)] done: &mut bool) -> Result<i64> {
        *done = true;
        to.call(lua, text)
    }

    fn r#sum(_unused: bool, #[lua(name = "terms")] Variadic(all): Variadic<i64>) -> i64 {
        all.iter().sum()
    }
}

/// Doubles a number.
#[export(rename_all = "PascalCase")]
fn twice_over(this: i32) -> i32 {
    this * 2
}

#[export(name = "Negated")]
fn negate(x: i32) -> i32 {
    -x
}

/// Halves a number.
#[export(manual = halve_definition)]
fn halve(x: f64, #[lua(out)] _exact: &mut bool) -> f64 {
    x / 2.0
}

struct Secrets;

/// Not for everyone.
#[export(library, name = "Vault", manual = vault)]
impl Secrets {
    fn code() -> i32 {
        42
    }
}

struct Additions;

#[export(extend = "DefinedLater")]
impl Additions {
    fn answer() -> i32 {
        7
    }
}

#[test]
fn nil_selects_a_default() -> Result<()> {
    env().exec(
        "local Calc = Host.Calc
         assert(Calc.clamp(99) == 10 and Calc.clamp(99, 5) == 5)
         assert(Calc.join() == 'ab' and Calc.join(nil, 'z') == 'az')
         assert(Calc.walk() == 2 and Calc.walk({ length = 3 }) == 3)",
    )
}

#[test]
fn outs_follow_the_result() -> Result<()> {
    let mut env = env();
    assert_eq!(env.eval::<(i32, i32)>("return Host.Calc.divide(7, nil, 2)")?, (3, 1));
    env.exec("fails('division by zero', function() Host.Calc.divide(7, nil, 0) end)")
}

#[test]
fn an_inout_struct_is_written_back() -> Result<()> {
    let mut env = env();
    env.set_global("step", Step { length: 4 })?;
    env.exec(
        "local same, count = Host.Calc.lengthen(step)
         assert(rawequal(same, step) and step.length == 5 and count == 2)",
    )
}

#[test]
fn the_token_may_stand_anywhere() -> Result<()> {
    assert_eq!(env().eval::<(i64, bool)>("return Host.Calc.apply(string.len, 'four')")?, (4, true));
    Ok(())
}

#[test]
fn errors_name_the_parameter() -> Result<()> {
    env().exec(
        "fails('Calc.apply: argument #2 (text)', function() Host.Calc.apply(print, 1) end)
         fails('argument #1 (unused)', function() Host.Calc.sum(1) end)
         fails('argument #2 (terms)', function() Host.Calc.sum(true, 'x') end)
         assert(Host.Calc.sum(true, 1, 2, 3) == 6)",
    )
}

#[test]
fn a_free_function_goes_under_host() -> Result<()> {
    env().exec(
        "assert(Host.TwiceOver(4) == 8 and Host.Negated(4) == -4 and Host.negate == nil)
         fails('argument #1 (this)', function() Host.TwiceOver('x') end)",
    )
}

#[test]
fn a_manual_function_is_only_described() -> Result<()> {
    let def = halve_definition();
    let params: Vec<_> = def.params().iter().map(|it| (it.name(), it.mode())).collect();
    assert_eq!(params, [("x", Mode::In), ("exact", Mode::Out)]);
    assert_eq!(def.doc(), "Halves a number.");

    let mut env = env();
    env.exec("assert(Host.halve == nil)")?;
    assert_eq!(env.create_function_from(&def)?.call::<f64>(&mut env, 3)?, 1.5);
    Ok(())
}

#[test]
fn a_manual_block_waits_for_registration() -> Result<()> {
    assert_eq!((vault().doc(), member_names(&vault())), ("Not for everyone.", vec!["code"]));
    let mut env = env();
    env.exec("assert(Host.Vault == nil)")?;
    env.define(vault())?;
    env.exec("assert(Host.Vault.code() == 42)")
}

#[test]
fn a_block_extends_a_run_time_type_by_name() -> Result<()> {
    let mut env = env();
    env.define(TypeDef::library("DefinedLater"))?;
    env.exec("assert(Host.DefinedLater.answer() == 7)")
}
