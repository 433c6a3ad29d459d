//! Work on all entries of a table at once. The direct back end needs no call for each.

use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::vm::{At, Lua, Peeked, StackIndex, backend};

/// The entries that `push_pairs_where` makes room for. If it finds more, it may walk the table
/// again.
const USUAL_PAIRS: usize = 256;

/// A few addresses, against which very many are tested.
pub(crate) struct AddressSet {
    all: FxHashSet<usize>,
    /// Rules most others out in one step.
    marks: [bool; Self::MARKS],
}

impl AddressSet {
    const MARKS: usize = 2048;

    #[cfg_attr(optimized, inline(always))]
    fn mark_of(address: usize) -> usize {
        address / 16 % Self::MARKS
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn contains(&self, address: usize) -> bool {
        self.marks[Self::mark_of(address)] && self.all.contains(&address)
    }
}

impl FromIterator<usize> for AddressSet {
    fn from_iter<I: IntoIterator<Item = usize>>(addresses: I) -> Self {
        let (all, mut marks) = (FxHashSet::from_iter(addresses), [false; Self::MARKS]);
        all.iter().for_each(|&address| marks[Self::mark_of(address)] = true);
        Self { all, marks }
    }
}

/// A hash of a table's string keys. The patched VM remembers it until the table gains a key, so it
/// may still count keys that have been removed. With `fresh` it is computed anew.
#[inline]
pub fn key_digest(lua: &mut Lua, table: StackIndex, fresh: bool) -> Result<u32> {
    // SAFETY: the back end checks that the slot holds a table, and the field is read at once.
    let field = unsafe { backend::digest_field(lua.state(), table.into()).map(|field| *field) };
    if let Some(known @ 1..) = field.filter(|_| !fresh).map(|field| (field >> 32) as u32) {
        return Ok(known);
    }
    let mut sum = 0u64;
    lua.guard().each_pair(table, |lua, key, _| {
        let address = lua.bytes_at(key).map_or(0, |_| lua.address_at(key));
        let product = (address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        sum = sum.wrapping_add(product ^ product >> 29);
        Ok(())
    })?;
    let digest = (sum >> 16) as u32 | 1;
    // SAFETY: the back end checks again, since a finalizer may have given the field another use.
    unsafe {
        backend::digest_field(lua.state(), table.into()).map(|it| *it = u64::from(digest) << 32)
    };
    Ok(digest)
}

/// Like [`Lua::each_pair`], but faster. If the table gains a key meanwhile, entries may be missed
/// or repeated, with no error.
#[inline]
pub fn read_pairs(
    lua: &mut Lua,
    table: StackIndex,
    visit: impl FnMut(&mut Lua, StackIndex, StackIndex) -> Result<()>,
) -> Result<()> {
    #[cfg(direct)]
    {
        let (key, mut position, mut visit) = (lua.next_slot(), 0, visit);
        loop {
            lua.check_time()?;
            lua.ensure(2)?;
            // SAFETY: the back end checks the type. The pair is pushed before anything allocates.
            let pair = unsafe { backend::peek_pair(lua.state(), table.into(), &mut position) };
            let Some(pair) = pair else { return Ok(()) };
            // SAFETY: the table holds both, and with room made a push collects nothing.
            pair.into_iter().try_for_each(|it| lua.push_copy(unsafe { Peeked::new(it) }))?;
            visit(lua, key, key.plus(1))?;
            lua.pop_from(key);
        }
    }
    #[cfg(not(direct))]
    lua.each_pair(table, visit)
}

/// Visits the wanted addresses among a table's values. It is sure to visit those of tables,
/// functions, userdata and threads, and may visit others.
pub fn each_value_address(
    lua: &mut Lua,
    table: At,
    is_wanted: impl Fn(usize) -> bool,
    mut visit: impl FnMut(usize),
) -> Result<()> {
    lua.check_time()?;
    let mut visit_pair = |address, _| visit(address);
    // SAFETY: the back end checks the type. Neither closure has a token to change the table with.
    if unsafe { backend::peek_values(lua.state(), table, &is_wanted, &mut visit_pair) }.is_some() {
        return Ok(());
    }
    lua.guard().each_pair(table, |lua, _, value| {
        if is_wanted(lua.address_at(value)) {
            visit(lua.address_at(value));
        }
        Ok(())
    })
}

/// Pushes a table of those entries whose values have a wanted address.
pub fn push_pairs_where(
    lua: &mut Lua,
    table: StackIndex,
    wanted: &AddressSet,
) -> Result<StackIndex> {
    let is_wanted = |address| wanted.contains(address);
    let (found, mut pairs) = (lua.push_table(0, 0)?, Vec::new());
    let mut visit = |_, pair| pairs.push(pair);
    lua.check_time()?;
    lua.ensure(USUAL_PAIRS * 2)?;
    // SAFETY: the back end checks the type. Neither closure has a token to change the table with.
    let scan = unsafe { backend::peek_values(lua.state(), table.into(), &is_wanted, &mut visit) };
    // SAFETY: only a collection could free a pair, and all are pushed before anything allocates.
    let mut push =
        |pair: [_; 2]| lua.push_peeked(false, |_| Some(pair.map(|it| unsafe { Peeked::new(it) })));
    if scan.is_some() && pairs.iter().all(|&pair| push(pair).is_some()) {
        return pairs.iter().try_for_each(|_| lua.raw_set(found)).map(|()| found);
    }
    lua.truncate(found.get());
    lua.each_pair(table, |lua, key, value| {
        if is_wanted(lua.address_at(value)) {
            lua.raw_put(found, key, value)?;
        }
        Ok(())
    })?;
    Ok(found)
}

/// Gives a table of the bridge's own the entries of another, in place of those that it has.
pub fn replace_entries(lua: &mut Lua, to: StackIndex, from: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    #[cfg(direct)]
    {
        lua.check_time()?;
        for table in [to, from] {
            assert!(lua.type_at(table) == super::slots::LuaType::Table);
            lua.push_copy(table)?;
        }
        // SAFETY: two tables are on top, and the body owns nothing.
        unsafe { lua.protect(2, |state| backend::copy_entries(state)) }
    }
    #[cfg(not(direct))]
    {
        lua.each_pair(to, |lua, key, _| lua.raw_remove(to, key))?;
        add_entries(&mut lua, to, from)
    }
}

/// Gives each of two tables the entries of the other, in no time and with no memory. Returns
/// false, and does nothing, on the portable back end.
pub fn swap_entries(lua: &mut Lua, a: StackIndex, b: StackIndex) -> bool {
    // SAFETY: the back end checks that both slots hold tables.
    unsafe { backend::swap_entries(lua.state(), a.into(), b.into()) }.is_some()
}

/// Sets each key of `from` in `to`, raw.
pub fn add_entries(lua: &mut Lua, to: StackIndex, from: StackIndex) -> Result<()> {
    lua.each_pair(from, |lua, key, value| lua.raw_put(to, key, value))
}
