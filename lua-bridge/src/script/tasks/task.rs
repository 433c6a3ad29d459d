//! Starts tasks, and cancels those of an object.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::coroutines::{
    close_task, end_task, forget_coroutine, push_coroutine, push_sentinel, run_coroutine,
};
use super::keepers::keep_coroutine;
use super::state::{
    Caller, Coroutine, Notice, Stage, Task, TaskData, inbox_of, open_inbox, task_of, task_state,
};
use crate::error::{Error, ErrorKind, Result};
use crate::object::{Obj, SELF, live_objects};
use crate::script::loading::running::note_task;
use crate::script::owner::Owner;
use crate::value::{Function, IntoLuaMulti};
use crate::vm::{
    Lua, Protected, Ref, StackIndex, close_thread_at, frames_at, has_panic, running_thread,
    wrap_in_thread,
};

impl Task {
    /// Closes the task's coroutine, so that its `<close>` variables run, and cancels its wait.
    /// A task that is running is closed at its next wait; one that is done stays so.
    ///
    /// # Errors
    /// If `lua` is another `Env`. A script's error goes to the error handler.
    pub fn cancel(&self, lua: &mut Lua) -> Result<()> {
        self.0.inbox.check(lua, "task")?;
        close_task(lua, self);
        Ok(())
    }
}

impl Lua {
    /// Runs `function(args)` in a new coroutine until it first waits. Its error goes to the error
    /// handler. The task is cancelled when `owner` dies, and never keeps that alive.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// let body = env.eval("return function(n) total = n; coroutine.yield() end")?;
    /// let task = env.start_task(None, &body, 3)?;
    /// assert!(env.global::<i32>("total")? == 3 && !task.is_done());
    /// task.cancel(&mut env)?;
    /// assert!(task.is_done());
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the task cannot start: the owner is released, or an argument does not convert. Also if
    /// the time limit stops it before it first waits.
    pub fn start_task(
        &mut self,
        owner: Option<Obj>,
        function: &Function,
        args: impl IntoLuaMulti,
    ) -> Result<Task> {
        start_with(self, owner, function, args, None)
    }

    /// Whether the running coroutine is a task that has been cancelled. A latent function that
    /// would return without a [`wait`](Self::wait) waits all the same then, which closes the task.
    pub fn is_task_cancelled(&self) -> bool {
        task_of(self, running_thread(self)).is_some_and(|task| task.is_cancelling())
    }

    /// Counts the tasks that are not done.
    pub fn task_count(&self) -> usize {
        task_state(self).live.borrow().len()
    }
}

pub(super) fn start_with(
    lua: &mut Lua,
    owner: Option<Obj>,
    function: &Function,
    args: impl IntoLuaMulti,
    caller: Option<Caller>,
) -> Result<Task> {
    let mut lua = lua.guard();
    let slot = lua.slot(1);
    (function, args).push_all(&mut lua)?;
    let owner = owner.map_or(Owner::Nobody, |object| Owner::of(&lua, object));
    launch_task(&mut lua, owner, slot, caller)
}

/// Runs the function in a slot as a task. If the owner is a table, it is in slot 1.
///
/// Stack: pops the function and its arguments.
pub(crate) fn launch_task(
    lua: &mut Lua,
    owner: Owner,
    slot: StackIndex,
    caller: Option<Caller>,
) -> Result<Task> {
    let inbox = open_inbox(lua)?;
    note_task(lua, slot)?;
    #[cfg(feature = "tracing")]
    let span = tracing::debug_span!(target: "lua_bridge", "task", function = defined_at(lua, slot));
    lua.push_function(Task::entry())?;
    wrap_in_thread(lua)?;
    push_sentinel(lua)?;
    lua.rotate(slot, 2);
    // An object with no weak key left has its finalizer queued, and that will cancel the task.
    let height = lua.stack_height();
    let thread = match owner.weak_key(lua, SELF)? {
        Some(key) => keep_coroutine(lua, key, slot).map(|()| None)?,
        None => Some(lua.make_ref(slot)?),
    };
    lua.truncate(height);
    // A finalizer may have destroyed the owner by now.
    owner.check_alive(lua)?;
    let owner = owner.object().and_then(key_of);
    let (address, serial) = (lua.address_at(slot), task_state(lua).next_serial());
    let Caller { on_finish, supervisor } = caller.unwrap_or_default();
    let task = Task(Rc::new(TaskData {
        inbox,
        thread: address,
        key: (owner, serial),
        stage: Cell::new(Stage::Live),
        is_awaited: on_finish.is_some(),
        on_finish: Cell::new(on_finish),
        supervisor,
        #[cfg(feature = "tracing")]
        span: span.into(),
    }));
    let record = Coroutine { thread, task: Some(task.clone()), wait: None, serial };
    let stale = task_state(lua).records.borrow_mut().insert(address, record);
    if let Some(Coroutine { task: Some(lost), wait, .. }) = stale {
        // That task was collected unnoticed, since Lua had no memory to call its keeper's
        // finalizer.
        if let Some(wait) = wait {
            wait.cancel();
            task.0.inbox.post(Notice::Cancelled(wait));
        }
        end_task(lua, &lost);
    }
    task_state(lua).live.borrow_mut().insert(task.0.key, task.clone());
    run_coroutine(lua, slot, Some(&task)).inspect_err(|_| {
        // Closing can only repeat the error that the caller gets.
        _ = close_thread_at(lua, slot);
        forget_coroutine(lua, address);
    })?;
    lua.pop_from(slot);
    Ok(task)
}

/// Where the Lua function in a slot begins, as `Guard.lua:12`.
#[cfg(feature = "tracing")]
fn defined_at(lua: &mut Lua, function: StackIndex) -> Option<String> {
    crate::vm::is_lua_function_at(lua, function)
        .then(|| crate::vm::function_place(lua, function).ok())?
}

/// Every task so far has a lower serial than this, and no later one has.
pub(crate) fn next_task(lua: &Lua) -> u64 {
    task_state(lua).serial.get()
}

/// Cancels the tasks that an object owns, from the serial `first` on.
pub(crate) fn cancel_tasks_since(lua: &mut Lua, object: Obj, first: u64) {
    let owner = key_of(object);
    let live = task_state(lua).live.borrow();
    if live.is_empty() {
        return;
    }
    let tasks: Vec<Task> =
        live.range((owner, first)..=(owner, u64::MAX)).map(|(_, task)| task.clone()).collect();
    drop(live);
    if !tasks.is_empty() {
        close_tasks(lua, &tasks);
    }
}

/// The coroutines of the tasks whose owner is an object that Lua does not own.
pub(crate) fn hosted_coroutines(lua: &Lua) -> Vec<(Obj, Ref)> {
    let owners = objects_by_key(lua);
    let records = task_state(lua).records.borrow();
    let owned =
        |it: &Coroutine| Some((*owners.get(&it.task.as_ref()?.0.key.0)?, it.thread.clone()?));
    records.values().filter_map(owned).collect()
}

/// The owner of each task that is not done, and the line that it is at, oldest first.
pub(crate) fn unfinished_tasks(lua: &mut Lua) -> Result<Vec<(Option<Obj>, Option<String>)>> {
    let mut tasks = Vec::from_iter(task_state(lua).live.borrow().values().cloned());
    tasks.sort_unstable_by_key(|task| task.0.key.1);
    let owners = if tasks.is_empty() { FxHashMap::default() } else { objects_by_key(lua) };
    let mut found = Vec::new();
    for task in tasks {
        let mut lua = lua.guard();
        if !task.is_done() && push_coroutine(&mut lua, task.0.thread)? {
            let frame = frames_at(&lua, Some(lua.top())).next();
            let place = frame.and_then(|it| Some(format!("{}:{}", it.chunk, it.line?)));
            found.push((owners.get(&task.0.key.0).copied(), place));
        }
    }
    Ok(found)
}

/// A task that is done, and never had a coroutine.
pub(crate) fn finished_task(lua: &Lua) -> Task {
    Task(Rc::new(TaskData {
        inbox: inbox_of(lua).clone(),
        thread: 0,
        key: (None, task_state(lua).next_serial()),
        stage: Cell::new(Stage::Done),
        is_awaited: false,
        on_finish: Cell::new(None),
        supervisor: None,
        #[cfg(feature = "tracing")]
        span: tracing::Span::none().into(),
    }))
}

/// Whether the coroutine at an address is a task.
#[cfg(any(feature = "debugger", feature = "profiler"))]
pub(crate) fn is_task(lua: &Lua, thread: usize) -> bool {
    task_of(lua, thread).is_some()
}

/// The coroutines that are tasks or wait, oldest first, each with the object that owns it.
#[cfg(feature = "debugger")]
pub(crate) fn known_coroutines(lua: &mut Lua) -> Result<Vec<(crate::Thread, Option<Obj>)>> {
    let owners = objects_by_key(lua);
    let owner = |it: &Coroutine| owners.get(&it.task.as_ref()?.0.key.0).copied();
    let records = task_state(lua).records.borrow();
    let mut all: Vec<_> = records.iter().map(|(&at, it)| (it.serial, at, owner(it))).collect();
    drop(records);
    all.sort_unstable_by_key(|it| it.0);
    let mut found = Vec::new();
    for (_, address, owner) in all {
        if push_coroutine(lua, address)? {
            found.push((crate::Thread(lua.pop_handle()?), owner));
        }
    }
    Ok(found)
}

pub(super) fn close_tasks(lua: &mut Lua, tasks: &[Task]) {
    // All at once, so that closing one cannot resume the next.
    tasks.iter().for_each(|task| _ = task.mark_cancelled(lua));
    lua.finally(
        |lua| tasks.iter().for_each(|task| close_task(lua, task)),
        |_| tasks.iter().for_each(Task::cancel_later),
    );
}

fn objects_by_key(lua: &Lua) -> FxHashMap<Option<[u32; 2]>, Obj> {
    live_objects(lua).into_iter().map(|it| (key_of(it), it)).collect()
}

fn key_of(object: Obj) -> Option<[u32; 2]> {
    let [slot, generation, ..] = object.to_bits();
    Some([slot, generation])
}

impl Protected for Task {
    fn finished(lua: &mut Lua, outcome: Result<StackIndex>) {
        let on_finish = task_of(lua, running_thread(lua)).and_then(|task| task.0.on_finish.take());
        match (on_finish, outcome) {
            (Some(on_finish), outcome) => on_finish(lua, outcome),
            (None, Err(error)) if !is_stop(lua, &error) && !has_panic(lua) => {
                lua.report_error(&error)
            }
            (None, _) => {}
        }
    }
}

/// Whether an error stops the whole call, so that whoever resumed the task gets it too.
fn is_stop(lua: &Lua, error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::TimeLimit | ErrorKind::Cancelled) && lua.check_time().is_err()
}
