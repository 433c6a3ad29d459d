//! The input of `#[export]`.

use proc_macro2::TokenStream;
use syn::{ImplItem, ImplItemConst, ItemFn, ItemImpl, Type};

use super::attributes::{cfgs, doc};
use super::function::{function, member_function};
use super::naming::Case;
use super::options::Options;
use super::refuse_generics;
use crate::errors::Errors;
use crate::model::{Block, Constant, FreeFunction, Role, Target};
use crate::types::last_segment;

pub fn free_function(arguments: TokenStream, item: &ItemFn, errors: &mut Errors) -> FreeFunction {
    let mut options = Options::with_arguments(arguments, &item.attrs, errors);
    let name = Case::of(&mut options).name(&item.sig.ident, &mut options);
    let manual = options.ident("manual");
    options.finish("a function outside an `impl` block");
    let mut function = function(&item.attrs, &item.sig, name, Role::Plain, errors);
    // With no type to belong to, `this` is a name like any other.
    function.params.iter_mut().for_each(|param| param.is_self = false);
    FreeFunction { function, manual }
}

pub fn block(arguments: TokenStream, item: &ItemImpl, errors: &mut Errors) -> Block {
    refuse_generics(&item.generics, errors);
    if let Some((_, path, _)) = &item.trait_ {
        errors.at(path, "a trait's `impl` cannot be exported; export a function that calls it");
    }
    let mut options = Options::with_arguments(arguments, &item.attrs, errors);
    let mut block = Block {
        self_ty: (*item.self_ty).clone(),
        target: target(&item.self_ty, &mut options),
        doc: doc(&item.attrs),
        manual: options.ident("manual"),
        functions: Vec::new(),
        constants: Vec::new(),
    };
    let case = Case::of(&mut options);
    let is_library = matches!(block.target, Target::Library(_));
    options.finish(if is_library { "a library" } else { "an `impl` block" });
    for (index, member) in item.items.iter().enumerate() {
        match member {
            ImplItem::Fn(item) => {
                block.functions.extend(member_function(item, case, errors).map(|it| (index, it)));
            }
            ImplItem::Const(item) => block.constants.extend(constant(item, case, errors)),
            ImplItem::Macro(item) => {
                let mut options = Options::of(&item.attrs, errors);
                if !options.sole_flag("skip") {
                    let message =
                        "`#[export]` cannot see what a macro generates; add `#[lua(skip)]`";
                    options.errors.at(&item.mac.path, message);
                }
                options.finish("a macro call");
            }
            _ => {}
        }
    }
    block
}

fn target(self_ty: &Type, options: &mut Options) -> Target {
    let Some(library) = options.flag("library") else {
        return options.string("extend").map_or(Target::SelfType, Target::Named);
    };
    let own_name = || Some(Case::UNCHANGED.spell(&last_segment(self_ty)?.ident));
    options.string("name").or_else(own_name).map(Target::Library).unwrap_or_else(|| {
        options.errors.at(library, "this library needs `name = \"..\"`");
        Target::SelfType
    })
}

fn constant(item: &ImplItemConst, case: Case, errors: &mut Errors) -> Option<Constant> {
    let mut options = Options::of(&item.attrs, errors);
    if options.sole_flag("skip") {
        return None;
    }
    let name = case.name(&item.ident, &mut options);
    options.finish("a constant");
    let (ident, ty) = (item.ident.clone(), item.ty.clone());
    Some(Constant { ident, ty, name, doc: doc(&item.attrs), cfgs: cfgs(&item.attrs) })
}
