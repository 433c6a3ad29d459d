//! The host's own arrays, maps and strings, reached through its callbacks.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::rc::Rc;

use lua_bridge::{ArrayAccess, MapAccess, Result, Storage, Type};

use super::storage::HostStorage;
use crate::builtin::{copy_of, string_type};
use crate::callback::UserData;
use crate::input::{Descriptor, lb_str, malformed};
use crate::status::{lb_status, status_to_result};

/// Takes one key of a map.
pub type lb_key_visitor = extern "C" fn(key: *const c_void, context: *mut c_void);

/// Access to the host's own container. Each callback is restricted, and gets the lb_type's `data`.
/// An address that one gives lasts until the container next changes.
#[repr(C)]
pub struct lb_container {
    size: usize,
    /// LB_ARRAY, LB_MAP: counts the elements or entries.
    len: Option<extern "C" fn(container: *const c_void, data: *mut c_void) -> usize>,
    /// LB_ARRAY: finds an element, counted from 0.
    element:
        Option<extern "C" fn(array: *mut c_void, index: usize, data: *mut c_void) -> *mut c_void>,
    /// LB_ARRAY: appends a copy. An array of fixed length has neither this nor `pop`.
    push: Option<
        extern "C" fn(array: *mut c_void, element: *const c_void, data: *mut c_void) -> lb_status,
    >,
    /// LB_ARRAY: destroys the last element.
    pop: Option<extern "C" fn(array: *mut c_void, data: *mut c_void)>,
    /// LB_MAP: finds a key's value, or gives NULL. For a set, any other pointer means "present".
    find: Option<
        extern "C" fn(map: *mut c_void, key: *const c_void, data: *mut c_void) -> *mut c_void,
    >,
    /// LB_MAP: adds copies of a new key and its value, which for a set is NULL.
    insert: Option<
        extern "C" fn(
            map: *mut c_void,
            key: *const c_void,
            value: *const c_void,
            data: *mut c_void,
        ) -> lb_status,
    >,
    /// LB_MAP: destroys a key's entry, if it has one.
    remove: Option<extern "C" fn(map: *mut c_void, key: *const c_void, data: *mut c_void)>,
    /// LB_MAP: calls `visit(key, context)` for each key. The key is read after this returns, so it
    /// must lie in the map, not in a local variable.
    each_key: Option<
        extern "C" fn(
            map: *const c_void,
            visit: lb_key_visitor,
            context: *mut c_void,
            data: *mut c_void,
        ),
    >,
    /// LB_TEXT, LB_BYTES: lends the bytes.
    get_bytes: Option<extern "C" fn(string: *const c_void, data: *mut c_void) -> lb_str>,
    /// LB_TEXT, LB_BYTES: assigns a copy of the bytes.
    set_bytes:
        Option<extern "C" fn(string: *mut c_void, bytes: lb_str, data: *mut c_void) -> lb_status>,
}

impl Descriptor for lb_container {}

struct Access(lb_container, Rc<UserData>);

impl Access {
    /// Runs a callback. Those that a container needs were checked when it was described.
    fn call<F, R: Default>(
        &self,
        callback: Option<F>,
        call: impl FnOnce(F, *mut c_void) -> R,
    ) -> R {
        callback.map(|it| self.1.restricted(|data| call(it, data))).unwrap_or_default()
    }
}

// SAFETY: `lb_container::array` checked that `element` is set. By the Callbacks rule it gives an
// element, whose address lasts until the array next changes.
unsafe impl ArrayAccess for Access {
    unsafe fn len(&self, array: *const u8) -> usize {
        self.call(self.0.len, |len, data| len(array.cast(), data))
    }

    unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
        self.call(self.0.element, |element, data| element(array.cast(), index, data)).cast()
    }

    fn is_resizable(&self) -> bool {
        self.0.push.is_some()
    }

    unsafe fn push(&self, array: *mut u8, element: *const u8) -> Result<()> {
        status_to_result(
            self.call(self.0.push, |push, data| push(array.cast(), element.cast(), data)),
        )
    }

    unsafe fn pop(&self, array: *mut u8) {
        self.call(self.0.pop, |pop, data| pop(array.cast(), data));
    }
}

// SAFETY: `lb_container::map` checked that `find` and `each_key` are set. By the Callbacks rule
// they give values and keys, whose addresses last until the map next changes.
unsafe impl MapAccess for Access {
    unsafe fn len(&self, map: *const u8) -> usize {
        self.call(self.0.len, |len, data| len(map.cast(), data))
    }

    unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8> {
        let found = self.call(self.0.find, |find, data| find(map.cast(), key.cast(), data));
        NonNull::new(found.cast()).map(NonNull::as_ptr)
    }

    unsafe fn insert(&self, map: *mut u8, key: *const u8, value: *const u8) -> Result<()> {
        status_to_result(
            self.call(self.0.insert, |insert, data| {
                insert(map.cast(), key.cast(), value.cast(), data)
            }),
        )
    }

    unsafe fn remove(&self, map: *mut u8, key: *const u8) {
        self.call(self.0.remove, |remove, data| remove(map.cast(), key.cast(), data));
    }

    unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8)) {
        // The keys are gathered first, so that nothing can unwind through the host's frames.
        extern "C" fn gather(key: *const c_void, keys: *mut c_void) {
            // SAFETY: by the Callbacks rule, `keys` is the context that is passed below: the
            // address of a vector that nothing else uses during the call.
            unsafe { &mut *keys.cast::<Vec<*const u8>>() }.push(key.cast());
        }
        let mut keys = Vec::<*const u8>::new();
        self.call(self.0.each_key, |each, data| {
            each(map.cast(), gather, (&raw mut keys).cast(), data)
        });
        keys.into_iter().for_each(visit);
    }
}

fn needs(has_all: bool, callbacks: &str) -> Result<()> {
    has_all.then_some(()).ok_or_else(|| malformed(format_args!("the container needs {callbacks}")))
}

impl lb_container {
    pub(super) fn array(
        self,
        element: Type,
        storage: HostStorage,
        data: Rc<UserData>,
    ) -> Result<Type> {
        needs(self.len.is_some() && self.element.is_some(), "`len` and `element`")?;
        needs(self.push.is_some() == self.pop.is_some(), "both `push` and `pop`, or neither")?;
        // SAFETY: the storage, the callbacks and `element` come from one `lb_type`, which by the
        // Layouts rule describes one C type.
        Ok(unsafe { Type::raw_array(element, storage, Access(self, data)) })
    }

    pub(super) fn map(
        self,
        (key, value): (Type, Option<Type>),
        storage: HostStorage,
        data: Rc<UserData>,
    ) -> Result<Type> {
        needs(self.len.is_some() && self.find.is_some(), "`len` and `find`")?;
        needs(self.insert.is_some() && self.remove.is_some(), "`insert` and `remove`")?;
        needs(self.each_key.is_some(), "`each_key`")?;
        // SAFETY: the storage, the callbacks, `key` and `value` come from one `lb_type`, which by
        // the Layouts rule describes one C type.
        Ok(unsafe { Type::raw_map(key, value, storage, Access(self, data)) })
    }

    pub(super) fn string(
        self,
        name: (&str, bool),
        mut storage: HostStorage,
        data: Rc<UserData>,
    ) -> Result<Type> {
        let missing = || malformed("the container needs `get_bytes` and `set_bytes`");
        let (get, set) = self.get_bytes.zip(self.set_bytes).ok_or_else(missing)?;
        storage.get_bytes = Some(get);
        let (reader, lifecycle) = (data.clone(), storage.clone());
        let load = move |at: *const u8| {
            let bytes = reader.restricted(|data| get(at.cast(), data));
            copy_of(bytes.get("the string").unwrap_or_default())
        };
        // SAFETY: the storage and both callbacks come from one `lb_type`, which by the Layouts rule
        // describes one C type. The second closure constructs a value, and destroys it again if
        // `set` fails.
        // Only `set` gets the `lb_str`, and `bytes` outlives that call.
        Ok(unsafe {
            string_type(name, storage, load, move |at, bytes| {
                lifecycle.construct(at);
                status_to_result(data.restricted(|data| set(at.cast(), lb_str::new(bytes), data)))
                    .inspect_err(|_| lifecycle.destroy(at))
            })
        })
    }
}
