//! `Env`, its builder, and the tables that scripts start with.

mod bridge;
mod builder;
mod module;
mod sandbox;
mod stubs;

use std::ops::{Deref, DerefMut};

use crate::error::Result;
use crate::script::close_objects;
use crate::vm::{Lua, OwnedState, enter};

#[cfg(feature = "bevy_reflect")]
pub(crate) use self::stubs::stub_prefix;
pub use crate::vm::CancelHandle;
pub use builder::EnvBuilder;
pub use module::{open_module, push_module};
pub use sandbox::{SANDBOX_MEMORY_LIMIT, SANDBOX_TIME_LIMIT};

/// A Lua state and everything that the host has put in it. It derefs to [`Lua`].
///
/// An `Env` stays on the thread that made it. Any number can run side by side. Dropping one runs
/// each bound object's `Deinitialize`, cancels its tasks, and drops everything that it owns.
pub struct Env(OwnedState);

impl Env {
    /// Opens a state with Lua's safe libraries and every static export.
    ///
    /// # Errors
    /// If memory runs out, or two exports have the same name.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to configure an `Env`.
    pub fn builder() -> EnvBuilder {
        EnvBuilder::default()
    }
}

impl Drop for Env {
    fn drop(&mut self) {
        // A cancellation that came too late for its call must not stop the `Deinitialize` calls.
        _ = self.cancel_handle().map(|handle| handle.reset());
        enter(self, close_objects);
    }
}

impl Deref for Env {
    type Target = Lua;

    #[cfg_attr(optimized, inline(always))]
    fn deref(&self) -> &Lua {
        self.0.lua()
    }
}

impl DerefMut for Env {
    #[cfg_attr(optimized, inline(always))]
    fn deref_mut(&mut self) -> &mut Lua {
        self.0.lua_mut()
    }
}

impl std::fmt::Debug for Env {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Env").field("used_memory", &self.used_memory()).finish_non_exhaustive()
    }
}
