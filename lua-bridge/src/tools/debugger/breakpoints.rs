//! A breakpoint: where it is, and when it acts.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::evaluate::compile;
use super::wire::{Client, Fields, Json, json};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::value::Chunk;
use crate::vm::tools::debugging::chunk_lines;
use crate::vm::{Libraries, Lua};

/// As a breakpoint's line: there is no code for it.
const NOWHERE: u32 = u32::MAX;

pub struct Breakpoint {
    pub id: u64,
    /// Where the client has put it, and the first line from there on that has code.
    asked_line: u32,
    line: AtomicU32,
    /// Why it is not known to work.
    doubt: Mutex<Option<String>>,
    /// Its condition or hit count makes no sense, whatever the chunk.
    is_faulty: bool,
    pub condition: Option<String>,
    hit_rule: Option<HitRule>,
    hits: AtomicU64,
    pub log_message: Option<String>,
}

/// Compares the number of hits with another number.
type HitRule = (fn(u64, u64) -> bool, u64);

fn parse_hit_rule(text: &str) -> Result<HitRule> {
    let (sign, number) = text.split_at(text.find(|it: char| it.is_ascii_digit()).unwrap_or(0));
    let invalid = || Error::usage("a hit count is a number, perhaps after ==, >=, >, <=, < or %");
    let number: u64 = number.trim().parse().map_err(|_| invalid())?;
    let holds: fn(u64, u64) -> bool = match sign.trim() {
        "" | "=" | "==" => |hits, number| hits == number,
        ">=" => |hits, number| hits >= number,
        ">" => |hits, number| hits > number,
        "<=" => |hits, number| hits <= number,
        "<" => |hits, number| hits < number,
        "%" if number > 0 => |hits, number| hits % number == 0,
        _ => return Err(invalid()),
    };
    Ok((holds, number))
}

/// A state that only compiles, since the host's may be busy on another thread.
fn compiler() -> Result<Env> {
    Env::builder().libraries(Libraries::NONE).exports(|_| false).build()
}

fn lines_with_code(text: &[u8]) -> Result<BTreeSet<u32>> {
    let mut env = compiler()?;
    let mut lua = env.guard();
    Chunk::new(text).name("the source").push_onto(&mut lua)?;
    Ok(chunk_lines(&lua))
}

impl Breakpoint {
    /// Reads the protocol's `SourceBreakpoint`s, and numbers them.
    pub fn parse_all(wanted: &[Json], first_id: u64, client: &Client) -> Result<Vec<Arc<Self>>> {
        let mut env = compiler()?;
        wanted
            .iter()
            .zip(first_id..)
            .map(|(it, id)| Self::parse(&mut env, it, id, client).map(Arc::new))
            .collect()
    }

    fn parse(compiler: &mut Lua, wanted: &Json, id: u64, client: &Client) -> Result<Self> {
        let text = |name| {
            Ok::<_, Error>(wanted.optional(name, Json::as_str)?.filter(|it| !it.trim().is_empty()))
        };
        let line: i32 = wanted.required("line", |it| it.as_u64()?.try_into().ok())?;
        let asked_line = line as u32 + client.line_offset();
        let (condition, hit_rule) =
            (text("condition")?, text("hitCondition")?.map(parse_hit_rule).transpose());
        let syntax_error =
            condition.and_then(|it| compile(compiler, &format!("return {it}"), None).err());
        let fault = hit_rule.clone().err().or(syntax_error).map(|error| error.to_string());
        Ok(Self {
            id,
            asked_line,
            line: AtomicU32::new(asked_line),
            is_faulty: fault.is_some(),
            doubt: Mutex::new(fault.or(Some("the host has not loaded this yet".into()))),
            condition: condition.map(str::to_owned),
            hit_rule: hit_rule.unwrap_or_default(),
            hits: AtomicU64::new(0),
            log_message: text("logMessage")?.map(str::to_owned),
        })
    }

    fn doubt(&self) -> MutexGuard<'_, Option<String>> {
        self.doubt.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether it acts on a line of a function. Finding all of that function's `lines` is slow.
    pub fn is_at(&self, line: u32, lines: impl FnOnce() -> BTreeSet<u32>) -> bool {
        let has_moved_here =
            || line == self.line.load(Relaxed) && self.line_among(&lines()) == Some(line);
        !self.is_faulty && (line == self.asked_line || has_moved_here())
    }

    /// Where it acts in a function that has code on these lines. That may be of another version of
    /// the chunk than the last one, as after a reload that has failed.
    pub fn line_among(&self, lines: &BTreeSet<u32>) -> Option<u32> {
        [self.asked_line, self.line.load(Relaxed)]
            .into_iter()
            .find(|line| !self.is_faulty && lines.contains(line))
    }

    /// Notes that it has been hit, and returns whether that is news to the client.
    pub fn confirm(&self, line: u32) -> bool {
        line == self.line.load(Relaxed) && self.place(line, None)
    }

    /// Puts each on a line of this text that has code, and gives those that the client must hear
    /// of.
    pub fn place_all<'a>(all: &'a [Arc<Self>], text: &[u8]) -> Vec<&'a Arc<Self>> {
        let lines = lines_with_code(text);
        let changed = all.iter().filter(|it| !it.is_faulty).filter(|it| match &lines {
            Ok(lines) => match lines.range(it.asked_line..).next() {
                Some(&line) => it.place(line, None),
                None => it.place(NOWHERE, Some("there is no code from this line on".into())),
            },
            // The host may be running an earlier text that did compile.
            Err(error) => it.place(it.asked_line, Some(error.to_string())),
        });
        changed.collect()
    }

    /// Returns whether that is a change.
    fn place(&self, line: u32, doubt: Option<String>) -> bool {
        let has_moved = self.line.swap(line, Relaxed) != line;
        std::mem::replace(&mut *self.doubt(), doubt.clone()) != doubt || has_moved
    }

    /// Counts a hit at which the condition holds, and returns whether the breakpoint acts.
    pub fn count_hit(&self) -> bool {
        let hits = self.hits.fetch_add(1, Relaxed) + 1;
        self.hit_rule.is_none_or(|(holds, number)| holds(hits, number))
    }

    /// The protocol's `Breakpoint`.
    pub fn describe(&self, client: &Client) -> Json {
        let line = Some(self.line.load(Relaxed))
            .filter(|&line| line != NOWHERE)
            .unwrap_or(self.asked_line);
        let line = line.saturating_sub(client.line_offset());
        match &*self.doubt() {
            None => json!({ "id": self.id, "line": line, "verified": true }),
            Some(doubt) => {
                json!({ "id": self.id, "line": line, "verified": false, "message": doubt })
            }
        }
    }

    pub fn announce(&self, client: &Client) {
        client.event(
            "breakpoint",
            json!({ "reason": "changed", "breakpoint": self.describe(client) }),
        );
    }
}
