//! Checks what the host passes in: pointers, names, bytes, flags and sized structs.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::slice;

use lua_bridge::{Error, ErrorKind, HostType, Lua, Result};

/// NUL-terminated UTF-8: a name, a path or a type.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct lb_name(*const c_char);

/// Borrowed bytes. `data` may be NULL if `len` is 0.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct lb_str {
    data: *const c_char,
    len: usize,
}

#[cold]
pub(crate) fn usage(message: impl Display) -> Error {
    Error::new(ErrorKind::Usage, message.to_string())
}

#[cold]
pub(crate) fn malformed(message: impl Display) -> Error {
    Error::new(ErrorKind::Definition, message.to_string())
}

pub(crate) fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| usage(format_args!("{what} is NULL")))
}

/// Refuses an address that is null or misaligned.
pub(crate) fn aligned<T>(pointer: *const T, align: usize, what: &str) -> Result<*mut u8> {
    required((!pointer.is_null()).then_some(()), what)?;
    match pointer.addr() & (align - 1) {
        0 => Ok(pointer.cast_mut().cast()),
        _ => Err(usage(format_args!("{what} is not aligned to {align} bytes"))),
    }
}

pub(crate) fn check_flags(flags: u32, known: u32, what: &str) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        unknown => Err(usage(format_args!("{what} has the unknown bits {unknown:#x}"))),
    }
}

impl lb_name {
    /// # Safety
    /// Neither the result nor a copy of it is read after `name` is freed.
    pub(crate) unsafe fn new(name: &CStr) -> Self {
        Self(name.as_ptr())
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: the pointer is not null. By the Strings rule, or the contract of `new`, it then
        // starts a NUL-terminated string that is still alive.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub(crate) fn optional(&self, what: &str) -> Result<Option<&str>> {
        let text = self.bytes().map(str::from_utf8).transpose();
        text.map_err(|_| usage(format_args!("{what} is not UTF-8")))
    }

    pub(crate) fn get(&self, what: &str) -> Result<&str> {
        required(self.optional(what)?, what)
    }

    pub(crate) fn doc(&self) -> Result<&str> {
        self.optional("doc").map(Option::unwrap_or_default)
    }
}

impl lb_str {
    pub(crate) const EMPTY: Self = Self { data: c"".as_ptr(), len: 0 };

    /// # Safety
    /// Neither the result nor a copy of it is read after `bytes` are changed or freed.
    pub(crate) unsafe fn new(bytes: &[u8]) -> Self {
        if bytes.is_empty() {
            Self::EMPTY
        } else {
            Self { data: bytes.as_ptr().cast(), len: bytes.len() }
        }
    }

    pub(crate) fn get(&self, what: &str) -> Result<&[u8]> {
        // SAFETY: by the Strings rule, or the contract of `new`, `data` is null or starts `len`
        // bytes that are still alive.
        unsafe { elements(self.data.cast(), self.len, what) }
    }
}

/// # Safety
/// Unless it is null, `first` starts `count` values that last for `'a`.
pub(crate) unsafe fn elements<'a, T>(first: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    aligned(first, align_of::<T>(), what)?;
    check_count(count, size_of::<T>(), what)?;
    // SAFETY: `aligned` refused a null or misaligned pointer, and `check_count` a size over
    // `isize::MAX`. For any other, the contract gives `count` values that last for `'a`.
    Ok(unsafe { slice::from_raw_parts(first, count) })
}

pub(crate) fn check_count(count: usize, stride: usize, what: &str) -> Result<()> {
    match count.checked_mul(stride).map(isize::try_from) {
        Some(Ok(_)) => Ok(()),
        _ => Err(usage(format_args!("{what} has the impossible length {count}"))),
    }
}

/// A struct of the header's that starts with its size.
pub(crate) trait Descriptor: Sized {
    /// Its size in the first header that had it.
    const OLDEST_SIZE: usize = size_of::<Self>();
}

/// Copies structs that start with their size. A newer header's are longer, and pass if what this
/// library does not know of them is zero. What an older header's lack is zero.
///
/// # Safety
/// `T` starts with a `usize`, and any bytes are a `T`. Unless it is null, `first` starts `count`
/// structs, of the size that the first one states.
pub(crate) unsafe fn descriptors<T: Descriptor>(
    first: *const T,
    count: usize,
    what: &str,
) -> Result<Vec<T>> {
    const LONGEST: usize = 4096;
    let mut copies = Vec::new();
    if count == 0 {
        return Ok(copies);
    }
    let first = aligned(first, align_of::<T>(), what)?;
    // SAFETY: `aligned` refused a null or misaligned pointer, so the contract gives `count` structs
    // of `stride` bytes, each starting with a `usize`. No more than `size` bytes are copied,
    // and the contract makes any bytes a `T`.
    unsafe {
        let (stride, known) = (first.cast::<usize>().read(), size_of::<T>());
        check_count(count, stride.min(LONGEST), what)?;
        for index in 0..count {
            let at = first.add(index * stride);
            let size = at.cast::<usize>().read_unaligned();
            if size != stride
                || !(size == T::OLDEST_SIZE || (known..=LONGEST).contains(&size))
                || (known..size).any(|offset| at.add(offset).read() != 0)
            {
                return Err(malformed(format_args!("{what}[{index}].size is {size}, not {known}")));
            }
            let mut copy = MaybeUninit::<T>::zeroed();
            copy.as_mut_ptr().cast::<u8>().copy_from(at, size.min(known));
            copies.push(copy.assume_init());
        }
    }
    Ok(copies)
}

/// # Safety
/// As for [`descriptors`], with a count of 1.
pub(crate) unsafe fn descriptor<T: Descriptor>(pointer: *const T, what: &str) -> Result<T> {
    // SAFETY: this function requires what `descriptors` does, for a count of 1.
    Ok(unsafe { descriptors(pointer, 1, what) }?.remove(0))
}

/// Finds the type that the host names.
pub(crate) fn class_named(lua: &mut Lua, name: &str) -> Result<HostType> {
    let unknown = || Error::new(ErrorKind::Unknown, format!("unknown type '{name}'"));
    lua.find_type(name)?.ok_or_else(unknown)
}

/// Writes an optional output.
pub(crate) fn write_optional<T>(output: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(output) = output {
        output.write(value);
    }
}
