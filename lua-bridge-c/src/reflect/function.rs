//! The descriptors of functions, operators and delegates.

use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::{FunctionDef, Member, PropertyDef, Result, Signature};

use super::builder::{Builder, DeclaringType, with_error_context};
use super::params::{check_self, lay_out, lb_param};
use super::thunk::lb_thunk;
use super::thunk::{
    LB_DELEGATE, LB_GETTER, LB_METHOD, LB_MULTICAST, LB_OVERLOAD, LB_OVERRIDABLE, LB_PURE,
    LB_SETTER, LB_VARIADIC, Thunk,
};
use crate::callback::lb_finalizer;
use crate::context::Context;
use crate::input::{Descriptor, check_flags, descriptors, lb_name, malformed};

/// Describes a function, an operator or a delegate.
#[repr(C)]
pub struct lb_function {
    size: usize,
    /// A metamethod's name, such as `__add`, makes an operator, which gets both operands in order.
    pub(crate) name: lb_name,
    pub(crate) flags: u32,
    thunk: lb_thunk,
    /// At most 64, `self` included.
    params: *const lb_param,
    param_count: usize,
    /// The size of the parameter struct.
    params_size: usize,
    doc: lb_name,
    data: *mut c_void,
    finalize: lb_finalizer,
}

impl Descriptor for lb_function {}

impl lb_function {
    /// With a declaring type, the signature has a `self`.
    pub(crate) fn signature(
        &self,
        context: &Rc<Context>,
        declaring: Option<&DeclaringType>,
    ) -> Result<Signature> {
        check_flags(self.flags, LB_PURE * 2 - 1, "flags")?;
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
        lay_out(params.collect::<Result<_>>()?, self.params_size, declaring)
    }

    pub(super) fn define(
        &self,
        builder: &Builder,
        declaring: Option<&DeclaringType>,
    ) -> Result<FunctionDef> {
        match self.flags & (LB_GETTER | LB_SETTER) {
            0 => self.define_body(builder, declaring),
            _ => Err(malformed("a getter is a type's member, and a setter needs a getter")),
        }
    }

    /// The property that this is the getter of.
    pub(super) fn property(
        &self,
        setter: Option<&Self>,
        builder: &Builder,
        declaring: Option<&DeclaringType>,
    ) -> Result<PropertyDef> {
        let accessor = |it: &Self, role| match it.flags & !LB_METHOD == role {
            true => it.define_body(builder, declaring),
            false => Err(malformed("a getter or setter has no other flag than LB_METHOD")),
        };
        let (get, set) =
            (accessor(self, LB_GETTER)?, setter.map(|it| accessor(it, LB_SETTER)).transpose()?);
        match get.is_method() {
            is_method if set.iter().any(|it| it.is_method() != is_method) => {
                Err(malformed("only one of the getter and the setter has a self"))
            }
            true => Ok(PropertyDef::computed(get, set)),
            false => Ok(PropertyDef::computed_static(get, set)),
        }
    }

    fn define_body(
        &self,
        builder: &Builder,
        declaring: Option<&DeclaringType>,
    ) -> Result<FunctionDef> {
        let is_method = self.flags & (LB_METHOD | LB_OVERRIDABLE) != 0;
        if self.flags & (LB_MULTICAST | LB_DELEGATE) != 0 || (is_method && declaring.is_none()) {
            return Err(malformed(
                "only a class or struct has methods, and only a class delegates",
            ));
        }
        if self.flags & LB_OVERRIDABLE != 0 && declaring.is_some_and(|it| it.structure.is_some()) {
            return Err(malformed("only a class has overridable functions"));
        }
        let (name, receiver) = (self.name.get("name")?, declaring.filter(|_| is_method));
        let data = builder.user_data(self.data, self.finalize);
        let thunk = Thunk { thunk: self.thunk, data, flags: self.flags & !LB_OVERLOAD };
        let def = if self.flags & LB_VARIADIC == 0 {
            let signature = self.signature(builder.context, receiver)?;
            declaring.map_or(Ok(()), |declaring| check_self(&signature, declaring))?;
            thunk.define(builder.context, name, &signature)
        } else if self.param_count == 0 {
            thunk.define_variadic(builder.context, name, receiver)
        } else {
            Err(malformed("a variadic function has no lb_param"))
        };
        let def = def?.with_doc(self.doc.doc()?);
        Ok(if self.flags & LB_OVERLOAD != 0 { def.overload() } else { def })
    }

    pub(super) fn member(
        &self,
        builder: &Builder,
        declaring: Option<&DeclaringType>,
    ) -> Result<Member> {
        with_error_context(&self.name, |name| {
            let is_class = declaring.is_some_and(|it| it.structure.is_none());
            let signature = || self.signature(builder.context, None);
            let delegate = match self.flags {
                LB_MULTICAST if is_class => PropertyDef::dynamic_multicast(name, &signature()?),
                LB_DELEGATE if is_class => PropertyDef::dynamic_delegate(name, &signature()?),
                flags if flags & LB_GETTER != 0 => {
                    return self.property(None, builder, declaring).map(Member::Property);
                }
                _ => return self.define(builder, declaring).map(Member::Function),
            };
            if self.thunk.is_some() {
                return Err(malformed("a delegate has no thunk"));
            }
            builder.user_data(self.data, self.finalize);
            Ok(Member::Property(delegate.with_doc(self.doc.doc()?)))
        })
    }
}
