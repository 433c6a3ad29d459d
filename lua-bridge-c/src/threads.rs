//! Hands an idle env from one thread to another.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::callback::check_unrestricted;
use crate::context::{Context, lb_env};
use crate::handles::{Entries, add_all, take_all};
use crate::input::usage;
use crate::status::{boundary, lb_status};

/// An env that is on no thread, with its handles.
struct Detached(Rc<Context>, Entries);

// SAFETY: an env shares no `Rc` with another, or with its thread but through the two tables that it
// has left. By the Threads rule, the host's own values that point into it go with it.
unsafe impl Send for Detached {}

fn detached() -> MutexGuard<'static, BTreeMap<usize, Detached>> {
    static ALL: Mutex<BTreeMap<usize, Detached>> = Mutex::new(BTreeMap::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes an env and its handles off this thread, for lb_attach on any. Until then no function but
/// lb_cancel takes them. Refused inside one of the env's own callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_detach(env: *mut lb_env) -> lb_status {
    boundary(|| {
        let context = Context::by_id(env.addr())?;
        if cfg!(feature = "module") {
            return Err(usage("an env of lb_open_in stays on the thread of its state"));
        }
        context.check_idle("detached")?;
        context.leave_thread();
        // The lock is taken once this thread has no other clone of the context.
        let (id, handles) = (context.id, take_all(context.id));
        detached().insert(id, Detached(context, handles));
        Ok(())
    })
}

/// Puts a detached env and its handles on this thread. It forgets lb_set_native_stack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_attach(env: *mut lb_env) -> lb_status {
    boundary(|| {
        check_unrestricted()?;
        let found = detached().remove(&env.addr());
        let Detached(context, handles) =
            found.ok_or_else(|| usage("env is NULL, closed or not detached"))?;
        context.join_thread();
        add_all(handles);
        // SAFETY: the env is idle, so its main thread is the one to use. `None` names no stack.
        unsafe { context.enter(context.main.get(), |lua| lua.set_native_stack(None)) };
        Ok(())
    })
}
