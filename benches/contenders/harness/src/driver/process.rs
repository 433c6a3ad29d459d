//! The driver's side of the line protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use harness::Result;

use crate::catalogue::{Column, SCENARIOS, Scenario};

/// A contender's program, and the scenarios that it offers.
pub struct Program {
    pub column: Column,
    path: String,
    scenarios: Vec<String>,
}

impl Program {
    pub fn new(column: Column, path: String) -> Result<Self> {
        let mut program = Self { column, path, scenarios: Vec::new() };
        for name in program.start()?.ask("list")?.split_whitespace() {
            if !SCENARIOS.iter().any(|scenario| scenario.name == name) {
                return Err(
                    format!("{} offers the unknown scenario `{name}`", column.name()).into()
                );
            }
            program.scenarios.push(name.to_owned());
        }
        Ok(program)
    }

    pub fn offers(&self, scenario: &Scenario) -> bool {
        self.scenarios.iter().any(|name| name == scenario.name)
    }

    pub fn start(&self) -> Result<Process> {
        Process::spawn(self.column, &mut Command::new(&self.path))
    }

    /// Starts it as the last argument of `tool`.
    pub fn start_under(&self, tool: &mut Command) -> Result<Process> {
        Process::spawn(self.column, tool.arg(&self.path))
    }
}

/// A running contender. Dropping it ends its input and waits for it.
pub struct Process {
    pub column: Column,
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Process {
    fn spawn(column: Column, command: &mut Command) -> Result<Self> {
        command.arg(column.name()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            format!("cannot start {}: {error}", command.get_program().display())
        })?;
        let answers = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Ok(Self { column, child, answers })
    }

    /// The nanoseconds that `n` operations take.
    pub fn run(&mut self, scenario: &Scenario, n: u64) -> Result<u64> {
        let answer = self.ask(&format!("run {} {n}", scenario.name))?;
        self.number(&answer)
    }

    /// The bytes that `n` operations take, if this contender measures them.
    pub fn bytes(&mut self, scenario: &Scenario, n: u64) -> Result<Option<u64>> {
        let answer = self.ask(&format!("bytes {} {n}", scenario.name))?;
        (answer != "-").then(|| self.number(&answer)).transpose()
    }

    fn number(&self, answer: &str) -> Result<u64> {
        let fault = |_| format!("{} answered `{answer}`, not a number", self.column.name()).into();
        answer.parse().map_err(fault)
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        let requests = self.child.stdin.as_mut().expect("stdin is piped");
        let mut answer = String::new();
        let sent = requests.write_all(format!("{request}\n").as_bytes());
        if sent.is_err() || self.answers.read_line(&mut answer)? == 0 {
            let status = self.child.wait()?;
            return Err(format!("{} ended at `{request}` ({status})", self.column.name()).into());
        }
        Ok(answer.trim_end().to_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // `wait` closes stdin first. Every answer is in, so the status tells nothing more.
        let _ = self.child.wait();
    }
}
