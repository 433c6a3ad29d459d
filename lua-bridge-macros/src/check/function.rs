//! The rules for one exported function.

use quote::ToTokens;
use syn::{GenericParam, Signature, Type};

use super::distinct;
use crate::adaptation::Adaptation;
use crate::errors::Errors;
use crate::model::{Function, OPERATORS, Param, Passing, Role, operator_variant};
use crate::types::{self, bare, inside, is_mutable_reference, is_named, optional_reference};

/// The most parameters that `HostFn` is implemented for.
const MAX_PARAMS: usize = 16;

pub fn function(function: &Function, errors: &mut Errors) {
    signature(&function.sig, errors);
    let is_token = |param: &&Param| param.passing == Passing::Token;
    for second in function.params.iter().filter(is_token).skip(1) {
        errors.at(&second.ty, "a function takes `&mut Lua` only once");
    }
    let has_token = function.params.iter().any(|param| is_token(&param));
    for each in &function.params {
        param(each, has_token, errors);
    }
    if let Some(excess) = function.positional().nth(MAX_PARAMS) {
        errors
            .at(&excess.name, format!("an exported function has at most {MAX_PARAMS} parameters"));
    }
    let count = function.positional().count();
    for early in function.positional().take(count.saturating_sub(1)) {
        if inside(&early.ty, "Variadic").is_some() {
            errors.at(&early.ty, "`Variadic` takes all remaining arguments, so it must come last");
        }
    }
    distinct("parameter", function.arguments().map(|param| &param.name), errors);
    if let Err(borrowed) = Adaptation::of(function) {
        errors.at(borrowed, "this result borrows, and cannot be copied; return an owned value");
    }
    role(function, errors);
    asynchronous(function, errors);
    match (&function.overload, &function.role) {
        (None, _) | (_, Role::Plain | Role::Constructor) => {}
        (Some(flag), Role::Operator(_)) => {
            errors.at(flag, "an operator needs no `overload`: just declare it again")
        }
        (Some(flag), _) => errors.at(flag, "only a plain function or a constructor has overloads"),
    }
}

fn asynchronous(function: &Function, errors: &mut Errors) {
    let Some(token) = function.sig.asyncness else { return };
    if !cfg!(feature = "async") {
        errors.at(token, "exporting an `async fn` needs the `async` feature of `lua-bridge`");
    }
    if !matches!(function.role, Role::Plain) {
        errors.at(token, "only a plain function or method can be `async`");
    }
    for param in &function.params {
        let advice = match param.passing {
            Passing::Owned if !types::borrows(&param.ty) => continue,
            Passing::Text | Passing::Borrowed => continue,
            Passing::Token => "use the token in a plain `fn` that returns a future",
            Passing::Out | Passing::InOut => "return the value",
            Passing::Lent | Passing::Owned => "take an owned value",
        };
        errors.at(
            &param.ty,
            format!("an `async fn` outlives its call, so it cannot borrow this; {advice}"),
        );
    }
}

fn signature(sig: &Signature, errors: &mut Errors) {
    if let Some(token) = sig.unsafety {
        errors.at(token, "an `unsafe fn` cannot be exported, since any script could call it");
    }
    for generic in &sig.generics.params {
        if !matches!(generic, GenericParam::Lifetime(_)) {
            errors.at(generic, "a generic function cannot be exported");
        }
    }
}

fn param(param: &Param, has_token: bool, errors: &mut Errors) {
    let ty = &param.ty;
    if let Some(opaque) = types::find(ty, |ty| matches!(ty, Type::ImplTrait(_))) {
        errors.at(opaque, "a generic function cannot be exported");
    }
    match (param.passing, optional_reference(ty).map(|reference| bare(&reference.elem))) {
        (Passing::Token, _) if !is_mutable_reference(ty) => {
            errors.at(ty, "take the token as `&mut Lua`");
        }
        (Passing::Out | Passing::InOut, _) if !is_mutable_reference(ty) => {
            errors.at(ty, "an `out` or `inout` parameter must be a `&mut T`");
        }
        (Passing::Borrowed, Some(Type::Slice(_))) => {
            errors.at(ty, "a slice cannot be borrowed from Lua; take a `Vec`");
        }

        (Passing::Lent, _) if has_token => {
            errors.at(ty, "a script could reach this value through `&mut Lua` while it is borrowed")
        }
        (Passing::Borrowed, Some(target)) if has_token && !types::may_be_os_string(target) => {
            let target = target.to_token_stream();
            let name = if param.is_self { "this: " } else { "" };
            let message = format!(
                "a script could reach this value through `&mut Lua` while it is borrowed; \
                 take `{name}Obj<{target}>`, or a struct by value"
            );
            errors.at(ty, message);
        }
        _ => {}
    }
    match &param.default {
        Some(default) if param.passing == Passing::Out => {
            errors.at(default, "an `out` parameter takes no value, so it has no default");
        }
        Some(default) if param.name.value().is_empty() => {
            errors.at(default, "a parameter with a default needs a name");
        }
        _ => {}
    }
}

fn role(function: &Function, errors: &mut Errors) {
    let is_accessor = |count| {
        function.is_method()
            && function.arguments().count() == count
            && function.arguments().all(|param| !param.is_out())
    };
    let mistake = match &function.role {
        Role::Constructor if function.is_method() => "a constructor cannot take `self` or `this`",
        Role::Getter if !is_accessor(0) || function.result().is_none() => {
            "a getter takes only `self` or `this`, and returns the value"
        }
        Role::Setter if !is_accessor(1) => "a setter takes `self` or `this`, and the value",
        Role::Operator(name) if operator_variant(name).is_none() => {
            let known: Vec<_> = OPERATORS.iter().map(|operator| operator.0).collect();
            return errors
                .at(name, format!("unknown operator; expected one of {}", known.join(", ")));
        }
        Role::Overridable { latent } => return overridable(function, *latent, errors),
        _ => return,
    };
    errors.at(&function.sig.ident, mistake);
}

fn overridable(function: &Function, latent: bool, errors: &mut Errors) {
    let has_prefix = matches!(&function.params[..], [this, token, ..]
        if this.is_self && is_named(&this.ty, "Obj") && token.passing == Passing::Token);
    let result = function.result().filter(|ty| is_named(ty, "Result"));
    let Some(result) = result.filter(|_| has_prefix) else {
        let message = "an overridable function has the shape \
                       `fn(this: Obj<Self>, lua: &mut Lua, ..) -> Result<R>`";
        return errors.at(&function.sig.ident, message);
    };
    if types::borrows(result) {
        errors.at(result, "an override's result is converted from Lua, so it cannot borrow");
    }
    if !latent {
        return;
    }
    let reason = "a latent override may finish after the call, so it has no";
    if let Some(value) = inside(result, "Result").filter(|ty| types::tuple_length(ty) != Some(0)) {
        errors.at(value, format!("{reason} result"));
    }
    for out in function.params.iter().filter(|param| param.is_out()) {
        errors.at(&out.name, format!("{reason} `out` or `inout` parameter"));
    }
}
