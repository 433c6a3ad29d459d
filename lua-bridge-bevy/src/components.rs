//! Reads and writes the components and resources that the registry knows.
#![allow(unsafe_code)]

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::reflect::{ReflectFromWorld, ReflectResource};
use bevy_ecs::world::WorldId;
use bevy_reflect::std_traits::ReflectDefault;
use bevy_reflect::{
    PartialReflect, ReflectFromPtr, ReflectFromReflect, TypeInfo, TypeRegistration,
};
use lua_bridge::__stores::Store;
use lua_bridge::{Error, ErrorKind, Lua, Result};

use crate::entities::released;
use crate::runner::settle;

/// One type of component or resource, in one world.
#[derive(Clone)]
pub(crate) struct Column {
    pub info: &'static TypeInfo,
    pub id: ComponentId,
    pub is_resource: bool,
    is_mutable: bool,
    can_be_made: bool,
    world: WorldId,
    reflect: ReflectComponent,
    from_ptr: ReflectFromPtr,
}

/// Whether Bevy can take a reflected value of a type. It panics otherwise.
pub(crate) fn can_be_made(it: &TypeRegistration) -> bool {
    it.contains::<ReflectFromReflect>()
        || it.contains::<ReflectDefault>()
        || it.contains::<ReflectFromWorld>()
}

pub(crate) fn cannot_make(info: &TypeInfo) -> Error {
    let name = info.ty().short_path();
    Error::new(
        ErrorKind::Usage,
        format!("Bevy cannot make a {name}: it needs FromReflect or Default"),
    )
}

impl Column {
    /// `None` unless the type reflects `Component` or `Resource`.
    pub fn new(world: &mut World, registration: &TypeRegistration) -> Option<Self> {
        let reflect = registration.data::<ReflectComponent>()?.clone();
        let from_ptr = registration.data::<ReflectFromPtr>()?.clone();
        let id = reflect.register_component(world);
        // Safe code can register any type's data, so only this check makes `from_ptr` right.
        let component = world.components().get_info(id);
        let types = [Some(from_ptr.type_id()), Some(registration.type_id())];
        let component = component.filter(|it| types == [it.type_id(); 2])?;
        Some(Self {
            info: registration.type_info(),
            id,
            is_resource: registration.contains::<ReflectResource>(),
            is_mutable: component.mutable(),
            can_be_made: can_be_made(registration),
            world: world.id(),
            reflect,
            from_ptr,
        })
    }

    /// The entity that has the value. In another world, `self.id` would be another type's.
    #[inline]
    fn holder(&self, world: &World, bits: u64) -> Option<Entity> {
        match self.is_resource {
            _ if world.id() != self.world => None,
            true => world.resource_entities().get(self.id),
            false => Entity::try_from_bits(bits),
        }
    }

    pub fn check_can_be_made(&self) -> Result<()> {
        if self.can_be_made { Ok(()) } else { Err(cannot_make(self.info)) }
    }

    /// Inserts the value, so that Bevy's hooks and observers run.
    pub fn insert(
        &self,
        world: &mut World,
        entity: Entity,
        value: &dyn PartialReflect,
    ) -> Result<()> {
        let types = world.resource::<AppTypeRegistry>().clone();
        let mut entity = world.get_entity_mut(entity).map_err(|_| released())?;
        self.reflect.insert(&mut entity, value, &types.read());
        Ok(())
    }
}

// SAFETY: both look-ups only read the world's storage, and stamp a tick. `new` makes a column only
// from the registration of the component's own type, of which a registry has one.
unsafe impl Store<World> for Column {
    fn is_mutable(&self) -> bool {
        self.is_mutable
    }

    #[inline]
    fn get<'w>(&self, world: &'w World, bits: u64) -> Option<&'w dyn PartialReflect> {
        let value = world.get_by_id(self.holder(world, bits)?, self.id)?;
        // SAFETY: `holder` has checked the world, in which `new` found `id` to be of this type.
        Some(unsafe { self.from_ptr.ptr_as_reflect(value) })
    }

    #[inline]
    fn get_mut<'w>(&self, world: &'w mut World, bits: u64) -> Option<&'w mut dyn PartialReflect> {
        let holder = self.holder(world, bits)?;
        // SAFETY: the world is borrowed mutably. `World::get_mut_by_id` does the same, but slower.
        let value =
            unsafe { world.as_unsafe_world_cell().get_entity(holder).ok()?.get_mut_by_id(self.id) }
                .ok()?;
        // SAFETY: `holder` has checked the world, in which `new` found `id` to be of this type.
        Some(unsafe { self.from_ptr.ptr_as_reflect_mut(value.into_inner()) })
    }

    fn set(&self, lua: &mut Lua, bits: u64, value: Option<Box<dyn PartialReflect>>) -> Result<()> {
        let world = lua.data_mut::<World>()?;
        match (self.holder(world, bits), value) {
            (holder, Some(value)) => {
                self.check_can_be_made()?;
                let holder = holder.unwrap_or_else(|| world.spawn_empty().id());
                self.insert(world, holder, &*value)?;
            }
            (Some(holder), None) => {
                self.reflect.remove(&mut world.get_entity_mut(holder).map_err(|_| released())?);
            }
            (None, None) => {}
        }
        settle(lua)
    }
}
