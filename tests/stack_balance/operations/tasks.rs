//! Tasks and latent functions, and a scenario that uses every layer.

use super::*;

static REST: Key = Key::new("rest");

/// Starts a task that stores the result of its `Wait()` in the table.
fn start(lua: &mut Lua, owner: Option<Obj>) -> Result<(Task, Table)> {
    let (body, table) = (lua.global("Await")?, lua.create_table()?);
    Ok((lua.start_task(owner, &body, &table)?, table))
}

fn start_global(lua: &mut Lua, name: &str, args: impl IntoLuaMulti) -> Result<bool> {
    let body = lua.global(name)?;
    lua.start_task(None, &body, args).map(|task| task.is_done())
}

fn fighter(bonus: i32) -> String {
    format!(
        "local M, BONUS = Class('Hero'), {bonus}
        function M:Initialize() self.on_hit:Add(self, 'recover') end
        function M:recover(n) Bridge.Task(self, function() self:heal(Wait() + n + BONUS) end) end
        function M:hit(n) self.on_hit:Broadcast(n, '') return M.Super.hit(self, n) + BONUS end
        return M"
    )
}

/// Binds, dispatches, broadcasts, waits and reloads.
fn scenario(lua: &mut Lua) -> Result<(i32, i32, i32)> {
    lua.set_source("Fighter", fighter(1))?;
    lua.reload("Fighter")?;
    let actor = lua.spawn_with(Actor::new(), Spawn::new().module("Fighter"))?;
    let first = Actor::hit(tidy(lua, actor), lua, 20)?;
    lua.set_source("Fighter", fighter(2))?;
    lua.reload("Fighter")?;
    finish(lua, 100)?;
    Ok((first, Actor::hit(actor, lua, 40)?, lua.get(actor)?.hp))
}

pub fn tasks() -> Vec<Operation> {
    host! { |lua, s|
        "start_task": start_global(lua, "Add", (1, 2)) => Gives("true");
        "start_task: raises": start_global(lua, "Fail", ()) => Reports("failed");
        "start_task: panics": start_global(lua, "Panic", ()) => Panics;
        "start_task: bad argument": start_global(lua, "Add", (1, u64::MAX))
            => Fails(Conversion, "out of range");
        "start_task: released owner": start(lua, Some(s.dead.erase())) => RELEASED;
        "start_task: foreign": lua.start_task(None, &foreign("return print"), ()) => FOREIGN;
        "start_task: owner dies": {
            let (task, _) = start(lua, Some(s.actor.erase()))?;
            lua.destroy(s.actor)?;
            Ok(task.is_done())
        } => Gives("true");
        "task_count": { start(lua, None)?; Ok(lua.task_count()) } => Gives("1");
        "Task::cancel": {
            let (task, _) = start(lua, None)?;
            task.cancel(lua)?;
            Ok((task.is_done(), completion(lua)?.is_cancelled()))
        } => Gives("(true, true)");
        "Task::cancel: closing raises": {
            let body = lua.global("Closing")?;
            lua.start_task(Some(s.actor.erase()), &body, ())?.cancel(lua)
        } => Reports("failed");
        "wait: outside a coroutine": lua.run("Wait", ()) => Fails(Usage, "coroutine");
        "Completion::complete": {
            let (_, table) = start(lua, None)?;
            finish(lua, 7)?;
            table.get::<Option<i32>>(lua, 1)
        } => Gives("Some(7)");
        "Completion::complete: cancelled": {
            let (task, table) = start(lua, None)?;
            task.cancel(lua)?;
            finish(lua, 7)?;
            table.get::<Option<i32>>(lua, 1)
        } => Gives("None");
        "Completion::complete: bad result": {
            start(lua, None)?;
            finish(lua, u64::MAX).or_else(|error| if error.kind() == Conversion { Ok(()) } else { Err(error) })
        } => Reports("out of range");
        "Completion::fail": {
            start(lua, None)?;
            completion(lua)?.fail(lua, Error::host("too late"))
        } => Reports("too late");
        "settle_waits": {
            start(lua, None)?;
            drop(completion(lua)?);
            Ok(lua.settle_waits())
        } => Reports("dropped");
        "dispatch_latent": {
            lua.dispatch_latent(s.hero, &REST, 1, |_, _| Ok(()))?;
            finish(lua, 7)?;
            Ok(lua.get(s.hero)?.hp)
        } => Gives("8");
        "dispatch_latent: native":
            lua.dispatch_latent(s.actor, &REST, 1, |lua, _| lua.run("Fail", ())) => FAILED;
        "dispatch_latent: released": lua.dispatch_latent(s.dead, &REST, 1, |_, _| Ok(()))
            => RELEASED;
        "scenario": scenario(lua) => Gives("(11, 22, 192)");
    }
}

pub fn in_scripts() -> Vec<Operation> {
    scripts! {
        "Bridge.Task":
            "local t = {} local task = Bridge.Task(Await, t) Finish(3) return t[1], task:IsDone()"
            => Gives("3, true");
        "Bridge.Task: raises": "Bridge.Task(hero, Fail)" => Reports("failed");
        "Bridge.Task: no function": "Bridge.Task(1)" => MISMATCH;
        "Bridge.Task: released owner": "Bridge.Task(dead, Fail)" => RELEASED;
        "Bridge.Task: Lua-owned owner":
            "local o = Host.Actor() local task = Bridge.Task(o, Wait) Destroy(o) return task:IsDone()"
            => Gives("true");
        "Cancel": "local task = Bridge.Task(Wait) task:Cancel() task:Cancel() return task:IsDone()"
            => Gives("true");
        "latent: in a plain coroutine":
            "local t = {} coroutine.wrap(Await)(t) Finish(3) return t[1]" => Gives("3");
        "latent: coroutine closed":
            "local t, co = {}, coroutine.create(Await) assert(coroutine.resume(co, t)) assert(coroutine.close(co)) Finish(3) return t[1]"
            => Gives("nil");
    }
}
