//! The debugger, from a client on a socket. `tests/debugging/session.js` has one that others wrote.

mod breakpoints;
mod client;
mod connections;
mod stepping;
mod variables;
