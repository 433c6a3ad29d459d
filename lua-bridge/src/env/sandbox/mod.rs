//! The builder's options for the sandbox and the time limit.

use super::EnvBuilder;
use crate::error::Result;

/// What the builder has been told about the sandbox.
#[derive(Default)]
#[allow(dead_code)]
pub(super) struct SandboxOptions {}

impl EnvBuilder {
    /// Settles the options that depend on each other.
    #[allow(dead_code)]
    pub(super) fn before_build(self) -> Result<Self> {
        Ok(self)
    }
}
