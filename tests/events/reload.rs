//! Listeners across a hot reload.

use lua_bridge::Env;

use crate::Scene;

fn version(number: u32) -> String {
    format!(
        "local M = {{}}
         local function quiet() note 'quiet{number}' end
         function M.Hear() note 'hear{number}' end
         function M.Attach() bell.OnRing:Add(quiet) end
         return M"
    )
}

fn running(source: &str) -> Scene {
    let mut scene = Scene::with(Env::builder().hot_reload());
    scene.env.set_source("Mod", source).unwrap();
    scene.run("M = require 'Mod'");
    scene
}

fn edit(scene: &mut Scene, source: &str) {
    scene.env.set_source("Mod", source).unwrap();
    scene.env.reload("Mod").unwrap();
}

#[test]
fn listeners_of_every_kind_run_the_new_code_in_their_old_order() {
    let mut scene = running(&version(1));
    scene.run(
        "M.Attach()
         bell.OnRing:Add(noter 'other')
         owners = { {}, spawn(), create() }
         for _, owner in ipairs(owners) do bell.OnRing:Add(owner, M.Hear) end
         subscription = bell.OnRing:Add(M, 'Hear')
         bell.OnCrack:Bind(M.Hear)",
    );
    edit(&mut scene, &version(2));
    scene.run(
        "collect()
         bell.OnRing:Broadcast(1)
         logged 'quiet2 other hear2 hear2 hear2 hear2'
         bell.OnCrack:Execute()
         logged 'hear2'
         owners = nil
         subscription:Cancel()
         collect()
         assert(#bell.OnRing == 3)",
    );
}

#[test]
fn add_and_remove_take_any_version() {
    let mut scene = running(&version(1));
    scene.run("versions = { M.Hear } bell.OnRing:Add(M.Hear)");
    for number in 2..=3 {
        edit(&mut scene, &version(number));
        scene.run("table.insert(versions, M.Hear)");
    }
    scene.run(
        "for _, version in ipairs(versions) do
           bell.OnRing:Add(version)
           bell.OnRing:Broadcast(1)
           logged 'hear3'
           bell.OnRing:Remove(version)
           assert(#bell.OnRing == 0)
           bell.OnRing:Add(versions[1])
         end",
    );
}

#[test]
fn listeners_that_become_one_function_run_once() {
    let mut scene = running("return { A = function() note 'a' end, B = function() note 'b' end }");
    scene.run("bell.OnRing:Add(M.A) bell.OnRing:Add(note) bell.OnRing:Add(M.B)");
    edit(&mut scene, "local function both() note 'both' end return { A = both, B = both }");
    scene.run("bell.OnRing:Broadcast(1) logged 'both 1' bell.OnRing:Remove(M.B)");
    scene.run("assert(#bell.OnRing == 1)");
}

#[test]
fn a_reload_during_a_broadcast_reaches_the_listeners_still_to_come() {
    let mut scene = running(&version(1));
    scene.env.set_source("Mod", version(2)).unwrap();
    scene.run(
        "bell.OnRing:Add(function() Bridge.Reload 'Mod' end)
         bell.OnRing:Add(M.Hear)
         bell.OnRing:Broadcast(1)
         logged 'hear2'",
    );
}

#[test]
fn an_old_version_is_collected() {
    let mut scene = running(&version(1));
    scene.run("weak = setmetatable({ M.Hear }, { __mode = 'v' }) bell.OnRing:Add(M.Hear)");
    edit(&mut scene, &version(2));
    scene.run("collect() assert(not weak[1])");
}

#[test]
fn a_local_function_that_only_a_delegate_holds_is_replaced_and_keeps_its_data() {
    let source = |word| {
        format!(
            "local count = 0
             local function hear() count = count + 1; note('{word}' .. count) end
             local function attach() bell.OnRing:Add(hear) end
             attach()
             return {{}}"
        )
    };
    let mut scene = running(&source("a"));
    scene.run("bell.OnRing:Add(noter 'other') bell.OnRing:Broadcast(1) logged 'a1 other'");
    edit(&mut scene, &source("b"));
    scene.run("collect() bell.OnRing:Broadcast(1) logged 'b2 other'");
    scene.env.set_source("Mod", source("c")).unwrap();
    assert_eq!(scene.env.reload("Mod").unwrap().replaced, ["local hear"]);
    scene.run("bell.OnRing:Broadcast(1) logged 'c3 other'");
}

#[test]
fn what_a_chunk_gives_its_tables_to_own_belongs_to_the_running_ones() {
    let source = |number| {
        format!(
            "local M = {{ part = {{}} }}
             function M:Hear() note(self == _G.M and 'hear{number}') end
             bell.OnRing:Add(M, 'Hear')
             bell.OnCrack:Bind(M, M.Hear)
             task = Bridge.Task(M.part, coroutine.yield)
             return M"
        )
    };
    let mut scene = running(&source(1));
    edit(&mut scene, &source(2));
    scene.run(
        "for _ = 1, 2 do
           bell.OnRing:Broadcast(1) bell.OnCrack:Execute()
           logged 'hear2 hear2'
           assert(not task:IsDone())
           collect()
         end
         bell.OnRing:Remove(M, 'Hear') task:Cancel()
         assert(#bell.OnRing == 0 and task:IsDone() and Bridge.Stats().tasks == 1)",
    );
}

#[test]
fn local_listeners_of_one_name_are_each_replaced() {
    let source = |number| {
        format!(
            "do local function hear() note 'a{number}' end bell.OnRing:Add(hear) end
             do local function hear() note 'b{number}' end bell.OnRing:Add(hear) end
             return {{}}"
        )
    };
    let mut scene = running(&source(1));
    edit(&mut scene, &source(2));
    edit(&mut scene, &source(3));
    scene.run("bell.OnRing:Broadcast(1) logged 'a3 b3'");
}

#[test]
fn the_subscription_of_any_load_cancels_the_listener() {
    let source = "local function hear() end
        table.insert(subscriptions, bell.OnRing:Add(hear))
        return {}";
    for load in 1..=3 {
        let mut scene = Scene::with(Env::builder().hot_reload());
        scene.run("subscriptions = {}");
        (0..3).for_each(|_| edit(&mut scene, source));
        scene.run(&format!("assert(#bell.OnRing == 1); subscriptions[{load}]:Cancel()"));
        scene.run("assert(#bell.OnRing == 0)");
    }
}
