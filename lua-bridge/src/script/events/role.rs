//! What a class says of one of its delegates or slots.

use crate::error::Result;
use crate::reflect::{ParamDef, Signature};
use crate::value::{Key, Mode};
use crate::vm::{Lua, StackIndex};

/// What a property is, as far as this folder cares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Multicast,
    Single,
    Slot,
}

impl Role {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Multicast => "multicast delegate",
            Self::Single => "single delegate",
            Self::Slot => "slot",
        }
    }
}

/// The roles that either kind of delegate has.
pub(super) const DELEGATES: &[Role] = &[Role::Multicast, Role::Single];

/// Checks a listener's results, from a slot on, and pushes copies of them.
pub(super) type Relay = fn(&mut Lua, StackIndex) -> Result<()>;

/// What scripts' use of a delegate needs to know.
pub(super) struct Declaration {
    pub name: Key,
    pub role: Role,
    pub signature: Result<Signature>,
    /// For results that the signature does not describe.
    pub relay: Option<Relay>,
}

impl Declaration {
    /// The parameters that scripts pass, and listeners get.
    pub fn params(&self) -> impl Iterator<Item = &ParamDef> {
        let all = self.signature.iter().flat_map(Signature::params);
        all.filter(|param| !matches!(param.mode, Mode::Return | Mode::This))
    }
}
