//! The type of a handle whose class is known by name, as dynamic functions and C hosts declare it.

use std::cell::Cell;

use super::access::class_meta;
use super::convert::{live_object_at, peek_live_object};
use super::handle::Obj;
use crate::error::Result;
use crate::object::env_id;
use crate::object::types::catalog::{HostType, host_type, meta_named, meta_of_handle};
use crate::reflect::{Codec, Kind, Type};
use crate::value::{Push, Shape, is_null_at};
use crate::vm::{At, Lua, Register, StackIndex};

impl Type {
    /// Describes a handle to an object of a named class, stored as a plain [`Obj`]. If it is
    /// `optional`, nil is stored as [`Obj::NULL`], and a dead object reads as nil.
    pub fn object(class: &str, optional: bool) -> Self {
        let named = Shape::Named(class.into());
        let shape = if optional { Shape::Optional(named.into()) } else { named };
        let resolved = Cell::new(HostType::from_bits([0, 0]));
        let codec = NamedClass { name: class.into(), optional, resolved };
        // SAFETY: `NamedClass` reads and writes `Obj`s.
        unsafe { Self::with_kind(class, shape, Kind::Plain(Box::new(codec)), Some(|| Obj::NULL)) }
    }
}

/// The codec of such a handle.
struct NamedClass {
    name: String,
    optional: bool,
    /// The class in the `Env` that last used this type.
    resolved: Cell<HostType>,
}

impl NamedClass {
    /// A shortcut to the handle of a value, once the class is resolved in this `Env`.
    #[cfg_attr(optimized, inline(always))]
    fn peek_at(&self, lua: &Lua, at: At) -> Option<Obj> {
        if self.optional && lua.is_nil_at(at) {
            return Some(Obj::NULL);
        }
        let (object, [env, kind]) = (peek_live_object(lua, at)?, self.resolved.get().to_bits());

        let derives = || {
            class_meta(lua, object)
                .is_ok_and(|class| class.ancestors().any(|(it, _)| u32::from(it.kind.0) == kind))
        };
        (object.env == env && (object.kind == kind || derives())).then_some(object)
    }

    fn read_at(&self, lua: &mut Lua, at: StackIndex) -> Result<Obj> {
        if let Some(object) = self.peek_at(lua, at.into()) {
            return Ok(object);
        }
        if self.optional && is_null_at(lua, at) {
            return Ok(Obj::NULL);
        }
        if self.resolved.get().to_bits()[0] != env_id(lua) {
            self.resolved.set(meta_named(lua, &self.name).map(|class| host_type(lua, &class))?);
        }
        let key = meta_of_handle(lua, self.resolved.get())?.key;
        live_object_at(lua, at, Some(key), |_| self.name.clone())
    }
}

impl Codec for NamedClass {
    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, target: *mut u8) -> Result<()> {
        // SAFETY: a codec's target is memory for its type, which is `Obj`.
        self.read_at(lua, at).map(|object| unsafe { target.cast::<Obj>().write(object) })
    }

    unsafe fn push(&self, lua: &mut Lua, source: *const u8) -> Result<()> {
        // SAFETY: a codec's source is a value of its type, which is `Obj`.
        let object = unsafe { source.cast::<Obj>().read() };
        match self.optional {
            true => Some(object).filter(|object| object.env != 0).push_onto(lua),
            false => object.push_onto(lua),
        }
    }

    fn is_object(&self) -> bool {
        true
    }

    unsafe fn peek(&self, value: Register, target: *mut u8) -> Option<()> {
        // SAFETY: a codec's target is memory for its type, which is `Obj`.
        self.peek_at(value.lua(), value.at()).map(|it| unsafe { target.cast::<Obj>().write(it) })
    }
}
