//! The objects that stand for entities.

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::*;
use lua_bridge::{Error, ErrorKind, HostType, Lua, Obj, Result, Spawn};

use crate::queue::Script;

/// The `World` object has this save id, and entities have those after it.
pub(crate) const WORLD_ID: u64 = 0;

pub(crate) struct Entities {
    class: HostType,
    /// Those that scripts have met, in that order. A save keeps the order, unlike Bevy's own.
    pub known: Vec<(Entity, Obj)>,
    pub last_id: u64,
    /// Those whose module failed to load or initialise.
    pub failed: EntityHashSet,
}

impl Entities {
    pub fn new(class: HostType) -> Self {
        Self { class, known: Vec::new(), last_id: WORLD_ID, failed: EntityHashSet::new() }
    }
}

#[inline]
pub(crate) fn exists(world: &World, bits: u64) -> bool {
    Entity::try_from_bits(bits).is_some_and(|entity| world.entities().contains_spawned(entity))
}

pub(crate) fn released() -> Error {
    Error::new(ErrorKind::Released, "this Entity was released")
}

/// The object by which scripts know an entity, for use inside [`with_scripts`](crate::with_scripts).
/// That of an entity that has despawned is "released".
pub fn object_of(lua: &mut Lua, entity: Entity) -> Result<Obj> {
    let class = lua.data::<Entities>()?.class;
    if let Some(known) = lua.find_by_id(class, entity.to_bits())? {
        return Ok(known);
    }
    let object = lua.expose_as(class, entity.to_bits(), Spawn::new().unbound())?;
    lua.data_mut::<Entities>()?.known.push((entity, object));
    give_new_id(lua, object).map(|()| object)
}

pub(crate) fn give_new_id(lua: &mut Lua, object: Obj) -> Result<()> {
    loop {
        // A forged save may have taken the last id.
        let entities = lua.data_mut::<Entities>()?;
        entities.last_id = entities.last_id.wrapping_add(1);
        let id = entities.last_id;
        if lua.find_by_save_id(id).is_none() {
            return lua.set_save_id(object, id);
        }
    }
}

/// The object of an entity that scripts have met.
pub(crate) fn known_object(lua: &Lua, entity: Entity) -> Result<Option<Obj>> {
    lua.find_by_id(lua.data::<Entities>()?.class, entity.to_bits())
}

/// The live entity that an object stands for.
pub(crate) fn entity_of(lua: &Lua, object: Obj) -> Result<Entity> {
    let class = lua.class_of(object)?;
    if class != lua.data::<Entities>()?.class {
        return Err(Error::expected("Entity", lua.type_def(class)?.name()));
    }
    let world = lua.data::<World>()?;
    lua.id_of(object)?
        .filter(|&bits| exists(world, bits))
        .map(Entity::from_bits)
        .ok_or_else(released)
}

/// Binds an entity to the module of its `Script`, if it still has one and is not bound.
pub(crate) fn bind(lua: &mut Lua, entity: Entity) -> Result<()> {
    let Some(script) = lua.data::<World>()?.get::<Script>(entity).cloned() else { return Ok(()) };
    let object = object_of(lua, entity)?;
    if lua.module_of(object)?.is_none()
        && let Err(error) = lua.bind(object, script.module(), None::<bool>)
    {
        lua.data_mut::<Entities>()?.failed.insert(entity);
        return Err(error.context(format_args!("entity {entity}")));
    }
    Ok(())
}

/// Ends an entity's script, with the tasks and listeners that it owns.
pub(crate) fn unbind(lua: &mut Lua, entity: Entity) -> Result<()> {
    lua.data_mut::<Entities>()?.failed.remove(&entity);
    match known_object(lua, entity)? {
        None => Ok(()),
        Some(object) if exists(lua.data()?, entity.to_bits()) => {
            lua_bridge::__stores::retire(lua, object)
        }
        Some(object) => lua.destroy(object),
    }
}

/// Ends the objects of the entities that have despawned.
pub(crate) fn sweep(lua: &mut Lua) -> Result<()> {
    let mut known = std::mem::take(&mut lua.data_mut::<Entities>()?.known);
    let world = lua.data::<World>()?;
    let is_gone = |it: &mut (Entity, Obj)| !exists(world, it.0.to_bits()) || !lua.is_alive(it.1);
    let gone: Vec<_> = known.extract_if(.., is_gone).collect();
    lua.data_mut::<Entities>()?.known = known;
    gone.into_iter().try_for_each(|(_, it)| if lua.is_alive(it) { lua.destroy(it) } else { Ok(()) })
}
