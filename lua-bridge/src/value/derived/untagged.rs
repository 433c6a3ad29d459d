//! Reads an untagged enum, by trying each variant in turn.
//!
//! A variant can fail after it has read a large part of the value, and the next one then reads that
//! part again. In a recursive enum the work would double at each level. So until the outermost
//! untagged enum is read, we remember what each table inside it has turned out to be.

use std::any::TypeId;
use std::cell::RefMut;

use rustc_hash::FxHashMap;

use super::tagging::{Variants, push_copy_without};
use crate::error::{Error, Result};
use crate::value::nesting::count_copy;
use crate::value::null::is_nothing_at;
use crate::vm::{Lua, LuaType, Ref, StackIndex};

/// The longest reason that is listed beside those of the other variants, in bytes.
const LONGEST_LISTED: usize = 200;

/// What is known of the tables inside an untagged enum, by their addresses. Each entry's first
/// `Ref` keeps its table alive, so that no other can take the address.
#[derive(Default)]
pub(crate) struct Findings {
    /// The variant that a table is of an enum, or why it is none.
    variants: FxHashMap<(usize, TypeId), (Ref, Result<usize>)>,
    /// The copy of a table without its tag. A new copy at each try would never be recognised.
    copies: FxHashMap<(usize, &'static str), (Ref, Ref)>,
    /// About how much memory the entries take.
    bytes: usize,
}

/// The findings, if an untagged enum is being read.
fn findings(lua: &Lua) -> Option<RefMut<'_, Findings>> {
    RefMut::filter_map(lua.shared().value.findings.borrow_mut(), Option::as_mut).ok()
}

/// Adds an entry to the findings, and counts it against the memory limit.
fn remember(lua: &mut Lua, message_len: usize, add: impl FnOnce(&mut Findings)) -> Result<()> {
    let bytes = 64 + message_len;
    if let Some(mut findings) = findings(lua) {
        findings.bytes += bytes;
        add(&mut findings);
    }
    count_copy(lua, bytes)
}

/// Reads a slot as the first variant that fits. `read` tries the variant of an index.
pub(super) fn read_untagged<T>(
    lua: &mut Lua,
    at: StackIndex,
    id: TypeId,
    variants: &Variants,
    read: impl Fn(&mut Lua, usize) -> Result<T>,
) -> Result<T> {
    // Without this, an earlier variant that holds a `bool` would take nil for false.
    if let Some(unit) = variants.unit.filter(|_| is_nothing_at(lua, at)) {
        return read(lua, unit);
    }
    let search = |lua: &mut Lua| first_fit(lua, variants, &read);
    if !matches!(lua.type_at(at), LuaType::Table | LuaType::Userdata) {
        return search(lua).map(|(_, value)| value);
    }
    if findings(lua).is_none() {
        lua.shared().value.findings.replace(Some(Findings::default()));
        let found = lua.finally(search, |lua| drop(lua.shared().value.findings.take()));
        return found.map(|(_, value)| value);
    }
    let key = (lua.address_at(at), id);
    let known = findings(lua).and_then(|it| Some(it.variants.get(&key)?.1.clone()));
    if let Some(index) = known {
        return read(lua, index?);
    }
    let found = search(lua);
    let (finding, message_len) = match &found {
        Ok((index @ 1.., _)) => (Ok(*index), 0),
        Err(error) if error.is_refusal() => (Err(error.clone()), error.message().len()),
        // The first variant is found at once anyway, and any other error ends the conversion.
        _ => return found.map(|(_, value)| value),
    };
    let table = lua.make_ref(at)?;
    remember(lua, message_len, |it| drop(it.variants.insert(key, (table, finding))))?;
    found.map(|(_, value)| value)
}

/// The first variant that fits, and its index.
fn first_fit<T>(
    lua: &mut Lua,
    variants: &Variants,
    read: &impl Fn(&mut Lua, usize) -> Result<T>,
) -> Result<(usize, T)> {
    let remembered = |lua: &Lua| findings(lua).map_or(0, |it| it.bytes);
    let (copied, remembered_before) = (lua.shared().value.copied.get(), remembered(lua));
    let mut reasons = Vec::new();
    for index in 0..variants.names.len() {
        lua.check_time()?;
        match read(&mut lua.guard(), index) {
            Err(error) if error.is_refusal() => reasons.push(error),
            outcome => return outcome.map(|value| (index, value)),
        }
        // What the failed variant had copied is freed, so only its findings still count.
        let kept = remembered(lua) - remembered_before;
        lua.shared().value.copied.set(copied.saturating_add(kept));
    }
    Err(no_fit(variants, &reasons))
}

/// Lists why each variant has failed. A long reason comes from deep inside the value, and is given
/// alone: lists within lists would double in length at each level.
#[cold]
fn no_fit(variants: &Variants, reasons: &[Error]) -> Error {
    let longest = reasons.iter().max_by_key(|reason| reason.message().len());
    if let Some(reason) = longest.filter(|reason| reason.message().len() > LONGEST_LISTED) {
        return reason.clone();
    }
    let each = variants.names.iter().zip(reasons).map(|(name, why)| format!("{name} ({why})"));
    let list = each.collect::<Vec<_>>().join(", ");
    Error::conversion(format!("no variant of {} fits: {list}", variants.owner))
}

/// Stack: pushes a copy of a table without its tag. Inside an untagged enum, always the same copy.
pub(super) fn push_without_tag(
    lua: &mut Lua,
    table: StackIndex,
    tag: &'static str,
) -> Result<StackIndex> {
    let key = (lua.address_at(table), tag);
    let known = findings(lua).map(|it| it.copies.get(&key).map(|(_, copy)| copy.clone()));
    match known {
        None => push_copy_without(lua, table, tag),
        Some(Some(copy)) => lua.push_copy(copy.at()).map(|()| lua.top()),
        Some(None) => {
            let copy = push_copy_without(lua, table, tag)?;
            let entry = (lua.make_ref(table)?, lua.make_ref(copy)?);
            remember(lua, 0, |it| drop(it.copies.insert(key, entry))).map(|()| copy)
        }
    }
}
