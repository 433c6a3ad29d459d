//! Data that scripts can use for the length of a scope.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use lua_bridge::{
    Class, Env, ErrorKind, FromLua, IntoLua, Lua, Obj, ObjRef, Reflect, Result, Struct, Table,
    export,
};

use crate::env;

#[derive(Struct, Clone, Default)]
struct Tally {
    hits: Vec<i32>,
}

#[derive(Class, Default)]
struct Hero {
    hp: i32,
    tally: Tally,
}

#[export]
impl Hero {
    fn heal(&mut self) {
        self.hp += 1;
    }

    fn is_alive(&self) -> bool {
        self.hp > 0
    }
}

#[derive(Class)]
struct Request<'a, 'b> {
    status: u16,
    path: &'a str,
    query: Option<Cow<'b, str>>,
    limits: &'a Tally,
    sent: &'b mut Tally,
    #[lua(skip)]
    body: &'a mut String,
}

#[export]
impl<'a> Request<'a, '_> {
    fn write(&mut self, text: &str) {
        self.body.push_str(text);
    }

    fn segments(&self) -> impl Iterator<Item = &'a str> {
        self.path.split('/')
    }

    fn is_like(&self, other: &Request<'_, '_>) -> bool {
        self.path == other.path
    }
}

fn assert_released(env: &mut Env, uses: &[&str]) {
    for code in uses {
        let error = env.exec(*code).expect_err(code);
        assert_eq!(error.kind(), ErrorKind::Released, "{code}: {error}");
    }
}

#[test]
fn references_write_through_and_are_released_afterwards() {
    let (mut env, mut hero, mut tally, mut list) =
        (env(), Hero::default(), Tally::default(), vec![1]);
    env.exec(
        "function Use(...)
           hero, tally, list = ...
           hero:heal()
           view, hits = hero.tally.hits, tally.hits
           view[1], hits[1], list[2] = 7, 8, 9
         end",
    )
    .unwrap();
    env.scope(|lua, scope| {
        let lent = (
            scope.lend_mut(lua, &mut hero)?,
            scope.lend_mut(lua, &mut tally)?,
            scope.lend_mut(lua, &mut list)?,
        );
        lua.run("Use", lent)
    })
    .unwrap();
    assert_eq!((hero.hp, hero.tally.hits, tally.hits, list), (1, vec![7], vec![8], vec![1, 9]));
    assert_released(
        &mut env,
        &[
            "hero.hp = 1",
            "hero:heal()",
            "x = #view",
            "x = tally.hits",
            "x = hits[1]",
            "list[1] = 0",
        ],
    );
}

#[test]
fn a_shared_reference_is_read_only() {
    let (mut env, tally) = (env(), Tally { hits: vec![4] });
    let hero = Hero { hp: 1, tally: tally.clone() };
    env.exec(
        "function Use(...)
           hero, tally = ...
           hits = tally.hits
           assert(hero:is_alive() and hero.tally.hits[1] == 4 and hits[1] == 4)
           fails('read-only', hero.heal, hero)
           fails('read-only', function() hero.tally.hits[1] = 0 end)
           fails('read-only', function() tally.hits = {} end)
           fails('read-only', function() hits[1] = 0 end)
         end",
    )
    .unwrap();
    env.scope(|lua, scope| {
        let lent = (scope.lend(lua, &hero)?, scope.lend(lua, &tally)?);
        lua.run("Use", lent)
    })
    .unwrap();
    assert_released(&mut env, &["x = hero.hp", "x = tally.hits", "x = hits[1]"]);
}

#[test]
fn a_type_with_lifetimes_has_fields_and_methods() {
    let mut env = env();
    let (path, limits, mut sent, mut body) =
        ("a/b".to_owned(), Tally { hits: vec![3] }, Tally::default(), String::new());
    let query = Some(Cow::Borrowed(&path[2..]));
    let mut request = Request {
        status: 0,
        path: &path,
        query,
        limits: &limits,
        sent: &mut sent,
        body: &mut body,
    };
    env.exec(
        "function Handle(r)
           request, sent = r, r.sent
           for segment in r:segments() do r:write(segment:upper()) end
           r.status, sent.hits[1] = 200, r.limits.hits[1]
           assert(r.path == 'a/b' and r.query == 'b' and r:is_like(r))
           fails('read-only', function() r.limits.hits[1] = 0 end)
           fails('read-only', function() r.path = '' end)
         end
         function Look(r) assert(r.sent.hits[1] == 3); fails('read-only', r.write, r, '') end",
    )
    .unwrap();
    env.scope(|lua, scope| scope.lend_mut(lua, &mut request).and_then(|it| lua.run("Handle", it)))
        .unwrap();
    env.scope(|lua, scope| scope.lend(lua, &request).and_then(|it| lua.run("Look", it))).unwrap();
    assert_eq!((request.status, &*body, sent.hits), (200, "AB", vec![3]));
    assert_released(&mut env, &["x = request.path", "request:write('')", "x = sent.hits"]);
}

#[test]
fn closures_borrow_from_the_stack_and_are_dropped_with_the_scope() {
    let (mut env, token, name, mut total) = (env(), Rc::new(()), "borrowed".to_owned(), 0);
    env.scope(|lua, scope| {
        let held = token.clone();
        let all = (
            scope.function(lua, |n: i32| total += n)?,
            scope.function(lua, || name.as_str())?,
            scope.function(lua, move |_: &mut Lua| Rc::strong_count(&held))?,
            scope.function(lua, |_: &mut Lua| ())?,
        );
        lua.exec("function Use(...) add, name, count, bare = ...; for i = 1, 3 do add(i) end end")?;
        lua.run("Use", all)?;
        lua.exec("assert(name() == 'borrowed' and count() == 2)")
    })
    .unwrap();
    assert_eq!((total, Rc::strong_count(&token)), (6, 1));
    assert_released(&mut env, &["add(1)", "name()", "count()", "bare()"]);
}

#[test]
fn a_panic_releases_everything_too() {
    let (mut env, mut hero, mut calls) = (env(), Hero::default(), 0);
    let run = AssertUnwindSafe(|| {
        env.scope(|lua, scope| -> Result<()> {
            let (hero, count) =
                (scope.lend_mut(lua, &mut hero)?, scope.function(lua, || calls += 1)?);
            lua.set_global("hero", hero)?;
            lua.set_global("count", count)?;
            resume_unwind(Box::new(()))
        })
    });
    assert!(catch_unwind(run).is_err());
    assert_released(&mut env, &["hero:heal()", "count()"]);
}

#[test]
fn a_loan_cannot_leave_its_scope_or_its_env() {
    let (mut env, mut other, mut heroes) = (env(), env(), <[Hero; 3]>::default());
    let [first, second, third] = &mut heroes;
    let handle = env.scope(|lua, scope| {
        assert!(scope.lend(&mut other, third).unwrap_err().to_string().contains("another Env"));
        assert!(scope.lend(lua, &5).unwrap_err().to_string().contains("pass it by value"));
        let lent = [scope.lend_mut(lua, first).unwrap(), scope.lend(lua, second).unwrap()];
        for hero in lent.clone() {
            assert!(
                lua.convert::<ObjRef<Hero>>(hero).err().unwrap().to_string().contains("outlast")
            );
        }
        lua.convert::<Obj<Hero>>(lent[0].clone()).unwrap()
    });
    assert!(!env.is_alive(handle));
}

#[derive(Class)]
struct Window<'a> {
    #[lua(read_only)]
    cells: &'a mut [i32],
    #[lua(read_only)]
    tally: Option<&'a mut Tally>,
}

#[export]
fn first_cell(window: Option<&Window<'_>>) -> Option<i32> {
    window?.cells.first().copied()
}

#[test]
fn a_lent_class_can_be_optional_and_have_read_only_copies() {
    let (mut env, mut cells, mut tally) = (env(), [4], Tally { hits: vec![5] });
    let window = Window { cells: &mut cells, tally: Some(&mut tally) };
    env.scope(|lua, scope| {
        let window = scope.lend(lua, &window)?;
        lua.set_global("window", window)?;
        lua.exec(
            "assert(window.cells[1] == 4 and window.tally.hits[1] == 5)
             assert(Host.first_cell(window) == 4 and Host.first_cell() == nil)",
        )
    })
    .unwrap();
}

thread_local!(static MEASURING_PANICS: Cell<bool> = const { Cell::new(false) });

#[derive(Clone, FromLua, IntoLua)]
struct Touchy(String);

impl Reflect for Touchy {
    fn heap_size(&self) -> usize {
        if MEASURING_PANICS.get() { resume_unwind(Box::new(())) } else { self.0.len() }
    }
}

#[derive(Class)]
struct Measured {
    value: Touchy,
}

#[test]
fn a_closure_is_dropped_if_a_panic_comes_before_the_scope_holds_it() {
    let mut env = Env::builder().memory_limit(700_000).build().unwrap();
    let _measured = env.create_object(Measured { value: Touchy("x".repeat(100)) }).unwrap();
    env.exec("collectgarbage('stop') T = {}").unwrap();
    // The registry cannot grow now, so the scope's ref makes the `Env` measure its objects.
    let _refs: Vec<Table> = std::iter::from_fn(|| env.global("T").ok()).collect();
    let token = Rc::new(());
    let captured = token.clone();
    MEASURING_PANICS.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        env.scope(|lua, scope| scope.function(lua, move || Rc::strong_count(&captured)).map(drop))
    }));
    MEASURING_PANICS.set(false);
    assert!(outcome.is_err());
    assert_eq!(Rc::strong_count(&token), 1);
}
