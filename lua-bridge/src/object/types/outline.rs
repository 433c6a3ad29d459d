//! What a debugger can show of one of the host's values.

use std::collections::BTreeMap;

use super::meta::typed_block;
use crate::error::Result;
use crate::object::objects::convert::object_and_class_at;
use crate::reflect::{Kind, Member};
use crate::vm::{Lua, StackIndex};

/// How to find the parts of a value.
pub(crate) enum Outline {
    /// An object, its instance or a struct: each property, and whether it is read-only. Of those
    /// that a resolver gives, these are the ones that were used so far.
    Properties(BTreeMap<String, bool>),
    Array,
    /// A map or a set.
    Map,
}

/// `None` if the slot holds none of the host's values.
pub(crate) fn outline_at(lua: &mut Lua, at: StackIndex) -> Result<Option<Outline>> {
    let class = object_and_class_at(lua, at)?.map(|(_, class)| class);
    let Some(meta) = class.or_else(|| Some(typed_block(lua, at)?.1)) else { return Ok(None) };
    Ok(Some(match meta.value_type.as_ref().map(|ty| ty.kind()) {
        Some(Kind::Array(_)) => Outline::Array,
        Some(Kind::Map(_)) => Outline::Map,
        _ => {
            let mut nearest = BTreeMap::new();
            for (meta, _) in meta.ancestors() {
                for (name, member) in &*meta.own_members.borrow() {
                    nearest.entry(name.to_string()).or_insert(match &**member {
                        Member::Property(property) => Some(property.is_read_only()),
                        _ => None,
                    });
                }
            }
            Outline::Properties(nearest.into_iter().filter_map(|it| Some((it.0, it.1?))).collect())
        }
    }))
}
