//! What a game's save holds, and what it leaves out.

use lua_bridge::{ErrorKind, Saving, Spawn};

use crate::{CHECK, Game, MODULES, Unit};

/// Made from `PLAY` by the first release that could save. It must never be replaced.
const FORMAT_1: &[u8] = include_bytes!("format-1.save");

#[test]
fn a_game_comes_back_whole_in_another_env() {
    let (saved, mut game) = (Game::played().save(), Game::new());
    game.restore(&saved.bytes).unwrap();
    game.run(CHECK);
}

#[test]
fn the_first_format_opens() {
    let mut game = Game::new();
    game.restore(FORMAT_1).unwrap();
    game.run(CHECK);
}

#[test]
fn the_same_game_gives_the_same_bytes() {
    assert_eq!(Game::played().save().bytes, FORMAT_1);
}

#[test]
fn a_save_loads_into_newer_scripts() {
    let mut game = Game::new();
    game.env.set_source("Knight", MODULES[0].1.replace("'Sir '", "'Dame '")).unwrap();
    game.restore(FORMAT_1).unwrap();
    game.run("assert(c.ask:Execute() == 'Dame Bo')");

    let mut game = Game::new();
    game.env.set_source("Rules", MODULES[1].1.replace("M.Pay", "M.Earn")).unwrap();
    game.refuses(FORMAT_1, "Rules.Pay, which is gone");
}

#[test]
fn a_table_of_module_data_keeps_its_identity_and_spares_others() {
    let mut game = Game::new();
    game.run("Rules = require 'Rules'; state = Rules.state; state.stale = true");
    game.restore(FORMAT_1).unwrap();
    game.run("assert(state == Rules.state and state.gold == 10 and not state.stale)");
    game.run("assert(Rules.easy.lives == 9)");
}

#[test]
fn module_data_may_be_nil_or_a_named_function_but_no_closure() {
    let (mut game, saving) = (Game::new(), Saving::new().data("Rules", "step").data("Rules", "x"));
    game.run("Rules = require 'Rules'; Rules.step = Rules.Pay");
    let saved = game.env.save(&saving).unwrap();
    game.run("Rules.step, Rules.x = function() end, 1");
    let error = game.env.save(&saving).unwrap_err().to_string();
    assert!(error.starts_with("Rules.step: a function"), "{error}");
    game.env.restore(&saved.bytes, &saving).unwrap();
    game.run("assert(Rules.step == Rules.Pay and Rules.x == nil); Rules.round = 5");
    let error = game.env.save(&Saving::new().data("Rules", "round")).unwrap_err().to_string();
    assert!(error.contains("several fields and locals"), "{error}");
}

#[test]
fn the_host_is_told_what_is_left_out() {
    let mut game = Game::played();
    let stranger = game.env.spawn(Unit::default()).unwrap();
    game.env.set_global("stranger", stranger).unwrap();
    game.run(
        "c.on_hit:Add(b, function() end)
         c.on_hit:Add(stranger, a.Hear)
         stranger.on_hit:Add(a, 'Hear')
         kept = {}; c.on_hit:Add(kept, a.Hear)
         c.on_hit:Add(print)",
    );
    let saved = game.save();
    let [a, b, _] = game.units.map(|it| Some(it.erase()));
    let found: Vec<_> =
        saved.left_out.iter().map(|it| (it.is_task, it.owner, it.to_string())).collect();
    let on_c = |cause| format!("a listener to on_hit of Unit 3: {cause}");
    assert_eq!(
        found,
        [
            (false, b, on_c("no module holds the function at chunk:1")),
            (false, Some(stranger.erase()), on_c("its owner has no id")),
            (false, a, "a listener to on_hit of a Unit: that object has no id".into()),
            (false, None, on_c("its owner is a table that is not saved")),
            (false, None, on_c("it is a function of the host")),
            (true, a, "a task of Knight 1, at chunk:6".into()),
        ]
    );
    assert_eq!(saved.bytes, FORMAT_1);
}

#[test]
fn what_cannot_be_saved_is_named_with_its_object() {
    let mut game = Game::played();
    for (script, words) in [
        ("c.note.f = function() end", "Unit 3: note.f: a function"),
        ("b.quests = { { done = function() end } }", "Knight 2: quests[1].done: a function"),
        ("require('Rules').state.co = coroutine.running()", "Rules.state.co: a coroutine"),
    ] {
        game.run(script);
        let error = game.env.save(&Game::everything()).unwrap_err().to_string();
        assert!(error.starts_with(words), "{error}");
    }
}

#[test]
fn some_objects_are_saved_and_the_others_referred_to() {
    let mut game = Game::played();
    let [a, ..] = game.units;
    let saved = game.env.save(&Saving::new().only([a, a])).unwrap();
    game.env.destroy(a).unwrap();
    game.units[0] = game.env.spawn_with(Unit::default(), Spawn::new().unbound()).unwrap();
    game.env.set_save_id(game.units[0], 1).unwrap();
    game.restore(&saved.bytes).unwrap();
    game.run("c.on_hit:Broadcast(5); assert(a.friend == b and a.log[3] == 5 and #b.log == 2)");
}

#[test]
fn objects_must_be_there_and_unbound() {
    let mut game = Game::new();
    game.env.set_save_id(game.units[1], 9).unwrap();
    game.refuses(FORMAT_1, "the object 2, and no object has that id");
    let mut game = Game::played();
    let error = game.restore(FORMAT_1).unwrap_err().to_string();
    assert!(error.contains("needs unbound objects: this Unit is already bound"), "{error}");
}

#[test]
fn a_module_that_binds_an_object_as_it_loads_stops_the_restore() {
    let mut game = Game::new();
    game.run("");
    let source = format!("if not done then done = Bridge.Bind(b, 'Knight') end {}", MODULES[1].1);
    game.env.set_source("Rules", source).unwrap();
    assert_eq!(game.restore(FORMAT_1).unwrap_err().kind(), ErrorKind::Usage);
    game.run("assert(Bridge.Stats().instances == 1 and #c.on_hit == 0)");
}

#[test]
fn a_failing_hook_spares_the_others() {
    let mut game = Game::new();
    let source =
        MODULES[0].1.replace("__restored()", "__restored() assert(self.name == 'Bo', 'oops')");
    game.env.set_source("Knight", source).unwrap();
    game.restore(FORMAT_1).unwrap();
    assert!(matches!(&game.errors.take()[..], [only] if only.contains("oops")));
    game.run("assert(#a.log == 1 and #b.log == 2)");
}

#[test]
fn an_id_belongs_to_one_live_object() {
    let Game { mut env, units: [a, b, _], .. } = Game::new();
    assert_eq!(env.set_save_id(a, 2).unwrap_err().kind(), ErrorKind::Usage);
    env.set_global("a", a).unwrap();
    env.exec("saved = Bridge.Save(a); assert(Bridge.Restore(saved) == a)").unwrap();
    env.destroy(a).unwrap();
    assert_eq!((env.save_id_of(a), env.find_by_save_id(1)), (None, None));
    env.set_save_id(b, 1).unwrap();
    assert_eq!((env.save_id_of(b), env.find_by_save_id(2)), (Some(1), None));
    assert_eq!(env.eval::<lua_bridge::Obj<Unit>>("return Bridge.Restore(saved)").unwrap(), b);
}

#[test]
fn a_slot_may_hold_an_object_that_has_died() {
    let (mut first, mut game) = (Game::new(), Game::new());
    first.run("a.pal = c");
    first.env.destroy(first.units[2]).unwrap();
    game.restore(&first.save().bytes).unwrap();
    game.run("assert(tostring(a.pal) == 'Unit (released)')");
}

#[test]
fn a_listeners_method_must_be_there() {
    let mut game = Game::new();
    game.env.set_source("Knight", MODULES[0].1.replace("M:Title", "M:Rank")).unwrap();
    game.refuses(FORMAT_1, "a listener to ask: unknown method 'Title'");
    let mut game = Game::played();
    game.run("require('Knight').Title = nil");
    assert!(game.save().left_out[0].to_string().ends_with("unknown method 'Title'"));
}

#[test]
fn no_finalizer_changes_a_game_that_is_half_written() {
    let mut game = Game::played();
    game.run(
        "a.spots = {}
         for i = 1, 20000 do a.spots[i] = Spot { x = i } end
         collectgarbage()
         setmetatable({}, { __gc = function() b.name = 'Late' end })",
    );
    let (saved, mut game) = (game.save(), Game::new());
    game.restore(&saved.bytes).unwrap();
    game.run("assert(b.name == 'Bo')");
}
