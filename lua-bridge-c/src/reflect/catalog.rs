//! Finds types by name: those that were defined, the static exports, and the resolvers'.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use lua_bridge::{Error, ErrorKind, Lua, Member, Result, Type, TypeDef, Value};
use rustc_hash::FxHashMap;

use super::members::{Builder, Owner, blaming};
use super::spelling::{CType, Form, built_in, is_composite};
use super::{LB_EXTENSION, LB_LIBRARY, lb_constant, lb_function, lb_property, lb_type};
use crate::calls::giving;
use crate::context::{Context, UserData, lb_env, lb_finalizer, with_cell, with_env};
use crate::handles::{lb_handle, lookup, release};
use crate::input::{descriptor, lb_name, malformed, required, usage};
use crate::status::{boundary, lb_status, outcome};
use crate::value::lb_value;

/// Looks a type or member up, and answers with an lb_provide function, or not at all if there is
/// none. A hit is cached; a miss is not. Providing may ask it for other types. Restricted.
pub type lb_resolver =
    Option<extern "C" fn(request: lb_handle, name: lb_name, data: *mut c_void) -> lb_status>;

type Resolve = extern "C" fn(lb_handle, lb_name, *mut c_void) -> lb_status;

/// How deep types may lie within each other.
const MAX_NESTING: usize = 32;

/// The addresses of the static exports.
static EXPORTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

#[derive(Default)]
struct Tables {
    /// By spelling, without spaces.
    values: FxHashMap<String, Rc<CType>>,
    /// What exports and resolvers gave. The bridge asks for these when it first needs them.
    resolved: FxHashMap<String, Option<TypeDef>>,
    resolvers: Vec<(Resolve, Rc<UserData>)>,
    exports: FxHashMap<String, Rc<Vec<lb_type>>>,
    /// The configuration's, which is finalized when the env closes.
    _data: Option<Rc<UserData>>,
}

pub(crate) struct Catalog {
    tables: RefCell<Tables>,
    nesting: Cell<usize>,
}

impl Catalog {
    pub fn new(data: Rc<UserData>) -> Self {
        let tables = Tables { _data: Some(data), ..Tables::default() };
        Self { tables: RefCell::new(tables), nesting: Cell::new(0) }
    }

    pub fn clear(&self) {
        drop(self.tables.take());
    }

    fn known(&self, spelling: &str) -> Option<Rc<CType>> {
        self.tables.borrow().values.get(spelling).cloned()
    }

    /// Runs a definition, and if it fails forgets the name that it gave to a type.
    fn attempt<R>(&self, name: &str, define: impl FnOnce() -> Result<R>) -> Result<R> {
        let was_known = self.known(name).is_some();
        define().inspect_err(|_| {
            let uses_it = |spelling: &String, _: &mut _| {
                !was_known && spelling.split(['<', '>', '[', ',']).any(|part| part == name)
            };
            let forgotten: Vec<_> = self.tables.borrow_mut().values.extract_if(uses_it).collect();
            drop(forgotten);
        })
    }
}

/// What a resolver is asked, and its answer.
struct Request<Question, Answer> {
    name: String,
    question: Question,
    answer: RefCell<Option<Answer>>,
}

type TypeRequest = Request<(), Option<TypeDef>>;
type MemberRequest = Request<Option<Owner>, Member>;

fn taken(name: &str) -> Error {
    malformed(format_args!("duplicate name: the host has two things called '{name}'"))
}

impl Context {
    /// Gives a new `Env` the static exports, and a way to the resolvers.
    pub(crate) fn install_catalog(self: &Rc<Self>, lua: &mut Lua) -> Result<()> {
        let context = self.clone();
        lua.add_type_resolver(move |name| context.resolve(name));
        let mut exports = std::collections::BTreeMap::<String, Vec<lb_type>>::new();
        for address in EXPORTS.lock().unwrap_or_else(PoisonError::into_inner).clone() {
            // SAFETY: `lb_export` has read this descriptor once, and by the Descriptors rule an
            // exported one lasts until the process ends.
            let ty: lb_type =
                unsafe { descriptor(ptr::with_exposed_provenance(address), "export") }?;
            exports.entry(ty.name.get("an export's name")?.into()).or_default().push(ty);
        }
        let names: Vec<_> = exports.keys().cloned().collect();
        self.catalog.tables.borrow_mut().exports =
            exports.into_iter().map(|(name, parts)| (name, Rc::new(parts))).collect();
        names.iter().try_for_each(|name| lua.find_type(name).map(drop))
    }

    /// The type that the host spells so.
    pub(crate) fn c_type(self: &Rc<Self>, spelling: &str) -> Result<Rc<CType>> {
        if let Some(ty) = self.catalog.known(spelling) {
            return Ok(ty);
        }
        if spelling.contains(' ') {
            return self.c_type(&spelling.replace(' ', ""));
        }
        let nesting = self.catalog.nesting.get();
        if nesting >= MAX_NESTING {
            return Err(malformed(format_args!(
                "a type contains itself, or is over {MAX_NESTING} deep"
            )));
        }
        let ty = with_cell(&self.catalog.nesting, nesting + 1, || match built_in(spelling) {
            Some(ty) => Ok(Some(ty)),
            None if is_composite(spelling) => self.compose(spelling).map(Some),
            None => self.resolve(spelling).map(|_| None),
        })?;
        // Resolving a part may have made this very type meanwhile.
        self.catalog.known(spelling).map(Ok).unwrap_or_else(|| {
            let unknown =
                format!("unknown type '{spelling}'; a class is spelled object<{spelling}>");
            let ty = Rc::new(ty.ok_or_else(|| Error::new(ErrorKind::Unknown, unknown))?);
            self.catalog.tables.borrow_mut().values.insert(spelling.into(), ty.clone());
            Ok(ty)
        })
    }

    pub(super) fn name_type(&self, name: &str, ty: CType) -> Result<()> {
        if self.catalog.known(name).is_some() || built_in(name).is_some() {
            return Err(taken(name));
        }
        self.catalog.tables.borrow_mut().values.insert(name.into(), Rc::new(ty));
        Ok(())
    }

    pub(super) fn known_structure(&self, name: &str) -> Option<Type> {
        self.catalog
            .known(name)
            .filter(|it| matches!(it.form, Form::Struct(_)))
            .map(|it| it.ty.clone())
    }

    fn resolve(self: &Rc<Self>, name: &str) -> Result<Option<TypeDef>> {
        let tables = self.catalog.tables.borrow();
        if let Some(def) = tables.resolved.get(name) {
            return Ok(def.clone());
        }
        let (export, resolvers) = (tables.exports.get(name).cloned(), tables.resolvers.clone());
        drop(tables);
        let found = self.catalog.attempt(name, || match export {
            Some(parts) => self.build_export(name, &parts).map(Some),
            None => resolvers
                .iter()
                .find_map(|(resolve, data)| self.ask((*resolve, data), (), name).transpose())
                .transpose(),
        })?;
        let Some(def) = found else { return Ok(None) };
        let replaced = self.catalog.tables.borrow_mut().resolved.insert(name.into(), def.clone());
        drop(replaced);
        Ok(def)
    }

    /// Joins the exports of one name. Their `data` is never taken over.
    fn build_export(self: &Rc<Self>, name: &str, parts: &[lb_type]) -> Result<Option<TypeDef>> {
        let builder = Builder::new(self);
        let main = parts.iter().find(|it| it.category != LB_EXTENSION);
        let main =
            main.ok_or_else(|| malformed("the extended type is not exported").context(name))?;
        let mut others = parts.iter().filter(|it| !ptr::eq(*it, main));
        others.try_fold(main.build(&builder)?, |def, part| {
            match (def, main.category, part.category) {
                (Some(def), _, LB_EXTENSION) | (Some(def), LB_LIBRARY, LB_LIBRARY) => {
                    part.add_members(def, &builder).map(Some).map_err(|error| error.context(name))
                }
                _ => Err(taken(name)),
            }
        })
    }

    fn ask<Question: 'static, Answer: 'static>(
        &self,
        (resolve, data): (Resolve, &UserData),
        question: Question,
        name: &str,
    ) -> Result<Option<Answer>> {
        let Ok(c_name) = CString::new(name) else { return Ok(None) };
        let request = Rc::new(Request { name: name.into(), question, answer: RefCell::new(None) });
        let handle = self.hold(request.clone());
        let status = data.restricted(|data| resolve(handle, lb_name::new(&c_name), data));
        release(handle);
        outcome(status).map(|()| request.answer.take())
    }

    pub(super) fn ask_for_member(
        &self,
        resolver: (Resolve, &UserData),
        owner: Option<Owner>,
        name: &str,
    ) -> Result<Option<Member>> {
        self.ask(resolver, owner, name)
    }
}

/// Answers a request, once.
fn provide<Question: 'static, Answer: 'static>(
    handle: lb_handle,
    name: &lb_name,
    build: impl FnOnce(&Builder, &Request<Question, Answer>) -> Result<Answer>,
) -> Result<()> {
    let (env, request) =
        lookup::<Request<Question, Answer>>(handle, "a request for such an answer")?;
    let (context, name) = (Context::by_id(env)?, name.get("name")?);
    if name != request.name || request.answer.borrow().is_some() {
        return Err(usage(format_args!(
            "the request is for '{}', and takes one answer",
            request.name
        )));
    }
    request.answer.replace(Some(Builder::run(&context, |builder| build(builder, &request))?));
    Ok(())
}

/// Registers a type in one env. The structs, enums and containers that it uses are defined
/// earlier, exported, or known to a resolver; so is its base.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_define(env: *mut lb_env, r#type: *const lb_type) -> lb_status {
    with_env(env, |context, lua| {
        // SAFETY: `lb_type` starts with `size`, and the Descriptors rule covers `type`.
        let ty = unsafe { descriptor(r#type, "type") }?;
        let name = ty.name.get("name")?;
        if ty.category == LB_EXTENSION {
            crate::objects::class_named(lua, name)?;
        }
        context.catalog.attempt(name, || {
            Builder::run(context, |builder| {
                ty.build(builder)?.map_or(Ok(()), |def| lua.define(def).map(drop))
            })
        })
    })
}

/// Registers a function directly under `Host`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_define_function(
    env: *mut lb_env,
    function: *const lb_function,
) -> lb_status {
    with_env(env, |context, lua| {
        // SAFETY: `lb_function` starts with `size`, and the Descriptors rule covers `function`.
        let function = unsafe { descriptor(function, "function") }?;
        Builder::run(context, |builder| {
            lua.define_function(blaming(&function.name, |_| function.define(builder, None))?)
        })
    })
}

/// Makes a Lua function, to store wherever the host likes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_function_new(
    env: *mut lb_env,
    function: *const lb_function,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    giving(env, result, |context, lua| {
        // SAFETY: `lb_function` starts with `size`, and the Descriptors rule covers `function`.
        let function = unsafe { descriptor(function, "function") }?;
        Builder::run(context, |builder| {
            let def = blaming(&function.name, |_| function.define(builder, None))?;
            lua.create_function_from(&def).map(Value::Function)
        })
    })
}

/// Registers a type for every env that opens later, in any order; lb_open validates it. Libraries
/// and extensions of one name are joined. Unlike any other descriptor it is not copied, so it and
/// all that it points to last for good, and its finalizers never run. Any thread may call this,
/// also before `main`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_export(r#type: *const lb_type) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_type` starts with `size`, and the Descriptors rule covers `type`.
        unsafe { descriptor(r#type, "type") }?.name.get("name")?;
        let mut exports = EXPORTS.lock().unwrap_or_else(PoisonError::into_inner);
        if !exports.contains(&r#type.addr()) {
            exports.push(r#type.expose_provenance());
        }
        Ok(())
    })
}

/// Adds a source of the types that are neither defined nor exported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_add_resolver(
    env: *mut lb_env,
    resolve: lb_resolver,
    data: *mut c_void,
    finalize: lb_finalizer,
) -> lb_status {
    with_env(env, |context, _| {
        let (resolve, data) = (required(resolve, "resolve")?, UserData::new(data, finalize));
        data.accept();
        context.catalog.tables.borrow_mut().resolvers.push((resolve, data));
        Ok(())
    })
}

/// Answers a request for a type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_type(request: lb_handle, r#type: *const lb_type) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_type` starts with `size`, and the Descriptors rule covers `type`.
        let ty = unsafe { descriptor(r#type, "type") }?;
        provide(request, &ty.name, |builder, request: &TypeRequest| {
            builder.context.catalog.attempt(&request.name, || ty.build(builder))
        })
    })
}

/// Answers a request for a member. A struct's field that owns memory must be listed instead,
/// unless its storage has `copy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_property(
    request: lb_handle,
    property: *const lb_property,
) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_property` starts with `size`, and the Descriptors rule covers `property`.
        let property = unsafe { descriptor(property, "property") }?;
        provide(request, &property.name, |builder, request: &MemberRequest| {
            property.member(builder, request.question.as_ref())
        })
    })
}

/// Answers a request for a member, with a function or a delegate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_function(
    request: lb_handle,
    function: *const lb_function,
) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_function` starts with `size`, and the Descriptors rule covers `function`.
        let function = unsafe { descriptor(function, "function") }?;
        provide(request, &function.name, |builder, request: &MemberRequest| {
            function.member(builder, request.question.as_ref())
        })
    })
}

/// Answers a request for a member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_provide_constant(
    request: lb_handle,
    constant: *const lb_constant,
) -> lb_status {
    boundary(|| {
        // SAFETY: `lb_constant` starts with `size`, and the Descriptors rule covers `constant`.
        let constant = unsafe { descriptor(constant, "constant") }?;
        provide(request, &constant.name, |_, _: &MemberRequest| constant.member())
    })
}
