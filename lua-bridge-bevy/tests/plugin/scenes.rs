//! The state of scripts in a scene. The example `siege` takes one through a file.

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::*;
use bevy_reflect::GetPath;
use bevy_world_serialization::{DynamicWorld, DynamicWorldBuilder};
use lua_bridge_bevy::{ScriptPlugin, ScriptState, restore_scripts, save_scripts, save_scripts_of};

use crate::{Game, Hit};

const PAL: (&str, &str) = (
    "Pal",
    "local M = { born = 0 }
     function M:Initialize()
       M.born = M.born + 1
       self.name, self.friend, last = 'pal' .. M.born, last, self
       self.kept = { Host.Health { wounds = { 2 } }, Host.Order { Chase = { self } }, Host.Order 'Halt', Host.Vec3(1, 2, 3) }
       self.Hit:Add(self, 'OnHit')
     end
     function M:OnHit() log(self.name .. ' of ' .. M.born) end
     function M:__restored()
       local health, chase, halt, at = table.unpack(self.kept)
       assert(health.wounds[1] == 2 and chase[1] == self and halt:Variant() == 'Halt' and at.z == 3)
       log(self.friend and self.friend:IsValid() and self.friend.name)
     end
     return M",
);

fn game() -> Game {
    Game::with(ScriptPlugin::default().save_data("Pal", "born"), &[PAL])
}

fn scene_of(world: &World, entities: impl IntoIterator<Item = Entity>) -> DynamicWorld {
    let types = world.resource::<AppTypeRegistry>().read();
    DynamicWorldBuilder::from_world(world, &types).extract_entities(entities.into_iter()).build()
}

/// A game of two pals, and its scene.
fn saved() -> (Game, [Entity; 2], DynamicWorld) {
    let mut game = game();
    let pals = [game.scripted("Pal"), game.scripted("Pal")];
    let state = save_scripts(game.world()).unwrap().entity;
    let scene = scene_of(game.world(), pals.into_iter().chain([state]));
    (game, pals, scene)
}

fn load(game: &mut Game, scene: &DynamicWorld) -> EntityHashMap<Entity> {
    let mut map = EntityHashMap::default();
    scene.write_to_world(game.world(), &mut map).unwrap();
    map
}

fn states(game: &mut Game) -> usize {
    game.world().query::<&ScriptState>().iter(game.app.world()).count()
}

#[test]
fn a_scene_restores_itself_on_other_entities_as_often_as_it_is_loaded() {
    let ((mut first, pals, scene), mut game) = (saved(), game());
    assert_eq!((first.frame(), states(&mut first)), ("".into(), 0));
    game.spawn("bystander", ());
    for _ in 0..2 {
        let entity = load(&mut game, &scene)[&pals[1]];
        game.world().trigger(Hit { entity, damage: 1 });
        assert_eq!((game.frame(), states(&mut game)), ("nil pal1 pal2 of 2".into(), 0));
    }
    game.run("assert(Bridge.Stats().instances == 4 and bystander:IsValid())");
}

#[test]
fn a_scene_may_replace_the_entities_that_it_was_made_from() {
    let (mut game, pals, scene) = saved();
    game.run("last.name = 'renamed'");
    let mut map = EntityHashMap::from_iter(pals.map(|it| (it, it)));
    scene.write_to_world(game.world(), &mut map).unwrap();
    game.world().trigger(Hit { entity: pals[1], damage: 1 });
    assert_eq!((game.frame(), game.take_errors()), ("nil pal1 pal2 of 2".into(), vec![]));
}

#[test]
fn an_entity_outside_the_scene_comes_back_released() {
    let (mut first, pals, _) = saved();
    let state = save_scripts_of(first.world(), [pals[1]]).unwrap().entity;
    let (scene, mut game) = (scene_of(first.world(), [pals[1], state]), game());
    load(&mut game, &scene);
    assert_eq!((game.frame(), game.take_errors()), ("false".into(), vec![]));
}

#[test]
fn a_damaged_state_starts_no_script() {
    let ((_, _, scene), mut game) = (saved(), game());
    load(&mut game, &scene);
    let world = game.world();
    let mut state = world.query::<&mut ScriptState>().single_mut(world).unwrap();
    state.path_mut::<String>("save").unwrap().push_str("00");
    assert!(restore_scripts(world).unwrap_err().to_string().contains("damaged"));
    game.frame();
    game.run("assert(Bridge.Stats().instances == 0)");
}
