//! Everything that the host holds by number.
//!
//! Invariant: nothing is dropped while the table is borrowed, since a drop may call the host.

use std::any::Any;
use std::cell::RefCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use lua_bridge::{Error, ErrorKind, Result, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::input::{required, usage};
use crate::status::{boundary, lb_status};

/// Something that the host holds: a Lua value, an event, a listener, a task or a wait. 0 is none.
/// Its number is its generation, and is never used again.
pub type lb_handle = u64;

/// Each handle's env, and what it holds.
type Table = FxHashMap<lb_handle, (usize, Rc<dyn Any>)>;

/// About how many bytes a handle takes: its entry, and the counted box of its Lua value.
pub(crate) const HANDLE_SIZE: usize =
    size_of::<(lb_handle, usize, Rc<dyn Any>)>() + size_of::<([usize; 2], Value)>();

thread_local! {
    // Never dropped, so that it still serves the destructors of a C++ host's statics.
    static TABLE: ManuallyDrop<RefCell<Table>> =
        const { ManuallyDrop::new(RefCell::new(Table::with_hasher(FxBuildHasher))) };
}

#[cold]
fn stale(handle: lb_handle) -> Error {
    let message = format!("the handle {handle} was released, or is not of this thread");
    Error::new(ErrorKind::Released, message)
}

/// Makes a handle from an env's id and what it is to hold.
pub(crate) fn add_handle(entry: (usize, Rc<dyn Any>)) -> lb_handle {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let handle = NEXT.fetch_add(1, Ordering::Relaxed);
    TABLE.with(|table| table.borrow_mut().insert(handle, entry));
    handle
}

fn entry(handle: lb_handle) -> Result<(usize, Rc<dyn Any>)> {
    TABLE.with(|table| table.borrow().get(&handle).cloned()).ok_or_else(|| stale(handle))
}

/// What a handle holds, with its env.
pub(crate) fn lookup<T: 'static>(handle: lb_handle, what: &str) -> Result<(usize, Rc<T>)> {
    let (env, held) = entry(handle)?;
    Ok((env, held.downcast().map_err(|_| usage(format_args!("the handle is not {what}")))?))
}

pub(crate) fn duplicate(handle: lb_handle) -> Result<lb_handle> {
    if handle == 0 { Ok(0) } else { entry(handle).map(add_handle) }
}

pub(crate) fn release(handle: lb_handle) -> bool {
    handle == 0 || TABLE.with(|table| table.borrow_mut().remove(&handle)).is_some()
}

/// Some handles, each with its env and what it holds.
pub(crate) type Entries = Vec<(lb_handle, (usize, Rc<dyn Any>))>;

pub(crate) fn add_all(entries: Entries) {
    TABLE.with(|table| table.borrow_mut().extend(entries));
}

/// Takes every handle of an env out of this thread's table.
pub(crate) fn take_all(env: usize) -> Entries {
    TABLE.with(|table| {
        let mut table = table.borrow_mut();
        let ours: Vec<_> = table.extract_if(|_, entry| entry.0 == env).collect();
        table.shrink_to_fit();
        ours
    })
}

/// Lets go of a handle, and runs no Lua. Allowed in every callback. 0 is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn lb_release(handle: lb_handle) -> lb_status {
    boundary(|| if release(handle) { Ok(()) } else { Err(stale(handle)) })
}

/// Makes a second handle to the same thing, to be released separately. 0 gives 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_retain(
    handle: lb_handle,
    copy: Option<&mut MaybeUninit<lb_handle>>,
) -> lb_status {
    boundary(|| {
        required(copy, "copy")?.write(duplicate(handle)?);
        Ok(())
    })
}
