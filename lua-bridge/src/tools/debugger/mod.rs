//! A debugger that speaks the Debug Adapter Protocol.
//!
//! Threads of its own talk to the client, so that it gets answers while the host runs no script:
//! `wire`, `server`, `settings`. The `Env`'s thread does all that needs Lua: `target`, `steps`,
//! `errors`, `pause`, `threads`, `variables`, `values`, `evaluate`, `frames`. They share a `link`,
//! with its `sources` and `breakpoints`.

mod breakpoints;
mod errors;
mod evaluate;
mod frames;
mod link;
mod pause;
mod server;
mod settings;
mod sources;
mod steps;
mod target;
mod threads;
mod values;
mod variables;
mod wire;

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use self::link::Link;
use self::server::Server;
use self::target::Target;
use crate::error::{Error, Result};
use crate::vm::Lua;
use crate::vm::tools::debugging::{Cue, give_cues, request_alarm, reset_tracing};
use crate::vm::tools::require_tools;

/// In bytes. Nothing slows down someone who guesses.
const SHORTEST_TOKEN: usize = 16;

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct DebuggerState(RefCell<Option<(Rc<Target>, Server)>>);

impl Lua {
    /// Lets an editor on this machine attach to the port, and returns the address. Port 0 picks a
    /// free one. Scripts go on running: see [`wait_for_debugger`](Self::wait_for_debugger).
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// let address = env.start_debugger(0)?;
    /// assert!(address.ip().is_loopback() && address.port() != 0);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// Any program on the machine can then run code in this `Env`.
    ///
    /// # Errors
    /// If the debugger is on already, or the port cannot be had. Also in a module, which has no VM
    /// of its own.
    pub fn start_debugger(&mut self, port: u16) -> Result<SocketAddr> {
        self.start_debugger_at((Ipv4Addr::LOCALHOST, port).into(), None)
    }

    /// Like [`start_debugger`](Self::start_debugger), on any address. A client must give the token,
    /// if there is one, as `token` in its `attach` request. The connection is not encrypted.
    ///
    /// # Errors
    /// Also if the address is not a loopback one and has no token, or the token is shorter than 16
    /// bytes.
    pub fn start_debugger_at(
        &mut self,
        address: SocketAddr,
        token: Option<&str>,
    ) -> Result<SocketAddr> {
        require_tools("the debugger")?;
        let refusal = match token {
            _ if target_of(self).is_some() => "the debugger is on already".into(),
            None if !address.ip().is_loopback() => {
                format!("a debugger can run any code, so listening on {address} needs a token")
            }
            Some(token) if token.len() < SHORTEST_TOKEN => {
                format!("the debugger's token must have at least {SHORTEST_TOKEN} bytes")
            }
            _ => return listen(self, address, token),
        };
        Err(Error::usage(refusal))
    }

    /// Waits until a client has attached and set its breakpoints, and returns whether one did so in
    /// time. [`Duration::MAX`] waits for good.
    ///
    /// # Errors
    /// If the debugger is not on.
    pub fn wait_for_debugger(&mut self, timeout: Duration) -> Result<bool> {
        let target = target_of(self).ok_or_else(|| Error::usage("the debugger is not on"))?;
        Ok(target.link.wait_until_configured(timeout))
    }

    /// Disconnects the client and frees the port, as dropping the `Env` does. Returns whether the
    /// debugger was on.
    pub fn stop_debugger(&mut self) -> bool {
        self.shared().debugger.0.take().inspect(|_| reset_tracing(self, false)).is_some()
    }
}

fn listen(lua: &mut Lua, address: SocketAddr, token: Option<&str>) -> Result<SocketAddr> {
    let link = Arc::new(Link::new(request_alarm(lua)));
    let target = Rc::new(Target::new(lua, link.clone())?);
    give_cues(lua);
    let (server, address) = Server::start(address, token, link).map_err(|error| {
        Error::from(error).context(format_args!("the debugger cannot listen on {address}"))
    })?;
    lua.shared().debugger.0.replace(Some((target, server)));
    Ok(address)
}

fn target_of(lua: &Lua) -> Option<Rc<Target>> {
    Some(lua.shared().debugger.0.borrow().as_ref()?.0.clone())
}

/// Answers a cue of the VM, and runs no Lua.
pub(crate) fn notice_cue(lua: &Lua, cue: Cue) -> bool {
    target_of(lua).is_some_and(|target| target.notice(lua, cue))
}

/// Acts on the cue that was just answered with yes.
pub(crate) fn serve_cue(lua: &mut Lua) {
    if let Some(target) = target_of(lua) {
        target.serve(lua);
    }
}

/// Hears of each chunk that the host or `require` has compiled.
pub(crate) fn note_chunk(lua: &Lua, name: &str, text: &[u8]) {
    if let Some(target) = target_of(lua).filter(|_| name != evaluate::CHUNK) {
        target.note_text(&format!("@{name}"), text);
    }
}
