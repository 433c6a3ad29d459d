//! The fields and functions that `vendor/patch/shortcuts` adds to the VM.

use super::*;
use crate::vm::userdata::shortcuts::BridgeClass;

/// `BRIDGE_MARK`, in `Table.flags`.
const MARK: u8 = 1 << 6;

/// A table as the patch lays it out. `luabridge_tables.h` says what `bridge` holds.
#[repr(C)]
struct PatchedTable {
    stock: Table,
    bridge: Appended,
}

#[repr(C)]
union Appended {
    class: *const BridgeClass,
    id: u64,
}

#[cfg_attr(vendored, link(name = "lua_marker", kind = "static"))]
unsafe extern "C-unwind" {
    fn luabridge_identify(class: *const BridgeClass, instance: *mut Table) -> u64;
    pub(super) fn luabridge_find_inherited(
        state: State,
        module: *const Table,
        key: *const TString,
        found: *mut *const TValue,
    ) -> c_int;
    pub(super) fn luabridge_return(state: State, count: c_int);
    fn luabridge_copy_entries(state: State, to: *mut Table, from: *const Table);
    fn luabridge_swap_entries(state: State, a: *mut Table, b: *mut Table);
    fn luabridge_prefetch(instance: *const Table, depth: c_int);
    fn luabridge_pcall(state: State, handler: *mut StackValue, keeps_results: c_int) -> c_int;
    pub(super) fn luabridge_protect(
        state: State,
        body: lua_sys::internal::Pfunc,
        data: *mut std::ffi::c_void,
        base: isize,
    ) -> c_int;
}

#[cfg_attr(optimized, inline(always))]
unsafe fn appended(table: *const Table) -> *mut Appended {
    // SAFETY: the caller's table was allocated by the patched VM, at the longer size.
    unsafe { &raw mut (*table.cast::<PatchedTable>().cast_mut()).bridge }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn class_of(metatable: *const Table) -> Option<*const BridgeClass> {
    // SAFETY: the caller passes null or a live table, and the mark says what its field holds.
    unsafe {
        (!metatable.is_null() && (*metatable).flags & MARK != 0)
            .then(|| (*appended(metatable)).class)
    }
}

/// Whether replacing `old` would outdate what a table remembers, so that Lua has to do the write.
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn depends_on(table: *const Table, old: *const TValue) -> bool {
    // SAFETY: the caller passes a live table and one of its values.
    unsafe { (*appended(table)).id != 0 && ((*old).tt_ == USERDATA || (*table).flags & MARK != 0) }
}

/// Turns the shortcuts on for the values that have this metatable, until it is next written to.
/// It is a table with no metatable of its own, and `class` outlives it.
pub unsafe fn mark_metatable(state: State, at: At, class: *const BridgeClass) {
    // SAFETY: the caller knows that the value is a table.
    unsafe {
        let table = load(state, at).value_.gc.cast::<Table>();
        (*table).flags |= MARK;
        (*appended(table)).class = class;
    }
}

/// The class that a table is marked with.
pub unsafe fn mark_of(state: State, at: At) -> Option<*const BridgeClass> {
    // SAFETY: `table_at` checks the tag.
    unsafe { class_of(table_at(state, at)?) }
}

/// Says that the second upvalue of the C closure at a place is its leaf.
pub unsafe fn mark_leaf(state: State, at: At) {
    // SAFETY: the caller knows that the value is such a closure.
    unsafe { leaf_mark(load(state, at).value_).write(1) }
}

/// The byte that says whether a closure has a leaf.
///
/// # Safety
/// The value is a C closure.
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn leaf_mark(closure: Value) -> *mut u8 {
    // SAFETY: `layout.c` pins the byte's place in a C closure.
    unsafe { closure.gc.cast::<u8>().add(offset_of!(vm::CClosure, nupvalues) + 1) }
}

/// The class of an instance, and the slot and generation of its object, if that is of this class.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn peek_instance_id(state: State, at: At) -> Option<(*const BridgeClass, [u32; 2])> {
    // SAFETY: the tag and the mark are checked, and a class outlives its metatable.
    unsafe {
        let table = table_at(state, at)?;
        let class = class_of((*table).metatable).filter(|&class| (*class).is_of_instances())?;
        let id = match (*appended(table)).id {
            0 => Some(luabridge_identify(class, table)).filter(|&id| id != 0)?,
            id => id,
        };
        Some((class, [(id as u32).wrapping_sub(1), (id >> 32) as u32]))
    }
}

/// Where a table remembers the digest of its keys, unless it uses that field for something else.
/// The value is 0, or the digest above 32 zeros.
pub unsafe fn digest_field(state: State, at: At) -> Option<*mut u64> {
    // SAFETY: `table_at` checks the tag.
    unsafe {
        let table = table_at(state, at)?;
        (class_of(table).or(class_of((*table).metatable)).is_none())
            .then(|| &raw mut (*appended(table)).id)
    }
}

/// Gives the table just below the top the entries of the one on top. Raises: out of memory.
pub unsafe fn copy_entries(state: State) {
    // SAFETY: the caller knows that the two values on top are tables.
    unsafe {
        let [to, from] = [-2, -1].map(|at| lua_sys::lua_topointer(state, at).cast_mut().cast());
        luabridge_copy_entries(state, to, from);
    }
}

/// Gives each of two tables the entries of the other. `None` if they are not both tables.
pub unsafe fn swap_entries(state: State, a: At, b: At) -> Option<()> {
    // SAFETY: `table_at` checks both tags.
    unsafe { luabridge_swap_entries(state, table_at(state, a)?, table_at(state, b)?) };
    Some(())
}

/// One step of `vendor/patch/shortcuts/prefetch.c`, if the value is a table.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn prefetch_through(state: State, at: At, depth: u8) {
    // SAFETY: `table_at` checks the tag.
    unsafe {
        if let Some(table) = table_at(state, at) {
            luabridge_prefetch(table, depth.into());
        }
    }
}

/// Calls the value just above the message handler in slot `handler`, with all the values above
/// that. It leaves all of the results, or none.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn call(state: State, handler: usize, keeps_results: bool) -> c_int {
    // SAFETY: the caller has pushed the handler and the function.
    unsafe {
        luabridge_pcall(state, (*(*thread(state)).ci).func.p.add(handler), keeps_results.into())
    }
}
