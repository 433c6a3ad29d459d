//! Messages between a target and its twin: a length, then that many bytes.

use std::io::{Read, Result, Write};

pub fn send(pipe: &mut impl Write, message: &[u8]) -> Result<()> {
    pipe.write_all(&[&message.len().to_ne_bytes(), message].concat())?;
    pipe.flush()
}

pub fn receive(pipe: &mut impl Read) -> Result<Vec<u8>> {
    let mut len = [0; size_of::<usize>()];
    pipe.read_exact(&mut len)?;
    let mut message = vec![0; usize::from_ne_bytes(len)];
    pipe.read_exact(&mut message).map(|()| message)
}
