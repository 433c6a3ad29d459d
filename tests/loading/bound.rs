//! A module is held to the rules of binding for as long as objects use it.

use std::cell::RefCell;
use std::rc::Rc;

use lua_bridge::{Class, Env, Lua, Multicast, Obj, Result, Spawn, export};

use crate::{edit, show};

#[derive(Class, Default)]
struct Lamp {
    watts: i32,
    on_lit: Multicast<()>,
}

#[export]
impl Lamp {
    #[lua(overridable)]
    fn flicker(_this: Obj<Self>, _lua: &mut Lua) -> Result<()> {
        Ok(())
    }
}

type Warnings = Rc<RefCell<Vec<String>>>;

/// The global `lamp` is bound to `Child`, whose parent is `Mod`.
fn lit() -> (Env, Obj<Lamp>, Warnings) {
    let warnings = Warnings::default();
    let sink = warnings.clone();
    let warn = move |line: &[u8]| sink.borrow_mut().push(String::from_utf8_lossy(line).into());
    let mut env = Env::builder().hot_reload().on_warn(warn).build().unwrap();
    env.set_source("Mod", "return { version = 1 }").unwrap();
    env.set_source("Child", "return Class 'Mod'").unwrap();
    let lamp = env.spawn_with(Lamp::default(), Spawn::new().module("Child")).unwrap();
    env.set_global("lamp", lamp).unwrap();
    (env, lamp, warnings)
}

#[test]
fn a_reload_that_a_live_object_could_not_bind_to_fails() {
    for (source, cause) in [
        ("return { version = 2, watts = 5 }", "would hide the property Lamp.watts"),
        ("return Class 'Child'", "module 'Child': its parents form a loop"),
        ("return Class 'Mod'", "module 'Child': its parents form a loop"),
    ] {
        let (mut env, lamp, _) = lit();
        env.set_source("Mod", source).unwrap();
        let error = env.reload("Mod").unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(show(&mut env, "lamp.version, lamp.watts"), "1 0");
        env.destroy(lamp).unwrap();
        edit(&mut env, source);
    }
}

#[test]
fn a_reload_warns_of_an_override_that_cannot_run() {
    for (field, warning) in [
        ("flikcer = function() end", "did you mean Lamp.flicker?"),
        ("initialise = print, Reinitialize = print", "did you mean Initialize?"),
        ("flicker = false", "overrides Lamp.flicker, but is no function"),
    ] {
        let (mut env, _, warnings) = lit();
        edit(&mut env, &format!("return {{ {field} }}"));
        let warnings = warnings.take();
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{warnings:?}");
    }
}

#[test]
fn a_failed_initialize_leaves_no_task_or_listener_of_its_own() {
    let (mut env, lamp, _) = lit();
    env.exec(
        "function Start(owner)
           Bridge.Task(owner, coroutine.yield)
           lamp.on_lit:Add(owner, function() return owner end)
         end
         Start(lamp); Bridge.Unbind(lamp)",
    )
    .unwrap();
    env.set_source("Broken", "return { Initialize = function(self) Start(self); error 'no' end }")
        .unwrap();
    env.bind(lamp, "Broken", 0).unwrap_err();
    assert_eq!(show(&mut env, "Bridge.Stats().tasks, #lamp.on_lit"), "1 1");
}

#[test]
fn an_object_that_is_being_destroyed_cannot_be_bound() {
    for closes in [false, true] {
        let (mut env, lamp, warnings) = lit();
        edit(
            &mut env,
            "return { Deinitialize = function(self)
               Bridge.Unbind(self)
               warn('@on'); warn(tostring(select(2, pcall(Bridge.Bind, self, 'Mod'))))
             end }",
        );
        if closes {
            drop(env)
        } else {
            env.destroy(lamp).unwrap()
        }
        assert!(warnings.take().concat().contains("this Lamp is being destroyed"));
    }
}

#[test]
fn a_module_that_cannot_serve_says_why() {
    for (source, cause) in [
        ("return Class 'Bad'", "Bad.lua:1: Bridge.Class: a module derives from itself (Bad > Bad)"),
        ("return Class 'Other'", "derives from itself (Other > Bad > Other)"),
        ("local M = {}", "module 'Bad': expected it to return a table, got nothing"),
        ("return Class 'Empty'", "module 'Empty': expected it to return a table, got nothing"),
        ("return { Initialize = 5 }", "Bad.Initialize: expected function, got "),
    ] {
        let (mut env, ..) = lit();
        for (name, source) in [("Bad", source), ("Other", "return Class 'Bad'"), ("Empty", "")] {
            env.set_source(name, source).unwrap();
        }
        let error = env.spawn_with(Lamp::default(), Spawn::new().module("Bad")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        env.exec("package.loaded.Bad = nil").unwrap();
        env.set_source("Bad", "return {}").unwrap();
        env.spawn_with(Lamp::default(), Spawn::new().module("Other")).unwrap();
    }
}
