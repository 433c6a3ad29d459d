//! Lends references and borrowing closures to scripts, for a while.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;

use super::spawn::{Spawn, bind_or_end, end_object};
use crate::error::{Error, Result};
use crate::object::{Lending, lend};
use crate::reflect::{Class, Reflect, Type};
use crate::value::{Described, FromLua, Function, Own, ScopedFn, Value, Via};
use crate::vm::{Lua, drop_quietly, enter, push_revocable, revoke};

/// Lends data that lives for `'data` to scripts: see [`Lua::scope`].
pub struct Scope<'data> {
    /// The address of the `Env`'s state.
    env: usize,
    loans: RefCell<Vec<Lending>>,
    /// Invariant, so that it cannot shrink to let in what dies before the scope ends.
    data: PhantomData<fn(&'data ()) -> &'data ()>,
}

impl Lua {
    /// Runs `body`, in which scripts can be given references, and closures that borrow. When it
    /// returns or panics, whatever a script has kept of them is "released".
    ///
    /// ```
    /// use lua_bridge::{Class, Env};
    ///
    /// #[derive(Class)]
    /// struct Player { hp: i32 }
    ///
    /// let mut env = Env::new()?;
    /// env.exec("function Hit(player, log) player.hp = player.hp - 1; log('hit'); kept = player end")?;
    /// let (mut player, mut lines) = (Player { hp: 5 }, Vec::new());
    /// env.scope(|lua, scope| {
    ///     let player = scope.lend_mut(lua, &mut player)?;
    ///     let log = scope.function(lua, |line: String| lines.push(line))?;
    ///     lua.run("Hit", (player, log))
    /// })?;
    /// assert_eq!((player.hp, lines.len()), (4, 1));
    /// assert!(env.exec("return kept.hp").unwrap_err().to_string().contains("released"));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn scope<'data, R>(&mut self, body: impl FnOnce(&mut Lua, &Scope<'data>) -> R) -> R {
        let scope = Scope { env: env_address(self), loans: RefCell::default(), data: PhantomData };
        self.finally(|lua| body(lua, &scope), |lua| end_loans(lua, scope.loans.take()))
    }
}

fn env_address(lua: &Lua) -> usize {
    ptr::from_ref(lua.shared()).addr()
}

/// Ends each loan, the newest first, even if a `Deinitialize` makes the host panic.
fn end_loans(lua: &mut Lua, loans: Vec<Lending>) {
    let mut panics = Vec::new();
    for loan in loans.into_iter().rev() {
        match loan {
            Lending::Userdata(userdata) => revoke(lua, &userdata),
            Lending::Object(object) => {
                let end = || enter(lua, |lua| end_object(lua, object));
                panics.extend(catch_unwind(AssertUnwindSafe(end)).err());
            }
        }
    }
    let mut panics = panics.into_iter();
    if let Some(first) = panics.next() {
        panics.for_each(|other| drop_quietly(lua, other));
        resume_unwind(first);
    }
}

impl<'data> Scope<'data> {
    /// Lends an object, a struct or a container to be read. A struct or container is copied.
    ///
    /// # Errors
    /// If `lua` is another `Env`, the type is not defined there, or the class's module fails.
    pub fn lend<T: ?Sized + Lend<M>, M>(&self, lua: &mut Lua, value: &'data T) -> Result<Value> {
        // SAFETY: the reference lasts for `'data`, and so beyond the scope.
        unsafe { self.start(lua, (value.__as_ref(), false), T::__type()) }
    }

    /// Lends an object, a struct or a container, whose changes reach the host at once.
    ///
    /// # Errors
    /// As for [`lend`](Self::lend).
    pub fn lend_mut<T: ?Sized + Lend<M>, M>(
        &self,
        lua: &mut Lua,
        value: &'data mut T,
    ) -> Result<Value> {
        // SAFETY: the reference is exclusive for `'data`, and so beyond the scope.
        unsafe { self.start(lua, (ptr::from_mut(value.__as_mut()), true), T::__type()) }
    }

    /// Like [`Lua::create_function`], for a closure that borrows. It is dropped when the scope ends.
    ///
    /// # Errors
    /// If `lua` is another `Env`, or memory runs out.
    pub fn function<M>(
        &self,
        lua: &mut Lua,
        function: impl ScopedFn<M> + 'data,
    ) -> Result<Function> {
        self.check(lua)?;
        let lua = &mut *lua.guard();
        // SAFETY: the callable goes into one box. That is emptied on a failure, or else by the end of
        // the scope, when no call of it can be running.
        let callable = unsafe { function.__erase_scoped() }.callable;
        push_revocable(lua, callable, |held| {
            self.loans.borrow_mut().push(Lending::Userdata(held))
        })?;
        Function::from_slot(lua, lua.top())
    }

    /// # Safety
    /// The pointer is valid beyond the scope, as a reference that is exclusive if the flag says so.
    unsafe fn start<T: ?Sized + 'static>(
        &self,
        lua: &mut Lua,
        loan: (*const T, bool),
        ty: Option<Type>,
    ) -> Result<Value> {
        self.check(lua)?;
        // SAFETY: the loan is noted before Lua next runs, so the scope's end releases it.
        match unsafe { lend(lua, loan, ty) }? {
            Lending::Object(object) => {
                self.loans.borrow_mut().push(Lending::Object(object));
                bind_or_end(lua, object, Spawn::new()).and_then(|object| lua.convert(object))
            }
            Lending::Userdata(userdata) => {
                self.loans.borrow_mut().push(Lending::Userdata(userdata.clone()));
                let lua = &mut *lua.guard();
                lua.push_copy(userdata.at())?;
                Value::from_slot(lua, lua.top())
            }
        }
    }

    fn check(&self, lua: &Lua) -> Result<()> {
        match env_address(lua) == self.env {
            true => Ok(()),
            false => Err(Error::usage("this scope belongs to another Env")),
        }
    }
}

impl std::fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").field("loans", &self.loans.borrow().len()).finish()
    }
}

/// A type that a [`Scope`] can lend: a class, with lifetimes or without, a struct or a container.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be lent to a script",
    note = "derive `Class` or `Struct` for it"
)]
pub trait Lend<Marker> {
    /// The type that the `Env` knows it by.
    #[doc(hidden)]
    type __Known: ?Sized + 'static;

    #[doc(hidden)]
    fn __as_ref(&self) -> &Self::__Known;

    #[doc(hidden)]
    fn __as_mut(&mut self) -> &mut Self::__Known;

    #[doc(hidden)]
    fn __type() -> Option<Type> {
        None
    }
}

/// Marks the classes.
pub enum AsObject {}

macro_rules! lent_as_they_are {
    ($([$($generics:tt)*] $marker:ty $(, $ty:expr)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Lend<$marker> for T {
            type __Known = T;

            fn __as_ref(&self) -> &T {
                self
            }

            fn __as_mut(&mut self) -> &mut T {
                self
            }

            $(fn __type() -> Option<Type> {
                Some($ty)
            })?
        }
    )*};
}

lent_as_they_are! {
    [T: ?Sized + Class] AsObject;
    [T: Reflect] Own, Type::of::<T>();
    [T: Described<M>, M] Via<M>;
}
