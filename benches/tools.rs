//! Measures how much slower scripts run under the debugger and the profiler. It fails if either is
//! out of bounds.

#[path = "support/work.rs"]
mod work;

use std::io::Write;
use std::net::TcpStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use lua_bridge::{BACK_END, Chunk, Env, Profiling, Result};
use serde_json::json;

use work::{WORK, open, report};

const COST_OF_DEBUGGER: f64 = 1.2;
const COST_OF_PROFILER: f64 = 1.05;

/// Each time is taken over this long, which is some twenty samples.
const SPAN: Duration = Duration::from_millis(20);
const PAIRS: usize = 41;

type Work<'a> = &'a dyn Fn(&mut Env) -> Result<()>;
type Timed<'a> = &'a dyn Fn(&mut Env) -> Result<f64>;

/// Attaches as an editor does, with a breakpoint in a function of the measured chunk that never
/// runs.
fn debugged(env: &mut Env, time: Timed) -> Result<f64> {
    let mut client = TcpStream::connect(env.start_debugger(0)?)?;
    for (command, arguments) in [
        ("initialize", json!({})),
        (
            "setBreakpoints",
            json!({ "source": { "name": "work.lua" }, "breakpoints": [{ "line": 2 }] }),
        ),
        ("setExceptionBreakpoints", json!({ "filters": ["uncaught"] })),
        ("configurationDone", json!({})),
    ] {
        let body =
            json!({ "seq": 1, "type": "request", "command": command, "arguments": arguments })
                .to_string();
        write!(client, "Content-Length: {}\r\n\r\n{body}", body.len())?;
    }
    env.wait_for_debugger(Duration::MAX)?;
    // The thread has slept meanwhile, and is slower for a moment.
    time(env)?;
    time(env).inspect(|_| assert!(env.stop_debugger()))
}

fn profiled(env: &mut Env, what: Profiling, time: Timed) -> Result<f64> {
    env.start_profiler(what)?;
    let spent = time(env)?;
    env.stop_profiler().map(|_| spent)
}

/// The median ratio of a time with a tool to the one just before it, on one `Env`. A shared machine
/// changes its speed.
fn ratio(
    env: &mut Env,
    work: Work,
    pairs: usize,
    tool: impl Fn(&mut Env, Timed) -> Result<f64>,
) -> Result<f64> {
    let time = |env: &mut Env| {
        let (start, mut rounds) = (Instant::now(), 0.0);
        while start.elapsed() < SPAN {
            work(env)?;
            rounds += 1.0;
        }
        Ok(start.elapsed().as_secs_f64() / rounds)
    };
    let pair = |_| time(env).and_then(|plain| Ok(tool(env, &time)? / plain));
    let mut ratios = (0..pairs).map(pair).collect::<Result<Vec<_>>>()?;
    ratios.sort_by(f64::total_cmp);
    Ok(ratios[pairs / 2])
}

fn row(name: &str, env: &mut Env, work: Work) -> Result<bool> {
    let debugger = ratio(env, work, PAIRS, debugged)?;
    let allocations = ratio(env, work, 5, |env, time| profiled(env, Profiling::Allocations, time))?;
    let sampler = ratio(env, work, PAIRS, |env, time| {
        profiled(env, Profiling::Time { per_second: 1000 }, time)
    })?;
    let is_within = report(name, &[allocations, debugger, sampler], COST_OF_PROFILER);
    Ok((debugger <= COST_OF_DEBUGGER
        || report("  under the debugger", &[debugger], COST_OF_DEBUGGER))
        && is_within)
}

fn main() -> Result<ExitCode> {
    println!(
        "Back end: {BACK_END}\n\n{:36}{:>12}{:>12}{:>12}",
        "Time with ÷ without", "allocations", "debugger", "1,000/s"
    );
    let more = [
        ("caught errors", "pcall(error, 'no')", 5000),
        (
            "errors caught 100 calls up",
            "local function f(n) if n > 0 then f(n - 1) else error() end end pcall(f, 100)",
            500,
        ),
        (
            "100 calls deep",
            "local function f(n) if n > 0 then f(n - 1) else sum() end end f(100)",
            3,
        ),
    ];
    let mut passed = true;
    for (name, statement, count) in WORK.iter().chain(&more) {
        let mut env = open(Env::builder())?;
        let source =
            format!("local function never()\nreturn\nend\nfor i = 1, {count} do {statement} end");
        let function = env.load(Chunk::from(source).name("work.lua"))?;
        passed &= row(name, &mut env, &|env| function.run(env, ()))?;
    }
    let mut env = open(Env::builder())?;
    let add = env.load("local a, b = ... return a + b")?;
    let enter =
        |env: &mut Env| (0..10_000).try_for_each(|n| add.call::<i64>(env, (n, 1)).map(drop));
    passed &= row("a call into Lua", &mut env, &enter)?;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
