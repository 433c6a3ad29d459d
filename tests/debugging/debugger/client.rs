//! A host on a thread of its own, and a client that waits for each answer.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lua_bridge::{Chunk, Env, EnvBuilder, Result};
use serde_json::{Value, json};

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Host {
    pub address: SocketAddr,
    thread: JoinHandle<std::result::Result<(), String>>,
}

impl Host {
    /// Runs `body` on the fixture, once a client is ready.
    pub fn with(
        configure: fn(EnvBuilder) -> EnvBuilder,
        body: impl FnOnce(&mut Env) -> Result<()> + Send + 'static,
    ) -> Self {
        let (tell, told) = mpsc::channel();
        let run = move || {
            let mut env = lua_bridge_fixture::open(configure(Env::builder()))?;
            tell.send(env.start_debugger(0)?).unwrap();
            assert!(env.wait_for_debugger(PATIENCE)?);
            body(&mut env)
        };
        let thread = thread::spawn(|| run().map_err(|error| error.to_string()));
        Self { address: told.recv().unwrap(), thread }
    }

    /// Runs a script as the chunk `main.lua`.
    pub fn running(script: &'static str) -> Self {
        Self::with(|it| it, move |env| env.exec(main_chunk(script)))
    }

    pub fn outcome(self) -> std::result::Result<(), String> {
        self.thread.join().unwrap()
    }
}

pub fn main_chunk(script: &str) -> Chunk<'_> {
    Chunk::new(script).name("main.lua")
}

pub struct Client {
    reader: BufReader<TcpStream>,
    sent: u64,
    events: VecDeque<Value>,
    /// The body of the last `stopped` event.
    pub stop: Value,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { reader: BufReader::new(stream), sent: 0, events: VecDeque::new(), stop: Value::Null }
    }

    pub fn attach(address: SocketAddr) -> Self {
        let mut client = Self::connect(address);
        client.ask("initialize", json!({}));
        client.ask("attach", json!({}));
        client.event("initialized");
        client
    }

    /// Starts a script with breakpoints on these lines, and waits for the first to be hit.
    pub fn paused_in(script: &'static str, lines: &[u32]) -> (Host, Self) {
        let host = Host::running(script);
        let mut client = Self::attach(host.address);
        client.break_at("main.lua", lines);
        client.start();
        client.stopped();
        (host, client)
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        // The host may hang up half way, which the next read shows.
        _ = self.reader.get_mut().write_all(bytes);
    }

    pub fn send_body(&mut self, body: &str) {
        self.send_bytes(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    /// `None` once the host has hung up.
    pub fn next_message(&mut self) -> Option<Value> {
        let mut header = String::new();
        match self.reader.read_line(&mut header) {
            Ok(0) => return None,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => return None,
            outcome => outcome.unwrap(),
        };
        let length: usize =
            header.strip_prefix("Content-Length: ").unwrap().trim().parse().unwrap();
        let mut body = vec![0; length + 2];
        self.reader.read_exact(&mut body).unwrap();
        Some(serde_json::from_slice(&body).unwrap())
    }

    pub fn try_ask(
        &mut self,
        command: &str,
        arguments: Value,
    ) -> std::result::Result<Value, String> {
        self.sent += 1;
        let request = json!({ "seq": self.sent, "type": "request", "command": command, "arguments": arguments });
        self.send_body(&request.to_string());
        loop {
            let mut message = self.next_message().expect("a response");
            if message["type"] == "event" {
                self.events.push_back(message);
                continue;
            }
            assert_eq!(message["request_seq"], self.sent);
            let failure = message["message"].as_str().map(str::to_owned);
            assert_eq!(message["success"], failure.is_none());
            return failure.map_or(Ok(message["body"].take()), Err);
        }
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        self.try_ask(command, arguments).unwrap()
    }

    /// The body of the next event of this name. The host must not pause before it.
    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        loop {
            if let Some(at) = self.events.iter().position(|event| event["event"] == name) {
                return self.events.remove(at).unwrap()["body"].take();
            }
            assert!(
                self.events.iter().all(|it| it["event"] != "stopped"),
                "no {name}: {:?}",
                self.events
            );
            let Some(event) = self.next_message() else { panic!("no {name}: {:?}", self.events) };
            self.events.push_back(event);
        }
    }

    pub fn set_breakpoints(&mut self, path: &str, breakpoints: Value) -> Value {
        self.ask(
            "setBreakpoints",
            json!({ "source": { "path": path }, "breakpoints": breakpoints }),
        )["breakpoints"]
            .take()
    }

    pub fn break_at(&mut self, path: &str, lines: &[u32]) -> Value {
        self.set_breakpoints(path, lines.iter().map(|line| json!({ "line": line })).collect())
    }

    pub fn start(&mut self) {
        self.ask("configurationDone", json!({}));
    }

    /// Waits for a pause, and gives its line.
    #[track_caller]
    pub fn stopped(&mut self) -> u64 {
        self.stop = self.event("stopped");
        self.frames()[0]["line"].as_u64().unwrap()
    }

    /// Continues or steps, and gives the line of the next pause.
    #[track_caller]
    pub fn go(&mut self, command: &str) -> u64 {
        self.ask(command, json!({ "threadId": self.stop["threadId"] }));
        self.stopped()
    }

    /// Lets the host run to its end, which must come with no pause and no error.
    #[track_caller]
    pub fn finish(mut self, host: Host) {
        if !self.stop.is_null() {
            self.ask("continue", json!({ "threadId": self.stop["threadId"] }));
        }
        self.event("terminated");
        host.outcome().unwrap();
    }

    pub fn frames_of(&mut self, thread: &Value) -> Vec<Value> {
        self.ask("stackTrace", json!({ "threadId": thread }))["stackFrames"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn frames(&mut self) -> Vec<Value> {
        self.frames_of(&self.stop["threadId"].clone())
    }

    pub fn try_evaluate(&mut self, frame: usize, code: &str) -> std::result::Result<Value, String> {
        let frame = self.frames()[frame]["id"].clone();
        self.try_ask("evaluate", json!({ "frameId": frame, "expression": code }))
    }

    #[track_caller]
    pub fn evaluate(&mut self, frame: usize, code: &str) -> String {
        self.try_evaluate(frame, code).unwrap()["result"].as_str().unwrap().into()
    }

    /// The reference of a scope of the innermost frame, or of the variable at the end of a path in
    /// it.
    pub fn open(&mut self, path: &[&str]) -> Value {
        let frame = self.frames()[0]["id"].clone();
        let mut listed = self.ask("scopes", json!({ "frameId": frame }))["scopes"].take();
        let mut reference = Value::Null;
        for name in path {
            if !reference.is_null() {
                listed =
                    self.ask("variables", json!({ "variablesReference": reference }))["variables"]
                        .take();
            }
            let found = listed.as_array().unwrap().iter().find(|it| it["name"] == *name);
            reference =
                found.unwrap_or_else(|| panic!("no {name} in {listed}"))["variablesReference"]
                    .clone();
        }
        reference
    }

    /// Each variable under a path, as `name = value`.
    pub fn list(&mut self, path: &[&str]) -> Vec<String> {
        let reference = self.open(path);
        let all = self.ask("variables", json!({ "variablesReference": reference }));
        let show = |it: &Value| {
            format!("{} = {}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap())
        };
        all["variables"].as_array().unwrap().iter().map(show).collect()
    }

    /// Assigns the variable at the end of a path, and gives its new text.
    pub fn assign(&mut self, path: &[&str], value: &str) -> std::result::Result<String, String> {
        let (name, parents) = path.split_last().unwrap();
        let reference = self.open(parents);
        let answer = self.try_ask(
            "setVariable",
            json!({ "variablesReference": reference, "name": name, "value": value }),
        );
        answer.map(|it| it["value"].as_str().unwrap().into())
    }
}
