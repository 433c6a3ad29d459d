//! The debugger and the profiler. The functions exist in every build, so that all have one ABI.

#![cfg_attr(
    not(all(feature = "debugger", feature = "profiler")),
    allow(unused, reason = "without its feature, a function only refuses")
)]

use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::builtin::lb_string;
use crate::config::time_limit;
use crate::context::{lb_env, with_env};
use crate::input::{lb_name, usage, write_optional};
use crate::status::lb_status;

/// Runs `body` with the env's `Lua`, if the library was built with the feature.
macro_rules! with_feature {
    ($feature:literal, $env:expr, |$lua:ident| $body:expr) => {
        with_env($env, |_, $lua| {
            #[cfg(feature = $feature)]
            return $body;
            #[cfg(not(feature = $feature))]
            Err(usage(format_args!(
                "this library has no {0}: build it with CMake's LUA_BRIDGE_{1}, or cargo's feature `{0}`",
                $feature,
                $feature.to_uppercase(),
            )))
        })
    };
}

/// Lets an editor on this machine attach to the port, over the Debug Adapter Protocol. Any program
/// on the machine can then run code in the env. Port 0 picks a free one, which `chosen_port`
/// (optional) gets. Needs a library that was built with the debugger.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_start_debugger(
    env: *mut lb_env,
    port: u16,
    chosen_port: Option<&mut MaybeUninit<u16>>,
) -> lb_status {
    with_feature!("debugger", env, |lua| lua
        .start_debugger(port)
        .map(|it| write_optional(chosen_port, it.port())))
}

/// Like lb_start_debugger, on an IP address such as "0.0.0.0". A client must give `token`, which
/// has at least 16 bytes, and may be NULL only on loopback. The connection is not encrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_start_debugger_at(
    env: *mut lb_env,
    address: lb_name,
    port: u16,
    token: lb_name,
    chosen_port: Option<&mut MaybeUninit<u16>>,
) -> lb_status {
    with_feature!("debugger", env, |lua| {
        let address = address.get("address")?;
        let ip: IpAddr =
            address.parse().map_err(|_| usage(format_args!("'{address}' is no IP address")))?;
        let chosen = lua.start_debugger_at(SocketAddr::new(ip, port), token.optional("token")?);
        chosen.map(|it| write_optional(chosen_port, it.port()))
    })
}

/// Waits until a client has attached and set its breakpoints, for at most `seconds`; 0 is no limit.
/// `attached` (optional): one did so in time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_wait_for_debugger(
    env: *mut lb_env,
    seconds: f64,
    attached: Option<&mut MaybeUninit<bool>>,
) -> lb_status {
    with_feature!("debugger", env, |lua| {
        let timeout = time_limit(seconds)?.unwrap_or(Duration::MAX);
        lua.wait_for_debugger(timeout).map(|it| write_optional(attached, it))
    })
}

/// Disconnects the client and frees the port, as lb_close does. The debugger need not be on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_stop_debugger(env: *mut lb_env) -> lb_status {
    with_feature!("debugger", env, |lua| {
        lua.stop_debugger();
        Ok(())
    })
}

/// Starts to sample where scripts spend their time, from 1 to 10,000 times a second. Needs a
/// library that was built with the profiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_profile_time(env: *mut lb_env, per_second: u32) -> lb_status {
    with_feature!("profiler", env, |lua| lua
        .start_profiler(lua_bridge::Profiling::Time { per_second }))
}

/// Starts to count the bytes that each line allocates. Scripts run several times slower meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_profile_allocations(env: *mut lb_env) -> lb_status {
    with_feature!("profiler", env, |lua| lua.start_profiler(lua_bridge::Profiling::Allocations))
}

/// Stops the profiler, and assigns each string that is not NULL one form of the profile: folded
/// stacks, a flame graph in SVG, and a short table. If nothing was recorded, the first two are
/// empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_stop_profiler(
    env: *mut lb_env,
    folded: *mut lb_string,
    flame_graph: *mut lb_string,
    table: *mut lb_string,
) -> lb_status {
    with_feature!("profiler", env, |lua| {
        let profile = lua.stop_profiler()?;
        let is_drawn = !flame_graph.is_null() && profile.total() > 0;
        let image = if is_drawn { profile.flame_graph()? } else { String::new() };
        let forms =
            [(folded, profile.folded()), (flame_graph, image), (table, profile.to_string())];
        forms.into_iter().try_for_each(|(to, text)| {
            // SAFETY: by the Values rule it is null or a string. Only one is borrowed at a time,
            // since the host may pass one twice.
            unsafe { to.as_mut() }.map_or(Ok(()), |it| it.set(text.as_bytes()))
        })
    })
}
