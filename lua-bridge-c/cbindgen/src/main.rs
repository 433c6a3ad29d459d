//! Writes `include/lua_bridge.h`, or with `--check` fails if it is out of date.

use std::error::Error;
use std::fs;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let check = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--check") => true,
        Some(other) => return Err(format!("unknown argument '{other}'").into()),
    };
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(here.join("cbindgen.toml"))?;
    config.header = Some(fs::read_to_string(here.join("prologue.h"))?);
    config.trailer = Some(fs::read_to_string(here.join("epilogue.h"))?);
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(here.join("../src/lib.rs"))
        .generate()?
        .write(&mut header);

    let path = here.join("../include/lua_bridge.h");
    if !check {
        fs::write(path, header)?;
    } else if fs::read(path)? != header {
        return Err("lua_bridge.h is out of date; run this again without --check".into());
    }
    Ok(())
}
