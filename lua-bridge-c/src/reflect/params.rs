//! Parameters, and their places in a buffer.

use std::alloc::Layout;
use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::native::Reference;
use lua_bridge::{Mode, Obj, ParamDef, Result, Shape, Signature, Type};

use super::builder::DeclaringType;
use crate::c_type::Repr;
use crate::context::Context;
use crate::input::{Descriptor, lb_name, malformed, required};
use crate::status::{boundary, lb_status};
use crate::value::{lb_object, lb_value};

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

/// lb_param.mode: a return value that the thunk writes without reading it, and that starts as no
/// value. It is a struct that has no `copy` and no fields that own memory.
pub const LB_BLANK: u32 = 5;

/// The types `ref<T>` and `const_ref<T>`: a parameter that points to an object or a struct.
#[repr(C)]
pub struct lb_reference {
    /// The object as the class T, or the struct. NULL for nil.
    address: *mut c_void,
    /// All zeros for nil and for a struct.
    object: lb_object,
    /// The script has passed a read-only view, which only `const_ref` takes.
    is_read_only: bool,
    internal: *mut c_void,
}

const _: () = assert!(size_of::<lb_reference>() == size_of::<Reference>());

/// Frees the copy of a struct that lb_convert may have put in a reference, and leaves all zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_reference_free(reference: Option<&mut lb_reference>) -> lb_status {
    boundary(|| {
        let reference = std::ptr::from_mut(required(reference, "reference")?).cast::<Reference>();
        // SAFETY: the two structs have one layout, of which all zeros is a value. By the Values
        // rule, only this library has set `internal`.
        drop(unsafe { reference.replace(std::mem::zeroed()) });
        Ok(())
    })
}

/// Describes a parameter: a member of the host's parameter struct.
#[repr(C)]
pub struct lb_param {
    size: usize,
    name: lb_name,
    r#type: lb_name,
    offset: usize,
    mode: u32,
    /// What nil or a missing argument selects: a boolean, number or string. A parameter that is no
    /// number or bool also takes any value that has a `ref`. NULL is no default.
    default_value: *const lb_value,
}

impl Descriptor for lb_param {}

impl lb_param {
    pub(super) fn define(&self, context: &Rc<Context>) -> Result<ParamDef> {
        let mode = match self.mode {
            LB_IN => Mode::In,
            LB_OUT => Mode::Out,
            LB_IN_OUT => Mode::InOut,
            LB_RETURN | LB_BLANK => Mode::Return,
            LB_SELF => Mode::This,
            other => return Err(malformed(format_args!("{other} is no mode"))),
        };
        let (found, name) = (context.c_type(self.r#type.get("type")?)?, self.name.get("name")?);
        let param = match (self.mode, &found.repr) {
            // SAFETY: neither the struct nor a field has a `copy`, so its values are plain bytes.
            // By the Callbacks rule the thunk writes one.
            (LB_BLANK, Repr::Struct(_)) if found.is_plain => unsafe {
                ParamDef::blank_result(found.ty.clone())
            },
            (LB_BLANK, _) => return Err(malformed("only a struct of plain bytes can be blank")),
            (LB_OUT | LB_IN_OUT | LB_RETURN, Repr::Reference) => {
                return Err(malformed("a reference is only an input"));
            }
            (LB_OUT | LB_RETURN, _) if !found.has_default => {
                return Err(malformed("the type has no default for this output to start as"));
            }
            _ => ParamDef::new(name, found.ty.clone(), mode),
        };
        let param = param.at_offset(self.offset);
        let is_scalar = matches!(found.ty.shape(), Shape::Boolean | Shape::Integer | Shape::Number);
        // SAFETY: by the Descriptors rule, `default_value` is null or points to an `lb_value`.
        match unsafe { self.default_value.as_ref() } {
            Some(value) => Ok(match value.held(context).filter(|_| !is_scalar) {
                Some(held) => param.default(held?),
                // SAFETY: the value is part of an `lb_param`, which only the host makes.
                None => param.default(unsafe { value.to_constant() }?),
            }),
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
        None => ty.is::<Obj>() || ty.is::<Reference>(),
    };
    match signature.params().iter().find(|it| it.mode() == Mode::This && !fits(it.ty())) {
        Some(this) => {
            Err(malformed(format_args!("self is {}, not {}", this.ty().name(), declaring.name)))
        }
        None => Ok(()),
    }
}
