//! The options of a new env.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;
use std::time::Duration;

use lua_bridge::{Clock, Env, EnvBuilder, GcMode, Libraries, Result};

use crate::callback::{UserData, lb_finalizer};
use crate::input::{Descriptor, check_flags, descriptor, elements, lb_name, lb_str, usage};
use crate::status::{ErrorBuffer, lb_error};

/// lb_config.flags: for untrusted scripts. No `io`, `debug`, bytecode or script finalizers; of
/// `os`, only the clock and dates; of the exported and resolved types, only those in `exports`.
pub const LB_SANDBOX: u32 = 1;
/// lb_config.flags: allows lb_reload.
pub const LB_HOT_RELOAD: u32 = 2;
/// lb_config.flags: allows lb_cancel and lb_set_time_limit.
pub const LB_CANCELLABLE: u32 = 4;
/// lb_config.flags: uses Lua's generational collector.
pub const LB_GENERATIONAL_GC: u32 = 8;
/// lb_config.flags: opens the whole `debug` library, with which a script can corrupt memory.
pub const LB_UNSAFE_DEBUG: u32 = 16;
/// lb_config.flags: loads precompiled chunks, which Lua does not check.
pub const LB_UNSAFE_BYTECODE: u32 = 32;
/// lb_config.flags: lets `require` load shared libraries from `package.cpath`.
pub const LB_UNSAFE_C_MODULES: u32 = 64;
/// lb_config.flags: lets `os.setlocale` change the locale, which races with every other thread.
pub const LB_UNSAFE_SETLOCALE: u32 = 128;
/// lb_config.flags: the time limit counts the thread's CPU time, not the wall clock. Unix only.
pub const LB_CPU_TIME: u32 = 256;
/// lb_config.flags: never moves a call to another native stack, as Boehm's collector needs. A call
/// that runs out of room fails instead.
pub const LB_STAY_ON_STACK: u32 = 512;

/// lb_config.omit_libraries: `package` and `require`, which binding and loaders need.
pub const LB_LIB_PACKAGE: u32 = 1;
/// lb_config.omit_libraries: `coroutine`.
pub const LB_LIB_COROUTINE: u32 = 2;
/// lb_config.omit_libraries: `table`.
pub const LB_LIB_TABLE: u32 = 4;
/// lb_config.omit_libraries: `io`.
pub const LB_LIB_IO: u32 = 8;
/// lb_config.omit_libraries: `os`.
pub const LB_LIB_OS: u32 = 16;
/// lb_config.omit_libraries: `string`.
pub const LB_LIB_STRING: u32 = 32;
/// lb_config.omit_libraries: `math`.
pub const LB_LIB_MATH: u32 = 64;
/// lb_config.omit_libraries: `utf8`.
pub const LB_LIB_UTF8: u32 = 128;

const LIBRARIES: [(u32, Libraries); 8] = [
    (LB_LIB_PACKAGE, Libraries::PACKAGE),
    (LB_LIB_COROUTINE, Libraries::COROUTINE),
    (LB_LIB_TABLE, Libraries::TABLE),
    (LB_LIB_IO, Libraries::IO),
    (LB_LIB_OS, Libraries::OS),
    (LB_LIB_STRING, Libraries::STRING),
    (LB_LIB_MATH, Libraries::MATH),
    (LB_LIB_UTF8, Libraries::UTF8),
];

/// The options of an env.
#[repr(C)]
pub struct lb_config {
    size: usize,
    flags: u32,
    omit_libraries: u32,
    /// In bytes; 0 is none.
    memory_limit: usize,
    /// In seconds, for each outermost call; 0 is none. A limit implies LB_CANCELLABLE.
    time_limit: f64,
    /// The global under which scripts find the host's types; NULL is "Host".
    namespace_name: lb_name,
    /// The exported and resolved types that scripts see. NULL is all, and in a sandbox none.
    /// What lb_define registers is always seen.
    exports: *const lb_name,
    export_count: usize,
    /// Allocates (`block` is NULL), resizes, or frees (`new_size` is 0) Lua's memory, aligned to
    /// 16 bytes. It may fail, with NULL. Restricted.
    allocate: Option<
        extern "C" fn(
            block: *mut c_void,
            old_size: usize,
            new_size: usize,
            data: *mut c_void,
        ) -> *mut c_void,
    >,
    /// Takes each line of `print`, without its end. The default is stdout. Restricted.
    print: Option<extern "C" fn(line: lb_str, data: *mut c_void)>,
    /// Takes each warning. The default is stderr. Restricted.
    warn: Option<extern "C" fn(line: lb_str, data: *mut c_void)>,
    /// Takes each error that has no caller: those of listeners, tasks and finalizers. The default
    /// is stderr. Restricted.
    error: Option<extern "C" fn(error: *const lb_error, data: *mut c_void)>,
    data: *mut c_void,
    finalize: lb_finalizer,
}

impl Descriptor for lb_config {}

struct Allocator<F>(F);

// SAFETY: by the Callbacks rule, `allocate` allocates, resizes and frees as `lb_config` says, with
// blocks aligned to 16 bytes. The bridge asks for no greater alignment.
unsafe impl<F: Fn(*mut u8, usize, usize) -> *mut u8> GlobalAlloc for Allocator<F> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0(ptr::null_mut(), 0, layout.size())
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0(block, layout.size(), 0);
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.0(block, layout.size(), size)
    }
}

pub(crate) fn time_limit(seconds: f64) -> Result<Option<Duration>> {
    let limit = Duration::try_from_secs_f64(seconds);
    let limit = limit.map_err(|_| usage(format_args!("{seconds} is not a time limit")))?;
    Ok((seconds != 0.0).then_some(limit))
}

impl lb_config {
    /// # Safety
    /// `config` is null, or is covered by the Descriptors rule.
    pub(crate) unsafe fn read(config: *const Self) -> Result<Self> {
        // SAFETY: it starts with `size`. Its fields are numbers, pointers and optional functions,
        // so all zeros is a value.
        unsafe {
            if config.is_null() { Ok(std::mem::zeroed()) } else { descriptor(config, "config") }
        }
    }

    /// Whether it has an option that an env of `lb_open_in` takes, other than its name.
    pub(crate) fn has_guest_options(&self) -> bool {
        self.flags != 0 || !self.exports.is_null() || self.warn.is_some() || self.error.is_some()
    }

    pub(crate) fn namespace(&self) -> Result<Option<&str>> {
        self.namespace_name.optional("namespace_name")
    }

    pub(crate) fn is_cancellable(&self) -> bool {
        self.flags & LB_CANCELLABLE != 0 || self.time_limit != 0.0
    }

    pub(crate) fn builder(&self) -> Result<(EnvBuilder, Rc<UserData>)> {
        check_flags(self.omit_libraries, LB_LIB_UTF8 * 2 - 1, "omit_libraries")?;
        let omitted = LIBRARIES.iter().filter(|it| self.omit_libraries & it.0 != 0);
        let libraries = omitted.fold(Libraries::ALL, |kept, it| kept - it.1);
        let mut builder = self.apply_flags(Env::builder().libraries(libraries))?;
        if self.memory_limit != 0 {
            builder = builder.memory_limit(self.memory_limit);
        }
        if let Some(limit) = time_limit(self.time_limit)? {
            builder = builder.time_limit(limit);
        }
        if let Some(name) = self.namespace()? {
            builder = builder.namespace(name);
        }
        // SAFETY: by the Arrays rule, `exports` is null or starts `export_count` values.
        let names = unsafe { elements(self.exports, self.export_count, "exports") }?;
        if !self.exports.is_null() {
            let names = names.iter().map(|name| name.get("an export").map(String::from));
            let names = names.collect::<Result<Vec<_>>>()?;
            builder = builder.exports(move |name| names.iter().any(|it| it == name));
        }
        let data = UserData::new(self.data, self.finalize);
        Ok((self.apply_callbacks(builder, &data), data))
    }

    fn apply_flags(&self, builder: EnvBuilder) -> Result<EnvBuilder> {
        check_flags(self.flags, LB_STAY_ON_STACK * 2 - 1, "flags")?;
        let chosen = (0..u32::BITS).map(|bit| self.flags & (1 << bit));
        // SAFETY: only an `LB_UNSAFE_` flag leads to an unsafe method, and by the Unsafe features
        // rule a host that sets the flag meets that method's contract.
        Ok(chosen.fold(builder, |builder, flag| unsafe {
            match flag {
                LB_SANDBOX => builder.sandbox(),
                LB_HOT_RELOAD => builder.hot_reload(),
                LB_CANCELLABLE => builder.cancellable(),
                LB_GENERATIONAL_GC => builder
                    .gc_mode(GcMode::Generational { minor_multiplier: 0, major_multiplier: 0 }),
                LB_UNSAFE_DEBUG => builder.allow_debug_library(),
                LB_UNSAFE_BYTECODE => builder.allow_bytecode(),
                LB_UNSAFE_C_MODULES => builder.allow_c_modules(),
                LB_UNSAFE_SETLOCALE => builder.allow_setlocale(),
                LB_CPU_TIME => builder.clock(Clock::Cpu),
                LB_STAY_ON_STACK => builder.stay_on_stack(),
                _ => builder,
            }
        }))
    }

    fn apply_callbacks(&self, mut builder: EnvBuilder, data: &Rc<UserData>) -> EnvBuilder {
        let sink = |log: extern "C" fn(lb_str, *mut c_void)| {
            let data = data.clone();
            move |line: &[u8]| {
                // SAFETY: only the callback gets it, and `line` outlives that call.
                let line = unsafe { lb_str::new(line) };
                data.restricted(|data| log(line, data));
            }
        };
        if let Some(print) = self.print {
            builder = builder.on_print(sink(print));
        }
        if let Some(warn) = self.warn {
            builder = builder.on_warn(sink(warn));
        }
        if let Some(handle) = self.error {
            let data = data.clone();
            builder = builder.on_error(move |error| {
                let report = ErrorBuffer::new(error);
                data.restricted(|data| handle(report.as_ptr(), data));
            });
        }
        if let Some(allocate) = self.allocate {
            let data = data.clone();
            builder = builder.allocator(Allocator(move |block: *mut u8, old, new| {
                data.restricted(|data| allocate(block.cast(), old, new, data)).cast::<u8>()
            }));
        }
        builder
    }
}
