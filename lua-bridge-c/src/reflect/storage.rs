//! How C values are made, copied and destroyed.

use std::alloc::{Layout, alloc, dealloc};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use lua_bridge::{Error, ErrorKind, Result, Storage, Type};

use crate::context::UserData;
use crate::handles::HANDLE_SIZE;
use crate::input::{descriptor, lb_str, malformed};
use crate::status::unwind_with;
use crate::value::lb_value;

/// The life cycle of a type's values. Each callback is optional and restricted, and gets the
/// lb_type's `data`. Without `copy`, a value starts as zeros and is copied byte by byte, and the
/// bridge manages the strings, containers and structs among the listed fields. With `copy`, the
/// host manages everything, and a value is never moved, so it may point into itself.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct lb_storage {
    size: usize,
    /// Makes the default value, in zeroed memory.
    construct: Option<extern "C" fn(value: *mut c_void, data: *mut c_void)>,
    /// Makes a copy, in uninitialised memory.
    copy: Option<extern "C" fn(target: *mut c_void, source: *const c_void, data: *mut c_void)>,
    /// Gives a value the contents of `source`, which may be emptied, and is destroyed later. The
    /// default is `destroy` and then `copy`. Needs `copy`.
    assign: Option<extern "C" fn(target: *mut c_void, source: *mut c_void, data: *mut c_void)>,
    /// Needs `copy`.
    destroy: Option<extern "C" fn(value: *mut c_void, data: *mut c_void)>,
    /// The default compares what scripts can see.
    equal: Option<extern "C" fn(a: *const c_void, b: *const c_void, data: *mut c_void) -> bool>,
}

pub(super) fn out_of_memory() -> Error {
    Error::new(ErrorKind::Memory, "not enough memory")
}

/// Uninitialised memory.
pub(super) struct Block(NonNull<u8>, Layout);

impl Block {
    pub fn new(element: Layout, count: usize) -> Result<Self> {
        let size = element.size().checked_mul(count).ok_or_else(out_of_memory)?;
        let layout =
            Layout::from_size_align(size.max(1), element.align()).map_err(|_| out_of_memory())?;
        // SAFETY: `max(1)` keeps the size from being zero.
        Ok(Self(NonNull::new(unsafe { alloc(layout) }).ok_or_else(out_of_memory)?, layout))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this block with this layout.
        unsafe { dealloc(self.start(), self.1) }
    }
}

/// One of the header's owning structs, which may be moved, and whose default is all zeros.
pub(super) trait Embedded: Sized + 'static {
    fn duplicate(&self) -> Result<Self>;
    fn free(&mut self);

    /// As [`Storage::heap_size`]. The bridge measures containers by itself.
    fn heap_size(&self) -> usize {
        0
    }
}

impl Embedded for lb_value {
    fn duplicate(&self) -> Result<Self> {
        Ok(self.retained())
    }

    fn heap_size(&self) -> usize {
        if self.has_handle() { HANDLE_SIZE } else { 0 }
    }

    fn free(&mut self) {
        std::mem::replace(self, Self::NIL).release();
    }
}

pub(super) struct EmbeddedStorage<T>(PhantomData<T>);

impl<T> EmbeddedStorage<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

// SAFETY: the layout is that of `T`, whose default is all zeros and which may be moved (see
// `Embedded`). Each method's contract makes its pointers values of `T`, or memory for one.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
unsafe impl<T: Embedded> Storage for EmbeddedStorage<T> {
    fn layout(&self) -> Layout {
        Layout::new::<T>()
    }

    fn needs_destroy(&self) -> bool {
        true
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        target.cast::<T>().write_bytes(0, 1);
        true
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        target
            .cast::<T>()
            .write((*source.cast::<T>()).duplicate().unwrap_or_else(|it| unwind_with(it)));
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        ptr::swap(target.cast::<T>(), source.cast());
    }

    unsafe fn destroy(&self, value: *mut u8) {
        (*value.cast::<T>()).free();
    }

    unsafe fn heap_size(&self, value: *const u8) -> usize {
        (*value.cast::<T>()).heap_size()
    }
}

/// Frees a half-made value, unless it is finished.
pub(super) struct Unfinished<T: Embedded>(pub T);

impl<T: Embedded> Unfinished<T> {
    pub fn finish(self) -> T {
        // SAFETY: `ManuallyDrop` keeps the original from being freed, and it is never used again.
        unsafe { ptr::read(&std::mem::ManuallyDrop::new(self).0) }
    }
}

impl<T: Embedded> Drop for Unfinished<T> {
    fn drop(&mut self) {
        self.0.free();
    }
}

/// The storage of a type that the host describes.
#[derive(Clone)]
pub(super) struct HostStorage {
    layout: Layout,
    hooks: lb_storage,
    data: Rc<UserData>,
    /// The offsets and types of the fields that the bridge manages, in order.
    fields: Vec<(usize, Type)>,
    /// Lends the bytes of a value that is a string.
    pub get_bytes: Option<extern "C" fn(*const c_void, *mut c_void) -> lb_str>,
}

impl HostStorage {
    /// # Safety
    /// `hooks` is null or the host's descriptor.
    pub unsafe fn new(
        layout: Layout,
        hooks: *const lb_storage,
        data: Rc<UserData>,
    ) -> Result<Self> {
        let hooks = if hooks.is_null() {
            lb_storage::default()
        } else {
            // SAFETY: `lb_storage` starts with `size`. `hooks` is not null, so the contract makes
            // it a descriptor.
            unsafe { descriptor(hooks, "storage") }?
        };
        if hooks.copy.is_none() && (hooks.assign.is_some() || hooks.destroy.is_some()) {
            return Err(malformed("a storage with `assign` or `destroy` needs `copy`"));
        }
        Ok(Self { layout, hooks, data, fields: Vec::new(), get_bytes: None })
    }

    /// Takes charge of a field whose bytes cannot simply be copied, unless the host does.
    pub fn manage(&mut self, offset: usize, ty: &Type) -> Result<()> {
        let part = ty.layout();
        let end = offset.saturating_add(part.size());
        if end > self.layout.size()
            || part.align() > self.layout.align()
            || !offset.is_multiple_of(part.align())
        {
            return Err(malformed(format_args!(
                "offset {offset} is misaligned, or exceeds the size"
            )));
        }
        if self.fields.iter().any(|(at, other)| *at < end && offset < at + other.layout().size()) {
            return Err(malformed("it overlaps another field that owns memory"));
        }
        if self.hooks.copy.is_none() {
            self.fields.push((offset, ty.clone()));
            self.fields.sort_by_key(|(offset, ty)| (*offset, ty.layout().size()));
        }
        Ok(())
    }

    /// The fields that the bridge manages, unless the host manages everything.
    pub fn managed_fields(&self) -> Option<Vec<(usize, Type)>> {
        self.hooks.copy.is_none().then(|| self.fields.clone())
    }

    /// Whether zeros and `memcpy` would not do.
    pub fn is_managed(&self) -> bool {
        self.hooks.construct.is_some() || self.hooks.copy.is_some() || !self.fields.is_empty()
    }
}

/// The fields that a copy has made so far, to destroy if the next one finds no memory.
struct Copied<'a>(&'a [(usize, Type)], *mut u8);

impl Drop for Copied<'_> {
    fn drop(&mut self) {
        for (offset, ty) in self.0 {
            // SAFETY: `copy` lists a field here only after it has copied it. It is unwinding, so
            // its caller takes the struct to be uninitialised, and never uses the field.
            unsafe { ty.storage().destroy(self.1.add(*offset)) };
        }
    }
}

// SAFETY: by the Callbacks rule each hook does what `lb_storage` says. Each method's contract makes
// its pointers values of `layout`, or memory for one, and `manage` checked that the fields lie
// within that, are aligned and do not overlap.
#[allow(unsafe_op_in_unsafe_fn, reason = "the comment above covers every method")]
unsafe impl Storage for HostStorage {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn needs_destroy(&self) -> bool {
        self.hooks.destroy.is_some() || self.fields.iter().any(|it| it.1.storage().needs_destroy())
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        target.write_bytes(0, self.layout.size());
        for (offset, ty) in &self.fields {
            ty.storage().construct(target.add(*offset));
        }
        if let Some(construct) = self.hooks.construct {
            self.data.restricted(|data| construct(target.cast(), data));
        }
        true
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        if let Some(copy) = self.hooks.copy {
            return self.data.restricted(|data| copy(target.cast(), source.cast(), data));
        }
        target.copy_from(source, self.layout.size());
        let mut copied = Copied(&[], target);
        for (index, (offset, ty)) in self.fields.iter().enumerate() {
            ty.storage().copy(target.add(*offset), source.add(*offset));
            copied.0 = &self.fields[..=index];
        }
        std::mem::forget(copied);
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        if let Some(assign) = self.hooks.assign {
            return self.data.restricted(|data| assign(target.cast(), source.cast(), data));
        }
        if self.hooks.copy.is_some() {
            self.destroy(target);
            return self.copy(target, source);
        }
        // Field by field, which allocates nothing and so cannot fail half-way.
        let mut done = 0;
        for (offset, ty) in &self.fields {
            target.add(done).copy_from(source.add(done), offset - done);
            ty.storage().assign(target.add(*offset), source.add(*offset));
            done = offset + ty.layout().size();
        }
        target.add(done).copy_from(source.add(done), self.layout.size() - done);
    }

    unsafe fn heap_size(&self, value: *const u8) -> usize {
        let bytes = self.get_bytes.map(|get| self.data.restricted(|data| get(value.cast(), data)));
        bytes.map_or(0, |bytes| bytes.get("the string").map_or(0, <[u8]>::len))
    }

    unsafe fn destroy(&self, value: *mut u8) {
        if let Some(destroy) = self.hooks.destroy {
            self.data.restricted(|data| destroy(value.cast(), data));
        }
        for (offset, ty) in &self.fields {
            ty.storage().destroy(value.add(*offset));
        }
    }

    unsafe fn equal(&self, a: *const u8, b: *const u8) -> Option<bool> {
        self.hooks.equal.map(|equal| self.data.restricted(|data| equal(a.cast(), b.cast(), data)))
    }
}
