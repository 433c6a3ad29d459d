//! The contender's side of the line protocol, which `benches/README.md` describes.

use std::env;
use std::io::{self, BufRead, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::Result;

/// A scenario that is set up and ready to run. Any `FnMut(i64) -> Result<()>` is one.
pub trait Scenario {
    /// Does `n` operations. Only this is timed.
    fn run(&mut self, n: i64) -> Result<()>;

    /// Checks the outcome of the run of `n` operations that has just ended.
    fn check(&mut self, _n: i64) -> Result<()> {
        Ok(())
    }

    /// The bytes that `n` operations allocate or, for `scale_*`, that `n` bound objects hold.
    fn bytes(&mut self, _n: i64) -> Result<Option<u64>> {
        Ok(None)
    }
}

impl<F: FnMut(i64) -> Result<()>> Scenario for F {
    fn run(&mut self, n: i64) -> Result<()> {
        self(n)
    }
}

/// The function inside which callgrind counts.
pub const TIMED_SYMBOL: &str = "harness_timed_run";

// SAFETY: nothing else in a contender has this name.
#[unsafe(no_mangle)]
#[inline(never)]
fn harness_timed_run(scenario: &mut dyn Scenario, n: i64) -> Result<u128> {
    let start = Instant::now();
    scenario.run(n)?;
    Ok(start.elapsed().as_nanos())
}

struct Entry {
    name: String,
    set_up: Box<dyn Fn() -> Result<Box<dyn Scenario>>>,
    ready: Option<Box<dyn Scenario>>,
}

/// The scenarios of one contender.
#[derive(Default)]
pub struct Contender {
    entries: Vec<Entry>,
}

impl Contender {
    /// Offers a scenario. `set_up` runs once, untimed, when the scenario is first asked for.
    pub fn add<S: Scenario + 'static>(
        &mut self,
        name: &str,
        set_up: impl Fn() -> Result<S> + 'static,
    ) {
        self.entries.push(Entry {
            name: name.to_owned(),
            set_up: Box::new(move || Ok(Box::new(set_up()?))),
            ready: None,
        });
    }

    /// Answers the requests on stdin until it ends or one fails.
    pub fn serve(mut self) -> ExitCode {
        let outcome = io::stdin().lock().lines().try_for_each(|request| {
            let request = request?;
            let answer = self.answer(&request).map_err(|error| format!("{request}: {error}"))?;
            Ok(writeln!(io::stdout(), "{answer}")?)
        });
        exit_code(outcome)
    }

    /// Times every scenario in this process, and prints each one's best round. If the program has
    /// arguments other than options, only the scenarios whose names contain one of them.
    pub fn report(mut self) -> ExitCode {
        let filters: Vec<_> = env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
        let mut names: Vec<_> = self.entries.iter().map(|entry| entry.name.clone()).collect();
        names.retain(|name| filters.is_empty() || filters.iter().any(|it| name.contains(it)));
        exit_code(names.iter().try_for_each(|name| {
            let best = self.best(name).map_err(|error| format!("{name}: {error}"))?;
            Ok(writeln!(io::stdout(), "{name:<18} {best:>10.1} ns")?)
        }))
    }

    /// The nanoseconds of one operation, in the best of many rounds of a millisecond or more.
    fn best(&mut self, name: &str) -> Result<f64> {
        let (scenario, start) = (self.scenario(name)?, Instant::now());
        let (mut n, mut best) = (8, f64::INFINITY);
        while best.is_infinite() || start.elapsed() < Duration::from_millis(400) {
            let nanoseconds = harness_timed_run(scenario, n)?;
            scenario.check(n)?;
            match nanoseconds {
                ..1_000_000 => n *= 2,
                _ => best = best.min(nanoseconds as f64 / n as f64),
            }
        }
        Ok(best)
    }

    fn answer(&mut self, request: &str) -> Result<String> {
        match request.split_whitespace().collect::<Vec<_>>()[..] {
            ["list"] => {
                let names: Vec<_> = self.entries.iter().map(|entry| &*entry.name).collect();
                Ok(names.join(" "))
            }
            ["run", name, n] => {
                let (n, scenario) = (parse_count(n)?, self.scenario(name)?);
                let nanoseconds = harness_timed_run(scenario, n)?;
                scenario.check(n)?;
                Ok(nanoseconds.to_string())
            }
            ["bytes", name, n] => {
                let bytes = self.scenario(name)?.bytes(parse_count(n)?)?;
                Ok(bytes.map_or("-".to_owned(), |bytes| bytes.to_string()))
            }
            _ => Err("expected `list`, `run SCENARIO N` or `bytes SCENARIO N`".into()),
        }
    }

    fn scenario(&mut self, name: &str) -> Result<&mut dyn Scenario> {
        let entry = self.entries.iter_mut().find(|entry| entry.name == name);
        let entry = entry.ok_or("unknown scenario")?;
        let scenario = match entry.ready.take() {
            Some(scenario) => scenario,
            None => (entry.set_up)()?,
        };
        Ok(entry.ready.insert(scenario).as_mut())
    }
}

fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn parse_count(text: &str) -> Result<i64> {
    let count = text.parse().ok().filter(|&n| n > 0);
    Ok(count.ok_or("N must be a positive integer")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct OnlyEven;

    impl Scenario for OnlyEven {
        fn run(&mut self, _: i64) -> Result<()> {
            Ok(())
        }

        fn check(&mut self, n: i64) -> Result<()> {
            crate::expect_equal(n % 2, 0)
        }
    }

    fn answer(request: &str) -> Result<String, String> {
        let mut contender = Contender::default();
        contender.add("even", || Ok(OnlyEven));
        contender.answer(request).map_err(|error| error.to_string())
    }

    #[test]
    fn a_wrong_result_gets_no_time() {
        assert!(answer("run even 2").unwrap().parse::<u64>().is_ok());
        assert_eq!(answer("run even 3").unwrap_err(), "expected 0, got 1");
    }

    #[test]
    fn bad_requests_name_their_fault() {
        assert_eq!(answer("run odd 2").unwrap_err(), "unknown scenario");
        assert!(answer("run even 0").unwrap_err().contains("positive"));
        assert!(answer("run even").unwrap_err().contains("run SCENARIO N"));
    }
}
