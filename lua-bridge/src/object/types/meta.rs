//! The class registry: what one `Env` knows of each type that it has used.
//!
//! Invariant: a `Meta` and its `Prop`s stay put until the `Env`'s state is freed, and nothing that
//! points to one is handed to users.

use std::alloc::Layout;
use std::any::TypeId;
use std::cell::{Cell, OnceCell, RefCell};
use std::hash::BuildHasher;
use std::ops::Deref;
use std::ptr::NonNull;
use std::rc::{Rc, Weak};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::properties::Prop;
use crate::error::{Error, Result};
use crate::object::object_state;
use crate::reflect::{Category, Location, Member, Type, TypeDef, TypeKey};
use crate::vm::{
    At, Block, KindId, Lua, MetatableId, Ref, StackIndex, block_at, block_with_metatable,
    metatable_id, read_unguarded,
};

/// One type in one `Env`.
pub(crate) struct Meta {
    pub key: TypeKey,
    pub kind: KindId,
    pub metatable: MetatableId,
    pub name: String,
    /// `None` for a container.
    pub category: Option<Category>,
    pub layout: Layout,
    /// The type of a struct or container.
    pub value_type: Option<Type>,
    pub base: Option<(Rc<Meta>, usize)>,
    pub(super) this: Weak<Meta>,
    /// What `self.Overridden` gives.
    pub(super) natives: OnceCell<Ref>,
    /// A value has no parts that give views, so its userdata needs no user value.
    pub is_flat: bool,
    pub needs_destroy: bool,
    /// Members by name, once used: a function, or the address of a [`Prop`].
    pub(super) members: Ref,
    pub(in crate::object) def: RefCell<Rc<TypeDef>>,
    /// The members that this type itself has, declared or resolved.
    pub(super) own_members: RefCell<FxHashMap<Box<str>, Rc<Member>>>,
    /// Those of them that are fields, and may hold memory.
    pub(in crate::object) heap_fields: RefCell<Vec<(Type, Location)>>,
    pub(super) props: RefCell<FxHashMap<Box<str>, Rc<Prop>>>,
    /// The properties that an extension has hidden. Views may still point to them.
    pub(super) hidden_props: RefCell<Vec<Rc<Prop>>>,
    /// What `Host` has under the type's name.
    pub(super) table: OnceCell<Ref>,
    /// Frees an object that was moved into the `Env`.
    pub(in crate::object) free_box: Cell<Option<unsafe fn(*mut u8)>>,
}

/// A pointer to a `Meta` or a `Prop`, which live as long as the `Env`. Only this layer has these,
/// and keeps them nowhere but in the `Env`. The layers above borrow a `Meta` from the token.
pub(in crate::object) struct Stable<T>(NonNull<T>);

pub(in crate::object) type MetaRef = Stable<Meta>;
pub(in crate::object) type PropRef = Stable<Prop>;

impl<T> Stable<T> {
    #[inline(always)]
    fn of(kept: &T) -> Self {
        Self(NonNull::from(kept))
    }

    /// The same, for as long as the token is borrowed.
    #[inline(always)]
    pub fn within(self, _: &Lua) -> &T {
        // SAFETY: a token's `Env` is alive, and never frees a `Meta` or a `Prop`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Stable<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Stable<T> {}

impl<T> Deref for Stable<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this file's invariant.
        unsafe { self.0.as_ref() }
    }
}

impl PropRef {
    /// Points to a property that a `Meta` keeps.
    pub(super) fn to(kept: &Rc<Prop>) -> Self {
        Self(NonNull::from(&**kept))
    }

    pub(super) fn as_light(self) -> *mut std::ffi::c_void {
        self.0.as_ptr().cast()
    }

    /// # Safety
    /// `light` came from [`as_light`](Self::as_light), in this `Env`.
    #[inline(always)]
    pub(super) unsafe fn from_light(light: *mut std::ffi::c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { NonNull::new_unchecked(light.cast()) })
    }
}

impl Meta {
    pub fn def(&self) -> Rc<TypeDef> {
        self.def.borrow().clone()
    }

    /// This type and its ancestors, each with its offset in this one.
    #[inline]
    pub fn ancestors(&self) -> impl Iterator<Item = (&Meta, usize)> {
        std::iter::successors(Some((self, 0)), |(meta, offset)| {
            meta.base.as_ref().map(|(base, at)| (&**base, offset + at))
        })
    }

    /// A hold on this type that does not borrow the token.
    pub fn share(&self) -> Rc<Meta> {
        self.this.upgrade().expect("every `Meta` is in an `Rc`")
    }

    /// Where the type of `key` starts in this one, if it is this or an ancestor.
    #[inline(always)]
    pub fn offset_of(&self, key: TypeKey) -> Option<usize> {
        let (mut meta, mut offset) = (self, 0);
        while meta.key != key {
            let (base, at) = meta.base.as_ref()?;
            (meta, offset) = (base, offset + at);
        }
        Some(offset)
    }

    /// The first ancestor, and its offset.
    pub fn root(&self) -> (&Meta, usize) {
        self.ancestors().last().unwrap_or((self, 0))
    }

    #[inline(always)]
    pub fn is_class(&self) -> bool {
        self.category == Some(Category::Class)
    }

    pub(super) fn add_member(&self, name: &str, member: Member) -> Rc<Member> {
        let field = member.stored().filter(|(ty, _)| ty.storage().needs_destroy());
        self.heap_fields.borrow_mut().extend(field.map(|(ty, at)| (ty.clone(), at.clone())));
        let member = Rc::new(member);
        self.own_members.borrow_mut().insert(name.into(), member.clone());
        member
    }

    /// Keeps a property for good, unless a finalizer has made it meanwhile.
    pub(super) fn keep(&self, name: &str, prop: Prop) -> PropRef {
        PropRef::to(self.props.borrow_mut().entry(name.into()).or_insert(Rc::new(prop)))
    }
}

/// The slots of each cache. Whatever loses its slot to another is simply looked up again.
const CACHED: usize = 128;

/// Where a Rust type starts in the values of a kind.
#[derive(Clone, Copy)]
struct Cast {
    target: TypeId,
    /// No kind has the number of an unused slot.
    kind: u32,
    metatable: MetatableId,
    offset: u32,
}

pub(crate) struct Metas {
    by_kind: RefCell<Vec<Option<Rc<Meta>>>>,
    by_key: RefCell<FxHashMap<TypeKey, MetaRef>>,
    recent: [Cell<Option<MetaRef>>; CACHED],
    casts: [Cell<Cast>; CACHED],
}

impl Default for Metas {
    fn default() -> Self {
        let unused = Cast {
            target: TypeId::of::<()>(),
            kind: u32::MAX,
            metatable: MetatableId::NONE,
            offset: 0,
        };
        Self {
            by_kind: RefCell::default(),
            by_key: RefCell::default(),
            recent: [const { Cell::new(None) }; CACHED],
            casts: [unused; CACHED].map(Cell::new),
        }
    }
}

impl Metas {
    /// The hash of a type that the caller names is computed by the compiler.
    #[inline(always)]
    fn cast(&self, kind: KindId, target: TypeId) -> &Cell<Cast> {
        let hash = FxBuildHasher.hash_one(target) as usize;
        &self.casts[hash.wrapping_add(kind.0.into()) % CACHED]
    }

    #[inline(never)]
    fn find(&self, key: TypeKey, recent: &Cell<Option<MetaRef>>) -> Option<MetaRef> {
        let found = *self.by_key.borrow().get(&key)?;
        recent.set(Some(found));
        Some(found)
    }
}

/// Keeps a type for good. If a finalizer has registered it meanwhile, that one stays in use.
pub(super) fn keep_meta(lua: &Lua, meta: Meta) -> MetaRef {
    let (meta, metas) =
        (Rc::new_cyclic(|this| Meta { this: this.clone(), ..meta }), &object_state(lua).metas);
    let (kept, index) = (Stable::of(&*meta), usize::from(meta.kind.0));
    let mut by_kind = metas.by_kind.borrow_mut();
    if by_kind.len() <= index {
        by_kind.resize(index + 1, None);
    }
    by_kind[index] = Some(meta);
    *metas.by_key.borrow_mut().entry(kept.key).or_insert(kept)
}

#[inline(always)]
pub(crate) fn meta_of_kind(lua: &Lua, kind: KindId) -> Option<MetaRef> {
    let find =
        |all: &Vec<Option<Rc<Meta>>>| Some(Stable::of(all.get(usize::from(kind.0))?.as_deref()?));
    // SAFETY: `find` only indexes.
    unsafe { read_unguarded(&object_state(lua).metas.by_kind, find) }
}

/// A type, and those in use that derive from it.
pub(super) fn subclasses_of(lua: &Lua, ancestor: MetaRef) -> Vec<MetaRef> {
    let all = object_state(lua).metas.by_kind.borrow();
    let metas = all.iter().flatten().map(|meta| Stable::of(&**meta));
    metas.filter(|meta| meta.offset_of(ancestor.key).is_some()).collect()
}

/// The type of `key`, if this `Env` has used it.
#[inline(always)]
pub(crate) fn known_meta(lua: &Lua, key: TypeKey) -> Option<MetaRef> {
    let metas = &object_state(lua).metas;
    let recent = &metas.recent[FxBuildHasher.hash_one(key) as usize % CACHED];
    recent.get().filter(|meta| meta.key == key).or_else(|| metas.find(key, recent))
}

/// Like [`MetaRef::offset_of`], and remembers the answer for `peek_offset`.
pub(crate) fn find_offset(lua: &Lua, meta: MetaRef, key: TypeKey) -> Option<usize> {
    let offset = meta.offset_of(key)?;
    if let (TypeKey::Rust(target), Ok(offset)) = (key, offset.try_into()) {
        let cast = Cast {
            target,
            kind: meta.kind.0.into(),
            metatable: metatable_id(lua, meta.kind)?,
            offset,
        };
        object_state(lua).metas.cast(meta.kind, target).set(cast);
    }
    Some(offset)
}

/// Where `T` starts in the values of a kind, if that was found lately.
#[inline(always)]
pub(crate) fn peek_offset<T: 'static>(lua: &Lua, kind: KindId) -> Option<usize> {
    let cast = object_state(lua).metas.cast(kind, TypeId::of::<T>()).get();
    (cast.kind == u32::from(kind.0) && cast.target == TypeId::of::<T>())
        .then_some(cast.offset as usize)
}

/// A shortcut to a userdata of ours, and to where `T` starts in what it stands for.
#[inline(always)]
pub(crate) fn peek_cast<'a, T: 'static>(lua: &'a Lua, userdata: At) -> Option<(Block<'a>, usize)> {
    let mut offset = 0;
    let block = block_with_metatable(lua, userdata, |kind| {
        let cast = object_state(lua).metas.cast(kind, TypeId::of::<T>()).get();
        offset = cast.offset as usize;
        (cast.target == TypeId::of::<T>()).then_some(cast.metatable)
    })?;
    Some((block, offset))
}

/// The object, struct, container or view in a slot, with its type.
#[inline(always)]
pub(crate) fn typed_block(lua: &Lua, at: StackIndex) -> Option<(Block<'_>, MetaRef)> {
    let block = block_at(lua, at)?;
    Some((block, meta_of_kind(lua, block.kind())?))
}

/// The struct or container in a slot, be it a value or a view.
#[inline(always)]
pub(crate) fn value_block(lua: &Lua, at: StackIndex) -> Option<(Block<'_>, MetaRef)> {
    typed_block(lua, at).filter(|(_, meta)| meta.value_type.is_some())
}

impl Meta {
    /// The type of a struct or container.
    #[inline(always)]
    pub(in crate::object) fn ty(&self) -> Result<&Type> {
        self.value_type
            .as_ref()
            .ok_or_else(|| Error::usage(format!("{} is not a struct", self.name)))
    }

    #[inline(always)]
    pub(in crate::object) fn user_values(&self) -> u8 {
        (!self.is_flat).into()
    }
}

/// Like [`typed_block`], for work that needs `&mut Lua`.
///
/// # Safety
/// The block is used only while the slot holds its userdata.
#[inline(always)]
pub(crate) unsafe fn anchored_block(
    lua: &Lua,
    at: StackIndex,
) -> Option<(Block<'static>, MetaRef)> {
    // SAFETY: the slot anchors the userdata for as long as the block is used.
    typed_block(lua, at).map(|(block, meta)| (unsafe { block.anchored() }, meta))
}
