//! Delegates that are described at run time.

use lua_bridge::{ErrorKind, Function, Key, Mode, Obj, ParamDef, PropertyDef, Shape, Signature};
use lua_bridge::{Type, TypeDef};

use crate::{Point, Scene};

static SPOKE: Key = Key::new("Spoke");
static MEASURE: Key = Key::new("Measure");

struct Probe;

fn spoke() -> Signature {
    Signature::new([
        ParamDef::new("self", Type::of::<Obj>(), Mode::This),
        ParamDef::new("word", Type::of::<String>(), Mode::In),
        ParamDef::new("times", Type::of::<i32>(), Mode::In).default(1),
    ])
    .unwrap()
}

fn measure() -> Signature {
    Signature::new([
        ParamDef::new("scale", Type::of::<f64>(), Mode::In),
        ParamDef::new("spot", Type::of::<Point>(), Mode::InOut),
        ParamDef::result(Type::of::<i32>()),
    ])
    .unwrap()
}

/// A scene with the global `probe`.
fn probing() -> (Scene, Obj<Probe>) {
    let mut scene = Scene::new();
    let class = TypeDef::class::<Probe>("Probe")
        .property(PropertyDef::dynamic_multicast("Spoke", &spoke()))
        .property(PropertyDef::dynamic_delegate("Measure", &measure()));
    scene.env.define(class).unwrap();
    let probe = scene.env.spawn(Probe).unwrap();
    scene.env.set_global("probe", probe).unwrap();
    (scene, probe)
}

#[test]
fn a_buffer_is_broadcast_and_scripts_get_the_defaults() {
    let (mut scene, probe) = probing();
    let listener: Function =
        scene.env.eval("return function(word, times) note(word:rep(times)) end").unwrap();
    let subscription = scene.env.listen(probe, &SPOKE, &listener).unwrap();
    let broadcast = spoke().with_buffer(|params| {
        params.set(1, "ha".to_owned())?;
        params.set(2, 2)?;
        scene.env.broadcast_params(probe, &SPOKE, params)
    });
    broadcast.unwrap();
    scene.run(
        "probe.Spoke:Broadcast 'ho'
         raises(function() probe.Spoke:Broadcast('ho', {}) end, 'argument #2 (times)')
         logged 'haha ho'",
    );
    assert_eq!(scene.env.count_listeners(probe, &SPOKE).unwrap(), 1);
    scene.env.clear_listeners(probe, &SPOKE).unwrap();
    assert!(!subscription.cancel(&mut scene.env));
}

#[test]
fn executing_fills_the_buffer_only_on_success() {
    let (mut scene, probe) = probing();
    let execute = |scene: &mut Scene| {
        let attempt = measure().with_buffer(|params| {
            params.set(0, 2.0)?;
            params.set(1, Point { x: 3.0, y: 0.0 })?;
            params.set(2, -1)?;
            let ran = scene.env.execute_params(probe, &MEASURE, params).map_err(|it| it.kind());
            Ok((ran, params.get::<Point>(1)?.x, *params.get::<i32>(2)?))
        });
        attempt.unwrap()
    };
    assert_eq!(execute(&mut scene), (Ok(false), 3.0, -1));
    scene.run("probe.Measure:Bind(function(scale, spot) return 7, { x = spot.x * scale } end)");
    assert_eq!(execute(&mut scene), (Ok(true), 6.0, 7));
    scene.run("probe.Measure:Bind(function() return 7, 'no point' end)");
    assert_eq!(execute(&mut scene), (Err(ErrorKind::Conversion), 3.0, -1));
}

#[test]
fn a_script_gets_the_result_and_then_the_outs() {
    probing().0.run(
        "probe.Measure:Bind(function(scale, spot) return 7, { x = spot.x * scale } end)
         local result, spot = probe.Measure:Execute(2, { x = 4 })
         assert(result == 7 and spot.x == 8)
         local _, same = probe.Measure:Execute(2, spot)
         assert(rawequal(same, spot) and spot.x == 16)",
    );
}

#[test]
fn listening_replaces_a_single_delegates_listener() {
    let (mut scene, probe) = probing();
    for result in 1..=2 {
        let listener = scene.env.create_function(move || result).unwrap();
        scene.env.listen(probe, &MEASURE, &listener).unwrap();
    }
    scene.run("assert(#probe.Measure == 1 and probe.Measure:Execute(0, {}) == 2)");
    let error = scene.env.count_listeners(scene.bell, &MEASURE).unwrap_err();
    assert_eq!(error.to_string(), "Bell: unknown delegate 'Measure'");
}

#[test]
fn shapes_tell_editors_what_a_listener_gets_and_returns() {
    let params = vec![("word".into(), Shape::String), ("times".into(), Shape::Integer)];
    assert_eq!(PropertyDef::dynamic_multicast("A", &spoke()).shape(), &Shape::Multicast(params));
    assert_eq!(
        PropertyDef::delegate::<(f64,), bool>("B", &[]).shape(),
        &Shape::Delegate(vec![("arg1".into(), Shape::Number)], vec![Shape::Boolean])
    );
    assert_eq!(PropertyDef::slot::<bool>("C").shape(), &Shape::Optional(Shape::Boolean.into()));
}
