//! Calls the host's thunks, with `self` and a parameter buffer.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use lua_bridge::native::{CBody, Reference};
use lua_bridge::{FunctionDef, HostType, Lua, Mode, Obj, ParamBuffer, Result, Shape, Signature};

use crate::callback::UserData;
use crate::context::{Context, lb_env};
use crate::input::{class_named, malformed};
use crate::latent::run_latent;
use crate::status::{lb_status, status_to_error, status_to_result};

/// lb_function.flags: takes `self`, which needs no lb_param.
pub const LB_METHOD: u32 = 1;
/// lb_function.flags: a method that modules can override. The thunk is its native body. Scripts'
/// calls dispatch by themselves; the host's go through lb_dispatch.
pub const LB_OVERRIDABLE: u32 = 2;
/// lb_function.flags: the thunk may call lb_suspend. With LB_OVERRIDABLE it means instead that
/// an override runs as a task, so it may wait, and returns nothing.
pub const LB_LATENT: u32 = 4;
/// lb_function.flags: runs when scripts call the type, as in `Host.Vec3(1, 2, 3)`.
pub const LB_CONSTRUCTOR: u32 = 8;
/// lb_function.flags, alone: no function, but a class's multicast delegate. It has no thunk.
pub const LB_MULTICAST: u32 = 16;
/// lb_function.flags, alone: no function, but a class's single delegate. It has no thunk.
pub const LB_DELEGATE: u32 = 32;
/// lb_function.flags: takes and returns any number of values. It has no lb_param, and its thunk's
/// `params` is an lb_variadic. It may also be a constructor, or a class's method.
pub const LB_VARIADIC: u32 = 64;
/// lb_function.flags: shares its name with the other functions that say so, or is one of several
/// constructors. A call picks among them by the count and types of its arguments.
pub const LB_OVERLOAD: u32 = 128;
/// lb_function.flags: no function, but the getter of a property of this name. Without `self`, the
/// property is the type's own, as in `Host.Actor.Count`.
pub const LB_GETTER: u32 = 256;
/// lb_function.flags: the setter that goes with an LB_GETTER of the same lb_type.
pub const LB_SETTER: u32 = 512;
/// lb_function.flags: the thunk uses neither its env nor a lua_State, as an operator of a vector
/// need not. One that makes a struct is then quicker.
pub const LB_PURE: u32 = 1024;

/// Runs a host function. In `params` the inputs are set and the outputs hold their defaults; the
/// bridge owns them all, so assign outputs as their types say. `this_` is NULL, or the address of
/// the object as the declaring class (valid until a script next runs), or of a copy of the struct,
/// which is written back.
pub type lb_thunk = Option<
    extern "C" fn(
        env: *mut lb_env,
        this_: *mut c_void,
        params: *mut c_void,
        data: *mut c_void,
    ) -> lb_status,
>;

type Run<Env> = extern "C" fn(*mut Env, *mut c_void, *mut c_void, *mut c_void) -> lb_status;

/// Finds a thunk's `self` in its buffer.
enum Receiver {
    Struct(usize),
    Reference(usize),
    Object(usize, String, Cell<Option<HostType>>),
}

impl Receiver {
    fn of(signature: &Signature) -> Result<Option<Self>> {
        let Some(this) = signature.params().iter().find(|it| it.mode() == Mode::This) else {
            return Ok(None);
        };
        let is_reference = this.ty().is::<Reference>();
        match (this.ty().is::<Obj>() || is_reference, this.ty().shape()) {
            (true, Shape::Named(_)) if is_reference => Ok(Some(Self::Reference(this.offset()))),
            (true, Shape::Named(class)) => {
                Ok(Some(Self::Object(this.offset(), class.clone(), Cell::new(None))))
            }
            (true, _) => {
                Err(malformed("self must be an object of a named class, and not optional"))
            }
            (false, _) => Ok(Some(Self::Struct(this.offset()))),
        }
    }

    /// # Safety
    /// `params` is a buffer of the signature that this was made from, with its inputs set.
    #[inline]
    unsafe fn address(&self, lua: &mut Lua, params: *mut u8) -> Result<*mut u8> {
        match self {
            Self::Struct(offset) => Ok(params.wrapping_add(*offset)),
            Self::Reference(offset) => {
                // SAFETY: `of` took the offset from a `self` whose type is `Reference`, and that is
                // set.
                Ok(unsafe { (*params.add(*offset).cast::<Reference>()).address() })
            }
            Self::Object(offset, name, known) => {
                let class = known.get().map_or_else(|| class_named(lua, name), Ok)?;
                known.set(Some(class));
                // SAFETY: `of` took the offset from a `self` parameter whose type is `Obj`. The
                // contract makes `params` a buffer of that signature, with its inputs set.
                lua.address_of(unsafe { params.add(*offset).cast::<Obj>().read() }, class)
            }
        }
    }
}

/// The host's side of a function.
pub(super) struct Thunk {
    pub thunk: lb_thunk,
    pub data: Rc<UserData>,
    pub flags: u32,
}

impl Thunk {
    pub fn function(&self) -> Result<Run<lb_env>> {
        self.thunk.ok_or_else(|| malformed("thunk is NULL"))
    }

    pub fn define(
        self,
        context: &Rc<Context>,
        name: &str,
        signature: &Signature,
    ) -> Result<FunctionDef> {
        let thunk = self.function()?;
        let (host, pointer, kept) = (context.clone(), self.data.pointer, self.data);
        let is_pure = self.flags & LB_PURE != 0;
        let run = move |lua: &mut Lua, this: *mut u8, params: *mut u8| {
            let _finalized_with_the_function = &kept;
            let thread = if is_pure { ptr::dangling_mut() } else { lua.as_raw() };
            status_to_result(
                host.call_host_on(thread, |env| thunk(env, this.cast(), params.cast(), pointer)),
            )
        };
        let (receiver, is_latent) = (Receiver::of(signature)?, self.flags & LB_LATENT != 0);
        let direct = CBody {
            // SAFETY: the two types differ only in what their first pointer points to.
            function: unsafe { std::mem::transmute::<Run<lb_env>, Run<c_void>>(thunk) },
            context: context.handle().cast(),
            data: pointer,
            thread: context.thread_cell(),
            is_pure,
            error: status_to_error,
        };
        if receiver.is_none() && self.flags & (LB_LATENT | LB_OVERRIDABLE) == 0 {
            let plain = move |lua: &mut Lua, params: &mut ParamBuffer| {
                run(lua, ptr::null_mut(), params.as_mut_ptr())
            };
            // SAFETY: `run` does what `direct` describes, and keeps the context and the data.
            return Ok(unsafe { FunctionDef::dynamic_c(name, signature, direct, plain) });
        }
        let is_kept = matches!(receiver, Some(Receiver::Reference(_)));
        let body = move |lua: &mut Lua, params: &mut ParamBuffer| {
            let params = params.as_mut_ptr();
            // SAFETY: `receiver` is from `signature`, which each definition below is given with
            // this body. The bridge calls it with a buffer of that signature, with the inputs set.
            let this = receiver
                .as_ref()
                .map_or(Ok(ptr::null_mut()), |it| unsafe { it.address(lua, params) })?;
            run(lua, this, params)
        };
        if self.flags & LB_OVERRIDABLE != 0 {
            FunctionDef::dynamic_overridable(name, signature, is_latent, body)
        } else if is_latent {
            let context = context.clone();
            let latent = move |lua: &mut Lua, params: &mut ParamBuffer| {
                run_latent(&context, lua, params, &body)
            };
            Ok(FunctionDef::dynamic(name, signature, latent).latent())
        } else {
            // SAFETY: `run` does what `direct` describes, and keeps the context and the data. The
            // context keeps a method that has a reference as `self` until the env has closed.
            let def = unsafe { FunctionDef::dynamic_c(name, signature, direct, body) };
            context.methods.borrow_mut().extend(is_kept.then(|| def.clone()));
            Ok(def)
        }
    }
}
