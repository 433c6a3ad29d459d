//! `IsValid`, `IsA`, `GetClass` and `Copy`.

use super::catalog::{HostType, host_type, is_visible, meta_of_handle};
use super::meta::{Meta, MetaRef};
use crate::error::Result;
use crate::object::objects::convert::{is_valid_at, object_and_class_at};
use crate::object::values::push::push_value_copy;
use crate::object::{KEY, SELF};
use crate::reflect::Category;
use crate::value::{FromLua, Push};
use crate::vm::{Callable, Label, Lua};

/// The methods that every object or struct has, unless the host declares the name.
pub(super) fn builtin(meta: &Meta, name: &str) -> Option<Callable> {
    fn class_of_self(lua: &mut Lua) -> Result<MetaRef> {
        let found = object_and_class_at(lua, SELF)?.map(|(_, meta)| meta);
        found.ok_or_else(|| lua.mismatch("an object", SELF).in_argument(1))
    }
    let mut callable = match (meta.category?, name) {
        (Category::Class, "IsValid") => {
            Callable::on_stack(|lua| is_valid_at(lua, SELF)?.push_onto(lua).map(|()| 1))
        }
        (Category::Class, "IsA") => Callable::on_stack(|lua| {
            let class = class_of_self(lua)?;
            let other = HostType::from_slot(lua, KEY).map_err(|error| error.in_argument(2))?;
            class.offset_of(meta_of_handle(lua, other)?.key).is_some().push_onto(lua).map(|()| 1)
        }),
        (Category::Class, "GetClass") => Callable::on_stack(|lua| {
            // A hidden class's table would give away its constructor.
            let class = class_of_self(lua)?;
            let visible = class.ancestors().find(|(class, _)| is_visible(lua, &class.name));
            visible.map(|(class, _)| host_type(lua, class)).push_onto(lua).map(|()| 1)
        }),
        (Category::Struct, "Copy") => Callable::on_stack(|lua| match push_value_copy(lua, SELF)? {
            true => Ok(1),
            false => Err(lua.mismatch("a struct", SELF).in_argument(1)),
        }),
        _ => return None,
    };
    callable.label =
        Label { name: format!("{}.{name}", meta.name), params: Vec::new(), is_method: true };
    Some(callable)
}
