//! Events and waits.

use bevy_ecs::prelude::*;
use lua_bridge_bevy::ScriptPlugin;

use crate::{Dawn, Game, Hit, Score};

const EAR: (&str, &str) = (
    "Ear",
    "local M = {}
     function M:Initialize() self.Hit:Add(self, 'OnHit'); World.Dawn:Add(self, function() log 'dawn' end) end
     function M:OnHit(hit) log(hit.entity == self and hit.damage) end
     return M",
);

#[test]
fn the_hosts_events_reach_listeners_in_order() {
    let mut game = Game::new(&[EAR]);
    let (a, b) = (game.scripted("Ear"), game.scripted("Ear"));
    game.world().trigger(Hit { entity: a, damage: 3 });
    game.world().trigger(Dawn);
    game.world().trigger(Hit { entity: b, damage: 4 });
    assert_eq!(game.frame(), "3 dawn dawn 4");
    game.world().trigger(Hit { entity: a, damage: 5 });
    game.world().despawn(a);
    game.world().trigger(Dawn);
    assert_eq!((game.frame(), game.take_errors()), ("5 dawn".into(), vec![]));
}

#[test]
fn a_scripts_event_reaches_observers_and_listeners_at_once() {
    let mut game = Game::new(&[EAR]);
    game.world().insert_resource(Score(0));
    game.app.add_observer(|hit: On<Hit>, mut score: ResMut<Score>, mut commands: Commands| {
        score.0 += hit.damage as u32;
        commands.trigger(Dawn);
    });
    game.run(
        "local a = World:Spawn { Script = 'Ear' }
         World.Hit:Add(function() log 'any' end)
         World:Trigger('Hit', { entity = a, damage = 7 })
         log(World.Score[1])
         World:Trigger 'Dawn'",
    );
    assert_eq!(game.frame(), "any 7 dawn 7 dawn");
    game.refuses("World:Trigger('Hit', { damage = 1 })", "Hit: entity: the field is missing");
    game.refuses("World:Trigger 'Dusk'", "unknown event 'Dusk'");
    game.refuses("World.Dawn:Broadcast {}", "World:Trigger");
}

#[test]
fn an_event_that_triggers_itself_overflows_and_is_reported() {
    let mut game = Game::new(&[]);
    game.run("World.Dawn:Add(function() World:Trigger 'Dawn' end)");
    game.world().trigger(Dawn);
    game.frame();
    assert!(game.take_errors()[0].contains("overflow"));
}

#[test]
fn tasks_wait_on_bevys_clock() {
    let sleeper = "return { Initialize = function(self)
        Bridge.Task(self, function() for _, s in ipairs { 0, 0.5, 0.1, 9 } do World:Wait(s) log(s) end end)
    end }";
    let mut game = Game::new(&[("Sleeper", sleeper)]);
    let a = game.scripted("Sleeper");
    assert_eq!([(); 4].map(|()| game.frame()), ["", "0", "", "0.5"]);
    game.world().resource_mut::<bevy_time::Time<bevy_time::Virtual>>().pause();
    assert_eq!(game.frame(), "");
    game.world().resource_mut::<bevy_time::Time<bevy_time::Virtual>>().unpause();
    assert_eq!(game.frame(), "0.1");
    game.world().despawn(a);
    game.frame();
    game.run("assert(Bridge.Stats().tasks == 0)");
    game.refuses("coroutine.wrap(World.Wait)(World, -1)", "seconds");
}

#[test]
fn an_events_target_may_have_any_name_and_its_copy_is_read_only() {
    #[derive(EntityEvent, bevy_reflect::Reflect)]
    #[reflect(Event)]
    struct Heal {
        #[event_target]
        patient: Entity,
        entity: Entity,
    }
    let mut game = Game::with(ScriptPlugin::default().event_target::<Heal>(), &[]);
    game.app.register_type::<Heal>();
    game.run(
        "local a, b = World:Spawn(), World:Spawn()
         a.Heal:Add(function() log 'healer' end)
         b.Heal:Add(function(it) log(select(2, pcall(function() it.patient = a end))) end)
         World:Trigger('Heal', { entity = a, patient = b })",
    );
    let logged = game.frame();
    assert!(logged.contains("read-only") && !logged.contains("healer"), "{logged}");
}
