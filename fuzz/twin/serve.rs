//! The `api` target's twin: names its back end, then answers each input with its transcript.

mod wire;

use std::io::{Result, stdin, stdout};

fn main() -> Result<()> {
    wire::send(&mut stdout(), lua_bridge::BACK_END.as_bytes())?;
    while let Ok(input) = wire::receive(&mut stdin()) {
        wire::send(
            &mut stdout(),
            lua_bridge_fuzz::api::run(&input).unwrap_or_default().as_bytes(),
        )?;
    }
    Ok(())
}
