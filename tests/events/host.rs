//! What the host can do with a typed delegate.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use lua_bridge::{Delegate, DelegateRef, Env, ErrorKind, Function, Key, Lua, Multicast};
use lua_bridge::{MulticastRef, PropertyDef, Slot, TypeDef};

use crate::{Alarm, Bell, Point, Scene};

#[test]
fn markers_have_no_size_and_ask_nothing_of_their_types() {
    struct Bare;
    type All = (Multicast<Bare>, Delegate<Bare, Bare>, Slot<Bare>);
    let all = All::default();
    let copy = all;
    assert_eq!((size_of_val(&all), format!("{copy:?}")), (0, "(Multicast, Delegate, Slot)".into()));
}

#[test]
fn closures_and_scripts_share_one_list() {
    let mut scene = Scene::new();
    let (on_ring, heard) = (Bell::on_ring(scene.bell), Rc::new(RefCell::new(Vec::new())));
    let sink = heard.clone();
    let subscription =
        on_ring.add(&mut scene.env, move |times: i32| sink.borrow_mut().push(times)).unwrap();
    let note: Function = scene.env.global("note").unwrap();
    on_ring.add_function(&mut scene.env, &note).unwrap();
    scene.run("bell.OnRing:Add(note) bell.OnRing:Broadcast(1)");
    on_ring.broadcast(&mut scene.env, (2,)).unwrap();
    assert_eq!(on_ring.len(&mut scene.env).unwrap(), 2);

    assert!(subscription.cancel(&mut scene.env) && !subscription.cancel(&mut scene.env));
    on_ring.broadcast(&mut scene.env, (3,)).unwrap();
    scene.run("logged '1 2 3' collect()");
    assert_eq!(Rc::into_inner(heard).expect("the closure is dropped").take(), [1, 2]);
    on_ring.clear(&mut scene.env).unwrap();
    assert!(!on_ring.is_bound(&mut scene.env).unwrap());
}

#[test]
fn each_listener_gets_its_own_struct() {
    let mut scene = Scene::new();
    scene.run("for _ = 1, 2 do bell.OnMove:Add(function(to) note(to.x) to.x = 99 end) end");
    Bell::on_move(scene.bell).broadcast(&mut scene.env, (Point { x: 1.0, y: 0.0 },)).unwrap();
    scene.run("logged '1.0 1.0'");
}

#[test]
fn execute_gives_none_a_result_or_the_error() {
    let mut scene = Scene::new();
    let may_ring = Bell::may_ring(scene.bell);
    assert_eq!(may_ring.execute(&mut scene.env, (1,)).unwrap(), None);
    may_ring.bind(&mut scene.env, |times: i32| times < 3).unwrap();
    assert_eq!(may_ring.execute(&mut scene.env, (3,)).unwrap(), Some(false));
    scene.run("assert(bell.MayRing:Execute(2)) bell.MayRing:Bind(function() end)");
    let error = may_ring.execute(&mut scene.env, (1,)).unwrap_err();
    assert_eq!(error.to_string(), "Bell.MayRing: expected a result, got no value");
    scene.run("bell.MayRing:Bind(function() error('boom', 0) end)");
    assert_eq!(may_ring.execute(&mut scene.env, (1,)).unwrap_err().to_string(), "boom");
    assert!(may_ring.is_bound(&mut scene.env).unwrap());
    may_ring.unbind(&mut scene.env).unwrap();
    assert!(!may_ring.is_bound(&mut scene.env).unwrap());
    assert_eq!(scene.env.stack_height(), 0);
}

#[test]
fn a_subclass_has_its_bases_delegates() {
    let mut scene = Scene::new();
    let alarm = scene.env.spawn(Alarm::default()).unwrap();
    scene.run("function Watch(it) it.OnRing:Add(note) end");
    scene.env.run("Watch", alarm).unwrap();
    Bell::on_ring(alarm.upcast()).broadcast(&mut scene.env, (4,)).unwrap();
    Bell::on_ring(scene.bell).broadcast(&mut scene.env, (5,)).unwrap();
    scene.run("logged '4'");
}

#[test]
fn a_name_that_is_no_such_delegate_is_an_error() {
    static NAMES: [Key; 4] =
        [Key::new("Nope"), Key::new("Volume"), Key::new("MayRing"), Key::new("Home")];
    let Scene { mut env, bell, .. } = Scene::new();
    for name in &NAMES {
        let error = MulticastRef::new(bell, name).broadcast(&mut env, ()).unwrap_err();
        let expected = format!("Bell: unknown multicast delegate '{}'", name.as_str());
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::Unknown, expected));
    }
    let error = DelegateRef::<()>::new(bell, &NAMES[0]).execute(&mut env, ()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unknown);
}

#[test]
fn a_released_or_foreign_object_is_an_error() {
    let (mut ours, mut theirs) = (Scene::new(), Scene::new());
    let on_ring = Bell::on_ring(ours.bell);
    let subscription = on_ring.add(&mut ours.env, || ()).unwrap();
    theirs.run("bell.OnRing:Add(note)");
    assert!(!subscription.cancel(&mut theirs.env));
    assert_eq!(on_ring.broadcast(&mut theirs.env, (1,)).unwrap_err().kind(), ErrorKind::Usage);
    let foreign: Function = theirs.env.global("note").unwrap();
    assert_eq!(on_ring.add_function(&mut ours.env, &foreign).unwrap_err().kind(), ErrorKind::Usage);
    ours.env.destroy(ours.bell).unwrap();
    assert_eq!(on_ring.broadcast(&mut ours.env, (1,)).unwrap_err().kind(), ErrorKind::Released);
    assert!(!subscription.cancel(&mut ours.env));
}

#[test]
fn an_argument_that_does_not_convert_is_the_callers_error() {
    let mut scene = Scene::new();
    scene.run("bell.OnCount:Add(note)");
    let error = Bell::on_count(scene.bell).broadcast(&mut scene.env, (u64::MAX,)).unwrap_err();
    assert!(error.to_string().starts_with("OnCount: "), "{error}");
    scene.run("logged ''");
}

#[test]
fn a_listeners_panic_reaches_the_host_and_leaves_the_list_usable() {
    let mut scene = Scene::new();
    let on_ring = Bell::on_ring(scene.bell);
    on_ring.add(&mut scene.env, |_: &mut Lua, times: i32| assert!(times > 0)).unwrap();
    scene.run("bell.OnRing:Add(note)");
    assert!(catch_unwind(AssertUnwindSafe(|| on_ring.broadcast(&mut scene.env, (0,)))).is_err());
    on_ring.broadcast(&mut scene.env, (1,)).unwrap();
    scene.run("logged '1'");
}

#[test]
fn a_time_limit_or_a_cancellation_ends_the_whole_broadcast() {
    let mut scene = Scene::with(Env::builder().cancellable());
    let on_ring = Bell::on_ring(scene.bell);
    scene.run("bell.OnRing:Add(function() while true do end end) bell.OnRing:Add(note)");
    scene.env.cancel_handle().unwrap().cancel();
    assert_eq!(on_ring.broadcast(&mut scene.env, (1,)).unwrap_err().kind(), ErrorKind::Cancelled);
    scene.env.set_time_limit(Some(Duration::from_millis(10))).unwrap();
    assert_eq!(on_ring.broadcast(&mut scene.env, (1,)).unwrap_err().kind(), ErrorKind::TimeLimit);
    let error = scene.env.exec("bell.OnRing:Broadcast(1)").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimeLimit);
    scene.env.set_time_limit(None).unwrap();
    scene.run("logged ''");
}

#[test]
fn more_names_than_arguments_fail_the_definition() {
    struct Lamp;
    let lit = PropertyDef::multicast::<(i32,)>("Lit", &["level", "spare"]);
    let error = Env::new().unwrap().define(TypeDef::class::<Lamp>("Lamp").property(lit));
    assert_eq!(error.unwrap_err().to_string(), "Lamp: Lit: there are more names than parameters");
}
