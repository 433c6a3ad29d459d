//! The debugger's part on the `Env`'s thread: it decides at each cue whether to pause.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::breakpoints::Breakpoint;
use super::errors::{ErrorFilter, Errors};
use super::evaluate::{evaluate, fill_in, with_limit};
use super::frames::Frame;
use super::link::Link;
use super::pause::{Ids, Stop, pause, serve_while_running};
use super::steps::Step;
use super::values::plain_text;
use super::wire::Client;
use crate::error::Result;
use crate::value::{FromLua, Value};
use crate::vm::tools::debugging::{Cue, lines_of, reset_tracing, set_aside};
use crate::vm::tools::{Calls, Record, Text};
use crate::vm::{Lua, StackIndex};

/// Past this many chunks, it is found out anew which have breakpoints.
const MOST_CHUNKS: usize = 1024;

type Breakpoints = Rc<[Arc<Breakpoint>]>;

pub struct Target {
    pub link: Arc<Link>,
    /// These three are the session as it was last seen.
    client: RefCell<Option<Arc<Client>>>,
    error_filter: Cell<ErrorFilter>,
    /// By the source of a chunk. `None` if there is no breakpoint at all.
    breakpoints: RefCell<Option<FxHashMap<String, Breakpoints>>>,
    pub step: RefCell<Option<Step>>,
    errors: Errors,
    /// The cue to serve, and why the step ends there if it does.
    due: Cell<(Cue, Option<&'static str>)>,
    pub ids: Ids,
}

impl Target {
    pub fn new(lua: &mut Lua, link: Arc<Link>) -> Result<Self> {
        let (client, error_filter, breakpoints, step, ids) = Default::default();
        let (errors, due) = (Errors::new(lua)?, Cell::new((Cue::Request, None)));
        Ok(Self { link, client, error_filter, breakpoints, step, errors, due, ids })
    }

    pub fn notice(&self, lua: &Lua, cue: Cue) -> bool {
        let step_end = || self.step.borrow().as_ref().and_then(|step| step.ends_here(lua));
        let (is_due, step_end) = match cue {
            Cue::Function => return step_end().is_some() || self.has_breakpoint(lua),
            Cue::Return | Cue::TailCall => return self.leave(lua, cue == Cue::TailCall),
            Cue::Request => (true, None),
            Cue::Error => (self.errors.is_wanted(lua, self.error_filter.get()), None),
            // While a step in waited, others may have run the callee, and left it untraced.
            Cue::Call => return self.step.borrow().as_ref().is_some_and(Step::goes_in),
            Cue::End => return self.end_coroutine(lua),
            Cue::Line(line) => (!self.breakpoints_on(lua, 0, line).is_empty(), step_end()),
        };
        self.due.set((cue, step_end));
        is_due || step_end.is_some()
    }

    fn has_breakpoint(&self, lua: &Lua) -> bool {
        let Some(mut call) = Calls::running(lua).get(0) else { return false };
        let in_chunk = self.breakpoints_in(&mut call);
        !in_chunk.is_empty() && {
            let lines = lines_of(&call);
            in_chunk.iter().any(|it| it.line_among(&lines).is_some())
        }
    }

    /// The breakpoints on a line of the running thread's call at `level`.
    fn breakpoints_on(&self, lua: &Lua, level: i32, line: u32) -> Vec<Arc<Breakpoint>> {
        let mut found = Vec::new();
        if let Some(mut call) = Calls::running(lua).get(level) {
            let in_chunk = self.breakpoints_in(&mut call);
            found.extend(in_chunk.iter().filter(|it| it.is_at(line, || lines_of(&call))).cloned());
        }
        found
    }

    /// The breakpoints in the chunk of a call.
    fn breakpoints_in(&self, call: &mut Record) -> Breakpoints {
        let Some(known) = &mut *self.breakpoints.borrow_mut() else { return Rc::default() };
        let source = call.fill(c"S").text(Text::Source);
        if let Some(found) = known.get(&*source) {
            return found.clone();
        }
        if known.len() >= MOST_CHUNKS {
            known.clear();
        }
        let found = self.link.lock().breakpoints_in(&source);
        // The source of a chunk with no name is its text, which may be new each time.
        if found.is_empty() && !source.starts_with(['@', '=']) {
            return Rc::default();
        }
        known.entry(source.into_owned()).or_insert(found.into()).clone()
    }

    /// A new chunk may fit the client's file better than the one that has had its breakpoints.
    pub fn note_text(&self, source: &str, text: &[u8]) {
        if self.link.lock().note_text(source, text) {
            self.breakpoints.borrow_mut().iter_mut().for_each(FxHashMap::clear);
        }
    }

    /// A step whose coroutine is over ends wherever Lua runs next.
    fn end_coroutine(&self, lua: &Lua) -> bool {
        if let Some(step) = self.step.borrow_mut().as_mut().filter(|step| step.is_here(lua)) {
            *step = Step::Anywhere("step");
            reset_tracing(lua, true);
        }
        false
    }

    fn leave(&self, lua: &Lua, is_tail_call: bool) -> bool {
        let Some(step) = &mut *self.step.borrow_mut() else { return false };
        let has_left = step.leave(lua, is_tail_call);
        if has_left && matches!(step, Step::Anywhere(_)) {
            reset_tracing(lua, true);
        }
        has_left
    }

    /// This runs in a frame of its own, so the script is at level 1.
    pub fn serve(&self, lua: &mut Lua) {
        let (cue, step_end) = self.due.get();
        set_aside(lua, Duration::MAX, |lua| {
            self.catch_up(lua, false);
            let Some(client) = self.client.borrow().clone() else { return };
            // The step may have gone with its client.
            let step_end = step_end.filter(|_| self.step.borrow().is_some()).map(Stop::new);
            let stop = match cue {
                Cue::Line(line) => self.hit_breakpoints(lua, &client, line).or(step_end),
                Cue::Error => self.stop_for_error(lua),
                _ => None,
            };
            if let Some(stop) = &stop {
                self.step.take();
                pause(lua, self, &client, stop);
            }
            serve_while_running(lua, self, &client);
            self.catch_up(lua, stop.is_some());
        });
    }

    /// Takes over the session's changes, and chooses anew which functions to trace.
    fn catch_up(&self, lua: &mut Lua, has_paused: bool) {
        let mut state = self.link.lock();
        if !std::mem::take(&mut state.is_news) && !has_paused {
            return;
        }
        let client = state.session.as_ref().map(|session| session.client.clone());
        let former = self.client.replace(client.clone());
        if former.as_ref().map(Arc::as_ptr) != client.as_ref().map(Arc::as_ptr) {
            self.step.take();
        }
        if let Some(reason) = state.session.as_mut().and_then(|session| session.pause.take()) {
            self.step.replace(Some(Step::Anywhere(reason)));
        }
        let session = state.session.as_ref();
        let has_breakpoints =
            session.is_some_and(|it| it.breakpoints.iter().any(|(_, all)| !all.is_empty()));
        self.error_filter.set(session.map(|session| session.errors).unwrap_or_default());
        self.breakpoints.replace(has_breakpoints.then(FxHashMap::default));
        drop(state);
        let step = self.step.borrow();
        reset_tracing(lua, has_breakpoints || step.is_some());
        if let (Some(Err(error)), Some(client)) =
            (step.as_ref().map(|it| it.trace_callers(lua)), client)
        {
            client.say("important", &format!("The step cannot be followed: {error}"));
        }
    }

    /// Runs the conditions and log messages of a line's breakpoints.
    fn hit_breakpoints(&self, lua: &mut Lua, client: &Client, line: u32) -> Option<Stop> {
        let mut hit = Vec::new();
        for breakpoint in &self.breakpoints_on(lua, 1, line) {
            if breakpoint.confirm(line) {
                breakpoint.announce(client);
            }
            // A mistake in a condition must not hide what the breakpoint was set to find.
            if with_limit(lua, |lua| wants_pause(lua, client, breakpoint)).unwrap_or_else(|error| {
                client.say("important", &format!("The breakpoint's condition has failed: {error}"));
                true
            }) {
                hit.push(breakpoint.id);
            }
        }
        (!hit.is_empty()).then(|| Stop { breakpoints: hit, ..Stop::new("breakpoint") })
    }

    fn stop_for_error(&self, lua: &mut Lua) -> Option<Stop> {
        let text = |lua: &mut Lua| {
            Value::from_slot(lua, StackIndex::new(1)).and_then(|it| plain_text(lua, &it))
        };
        let text = with_limit(lua, text)
            .unwrap_or_else(|error| format!("(the error has no text: {error})"));
        self.errors.is_new(lua, &text).then(|| Stop { error: Some(text), ..Stop::new("exception") })
    }
}

fn wants_pause(lua: &mut Lua, client: &Client, breakpoint: &Breakpoint) -> Result<bool> {
    let frame = Frame::interrupted(lua)?;
    if let Some(condition) = &breakpoint.condition
        && matches!(
            evaluate(lua, Some(&frame), condition)?.first(),
            None | Some(Value::Nil | Value::Boolean(false))
        )
    {
        return Ok(false);
    }
    let acts = breakpoint.count_hit();
    if let Some(message) = breakpoint.log_message.as_ref().filter(|_| acts) {
        client.say("console", &fill_in(lua, &frame, message));
    }
    Ok(acts && breakpoint.log_message.is_none())
}
