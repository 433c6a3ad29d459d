//! Descriptors of classes, structs, enums and libraries.

use std::alloc::Layout;
use std::any::{TypeId, type_name};
use std::ptr;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::bases::Route;
use super::function::FunctionDef;
use super::lent::{is_wide, typed_address};
use super::member::{ConstantDef, EnumEntry, Member};
use super::operator::Operator;
use super::property::{Field, Location, PropertyDef};
use super::ty::{Kind, Type, TypeKey};
use crate::error::{Error, Result};
use crate::value::Shape;
use crate::vm::{Contained, Lua};

/// What a [`TypeDef`] defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Category {
    /// A type whose values are objects, with identity and a lifetime.
    Class,
    /// A type whose values are copied.
    Struct,
    /// Named integers.
    Enum,
    /// Functions and constants.
    Library,
    /// More members for a type that is defined elsewhere.
    Extension,
}

/// How a definition names its base class.
#[derive(Clone)]
pub(crate) enum BaseName {
    Rust(TypeId, &'static str),
    Named(String),
}

/// Finds the address of an object from the address of its world and its id; null if it is gone.
pub(super) type Find = Rc<dyn Fn(*mut u8, u64) -> *mut u8>;

/// How the objects of a class are found in the host's own storage.
#[derive(Clone)]
pub(crate) struct Locator {
    /// The type and name of the data that must be lent or owned, if any.
    pub world: Option<(TypeId, &'static str)>,
    pub exclusive: Find,
    pub shared: Option<Find>,
    /// It gives a `StoredAt`, whose properties tell a read from a write.
    pub is_stored: bool,
}

type MemberResolver = Rc<dyn Fn(&str) -> Result<Option<Member>>>;
type Measure = Rc<dyn Fn(*const u8) -> usize>;
/// Takes the bits of an object's handle, and whether Lua's hold on it starts or ends.
type HoldHook = Rc<dyn Fn(&mut Lua, [u32; 4], bool)>;

/// What the values of a defined type are in memory.
#[derive(Clone)]
pub(crate) struct TypeMemory {
    /// For an extension, the Rust type that it extends, if it names one.
    pub key: TypeKey,
    pub layout: Layout,
    /// The type of a struct or container.
    pub value_type: Option<Type>,
    /// The base class, and where it starts.
    pub base: Option<(BaseName, usize)>,
    pub other_bases: Vec<(String, Route)>,
}

/// The host's functions that take an address. They look safe, so reaching them is `unsafe`.
#[derive(Clone, Default)]
pub(crate) struct AddressCallbacks {
    pub locator: Option<Locator>,
    /// Frees a Lua-owned object that the host made.
    pub deleter: Option<Rc<dyn Fn(*mut u8)>>,
    pub heap_size: Option<Measure>,
}

/// Describes a class, struct, enum or library. The derives and `#[export]` build these;
/// [`Lua::define`] registers one that is built by hand.
///
/// ```
/// use lua_bridge::{Env, FunctionDef, PropertyDef, TypeDef, field};
///
/// struct Gate { open: bool }
///
/// let mut env = Env::new()?;
/// env.define(
///     TypeDef::class::<Gate>("Gate")
///         .property(PropertyDef::field("open", field!(Gate, open)))
///         .function(FunctionDef::method("toggle", |gate: &mut Gate| gate.open ^= true)),
/// )?;
/// let gate = env.spawn(Gate { open: false })?;
/// env.call_method::<()>(gate, "toggle", ())?;
/// assert!(env.get(gate)?.open);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct TypeDef {
    name: String,
    doc: String,
    category: Category,
    pub(super) memory: TypeMemory,
    members: Vec<Member>,
    entries: Vec<EnumEntry>,
    constructor: Option<FunctionDef>,
    operators: Vec<(Operator, FunctionDef)>,
    pub(crate) resolver: Option<MemberResolver>,
    /// Functions that the type's table has, and its values do not: a field has the name there.
    pub(crate) only_on_type: Vec<FunctionDef>,
    pub(crate) module: Option<String>,
    pub(crate) hold_hook: Option<HoldHook>,
    pub(super) callbacks: AddressCallbacks,
    pub(super) mistake: Option<&'static str>,
}

impl TypeDef {
    fn new(name: String, category: Category, key: TypeKey, layout: Layout) -> Self {
        Self {
            name,
            doc: String::new(),
            category,
            memory: TypeMemory { key, layout, value_type: None, base: None, other_bases: vec![] },
            members: Vec::new(),
            entries: Vec::new(),
            constructor: None,
            operators: Vec::new(),
            resolver: None,
            only_on_type: Vec::new(),
            module: None,
            hold_hook: None,
            callbacks: AddressCallbacks::default(),
            mistake: None,
        }
    }

    fn bare(name: String, category: Category) -> Self {
        Self::new(name, category, TypeKey::unique(), Layout::new::<()>())
    }

    pub(super) fn require(mut self, holds: bool, mistake: &'static str) -> Self {
        self.mistake = self.mistake.or((!holds).then_some(mistake));
        self
    }

    fn require_class_of<T: 'static>(self) -> Self {
        let holds = self.category == Category::Class && self.memory.key == TypeKey::of::<T>();
        self.require(holds, "the base or locator is for another class")
    }

    /// Starts a class whose objects are `T`s.
    pub fn class<T: 'static>(name: impl Into<String>) -> Self {
        Self::new(name.into(), Category::Class, TypeKey::of::<T>(), Layout::new::<T>())
    }

    /// Starts a class whose objects are trait objects, such as `dyn Shape`.
    #[doc(hidden)]
    pub fn __unsized_class<T: ?Sized + 'static>(name: impl Into<String>) -> Self {
        Self::new(name.into(), Category::Class, TypeKey::of::<T>(), Layout::new::<*mut T>())
            .require(is_wide::<T>(), "the type has a size")
    }

    /// Starts a class that is no Rust type. Its objects enter through [`Lua::adopt`] or by id.
    pub fn raw_class(name: impl Into<String>, layout: Layout) -> Self {
        Self::new(name.into(), Category::Class, TypeKey::unique(), layout)
    }

    /// Starts the struct of a [`Type::structure`] or [`Type::raw_structure`].
    pub fn structure(ty: Type) -> Self {
        let is_struct = matches!(ty.kind(), Kind::Struct);
        let mut def = Self::new(ty.name().into(), Category::Struct, ty.key(), ty.layout());
        def.memory.value_type = Some(ty);
        def.require(is_struct, "the type is not a struct")
    }

    /// Defines an enum.
    pub fn enumeration(
        name: impl Into<String>,
        entries: impl IntoIterator<Item = EnumEntry>,
    ) -> Self {
        Self { entries: entries.into_iter().collect(), ..Self::bare(name.into(), Category::Enum) }
    }

    /// Defines the enum that describes `T`, so that [`extension_of`](Self::extension_of) and
    /// [`Lua::type_of`] find it.
    pub fn enumeration_of<T: 'static>(
        name: impl Into<String>,
        entries: impl IntoIterator<Item = EnumEntry>,
    ) -> Self {
        let mut def = Self::enumeration(name, entries);
        def.memory.key = TypeKey::of::<T>();
        def
    }

    /// Starts a library: a table of functions and constants.
    pub fn library(name: impl Into<String>) -> Self {
        Self::bare(name.into(), Category::Library)
    }

    /// Starts more members for the type of this name, wherever that is defined.
    pub fn extension(name: impl Into<String>) -> Self {
        Self::bare(name.into(), Category::Extension)
    }

    /// Starts more members for the class, struct or enum that describes `T`.
    pub fn extension_of<T: ?Sized + 'static>() -> Self {
        let mut def = Self::extension(type_name::<T>());
        def.memory.key = TypeKey::of::<T>();
        def
    }

    /// Derives the class from the class of one of its fields.
    pub fn base<T: 'static, B: 'static>(mut self, field: Field<T, B>) -> Self {
        let name = BaseName::Rust(TypeId::of::<B>(), type_name::<B>());
        self.memory.base = Some((name, field.offset));
        self.require_class_of::<T>()
    }

    /// Derives the class from a named one. Bounds and alignment are checked at registration.
    ///
    /// # Safety
    /// Every object of this class has an object of that class at `offset`.
    pub unsafe fn base_at(mut self, name: impl Into<String>, offset: usize) -> Self {
        let is_class = self.category == Category::Class;
        self.memory.base = Some((BaseName::Named(name.into()), offset));
        self.require(is_class, "only a class has a base")
    }

    /// Adds a member.
    pub fn member(mut self, member: Member) -> Self {
        if let Member::Function(new) = &member
            && let Some(first) =
                self.members.iter_mut().filter(|_| new.goes_with(new)).find_map(|it| match it {
                    Member::Function(it) if it.name() == new.name() && it.goes_with(new) => {
                        Some(it)
                    }
                    _ => None,
                })
        {
            first.absorb(new.clone());
        } else {
            self.members.push(member);
        }
        self
    }

    /// Adds a property or field.
    pub fn property(self, property: PropertyDef) -> Self {
        self.member(Member::Property(property))
    }

    /// Adds a method or static function.
    pub fn function(self, function: FunctionDef) -> Self {
        self.member(Member::Function(function))
    }

    /// Adds a constant.
    pub fn constant(self, constant: ConstantDef) -> Self {
        self.member(Member::Constant(constant))
    }

    /// Lets scripts call the type, as in `Host.Vec3(1, 2, 3)`.
    pub fn constructor(mut self, function: FunctionDef) -> Self {
        match &mut self.constructor {
            Some(first) if first.goes_with(&function) => first.absorb(function),
            Some(_) => return self.require(false, "there are two constructors"),
            None => self.constructor = Some(function),
        }
        self
    }

    /// Declares an operator. A derived class inherits it. One that is declared more than once has
    /// [overloads](FunctionDef::overload), unless it has just one operand.
    pub fn operator(mut self, operator: Operator, function: FunctionDef) -> Self {
        match self.operators.iter_mut().find(|it| it.0 == operator && operator.can_be_overloaded())
        {
            Some((_, first)) => first.absorb(function),
            None => self.operators.push((operator, function)),
        }
        self
    }

    /// Finds the members that were not added, on first use. A miss is not cached. A hit is, for
    /// good, so serve names that have no end with [`Operator::Index`] instead.
    pub fn resolver(self, resolve: impl Fn(&str) -> Result<Option<Member>> + 'static) -> Self {
        let resolve = Contained::new(resolve);
        Self { resolver: Some(Rc::new(move |name| resolve(name))), ..self }
    }

    /// Names the module that new objects of this class, and of those derived from it, bind to.
    pub fn module(self, name: impl Into<String>) -> Self {
        Self { module: Some(name.into()), ..self }
    }

    /// Lets [`Lua::expose`] hand out objects that live in a `W`, by id. `find` runs at each
    /// access, so they may move, and the `W` must then be lent or owned.
    pub fn locate<W: 'static, T: 'static>(
        mut self,
        find: impl Fn(&mut W, u64) -> Option<&mut T> + 'static,
    ) -> Self {
        let find = Contained::new(find);
        let exclusive: Find = Rc::new(move |world, id| {
            // SAFETY: `callbacks` requires that this gets its world, a `W`, with no other borrow.
            let found = find(unsafe { &mut *world.cast() }, id);
            found.map_or(ptr::null_mut(), |found| ptr::from_mut(found).cast())
        });
        let world = Some((TypeId::of::<W>(), type_name::<W>()));
        self.callbacks.locator = Some(Locator { world, exclusive, shared: None, is_stored: false });
        self.require_class_of::<T>()
    }

    /// After [`locate`](Self::locate), allows several shared borrows from the world at once.
    /// Without it each borrow takes the whole world, and [`Lua::get`] is refused.
    pub fn locate_shared<W: 'static, T: 'static>(
        mut self,
        find: impl Fn(&W, u64) -> Option<&T> + 'static,
    ) -> Self {
        let is_for_world = |it: &&mut Locator| it.world.is_some_and(|it| it.0 == TypeId::of::<W>());
        let locator = self.callbacks.locator.as_mut().filter(is_for_world);
        let (holds, find) = (locator.is_some(), Contained::new(find));
        if let Some(locator) = locator {
            locator.shared = Some(Rc::new(move |world, id| {
                // SAFETY: `callbacks` requires that this gets its world, checked above to be a `W`.
                let found = find(unsafe { &*world.cast() }, id);
                found.map_or(ptr::null_mut(), |found| ptr::from_ref(found).cast_mut().cast())
            }));
        }
        self.require(holds, "`locate_shared` needs a `locate` for the same world first")
            .require_class_of::<T>()
    }

    /// Like [`locate`](Self::locate), for a host that finds addresses by itself.
    ///
    /// # Safety
    /// `find` gives an object of this class, or null. Distinct ids give distinct objects, which
    /// stay put and untouched until the host or a script next runs.
    pub unsafe fn locate_raw(mut self, find: impl Fn(u64) -> *mut u8 + 'static) -> Self {
        let find = Contained::new(find);
        let exclusive: Find = Rc::new(move |_, id| find(id));
        let shared = Some(exclusive.clone());
        self.callbacks.locator = Some(Locator { world: None, exclusive, shared, is_stored: false });
        self
    }

    /// Says how to free an object that was adopted with [`Ownership::Lua`](crate::Ownership::Lua).
    pub fn deleter(mut self, delete: impl Fn(*mut u8) + 'static) -> Self {
        let delete = Contained::new(delete);
        self.callbacks.deleter = Some(Rc::new(move |object| (*delete)(object)));
        self
    }

    /// Says how many bytes a struct or object holds where scripts cannot see them, as in a hidden
    /// buffer. The collector and the memory limit count them while Lua owns the value.
    ///
    /// An object is asked when it is made. If that changes, call [`Lua::set_heap_size`].
    /// A struct that needs no drop owns no memory, so for one of those this is refused.
    ///
    /// ```
    /// use lua_bridge::{Env, TypeDef};
    ///
    /// struct Image(Vec<u8>);
    ///
    /// let mut env = Env::new()?;
    /// env.define(TypeDef::class::<Image>("Image").heap_size(|image: &Image| image.0.len()))?;
    /// let image = env.create_object(Image(vec![0; 1 << 20]))?;
    /// assert!(env.used_memory() > 1 << 20);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn heap_size<T: ?Sized + 'static>(
        mut self,
        measure: impl Fn(&T) -> usize + 'static,
    ) -> Self {
        let holds = matches!(self.category, Category::Class | Category::Struct)
            && self.memory.key == TypeKey::of::<T>();
        let measure = Contained::new(measure);
        // SAFETY: a definition of any other type than `T` is refused, so the address is a `T`'s.
        let measure: Measure =
            Rc::new(move |value| measure(unsafe { &*typed_address::<T>(value.cast_mut()) }));
        self.callbacks.heap_size = Some(measure);
        // Lua keeps such a struct in place, and has no moment at which to give the bytes back.
        let is_in_place = self.category == Category::Struct && !std::mem::needs_drop::<T>();
        self.require(holds, "`heap_size` is for the type of this class or struct")
            .require(!is_in_place, "`heap_size` has no effect on a struct that needs no drop")
    }

    named_and_documented!();

    /// What this defines.
    pub fn category(&self) -> Category {
        self.category
    }

    /// The members that were added, in order.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// An enum's entries.
    pub fn entries(&self) -> &[EnumEntry] {
        &self.entries
    }

    /// The constructor, if there is one.
    pub fn constructor_def(&self) -> Option<&FunctionDef> {
        self.constructor.as_ref()
    }

    /// The operators that were declared, each once: see [`FunctionDef::overloads`].
    pub fn operators(&self) -> &[(Operator, FunctionDef)] {
        &self.operators
    }

    pub(crate) fn renamed(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    #[inline]
    pub(crate) fn memory(&self) -> &TypeMemory {
        &self.memory
    }

    pub(crate) fn has_locator(&self) -> bool {
        self.callbacks.locator.is_some()
    }

    /// # Safety
    /// The deleter and `heap_size` are called only with a value of this type. A locator is called
    /// only with its world: `exclusive` while nothing else borrows that, and `shared` only to read.
    #[inline]
    pub(crate) unsafe fn callbacks(&self) -> &AddressCallbacks {
        &self.callbacks
    }

    /// This definition with the members, operators and constructor of an extension added.
    pub(crate) fn merged(&self, extension: &Self) -> Result<Self> {
        let mut merged = self.clone();
        merged.mistake = extension.mistake;
        merged = extension.members.iter().cloned().fold(merged, Self::member);
        for (operator, function) in &extension.operators {
            merged = merged.operator(*operator, function.clone());
        }
        if let Some(constructor) = &extension.constructor {
            merged = merged.constructor(constructor.clone());
        }
        merged.check()?;
        Ok(merged)
    }

    /// Refuses a member that does not fit this type.
    pub(crate) fn check_member(&self, member: &Member) -> Result<()> {
        let property = match member {
            Member::Property(property) => property,
            Member::Function(function) => return function.check(),
            Member::Constant(_) => return Ok(()),
        };
        let is_delegate = matches!(property.shape, Shape::Multicast(_) | Shape::Delegate(..));
        let mistake = match self.category {
            category if is_delegate && category != Category::Class => "only a class has delegates",
            _ if property.is_static => return property.check(self.memory.key, self.memory.layout),
            Category::Class | Category::Struct => {
                return property.check(self.memory.key, self.memory.layout);
            }
            _ => "only a class or struct has properties",
        };
        Err(Error::definition(mistake).context(property.name()))
    }

    /// Refuses a malformed definition, naming the type and the member.
    pub(crate) fn check(&self) -> Result<()> {
        self.find_mistake().map_err(|error| error.context(&self.name))
    }

    fn find_mistake(&self) -> Result<()> {
        let unnamed = self.name.is_empty().then_some("the name is empty");
        if let Some(mistake) = self.mistake.or(unnamed) {
            return Err(Error::definition(mistake));
        }
        self.memory.value_type.as_ref().map_or(Ok(()), Type::check_layout)?;
        self.members.iter().try_for_each(|member| self.check_member(member))?;
        let mut functions = self.constructor.iter().chain(self.operators.iter().map(|it| &it.1));
        functions.try_for_each(FunctionDef::check)?;

        let mut seen = FxHashSet::default();
        let mut names = (self.members.iter().map(Member::name))
            .chain(self.entries.iter().map(EnumEntry::name))
            .chain(self.operators.iter().map(|it| it.0.metamethod()));
        match names.find(|name| !seen.insert(*name)) {
            Some(name) => Err(Error::definition(format!("duplicate member '{name}'"))),
            None => Ok(()),
        }
    }

    /// The properties that are stored in a value of this type, with their names.
    pub(crate) fn stored_fields(&self) -> impl Iterator<Item = (&str, &Type, &Location)> {
        self.members.iter().filter_map(|it| it.stored().map(|(ty, at)| (it.name(), ty, at)))
    }
}

impl std::fmt::Debug for TypeDef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {}", self.category, self.name)
    }
}
