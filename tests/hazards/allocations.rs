//! The everyday crossings allocate nothing, in Rust or in Lua.

use lua_bridge::*;

use crate::heap::{Heap, PerThread};
use crate::support::*;

#[global_allocator]
static RUST_HEAP: Heap<PerThread> = Heap::RUST;

struct Meter {
    env: Env,
    heap: Heap,
    actor: Obj<Actor>,
    bound: Obj<Actor>,
}

impl Meter {
    fn new() -> Result<Self> {
        let heap = Heap::default();
        let (mut env, _) = open_with(Env::builder().allocator(heap.clone()))?;
        env.set_gc_running(false)?;
        let source = "return { hit = function(self, n) return self.Overridden.hit(self, n) end }";
        env.set_source("Bound", source)?;
        let actor = spawn_as(&mut env, "a", Spawn::new())?;
        let bound = spawn_as(&mut env, "bound", Spawn::new().module("Bound"))?;
        env.exec("a.path = { {}, {} } function sum(a, b) return a + b end")?;
        Ok(Self { env, heap, actor, bound })
    }

    /// How often Rust and Lua allocate in 100 runs of `body`, after a first one.
    fn count(&mut self, mut body: impl FnMut(&mut Lua) -> Result<()>) -> Result<(usize, usize)> {
        body(&mut self.env)?;
        let before = RUST_HEAP.requests();
        let (result, in_lua) =
            self.heap.refusing(0..0, || (0..100).try_for_each(|_| body(&mut self.env)));
        result.map(|()| (RUST_HEAP.requests() - before, in_lua))
    }

    fn count_script(&mut self, source: &str) -> Result<(usize, usize)> {
        let script = self.env.load(source)?;
        self.count(|lua| script.run(lua, ()))
    }

    #[track_caller]
    fn assert_free(&mut self, sources: &[&str]) -> Result<()> {
        let counts = sources.iter().map(|source| Ok((*source, self.count_script(source)?)));
        let mut costly: Vec<_> = counts.collect::<Result<_>>()?;
        costly.retain(|(_, count)| *count != (0, 0));
        assert_eq!(costly, []);
        Ok(())
    }
}

#[test]
fn the_meter_sees_both_kinds_of_allocation() -> Result<()> {
    let mut meter = Meter::new()?;
    meter.env.register("own", |text: String| text.len())?;
    assert_eq!(meter.count_script("own('text')")?, (100, 0));
    assert_eq!(meter.count_script("local _ = {}")?, (0, 100));
    Ok(())
}

#[test]
fn scalar_calls_allocate_nothing() -> Result<()> {
    let mut meter = Meter::new()?;
    meter.env.register("mix", |a: i64, b: f64, c: bool, d: &str| (a, b, c, d.len()))?;
    let number = || Type::of::<f64>();
    let signature = Signature::new([
        ParamDef::new("x", number(), Mode::In).default(1),
        ParamDef::result(number()),
    ])?;
    let dynamic = FunctionDef::dynamic("dynamic", &signature, |_, params| {
        params.set(1, *params.get::<f64>(0)?)
    });
    meter.env.define_function(dynamic)?;
    meter.assert_free(&[
        "mix(1, 2.5, true, 'text')",
        "Host.dynamic(1) Host.dynamic()",
        "a:compare(bound) bound:compare(a)",
    ])?;
    let sum: Function = meter.env.global("sum")?;
    assert_eq!(meter.count(|lua| sum.call::<i64>(lua, (1, 2)).map(drop))?, (0, 0));
    assert_eq!(meter.count(|lua| lua.call::<f64>("sum", (1, 2.5)).map(drop))?, (0, 0));
    Ok(())
}

#[test]
fn property_and_field_access_allocates_nothing() -> Result<()> {
    static KEY: Key = Key::new("key");
    let mut meter = Meter::new()?;
    meter.assert_free(&[
        "a.hp = a.hp + 1",
        "bound.hp = bound.hp + 1",
        "bound.own = 1 return bound.own",
    ])?;
    let table = meter.env.create_table()?;
    let access =
        |lua: &mut Lua| table.set(lua, &KEY, 1).and(table.get::<i32>(lua, "key").map(drop));
    assert_eq!(meter.count(access)?, (0, 0));
    Ok(())
}

#[test]
fn repeated_view_access_allocates_nothing() -> Result<()> {
    Meter::new()?.assert_free(&["a.at.x = a.at.x + 1", "a.path[2].x = #a.path", "bound.at.x = 1"])
}

#[test]
fn dispatch_and_broadcast_allocate_nothing() -> Result<()> {
    let mut meter = Meter::new()?;
    let (actor, bound) = (meter.actor, meter.bound);
    assert_eq!(meter.count(|lua| Actor::hit(actor, lua, 1).map(drop))?, (0, 0));
    assert_eq!(meter.count(|lua| Actor::hit(bound, lua, 1).map(drop))?, (0, 0));
    meter.env.exec("a.on_hit:Add(bound, 'hit') a.on_hit:Add(type)")?;
    assert_eq!(meter.count(|lua| Actor::on_hit(actor).broadcast(lua, (1,)))?, (0, 0));
    meter.assert_free(&["a:hit(1)", "bound:hit(1)", "bound.Object:hit(1)"])
}

#[test]
fn cloning_and_dropping_handles_allocates_nothing() -> Result<()> {
    let mut meter = Meter::new()?;
    let mut handles = (0..101).map(|_| meter.env.create_table()).collect::<Result<Vec<_>>>()?;
    let release = |_: &mut Lua| {
        drop(handles.pop().map(|handle| (handle.clone(), handle)));
        Ok(())
    };
    assert_eq!(meter.count(release)?, (0, 0));
    Ok(())
}
