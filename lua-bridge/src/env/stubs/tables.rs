//! Annotations of structs that convert to and from plain tables.
//!
//! `Host.T.Input` names the tables that the host accepts, and `Host.T.Table` those that it makes.

use std::any::TypeId;

use super::functions::accepts_nil;
use super::shapes::Flow;
use super::{Generator, text};
use crate::error::Result;
use crate::value::{Shape, TableShape};

fn find(id: TypeId, is_input: bool) -> Option<&'static TableShape> {
    inventory::iter::<TableShape>().find(|it| (it.id)() == id && it.is_input == is_input)
}

impl Generator<'_> {
    /// The name of a struct's table in annotations, if it has one. It will be described, once.
    pub(super) fn mention_table(&mut self, id: TypeId, flow: Flow) -> Option<String> {
        let is_input = flow == Flow::ToHost;
        let table = find(id, is_input).or_else(|| find(id, !is_input))?;
        let mentioned = self.tables.iter().find(|(it, _)| std::ptr::eq(*it, table));
        if let Some((_, name)) = mentioned {
            return Some(name.clone());
        }
        let role = if table.is_input { "Input" } else { "Table" };
        let mut name = format!("{}.{}.{role}", self.prefix, text::type_word(table.name));
        // Structs of different modules can share a name.
        while self.tables.iter().any(|(_, taken)| *taken == name) {
            name.push('_');
        }
        self.tables.push((table, name.clone()));
        Some(name)
    }

    pub(super) fn describe_table(&mut self, table: &TableShape, name: &str) -> Result<()> {
        let id = (table.id)();
        let flow = if table.is_input { Flow::ToHost } else { Flow::ToScript };
        // What the host makes, it takes back.
        let base = self.mention_table(id, Flow::ToHost).filter(|base| base != name);
        self.out.doc(table.doc);
        let base = base.map(|base| format!(" : {base}")).unwrap_or_default();
        self.out.line(format_args!("---@class {name}{base}"));
        for field in table.fields {
            let shape = (field.shape)();
            let is_optional = match flow {
                Flow::ToHost => field.has_default || accepts_nil(&shape),
                Flow::ToScript => matches!(shape, Shape::Optional(_)),
            };
            let ty = self.annotation(&shape, flow)?;
            let ty = ty.strip_suffix("|nil").unwrap_or(&ty);
            let mark = if is_optional { "?" } else { "" };
            // Annotations have no escapes, so a name that needs one is left out.
            let key = text::key(field.name);
            if !key.contains('\\') {
                self.out.doc(field.doc);
                self.out.line(format_args!("---@field public {key}{mark} {ty}"));
            }
        }
        self.out.line("");
        Ok(())
    }
}
