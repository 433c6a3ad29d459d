//! From Rust's names to those that scripts see.

use heck::{ToLowerCamelCase, ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use syn::ext::IdentExt;
use syn::{Ident, LitStr};

use super::options::Options;

/// A way to spell names.
#[derive(Clone, Copy)]
pub struct Case(fn(&str) -> String);

const CASES: &[(&str, Case)] = &[
    ("PascalCase", Case(str::to_upper_camel_case)),
    ("camelCase", Case(str::to_lower_camel_case)),
    ("snake_case", Case(str::to_snake_case)),
    ("SCREAMING_SNAKE_CASE", Case(str::to_shouty_snake_case)),
    ("lowercase", Case(str::to_lowercase)),
    ("UPPERCASE", Case(str::to_uppercase)),
];

impl Case {
    pub const UNCHANGED: Self = Self(str::to_owned);

    /// Reads `rename_all`.
    pub fn of(options: &mut Options) -> Self {
        let Some(name) = options.string("rename_all") else { return Self::UNCHANGED };
        let found = CASES.iter().find(|case| case.0 == name.value()).map(|case| case.1);
        found.unwrap_or_else(|| {
            let known: Vec<_> = CASES.iter().map(|case| case.0).collect();
            options.errors.at(name, format!("unknown case; expected one of {}", known.join(", ")));
            Self::UNCHANGED
        })
    }

    pub fn spell(self, ident: &Ident) -> LitStr {
        self.spell_without("", ident)
    }

    /// Drops `prefix` first, if the name has it.
    pub fn spell_without(self, prefix: &str, ident: &Ident) -> LitStr {
        let name = ident.unraw().to_string();
        LitStr::new(&self.0(name.strip_prefix(prefix).unwrap_or(&name)), ident.span())
    }

    /// Reads `name`, which outranks the identifier.
    pub fn name(self, ident: &Ident, options: &mut Options) -> LitStr {
        options.string("name").unwrap_or_else(|| self.spell(ident))
    }
}
