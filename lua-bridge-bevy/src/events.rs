//! Bevy's events as delegates of `World` and of entities.

use bevy_ecs::prelude::*;
use bevy_ecs::reflect::ReflectEvent;
use bevy_reflect::{
    PartialReflect, ReflectFromReflect, ReflectRef, TypeInfo, TypeRegistration, TypeRegistry,
};
use lua_bridge::__stores::{from_lua, into_lua, shape_of};
use lua_bridge::{
    Error, ErrorKind, Key, Lua, Mode, Obj, ParamDef, PropertyDef, Result, Signature, Type, Value,
};

use crate::components::cannot_make;
use crate::entities::known_object;
use crate::plugin::options_of;
use crate::queue::{Change, enqueue};

/// One type of event.
pub(crate) struct EventType {
    info: &'static TypeInfo,
    name: Key,
    reflect: ReflectEvent,
    /// Has only this type, since observers may need the app's registry unlocked.
    types: TypeRegistry,
    signature: Signature,
    target: Option<Target>,
}

/// Finds the entity of an event.
pub(crate) type Target = fn(&dyn PartialReflect) -> Option<Entity>;

/// Reflection does not show the target, so this goes by Bevy's default: the field `entity`, or the
/// only one of a tuple struct.
fn default_target(info: &TypeInfo) -> Option<Target> {
    let has_one = match info {
        TypeInfo::Struct(it) => it.field("entity").is_some_and(|it| it.is::<Entity>()),
        TypeInfo::TupleStruct(it) => it.field_len() == 1 && it.iter().all(|it| it.is::<Entity>()),
        _ => false,
    };
    has_one.then_some(|event| match event.reflect_ref() {
        ReflectRef::Struct(it) => it.field("entity")?.try_downcast_ref().copied(),
        ReflectRef::TupleStruct(it) => it.field(0)?.try_downcast_ref().copied(),
        _ => None,
    })
}

/// What a listener gets. A script cannot give one, since `Broadcast` would not reach Bevy.
#[derive(Clone)]
struct Delivered(Value);

impl EventType {
    /// Starts to observe the type, if it reflects `Event`.
    pub fn observe(
        lua: &mut Lua,
        name: &str,
        registration: &TypeRegistration,
    ) -> Result<Option<Self>> {
        let Some(reflect) = registration.data::<ReflectEvent>().cloned() else { return Ok(None) };
        let (info, copier) =
            (registration.type_info(), registration.data::<ReflectFromReflect>().cloned());
        lua.data_mut::<World>()?.spawn(reflect.create_observer(Box::new(move |event, world| {
            let copy = event.reflect_clone().ok().or_else(|| copier.as_ref()?.from_reflect(event));
            enqueue(world, Change::Event(info.type_id(), copy.map(|it| it as _)));
        })));
        let refuse = |_, _: &mut Lua| {
            Err(Error::new(ErrorKind::Usage, "Bevy's events are sent with World:Trigger"))
        };
        let ty = Type::converted(shape_of(lua, info)?, None, refuse, |it: Delivered, _| Ok(it.0));
        let target =
            options_of(lua)?.targets.get(&info.type_id()).copied().or(default_target(info));
        let signature = Signature::new([ParamDef::new("event", ty, Mode::In)])?;
        let (name, mut types) = (name.to_owned().into(), TypeRegistry::empty());
        types.add_registration(registration.clone());
        Ok(Some(Self { info, name, reflect, types, signature, target }))
    }

    pub fn has_target(&self) -> bool {
        self.target.is_some()
    }

    pub fn delegate(&self) -> PropertyDef {
        PropertyDef::dynamic_multicast(self.name.as_str(), &self.signature)
    }

    pub fn trigger(&self, lua: &mut Lua, fields: &Value) -> Result<()> {
        let event = from_lua(lua, self.info, fields)?;
        // Bevy makes a copy, and panics if it cannot.
        let copier = self.types.get_type_data::<ReflectFromReflect>(self.info.type_id());
        copier.and_then(|it| it.from_reflect(&*event)).ok_or_else(|| cannot_make(self.info))?;
        self.reflect.trigger(lua.data_mut()?, &*event, &self.types);
        Ok(())
    }

    /// Calls the listeners on the `World` object, and then those on the event's entity.
    pub fn deliver(
        &self,
        lua: &mut Lua,
        world: Obj,
        event: Option<Box<dyn PartialReflect>>,
    ) -> Result<()> {
        let entity = self.target.zip(event.as_deref()).and_then(|(find, event)| find(event));
        let target = entity.map(|it| known_object(lua, it)).transpose()?.flatten();
        let mut audience = Vec::new();
        for object in [world].into_iter().chain(target) {
            if lua.count_listeners(object, &self.name)? > 0 {
                audience.push(object);
            }
        }
        if audience.is_empty() {
            return Ok(());
        }
        let event = into_lua(lua, event.ok_or_else(|| cannot_make(self.info))?)?;
        // A write to this copy would be lost.
        let event = lua_bridge::native::read_only(lua, event)?;
        audience.into_iter().try_for_each(|object| match lua.is_alive(object) {
            true => self.signature.with_buffer(|params| {
                params.set(0, Delivered(event.clone()))?;
                lua.broadcast_params(object, &self.name, params)
            }),
            false => Ok(()),
        })
    }
}
