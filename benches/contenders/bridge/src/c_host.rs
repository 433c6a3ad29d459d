//! Serves `c_api_call`, whose host is `c_host.c`.

use std::ffi::c_void;

use harness::{Result, Scenario, WORKLOADS};
use lua_bridge_c as _;

unsafe extern "C" {
    fn c_host_open(workloads: *const u8, length: usize, sandboxed: bool) -> *mut c_void;
    fn c_host_run(env: *mut c_void, n: i64);
    fn c_host_close(env: *mut c_void);
}

/// Owns an `lb_env`.
pub struct CHost(*mut c_void);

impl CHost {
    pub fn new() -> Result<Self> {
        // SAFETY: the length is the text's own.
        Ok(Self(unsafe { c_host_open(WORKLOADS.as_ptr(), WORKLOADS.len(), crate::is_sandboxed()) }))
    }
}

impl Scenario for CHost {
    fn run(&mut self, n: i64) -> Result<()> {
        // SAFETY: the env stays open until we drop.
        unsafe { c_host_run(self.0, n) };
        Ok(())
    }
}

impl Drop for CHost {
    fn drop(&mut self) {
        // SAFETY: only this closes the env.
        unsafe { c_host_close(self.0) }
    }
}
