//! `#[derive(Enum)]`.

use lua_bridge::{Enum, Result, Struct, export};

use crate::env;

const FIRST: i8 = -2;

/// How it feels.
#[derive(Enum, Clone, Debug, Default, PartialEq)]
#[lua(name = "Mood", rename_all = "snake_case")]
#[repr(i8)]
enum Temper {
    /// Beware.
    VeryAngry = FIRST,
    #[default]
    Calm,
    #[cfg(not(test))]
    Absent,
    #[lua(name = "Glad")]
    Happy = 1 << 4,
}

#[export]
impl Temper {
    const COUNT: usize = 3;

    fn harmless(self) -> bool {
        self != Self::VeryAngry
    }
}

#[derive(Enum, Clone)]
#[repr(u64)]
enum Wide {
    Largest = i64::MAX as u64,
}

#[derive(Struct, Clone, Default)]
struct Face {
    mood: Temper,
}

#[test]
fn discriminants_are_the_values() {
    assert_eq!(Temper::ENTRIES, [("very_angry", -2), ("calm", -1), ("Glad", 16)]);
    assert_eq!(Temper::from_value(16), Some(Temper::Happy));
    assert_eq!(Temper::from_value(0), None);
    assert_eq!(Wide::Largest.value(), i64::MAX);
}

#[test]
fn doc_comments_become_docs() {
    let def = Temper::definition();
    assert_eq!((def.doc(), def.entries()[0].doc()), ("How it feels.", "Beware."));
}

#[test]
fn an_entry_passes_by_value_or_name() -> Result<()> {
    let mut env = env();
    assert_eq!(env.eval::<Temper>("return Host.Mood.very_angry")?, Temper::VeryAngry);
    assert_eq!(env.eval::<Temper>("return 'Glad'")?, Temper::Happy);
    assert_eq!(env.convert::<i64>(Temper::Calm)?, -1);
    Ok(())
}

#[test]
fn a_field_refuses_an_unknown_entry() -> Result<()> {
    let mut env = env();
    env.set_global("face", Face::default())?;
    env.exec("face.mood = 'Glad'; fails('unknown', function() face.mood = 3 end)")?;
    assert_eq!(env.global::<Face>("face")?.mood, Temper::Happy);
    Ok(())
}

#[test]
fn an_enum_is_found_by_its_rust_type_and_takes_exports() -> Result<()> {
    let mut env = env();
    let ty = env.type_of::<Temper>()?;
    assert_eq!((env.define(Temper::definition())?, env.eval("return Host.Mood")?), (ty, ty));
    let seen = env.eval("return Host.Mood.COUNT, Host.Mood.harmless('Glad')");
    assert_eq!(seen.ok(), Some((3, true)));
    Ok(())
}
