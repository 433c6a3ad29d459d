//! The options of `#[lua(..)]` and `#[export(..)]`.
//!
//! A parser asks for each option that its place allows, and `finish` reports the rest.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, LitStr, Token, parenthesized, token};

use super::attributes::is_conditional_option;
use crate::errors::Errors;

enum Value {
    Flag,
    Expr(Box<Expr>),
    List(TokenStream),
}

struct Setting {
    key: Ident,
    value: Value,
}

impl Parse for Setting {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let key = Ident::parse_any(input)?;
        let value = if input.parse::<Option<Token![=]>>()?.is_some() {
            Value::Expr(input.parse()?)
        } else if input.peek(token::Paren) {
            let list;
            parenthesized!(list in input);
            Value::List(list.parse()?)
        } else {
            Value::Flag
        };
        Ok(Self { key, value })
    }
}

type Settings = Punctuated<Setting, Token![,]>;

#[must_use]
pub struct Options<'a> {
    settings: Vec<Setting>,
    asked: Vec<&'static str>,
    pub errors: &'a mut Errors,
}

impl<'a> Options<'a> {
    /// Reads the `#[lua(..)]` among `attrs`.
    pub fn of(attrs: &[Attribute], errors: &'a mut Errors) -> Self {
        Self::with_arguments(TokenStream::new(), attrs, errors)
    }

    /// Reads the arguments of an attribute macro, too.
    pub fn with_arguments(
        arguments: TokenStream,
        attrs: &[Attribute],
        errors: &'a mut Errors,
    ) -> Self {
        let mut options = Self { settings: Vec::new(), asked: Vec::new(), errors };
        options.add(Settings::parse_terminated.parse2(arguments));
        for attr in attrs {
            if attr.path().is_ident("lua") {
                options.add(attr.parse_args_with(Settings::parse_terminated));
            } else if is_conditional_option(attr) {
                let message = "`#[export]` cannot evaluate `cfg_attr`; put `#[cfg]` on the item";
                options.errors.at(attr, message);
            }
        }
        options
    }

    fn add(&mut self, parsed: syn::Result<Settings>) {
        for setting in self.errors.absorb(parsed).into_iter().flatten() {
            if self.settings.iter().any(|earlier| earlier.key == setting.key) {
                self.errors.at(&setting.key, format!("`{}` is given twice", setting.key));
            } else {
                self.settings.push(setting);
            }
        }
    }

    /// Removes an option. `form` shows what follows its key.
    fn take<T>(
        &mut self,
        key: &'static str,
        form: &str,
        read: impl FnOnce(&Ident, Value) -> Option<T>,
    ) -> Option<T> {
        self.asked.push(key);
        let setting = self.settings.remove(self.settings.iter().position(|it| it.key == key)?);
        let value = read(&setting.key, setting.value);
        if value.is_none() {
            self.errors.at(&setting.key, format!("write this option as `{key}{form}`"));
        }
        value
    }

    fn assigned<T>(
        &mut self,
        key: &'static str,
        form: &str,
        read: impl FnOnce(Expr) -> Option<T>,
    ) -> Option<T> {
        self.take(key, form, |_, value| match value {
            Value::Expr(expr) => read(match *expr {
                Expr::Group(group) => *group.expr,
                expr => expr,
            }),
            _ => None,
        })
    }

    /// Gives the key, for its span.
    pub fn flag(&mut self, key: &'static str) -> Option<Ident> {
        self.take(key, "", |key, value| matches!(value, Value::Flag).then(|| key.clone()))
    }

    pub fn expr(&mut self, key: &'static str) -> Option<Expr> {
        self.assigned(key, " = expression", Some)
    }

    /// Reads `key` or `key = expression`.
    pub fn flag_or_expr(&mut self, key: &'static str) -> Option<Option<Expr>> {
        if self.settings.iter().any(|it| it.key == key && matches!(it.value, Value::Flag)) {
            return self.flag(key).map(|_| None);
        }
        self.expr(key).map(Some)
    }

    pub fn ident(&mut self, key: &'static str) -> Option<Ident> {
        self.assigned(key, " = identifier", |expr| match expr {
            Expr::Path(path) => path.path.get_ident().cloned(),
            _ => None,
        })
    }

    pub fn string(&mut self, key: &'static str) -> Option<LitStr> {
        let text = self.assigned(key, " = \"text\"", |expr| match expr {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text),
            _ => None,
        })?;
        if text.value().is_empty() {
            self.errors.at(&text, format!("`{key}` cannot be empty"));
        }
        Some(text)
    }

    pub fn list(&mut self, key: &'static str) -> Option<Vec<Ident>> {
        self.list_of(key, "(a, b)", Ident::parse_any)
    }

    pub fn list_of<T>(
        &mut self,
        key: &'static str,
        form: &str,
        each: fn(ParseStream) -> syn::Result<T>,
    ) -> Option<Vec<T>> {
        let parse = |input: ParseStream| input.parse_terminated(each, Token![,]);
        self.take(key, form, |_, value| match value {
            Value::List(list) => Some(parse.parse2(list).ok()?.into_iter().collect()),
            _ => None,
        })
    }

    /// Looks for a flag that excludes all others. If it is there, no options are left.
    pub fn sole_flag(&mut self, key: &'static str) -> bool {
        let is_set = self.flag(key).is_some();
        if is_set {
            for other in self.settings.drain(..) {
                self.errors
                    .at(&other.key, format!("`{}` cannot be combined with `{key}`", other.key));
            }
        }
        is_set
    }

    /// Reports the options that nothing asked for. `place` is like "a field".
    pub fn finish(self, place: &str) -> &'a mut Errors {
        let known = match &self.asked[..] {
            [] => "none".into(),
            asked => format!("`{}`", asked.join("`, `")),
        };
        for Setting { key, .. } in &self.settings {
            self.errors
                .at(key, format!("`{key}` is not an option of {place}, which takes {known}"));
        }
        self.errors
    }
}
