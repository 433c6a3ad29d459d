//! The host's way to an object's delegates: typed, or by name with a parameter buffer.

use std::marker::PhantomData;

use super::declare::DelegateArgs;
use super::role::{DELEGATES, Role};
use super::state::checked_list;
use super::store::calls::{broadcast_with, call_single};
use super::store::listeners::{
    Subscription, add_listener, has_listener, prune_listeners, read_candidate, remove_all_listeners,
};
use crate::error::{Error, Result};
use crate::object::{Obj, class_name, push_inputs, read_outputs};
use crate::reflect::ParamBuffer;
use crate::value::{FromLuaMulti, Function, HostFn, Key, Push, required_results};
use crate::vm::{Lua, StackIndex};

/// Defines a handle to a member of an object.
macro_rules! member_ref {
    ($(#[$doc:meta])* $name:ident<$($param:ident $(= $default:ty)?),*>) => {
        $(#[$doc])*
        ///
        /// Each method fails if the object is released, or its class has no such member.
        pub struct $name<$($param $(= $default)?),*> {
            object: Obj,
            name: &'static Key,
            types: PhantomData<fn() -> ($($param,)*)>,
        }

        impl<$($param),*> $name<$($param),*> {
            /// Names a member of an object. `#[derive(Class)]` generates a call for each field.
            #[inline]
            pub fn new(object: Obj<impl Sized>, name: &'static Key) -> Self {
                Self { object: object.erase(), name, types: PhantomData }
            }
        }

        impl<$($param),*> Clone for $name<$($param),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($param),*> Copy for $name<$($param),*> {}

        impl<$($param),*> std::fmt::Debug for $name<$($param),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({:?}, {})", stringify!($name), self.object, self.name.as_str())
            }
        }
    };
}

pub(super) use member_ref;

member_ref! {
    /// A [`Multicast`](crate::Multicast) of one object.
    ///
    /// ```
    /// use lua_bridge::{Class, Env, Multicast};
    ///
    /// #[derive(Class, Default)]
    /// struct Door { on_knock: Multicast<(i32,)> }
    ///
    /// let mut env = Env::new()?;
    /// let door = env.spawn(Door::default())?;
    /// env.exec("function Watch(door) door.on_knock:Add(function(n) knocks = n end) end")?;
    /// env.run("Watch", door)?;
    /// Door::on_knock(door).broadcast(&mut env, (3,))?;
    /// assert_eq!(env.global::<i32>("knocks")?, 3);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    MulticastRef<A>
}

member_ref! {
    /// A [`Delegate`](crate::Delegate) of one object.
    ///
    /// ```
    /// use lua_bridge::{Class, Delegate, Env};
    ///
    /// #[derive(Class, Default)]
    /// struct Turnstile { admits: Delegate<(i32,), bool> }
    ///
    /// let mut env = Env::new()?;
    /// let admits = Turnstile::admits(env.spawn(Turnstile::default())?);
    /// assert_eq!(admits.execute(&mut env, (7,))?, None);
    /// admits.bind(&mut env, |level: i32| level >= 5)?;
    /// assert_eq!(admits.execute(&mut env, (7,))?, Some(true));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    DelegateRef<A, R = ()>
}

impl<A: DelegateArgs> MulticastRef<A> {
    /// Calls each listener, in the order added, with its own copy of `args`. A listener's error
    /// goes to the error handler. If a listener destroys the object, the rest are skipped.
    ///
    /// # Errors
    /// Also if an argument does not convert, or the time limit ends the broadcast.
    #[inline]
    pub fn broadcast(self, lua: &mut Lua, args: A) -> Result<()> {
        broadcast_with(lua, (self.object, self.name), |lua| args.clone().push_all(lua))
    }

    /// Adds a Rust function or closure, of any shape that [`Lua::register`] takes.
    pub fn add<M>(self, lua: &mut Lua, listener: impl HostFn<M>) -> Result<Subscription> {
        let function = lua.create_function(listener)?;
        self.add_function(lua, &function)
    }

    /// Adds a Lua function, unless it is listening already.
    pub fn add_function(self, lua: &mut Lua, listener: &Function) -> Result<Subscription> {
        add_listening_function(lua, (self.object, self.name), &[Role::Multicast], listener)
    }

    /// Removes every listener.
    pub fn clear(self, lua: &mut Lua) -> Result<()> {
        clear_delegate(lua, self.object, self.name, &[Role::Multicast])
    }

    /// Whether there is a live listener.
    pub fn is_bound(self, lua: &mut Lua) -> Result<bool> {
        has_listener(lua, self.object, self.name, &[Role::Multicast])
    }

    /// Counts the live listeners.
    pub fn len(self, lua: &mut Lua) -> Result<usize> {
        delegate_len(lua, self.object, self.name, &[Role::Multicast])
    }
}

impl<A: DelegateArgs, R: FromLuaMulti> DelegateRef<A, R> {
    /// Calls the listener and converts its results. `None` if there is no listener.
    ///
    /// # Errors
    /// Also if the listener fails, or its result is wrong or missing.
    #[inline]
    pub fn execute(self, lua: &mut Lua, args: A) -> Result<Option<R>> {
        execute_for_host(
            lua,
            (self.object, self.name),
            (),
            |lua, ()| args.push_all(lua),
            |lua, (), first| required_results(lua, first),
        )
    }

    /// Makes a Rust function or closure the listener, of any shape that [`Lua::register`] takes.
    pub fn bind<M>(self, lua: &mut Lua, listener: impl HostFn<M>) -> Result<Subscription> {
        let function = lua.create_function(listener)?;
        self.bind_function(lua, &function)
    }

    /// Makes a Lua function the listener.
    pub fn bind_function(self, lua: &mut Lua, listener: &Function) -> Result<Subscription> {
        add_listening_function(lua, (self.object, self.name), &[Role::Single], listener)
    }

    /// Removes the listener, if there is one.
    pub fn unbind(self, lua: &mut Lua) -> Result<()> {
        clear_delegate(lua, self.object, self.name, &[Role::Single])
    }

    /// Whether there is a live listener.
    pub fn is_bound(self, lua: &mut Lua) -> Result<bool> {
        has_listener(lua, self.object, self.name, &[Role::Single])
    }
}

impl Lua {
    /// Like [`MulticastRef::broadcast`], with the inputs of a parameter buffer.
    ///
    /// # Errors
    /// If the object is released or has no such multicast delegate, or an input does not convert.
    pub fn broadcast_params<T>(
        &mut self,
        object: Obj<T>,
        name: &Key,
        params: &mut ParamBuffer,
    ) -> Result<()> {
        broadcast_with(self, (object.erase(), name), |lua| push_inputs(lua, params))
    }

    /// Like [`DelegateRef::execute`], on a parameter buffer, which takes the results. Returns
    /// whether there was a listener. Unless it succeeded, the buffer is unchanged.
    ///
    /// # Errors
    /// If the object is released or has no such single delegate, or the listener fails.
    pub fn execute_params<T>(
        &mut self,
        object: Obj<T>,
        name: &Key,
        params: &mut ParamBuffer,
    ) -> Result<bool> {
        let outcome = execute_for_host(
            self,
            (object.erase(), name),
            params,
            |lua, params| push_inputs(lua, params),
            |lua, params, first| read_outputs(lua, params, first),
        )?;
        Ok(outcome.is_some())
    }

    /// Adds a listener to a multicast delegate, or makes it that of a single one.
    ///
    /// # Errors
    /// If the object is released or has no such delegate.
    pub fn listen<T>(
        &mut self,
        object: Obj<T>,
        name: &Key,
        listener: &Function,
    ) -> Result<Subscription> {
        add_listening_function(self, (object.erase(), name), DELEGATES, listener)
    }

    /// Counts the live listeners of a delegate of either kind.
    ///
    /// # Errors
    /// If the object is released or has no such delegate.
    pub fn count_listeners<T>(&mut self, object: Obj<T>, name: &Key) -> Result<usize> {
        delegate_len(self, object.erase(), name, DELEGATES)
    }

    /// Removes every listener of a delegate of either kind.
    ///
    /// # Errors
    /// If the object is released or has no such delegate.
    pub fn clear_listeners<T>(&mut self, object: Obj<T>, name: &Key) -> Result<()> {
        clear_delegate(self, object.erase(), name, DELEGATES)
    }
}

/// Executes a delegate, and names it if a value does not convert. `state` goes to both steps.
#[inline]
fn execute_for_host<S, R>(
    lua: &mut Lua,
    (object, name): (Obj, &Key),
    mut state: S,
    push_args: impl FnOnce(&mut Lua, &mut S) -> Result<()>,
    read: impl FnOnce(&mut Lua, S, StackIndex) -> Result<R>,
) -> Result<Option<R>> {
    let mut lua = lua.guard();
    let blame = |lua: &Lua, error: Error| {
        error.context(format_args!("{}.{}", class_name(lua, object), name.as_str()))
    };
    let first = call_single(&mut lua, (object, name), |lua| {
        push_args(lua, &mut state).map_err(|error| blame(lua, error))
    })?;
    first.map(|first| read(&mut lua, state, first).map_err(|error| blame(&lua, error))).transpose()
}

fn add_listening_function(
    lua: &mut Lua,
    delegate: (Obj, &Key),
    wanted: &[Role],
    listener: &Function,
) -> Result<Subscription> {
    let mut lua = lua.guard();
    let function = lua.slot(1);
    listener.push_onto(&mut lua)?;
    let candidate = read_candidate(&mut lua, None, function)?;
    add_listener(&mut lua, delegate, wanted, candidate)
}

fn clear_delegate(lua: &mut Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<()> {
    if let Some(list) = checked_list(lua, object, name, wanted)? {
        remove_all_listeners(lua, &list);
    }
    Ok(())
}

fn delegate_len(lua: &mut Lua, object: Obj, name: &Key, wanted: &[Role]) -> Result<usize> {
    checked_list(lua, object, name, wanted)?.map_or(Ok(0), |list| prune_listeners(lua, &list))
}
