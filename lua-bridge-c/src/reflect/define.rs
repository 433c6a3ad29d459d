//! The API functions that register types and functions, and that answer a resolver's requests.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::Value;

use super::builder::{Builder, with_error_context};
use super::function::lb_function;
use super::loader::{Loader, add_export};
use super::members::{lb_constant, lb_property};
use super::resolver::{MemberRequest, TypeRequest, lb_resolver, provide};
use super::types::{LB_EXTENSION, lb_type};
use crate::callback::{UserData, lb_finalizer};
use crate::context::{lb_env, with_env};
use crate::handles::lb_handle;
use crate::input::{class_named, descriptor, required};
use crate::results::with_result;
use crate::status::{boundary, lb_status};
use crate::value::lb_value;

/// Registers a type in one env. The structs, enums and containers that it uses are defined
/// earlier, exported, or known to a resolver; so is its base.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_define(env: *mut lb_env, r#type: *const lb_type) -> lb_status {
    with_env(env, |context, lua| {
        // SAFETY: `lb_type` starts with `size`, and the Descriptors rule covers `type`.
        let ty = unsafe { descriptor(r#type, "type") }?;
        let name = ty.name.get("name")?;
        if ty.category == LB_EXTENSION {
            class_named(lua, name)?;
        }
        context.types.roll_back_on_error(name, || {
            Builder::run(context, |builder| {
                ty.build(builder)?.map_or(Ok(()), |def| lua.define(def).map(drop))
            })
        })
    })
}

/// Registers a function directly under `Host`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_define_function(
    env: *mut lb_env,
    function: *const lb_function,
) -> lb_status {
    with_env(env, |context, lua| {
        // SAFETY: `lb_function` starts with `size`, and the Descriptors rule covers `function`.
        let function = unsafe { descriptor(function, "function") }?;
        Builder::run(context, |builder| {
            lua.define_function(with_error_context(&function.name, |_| {
                function.define(builder, None)
            })?)
        })
    })
}

/// Makes a Lua function, to store wherever the host likes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_function_new(
    env: *mut lb_env,
    function: *const lb_function,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |context, lua| {
        // SAFETY: `lb_function` starts with `size`, and the Descriptors rule covers `function`.
        let function = unsafe { descriptor(function, "function") }?;
        Builder::run(context, |builder| {
            let def = with_error_context(&function.name, |_| function.define(builder, None))?;
            lua.create_function_from(&def).map(Value::Function)
        })
    })
}

/// Registers a type for every env that opens later, in any order; lb_open validates it. Libraries
/// and extensions of one name are joined. Unlike any other descriptor it is not copied, so it and
/// all that it points to last for good, and its finalizers never run. Any thread may call this,
/// also before `main`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_export(r#type: *const lb_type) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_type` starts with `size`, and the Descriptors rule covers `type`.
        unsafe { descriptor(r#type, "type") }?.name.get("name")?;
        // SAFETY: by the Descriptors rule, an exported one lasts until the process ends.
        unsafe { add_export(r#type) };
        Ok(())
    })
}

/// Adds a source of the types that are neither defined nor exported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_add_resolver(
    env: *mut lb_env,
    resolve: lb_resolver,
    data: *mut c_void,
    finalize: lb_finalizer,
) -> lb_status {
    with_env(env, |_, lua| {
        let (resolve, data) = (required(resolve, "resolve")?, UserData::new(data, finalize));
        let loader = lua.data::<Rc<Loader>>()?;
        data.take_ownership();
        loader.add_resolver(resolve, data);
        Ok(())
    })
}

/// Answers a request for a type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_type(request: lb_handle, r#type: *const lb_type) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_type` starts with `size`, and the Descriptors rule covers `type`.
        let ty = unsafe { descriptor(r#type, "type") }?;
        provide(request, &ty.name, |builder, request: &TypeRequest| {
            builder.context.types.roll_back_on_error(&request.name, || ty.build(builder))
        })
    })
}

/// Answers a request for a member. A struct's field that owns memory must be listed instead,
/// unless its storage has `copy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_property(
    request: lb_handle,
    property: *const lb_property,
) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_property` starts with `size`, and the Descriptors rule covers `property`.
        let property = unsafe { descriptor(property, "property") }?;
        provide(request, &property.name, |builder, request: &MemberRequest| {
            property.member(builder, request.scope.as_ref())
        })
    })
}

/// Answers a request for a member, with a function or a delegate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_function(
    request: lb_handle,
    function: *const lb_function,
) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_function` starts with `size`, and the Descriptors rule covers `function`.
        let function = unsafe { descriptor(function, "function") }?;
        provide(request, &function.name, |builder, request: &MemberRequest| {
            function.member(builder, request.scope.as_ref())
        })
    })
}

/// Answers a request for a member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_constant(
    request: lb_handle,
    constant: *const lb_constant,
) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_constant` starts with `size`, and the Descriptors rule covers `constant`.
        let constant = unsafe { descriptor(constant, "constant") }?;
        provide(request, &constant.name, |_, _: &MemberRequest| constant.member())
    })
}
