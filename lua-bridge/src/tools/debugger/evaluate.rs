//! Runs the client's code as if it stood in a frame.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::frames::{Frame, Variables};
use super::values::{assign, index, plain_text};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Chunk, Function, Table, Value, Variadic};
use crate::vm::tools::debugging::set_aside;
use crate::vm::tools::variables::Variable;
use crate::vm::{Lua, catch_panic};

/// The name of the chunks that the client has written.
pub const CHUNK: &str = "(debugger)";

/// The time that one request or condition may take. Nothing else could end an endless one.
const TIME_LIMIT: Duration = Duration::from_secs(3);

/// Runs work for the client. The host must neither hang nor die of what that tries out.
pub fn with_limit<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
    set_aside(lua, TIME_LIMIT, |lua| catch_panic(|| body(&mut lua.guard())))?
}

pub fn compile(lua: &mut Lua, code: &str, globals: Option<&Table>) -> Result<Function> {
    let chunk = Chunk::new(code).name(CHUNK);
    lua.load(match globals {
        Some(globals) => chunk.environment(globals),
        None => chunk,
    })
}

/// Gives the values of an expression, or else runs statements. With no frame, only globals are
/// seen.
pub fn evaluate(lua: &mut Lua, frame: Option<&Frame>, code: &str) -> Result<Vec<Value>> {
    let Some(frame) = frame else { return run(lua, code, None, Vec::new()) };
    let variables = frame.variables(lua, if code.contains("...") { i32::MAX } else { 0 })?;
    let extra = variables.iter().filter(|(name, _)| name == "...");
    let arguments = extra.map(|&(_, it)| frame.get(lua, it)).collect::<Result<_>>()?;
    let scope = Rc::new(Scope {
        globals: frame.globals(lua)?,
        frame: RefCell::new(Some(frame.clone())),
        variables,
    });
    let globals = scope.to_table(lua)?;
    lua.finally(|lua| run(lua, code, Some(&globals), arguments), |_| drop(scope.frame.take()))
}

fn run(
    lua: &mut Lua,
    code: &str,
    globals: Option<&Table>,
    arguments: Vec<Value>,
) -> Result<Vec<Value>> {
    let function = compile(lua, &format!("return {code}"), globals).or_else(|as_expression| {
        // Code that begins no statement was meant as an expression.
        let is_expression = |error: &Error| {
            error.kind() == ErrorKind::Syntax && error.to_string().contains("syntax error near")
        };
        compile(lua, code, globals)
            .map_err(|error| if is_expression(&error) { as_expression } else { error })
    })?;
    Ok(function.call::<Variadic<Value>>(lua, Variadic(arguments))?.0)
}

/// What the client's code takes for its globals.
struct Scope {
    /// A function that the code leaves behind loses this, since the frame will end.
    frame: RefCell<Option<Frame>>,
    variables: Variables,
    globals: Value,
}

impl Scope {
    fn find(&self, lua: &Lua, key: &Value) -> Result<Option<(Frame, Variable)>> {
        let Value::String(key) = key else { return Ok(None) };
        let key = key.as_bytes(lua)?;
        let Some((name, variable)) = self.variables.iter().rfind(|it| it.0.as_bytes() == key)
        else {
            return Ok(None);
        };
        let gone = || {
            Error::usage(format!("'{name}' could be used only while the debugger's expression ran"))
        };
        Ok(Some((self.frame.borrow().clone().ok_or_else(gone)?, *variable)))
    }

    fn read(&self, lua: &mut Lua, key: Value) -> Result<Value> {
        match self.find(lua, &key)? {
            Some((frame, variable)) => frame.get(lua, variable),
            None => index(lua, &self.globals, key),
        }
    }

    fn write(&self, lua: &mut Lua, key: Value, value: Value) -> Result<()> {
        match self.find(lua, &key)? {
            Some((frame, variable)) => frame.set(lua, variable, value),
            None => assign(lua, &self.globals, key, value),
        }
    }

    fn to_table(self: &Rc<Self>, lua: &mut Lua) -> Result<Table> {
        let (reader, writer) = (self.clone(), self.clone());
        let read = move |lua: &mut Lua, _: Value, key: Value| reader.read(lua, key);
        let write =
            move |lua: &mut Lua, _: Value, key: Value, new: Value| writer.write(lua, key, new);
        let (read, write) = (lua.create_function(read)?, lua.create_function(write)?);
        let metatable = lua.create_map([("__index", read), ("__newindex", write)])?;
        let table = lua.create_table()?;
        table.set_metatable(lua, Some(&metatable)).map(|()| table)
    }
}

/// Replaces each `{expression}` of a log message by its values, or by its error.
pub fn fill_in(lua: &mut Lua, frame: &Frame, message: &str) -> String {
    let (mut filled, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once('{') {
        let mut open = 1;
        let is_end = |it| {
            open += i32::from(it == '{') - i32::from(it == '}');
            open == 0
        };
        let Some((code, after)) = after.split_once(is_end) else { break };
        let texts = evaluate(lua, Some(frame), code)
            .and_then(|all| all.iter().map(|it| plain_text(lua, it)).collect());
        filled += before;
        filled +=
            &texts.map_or_else(|error| format!("<{error}>"), |texts: Vec<_>| texts.join(", "));
        rest = after;
    }
    filled + rest
}
