//! The userdata of reflected values, and the metatable of each type.

use std::rc::Rc;

use bevy_reflect::{PartialReflect, TypeInfo};

use super::node::Node;
use super::parts::{Boxed, info_of, name, unwrap_options};
use super::plain::Plain;
use super::registry::Registry;
use super::{members, plain};
use crate::error::{Error, Result};
use crate::object::{KEY, SELF};
use crate::reflect::FunctionDef;
use crate::value::Push;
use crate::vm::{
    Callable, KindId, Lua, StackIndex, Tag, block_at, box_owner, c_function, new_kind,
    push_callable, push_owner, set_box_finalizer,
};

/// What a script gets for a value.
pub(super) enum Seen {
    Nil,
    Plain(Plain),
    /// Userdata of this type.
    Userdata(&'static TypeInfo),
}

impl Seen {
    pub fn of(value: Option<&mut dyn PartialReflect>) -> Result<Self> {
        let Some(value) = value.and_then(unwrap_options) else { return Ok(Self::Nil) };
        plain::copy(value)?
            .map_or_else(|| info_of(value).map(Self::Userdata), |it| Ok(Self::Plain(it)))
    }
}

/// The node of the userdata in a slot, if that is a reflected value.
pub(super) fn node_at(lua: &Lua, at: StackIndex) -> Option<Rc<Node>> {
    box_owner(lua, block_at(lua, at)?)
}

/// The node of `self`. A finalizer can rescue a userdata that has lost its node.
pub(super) fn this(lua: &mut Lua) -> Result<Rc<Node>> {
    node_at(lua, SELF).ok_or_else(|| match block_at(lua, SELF).map(|block| block.tag()) {
        Some(Tag::Empty) => Error::released(&lua.type_name_at(SELF)),
        _ => lua.mismatch("a reflected value", SELF),
    })
}

impl Registry {
    /// Stack: pushes 1. `node` is asked only for userdata.
    pub fn push_seen(
        self: &Rc<Self>,
        lua: &mut Lua,
        seen: Seen,
        node: impl FnOnce(&'static TypeInfo) -> Result<Rc<Node>>,
    ) -> Result<()> {
        match seen {
            Seen::Nil => lua.push_nil(),
            Seen::Plain(push) => push(lua),
            Seen::Userdata(info) => self.push_node(lua, node(info)?),
        }
    }

    /// Stack: pushes 1, which owns the value.
    pub fn push_owned(self: &Rc<Self>, lua: &mut Lua, mut value: Boxed) -> Result<()> {
        let seen = Seen::of(Some(&mut *value))?;
        self.push_seen(lua, seen, |info| Ok(Node::owning(info, value)))
    }

    /// Stack: pushes the node's one userdata.
    pub fn push_node(self: &Rc<Self>, lua: &mut Lua, node: Rc<Node>) -> Result<()> {
        let (slot, address) = (lua.next_slot(), Rc::as_ptr(&node).cast_mut());
        lua.push_light_userdata(address.cast())?;
        if lua.raw_get(self.userdata.at(), slot)?.is_nil() {
            let (kind, size) = (self.kind_of(lua, node.info)?, node.size());
            push_owner(lua, Some(kind), node, size)?;
            lua.raw_put(self.userdata.at(), slot, lua.top())?;
        }
        lua.keep_top_at(slot);
        Ok(())
    }

    fn kind_of(self: &Rc<Self>, lua: &mut Lua, info: &'static TypeInfo) -> Result<KindId> {
        if let Some(&kind) = self.kinds.borrow().get(&info.type_id()) {
            return Ok(kind);
        }
        let kind = new_kind(lua, name(info), |lua, table| self.fill_metatable(lua, table, info))?;
        self.kinds.borrow_mut().insert(info.type_id(), kind);
        Ok(kind)
    }

    fn fill_metatable(
        self: &Rc<Self>,
        lua: &mut Lua,
        metatable: StackIndex,
        info: &'static TypeInfo,
    ) -> Result<()> {
        set_box_finalizer(lua, metatable)?;
        let methods = lua.push_table(0, 0)?;
        let mut add = |method: &str, callable: Callable| {
            push_callable(lua, callable.named(format!("{}.{method}", name(info))))?;
            lua.raw_set_field(methods, method)
        };
        let builtin = |body: fn(&mut Lua) -> Result<usize>| {
            let mut callable = Callable::on_stack(body);
            callable.label.is_method = true;
            callable
        };
        add("Copy", builtin(copy))?;
        if matches!(info, TypeInfo::Enum(_)) {
            add("Variant", builtin(variant))?;
        }
        let callable = |def: &FunctionDef| def.callable(String::new(), false);
        self.functions_of(Some(info)).iter().try_for_each(|def| add(def.name(), callable(def)))?;
        lua.set_function(metatable, "__index", c_function(members::index), &[methods.into()])?;
        lua.set_function(metatable, "__newindex", c_function(members::new_index), &[])?;
        lua.set_function(metatable, "__len", c_function(members::length), &[])?;
        lua.set_function(metatable, "__pairs", c_function(members::pairs), &[])?;
        lua.set_function(metatable, "__eq", c_function(equal), &[])?;
        lua.set_function(metatable, "__tostring", c_function(to_string), &[])
    }
}

fn copy(lua: &mut Lua) -> Result<usize> {
    let (registry, node) = (Registry::of(lua)?, this(lua).map_err(|error| error.in_argument(1))?);
    let copy = node.with(lua, |value| registry.copy(value))?;
    registry.push_owned(lua, copy).map(|()| 1)
}

fn variant(lua: &mut Lua) -> Result<usize> {
    let node = this(lua).map_err(|error| error.in_argument(1))?;
    let current = node.with(lua, |value| {
        Ok(value.reflect_ref().as_enum().ok().map(|it| it.variant_name().to_owned()))
    })?;
    let current = current.ok_or_else(|| Error::expected("an enum", name(node.info)).in_argument(1));
    current?.push_onto(lua).map(|()| 1)
}

fn equal(lua: &mut Lua) -> Result<usize> {
    let is_equal = match (node_at(lua, SELF), node_at(lua, KEY)) {
        (Some(a), Some(b)) if a.info.ty() == b.info.ty() => {
            let registry = Registry::of(lua)?;
            let a = a.with(lua, |value| registry.copy(value))?;
            b.with(lua, |b| Ok(b.reflect_partial_eq(&*a) == Some(true)))?
        }
        _ => false,
    };
    is_equal.push_onto(lua).map(|()| 1)
}

fn to_string(lua: &mut Lua) -> Result<usize> {
    let text = this(lua).and_then(|node| node.with(lua, |value| Ok(format!("{value:?}"))));
    let text = text.unwrap_or_else(|_| format!("{} (released)", lua.type_name_at(SELF)));
    text.push_onto(lua).map(|()| 1)
}
