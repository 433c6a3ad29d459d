//! What the debugger's threads share with the `Env`'s.
//!
//! Invariant: the `Env`'s thread runs no Lua while it holds the lock.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::breakpoints::Breakpoint;
use super::errors::ErrorFilter;
use super::sources::{ClientSource, Roots, Scripts};
use super::wire::{Client, Json, Request, json};
use crate::vm::tools::Alarm;

/// How long a running host gets to take a request. One that runs no script never does.
const PATIENCE: Duration = Duration::from_millis(250);

/// How long a new client waits for the last one to go, which may have hung up a moment ago.
const HANDOVER: Duration = Duration::from_secs(1);

/// While this many requests wait for a paused host, the client is not read.
const LONGEST_QUEUE: usize = 64;

pub struct Link {
    state: Mutex<State>,
    changed: Condvar,
    alarm: Alarm,
}

#[derive(Default)]
pub struct State {
    pub session: Option<Session>,
    pub scripts: Scripts,
    /// The `Env`'s thread has yet to see the session as it is now.
    pub is_news: bool,
}

/// The client that is attached, and what it has asked for.
pub struct Session {
    pub client: Arc<Client>,
    pub roots: Roots,
    pub breakpoints: Vec<(ClientSource, Vec<Arc<Breakpoint>>)>,
    pub last_breakpoint_id: u64,
    pub errors: ErrorFilter,
    /// Why the next line is to pause, if it is.
    pub pause: Option<&'static str>,
    pub is_configured: bool,
    pub is_paused: bool,
    /// The `Env`'s thread is answering a request, and will then look for the next.
    is_answering: bool,
    /// Those that need Lua.
    requests: VecDeque<Request>,
}

impl Session {
    fn is_attended(&self) -> bool {
        self.is_paused || self.is_answering
    }
}

impl State {
    pub fn session_of(&mut self, client: &Arc<Client>) -> Option<&mut Session> {
        self.session.as_mut().filter(|session| Arc::ptr_eq(&session.client, client))
    }

    /// The breakpoints in the chunk with this source, as Lua has it.
    pub fn breakpoints_in(&mut self, source: &str) -> Vec<Arc<Breakpoint>> {
        let Some(session) = &self.session else { return Vec::new() };
        // Only a chunk with a name can have breakpoints before the debugger has met it.
        if source.starts_with(['@', '=']) {
            self.scripts.add(source);
        }
        let own = session.breakpoints.iter().filter(|(it, _)| self.scripts.is_meant(source, it));
        own.flat_map(|(_, all)| all.iter().cloned()).collect()
    }

    /// Keeps the text of a chunk, and moves its breakpoints to the lines that have code now.
    /// Returns whether the text is new and has breakpoints.
    pub fn note_text(&mut self, source: &str, text: &[u8]) -> bool {
        if !self.scripts.keep_text(source, text) {
            return false;
        }
        let breakpoints = self.breakpoints_in(source);
        if let Some(session) = self.session.as_ref().filter(|_| !breakpoints.is_empty()) {
            Breakpoint::place_all(&breakpoints, text)
                .iter()
                .for_each(|moved| moved.announce(&session.client));
        }
        !breakpoints.is_empty()
    }

    /// How the client is to find the text of a chunk.
    pub fn describe_source(&mut self, source: &str, name: &str) -> Json {
        self.scripts.add(source);
        let (Some(script), Some(session)) = (self.scripts.get(source), &self.session) else {
            return json!({});
        };
        let mut own =
            session.breakpoints.iter().filter(|(it, _)| self.scripts.is_meant(source, it));
        script.describe(name, own.find_map(|(it, _)| it.absolute_path()), &session.roots)
    }
}

impl Link {
    pub fn new(alarm: Alarm) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), alarm }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(
        &self,
        timeout: Duration,
        waits: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, waits);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Changes the state, and has the `Env`'s thread look at it before it runs another line.
    pub fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.lock();
        state.is_news = true;
        self.alarm.ring();
        self.changed.notify_all();
        change(&mut state)
    }

    /// Starts the client's session, unless another's goes on.
    pub fn admit(&self, client: &Arc<Client>) -> bool {
        let mut state = self.wait_while(HANDOVER, |state| state.session.is_some());
        let session = state.session.get_or_insert_with(|| Session {
            client: client.clone(),
            roots: Roots::default(),
            breakpoints: Vec::new(),
            last_breakpoint_id: 0,
            errors: ErrorFilter::None,
            pause: None,
            is_configured: false,
            is_paused: false,
            is_answering: false,
            requests: VecDeque::new(),
        });
        Arc::ptr_eq(&session.client, client)
    }

    /// Ends the client's session, if it has one. That also ends a pause.
    pub fn dismiss(&self, client: &Arc<Client>) {
        if self.lock().session_of(client).is_some() {
            self.update(|state| state.session.take_if(|it| Arc::ptr_eq(&it.client, client)));
        }
    }

    pub fn wait_until_configured(&self, timeout: Duration) -> bool {
        let is_ready =
            |state: &mut State| state.session.as_ref().is_some_and(|it| it.is_configured);
        is_ready(&mut self.wait_while(timeout, |state| !is_ready(state)))
    }

    /// Passes a request to the `Env`'s thread, and gives it back if that does not come for it.
    pub fn forward(&self, request: Request) -> Option<Request> {
        let client = request.client.clone();
        self.lock().session_of(&client)?.requests.push_back(request);
        self.alarm.ring();
        self.changed.notify_all();
        let waits = |state: &mut State| {
            state.session_of(&client).is_some_and(|it| !it.is_attended() && !it.requests.is_empty())
        };
        let mut state = self.wait_while(PATIENCE, waits);
        if let Some(session) = state.session_of(&client).filter(|session| !session.is_attended()) {
            return session.requests.pop_back();
        }
        drop(state);
        let is_full = |state: &mut State| {
            state
                .session_of(&client)
                .is_some_and(|it| it.is_attended() && it.requests.len() >= LONGEST_QUEUE)
        };
        drop(self.wait_while(Duration::MAX, is_full));
        None
    }

    /// Takes the client's next request. During a pause this waits for one, or for the client to go.
    pub fn take_request(&self, client: &Arc<Client>) -> Option<Request> {
        let waits = |state: &mut State| {
            state.session_of(client).is_some_and(|it| it.is_paused && it.requests.is_empty())
        };
        let mut state = self.wait_while(Duration::MAX, waits);
        let session = state.session_of(client)?;
        session.is_answering = !session.requests.is_empty();
        self.changed.notify_all();
        session.requests.pop_front()
    }

    /// Returns whether the client is still there.
    pub fn set_paused(&self, client: &Arc<Client>, is_paused: bool) -> bool {
        let mut state = self.lock();
        let Some(session) = state.session_of(client) else { return false };
        session.is_paused = is_paused;
        session.pause.take_if(|_| is_paused);
        self.changed.notify_all();
        true
    }
}
