//! Serves the scripts' scenarios on the C++ host of `host.cpp`.

use std::ffi::c_void;
use std::process::ExitCode;

use harness::{Contender, Result, Scenario, WORKLOADS};
use lua_bridge_c as _;

const SCENARIOS: &[&str] = &[
    "empty_call",
    "static_call",
    "method_call",
    "property_get",
    "property_set",
    "new_struct",
    "struct_add",
    "struct_math",
    "string_call",
    "multi_return",
    "closure_call",
    "view_set",
];

// A failure in these ends the process, with its cause.
unsafe extern "C" {
    fn host_open(name: *const u8, name_len: usize, code: *const u8, code_len: usize)
    -> *mut c_void;
    fn host_run(host: *mut c_void, n: i64);
    fn host_close(host: *mut c_void);
}

/// Owns a result of `host_open`.
struct Host(*mut c_void);

impl Scenario for Host {
    fn run(&mut self, n: i64) -> Result<()> {
        // SAFETY: the host stays open until we drop.
        unsafe { host_run(self.0, n) };
        Ok(())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: only this closes the host.
        unsafe { host_close(self.0) }
    }
}

fn main() -> ExitCode {
    let mut contender = Contender::default();
    for name in SCENARIOS {
        contender.add(name, || {
            // SAFETY: each length is its text's own.
            Ok(Host(unsafe {
                host_open(name.as_ptr(), name.len(), WORKLOADS.as_ptr(), WORKLOADS.len())
            }))
        });
    }
    contender.serve()
}
