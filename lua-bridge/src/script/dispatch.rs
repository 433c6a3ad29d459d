//! From the host to a script: runs a module's override, or else the native body.

use std::rc::Rc;

use crate::error::{Error, Result};
use crate::object::{Binding, Invoker, Obj, Packed};
use crate::reflect::{FunctionDef, ParamBuffer, Signature};
use crate::value::{FromLuaMulti, IntoLuaMulti, Key, Mode};
use crate::vm::{Lua, LuaType, StackGuard, StackIndex};

/// An override that is ready for its arguments: a handler, the function and `self` are pushed.
struct Override<'a> {
    lua: StackGuard<'a>,
    module: u32,
    name: &'a Key,
}

impl Override<'_> {
    /// Calls it, and has `read` convert the results, from the given slot on.
    #[inline(always)]
    fn call<R>(mut self, read: impl FnOnce(&mut Lua, StackIndex) -> Result<R>) -> Result<R> {
        let handler = self.lua.slot(1);
        self.lua.call_slots(handler)?;
        read(&mut self.lua, handler.plus(1)).map_err(|error| self.blame(error))
    }

    fn start_task(mut self, owner: Obj) -> Result<()> {
        let function = self.lua.slot(2);
        self.lua.start_owned_task(owner, function)
    }

    #[cold]
    fn blame(&self, error: Error) -> Error {
        let module = self.lua.shared().script.modules.borrow().all[self.module as usize].1.clone();
        error.context(format_args!("{module}.{}", self.name.as_str()))
    }
}

impl Lua {
    /// Runs `overridden` if the object's module has a function of this name, and else `native`.
    /// `state` goes to whichever runs.
    #[inline(always)]
    fn choose<S, R>(
        &mut self,
        (object, name): (Obj, &Key),
        state: S,
        overridden: impl FnOnce(Override, S) -> Result<R>,
        native: impl FnOnce(&mut Lua, S) -> Result<R>,
    ) -> Result<R> {
        let Some(Binding { module, .. }) = self.binding_of(object)? else {
            return native(self, state);
        };
        self.run_override(object.into(), module, name, state, overridden)
            .unwrap_or_else(|state| native(self, state))
    }

    /// Gives `state` back if there is no override. Stands apart, so that what is left of a
    /// dispatcher is small enough to inline.
    #[inline(never)]
    fn run_override<S, R>(
        &mut self,
        object: Packed,
        module: u32,
        name: &Key,
        state: S,
        overridden: impl FnOnce(Override, S) -> Result<R>,
    ) -> std::result::Result<Result<R>, S> {
        let mut lua = self.guard();
        let found = match lua.peek_and_push_override(object.into(), module, name) {
            Some(found) => Ok(found),
            None => lua.push_override(object, module, name),
        };
        match found {
            Ok(true) => Ok(overridden(Override { lua, module, name }, state)),
            Ok(false) => Err(state),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Pushes a handler, a module's function and `self`, and returns true, if it has that function.
    #[cfg_attr(direct, cold)]
    #[inline(never)]
    fn push_override(&mut self, object: Packed, module: u32, name: &Key) -> Result<bool> {
        self.push_handler()?;
        Ok(self.push_module_function(module, name)?
            && self.push_object(object.into()).map(|()| true)?)
    }

    #[inline(always)]
    fn peek_and_push_override(&mut self, object: Obj, module: u32, name: &Key) -> Option<bool> {
        let Some(function) = self.peek_module_function(module, name)? else { return Some(false) };
        self.push_peeked_call([function, self.peek_instance(object)?]).map(|()| true)
    }

    /// Converts a script function's results. Where one is expected, none at all is an error, even
    /// if nil would convert.
    #[inline(always)]
    pub(crate) fn required_results<R: FromLuaMulti>(&mut self, first: StackIndex) -> Result<R> {
        let results = R::from_slots(self, first, 1)?;
        if R::COUNT > 0 && self.type_at(first) == LuaType::None {
            return Err(Error::expected("a result", "no value"));
        }
        Ok(results)
    }

    /// Runs the function `name` of the object's module, with `self` and `args`. If there is none,
    /// runs `native`. `#[lua(overridable)]` generates a call of this.
    ///
    /// # Errors
    /// If the object is released, or whichever runs fails. After a failed override, `native` does
    /// not run.
    #[inline(always)]
    pub fn dispatch<T, A: IntoLuaMulti, R: FromLuaMulti>(
        &mut self,
        object: Obj<T>,
        name: &Key,
        args: A,
        native: impl FnOnce(&mut Lua, A) -> Result<R>,
    ) -> Result<R> {
        let overridden = |mut found: Override, args: A| {
            args.push_all(&mut found.lua)?;
            found.call(Lua::required_results)
        };
        self.choose((object.erase(), name), args, overridden, native)
    }

    /// Like [`dispatch`](Self::dispatch), but an override runs as a task that the object owns, so
    /// it may wait, and its error goes to the error handler.
    pub fn dispatch_latent<T, A: IntoLuaMulti>(
        &mut self,
        object: Obj<T>,
        name: &Key,
        args: A,
        native: impl FnOnce(&mut Lua, A) -> Result<()>,
    ) -> Result<()> {
        let overridden = |mut found: Override, args: A| {
            args.push_all(&mut found.lua)?;
            found.start_task(object.erase())
        };
        self.choose((object.erase(), name), args, overridden, native)
    }

    /// Like [`dispatch`](Self::dispatch), on a parameter buffer, which takes the results. Returns
    /// whether an override ran; if none did, the caller runs the native body. A `latent` one runs
    /// as with [`dispatch_latent`](Self::dispatch_latent), and gives no results.
    pub fn dispatch_params<T>(
        &mut self,
        object: Obj<T>,
        name: &Key,
        params: &mut ParamBuffer,
        latent: bool,
    ) -> Result<bool> {
        let overridden = |mut found: Override, ()| {
            found.lua.push_inputs(params)?;
            match latent {
                true => found.start_task(object.erase()),
                false => found.call(|lua, first| lua.read_outputs(params, first)),
            }
            .map(|()| true)
        };
        self.choose((object.erase(), name), (), overridden, |_, ()| Ok(false))
    }

    /// Runs `dispatch` on each object in turn, as a game does in every frame. An error goes to the
    /// error handler and spares the other objects. Those that are destroyed by their turn are
    /// skipped. Each call into Lua has the time limit to itself.
    ///
    /// ```
    /// use lua_bridge::{Class, Env, Lua, Obj, Result, export};
    ///
    /// #[derive(Class, Default)]
    /// struct Snail { x: f64 }
    ///
    /// #[export]
    /// impl Snail {
    ///     #[lua(overridable)]
    ///     fn tick(this: Obj<Self>, lua: &mut Lua, dt: f64) -> Result<()> {
    ///         lua.get_mut(this).map(|snail| snail.x += dt)
    ///     }
    /// }
    ///
    /// let mut env = Env::new()?;
    /// let snails = [env.spawn(Snail::default())?, env.spawn(Snail::default())?];
    /// env.dispatch_each(&snails, |lua, snail| Snail::tick(snail, lua, 0.5))?;
    /// assert_eq!(env.get(snails[1])?.x, 0.5);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the host cancels, or this runs within a call that is out of time. The rest are left out.
    #[inline]
    pub fn dispatch_each<T>(
        &mut self,
        objects: &[Obj<T>],
        mut dispatch: impl FnMut(&mut Lua, Obj<T>) -> Result<()>,
    ) -> Result<()> {
        let cancels = self.cancel_count();
        for (index, &object) in objects.iter().enumerate() {
            self.prefetch_objects(&objects[index..]);
            if !self.is_destroyed(object) {
                let outcome = dispatch(self, object);
                if outcome.is_err() || cancels.is_some() {
                    self.report_or_stop(outcome, cancels)?;
                }
            }
        }
        Ok(())
    }

    /// The outcome alone does not tell whether the host has cancelled. A cancelled task ends
    /// quietly, and a wait that the host drops fails with the same kind of error.
    fn report_or_stop(&mut self, outcome: Result<()>, cancels_before: Option<u64>) -> Result<()> {
        let stop = match self.check_time() {
            Ok(()) if self.cancel_count() != cancels_before => Some(Error::cancelled_by_host()),
            checked => checked.err(),
        };
        if let Err(error) = outcome {
            if stop.as_ref().is_some_and(|stop| stop.kind() == error.kind()) {
                return Err(error);
            }
            self.report_error(&error);
        }
        stop.map_or(Ok(()), Err)
    }

    /// Whether dispatching `name` on the object would run a script's function.
    pub fn is_overridden<T>(&mut self, object: Obj<T>, name: &Key) -> Result<bool> {
        self.choose((object.erase(), name), (), |_, ()| Ok(true), |_, ()| Ok(false))
    }
}

/// Like [`Lua::dispatch`], with outs `O` after the result. They are optional in an override.
#[inline]
pub fn dispatch_with_outs<T, A: IntoLuaMulti, R: FromLuaMulti, O: FromLuaMulti>(
    lua: &mut Lua,
    object: Obj<T>,
    name: &Key,
    args: A,
    native: impl FnOnce(&mut Lua, A) -> Result<(R, O)>,
) -> Result<(R, O)> {
    let overridden = |mut found: Override, args: A| {
        args.push_all(&mut found.lua)?;
        found.call(|lua, first| {
            Ok((
                lua.required_results(first)?,
                O::from_slots(lua, first.plus(R::COUNT), R::COUNT + 1)?,
            ))
        })
    };
    lua.choose((object.erase(), name), args, overridden, native)
}

impl FunctionDef {
    /// Like [`dynamic`](Self::dynamic), for a method that modules can override. Scripts' calls
    /// dispatch; the host's own go through [`Lua::dispatch_params`], with the same `latent`.
    ///
    /// # Errors
    /// If the signature has no [`Mode::This`], or is `latent` and has outputs.
    pub fn dynamic_overridable(
        name: impl Into<String>,
        signature: &Signature,
        latent: bool,
        native: impl Fn(&mut Lua, &mut ParamBuffer) -> Result<()> + 'static,
    ) -> Result<Self> {
        let name = name.into();
        let refuse = |mistake| Error::definition(mistake).context(&name);
        let this = signature
            .index_of(Mode::This)
            .ok_or_else(|| refuse("only a method can be overridden"))?;
        if latent
            && signature.params().iter().any(|param| param.is_out() || param.mode() == Mode::Return)
        {
            return Err(refuse("a latent override cannot return anything"));
        }
        let native = crate::vm::Contained::new(native);
        let native: Invoker = Rc::new(move |lua, buffer| native(lua, buffer));
        let key = Key::from(name.clone());
        let body = native.clone();
        let dispatch = move |lua: &mut Lua, params: &mut ParamBuffer| {
            let object: Obj = if params.param(this)?.ty().is::<Obj>() {
                *params.get(this)?
            } else {
                lua.param(params, this)?
            };
            if lua.dispatch_params(object, &key, params, latent)? {
                Ok(())
            } else {
                body(lua, params)
            }
        };
        Ok(Self::from_invokers(name, signature, Rc::new(dispatch), Some(native)))
    }
}
