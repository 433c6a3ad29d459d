//! Parameters that reach a dynamic function as a pointer to an object or a struct.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;
use std::rc::Rc;

use super::in_use::note_use;
use super::outs::{check_out_argument, overwrite_argument};
use crate::error::Result;
use crate::error::{Error, ErrorKind};
use crate::object::env_id;
use crate::object::guarded::locks::Want;
use crate::object::objects::access::{class_meta, handle_of, object_address, peek_object};
use crate::object::objects::convert::{live_object_at, readable_object_at};
use crate::object::objects::handle::Obj;
use crate::object::objects::read_only::push_read_only_object;
use crate::object::objects::table::ObjectId;
use crate::object::objects::userdata::push_object;
use crate::object::types::catalog::{HostType, host_type, meta_named, meta_of_handle};
use crate::object::types::meta::{MetaRef, known_meta, meta_of_kind};
use crate::object::values::place::{is_read_only, object_of};
use crate::object::values::push::push_value;
use crate::object::values::read::read_owned;
use crate::object::values::views::push_read_only_view;
use crate::reflect::{Codec, Kind, Owned, ParamBuffer, Type};
use crate::value::{FromLua, Push, Shape, Value, is_nothing_at};
use crate::vm::{
    KindId, Lua, LuaType, MetatableId, Register, StackIndex, Tag, block_at, block_with_metatable,
    peek_instance_id,
};

/// The value of a parameter whose type is a [`reference_type`].
#[derive(Clone)]
#[repr(C)]
pub struct Reference {
    address: *mut u8,
    pub(super) object: Obj,
    is_read_only: bool,
    /// What keeps a struct. A shortcut leaves that to the caller's stack.
    backing: Option<Rc<Backing>>,
}

enum Backing {
    Copy(Owned),
    /// The userdata that the address leads into.
    InPlace(Value),
}

impl std::fmt::Debug for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Reference({:p})", self.address)
    }
}

impl Reference {
    const NULL: Self =
        Self { address: ptr::null_mut(), object: Obj::NULL, is_read_only: false, backing: None };

    /// The object as the class of the parameter, or the struct. It is null for nil.
    pub fn address(&self) -> *mut u8 {
        self.address
    }

    /// The object, unless this is nil or a struct.
    pub fn object(&self) -> Option<Obj> {
        Some(self.object).filter(|&it| it != Obj::NULL)
    }

    /// Whether the script has passed a read-only view.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }
}

/// Describes an input that is a [`Reference`] to an object of a raw class, or to a struct.
///
/// Lua does not free that before the function returns. A `mutable` one refuses read-only views and
/// tables, and the script sees what the function changes.
pub fn reference_type(name: &str, mutable: bool, optional: bool) -> Type {
    let named = Shape::Named(name.into());
    let shape = if optional { Shape::Optional(named.into()) } else { named };
    let target = Cell::new(HostType::from_bits([0, 0]));
    let codec =
        Referee { name: name.into(), mutable, optional, target, last: Cell::new(Seen::NONE) };
    // SAFETY: `Referee` reads and writes `Reference`s.
    unsafe { Type::with_kind(name, shape, Kind::Plain(Box::new(codec)), Some(|| Reference::NULL)) }
}

/// The codec of a reference.
pub(crate) struct Referee {
    name: String,
    mutable: bool,
    optional: bool,
    /// The class or struct, in the `Env` that last used this type.
    target: Cell<HostType>,
    last: Cell<Seen>,
}

/// A kind of userdata that passes, and where the target starts in it.
#[derive(Clone, Copy)]
#[cfg_attr(not(direct), allow(dead_code))]
struct Seen {
    env: u32,
    kind: KindId,
    metatable: MetatableId,
    offset: usize,
}

impl Seen {
    const NONE: Self = Self { env: 0, kind: KindId(0), metatable: MetatableId::NONE, offset: 0 };
}

impl Referee {
    fn target(&self, lua: &mut Lua) -> Result<MetaRef> {
        if self.target.get().to_bits()[0] != env_id(lua) {
            let meta = meta_named(lua, &self.name)?;
            if meta.ancestors().any(|(it, _)| it.key.rust_type().is_some()) {
                return Err(Error::definition(format!("{} is not a raw type", self.name)));
            }
            self.target.set(host_type(lua, &meta));
        }
        meta_of_handle(lua, self.target.get())
    }

    fn read_object(&self, lua: &mut Lua, at: StackIndex, target: MetaRef) -> Result<Reference> {
        let find = if self.mutable { live_object_at } else { readable_object_at };
        // An overload for constants may take what this one does not.
        let as_refusal = |error: Error| match error.kind() {
            ErrorKind::Usage => Error::conversion(error.message()),
            _ => error,
        };
        let object =
            find(lua, at, Some(target.key), |_: &mut Lua| self.name.clone()).map_err(as_refusal)?;
        let (class, whole) = (class_meta(lua, object)?, object_address(lua, object, Want::Read)?);
        let route =
            class.route_to(target.key).ok_or_else(|| Error::expected(&self.name, &class.name))?;
        note_use(lua, object);
        let is_read_only = block_at(lua, at).is_some_and(is_read_only);
        // SAFETY: the object is alive, and of the class that the route starts from.
        let address = unsafe { route.follow(whole.get()) };
        Ok(Reference { address, object, is_read_only, backing: None })
    }

    fn read_struct(&self, lua: &mut Lua, at: StackIndex, ty: &Type) -> Result<Reference> {
        let is_read_only = block_at(lua, at).is_some_and(is_read_only);
        if self.mutable && is_read_only {
            return Err(Error::conversion(format!("this {} is read-only", self.name)));
        } else if self.mutable && lua.type_at(at) == LuaType::Table {
            return Err(Error::expected(format_args!("a {} to change", self.name), "table"));
        } else if self.mutable {
            check_out_argument(lua, at, ty)?;
        }
        // As in a shortcut, a function changes a struct where it is, if that cannot move.
        let own = known_meta(lua, ty.key()).map(|it| it.metatable).filter(|_| self.mutable);
        let block = block_with_metatable(lua, at, |_| own).filter(|it| it.tag() == Tag::Value);
        let (address, backing) = match block.map(|it| it.payload()) {
            Some(address) => (address, Backing::InPlace(Value::from_slot(lua, at)?)),
            None => read_owned(lua, ty, at).map(|copy| (copy.as_ptr(), Backing::Copy(copy)))?,
        };
        Ok(Reference { address, object: Obj::NULL, is_read_only, backing: Some(Rc::new(backing)) })
    }

    /// A shortcut for an object, or a struct that lies in its userdata, of the kind that last
    /// passed.
    #[cfg_attr(not(direct), allow(dead_code))]
    #[cfg_attr(optimized, inline(always))]
    pub(super) fn peek_same(
        &self,
        value: Register,
        target: &mut MaybeUninit<Reference>,
    ) -> Option<()> {
        // SAFETY: nothing sets the cell while this reads it. A copy would cost more.
        let (lua, last) = (value.lua(), unsafe { &*self.last.as_ptr() });
        let block = block_with_metatable(lua, value.at(), |_| Some(last.metatable))?;
        if last.env != env_id(lua) {
            return None;
        } else if let Some(id) = object_of(block) {
            return last.peek_object(lua, id, target);
        }
        let in_place = || Reference { address: block.payload(), ..Reference::NULL };
        (block.tag() == Tag::Value).then(|| _ = target.write(in_place()))
    }

    /// The same for any kind, and for nil and instances.
    #[cfg_attr(not(direct), allow(dead_code))]
    pub(super) fn peek_any(
        &self,
        value: Register,
        target: &mut MaybeUninit<Reference>,
    ) -> Option<()> {
        let (lua, at) = (value.lua(), value.at());
        if self.optional && lua.is_nil_at(at) {
            target.write(Reference::NULL);
            return Some(());
        }
        let instance = peek_instance_id(lua, at);
        let kind = instance.map(|it| it.0).or_else(|| Some(block_at(lua, at)?.kind()))?;
        if (self.last.get().env, self.last.get().kind) != (env_id(lua), kind) {
            let (own, wanted) =
                (meta_of_kind(lua, kind)?, meta_of_handle(lua, self.target.get()).ok()?);
            let offset = own.offset_of(wanted.key)?;
            self.last.set(Seen { env: env_id(lua), kind, metatable: own.metatable, offset });
        }
        match instance {
            Some((_, [slot, generation])) => {
                self.last.get().peek_object(lua, ObjectId { slot, generation }, target)
            }
            None => self.peek_same(value, target),
        }
    }
}

impl Seen {
    #[cfg_attr(optimized, inline(always))]
    fn peek_object(
        &self,
        lua: &Lua,
        id: ObjectId,
        target: &mut MaybeUninit<Reference>,
    ) -> Option<()> {
        let address = peek_object(lua, id)?.1.wrapping_add(self.offset);
        target.write(Reference {
            address,
            object: handle_of(lua, id, self.kind),
            ..Reference::NULL
        });
        Some(())
    }
}

impl Codec for Referee {
    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, target: *mut u8) -> Result<()> {
        let reference = match self.target(lua)? {
            _ if self.optional && is_nothing_at(lua, at) => Reference::NULL,
            class if class.is_class() => self.read_object(lua, at, class)?,
            other => self.read_struct(lua, at, other.ty()?)?,
        };
        // SAFETY: a codec's target is memory for its type, which is `Reference`.
        unsafe { target.cast::<Reference>().write(reference) };
        Ok(())
    }

    unsafe fn push(&self, lua: &mut Lua, source: *const u8) -> Result<()> {
        // SAFETY: a codec's source is a value of its type, which is `Reference`.
        let reference = unsafe { &*source.cast::<Reference>() }.clone();
        let slot = lua.next_slot();
        match (reference.object(), reference.backing.as_deref()) {
            (Some(object), _) if reference.is_read_only => {
                return push_read_only_object(lua, object);
            }
            (Some(object), _) => return push_object(lua, object),
            (_, None) => return lua.push_nil(),
            (_, Some(Backing::InPlace(value))) => return value.clone().push_onto(lua),
            (_, Some(Backing::Copy(copy))) => push_value(lua, copy.value(), false)?,
        }
        // A change to the copy would be lost.
        if self.mutable {
            push_read_only_view(lua, slot)?;
            lua.keep_top_at(slot);
        }
        Ok(())
    }

    fn as_any(&self) -> Option<&dyn std::any::Any> {
        Some(self)
    }
}

/// The codec of a type, if that is a reference.
pub(super) fn referee_of(ty: &Type) -> Option<&Referee> {
    if let Kind::Plain(codec) = ty.kind() { codec.as_any()?.downcast_ref() } else { None }
}

pub(super) fn is_mutable(ty: &Type) -> bool {
    referee_of(ty).is_some_and(|it| it.mutable)
}

/// Writes each copy of a struct that a function may have changed back into its argument.
pub(super) fn write_back(lua: &mut Lua, buffer: &mut ParamBuffer) -> Result<()> {
    for (index, position) in buffer.signature().positional() {
        if is_mutable(buffer.signature().params()[index].ty())
            && let Some(Backing::Copy(copy)) =
                buffer.get::<Reference>(index)?.backing.clone().as_deref()
        {
            let written = overwrite_argument(lua, StackIndex::new(position), copy.value());
            written.map_err(|error| error.in_argument(position))?;
        }
    }
    Ok(())
}
