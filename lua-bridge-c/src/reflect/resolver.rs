//! Asks one of the host's resolvers for a type or a member, and takes its answer.

use std::cell::RefCell;
use std::ffi::{CString, c_void};
use std::rc::Rc;

use lua_bridge::{Member, Result, TypeDef};

use super::builder::{Builder, DeclaringType};
use crate::callback::UserData;
use crate::context::Context;
use crate::handles::{lb_handle, lookup};
use crate::input::{lb_name, usage};
use crate::status::lb_status;

/// Looks a type or member up, and answers with an lb_provide function, or not at all if there is
/// none. A hit is cached; a miss is not. Providing may ask it for other types. Restricted.
pub type lb_resolver =
    Option<extern "C" fn(request: lb_handle, name: lb_name, data: *mut c_void) -> lb_status>;

pub(super) type Resolve = extern "C" fn(lb_handle, lb_name, *mut c_void) -> lb_status;

/// What a resolver is asked, and its answer.
pub(super) struct Request<Scope, Answer> {
    pub name: String,
    /// Where the name is looked up.
    pub scope: Scope,
    answer: RefCell<Option<Answer>>,
}

/// The answer is `None` for a container, which scripts see no table for.
pub(super) type TypeRequest = Request<(), Option<TypeDef>>;
pub(super) type MemberRequest = Request<Option<DeclaringType>, Member>;

pub(super) fn call_resolver<Scope: 'static, Answer: 'static>(
    context: &Context,
    (resolve, data): (Resolve, &UserData),
    scope: Scope,
    name: &str,
) -> Result<Option<Answer>> {
    let Ok(terminated) = CString::new(name) else { return Ok(None) };
    // SAFETY: only the resolver gets it, and `terminated` outlives that call.
    let c_name = unsafe { lb_name::new(&terminated) };
    let request = Rc::new(Request { name: name.into(), scope, answer: RefCell::new(None) });
    context.with_request(request.clone(), |handle| {
        data.restricted(|data| resolve(handle, c_name, data))
    })?;
    Ok(request.answer.take())
}

/// Answers a request, once.
pub(super) fn provide<Scope: 'static, Answer: 'static>(
    handle: lb_handle,
    name: &lb_name,
    build: impl FnOnce(&Builder, &Request<Scope, Answer>) -> Result<Answer>,
) -> Result<()> {
    let (env, request) = lookup::<Request<Scope, Answer>>(handle, "a request for such an answer")?;
    let (context, name) = (Context::by_id(env)?, name.get("name")?);
    if name != request.name || request.answer.borrow().is_some() {
        return Err(usage(format_args!(
            "the request is for '{}', and takes one answer",
            request.name
        )));
    }
    request.answer.replace(Some(Builder::run(&context, |builder| build(builder, &request))?));
    Ok(())
}
