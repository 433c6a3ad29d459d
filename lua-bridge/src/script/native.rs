//! For bindings of languages whose objects point to each other with raw pointers, as C++'s do.
//!
//! Only our C API uses this, so it may change in any release. A Rust host needs none of it: its
//! classes have [handles](crate::Obj), and its smart pointers convert by themselves.
//!
//! | To | Use |
//! |---|---|
//! | Take a pointer as a parameter | [`reference_type`] |
//! | Give scripts a pointer, and say how long it is good | [`show`] |
//! | Store a pointer that a script gave | [`keep`] |
//! | Free, take over or move an object at a script's request | [`retire`], [`take`], [`move_part`] |
//! | End an object where no script can run | [`Notifier`] |
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;

use super::modules::binding::renew_instance;
use super::spawn::{Spawn, bind_or_end, end_object};
use crate::error::{Error, ErrorKind, Result};
pub use crate::object::{
    CBody, Disposal, Keep, PointerField, Reference, Retirement, SmartPointer, find, parent_of,
    read_only, reference_type,
};
use crate::object::{
    Fit, HostType, Memory, Obj, Ownership, Reach, add_part, bequeath, check_unused, class_name,
    clear_fields, dependents_first, forget_if_collected, has_attachments, holder_of, inherit,
    insert_shown, is_freed_by_lua, keep_object, kept_by_all, lose_object, note_lua_state,
    note_result, note_shared_pointer, open_account, refine, registered_type, remove_part,
    root_held, set_leaving, set_memory, tie_of, with_parents,
};
use crate::value::{IntoLua, Value};
use crate::vm::{DeferredFlag, Lua, enter};

/// How long the memory of an object that the host [shows](show) is good. An object that is known
/// already keeps the lifetime that it has, unless it gains an owner.
#[non_exhaustive]
pub enum Lifetime {
    /// The host does not say, so the object must be known.
    Unknown,
    /// Until the host destroys it.
    Hosted,
    /// Until each such showing has had its [`end_loan`].
    Loan(Loan),
    /// As long as that parent, which it keeps alive if Lua owns that.
    PartOf(Obj),
    /// The same, for a field of that parent, which nothing can destroy or move by itself.
    MemberOf(Obj),
    /// Lua owns it through this pointer.
    Owned(Rc<dyn SmartPointer>),
}

impl std::fmt::Debug for Lifetime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Lifetime").field(&std::mem::discriminant(self)).finish()
    }
}

/// Why an object is shown for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loan {
    /// It is an argument of a call. Meanwhile scripts can neither have it destroyed, nor kept if it
    /// is new.
    Call,
    /// The host has a guard for it.
    Guard,
}

/// Finds or makes the object at an address, and gives it with the value that scripts know it by.
/// A new one is bound as `options` say. One that was known as a base of `class` becomes a `class`.
///
/// # Errors
/// If the object is new and its lifetime [unknown](Lifetime::Unknown), or binding it fails.
///
/// # Safety
/// `address` is an object of `class`, which is a raw class, for as long as `lifetime` says.
pub unsafe fn show(
    lua: &mut Lua,
    (class, address): (HostType, *mut u8),
    lifetime: Lifetime,
    options: Spawn,
) -> Result<(Obj, Value)> {
    // SAFETY: the caller vouches for the address.
    let (object, value) = unsafe {
        match find_to_show(lua, class, address, &lifetime)? {
            Some(object) => (object, show_again(lua, object, lifetime)?),
            None => show_new(lua, (class, address), lifetime, options)?,
        }
    };
    end_lost_objects(lua);
    Ok((object, value))
}

/// The known object that an address stands for, with its class brought up to date.
///
/// # Safety
/// `address` is an object of `class`.
unsafe fn find_to_show(
    lua: &mut Lua,
    class: HostType,
    address: *mut u8,
    lifetime: &Lifetime,
) -> Result<Option<Obj>> {
    // SAFETY: the address is an object of the class.
    while let Some(object) = unsafe { find(lua, class, address) }? {
        let gains_owner = matches!(lifetime, Lifetime::Owned(it) if it.is_shared().is_none());
        if !lua.is_alive(object) {
            return Ok((!gains_owner).then_some(object));
        } else if forget_if_collected(lua, object)? {
            continue;
        }
        // The userdata of a host's object has no finalizer, so a new object takes its place.
        let is_outgrown = gains_owner
            && lua.ownership_of(object)? != Ownership::Lua
            && !is_freed_by_lua(lua, object)?;
        // SAFETY: the object was found under this address and class.
        match unsafe { refine(lua, object, class, address) }? {
            Fit::Stale => notify(lua, object, true),
            _ if is_outgrown => notify(lua, object, false),
            Fit::Refined => return renew_instance(lua, object).map(|()| Some(object)),
            Fit::Same => return Ok(Some(object)),
        }
    }
    Ok(None)
}

fn show_again(lua: &mut Lua, object: Obj, lifetime: Lifetime) -> Result<Value> {
    let value = object.into_lua(lua)?;
    match lifetime {
        _ if !lua.is_alive(object) => {}
        Lifetime::Unknown => {}
        Lifetime::PartOf(parent) => note_result(lua, parent, object),
        Lifetime::MemberOf(parent) if parent_of(lua, object) == Some(parent) => {
            tie_of(lua, object)?.is_member = true
        }
        Lifetime::MemberOf(_) => {}
        Lifetime::Hosted => tie_of(lua, object)?.is_temporary = false,
        Lifetime::Loan(loan) => begin_loan(lua, object, loan)?,
        Lifetime::Owned(pointer) if !is_freed_by_lua(lua, object)? => {
            let is_counted = pointer.is_shared().is_some();
            // SAFETY: the pointer owns the object, which Lua did not free so far.
            unsafe { set_memory(lua, object, Memory::Held(pointer)) }?;
            remove_part(lua, object);
            if lua.ownership_of(object)? == Ownership::Lua {
                let mut tie = tie_of(lua, object)?;
                (tie.is_temporary, tie.root) = (false, None);
            }
            if has_attachments(lua, object)? {
                note_lua_state(lua, object)?;
            }
            is_counted.then(|| note_shared_pointer(lua));
        }
        Lifetime::Owned(pointer) if pointer.is_shared().is_some() => root_held(lua, object)?,
        Lifetime::Owned(pointer) => {
            pointer.give_up();
            return Err(Error::usage(format!("Lua owns this {} already", class_name(lua, object))));
        }
    }
    Ok(value)
}

/// # Safety
/// As for [`show`], and no object is known at that address.
unsafe fn show_new(
    lua: &mut Lua,
    at: (HostType, *mut u8),
    lifetime: Lifetime,
    options: Spawn,
) -> Result<(Obj, Value)> {
    let (ownership, memory) = match &lifetime {
        Lifetime::Unknown => {
            let message = format!("this {} is not exposed", lua.type_def(at.0)?.name());
            return Err(Error::new(ErrorKind::Unknown, message));
        }
        Lifetime::Hosted | Lifetime::Loan(Loan::Guard) => {
            (options.host_ownership(), Memory::Borrowed)
        }
        Lifetime::Loan(Loan::Call) | Lifetime::PartOf(_) | Lifetime::MemberOf(_) => {
            (Ownership::Lua, Memory::Borrowed)
        }
        Lifetime::Owned(pointer) => (Ownership::Lua, Memory::Held(pointer.clone())),
    };
    // SAFETY: the address is an object of the class for the lifetime, which is put in force next.
    let object = unsafe { insert_shown(lua, at, ownership, memory) }?;
    let prepare = |lua: &mut Lua| {
        // First, since the allocations below can run a finalizer that ends the parent.
        if let Lifetime::PartOf(parent) | Lifetime::MemberOf(parent) = lifetime {
            tie_of(lua, parent)?.parts.insert(object);
        }
        let root = (ownership == Ownership::Lua).then(|| lua.root(object)).transpose()?;
        match lifetime {
            Lifetime::PartOf(parent) => add_part(lua, parent, object)?,
            Lifetime::MemberOf(parent) => {
                tie_of(lua, object)?.is_member = true;
                add_part(lua, parent, object)?;
            }
            Lifetime::Loan(loan) => {
                begin_loan(lua, object, loan)?;
                let mut tie = tie_of(lua, object)?;
                (tie.is_temporary, tie.root) = (true, root.clone());
            }
            Lifetime::Owned(pointer) if pointer.is_shared().is_some() => note_shared_pointer(lua),
            Lifetime::Owned(_) => open_account(lua, object)?,
            Lifetime::Unknown | Lifetime::Hosted => {}
        }
        Ok(root)
    };
    let _root = prepare(lua).inspect_err(|_: &Error| end_object(lua, object))?;
    bind_or_end(lua, object, options)?;
    Ok((object, object.into_lua(lua)?))
}

fn begin_loan(lua: &Lua, object: Obj, loan: Loan) -> Result<()> {
    let mut tie = tie_of(lua, object)?;
    *(if loan == Loan::Call { &mut tie.loans } else { &mut tie.guards }) += 1;
    Ok(())
}

/// Returns whether the object must end now.
fn count_return(lua: &Lua, object: Obj, loan: Loan) -> bool {
    tie_of(lua, object).is_ok_and(|mut tie| {
        let count = if loan == Loan::Call { &mut tie.loans } else { &mut tie.guards };
        *count = count.saturating_sub(1);
        tie.is_temporary && tie.loans == 0 && tie.guards == 0
    })
}

/// Undoes one showing with [`Lifetime::Loan`]. The last ends an object that only loans have shown.
/// What that [keeps](keep) then stays until the `Env` closes, since the host may still point to it.
pub fn end_loan(lua: &mut Lua, object: Obj, loan: Loan) {
    if count_return(lua, object, loan) {
        enter(lua, |lua| end_alive(lua, object));
    }
}

/// Ends an object whose memory goes on.
fn end_alive(lua: &mut Lua, object: Obj) {
    let leaving = dependents_first(lua, &[object], Reach::Parts);
    set_leaving(lua, &leaving, true);
    bequeath(lua, kept_by_all(lua, &leaving));
    end_object(lua, object);
}

/// Says that `keeper` is about to store a pointer to `kept`, which it then keeps alive.
///
/// If the host ends `kept`, the keeper ends too, unless the pointer is in a field.
///
/// # Errors
/// If either is released or has no fixed address, or `kept` is only lent.
///
/// # Safety
/// A field lies in the keeper.
pub unsafe fn keep(lua: &mut Lua, keeper: Obj, kept: Option<Obj>, how: Keep) -> Result<()> {
    // SAFETY: the field lies in the keeper.
    unsafe { keep_object(lua, keeper, kept, how) }
}

/// Checks that a new object could [`keep`] this one, before that is made.
///
/// # Errors
/// If it is only lent.
pub fn check_keepable(lua: &Lua, kept: Obj) -> Result<()> {
    crate::object::check_keepable(lua, None, kept)
}

/// Ends an argument of the running function, or its parts, before the function
/// frees them. Keep the result until it has. The parent of moved parts keeps what they did.
///
/// # Errors
/// If Lua owns the object, or one of them is lent, kept, or in use by another running function.
pub fn retire(lua: &mut Lua, object: Obj, how: Disposal) -> Result<Retirement> {
    if how == Disposal::Whole && is_freed_by_lua(lua, object)? {
        let class = class_name(lua, object);
        return Err(Error::usage(format!("Lua owns this {class}, so the host cannot destroy it")));
    }
    let mut all = Retirement::new(lua);
    // A `Deinitialize` may get hold of more parts.
    while let ending @ [_, ..] = &check_unused(lua, object, how)?[..] {
        if how == Disposal::MovedParts {
            let moved: Vec<_> = ending
                .iter()
                .copied()
                .filter(|&it| matches!(is_freed_by_lua(lua, it), Ok(false)))
                .collect();
            set_leaving(lua, &moved, true);
            inherit(lua, object, kept_by_all(lua, &moved))
                .inspect_err(|_| set_leaving(lua, &moved, false))?;
            ending.iter().for_each(|&it| clear_fields(lua, it, |_| true));
        } else {
            all.hold_kept(lua, ending);
        }
        all.add(lua, ending);
        enter(lua, |lua| ending.iter().rev().for_each(|&it| end_object(lua, it)));
    }
    Ok(all)
}

/// Makes the host the owner of an argument of the running function, in place of Lua. The object
/// becomes a part of `parent`, or with none is released.
///
/// # Errors
/// If Lua does not own it alone, or it is lent, kept, or in use by another running function.
pub fn take(lua: &mut Lua, object: Obj, parent: Option<Obj>) -> Result<()> {
    let holder = holder_of(lua, object);
    if !is_freed_by_lua(lua, object)? || holder.as_ref().is_some_and(|it| it.is_shared().is_some())
    {
        let class = class_name(lua, object);
        return Err(Error::usage(format!(
            "Lua is not the one owner of this {class}, so it cannot give it away"
        )));
    }
    if parent.is_some_and(|parent| with_parents(lua, parent).any(|it| it == object)) {
        return Err(Error::usage(format!("this {} cannot own itself", class_name(lua, object))));
    }
    check_unused(lua, object, Disposal::Whole)?;
    if let Some(parent) = parent {
        add_part(lua, parent, object).inspect_err(|_| remove_part(lua, object))?;
    }
    // SAFETY: from here on the host frees the object.
    let previous = unsafe { set_memory(lua, object, Memory::Borrowed) }?;
    holder.inspect(|it| it.give_up());
    drop(previous);
    if parent.is_none() {
        enter(lua, |lua| end_alive(lua, object));
    }
    Ok(())
}

/// Checks that an object could [move](move_part) under a parent, before a function moves it.
///
/// # Errors
/// If Lua owns the object, it is lent or a field, or it would become a part of itself.
pub fn check_movable(lua: &Lua, object: Obj, parent: Obj) -> Result<()> {
    let (class, is_member) = (class_name(lua, object), tie_of(lua, object)?.is_member);
    check_keepable(lua, object)?;
    if is_member || is_freed_by_lua(lua, object)? {
        return Err(Error::usage(format!("this {class} is Lua's or a field, so it cannot move")));
    } else if with_parents(lua, parent).any(|it| it == object) {
        return Err(Error::usage(format!("this {class} cannot own itself")));
    }
    tie_of(lua, parent).map(drop)
}

/// Makes a part of one object a part of another, once a function has moved it there. An object that
/// the host owns stays the host's.
///
/// # Errors
/// As for [`check_movable`]. If memory runs out, the object is released.
pub fn move_part(lua: &mut Lua, object: Obj, parent: Obj) -> Result<()> {
    check_movable(lua, object, parent)?;
    if parent_of(lua, object).is_none_or(|it| it == parent) {
        return Ok(());
    }
    // Some of what the old parents have inherited may be for this part.
    let inherited = |it| tie_of(lua, it).map(|tie| tie.inherited.clone()).unwrap_or_default();
    let inherited = with_parents(lua, object).skip(1).flat_map(inherited).collect();
    let moved = lua.root(object).and_then(|_root| {
        inherit(lua, parent, inherited)?;
        remove_part(lua, object);
        add_part(lua, parent, object)
    });
    moved.inspect_err(|_| enter(lua, |lua| end_alive(lua, object)))
}

/// The shared pointer that an object is in, for the host to copy.
pub fn shared_pointer(lua: &mut Lua, object: Obj) -> Result<Rc<dyn SmartPointer>> {
    lua.ownership_of(object)?;
    let pointer =
        holder_of(lua, object).filter(|it| it.is_shared().is_some()).ok_or_else(|| {
            let class = class_name(lua, object);
            Error::expected(format_args!("{class} in a shared pointer"), "one that is not")
        })?;
    root_held(lua, object).map(|()| pointer)
}

/// The objects that are cut off from their memory and yet to be ended, and whether that is gone.
#[derive(Default)]
pub(crate) struct LostObjects(RefCell<Vec<(Obj, bool)>>);

/// Has scripts find an object released from now on. It ends once they can run.
fn notify(lua: &Lua, object: Obj, is_gone: bool) {
    lose_object(lua, object);
    lua.shared().script.lost.0.borrow_mut().push((object, is_gone));
    DeferredFlag::new(lua).set();
}

pub(crate) fn end_lost_objects(lua: &mut Lua) {
    for (object, is_gone) in lua.shared().script.lost.0.take() {
        enter(lua, |lua| if is_gone { end_object(lua, object) } else { end_alive(lua, object) });
    }
}

/// Ends objects where there is no token, as in a destructor that Lua's collector runs. Scripts find
/// them released at once, and their `Deinitialize` runs later. Once the `Env` has closed, it does
/// nothing.
pub struct Notifier(DeferredFlag);

impl std::fmt::Debug for Notifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Notifier")
    }
}

impl Notifier {
    /// Makes one for this `Env`.
    pub fn new(lua: &Lua) -> Self {
        Self(DeferredFlag::new(lua))
    }

    /// Like [`Lua::destroy`] for the object of a named class at an address, if there is one.
    ///
    /// # Safety
    /// As for [`find`]. This is not called from the `Env`'s allocator.
    pub unsafe fn destroy(&self, class: &str, address: *mut u8) {
        // SAFETY: the caller vouches for the address. `notify` leaves Lua alone, and frees only
        // adopted objects that no running function uses.
        unsafe {
            self.0.with_token(|lua| {
                find(lua, registered_type(lua, class)?, address)
                    .ok()?
                    .map(|it| notify(lua, it, true))
            })
        };
    }

    /// Like [`end_loan`].
    ///
    /// # Safety
    /// This is not called from the `Env`'s allocator.
    pub unsafe fn end_loan(&self, object: Obj, loan: Loan) {
        // SAFETY: neither function uses Lua. `notify` frees only adopted objects that no running
        // function uses.
        unsafe {
            self.0.with_token(|lua| {
                count_return(lua, object, loan).then(|| notify(lua, object, false))
            })
        };
    }
}
