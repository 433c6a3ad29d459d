//! Annotations of functions.

use super::shapes::Flow;
use super::text::Text;
use super::{Generator, text};
use crate::error::Result;
use crate::reflect::FunctionDef;
use crate::value::{Mode, Shape};

const REST: &str = "...";

/// A function's parameters and results, as annotations.
#[derive(Default)]
pub(super) struct FunctionStub {
    doc: String,
    is_latent: bool,
    params: Vec<ParamStub>,
    /// Each result's type and name. The name is an out parameter's, or [`REST`], or empty.
    results: Vec<(String, String)>,
    overloads: Vec<String>,
}

impl FunctionStub {
    /// A function with all its overloads.
    pub fn of(def: &FunctionDef, generator: &mut Generator) -> Result<Self> {
        let mut stub = Self::of_one(def, generator)?;
        for other in def.overloads().skip(1) {
            let other = Self::of_one(other, generator)?;
            stub.is_latent |= other.is_latent;
            stub.doc = [stub.doc.as_str(), &other.doc].join("\n\n").trim().into();
            stub = stub.overload(&other);
        }
        Ok(stub)
    }

    pub fn of_one(def: &FunctionDef, generator: &mut Generator) -> Result<Self> {
        let mut stub = Self { is_latent: def.is_latent(), ..Self::documented(def.doc()) };
        if def.is_overridable() {
            let gap = if def.doc().is_empty() { "" } else { "\n\n" };
            stub.doc += &format!("{gap}A module can override this.");
        }
        for shape in def.results() {
            stub.add_result(shape, generator.annotation(shape, Flow::ToScript)?);
        }
        for (index, param) in def.params().iter().enumerate() {
            let (shape, mode) = (param.shape(), param.mode());
            let name = if def.is_method() && index == 0 { "self" } else { param.name() };
            let is_optional = param.has_default() || mode == Mode::Out || accepts_nil(shape);
            stub.add_param(name, shape, generator.annotation(shape, Flow::ToHost)?, is_optional);
            if matches!(mode, Mode::Out | Mode::InOut) {
                let name = stub.params[index].name.clone();
                stub.results.push((generator.annotation(shape, Flow::ToScript)?, name));
            }
        }
        Ok(stub)
    }

    pub fn documented(doc: &str) -> Self {
        Self { doc: doc.into(), ..Self::default() }
    }

    pub fn add_param(&mut self, name: &str, shape: &Shape, ty: String, is_optional: bool) {
        let has_self = self.params.first().is_some_and(|first| first.name == "self");
        let position = self.params.len() + usize::from(!has_self);
        let taken = |name: &str| self.params.iter().any(|param| param.name == name);
        let (name, is_optional) = match shape {
            Shape::Variadic(_) => (REST.into(), false),
            _ => (text::parameter(name, position, taken), is_optional),
        };
        let ty = ty.strip_suffix("|nil").filter(|_| is_optional).unwrap_or(&ty).into();
        self.params.push(ParamStub { name, ty, is_optional });
    }

    pub fn add_result(&mut self, shape: &Shape, ty: String) {
        let name = if matches!(shape, Shape::Variadic(_)) { REST } else { "" };
        self.results.push((ty, name.into()));
    }

    pub fn param(mut self, name: &str, ty: &str) -> Self {
        self.add_param(name, &Shape::Any, ty.into(), false);
        self
    }

    pub fn result(mut self, ty: &str) -> Self {
        self.add_result(&Shape::Any, ty.into());
        self
    }

    pub fn overload(mut self, other: &Self) -> Self {
        self.overloads.push(other.as_type());
        self
    }

    pub fn without_first_param(mut self) -> Self {
        self.params.drain(..self.params.len().min(1));
        self
    }

    /// The parameters that can be declared: nothing may follow `...`.
    fn params(&self) -> impl Iterator<Item = &ParamStub> {
        let rest = self.params.iter().position(|param| param.name == REST);
        self.params.iter().take(rest.map_or(usize::MAX, |index| index + 1))
    }

    /// The function as a type, such as `fun(x: number): string`.
    pub fn as_type(&self) -> String {
        let params: Vec<_> = self.params().map(|it| format!("{}: {}", it.label(), it.ty)).collect();
        let result = |(ty, name): &(String, String)| match name.as_str() {
            REST => format!("...: {ty}"),
            _ => ty.clone(),
        };
        let results: Vec<_> = self.results.iter().map(result).collect();
        let colon = if results.is_empty() { "" } else { ": " };
        format!("fun({}){colon}{}", params.join(", "), results.join(", "))
    }

    /// Declares the function as `table[name]`.
    pub fn declare(&self, out: &mut Text, table: &str, name: &str) {
        out.doc(&self.doc);
        if self.is_latent {
            out.line("---@async");
        }
        for param in self.params() {
            out.line(format_args!("---@param {} {}", param.label(), param.ty));
        }
        for (ty, name) in &self.results {
            out.line(format!("---@return {ty} {name}").trim_end());
        }
        for overload in &self.overloads {
            out.line(format_args!("---@overload {overload}"));
        }
        let names = self.params().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
        let target = text::indexed(table, name);
        if text::is_identifier(name) {
            out.line(format_args!("function {target}({names}) end\n"));
        } else {
            out.line(format_args!("{target} = function({names}) end\n"));
        }
    }
}

struct ParamStub {
    name: String,
    ty: String,
    is_optional: bool,
}

impl ParamStub {
    fn label(&self) -> String {
        format!("{}{}", self.name, if self.is_optional { "?" } else { "" })
    }
}

/// Whether an argument of this shape may be left off.
pub(super) fn accepts_nil(shape: &Shape) -> bool {
    matches!(shape, Shape::Optional(_) | Shape::Boolean | Shape::Any)
}
