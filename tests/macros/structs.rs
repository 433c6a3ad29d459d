//! `#[derive(Struct)]`.

use lua_bridge::{Member, Result, Struct};

use crate::{env, member_names};

/// A place.
///
///     indented
#[doc = concat!("In ", "metres.")]
#[derive(Struct, Clone, Debug, Default, PartialEq)]
#[lua(name = "Spot", rename_all = "PascalCase")]
struct Place {
    /// From the left.
    x_offset: f64,
    #[lua(name = "label")]
    title: String,
    #[lua(read_only)]
    r#type: i32,
    #[lua(skip)]
    visits: std::cell::Cell<u8>,
    #[cfg(not(test))]
    absent: Unknown,
}

/// Neither `Default` nor `PartialEq`.
#[derive(Struct, Clone)]
struct Span(#[lua(name = "from")] i32, #[lua(skip)] (), #[lua(name = "to")] i32);

/// A namesake of a marker.
#[derive(Struct, Clone, Default)]
struct Slot {
    inner: Vec<Slot>,
}

#[test]
fn fields_are_renamed_or_skipped() {
    let def = Place::definition();
    assert_eq!(def.name(), "Spot");
    assert_eq!(member_names(&def), ["XOffset", "label", "Type"]);
}

#[test]
fn doc_comments_become_docs() {
    let def = Place::definition();
    assert_eq!(def.doc(), "A place.\n\n    indented\nIn metres.");
    assert!(matches!(&def.members()[0], Member::Property(x) if x.doc() == "From the left."));
}

#[test]
fn a_script_edits_a_copy() -> Result<()> {
    let mut env = env();
    env.exec(
        "function edit(spot)
           spot.XOffset, spot.label = spot.Type + 0.5, 'here'
           fails('read-only', function() spot.Type = 1 end)
           fails('unknown', function() return spot.Visits end)
           return spot
         end",
    )?;
    let place = Place { r#type: 2, visits: 7.into(), ..Place::default() };
    let edited: Place = env.call("edit", place.clone())?;
    assert_eq!(edited, Place { x_offset: 2.5, title: "here".into(), ..place });
    Ok(())
}

#[test]
fn a_table_passes_only_for_a_struct_with_a_default() -> Result<()> {
    let mut env = env();
    let place: Place = env.eval("return { XOffset = 1 }")?;
    assert_eq!(place, Place { x_offset: 1.0, ..Place::default() });
    assert!(env.eval::<Span>("return { from = 1 }").is_err());
    Ok(())
}

#[test]
fn equality_is_partial_eq_or_else_by_field() -> Result<()> {
    let mut env = env();
    assert!(env.equal(Place::default(), Place::default())?);
    assert!(!env.equal(Place::default(), Place { visits: 1.into(), ..Place::default() })?);
    assert!(env.equal(Span(1, (), 2), Span(1, (), 2))?);
    assert!(!env.equal(Span(1, (), 2), Span(1, (), 3))?);
    Ok(())
}

#[test]
fn tuple_fields_go_by_their_given_names() -> Result<()> {
    let mut env = env();
    env.set_global("span", Span(3, (), 8))?;
    assert_eq!(env.eval::<(i32, i32)>("return span.from, span.to")?, (3, 8));
    Ok(())
}

#[test]
fn a_struct_can_contain_itself() -> Result<()> {
    let slot: Slot = env().eval("return { inner = { {}, { inner = { {} } } } }")?;
    assert_eq!(slot.inner.iter().map(|it| it.inner.len()).collect::<Vec<_>>(), [0, 1]);
    Ok(())
}

#[test]
fn each_case_has_its_spelling() {
    macro_rules! spelled {
        ($ty:ident, $case:literal) => {{
            #[derive(Struct, Clone)]
            #[lua(rename_all = $case)]
            struct $ty {
                max_hp: i32,
            }
            member_names(&$ty::definition()).concat()
        }};
    }
    assert_eq!(spelled!(Pascal, "PascalCase"), "MaxHp");
    assert_eq!(spelled!(Camel, "camelCase"), "maxHp");
    assert_eq!(spelled!(Snake, "snake_case"), "max_hp");
    assert_eq!(spelled!(Screaming, "SCREAMING_SNAKE_CASE"), "MAX_HP");
    assert_eq!(spelled!(Lower, "lowercase"), "max_hp");
    assert_eq!(spelled!(Upper, "UPPERCASE"), "MAX_HP");
}
