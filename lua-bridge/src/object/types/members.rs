//! Members by name: the host's, the built-in ones and those that scripts add. Each is found on first
//! use, and then cached.

use std::rc::Rc;

use super::catalog::{HostType, host_type, is_visible, meta_of_handle};
use super::extensions::push_extension;
use super::meta::{Meta, MetaRef, PropRef};
use super::properties::prop_of;
use crate::error::{Error, Result};
use crate::object::objects::convert::{is_valid_at, object_and_class_at};
use crate::object::values::push::push_value_copy;
use crate::object::{KEY, SELF};
use crate::reflect::{Category, Member, Route};
use crate::value::{FromLua, Push};
use crate::vm::{At, Callable, Lua, LuaType, count_host_memory, push_callable};

/// What a type has under a name.
pub(crate) enum Lookup {
    /// A function, which was pushed.
    Function,
    /// A constant, whose value was pushed.
    Constant,
    Property(PropRef),
    /// This type has nothing under the name.
    Missing(MetaRef),
}

/// A member, the type that declares it, and the way there from the one that was asked.
type Declaration<'a> = (Rc<Member>, &'a Meta, &'a Route);

/// About how many bytes a member from a resolver takes, with its descriptors and their names.
const RESOLVED_MEMBER_SIZE: usize = 1024;

impl Meta {
    /// The nearest declaration of a member, in this type or an ancestor. It asks their resolvers.
    pub(crate) fn find_member(&self, lua: &Lua, name: &str) -> Result<Option<Declaration<'_>>> {
        for (meta, route) in self.ancestors() {
            if let Some(member) = meta.own_members.borrow().get(name) {
                return Ok(Some((member.clone(), meta, route)));
            }
            let (def, blame) = (meta.def(), |error: Error| error.context(&meta.name));
            let Some(resolve) = &def.resolver else { continue };
            if let Some(member) = resolve(name).map_err(blame)? {
                def.check_member(&member).map_err(blame)?;
                count_host_memory(lua, RESOLVED_MEMBER_SIZE + 4 * name.len());
                return Ok(Some((meta.add_member(name, member), meta, route)));
            }
        }
        Ok(None)
    }

    /// Adds the members of the type's own definition, or of an extension that is merged into that.
    pub(super) fn add_members<'a>(&self, members: impl IntoIterator<Item = &'a Member>) {
        members.into_iter().for_each(|it| _ = self.add_member(it.name(), it.clone()));
    }

    /// An extension may take the name of a member that the resolver gave, which it then replaces.
    fn add_member(&self, name: &str, member: Member) -> Rc<Member> {
        let member = Rc::new(member);
        let replaced = self.own_members.borrow_mut().insert(name.into(), member.clone());
        let mut heap_fields = self.heap_fields.borrow_mut();
        if let Some(replaced) = &replaced {
            heap_fields.retain(|field| !Rc::ptr_eq(field, replaced));
        }
        if member.stored().is_some_and(|(ty, _)| ty.storage().needs_destroy()) {
            heap_fields.push(member.clone());
        }
        member
    }
}

/// Finds the member whose name is at [`KEY`].
#[cfg_attr(optimized, inline(always))]
pub(crate) fn look_up(lua: &mut Lua, meta: &Meta) -> Result<Lookup> {
    // SAFETY: the table is the type's member table.
    unsafe { look_up_in(lua, meta.member_table.at(), |_| Ok(MetaRef::of(meta))) }
}

/// Like [`look_up`], for a caller that has the member table at hand. It looks for the type, with
/// `find_type`, only if the name is not cached.
///
/// # Safety
/// `member_table` is that of a `Meta`.
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn look_up_in(
    lua: &mut Lua,
    member_table: At,
    find_type: impl FnOnce(&mut Lua) -> Result<MetaRef>,
) -> Result<Lookup> {
    let slot = lua.next_slot();
    if lua.raw_get(member_table, KEY)? == LuaType::Function {
        return Ok(Lookup::Function);
    }
    let prop = lua.light_userdata_at(slot);
    lua.pop_from(slot);
    match prop {
        // SAFETY: only `cache_member` fills a member table, and it stores no other pointer.
        Some(prop) => Ok(Lookup::Property(unsafe { PropRef::new(prop.cast()) })),
        None => find_type(lua).and_then(|meta| cache_member(lua, meta)),
    }
}

/// Finds the member whose name is at [`KEY`], and puts a function or property in the member table.
#[inline(never)]
fn cache_member(lua: &mut Lua, meta: MetaRef) -> Result<Lookup> {
    let Some(Ok(name)) = lua.bytes_at(KEY).map(std::str::from_utf8) else {
        return Ok(Lookup::Missing(meta));
    };
    let found = match meta.find_member(lua, name)? {
        None => match builtin(&meta, name) {
            Some(callable) => push_callable(lua, callable).map(|()| Lookup::Function)?,
            None if push_extension(lua, &meta)? => Lookup::Function,
            None => Lookup::Missing(meta),
        },
        Some((member, owner, route)) => match &*member {
            Member::Constant(constant) => (constant.push)(lua).map(|()| Lookup::Constant)?,
            // A subclass shares the very function of its base.
            Member::Function(_) if owner.kind != meta.kind => look_up(lua, owner)?,
            Member::Function(def) => {
                push_callable(lua, def.callable(format!("{}.{}", meta.name, def.name()), false))?;
                Lookup::Function
            }
            // SAFETY: `def` is in `member`, and `find_member` gave the route to its owner.
            Member::Property(def) => unsafe {
                Lookup::Property(prop_of(lua, &meta, (&member, def), route)?)
            },
        },
    };
    match found {
        Lookup::Property(prop) => {
            lua.push_copy(KEY)?;
            lua.push_light_userdata(prop.as_light_userdata())?;
            lua.raw_set(meta.member_table.at())?;
        }
        Lookup::Function => lua.raw_put(meta.member_table.at(), KEY, lua.top())?,
        Lookup::Constant | Lookup::Missing(_) => {}
    }
    Ok(found)
}

/// Whether the host declares a name for a type, or it is a built-in method.
pub(super) fn has_host_member(lua: &Lua, meta: &Meta, name: &str) -> Result<bool> {
    Ok(meta.find_member(lua, name)?.is_some() || builtin(meta, name).is_some())
}

/// The methods that every object or struct has, unless the host declares the name.
fn builtin(meta: &Meta, name: &str) -> Option<Callable> {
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
            class.route_to(meta_of_handle(lua, other)?.key).is_some().push_onto(lua).map(|()| 1)
        }),
        (Category::Class, "GetClass") => Callable::on_stack(|lua| {
            // A hidden class's table would give away its constructor.
            let class = class_of_self(lua)?;
            let visible =
                class.ancestors().find(|(it, _)| !it.is_merged.get() && is_visible(lua, &it.name));
            visible.map(|(class, _)| host_type(lua, class)).push_onto(lua).map(|()| 1)
        }),
        (Category::Struct, "Copy") => Callable::on_stack(|lua| match push_value_copy(lua, SELF)? {
            true => Ok(1),
            false => Err(lua.mismatch("a struct", SELF).in_argument(1)),
        }),
        _ => return None,
    };
    callable.label.is_method = true;
    Some(callable.named(format!("{}.{name}", meta.name)))
}
