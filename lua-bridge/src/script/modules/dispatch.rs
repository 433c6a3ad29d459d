//! From the host to a script: runs a module's override, or else the native body.

use std::rc::Rc;

use super::state::{blame_function, peek_and_push_function, push_module_function};
use crate::error::{Error, Result};
use crate::object::{
    Binding, Invoker, Obj, Packed, Reference, binding_of, is_destroyed, peek_instance,
    prefetch_objects, push_inputs, push_object, read_outputs,
};
use crate::reflect::{FunctionDef, ParamBuffer, ParamDef, Signature};
use crate::script::owner::Owner;
use crate::script::tasks::task::launch_task;
use crate::value::{FromLuaMulti, IntoLuaMulti, Key, Mode, required_results};
use crate::vm::{Contained, Lua, StackGuard, StackIndex, cancel_count};

impl Lua {
    /// Runs the function `name` of the object's module, with `self` and `args`. If there is none,
    /// runs `native`. `#[lua(overridable)]` generates a call of this.
    ///
    /// # Errors
    /// If the object is released, or whichever runs fails. After a failed override, `native` does
    /// not run.
    #[cfg_attr(optimized, inline(always))]
    pub fn dispatch<T, A: IntoLuaMulti, R: FromLuaMulti>(
        &mut self,
        object: Obj<T>,
        name: &Key,
        args: A,
        native: impl FnOnce(&mut Lua, A) -> Result<R>,
    ) -> Result<R> {
        let overridden = |mut found: Override, args: A| {
            args.push_all(&mut found.lua)?;
            found.call(required_results)
        };
        override_or_native(self, (object.erase(), name), args, overridden, native)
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
        override_or_native(self, (object.erase(), name), args, overridden, native)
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
            push_inputs(&mut found.lua, params)?;
            match latent {
                true => found.start_task(object.erase()),
                false => found.call(|lua, first| read_outputs(lua, params, first)),
            }
            .map(|()| true)
        };
        override_or_native(self, (object.erase(), name), (), overridden, |_, ()| Ok(false))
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
        let cancels = cancel_count(self);
        for (index, &object) in objects.iter().enumerate() {
            prefetch_objects(self, &objects[index..]);
            if !is_destroyed(self, object) {
                let outcome = dispatch(self, object);
                if outcome.is_err() || cancels.is_some() {
                    report_or_stop(self, outcome, cancels)?;
                }
            }
        }
        Ok(())
    }

    /// Whether dispatching `name` on the object would run a script's function.
    pub fn is_overridden<T>(&mut self, object: Obj<T>, name: &Key) -> Result<bool> {
        override_or_native(self, (object.erase(), name), (), |_, ()| Ok(true), |_, ()| Ok(false))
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
            let result = required_results(lua, first)?;
            Ok((result, O::from_slots(lua, first.plus(R::COUNT), R::COUNT + 1)?))
        })
    };
    override_or_native(lua, (object.erase(), name), args, overridden, native)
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
        let this = signature.index_of(Mode::This);
        let this = this.ok_or_else(|| refuse("only a method can be overridden"))?;
        let is_output = |param: &ParamDef| param.is_out() || param.mode() == Mode::Return;
        if latent && signature.params().iter().any(is_output) {
            return Err(refuse("a latent override cannot return anything"));
        }
        let native = Contained::new(native);
        let native: Invoker = Rc::new(move |lua, buffer| native(lua, buffer));
        let (key, body) = (Key::from(name.clone()), native.clone());
        let dispatch = move |lua: &mut Lua, params: &mut ParamBuffer| {
            let object: Obj = if params.param(this)?.ty().is::<Obj>() {
                *params.get(this)?
            } else if params.param(this)?.ty().is::<Reference>() {
                params.get::<Reference>(this)?.object().unwrap_or(Obj::NULL)
            } else {
                lua.param(params, this)?
            };
            let is_overridden = lua.dispatch_params(object, &key, params, latent)?;
            if is_overridden { Ok(()) } else { body(lua, params) }
        };
        Ok(Self::from_invokers(name, signature, Rc::new(dispatch), Some(native)))
    }
}

/// An override that is ready for its arguments: a handler, the function and `self` are pushed.
struct Override<'a> {
    lua: StackGuard<'a>,
    module: u32,
    name: &'a Key,
}

impl Override<'_> {
    /// Calls it, and has `read` convert the results, from the given slot on.
    #[cfg_attr(optimized, inline(always))]
    fn call<R>(mut self, read: impl FnOnce(&mut Lua, StackIndex) -> Result<R>) -> Result<R> {
        let handler = self.lua.slot(1);
        self.lua.call_slots(handler)?;
        read(&mut self.lua, handler.plus(1))
            .map_err(|error| blame_function(&self.lua, self.module, self.name, error))
    }

    fn start_task(mut self, owner: Obj) -> Result<()> {
        let function = self.lua.slot(2);
        let owner = Owner::of(&self.lua, owner);
        launch_task(&mut self.lua, owner, function, None).map(drop)
    }
}

/// Runs `overridden` if the object's module has a function of this name, and else `native`.
/// `state` goes to whichever runs.
#[cfg_attr(optimized, inline(always))]
fn override_or_native<S, R>(
    lua: &mut Lua,
    (object, name): (Obj, &Key),
    state: S,
    overridden: impl FnOnce(Override, S) -> Result<R>,
    native: impl FnOnce(&mut Lua, S) -> Result<R>,
) -> Result<R> {
    let Some(Binding { module, .. }) = binding_of(lua, object)? else {
        return native(lua, state);
    };
    run_override(lua, object.into(), module, name, state, overridden)
        .unwrap_or_else(|state| native(lua, state))
}

/// Gives `state` back if there is no override. This is out of line, so that the rest of a dispatch
/// is small enough to inline.
#[inline(never)]
fn run_override<S, R>(
    lua: &mut Lua,
    object: Packed,
    module: u32,
    name: &Key,
    state: S,
    overridden: impl FnOnce(Override, S) -> Result<R>,
) -> std::result::Result<Result<R>, S> {
    let mut lua = lua.guard();
    let found = match peek_and_push_override(&mut lua, object.into(), module, name) {
        Some(found) => Ok(found),
        None => push_override(&mut lua, object, module, name),
    };
    match found {
        Ok(true) => {
            #[cfg(feature = "tracing")]
            let _span = tracing::debug_span!(
                target: "lua_bridge",
                "dispatch",
                module = &*super::state::module_name(&lua, module),
                function = name.as_str(),
            )
            .entered();
            Ok(overridden(Override { lua, module, name }, state))
        }
        Ok(false) => Err(state),
        Err(error) => Ok(Err(error)),
    }
}

/// Pushes a handler, a module's function and `self`, and returns true, if it has that function.
#[cfg_attr(direct, cold)]
#[inline(never)]
fn push_override(lua: &mut Lua, object: Packed, module: u32, name: &Key) -> Result<bool> {
    lua.push_handler()?;
    Ok(push_module_function(lua, module, name)?
        && push_object(lua, object.into()).map(|()| true)?)
}

/// A shortcut for [`push_override`].
#[cfg_attr(optimized, inline(always))]
fn peek_and_push_override(lua: &mut Lua, object: Obj, module: u32, name: &Key) -> Option<bool> {
    peek_and_push_function(
        lua,
        module,
        name,
        true,
        #[cfg_attr(optimized, inline(always))]
        |lua, function| Some([function, peek_instance(lua, object)?]),
    )
}

/// Reports one object's error, or fails if the whole loop must stop. It counts the host's requests
/// to cancel, because the outcome does not show them: a cancelled task ends with no error, and a
/// dropped wait fails with the same kind of error.
fn report_or_stop(lua: &mut Lua, outcome: Result<()>, cancels_before: Option<u64>) -> Result<()> {
    let stop = match lua.check_time() {
        Ok(()) if cancel_count(lua) != cancels_before => Some(Error::cancelled_by_host()),
        checked => checked.err(),
    };
    if let Err(error) = outcome {
        if stop.as_ref().is_some_and(|stop| stop.kind() == error.kind()) {
            return Err(error);
        }
        lua.report_error(&error);
    }
    stop.map_or(Ok(()), Err)
}
