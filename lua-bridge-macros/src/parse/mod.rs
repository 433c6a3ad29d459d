//! From the user's tokens to the model. A mistake is noted, and parsing goes on.

mod attributes;
mod enumeration;
mod export;
mod function;
mod generics;
mod naming;
mod options;
mod record;
mod table;

pub use attributes::strip_options;
pub use enumeration::enumeration;
pub use export::{block, free_function, trait_block};
pub use record::record;
pub use table::table;

use crate::errors::Errors;

/// Scripts see one type under one name.
fn refuse_generics(generics: &syn::Generics, errors: &mut Errors) {
    if !generics.params.is_empty() {
        errors.at(
            generics,
            "a generic type cannot be exported; wrap it in a type without parameters",
        );
    }
}
