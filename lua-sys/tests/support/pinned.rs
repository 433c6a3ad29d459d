//! Finds the pinned Lua sources. The bindings generator includes this file too.

use std::{error::Error, fs, path::Path, path::PathBuf, process::Command};

/// The Lua 5.4 folder of the `lua-src` package that the crate in `lua_sys` is built with.
pub fn sources(lua_sys: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1"])
        .arg("--filter-platform=host-tuple")
        .current_dir(lua_sys)
        .output()?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(format!("cargo metadata failed: {reason}").into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let package = metadata["packages"]
        .as_array()
        .and_then(|all| all.iter().find(|package| package["name"] == "lua-src"))
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent())
        .ok_or("cargo metadata does not list lua-src")?;
    for entry in fs::read_dir(package)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("lua-5.4.") {
            return Ok(entry.path());
        }
    }
    Err(format!("{} holds no Lua 5.4", package.display()).into())
}
