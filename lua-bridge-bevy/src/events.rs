//! Bevy's events as delegates of `World` and of entities.

use bevy_ecs::prelude::*;
use bevy_ecs::reflect::ReflectEvent;
use bevy_reflect::{PartialReflect, ReflectFromReflect, ReflectRef, TypeInfo, TypeRegistration};
use lua_bridge::__stores::{from_lua, into_lua, shape_of};
use lua_bridge::{
    Error, ErrorKind, Key, Lua, Mode, Obj, ParamDef, PropertyDef, Result, Signature, Type, Value,
};

use crate::components::{can_be_made, cannot_make};
use crate::entities::known_object;
use crate::queue::{Change, enqueue};

/// One type of event.
pub(crate) struct EventType {
    info: &'static TypeInfo,
    name: Key,
    reflect: ReflectEvent,
    can_be_made: bool,
    signature: Signature,
    /// The field that names the event's entity. Reflection does not say, so this goes by Bevy's
    /// default: the field `entity`, or the only one of a tuple struct.
    target: Option<usize>,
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
        let target = match info {
            TypeInfo::Struct(it) => it
                .index_of("entity")
                .filter(|&n| it.field_at(n).is_some_and(|it| it.is::<Entity>())),
            TypeInfo::TupleStruct(it) => {
                Some(0).filter(|_| it.field_len() == 1 && it.iter().all(|it| it.is::<Entity>()))
            }
            _ => None,
        };
        let signature = Signature::new([ParamDef::new("event", ty, Mode::In)])?;
        let (name, can_be_made) = (name.to_owned().into(), can_be_made(registration));
        Ok(Some(Self { info, name, reflect, can_be_made, signature, target }))
    }

    pub fn has_target(&self) -> bool {
        self.target.is_some()
    }

    pub fn delegate(&self) -> PropertyDef {
        PropertyDef::dynamic_multicast(self.name.as_str(), &self.signature)
    }

    pub fn trigger(&self, lua: &mut Lua, fields: &Value) -> Result<()> {
        if !self.can_be_made {
            return Err(cannot_make(self.info));
        }
        let event = from_lua(lua, self.info, fields)?;
        let world = lua.data_mut::<World>()?;
        let types = world.resource::<AppTypeRegistry>().clone();
        self.reflect.trigger(world, &*event, &types.read());
        Ok(())
    }

    /// Calls the listeners on the `World` object, and then those on the event's entity.
    pub fn deliver(
        &self,
        lua: &mut Lua,
        world: Obj,
        event: Option<Box<dyn PartialReflect>>,
    ) -> Result<()> {
        let field = self.target.zip(event.as_deref()).and_then(|(n, it)| match it.reflect_ref() {
            ReflectRef::Struct(it) => it.field_at(n),
            ReflectRef::TupleStruct(it) => it.field(n),
            _ => None,
        });
        let entity = field.and_then(|it| it.try_downcast_ref::<Entity>());
        let target = entity.map(|&it| known_object(lua, it)).transpose()?.flatten();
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
        audience.into_iter().try_for_each(|object| match lua.is_alive(object) {
            true => self.signature.with_buffer(|params| {
                params.set(0, Delivered(event.clone()))?;
                lua.broadcast_params(object, &self.name, params)
            }),
            false => Ok(()),
        })
    }
}
