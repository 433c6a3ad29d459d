//! Measures how soon runaway scripts stop, and what the sandbox costs beside a plain `Env`. It
//! fails if either is out of bounds.

#[path = "../tests/sandbox/runaways.rs"]
mod runaways;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use lua_bridge::{BACK_END, Class, Env, ErrorKind, Function, Result, Struct, export};

use runaways::Runaway;

const LATEST_STOP_MS: f64 = 50.0;
const COST_INSIDE: f64 = 1.15;
const COST_OF_ENTRY: f64 = 1.5;

#[derive(Struct, Clone, Copy, Default)]
struct Point {
    x: f64,
}

#[derive(Class, Default)]
struct Unit {
    hp: i64,
    name: String,
}

#[export]
impl Unit {
    fn heal(&mut self, amount: i64) {
        self.hp += amount;
    }
}

const DATA: &str = r#"
    text = ("The quick (brown) fox, 42 times, jumps over the_lazy dog. "):rep(500)
    code = ("do local x = math.floor(1.5) + 2 end\n"):rep(500)
    numbers, words = {}, {}
    for i = 1, 5000 do numbers[i] = i * 7919 % 5003; words[i] = tostring(numbers[i]) end
    function sum() local n = 0 for i = 1, 100000 do n = n + i % 7 end end
    function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
    function copy(list) return table.pack(table.unpack(list)) end
    co = coroutine.create(function() while true do coroutine.yield() end end)
"#;

/// A name, a statement, and how often to run it in a round.
const WORK: &[(&str, &str, usize)] = &[
    ("a loop", "sum()", 3),
    ("calls of Lua functions", "fib(20)", 2),
    ("new tables", "local _ = {i, i}", 20_000),
    ("a host function", "Add(i, 1)", 50_000),
    ("a host method", "unit:heal(1)", 50_000),
    ("a number property", "unit.hp = unit.hp + 1", 50_000),
    ("a new struct", "Point(i)", 20_000),
    ("pcall", "pcall(type, 1)", 20_000),
    ("resume", "coroutine.resume(co)", 10_000),
    ("find", "text:find('the_lazy cat', 1, true)", 50),
    ("match", "string.match('key = 42', '^(%w+)%s*=%s*(%d+)$')", 5000),
    ("gsub", "text:gsub('(%w+) (%w+)', '%2 %1')", 2),
    ("format", "string.format('%d %s %d %s', 1, 'a', 2, 'b')", 5000),
    ("concat", "table.concat(words, ',')", 10),
    ("sort", "table.sort(copy(numbers))", 1),
    ("load", "load(code)", 3),
    ("setmetatable", "setmetatable(numbers, words); setmetatable(numbers, nil)", 20_000),
];

fn open(is_sandbox: bool) -> Result<Env> {
    let builder = Env::builder();
    let mut env = if is_sandbox { builder.sandbox() } else { builder }.build()?;
    env.register("Add", |a: i64, b: i64| a + b)?;
    env.register("Point", |x: f64| Point { x })?;
    let unit = env.spawn(Unit::default())?;
    env.set_global("unit", unit)?;
    env.exec(DATA).map(|()| env)
}

/// The nanoseconds of a plain `Env` and of a sandbox, in the pair of runs whose ratio is the median.
/// A shared machine changes its speed, and the seed of an `Env`'s string hashes moves its times.
fn times(source: &str, run: impl Fn(&mut Env, &Function) -> Result<()>) -> Result<[f64; 2]> {
    let mut pairs = Vec::new();
    for _ in 0..15 {
        let mut envs = [open(false)?, open(true)?];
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

/// Prints a row, and returns whether its last figure is within the bound.
fn report(name: &str, figures: &[f64], bound: f64) -> bool {
    let is_within = figures[figures.len() - 1] <= bound;
    let figures: String = figures.iter().map(|figure| format!("{figure:12.2}")).collect();
    println!("{name:36}{figures}{}", if is_within { "" } else { "  FAILED" });
    is_within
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
