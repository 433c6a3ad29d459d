//! What pauses the host: breakpoints and errors.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use lua_bridge::{Env, HookOn};
use serde_json::{Value, json};

use super::client::{Client, Host, main_chunk};

const LOOP: &str = "local total = 0
for i = 1, 10 do
    total = total + i
end
assert(total == 55)";

/// The values of `i` at which a breakpoint in the loop pauses.
fn pauses(mut breakpoint: Value, count: usize) -> Vec<String> {
    let host = Host::running(LOOP);
    let mut client = Client::attach(host.address);
    breakpoint["line"] = json!(3);
    client.set_breakpoints("main.lua", json!([breakpoint]));
    client.start();
    let mut seen = Vec::new();
    for number in 0..count {
        assert_eq!(if number == 0 { client.stopped() } else { client.go("continue") }, 3);
        assert_eq!(client.stop["reason"], "breakpoint");
        seen.push(client.evaluate(0, "i"));
    }
    client.finish(host);
    seen
}

#[test]
fn conditions_and_hit_counts_choose_the_pauses() {
    assert_eq!(pauses(json!({}), 10).concat(), "12345678910");
    assert_eq!(pauses(json!({ "condition": "total > 30" }), 2), ["9", "10"]);
    assert_eq!(pauses(json!({ "hitCondition": "4" }), 1), ["4"]);
    assert_eq!(pauses(json!({ "hitCondition": ">= 9" }), 2), ["9", "10"]);
    assert_eq!(pauses(json!({ "hitCondition": "%2", "condition": "i > 5" }), 2), ["7", "9"]);
    // A condition that fails pauses.
    assert_eq!(pauses(json!({ "condition": "i == 2 and nothing.at.all" }), 1), ["2"]);
}

#[test]
fn a_breakpoint_that_makes_no_sense_says_why_and_never_acts() {
    let host = Host::running(LOOP);
    let mut client = Client::attach(host.address);
    let wanted = json!([{ "line": 3, "condition": "i ==" }, { "line": 3, "hitCondition": "% 0" }]);
    let answers = client.set_breakpoints("main.lua", wanted);
    for (answer, words) in answers.as_array().unwrap().iter().zip(["near <eof>", "a hit count is"])
    {
        assert!(answer["verified"] == false && answer["message"].as_str().unwrap().contains(words));
    }
    client.start();
    client.finish(host);
}

#[test]
fn a_log_message_is_filled_in_and_does_not_pause() {
    let host = Host::running(LOOP);
    let mut client = Client::attach(host.address);
    let message = "{i}: {({total, 'x'})} {'text', nil} {i.x} {";
    client.set_breakpoints(
        "main.lua",
        json!([{ "line": 3, "condition": "i == 3", "logMessage": message }]),
    );
    client.start();
    let output = client.event("output")["output"].take();
    let output = output.as_str().unwrap();
    assert!(
        output.starts_with("3: {3, \"x\"} text, nil <") && output.ends_with("> {\n"),
        "{output}"
    );
    client.finish(host);
}

#[test]
fn a_breakpoint_in_a_file_moves_to_the_next_code() {
    let folder = tempfile::tempdir().unwrap();
    let (file, twin) = (folder.path().join("é a.lua"), folder.path().join("other").join("é a.lua"));
    std::fs::create_dir(twin.parent().unwrap()).unwrap();
    for path in [&file, &twin] {
        std::fs::write(path, "\u{feff}#!lua\r\n-- nothing\r\nlocal x = 1\r\n\r\nx = 2\r\n")
            .unwrap();
    }
    let path = file.to_str().unwrap().to_owned();
    let host =
        Host::with(|it| it, move |env| [twin, file].iter().try_for_each(|it| env.exec_file(it)));
    let mut client = Client::attach(host.address);
    let answers = client.break_at(&path, &[2, 4, 9]);
    let summary =
        |at: usize| (answers[at]["line"].as_u64().unwrap(), answers[at]["verified"] == true);
    assert_eq!([0, 1, 2].map(summary), [(3, true), (5, true), (9, false)]);
    client.start();
    assert_eq!((client.stopped(), &client.stop["hitBreakpointIds"][0]), (3, &answers[0]["id"]));
    assert_eq!(client.frames()[0]["source"]["path"], path);
    assert_eq!(client.go("continue"), 5);
    client.finish(host);
}

#[test]
fn breakpoints_follow_the_reload_of_a_module_with_no_file() {
    let script = r#"Host.World.SetSource("ai.Boss", "local M = {}\nfunction M.Act()\nreturn 1\nend\nreturn M")
        local boss = require "ai.Boss"
        assert(boss.Act() == 1)
        Host.World.SetSource("ai.Boss", "local M = {}\nfunction M.Act()\n\nreturn 2\nend\nreturn M")
        Bridge.Reload("ai.Boss")
        assert(boss.Act() == 2)"#;
    let host = Host::running(script);
    let mut client = Client::attach(host.address);
    assert_eq!(client.break_at("/elsewhere/ai/Boss.lua", &[3])[0]["verified"], false);
    client.start();
    assert_eq!(client.event("breakpoint")["breakpoint"]["verified"], true);
    assert_eq!(client.stopped(), 3);
    assert_eq!(client.frames()[0]["source"]["path"], "/elsewhere/ai/Boss.lua");
    assert_eq!(client.go("continue"), 4);
    assert_eq!(client.event("breakpoint")["breakpoint"]["line"], 4);
    client.finish(host);
}

#[test]
fn a_breakpoint_stays_with_the_code_that_a_failed_reload_leaves_running() {
    let script = r#"Host.World.SetSource("Boss", "local M = {}\nfunction M.Act()\nlocal x = 1\nx = 2\nend\nreturn M")
        local boss = require "Boss"
        Host.World.SetSource("Boss", "local M = {}\nfunction M.Act()\n\nreturn 2\nend\nerror('no')")
        pcall(Bridge.Reload, "Boss")
        boss.Act()"#;
    let host = Host::running(script);
    let mut client = Client::attach(host.address);
    client.break_at("Boss.lua", &[3]);
    client.start();
    assert_eq!(client.stopped(), 3);
    client.finish(host);
}

#[test]
fn of_modules_with_no_file_the_one_whose_name_fits_best_is_meant() {
    let script = r#"Host.World.SetSource("ai.util", "return function()\nreturn 'ai'\nend")
        Host.World.SetSource("util", "return function()\nreturn 'plain'\nend")
        local ai, plain = require "ai.util", require "util"
        plain(); ai(); plain()"#;
    let host = Host::running(script);
    let mut client = Client::attach(host.address);
    client.break_at("scripts/ai/util.lua", &[2]);
    client.start();
    client.stopped();
    assert_eq!(client.frames()[0]["source"]["name"], "ai.util.lua");
    client.finish(host);
}

#[test]
fn a_pause_works_at_the_limits_of_nested_calls_and_of_memory() {
    let nested =
        "local function nest(n)\nif not pcall(nest, n + 1) then\nreturn n\nend\nend\nnest(1)";
    let (host, mut client) = Client::paused_in(nested, &[3]);
    assert!(client.evaluate(0, "n").parse::<u32>().unwrap() > 190);
    client.finish(host);

    let full = "local kept\npcall(function() while true do kept = { kept } end end)\nkept = nil";
    let host = Host::with(
        |it| it.memory_limit(1 << 20),
        move |env| {
            env.exec(main_chunk(full))
                .map(|()| assert!(env.create_string(vec![0; 2 << 20]).is_err()))
        },
    );
    let mut client = Client::attach(host.address);
    client.break_at("main.lua", &[3]);
    client.start();
    client.stopped();
    assert_eq!(client.evaluate(0, "#kept"), "1");
    assert!(client.try_evaluate(0, "('x'):rep(1e8)").unwrap_err().contains("memory"));
    client.finish(host);
}

#[test]
fn a_chunk_with_no_file_is_served_and_takes_breakpoints_by_reference() {
    let script = "local f = load('local a = 1\\nlocal b = 2\\nreturn a + b')\nf()\nf()";
    let (host, mut client) = Client::paused_in(script, &[2]);
    let own = client.frames()[0]["source"].clone();
    assert_eq!(client.ask("source", json!({ "source": own }))["content"], script);
    assert_eq!(client.go("stepIn"), 1);
    let source = client.frames()[0]["source"].clone();
    let text = client.ask("source", json!({ "sourceReference": source["sourceReference"] }));
    assert_eq!(text["content"], "local a = 1\nlocal b = 2\nreturn a + b");
    let answer =
        client.ask("setBreakpoints", json!({ "source": source, "breakpoints": [{ "line": 3 }] }));
    assert_eq!(answer["breakpoints"][0]["verified"], true);
    assert_eq!([client.go("continue"), client.go("continue")], [3, 3]);
    client.finish(host);
}

#[test]
fn a_module_from_before_the_debugger_has_its_text_found_again() {
    let mut env = Env::new().unwrap();
    env.set_source("Early", "return function()\nreturn 1\nend").unwrap();
    env.require("Early").unwrap();
    let address = env.start_debugger(0).unwrap();
    let editor = std::thread::spawn(move || {
        let mut client = Client::attach(address);
        client.break_at("Early.lua", &[2]);
        client.start();
        client.stopped();
        let source = client.frames()[0]["source"].clone();
        client.ask("source", json!({ "source": source }))["content"].take()
    });
    assert!(env.wait_for_debugger(Duration::MAX).unwrap());
    env.exec("require('Early')()").unwrap();
    assert_eq!(editor.join().unwrap(), "return function()\nreturn 1\nend");
}

#[test]
fn roots_map_the_clients_folder_to_the_hosts() {
    let folder = tempfile::tempdir().unwrap();
    let [main, used] = ["main.lua", "used.lua"].map(|name| folder.path().join(name));
    std::fs::write(&main, "require('used')\nreturn").unwrap();
    std::fs::write(used, "local x = 1").unwrap();
    let root = folder.path().to_owned();
    let host = Host::with(
        |it| it,
        move |env| env.add_script_folder(root).and_then(|()| env.exec_file(main)),
    );
    let mut client = Client::attach(host.address);
    client.ask("attach", json!({ "localRoot": r"Q:\game\", "remoteRoot": folder.path() }));
    assert_eq!(client.break_at(r"Q:\game\used.lua", &[1])[0]["verified"], true);
    client.start();
    client.stopped();
    assert_eq!(client.frames().last().unwrap()["source"]["path"], r"Q:\game\main.lua");
    client.finish(host);
}

#[test]
fn a_breakpoint_reaches_code_that_is_running_or_suspended() {
    let script = "local co = coroutine.wrap(function()
            coroutine.yield()
            done = true
        end)
        co()
        pcall(function()
            while not go do spins = true end
        end)
        co()";
    let host = Host::running(script);
    let mut client = Client::attach(host.address);
    client.start();
    let is_spinning = json!({ "expression": "assert(spins)" });
    while client.try_ask("evaluate", is_spinning.clone()).is_err() {}
    client.break_at("main.lua", &[3, 9]);
    while client.try_ask("evaluate", json!({ "expression": "go = true" })).is_err() {}
    assert_eq!([client.stopped(), client.go("continue")], [9, 3]);
    client.finish(host);
}

const ERRORS: &str = "pcall(error, 'caught')
coroutine.resume(coroutine.create(function() error('resumed') end))
pcall(Bridge.Task, function() error('in a task') end)
Host.World.SetSource('Frail', 'local M = Class()\\nfunction M:TakeDamage(n) return n + nil end\\nreturn M')
local a = Host.World.Spawn(Host.Actor, 'Frail')
a:Attack(a, 1)";

#[test]
fn errors_pause_once_each_as_the_filter_says() {
    for (filter, expected) in [
        ("uncaught", &["in a task", "arithmetic"][..]),
        ("all", &["caught", "resumed", "in a task", "arithmetic"]),
    ] {
        let host = Host::running(ERRORS);
        let mut client = Client::attach(host.address);
        client.ask("setExceptionBreakpoints", json!({ "filters": [filter] }));
        client.start();
        for words in expected {
            client.stopped();
            assert_eq!(client.stop["reason"], "exception");
            assert!(client.stop["text"].as_str().unwrap().contains(words), "{}", client.stop);
            assert_eq!(client.ask("exceptionInfo", json!({}))["description"], client.stop["text"]);
            if *words == "arithmetic" {
                let names: Vec<_> = client.frames().iter().map(|it| it["name"].clone()).collect();
                assert_eq!(names, ["Frail.TakeDamage", "Actor.Attack", "main chunk"]);
                assert_eq!(
                    client.evaluate(0, "n, pcall(error, 'another')"),
                    "1, false, \"another\""
                );
            }
            client.ask("continue", json!({}));
        }
        client.event("terminated");
        assert!(host.outcome().unwrap_err().contains("Frail.lua:2: attempt to perform arithmetic"));
    }
}

#[test]
fn a_stack_overflow_can_be_looked_at() {
    let host = Host::running("local function deeper(n) return 1 + deeper(n + 1) end\ndeeper(1)");
    let mut client = Client::attach(host.address);
    client.ask("setExceptionBreakpoints", json!({ "filters": ["uncaught"] }));
    client.start();
    assert_eq!(client.stopped(), 1);
    assert!(client.frames().last().unwrap()["name"].as_str().unwrap().contains("more calls"));
    assert_eq!(client.evaluate(1, "n > 100000"), "true");
    client.ask("continue", json!({}));
    assert!(host.outcome().unwrap_err().contains("stack overflow"));
}

#[test]
fn a_call_that_overflows_the_stack_as_it_starts_has_no_extra_arguments() {
    let host = Host::running(
        "local function wide(...) local a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v end
        for count = 999940, 1000000 do wide(table.unpack({}, 1, count)) end",
    );
    let mut client = Client::attach(host.address);
    client.ask("setExceptionBreakpoints", json!({ "filters": ["uncaught"] }));
    client.start();
    client.stopped();
    assert_eq!(client.frames()[0]["name"], "wide");
    assert!(client.list(&["Locals"]).is_empty());
    drop(client);
    assert!(host.outcome().unwrap_err().contains("stack overflow"));
}

#[test]
fn errors_that_read_alike_each_pause_but_those_that_close_and_load_catch_do_not() {
    let script = "local function fail() error('same', 0) end
        pcall(function() fail() end)
        pcall(fail)
        local co = coroutine.create(function() local _ <close> = setmetatable({}, { __close = fail }); coroutine.yield() end)
        coroutine.resume(co); coroutine.close(co)
        load(fail)
        error('same', 0)";
    for (filter, count) in [("all", 5), ("uncaught", 1)] {
        let host = Host::running(script);
        let mut client = Client::attach(host.address);
        client.ask("setExceptionBreakpoints", json!({ "filters": [filter] }));
        client.start();
        let mut lines = vec![client.stopped()];
        lines.extend((1..count).map(|_| client.go("continue")));
        assert_eq!(lines.last(), Some(&7), "{lines:?}");
        drop(client);
        assert_eq!(host.outcome().unwrap_err(), "same");
    }
}

#[test]
fn the_time_limit_stands_still_during_a_pause_and_then_goes_on() {
    const LIMIT: Duration = Duration::from_millis(500);
    let script = "local x = 1\nx = 2\nwhile true do end";
    let host = Host::with(|it| it.time_limit(LIMIT), move |env| env.exec(main_chunk(script)));
    let mut client = Client::attach(host.address);
    client.break_at("main.lua", &[1]);
    client.start();
    client.stopped();
    std::thread::sleep(LIMIT * 2);
    assert_eq!(client.evaluate(0, "1 + 1"), "2");
    assert_eq!([client.go("next"), client.go("next")], [2, 3]);
    client.ask("continue", json!({}));
    assert_eq!(host.outcome().unwrap_err(), "main.lua:3: time limit exceeded");
}

#[test]
fn a_request_to_cancel_outlasts_a_pause() {
    let host = Host::with(
        |it| it.cancellable(),
        |env| {
            let handle = env.cancel_handle()?;
            env.register("Cancel", move || handle.cancel())?;
            env.exec(main_chunk("local x = 1\nwhile true do end"))
        },
    );
    let mut client = Client::attach(host.address);
    client.break_at("main.lua", &[1]);
    client.start();
    client.stopped();
    assert_eq!(client.evaluate(0, "Cancel(), tostring(1)"), "nil, \"1\"");
    client.ask("continue", json!({}));
    assert!(host.outcome().unwrap_err().contains("cancelled"));
}

#[test]
fn the_hosts_hook_hears_the_same_with_a_debugger() {
    fn count_lines(env: &mut Env) -> lua_bridge::Result<u32> {
        let count = Rc::new(Cell::new(0));
        let own = count.clone();
        env.set_hook(HookOn::LinesAndCalls, move |_, _| {
            own.set(own.get() + 1);
            Ok(())
        });
        env.exec(main_chunk(&LOOP.replace("total = total + i", "total = math.abs(total) + i")))
            .map(|()| count.get())
    }
    let alone = count_lines(&mut Env::new().unwrap()).unwrap();
    let host =
        Host::with(|it| it, move |env| count_lines(env).map(|count| assert_eq!(count, alone)));
    let mut client = Client::attach(host.address);
    client.set_breakpoints("main.lua", json!([{ "line": 3, "condition": "i == 5" }]));
    client.start();
    assert_eq!([client.stopped(), client.go("next"), client.go("next")], [3, 2, 3]);
    client.finish(host);
}
