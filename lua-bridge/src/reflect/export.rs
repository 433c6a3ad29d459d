//! Static exports: what the macros collect before `main`.

use std::any::TypeId;
use std::collections::hash_map::Entry;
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
    /// One of several such functions of one name.
    Overload(&'static str, fn() -> FunctionDef),
    /// A type that one of this crate's features exports. It gives way to any other of its name, since
    /// turning a feature on must break no program. It then has the second name.
    Spare([&'static str; 2], fn() -> TypeId, fn() -> TypeDef),
    /// A type of the user's, and the other crate's type that it describes.
    Mirror(fn() -> TypeId, fn() -> TypeId),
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
    pub overloads: FxHashMap<&'static str, Vec<fn() -> FunctionDef>>,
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
                    if let Some((other, _)) = all.by_type.insert(id(), (name, build)) {
                        all.duplicates.push(other);
                    }
                    name
                }
                Export::Overload(name, build) => {
                    all.overloads.entry(name).or_default().push(build);
                    if all.overloads[name].len() > 1 {
                        continue;
                    }
                    name
                }
                Export::Library(name, _) | Export::Function(name, _) => name,
                Export::Spare(..) | Export::Mirror(..) => continue,
            };
            if all.by_name.insert(name, export).is_some() {
                all.duplicates.push(name);
            }
        }
        // These depend on all the others.
        for export in inventory::iter::<Export> {
            match *export {
                Export::Spare([usual, other], id, build) => {
                    let name = if all.by_name.contains_key(usual) { other } else { usual };
                    if let Entry::Vacant(entry) = all.by_type.entry(id()) {
                        entry.insert((name, build));
                        all.by_name.entry(name).or_insert(export);
                    }
                }
                Export::Mirror(mirror, real) => {
                    let blocks = all.extensions_by_type.remove(&mirror()).unwrap_or_default();
                    all.extensions_by_type.entry(real()).or_default().extend(blocks);
                }
                _ => {}
            }
        }
        all
    });
    &EXPORTS
}
