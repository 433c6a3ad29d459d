//! The objects that running dynamic functions have pointers to.
//!
//! Such a function can run a script, which may ask to destroy one of them. That is refused where
//! the host has asked for a check. If the object ends all the same, Lua frees nothing until the
//! function has returned.

use std::cell::{Cell, RefCell};
use std::ptr;

use super::reference::Reference;
use crate::error::Result;
use crate::object::objects::access::{check_present, slot_of};
use crate::object::objects::handle::Obj;
use crate::object::objects::table::Home;
use crate::object::{OnDrop, object_state};
use crate::reflect::Signature;
use crate::vm::{Contained, DeferredFlag, Lua, Opaque, drop_quietly};

#[derive(Default)]
pub(crate) struct InUse {
    innermost: Cell<Option<ptr::NonNull<Call>>>,
    /// What waits to be freed, oldest first.
    waiting: RefCell<Vec<Contained<Box<dyn Opaque>>>>,
}

/// A running function. It lives on the native stack, and is listed only while it does.
pub(super) struct Call {
    outer: Option<ptr::NonNull<Call>>,
    /// With a signature, this is its buffer, whose references are set. Otherwise it is a `Noted`.
    objects: *const u8,
    signature: *const Signature,
}

/// The objects that a function's arguments have led to, also from inside tables.
#[derive(Default)]
struct Noted {
    objects: RefCell<Vec<Obj>>,
    is_complete: Cell<bool>,
}

#[cfg_attr(optimized, inline(always))]
fn in_use(lua: &Lua) -> &InUse {
    &object_state(lua).in_use
}

/// Runs `body` with the references in a buffer listed as in use.
///
/// # Safety
/// They stay set while `body` runs, and that does not unwind.
#[cfg(direct)]
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn using_buffer<R>(
    lua: &Lua,
    (signature, buffer): (&Signature, *const u8),
    body: impl FnOnce() -> R,
) -> R {
    let innermost = &in_use(lua).innermost;
    let call = Call { outer: innermost.get(), objects: buffer, signature };
    innermost.set(Some((&call).into()));
    let result = body();
    innermost.set(call.outer);
    result
}

/// Runs `body` with each object listed as in use that is [noted](note_use) until
/// [`end_conversions`].
pub(super) fn using_arguments<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> R) -> R {
    let (noted, innermost) = (Noted::default(), ptr::from_ref(&in_use(lua).innermost));
    let objects = ptr::from_ref(&noted).cast();
    let call = Call { outer: in_use(lua).innermost.get(), objects, signature: ptr::null() };
    in_use(lua).innermost.set(Some((&call).into()));
    // SAFETY: the `Env`'s state outlives the call, and is only ever shared.
    let _unlist = OnDrop(|| unsafe { &*innermost }.set(call.outer));
    body(lua)
}

/// The running functions, innermost first.
fn calls(lua: &Lua) -> impl Iterator<Item = &Call> {
    // SAFETY: a call is listed only while it lives, and each outlives those within it.
    let follow = |call: Option<ptr::NonNull<Call>>| call.map(|it| unsafe { it.as_ref() });
    std::iter::successors(follow(in_use(lua).innermost.get()), move |call| follow(call.outer))
}

impl Call {
    fn noted(&self) -> Option<&Noted> {
        // SAFETY: with no signature, `objects` is the `Noted` of `using_arguments`.
        self.signature.is_null().then(|| unsafe { &*self.objects.cast() })
    }

    fn objects(&self) -> Vec<Obj> {
        if let Some(noted) = self.noted() {
            return noted.objects.borrow().clone();
        }
        // SAFETY: `using_buffer` was given this signature and its buffer, with the references set.
        unsafe {
            let references =
                (*self.signature).params().iter().filter(|it| it.ty().is::<Reference>());
            let at = references.map(|it| self.objects.add(it.offset()).cast::<Reference>());
            at.map(|it| (*it).object).filter(|&it| it != Obj::NULL).collect()
        }
    }
}

/// Lists an object as in use, if a function's arguments are being converted.
pub(super) fn note_use(lua: &Lua, object: Obj) {
    if let Some(noted) = calls(lua).next().and_then(Call::noted).filter(|it| !it.is_complete.get())
    {
        noted.objects.borrow_mut().push(object);
    }
}

/// Fails if a finalizer has ended one of the innermost function's objects since that was converted.
pub(super) fn end_conversions(lua: &mut Lua) -> Result<()> {
    let Some(noted) = calls(lua).next().and_then(Call::noted) else { return Ok(()) };
    noted.is_complete.set(true);
    let objects = noted.objects.borrow().clone();
    objects.into_iter().try_for_each(|object| check_present(lua, object))
}

/// The objects of the innermost running function, and those of all others.
pub(crate) fn objects_in_use(lua: &Lua) -> (Vec<Obj>, Vec<Obj>) {
    let own = calls(lua).next().map(Call::objects).unwrap_or_default();
    (own, calls(lua).skip(1).flat_map(Call::objects).collect())
}

/// Whether a running function has a pointer to an object that has ended. Its memory may lie in
/// whatever ends next.
fn uses_ended_object(lua: &Lua) -> bool {
    let is_whole = |object| slot_of(lua, object).is_ok_and(|slot| slot.home != Home::Lost);
    !calls(lua).flat_map(Call::objects).all(is_whole)
}

/// Drops what frees an ended object's memory, as soon as no function can be using that.
pub(crate) fn free_when_unused(lua: &Lua, memory: impl Sized + 'static) {
    if free_waiting(lua) {
        return drop_quietly(lua, memory);
    }
    in_use(lua).waiting.borrow_mut().push(Contained::new(Box::new(memory)));
}

/// Frees what has had to wait, and returns true, unless it must wait longer.
pub(crate) fn free_waiting(lua: &Lua) -> bool {
    if uses_ended_object(lua) {
        DeferredFlag::new(lua).set();
        return false;
    }
    in_use(lua).waiting.take().into_iter().for_each(|memory| drop_quietly(lua, memory));
    true
}
