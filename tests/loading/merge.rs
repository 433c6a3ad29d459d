//! What a successful reload does to functions and data.

use crate::{edit, running, show};

#[test]
fn edits_take_effect_and_running_state_stays() {
    let source = |speed, label, name| {
        format!(
            "local M = {{}}
             local SPEED, steps = {speed}, 0
             local function label() return '{label}' end
             function M.Step() steps = steps + 1; return SPEED, steps, label() end
             function M.{name}() return M end
             return M"
        )
    };
    let mut env = running(&source(1, "old", "Tick"));
    env.exec("m.Step(); m.mood = 'calm'").unwrap();
    let report = edit(&mut env, &source(6, "new", "Hurt"));
    assert_eq!(
        report.to_string(),
        "reloaded Mod: added Hurt; replaced Step, local label; removed Tick; \
         changed local SPEED; kept local steps"
    );
    assert_eq!(show(&mut env, "m.Step()"), "6 2 new");
    assert_eq!(
        show(&mut env, "m == require 'Mod', m.Hurt() == m, m.Tick, m.mood"),
        "true true nil calm"
    );
    edit(&mut env, &source(1, "third", "Hurt"));
    assert_eq!(show(&mut env, "m.Hurt() == m, m.Step()"), "true 1 3 third");
}

#[test]
fn data_is_compared_with_the_last_load_not_the_first() {
    let mut env = running("return { a = 1, b = 1, c = 1, d = 1 }");
    env.exec("m.a, m.b, m.c, m.d, m.e = 5, 5, 5, nil, 5").unwrap();
    edit(&mut env, "return { a = 1, b = 2, d = 1, e = false }");
    assert_eq!(show(&mut env, "m.a, m.b, m.c, m.d, m.e"), "5 2 nil nil false");
    env.exec("m.b = 7").unwrap();
    edit(&mut env, "return { a = 1.0, b = 2, d = 1 }");
    assert_eq!(show(&mut env, "m.a, m.b, m.e"), "1.0 7 nil");
}

#[test]
fn nan_and_long_strings_equal_themselves() {
    let source = "return { x = 0/0, text = ('a'):rep(99), [('k'):rep(99)] = 1, say = print }";
    let mut env = running(source);
    env.exec("m.x, m.text, m[('k'):rep(99)], m.say = 1, 2, 3, 4").unwrap();
    edit(&mut env, source);
    assert_eq!(show(&mut env, "m.x, m.text, m[('k'):rep(99)], m.say"), "1 2 3 4");
}

#[test]
fn old_code_shares_data_locals_and_keeps_its_functions() {
    let source = |version| {
        format!(
            "local n, STEP = 0, {version}
             local function helper() return 'helper{version}' end
             local function bump() n = n + STEP; return 'body{version}', helper(), n end
             return {{ bump = bump, loop = function() while true do coroutine.yield(bump()) end end }}"
        )
    };
    let mut env = running(&source(1));
    env.exec("saved, co = m.bump, coroutine.wrap(m.loop); co()").unwrap();
    edit(&mut env, &source(2));
    edit(&mut env, &source(10));
    assert_eq!(show(&mut env, "saved()"), "body1 helper1 11");
    assert_eq!(show(&mut env, "m.bump()"), "body10 helper10 21");
    assert_eq!(show(&mut env, "co()"), "body1 helper1 31");
}

#[test]
fn nested_shared_and_cyclic_tables_keep_their_identity() {
    let source = |speed, extra| {
        format!(
            "local M, limits = {{}}, {{ move = {{ speed = {speed}, used = 0 }} }}
             limits.self, limits.owner, M.limits, M.alias = limits, M, limits, limits.move
             {extra}
             return M"
        )
    };
    let mut env = running(&source(1, ""));
    env.exec("limits, move = m.limits, m.alias; move.used = 4").unwrap();
    let extra = "M.fresh = { M, limits, [limits] = 1 }; function M.Get() return limits end";
    edit(&mut env, &source(2, extra));
    assert_eq!(show(&mut env, "move.speed, move.used"), "2 4");
    for same in [
        "m.limits == limits and m.alias == move and limits.self == limits and limits.owner == m",
        "m.fresh[1] == m and m.fresh[2] == limits and m.fresh[limits] == 1 and m.Get() == limits",
    ] {
        assert_eq!(show(&mut env, same), "true");
    }
}

#[test]
fn moving_an_alias_does_not_mix_up_its_targets() {
    let source = |choice| {
        format!(
            "local M = {{ z = {{ easy = {{ hp = 1 }}, hard = {{ hp = 9 }} }} }}
             M.a = M.z.{choice}
             return M"
        )
    };
    let mut env = running(&source("easy"));
    env.exec("easy, hard = m.z.easy, m.z.hard").unwrap();
    edit(&mut env, &source("hard"));
    assert_eq!(show(&mut env, "m.a == hard, m.z.easy == easy, easy.hp, hard.hp"), "true true 1 9");
}

#[test]
fn tables_as_keys_are_matched() {
    let source = |cost| {
        format!(
            "local Red = {{}}; return {{ by = {{ [Red] = {{ cost = {cost}, n = 0 }} }}, z = {{ Red }} }}"
        )
    };
    let mut env = running(&source(1));
    env.exec("red = m.z[1]; entry = m.by[red]; entry.n = 3").unwrap();
    edit(&mut env, &source(2));
    assert_eq!(
        show(&mut env, "m.by[red] == entry, entry.cost, entry.n, next(m.by, red)"),
        "true 2 3 nil"
    );
}

#[test]
fn tables_of_others_are_never_merged_into() {
    let mut env = running("return { level = require('Other').easy, library = string }");
    edit(&mut env, "return { level = { hp = 5 }, library = require 'Other' }");
    env.exec("other, own = require 'Other', m.level").unwrap();
    assert_eq!(
        show(&mut env, "other.easy.hp, own.hp, m.library == other, string.easy"),
        "1 5 true nil"
    );
    edit(&mut env, "return { level = require('Other').hard }");
    assert_eq!(show(&mut env, "m.level == other.hard, own.hp"), "true 5");
}

#[test]
fn protected_tables_are_left_whole() {
    let source =
        |n| format!("return {{ box = setmetatable({{ n = {n} }}, {{ __metatable = false }}) }}");
    let mut env = running(&source(1));
    env.exec("box = m.box").unwrap();
    edit(&mut env, &source(2));
    assert_eq!(show(&mut env, "box.n, m.box.n"), "1 2");
}

#[test]
fn a_table_that_a_script_replaced_still_gets_edits() {
    let source = |lives| {
        format!("local t = {{ lives = {lives}, score = 0 }}; return {{ a = t, b = t, c = t }}")
    };
    let mut env = running(&source(3));
    env.exec(
        "mine = { lives = 1, score = 70 }; m.a, m.b, m.c = { lives = 1, score = 50 }, nil, mine",
    )
    .unwrap();
    edit(&mut env, &source(3));
    assert_eq!(show(&mut env, "m.a.lives, m.b, m.c == mine"), "1 nil true");
    edit(&mut env, &source(5));
    assert_eq!(
        show(&mut env, "m.a.lives, m.a.score, m.b.lives, m.c.lives, mine.lives"),
        "5 50 5 5 1"
    );
}

#[test]
fn userdata_and_coroutines_keep_their_running_value() {
    let source = |file| format!("return {{ file = io.{file}, co = coroutine.create(print) }}");
    let mut env = running(&source("stdout"));
    env.exec("co = m.co").unwrap();
    edit(&mut env, &source("stderr"));
    assert_eq!(show(&mut env, "m.file == io.stdout, m.co == co"), "true true");
}

#[test]
fn a_changed_parent_takes_effect_and_is_not_touched() {
    let source = |parent| {
        format!(
            "local P = require '{parent}'; return setmetatable({{ Super = P }}, {{ __index = P }})"
        )
    };
    let mut env = running(&source("Other"));
    env.set_source("Pawn", "return { name = 'pawn' }").unwrap();
    edit(&mut env, &source("Pawn"));
    assert_eq!(
        show(&mut env, "m.name, m.easy, m.Super.name, require('Other').name"),
        "pawn nil pawn nil"
    );
    env.set_source("Pawn", "return { name = 'new pawn' }").unwrap();
    env.reload("Pawn").unwrap();
    assert_eq!(show(&mut env, "m.name"), "new pawn");
    edit(&mut env, "return {}");
    assert_eq!(show(&mut env, "getmetatable(m), m.Super"), "nil nil");
}

#[test]
fn locals_match_by_name_across_renamed_functions() {
    let mut env = running("local n = 0; return { A = function() n = n + 1 end }");
    env.exec("m.A()").unwrap();
    edit(&mut env, "local other, n = 5, 0; return { B = function() return other, n end }");
    assert_eq!(show(&mut env, "m.B()"), "5 1");
}

#[test]
fn locals_of_one_name_stay_apart() {
    let source =
        "local function counter() local n = 0; return function() n = n + 1; return n end end
                  return { a = counter(), b = counter() }";
    let mut env = running(source);
    env.exec("m.a(); m.a()").unwrap();
    edit(&mut env, source);
    assert_eq!(show(&mut env, "m.a(), m.b()"), "3 1");
}

#[test]
fn a_variable_that_holds_a_function_follows_its_new_version() {
    let source = |version| {
        format!(
            "local function idle() return 'idle{version}' end
             local function chase() return 'chase{version}' end
             local state = idle
             return {{ Run = function() return state() end,
                       Alert = function(on) state = on and chase or idle end }}"
        )
    };
    let mut env = running(&source(1));
    env.exec("m.Alert(true)").unwrap();
    edit(&mut env, &source(2));
    edit(&mut env, &source(3));
    assert_eq!(show(&mut env, "m.Run(), m.Alert(false), m.Run()"), "chase3 nil idle3");
}

#[test]
fn functions_behind_another_modules_wrapper_share_locals() {
    let mut env = running("return {}");
    env.set_source(
        "Wrap",
        "local calls = 0; return function(f) return function() calls = calls + 1; return calls, f() end end",
    )
    .unwrap();
    let source = "local n = 0; return { f = require('Wrap')(function() n = n + 10; return n end) }";
    edit(&mut env, source);
    env.exec("m.f()").unwrap();
    edit(&mut env, source);
    assert_eq!(show(&mut env, "m.f()"), "2 20");
}

#[test]
fn a_module_in_a_global_keeps_its_identity() {
    for start in ["{}", "Game or {}"] {
        let source = |step| {
            format!(
                "Game = {start}; Game.total, Game.step = 0, {step}
                 local calls = 0
                 function Game.Add() Game.total, calls = Game.total + Game.step, calls + 1 end
                 function Calls() return calls end
                 return Game"
            )
        };
        let mut env = running(&source(1));
        for step in [10, 100] {
            env.exec("m.Add()").unwrap();
            edit(&mut env, &source(step));
        }
        assert_eq!(
            show(&mut env, "m.Add(), Game == m, m.total, Calls()"),
            "nil true 111 3",
            "{start}"
        );
    }
}

#[test]
fn a_module_that_returns_nothing_keeps_its_locals() {
    let source = |step| format!("local n = 0; function Next() n = n + {step}; return n end");
    let mut env = running(&source(1));
    env.exec("Next()").unwrap();
    edit(&mut env, &source(5));
    assert_eq!(show(&mut env, "Next(), package.loaded.Mod"), "6 true");
}

#[test]
fn a_modules_own_environment_merges() {
    let source = |step| {
        format!(
            "local _ENV = setmetatable({{}}, {{ __index = _G }})
             n, step = 0, {step}
             function Next() n = n + step; return tostring(n) end
             return _ENV"
        )
    };
    let mut env = running(&source(1));
    env.exec("m.Next()").unwrap();
    edit(&mut env, &source(5));
    assert_eq!(show(&mut env, "m.Next(), m.n, n"), "6 6 nil");
}

#[test]
fn a_module_can_reload_itself_from_its_own_function() {
    let source = |speed| {
        format!(
            "local SPEED = {speed}
             return {{ Go = function() return Bridge.Reload('Mod').changed[1], SPEED, {speed} end }}"
        )
    };
    let mut env = running(&source(1));
    env.set_source("Mod", source(2)).unwrap();
    assert_eq!(show(&mut env, "m.Go()"), "local SPEED 2 1");
    assert_eq!(show(&mut env, "m.Go()"), "nil 2 2");
}

#[test]
fn preloaded_modules_reload() {
    let mut env = running("return {}");
    let define = |step| {
        format!(
            "function package.preload.Pre()
               local n = 0
               return {{ Next = function() n = n + {step}; return n end }}
             end"
        )
    };
    env.exec(define(1) + " pre = require 'Pre'; pre.Next(); Bridge.Reload 'Pre'").unwrap();
    assert!(env.reload_changed().is_empty());
    env.exec(define(10)).unwrap();
    assert_eq!(env.reload_changed().len(), 1);
    assert_eq!(show(&mut env, "pre.Next()"), "11");
}

#[test]
fn deep_data_merges() {
    let source = |leaf| {
        format!("local t = {{ leaf = {leaf} }}; for _ = 1, 20000 do t = {{ t }} end; return t")
    };
    let mut env = running(&source(1));
    env.exec("last = m; while last[1] do last = last[1] end").unwrap();
    assert_eq!(edit(&mut env, &source(2)).changed.len(), 1);
    assert_eq!(show(&mut env, "last.leaf"), "2");
}

#[test]
fn repeated_reloads_leave_memory_flat() {
    let source = "local n, t = 0, { {} }; return { f = function() return n, t end }";
    let mut env = running(source);
    let mut memory_after = |reloads| {
        (0..reloads).for_each(|_| _ = edit(&mut env, source));
        env.exec("collectgarbage(); collectgarbage()").unwrap();
        env.used_memory()
    };
    let (before, after) = (memory_after(10), memory_after(200));
    assert!(after <= before + 1024, "{before} grew to {after}");
}

#[test]
fn a_table_that_stops_being_global_goes_on_merging() {
    let mut env =
        running("Limits = { move = { speed = 1, used = 0 } }; return { limits = Limits }");
    env.exec("move = Limits.move; move.used = 4").unwrap();
    for speed in [2, 3] {
        edit(
            &mut env,
            &format!("return {{ limits = {{ move = {{ speed = {speed}, used = 0 }} }} }}"),
        );
        assert_eq!(
            show(&mut env, "m.limits == Limits, move.speed, move.used"),
            format!("true {speed} 4")
        );
    }
}

#[test]
fn tables_that_only_globals_hold_keep_their_identity_and_merge() {
    let source = |active, hp| {
        format!(
            "Easy, Hard = {{ hp = 1, used = 0 }}, {{ hp = {hp}, used = 0 }}; Active = {active}
             function Use() Active.used = Active.used + 1 end"
        )
    };
    let mut env = running(&source("Easy", 9));
    env.exec("easy, hard = Easy, Hard; Use()").unwrap();
    assert_eq!(edit(&mut env, &source("Hard", 20)).changed, ["_G.Hard.hp"]);
    assert_eq!(show(&mut env, "Easy == easy, Hard == hard, Active == hard"), "true true true");
    assert_eq!(show(&mut env, "easy.hp, easy.used, hard.hp, hard.used"), "1 1 20 0");
}
