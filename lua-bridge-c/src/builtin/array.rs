//! The built-in storage of arrays.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use lua_bridge::{ArrayAccess, Result, Type};

use crate::c_type::{CType, Repr};
use crate::context::{Context, lb_env};
use crate::input::{aligned, lb_name, required, usage};
use crate::owning::{Allocation, Owned, Owning, OwningStorage};
use crate::status::{boundary, lb_status};

/// The type `array<T>`: `len` owned elements in a row at `data`. All zeros is empty. The host may
/// change the elements; only the lb_array functions may change the fields.
#[repr(C)]
pub struct lb_array {
    data: *mut c_void,
    len: usize,
    internal: *mut c_void,
}

struct Buffer {
    element: Rc<CType>,
    capacity: usize,
    block: Allocation,
}

impl Buffer {
    fn at(&self, index: usize) -> *mut u8 {
        self.block.start().wrapping_add(index * self.element.ty.layout().size())
    }
}

impl lb_array {
    const EMPTY: Self = Self { data: ptr::null_mut(), len: 0, internal: ptr::null_mut() };

    fn buffer(&self) -> Option<&Buffer> {
        // SAFETY: `internal` is null or the box from `copy_into`, since the host may not change the
        // fields (the Values rule). Only `free` drops the box, and it nulls the field.
        unsafe { self.internal.cast::<Buffer>().as_ref() }
    }

    /// # Safety
    /// `value` is an `element`, as all in the array are. It may lie in the array.
    unsafe fn push(&mut self, element: &Rc<CType>, value: *const u8) -> Result<()> {
        // SAFETY: the contract makes `value` and the array's contents `element`s. The first
        // `append` follows the check for room, and the second a copy with spare capacity. The old
        // elements are destroyed last, so `value` may be one of them, and a lack of memory changes
        // nothing.
        unsafe {
            if self.buffer().is_some_and(|it| self.len < it.capacity) {
                self.append(value);
                return Ok(());
            }
            let mut grown = self.copy_into(element, (self.len * 2).max(4))?;
            grown.0.append(value);
            std::mem::swap(self, &mut grown.0);
        }
        Ok(())
    }

    /// # Safety
    /// `value` is an element, and the buffer has room for it.
    unsafe fn append(&mut self, value: *const u8) {
        if let Some(buffer) = self.buffer() {
            // SAFETY: the contract makes `value` an element, and gives room at index `len`, which
            // is the first uninitialised one.
            unsafe { buffer.element.ty.storage().copy(buffer.at(self.len), value) };
            self.len += 1;
        }
    }

    /// # Safety
    /// All in the array are `element`s, and `capacity` is no less than their number.
    unsafe fn copy_into(&self, element: &Rc<CType>, capacity: usize) -> Result<Owned<Self>> {
        let block = Allocation::new(element.ty.layout(), capacity)?;
        let new = Box::new(Buffer { element: element.clone(), capacity, block });
        let (data, internal) = (new.at(0).cast(), Box::into_raw(new).cast());
        let mut copy = Owned(Self { data, len: 0, internal });
        // SAFETY: the contract makes the `len` old values `element`s, and `capacity` no less than
        // `len`, so the new buffer has room for them. Only unmanaged ones are copied as bytes.
        unsafe {
            match self.buffer() {
                Some(old) if element.is_managed => {
                    (0..self.len).for_each(|index| copy.0.append(old.at(index)));
                }
                Some(_) => {
                    data.copy_from(self.data, self.len * element.ty.layout().size());
                    copy.0.len = self.len;
                }
                None => {}
            }
        }
        Ok(copy)
    }

    fn truncate(&mut self, len: usize) {
        let old = self.len;
        self.len = len.min(old);
        if let Some(buffer) = self.buffer().filter(|it| it.element.is_managed) {
            // SAFETY: the indices are below the old length, so they hold elements. `len` no longer
            // covers them, so nothing uses them again.
            (len..old)
                .for_each(|index| unsafe { buffer.element.ty.storage().destroy(buffer.at(index)) });
        }
    }
}

impl Owning for lb_array {
    fn duplicate(&self) -> Result<Self> {
        let Some(buffer) = self.buffer() else { return Ok(Self::EMPTY) };
        // SAFETY: `buffer.element` is the type that the array was made with, and the capacity is
        // its length.
        unsafe { self.copy_into(&buffer.element, self.len) }.map(Owned::into_inner)
    }

    fn free(&mut self) {
        self.truncate(0);
        let buffer = std::mem::replace(self, Self::EMPTY).internal.cast::<Buffer>();
        if !buffer.is_null() {
            // SAFETY: a pointer that is not null is the box from `copy_into`, and the array no
            // longer holds it.
            drop(unsafe { Box::from_raw(buffer) });
        }
    }
}

struct Access(Rc<CType>);

// SAFETY: `element` points into the buffer, which moves only in `push` and `pop`. Each method's
// contract makes `array` a value of the type that `builtin_array` pairs this with: an `lb_array`
// of `self.0`. It also keeps `index` below the length, and `pop` from an empty array.
#[allow(unsafe_op_in_unsafe_fn, reason = "each body is one cast and one call")]
unsafe impl ArrayAccess for Access {
    unsafe fn len(&self, array: *const u8) -> usize {
        (*array.cast::<lb_array>()).len
    }

    unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
        (*array.cast::<lb_array>()).data.byte_add(index * self.0.ty.layout().size()).cast()
    }

    unsafe fn push(&self, array: *mut u8, element: *const u8) -> Result<()> {
        (*array.cast::<lb_array>()).push(&self.0, element)
    }

    unsafe fn pop(&self, array: *mut u8) {
        let array = &mut *array.cast::<lb_array>();
        array.truncate(array.len - 1);
        // Only its length counts against the memory limit.
        if array.buffer().is_some_and(|it| it.capacity / 4 > array.len + 4)
            && let Ok(mut smaller) = array.copy_into(&self.0, array.len * 2)
        {
            std::mem::swap(array, &mut smaller.0);
        }
    }
}

pub(crate) fn builtin_array(element: Rc<CType>) -> CType {
    let (storage, access) = (OwningStorage::<lb_array>::new(), Access(element.clone()));
    // SAFETY: `storage` and `access` are both for an `lb_array`, whose default is empty, and
    // `access` has the same `element`.
    let ty = unsafe { Type::raw_array(element.ty.clone(), storage, access) };
    CType::new(ty, true, Repr::Array(element))
}

/// Appends a copy of `element`. `type` is the array's, such as `array<Vec3>`. Allowed in every
/// callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_array_push(
    env: *mut lb_env,
    r#type: lb_name,
    array: Option<&mut lb_array>,
    element: *const c_void,
) -> lb_status {
    boundary(|| {
        let ty = Context::by_id(env.addr())?.c_type(r#type.get("type")?)?;
        let Repr::Array(of) = &ty.repr else { return Err(usage("the type is no lb_array")) };
        let array = required(array, "array")?;
        if array.buffer().is_some_and(|it| !it.element.is_same_c_type(of)) {
            return Err(usage("the array is of another type"));
        }
        // SAFETY: by the Values rule, `element` is a value of `of`, and `aligned` checks its
        // address. The array's contents were compared with `of` above.
        unsafe { array.push(of, aligned(element, of.ty.layout().align(), "element")?) }
    })
}

/// Destroys the elements after the first `len`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_array_truncate(array: Option<&mut lb_array>, len: usize) -> lb_status {
    boundary(|| required(array, "array").map(|array| array.truncate(len)))
}

/// Destroys the elements, frees their storage, and leaves all zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_array_free(array: Option<&mut lb_array>) -> lb_status {
    boundary(|| required(array, "array").map(Owning::free))
}
