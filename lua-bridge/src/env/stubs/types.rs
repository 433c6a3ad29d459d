//! Annotations of classes, structs, enums and libraries.
//!
//! `Host.T` names a value of the type, and `Host.T.Type` the table that scripts find under `Host`.
//! Both derive from `Host.T.Members`. Each type is a block, since a function has only 200 locals.

use rustc_hash::FxHashSet;

use super::functions::FunctionStub;
use super::shapes::{Flow, string_union};
use super::{Generator, text};
use crate::error::Result;
use crate::object::{Meta, is_visible, type_of_shape};
use crate::reflect::{Category, FunctionDef, Member, Operator, ParamInfo, PropertyDef, TypeDef};
use crate::value::Shape;

/// The words that `@field` would take for a visibility.
const SCOPES: [&str; 4] = ["public", "protected", "private", "package"];

impl Generator<'_> {
    pub(super) fn describe_type(&mut self, meta: &Meta) -> Result<()> {
        let (name, def) = (self.mention(meta), meta.def());
        self.out.line("do\n");
        match def.category() {
            Category::Enum => self.describe_enum(&name, &def)?,
            Category::Class | Category::Struct => {
                self.describe_members(meta, &name, &def)?;
                self.describe_values(meta, &name, &def)?;
                self.start_type_table(&name, &format!("{name}.Members, "), &def)?;
                self.out.line("local type = {}\n");
            }
            Category::Library | Category::Extension => {
                self.start_type_table(&name, "", &def)?;
                self.finish_table("type", &def)?;
            }
        }
        if is_visible(self.lua, def.name()) {
            self.out.line(format_args!("{} = type\n", text::indexed("host", def.name())));
        }
        self.out.line("end\n");
        Ok(())
    }

    fn describe_enum(&mut self, name: &str, def: &TypeDef) -> Result<()> {
        let names = string_union(def.entries().iter().map(|entry| entry.name()));
        self.out.line(format_args!("---@alias {name}.Name {names}\n"));
        self.out.doc(def.doc());
        self.out.line(format_args!("---@enum {name}\nlocal type = {{"));
        for entry in def.entries() {
            self.out.doc(entry.doc());
            self.out.line(format_args!("{} = {},", text::key(entry.name()), entry.value()));
        }
        self.out.line("}\n");
        self.declare_members("type", def)
    }

    /// Starts the `@class` of the table that scripts find under `Host`.
    fn start_type_table(&mut self, name: &str, bases: &str, def: &TypeDef) -> Result<()> {
        self.out.doc(def.doc());
        let constructor = def.constructor_def();
        self.out.doc(constructor.map_or("", FunctionDef::doc));
        self.out.line(format_args!("---@class {name}.Type : {bases}Bridge.Type"));
        for constructor in constructor.into_iter().flat_map(FunctionDef::overloads) {
            let call = FunctionStub::of_one(constructor, self)?.as_type();
            self.out.line(format_args!("---@overload {call}"));
        }
        Ok(())
    }

    /// Ends a `@class` with a table that has the functions and constants.
    fn finish_table(&mut self, table: &str, def: &TypeDef) -> Result<()> {
        if def.resolver.is_some() {
            self.out.line("---@field [string] any");
        }
        self.out.line(format_args!("local {table} = {{}}\n"));
        self.declare_members(table, def)
    }

    fn declare_members(&mut self, table: &str, def: &TypeDef) -> Result<()> {
        for member in def.members() {
            match member {
                Member::Function(function) => {
                    let stub = FunctionStub::of(function, self)?;
                    stub.declare(&mut self.out, table, function.name());
                }
                Member::Constant(constant) => {
                    let ty = self.annotation(constant.shape(), Flow::ToScript)?;
                    self.out.doc(constant.doc());
                    self.out.typed_field(table, member.name(), &ty);
                }
                Member::Property(property) if property.is_static => {
                    let ty = self.annotation(property.shape(), Flow::ToScript)?;
                    self.document_property(property);
                    self.out.typed_field(table, member.name(), &ty);
                }
                Member::Property(_) => {}
            }
        }
        Ok(())
    }

    fn describe_members(&mut self, meta: &Meta, name: &str, def: &TypeDef) -> Result<()> {
        let bases: Vec<_> = meta.bases.iter().map(|it| self.mention(it) + ".Members").collect();
        let colon = if bases.is_empty() { "" } else { " : " };
        self.out.line(format_args!("---@class {name}.Members{colon}{}", bases.join(", ")));
        self.finish_table("members", def)?;
        if !meta.is_class() && def.members().iter().all(|member| member.name() != "Copy") {
            let copy = FunctionStub::documented("Takes a snapshot.").param("self", name);
            copy.result(name).declare(&mut self.out, "members", "Copy");
        }
        Ok(())
    }

    fn describe_values(&mut self, meta: &Meta, name: &str, def: &TypeDef) -> Result<()> {
        let mut properties = Vec::new();
        for member in def.members() {
            if let Member::Property(property) = member
                && !property.is_static
            {
                properties.push((property, self.property_annotation(name, property)?));
            }
        }
        let base = match &meta.bases[..] {
            [] if meta.is_class() => "Bridge.Object".into(),
            [] => "Bridge.Struct".into(),
            bases => bases.iter().map(|it| self.mention(it)).collect::<Vec<_>>().join(", "),
        };
        self.out.doc(def.doc());
        self.out.line(format_args!("---@class {name} : {name}.Members, {base}"));
        self.declare_operators(meta)?;
        // The language server wants every `@field` in a table that is passed as the type. A struct's
        // table may leave some out, so its properties are declared by assignment.
        let (fields, assigned): (Vec<_>, Vec<_>) = properties.into_iter().partition(|(it, _)| {
            meta.is_class() && text::is_identifier(it.name()) && !SCOPES.contains(&it.name())
        });
        for (property, ty) in fields {
            self.document_property(property);
            self.out.line(format_args!("---@field {} {ty}", property.name()));
        }
        self.out.line("local value = {}\n");
        for (property, ty) in assigned {
            self.document_property(property);
            self.out.typed_field("value", property.name(), &ty);
        }
        if meta.is_class() {
            self.out.line("--- An object that is bound to a module. A module derives from this.");
            self.out.line(format_args!("---@class {name}.Instance : {name}, Bridge.Instance"));
            self.out.line(format_args!("---@field Object {name}"));
            self.out.line(format_args!("---@field Overridden {name}.Members\n"));
        }
        Ok(())
    }

    fn property_annotation(&mut self, name: &str, property: &PropertyDef) -> Result<String> {
        let class = format!("{name}.{}.Delegate", text::type_word(property.name()));
        if self.describe_delegate(&class, property.shape())? {
            return Ok(class);
        }
        self.annotation(property.shape(), Flow::ToScript)
    }

    fn document_property(&mut self, property: &PropertyDef) {
        self.out.doc(property.doc());
        if property.is_read_only() {
            self.out.doc("Read-only.");
        }
    }

    /// The language server does not inherit operators, so a class repeats those of its ancestors.
    fn declare_operators(&mut self, meta: &Meta) -> Result<()> {
        let mut declared = Vec::new();
        for (ancestor, _) in meta.ancestors() {
            for (operator, function) in ancestor.def().operators() {
                if !declared.contains(operator) {
                    declared.push(*operator);
                    let start = self.out.0.len();
                    for overload in function.overloads() {
                        self.declare_operator(ancestor, *operator, overload)?;
                    }
                    // `2 * v` and `v * 2` have the same annotation.
                    let (lines, mut seen) = (self.out.0.split_off(start), FxHashSet::default());
                    lines.lines().filter(|it| seen.insert(*it)).for_each(|it| self.out.line(it));
                }
            }
        }
        Ok(())
    }

    fn declare_operator(&mut self, meta: &Meta, op: Operator, def: &FunctionDef) -> Result<()> {
        let operand = match (op, def.params()) {
            // The types of these are fixed.
            (Operator::Eq | Operator::Lt | Operator::Le | Operator::ToString, _) => return Ok(()),
            // The language server has no annotation for these.
            (Operator::Pairs | Operator::Close, _) => return Ok(()),
            (Operator::Index | Operator::NewIndex, params) => {
                // One `@field` covers reads and writes, so `NewIndex` counts only if `Index` is absent.
                let has_index = meta.def().operators().iter().any(|it| it.0 == Operator::Index);
                let value = match op {
                    Operator::Index => def.results().first(),
                    _ if has_index => return Ok(()),
                    _ => params.get(2).map(ParamInfo::shape),
                };
                let key = params.get(1).map_or(&Shape::Any, ParamInfo::shape);
                let key = self.annotation(key, Flow::ToHost)?;
                let value = self.annotation(value.unwrap_or(&Shape::Any), Flow::ToScript)?;
                self.out.line(format_args!("---@field [{key}] {value}"));
                return Ok(());
            }
            (Operator::Call, _) => {
                let call = FunctionStub::of_one(def, self)?.without_first_param().as_type();
                self.out.line(format_args!("---@overload {call}"));
                return Ok(());
            }
            (Operator::Neg | Operator::BitNot | Operator::Len, _) => String::new(),
            (_, [left, right, ..]) => {
                let is_right =
                    type_of_shape(self.lua, right.shape())?.is_some_and(|it| it.key == meta.key);
                let other = if is_right { left } else { right };
                format!("({})", self.annotation(other.shape(), Flow::ToHost)?)
            }
            _ => "(any)".into(),
        };
        let result = match def.results().first() {
            Some(shape) => self.annotation(shape, Flow::ToScript)?,
            None => "nil".into(),
        };
        let event = op.metamethod().trim_start_matches('_');
        self.out.line(format_args!("---@operator {event}{operand}: {result}"));
        Ok(())
    }
}
