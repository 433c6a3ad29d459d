//! Handles to objects, and the borrows that they give.

#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::marker::PhantomData;
use std::ptr;

use super::entries::{Entry, ObjectId, Slot};
use super::place::object_of;
use super::{Home, HostType, MetaRef};
use crate::error::{Error, ErrorKind, Result};
use crate::reflect::{Extends, Reflect, Type, TypeKey};
use crate::value::{
    FromLua, IntoLua, Key, Shape, from_lua_by_slot, into_lua_by_push, to_register_by,
};
use crate::vm::{
    At, Block, KindId, Lua, LuaType, Peeked, Ref, Register, StackIndex, glance, prefetch,
};

/// The field of an instance that holds its userdata.
pub(crate) static OBJECT: Key = Key::new("Object");

/// The class of a plain [`Obj`], which may be any object.
#[derive(Debug)]
pub enum AnyClass {}

/// A handle to an object of class `T`, or of a class derived from it.
///
/// It does not keep the object alive, and is checked at each use: once the object is gone, using
/// it gives [`ErrorKind::Released`](crate::ErrorKind::Released), and `Some(it)` reaches Lua as nil.
#[repr(C)]
pub struct Obj<T = AnyClass> {
    pub(crate) id: ObjectId,
    env: u32,
    /// Only to name the class once the object is gone.
    kind: u32,
    class: PhantomData<fn() -> T>,
}

impl<T> Obj<T> {
    #[inline(always)]
    pub(crate) fn cast<U>(self) -> Obj<U> {
        Obj { id: self.id, env: self.env, kind: self.kind, class: PhantomData }
    }

    /// The same object, as one of its base classes.
    #[inline(always)]
    pub fn upcast<Base>(self) -> Obj<Base>
    where
        T: Extends<Base>,
    {
        self.cast()
    }

    /// The same object, with its class forgotten. [`Lua::downcast`] gets it back.
    #[inline(always)]
    pub fn erase(self) -> Obj {
        self.cast()
    }
}

impl Obj {
    /// The handle of no object. Its bits are all zero, and [`Type::object`] uses it for nil.
    pub const NULL: Self = Self::from_bits([0; 4]);

    /// The handle as plain numbers, for a foreign interface. They are also its memory.
    pub const fn to_bits(self) -> [u32; 4] {
        [self.id.slot, self.id.generation, self.env, self.kind]
    }

    /// The reverse of [`to_bits`](Self::to_bits). Any numbers will do: a handle is checked on use.
    pub const fn from_bits([slot, generation, env, kind]: [u32; 4]) -> Self {
        Self { id: ObjectId { slot, generation }, env, kind, class: PhantomData }
    }
}

/// A handle as one number, which a call passes in registers rather than through memory.
#[derive(Clone, Copy)]
pub(crate) struct Packed(u128);

impl From<Obj> for Packed {
    #[inline(always)]
    fn from(object: Obj) -> Self {
        let [slot, generation, env, kind] = object.to_bits();
        let half = |low: u32, high: u32| u128::from(u64::from(low) | u64::from(high) << 32);
        Self(half(slot, generation) | half(env, kind) << 64)
    }
}

impl From<Packed> for Obj {
    #[inline(always)]
    fn from(Packed(bits): Packed) -> Self {
        Self::from_bits([
            bits as u32,
            (bits >> 32) as u32,
            (bits >> 64) as u32,
            (bits >> 96) as u32,
        ])
    }
}

impl<T> Clone for Obj<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Obj<T> {}

impl<T, U> PartialEq<Obj<U>> for Obj<T> {
    fn eq(&self, other: &Obj<U>) -> bool {
        (self.id, self.env) == (other.id, other.env)
    }
}

impl<T> Eq for Obj<T> {}

impl<T> std::hash::Hash for Obj<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl<T> std::fmt::Debug for Obj<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Obj({}v{})", self.id.slot, self.id.generation)
    }
}

/// Keeps a Lua-owned object from being collected, until its last clone is dropped.
pub struct Root<T = AnyClass> {
    pub(super) object: Obj<T>,
    pub(super) userdata: Ref,
}

impl<T> Root<T> {
    /// The object.
    pub fn obj(&self) -> Obj<T> {
        self.object
    }

    pub(crate) fn cast<U>(self) -> Root<U> {
        Root { object: self.object.cast(), userdata: self.userdata }
    }
}

impl<T> Clone for Root<T> {
    fn clone(&self) -> Self {
        Self { object: self.object, userdata: self.userdata.clone() }
    }
}

impl<T> std::fmt::Debug for Root<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Root").field(&self.object).finish()
    }
}

/// What one of our userdata, or an instance, stands for.
#[derive(Clone, Copy)]
pub(super) enum Referent {
    /// An object, which may be dead.
    Object(ObjectId, KindId),
    /// A struct, a container, a view or nothing any more.
    Other(Block),
}

impl Lua {
    #[inline(always)]
    pub(super) fn handle(&self, id: ObjectId, kind: KindId) -> Obj {
        Obj { id, env: self.objects().tag, kind: kind.0.into(), class: PhantomData }
    }

    /// The slot of a live object of this `Env`.
    #[inline(always)]
    pub(super) fn slot_of<T>(&self, object: Obj<T>) -> Result<Slot> {
        let objects = self.objects();
        glance(&objects.entries, |all| all.slot(object.id).copied())
            .filter(|_| object.env == objects.tag)
            .ok_or_else(move || self.packed_not_alive(object.erase().into()))
    }

    /// Reads the entry of a live object of this `Env`.
    #[inline(always)]
    pub(super) fn with_entry<T, R: Copy + 'static>(
        &self,
        object: Obj<T>,
        read: impl FnOnce(&Entry) -> R,
    ) -> Result<R> {
        let objects = self.objects();
        let found = glance(&objects.entries, |all| all.get(object.id).map(read));
        found
            .filter(|_| object.env == objects.tag)
            .ok_or_else(move || self.packed_not_alive(object.erase().into()))
    }

    /// The path on which a handle lives need not store it for this.
    #[cold]
    #[inline(never)]
    fn packed_not_alive(&self, object: Packed) -> Error {
        self.not_alive(object.into())
    }

    /// A shortcut to the class and address of a live object that needs no locator.
    #[inline(always)]
    pub(super) fn peek_object(&self, id: ObjectId) -> Option<(KindId, *mut u8)> {
        glance(&self.objects().entries, |all| all.in_place(id))
    }

    /// A shortcut to the instance of a live object that Lua does not own.
    #[inline(always)]
    pub(crate) fn peek_instance(&self, object: Obj) -> Option<Peeked> {
        glance(&self.objects().entries, |all| {
            let entry = all.get(object.id).filter(|_| object.env == self.objects().tag)?;
            self.peek(entry.instance.as_ref()?.at())
        })
    }

    /// The class that a handle remembers.
    pub(super) fn remembered_class(&self, object: Obj) -> Result<MetaRef> {
        let class = self.meta_of_handle(HostType::from_bits([object.env, object.kind]));
        class.ok().filter(|class| class.is_class()).ok_or_else(|| match object.env {
            0 => Error::usage("this handle is null"),
            _ => Error::usage("this object belongs to another Env"),
        })
    }

    #[cold]
    pub(super) fn not_alive(&self, object: Obj) -> Error {
        self.remembered_class(object)
            .map_or_else(|error| error, |class| Error::released(&class.name))
    }

    #[inline(always)]
    pub(crate) fn class_meta<T>(&self, object: Obj<T>) -> Result<MetaRef> {
        let kind = self.slot_of(object)?.kind;
        self.meta_of_kind(kind).ok_or_else(|| self.not_alive(object.cast()))
    }

    /// Whether the object still lives.
    #[inline]
    pub fn is_alive<T>(&self, object: Obj<T>) -> bool {
        object.env == self.objects().tag
            && glance(&self.objects().entries, |all| all.slot(object.id).map(drop)).is_some()
    }

    /// Whether the object was one of this `Env`, and lives no more.
    #[inline(always)]
    pub(crate) fn is_destroyed<T>(&self, object: Obj<T>) -> bool {
        object.env == self.objects().tag && !self.is_alive(object)
    }

    /// Starts to load into the cache what scripts will read of the next few objects. Each step
    /// follows a pointer that an earlier call has asked for.
    #[inline(always)]
    pub(crate) fn prefetch_objects<T>(&self, coming: &[Obj<T>]) {
        let Some(&[_, next, soon, near, _, middle, _, far]) = coming.first_chunk() else { return };
        glance(&self.objects().entries, |all| {
            let entry = |object: Obj<T>| all.at(object.id.slot);
            let instance = |object| Some(entry(object)?.1.instance.as_ref()?.at());
            if let Some((slot, entry)) = entry(far) {
                prefetch([ptr::from_ref(slot).addr(), ptr::from_ref(entry).addr()]);
            }
            prefetch(entry(middle).map(|(slot, _)| slot.target as usize));
            prefetch(instance(middle).map(|at| self.address_at(at)));
            for (object, depth) in [(near, 0), (soon, 1), (next, 2)] {
                if let Some(at) = instance(object) {
                    self.prefetch_through(at, depth);
                }
            }
            Some(())
        });
    }

    /// The object's own class.
    pub fn class_of<T>(&self, object: Obj<T>) -> Result<HostType> {
        self.class_meta(object).map(|meta| self.host_type(meta))
    }

    /// The same object as a `U`, if it is one.
    ///
    /// # Errors
    /// If it is released.
    pub fn downcast<U: 'static>(&self, object: Obj<impl Sized>) -> Result<Option<Obj<U>>> {
        Ok(self.class_meta(object)?.offset_of(TypeKey::of::<U>()).map(|_| object.cast()))
    }

    /// The address of a live object. With `exclusive`, the caller has `&mut Lua` and no borrow
    /// from the object's world.
    #[inline(always)]
    pub(super) fn object_address(&self, object: Obj, exclusive: bool) -> Result<*mut u8> {
        match self.slot_of(object)? {
            Slot { home: Home::Located, target: id, .. } => self.locate(object, id, exclusive),
            Slot { target, .. } => Ok(ptr::with_exposed_provenance_mut(target as usize)),
        }
    }

    #[inline(always)]
    fn address_as_rust<T: 'static>(&self, object: Obj<T>, exclusive: bool) -> Result<*mut T> {
        if object.env == self.objects().tag
            && let Some((kind, address)) = self.peek_object(object.id)
            && let Some(offset) = self.peek_offset::<T>(kind)
        {
            return Ok(address.wrapping_add(offset).cast());
        }
        self.address_as(object.cast(), TypeKey::of::<T>(), type_name::<T>(), exclusive)
            .map(|address| address.cast())
    }

    #[inline(never)]
    fn address_as(
        &self,
        object: Obj,
        key: TypeKey,
        name: &str,
        exclusive: bool,
    ) -> Result<*mut u8> {
        let class = self.class_meta(object)?;
        let offset =
            self.find_offset(class, key).ok_or_else(|| Error::expected(name, &class.name))?;
        Ok(self.object_address(object, exclusive)?.wrapping_add(offset))
    }

    /// Borrows an object. No script can run while the borrow lasts.
    #[inline]
    pub fn get<T: 'static>(&self, object: Obj<T>) -> Result<&T> {
        let address = self.address_as_rust(object, false)?;
        // SAFETY: the object has a `T` there, and changing or destroying it takes `&mut Lua`.
        Ok(unsafe { &*address })
    }

    /// Borrows an object mutably. No script can run while the borrow lasts.
    #[inline]
    pub fn get_mut<T: 'static>(&mut self, object: Obj<T>) -> Result<&mut T> {
        let address = self.address_as_rust(object, true)?;
        // SAFETY: the object has a `T` there, and every other way to it needs `Lua`.
        Ok(unsafe { &mut *address })
    }

    /// The address of an object as one of its classes. It may change when Lua next runs.
    #[inline]
    pub fn address_of<T>(&mut self, object: Obj<T>, class: HostType) -> Result<*mut u8> {
        let class = self.meta_of_handle(class)?;
        self.address_as(object.cast(), class.key, &class.name, true)
    }

    /// What the metatable of every instance holds under [`OBJECT`]. Scripts reach neither.
    #[inline(always)]
    pub(crate) fn instance_mark(&self) -> *mut std::ffi::c_void {
        ptr::from_ref(self.objects()).cast_mut().cast()
    }

    /// The object, live or not, whose userdata or instance is in a slot.
    #[inline(always)]
    pub(crate) fn object_at(&mut self, at: StackIndex) -> Result<Option<(Obj, MetaRef)>> {
        if self.type_at(at) != LuaType::Table {
            return Ok(self.object_in_userdata(at));
        }
        self.object_in_instance(at)
    }

    #[inline(never)]
    fn object_in_instance(&mut self, at: StackIndex) -> Result<Option<(Obj, MetaRef)>> {
        let mut lua = self.guard();
        let (metatable, key) = (lua.slot(1), lua.slot(2));
        if !lua.push_metatable(at)? {
            return Ok(None);
        }
        OBJECT.push_onto(&mut lua)?;
        lua.raw_get(metatable, key)?;
        if lua.light_userdata_at(key.plus(1)) != Some(lua.instance_mark()) {
            return Ok(None);
        }
        lua.raw_get(at, key)?;
        Ok(lua.object_in_userdata(key.plus(2)))
    }

    /// A shortcut to what a userdata or an instance stands for, and to where `T` starts in that.
    #[inline(always)]
    pub(super) fn peek_referent<T: 'static>(&self, at: At) -> Option<(Referent, usize)> {
        if let Some((block, offset)) = self.peek_cast::<T>(at) {
            let object = object_of(block).map(|id| Referent::Object(id, block.kind()));
            return Some((object.unwrap_or(Referent::Other(block)), offset));
        }
        let (kind, [slot, generation]) = self.peek_instance_id(at)?;
        Some((Referent::Object(ObjectId { slot, generation }, kind), self.peek_offset::<T>(kind)?))
    }

    /// A shortcut to the live object, of any class, that a userdata or an instance stands for.
    #[inline(always)]
    pub(super) fn peek_live_object(&self, at: At) -> Option<Obj> {
        let object = match self.peek_instance_id(at) {
            Some((kind, [slot, generation])) => self.handle(ObjectId { slot, generation }, kind),
            None => {
                self.block_at(at).and_then(|it| Some(self.handle(object_of(it)?, it.kind())))?
            }
        };
        self.is_alive(object).then_some(object)
    }

    /// Like [`peek_live_object`](Self::peek_live_object), for an object of class `T`.
    #[inline(always)]
    fn peek_object_as<T: 'static>(&self, at: At) -> Option<Obj<T>> {
        if class_key::<T>().is_none() {
            return self.peek_live_object(at).map(Obj::cast);
        }
        let (Referent::Object(id, kind), _) = self.peek_referent::<T>(at)? else { return None };
        Some(self.handle(id, kind).cast()).filter(|&object| self.is_alive(object))
    }

    #[inline(always)]
    pub(super) fn object_in_userdata(&self, at: StackIndex) -> Option<(Obj, MetaRef)> {
        const NOBODY: ObjectId = ObjectId { slot: u32::MAX, generation: u32::MAX };
        let (block, meta) = self.typed_block(at)?;
        let id = object_of(block).or(meta.is_class().then_some(NOBODY))?;
        Some((self.handle(id, meta.kind), meta))
    }

    /// The live object in a slot, which must have the class of `key`, if one is given.
    #[inline(never)]
    pub(super) fn live_object_at(
        &mut self,
        at: StackIndex,
        key: Option<TypeKey>,
        expected: impl FnOnce(&mut Lua) -> String,
    ) -> Result<Obj> {
        match self.object_at(at)? {
            Some((object, class))
                if key.is_none_or(|key| self.find_offset(class, key).is_some()) =>
            {
                self.slot_of(object).map(|_| object)
            }
            _ => {
                let expected = expected(self);
                Err(self.mismatch(expected, at))
            }
        }
    }

    /// The name that messages use for a Rust type.
    #[cold]
    pub(super) fn name_of(&mut self, id: TypeId, rust_name: &str) -> String {
        match self.meta_of_rust(id, rust_name) {
            Ok(meta) => meta.name.clone(),
            Err(_) if id == TypeId::of::<AnyClass>() => "an object".into(),
            Err(_) => rust_name.into(),
        }
    }

    /// Whether an object is destroyed, or its locator has lost it. Not so if its world is not lent.
    pub(super) fn is_known_dead(&mut self, object: Obj) -> bool {
        self.object_address(object, true).is_err_and(|error| error.kind() == ErrorKind::Released)
    }

    /// `Bridge.IsValid`: whether a slot holds a live object.
    pub(crate) fn is_valid_at(&mut self, at: StackIndex) -> Result<bool> {
        Ok(self.object_at(at)?.is_some_and(|(object, _)| self.object_address(object, true).is_ok()))
    }
}

#[inline(always)]
fn class_key<T: 'static>() -> Option<TypeKey> {
    (TypeId::of::<T>() != TypeId::of::<AnyClass>()).then(TypeKey::of::<T>)
}

fn class_shape<T: 'static>() -> Shape {
    class_key::<T>().map_or(Shape::Object, |_| Shape::Rust(TypeId::of::<T>()))
}

impl<T: 'static> FromLua for Obj<T> {
    from_lua_by_slot!();

    fn accepts() -> Shape {
        class_shape::<T>()
    }

    #[inline(always)]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        if let Some(object) = lua.peek_object_as(at.into()) {
            return Ok(object);
        }
        let expected = |lua: &mut Lua| lua.name_of(TypeId::of::<T>(), type_name::<T>());
        lua.live_object_at(at, class_key::<T>(), expected).map(Obj::cast)
    }

    const __READS_REGISTERS: bool = true;

    #[inline(always)]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        value.lua().peek_object_as(value.at())
    }
}

impl<T: 'static> IntoLua for Obj<T> {
    into_lua_by_push!();

    fn produces() -> Shape {
        class_shape::<T>()
    }

    #[inline(always)]
    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        lua.push_object(self.cast())
    }

    to_register_by!(|this, registers| {
        registers.lua().peek_instance(this.erase()).map(|instance| registers.hold(instance))
    });

    #[inline(always)]
    fn is_gone(&self, lua: &Lua) -> bool {
        lua.is_destroyed(*self)
    }
}

impl<T: 'static> Reflect for Obj<T> {
    fn reflect() -> Type {
        Type::leaf("object", class_shape::<T>(), None, Self::from_slot, Self::push_onto)
    }
}

impl<T: 'static> FromLua for Root<T> {
    from_lua_by_slot!();

    fn accepts() -> Shape {
        class_shape::<T>()
    }

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        Obj::from_slot(lua, at).and_then(|object| lua.root(object))
    }
}

macro_rules! root_into_lua {
    ($($ty:ty),*) => {$(
        impl<T: 'static> IntoLua for $ty {
            into_lua_by_push!();

            fn produces() -> Shape {
                class_shape::<T>()
            }

            fn push_onto(self, lua: &mut Lua) -> Result<()> {
                self.object.push_onto(lua)
            }
        }
    )*};
}

root_into_lua!(Root<T>, &Root<T>);
