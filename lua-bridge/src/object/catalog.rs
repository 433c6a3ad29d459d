//! Finds types by name or by key: those defined at run time, the static exports, and the resolvers'.

use std::any::{TypeId, type_name};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::MetaRef;
use crate::error::{Error, ErrorKind, Result};
use crate::reflect::{
    BaseName, Category, Export, FunctionDef, Kind, Type, TypeDef, TypeKey, check_fit, exports,
};
use crate::vm::{KindId, Lua};

type Resolver = Rc<dyn Fn(&str) -> Result<Option<TypeDef>>>;
pub(crate) type Filter = Rc<dyn Fn(&str) -> bool>;

/// The deepest chain of base classes.
const MAX_LINEAGE: usize = 100;

#[derive(Default)]
pub(super) struct Catalog {
    types: FxHashMap<String, MetaRef>,
    functions: FxHashMap<String, FunctionDef>,
    /// The names that the host defined itself.
    listed: FxHashSet<String>,
    resolvers: Vec<Resolver>,
    filter: Option<Filter>,
    hides_unlisted: bool,
    /// The global that holds the host's types.
    pub namespace: String,
    /// The type of each table under `Host`, by the table's address.
    pub tables: FxHashMap<usize, MetaRef>,
    /// How many classes are waiting for their base.
    waiting: usize,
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

fn duplicate(name: &str) -> Error {
    Error::definition(format!("duplicate name: the host has two things called '{name}'"))
}

impl Lua {
    /// Registers a type, or adds an extension's members to one.
    ///
    /// Defining a Rust type that is exported already, under the same name, changes nothing. That
    /// is how a program whose linker drops the static exports registers them.
    ///
    /// Add operators before the class's objects are bound: instances keep those they started with.
    ///
    /// # Errors
    /// If the definition is malformed, its name is taken, or its base or target is unknown.
    pub fn define(&mut self, def: TypeDef) -> Result<HostType> {
        let meta = match (def.category(), def.key) {
            (Category::Extension, key) => {
                let target = match key {
                    TypeKey::Rust(id) => self.meta_of_rust(id, def.name())?,
                    TypeKey::Unique(_) => self.meta_named(def.name())?,
                };
                self.extend_meta(target, &def)?;
                return Ok(self.host_type(target));
            }
            (_, TypeKey::Rust(id))
                if exports().by_type.get(&id).is_some_and(|it| it.0 == def.name()) =>
            {
                self.meta_of_rust(id, def.name())?
            }
            _ => {
                self.check_free(def.name())?;
                self.register_type(def)?
            }
        };
        self.objects().catalog.borrow_mut().listed.insert(meta.name.clone());
        Ok(self.host_type(meta))
    }

    /// Registers a function directly under `Host`.
    ///
    /// # Errors
    /// If the definition is malformed, or its name is taken.
    pub fn define_function(&mut self, def: FunctionDef) -> Result<()> {
        def.check()?;
        self.check_free(def.name())?;
        let mut catalog = self.objects().catalog.borrow_mut();
        catalog.listed.insert(def.name().into());
        catalog.functions.insert(def.name().into(), def);
        Ok(())
    }

    /// Adds a source of types that are not defined or exported, for a host with its own
    /// reflection. It is asked on first use of a name; a hit is cached, and a miss is not.
    pub fn add_type_resolver(
        &mut self,
        resolve: impl Fn(&str) -> Result<Option<TypeDef>> + 'static,
    ) {
        let resolve = crate::vm::Contained::new(resolve);
        self.objects().catalog.borrow_mut().resolvers.push(Rc::new(move |name| resolve(name)));
    }

    /// Finds a type by its name, whether or not scripts may see it.
    pub fn find_type(&mut self, name: &str) -> Result<Option<HostType>> {
        Ok(self.find_meta(name)?.map(|meta| self.host_type(meta)))
    }

    /// Finds the type that describes `T`.
    pub fn type_of<T: 'static>(&mut self) -> Result<HostType> {
        self.meta_of::<T>().map(|meta| self.host_type(meta))
    }

    /// A type's definition, with its extensions merged in.
    pub fn type_def(&self, ty: HostType) -> Result<Rc<TypeDef>> {
        self.meta_of_handle(ty).map(MetaRef::def)
    }

    /// The class that a class derives from.
    pub fn base_type(&self, ty: HostType) -> Result<Option<HostType>> {
        Ok(self.meta_of_handle(ty)?.base.map(|(base, _)| self.host_type(base)))
    }

    pub(crate) fn host_type(&self, meta: MetaRef) -> HostType {
        HostType { env: self.objects().tag, kind: meta.kind.0.into() }
    }

    pub(crate) fn meta_of_handle(&self, ty: HostType) -> Result<MetaRef> {
        let kind = u16::try_from(ty.kind).ok().filter(|_| ty.env == self.objects().tag);
        kind.and_then(|kind| self.meta_of_kind(KindId(kind)))
            .ok_or_else(|| Error::usage("this type belongs to another Env"))
    }

    /// Chooses the names that scripts see, and refuses two visible exports of one name.
    pub(crate) fn set_visibility(
        &mut self,
        filter: Option<Filter>,
        hides_unlisted: bool,
    ) -> Result<()> {
        let mut catalog = self.objects().catalog.borrow_mut();
        (catalog.filter, catalog.hides_unlisted) = (filter, hides_unlisted);
        drop(catalog);
        exports()
            .duplicates
            .iter()
            .find(|name| self.is_visible(name))
            .map_or(Ok(()), |name| Err(duplicate(name)))
    }

    pub(crate) fn namespace(&self) -> String {
        self.objects().catalog.borrow().namespace.clone()
    }

    pub(crate) fn has_type_resolver(&self) -> bool {
        !self.objects().catalog.borrow().resolvers.is_empty()
    }

    pub(crate) fn is_visible(&self, name: &str) -> bool {
        let catalog = self.objects().catalog.borrow();
        match &catalog.filter {
            _ if catalog.listed.contains(name) => true,
            Some(filter) => filter(name),
            None => !catalog.hides_unlisted,
        }
    }

    /// Every name under `Host` that is known without asking a resolver, in order.
    pub(crate) fn visible_names(&self) -> Vec<String> {
        let catalog = self.objects().catalog.borrow();
        let defined = catalog.types.keys().chain(catalog.functions.keys()).map(String::as_str);
        let names =
            defined.chain(exports().by_name.keys().copied()).filter(|name| self.is_visible(name));
        Vec::from_iter(names.map(String::from).collect::<std::collections::BTreeSet<_>>())
    }

    fn check_free(&self, name: &str) -> Result<()> {
        let catalog = self.objects().catalog.borrow();
        let exported = exports().by_name.contains_key(name) && self.is_visible(name);
        if exported || catalog.types.contains_key(name) || catalog.functions.contains_key(name) {
            return Err(duplicate(name));
        }
        Ok(())
    }

    pub(crate) fn find_function(&self, name: &str) -> Option<FunctionDef> {
        let catalog = self.objects().catalog.borrow();
        match (catalog.functions.get(name), exports().by_name.get(name)) {
            (Some(def), _) => Some(def.clone()),
            (None, Some(Export::Function(_, build))) if !catalog.types.contains_key(name) => {
                Some(build())
            }
            _ => None,
        }
    }

    pub(crate) fn find_meta(&mut self, name: &str) -> Result<Option<MetaRef>> {
        if let Some(&meta) = self.objects().catalog.borrow().types.get(name) {
            return Ok(Some(meta));
        }
        let def = match exports().by_name.get(name) {
            _ if exports().duplicates.contains(&name) => return Err(duplicate(name)),
            Some(Export::Type(_, _, build) | Export::Library(_, build)) => Some(build()),
            _ => {
                let resolvers = self.objects().catalog.borrow().resolvers.clone();
                resolvers.iter().find_map(|resolve| resolve(name).transpose()).transpose()?
            }
        };
        match def {
            Some(def) if def.name() != name || def.category() == Category::Extension => {
                Err(Error::definition(format!(
                    "asked for the type '{name}', the resolver gave {def:?}"
                )))
            }
            Some(def) => self.register_type(def).map(Some),
            None => Ok(None),
        }
    }

    pub(crate) fn meta_named(&mut self, name: &str) -> Result<MetaRef> {
        self.find_meta(name)?.ok_or_else(|| Error::unknown("type", name.as_bytes()))
    }

    #[inline(always)]
    pub(crate) fn meta_of<T: 'static>(&mut self) -> Result<MetaRef> {
        match self.known_meta(TypeKey::of::<T>()) {
            Some(meta) => Ok(meta),
            None => self.meta_of_rust(TypeId::of::<T>(), type_name::<T>()),
        }
    }

    #[cold]
    pub(crate) fn meta_of_rust(&mut self, id: TypeId, name: &str) -> Result<MetaRef> {
        match (self.known_meta(TypeKey::Rust(id)), exports().by_type.get(&id)) {
            (Some(meta), _) => Ok(meta),
            (None, Some((_, build))) => match build() {
                def if def.key == TypeKey::Rust(id) => self.register_type(def),
                _ => Err(Error::definition(format!("the export of {name} describes another type"))),
            },
            (None, None) => Err(Error::new(
                ErrorKind::Unknown,
                format!("the type {name} is not defined in this Env"),
            )),
        }
    }

    /// The registry's record of a struct or container type.
    #[inline]
    pub(super) fn meta_of_type(&mut self, ty: &Type) -> Result<MetaRef> {
        match self.known_meta(ty.key()) {
            Some(meta) if meta.value_type.is_some() => Ok(meta),
            _ => self.register_value_type(ty),
        }
    }

    #[cold]
    fn register_value_type(&mut self, ty: &Type) -> Result<MetaRef> {
        let meta = match (ty.kind(), ty.key()) {
            (Kind::Struct, TypeKey::Rust(id)) if exports().by_type.contains_key(&id) => {
                self.meta_of_rust(id, ty.name())?
            }
            (Kind::Struct, _) => self.meta_named(ty.name())?,
            _ => self.create_container_meta(ty)?,
        };
        if meta.key != ty.key() || meta.value_type.is_none() {
            return Err(Error::definition(format!("{} is defined as another type", ty.name())));
        }
        Ok(meta)
    }

    fn register_type(&mut self, mut def: TypeDef) -> Result<MetaRef> {
        def.check()?;
        let all = exports();
        let by_type = match def.key {
            TypeKey::Rust(id) => all.extensions_by_type.get(&id),
            TypeKey::Unique(_) => None,
        };
        for build in by_type.into_iter().chain(all.extensions_by_name.get(def.name())).flatten() {
            def = def.merged(&build())?;
        }
        let exported = match def.key {
            TypeKey::Rust(id) => {
                all.by_type.get(&id).map(|it| it.0).filter(|&name| name != def.name())
            }
            TypeKey::Unique(_) => None,
        };
        if let Some(other) =
            self.known_meta(def.key).map(|it| it.name.clone()).or(exported.map(String::from))
        {
            return Err(Error::definition(format!(
                "{}: its type is defined already, as {}",
                def.name(),
                other
            )));
        }
        let base = self
            .find_base(&def)
            .map_err(|error| error.context(format_args!("the base of {}", def.name())))?;
        let meta = self.create_meta(def, base)?;
        self.objects().catalog.borrow_mut().types.entry(meta.name.clone()).or_insert(meta);
        Ok(meta)
    }

    fn find_base(&mut self, def: &TypeDef) -> Result<Option<(MetaRef, usize)>> {
        let Some((name, offset)) = &def.base else { return Ok(None) };
        let too_deep =
            || Error::definition(format!("classes derive in a circle, or over {MAX_LINEAGE} deep"));
        let waiting = self.objects().catalog.borrow().waiting;
        if waiting >= MAX_LINEAGE {
            return Err(too_deep());
        }
        self.objects().catalog.borrow_mut().waiting = waiting + 1;
        let find = |lua: &mut Lua| match name {
            BaseName::Rust(id, name) => lua.meta_of_rust(*id, name),
            BaseName::Named(name) => lua.meta_named(name),
        };
        let base = self.finally(
            |lua| lua.recurse(find),
            |lua| lua.objects().catalog.borrow_mut().waiting = waiting,
        )?;
        if !base.is_class() {
            return Err(Error::definition(format!("{} is not a class", base.name)));
        }
        if base.lineage().count() > MAX_LINEAGE {
            return Err(too_deep());
        }
        check_fit(*offset, base.layout, def.layout)?;
        Ok(Some((base, *offset)))
    }
}
