//! Classes, structs, enums, libraries and named containers.

use std::alloc::Layout;
use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::{EnumEntry, IntoLua, Lua, Member, Obj, Operator, Result, Shape, Type, TypeDef};

use super::builder::{Builder, DeclaringType, with_error_context};
use super::containers::lb_container;
use super::converted::lb_conversion;
use super::function::lb_function;
use super::members::{lb_constant, lb_property};
use super::resolver::{call_resolver, lb_resolver};
use super::spelling::{check_name, name_type, shape_of};
use super::storage::{HostStorage, lb_storage};
use super::thunk::{LB_CONSTRUCTOR, LB_GETTER, LB_SETTER};
use crate::c_type::{CType, Repr};
use crate::callback::{UserData, lb_finalizer};
use crate::context::lb_env;
use crate::input::{Descriptor, check_flags, descriptor, descriptors, lb_name, malformed};
use crate::value::lb_object;

/// lb_type.category: its values are objects, with identity and a lifetime.
pub const LB_CLASS: u32 = 1;
/// lb_type.category: its values are copied.
pub const LB_STRUCT: u32 = 2;
/// lb_type.category: named integers, of 1, 2, 4 or 8 bytes. Its entries are its `constants`.
pub const LB_ENUM: u32 = 3;
/// lb_type.category: a table of functions and constants.
pub const LB_LIBRARY: u32 = 4;
/// lb_type.category: more members for the type of this name.
pub const LB_EXTENSION: u32 = 5;
/// lb_type.category: the host's own array of `element`s.
pub const LB_ARRAY: u32 = 6;
/// lb_type.category: the host's own map from `key` to `element`, or with no `element` a set.
pub const LB_MAP: u32 = 7;
/// lb_type.category: the host's own string, which takes only UTF-8.
pub const LB_TEXT: u32 = 8;
/// lb_type.category: the host's own string, which takes any bytes.
pub const LB_BYTES: u32 = 9;
/// lb_type.category: the host's own type that crosses as one Lua value, by its `conversion`.
/// `element` (optional) is what editors show, as in `any<>`.
pub const LB_CONVERTED: u32 = 10;

/// lb_type.flags: an enum that also takes 0, and entries joined by `|`.
pub const LB_BIT_FLAGS: u32 = 1;
/// lb_type.flags: a struct or converted type that has no default value, not even all zeros. No
/// table passes for the struct, and as an output it is LB_BLANK or LB_IN_OUT.
pub const LB_NO_DEFAULT: u32 = 2;

/// Describes one of a class's bases.
#[repr(C)]
pub struct lb_base {
    size: usize,
    name: lb_name,
    offset: usize,
    /// Finds a base that has no fixed offset, such as a virtual one, in a live object. Restricted.
    find: Option<extern "C" fn(object: *mut c_void, data: *mut c_void) -> *mut c_void>,
}

impl Descriptor for lb_base {}

/// Tells a host that counts references of a change in the referencer.
pub type lb_hold_hook =
    Option<extern "C" fn(env: *mut lb_env, object: lb_object, data: *mut c_void)>;

/// Describes a type. Derived classes inherit `module`, `free_object`, `retain` and `release`.
#[repr(C)]
pub struct lb_type {
    size: usize,
    pub(crate) name: lb_name,
    pub(crate) category: u32,
    /// `sizeof` a value or object. A class without offsets may leave it 0.
    value_size: usize,
    /// 0 is the largest power of two that divides `value_size`, up to the alignment of a `double`.
    value_align: usize,
    properties: *const lb_property,
    property_count: usize,
    functions: *const lb_function,
    function_count: usize,
    constants: *const lb_constant,
    constant_count: usize,
    /// Finds the members that are not listed, on first use.
    resolve: lb_resolver,
    /// LB_CLASS: the class that it derives from, which lies at `base_offset` in each object.
    base: lb_name,
    base_offset: usize,
    /// LB_CLASS: the module that new objects bind to.
    module: lb_name,
    /// LB_CLASS: finds the object of an id, or gives NULL. Restricted.
    locate: Option<extern "C" fn(id: u64, data: *mut c_void) -> *mut c_void>,
    /// LB_CLASS: frees an object of lb_object_give. Restricted.
    free_object: Option<extern "C" fn(object: *mut c_void, data: *mut c_void)>,
    /// LB_CLASS: an object has joined the referencer. Needs `release`.
    retain: lb_hold_hook,
    /// LB_CLASS: a live object has left it, or the env closes. It may destroy the object.
    release: lb_hold_hook,
    /// LB_STRUCT and the containers; optional.
    storage: *const lb_storage,
    /// LB_ARRAY, LB_MAP, LB_TEXT and LB_BYTES.
    container: *const lb_container,
    key: lb_name,
    element: lb_name,
    doc: lb_name,
    data: *mut c_void,
    finalize: lb_finalizer,
    flags: u32,
    /// LB_CLASS: more classes that it derives from. Where two have a member of one name, the
    /// earlier one's counts.
    bases: *const lb_base,
    base_count: usize,
    /// LB_CONVERTED.
    conversion: *const lb_conversion,
}

impl Descriptor for lb_type {
    const OLDEST_SIZE: usize = std::mem::offset_of!(Self, flags);
}

fn enum_of<T>(name: &str, entries: &[EnumEntry], are_flags: bool) -> Result<Type>
where
    T: IntoLua + TryFrom<i64> + Clone + Default + 'static,
{
    match entries.iter().find(|entry| T::try_from(entry.value()).is_err()) {
        Some(entry) => Err(malformed("the value does not fit value_size").context(entry.name())),
        None if are_flags => Ok(Type::flags::<T>(name, entries)),
        None => Ok(Type::enumeration::<T>(name, entries)),
    }
}

impl lb_type {
    /// Names the type's values, if it has any, and gives its definition, if scripts see one.
    pub(super) fn build(&self, builder: &Builder) -> Result<Option<TypeDef>> {
        with_error_context(&self.name, |name| {
            check_name(name)?;
            self.check_category()?;
            let (context, data) = (builder.context, builder.user_data(self.data, self.finalize));
            let def = match self.category {
                LB_CLASS => self.class(builder, name, &data)?,
                LB_STRUCT => self.structure(builder, name, &data)?,
                LB_ENUM => self.enumeration(builder, name)?,
                LB_LIBRARY => TypeDef::library(name),
                LB_EXTENSION => TypeDef::extension(name),
                _ => {
                    let ty = match self.category {
                        LB_CONVERTED => self.converted(builder, name, data),
                        _ => self.container(builder, name, data),
                    }?;
                    return name_type(
                        context,
                        name,
                        CType::new(ty, true, Repr::Other)
                            .with_default(self.flags & LB_NO_DEFAULT == 0),
                    )
                    .map(|()| None);
                }
            };
            let def = self.add_members(def.with_doc(self.doc.doc()?), builder)?;
            Ok(Some(match self.resolve {
                None => def,
                Some(resolve) => {
                    let (context, declaring) =
                        (context.clone(), self.declaring_type(builder, name));
                    def.resolver(move |name| {
                        call_resolver(&context, (resolve, &data), declaring.clone(), name)
                    })
                }
            }))
        })
    }

    fn check_category(&self) -> Result<()> {
        let is_set = |name: &lb_name| name.bytes().is_some();
        let has_class_parts = is_set(&self.base)
            || self.base_count != 0
            || is_set(&self.module)
            || self.locate.is_some()
            || self.free_object.is_some()
            || self.retain.or(self.release).is_some();
        let has_members = self.property_count | self.function_count | self.constant_count != 0;
        let has_container_parts =
            !self.container.is_null() || is_set(&self.key) || is_set(&self.element);
        let known_flags = match self.category {
            LB_ENUM => LB_BIT_FLAGS,
            LB_STRUCT | LB_CONVERTED => LB_NO_DEFAULT,
            _ => 0,
        };
        check_flags(self.flags, known_flags, "flags")?;
        Err(match self.category {
            0 | 11.. => malformed(format_args!("{} is no category", self.category)),
            ..LB_CONVERTED if !self.conversion.is_null() => {
                malformed("only a converted type has a conversion")
            }
            LB_CONVERTED if !self.container.is_null() || is_set(&self.key) => {
                malformed("a converted type has no `container` or `key`")
            }
            LB_STRUCT.. if has_class_parts => {
                malformed("only a class has a base, a module or object callbacks")
            }
            _ if has_container_parts && self.category < LB_ARRAY => {
                malformed("only a container has `container`, `key` or `element`")
            }
            LB_CLASS | LB_ENUM | LB_LIBRARY | LB_EXTENSION if !self.storage.is_null() => {
                malformed("only a struct or container has a storage")
            }
            LB_ARRAY.. if has_members => malformed("a container has no members"),
            LB_EXTENSION.. if self.resolve.is_some() => malformed("this category has no resolver"),
            _ => return Ok(()),
        })
    }

    fn layout(&self) -> Result<Layout> {
        const NATURAL: usize = align_of::<f64>();
        let (size, natural) = (self.value_size, 1 << (self.value_size | NATURAL).trailing_zeros());
        let align = match self.value_align {
            0 if size == 0 => 1,
            0 => natural,
            given => given,
        };
        let layout = Layout::from_size_align(size, align).ok();
        let layout = layout
            .filter(|_| size.is_multiple_of(align) && (size > 0 || self.category == LB_CLASS));
        layout.ok_or_else(|| {
            malformed(format_args!("no type has the size {size} and the alignment {align}"))
        })
    }

    fn storage(&self, data: &Rc<UserData>) -> Result<HostStorage> {
        // SAFETY: by the Descriptors rule, `storage` is null or a descriptor.
        let mut storage = unsafe { HostStorage::new(self.layout()?, self.storage, data.clone()) }?;
        storage.has_default = self.flags & LB_NO_DEFAULT == 0;
        Ok(storage)
    }

    fn properties(&self) -> Result<Vec<lb_property>> {
        // SAFETY: `lb_property` starts with `size`. The Descriptors and Arrays rules cover
        // `properties` and `property_count`.
        unsafe { descriptors(self.properties, self.property_count, "properties") }
    }

    fn constants(&self) -> Result<Vec<lb_constant>> {
        // SAFETY: `lb_constant` starts with `size`. The Descriptors and Arrays rules cover
        // `constants` and `constant_count`.
        unsafe { descriptors(self.constants, self.constant_count, "constants") }
    }

    fn class(&self, builder: &Builder, name: &str, data: &Rc<UserData>) -> Result<TypeDef> {
        let mut def = TypeDef::raw_class(name, self.layout()?);
        if let Some(base) = self.base.optional("base")? {
            // SAFETY: by the Layouts rule, each object has its base at `base_offset`.
            def = unsafe { def.base_at(base, self.base_offset) };
        }
        // SAFETY: `lb_base` starts with `size`. The Descriptors and Arrays rules cover `bases` and
        // `base_count`.
        for base in unsafe { descriptors(self.bases, self.base_count, "bases") }? {
            let (name, data) = (base.name.get("a base's name")?, data.clone());
            // SAFETY: by the Layouts and Callbacks rules, each object has the base there.
            def = unsafe {
                match base.find {
                    None => def.another_base_at(name, base.offset),
                    Some(find) => def.another_base_by(name, move |object| {
                        data.restricted(|data| find(object.cast(), data)).cast()
                    }),
                }
            };
        }
        if let Some(module) = self.module.optional("module")? {
            def = def.module(module);
        }
        if let Some(locate) = self.locate {
            let data = data.clone();
            // SAFETY: by the Callbacks rule, `locate` gives null or the object of that id, which by
            // the Objects rule stays put until the host or a script next runs.
            def = unsafe {
                def.locate_raw(move |id| data.restricted(|data| locate(id, data)).cast())
            };
        }
        if let Some(free) = self.free_object {
            let data = data.clone();
            def = def.deleter(move |object| data.restricted(|data| free(object.cast(), data)));
        }
        let hook = |notify: extern "C" fn(*mut lb_env, lb_object, *mut c_void)| {
            let (context, data) = (builder.context.clone(), data.clone());
            move |lua: &mut Lua, object: Obj| {
                context.call_host(lua, |env| notify(env, lb_object::new(object), data.pointer));
            }
        };
        match (self.retain, self.release) {
            (Some(retain), Some(release)) => Ok(def.counted(hook(retain), hook(release))),
            (None, None) => Ok(def),
            _ => Err(malformed("`retain` and `release` come together")),
        }
    }

    fn structure(&self, builder: &Builder, name: &str, data: &Rc<UserData>) -> Result<TypeDef> {
        let mut storage = self.storage(data)?;
        for field in self.properties()? {
            with_error_context(&field.name, |_| field.register_in(&mut storage, builder.context))?;
        }
        let repr = Repr::Struct(storage.managed_fields());
        let (has_default, is_plain) = (storage.has_default, storage.is_plain);
        let (is_managed, ty) = (storage.is_managed(), Type::raw_structure(name, storage));
        name_type(
            builder.context,
            name,
            CType::new(ty.clone(), is_managed, repr)
                .with_default(has_default)
                .with_plain_bytes(is_plain),
        )?;
        Ok(TypeDef::structure(ty))
    }

    fn enumeration(&self, builder: &Builder, name: &str) -> Result<TypeDef> {
        let entries =
            self.constants()?.iter().map(lb_constant::entry).collect::<Result<Vec<_>>>()?;
        let describe = match (self.value_size, entries.iter().any(|entry| entry.value() < 0)) {
            (1, true) => enum_of::<i8>,
            (1, false) => enum_of::<u8>,
            (2, true) => enum_of::<i16>,
            (2, false) => enum_of::<u16>,
            (4, true) => enum_of::<i32>,
            (4, false) => enum_of::<u32>,
            (8, _) => enum_of::<i64>,
            _ => return Err(malformed("an enum's value_size is 1, 2, 4 or 8")),
        };
        name_type(
            builder.context,
            name,
            CType::new(
                describe(name, &entries, self.flags & LB_BIT_FLAGS != 0)?,
                false,
                Repr::BitwiseEq,
            ),
        )?;
        Ok(TypeDef::enumeration(name, entries))
    }

    fn converted(&self, builder: &Builder, name: &str, data: Rc<UserData>) -> Result<Type> {
        // SAFETY: `lb_conversion` starts with `size`, and the Descriptors rule covers `conversion`.
        let conversion = unsafe { descriptor(self.conversion, "conversion") }?;
        let shown = self.element.optional("element")?.map(|it| it.replace(' ', ""));
        let shape = shown.as_ref().map_or(Some(Shape::Any), |it| shape_of(it, 0));
        let shape = shape.ok_or_else(|| malformed("`element` does not spell a type"))?;
        let shown = (shown.as_deref().unwrap_or(name), shape);
        conversion.describe(builder.context, shown, self.storage(&data)?, data)
    }

    fn container(&self, builder: &Builder, name: &str, data: Rc<UserData>) -> Result<Type> {
        // SAFETY: `lb_container` starts with `size`, and the Descriptors rule covers `container`.
        let (access, storage) =
            (unsafe { descriptor(self.container, "container") }?, self.storage(&data)?);
        let part = |name: &lb_name, what| -> Result<Type> {
            Ok(builder.context.stored_type(name.get(what)?)?.ty.clone())
        };
        match self.category {
            LB_ARRAY => access.array(part(&self.element, "element")?, storage, data),
            LB_MAP => {
                let value =
                    self.element.bytes().map(|_| part(&self.element, "element")).transpose()?;
                access.map((part(&self.key, "key")?, value), storage, data)
            }
            category => access.string((name, category == LB_TEXT), storage, data),
        }
    }

    fn declaring_type(&self, builder: &Builder, name: &str) -> Option<DeclaringType> {
        let structure = match self.category {
            LB_CLASS => None,
            LB_STRUCT | LB_EXTENSION => builder
                .context
                .types
                .get(name)
                .filter(|it| matches!(it.repr, Repr::Struct(_)))
                .map(|it| it.ty.clone()),
            _ => return None,
        };
        Some(DeclaringType { name: name.into(), structure })
    }

    pub(super) fn add_members(&self, mut def: TypeDef, builder: &Builder) -> Result<TypeDef> {
        let declaring = self.declaring_type(builder, def.name());
        for property in self.properties()? {
            def = def.member(property.member(builder, declaring.as_ref())?);
        }
        // SAFETY: `lb_function` starts with `size`. The Descriptors and Arrays rules cover
        // `functions` and `function_count`.
        let functions = unsafe { descriptors(self.functions, self.function_count, "functions") }?;
        let accessor = |like: &lb_function, role: u32| {
            functions.iter().find(|it| it.flags & role != 0 && it.name.bytes() == like.name.bytes())
        };
        for function in &functions {
            let member = match function.flags & (LB_GETTER | LB_SETTER) {
                LB_GETTER => with_error_context(&function.name, |_| {
                    let setter = accessor(function, LB_SETTER);
                    function.property(setter, builder, declaring.as_ref()).map(Member::Property)
                })?,
                LB_SETTER
                    if accessor(function, LB_GETTER).is_some()
                        && accessor(function, LB_SETTER)
                            .is_some_and(|it| std::ptr::eq(it, function)) =>
                {
                    continue;
                }
                _ => function.member(builder, declaring.as_ref())?,
            };
            def = match (Operator::from_metamethod(member.name()), member) {
                (_, Member::Function(it)) if function.flags & LB_CONSTRUCTOR != 0 => {
                    def.constructor(it)
                }
                (Some(operator), Member::Function(it)) => def.operator(operator, it),
                (_, member) => def.member(member),
            };
        }
        if self.category != LB_ENUM {
            for constant in self.constants()? {
                def = def.member(constant.member()?);
            }
        }
        Ok(def)
    }
}
