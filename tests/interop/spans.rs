//! Dispatches and tasks as spans of `tracing`.

use std::sync::{Arc, Mutex};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// Writes down each span as it is made, entered, left and closed.
#[derive(Default)]
struct Log {
    /// Each with the number of its handles.
    spans: Mutex<Vec<(String, usize)>>,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Log {
    fn note(&self, what: &str, id: &Id) {
        let name = &self.spans.lock().unwrap()[id.into_u64() as usize - 1].0;
        self.lines.lock().unwrap().push(format!("{what} {name}"));
    }

    fn count(&self, id: &Id, change: isize) -> usize {
        let count = &mut self.spans.lock().unwrap()[id.into_u64() as usize - 1].1;
        *count = count.checked_add_signed(change).unwrap();
        *count
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "lua_bridge"
    }

    fn new_span(&self, span: &Attributes) -> Id {
        let mut name = span.metadata().name().to_owned();
        span.record(&mut |_: &Field, value: &dyn std::fmt::Debug| {
            name += &format!(" {value:?}").replace('"', "")
        });
        let mut spans = self.spans.lock().unwrap();
        spans.push((name, 1));
        Id::from_u64(spans.len() as u64)
    }

    fn enter(&self, id: &Id) {
        self.note("enter", id);
    }

    fn exit(&self, id: &Id) {
        self.note("exit", id);
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.count(id, 1);
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let is_last = self.count(&id, -1) == 0;
        if is_last {
            self.note("close", &id);
        }
        is_last
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event) {}
}

#[test]
fn a_dispatch_is_a_span_and_a_task_is_entered_at_each_resume() {
    let log = Log::default();
    let lines = log.lines.clone();
    let _guard = tracing::subscriber::set_default(log);
    let mut env = lua_bridge_fixture::open(lua_bridge::Env::builder()).unwrap();
    let module = "local M = Class()
        function M:BeginPlay() Host.World.Delay(1) end
        function M:Tick() error('spans end even so') end
        return M";
    env.set_source("Sentry", module).unwrap();
    env.exec("Host.World.Spawn(Host.Actor, 'Sentry'); Host.World.Tick(1)").unwrap();
    let expected = "enter dispatch Sentry BeginPlay, enter task Sentry.lua:2, exit task Sentry.lua:2, \
        exit dispatch Sentry BeginPlay, close dispatch Sentry BeginPlay, \
        enter dispatch Sentry Tick, exit dispatch Sentry Tick, close dispatch Sentry Tick, \
        enter task Sentry.lua:2, exit task Sentry.lua:2, close task Sentry.lua:2";
    assert_eq!(lines.lock().unwrap().join(", "), expected);
}
