//! Builds a type when it is first named: from its spelling, a static export or a resolver.
//!
//! Both the bridge and a C value can be the first to name a type. A restricted callback has no
//! token to ask the bridge with, so the loader keeps each definition until the bridge asks for it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ptr;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use lua_bridge::{Error, ErrorKind, Lua, Result, TypeDef};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::resolver::{Resolve, call_resolver};
use super::spelling::{MAX_NESTING, duplicate_name, is_composite, parse_composite, parse_simple};
use super::types::{LB_EXTENSION, LB_LIBRARY, lb_type};
use crate::c_type::CType;
use crate::callback::{UserData, with_cell};
use crate::context::Context;
use crate::input::{descriptor, malformed};

/// The addresses of the static exports.
static EXPORTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Registers a type for every env that opens later.
///
/// # Safety
/// `ty` is a descriptor that lasts until the process ends, as does all that it points to.
pub(super) unsafe fn add_export(ty: *const lb_type) {
    let mut exports = EXPORTS.lock().unwrap_or_else(PoisonError::into_inner);
    if !exports.contains(&ty.addr()) {
        exports.push(ty.expose_provenance());
    }
}

/// The static exports, by name.
fn read_exports() -> Result<BTreeMap<String, Vec<lb_type>>> {
    let mut exports = BTreeMap::<String, Vec<lb_type>>::new();
    for address in EXPORTS.lock().unwrap_or_else(PoisonError::into_inner).clone() {
        // SAFETY: `lb_type` starts with `size`, and only `add_export` adds an address, whose
        // contract makes it a descriptor that lasts until the process ends.
        let ty: lb_type = unsafe { descriptor(ptr::with_exposed_provenance(address), "export") }?;
        exports.entry(ty.name.get("an export's name")?.into()).or_default().push(ty);
    }
    Ok(exports)
}

/// Joins the exports of one name. Their `data` is never taken over.
fn build_export(context: &Rc<Context>, name: &str, parts: &[lb_type]) -> Result<Option<TypeDef>> {
    let builder = Builder::new(context);
    let main = parts.iter().find(|it| it.category != LB_EXTENSION);
    let main = main.ok_or_else(|| malformed("the extended type is not exported").context(name))?;
    let mut others = parts.iter().filter(|it| !ptr::eq(*it, main));
    others.try_fold(main.build(&builder)?, |def, part| match (def, main.category, part.category) {
        (Some(def), _, LB_EXTENSION) | (Some(def), LB_LIBRARY, LB_LIBRARY) => {
            part.add_members(def, &builder).map(Some).map_err(|error| error.context(name))
        }
        _ => Err(duplicate_name(name)),
    })
}

pub(super) struct Loader {
    exports: BTreeMap<String, Vec<lb_type>>,
    /// What exports and resolvers have given.
    definitions: RefCell<FxHashMap<String, Option<TypeDef>>>,
    resolvers: RefCell<Vec<(Resolve, Rc<UserData>)>>,
    /// How many types are being built, each inside the last.
    nesting: Cell<usize>,
}

/// Gives a new env its loader, and defines the static exports in it.
pub(crate) fn install_loader(context: &Rc<Context>, lua: &mut Lua) -> Result<()> {
    let loader = Rc::new(Loader {
        exports: read_exports()?,
        definitions: RefCell::default(),
        resolvers: RefCell::default(),
        nesting: Cell::new(0),
    });
    lua.set_data(loader.clone());
    let for_c = loader.clone();
    context
        .type_loader
        .replace(Some(Rc::new(move |context, spelling| for_c.load(context, spelling))));
    let (for_bridge, context) = (loader.clone(), context.clone());
    lua.add_type_resolver(move |name| for_bridge.definition(&context, name));
    loader.exports.keys().try_for_each(|name| lua.find_type(name).map(drop))
}

impl Loader {
    pub fn add_resolver(&self, resolve: Resolve, data: Rc<UserData>) {
        self.resolvers.borrow_mut().push((resolve, data));
    }

    /// Builds a type that is not in the env's table, and adds it.
    fn load(&self, context: &Rc<Context>, spelling: &str) -> Result<Rc<CType>> {
        if spelling.contains(' ') {
            return context.c_type(&spelling.replace(' ', ""));
        }
        let nesting = self.nesting.get();
        if nesting >= MAX_NESTING {
            return Err(malformed(format_args!(
                "a type contains itself, or is over {MAX_NESTING} deep"
            )));
        }
        let ty = with_cell(&self.nesting, nesting + 1, || match parse_simple(spelling) {
            Some(ty) => Ok(Some(ty)),
            None if is_composite(spelling) => parse_composite(context, spelling).map(Some),
            None => self.definition(context, spelling).map(|_| None),
        })?;
        // A definition adds its type to the table. So may one of a composite's parts.
        context.types.get(spelling).map(Ok).unwrap_or_else(|| {
            let unknown =
                format!("unknown type '{spelling}'; a class is spelled object<{spelling}>");
            let ty = ty.ok_or_else(|| Error::new(ErrorKind::Unknown, unknown))?;
            Ok(context.types.insert(spelling, ty))
        })
    }

    /// Builds a name's definition from the exports, or else asks the resolvers, at most once.
    fn definition(&self, context: &Rc<Context>, name: &str) -> Result<Option<TypeDef>> {
        if let Some(def) = self.definitions.borrow().get(name) {
            return Ok(def.clone());
        }
        let resolvers = self.resolvers.borrow().clone();
        let found = context.types.roll_back_on_error(name, || match self.exports.get(name) {
            Some(parts) => build_export(context, name, parts).map(Some),
            None => resolvers
                .iter()
                .find_map(|(resolve, data)| {
                    call_resolver(context, (*resolve, data), (), name).transpose()
                })
                .transpose(),
        })?;
        let Some(def) = found else { return Ok(None) };
        let replaced = self.definitions.borrow_mut().insert(name.into(), def.clone());
        drop(replaced);
        Ok(def)
    }
}
