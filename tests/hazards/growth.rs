//! Work and memory stay in proportion. These tests count; `benches/growth.rs` times.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use lua_bridge::*;

use crate::support::*;

thread_local! {
    /// How often a `Spot` was cloned, hashed or compared.
    static TOUCHES: Cell<usize> = const { Cell::new(0) };
}

fn touch() {
    TOUCHES.set(TOUCHES.get() + 1);
}

/// A key whose `note` does not count, and whose `layer` scripts cannot see.
#[derive(Struct, Default)]
struct Spot {
    x: i64,
    note: String,
    #[lua(skip)]
    layer: i64,
}

impl Clone for Spot {
    fn clone(&self) -> Self {
        touch();
        Self { note: self.note.clone(), ..*self }
    }
}

impl Hash for Spot {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        touch();
        (self.x, self.layer).hash(hasher);
    }
}

impl Ord for Spot {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        touch();
        (self.x, self.layer).cmp(&(other.x, other.layer))
    }
}

impl PartialOrd for Spot {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Spot {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Spot {}

#[derive(Class, Default)]
struct Board {
    hashed: HashMap<Spot, Point>,
    sorted: BTreeMap<Spot, Point>,
    open: HashSet<Spot>,
    units: HashMap<Obj<Actor>, Point>,
}

fn open_board(spots: impl Iterator<Item = (i64, i64)> + Clone) -> Result<Env> {
    let spots = spots.map(|(x, layer)| Spot { x, layer, ..Spot::default() });
    let entries =
        spots.clone().map(|spot| (Point { x: spot.x + spot.layer }, spot)).map(|(a, b)| (b, a));
    let (hashed, sorted) = (entries.clone().collect(), entries.collect());
    let mut env = open()?;
    env.set_global("board", Board { hashed, sorted, open: spots.collect(), ..Board::default() })?;
    Ok(env)
}

#[test]
fn walking_and_draining_touch_each_key_a_few_times() -> Result<()> {
    for script in [
        "local views = {}; for _, view in pairs(board.hashed) do views[#views + 1] = view end",
        "local views = {}; for _, view in pairs(board.sorted) do views[#views + 1] = view end",
        "local s = board.open; while #s > 0 do for k in pairs(s) do s[k] = nil break end end",
        "local s = board.sorted; while #s > 0 do for k in pairs(s) do s[k] = nil break end end",
    ] {
        let touches = |count| -> Result<usize> {
            let mut env = open_board((0..count).map(|x| (x, 0)))?;
            TOUCHES.set(0);
            env.exec(script).map(|()| TOUCHES.get())
        };
        let (few, many) = (touches(100)?, touches(1000)?);
        assert!(few >= 100 && many < 20 * few, "{script}: {few}, then {many}");
    }
    Ok(())
}

#[test]
fn each_entry_has_one_view_whatever_names_its_key() -> Result<()> {
    // Scripts cannot tell these keys apart, so in the sorted map their hashes collide.
    let mut env = open_board((0..5).map(|layer| (1, layer)))?;
    env.exec(
        "for _, map in ipairs { board.hashed, board.sorted } do
           local views = {}
           for key, view in pairs(map) do views[key] = view end
           for key, view in pairs(views) do
             key.note = 'another spelling'
             assert(rawequal(map[key], view))
             local old = view.x
             map[key] = { x = 99 }
             assert(view.x == old and map[key].x == 99 and not rawequal(map[key], view))
           end
         end
         local actor = Host.Actor()
         board.units[actor] = { x = 1 }
         local view = board.units[actor]
         assert(rawequal(view, board.units[actor]))
         board.units[actor] = nil
         assert(view.x == 1)",
    )
}

#[test]
fn a_view_keeps_its_entry_when_the_host_rebuilds_the_map() -> Result<()> {
    let mut env = open_board((0..5).map(|x| (x, 0)))?;
    env.exec("view = board.hashed[{ x = 1 }]")?;
    let board: Obj<Board> = env.global("board")?;
    let map = &mut env.get_mut(board)?.hashed;
    *map = HashMap::from_iter(map.clone());
    env.exec("assert(rawequal(view, board.hashed[{ x = 1 }]))")
}

#[test]
fn a_walk_after_short_ones_gives_each_key_once() -> Result<()> {
    let script = "for _, drained in ipairs { 0, 5 } do
          for _ = 1, 5 do
            for key in pairs(map) do
              if drained > 0 then map[key] = nil end
              break
            end
          end
          local seen, count, len = {}, 0, #map
          for key, value in pairs(map) do
            assert(not seen[key.x])
            seen[key.x], count = true, count + 1
            map[key] = nil
            map[key] = value
            if drained == 0 then map[{ x = key.x + 1000 }] = value end
          end
          assert(count == len)
        end";
    ["open", "sorted"].into_iter().try_for_each(|field| {
        open_board((0..50).map(|x| (x, 0)))?.exec(format!("local map = board.{field}; {script}"))
    })
}

#[test]
fn a_module_is_checked_again_only_when_it_gains_a_field() -> Result<()> {
    struct Gate;
    let (mut env, asked) = (open()?, Rc::new(Cell::new(0)));
    let count = asked.clone();
    env.define(TypeDef::class::<Gate>("Gate").resolver(move |name| {
        count.set(count.get() + 1);
        let secret = || PropertyDef::computed(FunctionDef::method("secret", |_: &Gate| 1), None);
        Ok((name == "secret").then(|| Member::Property(secret())))
    }))?;
    env.exec(
        "Parent = {}; M = Class(Parent); package.loaded.M = M
         for i = 1, 100 do M['f' .. i] = i end",
    )?;
    let bind = |env: &mut Env| env.spawn_with(Gate, Spawn::new().module("M")).map(|_| asked.take());
    assert!(bind(&mut env)? >= 100);
    env.exec("M.f1 = 'another value'; M[M], M[1] = true, true")?;
    assert_eq!(bind(&mut env)?, 0);
    for write in ["M.secret = 1", "M.secret = 1", "rawset(M, 'secret', 1)", "Parent.secret = 1"] {
        env.exec(write)?;
        fails(bind(&mut env), ErrorKind::Usage, "would hide the property");
        env.exec("M.secret, Parent.secret = nil")?;
        bind(&mut env)?;
    }
    Ok(())
}

#[test]
fn an_old_function_keeps_only_the_newest_version_alive() -> Result<()> {
    let mut env = open_with(Env::builder().hot_reload())?.0;
    spawn_as(&mut env, "actor", Spawn::new())?;
    env.exec("versions = setmetatable({}, { __mode = 'k' })")?;
    for version in 1..=50 {
        env.set_source("M", format!("return {{ hear = function() heard = {version} end }}"))?;
        env.reload("M")?;
        env.exec("first = first or require('M').hear; versions[require('M').hear] = true")?;
    }
    env.exec(
        "collectgarbage(); collectgarbage()
         local count = 0
         for _ in pairs(versions) do count = count + 1 end
         assert(count == 2, count)
         actor.on_hit:Add(first); actor.on_hit:Broadcast(1)
         assert(heard == 50)",
    )
}

#[test]
fn each_kept_error_keeps_its_own_value_until_it_is_dropped() -> Result<()> {
    let mut env = open()?;
    let fail = env.load("local value = { ... }; values[value] = true; error(value)")?;
    env.exec("values = setmetatable({}, { __mode = 'k' })")?;
    let mut errors: Vec<_> =
        (0..2000).map(|number| fail.run(&mut env, number).unwrap_err()).collect();
    let kept = errors.swap_remove(1234);
    std::thread::spawn(|| drop(errors)).join().unwrap();
    env.collect_garbage()?;
    env.register("again", move || Err::<(), _>(kept.clone()))?;
    env.exec("assert(select(2, pcall(again))[1] == 1234 and not next(values, (next(values))))")
}

#[test]
fn a_chain_of_weak_keys_lives_and_dies_as_a_whole() -> Result<()> {
    for mode in ["incremental", "generational"] {
        open()?.exec(format!(
            "collectgarbage('{mode}')
             local tables = {{ setmetatable({{}}, {{ __mode = 'k' }}), setmetatable({{}}, {{ __mode = 'k' }}) }}
             local function chain()
               local head = {{}}
               local key = head
               for i = 1, 3000 do
                 local following = {{}}
                 tables[i % 2 + 1][key], key = {{ following }}, following
                 if i % 100 == 0 then Bridge.Task(key, coroutine.yield) end
               end
               return head
             end
             local function count()
               collectgarbage(); collectgarbage()
               local count = 0
               for _, t in ipairs(tables) do for _ in pairs(t) do count = count + 1 end end
               return count + Bridge.Stats().tasks
             end
             local a, b = chain(), chain()
             assert(count() == 6060)
             a = nil
             assert(count() == 3030)
             b = nil
             assert(count() == 0)"
        ))?;
    }
    Ok(())
}

#[derive(Class, Default)]
struct Settings {
    version: i64,
    #[lua(skip)]
    values: HashMap<String, i64>,
}

#[export]
impl Settings {
    #[lua(operator = "index")]
    fn read(&self, name: &str) -> Option<i64> {
        self.values.get(name).copied()
    }

    #[lua(operator = "newindex")]
    fn write(&mut self, name: String, value: i64) {
        self.values.insert(name, value);
    }
}

#[derive(Class, Default)]
struct UserSettings {
    #[lua(base)]
    settings: Settings,
}

#[derive(Struct, Clone, Default)]
struct Pair {
    first: i64,
}

#[export]
impl Pair {
    #[lua(operator = "index")]
    fn at(&self, position: i64) -> i64 {
        self.first * position
    }
}

#[test]
fn index_operators_serve_the_names_that_are_no_members_and_cache_nothing() -> Result<()> {
    let mut env = open()?;
    env.set_global("s", UserSettings::default())?;
    env.set_global("pair", Pair { first: 2 })?;
    env.exec(
        "s.volume, s.version = 7, 2
         assert(s.volume == 7 and s.version == 2 and s.other == nil and s:IsValid())
         fails('Settings.__newindex: argument #2 (value)', function() s.volume = 'loud' end)
         fails('read-only', function() s.IsValid = 1 end)
         assert(pair[3] == 6 and pair.first == 2 and s[1] == nil)
         fails('unknown field', function() return pair.second end)
         fails('unknown field', function() pair[3] = 1 end)
         collectgarbage()",
    )?;
    let before = env.used_memory();
    env.exec(
        "for i = 1, 5000 do assert(not s['name' .. i]) end collectgarbage() collectgarbage()",
    )?;
    assert!(env.used_memory() < before + 50_000);
    env.exec(
        "package.loaded.M = {}
         local instance = Bridge.Bind(s, 'M')
         instance.own = 1
         assert(instance.volume == 7 and instance.other == nil and rawget(instance, 'own') == 1)",
    )
}

#[test]
fn the_members_that_a_resolver_gives_count_against_the_limit() -> Result<()> {
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    let any = |name: &str| Ok(Some(Member::Constant(ConstantDef::new(name, 1))));
    env.define(TypeDef::library("Any").resolver(any))?;
    fails(
        env.exec("for i = 1, 5000 do local _ = Host.Any['n' .. i] end"),
        ErrorKind::Memory,
        "memory",
    );
    Ok(())
}

#[test]
fn a_call_takes_at_most_250_000_values() -> Result<()> {
    let mut env = open()?;
    env.register("count", |all: Variadic<Value>| all.len())?;
    assert_eq!(env.eval::<usize>("return count(table.unpack({}, 1, 200000))")?, 200_000);
    for callee in ["count(", "Bridge.Task(type, "] {
        let call = format!("{callee}table.unpack({{}}, 1, 300000))");
        fails(env.exec(call), ErrorKind::Limit, "at most 250000 values");
    }
    let results = env.eval::<Variadic<Value>>("return table.unpack({}, 1, 300000)");
    fails(results.map(|all| all.len()), ErrorKind::Limit, "at most 250000 values");
    Ok(())
}
