//! Writes the Lua values that an API function gives to the host's outputs.

use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::{Lua, Result, Value, Variadic};

use crate::context::{Context, lb_env, with_env};
use crate::input::{aligned, check_count, required};
use crate::owning::Owned;
use crate::status::lb_status;
use crate::value::{OwnedValue, lb_value, lua_to_c};

/// Runs the body of an API function that gives one value.
pub(crate) fn with_result(
    env: *mut lb_env,
    result: Option<&mut MaybeUninit<lb_value>>,
    body: impl FnOnce(&Rc<Context>, &mut Lua) -> Result<Value>,
) -> lb_status {
    with_env(env, |context, lua| {
        let (result, value) = (required(result, "result")?, body(context, lua)?);
        result.write(lua_to_c(context, lua, value)?);
        Ok(())
    })
}

/// Runs the body of an API function that gives any number of values.
///
/// # Safety
/// Unless it is null, `results` has room for `count` values.
pub(crate) unsafe fn with_results(
    env: *mut lb_env,
    (results, count): (*mut lb_value, usize),
    body: impl FnOnce(&Rc<Context>, &mut Lua) -> Result<Variadic<Value>>,
) -> lb_status {
    with_env(env, |context, lua| {
        if count > 0 {
            aligned(results, align_of::<lb_value>(), "results")?;
            check_count(count, size_of::<lb_value>(), "results")?;
        }
        let values = body(context, lua)?.0.into_iter().take(count);
        let values = values.map(|value| lua_to_c(context, lua, value).map(Owned));
        let mut values = values.collect::<Result<Vec<_>>>()?.into_iter();
        for index in 0..count {
            let value = values.next().map_or(lb_value::NIL, OwnedValue::into_inner);
            // SAFETY: `count` is not 0 here, so `aligned` and `check_count` have passed. The
            // contract gives room for `count` values, and `index` is below that.
            unsafe { results.add(index).write(value) };
        }
        Ok(())
    })
}
