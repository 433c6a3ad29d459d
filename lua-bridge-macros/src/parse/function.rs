//! An exported function and its parameters.

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, ImplItemFn, LitStr, Pat, PatType, Receiver, Signature, Type};

use super::attributes::{cfgs, doc};
use super::naming::Case;
use super::options::Options;
use crate::errors::Errors;
use crate::model::{Function, Param, Passing, Role};
use crate::types::{
    has_lifetimes, is_mutable_reference, is_named, is_string, last_segment, optional_reference,
    reference, referent, replace_self, wrapped,
};

/// Gives nothing for a function that is skipped.
pub fn member_function(
    item: &ImplItemFn,
    self_ty: &Type,
    case: Case,
    errors: &mut Errors,
) -> Option<Function> {
    let mut options = Options::of(&item.attrs, errors);
    if options.sole_flag("skip") {
        return None;
    }
    let name = options.string("name");
    let (role, overload) = (role(&mut options), options.flag("overload"));
    options.finish("a function");
    let prefix = if matches!(role, Role::Setter) { "set_" } else { "" };
    let name = name.unwrap_or_else(|| case.spell_without(prefix, &item.sig.ident));
    let mut function =
        Function { overload, ..function(&item.attrs, &item.sig, name, role, errors) };
    function.returns_receiver = returns_receiver(&function, self_ty);
    if has_lifetimes(self_ty) {
        for param in function.params.iter_mut().filter(|it| !it.is_out()) {
            replace_self(&mut param.ty, self_ty);
            param.passing = passing(&param.ty);
        }
    }
    Some(function)
}

fn returns_receiver(function: &Function, self_ty: &Type) -> bool {
    let (Some(this), Some(result)) = (function.params.first(), function.result()) else {
        return false;
    };
    let target = |ty| {
        let mut target = referent(ty).clone();
        replace_self(&mut target, self_ty);
        // The same type may be spelled with a path, or without.
        let name = last_segment(&target).filter(|_| is_mutable_reference(ty));
        name.map(|it| it.to_token_stream().to_string())
    };
    let returned = std::iter::successors(Some(result), |ty| wrapped(ty)).last().and_then(target);
    this.is_self && returned.is_some() && returned == target(&this.ty)
}

fn role(options: &mut Options) -> Role {
    let mut roles = Vec::new();
    for (key, role) in
        [("constructor", Role::Constructor), ("getter", Role::Getter), ("setter", Role::Setter)]
    {
        roles.extend(options.flag(key).map(|flag| (key, flag.to_token_stream(), role)));
    }
    if let Some(name) = options.string("operator") {
        roles.push(("operator", name.to_token_stream(), Role::Operator(name)));
    }
    match (options.flag("overridable"), options.flag("latent")) {
        (Some(flag), latent) => {
            let role = Role::Overridable { latent: latent.is_some() };
            roles.push(("overridable", flag.to_token_stream(), role));
        }
        (None, Some(latent)) => options.errors.at(latent, "`latent` needs `overridable`"),
        (None, None) => {}
    }
    let mut roles = roles.into_iter();
    let Some((first, _, role)) = roles.next() else { return Role::Plain };
    for (key, tokens, _) in roles {
        options.errors.at(tokens, format!("`{key}` cannot be combined with `{first}`"));
    }
    role
}

pub fn function(
    attrs: &[Attribute],
    sig: &Signature,
    name: LitStr,
    role: Role,
    errors: &mut Errors,
) -> Function {
    let mut params: Vec<Param> = Vec::new();
    for input in &sig.inputs {
        let is_first = params.iter().all(|param| param.passing == Passing::Token);
        params.push(match input {
            FnArg::Receiver(input) => receiver(input, errors),
            FnArg::Typed(input) => param(input, is_first, errors),
        });
    }
    Function {
        sig: sig.clone(),
        name,
        doc: doc(attrs),
        cfgs: cfgs(attrs),
        role,
        overload: None,
        returns_receiver: false,
        params,
    }
}

fn receiver(input: &Receiver, errors: &mut Errors) -> Param {
    Options::of(&input.attrs, errors).finish("`self`");
    Param {
        name: LitStr::new("self", input.self_token.span),
        ty: (*input.ty).clone(),
        passing: passing(&input.ty),
        is_self: true,
        default: None,
    }
}

fn param(input: &PatType, is_first: bool, errors: &mut Errors) -> Param {
    for cfg in cfgs(&input.attrs) {
        errors.at(cfg, "a parameter cannot be conditional; put `#[cfg]` on the function");
    }
    let name = match &*input.pat {
        Pat::Ident(pat) => Case::UNCHANGED.spell_without("_", &pat.ident),
        pat => LitStr::new("", pat.span()),
    };
    let (ty, passing) = ((*input.ty).clone(), passing(&input.ty));
    let is_self = is_first && passing != Passing::Token && name.value() == "this";
    let mut param = Param { name, ty, passing, is_self, default: None };
    let mut options = Options::of(&input.attrs, errors);
    if is_self || passing == Passing::Token {
        options.finish(if is_self { "`this`" } else { "`&mut Lua`" });
        return param;
    }
    param.name = options.string("name").unwrap_or(param.name);
    param.default = options.expr("default");
    match (options.flag("out"), options.flag("inout")) {
        (Some(_), Some(inout)) => options.errors.at(inout, "`inout` cannot be combined with `out`"),
        (Some(_), None) => param.passing = Passing::Out,
        (None, Some(_)) => param.passing = Passing::InOut,
        (None, None) => {}
    }
    options.finish("a parameter");
    param
}

fn passing(ty: &Type) -> Passing {
    match optional_reference(ty) {
        _ if reference(ty).is_some_and(|it| is_named(&it.elem, "Lua")) => Passing::Token,
        Some(reference) if is_string(reference) => Passing::Text,
        Some(reference) if has_lifetimes(&reference.elem) => Passing::Lent,
        Some(_) => Passing::Borrowed,
        None => Passing::Owned,
    }
}
