//! Runs the contenders' processes in turn and reports how they compare.

mod catalogue;
mod chart;
mod measure;
mod process;
mod report;
mod target;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use harness::Result;

use catalogue::{Column, SCENARIOS, Scenario};
use process::Program;

const USAGE: &str = "\
usage: benches/compare [--only COLUMNS] [--jit] [--json] [--count] [--chart FILE] [SCENARIO...]
  --only COLUMNS              build and run only these, such as bridge,c; it comes first
  --jit                       add the columns luajit and luau: mlua on those VMs
  --json                      print only {\"SCENARIO\": {\"bridge\": N, \"c\": N, \"mlua\": N}}
  --count                     count instructions with callgrind instead of timing
  --chart FILE                also draw the ratios to C, as SVG
  --contender COLUMN=PROGRAM  run this program as bridge, portable, sandbox, cpp, c, mlua, luajit or luau";

#[derive(Default)]
struct Options {
    help: bool,
    json: bool,
    count: bool,
    chart: Option<String>,
    contenders: BTreeMap<Column, String>,
    names: Vec<String>,
}

impl Options {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self> {
        let mut options = Self::default();
        while let Some(argument) = arguments.next() {
            match &*argument {
                "--help" | "-h" => options.help = true,
                "--json" => options.json = true,
                "--count" => options.count = true,
                "--chart" => options.chart = Some(arguments.next().ok_or("--chart needs a file")?),
                "--contender" => {
                    let value = arguments.next().unwrap_or_default();
                    let entry = value.split_once('=').and_then(|(name, path)| {
                        Some((Column::ALL.into_iter().find(|column| column.name() == name)?, path))
                    });
                    let (column, path) =
                        entry.ok_or_else(|| format!("bad contender `{value}`\n{}", usage()))?;
                    options.contenders.insert(column, path.to_owned());
                }
                name if SCENARIOS.iter().any(|scenario| scenario.name == name) => {
                    options.names.push(argument)
                }
                _ => {
                    return Err(
                        format!("unknown option or scenario `{argument}`\n{}", usage()).into()
                    );
                }
            }
        }
        Ok(options)
    }

    /// The scenarios asked for and, where targets are judged, those that they refer to.
    fn scenarios(&self) -> Vec<&'static Scenario> {
        if self.names.is_empty() {
            return SCENARIOS
                .iter()
                .filter(|scenario| !self.count || scenario.is_quick_to_count())
                .collect();
        }
        let mut names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        if !self.json && !self.count {
            let named = SCENARIOS
                .iter()
                .filter(|scenario| self.names.iter().any(|name| name == scenario.name));
            names.extend(
                named.flat_map(|scenario| scenario.targets).flat_map(|target| target.refers_to()),
            );
        }
        SCENARIOS.iter().filter(|scenario| names.contains(&scenario.name)).collect()
    }
}

fn usage() -> String {
    let names: Vec<_> = SCENARIOS.iter().map(|scenario| scenario.name).collect();
    let lines: Vec<_> = names.chunks(6).map(|names| names.join(" ")).collect();
    format!("{USAGE}\nscenarios:\n  {}", lines.join("\n  "))
}

fn compare() -> Result<()> {
    let options = Options::parse(std::env::args().skip(1))?;
    if options.help {
        return Ok(writeln!(io::stdout(), "{}", usage())?);
    }
    let scenarios = options.scenarios();
    let programs = options
        .contenders
        .into_iter()
        .filter(|(column, _)| !options.json || report::JSON_COLUMNS.contains(column))
        .map(|(column, path)| Program::new(column, path))
        .collect::<Result<Vec<_>>>()?;
    let columns: Vec<_> = programs.iter().map(|program| program.column).collect();
    let measure = if options.count { measure::count } else { measure::time };
    let figures = measure(&programs, &scenarios)?;
    if let Some(file) = &options.chart {
        std::fs::write(file, chart::svg(&scenarios, &figures))
            .map_err(|error| format!("{file}: {error}"))?;
    }
    let text = if options.json {
        report::json(&scenarios, &figures)
    } else if options.count {
        report::costs("instructions/op", &columns, &scenarios, &figures)
    } else {
        let costs = report::costs("ns/op", &columns, &scenarios, &figures);
        format!("{costs}\n{}", report::targets(&scenarios, &figures))
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn main() -> ExitCode {
    match compare() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("compare: {error}");
            ExitCode::FAILURE
        }
    }
}
