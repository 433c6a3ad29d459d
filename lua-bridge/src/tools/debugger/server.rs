//! Accepts connections, and decides which of them gets the session.

use std::collections::VecDeque;
use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::link::Link;
use super::settings::{attach, capabilities, handle};
use super::wire::{Client, Request, json, read_message};
use crate::error::{Error, Result};

/// How often the listener looks for a connection. No portable call could wake it from a wait.
const ACCEPT_PERIOD: Duration = Duration::from_millis(20);

/// With more connections than this, the oldest that has no session is dropped.
const MOST_CONNECTIONS: usize = 8;

/// Dropping this tells the client that the host has ended, and joins the threads.
pub struct Server {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(
        address: SocketAddr,
        token: Option<&str>,
        link: Arc<Link>,
    ) -> io::Result<(Self, SocketAddr)> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let (address, token) = (listener.local_addr()?, token.map(str::to_owned));
        let (stop, stopped) = mpsc::channel();
        let accept = move || accept_until(&stopped, &listener, token.as_deref(), &link);
        let thread = thread::Builder::new().name("lua-debugger".into()).spawn(accept)?;
        Ok((Self { stop, thread: Some(thread) }, address))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.thread.take().map(JoinHandle::join);
    }
}

fn accept_until(stopped: &Receiver<()>, listener: &TcpListener, token: Option<&str>, link: &Link) {
    thread::scope(|scope| {
        let mut open = VecDeque::<(Arc<Client>, thread::ScopedJoinHandle<()>)>::new();
        while stopped.recv_timeout(ACCEPT_PERIOD) == Err(RecvTimeoutError::Timeout) {
            open.retain(|(_, thread)| !thread.is_finished());
            let Ok(client) =
                listener.accept().and_then(|(stream, _)| Client::new(stream)).map(Arc::new)
            else {
                continue;
            };
            let is_stranger = |(it, _): &(Arc<Client>, _)| link.lock().session_of(it).is_none();
            if open.len() >= MOST_CONNECTIONS
                && let Some((oldest, _)) =
                    open.iter().position(is_stranger).and_then(|at| open.remove(at))
            {
                oldest.hang_up();
            }
            let own = client.clone();
            let converse = move || {
                converse(&own, token, link);
                link.dismiss(&own);
                own.hang_up();
            };
            let thread = thread::Builder::new().name("lua-debugger-client".into());
            open.extend(thread.spawn_scoped(scope, converse).map(|thread| (client, thread)));
        }
        for (client, _) in open {
            if link.lock().session_of(&client).is_some() {
                client.event("terminated", json!({}));
            }
            client.hang_up();
            link.dismiss(&client);
        }
    });
}

/// Reads one connection to its end.
fn converse(client: &Arc<Client>, token: Option<&str>, link: &Link) {
    let mut reader = BufReader::new(&**client);
    loop {
        let message = read_message(&mut reader);
        let is_admitted = link.lock().session_of(client).is_some();
        let (request, validity) = match message {
            Ok(Some(body)) => Request::parse(client, &body),
            Err(error) if is_admitted => {
                return client.say("important", &format!("Disconnected: {error}"));
            }
            _ => return,
        };
        match validity {
            Err(_) if !is_admitted => return,
            Err(error) => request.respond(Err(error)),
            Ok(()) if request.command == "disconnect" => return request.respond(Ok(json!(null))),
            Ok(()) if is_admitted => handle(link, request),
            Ok(()) => {
                if let Err(error) = greet(link, &request, token) {
                    return request.respond(Err(error));
                }
            }
        }
    }
}

/// Answers a client that has no session. With a token, it gets one when it attaches, and otherwise
/// at once.
fn greet(link: &Link, request: &Request, token: Option<&str>) -> Result<()> {
    let client = &request.client;
    let admit = || {
        link.admit(client)
            .then(|| client.let_stay())
            .ok_or_else(|| Error::usage("another client is attached"))
    };
    match (&*request.command, token) {
        ("initialize", Some(_)) => {
            request.respond(Ok(capabilities(request)?));
            return Ok(());
        }
        ("initialize", None) => {
            let capabilities = capabilities(request)?;
            admit()?;
            request.respond(Ok(capabilities));
        }
        ("attach" | "launch", Some(token))
            if is_token(request.arguments["token"].as_str(), token) =>
        {
            admit()?;
            request.respond(Ok(attach(link, request)?));
        }
        (_, Some(_)) => {
            return Err(Error::usage("this host needs an `attach` request with its `token`"));
        }
        (_, None) => return Err(Error::usage("the first request must be `initialize`")),
    }
    client.event("initialized", json!({}));
    Ok(())
}

/// The time that this takes does not tell how much of a guess was right.
fn is_token(given: Option<&str>, token: &str) -> bool {
    let given = given.unwrap_or_default().as_bytes();
    let differences = given
        .iter()
        .zip(token.as_bytes())
        .fold(0, |all, (a, b)| std::hint::black_box(all | (a ^ b)));
    differences == 0 && given.len() == token.len()
}
