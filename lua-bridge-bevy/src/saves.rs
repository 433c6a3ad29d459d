//! Puts the state of scripts into the world, so that a scene saves it, and takes it out again.

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use lua_bridge::{Error, ErrorKind, LeftOut, Lua, Result};

use crate::entities::{self, Entities, WORLD_ID, give_new_id, object_of};
use crate::plugin::options_of;
use crate::queue::{Change, queue_of};
use crate::runner::{settle, with_scripts};

/// All that scripts have attached to entities, as a component that a scene can hold.
///
/// When a scene brings one into the world, the plugin restores it and despawns its entity.
#[derive(Component, Reflect, Clone, Debug)]
#[reflect(Component, Clone)]
pub struct ScriptState {
    /// The entities that scripts know, which a scene maps to new ones as it loads.
    #[entities]
    entities: Vec<Entity>,
    /// The save id of each.
    ids: Vec<u64>,
    /// The save in hexadecimal, since a scene's text gives each element of a list its own line.
    save: String,
}

/// Marks a [`ScriptState`] that was made in this world. Scenes do not hold it.
#[derive(Component)]
struct JustSaved;

/// What [`save_scripts`] has made.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct SavedScripts {
    /// The entity that has the [`ScriptState`]. It despawns when scripts next run.
    pub entity: Entity,
    /// Each task and listener that is not saved.
    pub left_out: Vec<LeftOut>,
}

/// Spawns an entity with the state of all scripts. Make the scene next, with that entity in it.
///
/// # Errors
/// If a script keeps something that cannot be saved: see [`Lua::save`].
pub fn save_scripts(world: &mut World) -> Result<SavedScripts> {
    with_scripts(world, |lua| save(lua, None))
}

/// Like [`save_scripts`], for a scene that has only these entities. Any other that their scripts
/// refer to comes back "released".
pub fn save_scripts_of(
    world: &mut World,
    entities: impl IntoIterator<Item = Entity>,
) -> Result<SavedScripts> {
    with_scripts(world, |lua| save(lua, Some(entities.into_iter().collect())))
}

/// Restores the scripts of the scenes that have just been written to the world. The plugin does so
/// by itself when scripts next run, but can then only give an error to the error handler.
///
/// # Errors
/// If the state is damaged, or names something that is gone: see [`Lua::restore`]. The scripts of
/// that scene then do not run.
pub fn restore_scripts(world: &mut World) -> Result<()> {
    with_scripts(world, restore_pending)
}

fn save(lua: &mut Lua, only: Option<EntityHashSet>) -> Result<SavedScripts> {
    restore_pending(lua).and_then(|()| settle(lua)).and_then(|()| entities::sweep(lua))?;
    let known = lua.data::<Entities>()?.known.clone();
    let mut saving = options_of(lua)?.saving.clone();
    if let Some(only) = only {
        saving = saving.only(known.iter().filter(|it| only.contains(&it.0)).map(|it| it.1));
    }
    let saved = lua.save(&saving)?;
    // Saving a struct may have met more entities.
    let known = lua.data::<Entities>()?.known.iter();
    let (entities, ids) =
        known.filter_map(|&(entity, it)| Some((entity, lua.save_id_of(it)?))).unzip();
    let state = ScriptState { entities, ids, save: hex::encode(saved.bytes) };
    let entity = lua.data_mut::<World>()?.spawn((state, JustSaved)).id();
    Ok(SavedScripts { entity, left_out: saved.left_out })
}

pub(crate) fn restore_pending(lua: &mut Lua) -> Result<()> {
    let world = lua.data_mut::<World>()?;
    let mut holders = world.query_filtered::<(Entity, Has<JustSaved>), With<ScriptState>>();
    let mut outcome = Ok(());
    for (holder, is_own) in holders.iter(world).collect::<Vec<_>>() {
        let world = lua.data_mut::<World>()?;
        let state = world.get_entity_mut(holder).ok().and_then(|mut it| it.take::<ScriptState>());
        _ = world.try_despawn(holder);
        if let Some(state) = state.filter(|_| !is_own) {
            outcome = outcome.and(restore(lua, &state));
        }
    }
    outcome
}

fn restore(lua: &mut Lua, state: &ScriptState) -> Result<()> {
    // The scene's entities wait to be bound, and `__restored` may run code that settles the queue.
    // What the scene replaces ends first, since its `Deinitialize` may change the module data.
    let queue = queue_of(lua)?;
    let changes = std::iter::from_fn(|| queue.pop());
    let (ended, mut later): (Vec<_>, Vec<_>) =
        changes.partition(|it| matches!(it, Change::Discarded(_)));
    ended.into_iter().for_each(|it| queue.push(it));
    let outcome =
        settle(lua).and_then(|()| entities::sweep(lua)).and_then(|()| restore_objects(lua, state));
    if outcome.is_err() {
        let loaded: EntityHashSet = state.entities.iter().copied().collect();
        later.retain(|it| !matches!(it, Change::Inserted(entity) if loaded.contains(entity)));
    }
    let queue = queue_of(lua)?;
    later.into_iter().for_each(|it| queue.push(it));
    outcome
}

fn restore_objects(lua: &mut Lua, state: &ScriptState) -> Result<()> {
    let damaged =
        |cause| Error::new(ErrorKind::Conversion, format!("the save is damaged: {cause}"));
    let save = hex::decode(&state.save).map_err(|_| damaged("it is not hexadecimal"))?;
    if state.ids.len() != state.entities.len() || state.ids.contains(&WORLD_ID) {
        return Err(damaged("its entities and their ids do not match"));
    }
    let entities = lua.data_mut::<Entities>()?;
    entities.last_id = state.ids.iter().copied().fold(entities.last_id, u64::max);
    for (&entity, &id) in state.entities.iter().zip(&state.ids) {
        if let Some(holder) = lua.find_by_save_id(id) {
            give_new_id(lua, holder)?;
        }
        object_of(lua, entity).and_then(|object| lua.set_save_id(object, id))?;
    }
    let saving = options_of(lua)?.saving.clone();
    lua.restore(&save, &saving)
}
