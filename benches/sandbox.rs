//! Measures how soon runaway scripts stop, and what the sandbox costs beside a plain `Env`. It
//! fails if either is out of bounds.

#[path = "../tests/sandbox/runaways.rs"]
mod runaways;
#[path = "support/work.rs"]
mod work;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use lua_bridge::{BACK_END, Env, ErrorKind, Function, Result};

use runaways::Runaway;
use work::{WORK, open, report};

const LATEST_STOP_MS: f64 = 50.0;
const COST_INSIDE: f64 = 1.15;
const COST_OF_ENTRY: f64 = 1.5;

/// The nanoseconds of a plain `Env` and of a sandbox, in the pair of runs whose ratio is the median.
/// A shared machine changes its speed, and the seed of an `Env`'s string hashes moves its times.
fn times(source: &str, run: impl Fn(&mut Env, &Function) -> Result<()>) -> Result<[f64; 2]> {
    let mut pairs = Vec::new();
    for _ in 0..15 {
        let mut envs = [open(Env::builder())?, open(Env::builder().sandbox())?];
        let works = [envs[0].load(source)?, envs[1].load(source)?];
        for _ in 0..7 {
            let mut time = |which: usize| {
                let start = Instant::now();
                run(&mut envs[which], &works[which]).map(|()| start.elapsed().as_secs_f64() * 1e9)
            };
            pairs.push([time(0)?, time(1)?]);
        }
    }
    pairs.sort_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
    Ok(pairs[pairs.len() / 2])
}

fn costs() -> Result<bool> {
    const CALLS: usize = 50_000;
    println!("{:36}{:>12}{:>12}{:>12}", "Work", "plain ns", "sandbox ns", "ratio");
    let row = |name, count: usize, [plain, ours]: [f64; 2], bound| {
        report(name, &[plain / count as f64, ours / count as f64, ours / plain], bound)
    };
    let mut passed = true;
    for &(name, statement, count) in WORK {
        let source = format!("for i = 1, {count} do {statement} end");
        passed &= row(name, count, times(&source, |env, work| work.run(env, ()))?, COST_INSIDE);
    }
    let enter = |env: &mut Env, add: &Function| {
        (0..CALLS).try_for_each(|n| add.call::<i64>(env, (n, 1)).map(drop))
    };
    let entry = times("local a, b = ... return a + b", enter)?;
    Ok(row("a call into Lua", CALLS, entry, COST_OF_ENTRY) && passed)
}

/// Each script meets three limits, so that it is stopped in different steps. The worst counts.
fn stop_delays(names: &[String]) -> Result<bool> {
    println!("{:36}{:>12}", "Runaway script", "ms late");
    let mut passed = true;
    for runaway in Runaway::all()?.iter().filter(|it| names.is_empty() || names.contains(&it.name))
    {
        let mut worst = f64::MIN;
        for limit in [20, 47, 200].map(Duration::from_millis) {
            let (mut env, script) = runaway.prepare()?;
            env.set_time_limit(Some(limit))?;
            let start = Instant::now();
            let outcome = script.run(&mut env, ());
            worst = worst.max((start.elapsed().as_secs_f64() - limit.as_secs_f64()) * 1e3);
            assert_eq!(
                outcome.map_err(|error| error.kind()),
                Err(ErrorKind::TimeLimit),
                "{}",
                runaway.name
            );
        }
        passed &= report(&runaway.name, &[worst], LATEST_STOP_MS);
    }
    Ok(passed)
}

/// Arguments name the only runaways to try.
fn main() -> Result<ExitCode> {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| !name.starts_with("--")).collect();
    println!("Back end: {BACK_END}\n");
    let is_cheap = !names.is_empty() || costs()?;
    println!();
    Ok(if stop_delays(&names)? && is_cheap { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
