//! Owns the `Env`, lends it the world, and runs a frame.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::reflect::AppFunctionRegistry;
use bevy_time::Time;
use lua_bridge::{Env, Error, ErrorKind, Lua, Result, ScriptWatcher};

use crate::classes::{self, Classes};
use crate::entities::{self, Entities};
use crate::plugin::Options;
use crate::queue::{Change, Script, queue_of};
use crate::{saves, waits};

/// The `Env` stays on the main thread. It is opened on first use, when the registries are filled.
#[derive(Clone)]
struct Scripts(Rc<RefCell<Env>>);

/// Runs `body` with the plugin's `Env`, to which the world is lent meanwhile.
///
/// Host functions get the world with `lua.data_mut::<World>()`. Call this on the main thread, as in
/// an exclusive system.
///
/// # Errors
/// If the plugin is missing, the `Env` cannot be opened, or a script is running already.
pub fn with_scripts<R>(world: &mut World, body: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
    let scripts = world.get_non_send::<Scripts>().cloned().map_or_else(|| open(world), Ok)?;
    let mut env = scripts.0.try_borrow_mut().map_err(|_| usage("a script is running already"))?;
    env.lend(world, |lua| classes::add_new_types(lua).and_then(|()| body(lua)))
}

pub(crate) fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message.into())
}

fn open(world: &mut World) -> Result<Scripts> {
    let Options(options) =
        world.get_resource().ok_or_else(|| usage("add the ScriptPlugin first"))?;
    let builder = options.folder.iter().fold(Env::builder(), |it, folder| it.script_folder(folder));
    let builder = if options.reloads { builder.hot_reload() } else { builder };
    let mut env = options.configure.iter().fold(builder, |it, configure| configure(it)).build()?;
    if options.reloads && options.folder.is_some() {
        let watcher = env.watch_scripts()?;
        env.set_data(watcher);
    }
    let functions = world.get_resource_or_init::<AppFunctionRegistry>().0.clone();
    env.add_reflected_types(world.resource::<AppTypeRegistry>().0.clone(), functions)?;
    classes::define(&mut env)?;
    let scripts = Scripts(Rc::new(env.into()));
    world.insert_non_send(scripts.clone());
    Ok(scripts)
}

/// Writes annotations from which an editor learns `World`, `Entity`, and each type in the registry:
/// see [`Lua::write_stubs`].
pub fn write_stubs(world: &mut World, folder: impl AsRef<Path>) -> Result<()> {
    let types = world.resource::<AppTypeRegistry>().clone();
    let paths: Vec<_> = types.read().iter().map(|it| it.type_info()).collect();
    with_scripts(world, |lua| {
        paths.into_iter().try_for_each(|info| lua_bridge::__stores::show_in_stubs(lua, info))?;
        lua.write_stubs(&folder)?;
        let namespace = lua_bridge::__stores::stub_prefix(lua);
        let text = format!(
            "---@meta _\n\n--- Bevy's resources and events.\n---@type {namespace}.World\nWorld = nil\n"
        );
        Ok(std::fs::write(folder.as_ref().join("bevy.meta.lua"), text)?)
    })
}

type DisabledScripts = QueryState<Entity, (With<Script>, With<Disabled>)>;

/// A script's error goes to the error handler. This fails only if no script can run.
pub(crate) fn run_frame(
    world: &mut World,
    disabled: &mut DisabledScripts,
) -> bevy_ecs::error::Result {
    let time = world.get_resource::<Time>().ok_or_else(|| usage("scripts need Bevy's TimePlugin"));
    let step = time?.delta();
    let disabled: EntityHashSet = disabled.iter(world).collect();
    Ok(with_scripts(world, |lua| {
        let due = waits::advance(lua, step)?;
        reload(lua)?;
        let restored = saves::restore_pending(lua);
        report(lua, restored);
        settle(lua)?;
        entities::sweep(lua)?;
        let known = lua.data::<Entities>()?.known.iter();
        let active: Vec<_> = known.filter(|it| !disabled.contains(&it.0)).map(|it| it.1).collect();
        for done in due {
            let resumed = done.complete(lua, ());
            report(lua, resumed);
        }
        let dt = step.as_secs_f64();
        let updated = lua.dispatch_each(&active, |lua, it| classes::update(lua, it, dt));
        report(lua, updated);
        settle(lua)
    })?)
}

/// Runs each `Deinitialize` as the app exits, while there still is a world.
pub(crate) fn end_scripts(world: &mut World) -> bevy_ecs::error::Result {
    Ok(with_scripts(world, |lua| {
        for (_, object) in lua.data::<Entities>()?.known.clone() {
            if lua.is_alive(object) {
                let outcome = lua.unbind(object).map(drop);
                report(lua, outcome);
            }
        }
        Ok(())
    })?)
}

pub(crate) fn report(lua: &mut Lua, outcome: Result<()>) {
    outcome.unwrap_or_else(|error| lua.report_error(&error));
}

/// Reloads what has changed, and gives the entities whose module had failed another try.
fn reload(lua: &mut Lua) -> Result<()> {
    let Some(mut watcher) = lua.take_data::<ScriptWatcher>() else { return Ok(()) };
    let outcomes = watcher.__poll(lua);
    lua.set_data(watcher);
    let Some(outcomes) = outcomes else { return Ok(()) };
    outcomes.into_iter().for_each(|(_, outcome)| report(lua, outcome.map(drop)));
    let mut failed = Vec::from_iter(std::mem::take(&mut lua.data_mut::<Entities>()?.failed));
    failed.sort_unstable_by_key(|it| it.index());
    let queue = queue_of(lua)?;
    failed.into_iter().for_each(|entity| queue.push(Change::Inserted(entity)));
    Ok(())
}

/// Makes a change for a script, and settles all that follows from it. What was queued before waits
/// for its turn, or else each `Initialize` that makes a change would start the next inside itself.
pub(crate) fn at_once<R>(lua: &mut Lua, change: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
    let earlier = std::mem::take(&mut queue_of(lua)?.changes);
    let outcome = change(lua).and_then(|it| settle(lua).map(|()| it));
    let changes = &mut queue_of(lua)?.changes;
    let unsettled = std::mem::replace(changes, earlier);
    changes.extend(unsettled);
    outcome
}

/// Binds, unbinds and tells scripts as the queue says, until that is empty.
pub(crate) fn settle(lua: &mut Lua) -> Result<()> {
    loop {
        lua.data_mut::<World>()?.flush();
        let outcome = match queue_of(lua)?.pop() {
            None => return Ok(()),
            Some(Change::Inserted(entity)) => entities::bind(lua, entity),
            Some(Change::Discarded(entity)) => entities::unbind(lua, entity),
            Some(Change::Event(id, event)) => {
                let classes = lua.data::<Classes>()?;
                let (world, ty) = (classes.world, classes.events_by_type.get(&id).cloned());
                ty.map_or(Ok(()), |ty| ty.deliver(lua, world, event))
            }
        };
        // A script that is being stopped would fail all the rest too, so those stay queued.
        lua.check_time()?;
        report(lua, outcome);
    }
}
