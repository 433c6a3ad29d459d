//! The rules among the members of an `impl` block.
//!
//! Members under `#[cfg]` may never exist together, so their clashes are left to registration.

use super::{distinct, function};
use crate::errors::Errors;
use crate::model::{Block, Function, Role, Target};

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
    let mut has_constructor = false;
    members.extend(block.constants.iter().filter(|it| it.cfgs.is_empty()).map(|it| &it.name));
    for member in block.functions().filter(|it| it.cfgs.is_empty()) {
        match &member.role {
            Role::Plain | Role::Getter | Role::Overridable { .. } => members.push(&member.name),
            Role::Setter => setters.push(&member.name),
            Role::Operator(name) => operators.push(name),
            Role::Constructor if has_constructor => {
                errors.at(&member.sig.ident, "a type has only one constructor");
            }
            Role::Constructor => has_constructor = true,
        }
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
