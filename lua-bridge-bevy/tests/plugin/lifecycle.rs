//! Binding, updating, failing, reloading and despawning.

use std::time::{Duration, Instant};

use bevy_app::{App, AppExit};
use bevy_ecs::entity_disabling::Disabled;
use lua_bridge_bevy::{Script, ScriptPlugin, with_scripts};

use crate::{Dawn, Game};

const TALKER: (&str, &str) = (
    "Talker",
    "local M = {}
     function M:Initialize() last = self; log 'init'; World.Dawn:Add(self, 'Deinitialize') end
     function M:Update(dt) log(dt) end
     function M:Deinitialize() log(self:IsValid() and 'bye' or 'gone') end
     return M",
);

#[test]
fn a_script_lasts_as_long_as_its_component() {
    let mut game = Game::new(&[TALKER, ("Mute", "return {}")]);
    let a = game.scripted("Mute");
    game.world().entity_mut(a).insert(Script::new("Talker")).insert(Script::new("Talker"));
    assert_eq!(game.frame(), "init 0.25");
    game.world().entity_mut(a).insert(Disabled);
    assert_eq!(game.frame(), "");
    game.world().entity_mut(a).remove::<Disabled>().insert(Script::new("Mute"));
    game.world().trigger(Dawn);
    assert_eq!(game.frame(), "bye");
    game.run("assert(last.Script == 'Mute'); last.Script = 'Talker'; last.Script = nil");
    assert_eq!(game.frame(), "init bye");
}

#[test]
fn a_despawned_entity_is_released() {
    let mut game = Game::new(&[TALKER]);
    let (a, plain) = (game.scripted("Talker"), game.spawn("plain", ()));
    game.frame();
    game.world().despawn(a);
    game.world().despawn(plain);
    for _ in 0..2 {
        game.refuses("return last.Health", "this Entity was released");
        game.refuses("plain.Health = {}", "released");
        game.refuses("plain:Despawn()", "released");
        game.scripted("Talker");
        game.run("local gone = last; function keep() last = gone end");
        game.app.update();
        game.run("keep()");
    }
    assert!(game.frame().starts_with("gone init"));
    game.run("for _, it in ipairs(World:Query 'Script') do it:Despawn() end");
    assert_eq!(game.frame(), "bye bye");
    game.run("local stats = Bridge.Stats(); assert(stats.instances == 0 and stats.listeners == 0)");
}

#[test]
fn scripts_end_with_the_app() {
    let mut game = Game::new(&[TALKER]);
    game.scripted("Talker");
    game.world().write_message(AppExit::Success);
    assert_eq!(game.frame(), "init 0.25 bye");
}

#[test]
fn a_failing_script_spares_the_others() {
    let modules = [
        TALKER,
        ("Sick", "return { Update = function() error 'ill' end }"),
        ("Stuck", "return { Update = function() while true do end end }"),
        ("Unborn", "return { Initialize = function() while true do end end }"),
    ];
    let plugin = ScriptPlugin::default().env(|it| it.time_limit(Duration::from_millis(200)));
    let mut game = Game::with(plugin, &modules);
    for module in ["Missing", "Unborn", "Sick", "Stuck", "Talker"] {
        game.scripted(module);
    }
    assert_eq!(game.frame(), "init 0.25");
    let errors = game.take_errors();
    assert_eq!(errors.len(), 4, "{errors:?}");
    for (error, words) in
        errors.iter().zip(["'Missing' not found", "time limit", "ill", "time limit"])
    {
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn scripts_reload_and_a_mended_one_starts() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, word: &str| {
        let source = format!(
            "return {{ Update = function(self) self.n = (self.n or 0) + 1 seen = {word} end }}"
        );
        std::fs::write(folder.path().join(name), source).unwrap();
    };
    let wait_for = |game: &mut Game, condition: &str| {
        let start = Instant::now();
        while !with_scripts(game.world(), |lua| lua.eval::<bool>(condition)).unwrap() {
            assert!(start.elapsed() < Duration::from_secs(60), "{condition}");
            game.frame();
        }
    };
    write("Edited.lua", "+");
    let mut game = Game::with(ScriptPlugin::new(folder.path()), &[]);
    game.scripted("Edited");
    game.frame();
    assert!(game.take_errors()[0].contains("Edited.lua:1:"));
    write("Edited.lua", "'mended'");
    wait_for(&mut game, "return seen == 'mended'");
    write("Edited.lua", "-self.n");
    wait_for(&mut game, "return seen ~= 'mended'");
    game.take_errors();
    game.run("assert(seen < -1)");
}

#[test]
fn a_hosts_mistake_is_explained() {
    let mut app = App::new();
    let error = |app: &mut App| with_scripts(app.world_mut(), |_| Ok(())).unwrap_err().to_string();
    assert!(error(&mut app).contains("add the ScriptPlugin"));
    app.add_plugins(ScriptPlugin::new("no such folder"));
    assert!(error(&mut app).contains("no such folder"));
    let nested =
        with_scripts(Game::new(&[]).world(), |lua| with_scripts(lua.data_mut()?, |_| Ok(())));
    assert!(nested.unwrap_err().to_string().contains("running already"));
}

#[test]
fn scripts_that_change_the_world_as_they_start_do_not_nest() {
    let module =
        "return { Initialize = function(self) log '<'; self.Rank = { level = 1 }; log '>' end }";
    let mut game = Game::new(&[("Recruit", module)]);
    (0..1000).for_each(|_| _ = game.scripted("Recruit"));
    assert_eq!((game.frame(), game.take_errors()), (["< >"; 1000].join(" "), vec![]));
}

#[test]
fn a_script_replaces_a_script_that_the_host_has_just_removed() {
    let old = "return { Deinitialize = function() log 'ended' end }";
    let new =
        "return { Initialize = function() log 'began' end, Update = function() log 'runs' end }";
    let mut game = Game::new(&[("Old", old), ("New", new)]);
    let a = game.spawn("a", Script::new("Old"));
    game.frame();
    game.world().entity_mut(a).remove::<Script>();
    game.run("a.Script = 'New'");
    assert_eq!(game.frame(), "ended began runs");
}
