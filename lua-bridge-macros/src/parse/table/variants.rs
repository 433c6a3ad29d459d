//! The options and variants of an enum that derives `FromLua` or `IntoLua`.

use syn::ext::IdentExt;
use syn::{DataEnum, Fields, LitStr, Variant};

use super::{named_fields, unnamed_fields};
use crate::errors::Errors;
use crate::model::{TableForm, TableVariant, Tagging, VariantContent};
use crate::parse::attributes::doc;
use crate::parse::naming::Case;
use crate::parse::options::Options;

type Spell = fn(&str) -> String;

/// serde's rules for variants. Unlike [`Case`], they start a word at every capital letter.
const SPELLINGS: &[(&str, Spell)] = &[
    ("PascalCase", str::to_owned),
    ("camelCase", |name| {
        let mut rest = name.chars();
        rest.next().map(|first| first.to_ascii_lowercase()).into_iter().chain(rest).collect()
    }),
    ("snake_case", snake_case),
    ("SCREAMING_SNAKE_CASE", |name| snake_case(name).to_ascii_uppercase()),
    ("kebab-case", |name| snake_case(name).replace('_', "-")),
    ("SCREAMING-KEBAB-CASE", |name| snake_case(name).replace('_', "-").to_ascii_uppercase()),
    ("lowercase", str::to_ascii_lowercase),
    ("UPPERCASE", str::to_ascii_uppercase),
];

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

pub fn enumeration(data: &DataEnum, mut options: Options) -> TableForm {
    // An untagged enum has no tag and shows no names, so `finish` reports those options.
    let (tagging, spell, place) = match options.flag("untagged") {
        Some(_) => (Tagging::Untagged, str::to_owned as Spell, "an untagged enum"),
        None => (tagging(&mut options), spelling(&mut options), "an enum"),
    };
    let variants = data.variants.iter().map(|it| variant(it, &tagging, spell, options.errors));
    let variants = variants.collect();
    options.finish(place);
    TableForm::Enum(tagging, variants)
}

fn tagging(options: &mut Options) -> Tagging {
    match (options.string("tag"), options.string("content")) {
        (Some(tag), Some(content)) => Tagging::Adjacent { tag, content },
        (Some(tag), None) => Tagging::Internal { tag },
        (None, content) => {
            content.inspect(|content| options.errors.at(content, "`content` needs `tag` too"));
            Tagging::External
        }
    }
}

/// Reads `rename_all`.
fn spelling(options: &mut Options) -> Spell {
    let Some(name) = options.string("rename_all") else { return str::to_owned };
    SPELLINGS.iter().find(|it| it.0 == name.value()).map(|it| it.1).unwrap_or_else(|| {
        let known: Vec<_> = SPELLINGS.iter().map(|it| it.0).collect();
        options.errors.at(name, format!("unknown case; expected one of {}", known.join(", ")));
        str::to_owned
    })
}

fn variant(
    variant: &Variant,
    tagging: &Tagging,
    spell: Spell,
    errors: &mut Errors,
) -> TableVariant {
    let ident = variant.ident.clone();
    let mut options = Options::of(&variant.attrs, errors);
    let (name, place) = match tagging {
        Tagging::Untagged => (None, "this untagged variant"),
        _ => (options.string("name"), "this variant"),
    };
    let name =
        name.unwrap_or_else(|| LitStr::new(&spell(&ident.unraw().to_string()), ident.span()));
    let content = match &variant.fields {
        Fields::Unit => VariantContent::Unit,
        Fields::Unnamed(fields) => VariantContent::Unnamed(unnamed_fields(fields, options.errors)),
        Fields::Named(fields) => {
            let case = Case::of(&mut options);
            VariantContent::Named(named_fields(fields, case, options.errors))
        }
    };
    options.finish(place);
    TableVariant { ident, name, doc: doc(&variant.attrs), content }
}
