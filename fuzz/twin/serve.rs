//! The twin of the target that its argument names. It names its back end, then answers each input
//! with its transcript.

mod wire;

use std::io::{Result, stdin, stdout};

fn main() -> Result<()> {
    let run = match std::env::args().nth(1).as_deref() {
        Some("api") => lua_bridge_fuzz::api::run,
        Some("shortcuts") => lua_bridge_fuzz::shortcuts::run,
        other => panic!("{other:?} is no target that has a twin"),
    };
    wire::send(&mut stdout(), lua_bridge::BACK_END.as_bytes())?;
    while let Ok(input) = wire::receive(&mut stdin()) {
        wire::send(&mut stdout(), run(&input).unwrap_or_default().as_bytes())?;
    }
    Ok(())
}
