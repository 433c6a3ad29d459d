//! Estimates what a host value holds on the host's heap.
//!
//! Nothing here runs Lua. In a call that is out of time, an estimate ends early and is too low.

use crate::error::Result;
use crate::object::types::meta::{Meta, MetaRef, known_meta};
use crate::reflect::{Kind, Owned, Type};
use crate::value::count_copy;
use crate::vm::{Lua, has_memory_limit, is_out_of_time};

/// What a map takes for an entry, beyond its key and value.
const ENTRY_OVERHEAD: usize = 8;

/// The room that one entry takes in a map's own storage.
pub(crate) fn entry_size(key: &Type, value: Option<&Type>) -> usize {
    key.layout().size() + value.map_or(0, |ty| ty.layout().size()) + ENTRY_OVERHEAD
}

/// Adds sizes, which a host may have overstated.
fn total(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}

impl Meta {
    /// What the host says that a value holds out of scripts' sight.
    ///
    /// # Safety
    /// `value` is a struct or object of this type, and nothing borrows it.
    pub(super) unsafe fn hidden_size(&self, value: *mut u8) -> usize {
        let ask = |(meta, offset): (&Meta, usize)| {
            Some(meta.def.borrow().heap_size.as_ref()?(value.wrapping_add(offset)))
        };
        total(self.ancestors().filter_map(ask))
    }
}

/// About how many bytes a value holds outside itself.
///
/// # Safety
/// `value` is null or a value of `ty`, and nothing borrows it.
pub(crate) unsafe fn footprint(lua: &Lua, ty: &Type, value: *mut u8) -> usize {
    if value.is_null() || !ty.storage().needs_destroy() {
        return 0;
    }
    // SAFETY: the caller's promise covers the parts too.
    unsafe {
        match ty.kind() {
            Kind::Optional(inner, access) => (access.get)(value).map_or(0, |value| {
                let own = usize::from(access.is_box) * inner.layout().size();
                own.saturating_add(footprint(lua, inner, value))
            }),
            Kind::Array(element, access) => {
                let len = access.len(value);
                let own = if access.is_resizable() { element.layout().size().max(1) } else { 0 };
                let walked = if element.storage().needs_destroy() { len } else { 0 };
                let parts = (0..walked)
                    .take_while(|_| !is_out_of_time(lua))
                    .map(|at| footprint(lua, element, access.element(value, at)));
                total(parts).saturating_add(len * own)
            }
            Kind::Map(key_type, value_type, map) => {
                let mut bytes = map.len(value) * entry_size(key_type, value_type.as_ref());
                let mut types = value_type.iter().chain([key_type]);
                if types.any(|ty| ty.storage().needs_destroy()) {
                    _ = map.each_entry(key_type, value, &mut |key, part| {
                        let part = value_type.as_ref().map_or(0, |ty| footprint(lua, ty, part));
                        bytes = total([bytes, footprint(lua, key_type, key), part]);
                        lua.check_time()
                    });
                }
                bytes
            }
            Kind::Struct => known_meta(lua, ty.key()).map_or(0, |meta| {
                total([fields_footprint(lua, meta, value), meta.hidden_size(value)])
            }),
            Kind::Plain(codec) => {
                codec.footprint(lua, value).unwrap_or_else(|| ty.storage().heap_size(value))
            }
            Kind::Scalar(_) => 0,
        }
    }
}

/// # Safety
/// `value` is a struct or object of the type of `meta`, and nothing borrows it.
pub(super) unsafe fn fields_footprint(lua: &Lua, meta: MetaRef, value: *mut u8) -> usize {
    let mut bytes = 0usize;
    for (declarer, offset) in meta.ancestors() {
        for (ty, location) in declarer.heap_fields.borrow().iter() {
            // SAFETY: the caller's promise; the declaring type starts at this offset.
            let field = unsafe { footprint(lua, ty, location.within(value.add(offset))) };
            bytes = bytes.saturating_add(field);
        }
    }
    bytes
}

pub(crate) fn owned_footprint(lua: &Lua, value: &Owned) -> usize {
    // SAFETY: the value is private.
    unsafe { footprint(lua, value.ty(), value.as_ptr()) }
}

/// Counts a copy that a conversion has made: see `spend`.
///
/// # Safety
/// As for `footprint`.
pub(crate) unsafe fn spend_on_copy(lua: &mut Lua, ty: &Type, copy: *mut u8) -> Result<()> {
    // SAFETY: the caller's promise.
    count_copy(lua, if has_memory_limit(lua) { unsafe { footprint(lua, ty, copy) } } else { 0 })
}
