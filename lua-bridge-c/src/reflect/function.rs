//! Functions: one thunk and a parameter buffer.

use std::alloc::Layout;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use lua_bridge::{FunctionDef, HostType, Lua, Mode, Obj, ParamBuffer, ParamDef, Result, Shape};
use lua_bridge::{Signature, Type};

use super::members::{Builder, Owner};
use crate::context::{Context, UserData, lb_env, lb_finalizer};
use crate::input::{check_flags, descriptors, lb_name, malformed};
use crate::objects::class_named;
use crate::status::{lb_status, outcome};
use crate::value::lb_value;

/// lb_param.mode: from the caller.
pub const LB_IN: u32 = 0;
/// lb_param.mode: back to the caller, after the return value.
pub const LB_OUT: u32 = 1;
/// lb_param.mode: both ways.
pub const LB_IN_OUT: u32 = 2;
/// lb_param.mode: the return value.
pub const LB_RETURN: u32 = 3;
/// lb_param.mode: a method's `self`, for a thunk that wants its lb_object. It comes first, and
/// implies LB_METHOD.
pub const LB_SELF: u32 = 4;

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

/// Describes a parameter: a member of the host's parameter struct.
#[repr(C)]
pub struct lb_param {
    size: usize,
    name: lb_name,
    r#type: lb_name,
    offset: usize,
    mode: u32,
    /// What nil or a missing argument selects: a boolean, number or string. NULL is no default.
    default_value: *const lb_value,
}

/// Describes a function, an operator or a delegate.
#[repr(C)]
pub struct lb_function {
    size: usize,
    /// A metamethod's name, such as `__add`, makes an operator, which gets both operands in order.
    pub(crate) name: lb_name,
    pub(crate) flags: u32,
    pub(super) thunk: lb_thunk,
    /// At most 64, `self` included.
    params: *const lb_param,
    param_count: usize,
    /// The size of the parameter struct.
    params_size: usize,
    doc: lb_name,
    pub(crate) data: *mut c_void,
    pub(crate) finalize: lb_finalizer,
}

impl lb_param {
    fn define(&self, context: &Rc<Context>) -> Result<ParamDef> {
        let mode = match self.mode {
            LB_IN => Mode::In,
            LB_OUT => Mode::Out,
            LB_IN_OUT => Mode::InOut,
            LB_RETURN => Mode::Return,
            LB_SELF => Mode::This,
            other => return Err(malformed(format_args!("{other} is no mode"))),
        };
        let ty = context.c_type(self.r#type.get("type")?)?.ty.clone();
        let param = ParamDef::new(self.name.get("name")?, ty, mode).at_offset(self.offset);
        // SAFETY: by the Descriptors rule, `default_value` is null or points to an `lb_value`.
        match unsafe { self.default_value.as_ref() } {
            Some(value) => Ok(param.default(super::members::constant(value)?)),
            None => Ok(param),
        }
    }
}

/// Places the parameters in a buffer of `size` bytes, and after it a `self` that the host left out.
pub(super) fn lay_out(
    mut params: Vec<ParamDef>,
    size: usize,
    owner: Option<&Owner>,
) -> Result<Signature> {
    let too_large = |_| malformed("the parameters are too large");
    let align = params.iter().map(|it| it.ty().layout().align()).max().unwrap_or(1);
    let mut layout = Layout::from_size_align(size, align).map_err(too_large)?;
    let plain = Signature::with_layout(params.clone(), layout)?;
    let Some(owner) = owner.filter(|_| params.iter().all(|it| it.mode() != Mode::This)) else {
        return Ok(plain);
    };
    let ty = owner.structure.clone().unwrap_or_else(|| Type::object(&owner.name, false));
    let offset;
    (layout, offset) = layout.extend(ty.layout()).map_err(too_large)?;
    params.insert(0, ParamDef::new("self", ty, Mode::This).at_offset(offset));
    Signature::with_layout(params, layout)
}

/// Refuses a `self` that would give the thunk something other than its owner as `this_`.
fn check_self(signature: &Signature, owner: &Owner) -> Result<()> {
    let fits = |ty: &Type| match &owner.structure {
        Some(structure) => ty.name() == structure.name(),
        None => ty.is::<Obj>(),
    };
    match signature.params().iter().find(|it| it.mode() == Mode::This && !fits(it.ty())) {
        Some(this) => {
            Err(malformed(format_args!("self is {}, not {}", this.ty().name(), owner.name)))
        }
        None => Ok(()),
    }
}

/// Finds a thunk's `self` in its buffer.
enum Receiver {
    Struct(usize),
    Object(usize, String, Cell<Option<HostType>>),
}

impl Receiver {
    fn of(signature: &Signature) -> Result<Option<Self>> {
        let Some(this) = signature.params().iter().find(|it| it.mode() == Mode::This) else {
            return Ok(None);
        };
        match (this.ty().is::<Obj>(), this.ty().shape()) {
            (true, Shape::Named(class)) => {
                Ok(Some(Self::Object(this.offset(), class.clone(), Cell::new(None))))
            }
            (true, _) => {
                Err(malformed("self must be an object of a named class, and not optional"))
            }
            (false, _) => Ok(Some(Self::Struct(this.offset()))),
        }
    }

    #[inline]
    fn address(&self, lua: &mut Lua, params: *mut u8) -> Result<*mut u8> {
        match self {
            Self::Struct(offset) => Ok(params.wrapping_add(*offset)),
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
pub(super) struct Body {
    pub thunk: lb_thunk,
    pub data: Rc<UserData>,
    pub flags: u32,
}

impl Body {
    pub fn define(
        self,
        context: &Rc<Context>,
        name: &str,
        signature: &Signature,
    ) -> Result<FunctionDef> {
        let thunk = self.thunk.ok_or_else(|| malformed("thunk is NULL"))?;
        let (host, pointer, kept) = (context.clone(), self.data.pointer, self.data);
        let run = move |lua: &mut Lua, this: *mut u8, params: *mut u8| {
            let _finalized_with_the_function = &kept;
            outcome(host.lend(lua, |env| thunk(env, this.cast(), params.cast(), pointer)))
        };
        let (receiver, is_latent) = (Receiver::of(signature)?, self.flags & LB_LATENT != 0);
        if receiver.is_none() && self.flags & (LB_LATENT | LB_OVERRIDABLE) == 0 {
            let plain = move |lua: &mut Lua, params: &mut ParamBuffer| {
                run(lua, ptr::null_mut(), params.as_mut_ptr())
            };
            return Ok(FunctionDef::dynamic(name, signature, plain));
        }
        let body = move |lua: &mut Lua, params: &mut ParamBuffer| {
            let params = params.as_mut_ptr();
            let this =
                receiver.as_ref().map_or(Ok(ptr::null_mut()), |it| it.address(lua, params))?;
            run(lua, this, params)
        };
        if self.flags & LB_OVERRIDABLE != 0 {
            FunctionDef::dynamic_overridable(name, signature, is_latent, body)
        } else if is_latent {
            let context = context.clone();
            let latent = move |lua: &mut Lua, params: &mut ParamBuffer| {
                context.run_latent(lua, params, &body)
            };
            Ok(FunctionDef::dynamic(name, signature, latent).latent())
        } else {
            Ok(FunctionDef::dynamic(name, signature, body))
        }
    }
}

impl lb_function {
    /// With an `owner`, the signature has a `self`.
    pub(crate) fn signature(
        &self,
        context: &Rc<Context>,
        owner: Option<&Owner>,
    ) -> Result<Signature> {
        check_flags(self.flags, LB_VARIADIC * 2 - 1, "flags")?;
        if self.flags & LB_VARIADIC != 0 {
            return Err(malformed("a variadic function is no event"));
        }
        if self.flags & (LB_MULTICAST | LB_DELEGATE) != 0 && !self.flags.is_power_of_two() {
            return Err(malformed("a delegate has no other flag"));
        }
        // SAFETY: `lb_param` starts with `size`. The Descriptors and Arrays rules cover `params`
        // and `param_count`.
        let params = unsafe { descriptors(self.params, self.param_count, "params") }?;
        let params = params.iter().enumerate().map(|(index, param)| {
            param.define(context).map_err(|error| error.context(format_args!("params[{index}]")))
        });
        lay_out(params.collect::<Result<_>>()?, self.params_size, owner)
    }

    pub(super) fn doc(&self) -> Result<&str> {
        self.doc.doc()
    }

    pub(super) fn define(&self, builder: &Builder, owner: Option<&Owner>) -> Result<FunctionDef> {
        let is_method = self.flags & (LB_METHOD | LB_OVERRIDABLE) != 0;
        if self.flags & (LB_MULTICAST | LB_DELEGATE) != 0 || (is_method && owner.is_none()) {
            return Err(malformed(
                "only a class or struct has methods, and only a class delegates",
            ));
        }
        if self.flags & LB_OVERRIDABLE != 0 && owner.is_some_and(|it| it.structure.is_some()) {
            return Err(malformed("only a class has overridable functions"));
        }
        let (name, receiver) = (self.name.get("name")?, owner.filter(|_| is_method));
        let data = builder.user_data(self.data, self.finalize);
        let body = Body { thunk: self.thunk, data, flags: self.flags };
        let def = if self.flags & LB_VARIADIC == 0 {
            let signature = self.signature(builder.context, receiver)?;
            owner.map_or(Ok(()), |owner| check_self(&signature, owner))?;
            body.define(builder.context, name, &signature)
        } else if self.param_count == 0 {
            body.define_variadic(builder.context, name, receiver)
        } else {
            Err(malformed("a variadic function has no lb_param"))
        };
        Ok(def?.with_doc(self.doc()?))
    }
}
