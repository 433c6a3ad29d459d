//! A Bevy plugin that scripts entities in Lua. Scripts use whatever derives `Reflect`, with no
//! binding code.
//!
//! ```
//! use bevy_app::App;
//! use bevy_ecs::prelude::*;
//! use bevy_reflect::Reflect;
//! use lua_bridge_bevy::{Script, ScriptPlugin, with_scripts};
//!
//! #[derive(Component, Reflect)]
//! #[reflect(Component)]
//! struct Health { points: u32 }
//!
//! let mut app = App::new();
//! app.add_plugins((bevy_time::TimePlugin, ScriptPlugin::default())).register_type::<Health>();
//! let troll = "return { Update = function(self) self.Health.points = self.Health.points + 1 end
//! }"; with_scripts(app.world_mut(), |lua| lua.set_source("Troll", troll))?;
//!
//! let troll = app.world_mut().spawn((Health { points: 5 }, Script::new("Troll"))).id();
//! app.update();
//! assert_eq!(app.world().get::<Health>(troll).unwrap().points, 6);
//! # Ok::<(), lua_bridge_bevy::lua_bridge::Error>(())
//! ```

#![deny(unsafe_code)]

mod classes;
mod components;
mod entities;
mod events;
mod plugin;
mod queue;
mod runner;
mod saves;
mod waits;

/// The version of `lua-bridge` that this crate was built with.
pub use lua_bridge;

pub use self::entities::object_of;
pub use self::plugin::{ScriptPlugin, ScriptSystems};
pub use self::queue::Script;
pub use self::runner::{with_scripts, write_stubs};
pub use self::saves::{SavedScripts, ScriptState, restore_scripts, save_scripts, save_scripts_of};
