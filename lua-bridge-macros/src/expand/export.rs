//! The output of `#[export]`, apart from the user's own item.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Ident, Type};

use super::callable::{callable, copy};
use super::dispatch::native_name;
use super::function::definition;
use super::{blaming, for_instance, impl_into_lua, lent_class, produced, submit, with_doc};
use crate::adaptation::Copying;
use crate::model::{Block, Constant, FreeFunction, Function, Role, Target, operator_variant};
use crate::types::{has_lifetimes, with_lifetime, without_lifetimes};

pub fn free_function(FreeFunction { function, manual }: &FreeFunction) -> TokenStream {
    let definition = definition(function, function.sig.ident.to_token_stream());
    let name = &function.name;
    let build = quote! {
        #[allow(deprecated)]
        fn __definition() -> ::lua_bridge::FunctionDef {
            #definition
        }
    };
    let variant = if function.overload.is_some() { quote!(Overload) } else { quote!(Function) };
    let export = quote!(#variant(#name, __definition));
    offer(build, manual.as_ref(), quote!(FunctionDef), export)
}

pub fn block(block: &Block) -> TokenStream {
    if block.instances.is_empty() {
        return block_for(block, &block.self_ty);
    }
    block.instances.iter().map(|it| for_instance(it, block_for(block, &it.ty))).collect()
}

fn block_for(block: &Block, ty: &Type) -> TokenStream {
    let self_ty = with_lifetime(ty, "'static");
    let (class, owner) = match has_lifetimes(ty) {
        // Its functions are called with whatever lifetimes were lent.
        true => (lent_class(ty), Some(without_lifetimes(ty))),
        false => (quote!(#ty), None),
    };
    let (id, mut trait_impls) = (quote!(::core::any::TypeId::of::<#class>), None);
    let extension =
        |target| quote!(Extension(::lua_bridge::__private::Target::#target, __definition));
    let (start, export) = match &block.target {
        Target::SelfType => (quote!(extension_of::<#class>()), extension(quote!(Rust(#id)))),
        Target::Named(name) => (quote!(extension(#name)), extension(quote!(Named(#name)))),
        Target::Library(name) => (quote!(library(#name)), quote!(Library(#name, __definition))),
        Target::Trait(name, heap_size) => {
            trait_impls = Some(trait_object(ty));
            let heap_size = heap_size.iter();
            let start = quote! {
                __unsized_class::<Self>(#name) #(.heap_size::<Self>({
                    let __measure: fn(&#ty) -> usize = #heap_size;
                    move |__it| __measure(__it)
                }))*
            };
            (start, quote!(Type(#name, #id, __definition)))
        }
    };
    let doc = with_doc(&block.doc);
    let constants = block.constants.iter().map(constant);
    let functions =
        block.functions().filter_map(|function| member(block, function, owner.as_ref()));
    // Inside an `impl`, the user's types and defaults can go on saying `Self`.
    let refusal = refuse_description(block, &self_ty);
    let build = quote! {
        trait __Exports {
            fn __describe() -> ::lua_bridge::TypeDef;
        }
        impl __Exports for #self_ty {
            #[allow(deprecated)]
            fn __describe() -> ::lua_bridge::TypeDef {
                let __def = ::lua_bridge::TypeDef::#start #doc;
                #(#constants)*
                #(#functions)*
                __def
            }
        }
        fn __definition() -> ::lua_bridge::TypeDef {
            <#self_ty as __Exports>::__describe()
        }
        #trait_impls
        #refusal
    };
    offer(build, block.manual.as_ref(), quote!(TypeDef), export)
}

/// Fails to compile if a function takes `self`, and `ty` only describes another crate's type.
fn refuse_description(block: &Block, ty: &Type) -> Option<TokenStream> {
    let receiver = block.functions().find_map(|it| it.sig.receiver())?;
    let message = "no value of a description exists; take the other crate's type as `this`";
    let ty = quote!(::core::marker::PhantomData<#ty>);
    matches!(block.target, Target::SelfType).then(|| {
        quote_spanned! {blaming(receiver)=>
            const _: () = ::core::assert!(!::lua_bridge::__private::probe!(#ty, IS_DESCRIPTION), #message);
        }
    })
}

/// Makes `ty`, which is a `dyn Trait`, the class that `__definition` describes.
fn trait_object(ty: &Type) -> TokenStream {
    let shape = quote!(::lua_bridge::Shape::Rust(::core::any::TypeId::of::<#ty>()));
    let conversion = impl_into_lua(&quote!(::std::boxed::Box<#ty>), quote!(TRAIT_OBJECT), &shape);
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::Class for #ty {
            fn definition() -> ::lua_bridge::TypeDef {
                __definition()
            }
        }
        #[automatically_derived]
        impl ::lua_bridge::__private::Unsized for #ty {}
        #conversion
    }
}

/// Hands the `__definition` that `build` declares to every `Env`, or to the caller of `manual`.
fn offer(
    build: TokenStream,
    manual: Option<&Ident>,
    def: TokenStream,
    export: TokenStream,
) -> TokenStream {
    let Some(manual) = manual else {
        let submit = submit(export);
        return quote!(const _: () = { #build #submit };);
    };
    quote! {
        /// Describes what `#[export]` found, for explicit registration.
        pub fn #manual() -> ::lua_bridge::#def {
            #build
            __definition()
        }
    }
}

fn constant(Constant { ident, ty, name, doc, cfgs }: &Constant) -> TokenStream {
    // A constant borrows nothing, whatever lifetimes it leaves out.
    let copying = Copying::plan(ty, true).unwrap_or(Copying::Keep);
    let value = produced(copy(&copying, quote_spanned!(blaming(ty)=> Self::#ident)));
    let doc = with_doc(doc);
    quote! {
        #(#cfgs)*
        let __def = __def.constant(::lua_bridge::ConstantDef::new(#name, #value) #doc);
    }
}

/// The path of a function of `owner`, or else of `Self`.
fn associated(owner: Option<&Type>, ident: &Ident) -> TokenStream {
    match owner {
        Some(owner) => quote_spanned!(blaming(ident)=> <#owner>::#ident),
        None => quote_spanned!(blaming(ident)=> Self::#ident),
    }
}

fn member_definition(function: &Function, owner: Option<&Type>) -> TokenStream {
    definition(function, associated(owner, &function.sig.ident))
}

/// The statement that adds a function. A setter has none: it comes with its getter.
fn member(block: &Block, function: &Function, owner: Option<&Type>) -> Option<TokenStream> {
    let definition = member_definition(function, owner);
    let call = match &function.role {
        Role::Plain => quote!(function(#definition)),
        Role::Constructor => quote!(constructor(#definition)),
        Role::Operator(name) => {
            let variant = operator_variant(name);
            quote!(operator(::lua_bridge::Operator::#variant, #definition))
        }
        Role::Overridable { latent } => {
            let latent = latent.then(|| quote!(.latent()));
            let native = callable(function, associated(owner, &native_name(&function.sig.ident)));
            quote!(function(#definition.overridable(#native) #latent))
        }
        Role::Getter => {
            let setters = block.functions().filter_map(|it| setter(function, it, owner));
            quote!(property({
                let __setter = ::core::option::Option::None::<::lua_bridge::FunctionDef>;
                #(#setters)*
                ::lua_bridge::PropertyDef::computed(#definition, __setter)
            }))
        }
        Role::Setter => return None,
    };
    let cfgs = &function.cfgs;
    Some(quote!(#(#cfgs)* let __def = __def.#call;))
}

/// The statement that makes `candidate` the setter of `getter`, if that is what it is.
fn setter(getter: &Function, candidate: &Function, owner: Option<&Type>) -> Option<TokenStream> {
    (matches!(candidate.role, Role::Setter) && candidate.name.value() == getter.name.value()).then(
        || {
            let (cfgs, definition) = (&candidate.cfgs, member_definition(candidate, owner));
            quote!(#(#cfgs)* let __setter = ::core::option::Option::Some(#definition);)
        },
    )
}
