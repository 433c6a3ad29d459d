//! Running source code, and using the globals that it defines.

use std::borrow::Cow;
use std::path::Path;

use super::convert::{FromLua, IntoLua, Push};
use super::function::{Function, call_pushed};
use super::handle::new_handle;
use super::host_fn::bounds::{HostFn, host_function};
use super::multi::{FromLuaMulti, IntoLuaMulti};
use super::table::{Table, push_callee};
use crate::error::{Error, ErrorKind, Result};
use crate::vm::{Lua, dump_function, push_chunk, set_upvalue};

/// Source code, with its name and environment. A plain string converts into one.
///
/// A UTF-8 byte order mark, a `#!` line and CRLF line ends are fine; UTF-16 is refused.
#[derive(Clone, Debug)]
pub struct Chunk<'a> {
    pub(crate) source: Cow<'a, [u8]>,
    pub(crate) name: Option<String>,
    environment: Option<Table>,
}

impl<'a> Chunk<'a> {
    /// Borrows source code.
    pub fn new(source: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { source: source.as_ref().into(), name: None, environment: None }
    }

    /// Reads a file, and names the chunk after its path.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source =
            std::fs::read(path).map_err(|error| Error::from(error).context(path.display()))?;
        Ok(Self::from(source).name(path.display().to_string()))
    }

    /// Sets the name that errors and tracebacks show. The default is `chunk`.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Makes a table the code's globals.
    #[must_use]
    pub fn environment(self, globals: &Table) -> Self {
        Self { environment: Some(globals.clone()), ..self }
    }

    /// Compiles the chunk and pushes it.
    pub(crate) fn push_onto(&self, lua: &mut Lua) -> Result<()> {
        push_chunk(lua, &self.source, self.name.as_deref().unwrap_or("chunk"))?;
        if let Some(globals) = &self.environment {
            let function = lua.top();
            globals.push_onto(lua)?;
            set_upvalue(lua, function, 1);
        }
        Ok(())
    }
}

impl<'a, S: AsRef<[u8]> + ?Sized> From<&'a S> for Chunk<'a> {
    fn from(source: &'a S) -> Self {
        Self::new(source)
    }
}

impl From<Vec<u8>> for Chunk<'_> {
    fn from(source: Vec<u8>) -> Self {
        Self { source: source.into(), name: None, environment: None }
    }
}

impl From<String> for Chunk<'_> {
    fn from(source: String) -> Self {
        source.into_bytes().into()
    }
}

impl Lua {
    /// Compiles code into a function, without running it.
    pub fn load<'a>(&mut self, code: impl Into<Chunk<'a>>) -> Result<Function> {
        new_handle(self, |lua| code.into().push_onto(lua)).map(Function)
    }

    /// Compiles code into bytecode, without running it. With `strip` the result is smaller, but
    /// its errors have no chunk name, lines or names of variables.
    ///
    /// Any `Env` can compile. Only one built with
    /// [`allow_bytecode`](crate::EnvBuilder::allow_bytecode) can load the result.
    ///
    /// ```
    /// use lua_bridge::Env;
    ///
    /// let bytecode = Env::new()?.compile("return 6 * 7", true)?;
    /// // SAFETY: this `Env` loads only the bytecode that was just compiled.
    /// let mut env = unsafe { Env::builder().allow_bytecode() }.build()?;
    /// assert_eq!(env.eval::<i32>(bytecode)?, 42);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the code does not compile, or the chunk has an environment, which bytecode cannot hold.
    pub fn compile<'a>(&mut self, code: impl Into<Chunk<'a>>, strip: bool) -> Result<Vec<u8>> {
        let (chunk, mut lua) = (code.into(), self.guard());
        if chunk.environment.is_some() {
            return Err(Error::usage("bytecode cannot hold an environment; give it when loading"));
        }
        chunk.push_onto(&mut lua)?;
        dump_function(&mut lua, strip)
    }

    /// Whether code fails to compile only because it ends too soon, so that a REPL should read
    /// another line. Nothing is run. Any other syntax error gives false.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// assert!(env.is_incomplete("for i = 1, 3 do")?);
    /// assert!(!env.is_incomplete("for i = 1, 3 do end")?);
    /// assert!(!env.is_incomplete("for = do")?);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If compiling fails for another reason than the syntax, such as the memory limit.
    pub fn is_incomplete<'a>(&mut self, code: impl Into<Chunk<'a>>) -> Result<bool> {
        match code.into().push_onto(&mut self.guard()) {
            // Lua quotes every other token, so the code itself cannot supply this ending.
            Err(error) if error.kind() == ErrorKind::Syntax => {
                Ok(error.message().ends_with(b"near <eof>"))
            }
            outcome => outcome.map(|()| false),
        }
    }

    /// Runs code.
    pub fn exec<'a>(&mut self, code: impl Into<Chunk<'a>>) -> Result<()> {
        self.eval(code)
    }

    /// Runs a file.
    pub fn exec_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.exec(Chunk::from_file(path)?)
    }

    /// Runs code, and converts what it returns.
    pub fn eval<'a, R: FromLuaMulti>(&mut self, code: impl Into<Chunk<'a>>) -> Result<R> {
        call_pushed(self, |lua| code.into().push_onto(lua))
    }

    /// The global table.
    pub fn globals(&self) -> Table {
        Table(self.globals_ref().clone().into())
    }

    /// Reads a global.
    pub fn global<T: FromLua>(&mut self, name: impl IntoLua) -> Result<T> {
        self.globals().get(self, name)
    }

    /// Assigns a global.
    pub fn set_global(&mut self, name: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.globals().set(self, name, value)
    }

    /// Calls a global function, and converts its results.
    pub fn call<R: FromLuaMulti>(
        &mut self,
        name: impl IntoLua,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        self.globals().call(self, name, args)
    }

    /// Calls a global function, and ignores its results.
    pub fn run(&mut self, name: impl IntoLua, args: impl IntoLuaMulti) -> Result<()> {
        self.call(name, args)
    }

    /// Calls `receiver:name(args)` on any value: a table, a string, an object or its instance.
    pub fn call_method<R: FromLuaMulti>(
        &mut self,
        receiver: impl IntoLua,
        name: impl IntoLua,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        call_pushed(self, |lua| {
            let slot = lua.next_slot();
            receiver.push_onto(lua)?;
            push_callee(lua, slot.into(), name)?;
            lua.rotate(slot, 1);
            args.push_all(lua)
        })
    }

    /// Makes a Rust function or closure a global function. [`HostFn`] lists what it may take.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// let mut total = 0;
    /// env.register("tally", move |points: i64| {
    ///     total += points;
    ///     total
    /// })?;
    /// assert_eq!(env.eval::<i64>("tally(2); return tally(3)")?, 5);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn register<M>(&mut self, name: &str, function: impl HostFn<M>) -> Result<()> {
        let function = host_function(self, name, function)?;
        self.set_global(name, function)
    }
}
