//! How values of the host's own types are made, copied and destroyed.

use std::alloc::Layout;
use std::cell::Cell;
use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::{Result, Storage, Type};

use crate::callback::UserData;
use crate::input::{Descriptor, descriptor, lb_str, malformed, usage};
use crate::status::{LB_OK, boundary, lb_status, status_to_error, unwind_with};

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

impl Descriptor for lb_storage {}

thread_local! {
    /// What the running callback has given lb_storage_fail. It is `None` outside those callbacks.
    static FAILURE: Cell<Option<lb_status>> = const { Cell::new(None) };
}

/// In the `construct` or `copy` of an lb_storage that has `assign`: says that it has made no value.
/// In `assign`: that both values are still whole. The outermost call into the env then fails with
/// `status`, as from lb_fail.
#[unsafe(no_mangle)]
pub extern "C" fn lb_storage_fail(status: lb_status) -> lb_status {
    if FAILURE.get().is_none() {
        return boundary(|| Err(usage("no `construct`, `copy` or `assign` is running")));
    }
    FAILURE.set(Some(status));
    LB_OK
}

/// The storage of a type that the host describes.
#[derive(Clone)]
pub(super) struct HostStorage {
    layout: Layout,
    hooks: lb_storage,
    data: Rc<UserData>,
    /// The offsets and types of the fields that the bridge manages, in order.
    fields: Vec<(usize, Type)>,
    pub has_default: bool,
    /// Neither it nor a field has a `copy`, or owns memory.
    pub is_plain: bool,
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
        Ok(Self {
            layout,
            hooks,
            data,
            fields: Vec::new(),
            has_default: true,
            is_plain: hooks.copy.is_none(),
            get_bytes: None,
        })
    }

    /// Runs a callback that may call lb_storage_fail, and then unwinds.
    fn run_fallible(&self, callback: impl FnOnce(*mut c_void)) {
        let outer = FAILURE.replace(Some(LB_OK));
        self.data.restricted(callback);
        if let Some(status) = FAILURE.replace(outer).filter(|&it| it != LB_OK) {
            unwind_with(status_to_error(status));
        }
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

    /// Whether the host's `construct` makes a field, so that the field's type needs no default.
    pub fn makes_fields(&self, is_managed: bool) -> bool {
        self.hooks.construct.is_some() && (self.hooks.copy.is_some() || !is_managed)
    }

    /// Whether making or copying a value takes more than zeros or `memcpy`.
    pub fn is_managed(&self) -> bool {
        self.hooks.construct.is_some() || self.hooks.copy.is_some() || !self.fields.is_empty()
    }
}

/// The fields of a struct that are made so far, to destroy if the next one cannot be.
struct MadeFields<'a>(&'a [(usize, Type)], *mut u8);

impl Drop for MadeFields<'_> {
    fn drop(&mut self) {
        for (offset, ty) in self.0 {
            // SAFETY: a field is listed here only once it is made. The struct is given up, so its
            // memory counts as uninitialised, and the field is never used.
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
        if !self.has_default {
            return false;
        }
        target.write_bytes(0, self.layout.size());
        for (offset, ty) in &self.fields {
            ty.storage().construct(target.add(*offset));
        }
        if let Some(construct) = self.hooks.construct {
            self.run_fallible(|data| construct(target.cast(), data));
        }
        true
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        if let Some(copy) = self.hooks.copy {
            return self.run_fallible(|data| copy(target.cast(), source.cast(), data));
        }
        target.copy_from(source, self.layout.size());
        let mut copied = MadeFields(&[], target);
        for (index, (offset, ty)) in self.fields.iter().enumerate() {
            ty.storage().copy(target.add(*offset), source.add(*offset));
            copied.0 = &self.fields[..=index];
        }
        std::mem::forget(copied);
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        if let Some(assign) = self.hooks.assign {
            return self.run_fallible(|data| assign(target.cast(), source.cast(), data));
        }
        if let Some(copy) = self.hooks.copy {
            self.destroy(target);
            // With the target gone, this cannot be given up.
            return self.data.restricted(|data| copy(target.cast(), source.cast(), data));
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
