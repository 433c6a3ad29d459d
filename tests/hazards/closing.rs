//! Panics in handlers and destructors neither abort nor leak.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use lua_bridge::*;

use crate::probes::boom;
use crate::support::*;

#[derive(Clone)]
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        boom();
    }
}

#[test]
fn an_error_handler_that_panics_while_closing_leaks_nothing() -> Result<()> {
    struct Holder(#[allow(dead_code, reason = "only counted")] Rc<()>);
    for is_unwinding in [false, true] {
        let (mut env, count) = (Env::builder().on_error(|_| boom()).build()?, Rc::new(()));
        env.define(TypeDef::class::<Holder>("Holder"))?;
        env.exec("package.loaded.M = { Deinitialize = error }; last = setmetatable({}, { __gc = error })")?;
        for _ in 0..3 {
            env.spawn_with(Holder(count.clone()), Spawn::new().module("M"))?;
        }
        let outcome = catch_unwind(AssertUnwindSafe(move || {
            let _env = env;
            assert!(!is_unwinding);
        }));
        assert_eq!((outcome.is_err(), Rc::strong_count(&count)), (is_unwinding, 1));
    }
    Ok(())
}

/// Makes a closure that owns a [`Bomb`].
macro_rules! armed {
    (|$($param:tt $(: $ty:ty)?),*| $body:expr) => {{
        let bomb = Bomb;
        move |$($param $(: $ty)?),*| {
            let _ = &bomb;
            $body
        }
    }};
}

#[test]
fn each_destructor_that_panics_while_closing_reaches_the_handler() -> Result<()> {
    struct Gate;
    let builder = Env::builder().on_print(armed!(|_: &[u8]| ())).on_warn(armed!(|_: &[u8]| ()));
    let (mut env, log) = open_with(builder.exports(armed!(|_: &str| true)))?;
    env.set_data(Bomb);
    env.set_data((Bomb,));
    env.set_hook(HookOn::Lines, armed!(|_: &mut Lua, _| Ok(())));
    let mut bombs = 6;
    for name in ["A", "B"] {
        env.add_loader(armed!(|_: &mut Lua, _: &str| Ok(None)))?;
        env.add_type_resolver(armed!(|_: &str| Ok(None)));
        env.register(name, armed!(|_: i64| ()))?;
        let dynamic = armed!(|_: &mut Lua, _: &mut ParamBuffer| Ok(()));
        env.define(
            TypeDef::library(format!("Library{name}"))
                .function(FunctionDef::new("used", armed!(|_: i64| ())))
                .function(FunctionDef::new("unused", armed!(|_: i64| ())))
                .function(FunctionDef::dynamic("dynamic", &Signature::new([])?, dynamic))
                .resolver(armed!(|_: &str| Ok(None))),
        )?;
        env.exec(format!("Host.Library{name}.used(1)"))?;
        bombs += 7;
    }
    env.define(
        TypeDef::class::<Gate>("Gate")
            .deleter(armed!(|_| ()))
            .heap_size(armed!(|_: &Gate| 0))
            .counted(armed!(|_: &mut Lua, _| ()), armed!(|_: &mut Lua, _| ())),
    )?;
    drop(env);
    assert_eq!(log.take(), vec!["a destructor panicked: boom"; bombs + 4]);
    Ok(())
}

#[test]
fn the_keys_of_an_unfinished_walk_may_panic_while_closing() -> Result<()> {
    thread_local!(static IS_ARMED: Cell<bool> = const { Cell::new(false) });

    #[derive(Struct, Clone, Default, PartialEq, Eq, Hash)]
    struct Tag {
        id: i64,
    }

    impl Drop for Tag {
        fn drop(&mut self) {
            if IS_ARMED.get() {
                boom();
            }
        }
    }

    #[derive(Class, Default)]
    struct Tagged {
        tags: std::collections::HashSet<Tag>,
    }

    let (mut env, log) = open_with(Env::builder())?;
    env.set_global("it", Tagged { tags: (0..3).map(|id| Tag { id }).collect() })?;
    env.exec("walk = pairs(it.tags); for id = 0, 2 do it.tags[{ id = id }] = nil end")?;
    IS_ARMED.set(true);
    drop(env);
    assert_eq!(log.take(), ["a destructor panicked: boom"; 3]);
    Ok(())
}

#[test]
fn a_row_whose_default_panics_drops_the_earlier_elements() {
    thread_local!(static LIVE: Cell<i32> = const { Cell::new(0) });

    #[derive(Struct, Clone)]
    struct Seat {}

    impl Default for Seat {
        fn default() -> Self {
            if LIVE.get() == 2 {
                boom();
            }
            LIVE.set(LIVE.get() + 1);
            Self {}
        }
    }

    impl Drop for Seat {
        fn drop(&mut self) {
            LIVE.set(LIVE.get() - 1);
        }
    }

    let row = Type::of::<[Seat; 4]>();
    // SAFETY: the row has no size, and is never made.
    booms(|| unsafe { row.storage().construct(std::ptr::dangling_mut()) });
    assert_eq!(LIVE.get(), 0);
}
