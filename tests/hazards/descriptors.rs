//! Types that are described at run time, and descriptions that are refused.

use std::alloc::Layout;

use lua_bridge::{ErrorKind::*, *};

use crate::support::*;

struct Door {
    width: i32,
    hinge: Point,
}

#[test]
fn the_builder_describes_a_whole_class() -> Result<()> {
    let mut env = open()?;
    let new = |width: i32| Door { width, hinge: Point::default() };
    let make = move |lua: &mut Lua, width: i32| lua.create_object(new(width));
    let half = PropertyDef::getter("half", |door: &Door| door.width / 2);
    let widen = FunctionDef::method("widen", |door: &mut Door, by: i32| door.width += by);
    env.define(
        TypeDef::class::<Door>("Door")
            .constructor(FunctionDef::new("new", make))
            .property(PropertyDef::field("width", field!(Door, width)).read_only())
            .property(PropertyDef::field("hinge", field!(Door, hinge)))
            .property(half.setter(|door: &mut Door, half: i32| door.width = half * 2))
            .function(widen.param_names(["by"]).default("by", 1))
            .constant(ConstantDef::new("STANDARD", 80))
            .operator(Operator::Len, FunctionDef::method("len", |door: &Door| door.width)),
    )?;
    env.define(TypeDef::enumeration("Side", [EnumEntry::new("Left", -1)]))?;
    env.exec(
        "local door = Host.Door(Host.Door.STANDARD)
        door.half = door.half + 1
        door:widen()
        door.hinge.x = Host.Side.Left
        assert(door.width == 83 and #door == 83 and door.hinge.x == -1)
        fails('Door.width', function() door.width = 1 end)
        fails('Door.widen: argument #1 (by): expected i32, got string', door.widen, door, 'x')",
    )
}

#[test]
fn resolvers_cache_hits_and_not_misses() -> Result<()> {
    let (mut env, asked) = (open()?, Log::default());
    let log = asked.clone();
    env.add_type_resolver(move |name| {
        log.push(name);
        let log = log.clone();
        let member = move |name: &str| {
            log.push(name);
            let width = || Member::Property(PropertyDef::field("width", field!(Door, width)));
            if name == "broken" {
                Err(Error::host("no metadata"))
            } else {
                Ok((name == "width").then(width))
            }
        };
        Ok(matches!(name, "Door" | "Misnamed")
            .then(|| TypeDef::class::<Door>("Door").resolver(member)))
    });
    env.exec("for _ = 1, 2 do assert(Host.Door and not Host.Wall) end")?;
    assert_eq!(asked.take(), ["Door", "Wall", "Wall"]);
    let door = env.spawn(Door { width: 3, hinge: Point::default() })?;
    env.set_global("door", door)?;
    env.exec("for _ = 1, 2 do assert(door.width == 3 and not door.height) end")?;
    assert_eq!(asked.take(), ["width", "height", "height"]);
    fails(env.exec("return door.broken"), Host, "no metadata");
    fails(env.find_type("Misnamed"), Definition, "Misnamed");
    Ok(())
}

/// The nearest miss of the alignment that an `i64` needs.
const MISALIGNED: usize = align_of::<i64>() / 2;

fn raw_class(name: &str, size: usize, align: usize) -> TypeDef {
    TypeDef::raw_class(name, Layout::from_size_align(size, align).unwrap())
}

fn number_at(offset: usize) -> PropertyDef {
    // SAFETY: no class with this property ever has an object that it does not fit.
    unsafe { PropertyDef::at_offset("n", Type::of::<i64>(), offset) }
}

fn derived(def: TypeDef, base: &str, offset: usize) -> TypeDef {
    // SAFETY: no class with this base ever has an object.
    unsafe { def.base_at(base, offset) }
}

#[test]
fn malformed_types_are_refused_and_leave_their_name_free() -> Result<()> {
    let mut env = open()?;
    env.define(raw_class("Base", 16, 8))?;
    let bad = |size, align| raw_class("Bad", size, align);
    let function = || FunctionDef::new("f", |_: i32| ());
    for (def, part) in [
        (bad(16, 8).property(number_at(16)), "exceed"),
        (bad(16, 8).property(number_at(usize::MAX - 7)), "exceed"),
        (bad(4, 8).property(number_at(0)), "size"),
        (bad(16, 8).property(number_at(MISALIGNED)), "alignment"),
        (bad(16, MISALIGNED).property(number_at(0)), "alignment"),
        (bad(16, 8).property(number_at(0)).property(number_at(8)), "duplicate"),
        (bad(16, 8).function(function()).constant(ConstantDef::new("f", 1)), "duplicate"),
        (bad(16, 8).property(PropertyDef::field("width", field!(Door, width))), "another type"),
        (bad(16, 8).function(function().default("absent", 1)), "absent"),
        (derived(bad(16, 8), "Base", 8), "exceed"),
        (derived(bad(32, 8), "Base", 4), "alignment"),
        (derived(bad(16, 8), "Point", 0), "not a class"),
        (TypeDef::library("Bad").property(number_at(0)), "properties"),
        (
            TypeDef::enumeration("Bad", [EnumEntry::new("A", 1), EnumEntry::new("A", 2)]),
            "duplicate",
        ),
    ] {
        fails(env.define(def), Definition, part);
        assert_eq!(env.find_type("Bad")?, None, "after '{part}'");
    }
    fails(env.define(derived(bad(16, 8), "Absent", 0)), Unknown, "Absent");
    env.define(bad(16, 8).property(number_at(8)))?;
    fails(env.define(bad(16, 8)), Definition, "duplicate");
    fails(env.define(TypeDef::extension("Bad").property(number_at(0))), Definition, "duplicate");
    Ok(())
}

#[test]
fn an_exported_type_cannot_be_defined_under_another_name() -> Result<()> {
    let mut env = open()?;
    fails(env.define(TypeDef::class::<Actor>("Other")), Definition, "Actor");
    env.exec("assert(Host.Actor().hp == 100)")
}

#[test]
fn what_a_resolver_gives_is_checked_too() -> Result<()> {
    let mut env = open()?;
    env.add_type_resolver(|name| {
        let base = match name {
            "Egg" => "Hen",
            "Hen" => "Egg",
            "Own" => "Own",
            _ => return Ok(None),
        };
        Ok(Some(derived(raw_class(name, 8, 8), base, 0)))
    });
    fails(env.find_type("Egg"), Definition, "circle");
    fails(env.exec("return Host.Own"), Definition, "circle");
    let outside = |_: &str| Ok(Some(Member::Property(number_at(1 << 20))));
    env.define(TypeDef::class::<Door>("Door").resolver(outside))?;
    let door = env.spawn(Door { width: 3, hinge: Point::default() })?;
    env.set_global("door", door)?;
    fails(env.exec("return door.n"), Definition, "exceed");
    Ok(())
}

#[test]
fn malformed_signatures_are_refused() {
    let param = |mode| ParamDef::new("p", Type::of::<i64>(), mode);
    let placed = |offsets: &[usize]| {
        let params = offsets.iter().map(|&offset| param(Mode::In).at_offset(offset));
        Signature::with_layout(params, Layout::new::<[i64; 2]>())
    };
    assert_eq!(placed(&[8, 0]).unwrap().params()[0].offset(), 8);
    fails(placed(&[16]), Definition, "exceed");
    fails(placed(&[MISALIGNED]), Definition, "alignment");
    fails(placed(&[8, 8]), Definition, "overlaps");
    fails(Signature::new([Mode::Return, Mode::Return].map(param)), Definition, "one return value");
    fails(Signature::new([Mode::In, Mode::This].map(param)), Definition, "first");
    fails(Signature::new([Mode::In; 65].map(param)), Definition, "64");
    fails(Type::fixed_array(Type::of::<i64>(), usize::MAX), Definition, "too large");
}

#[test]
fn an_extension_reaches_the_classes_and_members_that_are_in_use() -> Result<()> {
    let mut env = open()?;
    let guard = env.spawn(Guard::default())?;
    env.set_global("g", guard)?;
    env.exec("assert(g.hp == 0 and g:title() == '' and Host.Guard.title and g:IsValid())")?;
    let length = |n: i32| FunctionDef::method("len", move |_: &Actor| n);
    env.define(
        TypeDef::extension_of::<Guard>()
            .function(FunctionDef::method("title", |_: &Guard| "guard"))
            .property(PropertyDef::getter("hp", |_: &Guard| 7))
            .operator(Operator::Neg, length(1)),
    )?;
    env.define(
        TypeDef::extension_of::<Actor>()
            .function(FunctionDef::method("IsValid", |_: &Actor| "declared"))
            .operator(Operator::Neg, length(2))
            .operator(Operator::Len, length(3)),
    )?;
    let seen: (String, String, i32, String, i32, i32) =
        env.eval("return g:title(), Host.Guard.title(g), g.hp, g:IsValid(), -g, #g")?;
    assert_eq!(seen, ("guard".into(), "guard".into(), 7, "declared".into(), 1, 3));
    Ok(())
}

#[test]
fn a_resolved_field_that_an_extension_replaces_counts_once() -> Result<()> {
    struct Note {
        text: String,
    }
    const SIZE: usize = 1 << 20;

    let mut env = open()?;
    let text = || PropertyDef::field("text", field!(Note, text));
    let resolve = move |name: &str| Ok((name == "text").then(|| Member::Property(text())));
    env.define(TypeDef::class::<Note>("Note").resolver(resolve))?;
    let first = env.spawn(Note { text: "first".into() })?;
    env.set_global("first", first)?;
    env.exec("assert(first.text == 'first')")?;
    env.define(TypeDef::extension_of::<Note>().property(text().read_only()))?;
    env.exec("assert(first.text == 'first' and not pcall(function() first.text = '' end))")?;

    let before = env.used_memory();
    let _note = env.create_object(Note { text: "x".repeat(SIZE) })?;
    let growth = env.used_memory() - before;
    assert!((SIZE / 2..SIZE * 3 / 2).contains(&growth), "{growth}");
    Ok(())
}

#[test]
fn a_heap_size_that_could_never_count_is_refused() -> Result<()> {
    #[derive(Clone)]
    struct Texture(u32);

    let def = TypeDef::structure(Type::structure::<Texture>("Texture", None, None));
    let outcome = open()?.define(def.heap_size(|texture: &Texture| texture.0 as usize));
    fails(outcome, Definition, "needs no drop");
    Ok(())
}
