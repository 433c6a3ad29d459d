//! Tells arrays from maps, for types that take whichever they are given.
//!
//! An empty table could be either, and so could one with the keys 1 to n, so a weak table remembers
//! which were made as what. A metatable would do too, but scripts could reach and change it, or
//! else could not set their own.

use crate::error::{Error, ErrorKind, Result};
use crate::vm::{Lua, StackIndex};

/// What a table was made as.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    Array,
    Map,
    /// A map while it is empty. Once a script has filled it, its keys decide.
    EmptyMap,
}

/// The slot of the weak table. It maps a table to the number of its [`Mark`].
#[derive(Clone, Copy)]
pub(super) struct Marks(StackIndex);

impl Marks {
    /// Stack: pushes that table.
    pub fn push(lua: &mut Lua) -> Result<Self> {
        let holder = lua.push_registry_table(c"lua-bridge.serde")?;
        if lua.raw_get_index(holder, 1)?.is_nil() {
            let set = lua.push_weak_table(true)?;
            lua.push_copy(set)?;
            lua.raw_set_index(holder, 1)?;
        }
        lua.keep_top_at(holder);
        Ok(Self(holder))
    }

    pub fn add(self, lua: &mut Lua, table: StackIndex, mark: Mark) -> Result<()> {
        lua.push_copy(table)?;
        lua.push_integer(mark as i64)?;
        lua.raw_set(self.0)
    }
}

/// Whether to read a table as an array. Its keys must all be positive integers. Then its mark
/// decides; with no mark, it must have the keys 1 to n. For an empty one, the host's option decides.
pub(super) fn is_array(lua: &mut Lua, table: StackIndex) -> Result<bool> {
    let mut lua = lua.guard();
    let (key, mut count, mut last) = (lua.next_slot(), 0, 0);
    lua.push_nil()?;
    while lua.next_pair(table)? {
        let Some(index @ 1..) = lua.integer_at(key) else { return Ok(false) };
        (count, last) = (count + 1, last.max(index));
        lua.pop(1);
    }
    let marks = Marks::push(&mut lua)?;
    lua.raw_get(marks.0, table)?;
    let state = &lua.shared().value;
    Ok(match lua.integer_at(lua.top()) {
        Some(mark) if mark == Mark::Array as i64 => true,
        Some(mark) if mark == Mark::Map as i64 => false,
        None if count == 0 => {
            state.has_guessed.set(true);
            state.empty_is_array.get()
        }
        _ => count > 0 && count == last,
    })
}

/// Runs `read`. If it fails as a wrong guess about an empty table would make it, the error says
/// what to do.
pub(super) fn explain_guess<T>(
    lua: &mut Lua,
    read: impl FnOnce(&mut Lua) -> Result<T>,
) -> Result<T> {
    let outer = lua.shared().value.has_guessed.replace(false);
    let outcome = read(lua);
    let state = &lua.shared().value;
    match state.has_guessed.replace(outer) {
        true => outcome.map_err(|error| with_advice(error, state.empty_is_array.get())),
        false => outcome,
    }
}

/// serde finds the mismatch later, in content that it has buffered, so only its words can tell.
#[cold]
fn with_advice(mut error: Error, empty_is_array: bool) -> Error {
    let (symptoms, advice): (&[&str], _) = match empty_is_array {
        true => (
            &["got array", "got 0 elements"],
            " (an empty table is an array here, because of `set_empty_tables_as_arrays`; \
             mark it with the serde library's `map`)",
        ),
        false => (
            &["got map"],
            " (an empty table is a map here; call `set_empty_tables_as_arrays(true)`, \
             or mark it with the serde library's `array`)",
        ),
    };
    let message = error.to_string();
    let fits = symptoms.iter().any(|it| message.ends_with(it))
        || message.contains("did not match any variant");
    if fits && error.kind() == ErrorKind::Conversion && error.is_open() {
        error.0.message.extend_from_slice(advice.as_bytes());
    }
    error
}
