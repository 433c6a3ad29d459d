//! Optional integrations with other crates.

#[cfg(feature = "bevy_reflect")]
mod bevy;
#[cfg(feature = "glam")]
mod glam;
#[cfg(feature = "serde")]
mod serde;

#[cfg(feature = "bevy_reflect")]
pub use self::bevy::{Reflected, stores};
#[cfg(feature = "serde")]
pub use self::serde::Serde;
/// The version of `bevy_reflect` that this crate was built with.
#[cfg(feature = "bevy_reflect")]
pub use bevy_reflect;
