//! Reads and writes the components and resources that the registry knows.
#![allow(unsafe_code)]

use std::any::{self, TypeId};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::ptr::OwningPtr;
use bevy_ecs::reflect::ReflectResource;
use bevy_ecs::relationship::RelationshipAccessor;
use bevy_ecs::world::WorldId;
use bevy_reflect::{PartialReflect, ReflectFromPtr, TypeInfo, TypeRegistration};
use lua_bridge::__stores::Store;
use lua_bridge::{Error, Lua, Result};

use crate::entities::{check_parent, released};
use crate::runner::{at_once, usage};

/// One type of component or resource, in one world.
#[derive(Clone)]
pub(crate) struct Column {
    pub info: &'static TypeInfo,
    id: ComponentId,
    type_id: TypeId,
    pub is_resource: bool,
    is_mutable: bool,
    is_read_only: bool,
    world: WorldId,
    from_ptr: ReflectFromPtr,
}

pub(crate) fn cannot_make(info: &TypeInfo) -> Error {
    usage(format!("Bevy cannot make a {}: it needs FromReflect", info.ty().short_path()))
}

impl Column {
    /// `None` unless the type reflects `Component` or `Resource`.
    pub fn new(
        world: &mut World,
        registration: &TypeRegistration,
        is_read_only: bool,
    ) -> Option<Self> {
        let reflect = registration.data::<ReflectComponent>()?;
        let from_ptr = registration.data::<ReflectFromPtr>()?.clone();
        let id = reflect.register_component(world);
        // Safe code can register any type's data, so only this check makes `from_ptr` right.
        let component = world.components().get_info(id);
        let types = [Some(from_ptr.type_id()), Some(registration.type_id())];
        let component = component.filter(|it| types == [it.type_id(); 2])?;
        // Bevy keeps these up by itself, and panics at values that it did not expect.
        let is_read_only = is_read_only
            || registration.type_info().type_path().starts_with("bevy_time::time::Time<")
            || matches!(
                component.relationship_accessor(),
                Some(RelationshipAccessor::RelationshipTarget { .. })
            );
        Some(Self {
            info: registration.type_info(),
            id,
            type_id: registration.type_id(),
            is_resource: registration.contains::<ReflectResource>(),
            is_mutable: component.mutable() && !is_read_only,
            is_read_only,
            world: world.id(),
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

    pub fn id(&self) -> ComponentId {
        self.id
    }

    fn check_can_change(&self, world: &World) -> Result<()> {
        match world.id() == self.world {
            true if !self.is_read_only => Ok(()),
            true => Err(usage(format!("{} is read-only", self.info.ty().short_path()))),
            false => Err(usage("the scripts belong to another world")),
        }
    }
}

/// Inserts values as one bundle, so that Bevy's hooks and observers find them all. With no entity,
/// it spawns one. `ReflectComponent` would copy each, with the registry locked while the hooks run.
pub(crate) fn insert(
    world: &mut World,
    entity: Option<Entity>,
    values: Vec<(&Column, Box<dyn PartialReflect>)>,
) -> Result<Entity> {
    let (mut ids, mut boxes) = (Vec::new(), Vec::new());
    for (column, value) in values {
        column.check_can_change(world)?;
        if ids.contains(&column.id) {
            return Err(usage(format!("{} is given twice", column.info.ty().short_path())));
        }
        let value = value.try_into_reflect().ok().map(|it| it.into_any());
        let value = value.filter(|it| any::Any::type_id(&**it) == column.type_id);
        let value = value.ok_or_else(|| cannot_make(column.info))?;
        if let Some(ChildOf(parent)) = value.downcast_ref() {
            check_parent(world, entity, *parent)?;
        }
        ids.push(column.id);
        boxes.push(value);
    }
    let entity = entity.unwrap_or_else(|| world.spawn_empty().id());
    let mut target = world.get_entity_mut(entity).map_err(|_| released())?;
    // SAFETY: `ManuallyDrop` has the layout of what it wraps.
    let disarm =
        |it| unsafe { Box::from_raw(Box::into_raw(it) as *mut ManuallyDrop<dyn any::Any>) };
    let mut boxes: Vec<_> = boxes.into_iter().map(disarm).collect();
    // SAFETY: each id is of this world, and of its value's type, as checked above. Bevy moves the
    // values out, and the boxes then free only their memory.
    unsafe {
        let values = boxes.iter_mut().map(|it| OwningPtr::new(NonNull::from(&mut **it).cast()));
        target.insert_by_ids(&ids, values);
    }
    Ok(entity)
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
        at_once(lua, |lua| {
            let world = lua.data_mut::<World>()?;
            self.check_can_change(world)?;
            match (self.holder(world, bits), value) {
                (holder, Some(value)) => _ = insert(world, holder, vec![(self, value)])?,
                (Some(holder), None) => {
                    world.get_entity_mut(holder).map_err(|_| released())?.remove_by_id(self.id);
                }
                (None, None) => {}
            }
            Ok(())
        })
    }
}
