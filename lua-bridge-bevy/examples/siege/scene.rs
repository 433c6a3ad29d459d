//! Saves and loads the world as any Bevy game would. Two calls add the scripts to that.

use std::any::TypeId;

use bevy_asset::{AssetPath, LoadFromPath, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_world_serialization::DynamicWorldBuilder;
use bevy_world_serialization::serde::WorldDeserializer;
use lua_bridge_bevy::{Script, restore_scripts, save_scripts};
use serde::de::DeserializeSeed;

use crate::Siege;

pub fn save(world: &mut World, file: &str) -> Result {
    let scripts = save_scripts(world)?;
    scripts.left_out.iter().for_each(|it| println!("not saved: {it}"));

    let entities: Vec<_> = world.query_filtered::<Entity, With<Script>>().iter(world).collect();
    let types = world.resource::<AppTypeRegistry>().read();
    let scene = DynamicWorldBuilder::from_world(world, &types)
        .extract_entities(entities.into_iter().chain([scripts.entity]))
        .allow_resource::<Siege>()
        .extract_resources()
        .build();
    Ok(std::fs::write(file, scene.serialize(&types)?)?)
}

pub fn load(world: &mut World, file: &str) -> Result {
    let (text, types) =
        (std::fs::read_to_string(file)?, world.resource::<AppTypeRegistry>().clone());
    let scene = WorldDeserializer { type_registry: &types.read(), load_from_path: &mut NoAssets }
        .deserialize(&mut ron::Deserializer::from_str(&text)?)?;
    scene.write_to_world(world, &mut Default::default())?;
    Ok(restore_scripts(world)?)
}

/// A game with assets gives its `AssetServer` in place of this.
struct NoAssets;

impl LoadFromPath for NoAssets {
    fn load_from_path_erased(&mut self, type_id: TypeId, _: AssetPath<'static>) -> UntypedHandle {
        UntypedHandle::Uuid { type_id, uuid: Default::default() }
    }
}
