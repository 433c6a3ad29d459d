//! What scripts see: the class `Entity`, and the global `World`.

use std::any::TypeId;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;
use bevy_reflect::TypeRegistration;
use lua_bridge::__stores::{StoredClass, add_native, from_lua};
use lua_bridge::glam::*;
use lua_bridge::{
    Error, ErrorKind, FromLua, FunctionDef, IntoLua, Key, Lua, Obj, Result, Shape, Spawn, Type,
    TypeDef, Value, Variadic,
};

use crate::components::{Column, insert};
use crate::entities::{self, Entities, WORLD_ID, entity_of, exists, object_of};
use crate::events::EventType;
use crate::plugin::options_of;
use crate::queue::Script;
use crate::runner::{at_once, usage};
use crate::waits::{Waits, wait};

static UPDATE: Key = Key::new("Update");

/// The members that the two classes have of their own. A type of such a name goes by its full path.
const RESERVED: [&str; 14] = [
    "Despawn",
    "Update",
    "Query",
    "Spawn",
    "Trigger",
    "Wait",
    "Initialize",
    "Deinitialize",
    "IsValid",
    "IsA",
    "GetClass",
    "Object",
    "Super",
    "Overridden",
];

/// The registry's components, resources and events, as far as scripts have been shown them.
pub(crate) struct Classes {
    pub world: Obj,
    stored: Rc<[StoredClass<World>; 2]>,
    seen: HashSet<TypeId>,
    components: HashMap<String, Column>,
    events: HashMap<String, Rc<EventType>>,
    pub events_by_type: HashMap<TypeId, Rc<EventType>>,
    names: HashSet<String>,
}

/// An entity, as a parameter or result.
struct Scripted(Entity);

impl FromLua for Scripted {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        let object = Obj::from_lua(value, lua)?;
        entity_of(lua, object).map(Self)
    }

    fn accepts() -> Shape {
        Shape::Named("Entity".into())
    }
}

impl IntoLua for Scripted {
    fn into_lua(self, lua: &mut Lua) -> Result<Value> {
        object_of(lua, self.0)?.into_lua(lua)
    }

    fn produces() -> Shape {
        Self::accepts()
    }
}

/// Defines both classes, with none of the registry's types yet.
pub(crate) fn define(lua: &mut Lua) -> Result<()> {
    let stored = [StoredClass::new("Entity", exists), StoredClass::new("World", |_, _| true)];
    let update =
        FunctionDef::method("Update", |lua: &mut Lua, this: Obj, dt: f64| update(lua, this, dt))
            .param_names(["dt"])
            .overridable(|_: Obj, _: f64| {})
            .with_doc("Runs in each frame, with the seconds since the last.");
    let despawn =
        FunctionDef::method("Despawn", despawn).with_doc("Despawns it now, with its children.");
    let entity = lua.define(stored[0].definition().function(update).function(despawn))?;
    let functions = [
        FunctionDef::method("Query", query).param_names(["components"]).with_doc(
            "The entities that have all these components, and none whose name follows a `!`.",
        ),
        FunctionDef::method("Spawn", spawn)
            .param_names(["components"])
            .with_doc("Spawns an entity with components by name. `Script` names its module."),
        FunctionDef::method("Trigger", trigger)
            .param_names(["event", "fields"])
            .with_doc("Runs Bevy's observers of an event, and then its listeners."),
        FunctionDef::method("Wait", |lua: &mut Lua, _: Obj, seconds: Duration| wait(lua, seconds))
            .param_names(["seconds"])
            .with_doc("Suspends the calling task, for at least a frame."),
    ];
    let class =
        lua.define(functions.into_iter().fold(stored[1].definition(), TypeDef::function))?;
    let world = lua.expose_as(class, 0, Spawn::new().unbound())?;
    lua.set_save_id(world, WORLD_ID)?;
    lua.set_global("World", world)?;
    let (seen, components, events, events_by_type) = Default::default();
    let (stored, names) = (Rc::new(stored), RESERVED.map(String::from).into());
    lua.set_data(Classes { world, stored, seen, components, events, events_by_type, names });
    let entities = Entities::new(lua, entity)?;
    lua.set_data(entities);
    lua.set_data(Waits::default());
    add_natives(lua)
}

/// The types that scripts see in a better form than reflection would give them.
fn add_natives(lua: &Lua) -> Result<()> {
    macro_rules! own {
        ($($ty:ty),*) => { $(add_native::<$ty>(lua, Type::of::<$ty>())?;)* };
    }
    own!(Duration, Vec2, Vec3, Vec3A, Vec4, DVec2, DVec3, DVec4, Quat, DQuat);
    own!(IVec2, IVec3, IVec4, UVec2, UVec3, UVec4);
    let entity = Type::converted(
        Scripted::accepts(),
        None,
        entities::field_from_lua,
        entities::field_into_lua,
    );
    add_native::<Entity>(lua, entity)?;
    add_native::<Name>(lua, as_text(Name::new, Name::as_str))?;
    add_native::<Script>(lua, as_text(Script::new, Script::module))
}

fn as_text<T: Clone + 'static>(new: fn(String) -> T, text: fn(&T) -> &str) -> Type {
    let read = move |value, lua: &mut Lua| String::from_lua(value, lua).map(new);
    Type::converted(Shape::String, None, read, move |it, lua| text(&it).into_lua(lua))
}

/// Gives the classes a member for each component, resource and event that is new in the registry.
pub(crate) fn add_new_types(lua: &mut Lua) -> Result<()> {
    let types = lua.data::<World>()?.resource::<AppTypeRegistry>().clone();
    let (types, seen) = (types.read(), &mut lua.data_mut::<Classes>()?.seen);
    if types.iter().size_hint().0 == seen.len() {
        return Ok(());
    }
    let mut new = BTreeMap::new();
    for it in types.iter().filter(|it| seen.insert(it.type_id())) {
        let ty = it.type_info().ty();
        // `Time<()>` is what Rust calls `Time`.
        let short = ty.short_path().trim_end_matches("<()>");
        let name = if types.is_ambiguous(ty.short_path()) { ty.path() } else { short };
        new.insert(ty.path(), (name, it.clone()));
    }
    drop(types);
    let mut extensions = ["Entity", "World"].map(TypeDef::extension);
    let hidden = &options_of(lua)?.hidden;
    new.retain(|_, it| !hidden.contains(&it.1.type_id()));
    for (name, registration) in new.into_values() {
        extensions = add_type(lua, name, &registration, extensions)?;
    }
    extensions.into_iter().try_for_each(|it| lua.define(it).map(drop))
}

fn add_type(
    lua: &mut Lua,
    name: &str,
    registration: &TypeRegistration,
    [mut entity, mut world]: [TypeDef; 2],
) -> Result<[TypeDef; 2]> {
    let path = registration.type_info().type_path();
    let free_name = |lua: &Lua| {
        Ok::<_, Error>(if lua.data::<Classes>()?.names.contains(name) { path } else { name })
    };
    let is_read_only = options_of(lua)?.read_only.contains(&registration.type_id());
    if let Some(column) = Column::new(lua.data_mut()?, registration, is_read_only) {
        let (name, stored) = (free_name(lua)?, lua.data::<Classes>()?.stored.clone());
        let class = &stored[usize::from(column.is_resource)];
        let property = class.property(lua, name, column.info, column.clone())?;
        let classes = lua.data_mut::<Classes>()?;
        classes.names.insert(name.into());
        if column.is_resource {
            world = world.property(property);
        } else {
            entity = entity.property(property);
            classes.components.extend([name, path].map(|it| (it.into(), column.clone())));
        }
    }
    let name = free_name(lua)?;
    // A type that is both a component and an event may have used up both its names.
    let name =
        if lua.data::<Classes>()?.names.contains(name) { &format!("On {path}") } else { name };
    if let Some(event) = EventType::observe(lua, name, registration)?.map(Rc::new) {
        world = world.property(event.delegate());
        entity = event
            .has_target()
            .then(|| event.delegate())
            .into_iter()
            .fold(entity, TypeDef::property);
        let classes = lua.data_mut::<Classes>()?;
        classes.names.insert(name.into());
        classes.events.extend([name, path].map(|it| (it.into(), event.clone())));
        classes.events_by_type.insert(registration.type_id(), event);
    }
    Ok([entity, world])
}

#[inline]
pub(crate) fn update(lua: &mut Lua, entity: Obj, dt: f64) -> Result<()> {
    lua.dispatch(entity, &UPDATE, (dt,), |_, _| Ok(()))
}

fn unknown(what: &str, name: &str) -> Error {
    let advice = format!("its type must be registered, with #[reflect({what})]");
    Error::new(
        ErrorKind::Unknown,
        format!("unknown {} '{name:.80}': {advice}", what.to_lowercase()),
    )
}

fn component(lua: &Lua, name: &str) -> Result<Column> {
    lua.data::<Classes>()?.components.get(name).cloned().ok_or_else(|| unknown("Component", name))
}

fn query(lua: &mut Lua, _: Obj, names: Variadic<String>) -> Result<Vec<Scripted>> {
    let mut filters = Vec::new();
    for name in names.iter() {
        let excluded = name.strip_prefix('!');
        filters.push((component(lua, excluded.unwrap_or(name))?.id(), excluded.is_none()));
    }
    if !filters.iter().any(|it| it.1) {
        return Err(usage("name a component that the entities have"));
    }
    let world = lua.data_mut::<World>()?;
    let mut query = QueryBuilder::<Entity>::new(world);
    for (id, is_wanted) in filters {
        _ = if is_wanted { query.with_id(id) } else { query.without_id(id) };
    }
    let mut entities: Vec<_> = query.build().iter(world).collect();
    entities.sort_unstable_by_key(|it| it.index());
    let mut found = Vec::new();
    for entity in entities {
        found.push((object_of(lua, entity).map(|it| lua.save_id_of(it))?, entity));
    }
    found.sort_unstable_by_key(|it| it.0);
    Ok(found.into_iter().map(|it| Scripted(it.1)).collect())
}

fn spawn(lua: &mut Lua, _: Obj, given: Option<BTreeMap<String, Value>>) -> Result<Scripted> {
    let (mut columns, mut values) = (Vec::new(), Vec::new());
    for (name, value) in given.unwrap_or_default() {
        let column = component(lua, &name)?;
        values.push(from_lua(lua, column.info, &value).map_err(|it| it.in_field(name))?);
        columns.push(column);
    }
    let bundle = columns.iter().zip(values).collect();
    at_once(lua, |lua| insert(lua.data_mut()?, None, bundle)).map(Scripted)
}

fn despawn(lua: &mut Lua, Scripted(entity): Scripted) -> Result<()> {
    if lua.data::<World>()?.get::<IsResource>(entity).is_some() {
        return Err(usage("this entity holds a resource"));
    }
    at_once(lua, |lua| {
        // Its `Deinitialize` runs first, and so still finds its components.
        object_of(lua, entity).and_then(|object| entities::release(lua, entity, object))?;
        _ = lua.data_mut::<World>()?.try_despawn(entity);
        Ok(())
    })
}

fn trigger(lua: &mut Lua, _: Obj, name: String, fields: Value) -> Result<()> {
    let event = lua.data::<Classes>()?.events.get(&name).cloned();
    let fields = if matches!(fields, Value::Nil) { lua.create_table()?.into() } else { fields };
    let event = event.ok_or_else(|| unknown("Event", &name))?;
    at_once(lua, |lua| event.trigger(lua, &fields).map_err(|it| it.context(name)))
}
