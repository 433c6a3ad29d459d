//! The rules among the members of an `impl` block.
//!
//! Members under `#[cfg]` may never exist together, so their clashes are left to registration.

use std::collections::HashSet;

use super::{distinct, function};
use crate::errors::Errors;
use crate::model::{Block, Function, Role, Target, UNARY};

pub fn block(block: &Block, errors: &mut Errors) {
    for member in block.functions() {
        if matches!(block.target, Target::Library(_)) && needs_values(member) {
            let message = "a library has only plain functions and constants: it has no values";
            errors.at(&member.sig.ident, message);
        } else {
            function(member, errors);
        }
        if matches!(member.role, Role::Setter) && !has_getter(block, member) {
            let name = member.name.value();
            errors.at(&member.name, format!("the setter of `{name}` needs a getter in this block"));
        }
    }

    let (mut members, mut setters, mut operators) = (Vec::new(), Vec::new(), Vec::new());
    let mut constructors: Vec<&Function> = Vec::new();
    let mut overloaded = HashSet::new();
    members.extend(block.constants.iter().filter(|it| it.cfgs.is_empty()).map(|it| &it.name));
    for member in block.functions().filter(|it| it.cfgs.is_empty()) {
        match &member.role {
            // The overloads of one name count as one member.
            Role::Plain if member.overload.is_some() && !overloaded.insert(member.name.value()) => {
            }
            Role::Plain | Role::Getter | Role::Overridable { .. } => members.push(&member.name),
            Role::Setter => setters.push(&member.name),
            Role::Operator(name) if UNARY.contains(&&*name.value()) => operators.push(name),
            Role::Operator(_) => {}
            Role::Constructor => constructors.push(member),
        }
    }
    if let [_, second, ..] = constructors[..]
        && constructors.iter().any(|it| it.overload.is_none())
    {
        errors.at(&second.sig.ident, "a type has only one constructor, unless each has `overload`");
    }
    distinct("member", members, errors);
    distinct("setter", setters, errors);
    distinct("operator", operators, errors);
}

fn needs_values(function: &Function) -> bool {
    function.is_method() || !matches!(function.role, Role::Plain)
}

fn has_getter(block: &Block, setter: &Function) -> bool {
    (block.functions())
        .any(|it| matches!(it.role, Role::Getter) && it.name.value() == setter.name.value())
}
