//! Chains and cycles that scripts make of shared pointers.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Barrier, Mutex};

use lua_bridge::{Class, Env, ErrorKind, Lua, Obj, export};

use crate::memory::limited;

#[derive(Class, Default)]
struct Link {
    next: Option<Rc<RefCell<Link>>>,
    text: String,
    #[lua(skip)]
    _token: Rc<()>,
}

#[export]
impl Link {
    fn attach(&mut self, next: Option<Rc<RefCell<Link>>>) {
        self.next = next;
    }
}

const ATTACH: &str = "local link = Link() link:attach(head) head = link";
const PREPEND: &str = "local link = Link() link.next = head head = link";
const APPEND: &str =
    "local link = Link() head = head or link; (tail or {}).next = link tail = link";

/// Gives scripts `Link(next)`, and the host a token of which each link has a clone.
fn add_links(env: &mut Env) -> Rc<()> {
    let token = Rc::new(());
    let each = token.clone();
    env.register("Link", move |next: Option<Rc<RefCell<Link>>>| {
        Rc::new(RefCell::new(Link { next, text: String::new(), _token: each.clone() }))
    })
    .unwrap();
    token
}

#[test]
fn a_chain_of_pointers_counts_whole() {
    for step in [PREPEND, ATTACH] {
        let mut env = limited();
        add_links(&mut env);
        let error = env.exec(format!("for _ = 1, 1e5 do {step} end")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Memory);
    }
}

#[test]
fn a_long_chain_of_pointers_is_freed_without_recursion() {
    for step in [PREPEND, APPEND, ATTACH, "head = Link(head)"] {
        let mut env = Env::new().unwrap();
        let token = add_links(&mut env);
        env.exec(format!("for _ = 1, 3e4 do {step} end")).unwrap();
        env.exec("head, tail = nil for _ = 1, 4 do collectgarbage() end").unwrap();
        drop(env);
        assert_eq!(Rc::strong_count(&token), 1);
    }
}

#[test]
fn a_pointer_that_the_host_only_looks_at_is_plain_garbage() {
    for mut env in [limited(), Env::new().unwrap()] {
        let token = add_links(&mut env);
        env.register("visit", |_: Rc<RefCell<Link>>| ()).unwrap();
        env.exec("for _ = 1, 2e4 do visit(Link()) end").unwrap();
        let alive = Rc::strong_count(&token);
        assert!(alive < 2_000, "{alive} links await the collector");
    }
}

#[test]
fn a_chain_of_dying_objects_is_freed_without_recursion() {
    let mut env = Env::new().unwrap();
    let token = add_links(&mut env);
    env.exec(
        "local all = {}
         for i = 1, 3e4 do all[i] = Link() end
         setmetatable(all, { __gc = function(all)
           for i = 2, #all do all[i - 1].next = all[i] end
           linked = true
         end })
         all = nil
         for _ = 1, 3 do collectgarbage() end
         assert(linked)",
    )
    .unwrap();
    assert_eq!(Rc::strong_count(&token), 2);
}

#[test]
fn a_cycle_of_dying_objects_stays_counted() {
    let in_finalizer = "setmetatable({ Link() }, { __gc = function(t) knot(t[1]) end })";
    for step in ["Bridge.Bind(Link(), 'M')", in_finalizer] {
        let mut env = limited();
        add_links(&mut env);
        let leaked = Rc::new(RefCell::new(Vec::new()));
        let each = leaked.clone();
        env.register("watch", move |it: Rc<RefCell<Link>>| each.borrow_mut().push(it)).unwrap();
        let code = format!(
            "local big = ('x'):rep(1 << 18)
             local function knot(link) link.next = link watch(link) pcall(function() link.text = big end) end
             package.preload.M = function() local M = Class() M.Deinitialize = knot return M end
             for _ = 1, 200 do pcall(function() {step} end) collectgarbage() end"
        );
        env.exec(code).unwrap();
        let held: usize = leaked.take().iter().map(|link| link.take().text.len()).sum();
        assert!(held > 0 && held <= env.used_memory(), "{held} bytes are held");
        env.exec("collectgarbage() collectgarbage()").unwrap();
        assert!(env.used_memory() < held / 2);
    }
}

#[test]
fn a_pointer_that_returns_from_a_pool_keeps_one_charge() {
    let (mut env, pool) = (limited(), Rc::new(RefCell::new(None::<Rc<RefCell<Link>>>)));
    let (giver, taker) = (pool.clone(), pool.clone());
    env.register("give", move |link| *giver.borrow_mut() = Some(link)).unwrap();
    env.register("take", move || taker.take().unwrap_or_default()).unwrap();
    env.exec(
        "local big = ('x'):rep(1 << 18)
         package.preload.M = function() local M = Class() M.Deinitialize = give return M end
         for _ = 1, 100 do
           Bridge.Bind(take(), 'M').text = big
           for _ = 1, 3 do collectgarbage() end
         end",
    )
    .unwrap();
    assert!(pool.borrow().is_some());
    assert!((2 << 18..3 << 18).contains(&env.used_memory()), "{}", env.used_memory());
}

#[test]
fn closing_frees_a_chain_whose_head_is_in_the_hosts_data() {
    for (length, place) in [(30_000, "i"), (1_000, "math.random(i)")] {
        let mut env = Env::new().unwrap();
        let token = add_links(&mut env);
        env.register("save", |lua: &mut Lua, head: Rc<RefCell<Link>>| _ = lua.set_data(head))
            .unwrap();
        env.exec(format!(
            "math.randomseed(1)
             local all = {{}}
             for i = 1, {length} do local j = {place} all[i] = all[j] all[j] = Link() end
             for i = 2, #all do all[i - 1].next = all[i] end
             save(all[1])"
        ))
        .unwrap();
        drop(env);
        assert_eq!(Rc::strong_count(&token), 1);
    }
}

#[export]
trait Linkable {}

impl Linkable for Link {}

#[test]
fn a_value_stays_counted_while_an_object_of_another_pointer_type_has_it() {
    let mut env = limited();
    add_links(&mut env);
    env.register("erase", |it: Rc<RefCell<Link>>| it as Rc<RefCell<dyn Linkable>>).unwrap();
    let code = "all = {}
                for i = 1, 100 do
                  do local link = Link() link.text = big all[i] = erase(link) end
                  collectgarbage() collectgarbage()
                end";
    assert_eq!(env.exec(code).unwrap_err().kind(), ErrorKind::Memory);
    env.exec("all = nil for _ = 1, 4 do collectgarbage() end").unwrap();
    assert!(env.used_memory() < 300_000);
}

#[test]
fn a_value_stays_counted_while_another_env_has_it() {
    let (mut writer, mut keeper, link) = (limited(), limited(), Rc::<RefCell<Link>>::default());
    let collect = |env: &mut Env| env.exec("for _ = 1, 4 do collectgarbage() end").unwrap();
    keeper.set_global("kept", link.clone()).unwrap();
    writer.load("(...).text = big:rep(5)").unwrap().run(&mut writer, link).unwrap();
    collect(&mut writer);
    assert!(writer.used_memory() > 600_000);
    keeper.exec("kept = nil").unwrap();
    collect(&mut keeper);
    collect(&mut writer);
    assert!(writer.used_memory() < 300_000);
}

#[test]
fn destroying_an_object_gives_up_its_pointer_at_once() {
    let (mut env, link) = (Env::new().unwrap(), Rc::<RefCell<Link>>::default());
    let object: Obj<Link> = env.convert(link.clone()).unwrap();
    env.load("(...).text = 'kept'").unwrap().run(&mut env, object).unwrap();
    env.destroy(object).unwrap();
    assert_eq!(Rc::into_inner(link).unwrap().into_inner().text, "kept");
}

#[test]
fn a_value_counts_once_however_many_fields_point_to_it() {
    #[derive(Class)]
    struct Texture {
        #[lua(skip)]
        _pixels: [u8; 1 << 16],
    }

    #[derive(Class, Default)]
    struct Sprite {
        texture: Option<Rc<Texture>>,
    }

    let mut env = limited();
    env.register("Sprite", Sprite::default).unwrap();
    env.set_global("texture", Rc::new(Texture { _pixels: [0; 1 << 16] })).unwrap();
    env.exec("all = {} for i = 1, 1000 do all[i] = Sprite() all[i].texture = texture end").unwrap();
    assert!(env.used_memory() < 1 << 20);
}

#[test]
fn two_envs_that_share_a_chain_can_close_at_once() {
    #[derive(Class, Default)]
    struct Bead {
        next: Option<Arc<Mutex<Bead>>>,
    }

    for _ in 0..4 {
        let beads: Vec<Arc<Mutex<Bead>>> = (0..15_000).map(|_| Arc::default()).collect();
        let (last, ready) = (Arc::downgrade(&beads[beads.len() - 1]), &Barrier::new(2));
        std::thread::scope(|threads| {
            for beads in [beads.clone(), beads] {
                threads.spawn(move || {
                    let mut env = Env::new().unwrap();
                    env.set_global("all", beads).unwrap();
                    env.exec("for i = 2, #all do all[i - 1].next = all[i] end").unwrap();
                    ready.wait();
                });
            }
        });
        assert_eq!(last.strong_count(), 0);
    }
}
