//! Edits a valid save, mends its checksum, and restores it.

use lua_bridge::{Bytes, Env, Obj, Saving, Spawn};
use lua_bridge_fixture::Pawn;

use super::input::Input;

const MODULE: &str = "
    local M, count = Class(), 0
    M.state, M.rules = {}, { __gc = type, __mode = 'k' }
    function M:Hear() count = count + 1 end
    function M:__restored() self.OnDamaged:Broadcast(1) end
    return M";

const PLAY: &str = "
    local M = require 'Hero'
    a, b = Bridge.Bind(a, 'Hero'), Bridge.Bind(b, 'Hero')
    local fallen = Host.World.Spawn(Host.Actor, 'Hero')
    Host.World.Destroy(fallen)
    M.state.all = { a, b.Object, 1, -2.5, [Host.Vec3(1)] = Host.Team, [M.Hear] = fallen, { M.state } }
    setmetatable(M.state.all, { __index = M.rules })
    a.task, a.hearing = Bridge.Task(type, 1), b.OnDamaged:Add(a, 'Hear')
    b.OnDamaged:Add(M.state, M.Hear)
    b.CanBeHit:Bind(M.Hear)
    return Bridge.Save(M.state.all)";

fn open() -> Env {
    let builder = Env::builder().sandbox().exports(|_| true).memory_limit(4 << 20);
    let mut env = lua_bridge_fixture::open(builder.on_warn(|_| {})).unwrap();
    env.set_source("Hero", MODULE).unwrap();
    for (name, id) in [("a", 1), ("b", 2)] {
        let pawn = Pawn::from(lua_bridge_fixture::Actor::new(id));
        let pawn: Obj<Pawn> = env.spawn_with(pawn, Spawn::new().unbound()).unwrap();
        env.set_save_id(pawn, id as u64).and_then(|()| env.set_global(name, pawn)).unwrap();
    }
    env
}

/// A save of a value, and one of a game.
fn valid_saves() -> [Vec<u8>; 2] {
    let mut env = open();
    let value: Bytes = env.eval(PLAY).unwrap();
    [value.0, env.save(&everything()).unwrap().bytes]
}

fn everything() -> Saving {
    Saving::new().data("Hero", "state").data("Hero", "count")
}

/// Returns whether the edited save was accepted.
pub fn run(data: &[u8]) -> bool {
    thread_local!(static VALID: [Vec<u8>; 2] = valid_saves());
    let input = &mut Input(data);
    let is_game = input.below(2) == 1;
    let mut save = VALID.with(|it| it[usize::from(is_game)].clone());
    save.truncate(save.len() - 4);
    for _ in 0..=input.mostly(0, &[1, 3, 20]) {
        let at = 6 + (input.below(256) << 8 | input.below(256)) % (save.len() - 5);
        let end = save.len().min(at + input.pick(&[1, 1, 1, 0, 2, 9, 999]));
        let new = match input.below(3) {
            0 => input.bytes(40).to_vec(),
            _ => vec![input.below(20) as u8],
        };
        save.splice(at..end, new);
    }
    save.extend(crc32fast::hash(&save).to_le_bytes());

    let mut env = open();
    let outcome = match is_game {
        true => env.restore(&save, &everything()),
        false => env
            .eval::<lua_bridge::Function>("return function(it) Bridge.Save(Bridge.Restore(it)) end")
            .unwrap()
            .call(&mut env, Bytes(save)),
    };
    if outcome.is_ok() {
        _ = env.save(&everything());
    } else if outcome.as_ref().is_err_and(|it| !it.to_string().contains("is restored")) {
        let unchanged = "local stats = Bridge.Stats()
            assert(stats.instances == 0 and stats.listeners == 0 and not next(require('Hero').state))";
        env.exec(unchanged).unwrap();
    }
    env.collect_garbage().unwrap();
    assert_eq!(env.stack_height(), 0);
    outcome.is_ok()
}
