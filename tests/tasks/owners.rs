//! Tasks end with their owners.

use lua_bridge::{Class, Function, Lua, Obj, Result, Spawn, export};

use crate::support::{Host, assert_fails};

#[derive(Class, Default)]
struct Npc {
    hp: i32,
}

#[export]
impl Npc {
    #[lua(overridable, latent)]
    fn think(_this: Obj<Self>, _lua: &mut Lua) -> Result<()> {
        Ok(())
    }
}

fn with_npc() -> (Host, Obj<Npc>) {
    let mut host = Host::new();
    host.run(
        "package.preload.Brain = function()
           return { think = function(self) sleeper('think') self.hp = 0 end }
         end",
    );
    let npc = host.spawn_with(Npc::default(), Spawn::new().module("Brain")).unwrap();
    host.set_global("npc", npc).unwrap();
    (host, npc)
}

#[test]
fn destroying_an_object_cancels_its_tasks_oldest_first() {
    let (mut host, npc) = with_npc();
    let sleeper: Function = host.global("sleeper").unwrap();
    host.run("Bridge.Task(npc, sleeper, 'a') Bridge.Task(npc.Object, sleeper, 'b')");
    host.start_task(Some(npc.erase()), &sleeper, "c").unwrap();
    Npc::think(npc, &mut host).unwrap();
    host.run("Bridge.Task(sleeper, 'free')");
    host.destroy(npc).unwrap();
    let closed: Vec<_> = host.log.take().into_iter().filter(|it| it != "cancelled").collect();
    assert_eq!(closed, ["a closed", "b closed", "c closed", "think closed"]);
    assert_eq!(host.task_count(), 1);
    assert_fails(host.exec("Bridge.Task(npc, print)"), "released");
    assert_fails(host.start_task(Some(npc.erase()), &sleeper, "d"), "released");
}

#[test]
fn a_dying_owners_tasks_cannot_wake_or_outlive_each_other() {
    let (mut host, npc) = with_npc();
    host.run(
        "Bridge.Task(npc, function()
           local _ <close> = setmetatable({}, { __close = function()
             Complete(1)
             Bridge.Task(npc, sleeper, 'heir')
           end })
           coroutine.yield()
         end)
         Bridge.Task(npc, sleeper, 'b')",
    );
    host.destroy(npc).unwrap();
    host.expect(&["b closed", "cancelled", "heir closed", "cancelled"]);
}

#[test]
fn a_task_that_destroys_its_owner_runs_until_its_next_wait() {
    let (mut host, _) = with_npc();
    host.register("Destroy", |lua: &mut Lua, object: Obj| lua.destroy(object)).unwrap();
    host.run(
        "assert(Bridge.Task(npc, function() Destroy(npc) print('on') sleeper('a') end):IsDone())",
    );
    host.expect(&["on", "a closed", "cancelled"]);
}

#[test]
fn a_table_owner_is_weak_even_if_its_task_captures_it() {
    let mut host = Host::new();
    host.run(
        "panel = {}
         Bridge.Task(panel, function(self) sleeper('a') sleeper('b') return self end, panel)
         collect()",
    );
    host.complete(1);
    host.expect(&["a got 1", "a closed"]);
    host.run("panel = nil collect()");
    host.expect(&["b closed", "cancelled"]);
    assert!(host.oldest().is_cancelled() && host.task_count() == 0);
}

#[test]
fn a_lua_owned_object_is_collected_with_its_task() {
    let mut host = Host::new();
    let root = host.create_object(Npc::default()).unwrap();
    let npc = root.obj();
    let body = host.eval("return function(self) sleeper('a') self.hp = 1 end").unwrap();
    let task = host.start_task(Some(npc.erase()), &body, npc).unwrap();
    host.run("collect()");
    assert!(!task.is_done());
    drop(root);
    host.run("collect()");
    assert!(task.is_done() && !host.is_alive(npc));
    host.expect(&["a closed", "cancelled"]);
}

#[test]
fn a_task_whose_owner_is_collected_while_it_runs_is_closed_at_its_next_wait() {
    let mut host = Host::new();
    host.run(
        "panel = {}
         Bridge.Task(panel, function() Wait() panel = nil collect() print('on') sleeper('a') end)",
    );
    host.complete(1);
    host.expect(&["on", "a closed", "cancelled"]);
}

#[test]
fn a_finalizer_cannot_wake_the_task_of_a_dead_owner() {
    let mut host = Host::new();
    host.run(
        "coroutine.wrap(function()
           local panel = {}
           Bridge.Task(panel, sleeper, 'a')
           setmetatable(panel, { __gc = function(self) rescued = self Complete(1) end })
         end)()
         collect()",
    );
    host.expect(&["a closed", "cancelled"]);
    host.run("Bridge.Task(rescued, sleeper, 'b') collect()");
    host.expect(&[]);
    host.run("rescued = nil collect()");
    host.expect(&["b closed", "cancelled"]);
}

#[test]
fn an_owner_does_not_keep_its_finished_tasks() {
    let mut host = Host::new();
    host.run(
        "owner, seen = {}, setmetatable({}, { __mode = 'k' })
         Bridge.Task(owner, function() seen[coroutine.running()] = true Wait() end)
         collect() assert(next(seen))
         Complete(1) collect() assert(not next(seen))",
    );
}
