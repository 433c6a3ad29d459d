//! Functions that take and return any number of values.

use std::cell::Cell;
use std::ptr;
use std::rc::Rc;

use lua_bridge::{FunctionDef, Lua, Obj, Result, Value, Variadic};

use super::builder::DeclaringType;
use super::thunk::{LB_CONSTRUCTOR, LB_METHOD, LB_VARIADIC, Thunk};
use crate::context::{Context, lb_env, with_env};
use crate::handles::lb_handle;
use crate::input::{class_named, malformed};
use crate::owning::Owned;
use crate::status::lb_status;
use crate::value::{args_to_lua, lb_value, lua_to_c};

/// What the thunk of an LB_VARIADIC function gets as `params`.
#[repr(C)]
pub struct lb_variadic {
    /// Its sizeof, in the library that made it.
    size: usize,
    /// The arguments, after `self`. lb_convert checks one against a type.
    args: *const lb_value,
    arg_count: usize,
    /// For lb_provide_results. With no answer the function returns nothing.
    request: lb_handle,
}

type Values = Variadic<Value>;
type ResultsRequest = Cell<Vec<Value>>;

impl Thunk {
    /// With a `receiver`, it is a method of that class.
    pub(super) fn define_variadic(
        self,
        context: &Rc<Context>,
        name: &str,
        receiver: Option<&DeclaringType>,
    ) -> Result<FunctionDef> {
        let thunk = self.function()?;
        if self.flags & !(LB_VARIADIC | LB_METHOD | LB_CONSTRUCTOR) != 0
            || receiver.is_some_and(|it| it.structure.is_some())
        {
            return Err(malformed(
                "a variadic function is plain, a constructor, or a class's method",
            ));
        }
        let (context, data) = (context.clone(), self.data);
        let run = move |lua: &mut Lua, this: Option<(Obj, &str)>, args: Values| {
            let held = args.0.into_iter().map(|it| lua_to_c(&context, lua, it).map(Owned));
            let held = held.collect::<Result<Vec<_>>>()?;
            let args: Vec<lb_value> = held.iter().map(|it| it.0).collect();
            // Found last, since a finalizer may have moved or destroyed the object until now.
            let this = this.map_or(Ok(ptr::null_mut()), |(object, class)| {
                class_named(lua, class).and_then(|class| lua.address_of(object, class))
            })?;
            let answer = Rc::new(ResultsRequest::default());
            context.with_request(answer.clone(), |request| {
                let size = size_of::<lb_variadic>();
                let mut params =
                    lb_variadic { size, args: args.as_ptr(), arg_count: args.len(), request };
                let params = (&raw mut params).cast();
                context.call_host(lua, |env| thunk(env, this.cast(), params, data.pointer))
            })?;
            Ok(Variadic(answer.take()))
        };
        Ok(match receiver.map(|it| it.name.clone()) {
            None => FunctionDef::new(name, move |lua: &mut Lua, args: Values| run(lua, None, args)),
            Some(class) => {
                FunctionDef::method(name, move |lua: &mut Lua, this: Obj, args: Values| {
                    run(lua, Some((this, &class)), args)
                })
            }
        })
    }
}

/// Gives an LB_VARIADIC function its results, in place of any earlier ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_results(
    env: *mut lb_env,
    request: lb_handle,
    results: *const lb_value,
    result_count: usize,
) -> lb_status {
    with_env(env, |context, lua| {
        let answer = context.held::<ResultsRequest>(request, "a request for results")?;
        // SAFETY: by the Arrays rule, `results` is null or starts `result_count` values.
        answer.set(unsafe { args_to_lua(context, lua, results, result_count) }?.0);
        Ok(())
    })
}
