//! Serves the scenarios of `scenarios.c`. Everything that is timed is in C.

use std::ffi::{CStr, c_char, c_void};
use std::process::ExitCode;

use harness::{Contender, Result, Scenario, WORKLOADS};

// A failure in these prints its cause and ends the process.
unsafe extern "C" {
    safe fn scenario_name(index: usize) -> *const c_char;
    fn scenario_open(index: usize, workloads: *const u8, length: usize) -> *mut c_void;
    fn scenario_run(bench: *mut c_void, n: i64);
    fn scenario_bytes(bench: *mut c_void, n: i64) -> i64;
    fn scenario_close(bench: *mut c_void);
}

/// Owns a result of `scenario_open`.
struct Bench(*mut c_void);

impl Scenario for Bench {
    fn run(&mut self, n: i64) -> Result<()> {
        // SAFETY: the bench stays open until we drop.
        unsafe { scenario_run(self.0, n) };
        Ok(())
    }

    fn bytes(&mut self, n: i64) -> Result<Option<u64>> {
        // SAFETY: the bench stays open until we drop.
        Ok(unsafe { scenario_bytes(self.0, n) }.try_into().ok())
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // SAFETY: only this closes the bench.
        unsafe { scenario_close(self.0) }
    }
}

fn main() -> ExitCode {
    let mut contender = Contender::default();
    let names = (0..).map(|index| scenario_name(index)).take_while(|name| !name.is_null());
    for (index, name) in names.enumerate() {
        // SAFETY: the names are C string literals.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        contender.add(&name, move || {
            // SAFETY: the index has a name, so it is in range, and the length is the text's own.
            Ok(Bench(unsafe { scenario_open(index, WORKLOADS.as_ptr(), WORKLOADS.len()) }))
        });
    }
    contender.serve()
}
