//! Compiles C for tests that need the compiler's own answer.

use std::{fs, path::Path, path::PathBuf};

/// Compiles `source` against the headers in `include`, and returns the output file.
pub fn compile(name: &str, source: &str, include: &Path, flags: &[&str]) -> PathBuf {
    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("lua-sys-{name}"));
    let input = output.with_extension("c");
    fs::write(&input, source).unwrap();
    let result = cc::Build::new()
        .host(env!("LUA_SYS_HOST"))
        .target(env!("LUA_SYS_TARGET"))
        .opt_level(0)
        .cargo_metadata(false)
        .include(include)
        .define("LUA_COMPAT_5_3", None)
        .get_compiler()
        .to_command()
        .args(["-Wall", "-Wextra", "-Werror"])
        .args(flags)
        .arg(&input)
        .arg("-o")
        .arg(&output)
        .output()
        .unwrap();
    let messages = String::from_utf8_lossy(&result.stderr);
    assert!(result.status.success(), "{messages}");
    output
}
