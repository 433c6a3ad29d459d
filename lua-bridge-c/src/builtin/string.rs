//! The built-in storage of text and bytes.

use std::ffi::c_char;
use std::{ptr, slice};

use lua_bridge::{Bytes, Error, ErrorKind, Result, Shape, Storage, Type};

use crate::input::{lb_str, required};
use crate::owning::{Owning, OwningStorage, out_of_memory};
use crate::status::{boundary, lb_status, unwind_with};

/// Owned bytes: the types `text` and `bytes`. All zeros is empty; otherwise `data` ends with a NUL
/// that `len` does not count. Only the lb_string functions may change the fields.
#[repr(C)]
pub struct lb_string {
    data: *mut c_char,
    len: usize,
}

impl lb_string {
    pub(crate) fn new(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the block is checked not to be null, and has room for the bytes and a NUL.
        unsafe {
            let data = libc::malloc(bytes.len() + 1).cast::<u8>();
            if data.is_null() {
                return Err(out_of_memory());
            }
            data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            data.add(bytes.len()).write(0);
            Ok(Self { data: data.cast(), len: bytes.len() })
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if self.data.is_null() {
            &[]
        } else {
            // SAFETY: `data` is not null, so it starts `len` bytes: `new` made them, or by the
            // Values rule the host lends them as a key.
            unsafe { slice::from_raw_parts(self.data.cast(), self.len) }
        }
    }

    pub(crate) fn set(&mut self, bytes: &[u8]) -> Result<()> {
        Self::new(bytes).map(|new| self.replace(new))
    }

    fn replace(&mut self, new: Self) {
        // SAFETY: the old `data` is null or the block from `malloc` in `new`, since the host may
        // not change the fields (the Values rule). The string no longer holds it.
        unsafe { libc::free(std::mem::replace(self, new).data.cast()) }
    }
}

impl Owning for lb_string {
    fn duplicate(&self) -> Result<Self> {
        Self::new(self.bytes())
    }

    fn heap_size(&self) -> usize {
        self.len
    }

    fn free(&mut self) {
        self.replace(Self { data: ptr::null_mut(), len: 0 });
    }
}

/// Like `to_vec`, but a lack of memory fails the host's call rather than the process.
pub(crate) fn copy_of(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).unwrap_or_else(|_| unwind_with(out_of_memory()));
    copy.extend_from_slice(bytes);
    copy
}

/// Describes a string in any storage.
///
/// # Safety
/// As for [`Type::raw_plain`].
pub(crate) unsafe fn string_type(
    (name, is_text): (&str, bool),
    storage: impl Storage,
    load: impl Fn(*const u8) -> Vec<u8> + 'static,
    store: impl Fn(*mut u8, &[u8]) -> Result<()> + 'static,
) -> Type {
    let store = move |target, Bytes(bytes)| match is_text.then(|| str::from_utf8(&bytes)) {
        Some(Err(error)) => {
            let message = format!("the string is not UTF-8 at byte {}", error.valid_up_to() + 1);
            Err(Error::new(ErrorKind::Conversion, message))
        }
        _ => store(target, &bytes),
    };
    // SAFETY: this function requires of `load` and `store` what `raw_plain` does. The wrapper fails
    // only before it calls `store`, so it then makes no value.
    unsafe { Type::raw_plain(name, Shape::String, storage, move |at| Bytes(load(at)), store) }
}

pub(crate) fn builtin_string(name: &str, is_text: bool) -> Type {
    // SAFETY: the storage is that of an `lb_string`. The first closure reads one, and the second
    // writes one only if `new` succeeds.
    unsafe {
        string_type(
            (name, is_text),
            OwningStorage::<lb_string>::new(),
            |at| copy_of((*at.cast::<lb_string>()).bytes()),
            |at, bytes| lb_string::new(bytes).map(|new| at.cast::<lb_string>().write(new)),
        )
    }
}

/// Assigns a copy of `bytes`, which may lie in the string itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_string_set(string: Option<&mut lb_string>, bytes: lb_str) -> lb_status {
    boundary(|| {
        let string = required(string, "string")?;
        lb_string::new(bytes.get("bytes")?).map(|new| string.replace(new))
    })
}

/// Frees the bytes, and leaves all zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_string_free(string: Option<&mut lb_string>) -> lb_status {
    boundary(|| required(string, "string").map(Owning::free))
}
