//! Defines types, finds them by name or by Rust type, and decides which names scripts see.
//!
//! A type comes from `Lua::define`, from the static exports or from a resolver. The last two are
//! registered on first use.

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::meta::{Meta, MetaRef, known_meta, meta_of_kind, metas};
use super::metatable::{create_meta, extend_meta};
use super::operators::warn_of_metamethods;
use crate::error::{Error, ErrorKind, Result};
use crate::object::{env_id, object_state};
use crate::reflect::{
    BaseName, Category, Export, FunctionDef, Kind, Route, Type, TypeDef, TypeKey, check_fit,
    exports,
};
use crate::value::Shape;
use crate::vm::{Contained, KindId, Lua, recurse};

type Resolver = Rc<dyn Fn(&str) -> Result<Option<TypeDef>>>;
pub(crate) type Filter = Rc<dyn Fn(&str) -> bool>;

/// The deepest chain of base classes.
const MAX_ANCESTORS: usize = 100;

/// The names under `Host`. The types that are registered already are in `Metas`.
#[derive(Default)]
pub(crate) struct Namespace {
    /// The name of the global, which is `Host` by default.
    pub(super) name: String,
    functions: FxHashMap<String, FunctionDef>,
    resolvers: Vec<Resolver>,
    /// The name under which a resolver knows a Rust type.
    rust_names: Option<Rc<dyn Fn(TypeId) -> Option<&'static str>>>,
    /// The names that the host defined itself, which scripts always see.
    listed: FxHashSet<String>,
    /// What comes before a dot in a name that scripts see, as `Physics` does in `Physics.Body`.
    prefixes: FxHashSet<String>,
    filter: Option<Filter>,
    hides_unlisted: bool,
    /// How many classes are waiting for their base to be registered.
    waiting: usize,
}

impl Namespace {
    fn list(&mut self, name: &str) {
        self.listed.insert(name.into());
        self.add_prefixes(name);
    }

    fn add_prefixes(&mut self, name: &str) {
        let ends = name.match_indices('.').map(|(end, _)| end).filter(|&end| end > 0);
        self.prefixes.extend(ends.map(|end| name[..end].into()));
    }
}

/// Whether scripts see a name that starts with this one and a dot.
pub(super) fn is_prefix(lua: &Lua, name: &str) -> bool {
    namespace(lua).borrow().prefixes.contains(name)
}

pub(super) fn namespace(lua: &Lua) -> &RefCell<Namespace> {
    &object_state(lua).namespace
}

/// A class, struct, enum or library of one `Env`. Scripts see it as its table, such as `Host.Actor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct HostType {
    env: u32,
    kind: u32,
}

impl HostType {
    /// The handle as plain numbers, for a foreign interface. Never all zero.
    pub fn to_bits(self) -> [u32; 2] {
        [self.env, self.kind]
    }

    /// The reverse of [`to_bits`](Self::to_bits). Any numbers will do: a handle is checked on use.
    pub fn from_bits([env, kind]: [u32; 2]) -> Self {
        Self { env, kind }
    }
}

impl Lua {
    /// Registers a type, or adds an extension's members to one.
    ///
    /// Defining a Rust type that is exported already, under the same name, changes nothing. That
    /// is how a program whose linker drops the static exports registers them.
    ///
    /// A name with dots nests: scripts find `Physics.Body` as `Host.Physics.Body`.
    ///
    /// Add operators before the class's objects are bound: instances keep those they started with.
    ///
    /// # Errors
    /// If the definition is malformed, its name is taken, or its base or target is unknown.
    pub fn define(&mut self, def: TypeDef) -> Result<HostType> {
        let (name, id) = (def.name(), def.memory().key.rust_type());
        if def.category() == Category::Extension {
            let target = match id {
                Some(id) => match meta_of_rust(self, id, name) {
                    Err(error) if error.kind() == ErrorKind::Unknown => {
                        meta_by_rust_name(self, id)?.ok_or(error)?
                    }
                    found => found?,
                },
                None => meta_named(self, name)?,
            };
            return extend_meta(self, &target, &def).map(|()| host_type(self, &target));
        }
        let meta = match id {
            Some(id) if exported_name(id) == Some(name) => meta_of_rust(self, id, name)?,
            _ => check_free(self, name).and_then(|()| register_type(self, def))?,
        };
        namespace(self).borrow_mut().list(&meta.name);
        Ok(host_type(self, &meta))
    }

    /// Registers a function directly under `Host`.
    ///
    /// # Errors
    /// If the definition is malformed, or its name is taken.
    pub fn define_function(&mut self, def: FunctionDef) -> Result<()> {
        def.check()?;
        let first = namespace(self).borrow().functions.get(def.name()).cloned();
        let def = match first.filter(|first| first.goes_with(&def)) {
            Some(mut first) => {
                first.absorb(def);
                first.check().map(|()| first)?
            }
            None => check_free(self, def.name()).map(|()| def)?,
        };
        let mut namespace = namespace(self).borrow_mut();
        namespace.list(def.name());
        namespace.functions.insert(def.name().into(), def);
        Ok(())
    }

    /// Adds a source of types that are not defined or exported, for a host with its own
    /// reflection. It is asked on first use of a name; a hit is cached, and a miss is not.
    pub fn add_type_resolver(
        &mut self,
        resolve: impl Fn(&str) -> Result<Option<TypeDef>> + 'static,
    ) {
        let resolve = Contained::new(resolve);
        namespace(self).borrow_mut().resolvers.push(Rc::new(move |name| resolve(name)));
    }

    /// Finds a type by its name, whether or not scripts may see it.
    pub fn find_type(&mut self, name: &str) -> Result<Option<HostType>> {
        Ok(find_meta(self, name)?.map(|meta| host_type(self, &meta)))
    }

    /// Finds the type that describes `T`.
    pub fn type_of<T: 'static>(&mut self) -> Result<HostType> {
        meta_of::<T>(self).map(|meta| host_type(self, &meta))
    }

    /// A type's definition, with its extensions merged in.
    pub fn type_def(&self, ty: HostType) -> Result<Rc<TypeDef>> {
        meta_of_handle(self, ty).map(|meta| meta.def())
    }

    /// The class that a class derives from, or the first of several.
    pub fn base_type(&self, ty: HostType) -> Result<Option<HostType>> {
        Ok(meta_of_handle(self, ty)?.bases.first().map(|base| host_type(self, base)))
    }
}

#[cfg(feature = "bevy_reflect")]
pub(crate) fn name_rust_types(lua: &Lua, name: impl Fn(TypeId) -> Option<&'static str> + 'static) {
    namespace(lua).borrow_mut().rust_names = Some(Rc::new(name));
}

/// The type that a resolver has for a Rust type. Its values are not laid out as that is.
pub(in crate::object) fn meta_by_rust_name(lua: &mut Lua, id: TypeId) -> Result<Option<MetaRef>> {
    let names = namespace(lua).borrow().rust_names.clone();
    names.and_then(|name| name(id)).map_or(Ok(None), |name| find_meta(lua, name))
}

pub(crate) fn host_type(lua: &Lua, meta: &Meta) -> HostType {
    HostType { env: env_id(lua), kind: meta.kind.0.into() }
}

pub(crate) fn meta_of_handle(lua: &Lua, ty: HostType) -> Result<MetaRef> {
    let kind = u16::try_from(ty.kind).ok().filter(|_| ty.env == env_id(lua));
    kind.and_then(|kind| meta_of_kind(lua, KindId(kind)))
        .ok_or_else(|| Error::usage("this type belongs to another Env"))
}

/// Chooses the names that scripts see, and refuses two visible exports of one name.
pub(crate) fn set_visibility(
    lua: &mut Lua,
    filter: Option<Filter>,
    hides_unlisted: bool,
) -> Result<()> {
    namespace(lua).borrow_mut().filter = filter;
    namespace(lua).borrow_mut().hides_unlisted = hides_unlisted;
    let clash = exports().duplicates.iter().find(|name| is_visible(lua, name));
    clash.map_or(Ok(()), |name| Err(duplicate(name)))
}

pub(crate) fn namespace_of(lua: &Lua) -> String {
    namespace(lua).borrow().name.clone()
}

pub(crate) fn has_type_resolver(lua: &Lua) -> bool {
    !namespace(lua).borrow().resolvers.is_empty()
}

pub(crate) fn is_visible(lua: &Lua, name: &str) -> bool {
    let namespace = namespace(lua).borrow();
    match &namespace.filter {
        _ if namespace.listed.contains(name) => true,
        Some(filter) => filter(name),
        None => !namespace.hides_unlisted,
    }
}

/// Every name under `Host` that is known without asking a resolver, in order.
pub(crate) fn visible_names(lua: &Lua) -> Vec<String> {
    let (types, namespace) = (metas(lua).by_name.borrow(), namespace(lua).borrow());
    let defined = types.keys().chain(namespace.functions.keys()).map(String::as_str);
    let all: BTreeSet<_> = defined.chain(exports().by_name.keys().copied()).collect();
    all.into_iter().filter(|name| is_visible(lua, name)).map(String::from).collect()
}

fn check_free(lua: &Lua, name: &str) -> Result<()> {
    let export = exports().by_name.get(name).filter(|it| !matches!(it, Export::Spare(..)));
    let is_taken = (export.is_some() && is_visible(lua, name))
        || metas(lua).by_name.borrow().contains_key(name)
        || namespace(lua).borrow().functions.contains_key(name);
    if is_taken { Err(duplicate(name)) } else { Ok(()) }
}

fn duplicate(name: &str) -> Error {
    Error::definition(format!("duplicate name: the host has two things called '{name}'"))
}

/// The function that is directly under `Host`. A registered type hides an export of its name.
pub(crate) fn find_function(lua: &Lua, name: &str) -> Option<FunctionDef> {
    let is_type = metas(lua).by_name.borrow().contains_key(name);
    match (namespace(lua).borrow().functions.get(name), exports().by_name.get(name)) {
        (Some(def), _) => Some(def.clone()),
        (None, Some(Export::Function(_, build))) if !is_type => Some(build()),
        (None, Some(Export::Overload(..))) if !is_type => {
            exports().overloads[name].iter().map(|build| build()).reduce(|mut first, next| {
                first.absorb(next);
                first
            })
        }
        _ => None,
    }
}

/// A type that is registered already. Unlike [`find_meta`], it runs nothing.
pub(crate) fn registered_type(lua: &Lua, name: &str) -> Option<HostType> {
    metas(lua).by_name.borrow().get(name).map(|meta| host_type(lua, meta))
}

pub(super) fn find_meta(lua: &mut Lua, name: &str) -> Result<Option<MetaRef>> {
    if let Some(&meta) = metas(lua).by_name.borrow().get(name) {
        return Ok(Some(meta));
    }
    let def = match exports().by_name.get(name) {
        _ if exports().duplicates.contains(&name) => return Err(duplicate(name)),
        Some(Export::Type(_, _, build) | Export::Library(_, build)) => Some(build()),
        export => {
            let resolvers = namespace(lua).borrow().resolvers.clone();
            match (resolvers.iter().find_map(|resolve| resolve(name).transpose()), export) {
                (None, Some(Export::Spare(_, _, build))) => Some(build().renamed(name)),
                (resolved, _) => resolved.transpose()?,
            }
        }
    };
    let Some(def) = def else { return Ok(None) };
    // An indirect type has one `Meta`, whichever of its names or values comes first.
    if let Some(ty) = def.memory().value_type.as_ref().filter(|it| it.indirect().is_some()) {
        let meta = meta_of_type(lua, ty)?;
        if meta.name == name && meta.category.is_some() {
            metas(lua).by_name.borrow_mut().entry(name.into()).or_insert(meta);
        }
        return Ok(Some(meta));
    }
    if def.name() != name || def.category() == Category::Extension {
        let message = format!("asked for the type '{name}', the resolver gave {def:?}");
        return Err(Error::definition(message));
    }
    register_type(lua, def).map(Some)
}

pub(crate) fn meta_named(lua: &mut Lua, name: &str) -> Result<MetaRef> {
    find_meta(lua, name)?.ok_or_else(|| Error::unknown("type", name.as_bytes()))
}

#[cfg_attr(optimized, inline(always))]
pub(crate) fn meta_of<T: ?Sized + 'static>(lua: &mut Lua) -> Result<MetaRef> {
    match known_meta(lua, TypeKey::of::<T>()) {
        Some(meta) => Ok(meta),
        None => meta_of_rust(lua, TypeId::of::<T>(), type_name::<T>()),
    }
}

#[cold]
pub(crate) fn meta_of_rust(lua: &mut Lua, id: TypeId, name: &str) -> Result<MetaRef> {
    if let Some(meta) = known_meta(lua, TypeKey::Rust(id)) {
        return Ok(meta);
    }
    let unknown = || format!("the type {name} is not defined in this Env");
    match exports().by_type.get(&id).map(|(name, build)| build().renamed(name)) {
        Some(def) if def.memory().key == TypeKey::Rust(id) => register_type(lua, def),
        Some(_) => Err(Error::definition(format!("the export of {name} describes another type"))),
        None => Err(Error::new(ErrorKind::Unknown, unknown())),
    }
}

/// The `Meta` of a struct or container.
#[inline]
pub(crate) fn meta_of_type(lua: &mut Lua, ty: &Type) -> Result<MetaRef> {
    match known_meta(lua, ty.key()) {
        Some(meta) if meta.value_type.is_some() => Ok(meta),
        _ => register_value_type(lua, ty),
    }
}

/// The class, struct, enum or library that a shape names, if there is one.
pub(crate) fn type_of_shape(lua: &mut Lua, shape: &Shape) -> Result<Option<Rc<Meta>>> {
    Ok(meta_of_shape(lua, shape)?.map(|meta| meta.share()))
}

pub(in crate::object) fn meta_of_shape(lua: &mut Lua, shape: &Shape) -> Result<Option<MetaRef>> {
    let meta = match shape {
        Shape::Named(name) => find_meta(lua, name)?,
        Shape::Rust(id) => match known_meta(lua, TypeKey::Rust(*id)) {
            None if exports().by_type.contains_key(id) => match meta_of_rust(lua, *id, "") {
                Err(error) if error.kind() == ErrorKind::Unknown => None,
                found => Some(found?),
            },
            known => known,
        },
        _ => None,
    };
    Ok(meta.filter(|meta| meta.category.is_some()))
}

#[cold]
fn register_value_type(lua: &mut Lua, ty: &Type) -> Result<MetaRef> {
    if let Some(indirect) = ty.indirect().filter(|_| ty.is_compound()) {
        let def =
            with_exported_extensions(indirect.definition(lua, ty)?, Some(indirect.rust_type()))?;
        // SAFETY: the definition is checked, and has no base.
        return unsafe { create_meta(lua, def, Vec::new()) };
    }
    let meta = match (ty.kind(), ty.key()) {
        (Kind::Struct, TypeKey::Rust(id)) if exports().by_type.contains_key(&id) => {
            meta_of_rust(lua, id, ty.name())?
        }
        (Kind::Struct, _) => meta_named(lua, ty.name())?,
        (Kind::Array(_) | Kind::Map(_), _) => {
            ty.contents().chain([ty]).try_for_each(Type::check_layout)?;
            // SAFETY: a container has no base and no members, and its layouts were just checked.
            unsafe { create_meta(lua, TypeDef::structure(ty.clone()), Vec::new()) }?
        }
        _ => return Err(Error::definition(format!("{ty:?} is not a container"))),
    };
    if meta.key != ty.key() || meta.value_type.is_none() {
        return Err(Error::definition(format!("{} is defined as another type", ty.name())));
    }
    Ok(meta)
}

/// Checks a definition, and adds what `#[export]` blocks have for its name or its Rust type.
fn with_exported_extensions(def: TypeDef, id: Option<TypeId>) -> Result<TypeDef> {
    def.check()?;
    let by_type = id.and_then(|id| exports().extensions_by_type.get(&id));
    let all = by_type.into_iter().chain(exports().extensions_by_name.get(def.name())).flatten();
    all.into_iter().try_fold(def, |def, build| def.merged(&build()))
}

fn register_type(lua: &mut Lua, def: TypeDef) -> Result<MetaRef> {
    let (key, name) = (def.memory().key, def.name().to_owned());
    let def = with_exported_extensions(def, key.rust_type())?;
    let exported = key.rust_type().and_then(exported_name).filter(|&it| it != name);
    if let Some(other) = known_meta(lua, key).as_ref().map(|it| &*it.name).or(exported) {
        return Err(Error::definition(format!("{name}: its type is defined already, as {other}")));
    }
    warn_of_metamethods(lua, &name, &def);
    let bases =
        find_bases(lua, &def).map_err(|it| it.context(format_args!("the base of {name}")))?;
    // SAFETY: `def` is checked, and each method that gives it a base requires that base there.
    let meta = unsafe { create_meta(lua, def, bases) }?;
    if is_visible(lua, &name) {
        namespace(lua).borrow_mut().add_prefixes(&name);
    }
    metas(lua).by_name.borrow_mut().entry(meta.name.clone()).or_insert(meta);
    Ok(meta)
}

/// The name under which a macro has exported a Rust type.
fn exported_name(id: TypeId) -> Option<&'static str> {
    exports().by_type.get(&id).map(|&(name, _)| name)
}

fn find_bases(lua: &mut Lua, def: &TypeDef) -> Result<Vec<(MetaRef, Route)>> {
    let mut bases = Vec::new();
    if let Some((name, offset)) = &def.memory().base {
        let base = find_base(lua, name)?;
        check_fit(*offset, base.layout, def.memory().layout)?;
        bases.push((base, Route::Offset(*offset)));
    }
    for (name, route) in &def.memory().other_bases {
        let base = find_base(lua, &BaseName::Named(name.clone()))?;
        if base.ancestors().any(|(it, _)| it.key.rust_type().is_some()) {
            return Err(Error::definition(format!("{name} is not a raw class")));
        }
        bases.push((base, route.clone()));
    }
    Ok(bases)
}

fn find_base(lua: &mut Lua, name: &BaseName) -> Result<MetaRef> {
    let too_deep =
        || Error::definition(format!("classes derive in a circle, or over {MAX_ANCESTORS} deep"));
    let waiting = namespace(lua).borrow().waiting;
    if waiting >= MAX_ANCESTORS {
        return Err(too_deep());
    }
    namespace(lua).borrow_mut().waiting = waiting + 1;
    let find = |lua: &mut Lua| match name {
        BaseName::Rust(id, name) => meta_of_rust(lua, *id, name),
        BaseName::Named(name) => meta_named(lua, name),
    };
    let restore = |lua: &mut Lua| namespace(lua).borrow_mut().waiting = waiting;
    let base = lua.finally(|lua| recurse(lua, find), restore)?;
    if !base.is_class() {
        return Err(Error::definition(format!("{} is not a class", base.name)));
    }
    if base.ancestors().count() > MAX_ANCESTORS {
        return Err(too_deep());
    }
    Ok(base)
}
