//! Estimates what a host value holds on the host's heap.
//!
//! Nothing here runs Lua. In a call that is out of time, an estimate ends early and is too low.

use crate::object::types::meta::{Meta, known_meta};
use crate::reflect::{Kind, Location, Type, ValuePtr};
use crate::vm::{Lua, is_out_of_time};

/// About how many bytes a value holds outside itself.
pub(crate) fn footprint(lua: &Lua, value: ValuePtr) -> usize {
    let (ty, address) = (value.ty(), value.address());
    let holds_more = |ty: &Type| ty.storage().needs_destroy();
    match ty.kind() {
        _ if !holds_more(ty) => 0,
        Kind::Scalar(_) => 0,
        // SAFETY: the storage is that of the value's type.
        _ if ty.indirect().is_some() => unsafe { ty.storage().heap_size(address) },
        // SAFETY: the codec and the storage are those of the value's type.
        Kind::Plain(codec) => unsafe {
            codec.footprint(lua, address).unwrap_or_else(|| ty.storage().heap_size(address))
        },
        Kind::Optional(_, access) => value.inner().map_or(0, |inner| {
            if access.is_on_heap { boxed_size(lua, inner) } else { footprint(lua, inner) }
        }),
        // SAFETY: the type's key has found the `Meta`, so the value is of its type.
        Kind::Struct => known_meta(lua, ty.key()).map_or(0, |meta| unsafe {
            total([
                fields_footprint(lua, &meta, address, value.is_shared()),
                hidden_size(&meta, address),
            ])
        }),
        Kind::Array(array) => {
            let own = if array.is_resizable() { array.element_size() } else { 0 };
            let walked = (0..).take_while(|_| holds_more(&array.element) && !is_out_of_time(lua));
            let parts = walked.map_while(|index| value.element(index)).map(|it| footprint(lua, it));
            total(parts).saturating_add(value.len() * own)
        }
        Kind::Map(map) => {
            let mut bytes = value.len() * map.entry_size();
            if ty.contents().any(holds_more) {
                _ = value.each_entry(&mut |key, part| {
                    let part = part.map_or(0, |it| footprint(lua, it));
                    bytes = total([bytes, footprint(lua, key), part]);
                    lua.check_time()
                });
            }
            bytes
        }
    }
}

/// About how many bytes a value takes on the heap, with all that it holds.
pub(crate) fn boxed_size(lua: &Lua, value: ValuePtr) -> usize {
    footprint(lua, value).saturating_add(value.ty().layout().size())
}

/// The bytes that a value holds in the fields that scripts see.
///
/// # Safety
/// `value` is a struct or object of the type of `meta`, and nothing borrows it but, if it
/// `is_shared`, to read.
pub(super) unsafe fn fields_footprint(
    lua: &Lua,
    meta: &Meta,
    value: *mut u8,
    is_shared: bool,
) -> usize {
    total(meta.ancestors().map(|(declarer, route)| {
        let fields = declarer.heap_fields.borrow();
        // SAFETY: the route leads from the value to the type that declares these fields.
        let find =
            |(ty, at): (_, &Location)| unsafe { at.field(ty, route.follow(value), is_shared) };
        let parts = fields.iter().filter_map(|field| field.stored().and_then(find));
        total(parts.map(|part| footprint(lua, part)))
    }))
}

/// The bytes that the host says a value holds where scripts cannot see them.
///
/// # Safety
/// `value` is a struct or object of the type of `meta`, and nothing borrows it mutably.
pub(super) unsafe fn hidden_size(meta: &Meta, value: *mut u8) -> usize {
    // SAFETY: each ancestor's function gets the part of the value that is of its type.
    total(meta.ancestors().filter_map(|(it, route)| unsafe {
        Some(it.def.borrow().callbacks().heap_size.as_ref()?(route.follow(value)))
    }))
}

/// Adds sizes, which a host may have overstated.
fn total(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}
