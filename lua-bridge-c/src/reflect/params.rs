//! Parameters, and their places in a buffer.

use std::alloc::Layout;
use std::rc::Rc;

use lua_bridge::{Mode, Obj, ParamDef, Result, Signature, Type};

use super::builder::DeclaringType;
use crate::context::Context;
use crate::input::{lb_name, malformed};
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

impl lb_param {
    pub(super) fn define(&self, context: &Rc<Context>) -> Result<ParamDef> {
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
            // SAFETY: the value is part of an `lb_param`, which only the host makes.
            Some(value) => Ok(param.default(unsafe { value.to_constant() }?)),
            None => Ok(param),
        }
    }
}

/// Places the parameters in a buffer of `size` bytes, and after it a `self` that the host left out.
pub(super) fn lay_out(
    mut params: Vec<ParamDef>,
    size: usize,
    declaring: Option<&DeclaringType>,
) -> Result<Signature> {
    let too_large = |_| malformed("the parameters are too large");
    let align = params.iter().map(|it| it.ty().layout().align()).max().unwrap_or(1);
    let mut layout = Layout::from_size_align(size, align).map_err(too_large)?;
    let plain = Signature::with_layout(params.clone(), layout)?;
    let Some(declaring) = declaring.filter(|_| params.iter().all(|it| it.mode() != Mode::This))
    else {
        return Ok(plain);
    };
    let ty = declaring.structure.clone().unwrap_or_else(|| Type::object(&declaring.name, false));
    let offset;
    (layout, offset) = layout.extend(ty.layout()).map_err(too_large)?;
    params.insert(0, ParamDef::new("self", ty, Mode::This).at_offset(offset));
    Signature::with_layout(params, layout)
}

/// Refuses a `self` that would give the thunk something other than its declaring type as `this_`.
pub(super) fn check_self(signature: &Signature, declaring: &DeclaringType) -> Result<()> {
    let fits = |ty: &Type| match &declaring.structure {
        Some(structure) => ty.name() == structure.name(),
        None => ty.is::<Obj>(),
    };
    match signature.params().iter().find(|it| it.mode() == Mode::This && !fits(it.ty())) {
        Some(this) => {
            Err(malformed(format_args!("self is {}, not {}", this.ty().name(), declaring.name)))
        }
        None => Ok(()),
    }
}
