//! The requests that need no Lua, and so are answered even while the host runs no script.

use std::sync::Arc;

use super::breakpoints::Breakpoint;
use super::errors::ErrorFilter;
use super::link::{Link, Session};
use super::sources::{ClientSource, Roots};
use super::threads::MAIN_THREAD;
use super::wire::{Fields, Json, Request, json};
use crate::error::{Error, Result};

/// The answer to `initialize`.
pub fn capabilities(request: &Request) -> Result<Json> {
    if request.arguments.optional("pathFormat", Json::as_str)?.is_some_and(|it| it != "path") {
        return Err(Error::usage("`pathFormat` must be \"path\""));
    }
    if request.arguments.optional("linesStartAt1", Json::as_bool)? == Some(false) {
        request.client.count_lines_from_zero();
    }
    Ok(json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsHitConditionalBreakpoints": true,
        "supportsLogPoints": true,
        "supportsSetVariable": true,
        "supportsEvaluateForHovers": true,
        "supportsExceptionInfoRequest": true,
        "supportsDelayedStackTraceLoading": true,
        "exceptionBreakpointFilters": ErrorFilter::choices(),
    }))
}

/// Answers a request of the client that has the session, or passes it on.
pub fn handle(link: &Link, request: Request) {
    let is_paused = || link.lock().session.as_ref().is_some_and(|session| session.is_paused);
    let outcome = match &*request.command {
        "initialize" => capabilities(&request),
        "attach" | "launch" => attach(link, &request),
        "configurationDone" => {
            // The host may end as soon as it knows, so the answer goes first.
            request.respond(Ok(Json::Null));
            return drop(change(link, &request, |session| session.is_configured = true));
        }
        "setBreakpoints" => set_breakpoints(link, &request),
        "setExceptionBreakpoints" => ErrorFilter::parse(&request.arguments)
            .and_then(|filter| change(link, &request, |session| session.errors = filter)),
        "source" => source(link, &request.arguments),
        "pause" if !is_paused() => return pause(link, &request),
        "pause" | "threads" | "evaluate" | "continue" | "next" | "stepIn" | "stepOut"
        | "stackTrace" | "scopes" | "variables" | "setVariable" | "exceptionInfo" => {
            return link
                .forward(request)
                .iter()
                .for_each(|it| it.respond(answer_for_idle_host(it)));
        }
        other => Err(Error::unknown("request", other.as_bytes())),
    };
    request.respond(outcome);
}

fn answer_for_idle_host(request: &Request) -> Result<Json> {
    match &*request.command {
        "threads" => Ok(json!({ "threads": [{ "id": MAIN_THREAD, "name": "main" }] })),
        "continue" => Ok(json!({ "allThreadsContinued": true })),
        _ => Err(Error::usage("the host is not paused, and has just run no script")),
    }
}

fn change(link: &Link, request: &Request, change: impl FnOnce(&mut Session)) -> Result<Json> {
    link.update(|state| state.session_of(&request.client).map(change));
    Ok(Json::Null)
}

/// The protocol wants the answer before the event of the stop.
pub fn pause(link: &Link, request: &Request) {
    request.respond(Ok(Json::Null));
    drop(change(link, request, |session| session.pause = Some("pause")));
}

pub fn attach(link: &Link, request: &Request) -> Result<Json> {
    let roots = Roots::parse(&request.arguments)?;
    let stops = request.arguments.optional("stopOnEntry", Json::as_bool)? == Some(true);
    change(link, request, |session| {
        session.roots = roots;
        session.pause = session.pause.or(stops.then_some("entry"));
    })
}

fn set_breakpoints(link: &Link, request: &Request) -> Result<Json> {
    let (arguments, client) = (&request.arguments, &request.client);
    let wanted = match arguments.optional("breakpoints", Json::as_array)? {
        Some(all) => all.clone(),
        None => {
            let lines = arguments.optional("lines", Json::as_array)?;
            lines.into_iter().flatten().map(|line| json!({ "line": line })).collect()
        }
    };
    let mut state = link.lock();
    let Some(session) = state.session_of(client) else { return Ok(Json::Null) };
    let source = ClientSource::parse(arguments.required("source", Some)?, &session.roots)?;
    let first_id = session.last_breakpoint_id + 1;
    session.last_breakpoint_id += wanted.len() as u64;
    drop(state);

    // Compiling can take a while, and must not hold up the host.
    let all = Breakpoint::parse_all(&wanted, first_id, client)?;
    let text = source.read_file().or_else(|| link.lock().scripts.text_for(&source));
    if let Some(text) = &text {
        Breakpoint::place_all(&all, text);
    }
    let answers = link.update(|state| {
        // Its chunk may have been loaded meanwhile.
        if let Some(text) = state.scripts.text_for(&source).filter(|_| text.is_none()) {
            Breakpoint::place_all(&all, &text);
        }
        let answers: Vec<_> = all.iter().map(|it| it.describe(client)).collect();
        if let Some(session) = state.session_of(client) {
            session.breakpoints.retain(|(other, _)| *other != source);
            session.breakpoints.push((source, all));
        }
        answers
    });
    Ok(json!({ "breakpoints": answers }))
}

fn source(link: &Link, arguments: &Json) -> Result<Json> {
    let reference = match arguments["source"].optional("sourceReference", Json::as_u64)? {
        Some(reference) => reference,
        None => arguments.required("sourceReference", Json::as_u64)?,
    };
    let text: Option<Arc<[u8]>> = link.lock().scripts.text_by_reference(reference);
    let text = text.ok_or_else(|| Error::usage("the host does not have the text of this chunk"))?;
    Ok(json!({ "content": String::from_utf8_lossy(&text), "mimeType": "text/x-lua" }))
}
