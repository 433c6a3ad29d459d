//! Calls a function that is described at run time, through a parameter buffer.

use std::ffi::c_int;
use std::rc::Rc;

use super::buffer::{fill_buffer, return_buffer};
use super::c_body::CBody;
use super::in_use::{end_conversions, using_arguments};
use super::reference::{is_mutable, write_back};
use super::thunks::Offsets;
use crate::error::Result;
use crate::object::values::read::read_owned;
use crate::reflect::{FunctionDef, Kind, ParamBuffer, Scalar, Signature, Type};
use crate::value::{ErasedFn, Exit, Mode, Trial};
use crate::vm::{Callable, Contained, Lua, RawFunction, State, closure_data, guarded_entry};

/// The host's side of a dynamic function.
pub(crate) type Invoker = Rc<Invoke>;
type Invoke = dyn Fn(&mut Lua, &mut ParamBuffer) -> Result<()>;

impl FunctionDef {
    /// Describes a function at run time. Each call fills a buffer of its own, runs `invoke`,
    /// and returns the result and the outs from it. With a [`Mode::This`] it is a method.
    ///
    /// ```
    /// use lua_bridge::{Env, FunctionDef, Mode, ParamDef, Signature, Type};
    ///
    /// let signature = Signature::new([
    ///     ParamDef::new("name", Type::of::<String>(), Mode::In).default("world"),
    ///     ParamDef::result(Type::of::<String>()),
    /// ])?;
    /// let mut env = Env::new()?;
    /// env.define_function(FunctionDef::dynamic("Greet", &signature, |_, params| {
    ///     params.set(1, format!("Hello, {}", params.get::<String>(0)?))
    /// }))?;
    /// assert_eq!(env.eval::<String>("return Host.Greet()")?, "Hello, world");
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn dynamic(
        name: impl Into<String>,
        signature: &Signature,
        invoke: impl Fn(&mut Lua, &mut ParamBuffer) -> Result<()> + 'static,
    ) -> Self {
        let invoke = Contained::new(invoke);
        let invoke: Invoker = Rc::new(move |lua, buffer| invoke(lua, buffer));
        Self::from_invokers(name.into(), signature, invoke, None)
    }

    /// Like [`dynamic`](Self::dynamic), where `invoke` only calls a C function. Most calls then go
    /// straight there.
    ///
    /// # Safety
    /// `invoke` does just what `body` describes, and keeps alive what that points to. If `self` is
    /// a [reference](crate::native::reference_type), a clone of the result outlives the `Env`'s
    /// calls of it.
    #[doc(hidden)]
    pub unsafe fn dynamic_c(
        name: impl Into<String>,
        signature: &Signature,
        body: CBody,
        invoke: impl Fn(&mut Lua, &mut ParamBuffer) -> Result<()> + 'static,
    ) -> Self {
        let invoke = Contained::new(invoke);
        let invoke: Invoker = Rc::new(move |lua, buffer| invoke(lua, buffer));
        Self::described(name.into(), signature, Dynamic::callable(signature, invoke, Some(body)))
    }

    /// With `native`, the function is overridable and `invoke` dispatches.
    pub(crate) fn from_invokers(
        name: String,
        signature: &Signature,
        invoke: Invoker,
        native: Option<Invoker>,
    ) -> Self {
        let mut def = Self::described(name, signature, Dynamic::callable(signature, invoke, None));
        def.native = native.map(|native| Dynamic::callable(signature, native, None));
        def
    }

    fn described(name: String, signature: &Signature, callable: Callable) -> Self {
        let positional = || signature.positional().map(|(index, _)| &signature.params()[index]);
        let result = signature.params().iter().filter(|param| param.mode() == Mode::Return);
        let erased = ErasedFn {
            callable,
            params: positional().map(|param| (param.ty().shape().clone(), param.mode())).collect(),
            trials: positional().map(|param| trial(param.ty().clone())).collect(),
            results: result.map(|param| param.ty().shape().clone()).collect(),
            latent: false,
        };
        let mut def = Self::from_erased(name, erased);
        for (info, param) in def.params.iter_mut().zip(positional()) {
            (info.name, info.default) = (param.name.clone(), param.default.clone());
        }
        def.is_method = signature.index_of(Mode::This).is_some();
        def
    }
}

fn trial(ty: Type) -> Trial {
    let rounds = matches!(ty.kind(), Kind::Scalar(Scalar::F32));
    Trial {
        convert: Rc::new(move |lua, at| read_owned(&mut lua.guard(), &ty, at).map(drop)),
        rounds,
    }
}

/// The data of a dynamic function's closure.
pub(super) struct Dynamic {
    pub signature: Signature,
    invoke: Invoker,
    /// The closure in `invoke`. Finding that from an `Rc<dyn _>` takes several instructions.
    pub invoke_at: *const Invoke,
    has_mutable_reference: bool,
    /// Empty unless the function has a thunk.
    pub offsets: Offsets,
    #[cfg(direct)]
    pub plan: Option<super::c_leaf::Plan>,
}

impl Dynamic {
    #[cfg_attr(not(direct), allow(unused_variables))]
    fn callable(signature: &Signature, invoke: Invoker, body: Option<CBody>) -> Callable {
        let offsets = Offsets::of(signature);
        let (entry, leaf) =
            offsets.as_ref().map_or((general as RawFunction, None), Offsets::entries);
        // A thunk's leaf is quicker for what it serves.
        #[cfg(direct)]
        let plan =
            body.filter(|_| leaf.is_none()).and_then(|it| super::c_leaf::Plan::of(signature, it));
        #[cfg(direct)]
        let leaf = leaf.or(plan.as_ref().map(|plan| plan.leaf()));
        let (signature, invoke_at) = (signature.clone(), Rc::as_ptr(&invoke));
        let function = Self {
            has_mutable_reference: signature.params().iter().any(|it| is_mutable(it.ty())),
            signature,
            invoke,
            invoke_at,
            offsets: offsets.unwrap_or_default(),
            #[cfg(direct)]
            plan,
        };
        // SAFETY: each of these reads a `Dynamic`, and each leaf the offsets or plan that chose it.
        unsafe { Callable::new(entry, function).with_leaf(leaf) }
    }
}

/// The entry of a function that has no thunk.
///
/// # Safety
/// Lua calls this, as a closure whose data is a `Dynamic`.
unsafe extern "C-unwind" fn general(state: State) -> c_int {
    // SAFETY: the closure's data is a `Dynamic`, and the buffer is gone before `end`.
    unsafe {
        let ending = guarded_entry(state, |lua| {
            let function = closure_data::<Dynamic>(lua)?;
            function.signature.with_buffer(|buffer| {
                let arguments = lua.stack_height();
                using_arguments(lua, |lua| {
                    fill_buffer(lua, buffer, 0)?;
                    end_conversions(lua)?;
                    (function.invoke)(lua, buffer)
                })?;
                if function.has_mutable_reference {
                    write_back(lua, buffer)?;
                }
                match buffer.suspension() {
                    Some(suspend) => Ok(Err(suspend)),
                    None => return_buffer(lua, buffer, 0, arguments).map(Ok),
                }
            })
        });
        end(state, ending)
    }
}

/// How a call ends: with this many results, or by waiting.
pub(super) type Ending = std::result::Result<usize, Suspend>;
/// Makes the calling task wait.
pub(super) type Suspend = unsafe fn(State) -> Exit;

/// Gives a callback's return value, or suspends it.
///
/// # Safety
/// `state` is running the callback, and no frame between here and Lua has anything to drop.
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn end(state: State, ending: Ending) -> c_int {
    // SAFETY: no frame between here and Lua has anything to drop, so `suspend` may yield.
    ending.map_or_else(|suspend| unsafe { suspend(state) }.count(), |count| count as c_int)
}
