//! What a profile names, and how it divides allocations. `session.js` checks the division of time.

use std::time::Duration;

use lua_bridge::{Chunk, Env, Lua, Profile, Profiling};

const TIME: Profiling = Profiling::Time { per_second: 1000 };

fn profile_of(env: &mut Env, what: Profiling, script: &str) -> Profile {
    env.start_profiler(what).unwrap();
    env.exec(Chunk::new(script).name("main.lua")).unwrap();
    env.stop_profiler().unwrap()
}

/// What the stacks that have these words have spent.
fn spent(profile: &Profile, words: &str) -> u64 {
    let folded = profile.folded();
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.filter(|it| it.0.contains(words)).map(|it| it.1.parse::<u64>().unwrap()).sum()
}

/// Runs a script again and again, until a sample has each of these words.
fn expect_samples(env: &mut Env, script: &str, wanted: &[&str]) {
    let mut missing = wanted.to_vec();
    for _ in 0..2000 {
        let profile = profile_of(env, Profiling::Time { per_second: 10_000 }, script);
        missing.retain(|words| spent(&profile, words) == 0);
        if missing.is_empty() {
            return;
        }
    }
    panic!("no {missing:?} in\n{}", profile_of(env, TIME, script).folded());
}

fn fixture() -> Env {
    lua_bridge_fixture::open(Env::builder()).unwrap()
}

#[test]
fn allocations_go_to_their_lines() {
    let script = "local function small() return {} end
        local function large() return { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 } end
        for i = 1, 10000 do
            small()
            large()
            local sum = i + 1
            local vector = Host.Vec3(sum, 0, 0)
        end";
    let profile = profile_of(&mut fixture(), Profiling::Allocations, script);
    let [small, large] = ["small (main.lua:1)", "large (main.lua:2)"].map(|it| spent(&profile, it));
    // Each value of an array takes 16 bytes, or 12 on some 32-bit targets.
    assert!(
        small % 10_000 == 0 && small > 0 && [12, 16].contains(&((large - small) / 120_000)),
        "{profile}"
    );
    assert_eq!(spent(&profile, "main.lua:6"), 0);
    assert!(spent(&profile, "(main.lua:7);Vec3") >= 10_000 * 24, "{}", profile.folded());
}

#[test]
fn time_goes_to_host_functions_the_collector_and_tasks() {
    let mut env = fixture();
    env.register("Leaf", || std::thread::sleep(Duration::from_millis(2))).unwrap();
    env.register("Framed", |_: &mut Lua| std::thread::sleep(Duration::from_millis(2))).unwrap();
    let script = "local function work() Leaf() end
        local function tail() return Leaf() end
        local alias = Framed
        Bridge.Task(function() Host.World.Delay(1); work() end)
        Host.World.Tick(1)
        local wrapped = coroutine.wrap(function() alias() end); wrapped()
        tail()
        local text = ('a'):rep(300):find('.-.-b')
        collectgarbage()";
    let in_task =
        "World.Tick [host];[task];function at line 4 (main.lua:4);work (main.lua:1);Leaf [host]";
    let in_coroutine =
        "coroutine.wrap [C];[coroutine];function at line 6 (main.lua:6);Framed [host]";
    let others = [
        "tail (main.lua:2);Leaf [host]",
        "(main.lua:8);string.find [C]",
        "collectgarbage [C];[collector]",
    ];
    expect_samples(&mut env, script, &[&[in_task, in_coroutine][..], &others].concat());
}

#[test]
fn a_function_with_no_loop_or_call_gets_its_samples() {
    let mut env = fixture();
    let sums = "x = x * 3 + 1; ".repeat(2000);
    let module = format!("local M = Class() function M:Tick() local x = 1; {sums} end return M");
    env.set_source("Busy", module).unwrap();
    env.exec("Host.World.Spawn(Host.Actor, 'Busy')").unwrap();
    expect_samples(
        &mut env,
        "for _ = 1, 100 do Host.World.Tick(1) end",
        &["[host];Busy.Tick (Busy.lua:1)"],
    );
}

#[test]
fn a_loop_after_a_call_is_not_charged_to_the_callee() {
    let script = "for _ = 1, 100 do
        local count = Host.MathLib.Add(0, 0)
        while count < 50000 do count = count + 1 end
    end";
    let profile = profile_of(&mut fixture(), Profiling::Time { per_second: 2000 }, script);
    assert!(spent(&profile, "(main.lua:3)") > profile.total() / 2, "{profile}");
}

#[test]
fn memory_that_a_line_frees_again_counts_too() {
    let script = "local text = ('x'):rep(1e6)\nlocal found = text:gsub('x', '', 1)";
    let profile = profile_of(&mut Env::new().unwrap(), Profiling::Allocations, script);
    assert!(spent(&profile, "string.gsub") > 1_900_000, "{profile}");
}

#[test]
fn what_the_host_spends_between_calls_is_left_out() {
    let mut env = fixture();
    let body = env.eval("return function() while true do coroutine.yield() end end").unwrap();
    let (thread, empty) = (env.create_thread(&body).unwrap(), env.load("").unwrap());
    thread.resume::<()>(&mut env, ()).unwrap();
    env.set_gc_running(false).unwrap();
    env.start_profiler(Profiling::Allocations).unwrap();
    for _ in 0..3 {
        env.create_string([0; 100_000]).unwrap();
        thread.resume::<()>(&mut env, ()).unwrap();
        env.create_string([0; 100_000]).unwrap();
        empty.run(&mut env, ()).unwrap();
    }
    assert!(env.stop_profiler().unwrap().total() < 10_000);
}

#[test]
fn a_function_that_only_tail_calls_reach_has_its_name() {
    let script = "local function fill() return (('x'):rep(1e5)) end
        local function scan() return fill() end
        function Decode() return scan() end
        Decode()";
    let profile = profile_of(&mut Env::new().unwrap(), Profiling::Allocations, script);
    assert!(spent(&profile, "main chunk (main.lua:4);fill (main.lua:1);string.rep") >= 100_000);
}

#[test]
fn names_stay_text_in_every_form() {
    let script = r##"load("return ('x'):rep(1e5)", "@# a;b\n<script>&.lua")()"##;
    let profile = profile_of(&mut Env::new().unwrap(), Profiling::Allocations, script);
    assert!(spent(&profile, ";main chunk (_ a_b_<script>&.lua:1);string.rep [C]") >= 100_000);
    let image = profile.flame_graph().unwrap();
    assert!(image.contains("&lt;script&gt;&amp;.lua:1") && !image.contains("<script>&"));
    let table = profile.to_string();
    assert!(table.lines().nth(3).unwrap().ends_with("%  string.rep [C]"), "{table}");
}

#[test]
fn a_deep_stack_keeps_its_innermost_calls() {
    let script = "local function down(n) if n == 0 then return ('x'):rep(1e6) end return (down(n - 1)) end down(500)";
    let folded = profile_of(&mut Env::new().unwrap(), Profiling::Allocations, script).folded();
    let deepest = folded.lines().find(|it| it.contains("string.rep")).unwrap();
    assert!(deepest.starts_with("[more calls];down") && deepest.matches(';').count() == 128);
}

#[test]
fn a_script_that_is_stopped_or_out_of_memory_has_a_profile() {
    let mut env = Env::builder()
        .time_limit(Duration::from_millis(200))
        .memory_limit(1 << 20)
        .build()
        .unwrap();
    env.exec("function Hog() kept = {}; while true do kept = { kept } end end\nfunction Spin() while true do end end").unwrap();
    for (what, name) in [(Profiling::Allocations, "Hog"), (TIME, "Spin")] {
        env.start_profiler(what).unwrap();
        assert!(env.run(name, ()).is_err());
        let folded = env.stop_profiler().unwrap().folded();
        assert!(folded.starts_with(&format!("{name} (chunk:")), "{folded}");
        env.set_global("kept", false).unwrap();
    }
}

#[test]
fn misuse_is_an_error() {
    let mut env = Env::new().unwrap();
    assert!(env.stop_profiler().unwrap_err().to_string().contains("not running"));
    for per_second in [0, 10_001] {
        assert!(
            env.start_profiler(Profiling::Time { per_second })
                .unwrap_err()
                .to_string()
                .contains("1 to 10000")
        );
    }
    env.start_profiler(TIME).unwrap();
    assert!(env.start_profiler(TIME).unwrap_err().to_string().contains("running already"));
    let empty = env.stop_profiler().unwrap();
    assert!(
        empty.folded().is_empty()
            && empty.flame_graph().unwrap_err().to_string().contains("no samples")
    );
    // An `Env` may end while it is profiled.
    env.start_profiler(Profiling::Allocations).unwrap();
    env.exec("kept = setmetatable({}, { __gc = function() return {} end })").unwrap();
}
