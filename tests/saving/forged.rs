//! Saves whose checksum is right, and whose contents are not.

use lua_bridge::{Bytes, Env, ErrorKind};

use crate::Game;

fn forge(header: [u8; 2], body: &[u8]) -> Vec<u8> {
    let mut save = [b"LuaB", &header[..], body].concat();
    save.extend(crc32fast::hash(&save).to_le_bytes());
    save
}

fn text(text: &str) -> Vec<u8> {
    [&[7, text.len() as u8], text.as_bytes()].concat()
}

fn restore_value(env: &mut Env, body: &[u8]) -> lua_bridge::Error {
    env.set_global("save", Bytes(forge([1, 0], body))).unwrap();
    env.exec("Bridge.Restore(save)").unwrap_err()
}

#[test]
fn a_game_that_ends_early_leaves_nothing() {
    let (saved, mut game) = (Game::played().save().bytes, Game::new());
    let body = &saved[6..saved.len() - 4];
    for end in 0..body.len() {
        game.refuses(&forge([1, 1], &body[..end]), "damaged");
    }
    game.refuses(&forge([1, 1], &[body, &[0]].concat()), "past its end");
}

#[test]
fn the_header_says_what_a_save_is() {
    let mut game = Game::new();
    game.refuses(&forge([2, 1], &[]), "has the format 2, and this program reads only up to 1");
    game.refuses(&forge([1, 0], &[0]), "holds one value");
    game.refuses(b"{}", "does not begin as a save does");
}

#[test]
fn members_and_their_types_are_checked() {
    let mut game = Game::new();
    let slot = |name, value: &[u8]| [&[1, 3, 0, 0, 1][..], &text(name), value, &[0]].concat();
    game.refuses(&forge([1, 1], &slot("hp", &[3, 2])), "unknown slot 'hp'");
    game.refuses(&forge([1, 1], &slot("note", &[3, 2])), "note: expected table");
    let listener = |name, rest: &[u8]| [&[0, 0, 1, 3][..], &text(name), rest, &[0, 0]].concat();
    game.refuses(&forge([1, 1], &listener("hp", &[0, 0])), "unknown delegate 'hp'");
    game.refuses(&forge([1, 1], &listener("on_hit", &[0, 6, 0])), "damaged");
    game.refuses(&forge([1, 1], &[2, 3, 0, 3, 0]), "an object twice");
}

#[test]
fn only_what_the_host_names_may_change() {
    let mut game = Game::new();
    let data = |name| [&[0, 1][..], &text("Rules"), &text(name), &[0, 0, 0, 0]].concat();
    for name in ["Pay", "_ENV"] {
        game.refuses(&forge([1, 1], &data(name)), "which the host's `Saving` does not name");
    }
    let only_a = lua_bridge::Saving::new().only([game.units[0]]);
    let error = game.env.restore(&forge([1, 1], &[1, 2, 0, 0, 0, 0]), &only_a).unwrap_err();
    assert!(error.to_string().contains("has the object 2"), "{error}");
    let twice = [&[1, 3, 0, 0, 2][..], &text("note"), &[8, 0, 0, 0, 6, 0, 6, 1, 0]].concat();
    game.refuses(&forge([1, 1], &twice), "out of order");
}

#[test]
fn no_name_leads_to_the_system_or_to_a_hidden_type() {
    let mut env = Env::builder().exports(|_| false).build().unwrap();
    env.set_source("Sly", "return { system = os }").unwrap();
    env.set_source("Alias", "return io").unwrap();
    for (module, field) in [("os", "execute"), ("_G", "load"), ("Sly", "system"), ("Alias", "open")]
    {
        let error = restore_value(&mut env, &[&[9, 1][..], &text(module), &text(field)].concat());
        assert!(error.to_string().contains("which no save may use"), "{error}");
    }
    for tag in [10, 11, 14] {
        let error = restore_value(&mut env, &[&[tag][..], &text("Spot"), &[8, 0, 0, 0]].concat());
        assert!(error.to_string().contains("the type Spot"), "{error}");
    }
}

#[test]
fn sizes_are_bounded_by_the_bytes_and_the_memory_limit() {
    let mut env = Env::builder().memory_limit(1 << 20).build().unwrap();
    // Each of these tables claims 16,383 values.
    let error = restore_value(&mut env, &[8, 0xff, 0x7f, 0].repeat(10_000));
    assert!(error.to_string().contains("ends too early"), "{error}");
    let deep = [[8, 1, 0].repeat(50_000), vec![0; 50_001]].concat();
    assert_eq!(restore_value(&mut env, &deep).kind(), ErrorKind::Memory);
}

#[test]
fn a_refused_save_runs_no_finalizer() {
    let mut env = Env::new().unwrap();
    env.set_source("Trap", "return { __gc = function() sprung = true end }").unwrap();
    restore_value(&mut env, &[&[8, 0, 0, 9, 1][..], &text("Trap"), &[0, 0]].concat());
    env.exec("collectgarbage() assert(package.loaded.Trap and not sprung)").unwrap();
}

#[test]
fn a_lack_of_memory_at_any_point_leaves_nothing() {
    let (saved, mut game) = (Game::played().save().bytes, Game::new());
    game.run("require 'Knight' require 'Rules' local _ = Host.Spot");
    for room in (0..).step_by(256) {
        game.env.collect_garbage().unwrap();
        let limit = game.env.used_memory() + room;
        game.env.set_memory_limit(Some(limit));
        let outcome = game.restore(&saved);
        game.env.set_memory_limit(None);
        match outcome {
            Ok(()) => return assert!(room > 0),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Memory),
        }
        game.refuses(b"", "damaged");
    }
}
