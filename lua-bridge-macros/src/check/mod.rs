//! The rules that a model must meet. `expand` relies on them.

mod block;
mod derive;
mod function;
mod table;

pub use block::block;
pub use derive::{enumeration, record};
pub use function::function;
pub use table::table;

use std::collections::HashSet;

use syn::LitStr;

use crate::errors::Errors;

/// Blames each name that repeats an earlier one.
fn distinct<'a>(what: &str, names: impl IntoIterator<Item = &'a LitStr>, errors: &mut Errors) {
    let mut seen = HashSet::new();
    for name in names {
        let text = name.value();
        if !text.is_empty() && !seen.insert(text.clone()) {
            errors.at(name, format!("duplicate {what} `{text}`"));
        }
    }
}
