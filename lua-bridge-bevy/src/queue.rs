//! The `Script` component, and what has happened in the world since scripts last ran.
//!
//! Hooks and observers run on any thread, and in the middle of a change. So they only queue.

use std::any::TypeId;
use std::collections::VecDeque;

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use bevy_reflect::{PartialReflect, Reflect};
use lua_bridge::Lua;

/// Binds an entity to a Lua module, until it is replaced or removed or the entity despawns.
#[derive(Component, Reflect, Clone, Debug, PartialEq, Eq)]
#[component(immutable, on_insert = script_inserted, on_discard = script_discarded)]
#[reflect(Component, Clone, Debug, PartialEq)]
pub struct Script {
    module: String,
}

impl Script {
    /// Names the module as `require` would.
    pub fn new(module: impl Into<String>) -> Self {
        Self { module: module.into() }
    }

    /// The module's name.
    pub fn module(&self) -> &str {
        &self.module
    }
}

pub(crate) enum Change {
    Inserted(Entity),
    Discarded(Entity),
    /// An event of this type, unless it could not be copied.
    Event(TypeId, Option<Box<dyn PartialReflect>>),
}

#[derive(Resource, Default)]
pub(crate) struct Queue {
    pub changes: VecDeque<Change>,
    /// The entities that are still to be bound. A script that is replaced before then never starts.
    unbound: EntityHashSet,
    /// Those that are still to be unbound.
    leaving: EntityHashSet,
}

impl Queue {
    pub fn push(&mut self, change: Change) {
        match change {
            Change::Inserted(entity) if !self.unbound.insert(entity) => {}
            Change::Discarded(entity) if self.unbound.remove(&entity) => {}
            Change::Discarded(entity) if !self.leaving.insert(entity) => {}
            _ => self.changes.push_back(change),
        }
    }

    pub fn pop(&mut self) -> Option<Change> {
        loop {
            match self.changes.pop_front()? {
                Change::Inserted(entity) if !self.unbound.contains(&entity) => {}
                // The old script's end may be among the changes that are set aside.
                Change::Inserted(entity) if self.leaving.remove(&entity) => {
                    self.changes.push_front(Change::Inserted(entity));
                    return Some(Change::Discarded(entity));
                }
                Change::Inserted(entity) => {
                    self.unbound.remove(&entity);
                    return Some(Change::Inserted(entity));
                }
                Change::Discarded(entity) if !self.leaving.remove(&entity) => {}
                change => return Some(change),
            }
        }
    }
}

pub(crate) fn queue_of(lua: &mut Lua) -> lua_bridge::Result<&mut Queue> {
    Ok(lua.data_mut::<World>()?.get_resource_or_init::<Queue>().into_inner())
}

pub(crate) fn enqueue(mut world: DeferredWorld, change: Change) {
    // A scene's own world has no plugin.
    if let Some(mut queue) = world.get_resource_mut::<Queue>() {
        queue.push(change);
    }
}

fn script_inserted(world: DeferredWorld, context: HookContext) {
    enqueue(world, Change::Inserted(context.entity));
}

fn script_discarded(world: DeferredWorld, context: HookContext) {
    enqueue(world, Change::Discarded(context.entity));
}
