//! What one `Env` knows of each type that it has used, and the ways to look that up.
//!
//! Invariant: only `keep_meta` makes a `Meta`, and the `Env` keeps it and its `Prop`s at one
//! address until its state is freed. Nothing that points to one is handed to users.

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
use crate::reflect::{Category, Kind, Member, Route, Type, TypeDef, TypeKey, TypeMemory};
use crate::vm::{
    At, Block, KindId, Lua, MetatableId, Ref, StackIndex, block_at, block_with_metatable,
    metatable_id, read_unguarded,
};

/// One type in one `Env`. It repeats the parts of its definition that never change, so that an
/// access reads them with no borrow.
pub(crate) struct Meta {
    pub key: TypeKey,
    pub kind: KindId,
    pub name: String,
    /// `None` for a container.
    pub category: Option<Category>,
    /// The classes that it derives from directly.
    pub bases: Vec<Rc<Meta>>,
    /// All its ancestors. Each stands once, after those that derive from it.
    lineage: Vec<(Rc<Meta>, Route)>,
    /// It is no class of the host's, but stands for its bases: see `objects::refine`.
    pub is_merged: Cell<bool>,
    pub(in crate::object) metatable: MetatableId,
    pub(in crate::object) layout: Layout,
    /// The type of a struct or container.
    pub(in crate::object) value_type: Option<Type>,
    /// No part of a value has views, so its userdata needs no user value to hold them.
    pub(in crate::object) is_flat: bool,
    pub(in crate::object) needs_destroy: bool,
    /// Saving has found that a struct is only its scalar fields, and can be made from a table.
    pub(in crate::object) is_all_scalars: Cell<bool>,
    /// The definition, which each extension replaces.
    pub(in crate::object) def: RefCell<Rc<TypeDef>>,
    /// The members that this type itself has, declared or resolved.
    pub(super) own_members: RefCell<FxHashMap<Box<str>, Rc<Member>>>,
    /// Those of them that are fields, and may hold memory.
    pub(in crate::object) heap_fields: RefCell<Vec<Rc<Member>>>,
    /// A Lua table of the members that scripts have used: a function, or the address of a [`Prop`].
    pub(super) member_table: Ref,
    /// The `Prop` of each property that scripts have used. Views point to these, so all stay.
    pub(super) props: RefCell<FxHashMap<*const Member, Rc<Prop>>>,
    /// What `Host` has under the type's name.
    pub(super) table: OnceCell<Ref>,
    /// What `self.Overridden` gives.
    pub(super) natives: OnceCell<Ref>,
    /// The methods that scripts have added to this type itself, by name.
    pub(super) extensions: OnceCell<Ref>,
    /// Frees an object that was moved into the `Env`.
    pub(in crate::object) free_box: Cell<Option<unsafe fn(*mut u8)>>,
    this: Weak<Meta>,
}

impl Meta {
    pub fn def(&self) -> Rc<TypeDef> {
        self.def.borrow().clone()
    }

    /// A pointer to this type that does not borrow the token.
    pub fn share(&self) -> Rc<Meta> {
        self.this.upgrade().expect("every `Meta` is in an `Rc`")
    }

    /// This type and its ancestors, each with the way to it from this one.
    #[inline]
    pub fn ancestors(&self) -> impl Iterator<Item = (&Meta, &Route)> {
        const HERE: &Route = &Route::Offset(0);
        [(self, HERE)].into_iter().chain(self.lineage.iter().map(|(meta, route)| (&**meta, route)))
    }

    /// The way to the type of `key`, if it is this or an ancestor.
    #[inline]
    pub fn route_to(&self, key: TypeKey) -> Option<&Route> {
        self.ancestors().find(|(meta, _)| meta.key == key).map(|(_, route)| route)
    }

    /// Where the type of `key` starts in this one, if it has a fixed place there.
    #[inline]
    pub fn offset_of(&self, key: TypeKey) -> Option<usize> {
        self.route_to(key)?.offset()
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn is_class(&self) -> bool {
        self.category == Some(Category::Class)
    }

    pub(super) fn is_indirect(&self) -> bool {
        self.value_type.iter().any(|ty| ty.indirect().is_some())
    }

    /// The type of a struct or container.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::object) fn ty(&self) -> Result<&Type> {
        self.value_type
            .as_ref()
            .ok_or_else(|| Error::usage(format!("{} is not a struct", self.name)))
    }

    /// How many user values the userdata of a struct or container has.
    #[cfg_attr(optimized, inline(always))]
    pub(in crate::object) fn user_values(&self) -> u8 {
        (!self.is_flat).into()
    }
}

/// A pointer to a `Meta` or a `Prop`, for work that also needs `&mut Lua`. Only this layer has
/// these, and keeps them nowhere but in the `Env`. The layers above borrow a `Meta` from the token.
pub(in crate::object) struct Stable<T>(NonNull<T>);

pub(in crate::object) type MetaRef = Stable<Meta>;
pub(in crate::object) type PropRef = Stable<Prop>;

impl<T> Clone for Stable<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Stable<T> {}

impl<T> Deref for Stable<T> {
    type Target = T;

    #[cfg_attr(optimized, inline(always))]
    fn deref(&self) -> &T {
        // SAFETY: the `Env` keeps each `Meta` and `Prop`, and no `Stable` is kept outside it.
        unsafe { self.0.as_ref() }
    }
}

impl MetaRef {
    #[cfg_attr(optimized, inline(always))]
    pub(super) fn of(meta: &Meta) -> Self {
        Self(meta.into())
    }

    /// The `Meta`, for as long as the token is borrowed.
    #[cfg_attr(optimized, inline(always))]
    pub fn within(self, _: &Lua) -> &Meta {
        // SAFETY: a token's `Env` is alive, and never frees a `Meta`.
        unsafe { self.0.as_ref() }
    }
}

impl PropRef {
    /// # Safety
    /// `prop` is in the `props` of a `Meta` of this `Env`.
    #[cfg_attr(optimized, inline(always))]
    pub(super) unsafe fn new(prop: *const Prop) -> Self {
        // SAFETY: the address of a `Prop` is not null.
        Self(unsafe { NonNull::new_unchecked(prop.cast_mut()) })
    }

    pub(super) fn as_light_userdata(self) -> *mut std::ffi::c_void {
        self.0.as_ptr().cast()
    }
}

/// The size of each cache. Whatever is pushed out of one is simply looked up again.
const CACHED: usize = 128;

/// Every `Meta` of an `Env`.
pub(crate) struct Metas {
    by_kind: RefCell<Vec<Option<Rc<Meta>>>>,
    by_key: RefCell<FxHashMap<TypeKey, MetaRef>>,
    /// All but the containers.
    pub(super) by_name: RefCell<FxHashMap<String, MetaRef>>,
    /// By the address of the type's table under `Host`.
    pub(super) by_table: RefCell<FxHashMap<usize, MetaRef>>,
    /// A cache in front of `by_key`.
    recent: [Cell<Option<MetaRef>>; CACHED],
    /// A cache in front of [`Meta::offset_of`].
    casts: [Cell<Cast>; CACHED],
}

/// Where a Rust type starts in the values of a kind.
#[derive(Clone, Copy)]
struct Cast {
    target: TypeId,
    /// Wider than a `KindId`, so that an unused `Cast` matches no kind.
    kind: u32,
    metatable: MetatableId,
    offset: u32,
}

impl Default for Metas {
    fn default() -> Self {
        let (target, metatable) = (TypeId::of::<()>(), MetatableId::NONE);
        Self {
            by_kind: RefCell::default(),
            by_key: RefCell::default(),
            by_name: RefCell::default(),
            by_table: RefCell::default(),
            recent: [const { Cell::new(None) }; CACHED],
            casts: [Cast { target, kind: u32::MAX, metatable, offset: 0 }; CACHED].map(Cell::new),
        }
    }
}

impl Metas {
    /// The place of a cast in its cache. Once this is inlined, the compiler does the hashing.
    #[cfg_attr(optimized, inline(always))]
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

#[cfg_attr(optimized, inline(always))]
pub(super) fn metas(lua: &Lua) -> &Metas {
    &object_state(lua).metas
}

/// The category of a definition; `None` for that of a container.
pub(super) fn category_of(def: &TypeDef) -> Option<Category> {
    let is_container = def.memory().value_type.iter().any(|ty| !matches!(ty.kind(), Kind::Struct));
    (!is_container).then_some(def.category())
}

/// The ancestors of a class that has these bases.
pub(super) fn lineage_of(bases: &[(MetaRef, Route)]) -> Vec<(Rc<Meta>, Route)> {
    let mut all: Vec<(Rc<Meta>, Route)> = Vec::new();
    for (base, to_base) in bases {
        // One that two bases share comes after both, so that either can hide its members.
        all.retain(|(earlier, _)| base.route_to(earlier.key).is_none());
        all.extend(base.ancestors().map(|(it, route)| (it.share(), to_base.then(route))));
    }
    all
}

/// Keeps a type for good. If a finalizer has registered it meanwhile, that one is returned.
///
/// # Safety
/// `kind` is new, and `member_table` is empty. The route of each base leads there from each value
/// of `def`.
pub(super) unsafe fn keep_meta(
    lua: &Lua,
    def: TypeDef,
    bases: Vec<(MetaRef, Route)>,
    (kind, member_table): (KindId, Ref),
) -> MetaRef {
    let TypeMemory { key, layout, value_type, .. } = def.memory().clone();
    let has_views = def.stored_fields().any(|(_, ty, _)| ty.has_views())
        || value_type.iter().flat_map(Type::contents).any(Type::has_views);
    let meta = Rc::new_cyclic(|this| Meta {
        key,
        kind,
        name: def.name().into(),
        category: category_of(&def),
        bases: bases.iter().map(|(base, _)| base.share()).collect(),
        lineage: lineage_of(&bases),
        is_merged: Cell::new(false),
        metatable: metatable_id(lua, kind).unwrap_or(MetatableId::NONE),
        layout,
        needs_destroy: value_type.iter().any(|ty| ty.storage().needs_destroy()),
        value_type,
        is_flat: def.resolver.is_none() && !has_views,
        is_all_scalars: Cell::new(false),
        def: RefCell::new(Rc::new(def)),
        own_members: Default::default(),
        heap_fields: Default::default(),
        member_table,
        props: Default::default(),
        table: Default::default(),
        natives: Default::default(),
        extensions: Default::default(),
        free_box: Default::default(),
        this: this.clone(),
    });
    meta.add_members(meta.def().members());
    let kept = *metas(lua).by_key.borrow_mut().entry(key).or_insert(MetaRef::of(&meta));
    let (mut by_kind, index) = (metas(lua).by_kind.borrow_mut(), usize::from(kind.0));
    if by_kind.len() <= index {
        by_kind.resize(index + 1, None);
    }
    by_kind[index] = Some(meta);
    kept
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn meta_of_kind(lua: &Lua, kind: KindId) -> Option<MetaRef> {
    let find =
        |all: &Vec<Option<Rc<Meta>>>| all.get(usize::from(kind.0))?.as_deref().map(MetaRef::of);
    // SAFETY: `find` only indexes.
    unsafe { read_unguarded(&metas(lua).by_kind, find) }
}

/// The type of `key`, if this `Env` has used it.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn known_meta(lua: &Lua, key: TypeKey) -> Option<MetaRef> {
    let metas = metas(lua);
    let recent = &metas.recent[FxBuildHasher.hash_one(key) as usize % CACHED];
    recent.get().filter(|meta| meta.key == key).or_else(|| metas.find(key, recent))
}

/// A type, and those in use that derive from it.
pub(super) fn subclasses_of(lua: &Lua, ancestor: &Meta) -> Vec<MetaRef> {
    let all = metas(lua).by_kind.borrow();
    let derived = all.iter().flatten().filter(|meta| meta.route_to(ancestor.key).is_some());
    derived.map(|meta| MetaRef::of(meta)).collect()
}

/// Like [`Meta::offset_of`], and caches the answer for [`peek_offset`] and [`peek_cast`].
pub(crate) fn find_offset(lua: &Lua, meta: &Meta, key: TypeKey) -> Option<usize> {
    let offset = meta.offset_of(key)?;
    if let (TypeKey::Rust(target), Ok(offset)) = (key, offset.try_into()) {
        let cast = Cast { target, kind: meta.kind.0.into(), metatable: meta.metatable, offset };
        metas(lua).cast(meta.kind, target).set(cast);
    }
    Some(offset)
}

/// Where `T` starts in the values of a kind, if that is cached.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn peek_offset<T: 'static>(lua: &Lua, kind: KindId) -> Option<usize> {
    let cast = metas(lua).cast(kind, TypeId::of::<T>()).get();
    (cast.kind == u32::from(kind.0) && cast.target == TypeId::of::<T>())
        .then_some(cast.offset as usize)
}

/// A shortcut to a userdata of ours, and to where `T` starts in what it stands for.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn peek_cast<'a, T: 'static>(
    lua: &'a Lua,
    userdata: At<'a>,
) -> Option<(Block<'a>, usize)> {
    let mut offset = 0;
    let block = block_with_metatable(lua, userdata, |kind| {
        let cast = metas(lua).cast(kind, TypeId::of::<T>()).get();
        offset = cast.offset as usize;
        (cast.target == TypeId::of::<T>()).then_some(cast.metatable)
    })?;
    Some((block, offset))
}

/// The object, struct, container or view in a slot, with its type.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn typed_block(lua: &Lua, at: StackIndex) -> Option<(Block<'_>, MetaRef)> {
    let block = block_at(lua, at)?;
    Some((block, meta_of_kind(lua, block.kind())?))
}

/// The struct or container in a slot, be it a value or a view.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn value_block(lua: &Lua, at: StackIndex) -> Option<(Block<'_>, MetaRef)> {
    typed_block(lua, at).filter(|(_, meta)| meta.value_type.is_some())
}

/// Like [`typed_block`], for work that needs `&mut Lua`.
///
/// # Safety
/// The block is used only while the slot holds its userdata.
#[cfg_attr(optimized, inline(always))]
pub(crate) unsafe fn anchored_block<'a>(lua: &Lua, at: StackIndex) -> Option<(Block<'a>, MetaRef)> {
    // SAFETY: the slot holds the userdata for as long as the block is used.
    typed_block(lua, at).map(|(block, meta)| (unsafe { block.anchored() }, meta))
}
