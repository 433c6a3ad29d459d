//! Marks Lua's heap together with that of a tracing host.

use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::Obj;

use crate::context::{lb_env, with_env};
use crate::handles::{lb_handle, lookup};
use crate::input::required;
use crate::status::{boundary, lb_status};
use crate::value::lb_object;

/// Marks the `count` objects that Lua has reached and all that they lead to, and the first time the
/// host's own roots too. It answers with lb_provide_marked for each object that it newly marks, and
/// runs no script.
pub type lb_marker = Option<
    extern "C" fn(
        env: *mut lb_env,
        request: lb_handle,
        reached: *const lb_object,
        count: usize,
        data: *mut c_void,
    ) -> lb_status,
>;

type MarkRequest = RefCell<Vec<Obj>>;

/// For a tracing host: finds the objects to keep, even where cycles pass through Lua. Unlike
/// lb_each_referenced, it counts a shared object's instance, slots, listeners and tasks only once
/// the host has marked that object. It calls `mark` until Lua reaches no more pinned or shared
/// objects; if it succeeds, destroy those that are not marked. It walks all of Lua's heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_trace(
    env: *mut lb_env,
    mark: lb_marker,
    data: *mut c_void,
) -> lb_status {
    with_env(env, |context, lua| {
        let mark = required(mark, "mark")?;
        lua.trace(|lua, reached| {
            let reached: Vec<_> = reached.iter().copied().map(lb_object::new).collect();
            let answer = Rc::new(MarkRequest::default());
            context.with_request(answer.clone(), |request| {
                context
                    .call_host(lua, |env| mark(env, request, reached.as_ptr(), reached.len(), data))
            })?;
            Ok(answer.take())
        })
    })
}

/// Tells lb_trace of an object that the host has marked.
#[unsafe(no_mangle)]
pub extern "C" fn lb_provide_marked(request: lb_handle, object: lb_object) -> lb_status {
    boundary(|| {
        lookup::<MarkRequest>(request, "a marker's request")?.1.borrow_mut().push(object.get());
        Ok(())
    })
}
