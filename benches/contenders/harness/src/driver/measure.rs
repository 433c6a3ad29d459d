//! Taking figures, with the clock or with callgrind.

use std::path::Path;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fs};

use harness::{Result, TIMED_SYMBOL};

use crate::catalogue::{PASSES, Scenario};
use crate::process::Program;
use crate::target::{Figures, Target};

/// How long a scenario's rounds go on in one pass, for all contenders together.
const TURN: Duration = Duration::from_millis(250);

/// Each contender's best nanoseconds per operation, and bytes where a target asks for them.
pub fn time(programs: &[Program], scenarios: &[&Scenario]) -> Result<Figures> {
    let mut figures = Figures::default();
    for pass in 0..PASSES {
        for scenario in scenarios.iter().filter(|scenario| pass % (PASSES / scenario.passes()) == 0)
        {
            take_turn(programs, scenario, &mut figures)?;
        }
    }
    for scenario in scenarios {
        if scenario.targets.iter().any(|target| matches!(target, Target::Bytes(_))) {
            for program in programs.iter().filter(|program| program.offers(scenario)) {
                if let Some(bytes) = program.start()?.bytes(scenario, scenario.round)? {
                    let each = bytes as f64 / scenario.round as f64;
                    figures.bytes.insert((scenario.name, program.column), each);
                }
            }
        }
    }
    Ok(figures)
}

fn take_turn(programs: &[Program], scenario: &Scenario, figures: &mut Figures) -> Result<()> {
    let entrants = programs.iter().filter(|program| program.offers(scenario));
    let mut processes = entrants.map(Program::start).collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    while !processes.is_empty() && start.elapsed() < TURN {
        for process in &mut processes {
            let each = process.run(scenario, scenario.round)? as f64 / scenario.round as f64;
            let best = figures.cost.entry((scenario.name, process.column)).or_insert(each);
            *best = best.min(each);
        }
    }
    Ok(())
}

/// Each contender's instructions per operation.
pub fn count(programs: &[Program], scenarios: &[&Scenario]) -> Result<Figures> {
    let folder = env::temp_dir().join(format!("lua-bridge-compare-{}", process::id()));
    fs::create_dir(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut figures = Figures::default();
    let outcome = programs.iter().try_for_each(|program| {
        count_program(program, scenarios, &folder.join(program.column.name()), &mut figures)
    });
    fs::remove_dir_all(&folder)?;
    outcome.map(|()| figures)
}

fn count_program(
    program: &Program,
    scenarios: &[&Scenario],
    output: &Path,
    figures: &mut Figures,
) -> Result<()> {
    let mut process = program.start_under(
        Command::new("valgrind")
            .args(["--quiet", "--tool=callgrind", "--collect-atstart=no"])
            .arg(format!("--toggle-collect={TIMED_SYMBOL}"))
            .arg(format!("--dump-after={TIMED_SYMBOL}"))
            .arg(format!("--callgrind-out-file={}", output.display())),
    )?;
    let mut dumps = 0;
    for scenario in scenarios.iter().filter(|scenario| program.offers(scenario)) {
        let mut instructions = |n| {
            process.run(scenario, n)?;
            dumps += 1;
            read_total(&output.with_extension(dumps.to_string()))
        };
        let n = scenario.counted_round();
        // The first run pays for whatever is resolved on first use.
        instructions(n)?;
        let (once, twice) = (instructions(n)?, instructions(2 * n)?);
        figures.cost.insert((scenario.name, program.column), (twice - once) / n as f64);
    }
    Ok(())
}

fn read_total(dump: &Path) -> Result<f64> {
    let text = fs::read_to_string(dump).map_err(|error| format!("{}: {error}", dump.display()))?;
    let total = text.lines().find_map(|line| line.strip_prefix("totals:")?.trim().parse().ok());
    let total = total.filter(|&total| total > 0.0);
    Ok(total.ok_or_else(|| format!("callgrind counted nothing in {TIMED_SYMBOL}"))?)
}
