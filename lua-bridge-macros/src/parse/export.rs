//! The input of `#[export]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parse;
use syn::{
    ImplItem, ImplItemConst, ItemFn, ItemImpl, ItemTrait, Signature, TraitItem, TraitItemFn, Type,
    TypeParamBound, WherePredicate, parse_quote,
};

use super::attributes::{cfgs, doc};
use super::function::{function, member_function};
use super::generics::{has_types, instance};
use super::naming::Case;
use super::options::Options;

use crate::errors::Errors;
use crate::model::{Block, Constant, FreeFunction, Instance, Role, Target};
use crate::types::{is_named, last_segment};

pub fn free_function(arguments: TokenStream, item: &ItemFn, errors: &mut Errors) -> FreeFunction {
    let mut options = Options::with_arguments(arguments, &item.attrs, errors);
    let name = Case::of(&mut options).name(&item.sig.ident, &mut options);
    let (manual, overload) = (options.ident("manual"), options.flag("overload"));
    options.finish("a function outside an `impl` block");
    let mut function = function(&item.attrs, &item.sig, name, Role::Plain, errors);
    function.overload = overload;
    // With no type to belong to, `this` is a name like any other.
    function.params.iter_mut().for_each(|param| param.is_self = false);
    FreeFunction { function, manual }
}

pub fn block(arguments: TokenStream, item: &ItemImpl, errors: &mut Errors) -> Block {
    if let Some((_, path, _)) = &item.trait_ {
        errors.at(
            path,
            "a trait's `impl` cannot be exported; export the trait, or a function that calls it",
        );
    }
    let mut options = Options::with_arguments(arguments, &item.attrs, errors);
    let target = target(&item.self_ty, &mut options);
    members(item, target, options)
}

/// A trait, as if its functions were in an `impl dyn Trait`.
pub fn trait_block(arguments: TokenStream, item: &ItemTrait, errors: &mut Errors) -> Block {
    let ItemTrait { attrs, ident, generics, .. } = item;
    if !generics.params.is_empty() {
        errors.at(generics, "a generic trait cannot be exported");
    }
    let functions = item.items.iter().filter_map(|member| match member {
        TraitItem::Fn(TraitItemFn { attrs, sig, .. })
            if needs_size(sig) && attrs.iter().all(|it| !it.path().is_ident("lua")) =>
        {
            None
        }
        TraitItem::Fn(TraitItemFn { attrs, sig, .. }) => Some(quote!(#(#attrs)* #sig {})),
        TraitItem::Macro(call) => Some(quote!(#call)),
        _ => None,
    });
    let mut options = Options::with_arguments(arguments, attrs, errors);
    let name = Case::UNCHANGED.name(ident, &mut options);
    let target = Target::Trait(name, options.expr("heap_size").map(Box::new));
    members(&parse_quote!(#(#attrs)* impl dyn #ident { #(#functions)* }), target, options)
}

/// Whether a trait's function says `where Self: Sized`, so that no trait object has it.
fn needs_size(sig: &Signature) -> bool {
    let is_sized =
        |bound: &_| matches!(bound, TypeParamBound::Trait(it) if it.path.is_ident("Sized"));
    sig.generics.where_clause.iter().flat_map(|clause| &clause.predicates).any(|predicate| {
        matches!(predicate, WherePredicate::Type(it) if is_named(&it.bounded_ty, "Self") && it.bounds.iter().any(is_sized))
    })
}

fn instances(item: &ItemImpl, target: &Target, options: &mut Options) -> Vec<Instance> {
    if !has_types(&item.generics) {
        return Vec::new();
    }
    let given = options.list_of("instances", "(Type<..>, ..)", Type::parse).unwrap_or_default();
    if given.is_empty() || !matches!(target, Target::SelfType) {
        let message = "a generic `impl` is exported for the types in `#[export(instances(..))]`";
        options.errors.at(&item.generics, message);
    }
    given
        .into_iter()
        .map(|ty| instance(&item.generics, &item.self_ty, ty, options.errors))
        .collect()
}

fn members(item: &ItemImpl, target: Target, mut options: Options) -> Block {
    let instances = instances(item, &target, &mut options);
    // One function cannot return several definitions, and a trait has its `Class::definition`.
    let has_one_definition = instances.is_empty() && !matches!(target, Target::Trait(..));
    let mut block = Block {
        self_ty: (*item.self_ty).clone(),
        instances,
        target,
        doc: doc(&item.attrs),
        manual: has_one_definition.then(|| options.ident("manual")).flatten(),
        functions: Vec::new(),
        constants: Vec::new(),
    };
    let case = Case::of(&mut options);
    let errors = options.finish(match block.target {
        Target::Library(_) => "a library",
        Target::Trait(..) => "a trait",
        _ => "an `impl` block",
    });
    for (index, member) in item.items.iter().enumerate() {
        match member {
            ImplItem::Fn(item) => {
                let function = member_function(item, &block.self_ty, case, errors);
                block.functions.extend(function.map(|it| (index, it)));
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
