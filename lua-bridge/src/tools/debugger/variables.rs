//! The trees of variables that the client opens and assigns.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::evaluate::evaluate;
use super::frames::{Frame, Variables};
use super::pause::Ids;
use super::values::{
    MOST_PARTS, assign, element, element_count, index, named_parts, source_text, type_name,
};
use super::wire::{Fields, Json, json, page};
use crate::error::{Error, Result};
use crate::value::Value;
use crate::vm::Lua;
use crate::vm::tools::variables::Variable;

/// The client is told to fetch more elements than this in pages.
const PAGE: usize = 100;

/// The most values of `...` that are listed.
const MOST_EXTRA: i32 = 250;

/// Stands for what is left out of a list.
fn more() -> Json {
    json!({ "name": "(more)", "value": "too many to list; use an expression", "variablesReference": 0 })
}

#[derive(Clone)]
enum Node {
    Locals(Frame),
    Upvalues(Frame),
    /// A value with parts, and the frame in which their new values are worked out.
    Value(Value, Option<Frame>),
}

/// What the client has references to. They last for one pause.
pub struct Tree<'a> {
    /// `None` while the host is running, which has no references to give.
    ids: Option<&'a Ids>,
    nodes: FxHashMap<u64, Node>,
}

/// A frame's locals or upvalues. One that a later one hides gets a number after its name.
fn variables_of(lua: &mut Lua, frame: &Frame, wants_locals: bool) -> Result<Variables> {
    let mut all = frame.variables(lua, MOST_EXTRA + 1)?;
    all.retain(|(_, it)| matches!(it, Variable::Local(_)) == wants_locals);
    let shown = all.iter().enumerate().map(|(at, (name, variable))| {
        let name = match (variable, all[at + 1..].iter().filter(|later| later.0 == *name).count()) {
            (Variable::Local(number @ ..0), _) => format!("...[{}]", -number),
            (_, 0) => name.clone(),
            (_, later) => format!("{name} (hidden {later})"),
        };
        (name, *variable)
    });
    Ok(shown.collect())
}

impl<'a> Tree<'a> {
    pub fn new(ids: Option<&'a Ids>) -> Self {
        Self { ids, nodes: FxHashMap::default() }
    }

    fn add(&mut self, node: Node) -> u64 {
        self.ids.map(Ids::next).inspect(|&id| _ = self.nodes.insert(id, node)).unwrap_or(0)
    }

    fn node(&self, arguments: &Json) -> Result<Node> {
        let node = self.nodes.get(&arguments.required("variablesReference", Json::as_u64)?);
        node.cloned().ok_or_else(|| Error::usage("this `variablesReference` is not of this pause"))
    }

    pub fn scopes(&mut self, lua: &mut Lua, frame: Option<&Frame>) -> Result<Json> {
        let Some(frame) = frame else { return Ok(json!({ "scopes": [] })) };
        let globals = Node::Value(frame.globals(lua)?, Some(frame.clone()));
        let [locals, upvalues, globals] =
            [Node::Locals(frame.clone()), Node::Upvalues(frame.clone()), globals]
                .map(|it| self.add(it));
        Ok(json!({ "scopes": [
            { "name": "Locals", "presentationHint": "locals", "variablesReference": locals, "expensive": false },
            { "name": "Upvalues", "variablesReference": upvalues, "expensive": false },
            { "name": "Globals", "variablesReference": globals, "expensive": true },
        ] }))
    }

    /// The fields that the protocol's variables and results share, with the text under `field`. A
    /// value that cannot be read shows the error, and spares the others.
    pub fn describe(
        &mut self,
        lua: &mut Lua,
        field: &str,
        value: Result<Value>,
        frame: Option<&Frame>,
    ) -> Json {
        let described = value.and_then(|value| {
            let mut described =
                json!({ field: source_text(lua, &value)?, "type": type_name(lua, &value)? });
            let count = element_count(lua, &value)?;
            described["variablesReference"] =
                json!(count.map_or(0, |_| self.add(Node::Value(value, frame.cloned()))));
            if let Some(count) = count.filter(|&count| count > PAGE) {
                described["indexedVariables"] = json!(count.min(i32::MAX as usize));
            }
            Ok(described)
        });
        described
            .unwrap_or_else(|error| json!({ field: format!("<{error}>"), "variablesReference": 0 }))
    }

    fn variable(
        &mut self,
        lua: &mut Lua,
        name: String,
        value: Result<Value>,
        frame: Option<&Frame>,
    ) -> Json {
        let mut variable = self.describe(lua, "value", value, frame);
        variable["name"] = json!(name);
        variable
    }

    pub fn variables(&mut self, lua: &mut Lua, arguments: &Json) -> Result<Json> {
        let mut all = Vec::new();
        match &self.node(arguments)? {
            Node::Value(container, frame) => {
                all = self.parts(lua, container, frame.as_ref(), arguments)?
            }
            node @ (Node::Locals(frame) | Node::Upvalues(frame)) => {
                for (name, variable) in variables_of(lua, frame, matches!(node, Node::Locals(_)))? {
                    let value = frame.get(lua, variable);
                    all.push(match variable {
                        Variable::Local(number) if number < -MOST_EXTRA => more(),
                        _ => self.variable(lua, name, value, Some(frame)),
                    });
                }
            }
        }
        Ok(json!({ "variables": all }))
    }

    /// The elements come first, and then the named parts.
    fn parts(
        &mut self,
        lua: &mut Lua,
        container: &Value,
        frame: Option<&Frame>,
        arguments: &Json,
    ) -> Result<Vec<Json>> {
        let filter = arguments.optional("filter", Json::as_str)?;
        let elements =
            element_count(lua, container)?.filter(|_| filter != Some("named")).unwrap_or(0);
        let named =
            if filter == Some("indexed") { Vec::new() } else { named_parts(lua, container)? };
        let Range { start, end } = page(arguments, "start", "count")?;
        let mut all = Vec::new();
        for position in (start..end.min(elements)).take(MOST_PARTS) {
            let value = element(lua, container, position + 1);
            all.push(self.variable(lua, format!("[{}]", position + 1), value, frame));
        }
        let named = named
            .into_iter()
            .take(end.saturating_sub(elements))
            .skip(start.saturating_sub(elements));
        let is_cut = named.len() > MOST_PARTS || (start..end.min(elements)).len() > MOST_PARTS;
        for part in named {
            let mut variable = self.variable(lua, part.name, part.value, frame);
            if part.key.is_none() {
                variable["presentationHint"] = json!({ "attributes": ["readOnly"] });
            }
            all.push(variable);
        }
        all.extend(is_cut.then(more));
        Ok(all)
    }

    pub fn set_variable(&mut self, lua: &mut Lua, arguments: &Json) -> Result<Json> {
        let (name, code) =
            (arguments.required("name", Json::as_str)?, arguments.required("value", Json::as_str)?);
        let unknown = || Error::unknown("variable", name.as_bytes());
        let new_value = |lua: &mut Lua, frame| match &evaluate(lua, frame, code)?[..] {
            [first, ..] => Ok(first.clone()),
            [] => Err(Error::usage("the new value must be an expression that gives one")),
        };
        let node = self.node(arguments)?;
        let (now, frame) = match &node {
            Node::Locals(frame) | Node::Upvalues(frame) => {
                let all = variables_of(lua, frame, matches!(node, Node::Locals(_)))?;
                let variable = all.iter().find(|it| it.0 == name).ok_or_else(unknown)?.1;
                let value = new_value(lua, Some(frame))?;
                frame.set(lua, variable, value)?;
                (frame.get(lua, variable), Some(frame))
            }
            Node::Value(container, frame) => {
                let key = key_named(lua, container, name)?;
                let value = new_value(lua, frame.as_ref())?;
                assign(lua, container, key.clone(), value)?;
                (index(lua, container, key), frame.as_ref())
            }
        };
        Ok(self.describe(lua, "value", now, frame))
    }
}

/// The key of the part that was listed under a name.
fn key_named(lua: &mut Lua, container: &Value, name: &str) -> Result<Value> {
    if let Some(position) = name.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse().ok())
    {
        return Ok(Value::Integer(position));
    }
    let mut parts = named_parts(lua, container)?.into_iter().filter(|part| part.name == name);
    match (parts.next(), parts.next()) {
        (None, _) => Err(Error::unknown("variable", name.as_bytes())),
        (Some(part), None) => part.key.ok_or_else(|| Error::usage(format!("{name} is read-only"))),
        _ => Err(Error::usage("several keys begin like this; assign it with a statement")),
    }
}
