//! The plugin, and its options.

use std::any::TypeId;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use bevy_app::{App, AppExit, Last, Plugin, Update};
use bevy_ecs::observer::ObservedBy;
use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;
use bevy_ecs::schedule::{InternedScheduleLabel, ScheduleLabel};
use bevy_reflect::Reflect;
use lua_bridge::{EnvBuilder, Lua, Result, Saving};

use crate::events::Target;
use crate::queue::{Queue, Script};
use crate::runner::{end_scripts, run_frame};
use crate::saves::ScriptState;

/// Runs the module of each entity that has a [`Script`]. It needs Bevy's `TimePlugin`.
#[derive(Clone)]
#[must_use]
pub struct ScriptPlugin {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) reloads: bool,
    pub(crate) configure: Vec<Arc<dyn Fn(EnvBuilder) -> EnvBuilder + Send + Sync>>,
    pub(crate) saving: Saving,
    pub(crate) hidden: HashSet<TypeId>,
    pub(crate) read_only: HashSet<TypeId>,
    pub(crate) targets: HashMap<TypeId, Target>,
    schedule: InternedScheduleLabel,
}

/// The set of the system that runs scripts, for ordering others around it.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScriptSystems;

#[derive(Resource)]
pub(crate) struct Options(pub ScriptPlugin);

pub(crate) fn options_of(lua: &Lua) -> Result<&ScriptPlugin> {
    Ok(&lua.data::<World>()?.resource::<Options>().0)
}

/// With no folder. Scripts then come from the `Env`'s loaders and sources.
impl Default for ScriptPlugin {
    fn default() -> Self {
        let (folder, configure, saving, read_only, targets) = Default::default();
        // The bookkeeping of this plugin and of Bevy.
        let hidden =
            [TypeId::of::<ScriptState>(), TypeId::of::<IsResource>(), TypeId::of::<ObservedBy>()];
        let (hidden, schedule) = (hidden.into(), Update.intern());
        Self { folder, reloads: true, configure, saving, hidden, read_only, targets, schedule }
    }
}

impl ScriptPlugin {
    /// Finds modules in a folder, and reloads them when their files change.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..Self::default() }
    }

    /// Neither watches the folder nor keeps what a reload needs, as suits a game that has shipped.
    pub fn without_reload(self) -> Self {
        Self { reloads: false, ..self }
    }

    /// Runs scripts in this schedule, such as `FixedUpdate`, in place of `Update`.
    pub fn in_schedule(self, schedule: impl ScheduleLabel) -> Self {
        Self { schedule: schedule.intern(), ..self }
    }

    /// Sets options of the `Env`, such as its limits or its error handler.
    pub fn env(
        mut self,
        configure: impl Fn(EnvBuilder) -> EnvBuilder + Send + Sync + 'static,
    ) -> Self {
        self.configure.push(Arc::new(configure));
        self
    }

    /// Adds a module's field or local to each save: see [`Saving::data`].
    pub fn save_data(self, module: impl Into<String>, name: impl Into<String>) -> Self {
        Self { saving: self.saving.data(module, name), ..self }
    }

    /// Keeps a component, resource or event from scripts.
    pub fn hide<T: Reflect>(mut self) -> Self {
        self.hidden.insert(TypeId::of::<T>());
        self
    }

    /// Lets scripts read a component or resource, but not change, insert or remove it.
    pub fn read_only<T: Component + Reflect>(mut self) -> Self {
        self.read_only.insert(TypeId::of::<T>());
        self
    }

    /// Lets scripts listen on the entity that an event's `#[event_target]` names, which reflection
    /// does not show.
    pub fn event_target<E: EntityEvent + Reflect>(mut self) -> Self {
        self.targets.insert(TypeId::of::<E>(), |it| it.try_downcast_ref().map(E::event_target));
        self
    }
}

impl Plugin for ScriptPlugin {
    fn build(&self, app: &mut App) {
        app.insert_resource(Options(self.clone()))
            .init_resource::<Queue>()
            .register_type::<Script>()
            .register_type::<ScriptState>()
            .add_systems(self.schedule, run_frame.in_set(ScriptSystems))
            .add_systems(Last, end_scripts.run_if(on_message::<AppExit>));
    }
}
