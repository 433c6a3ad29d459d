//! The collector sees the host's memory, and garbage never causes a memory error.

use std::cell::Cell;
use std::collections::HashSet;

use lua_bridge::{
    Class, Env, EnvBuilder, ErrorKind, Foreign, GcMode, Lua, Multicast, Obj, PropertyDef, Result,
    Serde, Struct, Type, TypeDef, export, field,
};

const GENERATIONAL: GcMode = GcMode::Generational { minor_multiplier: 0, major_multiplier: 0 };

#[derive(Struct, Clone, Default)]
struct Letter {
    text: String,
}

#[derive(Clone, Default)]
struct Parcel {
    text: String,
}

#[derive(Class, Default)]
struct Depot {
    letter: Letter,
    numbers: HashSet<i64>,
    records: Vec<Serde<Vec<String>>>,
    parcels: Vec<Option<Foreign<Parcel>>>,
    on_post: Multicast<()>,
}

#[export]
impl Letter {
    fn erase(&mut self) {
        self.text = String::new();
    }
}

#[export]
impl Depot {
    fn drain(&mut self) {
        self.letter.erase();
    }
}

thread_local! {
    /// The bytes of all buffers now, and the most that they have been.
    static BUFFERED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Stands for a large allocation.
struct Buffer(usize);

impl Buffer {
    fn new(bytes: usize) -> Self {
        BUFFERED.with(|it| it.update(|(now, most)| (now + bytes, most.max(now + bytes))));
        Self(bytes)
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        BUFFERED.with(|it| it.update(|(now, most)| (now - self.0, most)));
    }
}

#[derive(Class)]
#[lua(heap_size = |image: &Image| image.pixels.0)]
struct Image {
    #[lua(skip)]
    pixels: Buffer,
}

#[derive(Class)]
struct Sprite {
    #[lua(base)]
    image: Image,
}

#[derive(Struct, Clone)]
#[lua(heap_size = |sound: &Sound| sound.samples.0)]
struct Sound {
    #[lua(skip)]
    samples: Buffer,
}

fn open(builder: EnvBuilder) -> Result<Env> {
    let mut env = builder.build()?;
    let parcel = Type::structure::<Parcel>("Parcel", Some(Parcel::default), None);
    env.define(
        TypeDef::structure(parcel).property(PropertyDef::field("text", field!(Parcel, text))),
    )?;
    env.register("Depot", Depot::default)?;
    env.register("Image", |bytes| Image { pixels: Buffer::new(bytes) })?;
    env.register("Sprite", |bytes| Sprite { image: Image { pixels: Buffer::new(bytes) } })?;
    env.register("Sound", |bytes| Sound { samples: Buffer::new(bytes) })?;
    let letter = Letter { text: "x".repeat(10_000) };
    let depot = env.spawn(Depot { letter, numbers: (0..1000).collect(), ..Depot::default() })?;
    env.set_global("depot", depot)?;
    env.exec(
        "package.loaded.M = {Deinitialize = function(self) self.last = {} end}
         package.loaded.Busy = {Deinitialize = function() for _ = 1, 40 do local _ = {} end end}
         package.loaded.Writer = {Deinitialize = function() Sound(2000) end}
         inbox, draft = Depot(), depot.letter:Copy()",
    )?;
    Ok(env)
}

/// Keeps tables alive until `bytes` are in use.
fn fill(env: &mut Env, bytes: usize) -> Result<()> {
    let grow = env.load("for i = 1, 100 do alive = {alive, i, i} end")?;
    env.collect_garbage()?;
    while env.used_memory() < bytes {
        grow.run(env, ())?;
    }
    Ok(())
}

/// Statements that leave garbage, each with how often to run it.
const GARBAGE: &[(&str, u32)] = &[
    ("local t = {i}; Depot()", 20_000),
    ("Bridge.Bind(Depot(), 'M')", 8000),
    ("Depot().on_post:Add(function() end)", 6000),
    ("local d = Depot(); d.letter.text = ('x'):rep(5000)", 2000),
    ("Bridge.Bind(Depot(), 'Busy')", 8000),
    ("Bridge.Bind(Depot(), 'Writer')", 4000),
    ("depot.on_post:Add({}, rawlen)", 10_000),
    ("inbox.letter.text = ('x'):rep(1000); inbox:drain()", 8000),
    ("draft.text = ('x'):rep(1000); draft:erase()", 8000),
    ("local s = ('x'):rep(5000)", 3000),
    ("local s = string.format('%s%s', ('x'):rep(3e4), i):upper():gsub('X', 'yy')", 100),
    ("depot.letter:Copy()", 2000),
    ("for _ in pairs(depot.numbers) do if _ % 3 == 0 then break end end", 500),
    ("Bridge.Task({}, coroutine.yield)", 6000),
    ("Image(1e5)", 300),
    ("Sound(1e5):Copy()", 300),
    ("setmetatable({}, finalized)", 50_000),
    ("load('return ' .. i)", 10_000),
    ("coroutine.wrap(coroutine.yield)()", 6000),
    ("pcall(error, {}); pcall(Image, 'x')", 6000),
];

fn churn(
    env: &mut Env,
    (statement, times): (&str, u32),
    mut each_frame: impl FnMut(&Env),
) -> Result<()> {
    env.exec("finalized = {__gc = function() end}")?;
    let frame = env.load(format!("for i = 1, {} do {statement} end", times / 100))?;
    for _ in 0..100 {
        frame
            .run(env, ())
            .map_err(|error| lua_bridge::Error::host(format!("{statement}: {error}")))?;
        each_frame(env);
    }
    Ok(())
}

#[test]
fn with_most_of_the_limit_alive_no_garbage_causes_a_memory_error() -> Result<()> {
    const LIMIT: usize = 2 << 20;
    for builder in [Env::builder(), Env::builder().gc_mode(GENERATIONAL)] {
        let mut env = open(builder.memory_limit(LIMIT).on_error(|error| panic!("{error:?}")))?;
        fill(&mut env, LIMIT * 7 / 10)?;
        GARBAGE.iter().try_for_each(|&garbage| churn(&mut env, garbage, |_| {}))?;
    }
    Ok(())
}

#[test]
fn without_a_limit_garbage_stays_in_proportion_to_what_is_alive() -> Result<()> {
    const ALIVE: usize = 500_000;
    for &garbage in GARBAGE {
        let (mut env, mut most) = (open(Env::builder())?, 0);
        fill(&mut env, ALIVE)?;
        churn(&mut env, garbage, |env| most = most.max(env.used_memory()))?;
        // The collector does not run within a batch of finalizers, so their own garbage adds up.
        let factor = if garbage.0.contains("Bind") { 25 } else { 5 };
        assert!(most < factor * ALIVE, "{}: {most} bytes", garbage.0);
    }
    Ok(())
}

#[test]
fn hidden_buffers_bring_on_collections() -> Result<()> {
    for builder in [Env::builder(), Env::builder().gc_mode(GENERATIONAL)] {
        let mut env = open(builder)?;
        env.exec("for _ = 1, 200 do Image(1e6); Sprite(1e6); Sound(1e6):Copy() end")?;
    }
    assert!(matches!(BUFFERED.get(), (0, 1_000_000..20_000_000)), "{:?}", BUFFERED.get());
    Ok(())
}

#[test]
fn after_a_memory_error_the_env_recovers() -> Result<()> {
    for item in
        ["{}", "Depot()", "Bridge.Bind(Depot(), 'M')", "Bridge.Task({}, type, 1)", "Image(999)"]
    {
        let mut env = open(Env::builder().memory_limit(1 << 20).on_error(|_| {}))?;
        let hoard = env.load(format!("local all; while true do all = {{all, {item}}} end"))?;
        for _ in 0..3 {
            assert_eq!(hoard.run(&mut env, ()).unwrap_err().kind(), ErrorKind::Memory, "{item}");
            assert_eq!(env.eval::<usize>("return #('x'):rep(2e5)")?, 200_000, "{item}");
        }
    }
    Ok(())
}

#[test]
fn what_is_stored_through_serde_or_in_a_foreign_struct_counts() -> Result<()> {
    for (list, value) in [("records", "{text}"), ("parcels", "{text = text}")] {
        let mut env = open(Env::builder().memory_limit(4 << 20))?;
        env.exec(format!("text = ('x'):rep(2e5); for _ = 1, 50 do depot.{list}[1] = {value} end"))?;
        let error =
            env.exec(format!("for i = 1, 50 do depot.{list}[i] = {value} end")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Memory, "{list}");
    }
    Ok(())
}

#[test]
fn an_objects_hidden_size_counts_until_it_dies() -> Result<()> {
    let mut env = open(Env::builder().memory_limit(4 << 20))?;
    env.register("Resize", |lua: &mut Lua, object: Obj, bytes: usize| {
        lua.set_heap_size(object, bytes)
    })?;
    let settled = |env: &mut Env, script: &str| -> Result<usize> {
        env.exec(format!("{script}; collectgarbage(); collectgarbage()"))?;
        Ok(env.used_memory() / 500_000)
    };
    assert_eq!(settled(&mut env, "image = Sprite(1e6)")?, 2);
    assert_eq!(settled(&mut env, "Resize(image, 3e6)")?, 6);
    env.set_global("most", isize::MAX)?;
    for script in ["Resize(image, 5e6)", "Image(2e6)", "Sound(2e6)", "Image(most)"] {
        assert_eq!(env.exec(script).unwrap_err().kind(), ErrorKind::Memory, "{script}");
    }
    assert_eq!(settled(&mut env, "Resize(image, 5e5)")?, 1);
    assert_eq!(settled(&mut env, "image = nil")?, 0);
    assert_eq!(BUFFERED.get().0, 0);
    let wrong = TypeDef::class::<Parcel>("Wrong").heap_size(String::len);
    assert_eq!(env.define(wrong).unwrap_err().kind(), ErrorKind::Definition);
    Ok(())
}

#[test]
fn the_keys_of_a_walk_count_until_it_ends() -> Result<()> {
    let mut env = open(Env::builder())?;
    env.set_gc_running(false)?;
    env.exec("numbers = depot.numbers; for _ in pairs(numbers) do end")?;
    let before = env.used_memory();
    env.exec("step = pairs(numbers)")?;
    assert!(env.used_memory() > before + 8000);
    env.exec("while step() do end")?;
    assert!(env.used_memory() < before + 4000);
    Ok(())
}

#[test]
fn memory_that_became_free_unseen_serves_luas_own_allocations() -> Result<()> {
    for (hoard, release) in [
        (
            "inbox.letter.text = ('x'):rep(1e5); kept = {kept, inbox}; inbox = Depot()",
            "while kept do kept[2]:drain(); kept = kept[1] end",
        ),
        ("kept = {kept}; depot.on_post:Add(kept, rawlen)", "kept = nil"),
    ] {
        let mut env = open(Env::builder().memory_limit(2 << 20))?;
        let release = env.load(release)?;
        assert_eq!(
            env.exec(format!("while true do {hoard} end")).unwrap_err().kind(),
            ErrorKind::Memory
        );
        release.run(&mut env, ())?;
        (0..2).try_for_each(|_| env.collect_garbage())?;
        assert_eq!(env.eval::<usize>("return #('x'):rep(7e5)")?, 700_000, "{hoard}");
    }
    Ok(())
}

#[test]
fn a_container_that_a_script_empties_gives_its_room_back() -> Result<()> {
    let mut env = open(Env::builder())?;
    env.exec(
        "for i = 1, 1000 do depot.numbers[i], depot.records[i] = nil, {} end
         for i = 1000, 2, -1 do depot.records[i] = nil end",
    )?;
    let depot: Obj<Depot> = env.global("depot")?;
    let depot = env.get(depot)?;
    assert!(depot.numbers.capacity() < 32 && depot.records.capacity() < 32);
    Ok(())
}

#[test]
fn a_failed_reload_restores_the_globals_when_memory_is_full() -> Result<()> {
    let mut env = open(Env::builder().hot_reload().memory_limit(2 << 20))?;
    env.set_source("N", "return {}")?;
    env.exec("require 'N'; kept = {}; for i = 1, 5000 do _G['g' .. i] = i end")?;
    env.set_source(
        "N",
        "for i = 1, 5000 do _G['g' .. i] = nil end
         for i = 1, 4000 do _G[i + 0.5] = i; _G[i + 0.5] = nil end
         while true do kept[1] = {kept[1]} end",
    )?;
    assert_eq!(env.reload("N").unwrap_err().kind(), ErrorKind::Memory);
    env.set_memory_limit(None);
    env.exec("for i = 1, 5000 do assert(_G['g' .. i] == i) end")
}
