//! Answers the requests that need Lua: all of them during a pause, and a few while the host runs.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::evaluate::{evaluate, with_limit};
use super::frames::Frame;
use super::settings;
use super::steps::Step;
use super::target::Target;
use super::threads::{Coroutine, MAIN_THREAD, list_coroutines};
use super::values::source_text;
use super::variables::Tree;
use super::wire::{Client, Fields, Json, Request, json, page};
use crate::error::{Error, Result};
use crate::tools::names::ModuleNames;
use crate::vm::tools::main_thread;
use crate::vm::{Lua, running_thread};

/// Why the host pauses.
pub struct Stop {
    pub reason: &'static str,
    pub breakpoints: Vec<u64>,
    pub error: Option<String>,
}

impl Stop {
    pub fn new(reason: &'static str) -> Self {
        Self { reason, breakpoints: Vec::new(), error: None }
    }
}

/// The numbers by which the client knows things. None is used twice, so a stale one is noticed.
#[derive(Default)]
pub struct Ids {
    last: Cell<u64>,
    /// By address. A coroutine keeps its number from one pause to the next.
    threads: RefCell<FxHashMap<usize, u64>>,
}

impl Ids {
    pub fn next(&self) -> u64 {
        self.last.set(self.last.get().max(MAIN_THREAD) + 1);
        self.last.get()
    }

    fn of_thread(&self, lua: &Lua, address: usize) -> u64 {
        match address == main_thread(lua) {
            true => MAIN_THREAD,
            false => *self.threads.borrow_mut().entry(address).or_insert_with(|| self.next()),
        }
    }
}

/// Serves the client until it resumes the host, or goes away.
pub fn pause(lua: &mut Lua, target: &Target, client: &Arc<Client>, stop: &Stop) {
    if !target.link.set_paused(client, true) {
        return;
    }
    let thread = target.ids.of_thread(lua, running_thread(lua));
    let mut event = json!({ "reason": stop.reason, "threadId": thread, "allThreadsStopped": true });
    match &stop.error {
        Some(error) => {
            (event["description"], event["text"]) = (json!("Paused on an error"), json!(error))
        }
        None => event["hitBreakpointIds"] = json!(stop.breakpoints),
    }
    client.event("stopped", event);
    let serve = |lua: &mut Lua| View::new(target, Some(stop)).serve(lua, client);
    lua.finally(serve, |_| _ = target.link.set_paused(client, false));
}

/// Answers the requests that have come, and waits for no more.
pub fn serve_while_running(lua: &mut Lua, target: &Target, client: &Arc<Client>) {
    View::new(target, None).serve(lua, client);
}

/// The host as the client sees it for one pause, or for one moment.
struct View<'a> {
    target: &'a Target,
    stop: Option<&'a Stop>,
    /// `None` for a host function.
    frames: FxHashMap<u64, Option<Frame>>,
    tree: Tree<'a>,
    names: OnceCell<ModuleNames>,
}

impl<'a> View<'a> {
    fn new(target: &'a Target, stop: Option<&'a Stop>) -> Self {
        Self {
            target,
            stop,
            frames: FxHashMap::default(),
            tree: Tree::new(stop.map(|_| &target.ids)),
            names: OnceCell::new(),
        }
    }

    fn serve(mut self, lua: &mut Lua, client: &Arc<Client>) {
        let link = &self.target.link;
        while let Some(request) = link.take_request(client) {
            if request.command == "pause" && self.stop.is_none() {
                settings::pause(link, &request);
                continue;
            }
            let outcome = with_limit(lua, |lua| self.answer(lua, &request));
            let resumes = matches!(&*request.command, "continue" | "next" | "stepIn" | "stepOut");
            if resumes && outcome.is_ok() && self.stop.is_some() {
                // Whatever the client sends after the answer is for a running host.
                link.set_paused(client, false);
                return request.respond(outcome);
            }
            request.respond(outcome);
        }
    }

    fn answer(&mut self, lua: &mut Lua, request: &Request) -> Result<Json> {
        let arguments = &request.arguments;
        match (&*request.command, self.stop) {
            ("threads", _) => self.threads(lua),
            ("evaluate", _) => self.evaluate(lua, arguments),
            ("continue", _) => Ok(json!({ "allThreadsContinued": true })),
            (_, None) => Err(Error::usage("the host is not paused")),
            ("pause", _) => Ok(Json::Null),
            ("stackTrace", _) => self.stack_trace(lua, request),
            ("scopes", _) => {
                let frame = self.frame(arguments.required("frameId", Json::as_u64)?)?;
                self.tree.scopes(lua, frame.as_ref())
            }
            ("variables", _) => self.tree.variables(lua, arguments),
            ("setVariable", _) => self.tree.set_variable(lua, arguments),
            ("exceptionInfo", Some(stop)) => {
                let error = stop
                    .error
                    .as_ref()
                    .ok_or_else(|| Error::usage("this pause is not for an error"))?;
                Ok(json!({ "exceptionId": "error", "description": error, "breakMode": "always" }))
            }
            (step, _) => {
                let step = match self.coroutine(lua, arguments)?.innermost_frame(lua)? {
                    Some(frame) => Step::new(lua, step, frame)?,
                    None => Step::Anywhere("step"),
                };
                self.target.step.replace(Some(step));
                Ok(Json::Null)
            }
        }
    }

    /// With no memory left to find them, functions go by the names that their callers use.
    fn names(&self, lua: &mut Lua) -> &ModuleNames {
        self.names.get_or_init(|| ModuleNames::find(lua).unwrap_or_default())
    }

    fn frame(&self, id: u64) -> Result<Option<Frame>> {
        self.frames
            .get(&id)
            .cloned()
            .ok_or_else(|| Error::usage("this `frameId` is not of this pause"))
    }

    fn coroutine(&self, lua: &mut Lua, arguments: &Json) -> Result<Coroutine> {
        let id = arguments.required("threadId", Json::as_u64)?;
        let found = list_coroutines(lua)?
            .into_iter()
            .find(|it| self.target.ids.of_thread(lua, it.address) == id);
        found.ok_or_else(|| Error::usage(format!("there is no thread {id}")))
    }

    fn threads(&self, lua: &mut Lua) -> Result<Json> {
        let (ids, names) = (&self.target.ids, self.names(lua));
        let (mut threads, mut numbers) = (Vec::new(), FxHashMap::default());
        for coroutine in list_coroutines(lua)? {
            let id = ids.of_thread(lua, coroutine.address);
            numbers.insert(coroutine.address, id);
            threads.push(json!({ "id": id, "name": coroutine.name(lua, names)? }));
        }
        ids.threads.replace(numbers);
        Ok(json!({ "threads": threads }))
    }

    fn stack_trace(&mut self, lua: &mut Lua, request: &Request) -> Result<Json> {
        let wanted = page(&request.arguments, "startFrame", "levels")?;
        let names = self.names(lua);
        let calls = self.coroutine(lua, &request.arguments)?.calls(lua, names)?;
        let mut frames = Vec::new();
        for call in calls.iter().take(wanted.end).skip(wanted.start) {
            let id = self.target.ids.next();
            self.frames.insert(id, call.script.as_ref().map(|script| script.0.clone()));
            frames.push(call.describe(lua, id, &self.target.link, &request.client)?);
        }
        Ok(json!({ "stackFrames": frames, "totalFrames": calls.len() }))
    }

    fn evaluate(&mut self, lua: &mut Lua, arguments: &Json) -> Result<Json> {
        let frame = arguments
            .optional("frameId", Json::as_u64)?
            .map(|id| self.frame(id))
            .transpose()?
            .flatten();
        let mut values =
            evaluate(lua, frame.as_ref(), arguments.required("expression", Json::as_str)?)?;
        if values.len() == 1 {
            return Ok(self.tree.describe(lua, "result", Ok(values.remove(0)), frame.as_ref()));
        }
        let texts =
            values.iter().map(|value| source_text(lua, value)).collect::<Result<Vec<_>>>()?;
        Ok(json!({ "result": texts.join(", "), "variablesReference": 0 }))
    }
}
