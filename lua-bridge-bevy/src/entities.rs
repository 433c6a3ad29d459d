//! The objects that stand for entities.

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::*;
use lua_bridge::{
    Error, ErrorKind, FromLua, HostType, IntoLua, Lua, Obj, Result, Spawn, Table, Value,
};

use crate::queue::Script;
use crate::runner::{report, usage};

/// The `World` object has this save id, and entities have those after it.
pub(crate) const WORLD_ID: u64 = 0;

/// Bevy walks a hierarchy by recursion, so a much deeper one would overflow the stack.
const MAX_LEVELS: usize = 100;

pub(crate) struct Entities {
    class: HostType,
    /// Those that scripts have met, in that order. A save keeps the order, unlike Bevy's own.
    pub known: Vec<(Entity, Obj)>,
    pub last_id: u64,
    /// Those whose module failed to load or initialise.
    pub failed: EntityHashSet,
    /// Pairs each released object with its entity's bits, both ways, while scripts still hold it.
    gone: Table,
}

impl Entities {
    pub fn new(lua: &mut Lua, class: HostType) -> Result<Self> {
        let (gone, weak) = (lua.create_table()?, lua.create_table()?);
        weak.set(lua, "__mode", "kv")?;
        gone.set_metatable(lua, Some(&weak))?;
        Ok(Self { class, known: Vec::new(), last_id: WORLD_ID, failed: EntityHashSet::new(), gone })
    }
}

#[inline]
pub(crate) fn exists(world: &World, bits: u64) -> bool {
    Entity::try_from_bits(bits).is_some_and(|entity| world.entities().contains_spawned(entity))
}

pub(crate) fn released() -> Error {
    Error::new(ErrorKind::Released, "this Entity was released")
}

/// The object by which scripts know an entity, for use inside
/// [`with_scripts`](crate::with_scripts). That of an entity that has despawned is "released".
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

/// An entity as a field of a component. One that has despawned keeps its released object, so that
/// `==` still finds it.
pub(crate) fn field_into_lua(entity: Entity, lua: &mut Lua) -> Result<Value> {
    if !exists(lua.data()?, entity.to_bits()) {
        let gone = lua.data::<Entities>()?.gone.clone();
        if let Some(released) = gone.get::<Option<Value>>(lua, entity.to_bits().cast_signed())? {
            return Ok(released);
        }
    }
    object_of(lua, entity)?.into_lua(lua)
}

/// As in Rust, a field may hold an entity that has despawned. A script could not otherwise take one
/// out of a set, or move it within a list.
pub(crate) fn field_from_lua(value: Value, lua: &mut Lua) -> Result<Entity> {
    let object = Obj::from_lua(value.clone(), lua);
    match object.as_ref().map_err(Error::clone).and_then(|&it| entity_of(lua, it)) {
        Err(error) if error.kind() == ErrorKind::Released => {
            let gone = lua.data::<Entities>()?.gone.clone();
            let bits = gone.get::<Option<i64>>(lua, value)?.map(i64::cast_unsigned);
            let bits = bits.or_else(|| lua.id_of(object.ok()?).ok()?);
            Ok(bits.and_then(Entity::try_from_bits).unwrap_or(Entity::PLACEHOLDER))
        }
        outcome => outcome,
    }
}

/// Ends an entity's object, after its `Deinitialize`.
pub(crate) fn release(lua: &mut Lua, entity: Entity, object: Obj) -> Result<()> {
    let (gone, bits) = (lua.data::<Entities>()?.gone.clone(), entity.to_bits().cast_signed());
    let noted = object.into_lua(lua).and_then(|value| {
        gone.set(lua, bits, value.clone())?;
        gone.set(lua, value, bits)
    });
    // At the memory limit, the entity must still despawn.
    report(lua, noted);
    lua.destroy(object)
}

/// Refuses a parent that Bevy would drop, or with which its walks would not end.
pub(crate) fn check_parent(world: &World, child: Option<Entity>, parent: Entity) -> Result<()> {
    if !exists(world, parent.to_bits()) {
        return Err(released().context("the parent"));
    }
    let above = std::iter::successors(Some(parent), |&it| Some(world.get::<ChildOf>(it)?.0));
    let above: Vec<_> = above.take(MAX_LEVELS).collect();
    if child.is_some_and(|it| above.contains(&it)) {
        return Err(usage("an entity cannot be its own ancestor"));
    }
    let children_of = |level: &Vec<Entity>| {
        let children = level.iter().filter_map(|&it| world.get::<Children>(it));
        Some(Vec::from_iter(children.flatten().copied())).filter(|it| !it.is_empty())
    };
    let below = std::iter::successors(Some(Vec::from_iter(child)), children_of);
    match above.len() + below.take(MAX_LEVELS).count() {
        ..=MAX_LEVELS => Ok(()),
        _ => Err(usage(format!("a hierarchy may have at most {MAX_LEVELS} levels"))),
    }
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
        Some(object) => release(lua, entity, object),
    }
}

/// Ends the objects of the entities that have despawned.
pub(crate) fn sweep(lua: &mut Lua) -> Result<()> {
    let mut known = std::mem::take(&mut lua.data_mut::<Entities>()?.known);
    let world = lua.data::<World>()?;
    let is_gone = |it: &mut (Entity, Obj)| !exists(world, it.0.to_bits()) || !lua.is_alive(it.1);
    let gone: Vec<_> = known.extract_if(.., is_gone).collect();
    lua.data_mut::<Entities>()?.known = known;
    gone.into_iter().try_for_each(
        |(entity, it)| if lua.is_alive(it) { release(lua, entity, it) } else { Ok(()) },
    )
}
