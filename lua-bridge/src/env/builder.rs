//! The options of an `Env`, and how one is opened with them.

use std::alloc::GlobalAlloc;
use std::cell::RefCell;
use std::path::PathBuf;

use super::sandbox::SandboxOptions;
use super::{Env, bridge};
use crate::error::{Error, ErrorKind, Result};
use crate::object::{Filter, create_host_table, set_visibility, visible_names};
use crate::script::{enable_hot_reload, install_require, note_package};
use crate::state::Shared;
use crate::value::{Chunk, Function, Table};
use crate::vm::{
    Contained, GcMode, Libraries, Lua, Memory, OptIn, OptIns, Output, OwnedState, State, VmState,
    join_state, open_libraries, require_own_vm, stay_on_stack,
};

type Setup = Box<dyn FnOnce(&mut Lua) -> Result<()>>;

/// Configures an [`Env`].
///
/// ```
/// use lua_bridge::{Env, ErrorKind, Libraries};
///
/// let mut env = Env::builder()
///     .libraries(Libraries::ALL - Libraries::IO - Libraries::OS)
///     .memory_limit(1 << 20)
///     .on_print(|line| eprintln!("[lua] {}", line.escape_ascii()))
///     .build()?;
/// assert_eq!(env.exec("x = ('x'):rep(2e6)").unwrap_err().kind(), ErrorKind::Memory);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct EnvBuilder {
    pub(super) libraries: Libraries,
    pub(super) opt_ins: OptIns,
    pub(super) memory_limit: Option<usize>,
    pub(super) hide_unlisted_types: bool,
    pub(super) sandbox: SandboxOptions,
    exports: Option<Filter>,
    namespace: Option<String>,
    allocator: Option<Box<dyn GlobalAlloc>>,
    stays_on_stack: bool,
    output: Output,
    /// Run in order on the open `Env`, before its memory limit applies.
    setups: Vec<Setup>,
}

impl EnvBuilder {
    /// Chooses the standard libraries. The default is all of them.
    pub fn libraries(self, libraries: Libraries) -> Self {
        Self { libraries, ..self }
    }

    /// Chooses, by name, the static exports and resolved types that scripts see. The default is
    /// all of them, and in a sandbox none. What [`Lua::define`] registers is always seen.
    pub fn exports(self, filter: impl Fn(&str) -> bool + 'static) -> Self {
        let filter = Contained::new(filter);
        Self { exports: Some(std::rc::Rc::new(move |name| filter(name))), ..self }
    }

    /// Names the global under which scripts find the host's types. The default is `Host`.
    pub fn namespace(self, name: impl Into<String>) -> Self {
        Self { namespace: Some(name.into()), ..self }
    }

    /// Chooses how the collector works.
    pub fn gc_mode(self, mode: GcMode) -> Self {
        self.then(move |lua| lua.set_gc_mode(mode))
    }

    /// Limits [`Lua::used_memory`]. Past it, allocations fail with an error.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Takes Lua's memory from `allocator` rather than from `malloc`. It may fail at any time.
    pub fn allocator(self, allocator: impl GlobalAlloc + 'static) -> Self {
        Self { allocator: Some(Box::new(allocator)), ..self }
    }

    /// Keeps every call on the stack that the host makes it on, as a conservative collector such
    /// as Boehm's needs. A call that runs out of room then fails with "C stack overflow".
    ///
    /// By default, a call that finds less than 640 KiB free moves to a stack of the `Env`'s own.
    /// A host on fibers must [name their stacks](Lua::set_native_stack).
    pub fn stay_on_stack(self) -> Self {
        Self { stays_on_stack: true, ..self }
    }

    /// Takes each line of `print`, without its line end. The default is stdout.
    pub fn on_print(mut self, sink: impl FnMut(&[u8]) + 'static) -> Self {
        self.output.print = Some(RefCell::new(Contained::new(Box::new(sink))));
        self
    }

    /// Takes each warning, from `warn` or from the bridge. The default is stderr.
    pub fn on_warn(mut self, sink: impl FnMut(&[u8]) + 'static) -> Self {
        self.output.warn = Some(RefCell::new(Contained::new(Box::new(sink))));
        self
    }

    /// Takes each error that has no caller: those of listeners, tasks and finalizers. The default
    /// is the `log` crate, or stderr if no logger is set.
    pub fn on_error(mut self, handler: impl FnMut(&Error) + 'static) -> Self {
        self.output.error = Some(RefCell::new(Contained::new(Box::new(handler))));
        self
    }

    /// Opens the `Env`.
    ///
    /// # Errors
    /// If memory runs out, an option is invalid, two exports have the same name, or the `module`
    /// feature is on.
    pub fn build(self) -> Result<Env> {
        require_own_vm("opening an Env")?;
        self.apply_sandbox_options()?.open()
    }

    /// Adds to what is run on the open `Env`.
    pub(super) fn then(mut self, setup: impl FnOnce(&mut Lua) -> Result<()> + 'static) -> Self {
        self.setups.push(Box::new(setup));
        self
    }

    fn open(self) -> Result<Env> {
        let vm = VmState::new(Memory::new(self.allocator), self.output, self.opt_ins);
        // SAFETY: the setups and the rest of this function run no script.
        #[allow(unsafe_code)]
        let mut env = Env(unsafe { OwnedState::open(Shared::new(vm), self.stays_on_stack) }?);
        open_libraries(&mut env, self.libraries)?;
        set_visibility(&mut env, self.exports, self.hide_unlisted_types)?;
        let namespace = self.namespace.as_deref().unwrap_or("Host");
        let host = create_host_table(&mut env, namespace)?;
        env.set_global(namespace, host)?;
        let bridge = bridge::create(&mut env)?;
        let class: Function = bridge.get(&mut env, "Class")?;
        env.set_global("Class", class)?;
        env.set_global("Bridge", bridge)?;
        install_require(&mut env)?;
        self.setups.into_iter().try_for_each(|setup| setup(&mut env))?;
        if let Some(limit) = self.memory_limit {
            let used = env.used_memory();
            if used > limit {
                let message =
                    format!("the memory limit is {limit} bytes, but a new Env takes {used}");
                return Err(Error::new(ErrorKind::Memory, message));
            }
            env.set_memory_limit(Some(limit));
        }
        if self.stays_on_stack {
            stay_on_stack(&env)?;
        }
        Ok(env)
    }

    /// Finds this library's guest in another's state, or makes one that is still to be furnished.
    ///
    /// # Safety
    /// As for [`join_state`].
    #[allow(unsafe_code)]
    pub(super) unsafe fn join<'a>(
        self,
        state: State,
        name: &str,
    ) -> Result<(&'a mut Lua, Option<Furnishing>)> {
        let chosen = [
            ("libraries", self.libraries != Libraries::ALL),
            ("memory_limit", self.memory_limit.is_some()),
            ("allocator", self.allocator.is_some()),
            ("stay_on_stack", self.stays_on_stack),
            ("on_print", self.output.print.is_some()),
            ("allow_debug_library", self.opt_ins.has(OptIn::Debug)),
            ("allow_c_modules", self.opt_ins.has(OptIn::CModules)),
            ("allow_setlocale", self.opt_ins.has(OptIn::Locale)),
        ];
        if let Some((option, _)) = chosen.into_iter().chain(self.sandbox.chosen()).find(|it| it.1) {
            require_own_vm(&format!("`{option}`"))?;
        }
        let make = || Shared::new(VmState::new(Memory::new(None), self.output, self.opt_ins));
        // SAFETY: the contracts are the same.
        let (lua, is_new) = unsafe { join_state(state, make) }?;
        let namespace = self.namespace.unwrap_or_else(|| name.into());
        let furnishing = Furnishing { namespace, exports: self.exports, setups: self.setups };
        Ok((lua, is_new.then_some(furnishing)))
    }
}

/// The options that apply to a new guest.
pub(super) struct Furnishing {
    namespace: String,
    exports: Option<Filter>,
    setups: Vec<Setup>,
}

impl Furnishing {
    /// Gives the module's table: that of the host's types, with `Bridge` unless a type has that
    /// name.
    pub fn apply(self, lua: &mut Lua) -> Result<Table> {
        set_visibility(lua, self.exports, false)?;
        let module = create_host_table(lua, &self.namespace)?;
        if !visible_names(lua).iter().any(|name| name == "Bridge") {
            let bridge = bridge::create(lua)?;
            module.set(lua, "Bridge", bridge)?;
        }
        // The owner may have taken that library apart. What needs it then says so.
        _ = note_package(&mut lua.guard());
        self.setups.into_iter().try_for_each(|setup| setup(lua))?;
        Ok(module)
    }
}

/// Each of these needs [`Libraries::PACKAGE`](crate::Libraries::PACKAGE), or `build` fails.
impl EnvBuilder {
    /// Lets `require` find modules in a folder. See [`Lua::add_script_folder`].
    pub fn script_folder(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.then(|lua| lua.add_script_folder(path))
    }

    /// Lets `require` ask the host for modules. See [`Lua::add_loader`].
    ///
    /// ```
    /// let mut env = lua_bridge::Env::builder()
    ///     .loader(|_, name| Ok((name == "answer").then(|| "return 42".into())))
    ///     .build()?;
    /// assert_eq!(env.eval::<i64>("return (require 'answer')")?, 42);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn loader(
        self,
        loader: impl Fn(&mut Lua, &str) -> Result<Option<Chunk<'static>>> + 'static,
    ) -> Self {
        self.then(|lua| lua.add_loader(loader))
    }

    /// Allows [`Lua::reload`]. Every load of a module then takes a snapshot of its data.
    pub fn hot_reload(self) -> Self {
        self.then(enable_hot_reload)
    }
}

/// The features with which a script can break memory safety.
#[allow(unsafe_code)]
impl EnvBuilder {
    /// Opens the whole `debug` library.
    ///
    /// # Safety
    /// No script uses it to change the registry, or the metatables, user values, upvalues or
    /// locals of anything written in Rust or C.
    pub unsafe fn allow_debug_library(mut self) -> Self {
        // SAFETY: this method's contract is the one that `allow` asks for.
        unsafe { self.opt_ins.allow(OptIn::Debug) };
        self
    }

    /// Lets every loader take precompiled chunks.
    ///
    /// # Safety
    /// All bytecode that is loaded comes unaltered from this Lua's compiler. Lua does not check it.
    pub unsafe fn allow_bytecode(mut self) -> Self {
        // SAFETY: this method's contract is the one that `allow` asks for.
        unsafe { self.opt_ins.allow(OptIn::Bytecode) };
        self
    }

    /// Lets `require` load shared libraries from `package.cpath`. They find Lua's functions only
    /// if the executable exports them, as with the linker's `-rdynamic`. On Windows it always does.
    ///
    /// # Safety
    /// Every library that a script loads is sound, as for [`Lua::preload_c_module`].
    pub unsafe fn allow_c_modules(mut self) -> Self {
        // SAFETY: this method's contract is the one that `allow` asks for.
        unsafe { self.opt_ins.allow(OptIn::CModules) };
        self
    }

    /// Lets `os.setlocale` change the locale of the process. Without this it only tells the locale.
    ///
    /// # Safety
    /// While a script may call it, no other thread uses the locale. Every `Env` does, as do many
    /// functions of the C library.
    pub unsafe fn allow_setlocale(mut self) -> Self {
        // SAFETY: this method's contract is the one that `allow` asks for.
        unsafe { self.opt_ins.allow(OptIn::Locale) };
        self
    }
}

impl std::fmt::Debug for EnvBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EnvBuilder").field("libraries", &self.libraries).finish_non_exhaustive()
    }
}
