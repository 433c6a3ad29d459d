//! The macros through which Lua's libraries write to C's standard streams.

use libc::{FILE, c_char, c_int, fflush, fprintf, fwrite};

/// C's `stdout` and `stderr`, which the `libc` crate does not declare.
#[cfg(not(windows))]
mod stream {
    use super::FILE;

    unsafe extern "C" {
        #[cfg_attr(any(target_vendor = "apple", target_os = "freebsd"), link_name = "__stdoutp")]
        static mut stdout: *mut FILE;
        #[cfg_attr(any(target_vendor = "apple", target_os = "freebsd"), link_name = "__stderrp")]
        static mut stderr: *mut FILE;
    }

    #[inline]
    pub fn output() -> *mut FILE {
        // SAFETY: the C runtime sets this pointer before any Rust code runs.
        unsafe { stdout }
    }

    #[inline]
    pub fn error() -> *mut FILE {
        // SAFETY: the C runtime sets this pointer before any Rust code runs.
        unsafe { stderr }
    }
}

#[cfg(windows)]
mod stream {
    use super::FILE;

    unsafe extern "C" {
        fn __acrt_iob_func(index: libc::c_uint) -> *mut FILE;
    }

    #[inline]
    pub fn output() -> *mut FILE {
        // SAFETY: stream 1 always exists.
        unsafe { __acrt_iob_func(1) }
    }

    #[inline]
    pub fn error() -> *mut FILE {
        // SAFETY: stream 2 always exists.
        unsafe { __acrt_iob_func(2) }
    }
}

c_macros! {
    /// Writes `len` bytes to C's `stdout`, and returns how many were written.
    fn lua_writestring(s: *const c_char, len: usize) -> usize {
        fwrite(s.cast(), 1, len, stream::output())
    }

    /// Ends the line on C's `stdout`, and flushes it.
    fn lua_writeline() -> c_int {
        lua_writestring(c"\n".as_ptr(), 1);
        fflush(stream::output())
    }

    /// Writes `format`, with `text` for its one `%s`, to C's `stderr`, and flushes it.
    fn lua_writestringerror(format: *const c_char, text: *const c_char) -> c_int {
        fprintf(stream::error(), format, text);
        fflush(stream::error())
    }
}
