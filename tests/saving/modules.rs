//! Module data, in the ways that people keep it.

use std::cell::RefCell;
use std::rc::Rc;

use lua_bridge::{Env, Result, Saving};

/// Plays in one `Env`, whose module `R` is a global, and restores the names' data in another.
fn carry(sources: [&str; 2], names: &[&str], play: &str) -> Result<Env> {
    let [mut first, mut second] = sources.map(|source| {
        let mut env = Env::new().unwrap();
        env.set_source("R", source).and_then(|()| env.exec("R = require 'R'")).unwrap();
        env
    });
    let saving = names.iter().fold(Saving::new(), |saving, name| saving.data("R", *name));
    first.exec(play)?;
    second.restore(&first.save(&saving)?.bytes, &saving).map(|()| second)
}

#[test]
fn a_variable_that_has_moved_on_spares_its_first_table() {
    let source = "local M, NONE = { levels = { { name = 'cave' }, { name = 'castle' } } }, {}
        local left, right = NONE, NONE
        M.current = M.levels[1]
        function M.Arm() left, right = { 'sword' }, { 'shield' } end
        function M.Hands() return left[1] .. right[1] .. #NONE end
        return M";
    let mut env =
        carry([source; 2], &["current", "left", "right"], "R.current = R.levels[2]; R.Arm()")
            .unwrap();
    env.exec("assert(R.current.name == 'castle' and R.levels[1].name == 'cave' and R.Hands() == 'swordshield0')").unwrap();
}

#[test]
fn a_local_may_become_a_field_but_not_vanish() {
    let source = |name| format!("local {name} = 0 return {{ Earn = function() {name} = 50 end }}");
    let mut env = carry([&source("gold"), "return { gold = 0 }"], &["gold"], "R.Earn()").unwrap();
    env.exec("assert(R.gold == 50)").unwrap();
    let error = carry([&source("gold"), &source("coins")], &["gold"], "").unwrap_err();
    assert_eq!(error.to_string(), "R.gold: the save has this local, which is gone");
}

#[test]
fn a_name_that_finds_nothing_gets_a_warning() {
    let warnings = Rc::new(RefCell::new(Vec::new()));
    let sink = warnings.clone();
    let mut env =
        Env::builder().on_warn(move |it| sink.borrow_mut().extend_from_slice(it)).build().unwrap();
    env.set_source("R", "return { gold = 1 }").unwrap();
    _ = env.save(&Saving::new().data("R", "gold").data("R", "glod")).unwrap();
    assert!(String::from_utf8(warnings.take()).unwrap().starts_with("the save has nil for R.glod"));
}
