//! What an `Env` keeps of its tasks and waits. Nothing here runs Lua.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;

#[cfg(feature = "async")]
use super::asynchronous::jobs::{Job, Wakeups};
use crate::error::{Error, Result};
use crate::value::{Value, Variadic};
use crate::vm::{At, DeferredFlag, KindId, Lua, Ref, StackIndex, running_thread};

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct TaskState {
    /// By the address of the coroutine.
    pub(super) records: RefCell<FxHashMap<usize, Coroutine>>,
    /// The tasks that are not done, by owner and then by age.
    pub(super) live: RefCell<BTreeMap<TaskKey, Task>>,
    /// Numbers the tasks, the other records and the futures, in the order that they start.
    pub(super) serial: Cell<u64>,
    pub(super) inbox: OnceCell<Rc<Inbox>>,
    /// A wait that nothing else refers to, which saves the next one an allocation.
    pub(super) spare: Cell<Option<Rc<Wait>>>,
    pub(super) sentinel: OnceCell<Ref>,
    /// The keeper of each weak owner, with weak keys: see `keepers`.
    pub(super) keeper_of_owner: OnceCell<Ref>,
    /// The keeper for each coroutine's address, with weak values.
    pub(super) keeper_of_coroutine: OnceCell<Ref>,
    pub(super) keeper_metatable: OnceCell<Ref>,
    pub(super) handle_kind: OnceCell<KindId>,
    /// The unfinished futures, by serial.
    #[cfg(feature = "async")]
    pub(super) jobs: RefCell<FxHashMap<u64, Job>>,
}

impl TaskState {
    pub(super) fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }
}

impl Drop for TaskState {
    fn drop(&mut self) {
        if let Some(inbox) = self.inbox.get() {
            inbox.discard();
        }
    }
}

#[cfg_attr(optimized, inline(always))]
pub(super) fn task_state(lua: &Lua) -> &TaskState {
    &lua.shared().script.tasks
}

/// A coroutine that is a task, or waits, or both.
pub(super) struct Coroutine {
    /// `None` if the task's owner keeps the coroutine: see `keepers`.
    pub thread: Option<Ref>,
    pub task: Option<Task>,
    pub wait: Option<Rc<Wait>>,
    pub serial: u64,
}

impl Coroutine {
    pub fn cancel_wait(&self) {
        if let Some(wait) = &self.wait {
            wait.cancel();
        }
    }
}

/// The slot and generation of the owning object, if there is one, and the task's serial number.
pub(super) type TaskKey = (Option<[u32; 2]>, u64);

/// Takes a task's results, from a slot on, or its error, in place of the error handler.
pub(super) type OnFinish = Box<dyn FnOnce(&mut Lua, Result<StackIndex>)>;

/// Wraps all that is done for one task, so that a panic or a cancellation ends that task alone.
pub(super) trait Supervisor {
    /// Runs `step`, or closes the task instead.
    fn run(
        &self,
        lua: &mut Lua,
        task: &Task,
        step: &mut dyn FnMut(&mut Lua) -> Result<()>,
    ) -> Result<()>;
}

/// The host's side of a task whose outcome it waits for.
#[derive(Default)]
pub(crate) struct Caller {
    pub(super) on_finish: Option<OnFinish>,
    pub(super) supervisor: Option<Rc<dyn Supervisor>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Live,
    /// Cancelled, but not closed yet.
    Cancelling,
    Done,
}

pub(super) struct TaskData {
    pub inbox: Rc<Inbox>,
    /// The address of the coroutine, until the task is done.
    pub thread: usize,
    pub key: TaskKey,
    pub stage: Cell<Stage>,
    /// Its outcome goes to a [`Caller`].
    pub is_awaited: bool,
    pub on_finish: Cell<Option<OnFinish>>,
    pub supervisor: Option<Rc<dyn Supervisor>>,
    /// It is entered whenever the host runs the task, and closed when that is done.
    #[cfg(feature = "tracing")]
    pub span: RefCell<tracing::Span>,
}

/// A Lua function that runs in a coroutine of its own. Dropping the handle changes nothing.
#[derive(Clone)]
pub struct Task(pub(super) Rc<TaskData>);

impl Task {
    /// Whether the task has returned, failed or been closed.
    pub fn is_done(&self) -> bool {
        self.0.stage.get() == Stage::Done
    }

    #[inline]
    pub(super) fn is_cancelling(&self) -> bool {
        self.0.stage.get() == Stage::Cancelling
    }

    /// Marks the task as cancelled, so that no completion resumes it. False if it is done.
    pub(super) fn mark_cancelled(&self, lua: &Lua) -> bool {
        if self.is_done() {
            return false;
        }
        self.0.stage.set(Stage::Cancelling);
        if let Some(record) = task_state(lua).records.borrow().get(&self.0.thread) {
            record.cancel_wait();
        }
        true
    }

    /// Has the task closed at the next delivery, if nothing closes it sooner.
    pub(super) fn cancel_later(&self) {
        if !self.is_done() {
            self.0.stage.set(Stage::Cancelling);
            self.0.inbox.post(Notice::Cancelling(self.clone()));
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.0.stage.get()).finish()
    }
}

#[inline]
pub(super) fn task_of(lua: &Lua, thread: usize) -> Option<Task> {
    task_state(lua).records.borrow().get(&thread)?.task.clone()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The latent function has not returned yet.
    Starting,
    /// Its coroutine is suspended, and its record holds this wait.
    Waiting,
    /// The coroutine has the outcome.
    Over,
    Cancelled,
}

type CancelHook = Box<dyn FnOnce(&mut Lua)>;

/// What a `Pending`, its `Completion` and the waiting coroutine's record share.
pub(super) struct Wait {
    pub inbox: Rc<Inbox>,
    /// The addresses of the coroutine and of the host function that made this.
    pub thread: usize,
    pub function: usize,
    pub phase: Cell<Phase>,
    /// An outcome that could not go straight onto the coroutine's stack.
    pub outcome: Cell<Option<Result<Variadic<Value>>>>,
    pub hooks: RefCell<Vec<CancelHook>>,
}

impl Wait {
    pub fn new(inbox: Rc<Inbox>) -> Rc<Self> {
        let (phase, outcome) = (Cell::new(Phase::Starting), Cell::new(None));
        Rc::new(Self { inbox, thread: 0, function: 0, phase, outcome, hooks: RefCell::default() })
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.phase.get() == Phase::Waiting
    }

    pub fn is_cancelled(&self) -> bool {
        self.phase.get() == Phase::Cancelled || self.inbox.closing.get()
    }

    /// Whether the running callback is the one that made this.
    #[inline]
    pub fn is_from(&self, lua: &Lua) -> bool {
        (self.thread, self.function) == (running_thread(lua), lua.address_at(At::Upvalue(1)))
    }

    /// Makes completing have no effect. [`tell_host`](Self::tell_host) must follow.
    pub fn cancel(&self) {
        self.phase.set(Phase::Cancelled);
    }

    /// Runs the host's `on_cancel` hooks.
    pub fn tell_host(&self, lua: &mut Lua) {
        drop(self.outcome.take());
        self.hooks.take().into_iter().for_each(|hook| hook(lua));
    }

    /// Stores the outcome, and returns whether there is a coroutine to resume with it.
    pub fn end(&self, outcome: Result<Variadic<Value>>) -> bool {
        if matches!(self.phase.get(), Phase::Starting | Phase::Waiting) {
            self.outcome.set(Some(outcome));
            drop(self.hooks.take());
        }
        self.is_waiting()
    }
}

/// The right to suspend a coroutine in a wait. Dropping it unused cancels the wait.
pub(super) struct Permit(pub Rc<Wait>);

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if self.0.phase.get() == Phase::Starting {
            self.0.cancel();
            self.0.inbox.post(Notice::Cancelled(self.0.clone()));
        }
    }
}

/// Work that could not be done where it came up: see `delivery`.
pub(super) enum Notice {
    /// The wait has its outcome, and its coroutine is to be resumed.
    Ended(Rc<Wait>),
    /// The wait is cancelled, and the host is to be told.
    Cancelled(Rc<Wait>),
    /// The task is to be closed.
    Cancelling(Task),
}

/// Where waits and tasks post their notices. They may outlive their `Env`, so they share this.
pub(super) struct Inbox {
    /// Asks for a delivery before the host next gets control.
    pub deferred: DeferredFlag,
    pub notices: RefCell<VecDeque<Notice>>,
    /// What running dynamic functions have passed to `ParamBuffer::suspend`.
    pub parked: RefCell<Vec<Permit>>,
    pub delivering: Cell<bool>,
    /// No task or wait starts any more, and all count as cancelled.
    pub closing: Cell<bool>,
    /// Nothing will be delivered, so a notice would only keep this alive in a cycle.
    discarded: Cell<bool>,
    #[cfg(feature = "async")]
    pub wakeups: std::sync::Arc<Wakeups>,
}

impl Inbox {
    pub fn post(&self, notice: Notice) {
        if !self.discarded.get() {
            self.notices.borrow_mut().push_back(notice);
            self.deferred.set();
            #[cfg(feature = "async")]
            self.wakeups.wake_driver();
        }
    }

    fn discard(&self) {
        self.closing.set(true);
        self.discarded.set(true);
        drop((self.notices.take(), self.parked.take()));
    }

    /// Refuses the token of any other `Env`.
    #[inline]
    pub fn check(self: &Rc<Self>, lua: &Lua, what: &str) -> Result<()> {
        match task_state(lua).inbox.get() {
            Some(own) if Rc::ptr_eq(own, self) => Ok(()),
            _ => Err(Error::usage(format!("this {what} belongs to another Env"))),
        }
    }

    pub fn backlog(&self) -> usize {
        self.notices.borrow().len()
    }
}

#[inline]
pub(super) fn inbox_of(lua: &Lua) -> &Rc<Inbox> {
    task_state(lua).inbox.get_or_init(|| {
        Rc::new(Inbox {
            deferred: DeferredFlag::new(lua),
            notices: RefCell::default(),
            parked: RefCell::default(),
            delivering: Cell::new(false),
            closing: Cell::new(false),
            discarded: Cell::new(false),
            #[cfg(feature = "async")]
            wakeups: Default::default(),
        })
    })
}

/// The inbox, for a new task or wait.
#[inline]
pub(super) fn open_inbox(lua: &Lua) -> Result<Rc<Inbox>> {
    match inbox_of(lua) {
        inbox if inbox.closing.get() => Err(Error::usage("the Env is closing")),
        inbox => Ok(inbox.clone()),
    }
}
