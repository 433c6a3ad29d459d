//! The protocol's messages: a `Content-Length` header, an empty line, and that much JSON.

use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

pub use serde_json::{Value as Json, json};

use crate::error::{Error, Result};

/// The most bytes of a message from the client, and of its header.
const LARGEST_MESSAGE: usize = 1 << 20;
const LARGEST_HEADER: u64 = 256;

/// Reads the body of one message, or finds the end. After an error, no other message can be found.
pub fn read_message(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let refuse = |cause: String| io::Error::new(io::ErrorKind::InvalidData, cause);
    let malformed = || refuse("a message must begin with a Content-Length header".into());
    match reader.fill_buf()? {
        [] => return Ok(None),
        // Whatever speaks another protocol may never send a line end.
        start if !start.iter().zip(b"content-").all(|(a, b)| a.eq_ignore_ascii_case(b)) => {
            return Err(malformed());
        }
        _ => {}
    }
    let (mut header, mut length) = (reader.take(LARGEST_HEADER), None);
    loop {
        let mut line = String::new();
        header.read_line(&mut line)?;
        if line == "\r\n" {
            break;
        }
        let (name, value) =
            line.strip_suffix("\r\n").and_then(|it| it.split_once(':')).ok_or_else(malformed)?;
        match &*name.to_ascii_lowercase() {
            "content-length" => length = value.trim().parse::<u64>().ok(),
            "content-type" => {}
            _ => return Err(malformed()),
        }
    }
    let length = length.ok_or_else(malformed)?;
    if length > LARGEST_MESSAGE as u64 {
        return Err(refuse(format!("a message may have {LARGEST_MESSAGE} bytes, not {length}")));
    }
    let mut body = vec![0; length as usize];
    reader.read_exact(&mut body).map(|()| Some(body))
}

/// How long a stranger has to get a session, and how long a client may leave a message unread.
const TIMEOUT: Duration = Duration::from_secs(5);

/// How often a reader looks whether the host has hung up. On Windows that does not wake it.
const READ_PERIOD: Duration = Duration::from_millis(100);

/// A connection. Any thread may send on it, and one reads.
pub struct Client {
    stream: TcpStream,
    connected_at: Instant,
    may_stay: AtomicBool,
    is_cut_off: AtomicBool,
    /// The number of the last message. Its lock keeps messages apart.
    sent: Mutex<u64>,
    counts_from_zero: AtomicBool,
}

impl Client {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(READ_PERIOD))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        // Otherwise a client whose machine vanishes would leave the host paused.
        #[cfg(not(target_family = "wasm"))]
        socket2::SockRef::from(&stream).set_tcp_keepalive(
            &socket2::TcpKeepalive::new().with_time(TIMEOUT).with_interval(TIMEOUT),
        )?;
        let (may_stay, is_cut_off, sent, counts_from_zero) = Default::default();
        Ok(Self {
            stream,
            connected_at: Instant::now(),
            may_stay,
            is_cut_off,
            sent,
            counts_from_zero,
        })
    }

    /// Lifts the limit on the connection's time.
    pub fn let_stay(&self) {
        self.may_stay.store(true, Relaxed);
    }

    /// A client that cannot take a message is cut off, which ends its session.
    fn send(&self, mut message: Json) {
        let mut sent = self.sent.lock().unwrap_or_else(PoisonError::into_inner);
        *sent += 1;
        message["seq"] = json!(*sent);
        let body = message.to_string();
        let whole = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        if (&self.stream).write_all(whole.as_bytes()).is_err() {
            self.hang_up();
        }
    }

    pub fn event(&self, name: &str, body: Json) {
        self.send(json!({ "type": "event", "event": name, "body": body }));
    }

    /// Writes a line to the client's console.
    pub fn say(&self, category: &str, text: &str) {
        self.event("output", json!({ "category": category, "output": format!("{text}\n") }));
    }

    pub fn hang_up(&self) {
        self.is_cut_off.store(true, Relaxed);
        _ = self.stream.shutdown(Shutdown::Both);
    }

    pub fn count_lines_from_zero(&self) {
        self.counts_from_zero.store(true, Relaxed);
    }

    /// What the client's numbers for lines are less than Lua's.
    pub fn line_offset(&self) -> u32 {
        self.counts_from_zero.load(Relaxed).into()
    }
}

impl Read for &Client {
    /// Finds the end once the host has hung up, or a stranger's time is over.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
        while !self.is_cut_off.load(Relaxed)
            && (self.may_stay.load(Relaxed) || self.connected_at.elapsed() < TIMEOUT)
        {
            // On Windows, a read that times out may lose bytes.
            match self.stream.peek(&mut [0]) {
                Err(error) if matches!(error.kind(), Interrupted | TimedOut | WouldBlock) => {}
                peeked => return peeked.and_then(|_| (&self.stream).read(buffer)),
            }
        }
        Ok(0)
    }
}

pub struct Request {
    pub client: Arc<Client>,
    seq: i64,
    pub command: String,
    pub arguments: Json,
}

impl Request {
    /// For what is no request, this gives one that can only be refused.
    pub fn parse(client: &Arc<Client>, body: &[u8]) -> (Self, Result<()>) {
        let (mut message, mut validity) = match serde_json::from_slice(body) {
            Ok(message) => (message, Ok(())),
            Err(error) => {
                (Json::Null, Err(Error::usage(format!("the message is not JSON: {error}"))))
            }
        };
        // A client that is written in Lua may send an empty object as an empty list.
        let arguments = message
            .get_mut("arguments")
            .map(Json::take)
            .filter(|it| *it != json!([]))
            .unwrap_or_default();
        let (seq, command) = (message["seq"].as_i64(), message["command"].as_str());
        let is_whole =
            seq.is_some() && command.is_some() && (arguments.is_object() || arguments.is_null());
        if message["type"] != "request" || !is_whole {
            let needs =
                "a request needs `type`, `seq` and `command`, and its `arguments` are an object";
            validity = validity.and(Err(Error::usage(needs)));
        }
        let (seq, command) = (seq.unwrap_or_default(), command.unwrap_or_default().into());
        (Self { client: client.clone(), seq, command, arguments }, validity)
    }

    pub fn respond(&self, outcome: Result<Json>) {
        let mut response = json!({
            "type": "response", "request_seq": self.seq, "command": self.command, "success": outcome.is_ok(),
        });
        match outcome {
            Ok(Json::Null) => {}
            Ok(body) => response["body"] = body,
            Err(error) => {
                (response["message"], response["body"]) = (json!(error.to_string()), json!({}))
            }
        }
        self.client.send(response);
    }
}

/// Reads the fields of a request's objects. One of the wrong type is an error.
pub trait Fields {
    fn optional<'a, T>(&'a self, name: &str, read: fn(&'a Json) -> Option<T>) -> Result<Option<T>>;

    fn required<'a, T>(&'a self, name: &str, read: fn(&'a Json) -> Option<T>) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| Error::usage(format!("`{name}` is missing")))
    }
}

/// The part of a list that a request asks for, by the fields of its start and its length. A length of
/// 0 is all the rest.
pub fn page(arguments: &Json, start: &str, length: &str) -> Result<Range<usize>> {
    let number = |name| arguments.optional(name, |it| usize::try_from(it.as_u64()?).ok());
    let (start, length) = (number(start)?.unwrap_or(0), number(length)?.filter(|&it| it > 0));
    Ok(start..length.map_or(usize::MAX, |length| start.saturating_add(length)))
}

impl Fields for Json {
    fn optional<'a, T>(&'a self, name: &str, read: fn(&'a Json) -> Option<T>) -> Result<Option<T>> {
        let field = Some(&self[name]).filter(|field| !field.is_null());
        let invalid = || Error::usage(format!("`{name}` has the wrong type, or is out of range"));
        field.map(|field| read(field).ok_or_else(invalid)).transpose()
    }
}
