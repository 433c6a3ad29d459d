//! `Env`s on threads of their own, and the handle through which any thread calls them.
//!
//! Invariants:
//! - Every `Sender` answers, if only by being dropped. So no reply waits for ever.
//! - Nothing of the host's is run, woken or dropped under a lock.
//!
//! Each file uses only those before it: `oneshot`, `job`, `queue`, `pool`, `worker`, `reply`,
//! `handle`, `builder`.

mod builder;
mod handle;
mod job;
mod oneshot;
mod pool;
mod queue;
mod reply;
mod worker;

pub use self::builder::WorkersBuilder;
pub use self::handle::Workers;
pub use self::reply::Reply;
