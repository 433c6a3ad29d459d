//! Work that came up where there was no token, or while its coroutine could not be touched.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use super::Task;
use super::latent::Ticket;
use super::wait::Wait;
use crate::error::{Error, Result};
use crate::vm::{Bell, Lua};

/// How many generations of notices one delivery handles. Tasks can drop each other's completions
/// for ever, and the host must get control back.
const ROUNDS: usize = 64;

pub(super) enum Notice {
    /// The wait has its outcome, and its coroutine is to be resumed.
    Ended(Rc<Wait>),
    /// The wait is cancelled, and the host is to be told.
    Cancelled(Rc<Wait>),
    /// The task is to be closed.
    Doomed(Task),
}

/// The part of an `Env` that its waits and tasks share, and that outlives it for their sake.
pub(super) struct Inbox {
    bell: Bell,
    notices: RefCell<VecDeque<Notice>>,
    /// What dynamic functions have given to their buffers, until they return.
    pub parked: RefCell<Vec<Ticket>>,
    delivering: Cell<bool>,
    /// No task or wait starts any more, and all count as cancelled.
    pub closing: Cell<bool>,
    /// Nothing will be delivered, so a notice would only keep this alive in a cycle.
    discarded: Cell<bool>,
    #[cfg(feature = "async")]
    pub wakeups: std::sync::Arc<super::asynchronous::Wakeups>,
}

impl Inbox {
    pub fn post(&self, notice: Notice) {
        if !self.discarded.get() {
            self.notices.borrow_mut().push_back(notice);
            self.bell.ring();
            #[cfg(feature = "async")]
            self.wakeups.wake_driver();
        }
    }

    pub fn discard(&self) {
        self.closing.set(true);
        self.discarded.set(true);
        drop((self.notices.take(), self.parked.take()));
    }

    /// Refuses the token of any other `Env`.
    #[inline]
    pub fn check(self: &Rc<Self>, lua: &Lua, what: &str) -> Result<()> {
        match lua.tasks().inbox.get() {
            Some(own) if Rc::ptr_eq(own, self) => Ok(()),
            _ => Err(Error::usage(format!("this {what} belongs to another Env"))),
        }
    }

    fn backlog(&self) -> usize {
        self.notices.borrow().len()
    }
}

impl Lua {
    #[inline]
    pub(super) fn inbox(&self) -> &Rc<Inbox> {
        self.tasks().inbox.get_or_init(|| {
            Rc::new(Inbox {
                bell: Bell::new(self),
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
    pub(super) fn open_inbox(&self) -> Result<Rc<Inbox>> {
        match self.inbox() {
            inbox if inbox.closing.get() => Err(Error::usage("the Env is closing")),
            inbox => Ok(inbox.clone()),
        }
    }

    /// Delivers now what a drop could not: fails the wait of each dropped
    /// [`Completion`](super::Completion), and tells the host of each dropped
    /// [`Pending`](super::Pending). Otherwise that happens before the host's next call into Lua
    /// returns.
    ///
    /// Returns whether all is delivered. A very long chain, in which each delivery causes the
    /// next, takes several calls, and so does a backlog that outlasts the time limit.
    pub fn settle_waits(&mut self) -> bool {
        self.deliver_notices(true)
    }

    /// Delivers within one time limit: a `fresh` one, or the rest of the last call's.
    fn deliver_notices(&mut self, fresh: bool) -> bool {
        let Some(inbox) = self.tasks().inbox.get().cloned() else { return true };
        if self.is_outermost() {
            // Their functions failed after they had asked to wait.
            drop(inbox.parked.take());
        }
        if inbox.backlog() > 0 && !inbox.delivering.replace(true) {
            let deliver = |lua: &mut Lua| {
                // With no call to fail, a request to cancel ends here.
                match lua.check_time() {
                    Err(stop) if fresh && lua.is_outermost() && !inbox.closing.get() => {
                        lua.report_error(&stop);
                    }
                    _ => (0..ROUNDS).for_each(|_| lua.deliver_round(&inbox)),
                }
            };
            self.finally(
                |lua| lua.timed(fresh, deliver),
                |_| {
                    inbox.delivering.set(false);
                    if inbox.backlog() > 0 {
                        inbox.bell.ring();
                    }
                },
            );
        }
        inbox.backlog() == 0
    }

    fn deliver_round(&mut self, inbox: &Inbox) {
        for _ in 0..inbox.backlog() {
            // What is left gets the next call's time, if there is to be one.
            if self.check_time().is_err() && !inbox.closing.get() {
                return;
            }
            let notice = inbox.notices.borrow_mut().pop_front();
            match notice {
                Some(Notice::Ended(wait)) => self.wake(&wait),
                Some(Notice::Cancelled(wait)) => wait.tell_host(self),
                Some(Notice::Doomed(task)) => self.close_task(&task),
                None => {}
            }
        }
    }

    /// Delivers what had to wait until the host had control.
    pub(crate) fn settle_tasks(&mut self) {
        self.deliver_notices(false);
    }
}
