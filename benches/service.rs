//! Measures the calls per second that a tokio service gets from one worker, and from two.

use std::time::{Duration, Instant};

use lua_bridge::{Env, Result, Workers};
use tokio::runtime::{Builder, Handle};

/// How many tokio tasks make calls. Each starts its next call when its last one has ended.
const CLIENTS: usize = 64;
const ROUNDS: usize = 5;
/// A dev build only shows that the benchmark runs.
const ROUND: Duration = Duration::from_millis(if cfg!(debug_assertions) { 20 } else { 1000 });
const SCRIPT_WORK: Duration = Duration::from_micros(100);

const SCRIPT: &str = r#"
    function tiny(n) return n + 1 end
    function waits(n) return Echo(n) end
    function works(steps)
        local sum = 0
        for i = 1, steps do sum = sum + i % 7 end
        return sum
    end
"#;

fn build_env() -> Result<Env> {
    let mut env = Env::builder().sandbox().build()?;
    // The answer comes from another thread, as that of I/O would, but with no delay to measure.
    env.register("Echo", async |n: i64| tokio::spawn(async move { n }).await.unwrap())?;
    env.exec(SCRIPT)?;
    Ok(env)
}

/// Finds how many steps of `works` take `SCRIPT_WORK` on this machine.
fn calibrate() -> Result<i64> {
    const STEPS: i64 = 200_000;
    let (mut env, mut fastest) = (build_env()?, Duration::MAX);
    for _ in 0..20 {
        let start = Instant::now();
        env.call::<i64>("works", STEPS)?;
        fastest = fastest.min(start.elapsed());
    }
    Ok((STEPS as f64 * SCRIPT_WORK.div_duration_f64(fastest)) as i64)
}

async fn calls_per_second(workers: &Workers, function: &'static str, argument: i64) -> Result<f64> {
    let start = Instant::now();
    let client = |workers: Workers| async move {
        let mut calls = 0_u32;
        while start.elapsed() < ROUND {
            workers.call::<i64>(function, argument).await?;
            calls += 1;
        }
        Result::<u32>::Ok(calls)
    };
    let clients: Vec<_> = (0..CLIENTS).map(|_| tokio::spawn(client(workers.clone()))).collect();
    let mut calls = 0;
    for client in clients {
        calls += client.await.expect("a client does not panic")?;
    }
    Ok(f64::from(calls) / start.elapsed().as_secs_f64())
}

async fn median_rate(threads: usize, function: &'static str, argument: i64) -> Result<f64> {
    let handle = Handle::current();
    let builder = Workers::builder().threads(threads).executor(move |it| handle.block_on(it));
    let workers = builder.build(build_env).await?;
    let mut rates = Vec::new();
    for _ in 0..ROUNDS {
        rates.push(calls_per_second(&workers, function, argument).await?);
    }
    workers.close().await?;
    rates.sort_by(f64::total_cmp);
    Ok(rates[ROUNDS / 2])
}

fn main() -> Result<()> {
    let cases = [
        ("A tiny call", "tiny", 1),
        ("A call that waits once", "waits", 1),
        ("100 µs of script work", "works", calibrate()?),
    ];
    let runtime = Builder::new_multi_thread().worker_threads(2).build()?;
    println!("| Calls per second | One worker | Two workers | Ratio |\n|---|--:|--:|--:|");
    for (name, function, argument) in cases {
        let one = runtime.block_on(median_rate(1, function, argument))?;
        let two = runtime.block_on(median_rate(2, function, argument))?;
        println!("| {name} | {one:.0} | {two:.0} | {:.2} |", two / one);
    }
    Ok(())
}
