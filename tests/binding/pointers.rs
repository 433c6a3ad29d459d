//! Objects in an `Rc` or `Arc`, with or without a lock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, RwLock};

use lua_bridge::{Class, IntoLua, Multicast, Obj, ObjMut, ObjRef, Struct, export};

use crate::{collect_all, env};

#[derive(Struct, Clone, Default)]
struct Spot {
    x: i32,
}

#[derive(Class, Default)]
struct Tank {
    fuel: i64,
    name: String,
    spot: Spot,
    trail: Vec<Spot>,
    marks: BTreeMap<String, Option<Spot>>,
    on_empty: Multicast<()>,
}

#[export]
impl Tank {
    fn fill(&mut self, amount: i64) {
        self.fuel += amount;
    }

    fn more_than(&self, other: &Self) -> bool {
        self.fuel > other.fuel
    }

    fn siphon(&mut self, other: &mut Self) {
        self.fuel += std::mem::take(&mut other.fuel);
    }

    fn locate(into: &mut Spot, tank: &Self) {
        into.x += tank.fuel as i32;
    }

    #[lua(operator = "tostring")]
    fn show(&self) -> &str {
        &self.name
    }
}

#[derive(Class)]
struct Depot {
    tank: Option<Arc<Mutex<Tank>>>,
}

const WRITES: &str = "
    t.fuel, t.name, t.spot.x = 1, 'big', 2
    t:fill(4)
    table.insert(t.trail, { x = 3 })
    t.marks.home = t.spot
    t.trail[1].x = t.trail[1].x + t.marks.home.x
    assert(not t:more_than(t))
    Host.Tank.locate(t.spot, t)
    fails('passed twice', t.siphon, t, t)";

fn assert_written(tank: &Tank) {
    assert_eq!((tank.fuel, &*tank.name, tank.spot.x, tank.trail[0].x), (5, "big", 7, 5));
}

fn run_on(tank: impl IntoLua, code: &str) {
    let mut env = env();
    env.set_global("t", tank).unwrap();
    env.exec(code).unwrap();
}

#[test]
fn scripts_write_through_each_kind_of_lock() {
    let (cell, mutex, lock) = <(Rc<RefCell<Tank>>, Arc<Mutex<Tank>>, Arc<RwLock<Tank>>)>::default();
    run_on(cell.clone(), WRITES);
    run_on(mutex.clone(), WRITES);
    run_on(lock.clone(), WRITES);
    assert_written(&cell.borrow());
    assert_written(&mutex.lock().unwrap());
    assert_written(&lock.read().unwrap());
    assert_eq!(
        [Rc::strong_count(&cell), Arc::strong_count(&mutex), Arc::strong_count(&lock)],
        [1; 3]
    );
}

const READS_ONLY: &str = "
    assert(t.fuel == 1 and tostring(t) == 'a' and t.trail[1].x == 0 and not t:more_than(t))
    for name, spot in pairs(t.marks) do seen = name .. spot.x end
    assert(seen == 'k0' and Bridge.ToTable(t.trail)[1].x == 0)
    for _, write in ipairs {
      function() t.fuel = 2 end, function() t.name = '' end, function() t.spot.x = 1 end,
      function() t.trail[1] = nil end, function() t.trail[2] = {} end, function() t.marks.k.x = 1 end,
      function() t.marks.k = nil end, function() t:fill(1) end,
    } do fails(cause, write) end";

fn small() -> Tank {
    let marks = BTreeMap::from([("k".into(), Some(Spot::default()))]);
    Tank { fuel: 1, name: "a".into(), trail: vec![Spot::default()], marks, ..Tank::default() }
}

#[test]
fn what_is_shared_can_be_read_and_not_written() {
    let with_cause = |cause| format!("cause = '{cause}' {READS_ONLY}");
    run_on(Rc::new(small()), &with_cause("read-only"));
    run_on(Arc::new(small()), &with_cause("read-only"));
    let cell = Rc::new(RefCell::new(small()));
    let _reader = cell.borrow();
    run_on(cell.clone(), &with_cause("this Tank is locked"));
}

#[test]
fn a_held_lock_is_an_error() {
    let code = "fails('Tank.fuel: this Tank is locked', function() return t.fuel end)
                assert(t:IsValid() and tostring(t):find('^Tank: 0x'))";
    let (cell, mutex) = <(Rc<RefCell<Tank>>, Arc<Mutex<Tank>>)>::default();
    let _held = (cell.borrow_mut(), mutex.lock());
    run_on(cell.clone(), code);
    run_on(mutex.clone(), code);
}

#[test]
fn a_poisoned_lock_is_an_error() {
    let mutex = Arc::new(Mutex::new(Tank::default()));
    let poison = || mutex.lock().map(|_guard| std::panic::resume_unwind(Box::new(())));
    _ = std::thread::scope(|scope| scope.spawn(|| _ = poison()).join());
    run_on(mutex, "fails('poisoned', t.fill, t, 1)");
}

#[test]
fn threads_share_one_object_and_lose_no_call() {
    let tank = Arc::new(Mutex::new(Tank::default()));
    // A thread can lose its processor while it has the lock, so a refusal is tried again.
    let code = "for _ = 1, 2000 do repeat until pcall(t.fill, t, 1) end";
    std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| run_on(tank.clone(), code))));
    assert_eq!(tank.lock().unwrap().fuel, 4000);
}

#[test]
fn a_pointer_is_one_object_and_comes_back_as_itself() {
    let (mut env, tank) = (env(), Arc::new(Mutex::new(Tank::default())));
    let depot = env.spawn(Depot { tank: None }).unwrap();
    env.set_global("depot", depot).unwrap();
    env.set_global("t", tank.clone()).unwrap();
    env.set_global("loose", Tank::default()).unwrap();
    env.exec(
        "depot.tank = t
         depot.tank.spot.x = 7
         assert(rawequal(depot.tank, t))
         fails('expected a Tank that is in an Arc<Mutex<Tank>>', function() depot.tank = loose end)",
    )
    .unwrap();
    assert!(Arc::ptr_eq(env.get(depot).unwrap().tank.as_ref().unwrap(), &tank));
    assert_eq!(tank.lock().unwrap().spot.x, 7);
}

#[test]
fn the_object_lives_while_the_host_or_a_script_has_it() {
    let (mut env, mut other, tank) = (env(), env(), Rc::new(Tank::default()));
    let count = "return #(...).on_empty";
    env.load("(...).on_empty:Add(print)").unwrap().run(&mut env, tank.clone()).unwrap();
    other.load(count).unwrap().run(&mut other, tank.clone()).unwrap();
    collect_all(&mut env);
    assert_eq!(env.load(count).unwrap().call::<i32>(&mut env, tank.clone()).unwrap(), 1);
    let weak = Rc::downgrade(&tank);
    env.set_global("t", tank).unwrap();
    collect_all(&mut env);
    collect_all(&mut other);
    assert_eq!(weak.strong_count(), 1);
    env.exec("t = nil").unwrap();
    collect_all(&mut env);
    assert_eq!(weak.strong_count(), 0);
}

#[test]
fn whatever_a_script_attaches_lasts_between_visits() {
    for (attach, check) in [
        ("Bridge.Bind(t, 'Empty').note = 1", "t.note == 1"),
        ("other.on_empty:Add(t, print)", "#other.on_empty == 1"),
        ("Bridge.Task(t, function() local _ <close> = watch coroutine.yield() end)", "not closed"),
    ] {
        let (mut env, tank) = (env(), Rc::new(Tank::default()));
        env.set_source("Empty", "return Class()").unwrap();
        env.set_global("other", Tank::default()).unwrap();
        env.exec("watch = setmetatable({}, { __close = function() closed = true end })").unwrap();
        env.set_global("t", tank.clone()).unwrap();
        collect_all(&mut env);
        env.exec(format!("{attach} t = nil")).unwrap();
        collect_all(&mut env);
        env.set_global("t", tank.clone()).unwrap();
        env.exec(format!("assert({check})")).expect(attach);
    }
}

#[test]
fn the_host_borrows_a_locked_object_through_a_guard() {
    let (mut env, cell) = (env(), Rc::new(RefCell::new(small())));
    let object: Obj<Tank> = env.convert(cell.clone()).unwrap();
    assert!(env.get(object).err().unwrap().to_string().contains("ObjRef"));
    let mut guard: ObjMut<Tank> = env.convert(object).unwrap();
    guard.fuel = 9;
    assert!(cell.try_borrow().is_err() && env.convert::<ObjRef<Tank>>(object).is_err());
    drop((guard, env));
    assert_eq!(cell.borrow().fuel, 9);
}

#[test]
fn a_guard_keeps_writers_out_and_outlives_its_object() {
    let mut env = env();
    let object = env.spawn(small()).unwrap();
    env.set_global("t", object).unwrap();
    let guard: ObjRef<Tank> = env.convert(object).unwrap();
    env.exec(format!("cause = 'is borrowed' {READS_ONLY}")).unwrap();
    assert!(env.get_mut(object).is_err() && env.get(object).is_ok());
    drop(guard);
    env.exec("t.name = 'free'").unwrap();
    let guard: ObjRef<Tank> = env.convert(object).unwrap();
    env.destroy(object).unwrap();
    drop(env);
    assert_eq!(guard.name, "free");
}

#[test]
fn a_finalizer_can_add_the_first_listener_while_another_is_being_added() {
    let mut env = env();
    env.register("Tank", Tank::default).unwrap();
    env.exec(
        "collectgarbage('incremental', 1, 1000, 24)
         local tank, countdown, heard
         local function listener() return function() heard = heard + 1 end end
         local function arm()
           setmetatable({}, { __gc = function()
             countdown = countdown and countdown - 1
             if countdown == 0 then tank.on_empty:Add(listener()) end
             if not done then arm() end
           end })
         end
         arm()
         for moment = 1, 12 do
           tank = Tank()
           local event, outer = tank.on_empty, listener()
           countdown = moment
           event:Add(outer)
           local expected = countdown <= 0 and 2 or 1
           countdown, heard = nil, 0
           event:Broadcast()
           assert(heard == expected, moment)
           interleaved = interleaved or expected == 2
         end
         done = true
         assert(interleaved)",
    )
    .unwrap();
}
