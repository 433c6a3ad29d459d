//! Members by name: found on first use, cached per class, and read or written.

#![allow(unsafe_code)]

use std::rc::Rc;

use super::meta::{Field, Meta, Prop, PropRef, Source};
use super::place::Step;
use super::views::{Name, Place};
use super::{HostType, KEY, MetaRef, SELF, VALUE};
use crate::error::{Error, Result};
use crate::reflect::{
    Access, Category, Location, Member, Operator, ParamInfo, PropertyDef, Scalar, with_scalar,
};
use crate::value::{FromLua, IntoLua, Shape};
use crate::vm::{At, Block, Callable, InstanceParts, Label, Lua, LuaType, StackIndex, entry};

/// What a type has under a name.
pub(crate) enum Lookup {
    /// A function, which was pushed.
    Function,
    /// A constant, whose value was pushed.
    Constant,
    Property(PropRef),
    Missing,
}

/// About what a member takes that a resolver has given, with its descriptors and their names.
const RESOLVED_MEMBER_SIZE: usize = 1024;

impl MetaRef {
    /// The nearest declaration of a member, with its class and that class's offset in this one.
    pub(crate) fn find_member(
        self,
        lua: &Lua,
        name: &str,
    ) -> Result<Option<(Rc<Member>, MetaRef, usize)>> {
        for (meta, offset) in self.lineage() {
            if let Some(member) = meta.own_members.borrow().get(name) {
                return Ok(Some((member.clone(), meta, offset)));
            }
            let def = meta.def();
            let Some(resolve) = &def.resolver else { continue };
            let checked = resolve(name)
                .and_then(|found| found.map(|it| def.check_member(&it).map(|()| it)).transpose());
            if let Some(member) = checked.map_err(|error| error.context(&meta.name))? {
                lua.count_host_memory(RESOLVED_MEMBER_SIZE + 4 * name.len());
                return Ok(Some((meta.add_member(name, member), meta, offset)));
            }
        }
        Ok(None)
    }
}

impl Lua {
    /// Finds the member whose name is in a slot.
    #[inline(always)]
    pub(crate) fn look_up(&mut self, meta: MetaRef, key: StackIndex) -> Result<Lookup> {
        match self.look_up_cached(meta.members.at(), key)? {
            Lookup::Missing => self.resolve_member(meta, key),
            found => Ok(found),
        }
    }

    /// Looks in the member table of a type, and no further.
    #[inline(always)]
    pub(crate) fn look_up_cached(&mut self, members: At, key: StackIndex) -> Result<Lookup> {
        let slot = self.next_slot();
        if self.raw_get(members, key)? == LuaType::Function {
            return Ok(Lookup::Function);
        }
        let light = self.light_userdata_at(slot);
        self.pop_from(slot);
        Ok(light.map_or(Lookup::Missing, |light| {
            // SAFETY: scripts cannot reach a member table, and it holds no other pointer.
            Lookup::Property(unsafe { PropRef::from_light(light) })
        }))
    }

    #[inline(never)]
    pub(crate) fn resolve_member(&mut self, meta: MetaRef, key: StackIndex) -> Result<Lookup> {
        let Some(Ok(name)) = self.bytes_at(key).map(std::str::from_utf8) else {
            return Ok(Lookup::Missing);
        };
        let found = match meta.find_member(self, name)? {
            None => match builtin(meta, name) {
                Some(callable) => self.push_callable(callable).map(|()| Lookup::Function)?,
                None => return Ok(Lookup::Missing),
            },
            Some((member, owner, offset)) => match &*member {
                Member::Constant(constant) => {
                    return (constant.push)(self).map(|()| Lookup::Constant);
                }
                Member::Function(_) if owner.kind != meta.kind => self.look_up(owner, key)?,
                Member::Function(def) => {
                    self.push_callable(
                        def.callable(format!("{}.{}", meta.name, def.name()), false),
                    )?;
                    Lookup::Function
                }
                Member::Property(def) => {
                    // An earlier attempt may have failed only to cache it.
                    let known = meta.props.borrow().get(def.name()).map(PropRef::to);
                    Lookup::Property(known.map_or_else(|| self.create_prop(meta, def, offset), Ok)?)
                }
            },
        };
        match found {
            Lookup::Property(prop) => {
                self.push_copy(key).and_then(|()| self.push_light_userdata(prop.as_light()))?
            }
            Lookup::Function => {
                [key, self.top()].into_iter().try_for_each(|at| self.push_copy(at))?
            }
            Lookup::Constant | Lookup::Missing => return Ok(found),
        }
        self.raw_set(meta.members.at())?;
        Ok(found)
    }

    fn create_prop(
        &mut self,
        meta: MetaRef,
        def: &PropertyDef,
        mut offset: usize,
    ) -> Result<PropRef> {
        let (label, mut scalar) = (format!("{}.{}", meta.name, def.name()), None);
        let mut part_offset = None;
        let source = match &def.access {
            Access::Stored(ty, location) => {
                if let (Some(found), Location::Offset(at)) = (ty.scalar(), location) {
                    (scalar, offset) = (Some(found), offset + at);
                }
                if let (true, Location::Offset(at)) = (ty.is_compound(), location) {
                    part_offset = Some(offset + at);
                }
                Source::Stored(ty.clone(), location.clone())
            }
            Access::Computed(accessors) => {
                let mut function = |def: &crate::FunctionDef| {
                    self.function_from(def.callable(label.clone(), false))
                        .map(|function| function.0)
                };
                Source::Computed {
                    get: function(&accessors.0)?,
                    set: accessors.1.as_ref().map(function).transpose()?,
                }
            }
        };
        let read_only = def.is_read_only();
        let (field, owner) =
            (Field::new(scalar, offset, part_offset.is_some(), read_only), meta.kind);
        let prop = Prop { field, owner, scalar, read_only, offset, part_offset, label, source };
        Ok(meta.keep(def.name(), prop))
    }

    /// # Safety
    /// `source` holds such a scalar.
    #[inline(always)]
    pub(super) unsafe fn push_scalar(&mut self, scalar: Scalar, source: *const u8) -> Result<()> {
        // SAFETY: the caller's promise.
        with_scalar!(scalar, T => unsafe { source.cast::<T>().read() }.push_onto(self))
    }

    /// Converts a slot into memory. That runs nothing unless it fails.
    ///
    /// # Safety
    /// `target` is for such a scalar.
    #[inline(always)]
    pub(super) unsafe fn read_scalar(
        &mut self,
        scalar: Scalar,
        at: StackIndex,
        target: *mut u8,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        with_scalar!(scalar, T => T::from_slot(self, at).map(|it| unsafe { target.cast::<T>().write(it) }))
    }

    /// The userdata in a slot, which must be of the class that a property belongs to.
    #[inline(always)]
    fn owner_of(&mut self, prop: PropRef, at: StackIndex) -> Result<Block> {
        match self.block_at(at) {
            Some(block) if block.kind() == prop.owner => Ok(block),
            _ => Err(self.mismatch("the object of this instance", at)),
        }
    }

    /// Pushes a property of the userdata in a slot. Its name is at [`KEY`].
    pub(crate) fn read_property(&mut self, prop: PropRef, owner: StackIndex) -> Result<()> {
        let Some(scalar) = prop.scalar else { return self.read_other_property(prop, owner) };
        let read = |lua: &mut Lua| {
            let block = lua.owner_of(prop, owner)?;
            let field = lua.address_of_block(block)?.wrapping_add(prop.offset);
            // SAFETY: the owner has a scalar of this type there, and nothing has run since.
            unsafe { lua.push_scalar(scalar, field) }
        };
        read(self).map_err(move |error| blame(error, prop))
    }

    /// Assigns a slot to a property of the userdata in a slot. Its name is at [`KEY`].
    pub(crate) fn write_property(
        &mut self,
        prop: PropRef,
        owner: StackIndex,
        value: StackIndex,
    ) -> Result<()> {
        let (Some(scalar), false) = (prop.scalar, prop.read_only) else {
            return self.write_other_property(prop, owner, value);
        };
        let write = |lua: &mut Lua| {
            let block = lua.owner_of(prop, owner)?;
            let field = lua.writable_address(block)?.wrapping_add(prop.offset);
            // SAFETY: as in `read_property`.
            unsafe { lua.read_scalar(scalar, value, field) }
        };
        write(self).map_err(move |error| blame(error, prop))
    }

    fn field_place(&mut self, prop: PropRef, owner: StackIndex) -> Result<Place> {
        Ok(Place {
            parent: self.owner_of(prop, owner)?,
            parent_at: owner,
            step: Step::Field(prop),
            name: Name::Exact(KEY),
        })
    }

    #[inline(never)]
    fn read_other_property(&mut self, prop: PropRef, owner: StackIndex) -> Result<()> {
        match &prop.source {
            Source::Stored(ty, _) => self
                .field_place(prop, owner)
                .and_then(|place| self.push_place(place, ty))
                .map_err(|error| blame(error, prop)),
            Source::Computed { get, .. } => self.call_accessor(&[get.at(), owner.into()]),
        }
    }

    #[inline(never)]
    fn write_other_property(
        &mut self,
        prop: PropRef,
        owner: StackIndex,
        value: StackIndex,
    ) -> Result<()> {
        match &prop.source {
            Source::Stored(ty, _) if !prop.read_only => self
                .field_place(prop, owner)
                .and_then(|place| self.assign_place(place, ty, value))
                .map_err(|error| blame(error, prop)),
            Source::Computed { set: Some(set), .. } if !prop.read_only => {
                self.call_accessor(&[set.at(), owner.into(), value.into()])
            }
            _ => Err(blame(Error::usage("this property is read-only"), prop)),
        }
    }

    /// Calls a function with arguments, and pushes its first result.
    fn call_accessor(&mut self, call: &[At]) -> Result<()> {
        let handler = self.next_slot();
        self.push_handler()?;
        call.iter().try_for_each(|&at| self.push_copy(at))?;
        self.call_slots(handler)?;
        self.push_copy(handler.plus(1))?;
        self.keep_top_at(handler);
        Ok(())
    }

    /// Calls a type's `Index` or `NewIndex` with the running metamethod's arguments, and pushes its
    /// result. False if the type has no such operator, or that takes another kind of key.
    pub(crate) fn call_index_operator(
        &mut self,
        meta: MetaRef,
        operator: Operator,
    ) -> Result<bool> {
        let kind = self.type_at(KEY);
        let takes_key = |(it, _): (MetaRef, _)| {
            let def = it.def.borrow();
            let (_, function) = def.operators().iter().find(|it| it.0 == operator)?;
            Some(match function.params().get(1).map(ParamInfo::shape) {
                Some(Shape::String) => kind == LuaType::String,
                Some(Shape::Integer | Shape::Number) => kind == LuaType::Number,
                _ => true,
            })
        };
        if meta.lineage().find_map(takes_key) != Some(true) {
            return Ok(false);
        }
        let metatable = self.push_kind_metatable(meta.kind)?;
        self.raw_get_field(metatable, super::operator_key(operator))?;
        let call = [self.top(), SELF, KEY, VALUE].map(At::Slot);
        self.call_accessor(&call[..if operator == Operator::Index { 3 } else { 4 }]).map(|()| true)
    }

    /// Finds the member that a metamethod's key names, once its member table has missed.
    #[cold]
    fn resolve_for_self(&mut self) -> Result<(MetaRef, Lookup)> {
        let (_, meta) =
            self.typed_block(SELF).ok_or_else(|| self.mismatch("a host value", SELF))?;
        Ok((meta, self.resolve_member(meta, KEY)?))
    }
}

#[cold]
fn blame(error: Error, prop: PropRef) -> Error {
    error.context(&prop.label)
}

impl Lua {
    /// Gives the metatable of objects or structs its `__index` and `__newindex`.
    pub(super) fn fill_member_access(
        &mut self,
        metatable: StackIndex,
        members: StackIndex,
    ) -> Result<()> {
        self.set_entry(metatable, "__index", entry(index), &[members.into()])?;
        self.set_entry(metatable, "__newindex", entry(new_index), &[members.into()])
    }

    /// Lets the VM reach a type's members by itself, for a finished metatable of its userdata or
    /// instances. The `__index` there has the member table and the parts among its upvalues.
    pub(crate) fn enable_shortcuts(
        &mut self,
        metatable: StackIndex,
        meta: &Meta,
        instance: Option<InstanceParts>,
    ) {
        let slots = self.objects().slots.as_ptr().cast_const().cast();
        // SAFETY: only `resolve_member` fills a member table, with functions and with `Prop`s of its
        // type, which start with their `Field`. `Entries::insert` keeps `slots` current.
        unsafe { self.mark_metatable(metatable, (meta.kind, meta.members.at()), instance, slots) }
    }
}

fn index(lua: &mut Lua) -> Result<usize> {
    let prop = match lua.look_up_cached(At::Upvalue(1), KEY)? {
        Lookup::Property(prop) => prop,
        Lookup::Missing => match lua.resolve_for_self()? {
            (_, Lookup::Property(prop)) => prop,
            (meta, Lookup::Missing) if lua.call_index_operator(meta, Operator::Index)? => {
                return Ok(1);
            }
            (meta, Lookup::Missing) if meta.is_class() => return Ok(0),
            (meta, Lookup::Missing) => return Err(lua.unknown_key("field").context(&meta.name)),
            _ => return Ok(1),
        },
        _ => return Ok(1),
    };
    lua.read_property(prop, SELF).map(|()| 1)
}

fn new_index(lua: &mut Lua) -> Result<usize> {
    let prop = match lua.look_up_cached(At::Upvalue(1), KEY)? {
        Lookup::Property(prop) => prop,
        _ => match lua.resolve_for_self()? {
            (_, Lookup::Property(prop)) => prop,
            (meta, Lookup::Missing) if lua.call_index_operator(meta, Operator::NewIndex)? => {
                return Ok(0);
            }
            (meta, Lookup::Missing) => {
                return Err(lua
                    .unknown_key(if meta.is_class() { "property" } else { "field" })
                    .context(&meta.name));
            }
            (meta, _) => {
                return Err(lua
                    .blame_key(Error::usage("this member is read-only"), KEY)
                    .context(&meta.name));
            }
        },
    };
    lua.write_property(prop, SELF, VALUE).map(|()| 0)
}

/// The methods that every object or struct has, unless the host declares the name.
fn builtin(meta: MetaRef, name: &str) -> Option<Callable> {
    fn class_of_self(lua: &mut Lua) -> Result<MetaRef> {
        let found = lua.object_at(SELF)?.map(|(_, meta)| meta);
        found.ok_or_else(|| lua.mismatch("an object", SELF).in_argument(1))
    }
    let mut callable = match (meta.category?, name) {
        (Category::Class, "IsValid") => {
            Callable::on_stack(|lua| lua.is_valid_at(SELF)?.push_onto(lua).map(|()| 1))
        }
        (Category::Class, "IsA") => Callable::on_stack(|lua| {
            let class = class_of_self(lua)?;
            let other = HostType::from_slot(lua, KEY).map_err(|error| error.in_argument(2))?;
            class.offset_of(lua.meta_of_handle(other)?.key).is_some().push_onto(lua).map(|()| 1)
        }),
        (Category::Class, "GetClass") => Callable::on_stack(|lua| {
            // A hidden class's table would give away its constructor.
            let visible =
                class_of_self(lua)?.lineage().find(|(class, _)| lua.is_visible(&class.name));
            visible.map(|(class, _)| lua.host_type(class)).push_onto(lua).map(|()| 1)
        }),
        (Category::Struct, "Copy") => Callable::on_stack(|lua| match lua.push_snapshot(SELF)? {
            true => Ok(1),
            false => Err(lua.mismatch("a struct", SELF).in_argument(1)),
        }),
        _ => return None,
    };
    callable.label =
        Label { name: format!("{}.{name}", meta.name), params: Vec::new(), is_method: true };
    Some(callable)
}
