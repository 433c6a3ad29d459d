//! Runs the client's code as if it stood in a frame.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

use super::values::{assign, index, plain_text};
use crate::error::{ErrorKind, Result};
use crate::value::{Chunk, FromLua, Function, Push, Table, Thread, Value, Variadic};
use crate::vm::tools::Calls;
use crate::vm::tools::debugging::set_aside;
use crate::vm::tools::variables::{OpenFrame, Variable, with_frame};
use crate::vm::{Lua, catch_panic, push_running_thread};

/// The name of the chunks that the client has written.
pub const CHUNK: &str = "(debugger)";

/// The time that one request or condition may take. Nothing else could end an endless one.
const TIME_LIMIT: Duration = Duration::from_secs(3);

/// Runs work for the client. The host must neither hang nor die of what that tries out.
pub fn with_limit<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
    set_aside(lua, TIME_LIMIT, |lua| catch_panic(|| body(&mut lua.guard())))?
}

pub type Variables = Vec<(String, Variable)>;

/// A call of a Lua function.
#[derive(Clone)]
pub struct Frame {
    pub thread: Thread,
    /// The outermost call is at 1.
    pub depth: c_int,
}

impl Frame {
    /// The call that the debugger has interrupted, from the debugger's own.
    pub fn interrupted(lua: &mut Lua) -> Result<Self> {
        let depth = Calls::running(lua).depth() - 1;
        push_running_thread(lua)?;
        Ok(Self { thread: Thread(lua.pop_handle()?), depth })
    }

    fn open<R>(&self, lua: &mut Lua, body: impl FnOnce(&mut OpenFrame) -> Result<R>) -> Result<R> {
        let thread = lua.next_slot();
        self.thread.clone().push_onto(lua)?;
        with_frame(lua, (thread, self.depth), body)
    }

    /// See [`OpenFrame::variables`].
    pub fn variables(&self, lua: &mut Lua) -> Result<Variables> {
        self.open(&mut lua.guard(), |frame| frame.variables())
    }

    pub fn get(&self, lua: &mut Lua, variable: Variable) -> Result<Value> {
        let lua = &mut *lua.guard();
        self.open(lua, |frame| frame.push(variable))?;
        Value::from_slot(lua, lua.top())
    }

    pub fn set(&self, lua: &mut Lua, variable: Variable, value: Value) -> Result<()> {
        let lua = &mut *lua.guard();
        let slot = lua.next_slot();
        value.push_onto(lua)?;
        self.open(lua, |frame| frame.assign(variable, slot))
    }

    /// The table in which the function finds its globals.
    pub fn globals(&self, lua: &mut Lua) -> Result<Value> {
        match self.variables(lua)?.iter().rfind(|(name, _)| name == "_ENV") {
            Some(&(_, variable)) => self.get(lua, variable),
            None => Ok(lua.globals().into()),
        }
    }
}

pub fn compile(lua: &mut Lua, code: &str, globals: Option<&Table>) -> Result<Function> {
    let chunk = Chunk::new(code).name(CHUNK);
    lua.load(match globals {
        Some(globals) => chunk.environment(globals),
        None => chunk,
    })
}

/// Gives the values of an expression, or else runs statements. With no frame, only globals are seen.
pub fn evaluate(lua: &mut Lua, frame: Option<&Frame>, code: &str) -> Result<Vec<Value>> {
    let Some(frame) = frame else { return run(lua, code, None, Vec::new()) };
    let variables = frame.variables(lua)?;
    let extra = variables.iter().filter(|(name, _)| name == "...");
    let arguments = extra.map(|&(_, it)| frame.get(lua, it)).collect::<Result<_>>()?;
    let scope = Rc::new(Scope {
        globals: frame.globals(lua)?,
        frame: RefCell::new(Some((frame.clone(), variables))),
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
        let is_expression = |error: &crate::Error| {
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
    frame: RefCell<Option<(Frame, Variables)>>,
    globals: Value,
}

impl Scope {
    fn find(&self, lua: &Lua, key: &Value) -> Option<(Frame, Variable)> {
        let (Value::String(key), Some((frame, variables))) = (key, &*self.frame.borrow()) else {
            return None;
        };
        let key = key.as_bytes(lua).ok()?;
        Some((frame.clone(), variables.iter().rfind(|(name, _)| name.as_bytes() == key)?.1))
    }

    fn to_table(self: &Rc<Self>, lua: &mut Lua) -> Result<Table> {
        let (reader, writer) = (self.clone(), self.clone());
        let read = lua.create_function(move |lua: &mut Lua, _: Value, key: Value| match reader
            .find(lua, &key)
        {
            Some((frame, variable)) => frame.get(lua, variable),
            None => index(lua, &reader.globals, key),
        })?;
        let write =
            lua.create_function(move |lua: &mut Lua, _: Value, key: Value, value: Value| {
                match writer.find(lua, &key) {
                    Some((frame, variable)) => frame.set(lua, variable, value),
                    None => assign(lua, &writer.globals, key, value),
                }
            })?;
        let (table, metatable) =
            (lua.create_table()?, lua.create_map([("__index", read), ("__newindex", write)])?);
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
