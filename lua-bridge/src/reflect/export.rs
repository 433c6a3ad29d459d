//! Static exports: what the macros collect before `main`.

use std::any::TypeId;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::function::FunctionDef;
use super::type_def::TypeDef;

/// One item that a macro exported. Its descriptor is built when an `Env` first needs it.
#[derive(Debug)]
pub enum Export {
    /// A derived class, struct or enum.
    Type(&'static str, fn() -> TypeId, fn() -> TypeDef),
    /// A library.
    Library(&'static str, fn() -> TypeDef),
    /// An `#[export] impl` block.
    Extension(Target, fn() -> TypeDef),
    /// A function directly under `Host`.
    Function(&'static str, fn() -> FunctionDef),
}

/// The type that an `#[export] impl` block extends.
#[derive(Debug)]
pub enum Target {
    /// The one that describes a Rust type.
    Rust(fn() -> TypeId),
    /// The one of this name.
    Named(&'static str),
}

inventory::collect!(Export);

type Build = fn() -> TypeDef;

/// All exports of the program.
#[derive(Default)]
pub(crate) struct Exports {
    pub by_name: FxHashMap<&'static str, &'static Export>,
    pub by_type: FxHashMap<TypeId, (&'static str, Build)>,
    pub extensions_by_name: FxHashMap<&'static str, Vec<Build>>,
    pub extensions_by_type: FxHashMap<TypeId, Vec<Build>>,
    /// The names that two exports claim.
    pub duplicates: Vec<&'static str>,
}

pub(crate) fn exports() -> &'static Exports {
    static EXPORTS: LazyLock<Exports> = LazyLock::new(|| {
        let mut all = Exports::default();
        for export in inventory::iter::<Export> {
            let name = match *export {
                Export::Extension(Target::Rust(id), build) => {
                    all.extensions_by_type.entry(id()).or_default().push(build);
                    continue;
                }
                Export::Extension(Target::Named(name), build) => {
                    all.extensions_by_name.entry(name).or_default().push(build);
                    continue;
                }
                Export::Type(name, id, build) => {
                    all.by_type.insert(id(), (name, build));
                    name
                }
                Export::Library(name, _) | Export::Function(name, _) => name,
            };
            if all.by_name.insert(name, export).is_some() {
                all.duplicates.push(name);
            }
        }
        all
    });
    &EXPORTS
}
