//! Pausing and stepping, and the list of tasks.

use serde_json::json;

use super::client::{Client, Host};

const CALLS: &str = "local function inner(...)
    local n = ...
    return n + 1
end
local function outer(n)
    n = inner(n)
    return inner(n)
end
local x = outer(1)
table.sort({2, 1, 3}, function(a, b)
    return a < b
end)
x = pcall(function()
    error('out')
end)
x = nil";

fn lines(script: &'static str, start: u32, steps: &[&str]) -> Vec<u64> {
    let (host, mut client) = Client::paused_in(script, &[start]);
    client.break_at("main.lua", &[]);
    let lines = steps.iter().map(|step| client.go(step)).collect();
    assert_eq!(client.stop["reason"], "step");
    client.finish(host);
    lines
}

#[test]
fn steps_go_in_over_and_out() {
    assert_eq!(lines(CALLS, 9, &["stepIn"; 8]), [6, 2, 3, 7, 2, 3, 10, 12]);
    assert_eq!(lines(CALLS, 6, &["next"; 2]), [7, 10]);
    assert_eq!(lines(CALLS, 2, &["stepOut"; 2]), [7, 10]);
    // Out of a function that C calls again and again, and along with an error.
    assert_eq!(lines(CALLS, 11, &["stepOut"]), [13]);
    assert_eq!(lines(CALLS, 14, &["next"; 2]), [15, 16]);
}

#[test]
fn a_step_over_recursion_stays_in_its_own_call() {
    let script = "local function down(n)
        if n > 0 then down(n - 1) end
        return n
    end
    down(3)
    local function loop(n) if n > 0 then return loop(n - 1) end end
    loop(100000)
    return";
    let (host, mut client) = Client::paused_in(script, &[2]);
    client.break_at("main.lua", &[]);
    assert_eq!((client.go("next"), client.evaluate(0, "n")), (3, "3".into()));
    assert_eq!(["next", "next", "stepIn", "stepOut"].map(|step| client.go(step)), [6, 7, 6, 8]);
    client.finish(host);
}

const TASKS: &str = "local function patrol(name, pause)
    Host.World.Delay(pause)
    local awake = name
    Host.World.Delay(pause)
    return awake
end
Bridge.Task(patrol, 'slow', 3)
Bridge.Task(patrol, 'quick', 1)
for _ = 1, 7 do
    Host.World.Tick(1)
end";

#[test]
fn a_step_stays_with_its_task_across_waits() {
    for step in ["next", "stepIn"] {
        let (host, mut client) = Client::paused_in(TASKS, &[2]);
        let task = client.stop["threadId"].clone();
        client.break_at("main.lua", &[]);
        for line in [3, 4, 5] {
            assert_eq!((client.go(step), &client.stop["threadId"]), (line, &task));
            assert_eq!(client.evaluate(0, "name"), "\"slow\"");
        }
        // The task ends, and the step goes on in what has resumed it.
        assert_eq!((client.go(step), &client.stop["threadId"]), (9, &json!(1)));
        client.finish(host);
    }
}

#[test]
fn a_step_in_enters_the_call_after_a_wait() {
    let script = "local function rest()
        return
    end
    Bridge.Task(function()
        rest(Host.World.Delay(1))
        return
    end)
    rest()
    Host.World.Tick(1)";
    assert_eq!(lines(script, 5, &["stepIn"]), [2]);
}

#[test]
fn a_step_goes_into_a_coroutine_or_over_it() {
    let script = "local co = coroutine.wrap(function()\ncoroutine.yield()\nend)\nco()\nreturn";
    assert_eq!(lines(script, 4, &["stepIn"]), [2]);
    assert_eq!(lines(script, 4, &["next"]), [5]);
}

#[test]
fn a_step_goes_on_when_its_coroutine_ends_in_a_tail_call_or_an_error() {
    assert_eq!(
        lines(
            "coroutine.wrap(function()\nreturn tostring(1)\nend)()\nlocal x\nreturn",
            2,
            &["next"]
        ),
        [4]
    );
    assert_eq!(
        lines(
            "Bridge.Task(function()\nreturn Host.World.Delay(0)\nend)\nlocal x\nreturn",
            2,
            &["next"]
        ),
        [4]
    );
    assert_eq!(
        lines(
            "coroutine.resume(coroutine.create(function()\nerror()\nend))\nlocal x\nreturn",
            2,
            &["next"]
        ),
        [4]
    );
}

#[test]
fn tasks_are_listed_with_what_they_wait_for_and_can_be_looked_into() {
    let script = "Host.World.SetSource('Sentry', [[local M = Class()
        function M:BeginPlay()
            local shift = 8
            Host.World.Delay(1)
            self.Hp = shift
        end
        return M]])
        local sentry = Host.World.Spawn(Host.Pawn, 'Sentry')
        Bridge.Task(function() coroutine.yield() end)
        Host.World.Tick(1)
        assert(sentry.Hp == 9)";
    let (host, mut client) = Client::paused_in(script, &[10]);
    let threads = client.ask("threads", json!({}))["threads"].take();
    let names: Vec<_> = threads.as_array().unwrap().iter().map(|it| &it["name"]).collect();
    let sentry = "task Sentry.BeginPlay of Pawn: waits for World.Delay";
    assert_eq!(names, ["main", sentry, "task main.lua:9: waits for coroutine.yield"]);
    let frame = client.frames_of(&threads[1]["id"]).remove(0);
    assert_eq!(frame["line"], 4);
    client.ask("evaluate", json!({ "frameId": frame["id"], "expression": "shift = shift + 1" }));
    client.ask("next", json!({ "threadId": threads[1]["id"] }));
    assert_eq!((client.stopped(), &client.stop["threadId"]), (5, &threads[1]["id"]));
    client.finish(host);
}

#[test]
fn a_pause_stops_a_tight_loop_or_the_next_script() {
    let host = Host::running("local spins = true\nwhile spins do end");
    let mut client = Client::attach(host.address);
    client.ask("attach", json!({ "stopOnEntry": true }));
    client.start();
    assert_eq!((client.stopped(), &client.stop["reason"]), (1, &json!("entry")));
    client.ask("continue", json!({}));
    client.ask("pause", json!({ "threadId": 1 }));
    assert_eq!((client.stopped(), &client.stop["reason"]), (2, &json!("pause")));
    client.evaluate(0, "spins = false");
    client.finish(host);
}

#[test]
fn a_finalizer_can_be_paused_in() {
    let script = "setmetatable({}, { __gc = function(dying)\nseen = true\nend })\ncollectgarbage()\nassert(seen)";
    let (host, mut client) = Client::paused_in(script, &[2]);
    assert_eq!(client.evaluate(0, "type(dying)"), "\"table\"");
    assert_eq!(client.go("stepOut"), 5);
    client.finish(host);
}
